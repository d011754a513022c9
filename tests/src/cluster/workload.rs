//! Building pods and workloads.

use serde_json::{Value, json};

use super::api::api_version;
use crate::PORT;

/// The full name of one of our annotations.
pub fn annotation(key: &str) -> String {
    format!("ipkeeper.generals.space/{key}")
}

/// A Pod, Deployment, ReplicaSet, StatefulSet, DaemonSet, Job or CronJob. Its pods are labelled
/// `app=NAME`, answer [`Machine::fetch`](crate::Machine::fetch) and stop at once.
#[derive(Clone, Debug)]
pub struct Workload {
    object: Value,
    /// A JSON pointer to the pod or its template.
    template: &'static str,
}

impl Workload {
    #[track_caller]
    pub fn new(kind: &str, name: &str) -> Self {
        let labels = json!({"app": name});
        let mut pod = json!({
            "metadata": {"labels": labels},
            "spec": {
                "dnsPolicy": "Default",
                "terminationGracePeriodSeconds": 5,
                "containers": [{"name": "main", "image": "lab.test/busybox:1", "ports": [{"containerPort": PORT}]}],
            },
        });
        if kind.ends_with("Job") {
            pod["spec"]["restartPolicy"] = "Never".into();
        }
        let (template, mut object) = match kind {
            "Pod" => ("", pod),
            "Job" => ("/spec/template", json!({"spec": {"template": pod}})),
            "CronJob" => (
                "/spec/jobTemplate/spec/template",
                json!({"spec": {"schedule": "* * * * *", "jobTemplate": {"spec": {"template": pod}}}}),
            ),
            _ => (
                "/spec/template",
                json!({"spec": {"selector": {"matchLabels": labels}, "template": pod}}),
            ),
        };
        if kind == "StatefulSet" {
            object["spec"]["serviceName"] = name.into();
        }
        object["apiVersion"] = api_version(kind).into();
        object["kind"] = kind.into();
        object["metadata"]["name"] = name.into();
        Self { object, template }
    }

    pub fn pod(name: &str) -> Self {
        Self::new("Pod", name)
    }

    pub fn deployment(name: &str) -> Self {
        Self::new("Deployment", name)
    }

    pub fn stateful_set(name: &str) -> Self {
        Self::new("StatefulSet", name)
    }

    pub fn replicas(self, count: u32) -> Self {
        self.merge(json!({"spec": {"replicas": count}}))
    }

    /// Sets one of our annotations, such as `ip_pool`, on the workload itself.
    pub fn annotate(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"annotations": {annotation(key): value}}}))
    }

    pub fn annotate_template(self, key: &str, value: &str) -> Self {
        self.merge_template(json!({"metadata": {"annotations": {annotation(key): value}}}))
    }

    /// Binds the pods to a node, with no scheduler.
    pub fn on_node(self, node: &str) -> Self {
        self.merge_template(json!({"spec": {"nodeName": node}}))
    }

    /// Runs a shell script in place of the server, which is the command `serve`.
    pub fn script(self, script: &str) -> Self {
        self.merge_container(json!({"command": ["sh", "-c", script]}))
    }

    pub fn merge(self, fields: Value) -> Self {
        self.merge_at("", fields)
    }

    pub fn merge_template(self, fields: Value) -> Self {
        let pointer = self.template;
        self.merge_at(pointer, fields)
    }

    pub fn merge_container(self, fields: Value) -> Self {
        let pointer = format!("{}/spec/containers/0", self.template);
        self.merge_at(&pointer, fields)
    }

    fn merge_at(mut self, pointer: &str, fields: Value) -> Self {
        merge(self.object.pointer_mut(pointer).unwrap(), fields);
        self
    }
}

fn merge(target: &mut Value, fields: Value) {
    match fields {
        Value::Object(fields) => {
            fields.into_iter().for_each(|(key, value)| merge(&mut target[key], value))
        }
        other => *target = other,
    }
}

impl From<Workload> for Value {
    fn from(workload: Workload) -> Self {
        workload.object
    }
}
