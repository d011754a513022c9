//! What no tenant may have, and what the schema turns away.

use ipkeeper_tests::*;

use super::tenant::{Tenant, concurrently, pool};

#[test]
fn addresses_that_belong_to_the_cluster_are_refused() {
    let cluster = Cluster::shared();
    let tenant = Tenant::new(&cluster, "refused");
    let rows = [
        ("node", "10.200.0.12/16", "the address of a node"),
        ("node6", "fd00:200::11/64", "the address of a node"),
        ("gateway", "10.200.0.1/16", "a gateway"),
        ("service", "10.96.3.4", "Service CIDR"),
        ("podcidr", "10.244.1.200", "pod CIDR"),
        ("loopback", "127.0.0.9", "loopback"),
        ("linklocal", "fe80::9", "link-local"),
        ("multicast", "224.0.0.9", "multicast"),
    ];
    concurrently(rows, |(name, address, cause)| {
        let name = format!("{name}-pod");
        tenant.apply(Workload::pod(&name).annotate("ip_address", address));
        let event = tenant.await_event(&name, "AddressForbidden");
        assert!(event.warning && event.message.contains(cause), "{event:?}");
        tenant.await_event(&name, "FailedCreatePodSandBox");
        assert!(tenant.pods(&name)[0].ips.is_empty() && tenant.claims(&name).is_empty());
    });
    assert!(tenant.await_condition("pod-node-pod", "Invalid", "True").contains("10.200.0.12"));
}

#[test]
fn an_ambiguous_request_is_refused_with_the_item_quoted() {
    let cluster = Cluster::shared();
    let tenant = Tenant::new(&cluster, "ambiguous");
    let (sound, reversed) = (tenant.range(1, 1), tenant.range(9, 2));
    let rows = [
        ("zero", "ip_pool", "10.200.07.1/16", "\"10.200.07.1/16\" has a leading zero"),
        ("reversed", "ip_pool", &reversed, "ends before it starts"),
        ("gateway", "gateway", "10.9.0.1", "does not contain the gateway 10.9.0.1"),
        ("release", "release", "soon", "\"soon\" is not a release policy"),
        ("long", "ip_pool", &"10.200.7.1,".repeat(6000), "longer than 65536 bytes"),
    ];
    for (name, key, value, _) in rows {
        tenant.apply(
            Workload::deployment(name).replicas(0).annotate("ip_pool", &sound).annotate(key, value),
        );
    }
    tenant.scale("Deployment", "zero", 1);
    for (name, _, _, cause) in rows {
        assert!(tenant.await_event(name, "InvalidRequest").message.contains(cause), "{name}");
        assert!(
            tenant.await_condition(&format!("deploy-{name}"), "Invalid", "True").contains(cause)
        );
    }
    tenant.await_event("zero-", "InvalidRequest");
    assert!(tenant.pods("zero")[0].ips.is_empty());
}

#[test]
fn the_schema_rejects_what_it_can() {
    let cluster = Cluster::shared();
    let tenant = Tenant::new(&cluster, "schema");
    for (field, value) in [
        ("ipPool", "ten.zero.zero.one".to_owned()),
        ("ipPool", "10.0.0.1,".repeat(8000)),
        ("gateway", "the router".to_owned()),
        ("release", "soon".to_owned()),
    ] {
        let refusal = tenant.try_apply(pool("bad", json!({field: value}))).unwrap_err();
        assert!(refusal.code == 422 && refusal.message.contains(field), "{}", refusal.code);
    }
}
