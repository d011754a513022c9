//! Measures how long a Node has been missing while claims still refer to it.
//!
//! The clock starts when this leader first sees the absence, so a change of leader can only
//! lengthen the wait.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ipkeeper_kube::{Change, NodeView};
use ipkeeper_model::Kind;
use ipkeeper_store::Stored;
use tokio::time::Instant;

use crate::{shelves::Shelves, snapshot::Snapshot};

pub struct Absences {
    grace: Duration,
    /// The claims that refer to each node.
    named: Shelves<String, Stored>,
    /// The clock of a Node that exists and cannot be read does not run.
    since: BTreeMap<String, Option<Instant>>,
}

impl Absences {
    pub fn new(grace: Duration) -> Self {
        Self { grace, named: Shelves::default(), since: BTreeMap::new() }
    }

    /// Returns the nodes that have been absent for the whole grace period.
    pub fn observe(
        &mut self,
        snapshot: &Snapshot,
        (claims, nodes): (&[Change<Stored>], &[Change<NodeView>]),
        now: Instant,
    ) -> BTreeSet<String> {
        let mut touched = BTreeSet::from_iter(nodes.iter().map(|change| change.key.1.clone()));
        claims.iter().for_each(|change| touched.extend(self.named.apply(change, nodes_named_by)));
        for name in touched {
            if snapshot.node(&name).is_none() && !self.named.get(&name).is_empty() {
                self.since.entry(name).or_default();
            } else {
                self.since.remove(&name);
            }
        }
        for (name, since) in &mut self.since {
            let is_absent = snapshot.unreadable.get("Node", "", name).is_none();
            *since = is_absent.then(|| since.unwrap_or(now));
        }
        let is_lost =
            |since: &Option<Instant>| since.is_some_and(|since| now - since >= self.grace);
        self.since
            .iter()
            .filter(|(_, since)| is_lost(since))
            .map(|(node, _)| node.clone())
            .collect()
    }

    pub fn holds_claims(&self, node: &str) -> bool {
        self.named.get(node).iter().any(|claim| claim.is_held_on(node))
    }

    /// When the next grace period ends.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let ends = self.since.values().flatten().filter_map(|it| it.checked_add(self.grace));
        ends.filter(|end| *end > now).min()
    }
}

fn nodes_named_by(claim: &Stored) -> Vec<String> {
    let slot = (claim.owner.kind == Kind::DaemonSet.name()).then_some(&claim.owner.slot);
    let holders = claim.holder.iter().chain(&claim.rivals);
    holders.map(|holder| &holder.node).chain(slot).cloned().collect()
}
