//! The addresses that StaticIPs keep for themselves. No IPSubnet hands them out.

use std::cmp::Reverse;
use std::fmt;
use std::sync::OnceLock;

use crate::{AddressSet, Family, Obstacle, Owner, PoolRef};

/// How many lists a message names.
const NAMED: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct SetAside {
    lists: Vec<(PoolRef, AddressSet)>,
    /// What lists that were not read may have.
    unread: AddressSet,
    /// Whether some of that may be in no list after all.
    is_rough: bool,
    all: OnceLock<AddressSet>,
}

/// The StaticIPs that withhold some addresses, with the one that withholds most first.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Withholders {
    pools: Vec<PoolRef>,
    /// Whether there are more, which the reader must not learn of.
    has_hidden: bool,
}

impl SetAside {
    /// Each StaticIP comes with the part of its list that its namespace may use. Only the list
    /// counts, since a pool with a bad gateway still means to keep its addresses.
    pub fn new(lists: Vec<(PoolRef, AddressSet)>) -> Self {
        Self { lists, ..Self::default() }
    }

    /// What is set aside in an IPSubnet, from one namespace's lists and the subnet's status. Its
    /// `unlisted` ranges may leave narrow ones out, but then the free ones show what is left.
    pub fn in_subnet(
        subnet: &AddressSet,
        lists: Vec<(PoolRef, AddressSet)>,
        [unlisted, free]: [&AddressSet; 2],
    ) -> Self {
        let (read, is_rough) = (Self::new(lists), unlisted.may_be_cut_short());
        let unread = subnet.difference(unlisted).difference(free).difference(read.addresses());
        Self { lists: read.lists, unread, is_rough, all: OnceLock::new() }
    }

    pub fn addresses(&self) -> &AddressSet {
        self.all.get_or_init(|| {
            let lists = self.lists.iter().map(|(_, list)| list).chain([&self.unread]);
            AddressSet::union_of(&Vec::from_iter(lists.cloned()))
        })
    }

    /// `None` if no list has any of these addresses.
    pub fn withholders(&self, addresses: &AddressSet) -> Option<Withholders> {
        let shares =
            self.lists.iter().map(|(pool, list)| (list.intersection(addresses).count(), pool));
        let mut shares: Vec<_> = shares.filter(|(count, _)| *count > 0).collect();
        shares.sort_by_key(|&(count, pool)| (Reverse(count), pool));
        let pools: Vec<_> = shares.into_iter().map(|(_, pool)| pool.clone()).collect();
        let has_hidden =
            !self.unread.intersection(addresses).is_empty() && (pools.is_empty() || !self.is_rough);
        (has_hidden || !pools.is_empty()).then_some(Withholders { pools, has_hidden })
    }

    /// Why a pool can hand out none of `usable` in one family, as an owner may be told.
    pub fn exhaustion(
        &self,
        owner: &Owner,
        pool: &PoolRef,
        family: Family,
        usable: &AddressSet,
    ) -> Obstacle {
        let lists = pool.is_subnet().then(|| self.withholders(&usable.of_family(family)));
        match lists.flatten().map(|lists| lists.shown_to(owner)) {
            Some(lists) => Obstacle::Withheld { pool: pool.clone(), family, lists },
            None => Obstacle::Exhausted(pool.clone(), family),
        }
    }
}

impl Withholders {
    #[must_use]
    pub fn shown_to(self, owner: &Owner) -> Self {
        let (pools, hidden): (Vec<_>, Vec<_>) =
            self.pools.into_iter().partition(|pool| pool.is_visible_to(owner));
        Self { pools, has_hidden: self.has_hidden || !hidden.is_empty() }
    }
}

impl fmt::Display for Withholders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named: Vec<_> = self.pools.iter().take(NAMED).map(PoolRef::describe).collect();
        f.write_str(&named.join(", "))?;
        if self.pools.len() > NAMED {
            write!(f, " and {} more", self.pools.len() - NAMED)?;
        }
        match (self.has_hidden, named.is_empty()) {
            (false, _) => Ok(()),
            (true, true) => f.write_str("StaticIPs of other namespaces"),
            (true, false) => f.write_str(" and StaticIPs of other namespaces"),
        }
    }
}
