//! The upgrade from crd-ipkeeper. Its daemon is simulated: a script wires pods as it did, and the
//! test writes the objects that it would have left, with their faults.

use std::fs;

use ipkeeper_tests::*;

use super::tenant::{Tenant, pool};

fn install_crd_ipkeeper(cluster: &Cluster) {
    cluster.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "staticips.ipkeeper.generals.space"},
        "spec": {
            "group": "ipkeeper.generals.space", "scope": "Namespaced",
            "names": {"kind": "StaticIP", "singular": "staticip", "plural": "staticips", "shortNames": ["sip"]},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    }));
    let node = cluster.machine("node1");
    fs::write(node.path("/opt/cni/bin/legacy"), include_str!("legacy-plugin.sh")).unwrap();
    node.run(
        r#"chmod +x /opt/cni/bin/legacy
        mkdir -p /etc/cni/legacy /etc/cni/net.d
        ip link add lan0 up address "$(cat /sys/class/net/eth0/address)" type bridge
        ip -4 address flush dev eth0
        ip link set eth0 master lan0
        ip address add 10.200.0.11/16 dev lan0
        ip route add default via 10.200.0.1
        echo '{"cniVersion": "0.4.0", "name": "old", "plugins": [{"type": "legacy"}]}' >/etc/cni/net.d/10-old.conflist"#,
    );
}

/// Starts a workload under crd-ipkeeper, and writes its StaticIP. The pod gets the first host.
fn start_legacy(tenant: &Tenant, kind: &str, name: &str, hosts: &[u8]) -> Pod {
    let addresses: Vec<_> = hosts.iter().map(|host| format!("{}/16", tenant.v4(*host))).collect();
    tenant.cluster.machine("node1").run(&format!("echo {} >/etc/cni/legacy/{name}", addresses[0]));
    let (key, prefix) = if kind == "Pod" { ("ip_address", "pod") } else { ("ip_pool", "deploy") };
    let workload = Workload::new(kind, name).annotate("gateway", "10.200.0.1");
    let owner = tenant.apply(workload.annotate(key, &addresses.join(", ")));
    let pod = tenant.ready_pod(name);

    let record =
        |name: &str, uid: &str| json!({"namespace": tenant.name, "name": name, "uid": uid});
    let mut ipmap: Value = addresses.iter().map(|address| (address, Value::Null)).collect();
    ipmap[&addresses[0]] = record(&pod.name, &pod.uid);
    if let Some(second) = addresses.get(1) {
        ipmap[second] = record("long-gone", "00000000-0000-0000-0000-000000000000");
    }
    let spec = json!({
        "ownerKind": kind, "namespace": tenant.name, "ipPool": addresses.join(", "), "gateway": "10.200.0.1",
        "ratio": "9/9", "used": addresses, "avaliable": null, "ipmap": ipmap,
    });
    let mut object = pool(&format!("{prefix}-{name}"), spec);
    object["status"] = json!({});
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": owner["metadata"]["uid"]}]);
    tenant.objects("StaticIP").create(&object);
    pod
}

#[test]
fn the_manifest_takes_over_from_crd_ipkeeper() {
    let cluster = Cluster::options("upgrade").nodes(1).install(Install::Nothing).start();
    install_crd_ipkeeper(&cluster);
    let tenant = Tenant::new(&cluster, "legacy");
    let [web, elder, twin, orphan] = std::thread::scope(|scope| {
        let workloads: [(_, _, &[u8]); 4] = [
            ("Deployment", "web", &[1, 2, 3]),
            ("Pod", "elder", &[5]),
            ("Pod", "twin", &[5]),
            ("Pod", "orphan", &[6]),
        ];
        let tenant = &tenant;
        let starts = workloads.map(|(kind, name, hosts)| {
            scope.spawn(move || start_legacy(tenant, kind, name, hosts))
        });
        starts.map(|start| start.join().unwrap())
    });
    tenant.objects("Pod").delete(&orphan.name);
    eventually("the pod to go", || tenant.pods("orphan").is_empty());
    tenant.assert_reachable(&web);

    cluster.install_manifest();
    let pool = tenant.await_usage("deploy-web", "1/3");
    assert!(pool["spec"]["ipmap"].is_null() && pool["spec"]["ratio"] == "1/3", "{pool}");
    tenant.await_claims("web", &web.ips);
    eventually("the orphaned pool to go", || tenant.pool("pod-orphan").is_none());
    eventually("the owner reference to be mended", || {
        tenant.pool("pod-twin").unwrap()["metadata"]["ownerReferences"][0]["apiVersion"] == "v1"
    });
    assert!(tenant.await_event("twin", "AddressContested").message.contains("elder"));
    tenant.apply(Workload::pod("newcomer").annotate("ip_address", &tenant.v4(5)));
    tenant.await_event("newcomer", "AddressContested");
    tenant.objects("Pod").force_delete("newcomer");
    tenant.assert_undisturbed(&[web.clone(), elder.clone(), twin.clone()]);
    tenant.assert_reachable(&web);

    let claim = || cluster.objects("IPClaim").get(&tenant.v4(5)).unwrap()["spec"].take();
    let survivor = if claim()["holder"]["podName"] == "elder" { &twin } else { &elder };
    tenant.objects("Pod").delete(claim()["holder"]["podName"].as_str().unwrap());
    tenant.objects("Pod").delete(&web.name);
    let successor = tenant.await_successors("web", std::slice::from_ref(&web)).remove(0);
    tenant.assert_reachable(&successor);
    eventually("the pod that is left to hold the address", || {
        let claim = claim();
        let settled = claim["holder"]["podUid"] == *survivor.uid && claim["rivals"].is_null();
        if settled { Ok(()) } else { Err(claim.to_string()) }
    });
    eventually("the old pod's claim to be given up", || {
        tenant.claims("web").iter().all(|claim| claim["holder"]["podUid"] != *web.uid)
    });
    assert_eq!(cluster.machine("node1").run("ip -o link | grep -c _h@").trim(), "1");
}
