//! Operators' replicas, the children of a pod, and virtual machines.

use std::sync::Arc;

use ipkeeper_kube::key;
use ipkeeper_model::Reference;

use super::fixture::{Fixture, NAMESPACE, annotations, ip};
use crate::{action::Action, precondition::Precondition};

/// Runs a pod of the object `app`, which is of this kind.
fn run(cluster: &mut Fixture, (api_version, kind): (&str, &str), name: &str, host: u8) {
    let pod = &mut cluster.child(name, kind, "app").facts;
    api_version.clone_into(&mut pod.controller.as_mut().unwrap().api_version);
    pod.annotations = annotations(&[("ip_pool", "10.0.0.1-10.0.0.9/24")]);
    cluster.run(name, ip(host));
}

fn pool_owner(cluster: &mut Fixture, pool: &str) -> [String; 2] {
    cluster.generate_pools();
    let owner = cluster.pool(pool).metadata.owner_references.clone().unwrap().remove(0);
    [owner.kind, owner.uid]
}

fn database() -> Fixture {
    let mut cluster = Fixture::new();
    for (name, host) in [("pg-1", 1), ("pg-3", 3)] {
        run(&mut cluster, ("postgresql.cnpg.io/v1", "Cluster"), name, host);
    }
    cluster
}

#[test]
fn a_claim_stays_with_the_replica_that_holds_it() {
    database().check(&[
        ("both run", |_| {}, &[]),
        ("one has stopped", |it| it.finish("pg-1"), &[]),
        ("0.1.0 made the claim", |it| it.claim(1).owner.replica.clear(), &["amend 10.0.0.1"]),
        (
            "0.1.0 made the claim, and its pod is stopping",
            |it| {
                it.claim(1).owner.replica.clear();
                it.terminate("pg-1");
            },
            &["amend 10.0.0.1"],
        ),
        (
            "the identity has a typo",
            |it| drop(it.pod("pg-1").facts.annotations.insert("identity".into(), "name".into())),
            &[],
        ),
        (
            "the identity's label is missing",
            |it| drop(it.pod("pg-1").facts.annotations.insert("identity".into(), "label:a".into())),
            &[],
        ),
    ]);
    let mut cluster = database();
    cluster.claim(3).owner.replica = "pg-1".into();
    assert_eq!(cluster.amended().owner.replica, "pg-3");
}

#[test]
fn a_replicas_second_address_goes_back_to_its_workload() {
    let mut cluster = database();
    cluster.finish("pg-1");
    cluster.claim(1).owner.replica = "pg-3".into();
    let amended = cluster.amended();
    assert_eq!((amended.address, amended.owner.replica.as_str()), (ip(1), ""));

    // A pod that has not started may yet give way to the older reservation.
    cluster.pod("pg-3").facts.addresses.clear();
    assert_eq!(cluster.actions(), [""; 0]);
    cluster.finish("pg-3");
    assert_eq!(cluster.actions(), ["amend 10.0.0.3"]);
}

#[test]
fn the_addresses_of_a_pods_children_end_with_that_pod() {
    let mut cluster = Fixture::new();
    cluster.pod("app");
    for (name, host) in [("executor-1", 1), ("executor-2", 2)] {
        run(&mut cluster, ("v1", "Pod"), name, host);
    }
    assert_eq!(pool_owner(&mut cluster, "parentpod-app"), ["Pod", "app"]);
    cluster.finish("executor-2");
    assert_eq!(cluster.actions(), [""; 0]);
    cluster.delete_pool("parentpod-app");
    assert_eq!(cluster.actions(), ["free 10.0.0.2 WorkloadDeleted"]);
}

const INSTANCE_POOL: &str = "virtualmachineinstance-app";

fn virtual_machine() -> Fixture {
    let mut cluster = Fixture::new();
    run(&mut cluster, ("kubevirt.io/v1", "VirtualMachineInstance"), "launcher", 1);
    let machine =
        Reference { kind: "VirtualMachine".into(), uid: "machine".into(), ..Reference::default() };
    cluster.0.virtual_machines =
        Some([(key(NAMESPACE, "app"), Arc::new(machine))].into_iter().collect());
    cluster
}

#[test]
fn a_stopped_virtual_machine_keeps_its_address_while_it_exists() {
    let mut cluster = virtual_machine();
    assert_eq!(pool_owner(&mut cluster, INSTANCE_POOL), ["VirtualMachine", "machine"]);
    cluster.finish("launcher");
    cluster.check(&[
        ("it has stopped", |_| {}, &[]),
        ("its pool is deleted", |it| it.delete_pool(INSTANCE_POOL), &[]),
        ("machines cannot be listed", |it| it.0.virtual_machines = None, &[]),
        (
            "it is deleted",
            |it| it.0.virtual_machines = Some(Default::default()),
            &["free 10.0.0.1 WorkloadDeleted"],
        ),
    ]);

    cluster.0.virtual_machines = Some(Default::default());
    let absent = Precondition::VirtualMachineAbsent(key(NAMESPACE, "app"));
    let is_confirmed = |action: &Action| matches!(action, Action::Free { preconditions, .. } if preconditions.contains(&absent));
    assert!(cluster.plan().actions.iter().any(is_confirmed));
}

#[test]
fn a_virtual_machines_second_address_is_freed() {
    let mut cluster = virtual_machine();
    run(&mut cluster, ("kubevirt.io/v1", "VirtualMachineInstance"), "target", 2);
    cluster.finish("target");
    assert_eq!(cluster.actions(), ["free 10.0.0.2 SecondClaim"]);
}
