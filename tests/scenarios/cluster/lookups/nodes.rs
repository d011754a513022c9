//! A daemon learns of other nodes from IPNodes, and in a large cluster of its claims by name.

use ipkeeper_tests::*;

use super::Stage;

const LARGE: usize = 250;

#[test]
fn a_daemon_watches_neither_other_nodes_nor_in_a_large_cluster_other_claims() {
    let stage = Stage::start("relay");
    let (cluster, shop) = (&stage.cluster, stage.cluster.namespace("shop"));
    routes_follow_the_nodes(&stage);

    stage.await_wide_watches("ipclaims", 4);
    for number in 2..LARGE {
        cluster.objects("Node").create(&json!({"metadata": {"name": format!("far-{number}")}}));
    }
    stage.await_wide_watches("ipclaims", 0);
    let start = |name: &str, node, address| {
        let pod = Workload::pod(name).on_node(node).annotate("ip_address", address);
        let attachment = stage.attachment(&shop.apply(pod.annotate("release", "never")));
        attachment.add();
        attachment
    };
    let (db, claims) = (start("db", "node1", "10.200.8.1/16"), cluster.objects("IPClaim"));
    let lose_claim = || {
        let uid = &claims.patch("10.200.8.1", &json!({"metadata": {"finalizers": null}}))["metadata"]
            ["uid"];
        claims.delete("10.200.8.1");
        eventually("the claim to be written back", || {
            claims.get("10.200.8.1").is_some_and(|claim| claim["metadata"]["uid"] != *uid)
        });
    };
    lose_claim();
    db.del();
    shop.objects("Pod").force_delete("db");
    start("db", "node2", "10.200.8.1/16");

    start("far", "node2", "10.77.0.1");
    await_route(&stage, "10.77.0.1", true);
    stage.await_wide_watches("ipclaims", 2);

    // With no leader, the daemons watch for themselves again.
    stage.controller.kill();
    let long_ago = json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}});
    cluster.api().objects("Lease", Some("kube-system")).patch("ipkeeper-controller", &long_ago);
    stage.await_wide_watches("ipclaims", 4);
    lose_claim();
}

#[track_caller]
fn await_route(stage: &Stage, destination: &str, is_there: bool) {
    eventually(&format!("a route to {destination}: {is_there}"), || {
        let routes = stage.cluster.machine("node1").run("ip route show table all");
        if routes.contains(&format!("{destination} via")) == is_there {
            Ok(())
        } else {
            Err(routes)
        }
    });
}

/// node3 has no daemon of this release.
fn routes_follow_the_nodes(stage: &Stage) {
    let (cluster, ip_nodes) = (&stage.cluster, stage.cluster.objects("IPNode"));
    cluster.register_node("node3");
    await_route(stage, "10.244.3.0/24", true);
    assert_eq!(ip_nodes.get("node3").unwrap()["spec"]["standIn"], "Ready");
    ip_nodes.patch("node3", &json!({"spec": {"podCIDRs": ["10.244.99.0/24"]}}));
    eventually("the IPNode to be corrected", || {
        ip_nodes.get("node3").unwrap()["spec"]["podCIDRs"] == json!(["10.244.3.0/24"])
    });

    // A claim there shows a daemon that keeps no index.
    let claim = json!({
        "apiVersion": "ipkeeper.generals.space/v1", "kind": "IPClaim", "metadata": {"name": "10.200.9.1"},
        "spec": {
            "address": "10.200.9.1", "pool": "requested", "release": "never",
            "owner": {"namespace": "default", "kind": "Pod", "name": "old"},
            "holder": {"node": "node3", "podUid": "old", "bootId": "1"},
        },
    });
    cluster.objects("IPClaim").create(&claim);
    stage.await_fact("claimsListed", false);
    throughout(std::time::Duration::from_secs(2), "claims are found by label", || {
        cluster.objects("IPIndex").get("cluster").unwrap()["spec"]["cluster"]["claimsListed"]
            == false
    });
    cluster.objects("IPClaim").delete("10.200.9.1");
    stage.await_fact("claimsListed", true);

    cluster.objects("Node").delete("node3");
    await_route(stage, "10.244.3.0/24", false);
}
