//! Permanent neighbours and proxy entries.

use std::{io, net::IpAddr};

use nix::errno::Errno;
use rtnetlink::{
    packet_core::{NLM_F_CREATE, NLM_F_REPLACE},
    packet_route::{
        RouteNetlinkMessage::{DelNeighbour, GetNeighbour, NewNeighbour},
        neighbour::{
            NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState,
        },
    },
};

use super::{
    PROTOCOL, family,
    socket::{Reply, Socket},
    unless,
};
use crate::Mac;

/// Makes the node answer ARP or NDP for an address on a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Proxy {
    pub link: u32,
    pub address: IpAddr,
}

impl Proxy {
    fn read_ours(reply: Reply) -> Option<Self> {
        let NewNeighbour(message) = reply.decode()? else { return None };
        let address = message.attributes.iter().find_map(|attribute| match attribute {
            NeighbourAttribute::Destination(NeighbourAddress::Inet(v4)) => Some((*v4).into()),
            NeighbourAttribute::Destination(NeighbourAddress::Inet6(v6)) => Some((*v6).into()),
            _ => None,
        })?;
        let ours = message.attributes.contains(&NeighbourAttribute::Protocol(PROTOCOL));
        ours.then_some(Self { link: message.header.ifindex, address })
    }

    fn message(self) -> NeighbourMessage {
        let mut message = entry(self.link, self.address);
        message.header.flags = NeighbourFlags::Proxy;
        message
    }
}

fn entry(link: u32, address: IpAddr) -> NeighbourMessage {
    let mut message = NeighbourMessage::default();
    message.header.family = family(address);
    message.header.ifindex = link;
    message.header.state = NeighbourState::Permanent;
    let destination = match address {
        IpAddr::V4(address) => NeighbourAddress::Inet(address),
        IpAddr::V6(address) => NeighbourAddress::Inet6(address),
    };
    message.attributes =
        vec![NeighbourAttribute::Destination(destination), NeighbourAttribute::Protocol(PROTOCOL)];
    message
}

impl Socket {
    pub fn add_neighbour(&mut self, link: u32, address: IpAddr, mac: Mac) -> io::Result<()> {
        let mut message = entry(link, address);
        message.attributes.push(NeighbourAttribute::LinkLayerAddress(mac.0.into()));
        self.change(NewNeighbour(message), NLM_F_CREATE | NLM_F_REPLACE)
    }

    pub fn our_proxies(&mut self) -> io::Result<Vec<Proxy>> {
        let mut message = NeighbourMessage::default();
        message.header.flags = NeighbourFlags::Proxy;
        self.dump(GetNeighbour(message), Proxy::read_ours)
    }

    pub fn add_proxy(&mut self, proxy: Proxy) -> io::Result<()> {
        self.change(NewNeighbour(proxy.message()), NLM_F_CREATE | NLM_F_REPLACE)
    }

    pub fn delete_proxy(&mut self, proxy: Proxy) -> io::Result<()> {
        let result = self.change(DelNeighbour(proxy.message()), 0);
        unless(&[Errno::ENOENT, Errno::ENODEV], result).map(drop)
    }
}
