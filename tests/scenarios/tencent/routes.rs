//! Pod CIDRs in the cluster route table.

use ipkeeper_tests::tencent::{Address, Fault};
use ipkeeper_tests::*;

use super::site::{Site, address, condition};

/// The arguments in tencent-cloud-controller-manager's manifest.
const OLD_FLAGS: &str = "--allocate-node-cidrs=true --cluster-cidr=10.244.0.0/16 --cluster-name=lab \
    --use-service-account-credentials --configure-cloud-routes=true --allow-untagged-cloud=true \
    --node-monitor-period=15s --route-reconciliation-period=15s -v=7";

fn routes(site: &Site) -> Vec<String> {
    site.cloud
        .world()
        .pod_routes()
        .iter()
        .map(|(destination, hop)| format!("{destination} {hop}"))
        .collect()
}

#[track_caller]
fn await_network(site: &Site, n: u8, reason: &str) -> String {
    eventually(&format!("{reason} on node{n}"), || {
        let found = condition(&site.node(n), "NetworkUnavailable");
        let status = if reason == "RouteCreated" { "False" } else { "True" };
        let reached = found["reason"] == reason && found["status"] == status;
        if reached { Ok(found["message"].to_string()) } else { Err(found) }
    })
}

#[test]
fn the_originals_routes_are_adopted_and_only_ours_are_ever_removed() {
    let site = Site::new();
    for n in [1, 2] {
        site.add_node(n);
    }
    site.cloud.edit(|world| {
        world.pod_routes().insert("10.244.1.0/24".into(), address(1));
        world.pod_routes().insert("10.244.99.0/24".into(), "10.200.0.99".into());
    });
    // The original routed to the node's name, which need not be its first address.
    let addresses = ["10.200.0.77", "10.200.0.11"]
        .map(|address| json!({"type": "InternalIP", "address": address}));
    site.cluster
        .objects("Node")
        .patch("node1/status", &json!({"status": {"addresses": addresses}}));
    site.cloud.edit(|world| {
        world
            .instance(&address(1))
            .secondary
            .push(Address { ip: "10.200.0.77".into(), description: String::new() });
    });
    let controller = site.spawn(OLD_FLAGS);
    for n in [1, 2] {
        await_network(&site, n, "RouteCreated");
    }
    assert_eq!(
        routes(&site),
        ["10.244.1.0/24 10.200.0.11", "10.244.2.0/24 10.200.0.12", "10.244.99.0/24 10.200.0.99"]
    );
    assert_eq!(
        [site.cloud.count("CreateClusterRoute"), site.cloud.count("DeleteClusterRoute")],
        [1, 0]
    );
    eventually("the foreign route to be reported", || {
        controller.log().contains("10.244.99.0/24 via 10.200.0.99")
    });

    controller.kill();
    site.cluster.objects("Node").delete("node1");
    let _controller = site.spawn(OLD_FLAGS);
    eventually("the adopted route to go", || routes(&site).len() == 2);
    assert_eq!(routes(&site), ["10.244.2.0/24 10.200.0.12", "10.244.99.0/24 10.200.0.99"]);
}

#[test]
fn network_unavailable_follows_the_facts() {
    let site = Site::new();
    for n in [1, 2, 200] {
        site.add_node(n);
    }
    site.cloud
        .edit(|world| world.pod_routes().insert("10.244.2.0/24".into(), "10.200.0.99".into()));
    // Keys that predate ipkeeper may not be allowed to tag.
    site.cloud.inject("CreateTag", usize::MAX, Fault::Refuse("AuthFailure.UnauthorizedOperation"));
    let _controller = site.controller("--cluster-cidr=10.244.0.0/17");
    await_network(&site, 1, "RouteCreated");
    assert!(
        await_network(&site, 2, "NoRouteCreated")
            .contains("10.244.2.0/24 via 10.200.0.99 is in the way")
    );
    assert!(await_network(&site, 200, "NoRouteCreated").contains("outside --cluster-cidr"));
    assert_eq!(site.cloud.count("DeleteClusterRoute"), 0);

    site.cloud.inject("CreateClusterRoute", usize::MAX, Fault::Refuse("LimitExceeded"));
    site.cloud.edit(|world| world.pod_routes().clear());
    assert!(await_network(&site, 1, "NoRouteCreated").contains("quota"));
    site.await_warning("node1", "LimitExceeded");

    site.cloud.clear_faults();
    for n in [1, 2] {
        await_network(&site, n, "RouteCreated");
    }
    assert_eq!(routes(&site), ["10.244.1.0/24 10.200.0.11", "10.244.2.0/24 10.200.0.12"]);
}

#[test]
fn a_route_made_just_before_a_crash_is_still_ours() {
    let site = Site::new();
    site.add_node(1);
    site.cloud.inject("CreateClusterRoute", 1, Fault::Hang);
    let controller = site.controller("--controllers=route");
    eventually("the route", || routes(&site).len() == 1);
    controller.kill();

    site.cluster.objects("Node").delete("node1");
    site.add_node(2);
    site.cloud.inject("DeleteClusterRoute", 1, Fault::LoseReply);
    site.cloud.inject("CreateClusterRoute", 2, Fault::Refuse("RequestLimitExceeded"));
    site.cloud.inject("CreateClusterRoute", 1, Fault::LoseReply);
    let _controller = site.controller("--controllers=route");
    await_network(&site, 2, "RouteCreated");
    assert_eq!(routes(&site), ["10.244.2.0/24 10.200.0.12"]);
    // A throttled write is sent again, and one whose reply was lost is not.
    assert_eq!(
        [site.cloud.count("CreateClusterRoute"), site.cloud.count("DeleteClusterRoute")],
        [4, 1]
    );
}
