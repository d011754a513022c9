//! Tells the LAN where an address is now.

use std::{collections::HashMap, collections::hash_map::Entry, io, net::IpAddr};

use crate::{
    Endpoint, Error, Mac, Netns,
    error::During,
    kernel::packet::NeighbourSocket,
    state::{Attached, State},
};

/// Keeps one socket for each family, in the namespace of the thread that first used the family.
#[derive(Default)]
pub(crate) struct Announcer {
    sockets: HashMap<bool, NeighbourSocket>,
}

impl Announcer {
    /// A failure is only logged: neighbours find the address anyway once their caches expire.
    pub fn announce(&mut self, link: u32, mac: Mac, address: IpAddr) {
        let sent = self.socket(address).and_then(|socket| socket.announce(link, mac, address));
        if let Err(error) = sent {
            tracing::warn!(%address, %error, "cannot announce the address");
        }
    }

    fn socket(&mut self, address: IpAddr) -> io::Result<&NeighbourSocket> {
        Ok(match self.sockets.entry(address.is_ipv4()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(NeighbourSocket::open(address)?),
        })
    }
}

impl State {
    /// Announces an endpoint, unless it has been unwired meanwhile. A bridged pod must speak for
    /// itself, so that the bridge learns its port.
    pub fn announce(&mut self, host_link: &str, bridged: Option<&Netns>) {
        let Some(Attached { endpoint, .. }) = self.attached.get(host_link) else { return };
        if let Some(netns) = bridged {
            if let Err(error) = announce_from_pod(netns, endpoint) {
                tracing::warn!(host_link, %error, "cannot announce the pod");
            }
            return;
        }
        let topology = self.topology();
        for address in endpoint.ips() {
            if let Some(lan) = topology.lan_of(address) {
                self.announcer.announce(lan.index, lan.mac, address);
            }
        }
    }
}

fn announce_from_pod(netns: &Netns, endpoint: &Endpoint) -> Result<(), Error> {
    let link = netns.socket().link(&endpoint.ifname).during("find the pod's interface")?;
    let Some(link) = link else { return Ok(()) };
    netns.run(|| {
        let mut announcer = Announcer::default();
        for address in endpoint.ips() {
            announcer.announce(link.index, link.mac.unwrap_or(endpoint.mac), address);
        }
        Ok(())
    })
}
