//! Frees the reservations that have ended. The other claims follow edits to their pool and policy.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::IpAddr,
    rc::Rc,
    sync::Arc,
};

use ipkeeper_kube::{is_terminating, key};
use ipkeeper_model::{Claim, Kind, Occupancy, Owner, PoolRef, surplus};
use ipkeeper_store::Stored;
use jiff::SignedDuration;

use super::{generated, output::Plan};
use crate::{
    action::{Action, ReleaseCause},
    index::{ClusterIndex, GroupMember, OwnerGroup, OwnerObject, RequestState, is_by_annotation},
    precondition::Precondition,
    snapshot::Snapshot,
};

/// A deleted pool counts as in use for this long after a pod has left one of its addresses.
const RESTART_TIME: SignedDuration = SignedDuration::from_secs(30);

/// Why a claim is freed, and what must be confirmed first. `None` keeps the claim.
type Release = Option<(ReleaseCause, Vec<Precondition>)>;

pub fn plan(index: &ClusterIndex<'_>, group: &OwnerGroup<'_>, plan: &mut Plan) {
    let rules = ReleaseRules::new(index, group);
    let now = index.snapshot.now;
    for claim in &group.claims {
        if let Some((cause, preconditions)) = rules.release(claim) {
            plan.actions.push(Action::Free { claim: Arc::clone(claim), cause, preconditions });
        } else if let Some(next) = rules.amended(claim) {
            let (claim, next) = (Arc::clone(claim), Box::new(next));
            // A new policy can end the reservation, so the request is confirmed as for a deletion.
            plan.actions.push(Action::Amend {
                claim,
                next,
                preconditions: rules.request_preconditions(),
            });
        } else if claim.lacks_namespace_label && !claim.deleting && index.has_limits() {
            // Any write adds the label. Until then, each count for a limit must read this claim.
            let (claim, next) = (Arc::clone(claim), Box::new(claim.claim.clone()));
            plan.actions.push(Action::Amend { claim, next, preconditions: Vec::new() });
        } else if claim.is_idle() {
            for end in [claim.ends_at(), index.snapshot.kept_until(claim)].into_iter().flatten() {
                plan.requeue_if_pending(end, SignedDuration::ZERO, now);
            }
            if let Some(since) =
                index.occupancy.last_left(&claim.pool).filter(|_| rules.has_lost_pool(claim))
            {
                plan.requeue_if_pending(since, RESTART_TIME, now);
            }
        }
    }
}

/// Whether the claim's StaticIP is valid and no longer lists its address.
pub fn left_its_pool(snapshot: &Snapshot, claim: &Stored) -> bool {
    let PoolRef::StaticIp { namespace, name } = &claim.pool else { return false };
    let pool = snapshot
        .pools
        .get(&key(namespace, name))
        .and_then(|object| snapshot.parsed.static_ip(object).pool.ok());
    pool.is_some_and(|pool| !pool.addresses().contains(claim.address))
}

/// Decides what becomes of each claim of one owner.
struct ReleaseRules<'a> {
    snapshot: &'a Snapshot,
    occupancy: &'a Occupancy,
    group: &'a OwnerGroup<'a>,
    /// By pod UID.
    live_pods: HashMap<&'a str, &'a GroupMember<'a>>,
    /// One live pod for each different request in a slot, oldest first.
    requesters_in_slot: HashMap<&'a str, Vec<&'a GroupMember<'a>>>,
    second_claims: HashSet<IpAddr>,
}

impl<'a> ReleaseRules<'a> {
    fn new(index: &'a ClusterIndex<'a>, group: &'a OwnerGroup<'a>) -> Self {
        let mut requesters_in_slot: HashMap<_, Vec<&GroupMember<'_>>> = HashMap::new();
        for member in group.live() {
            let requesters = requesters_in_slot.entry(member.owner.slot.as_str()).or_default();
            if requesters.iter().all(|other| !Rc::ptr_eq(&other.request, &member.request)) {
                requesters.push(member);
            }
        }
        Self {
            snapshot: index.snapshot,
            occupancy: index.occupancy,
            group,
            live_pods: group.live().map(|member| (member.pod.uid.as_str(), member)).collect(),
            requesters_in_slot,
            second_claims: second_claims(group),
        }
    }

