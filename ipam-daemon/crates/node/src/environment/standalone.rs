//! A machine with no cluster. Every sandbox is a container, pools come from files, and the daemon
//! does the controller's part of ending reservations.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use ipkeeper_api::{IpSubnet, StaticIp};
use ipkeeper_kube::{Changes, ClusterAddresses, NodeLeases, NodeView, Sites};
use ipkeeper_model::{
    AddressSet, Diagnosis, Explain, Lookup, Obstacle, Owner, Pod, Pool, PoolEntry, PoolRef, Reason,
    Resolved, SetAside, Site, Source, Workload,
};
use ipkeeper_standalone::EmbeddedStore;
use ipkeeper_store::{Error, Filter, Freshness, Store, Stored};
use jiff::Timestamp;
use kube::ResourceExt;

use super::peers::Peers;
use super::policies::Policies;
use super::routers::Routers;
use super::traits::{BoundPods, Claims, Environment, NodeReport, Pods, Pools, Sample};
use crate::failure::{CniCode, Failure, Retry};
use crate::grant::PodId;
use crate::interface::Sandbox;

/// The holder's node must never change, whatever the machine is called.
const NODE_NAME: &str = "localhost";
const CLAIMS_FILE: &str = "claims";
const MAX_NAMES_SHOWN: usize = 20;
const EXPIRY_PERIOD: Duration = Duration::from_secs(10);

pub struct Standalone {
    store: EmbeddedStore,
    claims_file: PathBuf,
}

impl Standalone {
    pub fn open(state_dir: &Path, pools: &Path) -> Result<Self, Error> {
        let claims_file = state_dir.join(CLAIMS_FILE);
        Ok(Self { store: EmbeddedStore::open(&claims_file, pools)?, claims_file })
    }

    async fn matching(&self, filter: Filter<'_>) -> Result<Vec<Arc<Stored>>, Error> {
        Ok(self.store.claims(filter, Freshness::Latest).await?.into_iter().map(Arc::new).collect())
    }
}

#[async_trait]
impl Environment for Standalone {
    fn pods(&self) -> &dyn Pods {
        &Containers
    }

    fn pools(&self) -> &dyn Pools {
        self
    }

    fn claims(&self) -> &dyn Claims {
        self
    }

    fn peers(&self) -> Option<&Peers> {
        None
    }

    fn routers(&self) -> Option<&Routers> {
        None
    }

    fn policies(&self) -> Option<&Policies> {
        None
    }

    fn leases(&self) -> Option<&NodeLeases> {
        None
    }

    fn node_name(&self) -> &str {
        NODE_NAME
    }

    fn not_ready(&self) -> Option<Failure> {
        None
    }

    fn locked_out(&self) -> Option<Failure> {
        None
    }

    fn problems(&self) -> Vec<Diagnosis> {
        self.store.rejected_edit().iter().map(Explain::diagnosis).collect()
    }

    fn is_leaving(&self) -> bool {
        false
    }

    fn publish(&self, _: &Diagnosis) {}

    async fn report(&self, _: NodeReport) {}

    async fn run(&self) {
        loop {
            if let Err(error) = self.store.restore_file() {
                tracing::warn!(%error, "cannot put the claims file back");
            }
            for claim in self.listed().await.unwrap_or_default() {
                if let Err(error) = self.release_if_over(&claim).await {
                    tracing::warn!(address = %claim.address, %error, "cannot end a reservation yet");
                }
            }
            tokio::time::sleep(EXPIRY_PERIOD).await;
        }
    }
}

/// A container exists only for as long as its sandbox does, and has nowhere to show events.
struct Containers;

#[async_trait]
impl Pods for Containers {
    fn uid_of<'a>(&self, sandbox: &'a Sandbox) -> Option<&'a str> {
        Some(&sandbox.container_id)
    }

    async fn identify(&self, sandbox: &Sandbox) -> Result<(Pod, PodId), Failure> {
        Ok(sandbox.as_pod(NODE_NAME, &sandbox.container_id))
    }

    fn bound(&self) -> Option<BoundPods> {
        None
    }

    fn changes(&self) -> Changes {
        Changes::default()
    }

    async fn read(&self, _: &str, _: &str) -> Result<Option<Pod>, Error> {
        Ok(None)
    }

    async fn workloads(&self, _: &Pod) -> Result<Vec<Workload>, Failure> {
        Ok(Vec::new())
    }

    async fn unclaimed_in(&self, _: &AddressSet) -> Result<AddressSet, Error> {
        Ok(AddressSet::default())
    }

    async fn other_with(&self, _: IpAddr, _: &str) -> Result<Option<String>, Error> {
        Ok(None)
    }

    fn warn(&self, _: &Pod, _: &Diagnosis) {}

    fn note(&self, _: &Pod, _: Reason, _: &str) {}
}

