//! Tells the dataplane how to reach the pods of other nodes, and what to masquerade.

pub mod bgp;
mod reachability;
mod report;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipkeeper_dataplane::{Host, Network, NodeRoute};
use ipkeeper_kube::{Change, IpNodeView, Lingering, NodeView, Table, key};
use ipkeeper_model::Family;
use ipnetwork::IpNetwork;
pub use reachability::Reachability;
pub use report::Reporter;
use tokio::sync::watch;

use crate::args::Args;
use crate::environment::{Environment, RoutedAddress};
use crate::installation::Installation;

/// Bursts of changes share one update of the kernel.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// A route outlasts its claim this long, in case the claim was lost and is written back.
const ROUTE_LINGERS: Duration = Duration::from_secs(5);

/// The flags that bear on routing. `None` leaves the choice to whether another plugin is there.
pub struct Routing {
    node: String,
    node_routes: Option<bool>,
    masquerade: Option<bool>,
    cluster_cidrs: Vec<IpNetwork>,
    in_cloud: bool,
}

impl Routing {
    pub fn new(node: &str, args: &Args) -> Self {
        Self {
            node: node.to_owned(),
            node_routes: args.node_routes,
            masquerade: args.masquerade,
            cluster_cidrs: args.cluster_cidr.clone(),
            in_cloud: args.wait_for_cloud,
        }
    }

    /// Until the cluster has been read, the routes of the previous run stay as they are.
    pub async fn keep(
        &self,
        environment: &dyn Environment,
        host: &Host,
        mut installation: watch::Receiver<Installation>,
    ) -> Infallible {
        let Some(peers) = environment.peers() else { return std::future::pending().await };
        let mut changes = peers.changes();
        let (mut lingering, mut last) = (Lingering::new(ROUTE_LINGERS), Table::default());
        loop {
            let delegating = installation.borrow_and_update().delegating;
            let routed = peers.routed().map(|routed| {
                lingering.observe(&Change::between(&last, &routed), |_| true);
                last = routed.clone();
                lingering.added_to(routed)
            });
            if let Some((nodes, routed)) = peers.nodes().zip(routed) {
                let announcing = self.announcing(&nodes, peers.ip_nodes());
                let network = Network { announcing, ..self.network(&nodes, &routed, delegating) };
                host.set_network(network).await;
                tokio::time::sleep(LEAST_PAUSE).await;
            }
            tokio::select! {
                () = changes.changed() => {}
                () = lingering.expired() => {}
                Ok(()) = installation.changed() => {}
            }
        }
    }

    fn network(
        &self,
        nodes: &Table<NodeView>,
        routed: &Table<RoutedAddress>,
        delegating: bool,
    ) -> Network {
        let route = |destination, node: &NodeView| {
            (node.name != self.node)
                .then(|| NodeRoute { destination, node_addresses: node.addresses.clone() })
        };
        let to_address =
            |it: &Arc<RoutedAddress>| route(it.address.into(), nodes.get(&key("", &it.node))?);
        let pod_cidrs =
            || nodes.values().flat_map(|node| node.pod_cidrs.iter().map(move |cidr| (*cidr, node)));
        let mut routes: Vec<_> = routed.values().filter_map(to_address).collect();
        if self.node_routes.unwrap_or(!delegating) {
            routes.extend(pod_cidrs().filter_map(|(cidr, node)| route(cidr, node)));
        }
        let own = pod_cidrs().filter(|(_, node)| node.name == self.node && !delegating);
        Network {
            direct: self.direct(nodes, delegating),
            routes,
            announcing: BTreeSet::new(),
            own_pod_cidrs: own.map(|(cidr, _)| cidr).collect(),
            cluster_cidrs: pod_cidrs()
                .map(|(cidr, _)| cidr)
                .chain(self.cluster_cidrs.clone())
                .collect(),
            masquerade: self.masquerade.unwrap_or(!delegating),
            delegating,
            in_cloud: self.in_cloud,
        }
    }

    /// The addresses of the nodes whose pods the routers know of, in that family. A node that has
    /// published nothing yet is taken to do as this one does.
    fn announcing(
        &self,
        nodes: &Table<NodeView>,
        ip_nodes: Option<Table<IpNodeView>>,
    ) -> BTreeSet<IpAddr> {
        let announces = |node: &NodeView, address: IpAddr| {
            let Some(ip_nodes) = &ip_nodes else { return true };
            let published =
                |name: &str| ip_nodes.get(&key("", name)).filter(|it| it.is_by_daemon());
            let found = published(&node.name).or_else(|| published(&self.node));
            found.is_some_and(|it| it.announces.contains(&Family::of(address)))
        };
        let addresses =
            nodes.values().flat_map(|node| node.addresses.iter().map(move |it| (node, *it)));
        addresses.filter(|(node, it)| announces(node, *it)).map(|(_, address)| address).collect()
    }

    /// Other nodes reach a segment's pods by our routes, so the answers must go straight back.
    /// With those routes off, both ways lead through the segment's gateway.
    fn direct(&self, nodes: &Table<NodeView>, delegating: bool) -> Vec<IpNetwork> {
        let keeps_routes = self.node_routes != Some(false);
        let mut direct = Vec::new();
        for node in nodes.values() {
            if delegating || node.name == self.node {
                direct.extend(&node.pod_cidrs);
            }
            if keeps_routes && node.name != self.node {
                direct.extend(node.addresses.iter().map(|address| IpNetwork::from(*address)));
            }
        }
        direct.extend(self.cluster_cidrs.iter().filter(|_| delegating));
        direct
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The destinations that `node1` routes, and whether it masquerades.
    fn network(node_routes: Option<bool>, delegating: bool) -> (Vec<String>, bool) {
        let node = |name: &str, cidr: &str| {
            let view = NodeView {
                name: name.into(),
                pod_cidrs: vec![cidr.parse().unwrap()],
                ..Default::default()
            };
            (key("", name), Arc::new(view))
        };
        let routed = |address: &str, node: &str| {
            (
                key("", address),
                Arc::new(RoutedAddress { address: address.parse().unwrap(), node: node.into() }),
            )
        };
        let nodes = Table::from_iter([node("node1", "10.1.0.0/24"), node("node2", "10.2.0.0/24")]);
        let fixed =
            [routed("10.9.0.1", "node1"), routed("10.9.0.2", "node2"), routed("10.9.0.3", "gone")];
        let routing = Routing {
            node: "node1".into(),
            node_routes,
            masquerade: None,
            cluster_cidrs: Vec::new(),
            in_cloud: false,
        };
        let network = routing.network(&nodes, &Table::from_iter(fixed), delegating);
        (
            network.routes.iter().map(|route| route.destination.to_string()).collect(),
            network.masquerade,
        )
    }

    #[test]
    fn pod_cidrs_are_left_to_a_delegate_unless_the_flag_says_otherwise() {
        let (fixed, cidr) = ("10.9.0.2/32".to_owned(), "10.2.0.0/24".to_owned());
        assert_eq!(network(None, false), (vec![fixed.clone(), cidr.clone()], true));
        assert_eq!(network(None, true), (vec![fixed.clone()], false));
        assert_eq!(network(Some(true), true), (vec![fixed, cidr], false));
    }
}
