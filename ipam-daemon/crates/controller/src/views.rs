//! What the controller keeps of each kind of object.

use std::{collections::BTreeMap, ops::Deref};

use ipkeeper_model::{ANNOTATION_PREFIX, Holder, Kind, Pod, Workload};
use ipkeeper_store::cluster::{NodeFacts, WorkloadObject, WorkloadSpec, pod_facts, workload_facts};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1 as core,
    apimachinery::pkg::{apis::meta::v1::ManagedFieldsEntry, util::intstr::IntOrString},
};
use kube::{
    Resource, ResourceExt,
    core::{NotUsed, Object},
};
use serde::Deserialize;

const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
const DAEMON_SET_REVISION: &str = "deprecated.daemonset.template.generation";
const DAEMON_POD_REVISION: &str = "pod-template-generation";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodView {
    pub facts: Pod,
    /// Differs from `facts.uid` for the mirror of a static pod.
    pub object_uid: String,
    pub created: Timestamp,
    pub ready_since: Option<Timestamp>,
    /// The end of a terminating pod's grace period.
    pub stops_by: Option<Timestamp>,
    /// Only a DaemonSet's pods carry their revision.
    pub revision: Option<u64>,
}

impl Deref for PodView {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        &self.facts
    }
}

impl PodView {
    pub fn new(pod: &core::Pod) -> Self {
        let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let created = pod.creation_timestamp().map(|time| time.0).unwrap_or_default();
        let ready_since = conditions
            .filter(|condition| condition.type_ == "Ready" && condition.status == "True")
            .map(|ready| ready.last_transition_time.as_ref().map_or(created, |time| time.0))
            .next();
        Self {
            facts: pod_facts(pod),
            object_uid: pod.uid().unwrap_or_default(),
            created,
            ready_since,
            stops_by: pod.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            revision: pod.labels().get(DAEMON_POD_REVISION).and_then(|text| text.parse().ok()),
        }
    }

    /// `None` for a pod on its node's network, which has no address of its own.
    pub fn of_networked(pod: &core::Pod) -> Option<Self> {
        Some(Self::new(pod)).filter(|view| !view.host_network)
    }

    /// The pod as a holder that no daemon has vouched for, and so with no boot ID.
    pub fn as_holder(&self) -> Holder {
        Holder {
            node: self.node.clone(),
            boot_id: String::new(),
            pod_uid: self.uid.clone(),
            pod_name: self.name.clone(),
            since: self.created,
            routed: false,
        }
    }

    /// Whether the pod runs, or still means to.
    pub fn is_live(&self) -> bool {
        !self.terminating && !self.finished
    }
}

pub type RolledObject = Object<RolledSpec, NotUsed>;

