//! `ipkeeperctl cloud cleanup`.

use ipkeeper_tests::tencent::{Address, Fault, VPC_TABLES};
use ipkeeper_tests::*;

use super::site::{Site, address};

const CLEANUP: &str = "cloud cleanup --cloud-provider=tencentcloud -o json";

fn outcomes(output: &Output) -> Vec<String> {
    let lines: Vec<Value> = serde_json::from_str(&output.stdout).unwrap();
    lines
        .iter()
        .map(|line| format!("{} {}", line["outcome"], line["kind"]).replace('"', ""))
        .collect()
}

#[test]
fn cleanup_removes_what_the_cluster_made_and_nothing_else() {
    let site = Site::new();
    site.add_node(1);
    site.cloud.edit(|world| {
        world.pod_routes().insert("10.244.99.0/24".into(), "10.200.0.99".into());
        world
            .instance(&address(1))
            .secondary
            .push(Address { ip: "10.200.5.9".into(), description: String::new() });
        world.add_balancer("lab_other_web", None).tags.insert("cluster".into(), "lab".into());
    });
    let before = site.cloud.world();
    let controller =
        site.controller(&format!("--cluster-name=ours --vpc-route-tables={}", VPC_TABLES[0]));
    site.service("web", &[], json!({}));
    for ip in ["10.200.5.5", "192.0.2.5"] {
        site.hold(ip, 1);
        assert_eq!(site.delivery_error(ip), None);
    }
    site.await_ingress("web");
    eventually("the route", || site.cloud.world().pod_routes().len() == 2);
    controller.kill();

    let writes = site.cloud.writes();
    let unnamed = site.ctl(CLEANUP);
    assert!(!unnamed.success() && unnamed.stderr.contains("--cluster-name"), "{unnamed:?}");
    assert!(
        outcomes(&site.ctl(&format!("{CLEANUP} --cluster-name=theirs")))
            .iter()
            .all(|line| line.starts_with("kept"))
    );
    let expected = [
        "would-remove load balancer",
        "kept load balancer",
        "would-remove fixed address",
        "would-remove fixed address",
        "would-remove route",
        "kept route",
    ];
    assert_eq!(outcomes(&site.ctl(&format!("{CLEANUP} --cluster-name=ours --dry-run"))), expected);
    assert_eq!(site.cloud.writes(), writes);

    site.cloud.inject("DeleteLoadBalancer", 1, Fault::FailTask);
    let partly = site.ctl(&format!("{CLEANUP} --cluster-name=ours"));
    assert_eq!(
        (partly.code, &*outcomes(&partly)[0], &*outcomes(&partly)[4]),
        (Some(1), "failed load balancer", "removed route")
    );
    site.ctl(&format!("{CLEANUP} --cluster-name=ours")).expect_success("the second cleanup");
    let after = site.cloud.world();
    assert_eq!(
        (after.balancers, after.instances, after.cluster_tables, after.vpc_tables, after.tags),
        (before.balancers, before.instances, before.cluster_tables, before.vpc_tables, before.tags)
    );
}
