//! The planner. It turns a snapshot into actions and warnings, and does no I/O.

mod broken;
mod contested;
mod defaults;
mod eviction;
mod failover;
mod generated;
mod grandfathered;
mod handover;
mod ignored;
mod lost;
mod nodes;
mod output;
mod pool_report;
mod pools;
mod reclaim;
mod replicas;
mod rollout;
mod shortage;
mod status;
#[cfg(test)]
mod tests;
mod unscheduled;
pub mod upgrade;
mod warnings;

use std::collections::BTreeSet;

use ipkeeper_kube::Key;
use ipkeeper_model::Explain;
pub use nodes::fences;
pub use output::Plan;
pub use pool_report::PoolReport;

use crate::{
    action::Action,
    index::{ClusterIndex, Ledger, PoolCache, Task, Unit, groups},
};

/// Everything but the fences.
pub fn plan(ledger: &Ledger, tasks: &BTreeSet<Task>) -> Vec<(Task, Plan)> {
    let index = ClusterIndex::new(ledger);
    let (snapshot, mut pools) = (index.snapshot, PoolCache::new(index.snapshot, &index.sites));
    let plan_task = |task: &Task| {
        let mut plan = Plan::default();
        match task {
            Task::Unit(name) => plan_unit(&index, name, &mut pools, &mut plan),
            Task::Subnet(name) => status::subnet(&index, name, &mut plan),
            Task::Nodes => {
                nodes::mirror(snapshot, &mut plan);
                nodes::admit(snapshot, &mut plan);
                nodes::label(&index, &mut plan);
            }
            Task::Cluster => {
                plan.actions.extend(ledger.upgrading.iter().cloned().map(Action::Upgrade));
                defaults::plan(snapshot, &mut pools, &mut plan);
                for (reference, object) in snapshot.unreadable.all() {
                    plan.warn(&reference, object.diagnosis());
                }
            }
        }
        (task.clone(), plan)
    };
    tasks.iter().map(plan_task).collect()
}

fn plan_unit(index: &ClusterIndex<'_>, name: &Key, pools: &mut PoolCache<'_>, plan: &mut Plan) {
    let (ledger, empty) = (index.ledger, Unit::default());
    let unit = ledger.units.0.get(name).unwrap_or(&empty);
    let groups = groups(ledger, unit, pools);
    // Until crd-ipkeeper's pods have claims, an address may be in use without one. So nothing is
    // freed or evicted in their namespaces yet.
    let settled = || groups.iter().filter(|_| !ledger.upgrading.contains(&name.0));
    for group in settled() {
        lost::plan(index.snapshot, group, plan);
        handover::plan(index, group, plan);
        eviction::plan(index, group, plan);
        replicas::plan(group, plan);
    }
    contested::plan(index, &unit.claims, plan);
    settled().for_each(|group| reclaim::plan(index, group, plan));
    for group in &groups {
        warnings::plan(index, group, plan);
        grandfathered::plan(index, group, plan);
        ignored::plan(group, plan);
        unscheduled::plan(index, group, plan);
        failover::plan(index, group, plan);
    }
    pools::plan(index, name, &groups, plan);
}
