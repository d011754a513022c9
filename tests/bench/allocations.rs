//! What a pod's life costs one real daemon and the API server, at several sizes of cluster.

use std::thread::sleep;
use std::time::Duration;

use ipkeeper_tests::audit::DAEMON;
use ipkeeper_tests::within;

use crate::calls::NOTICE;
use crate::control_plane::processor_seconds;
use crate::report::{figure, verdict};
use crate::rig::Rig;
use crate::timing::{percentile, time};
use crate::usage;

pub const NODE: &str = "node1";
const WITH_NOTICE: usize = 40;
const WITHOUT_NOTICE: usize = 100;
/// Each with the most that it may grow.
const MEASURES: [(&str, f64); 5] = [
    ("ADD, p50, ms", 1.2),
    ("ADD with no notice, p50, ms", 1.2),
    ("Daemon's API requests", 1.2),
    ("Daemon's API traffic, kB", 1.2),
    ("API server's processor time, ms", 1.3),
];

pub struct Costs {
    figures: [f64; MEASURES.len()],
    /// A virtual machine's host slows every call while it takes the cores.
    percent_stolen: f64,
}

impl Costs {
    pub fn processor_milliseconds(&self) -> f64 {
        self.figures[4]
    }
}

/// One row for each measure, with a column for each size.
pub fn growth(layout: &str, sizes: &[Costs]) -> Vec<Vec<String>> {
    let row = |(index, (what, limit)): (usize, (&str, f64))| {
        let ratio = sizes[sizes.len() - 1].figures[index] / sizes[0].figures[index];
        let figures = sizes.iter().map(|costs| figure(costs.figures[index]));
        let ending = [format!("{ratio:.2}x"), verdict(ratio, limit, "x")];
        [layout.to_owned(), what.to_owned()].into_iter().chain(figures).chain(ending).collect()
    };
    let stolen = [layout, "Time that the host took meanwhile, %"].map(str::to_owned).into_iter();
    let stolen = stolen.chain(sizes.iter().map(|costs| figure(costs.percent_stolen)));
    let stolen = stolen.chain([String::new(), String::new()]).collect();
    MEASURES.into_iter().enumerate().map(row).chain([stolen]).collect()
}

/// Pods start and stop one after another. Each is a new owner, which costs the most. `idle` is the
/// share of a core that the API server uses anyway.
pub fn measure(rig: &Rig, idle: f64, pool: impl Fn(usize) -> String) -> Costs {
    let (node, claims) = (rig.cluster.machine(NODE), rig.cluster.objects("IPClaim"));
    let lifecycle = |index, notice| {
        let container = node.container();
        let (pod, cni) = rig.bind(&container, Rig::pod(NODE, Some(&pool(index))));
        sleep(notice);
        let latency = time(&node, &cni, "ADD");
        let link = container.json("ip -j -4 address show eth0");
        let address = link[0]["addr_info"][0]["local"].as_str().unwrap().to_owned();
        cni.del();
        rig.delete(&pod);
        container.destroy();
        // Looking sooner would cost the API server more than the pod does.
        sleep(Duration::from_millis(100));
        within(Duration::from_secs(30), "the address to be given up", || {
            claims.get(&address).is_none_or(|claim| claim["spec"]["holder"].is_null())
        });
        latency
    };
    lifecycle(0, Duration::ZERO);
    let (mark, traffic) = (rig.audit.mark(), usage::kilobytes(&node));
    let (mut medians, mut percent_stolen) = ([0.0; 2], 0.0);
    let spent = processor_seconds(rig, || {
        let before = usage::stolen_and_all_ticks();
        medians =
            [(WITH_NOTICE, NOTICE), (WITHOUT_NOTICE, Duration::ZERO)].map(|(count, notice)| {
                percentile(&Vec::from_iter((0..count).map(|index| lifecycle(index, notice))), 50)
            });
        let after = usage::stolen_and_all_ticks();
        percent_stolen = 100.0 * (after.0 - before.0) / (after.1 - before.1);
    });
    let count = (WITH_NOTICE + WITHOUT_NOTICE) as f64;
    // Simulated nodes share the daemon's account.
    let requests = Vec::from_iter(mark.requests(DAEMON).into_iter().filter(|it| it.node == NODE));
    assert!(!requests.is_empty(), "the audit log names no request of {NODE}");
    eprintln!(
        "{} of the daemon's requests were scans",
        requests.iter().filter(|it| it.is_scan()).count()
    );
    let figures = [
        medians[0],
        medians[1],
        requests.len() as f64 / count,
        (usage::kilobytes(&node) - traffic) / count,
        1e3 * (spent.api_server - idle * spent.elapsed) / count,
    ];
    Costs { figures, percent_stolen }
}
