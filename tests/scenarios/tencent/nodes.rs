//! Nodes follow their instances.

use std::time::Duration;

use ipkeeper_tests::tencent::{Fault, REGION, ZONE};
use ipkeeper_tests::*;

use super::site::{Site, UNINITIALIZED, address, condition, has_taint};

const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";

#[test]
fn a_node_is_found_by_its_address_in_our_vpc_and_described() {
    let site = Site::new();
    let instance = site.cloud.edit(|world| {
        world.add_instance(&address(1)).vpc = "vpc-other001";
        let ours = world.add_instance(&address(1));
        ours.public = Some("203.0.113.7".into());
        ours.clone()
    });
    site.register_node(1);
    site.register_node(2);
    let _controller = site.controller("");

    eventually("node1 to be initialized", || !has_taint(&site.node(1), UNINITIALIZED));
    let node = site.node(1);
    assert_eq!(node["spec"]["providerID"], instance.provider_id());
    let labels = &node["metadata"]["labels"];
    assert_eq!(labels["node.kubernetes.io/instance-type"], "S5.MEDIUM4");
    assert_eq!(
        [&labels["topology.kubernetes.io/zone"], &labels["topology.kubernetes.io/region"]],
        [ZONE, REGION]
    );
    let addresses = json!([
        {"type": "InternalIP", "address": address(1)},
        {"type": "ExternalIP", "address": "203.0.113.7"},
        {"type": "Hostname", "address": "node1"},
    ]);
    assert_eq!(node["status"]["addresses"], addresses);

    site.await_warning("node2", "no instance in vpc-lab00001 has the address 10.200.0.12");
    assert!(has_taint(&site.node(2), UNINITIALIZED));

    site.hold("10.200.5.5", 1);
    assert_eq!(site.delivery_error("10.200.5.5"), None);
    site.cloud.edit(|world| world.instance(&address(1)).public = None);
    eventually("the public address to go, and no pod's to come", || {
        site.node(1)["status"]["addresses"] == json!([addresses[0], addresses[2]])
    });
}

fn renew_lease(site: &Site, n: u8) {
    let renewed = format!("2020-01-01T00:00:00.{:06}Z", fastrand::u32(..1_000_000));
    site.cluster.apply(json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": format!("node{n}"), "namespace": "kube-node-lease"},
        "spec": {"leaseDurationSeconds": 16, "renewTime": renewed},
    }));
}

#[test]
fn a_stopped_instance_is_tainted_and_fenced_and_a_rebooting_one_is_not() {
    let site = Site::new();
    for (n, ip) in [(1, "10.200.5.1"), (2, "10.200.5.2")] {
        site.add_node(n);
        site.hold(ip, n);
    }
    let _controller = site.controller("");
    // The third Node names an old instance, and runs on a machine with another address.
    site.add_node(3);
    site.hold("10.200.5.3", 3);
    renew_lease(&site, 1);
    site.cloud.edit(|world| {
        world.instance(&address(1)).state = "STOPPED";
        world.instance(&address(2)).state = "REBOOTING";
        world.instance(&address(3)).state = "STOPPED";
        world.instance(&address(3)).primary = address(33);
    });
    site.set_ready(3, "Unknown");

    eventually("the doubt about a node that reports", || {
        renew_lease(&site, 1);
        site.cluster.events().iter().any(|event| event.message.contains("its kubelet reports"))
    });
    assert_eq!(site.claim("10.200.5.1")["spec"]["holder"]["node"], "node1");
    site.await_warning("node3", "has none of the node's addresses");
    eventually("the fence", || site.claim("10.200.5.1")["spec"]["holder"].is_null());
    assert!(has_taint(&site.node(1), SHUTDOWN));
    assert_eq!(condition(&site.node(1), "Ready")["status"], "False");
    site.await_more("DescribeInstances", 2);
    assert!(!has_taint(&site.node(2), SHUTDOWN));
    assert_eq!(site.claim("10.200.5.2")["spec"]["holder"]["node"], "node2");
    assert_eq!(site.claim("10.200.5.3")["spec"]["holder"]["node"], "node3");

    site.cloud.edit(|world| world.instance(&address(1)).state = "RUNNING");
    eventually("the taint to go", || !has_taint(&site.node(1), SHUTDOWN));
}

#[test]
fn only_an_instance_that_is_shown_to_be_gone_costs_its_node() {
    let site = Site::new();
    for n in [1, 2] {
        site.add_node(n);
    }
    site.set_ready(2, "Unknown");
    site.hold("10.200.5.2", 2);
    let _controller = site.controller("--controllers=cloud-node-lifecycle");

    for fault in [Fault::Empty, Fault::Truncate, Fault::Omit, Fault::Refuse("InternalServerError")]
    {
        for action in ["DescribeInstances", "DescribeInstancesStatus"] {
            site.cloud.inject(action, usize::MAX, fault);
        }
        site.await_more("DescribeInstances", 4);
        assert!(!site.node(2).is_null(), "{fault:?} deleted the node");
        assert_eq!(site.claim("10.200.5.2")["spec"]["holder"]["node"], "node2", "{fault:?}");
        site.cloud.clear_faults();
    }

    // To keys that are limited by tag, an instance that lost its tag looks just the same.
    site.cloud.inject(
        "DescribeNetworkInterfaces",
        usize::MAX,
        Fault::Refuse("UnauthorizedOperation"),
    );
    site.cloud.edit(|world| world.instance(&address(2)).is_hidden = true);
    site.await_warning("node2", "allow vpc:DescribeNetworkInterfaces");
    assert_eq!(site.claim("10.200.5.2")["spec"]["holder"]["node"], "node2");
    site.cloud.clear_faults();
    site.await_more("DescribeNetworkInterfaces", 4);
    assert!(!site.node(2).is_null(), "an instance that still has its NIC counted as gone");

    // The cloud may also refuse a list of IDs that has an unknown one.
    site.cloud.inject("DescribeInstancesStatus", 1, Fault::Refuse("InvalidInstanceId.NotFound"));
    site.cloud.edit(|world| world.instances.pop());
    eventually("node2 to be deleted", || site.node(2).is_null());
    assert!(site.claim("10.200.5.2")["spec"]["holder"].is_null());
    assert!(!site.node(1).is_null());
}

#[test]
fn many_nodes_are_looked_up_in_batches_and_routed_within_the_rate_limit() {
    const NODES: u8 = 105;
    let site = Site::new();
    for n in 1..=NODES {
        site.add_node(n);
    }
    let _controller = site.controller("");
    eventually("every route", || site.cloud.world().pod_routes().len() == usize::from(NODES));

    let calls = site.cloud.calls();
    let of = |action: &'static str| calls.iter().filter(move |call| call.action == action);
    let batches: Vec<_> = of("DescribeInstances")
        .map(|call| call.request["InstanceIds"].as_array().unwrap().len())
        .collect();
    assert_eq!(batches[..2], [100, 5]);
    // Between whole passes, the nodes that have just changed share a call.
    assert!(batches.iter().all(|&size| size <= 100), "{batches:?}");
    assert!(batches.len() < usize::from(NODES), "{batches:?}");
    let times: Vec<_> = of("CreateClusterRoute").map(|call| call.at).collect();
    assert!(
        times[times.len() - 1] - times[0] >= Duration::from_secs(5),
        "over 20 requests a second"
    );
}
