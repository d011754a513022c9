//! Sorts pods, claims and workloads into the units that are planned together.
//!
//! A unit has the namespace and the name of its owner's generated StaticIP. So whatever StaticIP
//! has that name is in the unit too, and one that belongs to nobody is a unit by itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ipkeeper_kube::{Change, Key, PodView, WorkloadView, key};
use ipkeeper_model::{Kind, Owner, Pod, Reference, Workload};
use ipkeeper_store::Stored;

use crate::{
    delta::Delta,
    shelves::{Shelf, take_out},
    snapshot::Snapshot,
};

#[derive(Default)]
pub struct Unit {
    pub pods: Shelf<PodView>,
    pub claims: Shelf<Stored>,
    /// Those that have annotations of ours.
    pub workloads: Shelf<WorkloadView>,
    has_pool: bool,
}

impl Unit {
    pub fn size(&self) -> usize {
        self.pods.len() + self.claims.len() + self.workloads.len() + usize::from(self.has_pool)
    }

    /// Such a pod may come to need a handover because of what other owners take.
    pub fn has_waiting_pod(&self) -> bool {
        let waits =
            |pod: &Arc<PodView>| pod.is_live() && pod.addresses.is_empty() && !pod.node.is_empty();
        self.claims.iter().any(|claim| claim.holder.is_some())
            && self.pods.len() > 1
            && self.pods.iter().any(waits)
    }
}

#[derive(Default)]
pub struct Units(pub BTreeMap<Key, Unit>);

fn unit_named(namespace: &str, kind: &str, name: &str) -> Key {
    let owner = Owner { kind: kind.to_owned(), name: name.to_owned(), ..Owner::default() };
    (namespace.to_owned(), owner.generated_pool_name())
}

fn unit_of_owner(owner: &Owner) -> Key {
    unit_named(&owner.namespace, &owner.kind, &owner.name)
}

/// A pod whose chain breaks off is kept with the workload that is missing, whose arrival moves it.
fn unit_of_pod(snapshot: &Snapshot, pod: &Pod) -> Key {
    let chain = snapshot.owner_chain(pod).workloads;
    match pod.next_workload(&chain) {
        Some((_, missing)) => unit_named(&pod.namespace, &missing.kind, &missing.name),
        None => unit_of_owner(&pod.owner(&chain)),
    }
}

/// The workload's own unit, and that of the object above it.
fn units_around(workload: &Workload) -> impl Iterator<Item = Key> {
    let references = [&workload.reference].into_iter().chain(&workload.controller);
    references.map(|Reference { kind, name, .. }| unit_named(&workload.namespace, kind, name))
}

/// False for a ReplicaSet that has a controller and for a CronJob's Job. The addresses of their
/// pods belong to the object above them.
fn asks_for_its_pods(workload: &Workload) -> bool {
    let is_annotated =
        !workload.annotations.is_empty() || !workload.template_annotations.is_empty();
    is_annotated
        && match (workload.reference.built_in(), &workload.controller) {
            (Some(Kind::ReplicaSet), Some(_)) => false,
            (Some(Kind::Job), Some(above)) => above.built_in() != Some(Kind::CronJob),
            _ => true,
        }
}

impl Units {
    /// Returns the units whose plans may have changed.
    pub fn take_in(
        &mut self,
        earlier: &Snapshot,
        snapshot: &Snapshot,
        delta: &Delta,
    ) -> BTreeSet<Key> {
        let mut touched = BTreeSet::new();
        for pod in delta.pods.iter().filter_map(|change| change.before.as_ref()) {
            take_out(&mut self.touch(unit_of_pod(earlier, pod), &mut touched).pods, pod);
        }
        let mut loose = Vec::from_iter(delta.pods.iter().filter_map(|change| change.after.clone()));
        for change in &delta.workloads {
            self.take_in_workload(change, &mut loose, &mut touched);
        }
        for pod in loose {
            self.touch(unit_of_pod(snapshot, &pod), &mut touched).pods.push(pod);
        }
        for Change { before, after, .. } in &delta.claims {
            if let Some(claim) = before {
                take_out(&mut self.touch(unit_of_owner(&claim.owner), &mut touched).claims, claim);
            }
            if let Some(claim) = after {
                self.touch(unit_of_owner(&claim.owner), &mut touched)
                    .claims
                    .push(Arc::clone(claim));
            }
        }
        for change in &delta.pools {
            self.touch(change.key.clone(), &mut touched).has_pool = change.after.is_some();
        }
        // A pod can hold another owner's claim, as after it was orphaned.
        for claim in delta.claims.iter().flat_map(Change::both) {
            let holder = claim.holder.as_ref().map(|it| key(&claim.owner.namespace, &it.pod_name));
            let pod = holder.and_then(|key| snapshot.pods.get(&key));
            touched.extend(pod.map(|pod| unit_of_pod(snapshot, pod)));
        }
        touched
    }

    fn take_in_workload(
        &mut self,
        change: &Change<WorkloadView>,
        loose: &mut Vec<Arc<PodView>>,
        touched: &mut BTreeSet<Key>,
    ) {
        let moves_pods = change.alters(|view| (&view.facts.reference, &view.facts.controller));
        for name in change.both().flat_map(|view| units_around(&view.facts)) {
            let Some(unit) = self.0.get_mut(&name) else { continue };
            if moves_pods {
                loose.extend(unit.pods.drain(..));
            }
            change.before.iter().for_each(|view| _ = take_out(&mut unit.workloads, view));
            touched.insert(name);
        }
        if let Some(view) = change.after.as_ref().filter(|view| asks_for_its_pods(&view.facts)) {
            let Workload { namespace, reference, .. } = &view.facts;
            let name = unit_named(namespace, &reference.kind, &reference.name);
            self.touch(name, touched).workloads.push(Arc::clone(view));
        }
    }

    fn touch(&mut self, name: Key, touched: &mut BTreeSet<Key>) -> &mut Unit {
        touched.insert(name.clone());
        self.0.entry(name).or_default()
    }

    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Key> {
        let names = self.0.range(key(namespace, "")..).map(|(name, _)| name);
        names.take_while(move |name| name.0 == namespace)
    }

    pub fn of_virtual_machine((namespace, name): &Key) -> Key {
        unit_named(namespace, "VirtualMachineInstance", name)
    }
}
