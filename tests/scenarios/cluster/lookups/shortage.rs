//! Pools and limits that have run out cause no scan either, although their pods keep asking.

use ipkeeper_tests::audit::DAEMON;
use ipkeeper_tests::*;

use super::Stage;

const API_VERSION: &str = "ipkeeper.generals.space/v1";

#[test]
fn full_pools_small_subnets_and_reached_limits_are_read_by_name() {
    let stage = Stage::start("shortage");
    let [shop, other, team] = ["shop", "other", "team"].map(|it| stage.cluster.namespace(it));
    for (namespace, list) in
        [(&shop, "10.200.9.1-10.200.9.40"), (&other, "10.200.10.1-10.200.10.5")]
    {
        namespace.apply(json!({"apiVersion": API_VERSION, "kind": "StaticIP",
            "metadata": {"name": "kept"}, "spec": {"ipPool": list, "release": "pod"}}));
    }
    let subnets = [
        ("small", json!({"cidr": "10.200.10.0/29"})),
        ("limited", json!({"cidr": "10.200.11.0/24", "namespaceLimit": 3})),
        // So high a limit spreads the index of each namespace over five parts.
        ("wide", json!({"cidr": "10.200.0.0/19", "namespaceLimit": 10_000})),
    ];
    let limits = || {
        let index = stage.cluster.objects("IPIndex").get("cluster").unwrap();
        index["spec"]["cluster"]["limitsListed"].clone()
    };
    for (name, spec) in subnets {
        let before = limits();
        stage.cluster.apply(json!({"apiVersion": API_VERSION, "kind": "IPSubnet",
            "metadata": {"name": name}, "spec": spec}));
        eventually("the controller to have seen the subnet", || {
            stage.cluster.objects("IPSubnet").get(name).unwrap()["status"]["unlisted"].is_string()
                && (spec["namespaceLimit"].is_null() || limits() != before)
        });
    }

    let mark = stage.audit.mark();
    std::thread::scope(|scope| {
        scope.spawn(|| a_full_pool_serves_again_once_a_pod_leaves(&stage, &shop));
        scope.spawn(|| a_small_subnet_leaves_another_namespaces_list_alone(&stage, &shop));
        a_burst_stops_at_the_limit_and_goes_on_once_a_pod_leaves(&stage, &team);
    });
    let mut scans = mark.requests(DAEMON);
    scans.retain(|it| it.is_scan() && !it.uri.contains("/namespaces/"));
    // A network with a range looks once for the pods of an earlier plugin.
    assert!(matches!(&scans[..], [only] if only.resource == "pods"), "{scans:#?}");
}

/// The addresses that the namespace's pods hold in one /24.
fn held(stage: &Stage, namespace: &Namespace, prefix: &str) -> Vec<Value> {
    let claims = stage.cluster.objects("IPClaim").list().into_iter();
    let specs = claims.map(|mut claim| claim["spec"].take());
    Vec::from_iter(specs.filter(|it| {
        it["owner"]["namespace"] == namespace.name
            && it["address"].as_str().unwrap().starts_with(prefix)
            && !it["holder"].is_null()
    }))
}

fn a_full_pool_serves_again_once_a_pod_leaves(stage: &Stage, shop: &Namespace) {
    shop.apply(Workload::deployment("web").on_node("node1").annotate("pool", "kept").replicas(39));
    eventually("all but one address to be held", || held(stage, shop, "10.200.9.").len() == 39);

    // No status speaks for the range of a network.
    let pod = shop.apply(Workload::pod("last").on_node("node2"));
    let mut last = stage.attachment(&pod).env("CNI_IFNAME", "net1");
    last.config = json!({"cniVersion": "1.0.0", "name": "storage", "type": "macvlan", "master": "eth0",
        "ipam": {"type": "ipkeeper", "range": "10.200.9.0/24", "range_end": "10.200.9.40"}});
    let address = last.add().remove(0);

    let late = shop.apply(Workload::pod("late").on_node("node2").annotate("pool", "kept"));
    let late = stage.attachment(&late);
    let refusal = late.call("ADD").unwrap_err().to_string();
    assert!(refusal.contains("PoolExhausted"), "{refusal}");
    last.del();
    shop.objects("Pod").force_delete("last");
    let host = |address: &str| address.split('/').next().unwrap().to_owned();
    assert_eq!(host(&late.add()[0]), host(&address));
}

fn a_small_subnet_leaves_another_namespaces_list_alone(stage: &Stage, shop: &Namespace) {
    let pod = |name| {
        stage.attachment(
            &shop.apply(Workload::pod(name).on_node("node1").annotate("subnet", "small")),
        )
    };
    assert_eq!(pod("first").add(), ["10.200.10.6/16"]);
    let refusal = pod("second").call("ADD").unwrap_err().to_string();
    assert!(refusal.contains("StaticIPs of other namespaces"), "{refusal}");
}

fn a_burst_stops_at_the_limit_and_goes_on_once_a_pod_leaves(stage: &Stage, team: &Namespace) {
    let pods = Vec::from_iter((0..8).map(|index| {
        let pod = Workload::pod(&format!("burst-{index}")).on_node(["node1", "node2"][index % 2]);
        pod.annotate("subnet", "limited").annotate("release", "pod")
    }));
    let outcomes = std::thread::scope(|scope| {
        let starts = pods.into_iter().map(|pod| {
            scope.spawn(|| {
                let pod = team.apply(pod);
                let attachment = stage.attachment(&pod);
                (attachment.call("ADD").err(), pod, attachment)
            })
        });
        Vec::from_iter(Vec::from_iter(starts).into_iter().map(|it| it.join().unwrap()))
    });
    let (started, refused): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(|it| it.0.is_none());
    assert_eq!((started.len(), held(stage, team, "10.200.11.").len()), (3, 3));
    for (refusal, ..) in &refused {
        assert!(json!(refusal).to_string().contains("NamespaceLimitReached"), "{refusal:?}");
    }
    let leave = |(_, pod, attachment): &(_, Value, Cni)| {
        attachment.del();
        team.objects("Pod").force_delete(pod["metadata"]["name"].as_str().unwrap());
    };
    refused[1..].iter().chain(&started[..1]).for_each(leave);
    assert!(refused[0].2.add()[0].starts_with("10.200.11."));
}
