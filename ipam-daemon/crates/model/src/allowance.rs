//! How many addresses a namespace may still have in the IPSubnets that have a `namespaceLimit`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnetwork::IpNetwork;

use crate::digest::digest;
use crate::{AddressSet, Diagnosis, Family, IndexName, Reason, Subnet, claim_name};

/// An index is written whole for each new address, so a higher limit spreads it over more parts.
const ENTRIES_PER_PART: u32 = 2000;
/// Every part is read for each new address.
const MOST_PARTS: u32 = 64;

/// The networks in which the claims of each namespace are listed in an index, by its number of parts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IndexedLimits(BTreeMap<u32, AddressSet>);

impl IndexedLimits {
    pub fn of<'a>(subnets: impl IntoIterator<Item = &'a Subnet>) -> Self {
        let mut networks = BTreeMap::<_, AddressSet>::new();
        for subnet in subnets {
            let Some(limit) = subnet.namespace_limit else { continue };
            let most = limit.min(subnet.addresses().count().try_into().unwrap_or(u32::MAX));
            let parts = most.div_ceil(ENTRIES_PER_PART).clamp(1, MOST_PARTS);
            networks.entry(parts).or_default().add_all(&subnet.addresses());
        }
        Self(networks)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where a namespace's claim of this address is listed, if a limit counts it.
    pub fn index_of(&self, namespace: &str, address: IpAddr) -> Option<IndexName> {
        let part = self.part_of(address)?;
        Some(IndexName::of_namespace(namespace, part))
    }

    pub fn part_of(&self, address: IpAddr) -> Option<u32> {
        let (parts, _) = self.0.iter().rfind(|(_, networks)| networks.contains(address))?;
        Some(digest(&[&claim_name(address)]) as u32 % parts)
    }

    /// The parts that can list a claim which the allowance counts.
    pub fn indexes_for(&self, namespace: &str, allowance: &Allowance) -> Vec<IndexName> {
        let is_counted =
            |it: &AddressSet| allowance.0.iter().any(|share| it.overlaps(share.network));
        let parts = self.0.iter().rfind(|(_, networks)| is_counted(networks)).map_or(0, |it| *it.0);
        (0..parts).map(|part| IndexName::of_namespace(namespace, part)).collect()
    }

    /// Shows a daemon that the controller means the same indexes. It is 0 only if there are none.
    pub fn fingerprint(&self) -> i32 {
        let texts = self.0.iter().map(|(parts, networks)| format!("{parts}:{networks};"));
        if self.is_empty() { 0 } else { (digest(&[&String::from_iter(texts)]) >> 34) as i32 | 1 }
    }
}

/// The default has no limits.
#[derive(Debug, Clone, Default)]
pub struct Allowance(Vec<Share>);

/// One namespace's part of one family of a subnet.
#[derive(Debug, Clone)]
struct Share {
    subnet: String,
    network: IpNetwork,
    limit: u128,
    used: u128,
}

impl Share {
    fn addresses(&self) -> AddressSet {
        AddressSet::from_iter([self.network])
    }

    fn diagnosis(&self) -> Diagnosis {
        let Self { subnet, network, limit, .. } = self;
        let family = Family::of(network.ip());
        Diagnosis::new(
            Reason::NamespaceLimitReached,
            format!("IPSubnet {subnet} gives one namespace at most {limit} {family} addresses"),
            "run fewer pods, delete workloads that only reserve addresses, or have its \
             namespaceLimit raised",
        )
    }
}

impl Allowance {
    /// The limits that bear on a pool's addresses, with nothing counted yet.
    pub fn new<'a>(subnets: impl IntoIterator<Item = &'a Subnet>, pool: &AddressSet) -> Self {
        let limited = subnets.into_iter().filter_map(|it| Some((it, it.namespace_limit?.into())));
        let shares = limited.flat_map(|(subnet, limit)| {
            let networks = subnet.networks.iter().copied().filter(|it| pool.overlaps(*it));
            networks.map(move |network| Share {
                subnet: subnet.name.clone(),
                network,
                limit,
                used: 0,
            })
        });
        Self(shares.collect())
    }

    pub fn is_unlimited(&self) -> bool {
        self.0.is_empty()
    }

    /// `claimed` are the namespace's addresses, held or reserved, from whatever pool.
    pub fn count(&mut self, claimed: &AddressSet) {
        for share in &mut self.0 {
            share.used = claimed.intersection(&share.addresses()).count();
        }
    }

    fn full(&self) -> impl Iterator<Item = &Share> {
        self.0.iter().filter(|share| share.used >= share.limit)
    }

    /// Where the namespace may have no further address.
    pub fn withheld(&self) -> AddressSet {
        self.full().map(|share| share.network).collect()
    }

    /// Whether the namespace has too many addresses around this one, which has been counted.
    pub fn is_exceeded_at(&self, address: IpAddr) -> bool {
        self.full().any(|share| share.used > share.limit && share.network.contains(address))
    }

    /// How many of the `free` addresses the namespace could get at most, and the limit that
    /// decides that, if one does.
    pub fn room(&self, free: &AddressSet) -> (u128, Option<Diagnosis>) {
        let open = free.difference(&self.withheld());
        let room = |share: &Share| {
            let outside = open.difference(&share.addresses()).count();
            outside.saturating_add(share.limit.saturating_sub(share.used))
        };
        let binding =
            self.0.iter().filter(|it| free.overlaps(it.network)).min_by_key(|it| room(it));
        match binding.filter(|share| room(share) < free.count()) {
            Some(share) => (room(share).min(open.count()), Some(share.diagnosis())),
            None => (free.count(), None),
        }
    }

    /// A pool that has nothing for a namespace at its limit is not exhausted for others.
    pub fn explain(&self, diagnosis: Diagnosis) -> Diagnosis {
        let share = self.full().next().filter(|_| diagnosis.reason == Reason::PoolExhausted);
        share.map_or(diagnosis, Share::diagnosis)
    }
}
