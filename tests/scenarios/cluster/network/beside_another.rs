//! Added to a running cluster that has a pod network already.

use ipkeeper_tests::*;

use super::{assert_direct, reach};

#[test]
fn fixed_addresses_join_a_running_network_and_leave_its_pods_to_it() {
    let options = Cluster::options("delegate").set("LAB_OTHER_CNI", "node1 node2");
    let cluster = options.install(Install::Nothing).start();
    let (namespace, block) = (cluster.namespace("delegate"), cluster.block());
    let fixed_pod = |name, host| {
        Workload::pod(name)
            .annotate("ip_address", &format!("{}/16", block.v4(host)))
            .on_node("node1")
    };
    namespace.apply(fixed_pod("early", 1));
    let early = namespace.ready_pod("early");
    let traffic =
        Traffic::start(&cluster.machine("outside"), &cluster.inside(&early), &early.ips[0]);

    cluster.install_manifest();
    let nodes = ["node1", "node2"].map(|node| cluster.machine(node));
    namespace.apply(fixed_pod("fixed", 2));
    namespace.apply(Workload::pod("plain").on_node("node2"));
    let [fixed, plain] = ["fixed", "plain"].map(|app| namespace.ready_pod(app));
    assert_eq!(fixed.ips, [block.v4(2)]);
    assert_eq!(reach(&cluster.machine("outside"), &block.v4(2), PORT).name, "fixed");
    for other in [&early, &plain] {
        assert_direct(&cluster, &fixed, other);
        assert_direct(&cluster, other, &fixed);
    }
    for node in &nodes {
        assert!(!node.run("ip route show proto 105").contains("10.244."));
        assert!(!node.run("nft list ruleset").contains("chain masq {"));
    }
    assert!(namespace.await_event("early", "AddressNotApplied").warning);
    traffic.assert_lossless();

    for (pod, node) in [&early, &plain].into_iter().zip(&nodes) {
        let lease = node.path(format!("/var/lib/cni/networks/other/{}", pod.ips[0]));
        assert!(lease.exists());
        namespace.objects("Pod").delete(&pod.name);
        eventually("the other plugin to get its DEL", || !lease.exists());
    }
}
