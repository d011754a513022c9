//! What ipkeeper keeps of a Pod.

use std::ops::Deref;

use ipkeeper_model::{Holder, IDENTITY_KEY, Identity, JOB_INDEX_KEY, Marks, Pod, own_annotations};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;

use crate::{StartFailure, controller_of};

/// On a static pod's mirror, the UID that the kubelet gives the runtime.
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
const DAEMON_POD_REVISION: &str = "pod-template-generation";
const MIGRATION_LABEL: &str = "kubevirt.io/migrationJobUID";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodView {
    pub facts: Pod,
    /// The object's own UID, if it is the mirror of a static pod.
    pub mirror_uid: Option<Box<str>>,
    pub created: Timestamp,
    pub ready_since: Option<Timestamp>,
    pub unready_since: Option<Timestamp>,
    pub start_failure: Option<StartFailure>,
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
        let mut conditions =
            pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let created = pod.creation_timestamp().map(|time| time.0).unwrap_or_default();
        let ready = conditions.find(|condition| condition.type_ == "Ready");
        let since = ready.map(|it| it.last_transition_time.as_ref().map_or(created, |time| time.0));
        let is_ready = ready.is_some_and(|ready| ready.status == "True");
        let facts = pod_facts(pod);
        Self {
            mirror_uid: pod.uid().filter(|uid| *uid != facts.uid).map(Into::into),
            facts,
            created,
            ready_since: since.filter(|_| is_ready),
            unready_since: since.filter(|_| !is_ready),
            start_failure: StartFailure::of(pod),
            stops_by: pod.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            revision: pod.labels().get(DAEMON_POD_REVISION).and_then(|text| text.parse().ok()),
        }
    }

    pub fn object_uid(&self) -> &str {
        self.mirror_uid.as_deref().unwrap_or(&self.uid)
    }

    /// `None` for a pod on its node's network, which has no address of its own.
    pub fn of_networked(pod: &core::Pod) -> Option<Self> {
        Some(Self::new(pod)).filter(|view| !view.host_network)
    }

    /// The pod as a holder that no daemon has vouched for, and so with no boot ID.
    pub fn as_holder(&self) -> Holder {
        Holder {
            node: self.node.clone(),
            machine: String::new(),
            boot_id: String::new(),
            pod_uid: self.uid.clone(),
            pod_name: self.name.clone(),
            since: self.created,
            routed: false,
            by_default: false,
            mac: None,
            leased: None,
            public_address: None,
        }
    }
}

/// The part of a pod that the model decides on.
pub fn pod_facts(pod: &core::Pod) -> Pod {
    // Anyone can write this annotation. The kubelet's has no dashes, and so is never a real pod's UID.
    let static_uid =
        pod.annotations().get(MIRROR_ANNOTATION).filter(|hash| !hash.contains('-')).cloned();
    let (spec, status) = (pod.spec.as_ref(), pod.status.as_ref());
    let addresses = status.and_then(|status| status.pod_ips.as_ref()).into_iter().flatten();
    let annotations = own_annotations(pod.annotations());
    let identity = annotations.get(IDENTITY_KEY).and_then(|text| text.parse::<Identity>().ok());
    let value_of = |identity: Identity| identity.value_in(pod.labels(), pod.annotations());
    let marks = Marks {
        identity: identity.and_then(value_of),
        job_index: value_of(Identity::Annotation(JOB_INDEX_KEY.to_owned())),
        migration_target: pod.labels().contains_key(MIGRATION_LABEL),
    };
    Pod {
        namespace: pod.namespace().unwrap_or_default(),
        name: pod.name_any(),
        is_static: static_uid.is_some(),
        uid: static_uid.or_else(|| pod.uid()).unwrap_or_default(),
        node: spec.and_then(|spec| spec.node_name.clone()).unwrap_or_default(),
        annotations,
        marks,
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
