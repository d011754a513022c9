//! No address is shared with a pod of another plugin, whichever of the two came first.

use ipkeeper_tests::*;

use super::rig::*;

/// A running pod on another node, with this first address and these annotations.
fn foreign_pod(namespace: &Namespace, name: &str, address: &str, annotations: Value) {
    let pod = Workload::pod(name).merge(json!({"metadata": {"annotations": annotations}}));
    namespace.apply(pod.merge_template(json!({"spec": {"schedulerName": "none"}})));
    let status = json!({"status": running_with(&[address.to_owned()])});
    namespace.objects("Pod").patch(&format!("{name}/status"), &status);
}

#[test]
fn a_late_delegate_and_we_keep_off_each_others_addresses() {
    let (node, namespace) =
        (own_node(&["--cni-conf-dir=/var/lib/net.d"]), shared().namespace("late"));
    let installed = || {
        let conflist = node.try_run("cat /var/lib/net.d/01-ipkeeper.conflist").stdout;
        conflist.parse::<Value>().unwrap_or_default()["plugins"][0].clone()
    };
    eventually("our conflist", || installed().is_object());
    let (_, ours) = node.run_pod(&namespace, &Workload::pod("ours"));
    let cidr = &shared().objects("Node").get(node.name()).unwrap()["spec"]["podCIDR"];
    let second = cidr.as_str().unwrap().replace(".0/24", ".2");
    assert!(ours.has(&second));

    let other = json!({"cniVersion": "1.0.0", "name": "other", "type": "bridge", "bridge": "cni0",
        "ipam": {"type": "host-local", "subnet": cidr}});
    node.run(&format!("echo '{other}' >/var/lib/net.d/10-other.conf"));
    eventually("the delegate", || installed()["delegate"] == other);
    let mut theirs = node.sandbox(&namespace.apply(Workload::pod("theirs").on_node(node.name())));
    theirs.cni.config["delegate"] = other;
    assert_eq!(theirs.add_eventually(), [cidr.as_str().unwrap().replace(".0/24", ".3")]);
    assert!(namespace.await_event("ours", "PredatesDelegate").message.contains(&second));

    // No route of this node shows that the delegate has this range.
    eventually("the node to say that it delegates", || {
        shared()
            .objects("IPNode")
            .get(node.name())
            .is_some_and(|it| it["spec"]["delegates"] == true)
    });
    foreign_pod(&namespace, "far", "10.99.0.5", json!({}));
    let thief = node.sandbox(&namespace.apply(db("10.99.0.5").on_node(node.name())));
    assert!(thief.refused_for("AddressInUse").contains(&format!("{}/far", namespace.name)));
    node.run_pod(&namespace, &Workload::pod("pair").annotate("ip_pool", "10.99.0.5-6"));
    assert_eq!(holding_node(shared(), "10.99.0.6").unwrap(), node.name());
    shared().objects("Node").delete(node.name());
}

#[test]
fn a_network_of_whereabouts_needs_only_another_type() {
    let (node, namespace, block) =
        (own_node(&["--add-wait=5s"]), shared().namespace("moved"), shared().block());
    let status = json!([{"name": "storage", "ips": [block.v4(3)]}]).to_string();
    foreign_pod(
        &namespace,
        "old",
        &block.v4(4),
        json!({"k8s.v1.cni.cncf.io/network-status": status}),
    );
    let network = json!({"cniVersion": "1.0.0", "name": "storage", "type": "macvlan", "master": "eth0",
        "ipam": {"type": "ipkeeper", "range": "10.200.0.0/16", "gateway": block.v4(1),
                 "range_start": block.v4(1), "range_end": block.v4(5),
                 "exclude": [format!("{}/32", block.v4(2))]}});
    let second_interface = |name: &str, network: &Value| {
        let pod = namespace.apply(Workload::pod(name).on_node(node.name()));
        let mut sandbox = node.sandbox(&pod);
        sandbox.cni.config = network.clone();
        PodSandbox { cni: sandbox.cni.env("CNI_IFNAME", "net1"), ..sandbox }
    };
    // macvlan leaves its link behind after a failure, so the daemon must be ready for the first call.
    node.run_pod(&namespace, &Workload::pod("plain"));
    let first = second_interface("first", &network);
    let result = first.cni.call("ADD").unwrap();
    assert_eq!(result["ips"][0]["address"], format!("{}/16", block.v4(5)));
    assert_eq!(result["ips"][0]["gateway"], block.v4(1));

    let waiting = second_interface("waiting", &network);
    waiting.refused_for("PoolExhausted");
    waiting.cni.del();
    namespace.objects("Pod").force_delete("old");
    assert_eq!(waiting.add_eventually(), [block.v4(3)]);

    let mut unnamed = network.clone();
    unnamed["ipam"] = json!({"type": "ipkeeper"});
    second_interface("unnamed", &unnamed).refused_for("names no addresses for net1");
}