#[async_trait]
impl Pools for Standalone {
    /// A missing pool fails at once, since no `kubectl apply` is about to make it.
    async fn find(&self, pool: &PoolRef) -> Result<Option<PoolEntry>, Failure> {
        let cause = match pool {
            PoolRef::StaticIp { namespace, name } => {
                match self.store.static_ip(namespace, name).await? {
                    Some(object) => return Ok(Some(object.entry())),
                    None => format!("--pools holds no StaticIP {name}"),
                }
            }
            PoolRef::Subnet(name) => {
                match self.store.subnets().iter().find(|subnet| subnet.name_any() == *name) {
                    Some(object) => return Ok(Some(object.entry())),
                    None => format!("--pools holds no IPSubnet {name}"),
                }
            }
            other => format!("there is no {}", other.describe()),
        };
        let fix = "create it, or name another";
        Err(Failure::new(Reason::PoolNotFound, CniCode::BadConfig, cause, fix))
    }

    /// A single pool needs no naming.
    async fn default_source(
        &self,
        requested: Option<Source>,
        has_fallback: bool,
    ) -> Result<Option<Source>, Failure> {
        if has_fallback && requested.is_none() {
            return Ok(None);
        }
        let names: Vec<_> =
            self.store.static_ips().await?.iter().map(ResourceExt::name_any).collect();
        let subnets = if names.is_empty() { self.store.subnets() } else { Vec::new() };
        let subnets: Vec<_> = subnets.iter().map(ResourceExt::name_any).collect();
        match (names.as_slice(), requested) {
            ([only], _) => Ok(Some(Source::Pool(only.clone()))),
            (_, Some(requested)) => Ok(Some(requested)),
            ([], None) if subnets.len() == 1 => Ok(subnets.into_iter().next().map(Source::Subnet)),
            ([], None) => Err(Failure::invalid(
                "the network's configuration names no subnet",
                format!("set \"subnet\" to one of: {}", some_of(&subnets)),
            )),
            _ => Err(Failure::invalid(
                "the network's configuration names no pool",
                format!("set \"pool\" to one of: {}", some_of(&names)),
            )),
        }
    }

    async fn site(&self, own: Site, _: &str) -> Result<Site, Error> {
        Ok(sites(&self.store.subnets()).complete(own, None, Some(&NodeView::default())))
    }

    async fn counting_site(&self, own: Site, _: Option<&str>) -> Result<Site, Error> {
        Ok(sites(&self.store.subnets()).complete(own, None, None))
    }

    async fn all(&self) -> Result<(Vec<StaticIp>, Vec<IpSubnet>), Error> {
        Ok((self.store.static_ips().await?, self.store.subnets()))
    }

    async fn set_aside(&self) -> Result<SetAside, Error> {
        let pools = self.store.static_ips().await?;
        let lists = pools.iter().map(|pool| (pool.reference(), pool.listed()));
        Ok(sites(&self.store.subnets()).set_aside(lists, |_| None))
    }

    async fn check_may_create(&self, _: &Pool, _: &Owner) -> Result<(), Failure> {
        Ok(())
    }
}

#[async_trait]
impl Claims for Standalone {
    fn store(&self) -> &dyn Store {
        &self.store
    }

    fn local_file(&self) -> Option<&Path> {
        Some(&self.claims_file)
    }

    fn lookup(&self) -> Lookup {
        Lookup::Labels
    }

    async fn of_owner(&self, owner: &Owner, _: &AddressSet, _: &[IpAddr]) -> Result<Sample, Error> {
        self.store.claims(Filter::Owner(owner), Freshness::Cached).await.map(Sample::from)
    }

    async fn held(&self) -> Vec<Arc<Stored>> {
        self.matching(Filter::Node(NODE_NAME)).await.unwrap_or_default()
    }

    fn changes(&self) -> Changes {
        Changes::default()
    }

    async fn listed(&self) -> Result<Vec<Arc<Stored>>, Error> {
        self.matching(Filter::All).await
    }

    fn watch_owner(&self, _: &Owner) -> BoxStream<'static, bool> {
        stream::pending().boxed()
    }

    fn check_may_hold(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn check_may_import(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// There is no node to fence, and no controller that is about to free anything.
    async fn explain(&self, obstacle: Obstacle, _: &Pod, _: &Resolved) -> Failure {
        let mut failure = Failure::from(obstacle.clone());
        match obstacle {
            Obstacle::Held { address, .. } => {
                failure.diagnosis.fix = format!(
                    "wait for that container to stop, or run `ipkeeperctl release {address} --force`"
                );
                failure
            }
            _ => failure.retry(Retry::Never),
        }
    }

    async fn release_if_over(&self, claim: &Stored) -> Result<(), Error> {
        if claim.should_release(false, Timestamp::now()) {
            self.store.delete(claim).await?;
            tracing::info!(address = %claim.address, owner = %claim.owner, "ended a reservation");
        }
        Ok(())
    }
}

fn sites(subnets: &[IpSubnet]) -> Sites<'_> {
    Sites::new(ClusterAddresses::default(), subnets.iter())
}

/// Keeps a message short, however many pools there are.
fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMES_SHOWN) {
        Some((shown, [_, ..])) => {
            format!("{}, or another of `ipkeeperctl pools`", shown.join(", "))
        }
        _ => names.join(", "),
    }
}
