//! What the daemon needs from its surroundings.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use ipkeeper_api::{IpSubnet, StaticIp};
use ipkeeper_kube::{Changes, Labels, NodeLeases, RouterSession, Table};
use ipkeeper_model::{
    AddressSet, Attach, Diagnosis, IndexedLimits, Lookup, NamespaceDefault, Obstacle, Owner, Pod,
    Pool, PoolEntry, PoolRef, Reason, Resolved, SetAside, Site, Source, Workload,
};
use ipkeeper_store::{Error, Store, Stored};
use ipnetwork::IpNetwork;

use super::peers::Peers;
use super::policies::Policies;
use super::routers::Routers;
use crate::failure::Failure;
use crate::grant::PodId;
use crate::interface::Sandbox;

#[async_trait]
pub trait Environment: Send + Sync {
    fn pods(&self) -> &dyn Pods;
    fn pools(&self) -> &dyn Pools;
    fn claims(&self) -> &dyn Claims;

    /// The other nodes, if there can be any.
    fn peers(&self) -> Option<&Peers>;

    /// The NetworkPolicies, if there can be any.
    fn policies(&self) -> Option<&Policies>;

    /// Where this node renews its Lease, if there is a controller to watch it.
    fn leases(&self) -> Option<&NodeLeases>;

    /// The IPRouters, if there can be any.
    fn routers(&self) -> Option<&Routers>;

    fn node_name(&self) -> &str;

    /// Why ADD cannot be served yet.
    fn not_ready(&self) -> Option<Failure>;

    /// Why a daemon that was ready cannot use its store now. It still serves what needs no store.
    fn locked_out(&self) -> Option<Failure>;

    /// Whether ipkeeper is being removed from the cluster, so that no daemon will follow this one.
    fn is_leaving(&self) -> bool;

    /// Faults that do not stop ADD.
    fn problems(&self) -> Vec<Diagnosis>;

    /// Puts a fault of this node where `ipkeeperctl doctor` finds it from anywhere.
    fn publish(&self, problem: &Diagnosis);

    /// Tells the other nodes about this one, unless they know it all already.
    async fn report(&self, report: NodeReport);

    /// Does the environment's own background work, and never ends.
    async fn run(&self);
}

/// What only the machine itself knows, and others need.
pub struct NodeReport {
    pub site: Site,
    pub addresses: Vec<IpAddr>,
    pub delegates: bool,
    pub serving: bool,
    /// Why a running pod cannot be reached at its address.
    pub problems: BTreeMap<IpAddr, Diagnosis>,
    /// `None` leaves them as they were last reported.
    pub sessions: Option<Vec<RouterSession>>,
}

/// Some of an owner's claims, and the addresses of the others that its pod could use.
pub struct Sample {
    pub claims: Vec<Stored>,
    pub unread: AddressSet,
}

impl From<Vec<Stored>> for Sample {
    fn from(claims: Vec<Stored>) -> Self {
        Self { claims, unread: AddressSet::default() }
    }
}

/// This node's pods at one moment.
#[derive(Default)]
pub struct BoundPods(pub(super) Table<(Pod, Labels)>);

impl BoundPods {
    pub fn iter(&self) -> impl Iterator<Item = &Pod> {
        self.0.values().map(|pod| &pod.0)
    }

    pub fn get(&self, uid: &str) -> Option<&Pod> {
        self.iter().find(|pod| pod.uid == uid)
    }
}

#[async_trait]
pub trait Pods: Send + Sync {
    /// The key of a sandbox's pod lock and grants, if it is known without a request.
    fn uid_of<'a>(&self, sandbox: &'a Sandbox) -> Option<&'a str>;

    /// Finds a sandbox's pod. It never guesses: a pod that cannot be read is a failure.
    async fn identify(&self, sandbox: &Sandbox) -> Result<(Pod, PodId), Failure>;

    /// The pods that are bound to this node, from a cache. `None` while that is unknown.
    fn bound(&self) -> Option<BoundPods>;

    fn changes(&self) -> Changes;

    /// Reads the latest state of a pod of this node. Only this can show that a pod is gone.
    async fn read(&self, namespace: &str, name: &str) -> Result<Option<Pod>, Error>;

    /// Whether a quick look shows that no workload above the pod asks for anything.
    async fn has_plain_workload(&self, _pod: &Pod) -> Result<bool, Error> {
        Ok(false)
    }

    /// The workloads above a pod, nearest first.
    async fn workloads(&self, pod: &Pod) -> Result<Vec<Workload>, Failure>;

    /// The addresses in `range` that pods on any node have from an earlier plugin.
    async fn unclaimed_in(&self, range: &AddressSet) -> Result<AddressSet, Error>;

    /// A pod on any node, other than the one with this UID, that a delegate has given the address
    /// to, as `NAMESPACE/NAME`.
    async fn other_with(&self, address: IpAddr, uid: &str) -> Result<Option<String>, Error>;

    fn warn(&self, pod: &Pod, diagnosis: &Diagnosis);

    fn note(&self, pod: &Pod, reason: Reason, message: &str);
}

