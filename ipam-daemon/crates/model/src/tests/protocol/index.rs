//! The index that pods 0 and 1 share: that of their owner, or of their MAC.
//!
//! An entry may be added at any step. That covers the entry which a node writes ahead of a claim,
//! whenever it arrives, and the controller's repairs. So the check relies on neither.

use super::scenario::{NODE_OF, Owners, Scenario};
use super::store::ADDRESSES;
use crate::tests::ip;
use crate::{EntryState, Index, IndexEntry, IndexName, Lookup};

/// By the place of the address in the pool.
pub type Entries = [Option<EntryState>; ADDRESSES];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct SharedIndex {
    pub entries: Entries,
    /// Whether it is as the leader's mark left it.
    pub is_as_marked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum IndexCall {
    Read,
    Add(usize),
    Mark(usize),
    Remove(usize),
}

impl SharedIndex {
    pub fn serve(&mut self, call: IndexCall) {
        let (address, next) = match call {
            IndexCall::Add(address) => (address, Some(EntryState::Listed)),
            IndexCall::Mark(address) => (address, Some(EntryState::Leaving)),
            IndexCall::Remove(address) if self.is_as_marked => (address, None),
            IndexCall::Remove(_) | IndexCall::Read => return,
        };
        let is_unchanged = std::mem::replace(&mut self.entries[address], next) == next;
        self.is_as_marked = matches!(call, IndexCall::Mark(_)) || self.is_as_marked && is_unchanged;
    }
}

impl Scenario {
    pub fn lookup_of(&self, pod: usize) -> Lookup {
        self.lookups[NODE_OF[pod]]
    }

    pub fn has_index(&self) -> bool {
        self.lookups != [Lookup::Labels; 2]
    }

    pub fn index_name(&self) -> IndexName {
        let claimant = self.claimant(0, 0);
        match claimant.holder.mac.filter(|_| self.owners == Owners::SharedMac) {
            Some(mac) => IndexName::of_mac(mac),
            None => IndexName::of_owner(&claimant.owner),
        }
    }

    pub fn entry(&self, address: usize) -> IndexEntry {
        IndexEntry { address: ip(self.pool[address]), replica: self.claimant(0, 0).owner.replica }
    }

    pub fn index_with(&self, entries: Entries) -> Index {
        let listed = (0..).zip(entries).filter_map(|(at, state)| Some((at, state?)));
        Index(listed.map(|(address, state)| (self.entry(address), state)).collect())
    }
}
