//! What ipkeeper keeps of a built-in workload.

use ipkeeper_model::{
    ANNOTATION_PREFIX, Annotations, Kind, Pod, Reference, SOURCE_KEYS, Surge, Workload,
    own_annotations,
};
use ipkeeper_store::Error;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{ApiResource, GroupVersionKind};
use kube::{Api, Client, ResourceExt};

use crate::workload_spec::{TemplateMeta, WorkloadObject, WorkloadSpec};
use crate::{controller_of, read_object};

const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
const DAEMON_SET_REVISION: &str = "deprecated.daemonset.template.generation";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct WorkloadView {
    pub facts: Workload,
    pub deleting: bool,
    /// No earlier than the last edit of the workload's own request for addresses.
    pub requested_at: Option<Timestamp>,
}

impl WorkloadView {
    pub fn new(kind: Kind, object: WorkloadObject) -> Self {
        let edits = object.managed_fields().iter().filter(|entry| owns_request(entry));
        Self {
            facts: workload_facts(kind, &object),
            deleting: object.metadata.deletion_timestamp.is_some(),
            requested_at: edits.filter_map(|entry| Some(entry.time.as_ref()?.0)).max(),
        }
    }
}

fn surge(kind: Kind, spec: &WorkloadSpec) -> Option<Surge> {
    let strategy = spec.strategy.as_ref().filter(|it| it.kind == "RollingUpdate")?;
    let rolling = strategy.rolling_update.as_ref()?;
    let max_surge = rolling.max_surge.as_ref()?;
    let surges = matches!(kind, Kind::Deployment | Kind::DaemonSet) && hundredths(max_surge, 1) > 0;
    let replicas = spec.replicas.unwrap_or(1);
    let max_unavailable = rolling.max_unavailable.as_ref();
    let deadline = spec.progress_deadline_seconds;
    // Kubernetes rounds the first up and the second down.
    surges.then(|| Surge {
        max_surge: hundredths(max_surge, replicas).div_ceil(100),
        max_unavailable: max_unavailable.map_or(0, |most| hundredths(most, replicas) / 100),
        progress_deadline: deadline.map(|seconds| SignedDuration::from_secs(seconds.into())),
        min_ready: SignedDuration::from_secs(spec.min_ready_seconds.into()),
        paused: spec.paused,
    })
}

/// A count or a percentage of `whole`, in hundredths of a pod.
fn hundredths(amount: &IntOrString, whole: u32) -> u32 {
    match amount {
        IntOrString::Int(count) => count.unsigned_abs().saturating_mul(100),
        IntOrString::String(text) => {
            text.trim_end_matches('%').parse::<u32>().unwrap_or(0).saturating_mul(whole)
        }
    }
}

/// The API server dates each writer's last change, so the controller need not remember when it
/// first saw a request, and a new leader does not take an old request for a new one.
fn owns_request(entry: &ManagedFieldsEntry) -> bool {
    let Some(fields) = &entry.fields_v1 else { return false };
    let annotations = &fields.0["f:metadata"]["f:annotations"];
    SOURCE_KEYS.iter().any(|key| annotations.get(format!("f:{ANNOTATION_PREFIX}{key}")).is_some())
}

pub fn workload_resource(kind: Kind) -> ApiResource {
    let (group, version) = kind.api_version().split_once('/').unwrap_or_default();
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind.name()))
}

fn annotations_in(metadata: Option<&TemplateMeta>) -> Annotations {
    own_annotations(
        metadata.and_then(|metadata| metadata.annotations.as_ref()).into_iter().flatten(),
    )
}

pub(crate) fn workload_facts(kind: Kind, object: &WorkloadObject) -> Workload {
    let job_template = object.spec.job_template.as_deref();
    let spec = job_template.map_or(&object.spec, |template| &template.spec);
    let mut annotations =
        annotations_in(job_template.and_then(|template| template.metadata.as_ref()));
    annotations.extend(own_annotations(object.annotations()));
    let replicas = match kind {
        Kind::DaemonSet => None,
        Kind::CronJob if object.spec.concurrency_policy.as_deref() == Some("Allow") => None,
        _ => Some(spec.replicas.or(spec.parallelism).unwrap_or(1)),
    };
    let rolling = spec.strategy.as_ref().and_then(|strategy| strategy.rolling_update.as_ref());
    let never_unavailable =
        rolling.and_then(|rolling| rolling.max_unavailable.as_ref()).is_some_and(|most| {
            *most == IntOrString::Int(0) || *most == IntOrString::String("0%".to_owned())
        });
    let key = if kind == Kind::DaemonSet { DAEMON_SET_REVISION } else { DEPLOYMENT_REVISION };
    Workload {
        namespace: object.namespace().unwrap_or_default(),
        reference: Reference {
            api_version: kind.api_version().to_owned(),
            kind: kind.name().to_owned(),
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
        },
        annotations,
        template_annotations: annotations_in(
            spec.template.as_ref().and_then(|template| template.metadata.as_ref()),
        ),
        controller: controller_of(&object.metadata),
        replicas,
        first_ordinal: spec.ordinals.as_ref().map_or(0, |ordinals| ordinals.start),
        forbids_downtime: kind == Kind::Deployment && never_unavailable,
        revision: object.annotations().get(key).and_then(|text| text.parse().ok()).unwrap_or(0),
        surge: surge(kind, &object.spec),
    }
}

/// Reads the latest state of a workload.
pub async fn read_workload(
    client: &Client,
    kind: Kind,
    namespace: &str,
    name: &str,
) -> Result<Option<Workload>, Error> {
    let api = Api::namespaced_with(client.clone(), namespace, &workload_resource(kind));
    Ok(read_object(&api, name).await?.map(|object| workload_facts(kind, &object)))
}

/// Reads the workloads above a pod, nearest first. The inner error is the reference to one that is gone.
pub async fn read_chain(
    client: &Client,
    pod: &Pod,
) -> Result<Result<Vec<Workload>, Reference>, Error> {
    let mut chain = Vec::new();
    while let Some((kind, reference)) = pod.next_workload(&chain) {
        match read_workload(client, kind, &pod.namespace, &reference.name).await? {
            Some(workload) if workload.reference.uid == reference.uid => chain.push(workload),
            _ => return Ok(Err(reference.clone())),
        }
    }
    Ok(Ok(chain))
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
            (3, json!("25%"), json!("25%"), Some((1, 0))),
            (4, json!("25%"), json!("25%"), Some((1, 1))),
            (4, json!(3), json!(2), Some((3, 2))),
            (4, json!(0), json!(1), None),
            (4, json!("0%"), json!("10%"), None),
        ] {
            let rolling = json!({"maxSurge": max_surge, "maxUnavailable": max_unavailable});
            let strategy = json!({"type": "RollingUpdate", "rollingUpdate": rolling});
            let spec = json!({"replicas": replicas, "strategy": strategy});
            let view = view(Kind::Deployment, json!({"metadata": {}, "spec": spec}));
            let counts = view.facts.surge.map(|surge| (surge.max_surge, surge.max_unavailable));
            assert_eq!(counts, expected, "{spec}");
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
        assert_eq!(
            view(Kind::Deployment, object).requested_at,
            "2026-01-01T00:00:00Z".parse().ok()
        );
    }
}
