//! Works out the status of StaticIPs and IPSubnets.

use std::{sync::Arc, time::Duration};

use ipkeeper_api::{PoolStatus, StaticIp};
use ipkeeper_kube::key;
use ipkeeper_model::{
    AddressSet, Diagnosis, Explain, Family, InputError, Pool, PoolRef, Reason, Refusal,
    Restriction, Site,
};
use kube::Resource;

use super::{nodes::fits_label, output::Plan, pool_report::PoolReport};
use crate::{
    action::Action,
    index::{ClusterIndex, Overlaps, UsablePool},
};

/// How many of a pool's unusable addresses are examined for a mistake. There may be billions.
const REFUSALS_SAMPLED: usize = 64;
/// Every daemon is sent each status of an IPSubnet, so news of usage is held to this many messages
/// a second in all.
const USAGE_MESSAGES: usize = 2000;
const USAGE_PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

/// `invalid_request` is set for a generated pool whose workload's annotations do not parse.
pub fn of_static_ip(
    index: &ClusterIndex<'_>,
    object: &Arc<StaticIp>,
    invalid_request: Option<&Diagnosis>,
    plan: &mut Plan,
) -> PoolStatus {
    let mut report = match index.snapshot.parsed.static_ip(object).pool {
        Ok(pool) => {
            let labels =
                object.meta().namespace.as_deref().map(|it| index.snapshot.namespace_labels(it));
            let site = index.sites.site(labels, None);
            let pool = UsablePool::new(pool, &site);
            let mut report = report_on(index, &pool, &index.ledger.pool_overlaps);
            report.invalid = report.invalid.or_else(|| partial_refusal(&pool, &site));
            report
        }
        // A pool that only tracks its owner's deletion has no list, and that is no fault.
        Err(_) if object.is_generated() && object.spec.ip_pool.is_empty() => {
            report_on_unreadable(index, object.reference(), None)
        }
        Err(error) => report_on_unreadable(index, object.reference(), Some(&error)),
    };
    report.invalid = invalid_request.cloned().or(report.invalid);
    let status =
        report.status(object.meta().generation, object.status.as_ref(), index.snapshot.now);
    plan.pools.push(report);
    status
}

pub fn subnet(index: &ClusterIndex<'_>, name: &str, plan: &mut Plan) {
    let snapshot = index.snapshot;
    let is_readable = snapshot.unreadable.get("IPSubnet", "", name).is_none();
    let Some(object) = snapshot.subnets.get(&key("", name)).filter(|_| is_readable) else { return };
    let mut unlisted = AddressSet::default();
    let mut report = match object.subnet() {
        Ok(subnet) => {
            let pool = UsablePool::new(Pool::of_subnet(&subnet), index.any_site());
            (_, unlisted) =
                pool.addresses.summary_of_difference(index.occupancy.set_aside.addresses());
            report_on(index, &pool, &index.ledger.subnet_overlaps)
        }
        Err(error) => report_on_unreadable(index, PoolRef::Subnet(name.to_owned()), Some(&error)),
    };
    if !fits_label(name) {
        report.invalid.get_or_insert(Diagnosis::new(
            Reason::NameTooLong,
            "nodes cannot be labelled with this name",
            "use at most 63 characters",
        ));
    }
    let status = report.status(object.meta().generation, object.status.as_ref(), snapshot.now);
    let status = PoolStatus { unlisted: Some(unlisted.to_string()), ..status };
    plan.pools.push(report);
    if object.status.as_ref() != Some(&status) {
        let is_routine = object.status.as_ref().is_some_and(|old| may_wait(index, old, &status));
        let messages = snapshot.nodes.size() * snapshot.subnets.size();
        let pause = Duration::from_secs((messages / USAGE_MESSAGES) as u64);
        let routine = is_routine.then(|| pause.clamp(USAGE_PAUSES.0, USAGE_PAUSES.1));
        plan.actions.push(Action::SubnetStatus {
            name: name.to_owned(),
            status: Box::new(status),
            routine,
        });
    }
}

/// Daemons keep to the unlisted and the free ranges. So news cannot wait if those have an address
/// that a StaticIP lists, or if they hide all that is free.
fn may_wait(index: &ClusterIndex<'_>, old: &PoolStatus, new: &PoolStatus) -> bool {
    let (Some(unlisted), Some(hint), Some(free)) = (old.unlisted(), old.hint(), new.hint()) else {
        return false;
    };
    let mut in_reach = hint.difference(index.occupancy.claimed());
    in_reach.add_all(&unlisted.intersection(&free));
    (old.observed_generation, &old.conditions, &old.unlisted)
        == (new.observed_generation, &new.conditions, &new.unlisted)
        && hint.intersection(index.occupancy.set_aside.addresses()).is_empty()
        && Family::ALL.into_iter().all(|it| in_reach.has_family(it) || !free.has_family(it))
}

fn report_on(index: &ClusterIndex<'_>, pool: &UsablePool, overlaps: &Overlaps) -> PoolReport {
    let usage = index.occupancy.usage(&pool.parsed, &pool.usable);
    let full = pool.families().find(|family| !usage.hint.has_family(*family));
    let exhausted = full.filter(|_| pool.refusal.is_none()).map(|family| {
        let set_aside = pool.reference().is_subnet().then_some(&index.occupancy.set_aside);
        let cause = match set_aside.and_then(|it| it.withholders(&pool.usable.of_family(family))) {
            Some(lists) => {
                format!("every {family} address is held, reserved, or listed by {lists}")
            }
            None => format!("every {family} address is held or reserved"),
        };
        Diagnosis::new(Reason::NoFreeAddress, cause, "")
    });
    PoolReport {
        pool: pool.reference().clone(),
        usage,
        invalid: pool.refusal.clone(),
        overlapping: overlaps.of(pool.reference()),
        exhausted,
    }
}

fn report_on_unreadable(
    index: &ClusterIndex<'_>,
    pool: PoolRef,
    error: Option<&InputError>,
) -> PoolReport {
    let (usage, invalid) =
        (index.occupancy.usage_of_unreadable(&pool), error.map(Explain::diagnosis));
    PoolReport { pool, usage, invalid, overlapping: None, exhausted: None }
}

/// Finds a listed address that no pod may have. Gateways, network and broadcast addresses and
/// exclusions are not reported, because an ordinary range or block includes them.
fn partial_refusal(pool: &UsablePool, site: &Site) -> Option<Diagnosis> {
    let unusable = pool.addresses.difference(&pool.usable);
    let is_harmless = |refusal: &Refusal| {
        matches!(
            refusal,
            Refusal::Forbidden(_, Restriction::Edge | Restriction::Gateway | Restriction::Excluded)
        )
    };
    let sample = std::iter::successors(unusable.first(), |address| unusable.next_after(*address));
    let mut refusals = sample.take(REFUSALS_SAMPLED).filter_map(|it| pool.parsed.refusal(it, site));
    let mut diagnosis = refusals.find(|it| !is_harmless(it))?.diagnosis();
    diagnosis.fix.push_str(" (the rest of the pool is in service)");
    Some(diagnosis)
}
