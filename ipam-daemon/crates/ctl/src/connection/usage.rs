//! How full a cluster's pools are. It is counted from the claims, so it needs no controller.

use ipkeeper_api::{PoolStatus, StaticIp};
use ipkeeper_model::{Diagnosis, Explain, InputFault, Occupancy, PoolEntry, Site};
use kube::ResourceExt;

use super::state::ClusterState;
use crate::view::{PoolUsage, non_empty, reported_problem};

/// Counts a StaticIP as its own namespace sees it, and an IPSubnet as any namespace might. The
/// controller and the daemon do the same.
pub fn pool_usage(state: &ClusterState) -> Vec<PoolUsage> {
    let (sites, occupancy) = (state.sites(), state.occupancy());
    let static_ips = state.static_ips.iter().map(|object| {
        let site =
            sites.site(object.namespace().and_then(|name| state.namespaces.get(&name)), None);
        described(object, count(&object.entry(), object.status.as_ref(), &site, &occupancy))
    });
    let site = sites.site(None, None);
    let subnets = state.subnets.iter().map(|object| PoolUsage {
        kind: "IPSubnet".to_owned(),
        name: object.name_any(),
        addresses: object.spec.cidr.clone(),
        gateway: non_empty(object.spec.gateway.clone()),
        exclude: non_empty(object.spec.exclude.clone()),
        ..count(&object.entry(), object.status.as_ref(), &site, &occupancy)
    });
    static_ips.chain(subnets).collect()
}

/// Adds to the counts what the StaticIP says of itself.
pub fn described(object: &StaticIp, counts: PoolUsage) -> PoolUsage {
    PoolUsage {
        kind: "StaticIP".to_owned(),
        namespace: object.namespace(),
        name: object.name_any(),
        addresses: object.spec.ip_pool.clone(),
        gateway: non_empty(object.spec.gateway.clone()),
        exclude: non_empty(object.spec.exclude.clone()),
        release: non_empty(object.spec.release.clone()),
        ..counts
    }
}

/// The controller's finding wins, since it also reads the annotations behind a generated pool.
pub fn reported_fault(status: Option<&PoolStatus>, found: Option<Diagnosis>) -> Option<Diagnosis> {
    let mut conditions = status.iter().flat_map(|status| &status.conditions);
    match conditions.find(|it| it.kind == "Invalid" && it.status == "True") {
        Some(invalid) => Some(reported_problem(&invalid.message, found)),
        None => found,
    }
}

/// Fills in the counts and the problems only.
fn count(
    entry: &PoolEntry,
    status: Option<&PoolStatus>,
    site: &Site,
    occupancy: &Occupancy,
) -> PoolUsage {
    let (usage, found) = match &entry.pool {
        Ok(pool) => {
            let refusal = pool.candidates(site).into_iter().find_map(|family| family.refusal);
            (occupancy.usage(pool, &pool.usable(site)), refusal.map(|it| it.diagnosis()))
        }
        Err(error) => {
            // A generated pool may list nothing, and only mark that its owner still exists.
            let found = (error.fault != InputFault::Empty).then(|| error.diagnosis());
            (occupancy.usage_of_unreadable(&entry.reference), found)
        }
    };
    PoolUsage {
        size: usage.size,
        held: usage.held as u64,
        reserved: usage.reserved as u64,
        free: usage.free,
        problems: reported_fault(status, found).into_iter().collect(),
        ..PoolUsage::default()
    }
}
