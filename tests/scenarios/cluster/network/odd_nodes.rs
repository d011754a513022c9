//! Nodes that the default install cannot serve in full.

use ipkeeper_tests::*;

#[test]
fn a_missing_pod_cidr_and_a_node_on_another_link_are_named() {
    let options = Cluster::options("odd-nodes").bare(1);
    let cluster = options.set("LAB_CONTROLLER_MANAGER_ARGS", "--allocate-node-cidrs=false").start();
    for (name, address, spec) in [
        ("node1", "10.200.0.11", json!({})),
        ("far", "10.201.0.2", json!({"podCIDR": "10.244.9.0/24"})),
    ] {
        let status = json!({"addresses": [{"type": "InternalIP", "address": address}]});
        let node = json!({"metadata": {"name": name}, "spec": spec, "status": status});
        cluster.objects("Node").create(&node);
    }
    let _daemon = cluster.node_daemon("node1", &["--add-wait", "10s"]);
    let (namespace, address) = (cluster.namespace("odd"), cluster.block().v4(1));
    let attachment = |workload: Workload| {
        let pod = namespace.apply(workload.on_node("node1"));
        let config = json!({"cniVersion": "1.1.0", "name": "ipkeeper", "type": "ipkeeper"});
        Cni::new(&cluster.machine("node1").container(), config).for_pod(&pod)
    };
    let fixed = attachment(Workload::pod("fixed").annotate("ip_address", &address));
    eventually("the fixed address", || fixed.call("ADD"));
    assert!(cluster.machine("outside").ping(&address));
    let error = attachment(Workload::pod("plain")).call("ADD").unwrap_err();
    assert!(error["msg"].as_str().unwrap().starts_with("NoPodCidr"), "{error}");
    let report = eventually("the report", || {
        cluster.events().into_iter().find(|event| event.reason == "NodeOffLink")
    });
    assert!(report.message.contains("10.201.0.2"), "{report:?}");
}
