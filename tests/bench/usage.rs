//! What a process or a machine has used, as the kernel counts it.

use std::fs;
use std::time::Duration;

use ipkeeper_tests::{Machine, Process};

/// `field` is VmRSS, or VmHWM for the peak.
pub fn megabytes(process: &Process, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Of its living threads.
pub fn processor_time(process: &Process) -> Duration {
    let threads = fs::read_dir(format!("/proc/{}/task", process.pid())).unwrap();
    let stats =
        threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    stats.map(|stat| Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap())).sum()
}

/// Sent and received on the uplink.
pub fn kilobytes(machine: &Machine) -> f64 {
    let count = |way| {
        fs::read_to_string(machine.path(format!("/sys/class/net/eth0/statistics/{way}_bytes")))
            .unwrap()
    };
    ["rx", "tx"].map(|way| count(way).trim().parse::<f64>().unwrap()).iter().sum::<f64>() / 1e3
}
