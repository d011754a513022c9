//! A snapshot, sorted by the workloads that ask for addresses or have them.

mod asked;
mod group;
mod sites;

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
    sync::Arc,
};

use asked::Resolver;
pub use asked::{Asked, Draw, Problem, Stock, generated_pool};
pub use group::{Group, Head, Member, is_by_annotation};
use ipkeeper_model::{AddressSet, Annotations, Kind, Owner, PoolRef, Reference, Workload};
use ipkeeper_store::Stored;
pub use sites::Sites;

use crate::{
    cache::key,
    snapshot::{Chain, Snapshot},
};

pub struct World<'a> {
    pub snapshot: &'a Snapshot,
    pub sites: Sites<'a>,
    pub groups: Vec<Group<'a>>,
    /// Every address that has a claim.
    pub claimed: AddressSet,
    /// What the StaticIPs list. An IPSubnet hands none of it out.
    pub listed: AddressSet,
    drawn: HashMap<&'a PoolRef, Vec<&'a Stored>>,
}

impl<'a> World<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let sites = Sites::new(snapshot);
        let mut sorting = Sorting { snapshot, groups: BTreeMap::new() };
        let mut resolver = Resolver::new(snapshot, &sites);
        sorting.add_claims();
        sorting.add_workloads();
        sorting.add_pods(&mut resolver);
        let mut groups: Vec<_> = sorting.groups.into_values().collect();
        groups.iter_mut().for_each(|group| settle(group, &mut resolver));

        let mut drawn: HashMap<_, Vec<_>> = HashMap::new();
        for claim in snapshot.claims.values() {
            drawn.entry(&claim.pool).or_default().push(&**claim);
        }
        let mut listed = AddressSet::default();
        for pool in snapshot.pools.values() {
            listed.add_all(&AddressSet::parse(&pool.spec.ip_pool).unwrap_or_default());
        }
        let claimed = snapshot.claims.values().map(|claim| claim.address).collect();
        Self { snapshot, sites, groups, claimed, listed, drawn }
    }

    /// The claims that were drawn from a pool.
    pub fn drawn_from(&self, pool: &PoolRef) -> &[&'a Stored] {
        self.drawn.get(pool).map_or(&[], Vec::as_slice)
    }

    /// The part of `usable` that `pool` could hand to a new owner.
    pub fn free(&self, pool: &PoolRef, usable: &AddressSet) -> AddressSet {
        let unclaimed = usable.difference(&self.claimed);
        if matches!(pool, PoolRef::Subnet(_)) {
            unclaimed.difference(&self.listed)
        } else {
            unclaimed
        }
    }
}

type GroupKey = [String; 3];

fn group_key(owner: &Owner) -> GroupKey {
    [owner.namespace.clone(), owner.kind.clone(), owner.name.clone()]
}

struct Sorting<'a> {
    snapshot: &'a Snapshot,
    groups: BTreeMap<GroupKey, Group<'a>>,
}

impl<'a> Sorting<'a> {
    fn group(&mut self, owner: &Owner) -> &mut Group<'a> {
        let snapshot = self.snapshot;
        self.groups.entry(group_key(owner)).or_insert_with(|| Group {
            owner: Owner { slot: String::new(), network: String::new(), ..owner.clone() },
            head: head(snapshot, owner),
            declared: None,
            members: Vec::new(),
            claims: Vec::new(),
        })
    }

    fn add_claims(&mut self) {
        for claim in self.snapshot.claims.values() {
            self.group(&claim.owner).claims.push(claim);
        }
    }

    fn add_workloads(&mut self) {
        let workloads = self.snapshot.workloads.values().flat_map(|table| table.values());
        for facts in workloads.map(|view| &view.facts) {
            let annotated = !facts.annotations.is_empty() || !facts.template_annotations.is_empty();
            if annotated && owns_its_pods(facts) {
                let Reference { api_version, kind, name, uid } = facts.reference.clone();
                let namespace = facts.namespace.clone();
                self.group(&Owner { namespace, kind, name, uid, api_version, ..Owner::default() });
            }
        }
    }

    fn add_pods(&mut self, resolver: &mut Resolver<'_, '_>) {
        let snapshot = self.snapshot;
        let mut held: HashMap<&str, Vec<_>> = HashMap::new();
        for claim in snapshot.claims.values() {
            if let Some(holder) = &claim.holder {
                held.entry(&holder.pod_uid).or_default().push(claim);
            }
        }
        // Siblings share their chain and, as a rule, their annotations, which can be long.
        let mut chains: HashMap<_, Rc<Chain>> = HashMap::new();
        let mut asks: HashMap<_, Rc<Asked>> = HashMap::new();
        let none = Annotations::new();
        for pod in snapshot.pods.values().filter(|pod| !pod.finished) {
            let parent = pod.controller.as_ref().filter(|_| !pod.is_static);
            let parent = (&pod.namespace, parent.map_or(&pod.object_uid, |parent| &parent.uid));
            let chain =
                chains.entry(parent).or_insert_with(|| Rc::new(snapshot.chain(pod))).clone();
            let above = chain.workloads.last().map_or(&none, |top| &top.annotations);
            let owner = pod.owner(&chain.workloads);
            let plain = pod.annotations.is_empty() && above.is_empty();
            if !chain.whole || (plain && !self.groups.contains_key(&group_key(&owner))) {
                continue;
            }
            let asked = asks
                .entry((parent, &pod.annotations))
                .or_insert_with(|| Rc::new(resolver.resolve(&owner, &pod.annotations, above)))
                .clone();
            let held = held.remove(pod.uid.as_str()).unwrap_or_default();
            self.group(&owner).members.push(Member { pod, owner, chain, asked, held });
        }
    }
}

/// A ReplicaSet that has a controller, and a CronJob's Job, only pass their pods on.
fn owns_its_pods(workload: &Workload) -> bool {
    match (workload.reference.built_in(), &workload.controller) {
        (Some(Kind::ReplicaSet), Some(_)) => false,
        (Some(Kind::Job), Some(above)) => above.built_in() != Some(Kind::CronJob),
        _ => true,
    }
}

fn head<'a>(snapshot: &'a Snapshot, owner: &Owner) -> Head<'a> {
    match Kind::of(&owner.api_version, &owner.kind) {
        Some(kind) => Head::Workload(kind, snapshot.workload(kind, &owner.namespace, &owner.name)),
        None if owner.kind == "Pod" && owner.api_version == "v1" => {
            Head::Pod(snapshot.pods.get(&key(&owner.namespace, &owner.name)))
        }
        None => Head::Unknown,
    }
}

/// Completes a group that has all of its pods and claims.
fn settle(group: &mut Group<'_>, resolver: &mut Resolver<'_, '_>) {
    group.members.sort_by_key(|member| member.pod.created);
    let mut declare = |pod, above| Some(Rc::new(resolver.resolve(&group.owner, pod, above)));
    let none = Annotations::new();
    match group.head {
        Head::Workload(_, Some(view)) => {
            group.declared = declare(&view.facts.template_annotations, &view.facts.annotations);
            group.owner.uid.clone_from(&view.facts.reference.uid);
        }
        Head::Pod(Some(pod)) => {
            group.declared = declare(&pod.annotations, &none);
            group.owner.uid.clone_from(&pod.uid);
        }
        Head::Workload(_, None) | Head::Pod(None) => {}
        Head::Unknown => {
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
