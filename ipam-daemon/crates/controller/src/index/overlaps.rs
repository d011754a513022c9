//! The pools that share addresses.

use std::collections::HashMap;

use ipkeeper_model::{Diagnosis, Pool, PoolRef, Reason, first_overlaps};

/// For each pool that shares an address with another, one such address and pool.
#[derive(Default)]
pub struct Overlaps(HashMap<PoolRef, Diagnosis>);

impl Overlaps {
    pub fn among(pools: impl Iterator<Item = Pool>) -> Self {
        let (sets, pools): (Vec<_>, Vec<_>) =
            pools.map(|it| (it.addresses(), it.reference)).unzip();
        let overlap = |(pool, found): (&PoolRef, Option<(_, usize)>)| {
            let (address, other) = found?;
            // A tenant reads the status of its StaticIPs.
            let other = match &pools[other] {
                other if other.namespace() == pool.namespace() => other.to_string(),
                _ => "a pool of another namespace".to_owned(),
            };
            let diagnosis = Diagnosis::new(
                Reason::SharedAddresses,
                format!("{address} is also in {other}"),
                "the first to claim it keeps it, so take it out of one of them",
            );
            Some((pool.clone(), diagnosis))
        };
        Self(pools.iter().zip(first_overlaps(&sets)).filter_map(overlap).collect())
    }

    pub fn of(&self, pool: &PoolRef) -> Option<Diagnosis> {
        self.0.get(pool).cloned()
    }
}
