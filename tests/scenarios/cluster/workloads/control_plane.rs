//! A control plane with no nodes, for scenarios that start and stop the controller themselves.

use std::{process::Command, sync::LazyLock};

use ipkeeper_tests::*;
use parking_lot::{Mutex, MutexGuard};

const HTTP_PORT: u16 = 9742;

/// Like an API server before 1.34, it streams no lists.
static PLANE: LazyLock<Mutex<Cluster>> = LazyLock::new(|| {
    let options = Cluster::options("controller").bare(0);
    Mutex::new(options.set("LAB_APISERVER_ARGS", "--feature-gates=WatchList=false").start())
});

/// Locks the control plane for one test, which finds no controller running and no Lease.
pub fn control_plane() -> MutexGuard<'static, Cluster> {
    let cluster = PLANE.lock();
    leases(&cluster).delete("ipkeeper-controller");
    cluster
}

pub fn leases(cluster: &Cluster) -> Objects {
    cluster.api().objects("Lease", Some("kube-system"))
}

/// A replica of the controller, named after its machine. It is killed when dropped.
pub struct Replica {
    pub process: Process,
    machine: Machine,
}

impl Replica {
    pub fn spawn(machine: Machine, mut command: Command) -> Self {
        let address = format!("127.0.0.1:{HTTP_PORT}");
        command.args(["--identity", machine.name(), "--http-address", &address]);
        Self { process: machine.spawn(&mut command), machine }
    }

    pub fn ready(cluster: &Cluster, machine: &str) -> Self {
        let replica = Self::spawn(cluster.machine(machine), cluster.controller_command());
        let is_ready = || replica.get("/readyz").is_some_and(|(status, _)| status == 200);
        replica.process.await_ready("the controller to be ready", is_ready);
        replica
    }

    pub fn get(&self, path: &str) -> Option<(u16, String)> {
        self.machine.http_get("127.0.0.1", HTTP_PORT, path).ok()
    }

    /// The sum of the series whose line starts with `series`.
    pub fn metric(&self, series: &str) -> f64 {
        let (_, text) = self.get("/metrics").unwrap();
        let lines = text.lines().filter(|line| line.starts_with(series));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub fn leads(&self) -> bool {
        self.metric("ipkeeper_controller_leader") == 1.0
    }

    /// How many changes it has tried to make.
    pub fn actions(&self) -> f64 {
        self.metric("ipkeeper_controller_actions_total")
    }
}
