//! Extra routes on routers. A route has no owner in Neutron, so a tag on its router records ours.

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use serde_json::json;

use super::neutron::{ExtraRoute, Port, Router};
use super::pairs::{allows, parse_range};
use super::ports::Ports;
use super::project::OpenStack;
use super::topology::is_router_interface;
use crate::identity::TAKE_OVER_ADVICE;
use crate::{Error, ErrorKind, ListedRoute, NodeRef, PodRoutes, Result, Route};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RoutePurpose {
    PodCidr,
    FixedAddress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OurRoute {
    pub purpose: RoutePurpose,
    pub route: Route,
}

impl OurRoute {
    /// Gives, for example, `pods=10.244.1.0_24@10.0.0.5`. A tag is part of a URL, so it cannot
    /// hold a slash.
    pub fn word(self) -> String {
        let key = if self.purpose == RoutePurpose::PodCidr { "pods" } else { "address" };
        format!("{key}={}@{}", self.route.destination, self.route.next_hop).replace('/', "_")
    }

    fn from_word(word: &str) -> Option<Self> {
        let (purpose, route) = match word.split_once('=')? {
            ("pods", route) => (RoutePurpose::PodCidr, route),
            ("address", route) => (RoutePurpose::FixedAddress, route),
            _ => return None,
        };
        let (destination, next_hop) = route.split_once('@')?;
        Some(Self { purpose, route: parse_route(&destination.replace('_', "/"), next_hop)? })
    }
}

fn parse_route(destination: &str, next_hop: &str) -> Option<Route> {
    Some(Route { destination: parse_range(destination)?, next_hop: next_hop.parse().ok()? })
}

fn route_of(extra: &ExtraRoute) -> Option<Route> {
    parse_route(&extra.destination, &extra.nexthop)
}

pub fn routes_on(router: &Router) -> BTreeSet<Route> {
    router.routes.iter().filter_map(route_of).collect()
}

/// The node that the route leads to, if it is among those `present` and the node's port accepts
/// its traffic.
pub fn served_node<'a>(
    route: Route,
    present: &BTreeSet<Route>,
    by_server: &HashMap<&str, &'a NodeRef>,
    ports: &Ports,
) -> Option<&'a NodeRef> {
    present.get(&route)?;
    let mut accepting =
        ports.with_address(route.next_hop).filter(|it| allows(it, route.destination));
    accepting.find_map(|port| by_server.get(port.device_id.as_str()).copied())
}

#[async_trait]
impl PodRoutes for OpenStack {
    async fn list(&self, nodes: &[NodeRef]) -> Result<Vec<ListedRoute>> {
        let (routers, ports) = self.routers_and_ports().await?;
        let in_use = self.routers_in_use(nodes, &ports).await?;
        let (mut listed, by_server) = (Vec::new(), ports.nodes_by_server(nodes));
        for router in &routers {
            let (ours, present) = (self.our_routes(router), routes_on(router));
            // Another cluster in the project may well use the same ranges on its own router.
            if in_use.contains(router.id.as_str()) {
                let marked = ours.iter().map(|our| our.route).collect();
                let theirs = |&route| ListedRoute { route, marked: false, complete: false };
                listed.extend(present.difference(&marked).map(theirs));
            }
            for our in ours.iter().filter(|our| our.purpose == RoutePurpose::PodCidr) {
                let complete = served_node(our.route, &present, &by_server, &ports).is_some();
                listed.push(ListedRoute { route: our.route, marked: true, complete });
            }
        }
        Ok(listed)
    }

    async fn ensure(&self, route: Route, node: &NodeRef) -> Result<()> {
        let ports = self.ports_of(node).await?;
        let (port, router_id) = self.path_to(route, &ports).await?;
        self.add_route(&router_id, OurRoute { purpose: RoutePurpose::PodCidr, route }, port).await
    }

    async fn delete(&self, route: Route) -> Result<()> {
        self.remove_routes(|our| our == OurRoute { purpose: RoutePurpose::PodCidr, route }).await
    }
}

/// The IDs of the routers on the subnets of the nodes' own addresses.
fn gateways(nodes: &[NodeRef], ports: &Ports) -> BTreeSet<String> {
    let mut subnets = BTreeSet::new();
    for node in nodes {
        for port in ports.server_of(node).into_iter().flat_map(|server| ports.of_device(server)) {
            let own = node.addresses.iter().filter_map(|&address| port.fixed_ip(address));
            subnets.extend(own.map(|fixed| &fixed.subnet_id));
        }
    }
    let interfaces = ports.iter().filter(|port| is_router_interface(port));
    interfaces
        .filter(|port| port.fixed_ips.iter().any(|fixed| subnets.contains(&fixed.subnet_id)))
        .map(|port| port.device_id.clone())
        .collect()
}

