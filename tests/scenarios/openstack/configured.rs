//! A cloud-config that names the router and the external network.

use std::fs;

use ipkeeper_tests::openstack::Project;
use ipkeeper_tests::*;

use super::stage::Stage;
use super::{FIP, OPENSTACK, await_value, save, set};

const OTHER_RANGE: &str = "198.18.7.";

/// A router beside the subnet's gateway, with an external network that only this project sees.
fn other_router(project: &Project) -> String {
    let (network, _) = project.network("other-public", &format!("{OTHER_RANGE}0/24"));
    let policy = json!({"rbac_policy": {
        "object_type": "network", "object_id": network,
        "action": "access_as_external", "target_tenant": project.id,
    }});
    project.admin.call("POST", "neutron/rbac-policies", policy);
    let router = json!({"name": "other", "external_gateway_info": {"network_id": network}});
    let router = project.member.create("neutron/routers", router)["id"].take();
    let router = router.as_str().unwrap();
    let port =
        json!({"network_id": project.network_id, "fixed_ips": [{"ip_address": "10.200.0.254"}]});
    let port = json!({"port_id": project.member.create("neutron/ports", port)["id"]});
    project.member.call("PUT", &format!("neutron/routers/{router}/add_router_interface"), port);
    router.to_owned()
}

#[test]
fn the_named_router_and_network_win_over_those_that_would_be_found() {
    let project = OPENSTACK.project();
    let router = other_router(&project);
    let (first, second) = (project.boot("first", 11, &[]), project.boot("second", 12, &[]));
    let stage = Stage::new(&project);
    let unnamed = fs::read_to_string(&stage.config).unwrap();
    let run_with = |network: &str| {
        let named = format!("floating-network-id={network}\n[Route]\nrouter-id={router}");
        save(&project, "cloud-config", &unnamed.replace("floating-network-id=", &named));
        stage.controller("route,floating-ip", &[])
    };
    let floating_ip_of = |server| {
        stage.join(server);
        stage.annotate(&server.name, json!({FIP: "enable"}));
        project.await_floating_ip(server)
    };

    let controller = run_with("");
    let address = floating_ip_of(&first);
    assert!(address.starts_with(OTHER_RANGE), "{address} is not from the named router's gateway");
    let route = json!([{"destination": "10.244.11.0/24", "nexthop": first.address}]);
    await_value("the named router's routes", route, || {
        project.member.get(&format!("neutron/routers/{router}"))["routes"].take()
    });
    assert_eq!(project.routes(), set(&[]));
    controller.terminate();

    let _controller = run_with(&project.external_network_id);
    let address = floating_ip_of(&second);
    assert!(!address.starts_with(OTHER_RANGE), "{address} is not from the named network");
}
