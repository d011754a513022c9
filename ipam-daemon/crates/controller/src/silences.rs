//! Measures how long each node with leased addresses has not renewed its Lease.
//!
//! Every replica measures on its own monotonic clock, from when it saw the renewal. So one that
//! takes over from a leader on the dead node need not begin again. Seeing a renewal late only
//! lengthens the wait, and missing one is harmless, since the Lease is revoked only at the renewal
//! that was timed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use ipkeeper_kube::{Cache, Change, Feed, LeaseView, NodeLeases};
use ipkeeper_store::Stored;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{caches::Caches, shelves::Shelves};

/// How often the caches are looked at, in a cluster that uses failover.
pub const TICK: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Silence {
    /// The last renewal that was seen.
    pub renewed: Timestamp,
    pub lasted: Duration,
}

#[derive(Default)]
pub struct Silences {
    leases: Cache<LeaseView>,
    /// By node, the claims whose holders have failover.
    leased: Mutex<Shelves<String, Stored>>,
    /// By node, its last renewal and when that was first seen beside a leased claim.
    seen: Mutex<BTreeMap<String, (Timestamp, Instant)>>,
}

impl Silences {
    /// Watches the Leases for ever, from the first sign of failover on.
    pub async fn follow(&self, caches: &Caches, leases: &NodeLeases) {
        caches.failover_is_used().await;
        tokio::join!(leases.follow(&self.leases), self.keep_observing(caches));
    }

    async fn keep_observing(&self, caches: &Caches) {
        let mut claims = Feed::of(&caches.claims);
        loop {
            if let Some(leases) = self.leases.table() {
                let renewals = leases.values().map(|it| (it.node.as_str(), it.lease.renewed));
                self.observe(&claims.advance(), renewals, Instant::now());
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// A node with no leased address renews nothing, so that silence must not count later.
    fn observe<'a>(
        &self,
        claims: &[Change<Stored>],
        renewals: impl Iterator<Item = (&'a str, Timestamp)>,
        now: Instant,
    ) {
        let node_of = |claim: &Stored| {
            claim.holder.as_ref().filter(|it| it.leased.is_some()).map(|it| it.node.clone())
        };
        let mut leased = self.leased.lock();
        claims.iter().for_each(|change| drop(leased.apply(change, node_of)));
        let mut seen = self.seen.lock();
        let current =
            renewals.filter(|(node, _)| !leased.get(*node).is_empty()).map(|(node, renewed)| {
                let known = seen.get(node).copied().filter(|(last, _)| *last == renewed);
                (node.to_owned(), known.unwrap_or((renewed, now)))
            });
        *seen = current.collect();
    }

    /// No node could renew while the API server was away, so the count begins at its return.
    pub fn measure(&self, api_answers_since: Instant, now: Instant) -> BTreeMap<String, Silence> {
        let silence = |(node, (renewed, at)): (&String, &(Timestamp, Instant))| {
            let lasted = now.saturating_duration_since(api_answers_since.max(*at));
            (node.clone(), Silence { renewed: *renewed, lasted })
        };
        self.seen.lock().iter().map(silence).collect()
    }

    /// The claims on a node whose addresses its kernel has silenced by now.
    pub fn lapsed(&self, node: &str, silence: Silence) -> Vec<Arc<Stored>> {
        let leased = self.leased.lock();
        leased.get(node).iter().filter(|claim| claim.has_lapsed(silence.lasted)).cloned().collect()
    }

    /// The nodes whose Leases are revoked. `None` until they have been read.
    pub fn revoked(&self) -> Option<BTreeSet<String>> {
        let leases = self.leases.table()?;
        Some(leases.values().filter(|it| it.lease.is_revoked()).map(|it| it.node.clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use ipkeeper_api::IpClaim;
    use serde_json::json;

    use super::*;

    /// A take by a daemon of release 0.1.0 raises the claim's epoch and leaves the mark's behind.
    fn claim(epoch: u64) -> Stored {
        let failover = json!({"seconds": 10, "term": "", "epoch": 1});
        let object: IpClaim = serde_json::from_value(json!({
            "metadata": {"name": "10.0.0.5"},
            "spec": {
                "address": "10.0.0.5", "pool": "requested", "release": "never", "epoch": epoch,
                "owner": {"namespace": "ns", "kind": "Pod", "name": "db"},
                "holder": {"node": "node1", "podUid": "db", "failover": failover},
            },
        }))
        .unwrap();
        Stored::of(object).unwrap()
    }

    #[test]
    fn silence_counts_from_the_latest_of_renewal_leased_claim_and_return_of_the_api_server() {
        let (silences, start) = (Silences::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        let mut before = None;
        let mut lasted = |second, epoch, renewal, answers_since| {
            let renewals = [("node1", Timestamp::from_second(renewal).unwrap())];
            let after = Some(Arc::new(claim(epoch)));
            let before = std::mem::replace(&mut before, after.clone());
            silences.observe(
                &[Change { key: Default::default(), before, after }],
                renewals.into_iter(),
                at(second),
            );
            silences
                .measure(at(answers_since), at(second))
                .get("node1")
                .map(|it| it.lasted.as_secs())
        };
        assert_eq!(lasted(0, 2, 1, 0), None);
        assert_eq!(lasted(100, 1, 1, 0), Some(0));
        assert_eq!(lasted(120, 1, 1, 0), Some(20));
        assert_eq!(lasted(121, 1, 1, 118), Some(3));
        assert_eq!(lasted(122, 1, 2, 0), Some(0));
    }
}
