//! Sorts the pods, claims and workloads of a unit by their owners.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
    sync::Arc,
};

use ipkeeper_kube::key;
use ipkeeper_model::{Annotations, Kind, NetworkSource, Owner, Reference};
use ipkeeper_store::Stored;

use super::{
    group::{GroupMember, OwnerGroup, OwnerObject},
    ledger::Ledger,
    networks::NetworkRequests,
    pool_cache::PoolCache,
    request::RequestState,
    units::Unit,
};
use crate::snapshot::{OwnerChain, Snapshot};

/// One group for each owner that asks for fixed addresses or has claims.
pub fn groups<'a>(
    ledger: &'a Ledger,
    unit: &'a Unit,
    pools: &mut PoolCache<'_>,
) -> Vec<OwnerGroup<'a>> {
    let snapshot = &ledger.snapshot;
    let mut grouper = Grouper { snapshot, unit, groups: BTreeMap::new() };
    grouper.add_claims();
    grouper.add_workloads();
    grouper.add_pods(ledger, pools);
    let mut groups: Vec<_> = grouper.groups.into_values().collect();
    for group in &mut groups {
        complete(snapshot, group, pools);
        add_networks(group, pools);
    }
    groups
}

/// The namespace, kind and name of an owner.
type GroupKey = [String; 3];

fn group_key(owner: &Owner) -> GroupKey {
    [owner.namespace.clone(), owner.kind.clone(), owner.name.clone()]
}

struct Grouper<'a> {
    snapshot: &'a Snapshot,
    unit: &'a Unit,
    groups: BTreeMap<GroupKey, OwnerGroup<'a>>,
}

impl<'a> Grouper<'a> {
    fn group(&mut self, owner: &Owner) -> &mut OwnerGroup<'a> {
        let snapshot = self.snapshot;
        self.groups.entry(group_key(owner)).or_insert_with(|| OwnerGroup {
            owner: Owner {
                slot: String::new(),
                network: String::new(),
                replica: String::new(),
                ..owner.clone()
            },
            object: owner_object(snapshot, owner),
            template_request: None,
            template_networks: NetworkRequests::default(),
            members: Vec::new(),
            claims: Vec::new(),
        })
    }

    fn add_claims(&mut self) {
        for claim in in_order(&self.unit.claims) {
            self.group(&claim.owner).claims.push(claim);
        }
    }

    fn add_workloads(&mut self) {
        for facts in self.unit.workloads.iter().map(|view| &view.facts) {
            let Reference { api_version, kind, name, uid } = facts.reference.clone();
            let namespace = facts.namespace.clone();
            self.group(&Owner { namespace, kind, name, uid, api_version, ..Owner::default() });
        }
    }

    fn add_pods(&mut self, ledger: &'a Ledger, pools: &mut PoolCache<'_>) {
        let snapshot = self.snapshot;
        // Pods with the same controller share their chain and usually their annotations. A list of
        // addresses can be long, so each is parsed once.
        let mut chains: HashMap<_, Rc<OwnerChain>> = HashMap::new();
        let mut requests: HashMap<_, Rc<RequestState>> = HashMap::new();
        let (none, no_networks) = (Annotations::new(), Rc::default());
        let mut pods = Vec::from_iter(self.unit.pods.iter().filter(|pod| !pod.finished));
        pods.sort_by_key(|pod| &pod.name);
        for pod in pods {
            let parent = pod.controller.as_ref().filter(|_| !pod.is_static);
            let parent = (&pod.namespace, parent.map_or(pod.object_uid(), |parent| &parent.uid));
            let chain =
                chains.entry(parent).or_insert_with(|| Rc::new(snapshot.owner_chain(pod))).clone();
            let above = chain.workloads.last().map_or(&none, |top| &top.annotations);
            let owner = pod.owner(&chain.workloads);
            let default = snapshot.default_for(pod);
            let unannotated = pod.annotations.is_empty() && above.is_empty() && default.is_empty();
            if !chain.complete || (unannotated && !self.groups.contains_key(&group_key(&owner))) {
                continue;
            }
            let request = requests
                .entry((parent, &pod.annotations))
                .or_insert_with(|| Rc::new(pools.resolve(&owner, &pod.annotations, above, default)))
                .clone();
            let held = in_order(ledger.held.get(&pod.uid));
            let networks = Rc::clone(&no_networks);
            self.group(&owner).members.push(GroupMember {
                pod,
                owner,
                chain,
                request,
                networks,
                held,
            });
        }
    }
}

