//! The simulator must make sense to the vendor's own client, and not only to ours.

use ipkeeper_tests::tencent::{Simulator, sdk_dir};
use ipkeeper_tests::*;

#[test]
fn the_official_sdk_drives_the_simulator() {
    let sandbox = Sandbox::start();
    let cloud = Simulator::start(&sandbox.node, "127.0.0.1");
    cloud.edit(|world| {
        (11..=35).for_each(|host| world.add_instance(&format!("10.200.0.{host}")).state = "RUNNING")
    });
    let mut python = command(sdk_dir().join("python/bin/python"));
    python
        .arg(repository().join("tests/scenarios/tencent/official_sdk.py"))
        .envs(cloud.environment());
    sandbox.node.output(&mut python, "").expect_success("official_sdk.py");

    let mut world = cloud.world();
    assert_eq!(world.pod_routes()["10.244.1.0/24"], "10.200.0.11");
    assert_eq!(world.holder("10.200.5.5").unwrap().primary, "10.200.0.11");
    assert_eq!((world.balancers[0].name.as_str(), world.balancers[0].running), ("生产集群", true));
    assert_eq!(cloud.take_violations().len(), 3, "the script sends three malformed requests");
}