impl OpenStack {
    /// The IDs of the routers that the nodes' routes go on.
    pub(super) async fn routers_in_use(
        &self,
        nodes: &[NodeRef],
        ports: &Ports,
    ) -> Result<BTreeSet<String>> {
        Ok(match &self.session.login().await?.config.networking.router_id {
            Some(configured) => [configured.clone()].into(),
            None => gateways(nodes, ports),
        })
    }

    pub(super) fn our_routes(&self, router: &Router) -> BTreeSet<OurRoute> {
        let words = router.tags.iter().flat_map(|tag| self.marks.words(tag));
        words.filter_map(OurRoute::from_word).collect()
    }

    /// The port that has the route's next hop, and the ID of the router in front of it.
    pub(super) async fn path_to<'a>(
        &self,
        route: Route,
        ports: &'a [Port],
    ) -> Result<(&'a Port, String)> {
        let hop = ports.iter().find_map(|port| Some((port, port.fixed_ip(route.next_hop)?)));
        let Some((port, fixed)) = hop else {
            let message = format!("no port of the node's server has {}", route.next_hop);
            let error = Error::new(ErrorKind::NotFound, message);
            return Err(error.with_fix("check the kubelet's --node-ip"));
        };
        Ok((port, self.router_of(&fixed.subnet_id).await?))
    }

    /// The mark is written first, so that a crash cannot leave a route of ours unmarked.
    pub(super) async fn add_route(&self, router_id: &str, our: OurRoute, to: &Port) -> Result<()> {
        let Route { destination, next_hop } = our.route;
        let guard = self.router_edits.lock().await;
        let router: Router = self.session.read(router_id).await?;
        // A pod CIDR's route is adopted if it is exactly the one that the node needs.
        let usable =
            our.purpose == RoutePurpose::PodCidr || self.our_routes(&router).contains(&our);
        refuse_conflict(&router, our.route, usable)?;
        self.session.edit_tags(&router, self.marks.adding(&router.tags, &our.word())).await?;
        let change = |router: &Router| {
            refuse_conflict(router, our.route, true)?;
            let mut routes = router.routes.clone();
            let (destination, nexthop) = (destination.to_string(), next_hop.to_string());
            routes.push(ExtraRoute { destination, nexthop });
            Ok((!routes_on(router).contains(&our.route)).then(|| json!({"routes": routes})))
        };
        self.session.edit(router_id, change).await?;
        drop(guard);
        self.allow(&to.id, destination).await
    }

    pub(super) async fn remove_routes(&self, unwanted: impl Fn(OurRoute) -> bool) -> Result<()> {
        for router in self.routers().await? {
            for our in self.our_routes(&router) {
                if unwanted(our) {
                    self.remove_route(&router, our).await?;
                }
            }
        }
        Ok(())
    }

    /// The mark is removed last, so that a crash cannot leave a route of ours unmarked.
    pub(super) async fn remove_route(&self, router: &Router, our: OurRoute) -> Result<()> {
        let Route { destination, next_hop } = our.route;
        let subnets = self.subnets_on(&router.id).await?;
        for port in self.ports_with(next_hop).await? {
            if port.fixed_ip(next_hop).is_some_and(|fixed| subnets.contains(&fixed.subnet_id)) {
                self.disallow(&port.id, destination).await?;
            }
        }
        let change = |router: &Router| {
            let mut routes = router.routes.clone();
            routes.retain(|extra| route_of(extra) != Some(our.route));
            Ok((routes != router.routes).then(|| json!({"routes": routes})))
        };
        let _guard = self.router_edits.lock().await;
        let router = self.session.edit(&router.id, change).await?;
        self.session.edit_tags(&router, self.marks.removing(&router.tags, &our.word())).await
    }
}

/// Neutron would accept a second next hop, and split the traffic between the two.
fn refuse_conflict(router: &Router, route: Route, same_is_usable: bool) -> Result<()> {
    let conflicts = |present: &Route| {
        present.destination == route.destination && !(same_is_usable && *present == route)
    };
    routes_on(router).into_iter().find(conflicts).map_or(Ok(()), |conflicting| {
        let message = format!("router {} already has the route {conflicting}", router.id);
        let fix = format_args!("remove it if it is stale, or {TAKE_OVER_ADVICE}");
        Err(Error::new(ErrorKind::NotOurs, message).with_fix(fix))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_in_tags_keep_their_format() {
        for word in ["pods=10.244.1.0_24@10.0.0.5", "address=fd00::9_128@fd01::5"] {
            assert_eq!(OurRoute::from_word(word).map(OurRoute::word).as_deref(), Some(word));
        }
        assert_eq!(OurRoute::from_word("pods=10.244.1.0_24"), None);
    }
}
