//! What is read of any object's metadata, and of a Namespace.

use std::collections::BTreeMap;

use ipkeeper_model::{NamespaceDefault, PUBLIC_PERMISSION_KEY, Reference, own_annotations};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use kube::{Resource, ResourceExt};

pub type Labels = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NamespaceView {
    pub labels: Labels,
    pub default: NamespaceDefault,
    pub terminating: bool,
}

impl NamespaceView {
    pub fn new(namespace: core::Namespace) -> Self {
        Self {
            terminating: is_terminating(&namespace),
            labels: namespace.labels().clone(),
            default: default_of(&namespace),
        }
    }
}

/// Takes a Namespace, or its metadata alone.
pub fn default_of(namespace: &impl Resource) -> NamespaceDefault {
    let mut annotations = own_annotations(namespace.annotations());
    annotations.remove(PUBLIC_PERMISSION_KEY);
    NamespaceDefault(annotations)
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

/// Written as an object's `managedFields`, this ends the API server's record of who set which
/// field. It lists every key of the object, and is decoded and compared at each write.
pub fn untracked() -> Vec<ManagedFieldsEntry> {
    vec![ManagedFieldsEntry::default()]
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
