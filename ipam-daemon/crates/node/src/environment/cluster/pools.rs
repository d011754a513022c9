//! The cluster's pools, and which of their addresses a namespace may use on this node.

use std::collections::{BTreeSet, HashMap};
use std::iter::repeat;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use ipkeeper_api::{IpSubnet, StaticIp};
use ipkeeper_kube::{
    Cache, Changes, ClusterAddresses, KubeStore, NodeView, Sites, Table, key, list_at_once,
    read_object, service_networks, without_bookkeeping,
};
use ipkeeper_model::{
    AddressSet, Attach, NamespaceDefault, Owner, Pool, PoolEntry, PoolRef, Reason, SetAside, Site,
    Source,
};
use ipkeeper_store::{Error, Store};
use ipnetwork::IpNetwork;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;

use super::defaults::Defaults;
use super::lists::{PoolList, PoolLists};
use crate::environment::peers::Peers;
use crate::environment::traits::Pools;
use crate::environment::vouched::Vouched;
use crate::failure::{Failure, Retry};

pub struct ClusterPools {
    store: KubeStore,
    peers: Arc<Peers>,
    vouched: Arc<Vouched>,
    subnets: Cache<IpSubnet>,
    service_cidrs: Cache<AddressSet>,
    /// It takes a pass over all nodes, so it is worked out again only after a change.
    addresses: Mutex<(ClusterAddresses, Changes)>,
    lists: PoolLists,
    defaults: Defaults,
    /// Set once no StaticIP was seen to await migration.
    migrated: AtomicBool,
}

impl ClusterPools {
    pub fn new(client: Client, peers: Arc<Peers>, vouched: Arc<Vouched>) -> Self {
        let service_cidrs = Cache::optional();
        let changes = peers.node_changes().and(service_cidrs.changes());
        Self {
            store: KubeStore::new(client),
            peers,
            vouched,
            subnets: Cache::default(),
            service_cidrs,
            addresses: Mutex::new((ClusterAddresses::default(), changes)),
            lists: PoolLists::default(),
            defaults: Defaults::default(),
            migrated: AtomicBool::new(false),
        }
    }

    pub async fn follow(&self) {
        let (client, cached) =
            (|| self.store.client().clone(), || Config::default().any_semantic());
        tokio::join!(
            self.subnets.follow(Api::all(client()), cached(), |it| Some(without_bookkeeping(it))),
            self.service_cidrs.follow(Api::all(client()), cached(), service_networks),
            self.defaults.follow(client()),
        );
    }

    pub fn changes(&self) -> Changes {
        self.subnets.changes().and(self.service_cidrs.changes()).and(self.defaults.changes())
    }

    pub fn lacks_service_cidrs(&self) -> bool {
        self.service_cidrs.table().is_some_and(|table| table.is_empty())
    }

    /// The names of the IPSubnets that this machine can serve.
    pub fn served(&self, own: &Site, node: &NodeView) -> BTreeSet<String> {
        let subnets = self.subnets.table().unwrap_or_default();
        let sites = self.sites(&subnets);
        let served = sites.subnets.iter().filter(|(it, net)| sites.serves_from(own, node, it, net));
        served.map(|(_, subnet)| subnet.name.clone()).collect()
    }

    fn cluster_addresses(&self) -> ClusterAddresses {
        let (addresses, changes) = &mut *self.addresses.lock();
        if changes.take_change() {
            let nodes = self.peers.nodes().unwrap_or_default();
            let services = self.service_cidrs.table().unwrap_or_default();
            *addresses = ClusterAddresses::new(
                nodes.values().map(Arc::as_ref),
                self.peers.ip_nodes().unwrap_or_default(),
                services.values().map(Arc::as_ref),
            );
        }
        addresses.clone()
    }

    fn sites<'a>(&self, subnets: &'a Table<IpSubnet>) -> Sites<'a> {
        Sites::new(self.cluster_addresses(), subnets.values().map(Arc::as_ref))
            .with_unreadable_subnets(!self.subnets.unreadable().is_empty())
    }

    async fn set_aside_by(&self, lists: Vec<PoolList>) -> Result<SetAside, Error> {
        let subnets = self.subnets.table().unwrap_or_default();
        let sites = self.sites(&subnets);
        let mut labels = HashMap::new();
        if sites.selects_namespaces() && !lists.is_empty() {
            let api = Api::all(self.store.client().clone());
            let keep =
                |it: PartialObjectMeta<Namespace>| Some((it.name_any(), it.labels().clone()));
            labels
                .extend(list_at_once(&api, &ListParams::default().match_any(), keep).await?.items);
        }
        let lists = lists.into_iter().map(|list| (list.pool, list.addresses));
        Ok(sites.set_aside(lists, |namespace| labels.get(namespace)))
    }

    /// An IPSubnet's unlisted and free ranges, if they speak for the part of it that `pool` is.
    fn ranges_in_status(&self, pool: &Pool) -> Option<[AddressSet; 2]> {
        let PoolRef::Subnet(name) = &pool.reference else { return None };
        let object = self.subnets.get("", name)?;
        let status = object.status.as_ref()?;
        let (unlisted, whole) = (status.unlisted()?, Pool::of_subnet(&object.subnet().ok()?));
        // The widest ranges may all lie in what a network's configuration excludes.
        let is_covered = !unlisted.may_be_cut_short() || pool.addresses() == whole.addresses();
        (is_covered && status.observed_generation == object.metadata.generation)
            .then_some([unlisted, status.hint()?])
    }

    async fn complete(
        &self,
        own: Site,
        namespace: Option<&str>,
        node: Option<&NodeView>,
    ) -> Result<Site, Error> {
        let subnets = self.subnets.table().unwrap_or_default();
        let sites = self.sites(&subnets);
        let mut labels = None;
        if let Some(name) = namespace.filter(|_| sites.selects_namespaces()) {
            let api = Api::all(self.store.client().clone());
            let object = read_object::<PartialObjectMeta<Namespace>>(&api, name).await?;
            labels = Some(object.and_then(|it| it.metadata.labels).unwrap_or_default());
        }
        Ok(sites.complete(own, labels.as_ref(), node))
    }
}

