//! Installing ipkeeper as a user does.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use serde_json::Value;

use crate::{Cluster, Output, Version, binaries, binary, command, eventually, repository};

pub(super) const NAMESPACE: &str = "kube-system";
const MANIFEST: &str = "manifests/ipkeeper.yaml";

/// The image of the binaries under test, rebuilt if one of them is newer.
static IMAGE: LazyLock<PathBuf> = LazyLock::new(|| {
    let archive = binaries().join("ipkeeper.oci.tar");
    if ["ipkeeper", "ipkeeperd", "ipkeeperctl"]
        .iter()
        .any(|name| modified(&binary(name)) > modified(&archive))
    {
        Output::of(command(repository().join("hack/image")).arg("--binaries").arg(binaries()))
            .expect_success("hack/image");
    }
    archive
});

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

impl Cluster {
    /// Imports the image on every node. On a kept lab, pods of an older image are replaced.
    pub fn load_image(&self) {
        let loaded = modified(&self.lab.dir.join("images/ipkeeper.oci.tar"));
        if loaded < modified(&IMAGE) {
            self.lab.run(&["load-image", IMAGE.to_str().unwrap()]);
            if loaded.is_some() {
                self.kubectl(&format!(
                    "-n {NAMESPACE} delete pods -l app.kubernetes.io/name=ipkeeper"
                ));
            }
        }
    }

    /// Applies the manifest, but for the DaemonSet and the Deployment.
    pub fn install_resources(&self) {
        self.apply_without_pods(&fs::read_to_string(repository().join(MANIFEST)).unwrap());
    }

    /// The same for the chart with these flags, such as a cloud's.
    #[track_caller]
    pub fn install_resources_for(&self, flags: &str) {
        let helm = format!("helm template ipkeeper manifests/chart -n {NAMESPACE} {flags}");
        self.apply_without_pods(&self.admin(&helm, "").expect_success(&helm));
    }

    fn apply_without_pods(&self, manifest: &str) {
        let runs_pods = |document: &&str| {
            document.lines().any(|line| ["kind: DaemonSet", "kind: Deployment"].contains(&line))
        };
        let rest: Vec<_> =
            manifest.split("\n---\n").filter(|document| !runs_pods(document)).collect();
        self.admin("kubectl apply -f -", &rest.join("\n---\n")).expect_success("kubectl apply");
        for kind in
            ["IPClaim", "IPHistory", "IPIndex", "IPNode", "IPRouter", "IPSubnet", "StaticIP"]
        {
            eventually("the CRDs to be served", || {
                self.objects(kind).request("GET", "", &Value::Null)
            });
        }
    }

    pub fn install_manifest(&self) {
        self.load_image();
        self.kubectl(&format!("apply -f {MANIFEST}"));
        self.await_installed();
    }

    /// Installs a release from its own image and manifest.
    pub fn install_released_manifest(&self, release: &Version) {
        self.lab.run(&["load-image", release.released_image().to_str().unwrap()]);
        self.admin("kubectl apply -f -", &release.read(MANIFEST)).expect_success("kubectl apply");
        self.await_installed();
    }

    /// The node on which the manifest's leading controller runs.
    #[track_caller]
    pub fn leading_node(&self) -> String {
        eventually("a controller to lead", || {
            let lease = self.api.objects("Lease", Some(NAMESPACE)).get("ipkeeper-controller")?;
            let name = lease["spec"]["holderIdentity"].as_str()?;
            let pod = self.api.objects("Pod", Some(NAMESPACE)).get(name)?;
            Some(pod["spec"]["nodeName"].as_str()?.to_owned())
        })
    }

    /// The metrics on this port of every node that serves it: 9741 for daemons, 9742 for controllers.
    pub fn scrape(&self, port: u16) -> String {
        let nodes = (1..=self.options.nodes).map(|number| self.machine(&format!("node{number}")));
        let replies = nodes.filter_map(|node| node.http_get("127.0.0.1", port, "/metrics").ok());
        replies.map(|(_, body)| body).collect()
    }

    /// Installs or upgrades the chart with these flags, such as `--set a=b`. It does not wait.
    #[track_caller]
    pub fn install_chart(&self, flags: &str) {
        self.load_image();
        let helm =
            format!("helm upgrade --install ipkeeper manifests/chart -n {NAMESPACE} {flags}");
        self.admin(&helm, "").expect_success(&helm);
    }

    /// Waits until daemons and controllers are rolled out and every node takes pods.
    #[track_caller]
    pub fn await_installed(&self) {
        let nodes = self.options.nodes;
        self.await_rollout(
            "DaemonSet",
            "ipkeeper-node",
            ["updatedNumberScheduled", "numberReady"],
            nodes,
        );
        self.await_rollout(
            "Deployment",
            "ipkeeper-controller",
            ["updatedReplicas", "readyReplicas"],
            nodes.min(2),
        );
        eventually("the nodes to lose their taints", || {
            let taints = self
                .objects("Node")
                .list()
                .into_iter()
                .map(|mut node| node["spec"]["taints"].take());
            taints.into_iter().find(|taints| !taints.is_null()).map_or(Ok(()), Err)
        });
    }

    #[track_caller]
    fn await_rollout(&self, kind: &str, name: &str, counters: [&str; 2], wanted: usize) {
        eventually(&format!("{name} to be ready (logs: {})", self.logs().display()), || {
            let object = self.api.objects(kind, Some(NAMESPACE)).get(name).unwrap_or_default();
            let status = &object["status"];
            let done = status["observedGeneration"] == object["metadata"]["generation"]
                && counters.iter().all(|counter| status[counter].as_u64() >= Some(wanted as u64));
            if done { Ok(()) } else { Err(status.to_string()) }
        });
    }
}
