//! IPSubnets. One changes the rules for every namespace, so this has the cluster to itself.

use ipkeeper_tests::*;

use super::tenant::{Tenant, addresses, await_condition, concurrently};

const SERVES: &str = "subnet.ipkeeper.generals.space/blue";

/// The IPSubnet `blue`, open to one namespace and to node1.
struct Blue(Objects);

impl Drop for Blue {
    fn drop(&mut self) {
        self.0.request("DELETE", "blue", &Value::Null).ok();
    }
}

impl Blue {
    fn create(tenant: &Tenant) -> Self {
        tenant.cluster.apply(json!({
            "apiVersion": "ipkeeper.generals.space/v1", "kind": "IPSubnet", "metadata": {"name": "blue"},
            "spec": {
                "cidr": format!("{}/29,{}/120", tenant.v4(0), tenant.block.v6(0)),
                "exclude": tenant.range(1, 2),
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.name}},
                "nodeSelector": {"matchLabels": {"kubernetes.io/hostname": "node1"}},
            },
        }));
        Self(tenant.cluster.objects("IPSubnet"))
    }
}

fn await_labels(cluster: &Cluster, expected: &[&str]) {
    eventually(&format!("{expected:?} to serve the subnet"), || {
        let nodes = cluster.objects("Node").labelled(SERVES);
        nodes
            .iter()
            .map(|node| node["metadata"]["name"].as_str().unwrap())
            .eq(expected.iter().copied())
    });
}

#[test]
fn a_subnet_hands_out_sticky_addresses_to_those_it_is_open_to() {
    let cluster = Cluster::exclusive();
    let (blue, red) = (Tenant::new(&cluster, "blue"), Tenant::new(&cluster, "red"));
    let subnet = Blue::create(&blue);
    blue.write_pool("listed", json!({"ipPool": blue.range(3, 4)}));
    await_labels(&cluster, &["node1"]);
    let selector = json!({"spec": {"nodeSelector": {SERVES: "true"}}});
    blue.apply(
        Workload::deployment("web").replicas(2).annotate("subnet", "blue").merge_template(selector),
    );

    let inside = blue.v4(3);
    let rows = [
        ("stranger", "node1", "subnet", "blue", "AddressForbidden", "not open to this namespace"),
        ("thief", "node1", "ip_address", &inside, "AddressForbidden", "not open to this namespace"),
        ("astray", "node1", "ip_address", &blue.v4(99), "AddressForbidden", "lies in no IPSubnet"),
        ("misplaced", "node2", "subnet", "blue", "WrongNode", SERVES),
    ];
    concurrently(rows, |(name, node, key, value, reason, cause)| {
        let tenant = if matches!(name, "stranger" | "thief") { &red } else { &blue };
        tenant.apply(Workload::pod(name).on_node(node).annotate(key, value));
        let event = tenant.await_event(name, reason);
        assert!(event.message.contains(cause) && tenant.claims(name).is_empty(), "{event:?}");
        tenant.objects("Pod").delete(name);
    });

    let before = blue.ready_pods("web", 2);
    assert_eq!(addresses(&before)[..2], [blue.v4(5), blue.v4(6)]);
    before.iter().for_each(|pod| blue.objects("Pod").delete(&pod.name));
    let after = blue.await_successors("web", &before);
    assert_eq!((addresses(&after), after[0].ips.len()), (addresses(&before), 2));
    blue.assert_reachable(&after[0]);
    assert!(await_condition(&subnet.0, "blue", "Exhausted", "True").contains("IPv4"));

    let elsewhere = json!({"cidr": format!("{}/29", blue.v4(64)), "nodeSelector": null});
    subnet.0.patch("blue", &json!({"spec": elsewhere}));
    await_labels(&cluster, &["node1", "node2"]);
    blue.assert_undisturbed(&after);
    subnet.0.patch("blue", &json!({"spec": {"cidr": "10.200.0.0/99"}}));
    await_condition(&subnet.0, "blue", "Invalid", "True");
    drop(subnet);
    await_labels(&cluster, &[]);
    blue.assert_undisturbed(&after);
    blue.await_claims("web", &addresses(&after));
}
