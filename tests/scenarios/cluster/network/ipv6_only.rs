//! A cluster with no IPv4 at all.

use ipkeeper_tests::*;

use super::{assert_direct, reach};

#[test]
fn pods_work_and_a_fixed_address_moves() {
    let cluster = Cluster::options("ipv6").ipv6_only().start();
    let namespace = cluster.namespace("ipv6");
    let (address, outside) = (cluster.block().v6(1), cluster.machine("outside"));
    let web = |node| {
        Workload::deployment("web").annotate("ip_pool", &format!("{address}/64")).on_node(node)
    };
    namespace.apply(web("node1"));
    for node in ["node1", "node2"] {
        namespace.apply(Workload::pod(node).on_node(node));
    }
    let [fixed, plain, far] = ["web", "node1", "node2"].map(|app| namespace.ready_pod(app));
    assert_eq!(fixed.ips, [address.as_str()]);
    assert_direct(&cluster, &plain, &far);
    assert_direct(&cluster, &fixed, &far);
    assert_eq!(reach(&outside, &address, PORT).name, fixed.name);
    let _server = outside.serve();
    assert_eq!(reach(&cluster.inside(&plain), "fd00:201::2", PORT).client, "fd00:200::11");

    namespace.apply(web("node2"));
    let moved = eventually("the pod to move", || {
        namespace.pods("web").into_iter().find(|pod| pod.node == "node2" && pod.ready)
    });
    assert_eq!(reach(&outside, &address, PORT).name, moved.name);
    assert_eq!(reach(&cluster.inside(&moved), "fd00:201::2", PORT).client, address);
}