    fn release(&self, claim: &Stored) -> Release {
        if !claim.is_idle() || claim.successor.is_some() || claim.deleting {
            return None;
        }
        let imported =
            self.snapshot.kept_until(claim).is_some_and(|until| self.snapshot.now < until);
        let deleted = || {
            self.namespace_deleted(claim, imported).or_else(|| self.pool_deleted(claim, imported))
        };
        if imported {
            return deleted();
        }
        self.policy_ended(claim).or_else(deleted).or_else(|| self.address_removed(claim)).or_else(
            || {
                self.second_claims
                    .contains(&claim.address)
                    .then_some((ReleaseCause::SecondClaim, Vec::new()))
            },
        )
    }

    fn policy_ended(&self, claim: &Stored) -> Release {
        let now = self.snapshot.now;
        if claim.should_release(false, now) {
            return Some((ReleaseCause::Policy, Vec::new()));
        }
        if !claim.should_release(true, now) {
            return None;
        }
        let node = &claim.owner.slot;
        let (cause, precondition) = match self.group.object {
            OwnerObject::Workload(_, None) | OwnerObject::Pod(None) => {
                (ReleaseCause::WorkloadDeleted, Precondition::owner(self.group))
            }
            OwnerObject::Unwatched if generated::owner_was_deleted(self.snapshot, self.group) => (
                ReleaseCause::WorkloadDeleted,
                Precondition::pool(self.snapshot, &claim.owner.generated_pool()),
            ),
            OwnerObject::Unwatched
                if generated::lacks_virtual_machine(self.snapshot, self.group) =>
            {
                let key = key(&claim.owner.namespace, &claim.owner.name);
                (ReleaseCause::WorkloadDeleted, Some(Precondition::VirtualMachineAbsent(key)))
            }
            OwnerObject::Workload(Kind::DaemonSet, _)
                if self.snapshot.lost_nodes.contains(node) =>
            {
                (ReleaseCause::NodeDeleted, Some(Precondition::NodeAbsent(node.clone())))
            }
            _ => return None,
        };
        Some((cause, Vec::from_iter(precondition)))
    }

    /// The namespace or pool of a recently `imported` claim may not have been created yet, so its
    /// absence does not count as a deletion.
    fn namespace_deleted(&self, claim: &Stored, imported: bool) -> Release {
        let name = &claim.owner.namespace;
        let ended =
            self.snapshot.namespaces.get(&key("", name)).map_or(!imported, |it| it.terminating);
        ended.then(|| {
            (ReleaseCause::NamespaceDeleted, vec![Precondition::NamespaceDeleted(name.clone())])
        })
    }

    fn has_lost_pool(&self, claim: &Stored) -> bool {
        let PoolRef::StaticIp { namespace, name } = &claim.pool else { return false };
        self.snapshot.pools.get(&key(namespace, name)).is_none_or(|pool| is_terminating(&**pool))
    }

    fn pool_deleted(&self, claim: &Stored, imported: bool) -> Release {
        let PoolRef::StaticIp { namespace, name } = &claim.pool else { return None };
        let ended = match self.snapshot.pools.get(&key(namespace, name)) {
            Some(pool) => is_terminating(&**pool) && pool.spec.owner_kind.is_empty(),
            None => !imported && claim.pool != claim.owner.generated_pool(),
        };
        let moves = || self.amended(claim).is_some_and(|next| next.pool != claim.pool);
        (ended && !self.may_be_replaced(claim) && !moves()).then(|| {
            let mut preconditions = self.request_preconditions();
            preconditions.extend(Precondition::pool(self.snapshot, &claim.pool));
            (ReleaseCause::PoolDeleted, preconditions)
        })
    }

    /// `kubectl replace --force` deletes a pool in order to create it again. So while the pool is
    /// in use its reservations stay, and so does one that a pod is waiting for.
    fn may_be_replaced(&self, claim: &Stored) -> bool {
        let is_recent = |since| self.snapshot.now.duration_since(since) < RESTART_TIME;
        let waiting = self.requesters_in_slot.get(claim.owner.slot.as_str()).into_iter().flatten();
        let mut named =
            waiting.filter_map(|it| it.request.parsed()?.named_pool(&claim.owner.namespace));
        named.any(|pool| pool == claim.pool)
            || self.occupancy.last_left(&claim.pool).is_some_and(is_recent)
            || self.occupancy.has_holders(&claim.pool)
    }