#[async_trait]
pub trait Pools: Send + Sync {
    async fn find(&self, pool: &PoolRef) -> Result<Option<PoolEntry>, Failure>;

    /// The source for a network whose configuration names none. `requested` holds the runtime's
    /// addresses, and `has_fallback` says that the pod can start with no fixed address.
    async fn default_source(
        &self,
        requested: Option<Source>,
        has_fallback: bool,
    ) -> Result<Option<Source>, Failure>;

    /// Only a cluster has Namespaces.
    async fn namespace_default(&self, _namespace: &str) -> Result<NamespaceDefault, Error> {
        Ok(NamespaceDefault::default())
    }

    /// Completes what the machine knows of itself, for a pod of this namespace.
    async fn site(&self, own: Site, namespace: &str) -> Result<Site, Error>;

    /// The site at which pools are counted. In a cluster it is the same on every node.
    async fn counting_site(&self, own: Site, namespace: Option<&str>) -> Result<Site, Error>;

    async fn all(&self) -> Result<(Vec<StaticIp>, Vec<IpSubnet>), Error>;

    /// The networks of the cluster's IPSubnets that say how their pods are attached.
    fn attach_modes(&self) -> Vec<(IpNetwork, Attach)> {
        Vec::new()
    }

    /// What the IPSubnets must not hand out.
    async fn set_aside(&self) -> Result<SetAside, Error>;

    /// The same for a pod of this namespace, and only in the pool that it has from an IPSubnet.
    async fn set_aside_in(&self, _pool: &Pool, _namespace: &str) -> Result<SetAside, Error> {
        self.set_aside().await
    }

    /// Fails if an address that the pool may hand out could be in use with no claim.
    async fn check_may_create(&self, pool: &Pool, owner: &Owner) -> Result<(), Failure>;
}

#[async_trait]
pub trait Claims: Send + Sync {
    fn store(&self) -> &dyn Store;

    /// The file of the claims, if they are kept in this process. Asking then costs nothing, and
    /// nobody else can have changed them.
    fn local_file(&self) -> Option<&Path>;

    fn lookup(&self) -> Lookup;

    /// Whether the indexes of namespaces list every claim in these networks.
    fn has_indexes_for(&self, _limits: &IndexedLimits) -> bool {
        false
    }

    /// Whether what the indexes list too much is removed within a moment.
    async fn has_current_indexes(&self) -> bool {
        false
    }

    /// The answer to a survey by [blocks](ipkeeper_model::steps::Knowledge::Blocks), if any are kept.
    async fn some_unclaimed(&self, _among: &AddressSet) -> Result<Option<AddressSet>, Error> {
        Ok(None)
    }

    /// An owner's claims, of any age. `known` are addresses that are likely to be among them.
    async fn of_owner(
        &self,
        owner: &Owner,
        usable: &AddressSet,
        known: &[IpAddr],
    ) -> Result<Sample, Error>;

    /// The claims that name this node and machine. They may lag behind the store.
    async fn held(&self) -> Vec<Arc<Stored>>;

    fn changes(&self) -> Changes;

    /// The claims that this daemon answers for in `ipkeeperctl list`.
    async fn listed(&self) -> Result<Vec<Arc<Stored>>, Error>;

    /// Yields `true` when one of an owner's claims changes, and `false` when the watch fails.
    fn watch_owner(&self, owner: &Owner) -> BoxStream<'static, bool>;

    /// Fails if this node must not take any claim now.
    fn check_may_hold(&self) -> Result<(), Failure>;

    /// Fails if reservations cannot be imported through this daemon.
    fn check_may_import(&self) -> Result<(), Failure>;

    /// Adds to an obstacle the advice and the retries that make sense here.
    async fn explain(&self, obstacle: Obstacle, pod: &Pod, resolved: &Resolved) -> Failure;

    /// Ends a reservation that is over, unless a controller does that.
    async fn release_if_over(&self, claim: &Stored) -> Result<(), Error>;
}
