//! A cluster in memory for the planner's tests: one namespace, and the nodes `a` and `b`.

use std::{net::IpAddr, sync::Arc};

use ipkeeper_api::{IpSubnet, IpSubnetSpec, StaticIp, StaticIpSpec};
use ipkeeper_kube::{
    Change, IpNodeView, Key, NamespaceView, NodeView, PodView, Table, WorkloadView, key,
};
use ipkeeper_model::{
    Annotations, Claim, Claimant, Kind, Pod, PoolRef, Reference, ReleasePolicy, Surge, Workload,
    claim_name,
};
use ipkeeper_store::Stored;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::claim_edit::ClaimEdit;
use crate::{
    action::Action,
    delta::Delta,
    index::{Ledger, Task},
    plan::{Plan, fences, plan},
    snapshot::Snapshot,
};

pub const NAMESPACE: &str = "ns";

#[derive(Clone)]
pub struct Fixture(pub Snapshot);

pub fn ip(host: u8) -> IpAddr {
    [10, 0, 0, host].into()
}

pub fn annotations(pairs: &[(&str, &str)]) -> Annotations {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

fn reference(api_version: &str, kind: &str, name: &str) -> Reference {
    let [api_version, kind, name, uid] = [api_version, kind, name, name].map(str::to_owned);
    Reference { api_version, kind, name, uid }
}

fn entry<T: Clone>(table: &mut Table<T>, key: Key, absent: impl FnOnce() -> T) -> &mut T {
    if !table.contains_key(&key) {
        table.insert_mut(key.clone(), Arc::new(absent()));
    }
    Arc::make_mut(table.get_mut(&key).unwrap())
}

impl Fixture {
    pub fn new() -> Self {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let mut cluster = Self(Snapshot { now, ..Snapshot::default() });
        cluster.namespace();
        cluster.node("a").addresses = vec![ip(201)];
        cluster.node("b").addresses = vec![ip(202)];
        cluster
    }

    pub fn ago(&self, seconds: i64) -> Timestamp {
        self.0.now - SignedDuration::from_secs(seconds)
    }

    pub fn namespace(&mut self) -> &mut NamespaceView {
        entry(&mut self.0.namespaces, key("", NAMESPACE), NamespaceView::default)
    }

    pub fn node(&mut self, name: &str) -> &mut NodeView {
        entry(&mut self.0.nodes, key("", name), || NodeView {
            name: name.into(),
            ready: true,
            ..Default::default()
        })
    }

    pub fn ip_node(&mut self, name: &str) -> &mut IpNodeView {
        let absent = || IpNodeView { name: name.into(), ..Default::default() };
        entry(&mut self.0.ip_nodes, key("", name), absent)
    }

    pub fn workload(&mut self, kind: Kind, name: &str) -> &mut WorkloadView {
        let facts = Workload {
            namespace: NAMESPACE.into(),
            reference: reference(kind.api_version(), kind.name(), name),
            replicas: (kind != Kind::DaemonSet).then_some(1),
            ..Workload::default()
        };
        let table = self.0.workloads.entry(kind).or_default();
        entry(table, key(NAMESPACE, name), || WorkloadView { facts, ..Default::default() })
    }

    /// The Deployment `web`, which has the ReplicaSets `web-1` and `web-2`.
    pub fn deployment(&mut self, pairs: &[(&str, &str)]) -> &mut WorkloadView {
        for revision in [1, 2] {
            let replica_set = self.workload(Kind::ReplicaSet, &format!("web-{revision}"));
            replica_set.facts.controller = Some(reference("apps/v1", "Deployment", "web"));
            replica_set.facts.revision = revision;
        }
        let web = self.workload(Kind::Deployment, "web");
        web.facts.annotations = annotations(pairs);
        web.facts.surge = Some(Surge::default());
        web
    }

    pub fn web(&mut self) -> &mut WorkloadView {
        self.workload(Kind::Deployment, "web")
    }

    /// A pod on node `a`, an hour old, with no address. Its UID is its name.
    pub fn pod(&mut self, name: &str) -> &mut PodView {
        let [namespace, uid, node] = [NAMESPACE, name, "a"].map(str::to_owned);
        let facts = Pod { namespace, name: name.into(), uid, node, ..Pod::default() };
        let view = PodView { facts, created: self.ago(3600), ..Default::default() };
        entry(&mut self.0.pods, key(NAMESPACE, name), || view)
    }

    pub fn child(&mut self, name: &str, kind: &str, parent: &str) -> &mut PodView {
        let built_in = Kind::ALL.into_iter().find(|it| it.name() == kind);
        let pod = self.pod(name);
        let api_version = built_in.map_or("example.com/v1", Kind::api_version);
        pod.facts.controller = Some(reference(api_version, kind, parent));
        pod
    }

    /// A pod of `web` at a revision, running with a claimed address if it is given one.
    pub fn replica(&mut self, name: &str, revision: u64, host: Option<u8>) -> &mut PodView {
        self.child(name, "ReplicaSet", &format!("web-{revision}"));
        if let Some(host) = host {
            self.run(name, ip(host));
        }
        self.pod(name)
    }

    /// Makes a pod ready, and the holder of an address from its generated pool.
    pub fn run(&mut self, name: &str, address: IpAddr) -> ClaimEdit<'_> {
        let since = self.ago(600);
        let pod = self.pod(name);
        pod.facts.addresses.push(address);
        pod.ready_since = Some(since);
        let pod = pod.clone();
        let owner = pod.owner(&self.0.owner_chain(&pod).workloads);
        let (pool, holder) = (owner.generated_pool(), pod.as_holder());
        let claim = Claim::fresh(
            address,
            &Claimant { owner, pool, release: ReleasePolicy::Workload, holder },
        );
        let stored = Stored {
            claim,
            version: "1".into(),
            created: None,
            other_finalizers: Box::default(),
            status: Default::default(),
            lacks_namespace_label: false,
        };
        ClaimEdit::of(
            &mut entry(&mut self.0.claims, key("", &claim_name(address)), || stored).claim,
        )
    }

    pub fn claim(&mut self, host: u8) -> ClaimEdit<'_> {
        ClaimEdit::of(
            &mut entry(&mut self.0.claims, key("", &claim_name(ip(host))), || panic!("no claim"))
                .claim,
        )
    }

    /// The pod has gone, and its node gave its claims up a minute ago.
    pub fn finish(&mut self, name: &str) {
        let since = self.ago(60);
        self.0.pods.remove_mut(&key(NAMESPACE, name));
        self.edit_claims(|stored| {
            let mut claim = ClaimEdit::of(&mut stored.claim);
            if claim.holder.take_if(|holder| holder.pod_uid == name).is_some() {
                claim.idle_since = Some(since);
            }
        });
    }

    pub fn edit_claims(&mut self, mut edit: impl FnMut(&mut Stored)) {
        for (name, before) in &self.0.claims.clone() {
            let mut after = Stored::clone(before);
            edit(&mut after);
            if after != **before {
                self.0.claims.insert_mut(name.clone(), Arc::new(after));
            }
        }
    }

    pub fn changes_since(&self, earlier: &Snapshot) -> Delta {
        let of_kind = |it: &Snapshot, kind| it.workloads.get(&kind).cloned().unwrap_or_default();
        let workloads = |kind| Change::between(&of_kind(earlier, kind), &of_kind(&self.0, kind));
        Delta {
            pods: Change::between(&earlier.pods, &self.0.pods),
            workloads: Kind::ALL.into_iter().flat_map(workloads).collect(),
            pools: Change::between(&earlier.pools, &self.0.pools),
            claims: Change::between(&earlier.claims, &self.0.claims),
        }
    }

    /// The plan of every task, as a new leader would make them.
    pub fn plans(&self) -> Vec<(Task, Plan)> {
        let mut ledger = Ledger::default();
        let affected = ledger.take_in(self.0.clone(), &self.changes_since(&Snapshot::default()));
        plan(&ledger, &affected.at_once)
    }

    pub fn terminate(&mut self, name: &str) {
        let now = self.0.now;
        let pod = self.pod(name);
        (pod.facts.terminating, pod.stops_by) = (true, Some(now));
    }

    pub fn pool(&mut self, name: &str) -> &mut StaticIp {
        let mut pool = StaticIp::new(name, StaticIpSpec::default());
        pool.metadata.namespace = Some(NAMESPACE.into());
        entry(&mut self.0.pools, key(NAMESPACE, name), || pool)
    }

    pub fn hand_written(&mut self, name: &str, list: &str) -> PoolRef {
        self.pool(name).spec.ip_pool = list.into();
        self.pool(name).reference()
    }

    pub fn delete_pool(&mut self, name: &str) {
        self.pool(name).metadata.deletion_timestamp = Some(Time(self.0.now));
    }

    pub fn subnet(&mut self, name: &str, cidr: &str) -> &mut IpSubnet {
        let subnet = entry(&mut self.0.subnets, key("", name), || {
            IpSubnet::new(name, IpSubnetSpec::default())
        });
        subnet.spec.cidr = cidr.into();
        subnet
    }

    /// Makes the StaticIPs that the plan calls for.
    pub fn generate_pools(&mut self) {
        for action in self.plan().actions {
            if let Action::CreatePool(pool) = action {
                let name = pool.metadata.name.clone().unwrap();
                *self.pool(&name) = *pool;
            }
        }
    }

    pub fn plan(&self) -> Plan {
        let mut whole = Plan::default();
        for (_, plan) in self.plans() {
            whole.actions.extend(plan.actions);
            whole.warnings.extend(plan.warnings);
            whole.pools.extend(plan.pools);
            whole.requeue_at = whole.requeue_at.into_iter().chain(plan.requeue_at).min();
        }
        whole.actions.sort_by_key(Action::rank);
        whole
    }

    /// What the plan does to claims, pods and nodes, in a few words each.
    pub fn actions(&self) -> Vec<String> {
        let describe = |action: Action| match action {
            Action::Fence(node) => Some(format!("fence {node}")),
            Action::Upgrade(_) => Some("upgrade".to_owned()),
            Action::Free { claim, cause, .. } => Some(format!("free {} {cause:?}", claim.address)),
            Action::Amend { claim, .. } => Some(format!("amend {}", claim.address)),
            Action::RecordBrokenRevision { claim, broken, .. } => {
                Some(format!("record {} {}", claim.address, broken.map_or("sound", |_| "broken")))
            }
            Action::Evict(eviction) => Some(match eviction.handover {
                Some(handover) => {
                    format!("{} to {}", eviction.pod.name, handover.successor.pod_name)
                }
                None => format!("evict {}", eviction.pod.name),
            }),
            _ => None,
        };
        let holds = |node: &str| self.0.claims.values().any(|claim| claim.is_held_on(node));
        fences(&self.0, holds).into_iter().chain(self.plan().actions).filter_map(describe).collect()
    }

    pub fn amended(&self) -> Claim {
        let next =
            |action| if let Action::Amend { next, .. } = action { Some(*next) } else { None };
        self.plan().actions.into_iter().find_map(next).unwrap()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.plan().warnings.into_iter().map(|(_, it)| it.reason.to_string()).collect()
    }

    /// Checks the actions that follow from each of several separate changes.
    #[track_caller]
    pub fn check(&self, cases: &[Case<'_>]) {
        for (what, change, expected) in cases {
            let mut cluster = self.clone();
            change(&mut cluster);
            assert_eq!(cluster.actions(), *expected, "{what}");
        }
    }
}

/// A description, a change to the cluster, and the actions that it must cause.
pub type Case<'a> = (&'a str, fn(&mut Fixture), &'a [&'a str]);