    fn address_removed(&self, claim: &Stored) -> Release {
        let requesters =
            self.requesters_in_slot.get(claim.owner.slot.as_str()).map_or(&[][..], Vec::as_slice);
        let removed =
            match self.group.template_request.as_deref().filter(|_| is_by_annotation(claim)) {
                // With no template to compare with, only an edit of a hand-written pool or of a
                // network counts.
                None => {
                    (claim.pool != claim.owner.generated_pool()
                        && left_its_pool(self.snapshot, claim))
                        || self.network_moved_on(claim)
                }
                Some(_) if requesters.iter().any(|pod| !pod.request.excludes(claim)) => false,
                // A webhook may annotate the pods of a workload that has no annotations. So more
                // proof is needed: live pods that do not ask for the address either, or a generated
                // pool, which shows that the workload itself once had annotations.
                Some(RequestState::Absent) => {
                    let generated = generated::pool_of(self.snapshot, self.group);
                    !requesters.is_empty()
                        || generated.is_some_and(|pool| pool.reference() == claim.pool)
                }
                Some(template) => template.excludes(claim),
            };
        removed.then(|| {
            let mut preconditions = self.request_preconditions();
            preconditions.extend(Precondition::pool(self.snapshot, &claim.pool));
            (ReleaseCause::AddressRemoved, preconditions)
        })
    }

    /// Whether a network's claim is left over: every live pod in its slot holds addresses from
    /// somewhere else on that interface. Only this can show that the configuration was edited.
    fn network_moved_on(&self, claim: &Stored) -> bool {
        let Owner { network, slot, .. } = &claim.owner;
        if network.is_empty() {
            return false;
        }
        let has_moved = |member: &GroupMember<'_>| match member.request_behind(claim) {
            Some(RequestState::Absent) => member.held_by_annotation().next().is_some(),
            _ => member.held.iter().any(|it| it.owner.network == *network && it.pool != claim.pool),
        };
        let mut pods = self.group.live().filter(|member| member.owner.slot == *slot).peekable();
        pods.peek().is_some() && pods.all(has_moved)
    }

    /// The objects that say what the group asks for.
    fn request_preconditions(&self) -> Vec<Precondition> {
        let valid = self.group.template_request.as_deref().and_then(RequestState::valid);
        let pool =
            valid.and_then(|valid| Precondition::pool(self.snapshot, valid.pool.reference()));
        let namespace = &self.group.owner.namespace;
        let default = valid.is_none_or(|valid| valid.request.by_default).then(|| {
            let cached = self.snapshot.namespace_default(namespace).clone();
            Precondition::NamespaceDefault(namespace.clone(), cached)
        });
        Precondition::owner(self.group).into_iter().chain(pool).chain(default).collect()
    }

    /// The claim as it would be written if its pod took it now, where that differs.
    fn amended(&self, claim: &Stored) -> Option<Claim> {
        let request = match &claim.holder {
            Some(holder) => self.live_pods.get(holder.pod_uid.as_str())?.request_behind(claim)?,
            None => match self.group.template_request_behind(claim) {
                Some(template) => template,
                None => {
                    let requesters = self.requesters_in_slot.get(claim.owner.slot.as_str())?;
                    requesters.last()?.request_behind(claim)?
                }
            },
        };
        let valid = request.valid()?;
        let pool = valid.pool_of(claim)?.reference();
        let over = claim.should_release(false, self.snapshot.now);
        let next = claim.with_terms(pool, valid.release);
        next.or_else(|| claim.held_by_default(valid.request.by_default)).filter(|_| !over)
    }
}

/// The extra addresses of owners that need only one, as a race between two nodes can leave.
fn second_claims(group: &OwnerGroup<'_>) -> HashSet<IpAddr> {
    let is_listed = |claim: &Stored| {
        let newest = || group.live().next_back().map(|member| &*member.request);
        let request = group.template_request_behind(claim);
        let request = request.or_else(|| newest().filter(|_| claim.owner.network.is_empty()));
        let valid = request.and_then(RequestState::valid);
        valid.is_some_and(|valid| valid.lists(claim.address) && claim.pool != PoolRef::Requested)
    };
    // A replica's second claim goes back to its workload instead.
    let claims = group.claims.iter().filter(|claim| claim.owner.replica.is_empty());
    let mut by_slot: BTreeMap<_, Vec<&Claim>> = BTreeMap::new();
    for claim in claims.filter(|it| it.owner.is_single() && is_listed(it)) {
        by_slot.entry(&claim.owner.slot).or_default().push(&claim.claim);
    }
    by_slot.values().flat_map(|claims| surplus(claims)).map(|claim| claim.address).collect()
}
