//! The built-in workloads, read through one slim type.

use std::collections::BTreeMap;

use ipkeeper_model::{Annotations, Kind, Pod, Reference, Workload, own_annotations};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{ApiResource, GroupVersionKind, NotUsed, Object};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use super::{controller_of, within_deadline};
use crate::Error;

/// Any built-in workload. Its `Api` takes a [`workload_resource`].
pub type WorkloadObject = Object<WorkloadSpec, NotUsed>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadSpec {
    pub replicas: Option<u32>,
    pub parallelism: Option<u32>,
    pub concurrency_policy: Option<String>,
    pub ordinals: Option<Ordinals>,
    #[serde(alias = "updateStrategy")]
    pub strategy: Option<Strategy>,
    pub template: Option<Template>,
    pub job_template: Option<Box<JobTemplate>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: String,
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RollingUpdate {
    pub max_unavailable: Option<IntOrString>,
    pub max_surge: Option<IntOrString>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Template {
    pub metadata: Option<TemplateMeta>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TemplateMeta {
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobTemplate {
    pub metadata: Option<TemplateMeta>,
    pub spec: WorkloadSpec,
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

pub fn workload_facts(kind: Kind, object: &WorkloadObject) -> Workload {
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
    }
}

/// Reads the latest state of a workload.
pub async fn read_workload(
    client: &Client,
    kind: Kind,
    namespace: &str,
    name: &str,
) -> Result<Option<Workload>, Error> {
    let api =
        Api::<WorkloadObject>::namespaced_with(client.clone(), namespace, &workload_resource(kind));
    Ok(within_deadline(api.get_opt(name)).await?.map(|object| workload_facts(kind, &object)))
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
