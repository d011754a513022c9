//! Clearing the holders on a machine that is off, or those whose leases have lapsed.
//!
//! The claims are read first, and only then is the machine's state asked for. A node that boots
//! after that answer takes its claims anew, which makes the writes here fail. So does one that
//! renews its revoked Lease, by confirming them.

use std::time::Duration;

use jiff::Timestamp;

use super::exchange::{Freshness, Next, Reply, StoreRequest, Versioned};

const ROUNDS: u32 = 4;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "only one request exists at a time")]
pub enum FenceRequest<S> {
    Store(StoreRequest<S>),
    /// Whether the machine is off or, for a [`Lapse`], whether its Lease is revoked at the renewal
    /// that was timed. The answer must come from its source, never from a cache.
    IsOff,
}

/// Limits a fence to the addresses that the node's kernel has silenced.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Lapse {
    /// How long the node's Lease has been seen unchanged.
    pub silence: Duration,
    /// The UIDs of the pods that may lose their addresses.
    pub pods: Vec<String>,
}

/// A request that fails ends it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Fencing<S> {
    node: String,
    lapse: Option<Lapse>,
    round: u32,
    stage: Stage,
    /// The claims that this round has read and not yet written.
    left: Vec<S>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Stage {
    Listing,
    AskingIfOff,
    Clearing { contended: bool },
}

type Step<S> = Next<FenceRequest<S>, ()>;

impl<S: Versioned> Fencing<S> {
    pub fn start(node: &str) -> (Self, Step<S>) {
        Self::start_for(node, None)
    }

    pub fn start_for(node: &str, lapse: Option<Lapse>) -> (Self, Step<S>) {
        let (node, stage) = (node.to_owned(), Stage::Listing);
        let mut fencing = Self { node, lapse, round: 0, stage, left: Vec::new() };
        let first = fencing.begin_round();
        (fencing, first)
    }

    pub fn resume(&mut self, reply: Reply<S>, now: Timestamp) -> Step<S> {
        match (self.stage, reply) {
            (Stage::Listing, Reply::Claims(claims)) if !claims.is_empty() => {
                self.left = claims;
                self.ask_if_off()
            }
            (Stage::AskingIfOff, Reply::Yes) => self.clear_next(false, now),
            (Stage::Listing | Stage::AskingIfOff, _) => Next::Done(()),
            (Stage::Clearing { contended }, Reply::Written(_)) => self.clear_next(contended, now),
            (Stage::Clearing { .. }, _) => self.clear_next(true, now),
        }
    }

    /// The writes that will follow the present one, whatever the replies, if it is resumed at `now`.
    /// Each is of another claim and rests on the same answer, so they may be made together.
    pub fn further_writes(&self, now: Timestamp) -> Vec<StoreRequest<S>> {
        self.left.iter().filter_map(|claim| self.write_for(claim, now)).collect()
    }

    fn begin_round(&mut self) -> Step<S> {
        self.round += 1;
        self.list()
    }

    fn list(&mut self) -> Step<S> {
        self.stage = Stage::Listing;
        let list = StoreRequest::ListHeldOn(self.node.clone(), Freshness::Latest);
        Next::Request(FenceRequest::Store(list))
    }

    fn ask_if_off(&mut self) -> Step<S> {
        self.stage = Stage::AskingIfOff;
        Next::Request(FenceRequest::IsOff)
    }

    fn write_for(&self, claim: &S, now: Timestamp) -> Option<StoreRequest<S>> {
        let cleared = match &self.lapse {
            None => claim.fenced(&self.node, now),
            Some(Lapse { silence, pods }) => {
                let is_named = pods.contains(&claim.holder.as_ref()?.pod_uid);
                claim.failed_over(&self.node, *silence, now).filter(|_| is_named)
            }
        };
        Some(StoreRequest::Replace(claim.clone(), cleared?))
    }

    fn clear_next(&mut self, contended: bool, now: Timestamp) -> Step<S> {
        self.stage = Stage::Clearing { contended };
        while !self.left.is_empty() {
            let claim = self.left.remove(0);
            if let Some(write) = self.write_for(&claim, now) {
                return Next::Request(FenceRequest::Store(write));
            }
        }
        if contended && self.round < ROUNDS { self.begin_round() } else { Next::Done(()) }
    }
}
