//! How full a pool is. Its status, the daemon and `ipkeeperctl` all count here.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::{AddressSet, Allowance, Claim, Pool, PoolRef, SetAside, Subnet};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Usage {
    /// How many addresses a pod could be given if none were claimed.
    pub size: u128,
    pub held: usize,
    pub reserved: usize,
    /// How many a new owner could be given.
    pub free: u128,
    /// Some of those, of each family that has any.
    pub hint: AddressSet,
}

/// Which addresses are claimed, and from which pools. It can follow the claims one by one.
#[derive(Debug, Default)]
pub struct Occupancy {
    drawn: HashMap<PoolRef, Drawn>,
    by_namespace: HashMap<String, AddressSet>,
    claimed: AddressSet,
    idle: AddressSet,
    /// A claim that cannot be decoded still keeps its address.
    pub unreadable: AddressSet,
    pub set_aside: SetAside,
}

#[derive(Debug, Default)]
struct Drawn {
    addresses: AddressSet,
    last_left: Option<Timestamp>,
}

impl Occupancy {
    pub fn new<'a>(claims: impl IntoIterator<Item = &'a Claim>, set_aside: SetAside) -> Self {
        let mut occupancy = Self { set_aside, ..Self::default() };
        occupancy.update(claims.into_iter().map(|claim| (None, Some(claim))).collect());
        occupancy
    }

    /// Takes in the earlier and the present claim of each address that has changed.
    pub fn update(&mut self, mut changes: Vec<(Option<&Claim>, Option<&Claim>)>) {
        // In this order a set grows at its end, where nothing has to move.
        changes.sort_by_key(|(before, after)| before.or(*after).map(|claim| claim.address));
        for (before, after) in changes {
            let is_alike = |before: &Claim| {
                after.is_some_and(|it| {
                    (&it.pool, &it.owner.namespace) == (&before.pool, &before.owner.namespace)
                })
            };
            if let Some(before) = before.filter(|before| !is_alike(before)) {
                self.remove(before);
            }
            after.into_iter().for_each(|claim| self.add(claim));
        }
    }

    fn add(&mut self, claim: &Claim) {
        let drawn = self.drawn.entry(claim.pool.clone()).or_default();
        drawn.addresses.insert(claim.address);
        self.by_namespace.entry(claim.owner.namespace.clone()).or_default().insert(claim.address);
        self.claimed.insert(claim.address);
        if claim.is_idle() {
            drawn.last_left = drawn.last_left.max(claim.idle_since);
            self.idle.insert(claim.address);
        } else {
            self.idle.remove(claim.address);
        }
    }

    fn remove(&mut self, claim: &Claim) {
        let empties = |set: &mut AddressSet| {
            set.remove(claim.address);
            set.is_empty()
        };
        if self.drawn.get_mut(&claim.pool).is_some_and(|drawn| empties(&mut drawn.addresses)) {
            self.drawn.remove(&claim.pool);
        }
        if self.by_namespace.get_mut(&claim.owner.namespace).is_some_and(empties) {
            self.by_namespace.remove(&claim.owner.namespace);
        }
        self.claimed.remove(claim.address);
        self.idle.remove(claim.address);
    }

    pub fn claimed(&self) -> &AddressSet {
        &self.claimed
    }

    /// The addresses of the claims that were drawn from the pool.
    pub fn drawn_from(&self, pool: &PoolRef) -> AddressSet {
        self.drawn.get(pool).map(|drawn| drawn.addresses.clone()).unwrap_or_default()
    }

    pub fn has_holders(&self, pool: &PoolRef) -> bool {
        !self.drawn_from(pool).difference(&self.idle).is_empty()
    }

    /// When a pod last left an address of the pool.
    pub fn last_left(&self, pool: &PoolRef) -> Option<Timestamp> {
        self.drawn.get(pool)?.last_left
    }

    /// The part of `usable` that the pool may hand out, whether it is claimed or not.
    pub fn within_reach(&self, pool: &PoolRef, usable: &AddressSet) -> AddressSet {
        usable.difference(&self.withheld_from(pool))
    }

    fn withheld_from(&self, pool: &PoolRef) -> AddressSet {
        if pool.is_subnet() { self.set_aside.addresses().clone() } else { AddressSet::default() }
    }

    fn unclaimed(&self, usable: &AddressSet) -> AddressSet {
        usable.difference(&self.unreadable).difference(&self.claimed)
    }

    /// The part of `usable` that the pool could hand to a new owner.
    pub fn free(&self, pool: &PoolRef, usable: &AddressSet) -> AddressSet {
        self.within_reach(pool, &self.unclaimed(usable))
    }

    /// What the subnets' limits leave a namespace of the addresses of a pool.
    pub fn allowance<'s>(
        &self,
        namespace: &str,
        subnets: impl IntoIterator<Item = &'s Subnet>,
        pool: &AddressSet,
    ) -> Allowance {
        let mut allowance = Allowance::new(subnets, pool);
        self.by_namespace.get(namespace).into_iter().for_each(|claimed| allowance.count(claimed));
        allowance
    }

    /// `usable` is [`Pool::usable`] at the site of the pool's namespace. A claim on an address
    /// that the pool no longer lists is not counted. An IPSubnet also counts the claims of other
    /// pools that lie in it.
    pub fn usage(&self, pool: &Pool, usable: &AddressSet) -> Usage {
        let reference = &pool.reference;
        let claims =
            if reference.is_subnet() { self.claimed.clone() } else { self.drawn_from(reference) };
        let counted = self.count(&claims.intersection(&pool.addresses()));
        let (free, hint) =
            self.unclaimed(usable).summary_of_difference(&self.withheld_from(reference));
        Usage { size: usable.count(), free, hint, ..counted }
    }

    /// A pool that cannot be read has no size, but pods may still have its addresses.
    pub fn usage_of_unreadable(&self, pool: &PoolRef) -> Usage {
        self.count(&self.drawn_from(pool))
    }

    fn count(&self, claimed: &AddressSet) -> Usage {
        let count = |set: &AddressSet| usize::try_from(set.count()).unwrap_or(usize::MAX);
        let reserved = count(&claimed.intersection(&self.idle));
        Usage { held: count(claimed) - reserved, reserved, ..Usage::default() }
    }
}
