//! Warns on a workload whose pods will not get addresses, or whose rollouts cannot finish.

use ipkeeper_model::{Diagnosis, Family, PoolRef, Reason, Workload};

use super::output::Plan;
use crate::index::{ClusterIndex, OwnerGroup, RequestState, ValidRequest};

pub fn plan(index: &ClusterIndex<'_>, group: &OwnerGroup<'_>, plan: &mut Plan) {
    let Some(view) = group.workload().filter(|view| !view.deleting) else { return };
    let claims = group.claims.iter().map(|stored| &stored.claim);
    let networks = group.template_networks.expected(claims, None);
    let by_annotation = group.template_request.as_deref().map(|request| ("", request));
    let mut said = Vec::new();
    for (network, request) in by_annotation.into_iter().chain(networks) {
        for diagnosis in faults(index, group, &view.facts, (network, request)) {
            // Several interfaces can block a rollout in the same way.
            if !said.contains(&diagnosis) {
                plan.warn(&group.owner, diagnosis.clone());
                said.push(diagnosis);
            }
        }
    }
}

/// What is wrong with the request of one interface.
fn faults(
    index: &ClusterIndex<'_>,
    group: &OwnerGroup<'_>,
    workload: &Workload,
    (network, request): (&str, &RequestState),
) -> Vec<Diagnosis> {
    // Nothing tells which addresses the runtime will name for the next pod.
    let Some(valid) = request.valid().filter(|it| *it.pool.reference() != PoolRef::Requested)
    else {
        return Vec::from_iter(request.diagnosis().cloned());
    };
    let capacities =
        valid.pool.families().map(|it| (capacity(index, group, network, valid, it), it));
    let Some(((capacity, limit), family)) = capacities.min_by_key(|((count, _), _)| *count) else {
        return Vec::new();
    };
    let replicas = workload.replicas.map_or(0, u128::from);
    let too_few = (capacity < replicas).then(|| {
        if let Some(limit) = limit {
            return limit.about(format!("too few addresses are left for {replicas} replicas"));
        }
        let pools: Vec<_> = valid.pools().map(|pool| pool.reference().to_string()).collect();
        let pool = pools.join(" with ");
        let cause = format!("{pool} has too few {family} addresses for {replicas} replicas");
        let fix = "add addresses, or end idle reservations with `ipkeeperctl release ADDRESS`";
        Diagnosis::new(Reason::TooFewAddresses, cause, fix)
    });
    let blocked = workload.blocked_rollout(valid.request.rollout, capacity);
    [valid.partial_fault.clone(), too_few, blocked].into_iter().flatten().collect()
}

/// How many addresses of a family the workload has or could get for one interface, and the
/// `namespaceLimit` that keeps it from more.
fn capacity(
    index: &ClusterIndex<'_>,
    group: &OwnerGroup<'_>,
    network: &str,
    valid: &ValidRequest,
    family: Family,
) -> (u128, Option<Diagnosis>) {
    valid.pools().fold((0, None), |(total, limit), pool| {
        let usable = pool.usable.of_family(family);
        let claims = group.claims.iter().filter(|claim| claim.owner.network == network);
        let owned = claims.filter(|claim| usable.contains(claim.address)).count() as u128;
        let free = index.free(pool.reference(), &usable);
        let (room, binding) = index.allowance(&group.owner.namespace, &pool.parsed).room(&free);
        (room.saturating_add(owned).saturating_add(total), limit.or(binding))
    })
}
