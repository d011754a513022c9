//! What daemons ask of the API server, which must not grow with the cluster.

mod claims;
mod nodes;
mod shortage;

use ipkeeper_tests::audit::{Audit, DAEMON, Mark};
use ipkeeper_tests::*;

/// Two daemons and a controller, on a control plane that logs their requests.
struct Stage {
    cluster: Cluster,
    audit: Audit,
    start: Mark,
    controller: Process,
    _daemons: [Process; 2],
}

impl Stage {
    fn start(name: &str) -> Self {
        let audit = Audit::default();
        let options = Cluster::options(name).bare(2);
        let cluster = options.set("LAB_APISERVER_ARGS", &audit.api_server_flags()).start();
        let start = audit.mark();
        let _daemons = ["node1", "node2"].map(|node| {
            cluster.register_node(node);
            cluster.node_daemon(node, &["--probe-timeout=0s"])
        });
        let controller = cluster.machine("control").spawn(&mut cluster.controller_command());
        let stage = Self { cluster, audit, start, controller, _daemons };
        stage.await_fact("claimsListed", true);
        stage.await_wide_watches("nodes", 0);
        stage
    }

    #[track_caller]
    fn await_fact(&self, fact: &str, value: bool) {
        eventually(&format!("{fact} to be {value}"), || {
            let index = self.cluster.objects("IPIndex").get("cluster").unwrap_or_default();
            if index["spec"]["cluster"][fact] == value { Ok(()) } else { Err(index) }
        });
    }

    /// Waits until the daemons have this many watches of a kind that no name narrows.
    #[track_caller]
    fn await_wide_watches(&self, resource: &str, count: usize) {
        eventually(&format!("{count} wide watches of {resource}"), || {
            let mut watches = self.start.open_watches(DAEMON);
            watches.retain(|it| it.resource == resource && it.name.is_empty());
            if watches.len() == count { Ok(()) } else { Err(watches) }
        });
    }

    /// Plays the kubelet for a pod that exists.
    fn attachment(&self, pod: &Value) -> Cni {
        let node = self.cluster.machine(pod["spec"]["nodeName"].as_str().unwrap());
        let config = json!({"cniVersion": "1.1.0", "name": "ipkeeper", "type": "ipkeeper"});
        Cni::new(&node.container(), config).for_pod(pod)
    }

    /// Waits until this many claims are held by pods that exist, and returns all claims' addresses.
    #[track_caller]
    fn await_held(&self, namespace: &Namespace, count: usize) -> Vec<String> {
        eventually(&format!("{count} claims to be held"), || {
            let (pods, claims) =
                (namespace.objects("Pod").list(), self.cluster.objects("IPClaim").list());
            let holders = claims.iter().map(|claim| &claim["spec"]["holder"]["podUid"]);
            let live =
                holders.clone().filter(|uid| pods.iter().any(|it| it["metadata"]["uid"] == **uid));
            let counts = (live.count(), holders.filter(|uid| !uid.is_null()).count());
            let address = |claim: &Value| claim["spec"]["address"].as_str().unwrap().to_owned();
            if counts == (count, count) {
                Ok(claims.iter().map(address).collect())
            } else {
                Err(counts)
            }
        })
    }
}
