//! The fields that are read of the built-in workloads. One type decodes all of them.

use std::collections::BTreeMap;

use ipkeeper_api::LabelSelector;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::Object;
use serde::{Deserialize, Serialize};

/// Any built-in workload. Its `Api` takes a [`crate::workload_resource`].
pub type WorkloadObject = Object<WorkloadSpec, WorkloadStatus>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadSpec {
    pub replicas: Option<u32>,
    pub parallelism: Option<u32>,
    pub concurrency_policy: Option<String>,
    pub paused: bool,
    pub min_ready_seconds: u32,
    pub progress_deadline_seconds: Option<u32>,
    pub ordinals: Option<Ordinals>,
    #[serde(alias = "updateStrategy")]
    pub strategy: Option<Strategy>,
    pub selector: Option<LabelSelector>,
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

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkloadStatus {
    active: Active,
}

/// A CronJob lists its running Jobs, and a Job counts its pods.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Active {
    Jobs(Vec<ObjectReference>),
    Pods(i64),
}

impl Default for Active {
    fn default() -> Self {
        Self::Pods(0)
    }
}

impl WorkloadStatus {
    pub fn runs_job(&self, uid: &str) -> bool {
        let is_it = |job: &ObjectReference| job.uid.as_deref() == Some(uid);
        matches!(&self.active, Active::Jobs(jobs) if jobs.iter().any(is_it))
    }
}
