//! Removing the entries of an index that no claim needs.
//!
//! A slow node can write a claim just after it was found missing. So the entries are marked first.
//! A node that finds the mark after its write takes it off, which makes the removal fail, and one
//! that found none had written before the claim was looked for.

use super::exchange::{Next, Reply, StoreRequest, Versioned};
use crate::{IndexEntry, IndexName};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "only one request exists at a time")]
pub enum PruneRequest<S> {
    Store(StoreRequest<S>),
    /// Sets these entries to `Leaving`. Answered with [`Reply::Done`].
    Mark(Vec<IndexEntry>),
    /// Removes these entries, provided that the index is as the mark left it.
    Remove(Vec<IndexEntry>),
}

/// A request that fails ends it. A mark that stays behind costs a node one write.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Pruning {
    name: IndexName,
    /// The last is the one whose claim is being read.
    left: Vec<IndexEntry>,
    unneeded: Vec<IndexEntry>,
}

type Step<S> = Next<PruneRequest<S>, ()>;

impl Pruning {
    pub fn start<S>(name: IndexName, entries: Vec<IndexEntry>) -> (Self, Step<S>) {
        let mark = PruneRequest::Mark(entries.clone());
        (Self { name, left: entries, unneeded: Vec::new() }, Next::Request(mark))
    }

    pub fn resume<S: Versioned>(&mut self, reply: Reply<S>) -> Step<S> {
        match reply {
            Reply::Done => {}
            Reply::Claim(claim) => {
                let needed = claim.and_then(|claim| self.name.entry_of(&claim));
                self.unneeded
                    .extend(self.left.pop().filter(|entry| Some(entry) != needed.as_ref()));
            }
            _ => return Next::Done(()),
        }
        Next::Request(match self.left.last() {
            Some(entry) => {
                PruneRequest::Store(StoreRequest::GetListed(self.name.clone(), entry.address))
            }
            None if self.unneeded.is_empty() => return Next::Done(()),
            None => PruneRequest::Remove(std::mem::take(&mut self.unneeded)),
        })
    }
}
