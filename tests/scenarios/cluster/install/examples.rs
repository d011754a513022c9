//! Every file in manifests/examples.

use std::fs;
use std::path::{Path, PathBuf};

use ipkeeper_tests::{Value, eventually, json, repository};

use super::CONTROL_PLANE;
use super::chart::accepted;

fn files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Cluster API is not installed, so this kind takes any fields.
fn define_machine_deployments() {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    CONTROL_PLANE.objects("CustomResourceDefinition").create(&json!({
        "metadata": {"name": "machinedeployments.cluster.x-k8s.io"},
        "spec": {
            "group": "cluster.x-k8s.io", "scope": "Namespaced",
            "names": {"kind": "MachineDeployment", "plural": "machinedeployments"},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
        },
    }));
    let objects =
        CONTROL_PLANE.api().objects_of("cluster.x-k8s.io/v1beta1", "MachineDeployment", None);
    eventually("the kind to be served", || objects.request("GET", "", &Value::Null));
}

#[test]
fn every_example_applies() {
    define_machine_deployments();
    let examples = files(&repository().join("manifests/examples"));
    assert!(!examples.is_empty());
    for path in examples {
        let relative = path.strip_prefix(repository()).unwrap().display();
        if path.ends_with("values.yaml") {
            accepted(&format!("--values {relative}"));
        } else {
            CONTROL_PLANE
                .kubectl(&format!("apply --validate=strict --warnings-as-errors -f {relative}"));
        }
    }
}
