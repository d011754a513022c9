//! Takes over from crd-ipkeeper, whose records cannot be trusted: only live pods get claims.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::Arc,
};

use ipkeeper_api::StaticIp;
use ipkeeper_kube::{PodView, Subject, key};
use ipkeeper_model::{
    AddressSet, Claim, Claimant, Diagnosis, Explain, Family, Holder, Owner, ReleasePolicy,
};

use crate::snapshot::Snapshot;

pub fn pools_in<'a>(
    snapshot: &'a Snapshot,
    namespace: &'a str,
) -> impl Iterator<Item = &'a Arc<StaticIp>> {
    let pools =
        snapshot.pools.range(key(namespace, "")..).take_while(move |(key, _)| key.0 == namespace);
    pools.map(|(_, pool)| pool).filter(|pool| pool.awaits_migration())
}

/// A claim for pods that crd-ipkeeper gave an address.
pub struct LegacyClaim {
    pub claim: Claim,
    /// Whether the kubelet reports the address. If not, only a record names it, and anybody who
    /// may edit the StaticIP can write one.
    pub is_confirmed: bool,
}

#[derive(Default)]
pub struct Takeover {
    pub claims: Vec<LegacyClaim>,
    /// The pods that get no claim, because their namespace may not use the address.
    pub refused: Vec<(Subject, Diagnosis)>,
}

/// Finds the claims for the pods of one namespace. Where several have the same address, the oldest
/// is its holder and the others are rivals.
pub fn takeover(snapshot: &Snapshot, namespace: &str, mut pods: Vec<PodView>) -> Takeover {
    let pools = || pools_in(snapshot, namespace);
    let lists: Vec<_> = pools().map(|pool| snapshot.parsed.static_ip(pool).listed).collect();
    let addresses = AddressSet::union_of(&lists);
    let mut recorded: HashMap<&String, Vec<IpAddr>> = HashMap::new();
    for (text, holder) in pools().flat_map(|pool| pool.spec.ipmap.iter().flatten()) {
        let (Some(holder), Ok(set)) = (holder, AddressSet::parse(text)) else { continue };
        recorded.entry(&holder.uid).or_default().extend(set.first());
    }
    let site = snapshot
        .sites(snapshot.cluster_addresses())
        .site(Some(snapshot.namespace_labels(namespace)), None);
    // A pod that is on no node has never been wired.
    pods.retain(|pod| {
        !pod.finished && (!pod.addresses.is_empty() || snapshot.node(&pod.node).is_some())
    });
    pods.sort_by_key(|pod| (pod.addresses.is_empty(), pod.created));
    let (mut claims, mut refused) = (BTreeMap::<_, LegacyClaim>::new(), Vec::new());
    for pod in &pods {
        let chain = snapshot.owner_chain(pod).workloads;
        let record = recorded.get(&pod.uid);
        if record.is_none() && matches!(pod.request(&chain), Ok(None)) {
            continue;
        }
        // The kubelet may report a wired pod's address only once its image is pulled.
        let is_confirmed = !pod.addresses.is_empty();
        let own = record.filter(|_| !is_confirmed).unwrap_or(&pod.addresses);
        // One interface has at most one address of each family.
        for &address in own.iter().filter(|it| addresses.contains(**it)).take(Family::ALL.len()) {
            if let Some(refusal) = site.refusal(address) {
                refused.push(((&pod.facts).into(), refusal.diagnosis()));
            } else if let Some(LegacyClaim { claim, .. }) = claims.get_mut(&address) {
                let contested = claim.with_rivals([&pod.as_holder()]).filter(|_| is_confirmed);
                *claim = contested.unwrap_or_else(|| claim.clone());
            } else {
                let claim = Claim::fresh(address, &claimant(pod, pod.owner(&chain)));
                claims.insert(address, LegacyClaim { claim, is_confirmed });
            }
        }
    }
    Takeover { claims: claims.into_values().collect(), refused }
}

/// It uses the default pool and policy. The next pass corrects them from the annotations.
pub(super) fn claimant(pod: &PodView, owner: Owner) -> Claimant {
    Claimant {
        pool: owner.generated_pool(),
        owner,
        release: ReleasePolicy::Workload,
        holder: pod.as_holder(),
    }
}

/// `existing` with the pods of `found` that it does not name yet, or `None` if it stays as it is.
/// Only a claim that the upgrade itself wrote is ever changed.
pub fn merged(existing: &Claim, found: &LegacyClaim) -> Option<Claim> {
    let is_legacy = !existing.is_idle() && existing.holder.as_ref().is_none_or(Holder::is_legacy);
    let pods = found.claim.holder.iter().chain(&found.claim.rivals);
    existing.with_rivals(pods).filter(|_| is_legacy && found.is_confirmed)
}
