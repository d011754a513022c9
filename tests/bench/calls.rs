//! ADD and DEL, interleaved with the baseline's on the same node.

use std::thread::sleep;
use std::time::Duration;

use ipkeeper_tests::{Cni, Container, Machine, Process, json};

use crate::report::{Comparison, Row};
use crate::rig::Rig;
use crate::timing::{percentile, time, time_together};
use crate::{second_network, usage};

const ROUNDS: usize = 300;
const UNNOTICED_ROUNDS: usize = 50;
const IDLING_ROUNDS: usize = 100;
const IDLING: Duration = Duration::from_millis(50);
const BURSTS: usize = 3;
const BURST_SIZE: usize = 110;
/// The time that a kubelet takes from the binding of a pod to its ADD.
pub const NOTICE: Duration = Duration::from_millis(300);
/// Lets the kernel finish deleting a link, so that no call pays for the one before it.
pub const SETTLE: Duration = Duration::from_millis(30);
/// Longer than the daemon takes to hand back the memory of a burst.
pub const REST: Duration = Duration::from_secs(12);
const IDLE: Duration = Duration::from_secs(30);
const NODE: &str = "node1";
const POOL: &str = "calls";

pub fn baseline(container: &Container) -> Cni {
    let ipam =
        json!({"type": "host-local", "subnet": "10.99.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]});
    Cni::new(
        container,
        json!({"cniVersion": "1.0.0", "name": "baseline", "type": "ptp", "ipam": ipam}),
    )
}

pub fn measure(rig: &Rig) -> (Vec<Comparison>, Vec<Row>) {
    rig.pool(POOL, "10.200.1.1-10.200.8.254", "workload");
    rig.await_counted(POOL, 0);
    let node = rig.cluster.machine(NODE);
    let daemon = rig.cluster.node_daemon(NODE, &[]);
    let mut comparisons = one_at_a_time(rig, &node);
    comparisons.push(after_idling(rig, &node));
    let (burst, mut costs) = all_at_once(rig, &node, &daemon);
    costs.extend([
        Row::at_most(
            "Node daemon's claim writes in a fixed-address pod's life",
            writes_per_pod(rig, &node, Some(POOL)),
            2.0,
            "",
        ),
        Row::at_most("The same for a pod-CIDR pod", writes_per_pod(rig, &node, None), 0.0, ""),
    ]);
    comparisons.push(second_network::measure(rig, &node));
    daemon.terminate();
    let _daemon = rig.cluster.node_daemon(NODE, &["--probe-timeout=0s"]);
    comparisons.extend([without_notice(rig, &node), burst]);
    (comparisons, costs)
}

pub fn compare(
    what: &'static str,
    ours: &[f64],
    baseline: &[f64],
    percent: usize,
    target_ratio: f64,
) -> Comparison {
    Comparison {
        what,
        ours: percentile(ours, percent),
        baseline: percentile(baseline, percent),
        target_ratio,
    }
}

fn one_at_a_time(rig: &Rig, node: &Machine) -> Vec<Comparison> {
    eprintln!("timing {ROUNDS} rounds of ADD and DEL");
    let [mut adds, mut dels]: [[Vec<f64>; 3]; 2] = Default::default();
    for round in 0..ROUNDS {
        let containers = [(); 3].map(|()| node.container());
        let (fixed_pod, fixed) = rig.bind(&containers[1], Rig::pod(NODE, Some(POOL)));
        let (plain_pod, plain) = rig.bind(&containers[2], Rig::pod(NODE, None));
        let calls = [baseline(&containers[0]), fixed, plain];
        let order = [0, 1, 2].map(|turn| (round + turn) % 3);
        sleep(NOTICE);
        for index in order {
            adds[index].push(time(node, &calls[index], "ADD"));
        }
        for index in order {
            dels[index].push(time(node, &calls[index], "DEL"));
            sleep(SETTLE);
        }
        [fixed_pod, plain_pod].iter().for_each(|pod| rig.delete(pod));
        containers.iter().for_each(Container::destroy);
    }
    vec![
        compare("Fixed-address ADD, p50", &adds[1], &adds[0], 50, 0.35),
        compare("Fixed-address ADD, p99", &adds[1], &adds[0], 99, 0.5),
        compare("Pod-CIDR ADD, p50", &adds[2], &adds[0], 50, 0.35),
        compare("Fixed-address DEL, p50", &dels[1], &dels[0], 50, 0.2),
    ]
}

/// Before each call the processor has had time to sleep, as on a quiet node.
fn after_idling(rig: &Rig, node: &Machine) -> Comparison {
    let mut times: [Vec<f64>; 2] = Default::default();
    for round in 0..IDLING_ROUNDS {
        let containers = [(); 2].map(|()| node.container());
        let (pod, ours) = rig.bind(&containers[0], Rig::pod(NODE, Some(POOL)));
        let calls = [ours, baseline(&containers[1])];
        sleep(NOTICE - IDLING);
        for index in [round % 2, 1 - round % 2] {
            sleep(IDLING);
            times[index].push(time(node, &calls[index], "ADD"));
        }
        calls.iter().for_each(Cni::del);
        rig.delete(&pod);
        containers.iter().for_each(Container::destroy);
    }
    compare("Fixed-address ADD after 50 ms idle, p50", &times[0], &times[1], 50, 0.3)
}

fn without_notice(rig: &Rig, node: &Machine) -> Comparison {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..UNNOTICED_ROUNDS {
        let containers = [(); 2].map(|()| node.container());
        let reference = baseline(&containers[0]);
        sleep(SETTLE);
        theirs.push(time(node, &reference, "ADD"));
        let (pod, cni) = rig.bind(&containers[1], Rig::pod(NODE, Some(POOL)));
        ours.push(time(node, &cni, "ADD"));
        cni.del();
        rig.delete(&pod);
        reference.del();
        containers.iter().for_each(Container::destroy);
    }
    compare("Fixed-address ADD, no notice, no probe, p50", &ours, &theirs, 50, 1.5)
}

/// The comparison, and what the daemon costs with the pods of the last burst attached.
fn all_at_once(rig: &Rig, node: &Machine, daemon: &Process) -> (Comparison, Vec<Row>) {
    eprintln!("timing {BURSTS} bursts of {BURST_SIZE} ADDs");
    let (mut ours, mut theirs, mut costs) = (Vec::new(), Vec::new(), Vec::new());
    let containers: Vec<_> = (0..BURST_SIZE).map(|_| node.container()).collect();
    for burst in 1..=BURSTS {
        let references: Vec<_> = containers.iter().map(baseline).collect();
        sleep(NOTICE);
        theirs.push(time_together(node, &references, "ADD"));
        time_together(node, &references, "DEL");

        let (pods, calls): (Vec<_>, Vec<_>) = containers
            .iter()
            .map(|container| rig.bind(container, Rig::pod(NODE, Some(POOL))))
            .unzip();
        sleep(NOTICE);
        ours.push(time_together(node, &calls, "ADD"));
        if burst == BURSTS {
            costs.extend(when_full(daemon));
        }
        time_together(node, &calls, "DEL");
        pods.iter().for_each(|pod| rig.delete(pod));
        rig.await_held(NODE, 0);
        rig.await_counted(POOL, 0);
    }
    containers.iter().for_each(Container::destroy);
    (compare("110 fixed-address ADDs at once, in all", &ours, &theirs, 50, 0.3), costs)
}

fn when_full(daemon: &Process) -> [Row; 3] {
    sleep(REST);
    let (memory, share) = (daemon.resident_megabytes(), usage::processor_share(daemon, IDLE));
    [
        Row::at_most("Node daemon's resident memory with 110 pods", memory, 20.0, " MB"),
        Row::untargeted(
            "Its peak, in a burst of 110 calls",
            format!("{:.1} MB", daemon.peak_megabytes()),
        ),
        Row::at_most("Its share of a core, idle with 110 pods", share, 0.1, "%"),
    ]
}

fn writes_per_pod(rig: &Rig, node: &Machine, pool: Option<&str>) -> f64 {
    const PODS: u8 = 10;
    let mark = rig.audit.mark();
    for _ in 0..PODS {
        let container = node.container();
        let (pod, cni) = rig.bind(&container, Rig::pod(NODE, pool));
        cni.add();
        cni.del();
        rig.delete(&pod);
        container.destroy();
        rig.await_held(NODE, 0);
    }
    mark.claim_writes() / f64::from(PODS)
}
