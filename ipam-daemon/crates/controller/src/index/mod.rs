//! A snapshot, arranged for the planner: pods and claims by owner, and claims by pool.

mod group;
mod grouping;
mod ledger;
mod networks;
mod overlaps;
mod pool_cache;
mod request;
mod units;

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    sync::Arc,
};

pub use group::{GroupMember, OwnerGroup, OwnerObject, is_by_annotation};
pub use grouping::groups;
use ipkeeper_kube::{PodView, Sites};
use ipkeeper_model::{AddressSet, Allowance, Occupancy, Pool, PoolRef, Site};
pub use ledger::{Affected, Ledger, Task};
pub use overlaps::Overlaps;
pub use pool_cache::PoolCache;
pub use request::{RequestState, UsablePool, ValidRequest};
pub use units::Unit;

use crate::snapshot::Snapshot;

/// The ledger, and what the tasks of one pass share.
pub struct ClusterIndex<'a> {
    pub ledger: &'a Ledger,
    pub snapshot: &'a Snapshot,
    pub sites: Sites<'a>,
    pub occupancy: &'a Occupancy,
    any_site: OnceCell<Site>,
    free: RefCell<HashMap<(bool, AddressSet), AddressSet>>,
    running: OnceCell<HashMap<String, Arc<PodView>>>,
}

impl<'a> ClusterIndex<'a> {
    pub fn new(ledger: &'a Ledger) -> Self {
        let Ledger { snapshot, occupancy, .. } = ledger;
        let (any_site, free, running) = Default::default();
        Self { ledger, snapshot, sites: ledger.sites(), occupancy, any_site, free, running }
    }

    /// The site for any namespace and any node.
    pub fn any_site(&self) -> &Site {
        self.any_site.get_or_init(|| self.sites.site(None, None))
    }

    /// [`Occupancy::free`], worked out once for all the workloads that share a pool.
    pub fn free(&self, pool: &PoolRef, usable: &AddressSet) -> AddressSet {
        let (mut known, key) = (self.free.borrow_mut(), (pool.is_subnet(), usable.clone()));
        known.entry(key).or_insert_with(|| self.occupancy.free(pool, usable)).clone()
    }

    /// Every pod that has not finished, by its UID. Only a contested claim needs these.
    pub fn running_pods(&self) -> &HashMap<String, Arc<PodView>> {
        let running = self.snapshot.pods.values().filter(|pod| !pod.finished);
        self.running.get_or_init(|| running.map(|pod| (pod.uid.clone(), Arc::clone(pod))).collect())
    }

    pub fn has_limits(&self) -> bool {
        self.sites.subnets.iter().any(|(_, subnet)| subnet.namespace_limit.is_some())
    }

    pub fn allowance(&self, namespace: &str, pool: &Pool) -> Allowance {
        let subnets = self.sites.subnets.iter().map(|(_, subnet)| subnet);
        self.occupancy.allowance(namespace, subnets, pool.list.addresses())
    }
}
