//! The contents of all caches at one moment. It is the planner's only input.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use ipkeeper_api::{IpSubnet, StaticIp};
use ipkeeper_kube::{
    ClusterAddresses, IpNodeView, Labels, NamespaceView, NodeView, PodView, Sites, Table,
    WorkloadView, key,
};
use ipkeeper_model::{
    AddressSet, Kind, NamespaceDefault, Pod, PoolEntry, PoolRef, Reference, Workload,
};
use ipkeeper_store::Stored;
use jiff::Timestamp;

use crate::{parsed::Parsed, unreadable::UnreadableObjects};

/// Each table comes from its own watch and may lag behind the others, so together they can show a
/// state that never existed.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub now: Timestamp,
    pub pods: Table<PodView>,
    pub workloads: BTreeMap<Kind, Table<WorkloadView>>,
    pub nodes: Table<NodeView>,
    /// A node whose daemon is of release 0.1.0 has only a stand-in.
    pub ip_nodes: Table<IpNodeView>,
    pub namespaces: Table<NamespaceView>,
    pub pools: Table<StaticIp>,
    pub subnets: Table<IpSubnet>,
    pub claims: Table<Stored>,
    pub service_cidrs: Table<AddressSet>,
    /// `None` until they have been listed, which starts with the first claim of one.
    pub virtual_machines: Option<Table<Reference>>,
    /// The objects that cannot be decoded. A table has the last readable state of each, or nothing.
    pub unreadable: UnreadableObjects,
    /// The Nodes that claims refer to and that have been absent for the whole grace period.
    pub lost_nodes: BTreeSet<String>,
    /// Parse lists through this, which outlives the snapshot.
    pub parsed: Arc<Parsed>,
    /// The restored claims of this pass that wait for their workload or pool, with the end of each wait.
    pub restored: BTreeMap<IpAddr, Timestamp>,
}

/// The workloads above a pod, nearest first.
pub struct OwnerChain {
    pub workloads: Vec<Workload>,
    /// False if the pod names a workload that the cache does not have.
    pub complete: bool,
    /// The revision of the nearest one.
    pub revision: u64,
}

impl Snapshot {
    pub fn workload(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Arc<WorkloadView>> {
        self.workloads.get(&kind)?.get(&key(namespace, name))
    }

    /// Until when an imported or restored claim is kept although what it refers to is missing.
    pub fn kept_until(&self, claim: &Stored) -> Option<Timestamp> {
        claim.keep_until.max(self.restored.get(&claim.address).copied())
    }

    pub fn node(&self, name: &str) -> Option<&NodeView> {
        self.nodes.get(&key("", name)).map(Arc::as_ref)
    }

    /// A namespace that the cache does not have yet counts as having no labels.
    pub fn namespace_labels(&self, name: &str) -> &Labels {
        static NONE: Labels = Labels::new();
        self.namespaces.get(&key("", name)).map_or(&NONE, |view| &view.labels)
    }

    pub fn namespace_default(&self, name: &str) -> &NamespaceDefault {
        self.namespaces.get(&key("", name)).map_or(NamespaceDefault::none(), |view| &view.default)
    }

    /// The default that a pod falls back on.
    pub fn default_for(&self, pod: &Pod) -> &NamespaceDefault {
        if pod.is_static {
            NamespaceDefault::none()
        } else {
            self.namespace_default(&pod.namespace)
        }
    }

    /// Parses a StaticIP or an IPSubnet, if it exists.
    pub fn pool_entry(&self, pool: &PoolRef) -> Option<PoolEntry> {
        if let Some(object) = self.unreadable.pool(pool) {
            return object.pool_entry();
        }
        match pool {
            PoolRef::StaticIp { namespace, name } => {
                let object = self.pools.get(&key(namespace, name))?;
                Some(object.entry_of(self.parsed.static_ip(object).pool))
            }
            PoolRef::Subnet(name) => Some(self.subnets.get(&key("", name))?.entry()),
            PoolRef::Requested => None,
        }
    }

    /// It takes a pass over all nodes.
    pub fn cluster_addresses(&self) -> ClusterAddresses {
        ClusterAddresses::new(
            self.nodes.values().map(Arc::as_ref),
            self.ip_nodes.clone(),
            self.service_cidrs.values().map(Arc::as_ref),
        )
    }

    pub fn sites(&self, addresses: ClusterAddresses) -> Sites<'_> {
        Sites::new(addresses, self.subnets.values().map(Arc::as_ref))
            .with_unreadable_subnets(self.unreadable.of_kind("IPSubnet").next().is_some())
    }

    pub fn owner_chain(&self, pod: &Pod) -> OwnerChain {
        let mut chain = OwnerChain { workloads: Vec::new(), complete: true, revision: 0 };
        while let Some((kind, reference)) = pod.next_workload(&chain.workloads) {
            let found = self.workload(kind, &pod.namespace, &reference.name);
            let Some(view) = found.filter(|view| view.facts.reference.uid == reference.uid) else {
                return OwnerChain { complete: false, ..chain };
            };
            if chain.workloads.is_empty() {
                chain.revision = view.facts.revision;
            }
            chain.workloads.push(view.facts.clone());
        }
        chain
    }
}
