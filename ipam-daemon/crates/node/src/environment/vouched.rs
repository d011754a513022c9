//! What the controller vouches for, and which of the costly watches the daemon needs therefore.
//!
//! The daemon never depends on it. Where the controller is silent, it lists and watches for itself.

use std::time::Duration;

use ipkeeper_api::{CLUSTER_INDEX, ClusterFacts, IpIndex};
use ipkeeper_kube::{Cache, Changes, NodeLeases, named};
use ipkeeper_model::NodeLease;
use jiff::{SignedDuration, Timestamp};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::timeout;

/// A change of leader takes less. A clock that is off by more only makes the node do more work.
const LEADER_SILENCE: SignedDuration = SignedDuration::from_secs(25);
const LEADER_CHECK_PERIOD: Duration = Duration::from_secs(20);

/// The watches whose cost to the API server grows with the square of the cluster.
#[derive(Clone, Copy, PartialEq)]
pub struct CostlyWatches {
    pub all_nodes: bool,
    pub held_claims: bool,
    pub routed_claims: bool,
}

pub struct Vouched {
    leases: NodeLeases,
    facts: Cache<ClusterFacts>,
    needed: watch::Sender<Option<CostlyWatches>>,
}

impl Vouched {
    pub fn new(leases: NodeLeases) -> Self {
        Self { leases, facts: Cache::default(), needed: watch::Sender::default() }
    }

    pub async fn follow(&self, client: &Client) {
        let keep = |index: IpIndex| index.spec.cluster;
        let facts = self.facts.follow(Api::all(client.clone()), named(CLUSTER_INDEX), keep);
        tokio::join!(facts, self.keep_deciding());
    }

    pub fn facts(&self) -> ClusterFacts {
        self.facts.get("", CLUSTER_INDEX).map(|facts| *facts).unwrap_or_default()
    }

    pub fn changes(&self) -> Changes {
        self.facts.changes()
    }

    /// Whether what the controller writes can be taken to be current. It costs a cached read.
    pub async fn controller_works(&self) -> bool {
        let lease = self.leases.leader().await.ok().flatten();
        lease.is_some_and(|lease| !lease.is_revoked() && is_recent(&lease))
    }

    /// Whether the indexes show the claims as they were a moment ago.
    pub async fn has_current_indexes(&self) -> bool {
        self.facts().claims_listed && self.controller_works().await
    }

    async fn keep_deciding(&self) {
        let (mut changes, mut has_leader) = (self.changes(), false);
        self.facts.synced_table().await;
        loop {
            changes.mark_seen();
            let facts = self.facts();
            // An API server that is away says nothing about the controller.
            if facts.relays_claims
                && let Ok(lease) = self.leases.leader().await
            {
                has_leader = lease.as_ref().is_some_and(is_recent);
            }
            let is_relayed = facts.relays_claims && has_leader;
            self.needed.send_replace(Some(CostlyWatches {
                all_nodes: !facts.nodes_listed,
                held_claims: !is_relayed,
                routed_claims: !is_relayed || facts.has_routed_claims,
            }));
            let period = if facts.relays_claims { LEADER_CHECK_PERIOD } else { Duration::MAX };
            let _ = timeout(period, changes.changed()).await;
        }
    }

    /// Runs `costly` while that watch is needed, and `cheap` while it is not. Neither should end.
    pub async fn either<A: Future, B: Future>(
        &self,
        is_needed: impl Fn(CostlyWatches) -> bool,
        costly: impl Fn() -> A,
        cheap: impl Fn() -> B,
    ) {
        let (mut needed, mut running) = (self.needed.subscribe(), None);
        loop {
            let was = running;
            let switch = async {
                let next = needed.wait_for(|now| now.map(&is_needed) != was).await;
                next.ok().and_then(|now| now.map(&is_needed))
            };
            running = tokio::select! {
                next = switch => next,
                _ = costly(), if was == Some(true) => return,
                _ = cheap(), if was == Some(false) => return,
            };
        }
    }
}

fn is_recent(lease: &NodeLease) -> bool {
    Timestamp::now().duration_since(lease.renewed).abs() < LEADER_SILENCE
}