#[async_trait]
impl Pools for ClusterPools {
    async fn find(&self, pool: &PoolRef) -> Result<Option<PoolEntry>, Failure> {
        Ok(match pool {
            PoolRef::StaticIp { namespace, name } => {
                match self.store.static_ip(namespace, name).await {
                    Err(Error::Unreadable(object)) => object.pool_entry(),
                    found => found?.map(|object| object.entry()),
                }
            }
            PoolRef::Subnet(name) => match self.subnets.unreadable().get(&key("", name)) {
                Some(object) => object.pool_entry(),
                None => self.subnets.get("", name).map(|object| object.entry()),
            },
            PoolRef::Requested => None,
        })
    }

    async fn default_source(
        &self,
        requested: Option<Source>,
        _has_fallback: bool,
    ) -> Result<Option<Source>, Failure> {
        Ok(requested)
    }

    async fn namespace_default(&self, namespace: &str) -> Result<NamespaceDefault, Error> {
        self.defaults.of(self.store.client(), namespace).await
    }

    async fn site(&self, own: Site, namespace: &str) -> Result<Site, Error> {
        let node = self.peers.own_node().unwrap_or_default();
        self.complete(own, Some(namespace), Some(&node)).await
    }

    async fn counting_site(&self, _own: Site, namespace: Option<&str>) -> Result<Site, Error> {
        self.complete(Site::default(), namespace, None).await
    }

    async fn all(&self) -> Result<(Vec<StaticIp>, Vec<IpSubnet>), Error> {
        let subnets = self.subnets.table().unwrap_or_default();
        let subnets = subnets.values().map(|subnet| IpSubnet::clone(subnet)).collect();
        Ok((self.store.static_ips().await?, subnets))
    }

    fn attach_modes(&self) -> Vec<(IpNetwork, Attach)> {
        let objects = self.subnets.table().unwrap_or_default();
        let subnets = objects.values().filter_map(|object| object.subnet().ok());
        let modes = subnets.filter_map(|it| Some(it.networks.into_iter().zip(repeat(it.attach?))));
        modes.flatten().collect()
    }

    async fn set_aside(&self) -> Result<SetAside, Error> {
        self.set_aside_by(self.lists.read(self.store.client(), None).await?).await
    }

    /// A team may apply a StaticIP together with its pods, before the controller has seen either.
    async fn set_aside_in(&self, pool: &Pool, namespace: &str) -> Result<SetAside, Error> {
        let Some([unlisted, free]) = self.ranges_in_status(pool) else {
            return self.set_aside().await;
        };
        if !self.vouched.controller_works().await {
            return self.set_aside().await;
        }
        let lists = self.lists.read(self.store.client(), Some(namespace)).await?;
        let lists = lists.into_iter().map(|list| (list.pool, list.addresses)).collect();
        Ok(SetAside::in_subnet(&pool.addresses(), lists, [&unlisted, &free]))
    }

    /// crd-ipkeeper's pods hold addresses that have no claims until the controller has made them.
    /// An IPSubnet need not wait, because those addresses are set aside.
    async fn check_may_create(&self, pool: &Pool, owner: &Owner) -> Result<(), Failure> {
        if pool.reference.is_subnet() || self.migrated.load(Ordering::Relaxed) {
            return Ok(());
        }
        if self.vouched.facts().migrated && self.vouched.controller_works().await {
            self.migrated.store(true, Ordering::Relaxed);
            return Ok(());
        }
        let mut pending = self.lists.read(self.store.client(), None).await?;
        pending.retain(|list| list.awaits_migration);
        self.migrated.fetch_or(pending.is_empty(), Ordering::Relaxed);
        let Some(pools) = self.set_aside_by(pending).await?.withholders(&pool.addresses()) else {
            return Ok(());
        };
        let cause =
            format!("crd-ipkeeper's record of its pods is still in {}", pools.shown_to(owner));
        let fix = "check that the ipkeeper controller runs";
        Err(Failure::transient(Reason::MigrationPending, cause, fix).retry(Retry::UntilDeadline))
    }
}
