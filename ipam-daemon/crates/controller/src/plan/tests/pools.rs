use ipkeeper_api::PoolStatus;
use ipkeeper_model::PoolRef;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::fixture::{Fixture, annotations};
use crate::{action::Action, plan::pools::IN_USE_FINALIZER};

/// The patch and the status that are planned for a pool, or `None` if it is left alone.
fn update(cluster: &Fixture, name: &str) -> Option<(Value, Option<PoolStatus>)> {
    cluster.plan().actions.into_iter().find_map(|action| match action {
        Action::UpdatePool { pool, patch, status } if pool.name_any() == name => {
            Some((patch.unwrap_or_default(), status.map(|status| *status)))
        }
        _ => None,
    })
}

fn conditions(cluster: &Fixture, name: &str) -> Vec<String> {
    let conditions = update(cluster, name).unwrap().1.unwrap().conditions.into_iter();
    conditions
        .filter(|it| it.status == "True")
        .map(|it| format!("{} {}", it.kind, it.reason))
        .collect()
}

fn in_use() -> Fixture {
    let mut cluster = Fixture::new();
    cluster.deployment(&[("ip_pool", " 10.0.0.1/24 ;10.0.0.2/24,"), ("gateway", "10.0.0.254")]);
    cluster.replica("pod", 1, Some(1));
    cluster.generate_pools();
    cluster
}

#[test]
fn a_generated_pool_follows_its_workload_and_then_needs_no_writes() {
    let mut cluster = in_use();
    let pool = cluster.pool("deploy-web").clone();
    assert_eq!([&pool.spec.ip_pool, &pool.spec.gateway], ["10.0.0.1/24,10.0.0.2/24", "10.0.0.254"]);
    assert_eq!(pool.owner_references()[0].uid, "web");
    assert_eq!(cluster.0.pools.size(), 1);

    let (patch, status) = update(&cluster, "deploy-web").unwrap();
    assert_eq!(
        patch,
        json!({"metadata": {"finalizers": [IN_USE_FINALIZER]}, "spec": {"ratio": "1/2"}})
    );
    assert_eq!(status.as_ref().unwrap().free.as_deref(), Some("10.0.0.2"));
    let pool = cluster.pool("deploy-web");
    pool.finalizers_mut().push(IN_USE_FINALIZER.into());
    (pool.spec.ratio, pool.status) = ("1/2".into(), status);
    cluster.0.now = cluster.ago(-3600);
    assert!(cluster.plan().actions.iter().all(|action| action.name() != "pool"));
}

#[test]
fn a_typo_leaves_the_list_and_marks_the_pool() {
    let mut cluster = in_use();
    cluster.web().facts.annotations = annotations(&[("ip_pool", "10.0.0.9-10.0.0.1")]);
    assert!(update(&cluster, "deploy-web").unwrap().0["spec"]["ipPool"].is_null());
    assert_eq!(conditions(&cluster, "deploy-web"), ["Invalid InvalidRequest"]);
}

#[test]
fn a_deleted_pool_waits_for_its_holders_unless_its_workload_is_back() {
    let mut cluster = in_use();
    cluster.pool("deploy-web").finalizers_mut().extend(["theirs".into(), IN_USE_FINALIZER.into()]);
    cluster.delete_pool("deploy-web");
    let finalizers = |cluster: &Fixture| {
        update(cluster, "deploy-web").unwrap().0["metadata"]["finalizers"].take()
    };
    assert_eq!(finalizers(&cluster), json!(["theirs"]));
    cluster.0.workloads.clear();
    assert_eq!(finalizers(&cluster), Value::Null);
    cluster.finish("pod");
    assert_eq!(finalizers(&cluster), json!(["theirs"]));
}

#[test]
fn a_hand_written_pool_is_never_overwritten() {
    let mut cluster = Fixture::new();
    cluster.deployment(&[("ip_pool", "10.0.0.1/24")]);
    cluster.hand_written("deploy-web", "10.0.0.9/24");
    assert_eq!(update(&cluster, "deploy-web").unwrap().0, Value::Null);
    assert_eq!(cluster.warnings(), ["PoolNameTaken"]);
}

#[test]
fn conditions_explain_a_pool() {
    let mut cluster = in_use();
    for (list, expected) in [
        ("10.0.1.0/24", &[][..]),
        ("10.0.0.2-10.0.0.3", &["Overlapping SharedAddresses"]),
        ("10.0.0.1", &["Overlapping SharedAddresses", "Exhausted NoFreeAddress"]),
        ("10.0.0.200-10.0.0.201", &["Invalid AddressForbidden"]),
        ("224.0.0.1", &["Invalid AddressForbidden"]),
        ("10.0.0.05", &["Invalid InvalidRequest"]),
    ] {
        cluster.hand_written("mine", list);
        assert_eq!(conditions(&cluster, "mine"), expected, "{list}");
    }
}

#[test]
fn an_ip_subnet_offers_nothing_that_a_pool_lists() {
    let mut cluster = in_use();
    cluster.subnet("lan", "10.0.0.0/29");
    let report = cluster.plan().pools.into_iter().find(|it| matches!(it.pool, PoolRef::Subnet(_)));
    assert_eq!(report.unwrap().usage.hint.to_string(), "10.0.0.3-10.0.0.6");
}

/// Applies the status that is planned for the subnet, and returns whether it could have waited.
fn write_subnet_status(cluster: &mut Fixture) -> bool {
    let planned = cluster.plan().actions.into_iter().find_map(|action| match action {
        Action::SubnetStatus { status, routine, .. } => Some((*status, routine.is_some())),
        _ => None,
    });
    let (status, may_wait) = planned.unwrap();
    cluster.subnet("lan", "10.0.0.0/23").status = Some(status);
    may_wait
}

#[test]
fn a_subnets_status_waits_only_while_it_leads_to_a_free_address() {
    let mut cluster = Fixture::new();
    cluster.subnet("lan", "10.0.0.0/23");
    write_subnet_status(&mut cluster);
    // That leaves twice as many ranges as a status can list.
    let even = (0..512).step_by(2).map(|it| format!("10.0.{}.{}", it / 256, it % 256));
    cluster.hand_written("even", &Vec::from_iter(even).join(","));
    assert!(!write_subnet_status(&mut cluster));
    let before = cluster.subnet("lan", "10.0.0.0/23").status.clone().unwrap();
    let mut shown = before.hint().unwrap();
    shown.add_all(&before.unlisted().unwrap());
    let first = shown.first().unwrap();
    for address in std::iter::successors(shown.next_after(first), |it| shown.next_after(*it)) {
        cluster.run(&address.to_string(), address);
    }
    assert!(write_subnet_status(&mut cluster));
    cluster.subnet("lan", "10.0.0.0/23").status = Some(before);
    cluster.run("last", first);
    assert!(!write_subnet_status(&mut cluster));
}
