//! The kinds of object that every replica watches.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::join_all;
use ipkeeper_api::{IpSubnet, StaticIp};
use ipkeeper_kube::{
    Cache, Changes, IpNodeView, NamespaceView, NodeView, PodView, SILENT_TAINT, WorkloadView,
    numerous, service_networks, virtual_machine_reference, virtual_machine_resource,
    without_bookkeeping, workload_resource,
};
use ipkeeper_model::{AddressSet, Kind, Reference};
use ipkeeper_store::Stored;
use jiff::Timestamp;
use kube::{Api, Client, Resource};
use tokio::sync::{Notify, watch};

use crate::{
    history::Sightings, lookups::IndexView, snapshot::Snapshot, unreadable::UnreadableObjects,
};

/// A StaticIP can be ten times as large as a pod.
const POOLS_PER_PAGE: u32 = 50;

pub struct Caches {
    pub pods: Cache<PodView>,
    /// In the order of [`Kind::ALL`].
    pub workloads: [Cache<WorkloadView>; Kind::ALL.len()],
    nodes: Cache<NodeView>,
    ip_nodes: Cache<IpNodeView>,
    namespaces: Cache<NamespaceView>,
    pub pools: Cache<StaticIp>,
    subnets: Cache<IpSubnet>,
    pub claims: Cache<Stored>,
    pub indexes: Cache<IndexView>,
    service_cidrs: Cache<AddressSet>,
    virtual_machines: Cache<Reference>,
    /// `None` if no history is kept.
    pub sightings: Option<Sightings>,
    /// Whether a claim or a Node has ever shown that a pod has failover.
    saw_failover: watch::Sender<bool>,
}

impl Caches {
    pub fn new(keeps_history: bool) -> Self {
        Self {
            pods: Cache::default(),
            workloads: Default::default(),
            nodes: Cache::default(),
            ip_nodes: Cache::default(),
            namespaces: Cache::default(),
            pools: Cache::default(),
            subnets: Cache::default(),
            claims: Cache::default(),
            indexes: Cache::default(),
            // Kubernetes has ServiceCIDRs from 1.33 on.
            service_cidrs: Cache::optional(),
            virtual_machines: Cache::optional(),
            sightings: keeps_history.then(Sightings::default),
            saw_failover: watch::Sender::new(false),
        }
    }

    /// Watches every kind for ever.
    pub async fn follow(&self, client: &Client) {
        let client = || client.clone();
        let workloads = Kind::ALL.into_iter().zip(&self.workloads).map(|(kind, cache)| {
            let api = Api::all_with(client(), &workload_resource(kind));
            cache.follow(api, numerous(), move |object| Some(WorkloadView::new(kind, object)))
        });
        let workloads = join_all(workloads.collect::<Vec<_>>());
        // Most clusters have no KubeVirt, and the others may get it at any time. So its kind is
        // watched from the first claim of a virtual machine on.
        let saw_virtual_machine = Notify::new();
        let keep_claim = |object| {
            let claim = Stored::of(object)?;
            if claim.owner.is_virtual_machine() {
                saw_virtual_machine.notify_one();
            }
            if let Some(sightings) = &self.sightings {
                sightings.note(&claim, &self.claims);
            }
            self.note_failover(claim.holder.as_ref().is_some_and(|it| it.leased.is_some()));
            Some(claim)
        };
        let keep_node = |object| {
            let node = NodeView::new(object);
            self.note_failover(node.has_taint(SILENT_TAINT));
            Some(node)
        };
        let virtual_machines = async {
            saw_virtual_machine.notified().await;
            let api = Api::all_with(client(), &virtual_machine_resource());
            self.virtual_machines
                .follow(api, numerous(), |it| Some(virtual_machine_reference(&it)))
                .await;
        };
        tokio::join!(
            workloads,
            virtual_machines,
            join_all(self.sightings.as_ref().map(Sightings::forget_old)),
            self.pods.follow(Api::all(client()), numerous(), |it| PodView::of_networked(&it)),
            self.nodes.follow(Api::all(client()), numerous(), keep_node),
            self.ip_nodes.follow(Api::all(client()), numerous(), |it| Some(IpNodeView::new(it))),
            self.namespaces
                .follow(Api::all(client()), numerous(), |it| Some(NamespaceView::new(it))),
            self.pools.follow(Api::all(client()), numerous().page_size(POOLS_PER_PAGE), |it| Some(
                without_bookkeeping(it)
            )),
            self.subnets.follow(Api::all(client()), numerous(), |it| Some(without_bookkeeping(it))),
            self.claims.follow(Api::all(client()), numerous(), keep_claim),
            self.indexes.follow(Api::all(client()), numerous(), |it| Some(IndexView::new(it))),
            self.service_cidrs.follow(Api::all(client()), numerous(), service_networks),
        );
    }

