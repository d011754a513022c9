//! What ipkeeper keeps of a Pod.

use ipkeeper_model::{Pod, Reference, own_annotations};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;

/// On a static pod's mirror, the UID that the kubelet gives the runtime.
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

pub fn pod_facts(pod: &core::Pod) -> Pod {
    // Anyone can write this annotation. The kubelet's has no dashes, and so is never a real pod's UID.
    let static_uid =
        pod.annotations().get(MIRROR_ANNOTATION).filter(|hash| !hash.contains('-')).cloned();
    let (spec, status) = (pod.spec.as_ref(), pod.status.as_ref());
    let addresses = status.and_then(|status| status.pod_ips.as_ref()).into_iter().flatten();
    Pod {
        namespace: pod.namespace().unwrap_or_default(),
        name: pod.name_any(),
        is_static: static_uid.is_some(),
        uid: static_uid.or_else(|| pod.uid()).unwrap_or_default(),
        node: spec.and_then(|spec| spec.node_name.clone()).unwrap_or_default(),
        annotations: own_annotations(pod.annotations()),
        controller: controller_of(&pod.metadata),
        addresses: addresses.filter_map(|address| address.ip.parse().ok()).collect(),
        host_network: spec.is_some_and(|spec| spec.host_network == Some(true)),
        terminating: pod.metadata.deletion_timestamp.is_some(),
        finished: matches!(
            status.and_then(|status| status.phase.as_deref()),
            Some("Succeeded" | "Failed")
        ),
    }
}

/// The owner reference that is marked as the controller.
pub fn controller_of(metadata: &ObjectMeta) -> Option<Reference> {
    let owner = metadata
        .owner_references
        .iter()
        .flatten()
        .find(|owner| owner.controller == Some(true))?
        .clone();
    Some(Reference {
        api_version: owner.api_version,
        kind: owner.kind,
        name: owner.name,
        uid: owner.uid,
    })
}
