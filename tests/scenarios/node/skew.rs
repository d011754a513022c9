//! A plugin that is a release ahead of its daemon. grpcurl stands in for it, with an API that has grown.

use std::fs;

use ipkeeper_tests::*;

use super::rig::*;

fn add_as_later_plugin(rig: &Rig, container: &Container, wiring: &str) -> Output {
    let api = fs::read_to_string(repository().join("proto/ipkeeper/v1/node.proto"))
        .unwrap()
        .replace("message AddRequest {", "message AddRequest { string later = 1000;")
        .replace("WIRING_ROUTED = 0;", "WIRING_ROUTED = 0; WIRING_LATER = 1000;");
    let api = rig.write("later.proto", &api);
    let request = json!({
        "attachment": {"container_id": "a", "ifname": "eth0"}, "network": "lan", "pool": "first",
        "netns": container.netns(), "wiring": wiring, "later": "unheard of",
    });
    let mut grpcurl = command("grpcurl");
    grpcurl.arg("-import-path").arg(api.parent().unwrap());
    grpcurl.args(["-proto", "later.proto", "-plaintext", "-d", "@"]);
    grpcurl.args(["unix:///var/run/ipkeeper/ipkeeper.sock", "ipkeeper.v1.Node/Add"]);
    rig.node.output(&mut grpcurl, request.to_string())
}

#[test]
fn a_new_field_is_ignored_and_a_new_wiring_is_refused() {
    let rig = Rig::start();
    let container = rig.node.container();
    let refused = add_as_later_plugin(&rig, &container, "WIRING_LATER");
    assert!(refused.stderr.contains("upgrade the daemon"), "{}", refused.stderr);
    rig.assert_unwired();

    add_as_later_plugin(&rig, &container, "WIRING_ROUTED").expect_success("Add");
    assert!(rig.neighbour.ping(FIRST[0]));
}
