//! A new leader that finds a great deal of one namespace's making.

use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ipkeeper_tests::*;
use parking_lot::Mutex;

use super::site::{for_many, load, ours, peak_descriptors};
use crate::faults::rig::{await_idle, bare_cluster, set_out_of_service};

const PATIENCE: Duration = Duration::from_secs(600);

/// The tests take turns, because each starts the only controller.
static CLUSTER: LazyLock<Mutex<Cluster>> = LazyLock::new(|| Mutex::new(bare_cluster("leader", 0)));

/// No two addresses touch, and the lists are interleaved, so that nothing joins into a range.
fn long_list(number: usize, length: u32) -> Value {
    let first = u32::from(Ipv4Addr::new(10, 128, 0, 2)) + 2 * u32::try_from(number).unwrap();
    let items: Vec<_> =
        (0..length).map(|it| format!("{}/10", Ipv4Addr::from(first + 600 * it))).collect();
    ours("StaticIP", &format!("long{number}"), json!({"ipPool": items.join(",")}))
}

fn hold_on(cluster: &Cluster, node: &str, address: &str) {
    let holder = json!({"node": node, "bootId": "1", "podUid": "1", "podName": node});
    let owner = json!({"namespace": "default", "apiVersion": "v1", "kind": "Pod", "name": node});
    let spec = json!({"address": address, "owner": owner, "holder": holder, "pool": "requested", "release": "never"});
    let mut claim = ours("IPClaim", address, spec);
    claim["metadata"]["labels"] = json!({"ipkeeper.generals.space/node": node});
    cluster.apply(claim);
}

#[test]
fn long_lists_delay_no_fence_and_leave_the_leader_small() {
    const LISTS: usize = 300;
    let cluster = CLUSTER.lock();
    let namespace = cluster.namespace("long");
    cluster.apply(ours("IPSubnet", "wide", json!({"cidr": "10.128.0.0/10"})));
    for_many(LISTS, |number| drop(namespace.apply(long_list(number, 3000))));
    let holders = [1, 2, 3, 4, 5].map(|it| (format!("node{it}"), format!("10.200.9.{it}")));
    for (node, address) in &holders {
        cluster.register_node(node);
        hold_on(&cluster, node, address);
    }
    let controller = cluster.machine("control").spawn(&mut cluster.controller_command());
    let await_size = |number: usize, size: &str| {
        within(PATIENCE, "a pool's status", || {
            namespace.objects("StaticIP").get(&format!("long{number}")).unwrap()["status"]["size"]
                == size
        });
    };
    controller.await_ready("the Lease", || controller.log().contains("leading"));

    let mut times = Vec::new();
    for (number, (node, address)) in holders.iter().enumerate() {
        // The first fence comes while the leader parses all lists, and the others during later passes.
        if let Some(edited) = number.checked_sub(1) {
            await_size(edited, "2999");
        }
        namespace.apply(long_list(number, 2999));
        let started = Instant::now();
        set_out_of_service(&cluster, node, true);
        await_idle(&cluster, address);
        times.push(started.elapsed());
    }
    (0..LISTS).for_each(|it| await_size(it, if it < holders.len() { "2999" } else { "3000" }));
    let peak = controller.peak_megabytes();
    println!("fences took {times:.2?}, and the leader at most {peak:.0} MB, at {}", load());
    // A busy machine can delay any one fence. Waiting for a pass would delay them all.
    assert!(times.iter().any(|time| *time < Duration::from_secs(2)), "{times:?}");
    assert!(peak < 200.0, "{peak} MB");
    controller.terminate();
    namespace.objects("StaticIP").delete("");
    cluster.objects("IPSubnet").delete("wide");
}

#[test]
fn a_full_node_is_fenced_and_its_neighbour_is_not() {
    let cluster = CLUSTER.lock();
    let addresses = Vec::from_iter((1..=40).map(|it| format!("10.200.10.{it}")));
    cluster.register_node("node6");
    addresses.iter().for_each(|address| hold_on(&cluster, "node6", address));
    cluster.register_node("node7");
    hold_on(&cluster, "node7", "10.200.10.41");
    let controller = cluster.machine("control").spawn(&mut cluster.controller_command());
    set_out_of_service(&cluster, "node6", true);
    addresses.iter().for_each(|address| await_idle(&cluster, address));
    eventually("a line for each", || controller.log().matches("fenced").count() == addresses.len());
    let kept = cluster.objects("IPClaim").get("10.200.10.41").unwrap();
    assert_eq!(kept["spec"]["holder"]["node"], "node7");
    controller.terminate();
}

#[test]
fn a_new_leader_posts_1500_warnings_and_keeps_its_lease() {
    const WORKLOADS: usize = 1500;
    let cluster = CLUSTER.lock();
    let namespace = cluster.namespace("warned");
    for_many(WORKLOADS, |number| {
        let job = Workload::new("CronJob", &format!("job{number}")).annotate("pool", "missing");
        namespace.apply(job.merge(json!({"spec": {"suspend": true}})));
    });
    let controller = cluster.machine("control").spawn(&mut cluster.controller_command());
    let leases = cluster.api().objects("Lease", Some("kube-system"));
    let renewed = || leases.get("ipkeeper-controller").unwrap()["spec"]["renewTime"].take();
    let events = format!("/api/v1/namespaces/{}/events?limit=1", namespace.name);
    let peak = peak_descriptors(controller.pid(), || {
        within(PATIENCE, "every warning", || {
            let page = cluster.api().request("GET", &events, &Value::Null).unwrap();
            page["metadata"]["remainingItemCount"].as_u64() >= Some(WORKLOADS as u64 - 1)
        });
        let before = renewed();
        eventually("a renewal", || renewed() != before);
    });
    println!("{WORKLOADS} warnings took at most {peak} descriptors, at {}", load());
    assert!(peak < 100, "{peak} descriptors");
    assert!(namespace.events().iter().all(|event| event.reason == "PoolNotFound"));
    controller.terminate();
}
