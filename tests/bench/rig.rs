//! A control plane, nodes with no kubelet, and the part that a kubelet would play.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use ipkeeper_tests::audit::Audit;
use ipkeeper_tests::{
    Cluster, Cni, Container, Namespace, Process, Value, Workload, eventually, json,
};

pub struct Rig {
    pub namespace: Namespace,
    pub cluster: Cluster,
    pub audit: Audit,
}

impl Rig {
    pub fn start(name: &str, nodes: usize) -> Self {
        eprintln!("starting the lab {name}");
        let audit = Audit::default();
        // This check reads every object from etcd every few minutes. In a large cluster that would put
        // up to a minute of processor time into whatever is being measured just then.
        let flags = audit.api_server_flags() + " --feature-gates=DetectCacheInconsistency=false";
        let cluster = Cluster::options(name)
            .bare(nodes)
            .set("LAB_SECOND_NETWORK", "node1")
            .set("LAB_APISERVER_ARGS", &flags)
            .start();
        for number in 1..=nodes {
            cluster.register_node(&format!("node{number}"));
        }
        let namespace = cluster.namespace("bench");
        // These programs are no longer needed, and they would spend time on every object that is
        // seeded.
        cluster.lab("stop control kube-scheduler");
        cluster.lab("stop control kube-controller-manager");
        Self { namespace, cluster, audit }
    }

    pub fn controller(&self) -> Process {
        self.cluster.machine("control").spawn(&mut self.cluster.controller_command())
    }

    /// Starts a controller. Returns it with the seconds from its taking the Lease until it `works`.
    pub fn take_over(&self, works: impl FnOnce()) -> (Process, f64) {
        let leases = self.cluster.api().objects("Lease", Some("kube-system"));
        let renewed = || leases.get("ipkeeper-controller").unwrap()["spec"]["renewTime"].take();
        let (before, controller) = (renewed(), self.controller());
        eventually("the Lease to be taken", || renewed() != before);
        let start = Instant::now();
        works();
        (controller, start.elapsed().as_secs_f64())
    }

    pub fn await_vouched(&self, fact: &str) {
        eventually(&format!("the controller to vouch for {fact}"), || {
            let index = self.cluster.objects("IPIndex").get("cluster").unwrap_or_default();
            if index["spec"]["cluster"][fact] == true { Ok(()) } else { Err(index) }
        });
    }

    /// Makes or changes a StaticIP on the LAN.
    pub fn pool(&self, name: &str, range: &str, release: &str) {
        self.namespace.apply(json!({
            "apiVersion": "ipkeeper.generals.space/v1", "kind": "StaticIP", "metadata": {"name": name},
            "spec": {"ipPool": format!("{range}/16"), "gateway": "10.200.0.1", "release": release},
        }));
    }

    /// Waits until the controller has counted this many claims in a pool as it now is.
    pub fn await_counted(&self, pool: &str, claims: usize) {
        eventually(&format!("{pool} to count {claims} claims"), || {
            let pool = self.namespace.objects("StaticIP").get(pool).unwrap();
            let status = &pool["status"];
            let counted = ["held", "reserved"]
                .map(|key| status[key].as_u64().unwrap_or(0))
                .iter()
                .sum::<u64>();
            let current = status["observedGeneration"] == pool["metadata"]["generation"];
            if current && counted == claims as u64 { Ok(()) } else { Err(status.to_string()) }
        });
    }

    /// A pod with a fresh name, bound to a node. With no pool, it asks for nothing.
    pub fn pod(node: &str, pool: Option<&str>) -> Workload {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let pod =
            Workload::pod(&format!("pod-{}", COUNT.fetch_add(1, Ordering::Relaxed))).on_node(node);
        pool.into_iter().fold(pod, |pod, pool| pod.annotate("pool", pool))
    }

    pub fn create(&self, pod: Workload) -> Value {
        self.namespace.objects("Pod").create(&pod.into())
    }

    /// Creates a pod, and returns its attachment in `container`.
    pub fn bind(&self, container: &Container, pod: Workload) -> (Value, Cni) {
        let pod = self.create(pod);
        let cni = Cni::new(
            container,
            json!({"cniVersion": "1.0.0", "name": "ipkeeper", "type": "ipkeeper"}),
        );
        let cni = cni.for_pod(&pod);
        (pod, cni)
    }

    pub fn delete(&self, pod: &Value) {
        self.namespace.objects("Pod").force_delete(pod["metadata"]["name"].as_str().unwrap());
    }

    pub fn await_held(&self, node: &str, claims: usize) {
        let selector = format!("ipkeeper.generals.space/node={node}");
        eventually(&format!("{node} to hold {claims} claims"), || {
            self.cluster.objects("IPClaim").labelled(&selector).len() == claims
        });
    }
}
