//! DEL, in every state that it can meet.

use std::time::{Duration, Instant};

use ipkeeper_tests::*;
use nix::sys::signal::Signal;

use super::rig::*;

#[test]
fn after_del_nothing_answers_for_the_address() {
    let rig = Rig::start();
    let pod = rig.pod("a", json!({}));
    pod.call("DEL").unwrap();
    rig.assert_unwired();
    assert!(!pod.try_run("ip link show eth0").success());
}

#[test]
fn del_succeeds_twice_whatever_became_of_the_namespace() {
    let rig = Rig::start();
    let plain = rig.write("plain", "");
    for netns in ["", "/run/netns/gone", plain.to_str().unwrap()] {
        let pod = rig.pod("a", json!({"pool": "single"}));
        let cni = pod.cni.clone().env("CNI_NETNS", netns).env("CNI_ARGS", "");
        cni.del();
        rig.assert_unwired();
        cni.del();
    }
    let pod = rig.pod("a", json!({}));
    pod.destroy();
    pod.cni.del();
    rig.assert_unwired();
}

#[test]
fn a_late_del_spares_a_successor_of_the_same_name() {
    let rig = Rig::start();
    let first = rig.pod("db-0", json!({}));
    first.cni.del();
    let second = rig.pod("db-0", json!({}));
    first.cni.clone().env("CNI_NETNS", "").del();
    assert_eq!(second.ips(), first.ips());
    assert_eq!(second.call("CHECK"), Ok(Value::Null));
    second.assert_answers(&rig.neighbour);
}

#[test]
fn a_namespace_lost_without_del_does_not_block_its_successor() {
    let rig = Rig::start();
    let first = rig.pod("a", json!({}));
    first.destroy();
    let second = rig.pod("a", json!({}));
    assert_eq!(second.ips(), first.ips());
    first.cni.del();
    second.assert_answers(&rig.neighbour);
}

#[test]
fn a_successor_waits_for_its_predecessors_del_and_is_usable_at_once() {
    let rig = Rig::start();
    let first = rig.pod("a", json!({}));
    let second = std::thread::scope(|scope| {
        let adding = scope.spawn(|| rig.pod("a", json!({})));
        throughout(Duration::from_millis(500), "ADD waits", || !adding.is_finished());
        first.assert_answers(&rig.neighbour);
        first.cni.del();
        adding.join().unwrap()
    });
    assert_eq!(second.ips(), FIRST);
    second.enter(|| std::net::UdpSocket::bind((FIRST[1], 0))).unwrap();
    second.assert_answers(&rig.neighbour);
}

#[test]
fn del_with_the_daemon_dead_completes_after_its_restart() {
    let mut rig = Rig::start();
    let pod = rig.pod("a", json!({"pool": "single"}));
    rig.daemon.kill();
    pod.cni.del();
    rig.restart();
    eventually("the link to go", || rig.links().is_empty());
    rig.assert_unwired();
    assert_eq!(rig.pod("b", json!({"pool": "single"})).ips(), pod.ips());
}

#[test]
fn del_does_not_wait_for_a_frozen_daemon_nor_undo_a_later_add() {
    let rig = Rig::start();
    let pod = rig.pod("a", json!({}));
    rig.daemon.signal(Signal::SIGSTOP);
    let started = Instant::now();
    pod.cni.del();
    assert!(started.elapsed() < Duration::from_secs(20));
    rig.daemon.signal(Signal::SIGCONT);
    // podman restarts a container under its old ID.
    pod.cni.add();
    let notes = rig.node.path("/var/lib/ipkeeper/missed-del");
    eventually("the note to be read", || notes.read_dir().unwrap().next().is_none());
    pod.assert_answers(&rig.neighbour);
}

#[test]
fn connections_are_forgotten_when_an_address_changes_hands() {
    let rig = Rig::start();
    let old = rig.pod("old", json!({"pool": "single"}));
    rig.node.run(
        "conntrack -I -p udp -s 10.200.2.1 -d 10.201.0.2 --sport 5 --dport 53 -t 600
         conntrack -I -p udp -s 10.201.0.2 -d 10.200.0.11 --sport 6 --dport 53 -t 600 -g 10.200.2.1
         conntrack -I -p udp -s 10.201.0.2 -d 10.200.0.11 --sport 7 --dport 53 -t 600",
    );
    old.cni.del();
    assert_eq!(rig.pod("new", json!({"pool": "single"})).ips(), old.ips());
    let left = rig.node.run("conntrack -L -p udp");
    assert!(left.lines().count() == 1 && left.contains("sport=7"), "{left}");
}
