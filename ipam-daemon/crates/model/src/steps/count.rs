//! Counting a namespace's claims in the parts of its index, for a `namespaceLimit`.
//!
//! A node that has written a claim adds its entry first, and reads the other parts afterwards. So
//! of two nodes that race for the last place, at least one sees the other.

use std::net::IpAddr;

use super::exchange::{Next, Reply, StoreRequest};
use crate::{AddressSet, IndexEntry, IndexName};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Counting {
    unread: Vec<IndexName>,
    listed: AddressSet,
}

/// The outcome may have too many addresses. It is `None` if the index cannot be read.
type Step<S> = Next<StoreRequest<S>, Option<AddressSet>>;

impl Counting {
    /// `written` is the address of a new claim, with the part that must list it.
    pub fn start<S>(
        parts: Vec<IndexName>,
        written: Option<(IndexName, IpAddr)>,
    ) -> (Self, Step<S>) {
        let mut counting = Self { unread: parts, listed: AddressSet::default() };
        let first = match written {
            Some((part, address)) => {
                counting.unread.retain(|other| *other != part);
                let entry = IndexEntry { address, replica: String::new() };
                Next::Request(StoreRequest::AddEntry(part, entry))
            }
            None => counting.read_next(),
        };
        (counting, first)
    }

    /// An entry that is marked as leaving counts too, since its claim may turn out to exist.
    pub fn resume<S>(&mut self, reply: Reply<S>) -> Step<S> {
        let Reply::Index(part) = reply else { return Next::Done(None) };
        self.listed.add_all(&part.0.keys().map(|entry| entry.address).collect());
        self.read_next()
    }

    fn read_next<S>(&mut self) -> Step<S> {
        match self.unread.pop() {
            Some(part) => Next::Request(StoreRequest::ReadIndex(part)),
            None => Next::Done(Some(std::mem::take(&mut self.listed))),
        }
    }
}
