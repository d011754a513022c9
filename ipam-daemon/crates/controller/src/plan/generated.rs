//! The StaticIP that the controller generates for a workload.
//!
//! It shows the address list from the workload's annotations. If the controller does not watch the
//! owner's kind, the pool also tracks the owner's deletion: the garbage collector deletes the pool
//! with its owner, and a finalizer keeps it visible until the owner's reservations have ended.
//!
//! A KubeVirt instance ends at each stop, so its pool belongs to the VirtualMachine of its name,
//! which is watched.

use ipkeeper_api::{StaticIp, StaticIpSpec};
use ipkeeper_kube::{is_terminating, key};
use ipkeeper_model::{AddressList, AddressRequest, Diagnosis, Reference, ReleasePolicy, Source};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use crate::{
    index::{OwnerGroup, OwnerObject, RequestState},
    snapshot::Snapshot,
};

/// The StaticIP that a group should have.
pub struct GeneratedPool<'a> {
    pub group: &'a OwnerGroup<'a>,
    /// The list, gateway and release policy. `None` leaves them as they are.
    pub fields: Option<[String; 3]>,
    /// Set if the annotations do not parse.
    pub invalid: Option<&'a Diagnosis>,
    virtual_machine: Option<&'a Reference>,
}

impl<'a> GeneratedPool<'a> {
    pub fn of(snapshot: &'a Snapshot, group: &'a OwnerGroup<'a>) -> Option<Self> {
        let deleting = match group.object {
            OwnerObject::Unwatched => return Self::of_unwatched_owner(snapshot, group),
            OwnerObject::Workload(_, view) => view?.deleting,
            OwnerObject::Pod(view) => view?.terminating,
        };
        match group.template_request.as_deref().filter(|_| !deleting)? {
            RequestState::Invalid(diagnosis) => {
                Some(Self { group, fields: None, invalid: Some(diagnosis), virtual_machine: None })
            }
            state => {
                let request = state.parsed()?;
                let fields = spec_fields(list_of(request)?.to_string(), request);
                Some(Self { group, fields: Some(fields), invalid: None, virtual_machine: None })
            }
        }
    }

    /// The owner's template is unknown, so the pool lists the addresses of all its live pods.
    fn of_unwatched_owner(snapshot: &'a Snapshot, group: &'a OwnerGroup<'a>) -> Option<Self> {
        let mut virtual_machine = None;
        if group.owner.is_virtual_machine() {
            let key = key(&group.owner.namespace, &group.owner.name);
            virtual_machine = snapshot.virtual_machines.as_ref()?.get(&key).map(|it| &**it);
        }
        let listing =
            || group.live().filter_map(|it| it.request.parsed()).filter(|it| list_of(it).is_some());
        let mut lists: Vec<_> = listing().filter_map(list_of).collect();
        lists.dedup();
        let mut lists: Vec<_> = lists.into_iter().map(AddressList::to_string).collect();
        lists.sort();
        let all = AddressList::parse(&lists.join(",")).ok();
        let fields = all
            .zip(listing().next_back())
            .map(|(all, newest)| spec_fields(all.to_string(), newest));
        let wanted = fields.is_some() || needs_owner_tracking(group);
        (wanted && !group.owner.uid.is_empty()).then_some(Self {
            group,
            fields,
            invalid: None,
            virtual_machine,
        })
    }

    pub fn owner_reference(&self) -> OwnerReference {
        let owner = &self.group.owner;
        let uid = match self.group.object {
            OwnerObject::Pod(Some(pod)) => pod.object_uid(),
            _ => &owner.uid,
        };
        let of_owner = || Reference {
            api_version: owner.api_version.clone(),
            kind: owner.object_kind().to_owned(),
            name: owner.name.clone(),
            uid: uid.to_owned(),
        };
        let Reference { api_version, kind, name, uid } =
            self.virtual_machine.cloned().unwrap_or_else(of_owner);
        OwnerReference {
            api_version,
            kind,
            name,
            uid,
            controller: Some(true),
            ..Default::default()
        }
    }

    /// `spec` with the generated fields overwritten.
    pub fn spec(&self, mut spec: StaticIpSpec) -> StaticIpSpec {
        if let Some(fields) = self.fields.clone() {
            [spec.ip_pool, spec.gateway, spec.release] = fields;
        }
        spec.exclude.clear();
        spec.owner_kind.clone_from(&self.group.owner.kind);
        spec.namespace.clone_from(&self.group.owner.namespace);
        spec
    }
}

fn list_of(request: &AddressRequest) -> Option<&AddressList> {
    if let Source::List(list) = &request.source { Some(list) } else { None }
}

fn spec_fields(list: String, request: &AddressRequest) -> [String; 3] {
    [
        list,
        request.gateways.to_string(),
        request.release.map(|it| it.to_string()).unwrap_or_default(),
    ]
}

/// Whether a reservation must end with its owner, whose kind the controller does not watch.
pub fn needs_owner_tracking(group: &OwnerGroup<'_>) -> bool {
    is_tracked_by_pool(group) && group.claims.iter().any(|it| it.release == ReleasePolicy::Workload)
}

fn is_tracked_by_pool(group: &OwnerGroup<'_>) -> bool {
    matches!(group.object, OwnerObject::Unwatched) && !group.owner.is_virtual_machine()
}

/// Whether the owner is a KubeVirt instance with no VirtualMachine to start it again.
pub fn lacks_virtual_machine(snapshot: &Snapshot, group: &OwnerGroup<'_>) -> bool {
    let key = key(&group.owner.namespace, &group.owner.name);
    group.owner.is_virtual_machine()
        && snapshot.virtual_machines.as_ref().is_some_and(|all| !all.contains_key(&key))
}

pub fn pool_of<'a>(snapshot: &'a Snapshot, group: &OwnerGroup<'_>) -> Option<&'a StaticIp> {
    let pool =
        snapshot.pools.get(&key(&group.owner.namespace, &group.owner.generated_pool_name()))?;
    pool.is_generated().then_some(pool)
}

/// Whether the garbage collector is deleting the generated pool of an unwatched owner. The UID
/// must match, because the owner may have been created again under the same name.
pub fn owner_was_deleted(snapshot: &Snapshot, group: &OwnerGroup<'_>) -> bool {
    is_tracked_by_pool(group)
        && pool_of(snapshot, group).is_some_and(|pool| {
            is_terminating(pool)
                && pool.owner_references().iter().any(|it| it.uid == group.owner.uid)
        })
}
