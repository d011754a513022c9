//! Recognises the claims that a backup tool has restored ahead of their workloads or pools.
//!
//! A daemon creates a claim at the moment that it reserves the address, so a claim whose object is
//! newer than its reservation came from a backup. What it refers to may be still to come.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use ipkeeper_kube::key;
use ipkeeper_model::{Kind, PoolRef};
use ipkeeper_store::Stored;
use jiff::{SignedDuration, Timestamp};

use crate::snapshot::Snapshot;

/// How long a restored reservation waits for its workload and its pool.
const RESTORE_WAIT: SignedDuration = SignedDuration::from_hours(1);
/// A request takes less than this from the daemon's clock to the API server's.
const WRITE_DELAY: SignedDuration = SignedDuration::from_secs(1);

/// Remembers the restored claims whose workload and pool have been seen, so that deleting those
/// afterwards ends the reservation at once. A new leader has forgotten, which only makes it wait.
#[derive(Default)]
pub struct RestoredClaims(BTreeSet<(IpAddr, Timestamp)>);

impl RestoredClaims {
    /// Returns those of the claims that still wait, each with the end of its wait.
    pub fn observe<'a>(
        &mut self,
        snapshot: &Snapshot,
        claims: impl Iterator<Item = &'a Arc<Stored>>,
    ) -> BTreeMap<IpAddr, Timestamp> {
        self.0.retain(|(_, until)| snapshot.now < *until);
        let mut waiting = BTreeMap::new();
        for claim in claims {
            let Some(until) = end_of_wait(claim).filter(|until| snapshot.now < *until) else {
                continue;
            };
            if has_owner(snapshot, claim) && has_pool(snapshot, claim) {
                self.0.insert((claim.address, until));
            } else if !self.0.contains(&(claim.address, until)) {
                waiting.insert(claim.address, until);
            }
        }
        waiting
    }
}

fn end_of_wait(claim: &Stored) -> Option<Timestamp> {
    let restored = claim.created.filter(|at| at.duration_since(claim.reserved_at) > WRITE_DELAY)?;
    restored.checked_add(RESTORE_WAIT).ok()
}

/// An owner of a kind that is not watched shows only through a pod that holds the claim.
fn has_owner(snapshot: &Snapshot, claim: &Stored) -> bool {
    let owner = &claim.owner;
    let pod = |name| snapshot.pods.get(&key(&owner.namespace, name));
    match Kind::of(&owner.api_version, &owner.kind) {
        Some(kind) => snapshot.workload(kind, &owner.namespace, &owner.name).is_some(),
        None if owner.kind == "Pod" => pod(&owner.name).is_some(),
        None => claim.holder.as_ref().is_some_and(|holder| {
            pod(&holder.pod_name).is_some_and(|pod| pod.uid == holder.pod_uid)
        }),
    }
}

fn has_pool(snapshot: &Snapshot, claim: &Stored) -> bool {
    match &claim.pool {
        PoolRef::StaticIp { namespace, name } if claim.pool != claim.owner.generated_pool() => {
            snapshot.pools.contains_key(&key(namespace, name))
        }
        _ => true,
    }
}
