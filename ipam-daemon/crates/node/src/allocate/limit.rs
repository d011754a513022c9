//! Holds one acquisition to the `namespaceLimit` of the IPSubnets around its pool.
//!
//! The namespace's claims are counted before a search, and again after each write that adds one.
//! Of two nodes that raced for the last place, the later sees the earlier and steps back before
//! anything is wired. With no limit, nothing is read.
//!
//! The namespace's index may list too many claims but never too few. So they are counted there
//! first, and by label only if that shows the limit to be reached.

use ipkeeper_model::steps::{AcquireRequest, Reply, StoreRequest};
use ipkeeper_model::{Allowance, Index, IndexEntry, IndexName, IndexedLimits, Resolved};
use ipkeeper_store::{Error, Filter, Freshness, Store, Stored};
use jiff::Timestamp;

use crate::environment::Claims;
use crate::failure::Failure;
use crate::locks::{Guard, KeyedLocks};

type Answer = Result<Reply<Stored>, Failure>;

pub struct LimitCheck<'a> {
    store: &'a dyn Store,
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
        let trusts_index = allowance.is_indexed() && claims.has_indexes_for(&indexed);
        let (store, namespace) = (claims.store(), &resolved.request.owner.namespace);
        Self { store, namespace, allowance, indexed, trusts_index, turns, turn: None, veto: None }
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
        if let Some(indexes) = self.store.indexes().filter(|_| self.trusts_index)
            && let Some(index) = indexes.index(&IndexName::of_namespace(self.namespace)).await?
            && self.counted_in(&index).withheld().is_empty()
        {
            return Ok(());
        }
        self.count(Freshness::Cached).await
    }

    /// Other nodes may trust the index before this one does, so the entry is written in any case.
    async fn count_after(&mut self, written: &Stored) -> Result<(), Error> {
        let address = written.address;
        if let Some(indexes) = self.store.indexes().filter(|_| self.indexed.0.contains(address)) {
            let entry = IndexEntry { address, replica: String::new() };
            match indexes.add_entry(&IndexName::of_namespace(self.namespace), &entry).await {
                Ok(index)
                    if self.trusts_index && !self.counted_in(&index).is_exceeded_at(address) =>
                {
                    return Ok(());
                }
                Ok(_) | Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.count(Freshness::NotOlderThan(&written.version)).await
    }

    fn counted_in(&mut self, index: &Index) -> &Allowance {
        self.allowance.count(&index.0.keys().map(|entry| entry.address).collect());
        &self.allowance
    }

    async fn count(&mut self, freshness: Freshness<'_>) -> Result<(), Error> {
        let claims = self.store.claims(Filter::Namespace(self.namespace), freshness).await?;
        let own = claims.iter().filter(|claim| claim.owner.namespace == *self.namespace);
        self.allowance.count(&own.map(|claim| claim.address).collect());
        Ok(())
    }

    /// Ends the turn, and returns what was counted last.
    pub fn finish(self) -> Allowance {
        self.allowance
    }
}
