//! The controller's Prometheus metrics. Only the leader reports on pools and claims.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use ipkeeper_model::{PoolRef, Reason};
use ipkeeper_store::Error;
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    action::Action,
    index::{Ledger, Task},
    plan::{Plan, PoolReport},
};

pub struct Metrics {
    leader: Gauge,
    passes: Histogram,
    actions: Family<[(&'static str, &'static str); 2], Counter>,
    latest: Arc<LatestPass>,
}

/// The summary changes in one step, so a scrape never mixes the figures of two passes.
#[derive(Debug, Default)]
struct LatestPass(Mutex<Option<PassSummary>>);

#[derive(Debug, Default)]
struct PassSummary {
    claims: [(&'static str, usize); 3],
    /// These two have what the latest plan of each task said, if anything.
    rollouts_blocked: BTreeMap<Task, usize>,
    pools: BTreeMap<Task, PoolFigures>,
}

/// A report also has every free range of its pool, which is too much to keep.
#[derive(Debug)]
struct PoolFigures {
    pool: PoolRef,
    /// Held, reserved and free.
    counts: [i64; 3],
    conditions: Vec<&'static str>,
}

impl PoolFigures {
    fn of(report: &PoolReport) -> Self {
        let (usage, conditions) = (&report.usage, report.conditions().into_iter());
        Self {
            pool: report.pool.clone(),
            counts: [gauge(usage.held), gauge(usage.reserved), gauge(usage.free)],
            conditions: conditions.filter(|(_, it)| it.is_some()).map(|(name, _)| name).collect(),
        }
    }
}

/// Reports leadership until it is dropped.
pub struct Leading<'a>(&'a Metrics);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.0.leader.set(0);
        *self.0.latest.0.lock() = None;
    }
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let (leader, actions, latest) =
            (Gauge::default(), Family::default(), Arc::<LatestPass>::default());
        let passes = Histogram::new(exponential_buckets(0.001, 4.0, 8));
        registry.register(
            "ipkeeper_controller_leader",
            "1 while this replica leads",
            leader.clone(),
        );
        registry.register(
            "ipkeeper_controller_plan_seconds",
            "Time to plan one pass",
            passes.clone(),
        );
        registry.register(
            "ipkeeper_controller_actions",
            "Changes that the controller tried, handovers and fences among them",
            actions.clone(),
        );
        registry.register_collector(Box::new(Arc::clone(&latest)));
        Self { leader, passes, actions, latest }
    }

    pub fn lead(&self) -> Leading<'_> {
        self.leader.set(1);
        Leading(self)
    }

    pub fn count(&self, action: &Action, outcome: &Result<(), Error>) {
        let outcome = match outcome {
            Ok(()) => "done",
            Err(Error::Conflict) => "stale",
            Err(Error::Refused(_)) => "refused",
            Err(_) => "failed",
        };
        self.actions.get_or_create(&[("action", action.name()), ("outcome", outcome)]).inc();
    }

    pub fn observe(&self, ledger: &Ledger, plans: &[(Task, Plan)], took: Duration) {
        self.passes.observe(took.as_secs_f64());
        let mut latest = self.latest.0.lock();
        let summary = latest.get_or_insert_default();
        let (reserved, contested) = (ledger.idle_claims, ledger.contested_claims);
        let held = ledger.snapshot.claims.size() - reserved - contested;
        summary.claims = [("held", held), ("reserved", reserved), ("contested", contested)];
        for (task, plan) in plans {
            let blocked =
                plan.warnings.iter().filter(|(_, it)| it.reason == Reason::RolloutBlocked);
            let blocked = Some(blocked.count()).filter(|count| *count > 0);
            summary.rollouts_blocked.remove(task);
            summary.rollouts_blocked.extend(blocked.map(|count| (task.clone(), count)));
            summary.pools.remove(task);
            summary.pools.extend(plan.pools.iter().map(|it| (task.clone(), PoolFigures::of(it))));
        }
    }
}

impl Collector for LatestPass {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let latest = self.0.lock();
        let Some(PassSummary { claims, rollouts_blocked, pools }) = &*latest else { return Ok(()) };
        let mut series = encoder.encode_descriptor(
            "ipkeeper_claims",
            "Claims, by state.",
            None,
            MetricType::Gauge,
        )?;
        for (state, count) in claims {
            series.encode_family(&[("state", *state)])?.encode_gauge(&gauge(*count))?;
        }

        let help = "Workloads whose settings keep a rollout from finishing.";
        let mut series = encoder.encode_descriptor(
            "ipkeeper_rollouts_blocked",
            help,
            None,
            MetricType::Gauge,
        )?;
        series.encode_gauge(&gauge(rollouts_blocked.values().sum::<usize>()))?;

        let help = "A pool's addresses, by state.";
        let mut series =
            encoder.encode_descriptor("ipkeeper_pool_addresses", help, None, MetricType::Gauge)?;
        for PoolFigures { pool, counts, .. } in pools.values() {
            for (state, count) in ["held", "reserved", "free"].into_iter().zip(counts) {
                series.encode_family(&labels(pool, ("state", state)))?.encode_gauge(count)?;
            }
        }

        let help = "1 while a pool has the condition.";
        let mut series =
            encoder.encode_descriptor("ipkeeper_pool_condition", help, None, MetricType::Gauge)?;
        for PoolFigures { pool, conditions, .. } in pools.values() {
            for condition in conditions {
                let labels = labels(pool, ("condition", condition));
                series.encode_family(&labels)?.encode_gauge(&1_i64)?;
            }
        }
        Ok(())
    }
}

fn labels<'a>(pool: &'a PoolRef, last: (&'a str, &'a str)) -> [(&'a str, &'a str); 4] {
    let (kind, namespace, name) = match pool {
        PoolRef::StaticIp { namespace, name } => ("StaticIP", namespace.as_str(), name.as_str()),
        PoolRef::Subnet(name) => ("IPSubnet", "", name.as_str()),
        PoolRef::Requested => Default::default(),
    };
    // The label `namespace` is taken: Prometheus sets it to the namespace of the scraped pod.
    [("kind", kind), ("pool_namespace", namespace), ("pool", name), last]
}

/// Saturates, because an IPv6 pool can have more addresses than a gauge can hold.
fn gauge(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
