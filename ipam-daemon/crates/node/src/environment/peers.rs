//! The cluster's nodes, and the fixed addresses that need a route to one of them.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipkeeper_api::IpClaim;
use ipkeeper_kube::{Cache, Changes, IpNodeView, NodeView, Table, named, numerous, selector};
use ipkeeper_store::{Filter, Stored};
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use tokio::time::sleep;

use super::vouched::Vouched;

/// A Node is large, so they are listed a few at a time.
const NODES_PER_PAGE: u32 = 100;
/// Nodes that join together share one pass over all.
const BURST: Duration = Duration::from_millis(20);

#[derive(Debug, PartialEq)]
pub struct RoutedAddress {
    pub address: IpAddr,
    pub node: String,
}

pub struct Peers {
    own_name: String,
    own: Cache<NodeView>,
    nodes: Cache<NodeView>,
    ip_nodes: Cache<IpNodeView>,
    /// Absent if this node keeps no routes.
    routed: Option<Cache<RoutedAddress>>,
}

impl Peers {
    pub(super) fn new(own_name: &str, keeps_routes: bool) -> Self {
        let routed = keeps_routes.then(Cache::default);
        Self {
            own_name: own_name.to_owned(),
            own: Cache::default(),
            nodes: Cache::default(),
            ip_nodes: Cache::default(),
            routed,
        }
    }

    pub(super) async fn follow(&self, client: &Client, vouched: &Vouched) {
        let keep_ip_node = |object| {
            let node = IpNodeView::new(object);
            Some(if node.name == self.own_name { node } else { node.for_peers() })
        };
        let (cached, own) = (Config::default().any_semantic(), named(&self.own_name));
        tokio::join!(
            self.own.follow(Api::all(client.clone()), own, |node| Some(NodeView::new(node))),
            self.ip_nodes.follow(Api::all(client.clone()), cached, keep_ip_node),
            vouched.either(|it| it.all_nodes, || self.watch_nodes(client), || self.derive_nodes()),
            self.follow_routed(client, vouched),
        );
    }

    async fn watch_nodes(&self, client: &Client) {
        let config = numerous().page_size(NODES_PER_PAGE);
        let keep = |node| Some(NodeView::new(node).for_routing());
        self.nodes.follow(Api::all(client.clone()), config, keep).await;
    }

    /// A kubelet's report changes no IPNode, so this way it costs nothing.
    async fn derive_nodes(&self) {
        let mut changes = self.own.changes().and(self.ip_nodes.changes());
        loop {
            if let Some((own, published)) = self.own.table().zip(self.ip_nodes.table()) {
                let others = published.iter().filter(|(key, _)| key.1 != self.own_name);
                let others = others.map(|(key, node)| (key.clone(), node.as_node()));
                let own =
                    own.iter().map(|(key, it)| (key.clone(), NodeView::clone(it).for_routing()));
                self.nodes.fill(others.chain(own));
            }
            changes.changed().await;
            sleep(BURST).await;
        }
    }

    async fn follow_routed(&self, client: &Client, vouched: &Vouched) {
        let Some(cache) = &self.routed else { return };
        let config = || Config::default().any_semantic().labels(&selector(Filter::Routed));
        let watch = || cache.follow(Api::all(client.clone()), config(), routed_address);
        let do_without = || async {
            cache.fill([]);
            std::future::pending::<()>().await;
        };
        vouched.either(|it| it.routed_claims, watch, do_without).await;
    }

    /// Every node, this one included, with only what routes need. `None` until they have been read.
    pub fn nodes(&self) -> Option<Table<NodeView>> {
        self.nodes.table()
    }

    /// What the daemons have published, this one included, and the controller's stand-ins.
    pub fn ip_nodes(&self) -> Option<Table<IpNodeView>> {
        self.ip_nodes.table()
    }

    pub fn own_node(&self) -> Option<Arc<NodeView>> {
        self.own.get("", &self.own_name)
    }

    /// `None` until they have been read.
    pub fn routed(&self) -> Option<Table<RoutedAddress>> {
        self.routed.as_ref().map_or_else(|| Some(Table::default()), Cache::table)
    }

    pub(super) fn node_changes(&self) -> Changes {
        self.own.changes().and(self.ip_nodes.changes()).and(self.nodes.changes())
    }

    pub fn changes(&self) -> Changes {
        self.node_changes().and(self.routed.as_ref().map(Cache::changes).unwrap_or_default())
    }
}

fn routed_address(object: IpClaim) -> Option<RoutedAddress> {
    let claim = Stored::of(object)?;
    Some(RoutedAddress { address: claim.address, node: claim.holder.as_ref()?.node.clone() })
}
