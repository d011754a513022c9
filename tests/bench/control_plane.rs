//! The processor time of the API server and of etcd.

use std::fs;
use std::time::Instant;

use ipkeeper_tests::Value;

use crate::rig::Rig;

const TICKS_PER_SECOND: f64 = 100.0;

/// In seconds.
pub struct Spent {
    pub elapsed: f64,
    pub api_server: f64,
    pub etcd: f64,
}

fn used_by(rig: &Rig, program: &str) -> f64 {
    let control = rig.cluster.machine("control");
    let pid = fs::read_to_string(control.dir().join(format!("{program}.pid"))).unwrap();
    let stat = fs::read_to_string(control.path(format!("/proc/{}/stat", pid.trim()))).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
        / TICKS_PER_SECOND
}

/// How far the API server's heap is from one collection of garbage to the next, from 0 to 1.
fn garbage(rig: &Rig) -> f64 {
    let metrics = rig.cluster.api().request("GET", "/metrics", &Value::Null).unwrap();
    let gauge = |name: &str| -> f64 {
        let mut lines = metrics.as_str().unwrap().lines();
        lines.find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
    };
    (2.0 * gauge("go_memstats_heap_alloc_bytes") / gauge("go_memstats_next_gc_bytes") - 1.0)
        .max(0.0)
}

/// A large heap is collected seldom and at great cost, so a job would pay for a whole collection or
/// for none. It starts after one instead, and is charged its share of the next.
pub fn processor_seconds(rig: &Rig, job: impl FnOnce()) -> Spent {
    let now = || ["kube-apiserver", "etcd"].map(|program| used_by(rig, program));
    let [before_collection, _] = now();
    rig.cluster.api().request("GET", "/debug/pprof/heap?gc=1", &Value::Null).unwrap();
    let collection = now()[0] - before_collection;
    let (garbage_before, before, started) = (garbage(rig), now(), Instant::now());
    job();
    let (elapsed, after) = (started.elapsed().as_secs_f64(), now());
    let api_server = after[0] - before[0] + collection * (garbage(rig) - garbage_before);
    Spent { elapsed, api_server, etcd: after[1] - before[1] }
}
