//! Forgets the connections of addresses that have been unwired.
//!
//! A sweep walks the kernel's whole table, so it runs after DEL has been answered, and only an ADD
//! of the same address waits for it.

use std::{
    collections::HashSet,
    io,
    net::IpAddr,
    sync::{Mutex, MutexGuard, PoisonError},
};

use nix::errno::Errno;
use rtnetlink::packet_core::NLA_F_NESTED;

use super::message::{Message, bytes, parts};
use crate::kernel::{
    address_from,
    socket::{Socket, attribute},
    unless,
};

const GET: u16 = 1;
const DELETE: u16 = 2;
const CTA_TUPLE_ORIG: u16 = 1;
const CTA_TUPLE_REPLY: u16 = 2;
const CTA_ID: u16 = 12;
const CTA_ZONE: u16 = 18;
const CTA_TUPLE_IP: u16 = 1;
/// The source and the destination, for each family.
const CTA_IP_ADDRESSES: [u16; 4] = [1, 2, 3, 4];

#[derive(Default)]
pub struct Conntrack {
    stale: Mutex<HashSet<IpAddr>>,
    /// Locked for the length of a sweep.
    socket: Mutex<Option<Socket>>,
}

impl Conntrack {
    pub fn mark_stale(&self, addresses: impl Iterator<Item = IpAddr>) {
        self.stale().extend(addresses);
    }

    /// Returns once no connection of an earlier holder of the addresses is left.
    pub fn settle(&self, mut addresses: impl Iterator<Item = IpAddr>) {
        if addresses.any(|address| self.stale().contains(&address)) {
            self.sweep();
        }
    }

    pub fn sweep(&self) {
        let mut socket = self.socket.lock().unwrap_or_else(PoisonError::into_inner);
        let addresses = self.stale().clone();
        if addresses.is_empty() {
            return;
        }
        if let Err(error) = delete_entries(&mut socket, &addresses) {
            tracing::warn!(%error, "cannot remove stale conntrack entries; they will time out");
        }
        self.stale().retain(|address| !addresses.contains(address));
    }

    fn stale(&self) -> MutexGuard<'_, HashSet<IpAddr>> {
        self.stale.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn delete_entries(socket: &mut Option<Socket>, addresses: &HashSet<IpAddr>) -> io::Result<()> {
    let socket = match socket {
        Some(socket) => socket,
        None => socket.insert(Socket::netfilter()?),
    };
    let deletions = socket.dump(Message::conntrack(GET, 0, Vec::new()), |reply| {
        let (family, entry) = parts(reply)?;
        endpoints(entry).find(|address| addresses.contains(address))?;
        let mut key = vec![bytes(CTA_TUPLE_ORIG | NLA_F_NESTED, attribute(entry, CTA_TUPLE_ORIG)?)];
        for kind in [CTA_ID, CTA_ZONE] {
            key.extend(attribute(entry, kind).map(|value| bytes(kind, value)));
        }
        Some(Message::conntrack(DELETE, family, key))
    })?;
    for deletion in deletions {
        unless(&[Errno::ENOENT], socket.change(deletion, 0))?;
    }
    Ok(())
}

/// The addresses of an entry, before and after NAT.
fn endpoints(entry: &[u8]) -> impl Iterator<Item = IpAddr> + '_ {
    [CTA_TUPLE_ORIG, CTA_TUPLE_REPLY]
        .into_iter()
        .filter_map(|direction| attribute(attribute(entry, direction)?, CTA_TUPLE_IP))
        .flat_map(|tuple| CTA_IP_ADDRESSES.map(|kind| attribute(tuple, kind)))
        .filter_map(|octets| address_from(octets?))
}
