//! Shows with one cached read that a pod's workload asks for nothing, as most do.
//!
//! Only the workload at the top has a say. The name of a Deployment or a CronJob follows from its
//! child's, so the child need not be read, provided that the workload shows it to be its own.

use ipkeeper_model::{Kind, Pod, Reference};
use ipkeeper_store::Error;
use kube::{Api, Client, ResourceExt};

use crate::workloads::workload_facts;
use crate::{Labels, WorkloadObject, read_cached, workload_resource};

const TEMPLATE_HASH: &str = "pod-template-hash";
/// A CronJob names its Jobs after the minutes since 1970.
const SCHEDULE_DIGITS: usize = 8;

/// False means only that the whole chain must be read. `labels` are the pod's.
pub async fn has_plain_workload(
    client: &Client,
    pod: &Pod,
    labels: &Labels,
) -> Result<bool, Error> {
    let Some((kind, parent)) = pod.next_workload(&[]) else { return Ok(true) };
    let (top_kind, name) = likely_top(kind, parent, labels).unwrap_or((kind, &parent.name));
    let api = Api::namespaced_with(client.clone(), &pod.namespace, &workload_resource(top_kind));
    let Some(object): Option<WorkloadObject> = read_cached(&api, name).await? else {
        return Ok(false);
    };
    let top = [workload_facts(top_kind, &object)];
    let is_top = match top_kind {
        _ if top_kind == kind => {
            object.uid().as_ref() == Some(&parent.uid) && pod.next_workload(&top).is_none()
        }
        // A Deployment adopts every ReplicaSet whose pods it selects.
        Kind::Deployment => object.spec.selector.as_ref().is_some_and(|it| it.matches(labels)),
        _ => object.status.is_some_and(|status| status.runs_job(&parent.uid)),
    };
    Ok(is_top && top[0].annotations.is_empty())
}

fn likely_top<'a>(kind: Kind, parent: &'a Reference, labels: &Labels) -> Option<(Kind, &'a str)> {
    let (name, suffix) = parent.name.rsplit_once('-')?;
    match kind {
        Kind::ReplicaSet if labels.get(TEMPLATE_HASH)? == suffix => Some((Kind::Deployment, name)),
        Kind::Job if suffix.len() == SCHEDULE_DIGITS && suffix.parse::<u32>().is_ok() => {
            Some((Kind::CronJob, name))
        }
        _ => None,
    }
}
