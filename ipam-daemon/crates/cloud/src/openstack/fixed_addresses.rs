//! Delivers a pod's fixed address to its node.
//!
//! For an address in the node's network, we create an unbound port so that Neutron gives the
//! address to no one else, and add an allowed address pair to the node's port. Any other address
//! gets a host route on the router instead of that unbound port.

use std::collections::BTreeMap;
use std::net::IpAddr;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::neutron::{NeutronSubnet, Port};
use super::pairs::allows;
use super::ports::Ports;
use super::project::OpenStack;
use super::routes::{OurRoute, RoutePurpose, routes_on, served_node};
use crate::identity::TAKE_OVER_ADVICE;
use crate::{Error, ErrorKind, FixedAddresses, MarkedAddress, NodeRef, Result, Route};

/// The unbound port that keeps an address from being given out.
pub struct ReservingPort {
    pub address: IpAddr,
    pub port: Port,
    /// The ID of the only port that may have our pair for the address.
    pub target: String,
}

#[async_trait]
impl FixedAddresses for OpenStack {
    async fn list(&self, nodes: &[NodeRef]) -> Result<Vec<MarkedAddress>> {
        let (routers, ports) = self.routers_and_ports().await?;
        let (mut placed, by_server) = (BTreeMap::new(), ports.nodes_by_server(nodes));
        // An address that is set up in two places counts as delivered to neither.
        let mut place = |address, node: Option<&NodeRef>| {
            let name = node.map(|node| node.name.clone());
            placed.entry(address).and_modify(|name| *name = None).or_insert(name);
        };
        for ReservingPort { address, target, .. } in self.reserving_ports(&ports) {
            let port = ports.with_id(&target).filter(|port| allows(port, address.into()));
            place(address, port.and_then(|port| by_server.get(port.device_id.as_str()).copied()));
        }
        for router in &routers {
            let (routes, present) = (self.our_routes(router).into_iter(), routes_on(router));
            for OurRoute { route, .. } in
                routes.filter(|our| our.purpose == RoutePurpose::FixedAddress)
            {
                place(route.destination.ip(), served_node(route, &present, &by_server, &ports));
            }
        }
        Ok(placed.into_iter().map(|(address, node)| MarkedAddress { address, node }).collect())
    }

    async fn deliver(&self, address: IpAddr, node: &NodeRef) -> Result<()> {
        let ports = Ports::from(self.ports_of(node).await?);
        let mut subnets: Vec<NeutronSubnet> = self.session.visible(&[]).await?;
        subnets.retain(|subnet| subnet.cidr.contains(address));
        let on_link = ports.iter().find_map(|port| {
            subnets.iter().find(|subnet| subnet.network_id == port.network_id).zip(Some(port))
        });
        match on_link {
            Some((subnet, port)) => self.deliver_on_link(address, subnet, port).await,
            None => self.deliver_by_route(address, &subnets, node, &ports).await,
        }
    }

    async fn withdraw(&self, address: IpAddr) -> Result<()> {
        self.remove_routes(|our| leads_to(our, address)).await?;
        self.unreserve_all(address).await
    }
}

fn leads_to(our: OurRoute, address: IpAddr) -> bool {
    our.purpose == RoutePurpose::FixedAddress && our.route.destination.ip() == address
}

impl OpenStack {
    /// A port that someone has since attached to a device is theirs.
    pub(super) fn reserving_ports(&self, ports: &[Port]) -> Vec<ReservingPort> {
        let reservation = |port: &Port| {
            Some(ReservingPort {
                address: self.marks.value(&port.description, "address")?.parse().ok()?,
                target: self.marks.value(&port.description, "port")?.to_owned(),
                port: port.clone(),
            })
        };
        ports.iter().filter(|port| port.device_id.is_empty()).filter_map(reservation).collect()
    }

    pub(super) async fn reserving_ports_of(&self, address: IpAddr) -> Result<Vec<ReservingPort>> {
        Ok(self.reserving_ports(&self.ports_with(address).await?))
    }

