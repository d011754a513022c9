//! A cluster's pools, claims and nodes, as they were a moment ago.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use ipkeeper_api::{IpNode, IpSubnet, StaticIp};
use ipkeeper_kube::{
    ClusterAddresses, IpNodeView, Labels, LeaseView, NODE_LEASE_SELECTOR, NodeView, RouterSession,
    Sites, key_of, service_networks,
};
use ipkeeper_model::{Diagnosis, Failover, NodeLease, Occupancy, PodRequest, PoolEntry, PoolRef};
use ipkeeper_store::{Stored, Unreadable};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::api::ListParams;

use super::cluster::ClusterClient;
use crate::output::note;

pub struct ClusterState {
    pub claims: Vec<Stored>,
    pub static_ips: Vec<StaticIp>,
    pub subnets: Vec<IpSubnet>,
    pub nodes: Vec<NodeView>,
    /// Read only if an IPSubnet selects by their labels. A missing one may use any IPSubnet.
    pub namespaces: BTreeMap<String, Labels>,
    /// Whether any node has another pod network.
    pub delegates: bool,
    /// The Leases by node. Read only if an address has failover, and `None` if that failed.
    pub leases: Option<BTreeMap<String, NodeLease>>,
    addresses: ClusterAddresses,
    unreadable: Vec<Unreadable>,
}

impl ClusterState {
    pub async fn read(cluster: &ClusterClient) -> Result<Self> {
        let all = ListParams::default;
        let (claims, static_ips, subnets, nodes) = futures::try_join!(
            cluster.claims(),
            cluster.list(cluster.all(), all(), Some),
            cluster.list(cluster.all(), all(), Some),
            cluster.list(cluster.all(), all(), |node| Some(NodeView::new(node))),
        )?;
        // ServiceCIDRs exist only since Kubernetes 1.33, so a failure to list them is no error.
        let services = cluster.list(cluster.all(), all(), service_networks).await;
        // A cluster of release 0.1.0 has no IPNodes, and an account made for it may not list them.
        let keyed = |it: IpNode| Some((key_of(&it), Arc::new(IpNodeView::new(it))));
        let ip_nodes = cluster.list(cluster.all(), all(), keyed).await.unwrap_or_default();
        let delegates = ip_nodes.iter().any(|(_, node)| node.delegates);
        let ip_nodes = ip_nodes.into_iter().collect();
        let addresses =
            ClusterAddresses::new(nodes.iter(), ip_nodes, &services.unwrap_or_default());
        let mut namespaces = BTreeMap::new();
        if subnets.iter().any(|it: &IpSubnet| !it.spec.namespace_selector.is_empty()) {
            let labels = |it: Namespace| Some((it.name_any(), it.labels().clone()));
            match cluster.list(cluster.all(), all(), labels).await {
                Ok(listed) => namespaces.extend(listed),
                Err(error) => note(format!(
                    "warning: counting as if every IPSubnet were open to all: {error}"
                )),
            }
        }
        let mut leases = None;
        if claims.iter().filter_map(|it| it.holder.as_ref()).any(|it| it.leased.is_some()) {
            let of_nodes = all().labels(NODE_LEASE_SELECTOR);
            let by_node = |object| LeaseView::of(object).map(|it| (it.node, it.lease));
            let listed = cluster.list(cluster.all(), of_nodes, by_node).await;
            leases = listed.ok().map(BTreeMap::from_iter);
        }
        Ok(Self {
            leases,
            claims,
            static_ips,
            subnets,
            nodes,
            namespaces,
            delegates,
            addresses,
            unreadable: cluster.unreadable(),
        })
    }

    pub fn node(&self, name: &str) -> Option<&NodeView> {
        self.nodes.iter().find(|node| node.name == name)
    }

    pub fn gateways_of(&self, node: &str) -> &[IpAddr] {
        self.addresses.ip_node(node).map_or(&[], |published| &published.gateways)
    }

    /// What a node's daemon says of the addresses at which its running pods cannot be reached.
    pub fn problems_on(&self, node: &str) -> impl Iterator<Item = (&IpAddr, &Diagnosis)> {
        self.addresses.ip_node(node).into_iter().flat_map(|published| &published.problems)
    }

    /// A node's BGP sessions, as its daemon last published them.
    pub fn sessions_of(&self, node: &str) -> &[RouterSession] {
        self.addresses.ip_node(node).map(|it| it.sessions.as_slice()).unwrap_or_default()
    }

    pub fn problem_of(&self, node: &str, address: IpAddr) -> Option<Diagnosis> {
        let reported = self.problems_on(node).find(|(own, _)| **own == address);
        let claim = self.claims.iter().find(|it| it.address == address && it.is_held_on(node));
        let silenced = claim.filter(|claim| self.is_silenced(claim)).map(|_| Failover::silenced());
        Some(silenced.or_else(|| Some(reported?.1.clone()))?.about(address))
    }

    /// A node that cannot renew its Lease cannot report that either. This goes by this machine's
    /// clock, which is good enough for advice.
    pub fn is_silenced(&self, claim: &Stored) -> bool {
        let Some(holder) = &claim.holder else { return false };
        let found = self.leases.as_ref().and_then(|leases| leases.get(&holder.node));
        found.zip(holder.failover()).is_some_and(|(lease, failover)| {
            let silence = Timestamp::now().duration_since(lease.renewed.max(holder.since));
            silence.is_positive() && silence.unsigned_abs() > failover.duration()
        })
    }

    /// A node that has left the cluster is not ready.
    pub fn is_node_ready(&self, name: &str) -> bool {
        self.node(name).is_some_and(|node| node.ready)
    }

    /// The StaticIP or IPSubnet that a request names, if it names one and that exists.
    pub fn named_pool(&self, request: &PodRequest) -> Option<PoolEntry> {
        let named = request.request.named_pool(&request.owner.namespace)?;
        if let Some(object) = self.unreadable.iter().find(|it| it.pool().as_ref() == Some(&named)) {
            return object.pool_entry();
        }
        match named {
            PoolRef::Subnet(name) => {
                self.subnets.iter().find(|subnet| subnet.name_any() == name).map(IpSubnet::entry)
            }
            named => self.static_ips.iter().find(|it| it.reference() == named).map(StaticIp::entry),
        }
    }

    /// The sites have no LANs, because only a node itself knows those.
    pub fn sites(&self) -> Sites<'_> {
        let mut unreadable = self.unreadable.iter().filter_map(Unreadable::pool);
        Sites::new(self.addresses.clone(), self.subnets.iter())
            .with_unreadable_subnets(unreadable.any(|pool| pool.is_subnet()))
            .with_claims(&self.claims.iter().map(|claim| claim.address).collect())
    }

    pub fn occupancy(&self) -> Occupancy {
        let lists = self.static_ips.iter().map(|pool| (pool.reference(), pool.listed()));
        let lists = lists.chain(self.unreadable.iter().filter_map(Unreadable::list));
        let set_aside = self.sites().set_aside(lists, |name| self.namespaces.get(name));
        let mut occupancy =
            Occupancy::new(self.claims.iter().map(|stored| &stored.claim), set_aside);
        occupancy.unreadable = self.unreadable.iter().filter_map(Unreadable::claimed).collect();
        occupancy
    }
}
