//! Predicts whether a pod's daemon will fail to find it an address, and whose address would help.

use std::{net::IpAddr, sync::Arc};

use ipkeeper_kube::NodeView;
use ipkeeper_model::{
    AddressRequest, AddressSet, Candidates, Choice, Claim, Family, Holder, Resolved, choose,
};
use ipkeeper_store::Stored;

use crate::index::{ClusterIndex, GroupMember};

/// The addresses that a waiting pod lacks.
pub struct Shortage<'a> {
    index: &'a ClusterIndex<'a>,
    node: &'a NodeView,
    waiting: &'a GroupMember<'a>,
    interfaces: Vec<InterfaceNeed>,
}

struct InterfaceNeed {
    resolved: Resolved,
    candidates: Vec<Candidates>,
    /// The families in which the interface can get no address.
    lacking: Vec<Family>,
}

impl<'a> Shortage<'a> {
    /// `None` if the pod's daemon can find it addresses, or if another pod's would not help or must
    /// not be taken. `claims` are those of the pod's owner, on all interfaces.
    pub fn of(
        index: &'a ClusterIndex<'a>,
        waiting: &'a GroupMember<'a>,
        claims: &[&Stored],
    ) -> Option<Self> {
        let node = (index.snapshot.node(&waiting.pod.node))
            .filter(|node| node.ready && !node.is_out_of_service())?;
        let workload = waiting.chain.workloads.last()?;
        if waiting.request.diagnosis().is_some() {
            return None;
        }
        let mut shortage = Self { index, node, waiting, interfaces: Vec::new() };
        let contents: Vec<_> = claims.iter().map(|stored| stored.claim.clone()).collect();
        for (network, valid) in waiting.valid_requests(claims) {
            if !workload.allows_handover(valid.request.rollout) {
                return None;
            }
            match shortage.need(network, &valid.request, &contents) {
                Some(need) => shortage.interfaces.push(need),
                // The pod may have left a network whose pool cannot serve it.
                None if !network.is_empty() => {}
                None => return None,
            }
        }
        shortage.interfaces.iter().any(|need| !need.lacking.is_empty()).then_some(shortage)
    }

    /// `None` if the request cannot be served on the pod's node.
    fn need(
        &self,
        network: &str,
        request: &AddressRequest,
        claims: &[Claim],
    ) -> Option<InterfaceNeed> {
        let Self { index, node, waiting, .. } = *self;
        let (snapshot, pod) = (index.snapshot, waiting.pod);
        let site = index.sites.site(Some(snapshot.namespace_labels(&pod.namespace)), Some(node));
        let mut request = request.clone();
        request.choose_subnet(&site).ok()?;
        let entry = request.named_pool(&pod.namespace).and_then(|it| snapshot.pool_entry(&it));
        let mut request = pod.request_with(request, &waiting.chain.workloads);
        network.clone_into(&mut request.owner.network);
        let resolved = Resolved::new(request, entry.as_ref(), site).ok()?;
        let candidates = resolved.candidates().ok()?;
        let claimant = resolved.claimant(Holder { since: snapshot.now, ..pod.as_holder() });
        let (limit, none) = (resolved.request.limit, AddressSet::default());
        let withheld = index.allowance(&pod.namespace, &resolved.pool).withheld();
        let is_lacking =
            |family: &&Candidates| match choose(claims, &claimant, family, limit, &none) {
                Choice::Wait(_) => true,
                Choice::Create => {
                    index.free(&claimant.pool, &family.usable.difference(&withheld)).is_empty()
                }
                _ => false,
            };
        let lacking = candidates.iter().filter(is_lacking).map(|it| it.family).collect();
        Some(InterfaceNeed { resolved, candidates, lacking })
    }

    /// Whether the pod lacks an address that its annotations ask for.
    pub fn is_by_annotation(&self) -> bool {
        self.interfaces.iter().any(|need| need.network().is_empty() && !need.lacking.is_empty())
    }

    /// The holder's claims that the waiting pod can use, if they cover all that it lacks.
    pub fn met_by(&self, holder: &GroupMember<'_>) -> Option<Vec<Arc<Stored>>> {
        let mut claims = Vec::new();
        for need in &self.interfaces {
            let fits = |claim: &&Arc<Stored>| {
                claim.owner.network == need.network()
                    && self.waiting.needs(claim)
                    && self.can_use(need, claim.address)
            };
            let fitting: Vec<_> = holder.held.iter().copied().filter(fits).cloned().collect();
            let has = |family: &Family| fitting.iter().any(|it| Family::of(it.address) == *family);
            if !need.lacking.iter().all(has) {
                return None;
            }
            claims.extend(fitting);
        }
        Some(claims)
    }

    fn can_use(&self, need: &InterfaceNeed, address: IpAddr) -> bool {
        let Resolved { pool, site, .. } = &need.resolved;
        need.candidates.iter().any(|family| family.usable.contains(address))
            && pool.place(address, site).is_ok_and(|placement| {
                pool.connection(address, site).segment.is_some()
                    || self.index.sites.reaches(self.node, placement.network)
            })
    }
}

impl InterfaceNeed {
    fn network(&self) -> &str {
        &self.resolved.request.owner.network
    }
}
