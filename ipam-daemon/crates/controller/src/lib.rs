//! The loops that the elected ipkeeper controller runs.
//!
//! Every replica watches the cluster into slim caches. The leader takes a snapshot of them, plans
//! what has changed with no I/O, and carries the plan out. What frees an address or stops a pod is first
//! checked against the API server, and every write to a claim is conditional.

mod absence;
mod acting;
mod action;
mod agenda;
mod caches;
mod delta;
mod execute;
mod failovers;
mod fences;
mod health;
mod history;
mod index;
mod leader;
mod lease;
mod lookups;
mod metrics;
mod pacing;
mod parsed;
mod plan;
mod planner;
mod precondition;
mod restored;
mod shelves;
mod silences;
mod snapshot;
mod unreadable;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub use health::Health;

use ipkeeper_kube::{Credentials, Events, KubeStore, NodeLeases};
use ipkeeper_model::history::DEFAULT_RETENTION;
use kube::Client;
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;

use crate::{
    caches::Caches, execute::Executor, lease::Election, metrics::Metrics, silences::Silences,
};

#[derive(Debug, clap::Args)]
#[group(id = "controller")]
pub struct Settings {
    /// The kubeconfig file [default: KUBECONFIG, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace of the Lease that elects the leader, and of the nodes' Leases
    #[arg(long, env = "POD_NAMESPACE", default_value = "kube-system", value_name = "NAMESPACE")]
    lease_namespace: String,
    /// This replica's name in the Lease, which no other may share [default: a random one]
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    identity: Option<String>,
    /// How long a Node must be absent, with no pod bound to it, before its machine counts as off
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    absent_node_grace: Duration,
    /// How long to remember a pod that had an address. 0s neither records nor logs holders
    #[arg(long, default_value = DEFAULT_RETENTION, value_parser = humantime::parse_duration, value_name = "DURATION")]
    history_retention: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] ipkeeper_store::Error),
    #[error("the watches of the API server have ended")]
    WatchesEnded,
}

pub struct Controller {
    settings: Settings,
    caches: Arc<Caches>,
    health: Health,
    executor: Executor,
    metrics: Metrics,
}

impl Controller {
    /// Makes no request to the API server yet.
    pub async fn new(settings: Settings, registry: &mut Registry) -> Result<Self, Error> {
        let kubeconfig = settings.kubeconfig.as_deref();
        let client = Credentials::load(kubeconfig).await?.client();
        let no_retries = Credentials::load_with(kubeconfig, |config| config.default_retry = false);
        let executor = Executor {
            evicting: no_retries.await?.client(),
            store: KubeStore::new(client.clone()),
            leases: NodeLeases::new(client.clone(), &settings.lease_namespace),
            events: Events::new(client.clone(), "ipkeeper-controller", None),
            client,
        };
        let caches = Arc::new(Caches::new(!settings.history_retention.is_zero()));
        Ok(Self {
            settings,
            health: Health::new(caches.changes()),
            caches,
            executor,
            metrics: Metrics::new(registry),
        })
    }

    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Stands for election, again whenever the Lease is lost, until `shutdown`.
    ///
    /// `further_work` is given a client and the Lease's namespace each time this replica starts to
    /// lead, and is dropped when it stops.
    pub async fn run(
        &self,
        shutdown: impl Future<Output = ()>,
        further_work: impl AsyncFn(Client, &str),
    ) -> Result<(), Error> {
        let client = self.executor.client.clone();
        let Settings { lease_namespace, identity, absent_node_grace, .. } = &self.settings;
        let identity = identity.clone().unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
        let mut election = Election::new(client.clone(), lease_namespace, identity, self.health());

        let caches = Arc::clone(&self.caches);
        let mut watches = JoinSet::new();
        let silences = Arc::new(Silences::default());
        let (measured, leases) = (Arc::clone(&silences), self.executor.leases.clone());
        watches.spawn(async move {
            tokio::select! {
                () = caches.follow(&client) => {}
                () = measured.follow(&caches, &leases) => {}
            }
        });
        let terms = async {
            loop {
                let further = further_work(self.executor.client.clone(), lease_namespace);
                let reports = (&self.metrics, &self.health);
                let leader = leader::run(&self.caches, &self.executor, reports, *absent_node_grace);
                let lookups = lookups::run(&self.caches, &self.executor.store, lease_namespace);
                let fences =
                    fences::run(&self.caches, &self.executor, &self.metrics, *absent_node_grace);
                let retention = self.settings.history_retention;
                let history = history::run(&self.caches, &self.executor.store, retention);
                let failovers = failovers::run(
                    (&self.caches, &silences),
                    &self.executor,
                    &self.metrics,
                    &self.health,
                );
                election
                    .lead(async {
                        tokio::join!(fences, failovers, leader, lookups, history, further)
                    })
                    .await;
            }
        };
        let outcome = tokio::select! {
            () = shutdown => Ok(()),
            _ = watches.join_next() => Err(Error::WatchesEnded),
            outcome = terms => outcome,
        };
        election.resign().await;
        outcome
    }
}
