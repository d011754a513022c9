//! The chart on real kubelets, with a private CA and an auth-url that no DNS resolves.

use std::fs;

use ipkeeper_tests::openstack::{Proxy, gently};
use ipkeeper_tests::*;

use super::stage::await_warning;
use super::{FIP, OPENSTACK};

const KEYSTONE: &str = "keystone.openstack.svc.cluster.local";
const ADDRESS: &str = "10.200.1.1";

#[test]
fn the_chart_brings_up_nodes_and_a_fixed_address_moves_between_them() {
    let project = OPENSTACK.project();
    let servers = [project.boot("node1", 11, &[]), project.boot("node2", 12, &[])];
    let options = Cluster::options("openstack-kubelets").external_cloud_provider();
    let cluster = options.install(Install::Nothing).start();
    let proxy = Proxy::tls(&project, &cluster.machine("router"), KEYSTONE);
    cluster.apply(json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": "ipkeeper-cloud", "namespace": "kube-system"},
        "stringData": {
            "cloud-config": project.cloud_config(&proxy.url(&project.auth_url)),
            "cacert": fs::read_to_string(proxy.ca()).unwrap(),
        },
    }));
    cluster.install_chart(&format!(
        "--values manifests/examples/openstack/values.yaml \
         --set 'controller.hostAliases[0].ip=10.200.0.1,controller.hostAliases[0].hostnames[0]={KEYSTONE}'"
    ));
    cluster.await_installed();

    let nodes = cluster.objects("Node");
    for server in &servers {
        let spec = &nodes.get(&server.name).unwrap()["spec"];
        assert_eq!(spec["providerID"], server.provider_id());
        let route = format!("{} via {}", spec["podCIDR"].as_str().unwrap(), server.address);
        gently("the node's route", || project.routes().contains(&route));
    }
    nodes.patch("node1", &json!({"metadata": {"annotations": {FIP: "enable"}}}));
    let public = json!({"type": "ExternalIP", "address": project.await_floating_ip(&servers[0])});
    let shows_public =
        || nodes.get("node1").unwrap()["status"]["addresses"].as_array().unwrap().contains(&public);
    eventually("the ExternalIP", shows_public);

    let namespace = cluster.namespace("openstack");
    let pod = |name: &str, address: &str, node: &str| {
        let pod = Workload::pod(name).annotate("ip_address", &format!("{address}/16"));
        namespace.apply(pod.on_node(node));
    };
    for (holder, other) in [(&servers[0], &servers[1]), (&servers[1], &servers[0])] {
        pod("web", ADDRESS, &holder.name);
        assert_eq!(namespace.ready_pod("web").ips, [ADDRESS]);
        assert!(project.pairs(holder).contains(ADDRESS) && !project.pairs(other).contains(ADDRESS));
        namespace.objects("Pod").delete("web");
        eventually("the pod to go", || namespace.pods("web").is_empty());
    }

    let room = 10 - project.pairs(&servers[0]).len();
    project.add_pairs(&servers[0], (0..room).map(|n| format!("172.21.0.{n}")));
    pod("eleventh", "10.200.1.2", "node1");
    await_warning(&cluster, "eleventh", "max_allowed_address_pair");
    assert!(!namespace.pods("eleventh")[0].ready);
}
