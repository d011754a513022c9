//! Pods on a bridge that holds the uplink.

use ipkeeper_tests::*;

use super::rig::*;

fn on_bridge() -> Value {
    json!({"bridge": "lan0"})
}

#[test]
fn a_bridged_pod_is_on_the_lan_itself() {
    let rig = Rig::bridged();
    let [pod, other] = ["a", "b"].map(|name| rig.pod(name, on_bridge()));
    for client in [&rig.neighbour, &rig.outside, &rig.node, &other] {
        pod.assert_answers(client);
    }
    let _server = rig.node.serve();
    assert_eq!(["10.200.0.11", "fd00:200::11"].map(|node| pod.fetch(node).unwrap().client), FIRST);
    assert!(rig.neighbour.run("ip neigh show 10.200.1.1").contains(&mac_of(&pod, "eth0")));
    assert_eq!(rig.wiring(), "");
    assert_eq!(pod.call("CHECK"), Ok(Value::Null));
}

#[test]
fn the_mac_stays_with_the_address() {
    let rig = Rig::bridged();
    let first = rig.pod("a", on_bridge());
    let mac = mac_of(&first, "eth0");
    first.cni.del();
    rig.assert_unwired();
    assert_eq!(mac_of(&rig.pod("a", on_bridge()), "eth0"), mac);
}

#[test]
fn a_silent_pod_is_announced() {
    let rig = Rig::bridged();
    for ip in FIRST {
        rig.neighbour
            .run(&format!("ip neigh add {ip} lladdr 02:00:00:00:00:99 dev eth0 nud reachable"));
    }
    let mac = mac_of(&rig.pod("a", on_bridge()), "eth0");
    eventually("the announcements", || rig.neighbour.run("ip neigh").matches(&mac).count() == 2);
}

#[test]
fn a_port_that_is_taken_off_the_bridge_comes_back() {
    let rig = Rig::bridged();
    let pod = rig.pod("a", on_bridge());
    rig.node.run(&format!("ip link set {} nomaster", pod.host_link()));
    eventually("the repair", || pod.call("CHECK"));
    pod.assert_answers(&rig.outside);
}

#[test]
fn a_bridged_pod_cannot_send_from_another_address() {
    let rig = Rig::bridged();
    let [_victim, pod] = ["a", "b"].map(|name| rig.pod(name, on_bridge()));
    super::wiring::assert_cannot_forge(&rig, &pod, FIRST);
}
