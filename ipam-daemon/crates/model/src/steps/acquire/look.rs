//! Finding the other claims of a single owner or a MAC, such that of two writers the later sees
//! the earlier.
//!
//! By label that is one list. By name, a writer first makes sure that the index keeps what it has
//! written, and only then reads the other claims that the index lists.

use std::net::IpAddr;

use crate::steps::exchange::{Next, Reply, StoreRequest};
use crate::{Index, IndexEntry, IndexName, Lookup};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Look<S> {
    name: IndexName,
    replica: String,
    written: Vec<IpAddr>,
    is_by_name: bool,
    /// The same look by label.
    list: StoreRequest<S>,
    left: Vec<IpAddr>,
    found: Vec<S>,
}

type Step<S> = Next<StoreRequest<S>, Vec<S>>;

impl<S: Clone> Look<S> {
    pub fn start(
        lookup: Lookup,
        (name, replica): (IndexName, &str),
        written: Vec<IpAddr>,
        list: StoreRequest<S>,
    ) -> (Box<Self>, StoreRequest<S>) {
        let first = match lookup {
            Lookup::Labels => list.clone(),
            Lookup::LabelsAndIndex | Lookup::Index => StoreRequest::ReadIndex(name.clone()),
        };
        let (replica, is_by_name) = (replica.to_owned(), lookup == Lookup::Index);
        let (left, found) = (Vec::new(), Vec::new());
        (Box::new(Self { name, replica, written, is_by_name, list, left, found }), first)
    }

    /// `None` if the reply does not fit the request.
    pub fn resume(&mut self, reply: Reply<S>) -> Option<Step<S>> {
        Some(match reply {
            Reply::Index(index) => self.go_by(&index),
            Reply::No => Next::Request(self.list.clone()),
            Reply::Claims(claims) => Next::Done(claims),
            Reply::Claim(claim) => {
                self.found.extend(claim);
                self.read_next()
            }
            _ => return None,
        })
    }

    fn go_by(&mut self, index: &Index) -> Step<S> {
        let entry =
            |address: &IpAddr| IndexEntry { address: *address, replica: self.replica.clone() };
        if let Some(lacking) = self.written.iter().map(entry).find(|it| !index.keeps(it)) {
            return Next::Request(StoreRequest::AddEntry(self.name.clone(), lacking));
        }
        if !self.is_by_name {
            return Next::Request(self.list.clone());
        }
        let alike = index.0.keys().filter(|entry| entry.replica == self.replica);
        self.left = alike.map(|it| it.address).filter(|it| !self.written.contains(it)).collect();
        self.read_next()
    }

    fn read_next(&mut self) -> Step<S> {
        match self.left.pop() {
            Some(address) => Next::Request(StoreRequest::GetListed(self.name.clone(), address)),
            None => Next::Done(std::mem::take(&mut self.found)),
        }
    }
}
