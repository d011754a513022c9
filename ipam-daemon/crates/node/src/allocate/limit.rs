//! Holds one acquisition to the `namespaceLimit` of the IPSubnets around its pool.
//!
//! The namespace's claims are counted before a search, and again after each write that adds one.
//! Of two nodes that raced for the last place, the later sees the earlier and steps back before
//! anything is wired. With no limit, nothing is read.
//!
//! The namespace's index may list too many claims but never too few. So they are counted there,
//! and by label only if that shows the limit to be reached while no controller prunes the index.

use std::net::IpAddr;

use ipkeeper_model::steps::{AcquireRequest, Counting, Next, Reply, StoreRequest};
use ipkeeper_model::{Allowance, IndexedLimits, Resolved};
use ipkeeper_store::{Error, Filter, Freshness, Stored, perform};
use jiff::Timestamp;

use crate::environment::Claims;
use crate::failure::Failure;
use crate::locks::{Guard, KeyedLocks};

type Answer = Result<Reply<Stored>, Failure>;

pub struct LimitCheck<'a> {
    claims: &'a dyn Claims,
    namespace: &'a String,
    allowance: Allowance,
    indexed: IndexedLimits,
    trusts_index: bool,
    /// The pods of one namespace on this node take turns, or a burst would all step back at once.
    turns: &'a KeyedLocks<String>,
    turn: Option<Guard<String>>,
    veto: Option<Answer>,
}

impl<'a> LimitCheck<'a> {
    pub fn new(
        claims: &'a dyn Claims,
        turns: &'a KeyedLocks<String>,
        resolved: &'a Resolved,
    ) -> Self {
        let subnets = resolved.site.subnets.iter().map(|(subnet, _)| subnet);
        let allowance = Allowance::new(subnets.clone(), resolved.pool.list.addresses());
        let indexed = IndexedLimits::of(subnets);
        let trusts_index = claims.has_indexes_for(&indexed);
        let namespace = &resolved.request.owner.namespace;
        Self { claims, namespace, allowance, indexed, trusts_index, turns, turn: None, veto: None }
    }

    /// The answer to the next request, if the last write must be undone. A conflict ends the round.
    pub fn take_veto(&mut self) -> Option<Answer> {
        self.veto.take()
    }

    /// Sees every answer before the acquisition does.
    pub async fn review(&mut self, request: &AcquireRequest<Stored>, mut answer: Answer) -> Answer {
        match (request, &mut answer) {
            _ if self.allowance.is_unlimited() => {}
            (AcquireRequest::ListSetAside, Ok(Reply::Addresses(withheld))) => {
                if self.turn.is_none() {
                    self.turn = Some(self.turns.lock(self.namespace).await);
                }
                self.count_before_search().await?;
                withheld.add_all(&self.allowance.withheld());
            }
            (AcquireRequest::Take(write), Ok(Reply::Written(written))) if self.adds(write) => {
                self.veto = match self.count_after(written).await {
                    Ok(()) if self.allowance.is_exceeded_at(written.address) => {
                        Some(Ok(Reply::Conflict))
                    }
                    Ok(()) => None,
                    Err(error) => Some(Err(error.into())),
                };
                // The turn lasts until the write has been undone.
                self.turn.take_if(|_| self.veto.is_none());
            }
            (AcquireRequest::Pause { .. } | AcquireRequest::Probe(_), _) => self.turn = None,
            _ => {}
        }
        answer
    }

    /// A reservation that has ended may be another pod's step back, so taking it counts as new.
    fn adds(&self, write: &StoreRequest<Stored>) -> bool {
        let StoreRequest::Replace(before, _) = write else { return true };
        before.owner.namespace != *self.namespace || before.should_release(false, Timestamp::now())
    }

    async fn count_before_search(&mut self) -> Result<(), Error> {
        if self.count_by_name(None).await?
            && (self.allowance.withheld().is_empty() || self.claims.has_current_indexes().await)
        {
            return Ok(());
        }
        self.count(Freshness::Cached).await
    }

    async fn count_after(&mut self, written: &Stored) -> Result<(), Error> {
        if self.count_by_name(Some(written.address)).await?
            && (!self.allowance.is_exceeded_at(written.address)
                || self.claims.has_current_indexes().await)
        {
            return Ok(());
        }
        self.count(Freshness::NotOlderThan(&written.version)).await
    }

    /// Returns whether the index could be used. Other nodes may trust it before this one does, so
    /// the entry of a `written` claim is added in any case.
    async fn count_by_name(&mut self, written: Option<IpAddr>) -> Result<bool, Error> {
        let mut parts = self.indexed.indexes_for(self.namespace, &self.allowance);
        parts.retain(|_| self.trusts_index);
        let written = written.and_then(|it| Some((self.indexed.index_of(self.namespace, it)?, it)));
        let (mut counting, mut next) = Counting::start(parts, written);
        loop {
            next = match next {
                Next::Request(request) => match perform(self.claims.store(), &request).await {
                    Err(Error::Refused(_)) => return Ok(false),
                    reply => counting.resume(reply?),
                },
                Next::Done(Some(listed)) if self.trusts_index => {
                    self.allowance.count(&listed);
                    return Ok(true);
                }
                Next::Done(_) => return Ok(false),
            };
        }
    }

    async fn count(&mut self, freshness: Freshness<'_>) -> Result<(), Error> {
        let claims =
            self.claims.store().claims(Filter::Namespace(self.namespace), freshness).await?;
        let own = claims.iter().filter(|claim| claim.owner.namespace == *self.namespace);
        self.allowance.count(&own.map(|claim| claim.address).collect());
        Ok(())
    }

    /// Ends the turn, and returns what was counted last.
    pub fn finish(self) -> Allowance {
        self.allowance
    }
}
