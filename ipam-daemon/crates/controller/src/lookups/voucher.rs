//! Decides what the controller vouches for.

use std::{collections::BTreeSet, time::Duration};

use ipkeeper_api::{ClusterFacts, StaticIp};
use ipkeeper_kube::{Change, Key, list_at_once, pod_facts};
use ipkeeper_store::{Error, Stored};
use kube::{Api, Client, api::ListParams};
use tokio::time::Instant;
use tracing::info;

use super::keeper::Keeper;
use crate::snapshot::Snapshot;

/// In smaller clusters the nodes' own watches of claims cost little, and need no controller. The
/// gap between the two keeps a cluster of that size from switching back and forth.
const RELAY_FROM_NODES: usize = 250;
const RELAY_DOWN_TO_NODES: usize = 200;
/// Lets the watch of the claims show the last writes of a daemon that has just been replaced.
pub const SETTLING: Duration = Duration::from_secs(1);
const DAEMON_CHECK_PERIOD: Duration = Duration::from_secs(10);
const DAEMON_PODS: &str = "app.kubernetes.io/name=ipkeeper,app.kubernetes.io/component=node";

pub struct Voucher {
    client: Client,
    namespace: String,
    /// The Nodes whose daemons are absent or of release 0.1.0.
    silent: BTreeSet<String>,
    has_every_ip_node: bool,
    legacy_pools: BTreeSet<Key>,
    saw_routed: bool,
    /// The claims do not count as listed before this.
    doubted_until: Instant,
    has_lacked_claim: bool,
}

impl Voucher {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self {
            client,
            namespace: namespace.to_owned(),
            silent: BTreeSet::new(),
            has_every_ip_node: false,
            legacy_pools: BTreeSet::new(),
            saw_routed: false,
            doubted_until: Instant::now() + SETTLING,
            has_lacked_claim: false,
        }
    }

    pub fn take_in(&mut self, claims: &[Change<Stored>], pools: &[Change<StaticIp>]) {
        let mut holders = claims.iter().filter_map(|change| change.after.as_ref()?.holder.as_ref());
        self.saw_routed |= holders.any(|holder| holder.routed);
        for Change { key, after, .. } in pools {
            self.legacy_pools.remove(key);
            self.legacy_pools
                .extend(after.iter().filter(|it| it.awaits_migration()).map(|_| key.clone()));
        }
    }

    pub fn take_in_nodes(&mut self, snapshot: &Snapshot) {
        let published = snapshot.nodes.iter().map(|(key, node)| (node, snapshot.ip_nodes.get(key)));
        let published = Vec::from_iter(published);
        self.has_every_ip_node = published.iter().all(|(_, found)| found.is_some());
        let silent =
            published.iter().filter(|(_, found)| found.is_none_or(|it| !it.is_by_daemon()));
        self.silent = silent.map(|(node, _)| node.name.clone()).collect();
    }

    /// Somebody writes claims and no index, as a restore does.
    pub fn note_lacking_claim(&mut self) {
        self.has_lacked_claim = true;
    }

    pub fn wants_relay(published: ClusterFacts, snapshot: &Snapshot) -> bool {
        let least = if published.relays_claims { RELAY_DOWN_TO_NODES } else { RELAY_FROM_NODES };
        snapshot.nodes.size() >= least
    }

    pub async fn facts(
        &mut self,
        published: ClusterFacts,
        snapshot: &Snapshot,
        keeper: &Keeper,
    ) -> Result<ClusterFacts, Error> {
        let is_doubted = std::mem::take(&mut self.has_lacked_claim)
            || self.silent.iter().any(|node| keeper.holds_claims(node));
        if is_doubted {
            self.doubted_until = self.doubted_until.max(Instant::now() + SETTLING);
        }
        let may_begin = !keeper.has_backlog() && self.doubted_until <= Instant::now();
        let claims_listed = !is_doubted
            && (published.claims_listed || (may_begin && !self.has_older_daemon().await?));
        Ok(ClusterFacts {
            // A Node that joins later has its IPNode within a moment.
            nodes_listed: published.nodes_listed || self.has_every_ip_node,
            claims_listed,
            limits_listed: if keeper.has_backlog() {
                published.limits_listed
            } else {
                keeper.limits().fingerprint()
            },
            migrated: self.legacy_pools.is_empty(),
            relays_claims: Self::wants_relay(published, snapshot)
                && (published.relays_claims || !keeper.has_backlog()),
            has_routed_claims: self.saw_routed,
        })
    }

    /// Such a daemon may hold no claim now, and take one at any moment.
    async fn has_older_daemon(&mut self) -> Result<bool, Error> {
        if self.silent.is_empty() {
            return Ok(false);
        }
        let api = Api::namespaced(self.client.clone(), &self.namespace);
        let params = ListParams::default().labels(DAEMON_PODS).match_any();
        let nodes = list_at_once(&api, &params, |pod| Some(pod_facts(&pod).node)).await?.items;
        let Some(node) = nodes.iter().find(|node| self.silent.contains(*node)) else {
            return Ok(false);
        };
        tracing::debug!(
            node,
            "daemons find claims by label until this node's has written its IPNode"
        );
        self.doubted_until = Instant::now() + DAEMON_CHECK_PERIOD;
        Ok(true)
    }
}

pub fn log_news(before: ClusterFacts, after: ClusterFacts) {
    if before.claims_listed != after.claims_listed {
        info!("daemons now find claims by {}", if after.claims_listed { "name" } else { "label" });
    }
}
