//! `ipkeeperctl route-table` and `route`.

use ipkeeper_tests::tencent::{Fault, REGION, SECRET_ID, SECRET_KEY, Simulator, VPC};
use ipkeeper_tests::*;

#[test]
fn tables_and_routes_are_managed_with_route_ctls_variables_and_flags() {
    let sandbox = Sandbox::start();
    let cloud = Simulator::start(&sandbox.node, "127.0.0.1");
    cloud.edit(|world| world.add_instance("10.200.0.11").state = "RUNNING");
    let ctl = |arguments: &str| {
        let mut ctl = command(binary("ipkeeperctl"));
        ctl.envs([
            ("QCloudSecretId", SECRET_ID),
            ("QCloudSecretKey", SECRET_KEY),
            ("QCloudCcsAPIRegion", REGION),
        ]);
        ctl.env("TENCENTCLOUD_CLOUD_CONTROLLER_MANAGER_ENDPOINT", cloud.url());
        sandbox.node.output(ctl.args(arguments.split_whitespace()), "")
    };
    let refused = |arguments: &str, expected: &str| {
        let output = ctl(arguments);
        assert!(!output.success() && output.stderr.contains(expected), "{arguments}: {output:?}");
    };
    let listed = |arguments: &str| {
        serde_json::from_str::<Value>(&ctl(arguments).expect_success(arguments)).unwrap()
    };

    let create = format!(
        "route-table create --vpc-id {VPC} --route-table-name second --route-table-cidr-block"
    );
    refused(&format!("{create} 10.244.128.0/17"), "overlaps 10.244.0.0/16");
    refused(&format!("{create} 10.244.128.1/17"), "10.244.128.0/17");
    assert_eq!(cloud.writes(), [""; 0]);
    cloud.inject("CreateClusterRouteTable", 1, Fault::LoseReply);
    ctl(&format!("{create} 10.244.128.0/17 --ignore-cidr-conflict"))
        .expect_success("route-table create");
    refused(&format!("{create} 10.245.0.0/16"), "exists, for 10.244.128.0/17");
    assert_eq!(
        listed("route-table list -o json")[1],
        json!({"name": "second", "cidr": "10.244.128.0/17", "vpc": VPC})
    );

    let route = "--route-table-name second --destination-cidr-block 10.244.129.0/24 --gateway-ip 10.200.0.11";
    ctl(&format!("route create {route}")).expect_success("route create");
    let routes = listed("route list --route-table-name second -o json");
    assert_eq!(routes, json!([{"destination": "10.244.129.0/24", "gateway": "10.200.0.11"}]));
    refused("route list", "--route-table-name");
    refused("route list --route-table-name third", "no cluster route table named third");
    refused("route-table delete --route-table-name second", "still has 1 route");

    ctl(&format!("route delete {route}")).expect_success("route delete");
    refused(&format!("route delete {route}"), "has no route 10.244.129.0/24");
    ctl("route-table delete --route-table-name second").expect_success("route-table delete");
    assert_eq!(cloud.world().cluster_tables.into_keys().collect::<Vec<_>>(), ["pods"]);
}
