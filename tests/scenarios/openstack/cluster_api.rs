//! Cluster API's objects, written as its controllers would.

use ipkeeper_tests::openstack::Server;
use ipkeeper_tests::*;

use super::stage::Stage;

const CORE: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
/// The last is another provider's, whose newer version becomes the group's preferred one.
const KINDS: [(&str, &str, &str); 5] = [
    ("Machine", CORE, "v1beta2"),
    ("MachineDeployment", CORE, "v1beta2"),
    ("OpenStackMachine", INFRASTRUCTURE, "v1beta1"),
    ("OpenStackCluster", INFRASTRUCTURE, "v1beta1"),
    ("DockerMachine", INFRASTRUCTURE, "v1beta2"),
];

/// The resources are served until this is dropped.
pub struct ClusterApi {
    cluster: Cluster,
    name: &'static str,
}

impl ClusterApi {
    /// `name` is that of the workload cluster.
    pub fn install(cluster: &Cluster, name: &'static str) -> Self {
        let installed = Self { cluster: cluster.clone(), name };
        for (kind, group, version) in KINDS {
            let plural = format!("{}s", kind.to_lowercase());
            let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            let definition = json!({
                "metadata": {"name": format!("{plural}.{group}")},
                "spec": {
                    "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                    "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
                },
            });
            let definitions = cluster.objects("CustomResourceDefinition");
            eventually("the last CRD to go", || definitions.request("POST", "", &definition));
        }
        for (kind, ..) in KINDS {
            eventually("the CRD", || installed.objects(kind).request("GET", "", &Value::Null));
        }
        installed
    }

    fn api_version(kind: &str) -> String {
        let (_, group, version) = KINDS.iter().find(|(known, ..)| *known == kind).unwrap();
        format!("{group}/{version}")
    }

    pub fn objects(&self, kind: &str) -> Objects {
        self.cluster.api().objects_of(&Self::api_version(kind), kind, Some("default"))
    }

    pub fn create(&self, kind: &str, name: &str, mut object: Value) {
        object["apiVersion"] = Self::api_version(kind).into();
        object["kind"] = kind.into();
        object["metadata"]["name"] = name.into();
        object["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"] = self.name.into();
        self.objects(kind).create(&object);
    }

    pub fn annotate(&self, kind: &str, name: &str, annotations: Value) {
        self.objects(kind).patch(name, &json!({"metadata": {"annotations": annotations}}));
    }

    /// Adds the server's Machine and OpenStackMachine to a MachineDeployment.
    pub fn add_machine(&self, deployment: &str, server: &Server) {
        let (name, id) = (&server.name, server.provider_id());
        self.create("OpenStackMachine", name, json!({"spec": {"providerID": id}}));
        let reference =
            json!({"apiGroup": INFRASTRUCTURE, "kind": "OpenStackMachine", "name": name});
        let machine = json!({
            "metadata": {"labels": {"cluster.x-k8s.io/deployment-name": deployment}},
            "spec": {"clusterName": self.name, "infrastructureRef": reference},
        });
        self.create("Machine", name, machine);
    }

    pub fn remove_machine(&self, server: &Server) {
        self.objects("Machine").delete(&server.name);
        self.objects("OpenStackMachine").delete(&server.name);
    }

    /// Registers the server's Node, linked to its Machine.
    pub fn join(&self, stage: &Stage, server: &Server) {
        stage.join(server);
        let links = json!({
            "cluster.x-k8s.io/machine": server.name,
            "cluster.x-k8s.io/cluster-name": self.name,
            "cluster.x-k8s.io/cluster-namespace": "default",
        });
        stage.annotate(&server.name, links);
    }
}

impl Drop for ClusterApi {
    fn drop(&mut self) {
        for (kind, group, _) in KINDS {
            let name = format!("{}s.{group}", kind.to_lowercase());
            let definitions = self.cluster.objects("CustomResourceDefinition");
            definitions.request("DELETE", &name, &Value::Null).ok();
        }
    }
}
