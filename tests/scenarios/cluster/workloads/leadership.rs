//! The Lease and the probes.

use ipkeeper_tests::*;

use super::{
    control_plane::{Replica, control_plane, leases},
    tenant::Tenant,
};

#[test]
fn a_leader_that_stops_hands_the_lease_over_at_once() {
    let cluster = control_plane();
    let first = Replica::ready(&cluster, "control");
    eventually("a leader", || first.leads());
    let standby = Replica::ready(&cluster, "neighbour");
    assert!(!standby.leads());

    assert!(first.process.terminate().success());
    let lease = leases(&cluster).get("ipkeeper-controller").unwrap();
    assert_ne!(lease["spec"]["holderIdentity"], "control");
    let tenant = Tenant::new(&cluster, "handed");
    tenant.write_pool("team", json!({"ipPool": tenant.range(1, 4)}));
    tenant.await_usage("team", "0/4");
    assert!(standby.leads());
}

#[test]
fn a_controller_without_its_permissions_is_alive_and_says_why_it_is_not_ready() {
    let cluster = control_plane();
    let tenant = Tenant::new(&cluster, "powerless");
    let token =
        tenant.objects("ServiceAccount").request("POST", "default/token", &json!({"spec": {}}));
    let kubeconfig = cluster.kubeconfig_as(token.unwrap()["status"]["token"].as_str().unwrap());
    let mut controller = command(binary("ipkeeperd"));
    controller.args(["controller", "--kubeconfig"]).arg(kubeconfig);
    let replica = Replica::spawn(cluster.machine("control"), controller);

    eventually("the probe to give the cause", || match replica.get("/readyz") {
        Some((503, cause)) if cause.contains("forbidden") => Ok(()),
        other => Err(other),
    });
    assert_eq!(replica.get("/healthz").unwrap().0, 200, "a restart would mend nothing");
    assert!(!replica.leads());
}
