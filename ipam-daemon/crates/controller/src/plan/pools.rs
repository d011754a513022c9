//! Creates, updates and deletes StaticIPs, and keeps their finalizers.

use std::sync::Arc;

use ipkeeper_api::{PoolStatus, StaticIp, StaticIpSpec};
use ipkeeper_kube::{Key, is_terminating, key};
use ipkeeper_model::{Diagnosis, Reason};
use ipkeeper_store::Unreadable;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{
    generated::{GeneratedPool, needs_owner_tracking, owner_was_deleted},
    output::Plan,
    status,
};
use crate::{
    action::Action,
    index::{ClusterIndex, OwnerGroup},
};

pub const IN_USE_FINALIZER: &str = "ipkeeper.generals.space/in-use";

/// Plans the StaticIP of this name, given the groups of its unit.
pub fn plan(index: &ClusterIndex<'_>, name: &Key, groups: &[OwnerGroup<'_>], plan: &mut Plan) {
    let snapshot = index.snapshot;
    let mut generated = groups.iter().rev().find_map(|group| GeneratedPool::of(snapshot, group));
    let Some(pool) = snapshot.pools.get(name) else {
        return plan
            .actions
            .extend(generated.and_then(|generated| create(index, name, &generated)));
    };
    if let Some(displaced) = generated.take_if(|_| pool.spec.owner_kind.is_empty()) {
        let cause = format!(
            "StaticIP {} was written by hand, and has the name of this workload's own pool",
            name.1
        );
        plan.warn(
            &displaced.group.owner,
            Diagnosis::new(Reason::PoolNameTaken, cause, "rename it"),
        );
    }
    if !pool.awaits_migration() && !is_in_doubt(index, pool) {
        let invalid = generated.as_ref().and_then(|generated| generated.invalid);
        let status = status::of_static_ip(index, pool, invalid, plan);
        plan.actions.extend(reconcile(index, pool, generated.as_ref(), status));
    }
}

fn create(
    index: &ClusterIndex<'_>,
    (namespace, name): &Key,
    generated: &GeneratedPool<'_>,
) -> Option<Action> {
    let snapshot = index.snapshot;
    let is_open = snapshot.namespaces.get(&key("", namespace)).is_some_and(|it| !it.terminating);
    if !is_open || snapshot.unreadable.get("StaticIP", namespace, name).is_some() {
        return None;
    }
    let mut pool = StaticIp::new(name, generated.spec(StaticIpSpec::default()));
    pool.meta_mut().namespace = Some(namespace.clone());
    pool.owner_references_mut().push(generated.owner_reference());
    // The finalizer is set from the start. If the owner is already gone, the garbage collector
    // would delete the pool before a second write could add it.
    pool.finalizers_mut()
        .extend(needs_owner_tracking(generated.group).then(|| IN_USE_FINALIZER.to_owned()));
    Some(Action::CreatePool(Box::new(pool)))
}

/// Whether the pool, its owner or a claim on one of its addresses cannot be decoded. It would look
/// unused then, so it is left as it is.
fn is_in_doubt(index: &ClusterIndex<'_>, pool: &Arc<StaticIp>) -> bool {
    let (snapshot, namespace) = (index.snapshot, pool.namespace().unwrap_or_default());
    let unreadable = &snapshot.unreadable;
    let mut owners = pool.owner_references().iter();
    let mut claimed = unreadable.of_kind("IPClaim").filter_map(Unreadable::claimed);
    unreadable.pool(&pool.reference()).is_some()
        || owners.any(|owner| unreadable.get(&owner.kind, &namespace, &owner.name).is_some())
        || claimed.any(|address| snapshot.parsed.static_ip(pool).listed.contains(address))
}

/// The next write that an existing StaticIP needs, if any.
fn reconcile(
    index: &ClusterIndex<'_>,
    pool: &Arc<StaticIp>,
    generated: Option<&GeneratedPool<'_>>,
    status: PoolStatus,
) -> Option<Action> {
    let update = |patch, status| Some(Action::UpdatePool { pool: Arc::clone(pool), patch, status });
    let terminating = is_terminating(&**pool);
    if !terminating {
        if let Some(patch) = generated.and_then(|generated| sync_patch(pool, generated)) {
            return update(Some(patch), None);
        }
        if generated.is_none()
            && pool.is_generated()
            && index.occupancy.drawn_from(&pool.reference()).is_empty()
        {
            return Some(Action::DeletePool(Arc::clone(pool)));
        }
    }
    let mut patch = Value::Null;
    let (ours, mut others): (Vec<_>, Vec<_>) =
        pool.finalizers().iter().map(String::as_str).partition(|name| *name == IN_USE_FINALIZER);
    let in_use = is_in_use(index, pool, generated);
    if in_use && ours.is_empty() && !terminating {
        others.push(IN_USE_FINALIZER);
        patch["metadata"]["finalizers"] = json!(others);
    } else if !in_use && !ours.is_empty() {
        patch["metadata"]["finalizers"] = json!(others);
        if terminating {
            return update(Some(patch), None);
        }
    }
    if !pool.spec.owner_kind.is_empty() && pool.spec.ratio != status.used {
        patch["spec"]["ratio"] = json!(status.used);
    }
    // A change to the spec raises the generation, so the status needs a new `observedGeneration`.
    let stale = pool.status.as_ref() != Some(&status) || !patch["spec"].is_null();
    if patch.is_null() && !stale {
        return None;
    }
    update(Some(patch).filter(|patch| !patch.is_null()), stale.then(|| Box::new(status)))
}

/// The patch that brings a generated pool in line with its workload, if it differs.
fn sync_patch(pool: &StaticIp, generated: &GeneratedPool<'_>) -> Option<Value> {
    let (spec, owners) = (generated.spec(pool.spec.clone()), [generated.owner_reference()]);
    let set = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    (spec != pool.spec || pool.owner_references() != owners).then(|| {
        json!({
            "metadata": {"ownerReferences": owners},
            "spec": {
                "ipPool": set(&spec.ip_pool), "gateway": set(&spec.gateway), "exclude": null,
                "release": set(&spec.release), "ownerKind": spec.owner_kind, "namespace": spec.namespace,
            },
        })
    })
}

/// Whether a deletion of the pool must wait.
fn is_in_use(
    index: &ClusterIndex<'_>,
    pool: &StaticIp,
    generated: Option<&GeneratedPool<'_>>,
) -> bool {
    if pool.spec.owner_kind.is_empty() {
        // A hand-written pool also waits for its idle reservations, which its deletion ends.
        return !index.occupancy.drawn_from(&pool.reference()).is_empty();
    }
    // If the workload still exists, or exists again, the deletion goes ahead so that a new pool can
    // be generated under the same name.
    let superseded = is_terminating(pool)
        && generated.is_some_and(|generated| !owner_was_deleted(index.snapshot, generated.group));
    let tracks_owner = generated.is_some_and(|generated| needs_owner_tracking(generated.group));
    !superseded && (tracks_owner || index.occupancy.has_holders(&pool.reference()))
}
