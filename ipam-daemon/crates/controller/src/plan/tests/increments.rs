//! A leader that follows the changes must decide what a new one would, and do little for each.

use std::{collections::BTreeMap, time::Duration};

use ipkeeper_kube::key;
use ipkeeper_model::Kind;
use tokio::time::Instant;

use super::fixture::{Fixture, NAMESPACE, annotations, ip};
use crate::{index::Task, plan::Plan, planner::Planner};

/// The latest plan of each task that has anything to say.
struct Leader {
    planner: Planner,
    now: Instant,
    said: BTreeMap<Task, String>,
}

fn note(said: &mut BTreeMap<Task, String>, plans: Vec<(Task, Plan)>) {
    for (task, Plan { actions, warnings, pools, .. }) in plans {
        let warnings = Vec::from_iter(warnings.into_iter().map(|(_, warning)| warning));
        said.insert(task, format!("{actions:?}{warnings:?}{pools:?}"));
    }
    said.retain(|_, text| text != "[][][]");
}

impl Leader {
    fn new() -> Self {
        let now = Instant::now();
        Self { planner: Planner::new(Duration::from_secs(9999), now), now, said: BTreeMap::new() }
    }

    fn pass(&mut self, cluster: &Fixture, milliseconds_later: u64) -> Vec<Task> {
        self.now += Duration::from_millis(milliseconds_later);
        let delta = cluster.changes_since(&self.planner.ledger.snapshot);
        let plans = self.planner.pass(cluster.0.clone(), delta, self.now);
        let tasks = plans.iter().map(|(task, _)| task.clone()).collect();
        note(&mut self.said, plans);
        tasks
    }
}

fn change_something(cluster: &mut Fixture, random: &mut fastrand::Rng) {
    let (host, revision) = (random.u8(1..6), random.u64(1..3));
    let (pod, list) = (format!("pod-{host}"), format!("10.0.0.1-10.0.0.{host}/24"));
    match random.u8(0..14) {
        0 => _ = cluster.deployment(&[("ip_pool", &list)]),
        1 => _ = cluster.deployment(&[("pool", "shared")]),
        2 => _ = cluster.replica(&pod, revision, None),
        3 => _ = cluster.replica(&pod, revision, Some(host)),
        4 => cluster.finish(&pod),
        5 => cluster.pod(&pod).facts.controller = None,
        6 => {
            cluster.child(&pod, "Job", "nightly").facts.annotations =
                annotations(&[("ip_pool", &list)])
        }
        7 => _ = cluster.workload(Kind::Job, "nightly"),
        8 => cluster.workload(Kind::ReplicaSet, &format!("web-{revision}")).facts.controller = None,
        9 => _ = cluster.0.workloads.remove(&Kind::ALL[random.usize(..Kind::ALL.len())]),
        10 => _ = cluster.0.claims.remove_mut(&key("", &ip(host).to_string())),
        11 => _ = cluster.hand_written("shared", &list),
        12 => _ = cluster.subnet("lan", &format!("10.0.{}.0/24", host % 2)),
        _ => cluster.generate_pools(),
    }
}

#[test]
fn following_random_changes_gives_the_plans_of_a_new_leader() {
    for seed in 0..60 {
        let (mut cluster, mut leader) = (Fixture::new(), Leader::new());
        let mut random = fastrand::Rng::with_seed(seed);
        for step in 0..40 {
            (0..random.u8(1..4)).for_each(|_| change_something(&mut cluster, &mut random));
            leader.pass(&cluster, 50);
            leader.pass(&cluster, 1000);
            let mut expected = BTreeMap::new();
            note(&mut expected, cluster.plans());
            assert_eq!(leader.said, expected, "seed {seed}, step {step}");
        }
    }
}

#[test]
fn a_pod_event_plans_its_owner_and_its_pool_and_a_sweep_comes_by_the_rest() {
    let (mut cluster, mut leader) = (Fixture::new(), Leader::new());
    let pool = cluster.hand_written("shared", "10.1.0.0/16");
    for number in 0..3000_u16 {
        let (name, [high, low]) = (format!("p{number}"), number.to_be_bytes());
        cluster.pod(&name).facts.annotations = annotations(&[("pool", "shared")]);
        cluster.run(&name, [10, 1, high + 1, low].into()).pool = pool.clone();
    }
    leader.pass(&cluster, 0);
    leader.pass(&cluster, 200);
    assert_eq!(leader.pass(&cluster, 50), []);

    cluster.finish("p7");
    let unit = |name| Task::Unit(key(NAMESPACE, name));
    assert_eq!(leader.pass(&cluster, 50), [unit("pod-p7")]);
    assert!(leader.said[&unit("pod-p7")].contains("WorkloadDeleted"));
    assert_eq!(leader.pass(&cluster, 200), [unit("shared")]);

    let ticks = Vec::from_iter((0..8).map(|_| leader.pass(&cluster, 1000).len()));
    assert!(
        ticks.iter().all(|tasks| *tasks < 600) && ticks.iter().sum::<usize>() > 3000,
        "{ticks:?}"
    );
    assert_eq!(leader.pass(&cluster, 1000), []);
}
