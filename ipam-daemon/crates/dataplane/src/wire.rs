//! The host's side of the wiring.

use std::{io, net::IpAddr};

use ipnetwork::IpNetwork;
use rtnetlink::packet_route::link::LinkFlags;

use crate::{
    Endpoint, Error, Mac, Mode, Netns, PodAddress, Topology, Wired,
    endpoint::NEXT_HOP_V6,
    error::During,
    kernel::{
        link::{Link, VethEnd},
        sysctl, wait_until,
    },
    pod,
    state::{Attached, State, ensure_sysctls},
};

impl State {
    pub fn wire(&mut self, netns: &Netns, endpoint: &Endpoint) -> Result<Wired, Error> {
        let topology = self.topology();
        let bridge = self.bridge_of(endpoint)?;
        let gateways = endpoint.addresses.iter().map(|address| match &endpoint.mode {
            Mode::Routed => Ok(address.routed_gateway()),
            Mode::Bridge(bridge) => bridged_gateway(&topology, address, bridge),
        });
        let gateways = gateways.collect::<Result<Vec<_>, _>>()?;
        let mtu = match endpoint.mtu {
            0 => bridge.as_ref().map_or(topology.mtu, |bridge| bridge.mtu),
            given => given,
        };
        let host_mac = Mac::of_host_link(&endpoint.host_link);
        self.refuse_second_holder(endpoint)?;
        self.shared.conntrack.settle(endpoint.ips());
        let link = self.create_veth(netns, endpoint, host_mac, mtu)?;
        let attached = Attached { endpoint: endpoint.clone(), link };
        let routes = self.raise_host_link(&attached, bridge.as_ref()).and_then(|()| {
            let routes = pod::configure(netns, endpoint, &gateways, host_mac)?;
            self.expose(&attached, &topology)?;
            Ok(routes)
        });
        match routes {
            Ok(routes) => {
                self.attached.insert(endpoint.host_link.clone(), attached);
                // A routed pod is covered by one standing rule, and a bridged one by its own.
                if self.firewall.is_none() || bridge.is_some() {
                    self.repair_unsignalled();
                }
                Ok(Wired { host_mac, mtu, routes, gateways })
            }
            Err(error) => {
                let deleted = self.socket.delete_link(link).during("delete the veth");
                if let Err(error) = self.withdraw(endpoint).and(deleted) {
                    tracing::error!(%error, "cannot undo a failed wiring");
                }
                Err(error)
            }
        }
    }

    pub fn bridge_of(&mut self, endpoint: &Endpoint) -> Result<Option<Link>, Error> {
        let Mode::Bridge(name) = &endpoint.mode else { return Ok(None) };
        match self.socket.link(name).during("find the bridge")? {
            Some(link) if link.kind == "bridge" => Ok(Some(link)),
            _ => Err(Error::NoBridge(name.clone())),
        }
    }

    /// An endpoint whose link went with its namespace holds nothing any more.
    fn refuse_second_holder(&mut self, endpoint: &Endpoint) -> Result<(), Error> {
        for address in endpoint.ips() {
            let Some(holder) = self.holder_of(address) else { continue };
            let holder = holder.endpoint.clone();
            if self.socket.link(&holder.host_link).during("find a link")?.is_some() {
                return Err(Error::StillWired { address, link: holder.host_link });
            }
            self.withdraw(&holder)?;
        }
        Ok(())
    }

    fn create_veth(
        &mut self,
        netns: &Netns,
        endpoint: &Endpoint,
        host_mac: Mac,
        mtu: u32,
    ) -> Result<u32, Error> {
        let here = VethEnd { name: &endpoint.host_link, mac: host_mac, mtu };
        let peer = VethEnd { name: &endpoint.ifname, mac: endpoint.mac, mtu };
        let mut created = self.socket.add_veth(&here, &peer, netns.fd());
        if created.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists) {
            if netns.socket().link(peer.name).during("list the pod's interfaces")?.is_some() {
                return Err(Error::InterfaceExists(endpoint.ifname.clone()));
            }
            // The name is ours, so an unregistered link is left over from an interrupted ADD.
            if !self.attached.contains_key(here.name) {
                created = (self.socket.existing_link(here.name))
                    .and_then(|stale| self.socket.delete_link(stale.index))
                    .and_then(|()| self.socket.add_veth(&here, &peer, netns.fd()));
            }
        }
        let link = created.and_then(|()| self.socket.existing_link(here.name));
        Ok(link.during(format_args!("create the veth {} with MTU {mtu}", here.name))?.index)
    }

    pub fn raise_host_link(
        &mut self,
        Attached { endpoint, link }: &Attached,
        bridge: Option<&Link>,
    ) -> Result<(), Error> {
        let name = &endpoint.host_link;
        let routes_ipv6 = endpoint.is_routed() && endpoint.has_ipv6();
        // Either way, a pod cannot pose as the node's router.
        let settings: &[_] = match routes_ipv6 {
            true => &[("accept_ra", "0"), ("accept_dad", "0"), ("disable_ipv6", "0")],
            false => &[("disable_ipv6", "1")],
        };
        for (setting, value) in settings {
            sysctl::ensure(&format!("ipv6/conf/{name}/{setting}"), value)?;
        }
        if let Some(bridge) = bridge {
            let joined = self.socket.join_bridge(*link, bridge.index);
            joined.during(format_args!("attach {name} to {}", bridge.name))?;
        }
        self.socket.set_up(*link).during(format_args!("bring {name} up"))?;
        if routes_ipv6 {
            let next_hop = IpNetwork::new(NEXT_HOP_V6.into(), 64).map_err(io::Error::other);
            let added = next_hop.and_then(|hop| self.socket.add_address(*link, hop, true));
            added.during(format_args!("give {name} its link-local address"))?;
        }
        Ok(())
    }

    /// Lets traffic in, once the pod is ready for it.
    fn expose(&mut self, attached: &Attached, topology: &Topology) -> Result<(), Error> {
        let name = &attached.endpoint.host_link;
        // The kernel notices the carrier on a work queue, and drops packets until it has.
        wait_until(|| Ok(self.socket.existing_link(name)?.flags.contains(LinkFlags::Running)))
            .during(format_args!("get a carrier on {name}"))?;
        ensure_sysctls(topology, &attached.routed_ips().collect::<Vec<_>>())?;
        for route in attached.routes() {
            let address = route.destination.ip();
            self.socket.set_route(&route).during(format_args!("add a route to {address}"))?;
            if !self.leads_to(address, attached.link)? {
                return Err(Error::RouteConflict(address));
            }
        }
        for proxy in attached.proxies(topology) {
            self.socket.add_proxy(proxy).during(format_args!("answer for {}", proxy.address))?;
        }
        Ok(())
    }

    pub fn leads_to(&mut self, address: IpAddr, link: u32) -> Result<bool, Error> {
        let route = self.socket.route_to(address).during("look up a route")?;
        Ok(route.is_some_and(|route| route.link == Some(link)))
    }
}

fn bridged_gateway(topology: &Topology, pod: &PodAddress, bridge: &str) -> Result<IpAddr, Error> {
    let address = pod.network.ip();
    let of_lan = || topology.lan_of(address).map(|lan| lan.gateway.unwrap_or(lan.network.ip()));
    pod.gateway.or_else(of_lan).ok_or_else(|| Error::NoGateway { address, bridge: bridge.into() })
}
