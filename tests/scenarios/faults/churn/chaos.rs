//! The faults. Only a machine that is off is ever fenced.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use ipkeeper_tests::*;

use super::{Machinery, NODES, Run};
use crate::faults::rig::set_out_of_service;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillDaemon,
    KillController,
    Partition,
    Reboot,
    PowerOffAndFence,
    RestartApiServer,
}

/// Faults are dealt from a shuffled deck, so that even a short run meets each.
const DECK: [(Fault, usize); 6] = [
    (Fault::KillDaemon, 8),
    (Fault::KillController, 1),
    (Fault::Partition, 2),
    (Fault::Reboot, 1),
    (Fault::PowerOffAndFence, 1),
    (Fault::RestartApiServer, 1),
];

/// A long run spreads this many faults over its pods. A short one has a single deck.
const MOST_FAULTS: usize = 140;
const LEAST_PODS_BETWEEN: usize = 15;

/// Deals whole decks until `wanted` pods have lived, and leaves everything running. Returns what it dealt.
pub fn wreak(run: &Run, controller: &mut Process, wanted: usize) -> BTreeMap<Fault, usize> {
    let mut random = fastrand::Rng::with_seed(run.seed);
    let mut dealt = BTreeMap::new();
    let mut boots = 0;
    let lived = || run.lifecycles.load(Ordering::Relaxed);
    let between = wanted.div_ceil(MOST_FAULTS).max(LEAST_PODS_BETWEEN);
    let mut due = 0;
    while lived() < wanted {
        let mut deck: Vec<_> =
            DECK.iter().flat_map(|(fault, count)| vec![*fault; *count]).collect();
        random.shuffle(&mut deck);

        for fault in deck {
            let victim = &run.nodes[random.usize(..NODES)];
            // The pauses below are the length of the fault.
            let lasts = Duration::from_millis(random.u64(..3000));
            boots += 1;
            match fault {
                Fault::KillDaemon => {
                    victim.node.kill_daemon();
                    thread::sleep(lasts / 5);
                    victim.node.start_daemon();
                }
                Fault::KillController => {
                    assert_eq!(controller.status(), None, "the controller ended");
                    controller.kill();
                    *controller = run.start_controller();
                }
                Fault::Partition => partition(run, victim, lasts),
                Fault::Reboot => power_cycle(victim, boots, || thread::sleep(lasts / 5)),
                Fault::PowerOffAndFence => {
                    power_cycle(victim, boots, || {
                        force_delete_pods(run, victim);
                        set_out_of_service(&run.cluster, victim.node.name(), true);
                        thread::sleep(lasts);
                    });
                    // The fence may still be in flight when the node is back.
                    set_out_of_service(&run.cluster, victim.node.name(), false);
                }
                Fault::RestartApiServer => {
                    run.cluster.lab("stop control kube-apiserver");
                    run.cluster.lab("start control kube-apiserver");
                }
            }
            *dealt.entry(fault).or_default() += 1;
            due += between;
            eventually("pods to go on coming and going", || lived() >= due);
        }
    }
    dealt
}

/// The node's pods go on running, while their successors start elsewhere.
fn partition(run: &Run, victim: &Machinery, lasts: Duration) {
    victim.cut_off.store(true, Ordering::Relaxed);
    victim.node.lab("partition");
    force_delete_pods(run, victim);
    thread::sleep(lasts);
    victim.node.lab("heal");
    victim.cut_off.store(false, Ordering::Relaxed);
}

fn power_cycle(victim: &Machinery, next_boot: usize, while_off: impl FnOnce()) {
    // The daemon dies first, in the middle of its calls, so that those end and the power can go.
    victim.node.kill_daemon();
    *victim.power.write().unwrap() = None;
    victim.node.lab("power-off");
    while_off();
    victim.node.power_on();
    *victim.power.write().unwrap() = Some(next_boot);
}

fn force_delete_pods(run: &Run, victim: &Machinery) {
    for pod in run.pods().iter().filter(|pod| pod.node == victim.node.name()) {
        run.delete(pod, true);
    }
}
