//! The shared cluster, whose two nodes differ in kube-proxy mode and in containerd version.

use std::fs;

use ipkeeper_tests::*;

use super::{assert_direct, reach};

const STATIC_PODS: &str = "/var/lib/kubelet/static-pods";
const NODES: [&str; 2] = ["node1", "node2"];

fn both_families(block: Block, host: u8) -> String {
    format!("{}/16,{}/64", block.v4(host), block.v6(host))
}

/// A pod with a fixed address in each family, on each node.
fn fixed_pods(namespace: &Namespace, block: Block) -> [Pod; 2] {
    for (host, node) in (1..).zip(NODES) {
        let pod = Workload::pod(&format!("fixed-{node}")).on_node(node);
        namespace.apply(pod.annotate("ip_address", &both_families(block, host)));
    }
    NODES.map(|node| namespace.ready_pod(&format!("fixed-{node}")))
}

#[test]
fn pods_see_each_other_unmasked_and_only_plain_ones_are_masqueraded_outside() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("families");
    for node in NODES {
        namespace.apply(Workload::pod(node).on_node(node));
    }
    let [fixed, far_fixed] = fixed_pods(&namespace, cluster.block());
    let [plain, far_plain] = NODES.map(|node| namespace.ready_pod(node));
    assert!(plain.ips.len() == 2 && fixed.ips.len() == 2);
    for (client, server) in
        [(&plain, &far_plain), (&plain, &fixed), (&fixed, &far_plain), (&fixed, &far_fixed)]
    {
        assert_direct(&cluster, client, server);
    }
    let _server = cluster.machine("outside").serve_on(8301);
    let seen_outside =
        |pod| ["10.201.0.2", "fd00:201::2"].map(|ip| reach(&cluster.inside(pod), ip, 8301).client);
    assert_eq!(seen_outside(&plain), cluster.node_addresses("node1"));
    assert_eq!(seen_outside(&fixed), *fixed.ips);
}

#[test]
fn a_fixed_source_survives_a_cluster_ip_and_a_local_node_port_answers() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("services");
    let pods = fixed_pods(&namespace, cluster.block());
    for (server, client) in [(&pods[0], &pods[1]), (&pods[1], &pods[0])] {
        namespace.service(&server.name, "NodePort");
        let local = json!({"spec": {"externalTrafficPolicy": "Local"}});
        let spec = &namespace.objects("Service").patch(&server.name, &local)["spec"];
        let node_port = spec["ports"][0]["nodePort"].as_u64().unwrap() as u16;
        let node_addresses = cluster.node_addresses(&server.node);
        for (family, outside) in ["10.201.0.2", "fd00:201::2"].into_iter().enumerate() {
            let cluster_ip = spec["clusterIPs"][family].as_str().unwrap();
            assert_eq!(reach(&cluster.inside(client), cluster_ip, 80).client, client.ips[family]);
            assert_eq!(reach(&cluster.inside(server), cluster_ip, 80).name, server.name);
            eventually("the NodePort to keep the client's address", || {
                reach(&cluster.machine("outside"), &node_addresses[family], node_port).client
                    == outside
            });
        }
    }
}

#[test]
fn host_ports_work_and_each_runtime_gets_its_newest_version() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("hostport");
    let ports = json!({"ports": [{"containerPort": PORT, "hostPort": 8302}]});
    for node in NODES {
        namespace.apply(Workload::pod(node).on_node(node).merge_container(ports.clone()));
    }
    for (node, version) in NODES.into_iter().zip(["1.0.0", "1.1.0"]) {
        let pod = namespace.ready_pod(node);
        for address in cluster.node_addresses(node) {
            assert_eq!(reach(&cluster.machine("outside"), &address, 8302).name, pod.name);
        }
        let cached = format!("cat $(grep -l {} /var/lib/cni/results/ipkeeper-*)", pod.uid);
        assert_eq!(cluster.machine(node).json(&cached)["result"]["cniVersion"], version);
    }
}

#[test]
fn a_static_pod_gets_the_address_that_its_file_asks_for() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("static");
    let address = cluster.block().v4(1);
    let mut pod =
        Value::from(Workload::pod("fixed").annotate("ip_address", &format!("{address}/16")));
    pod["metadata"]["namespace"] = namespace.name.as_str().into();
    let manifest = cluster.machine("node1").path(STATIC_PODS).join("fixed.json");
    fs::write(&manifest, pod.to_string()).unwrap();
    assert_eq!(reach(&cluster.machine("outside"), &address, PORT).name, "fixed-node1");
    fs::remove_file(manifest).unwrap();
    eventually("the address to be given up", || {
        let claim = cluster.objects("IPClaim").get(&address);
        claim.is_none_or(|claim| claim["spec"]["holder"].is_null())
    });
}

#[test]
fn a_second_interface_as_multus_adds_it_takes_from_its_own_pool() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("multus");
    let address = cluster.block().v4(1);
    namespace.apply(json!({"apiVersion": "ipkeeper.generals.space/v1", "kind": "StaticIP",
        "metadata": {"name": "storage"}, "spec": {"ipPool": format!("{address}/16")}}));
    namespace.apply(Workload::pod("db").on_node("node1"));
    let pod = namespace.ready_pod("db");
    let inside = cluster.inside(&pod);
    let config =
        json!({"cniVersion": "1.0.0", "name": "storage", "type": "ipkeeper", "pool": "storage"});
    let second = Cni::without_container(&cluster.machine("node1"), config)
        .env("CNI_CONTAINERID", &pod.uid)
        .env("CNI_NETNS", inside.netns().to_str().unwrap())
        .env("CNI_IFNAME", "net1")
        .for_pod(&pod.json);
    assert_eq!(second.add(), [format!("{address}/16")]);
    assert_eq!(inside.json("ip -j route show default")[0]["dev"], "eth0");
    assert_eq!(reach(&cluster.machine("outside"), &address, PORT).name, pod.name);
    second.del();
    assert_eq!(reach(&cluster.machine("node2"), &pod.ips[0], PORT).name, pod.name);
}

#[test]
fn routes_between_nodes_and_the_masquerade_come_back() {
    let cluster = Cluster::exclusive();
    let node = cluster.machine("node1");
    let read = || {
        let script = "ip route show proto 105 | grep via; ip -6 route show proto 105 | grep via
                      nft list chain inet ipkeeper masq";
        Some(node.try_run(script)).filter(Output::success).map(|output| output.stdout)
    };
    let whole = eventually("the routes and the table", read);
    node.run(
        "ip route flush proto 105; ip -6 route flush proto 105; nft delete table inet ipkeeper",
    );
    eventually("the repair", || read().as_ref() == Some(&whole));
}
