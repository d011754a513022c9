//! What a node's own token may do.

use std::sync::LazyLock;

use ipkeeper_tests::{Api, ApiError, Objects, Value, eventually, json};

use super::CONTROL_PLANE;

static AS_NODE1: LazyLock<Api> = LazyLock::new(|| {
    CONTROL_PLANE.register_node("node1");
    CONTROL_PLANE.api_as(&CONTROL_PLANE.node_token("node1"))
});

/// The claims as node1's daemon reaches them, once the API server enforces the policy.
static NODE1: LazyLock<Objects> = LazyLock::new(|| {
    let claims = AS_NODE1.objects("IPClaim", None);
    eventually("the policy to be in force", || {
        let refusal = claims.request("POST", "?dryRun=All", &claim("192.0.2.1", holder("node2")));
        refusal.is_err_and(|error| error.message.contains("ValidatingAdmissionPolicy"))
    });
    claims
});

fn holder(node: &str) -> Value {
    json!({"node": node, "podUid": format!("pod-on-{node}")})
}

fn claim(address: &str, holder: Value) -> Value {
    json!({
        "apiVersion": "ipkeeper.generals.space/v1", "kind": "IPClaim", "metadata": {"name": address},
        "spec": {
            "address": address, "pool": "requested", "release": "never", "holder": holder,
            "owner": {"namespace": "default", "kind": "Pod", "name": "db"},
        },
    })
}

fn set(address: &str, spec: Value) -> Result<Value, ApiError> {
    NODE1.request("PATCH", address, &json!({"spec": spec}))
}

#[track_caller]
fn assert_refused(reply: Result<Value, ApiError>, why: &str) {
    let error = reply.unwrap_err();
    assert!(error.code == 403 && error.message.contains(why), "{error:?}");
}

#[test]
fn a_node_takes_gives_up_and_deletes_its_own_claim() {
    let address = "192.0.2.10";
    NODE1.create(&claim(address, holder("node1")));
    set(address, json!({"holder": null})).unwrap();
    set(address, json!({"holder": holder("node1"), "epoch": 2})).unwrap();
    set(address, json!({"holder": null})).unwrap();
    NODE1.delete(address);
    assert_eq!(NODE1.get(address), None);
}

#[test]
fn a_node_cannot_take_free_or_alter_what_another_holds() {
    let address = "192.0.2.11";
    let before = CONTROL_PLANE.objects("IPClaim").create(&claim(address, holder("node2")));
    let why = "node node1 may not change a claim that node node2 holds";
    for change in
        [json!({"holder": holder("node1")}), json!({"holder": null}), json!({"release": "pod"})]
    {
        assert_refused(set(address, change), why);
    }
    assert_refused(NODE1.request("DELETE", address, &Value::Null), why);
    assert_eq!(NODE1.get(address), Some(before));
}

#[test]
fn a_node_cannot_name_another_as_holder() {
    let (address, why) = ("192.0.2.12", "node node1 may not make node node2 the holder");
    assert_refused(NODE1.request("POST", "", &claim(address, holder("node2"))), why);
    NODE1.create(&claim(address, Value::Null));
    assert_refused(set(address, json!({"holder": holder("node2")})), why);
}

#[test]
fn a_node_may_leave_a_contested_address_but_not_take_or_clear_it() {
    let (address, why) = ("192.0.2.13", "left live in other pods");
    let mut contested = claim(address, holder("node1"));
    contested["spec"]["rivals"] = json!([holder("node2")]);
    CONTROL_PLANE.objects("IPClaim").create(&contested);
    set(address, json!({"holder": null})).unwrap();
    assert_refused(set(address, json!({"holder": holder("node1")})), why);
    assert_refused(set(address, json!({"rivals": null})), why);
    assert_refused(NODE1.request("DELETE", address, &Value::Null), why);
}

#[test]
fn a_token_that_names_no_node_writes_nothing() {
    LazyLock::force(&NODE1);
    let token = CONTROL_PLANE.kubectl("-n kube-system create token ipkeeper-node");
    let claims = CONTROL_PLANE.api_as(token.trim()).objects("IPClaim", None);
    assert_refused(claims.request("POST", "", &claim("192.0.2.14", Value::Null)), "names no node");
}

#[test]
fn a_node_cannot_read_secrets_or_vouch_for_the_cloud() {
    let address = "192.0.2.15";
    NODE1.create(&claim(address, holder("node1")));
    let delivered = json!({"status": {"delivery": {"node": "node1", "epoch": 0}}});
    assert_refused(
        NODE1.request("PATCH", &format!("{address}/status"), &delivered),
        "ipclaims/status",
    );
    let secrets = CONTROL_PLANE
        .api_as(&CONTROL_PLANE.node_token("node1"))
        .objects("Secret", Some("kube-system"));
    assert_refused(secrets.request("GET", "", &Value::Null), "secrets");
}

#[test]
fn a_node_writes_only_its_own_ip_node() {
    LazyLock::force(&NODE1);
    let nodes = CONTROL_PLANE.api_as(&CONTROL_PLANE.node_token("node1")).objects("IPNode", None);
    let object = |name| {
        json!({
            "apiVersion": "ipkeeper.generals.space/v1", "kind": "IPNode",
            "metadata": {"name": name}, "spec": {"addresses": ["192.0.2.16"]},
        })
    };
    let (edit, why) = (json!({"spec": {"delegates": true}}), "may not write the IPNode of node2");
    nodes.create(&object("node1"));
    nodes.patch("node1", &edit);
    assert_refused(nodes.request("POST", "", &object("node2")), why);
    CONTROL_PLANE.objects("IPNode").create(&object("node2"));
    assert_refused(nodes.request("PATCH", "node2", &edit), why);
    assert_refused(nodes.request("DELETE", "node2", &Value::Null), "ipnodes");
}

#[test]
fn a_node_writes_no_lease_but_its_own() {
    let leases = AS_NODE1.objects("Lease", Some("kube-system"));
    let lease = |name| json!({"metadata": {"name": name}});
    for name in ["ipkeeper-node-node2", "kube-scheduler"] {
        let refusal =
            eventually("a refusal", || leases.request("POST", "?dryRun=All", &lease(name)).err());
        assert_refused(Err(refusal), "a node may write only the Lease");
    }
    leases.create(&lease("ipkeeper-node-node1"));
}

#[test]
fn a_node_may_only_add_to_indexes_of_claims() {
    LazyLock::force(&NODE1);
    let indexes = AS_NODE1.objects("IPIndex", None);
    let index = |name| {
        json!({
            "apiVersion": "ipkeeper.generals.space/v1", "kind": "IPIndex",
            "metadata": {"name": name}, "spec": {"entries": {"192.0.2.17": "listed"}},
        })
    };
    let (entry, why) =
        (|state| json!({"spec": {"entries": {"192.0.2.18": state}}}), "may only add");
    indexes.create(&index("owner-1"));
    indexes.patch("owner-1", &entry(json!("listed")));
    assert_refused(indexes.request("PATCH", "owner-1", &entry(Value::Null)), why);
    assert_refused(indexes.request("DELETE", "owner-1", &Value::Null), "ipindexes");
    for name in ["cluster", "node-node1"] {
        assert_refused(indexes.request("POST", "", &index(name)), why);
    }
}