    async fn deliver_on_link(
        &self,
        address: IpAddr,
        subnet: &NeutronSubnet,
        to: &Port,
    ) -> Result<()> {
        self.remove_routes(|our| leads_to(our, address)).await?;
        // A rule that admits a security group knows the address only by its reserving port.
        let fields = json!({
            "description": self.marks.write(&format!("address={address} port={}", to.id)),
            "security_groups": to.security_groups,
        });
        let mut reserved = false;
        for reservation in self.reserving_ports_of(address).await? {
            if reservation.port.network_id != to.network_id {
                self.unreserve(&reservation).await?;
                continue;
            }
            reserved = true;
            if reservation.target != to.id {
                self.disallow(&reservation.target, address.into()).await?;
            }
            if reservation.target != to.id || reservation.port.security_groups != to.security_groups
            {
                let change = |_: &Port| Ok(Some(fields.clone()));
                self.session.edit(&reservation.port.id, change).await?;
            }
        }
        if !reserved {
            self.reserve(address, subnet, fields).await?;
        }
        self.allow_exactly(&to.id, address.into()).await
    }

    async fn reserve(
        &self,
        address: IpAddr,
        subnet: &NeutronSubnet,
        mut port: Value,
    ) -> Result<()> {
        port["name"] = format!("ipkeeper-{address}").into();
        port["network_id"] = subnet.network_id.as_str().into();
        port["fixed_ips"] = json!([{"subnet_id": subnet.id, "ip_address": address}]);
        // If the port were up, OVN would answer ARP for the address with this port's MAC.
        port["admin_state_up"] = false.into();
        self.session.create::<Port>(port).await.map(drop).map_err(|error| match error.kind {
            ErrorKind::NotOurs => error.with_fix(format_args!(
                "another port has it: choose another address, or {TAKE_OVER_ADVICE}"
            )),
            _ => error,
        })
    }

    /// `subnets` are those that contain the address; the node is on none of them.
    async fn deliver_by_route(
        &self,
        address: IpAddr,
        subnets: &[NeutronSubnet],
        node: &NodeRef,
        ports: &Ports,
    ) -> Result<()> {
        let own = ports.first().map(|port| ports.addresses_of(&port.device_id, node));
        let mut own = own.into_iter().flatten().map(|(_, fixed)| fixed.ip_address);
        let Some(next_hop) = own.find(|own| own.is_ipv4() == address.is_ipv4()) else {
            let message = format!("node {} has no address of the family of {address}", node.name);
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        let route = Route { destination: address.into(), next_hop };
        let (port, router_id) = self.path_to(route, ports).await?;
        if !subnets.is_empty() {
            let attached = self.subnets_on(&router_id).await?;
            if let Some(subnet) = subnets.iter().find(|subnet| attached.contains(&subnet.id)) {
                return Err(off_link(address, subnet, node));
            }
        }
        self.unreserve_all(address).await?;
        self.remove_routes(|our| leads_to(our, address) && our.route != route).await?;
        self.add_route(&router_id, OurRoute { purpose: RoutePurpose::FixedAddress, route }, port)
            .await
    }

    async fn unreserve_all(&self, address: IpAddr) -> Result<()> {
        for reservation in self.reserving_ports_of(address).await? {
            self.unreserve(&reservation).await?;
        }
        Ok(())
    }

    pub(super) async fn unreserve(&self, reservation: &ReservingPort) -> Result<()> {
        self.disallow(&reservation.target, reservation.address.into()).await?;
        // Removing the pair can raise the reserving port's revision.
        let ports = self.session.owned(&[("id", &reservation.port.id)]).await?;
        for current in self.reserving_ports(&ports) {
            self.session.delete(&current.port).await?;
        }
        Ok(())
    }
}

/// Hosts on that subnet would ask for the address by ARP, and never use the route.
fn off_link(address: IpAddr, subnet: &NeutronSubnet, node: &NodeRef) -> Error {
    let message = format!(
        "{address} belongs to subnet {} ({}), where node {} has no port",
        subnet.id, subnet.cidr, node.name
    );
    Error::new(ErrorKind::Invalid, message).with_fix("run the pod on a node of that network")
}
