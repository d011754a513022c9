//! The requests and replies that all machines share.

use std::net::IpAddr;
use std::ops::Deref;

use crate::{AddressSet, Claim, Index, IndexEntry, IndexName, Mac, Owner};

/// What a machine does next.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Next<Request, Outcome> {
    Request(Request),
    Done(Outcome),
}

/// A claim as it was read from a store.
pub trait Versioned: Clone + Deref<Target = Claim> {
    fn has_version_of(&self, other: &Self) -> bool;
}

/// How old the answer to a list may be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Freshness<Version> {
    /// Cheap, and of any age.
    Cached,
    /// At least as new as this version of a claim.
    NotOlderThan(Version),
    Latest,
}

/// Every write to a claim is conditional, and is answered with [`Reply::Conflict`] if its condition fails.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum StoreRequest<S> {
    /// The lists are answered with [`Reply::Claims`].
    ListOwned(Owner, Freshness<S>),
    /// Those of an owner's claims that have no holder.
    ListVacant(Owner, Freshness<S>),
    ListHeldOn(String, Freshness<S>),
    /// The claims whose holders have this MAC.
    ListWithMac(Mac, Freshness<S>),
    /// Answered with [`Reply::Claim`], which is the latest state.
    Get(IpAddr),
    /// The same, for an address that this index lists. A claim that cannot be decoded counts as
    /// absent unless it has the index's label.
    GetListed(IndexName, IpAddr),
    /// Answered with the latest [`Reply::Index`], or with [`Reply::No`] if none may be read.
    ReadIndex(IndexName),
    /// It has no condition, and is answered with the [`Reply::Index`] that results.
    AddEntry(IndexName, IndexEntry),
    /// Answered with [`Reply::Written`].
    Create(Claim),
    /// Answered with [`Reply::Written`].
    Replace(S, Claim),
    /// Answered with [`Reply::Done`].
    Delete(S),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Reply<S> {
    Done,
    Yes,
    No,
    Claims(Vec<S>),
    /// Some of an owner's claims, and the addresses of the others.
    Sample(Vec<S>, AddressSet),
    Index(Index),
    Claim(Option<S>),
    /// The address has a claim that cannot be decoded.
    Unreadable(IpAddr),
    Written(S),
    /// What the request was decided on has changed.
    Conflict,
    /// The API server will not do it, for this reason.
    Refused(String),
    Addresses(AddressSet),
    InUse(Vec<AddressInUse>),
}

impl<S> From<bool> for Reply<S> {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

/// An address that something with no claim on it has.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AddressInUse {
    pub address: IpAddr,
    pub by: Occupant,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Occupant {
    /// A machine on the LAN, with its MAC.
    Machine(String),
    /// A pod of another plugin, with its namespace and name.
    Pod(String),
}
