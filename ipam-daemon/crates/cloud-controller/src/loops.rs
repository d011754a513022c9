//! Starts the loops that the flags ask for and the cloud supports.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use ipkeeper_cloud::{CallMetrics, Cloud, ClusterUid, ErrorKind};
use ipkeeper_kube::{Cache, Events, NodeView, cluster_uid, numerous};
use kube::{Api, Client};
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::args::{Args, CloudLoop};
use crate::context::{COMPONENT, FailureCounts, LoopContext};
use crate::{adoption, fixed_addresses, floating_ips, load_balancers, nodes, routes};

const UID_RETRY: Duration = Duration::from_secs(2);

/// The cloud loops, configured and not yet running.
pub struct CloudController {
    args: Args,
    cloud: Cloud,
    failures: FailureCounts,
}

impl CloudController {
    /// Checks the configuration, and sends no request. Returns `None` if no cloud is chosen.
    pub fn new(args: Args, registry: &mut Registry) -> ipkeeper_cloud::Result<Option<Self>> {
        if args.provider.cloud_provider.is_none() {
            return Ok(None);
        }
        let calls = CallMetrics::default();
        let cloud = args.provider.connect(&calls)?;
        if let Some(lacking) = args.named().find(|named| !supports(&cloud, *named)) {
            let cause = format!("this cloud has no {} controller", lacking.name());
            return Err(ipkeeper_cloud::Error::new(ErrorKind::Config, cause)
                .with_fix("take it out of --controllers"));
        }
        calls.register(registry);
        let failures = FailureCounts::default();
        let help = "Attempts of a cloud controller that failed, and will be repeated";
        registry.register("ipkeeper_cloud_sync_failures", help, failures.clone());
        Ok(Some(Self { args, cloud, failures }))
    }

    /// Runs until it is dropped, which stops every task. The record of routes is kept in
    /// `namespace`.
    pub async fn run(&self, client: Client, namespace: &str) {
        let context = Arc::new(LoopContext {
            args: self.args.clone(),
            cloud: self.cloud.account.of_cluster(await_cluster_uid(&client).await),
            events: Events::new(client.clone(), COMPONENT, None),
            nodes: Cache::default(),
            kubelets: Default::default(),
            failures: self.failures.clone(),
            client,
        });
        let runs = |cloud_loop| self.args.runs(cloud_loop);
        let mut tasks = JoinSet::new();
        tasks.spawn(watch_nodes(Arc::clone(&context)));
        if runs(CloudLoop::Node) || runs(CloudLoop::Lifecycle) {
            tasks.spawn(nodes::run(Arc::clone(&context)));
        }
        if runs(CloudLoop::Service) {
            tasks.spawn(load_balancers::run(Arc::clone(&context)));
        }
        if runs(CloudLoop::FloatingIp) {
            tasks.spawn(floating_ips::run(Arc::clone(&context)));
        }
        if runs(CloudLoop::Route) || runs(CloudLoop::FixedAddress) {
            // Until this, the two loops would take what release 0.1.0 made for someone else's.
            let (is_done, context) = (adoption::pass(&context).await, Arc::clone(&context));
            tasks.spawn(async move { adoption::repeat(&context, is_done).await });
        }
        if runs(CloudLoop::Route) {
            tasks.spawn(routes::run(Arc::clone(&context), namespace.to_owned()));
        }
        if runs(CloudLoop::FixedAddress) {
            tasks.spawn(fixed_addresses::run(Arc::clone(&context)));
        }
        while let Some(ended) = tasks.join_next().await {
            // A leader that has lost a loop must not look healthy, so a panic ends the process.
            if let Some(panic) = ended.err().and_then(|error| error.try_into_panic().ok()) {
                resume_unwind(panic);
            }
        }
    }
}

async fn await_cluster_uid(client: &Client) -> ClusterUid {
    loop {
        match cluster_uid(client).await {
            Ok(uid) => return ClusterUid::Is(uid),
            Err(error) => tracing::warn!(%error, "the cloud loops wait for kube-system's UID"),
        }
        sleep(UID_RETRY).await;
    }
}

fn supports(cloud: &Cloud, cloud_loop: CloudLoop) -> bool {
    match cloud_loop {
        CloudLoop::Service => cloud.load_balancers.is_some(),
        CloudLoop::FloatingIp => cloud.floating_ips.is_some(),
        _ => true,
    }
}

async fn watch_nodes(context: Arc<LoopContext>) {
    let api = Api::all(context.client.clone());
    context.nodes.follow(api, numerous(), |node| Some(NodeView::new(node))).await;
}
