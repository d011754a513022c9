//! The controller's Prometheus metrics. Only the leader reports on pools and claims.

use std::time::Duration;

use ipkeeper_model::PoolRef;
use ipkeeper_store::Error;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    action::Action,
    plan::{Plan, ROLLOUT_BLOCKED, Usage},
    snapshot::Snapshot,
};

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    leader: Gauge,
    passes: Histogram,
    actions: Family<[(&'static str, &'static str); 2], Counter>,
    claims: Family<[(&'static str, &'static str); 1], Gauge>,
    rollouts_blocked: Gauge,
    pool_addresses: Family<Labels, Gauge>,
    pool_conditions: Family<Labels, Gauge>,
}

/// Reports leadership until it is dropped.
pub struct Leading<'a>(&'a Metrics);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.0.leader.set(0);
        self.0.rollouts_blocked.set(0);
        self.0.claims.clear();
        self.0.forget_pools();
    }
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let metrics = Self {
            leader: Gauge::default(),
            passes: Histogram::new(exponential_buckets(0.001, 4.0, 8)),
            actions: Family::default(),
            claims: Family::default(),
            rollouts_blocked: Gauge::default(),
            pool_addresses: Family::default(),
            pool_conditions: Family::default(),
        };
        let registry = registry.sub_registry_with_prefix("ipkeeper");
        registry.register(
            "controller_leader",
            "1 while this replica leads",
            metrics.leader.clone(),
        );
        registry.register(
            "controller_plan_seconds",
            "Time to compare the whole state once",
            metrics.passes.clone(),
        );
        registry.register(
            "controller_actions",
            "Changes that the controller tried, handovers and fences among them",
            metrics.actions.clone(),
        );
        registry.register("claims", "Claims, by state", metrics.claims.clone());
        registry.register(
            "rollouts_blocked",
            "Workloads whose settings keep a rollout from finishing",
            metrics.rollouts_blocked.clone(),
        );
        registry.register(
            "pool_addresses",
            "A pool's addresses, by state",
            metrics.pool_addresses.clone(),
        );
        registry.register(
            "pool_condition",
            "1 while a pool has the condition",
            metrics.pool_conditions.clone(),
        );
        metrics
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

    pub fn observe(&self, snapshot: &Snapshot, plan: &Plan, took: Duration) {
        self.passes.observe(took.as_secs_f64());
        let claims = || snapshot.claims.values();
        let reserved = claims().filter(|claim| claim.is_idle()).count();
        let contested = claims().filter(|claim| !claim.rivals.is_empty()).count();
        let held = snapshot.claims.len() - reserved - contested;
        for (state, count) in [("held", held), ("reserved", reserved), ("contested", contested)] {
            self.claims.get_or_create(&[("state", state)]).set(gauge(count));
        }
        let blocked = plan.warnings.iter().filter(|(_, problem)| problem.reason == ROLLOUT_BLOCKED);
        self.rollouts_blocked.set(gauge(blocked.count()));
        self.forget_pools();
        plan.usage.iter().for_each(|usage| self.observe_pool(usage));
    }

    fn observe_pool(&self, usage: &Usage) {
        let (kind, namespace, name) = match &usage.pool {
            PoolRef::StaticIp { namespace, name } => ("StaticIP", namespace.as_str(), name),
            PoolRef::Subnet(name) => ("IPSubnet", "", name),
            PoolRef::Requested => return,
        };
        // Prometheus gives `namespace` to the pod that it scrapes.
        let labels = |last| {
            let labels = [("kind", kind), ("pool_namespace", namespace), ("pool", name), last];
            labels.map(|(key, value)| (key, value.to_owned())).into()
        };
        let (held, reserved, free) =
            (gauge(usage.held), gauge(usage.reserved), gauge(usage.free.count()));
        for (state, count) in [("held", held), ("reserved", reserved), ("free", free)] {
            self.pool_addresses.get_or_create(&labels(("state", state))).set(count);
        }
        for (condition, _) in usage.conditions().into_iter().filter(|(_, it)| it.is_some()) {
            self.pool_conditions.get_or_create(&labels(("condition", condition))).set(1);
        }
    }

    fn forget_pools(&self) {
        self.pool_addresses.clear();
        self.pool_conditions.clear();
    }
}

/// An IPv6 pool can outgrow a gauge.
fn gauge(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
