//! What an acquisition asks of the daemon, and how it can end.

use std::net::IpAddr;

use crate::steps::exchange::{AddressInUse, StoreRequest};
use crate::steps::undo::Taken;
use crate::{AddressSet, Claim, Obstacle, Refusal};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum AcquireRequest<S> {
    Store(StoreRequest<S>),
    /// A write that competes for an address.
    Take(StoreRequest<S>),
    /// A request of [`Undo`](crate::steps::Undo). Its failure is not the acquisition's.
    Undo(StoreRequest<S>),
    /// Whether the node knows of a claim that names this pod.
    HoldsClaims,
    /// Answered with a [`Sample`](crate::steps::Reply::Sample) of any age, found by the index.
    SampleOwned,
    /// Fails while crd-ipkeeper's pods hold addresses that have no claims yet.
    CheckMigration,
    /// Answered with the addresses of the pool that are kept for others.
    ListSetAside,
    /// Answered with those of these addresses that the source believes to be free.
    Survey(Knowledge, AddressSet),
    /// Whether a sandbox on this node may have the claim's address.
    MayBeWired(Claim),
    /// Answered with the machines on the LAN that use any of these addresses.
    Probe(Vec<IpAddr>),
    /// Waits a random time that grows with the round, so that two nodes which gave way to each
    /// other do not meet again.
    Pause {
        round: u32,
    },
}

/// Where the belief that an address is free comes from, cheapest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Knowledge {
    /// The pool's hint, or with none the hope that the pool is mostly empty.
    Hint,
    /// A few of the free addresses, and none only if there are none. The answer is
    /// [`No`](crate::steps::Reply::No) if nobody keeps the [`Block`](crate::Block)s.
    Blocks,
    PoolsClaims,
    /// Pools may overlap.
    AllClaims,
}

/// Unless it is `Won`, the pod keeps nothing, as far as the store could be reached.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum AcquireOutcome<S, E> {
    /// One claim for each family, which may now be wired.
    Won(Vec<Taken<S>>),
    Denied(Denial),
    /// A request failed.
    Failed(E),
}

/// Why a pod gets no address now.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Denial {
    Refused(Refusal),
    Hindered(Obstacle),
    InUse(AddressInUse),
    /// Every round was lost to other writers.
    Contended,
}

/// Why a round ended early.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Stop {
    /// What it decided on was out of date.
    Again,
    /// It needs the owner's held claims too.
    ListAll,
    Denied(Denial),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Denied(Denial::Refused(refusal))
    }
}

impl From<Obstacle> for Stop {
    fn from(obstacle: Obstacle) -> Self {
        Self::Denied(Denial::Hindered(obstacle))
    }
}

/// What one round leaves to the next.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Findings {
    /// Whether to list all of the owner's claims. A large workload's held claims are many and
    /// seldom of use to a new pod, so at first they are left out.
    pub lists_all: bool,
    /// The addresses that a machine outside the cluster answered for, and the last such machine.
    pub in_use: AddressSet,
    pub last_in_use: Option<AddressInUse>,
}