/// A plan must not depend on the order in which the claims arrived.
fn in_order(claims: &[Arc<Stored>]) -> Vec<&Arc<Stored>> {
    let mut claims = Vec::from_iter(claims);
    claims.sort_by_key(|claim| claim.address);
    claims
}

fn owner_object<'a>(snapshot: &'a Snapshot, owner: &Owner) -> OwnerObject<'a> {
    match Kind::of(&owner.api_version, &owner.kind) {
        Some(kind) => {
            OwnerObject::Workload(kind, snapshot.workload(kind, &owner.namespace, &owner.name))
        }
        None if owner.kind == "Pod" && owner.api_version == "v1" => {
            OwnerObject::Pod(snapshot.pods.get(&key(&owner.namespace, &owner.name)))
        }
        None => OwnerObject::Unwatched,
    }
}

/// Fills in the owner's request and current UID, once all pods and claims have been added.
fn complete(snapshot: &Snapshot, group: &mut OwnerGroup<'_>, pools: &mut PoolCache<'_>) {
    group.members.sort_by_key(|member| member.pod.created);
    let mut resolve =
        |pod, above, default| Some(Rc::new(pools.resolve(&group.owner, pod, above, default)));
    let none = Annotations::new();
    match group.object {
        OwnerObject::Workload(_, Some(view)) => {
            let default = snapshot.namespace_default(&view.facts.namespace);
            group.template_request =
                resolve(&view.facts.template_annotations, &view.facts.annotations, default);
            group.owner.uid.clone_from(&view.facts.reference.uid);
        }
        OwnerObject::Pod(Some(pod)) => {
            group.template_request = resolve(&pod.annotations, &none, snapshot.default_for(pod));
            group.owner.uid.clone_from(&pod.uid);
        }
        OwnerObject::Workload(_, None) | OwnerObject::Pod(None) => {}
        OwnerObject::Unwatched => {
            let last_used = |claim: &&&Arc<Stored>| {
                claim.holder.as_ref().map(|holder| holder.since).or(claim.idle_since)
            };
            let by_claim = group.claims.iter().max_by_key(last_used).map(|claim| &claim.owner);
            if let Some(newest) = group.members.last().map(|member| &member.owner).or(by_claim) {
                group.owner.uid.clone_from(&newest.uid);
                group.owner.api_version.clone_from(&newest.api_version);
            }
        }
    }
}

/// Fills in the requests on the networks that the group's claims show.
fn add_networks(group: &mut OwnerGroup<'_>, pools: &mut PoolCache<'_>) {
    let sources = NetworkSource::behind(group.claims.iter().map(|stored| &stored.claim));
    if sources.is_empty() {
        return;
    }
    let (owner, none) = (&group.owner, Annotations::new());
    let mut resolve = |annotations: (&Annotations, &Annotations), request: &RequestState| {
        NetworkRequests::resolve(&sources, owner, annotations, request, pools)
    };
    let template = match group.object {
        OwnerObject::Workload(_, view) => {
            view.map(|view| (&view.facts.template_annotations, &view.facts.annotations))
        }
        OwnerObject::Pod(view) => view.map(|pod| (&pod.annotations, &none)),
        OwnerObject::Unwatched => None,
    };
    if let Some((annotations, request)) = template.zip(group.template_request.as_deref()) {
        group.template_networks = resolve(annotations, request);
    }
    // Pods that share their request have the same annotations.
    let mut shared = HashMap::new();
    for member in &mut group.members {
        let above = member.chain.workloads.last().map_or(&none, |top| &top.annotations);
        let networks = (shared.entry(Rc::as_ptr(&member.request)))
            .or_insert_with(|| Rc::new(resolve((&member.pod.annotations, above), &member.request)));
        member.networks = Rc::clone(networks);
    }
}
