//! Which floating IPs are ours, and which of those must go. No I/O.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::FloatingIpRequest;
use crate::openstack::marks::Marks;
use crate::openstack::neutron::FloatingIp;
use crate::openstack::ports::Ports;
pub use crate::public_addresses::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachedTo {
    Nothing,
    ItsServer,
    /// Someone has moved it to another port.
    AnotherPort,
}

/// A floating IP that carries this cluster's mark.
#[derive(Clone, Debug)]
pub struct MarkedIp {
    pub floating_ip: FloatingIp,
    pub origin: Origin,
    pub attached_to: AttachedTo,
    pub server: String,
}

impl MarkedIp {
    pub fn of(floating_ip: &FloatingIp, ports: &Ports, marks: &Marks) -> Option<Self> {
        let mut texts = floating_ip.texts();
        let (origin, server) =
            texts.find_map(|(origin, text)| Some((origin, marks.value(text, "server")?)))?;
        let attached_to = match floating_ip.port_id {
            None => AttachedTo::Nothing,
            Some(_) if is_at(floating_ip, server, ports) => AttachedTo::ItsServer,
            Some(_) => AttachedTo::AnotherPort,
        };
        let (floating_ip, server) = (floating_ip.clone(), server.to_owned());
        Some(Self { floating_ip, origin, attached_to, server })
    }

    pub fn kind(&self) -> &'static str {
        if self.origin == Origin::Borrowed { "floating IP attachment" } else { "floating IP" }
    }

    pub fn address(&self) -> IpAddr {
        self.floating_ip.floating_ip_address
    }
}

pub fn is_at(floating_ip: &FloatingIp, server: &str, ports: &Ports) -> bool {
    let port = floating_ip.port_id.as_ref().and_then(|id| ports.with_id(id));
    port.is_some_and(|port| port.device_id == server)
}

/// What the cluster asks for.
pub struct ClusterRequests {
    /// By server ID.
    pub by_server: BTreeMap<String, FloatingIpRequest>,
    /// False if some machine asks for an address and its server is unknown.
    pub complete: bool,
}

impl ClusterRequests {
    pub fn is_requested(&self, address: IpAddr) -> bool {
        self.by_server.values().any(|&request| request == FloatingIpRequest::Address(address))
    }

    /// Whether to delete the address, or give it back, before any request is served.
    pub fn should_release(&self, marked_ip: &MarkedIp) -> bool {
        match (marked_ip.attached_to, self.by_server.get(&marked_ip.server)) {
            (AttachedTo::AnotherPort, _) => marked_ip.origin == Origin::Borrowed,
            (_, Some(FloatingIpRequest::Nothing)) => true,
            (_, Some(FloatingIpRequest::Any)) => marked_ip.origin == Origin::Borrowed,
            // The old address stays until the new one is ready, unless another machine wants it.
            (_, Some(&FloatingIpRequest::Address(wanted))) => {
                wanted != marked_ip.address() && self.is_requested(marked_ip.address())
            }
            (AttachedTo::Nothing, Some(FloatingIpRequest::Unknown) | None) => true,
            (AttachedTo::ItsServer, Some(FloatingIpRequest::Unknown)) => false,
            (AttachedTo::ItsServer, None) => self.complete,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked_ip(attached_to: AttachedTo) -> MarkedIp {
        let floating_ip = FloatingIp {
            id: "f".into(),
            revision_number: 1,
            floating_ip_address: "203.0.113.9".parse().unwrap(),
            port_id: None,
            description: String::new(),
            tags: Vec::new(),
        };
        MarkedIp { floating_ip, origin: Origin::Allocated, attached_to, server: "s".into() }
    }

    fn requests(by_server: &[(&str, FloatingIpRequest)]) -> ClusterRequests {
        let by_server =
            by_server.iter().map(|&(server, request)| (server.to_owned(), request)).collect();
        ClusterRequests { by_server, complete: true }
    }

    #[test]
    fn an_address_in_use_is_released_only_on_certain_knowledge() {
        let in_use = marked_ip(AttachedTo::ItsServer);
        assert!(requests(&[]).should_release(&in_use));
        assert!(requests(&[("s", FloatingIpRequest::Nothing)]).should_release(&in_use));
        assert!(!requests(&[("s", FloatingIpRequest::Unknown)]).should_release(&in_use));
        assert!(!ClusterRequests { complete: false, ..requests(&[]) }.should_release(&in_use));
        assert!(!requests(&[]).should_release(&marked_ip(AttachedTo::AnotherPort)));
        assert!(requests(&[]).should_release(&marked_ip(AttachedTo::Nothing)));
    }

    #[test]
    fn two_machines_can_swap_addresses() {
        let held = marked_ip(AttachedTo::ItsServer);
        let other = ("s", FloatingIpRequest::Address("203.0.113.10".parse().unwrap()));
        assert!(!requests(&[other]).should_release(&held));
        assert!(
            requests(&[other, ("t", FloatingIpRequest::Address(held.address()))])
                .should_release(&held)
        );
    }
}
