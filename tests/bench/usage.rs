//! What a process or a machine has used, as the kernel counts it.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use ipkeeper_tests::{Machine, Process};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

pub fn processor_time(process: &Process) -> Duration {
    let clock = clock_getcpuclockid(Pid::from_raw(process.pid().try_into().unwrap())).unwrap();
    clock.now().unwrap().into()
}

/// The percentage of one core that it uses over the time to come.
pub fn processor_share(process: &Process, over: Duration) -> f64 {
    let before = processor_time(process);
    sleep(over);
    100.0 * (processor_time(process) - before).div_duration_f64(over)
}

/// Sent and received on the uplink.
pub fn kilobytes(machine: &Machine) -> f64 {
    let count = |way| {
        fs::read_to_string(machine.path(format!("/sys/class/net/eth0/statistics/{way}_bytes")))
            .unwrap()
    };
    ["rx", "tx"].map(|way| count(way).trim().parse::<f64>().unwrap()).iter().sum::<f64>() / 1e3
}

/// Of all cores, since the machine started.
pub fn stolen_and_all_ticks() -> (f64, f64) {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks = stat.split_whitespace().skip(1).take(8).map(|it| it.parse::<f64>().unwrap());
    let ticks = Vec::from_iter(ticks);
    (ticks[7], ticks.iter().sum())
}