/// A workload's spec, with the fields that only a handover needs.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RolledSpec {
    #[serde(flatten)]
    common: WorkloadSpec,
    paused: bool,
    min_ready_seconds: u32,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct WorkloadView {
    pub facts: Workload,
    pub deleting: bool,
    /// Rises with each rollout, and with each rollback.
    pub revision: u64,
    /// Set if a rollout starts new pods while old ones still run.
    pub surge: Option<Surge>,
    /// No earlier than the last edit of the workload's own request for addresses.
    pub asked_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Surge {
    /// How many pods Kubernetes itself takes down before their replacements are ready.
    pub max_unavailable: u32,
    pub min_ready: SignedDuration,
    pub paused: bool,
}

impl WorkloadView {
    pub fn new(kind: Kind, object: RolledObject) -> Self {
        let surge = surge(kind, &object.spec);
        let Object { types, metadata, spec, .. } = object;
        let object = WorkloadObject { types, metadata, spec: spec.common, status: None };
        let key = if kind == Kind::DaemonSet { DAEMON_SET_REVISION } else { DEPLOYMENT_REVISION };
        let edits = object.managed_fields().iter().filter(|entry| owns_request(entry));
        Self {
            facts: workload_facts(kind, &object),
            deleting: object.metadata.deletion_timestamp.is_some(),
            revision: object.annotations().get(key).and_then(|text| text.parse().ok()).unwrap_or(0),
            surge,
            asked_at: edits.filter_map(|entry| Some(entry.time.as_ref()?.0)).max(),
        }
    }
}

fn surge(kind: Kind, spec: &RolledSpec) -> Option<Surge> {
    let strategy = spec.common.strategy.as_ref().filter(|it| it.kind == "RollingUpdate")?;
    let rolling = strategy.rolling_update.as_ref()?;
    let surges = matches!(kind, Kind::Deployment | Kind::DaemonSet)
        && share(rolling.max_surge.as_ref()?, 100) > 0;
    let replicas = spec.common.replicas.unwrap_or(1);
    surges.then(|| Surge {
        max_unavailable: rolling.max_unavailable.as_ref().map_or(0, |most| share(most, replicas)),
        min_ready: SignedDuration::from_secs(spec.min_ready_seconds.into()),
        paused: spec.paused,
    })
}

/// A count, or a percentage of `whole` rounded down.
fn share(amount: &IntOrString, whole: u32) -> u32 {
    match amount {
        IntOrString::Int(count) => count.unsigned_abs(),
        IntOrString::String(text) => {
            text.trim_end_matches('%').parse::<u32>().unwrap_or(0).saturating_mul(whole) / 100
        }
    }
}

/// The API server dates each writer's last change, so the controller need not remember when it
/// first saw a request, and a new leader does not take an old request for a new one.
fn owns_request(entry: &ManagedFieldsEntry) -> bool {
    let Some(fields) = &entry.fields_v1 else { return false };
    let annotations = &fields.0["f:metadata"]["f:annotations"];
    ["ip_address", "ip_pool", "pool", "subnet"]
        .iter()
        .any(|key| annotations.get(format!("f:{ANNOTATION_PREFIX}{key}")).is_some())
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeView {
    pub facts: NodeFacts,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub ready: bool,
}

impl NodeView {
    pub fn new(node: core::Node) -> Self {
        let mut conditions = node.status.iter().flat_map(|it| it.conditions.iter().flatten());
        Self {
            facts: NodeFacts::from(&node),
            uid: node.uid().unwrap_or_default(),
            ready: conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
            labels: node.labels().clone(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NamespaceView {
    pub labels: BTreeMap<String, String>,
    pub terminating: bool,
}

impl NamespaceView {
    pub fn new(namespace: core::Namespace) -> Self {
        Self { terminating: is_terminating(&namespace), labels: namespace.labels().clone() }
    }
}

pub fn is_terminating(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// Drops the bulky metadata of a StaticIP or an IPSubnet.
pub fn without_bookkeeping<K: Resource>(mut object: K) -> K {
    object.meta_mut().managed_fields = None;
    object.meta_mut().annotations = None;
    object
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn view(kind: Kind, object: Value) -> WorkloadView {
        WorkloadView::new(kind, serde_json::from_value(object).unwrap())
    }

    #[test]
    fn reads_how_far_kubernetes_rolls_by_itself() {
        for (replicas, max_surge, max_unavailable, expected) in [
            (3, json!("25%"), json!("25%"), Some(0)),
            (4, json!("25%"), json!("25%"), Some(1)),
            (4, json!(1), json!(2), Some(2)),
            (4, json!(0), json!(1), None),
            (4, json!("0%"), json!("10%"), None),
        ] {
            let rolling = json!({"maxSurge": max_surge, "maxUnavailable": max_unavailable});
            let strategy = json!({"type": "RollingUpdate", "rollingUpdate": rolling});
            let spec = json!({"replicas": replicas, "strategy": strategy});
            let view = view(Kind::Deployment, json!({"metadata": {}, "spec": spec}));
            assert_eq!(view.surge.map(|surge| surge.max_unavailable), expected, "{spec}");
        }
    }

    #[test]
    fn dates_a_request_by_its_writer_and_not_by_other_writers() {
        let entry = |key: &str, time: &str| json!({"time": time, "fieldsV1": {"f:metadata": {"f:annotations": {key: {}}}}});
        let entries = [
            entry("f:ipkeeper.generals.space/ip_pool", "2026-01-01T00:00:00Z"),
            entry("f:deployment.kubernetes.io/revision", "2026-02-02T00:00:00Z"),
        ];
        let object = json!({"metadata": {"managedFields": entries}, "spec": {}});
        assert_eq!(view(Kind::Deployment, object).asked_at, "2026-01-01T00:00:00Z".parse().ok());
    }
}
