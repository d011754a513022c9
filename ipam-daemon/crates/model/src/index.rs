//! The indexes by which claims are found by name, since the API server scans them all for a label.
//!
//! An index lists at least the claims of one owner, MAC or namespace. Only the claims are the truth, so an
//! entry too many costs a read and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use crate::{AddressSet, Claim, Family, Mac, Owner, claim_name, parse_claim_name};

/// An index with no more entries is always read whole, and its states mean nothing.
pub const FEW_ENTRIES: usize = 8;

/// How a node finds the claims of an owner or a MAC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lookup {
    /// The store keeps no indexes.
    Labels,
    /// The indexes may lack claims, but other nodes may begin to rely on them at any moment.
    LabelsAndIndex,
    Index,
}

/// Each holds the value of a label. Two owners that share it share an index, which is harmless.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum IndexName {
    Owner(String),
    Mac(String),
    /// One part of a namespace's index, which lists only the claims that a limit counts.
    Namespace(String, u32),
}

impl IndexName {
    pub fn of_owner(owner: &Owner) -> Self {
        Self::Owner(owner.label())
    }

    pub fn of_mac(mac: Mac) -> Self {
        Self::Mac(mac.label())
    }

    pub(crate) fn of_namespace(name: &str, part: u32) -> Self {
        Self::Namespace(Owner::label_of_namespace(name), part)
    }

    /// The entry that a claim has in this index, if it belongs there.
    pub fn entry_of(&self, claim: &Claim) -> Option<IndexEntry> {
        if let Self::Namespace(label, _) = self {
            let entry = IndexEntry { address: claim.address, replica: String::new() };
            return (Owner::label_of_namespace(&claim.owner.namespace) == *label).then_some(entry);
        }
        IndexEntry::all_of(claim).into_iter().find(|(name, _)| name == self).map(|(_, entry)| entry)
    }

    pub fn parse(name: &str) -> Option<Self> {
        match name.split_once('-')? {
            ("owner", label) => Some(Self::Owner(label.to_owned())),
            ("mac", label) => Some(Self::Mac(label.to_owned())),
            ("namespace", rest) => {
                let (label, part) = rest.split_once('-')?;
                Some(Self::Namespace(label.to_owned(), part.parse().ok()?))
            }
            _ => None,
        }
    }
}

impl fmt::Display for IndexName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owner(label) => write!(f, "owner-{label}"),
            Self::Mac(label) => write!(f, "mac-{label}"),
            Self::Namespace(label, part) => write!(f, "namespace-{label}-{part}"),
        }
    }
}

/// An address that passes from one replica to another has two entries for a while.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IndexEntry {
    pub address: IpAddr,
    pub replica: String,
}

impl IndexEntry {
    pub fn parse(text: &str) -> Option<Self> {
        let (name, replica) = text.split_once('/').unwrap_or((text, ""));
        Some(Self { address: parse_claim_name(name)?, replica: replica.to_owned() })
    }

    /// The entries that a claim must have, whether or not a limit counts it.
    pub fn all_of(claim: &Claim) -> Vec<(IndexName, Self)> {
        let entry = |replica: &str| Self { address: claim.address, replica: replica.to_owned() };
        let mac = claim.holder.as_ref().and_then(|holder| holder.mac);
        let mut all = vec![(IndexName::of_owner(&claim.owner), entry(&claim.owner.replica))];
        all.extend(mac.map(|mac| (IndexName::of_mac(mac), entry(""))));
        all
    }
}

impl fmt::Display for IndexEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.replica.is_empty() { "" } else { "/" };
        write!(f, "{}{separator}{}", claim_name(self.address), self.replica)
    }
}

/// A node writes only `Listed`. The controller writes the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum EntryState {
    /// Only the claim can say more.
    Listed,
    Held,
    Idle,
    /// The entry may be removed at any moment, unless somebody writes it again.
    Leaving,
}

impl EntryState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Listed => "listed",
            Self::Held => "held",
            Self::Idle => "idle",
            Self::Leaving => "leaving",
        }
    }

    pub fn named(text: &str) -> Self {
        let mut others = [Self::Held, Self::Idle, Self::Leaving].into_iter();
        others.find(|state| state.as_str() == text).unwrap_or(Self::Listed)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Index(pub BTreeMap<IndexEntry, EntryState>);

/// Which of an owner's claims a pod reads.
#[derive(Debug, Default, PartialEq)]
pub struct Reading {
    pub always: BTreeSet<IpAddr>,
    /// Any idle claim of one group serves as well as another.
    pub idle: BTreeMap<(Family, bool), Vec<IpAddr>>,
    /// These only count towards the owner's limit.
    pub held: Vec<IpAddr>,
}

impl Index {
    /// Whether the entry is there, and will stay for as long as its claim does.
    pub fn keeps(&self, entry: &IndexEntry) -> bool {
        self.0.get(entry).is_some_and(|state| *state != EntryState::Leaving)
    }

    pub fn is_large(&self) -> bool {
        self.0.len() > FEW_ENTRIES
    }

    /// A pod of a large workload reads only what could change its choice among `usable`. It goes by
    /// the states only while the controller keeps them current.
    pub fn reading(&self, owner: &Owner, usable: &AddressSet, has_current_states: bool) -> Reading {
        let (mut reading, mut families) = (Reading::default(), BTreeSet::new());
        for (IndexEntry { address, replica }, state) in &self.0 {
            let (address, family) = (*address, Family::of(*address));
            let is_own = owner.is_single() && *replica == owner.replica;
            // The holder of a claim that names no replica may be this replica's last pod.
            let may_be_own = replica.is_empty() && !owner.replica.is_empty();
            match state {
                _ if is_own || !self.is_large() => reading.always.extend([address]),
                _ if !usable.contains(address) => {}
                EntryState::Idle if has_current_states => {
                    reading.idle.entry((family, replica.is_empty())).or_default().push(address);
                }
                // One holder of each family is read, so that a pod can be told whom it waits for.
                EntryState::Held
                    if has_current_states && !may_be_own && !families.insert(family) =>
                {
                    reading.held.push(address);
                }
                _ => reading.always.extend([address]),
            }
        }
        reading
    }
}
