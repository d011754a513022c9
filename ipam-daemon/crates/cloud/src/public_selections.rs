//! Where to look for the public addresses of one fixed address, so that a change lists no others.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use crate::public_addresses::{Origin, PublicIp, PublicMark, marks};

/// What a cloud can find with a filter. The first shows the most, so it comes first in a set.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Selection {
    /// Only this one must show the marks of [`Origin::Borrowed`].
    Address(IpAddr),
    Id(String),
    /// Whatever was allocated with this mark, even if the answer was lost.
    Allocated(PublicMark),
}

/// Only the leader writes marks. So each one was in a list, or is selected before it is written.
#[derive(Default)]
pub(crate) struct Selections {
    by_fixed: HashMap<IpAddr, BTreeSet<Selection>>,
    pub has_listed: bool,
}

impl Selections {
    /// It drops nothing, since the read may be older than a write.
    pub fn add_marked(&mut self, ips: &[PublicIp]) {
        for (ip, mark) in marks(ips) {
            let address = ip.address.filter(|_| mark.origin == Origin::Borrowed);
            let selection =
                address.map_or_else(|| Selection::Id(ip.id.clone()), Selection::Address);
            self.by_fixed.entry(mark.fixed).or_default().insert(selection);
        }
    }

    /// Returns all that are selected for the fixed address.
    pub fn with(&mut self, fixed: IpAddr, further: Option<Selection>) -> BTreeSet<Selection> {
        let selections = self.by_fixed.entry(fixed).or_default();
        selections.extend(further);
        selections.clone()
    }

    /// Keeps only what `ips` show, once nothing is left to be written for the fixed address.
    pub fn settle(&mut self, fixed: IpAddr, ips: &[PublicIp]) {
        self.by_fixed.remove(&fixed);
        self.add_marked(ips);
    }
}