    fn note_failover(&self, is_used: bool) {
        self.saw_failover.send_if_modified(|seen| is_used && !std::mem::replace(seen, true));
    }

    /// Waits for the first sign of failover. Most clusters have none, and spend nothing on it.
    pub async fn failover_is_used(&self) {
        let _ = self.saw_failover.subscribe().wait_for(|seen| *seen).await;
    }

    pub fn changes(&self) -> Changes {
        self.planning_changes().and(self.indexes.changes())
    }

    /// What the IPIndexes are kept from, apart from the kinds that their loop follows itself.
    pub fn lookup_snapshot(&self) -> Option<Snapshot> {
        let (ip_nodes, subnets) = (self.ip_nodes.table()?, self.subnets.table()?);
        Some(Snapshot { ip_nodes, subnets, ..self.fencing_snapshot()? })
    }

    pub fn lookup_changes(&self) -> Changes {
        let ours = self.claims.changes().and(self.indexes.changes()).and(self.pools.changes());
        ours.and(self.subnets.changes()).and(self.nodes.changes()).and(self.ip_nodes.changes())
    }

    /// The changes to what [`Caches::snapshot`] holds.
    pub fn planning_changes(&self) -> Changes {
        let others = [
            self.pods.changes(),
            self.nodes.changes(),
            self.ip_nodes.changes(),
            self.namespaces.changes(),
            self.pools.changes(),
            self.subnets.changes(),
            self.claims.changes(),
            self.service_cidrs.changes(),
            self.virtual_machines.changes(),
        ];
        let workloads = self.workloads.iter().map(Cache::changes);
        others.into_iter().chain(workloads).fold(Changes::default(), Changes::and)
    }

    /// `None` until every cache has its first list.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let workloads = Kind::ALL.into_iter().zip(&self.workloads);
        Some(Snapshot {
            now: Timestamp::now(),
            pods: self.pods.table()?,
            workloads: workloads
                .map(|(kind, cache)| Some((kind, cache.table()?)))
                .collect::<Option<_>>()?,
            nodes: self.nodes.table()?,
            ip_nodes: self.ip_nodes.table()?,
            namespaces: self.namespaces.table()?,
            pools: self.pools.table()?,
            subnets: self.subnets.table()?,
            claims: self.claims.table()?,
            service_cidrs: self.service_cidrs.table()?,
            virtual_machines: self.virtual_machines.table(),
            unreadable: self.unreadable(),
            lost_nodes: BTreeSet::new(),
            parsed: Arc::default(),
            restored: Default::default(),
        })
    }

    /// The changes to what [`Caches::fencing_snapshot`] holds.
    pub fn fencing_changes(&self) -> Changes {
        self.nodes.changes().and(self.claims.changes()).and(self.pods.changes())
    }

    /// Only what a fence is planned from, so that it waits for the list of no other kind. It can do
    /// without the pods too, because they are read again before an absent node is fenced.
    pub fn fencing_snapshot(&self) -> Option<Snapshot> {
        Some(Snapshot {
            now: Timestamp::now(),
            nodes: self.nodes.table()?,
            claims: self.claims.table()?,
            pods: self.pods.table().unwrap_or_default(),
            unreadable: self.unreadable(),
            ..Snapshot::default()
        })
    }

    pub fn unreadable(&self) -> UnreadableObjects {
        let ours = StaticIp::api_version(&());
        let mut all = UnreadableObjects::default();
        all.add("v1", "Pod", self.pods.unreadable());
        all.add("v1", "Node", self.nodes.unreadable());
        all.add("v1", "Namespace", self.namespaces.unreadable());
        all.add(&ours, "StaticIP", self.pools.unreadable());
        all.add(&ours, "IPSubnet", self.subnets.unreadable());
        all.add(&ours, "IPNode", self.ip_nodes.unreadable());
        all.add(&ours, "IPClaim", self.claims.unreadable());
        for (kind, cache) in Kind::ALL.into_iter().zip(&self.workloads) {
            all.add(kind.api_version(), kind.name(), cache.unreadable());
        }
        all
    }
}
