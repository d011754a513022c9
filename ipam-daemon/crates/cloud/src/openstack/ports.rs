//! A list of ports, arranged so that a pass over all nodes searches it for none of them.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::net::IpAddr;
use std::ops::Deref;

use super::neutron::{FixedIp, Port};
use super::nova::ProviderId;
use crate::NodeRef;

/// The places in a list of the items that share a key.
pub struct Places<K>(HashMap<K, Vec<usize>>);

impl<K: Eq + Hash> Places<K> {
    pub fn new<'a, T: 'a, I: IntoIterator<Item = K>>(
        items: &'a [T],
        keys: impl Fn(&'a T) -> I,
    ) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, item) in items.iter().enumerate() {
            keys(item).into_iter().for_each(|key| places.entry(key).or_default().push(place));
        }
        Self(places)
    }

    pub fn among<'a, T>(
        &'a self,
        items: &'a [T],
        key: &K,
    ) -> impl Iterator<Item = &'a T> + use<'a, K, T> {
        self.0.get(key).into_iter().flatten().map(|place| &items[*place])
    }
}

pub fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

pub struct Ports {
    all: Vec<Port>,
    by_id: Places<String>,
    by_device: Places<String>,
    by_address: Places<IpAddr>,
}

impl From<Vec<Port>> for Ports {
    fn from(all: Vec<Port>) -> Self {
        Self {
            by_id: Places::new(&all, |port| [port.id.clone()]),
            by_device: Places::new(&all, |port| [port.device_id.clone()]),
            by_address: Places::new(&all, |port| port.fixed_ips.iter().map(|it| it.ip_address)),
            all,
        }
    }
}

impl Deref for Ports {
    type Target = [Port];

    fn deref(&self) -> &[Port] {
        &self.all
    }
}

impl Ports {
    pub fn with_id(&self, id: &str) -> Option<&Port> {
        self.by_id.among(&self.all, &id.to_owned()).next()
    }

    pub fn of_device(&self, id: &str) -> impl Iterator<Item = &Port> + use<'_> {
        self.by_device.among(&self.all, &id.to_owned())
    }

    pub fn with_address(&self, address: IpAddr) -> impl Iterator<Item = &Port> + use<'_> {
        self.by_address.among(&self.all, &address)
    }

    /// The server that the node's provider ID names, else the only one that has one of its addresses.
    pub fn server_of<'a>(&'a self, node: &'a NodeRef) -> Option<&'a str> {
        ProviderId::of(node).map(|id| id.server).or_else(|| {
            let ports = node.addresses.iter().flat_map(|address| self.with_address(*address));
            let servers = ports.filter(|port| port.is_of_a_server());
            only(servers.map(|port| port.device_id.as_str()).collect::<BTreeSet<_>>())
        })
    }

    /// Of two nodes on one server, the first counts.
    pub fn nodes_by_server<'a>(&'a self, nodes: &'a [NodeRef]) -> HashMap<&'a str, &'a NodeRef> {
        nodes.iter().rev().filter_map(|node| Some((self.server_of(node)?, node))).collect()
    }

    /// A server's addresses: those that the node already uses, then IPv4, then by the port's age.
    /// Neutron keeps no order of its own.
    pub fn addresses_of(&self, server: &str, node: &NodeRef) -> Vec<(&Port, &FixedIp)> {
        let ports = self.of_device(server);
        let mut addresses: Vec<_> =
            ports.flat_map(|port| port.fixed_ips.iter().map(move |fixed| (port, fixed))).collect();
        addresses.sort_by_key(|&(port, fixed)| {
            let rank = node.addresses.iter().position(|&address| address == fixed.ip_address);
            (
                rank.unwrap_or(usize::MAX),
                fixed.ip_address.is_ipv6(),
                &port.created_at,
                fixed.ip_address,
            )
        });
        addresses
    }
}
