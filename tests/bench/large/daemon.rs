//! One real daemon among the simulated nodes.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use ipkeeper_tests::{Container, Process, Workload, eventually, json};

use super::POOL;
use super::fleet::{self, Connected};
use super::population::pod_name;
use crate::allocations::NODE;
use crate::calls::{NOTICE, REST};
use crate::report::Row;
use crate::rig::Rig;
use crate::timing::time_together;
use crate::{seed, usage};

pub const PODS: usize = 110;
/// That of the daemon's periodic reads.
const WINDOW: Duration = Duration::from_secs(20);

/// Returns the daemon, and the seconds from its start to the end of a fixed-address ADD.
pub fn start(rig: &Rig) -> (Process, f64) {
    let (node, kubeconfig) =
        (rig.cluster.machine(NODE), rig.cluster.kubeconfig_as(&rig.cluster.node_token(NODE)));
    let container = node.container();
    let (pod, cni) = rig.bind(&container, Rig::pod(NODE, Some(POOL)));
    let flags = ["--node-name", NODE, "--probe-timeout=0s", "--add-wait=10s", "--kubeconfig"];
    let started = Instant::now();
    let daemon = node.node_daemon(&[&flags[..], &[kubeconfig.to_str().unwrap()]].concat());
    cni.add();
    let seconds = started.elapsed().as_secs_f64();
    cni.del();
    rig.delete(&pod);
    container.destroy();
    (daemon, seconds)
}

pub fn while_kubelets_report(rig: &Rig, fleet: &Connected) -> [Row; 2] {
    let (node, count) = (rig.cluster.machine(NODE), fleet.nodes.len());
    let heard = |job: &dyn Fn()| {
        let (before, started) = (usage::kilobytes(&node), Instant::now());
        job();
        sleep(WINDOW.saturating_sub(started.elapsed()));
        usage::kilobytes(&node) - before
    };
    let report = |number| {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": jiff::Timestamp::now().to_string()});
        let status = format!("{}/status", fleet::name(number));
        rig.cluster.objects("Node").patch(&status, &json!({"status": {"conditions": [ready]}}));
    };
    let (quiet, before) = (heard(&|| ()), fleet.node_events());
    let busy = heard(&|| seed::in_parallel(0..count, report));
    eventually("each node to hear of itself", || fleet.node_events() >= before + count);
    [
        Row::at_most(
            "Other nodes' reports that reach any daemon, when every kubelet reports",
            (fleet.node_events() - before - count) as f64,
            0.0,
            "",
        ),
        Row::untargeted(
            "An idle daemon's traffic in 20 s, with those reports and without",
            format!("{busy:.1} kB, {quiet:.1} kB"),
        ),
    ]
}

/// The claims of the `absent` residents are held elsewhere, so pods of those names must wait.
pub fn memory(rig: &Rig, daemon: &Process, absent: std::ops::Range<usize>) -> [Row; 2] {
    let node = rig.cluster.machine(NODE);
    let containers = Vec::from_iter((0..PODS).map(|_| node.container()));
    let (pods, calls): (Vec<_>, Vec<_>) =
        containers.iter().map(|it| rig.bind(it, Rig::pod(NODE, Some(POOL)))).unzip();
    sleep(NOTICE);
    time_together(&node, &calls, "ADD");
    sleep(REST);
    let at_rest = daemon.resident_megabytes();
    time_together(&node, &calls, "DEL");
    pods.iter().for_each(|pod| rig.delete(pod));

    let waiting = |number| Workload::pod(&pod_name(number)).on_node(NODE).annotate("pool", POOL);
    let calls =
        Vec::from_iter(containers.iter().zip(absent).map(|(it, n)| rig.bind(it, waiting(n))));
    thread::scope(|scope| {
        for (_, cni) in &calls {
            scope
                .spawn(|| assert!(cni.call("ADD").unwrap_err().to_string().contains("still held")));
        }
    });
    containers.iter().for_each(Container::destroy);
    [
        Row::at_most("Daemon's memory at rest, with 110 pods", at_rest, 25.0, " MB"),
        Row::at_most(
            "Its peak, with 110 ADDs at once and then 110 waiting",
            daemon.peak_megabytes(),
            35.0,
            " MB",
        ),
    ]
}
