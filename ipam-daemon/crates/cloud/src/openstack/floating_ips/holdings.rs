//! Which floating IPs are ours, and which of those must go. No I/O.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::Wish;
use crate::openstack::marks::Marks;
use crate::openstack::neutron::{FloatingIp, Port};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    /// We allocated it, as its description says, and we delete it.
    Allocated,
    /// It is the user's. We attached it, as a tag says, and we only detach it.
    Borrowed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Detached,
    AtItsServer,
    /// Someone has moved it to another port.
    Elsewhere,
}

#[derive(Clone, Debug)]
pub struct Holding {
    pub floating_ip: FloatingIp,
    pub tenure: Tenure,
    pub place: Place,
    pub server: String,
    pub cluster_uid: String,
}

impl Holding {
    pub fn mark(marks: &Marks, server: &str, cluster_uid: &str) -> String {
        marks.write(&format!("server={server} cluster-uid={cluster_uid}"))
    }

    pub fn of(floating_ip: &FloatingIp, ports: &[Port], marks: &Marks) -> Option<Self> {
        let tags = floating_ip.tags.iter().map(|tag| (Tenure::Borrowed, tag));
        let mut texts = [(Tenure::Allocated, &floating_ip.description)].into_iter().chain(tags);
        let (tenure, mark, server) =
            texts.find_map(|(tenure, text)| Some((tenure, text, marks.value(text, "server")?)))?;
        let place = match floating_ip.port_id {
            None => Place::Detached,
            Some(_) if is_at(floating_ip, server, ports) => Place::AtItsServer,
            Some(_) => Place::Elsewhere,
        };
        let cluster_uid = marks.value(mark, "cluster-uid").unwrap_or_default().to_owned();
        let (floating_ip, server) = (floating_ip.clone(), server.to_owned());
        Some(Self { floating_ip, tenure, place, server, cluster_uid })
    }

    pub fn address(&self) -> IpAddr {
        self.floating_ip.floating_ip_address
    }
}

pub fn is_at(floating_ip: &FloatingIp, server: &str, ports: &[Port]) -> bool {
    let port = floating_ip.port_id.as_ref().and_then(|id| ports.iter().find(|port| port.id == *id));
    port.is_some_and(|port| port.device_id == server)
}

/// What the cluster asks for.
pub struct Demand<'a> {
    pub cluster_uid: &'a str,
    /// By server ID.
    pub wishes: BTreeMap<String, Wish>,
    /// False if a machine that wishes for something could be any server.
    pub complete: bool,
}

impl Demand<'_> {
    pub fn names(&self, address: IpAddr) -> bool {
        self.wishes.values().any(|&wish| wish == Wish::Address(address))
    }

    /// Whether to release the address before any wish is served.
    pub fn spares(&self, holding: &Holding) -> bool {
        match (holding.place, self.wishes.get(&holding.server)) {
            (Place::Elsewhere, _) => holding.tenure == Tenure::Borrowed,
            (_, Some(Wish::Nothing)) => true,
            (_, Some(Wish::Any)) => holding.tenure == Tenure::Borrowed,
            // It stays until its successor is certain, unless another machine waits for it.
            (_, Some(&Wish::Address(wanted))) => {
                wanted != holding.address() && self.names(holding.address())
            }
            (Place::Detached, Some(Wish::Unknown) | None) => true,
            (Place::AtItsServer, Some(Wish::Unknown)) => false,
            (Place::AtItsServer, None) => self.complete && holding.cluster_uid == self.cluster_uid,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(place: Place, cluster_uid: &str) -> Holding {
        let floating_ip = FloatingIp {
            id: "f".into(),
            revision_number: 1,
            floating_ip_address: "203.0.113.9".parse().unwrap(),
            port_id: None,
            description: String::new(),
            tags: Vec::new(),
        };
        let (server, cluster_uid) = ("s".into(), cluster_uid.into());
        Holding { floating_ip, tenure: Tenure::Allocated, place, server, cluster_uid }
    }

    fn demand(wishes: &[(&str, Wish)]) -> Demand<'static> {
        let wishes = wishes.iter().map(|&(server, wish)| (server.to_owned(), wish)).collect();
        Demand { cluster_uid: "ours", wishes, complete: true }
    }

    #[test]
    fn an_address_in_use_is_released_only_on_certain_knowledge() {
        let in_use = holding(Place::AtItsServer, "ours");
        assert!(demand(&[]).spares(&in_use));
        assert!(demand(&[("s", Wish::Nothing)]).spares(&in_use));
        assert!(!demand(&[("s", Wish::Unknown)]).spares(&in_use));
        assert!(!Demand { complete: false, ..demand(&[]) }.spares(&in_use));
        assert!(!demand(&[]).spares(&holding(Place::AtItsServer, "a namesake's")));
        assert!(!demand(&[]).spares(&holding(Place::Elsewhere, "ours")));
        assert!(demand(&[]).spares(&holding(Place::Detached, "a namesake's")));
    }

    #[test]
    fn two_machines_can_swap_addresses() {
        let held = holding(Place::AtItsServer, "ours");
        let other = ("s", Wish::Address("203.0.113.10".parse().unwrap()));
        assert!(!demand(&[other]).spares(&held));
        assert!(demand(&[other, ("t", Wish::Address(held.address()))]).spares(&held));
    }
}
