//! The pod's side of the wiring.

use std::{io, net::IpAddr};

use ipnetwork::IpNetwork;

use crate::{
    Endpoint, Error, Mac, Netns, PodAddress,
    error::During,
    kernel::{
        route::{Route, everywhere},
        socket::Socket,
        sysctl, wait_until,
    },
};

/// Added to an interface's index, it gives the table and the metric of a second interface's routes.
const SECONDARY_BASE: u32 = 10_000;

type Routes = Vec<(IpNetwork, Option<IpAddr>)>;

/// Brings the interface up with its addresses, and returns the routes that it was given.
pub(crate) fn configure(
    netns: &Netns,
    endpoint: &Endpoint,
    gateways: &[IpAddr],
    host_mac: Mac,
) -> Result<Routes, Error> {
    let ifname = &endpoint.ifname;
    if endpoint.has_ipv6() {
        netns.run(|| {
            sysctl::ensure(&format!("ipv6/conf/{ifname}/accept_dad"), "0")?;
            sysctl::ensure(&format!("ipv6/conf/{ifname}/accept_ra"), "0")?;
            sysctl::ensure(&format!("ipv6/conf/{ifname}/disable_ipv6"), "0")
        })?;
    }
    let mut socket = netns.socket();
    let link = socket.existing_link(ifname).during("find the pod's interface")?.index;
    socket.set_up(link).during("bring the pod's interface up")?;
    let mut routes = Vec::new();
    for (address, &gateway) in endpoint.addresses.iter().zip(gateways) {
        let network = address.network;
        socket
            .add_address(link, network, !endpoint.is_routed())
            .during(format_args!("give the pod {network}"))?;
        if endpoint.is_routed() {
            socket.add_neighbour(link, gateway, host_mac).during("set the gateway's MAC")?;
        }
        let added = add_routes(&mut socket, link, endpoint, address, gateway)
            .during(format_args!("route the pod through {gateway}"))?;
        routes.extend(added.map(|destination| (destination, Some(gateway))));
    }
    // The kernel finishes an IPv6 address on a work queue, even with no duplicate detection.
    for address in endpoint.ips().filter(IpAddr::is_ipv6) {
        wait_until(|| Ok(socket.route_to(address)?.is_some_and(|route| route.local)))
            .during(format_args!("make {address} usable"))?;
    }
    Ok(routes)
}

/// Returns the destination that was added to the main table.
fn add_routes(
    socket: &mut Socket,
    link: u32,
    endpoint: &Endpoint,
    address: &PodAddress,
    gateway: IpAddr,
) -> io::Result<Option<IpNetwork>> {
    let ip = address.network.ip();
    let default = Route::new(everywhere(ip), Some(link), Some(gateway));
    let has_default = |route: &Route| route.destination == default.destination;
    // The loopback is 1, so with an index of 2 there is no other interface to have a route.
    let is_first = endpoint.default_route && (link == 2 || socket.routes(has_default)?.is_empty());
    if is_first && socket.add_onlink_route(&default)? {
        return Ok(Some(default.destination));
    }
    // Replies must leave where the request came in, or the node drops them as spoofed.
    let own = SECONDARY_BASE + link;
    socket.add_onlink_route(&Route { table: own, ..default })?;
    socket.add_source_rule(ip, own)?;
    let neighbours = Route::new(address.network, Some(link), None);
    if !endpoint.is_routed() {
        socket.set_route(&Route { table: own, ..neighbours })?;
        return Ok(None);
    }
    if address.network == IpNetwork::from(ip) {
        return Ok(None);
    }
    socket.add_onlink_route(&Route { metric: own, gateway: Some(gateway), ..neighbours })?;
    Ok(Some(neighbours.destination))
}
