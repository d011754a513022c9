//! The claims on the API server, as one node sees them.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use ipkeeper_kube::{Cache, Changes, KubeStore, OUT_OF_SERVICE_TAINT, selector};
use ipkeeper_model::{
    AddressSet, Diagnosis, IndexedLimits, Lookup, Obstacle, Owner, Pod, Reason, Resolved,
};
use ipkeeper_store::{Error, Filter, Freshness, Store, Stored};
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use tokio::sync::Semaphore;

use super::blocks::Blocks;
use super::owned::OwnedClaims;
use super::relay;
use super::waits::WaitExplainer;
use crate::environment::peers::Peers;
use crate::environment::traits::{Claims, Sample};
use crate::environment::vouched::Vouched;
use crate::failure::Failure;
use crate::this_node::ThisNode;

/// Each watch takes a connection. An ADD that gets none looks again on its timer.
const OWNER_WATCHES: usize = 16;
/// With this many free addresses to choose from, pods that start together seldom collide.
const ENOUGH_UNCLAIMED: u128 = 64;

pub struct ClusterClaims {
    store: KubeStore,
    node: ThisNode,
    peers: Arc<Peers>,
    vouched: Arc<Vouched>,
    held: Cache<Stored>,
    owned: OwnedClaims,
    blocks: Blocks,
    waits: WaitExplainer,
    owner_watches: Arc<Semaphore>,
}

impl ClusterClaims {
    pub fn new(client: Client, node: ThisNode, peers: Arc<Peers>, vouched: Arc<Vouched>) -> Self {
        let store = KubeStore::new(client);
        let owned = OwnedClaims::new(store.clone(), Arc::clone(&vouched));
        Self {
            waits: WaitExplainer::new(store.client().clone(), owned.clone()),
            owned,
            blocks: Blocks::new(store.client().clone(), Arc::clone(&vouched)),
            vouched,
            store,
            node,
            peers,
            held: Cache::default(),
            owner_watches: Arc::new(Semaphore::new(OWNER_WATCHES)),
        }
    }

    pub async fn follow(&self) {
        let (node, api) = (&self.node.name, || Api::all(self.store.client().clone()));
        let here = || Config::default().any_semantic().labels(&selector(Filter::Node(node)));
        let by_label = || self.held.follow(api(), here(), Stored::of);
        let by_name = || relay::follow(&self.store, node, &self.held);
        self.vouched.either(|it| it.held_claims, by_label, by_name).await;
    }

    /// The claims that another machine holds under this node's name.
    pub fn held_by_namesakes(&self) -> Vec<Diagnosis> {
        let table = self.held.table().unwrap_or_default();
        let held = table.values().filter_map(|claim| Some((claim.address, claim.holder.as_ref()?)));
        held.filter_map(|(address, holder)| self.node.held_by_namesake(address, holder)).collect()
    }
}

#[async_trait]
impl Claims for ClusterClaims {
    fn store(&self) -> &dyn Store {
        &self.store
    }

    fn local_file(&self) -> Option<&Path> {
        None
    }

    fn lookup(&self) -> Lookup {
        self.owned.lookup()
    }

    fn has_indexes_for(&self, limits: &IndexedLimits) -> bool {
        let facts = self.vouched.facts();
        facts.claims_listed && facts.limits_listed == limits.fingerprint()
    }

    async fn has_current_indexes(&self) -> bool {
        self.vouched.has_current_indexes().await
    }

    async fn some_unclaimed(&self, among: &AddressSet) -> Result<Option<AddressSet>, Error> {
        self.blocks.unclaimed(among, ENOUGH_UNCLAIMED).await
    }

    async fn of_owner(
        &self,
        owner: &Owner,
        usable: &AddressSet,
        known: &[IpAddr],
    ) -> Result<Sample, Error> {
        self.owned.sample(owner, (usable, known), Freshness::Cached).await
    }

    async fn held(&self) -> Vec<Arc<Stored>> {
        let table = self.held.table().unwrap_or_default();
        let is_here = |claim: &&Arc<Stored>| claim.holder.iter().any(|it| self.node.hosts(it));
        table.values().filter(is_here).cloned().collect()
    }

    fn changes(&self) -> Changes {
        self.held.changes()
    }

    async fn listed(&self) -> Result<Vec<Arc<Stored>>, Error> {
        Ok(self.held().await)
    }

    fn watch_owner(&self, owner: &Owner) -> BoxStream<'static, bool> {
        let events = self.owned.clone().watch(owner.clone()).flatten_stream();
        let turn = Arc::clone(&self.owner_watches).acquire_owned();
        // The stream holds the permit until it is dropped.
        let watch = turn.map(|permit| events.map(move |event| permit.is_ok() && event));
        watch.flatten_stream().boxed()
    }

    /// A node that may be fenced at any moment takes no address.
    fn check_may_hold(&self) -> Result<(), Failure> {
        let node = &self.node.name;
        let (cause, fix) = match self.peers.own_node() {
            None => (
                format!("there is no Node named {node}"),
                "check --node-name, or restart the kubelet".to_owned(),
            ),
            Some(view) if view.is_out_of_service() => (
                format!("node {node} is marked as out of service"),
                format!("run `kubectl taint node {node} {OUT_OF_SERVICE_TAINT}-`"),
            ),
            Some(_) => return Ok(()),
        };
        Err(Failure::transient(Reason::NodeFenced, cause, fix))
    }

    fn check_may_import(&self) -> Result<(), Failure> {
        let cause = "a node cannot make reservations for a cluster";
        Err(Failure::invalid(cause, "import with a kubeconfig"))
    }

    async fn explain(&self, obstacle: Obstacle, pod: &Pod, resolved: &Resolved) -> Failure {
        if let Obstacle::Held { address, holder } = &obstacle
            && let Some(diagnosis) = self.node.held_by_namesake(*address, holder)
        {
            return Failure { diagnosis, ..obstacle.into() };
        }
        self.waits.explain(obstacle, pod, resolved).await
    }

    async fn release_if_over(&self, _: &Stored) -> Result<(), Error> {
        Ok(())
    }
}
