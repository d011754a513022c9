//! Builds the daemon's parts, and runs their loops side by side.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use ipkeeper_dataplane::Host;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use crate::add::{Adder, Preparer};
use crate::allocate::{Acquirer, Machine, PodCidrs, Resolver};
use crate::args::Args;
use crate::attach::{self, Attachments, MissedDels, StateDir};
use crate::environment::{self, Environment};
use crate::error::Error;
use crate::failover::LeaseKeeper;
use crate::gauges::Gauges;
use crate::health::Health;
use crate::installation::{Installation, OtherNodes};
use crate::locks::PodLocks;
use crate::metrics::{CallMetrics, ClaimWrites, LeaseRenewals};
use crate::network::bgp::{Announcements, Announcer, BgpMetrics};
use crate::network::{Reachability, Reporter, Routing};
use crate::policy::{Enforcer, PolicyMetrics};
use crate::reclaim::{Reclaimer, Sandboxes, Schedule, Settler};
use crate::server::{Calls, Inspector, Listener, Operator, Service, serve};
use crate::this_machine::ThisMachine;
use crate::waiting::Waiting;

/// How long calls under way may take to end once the daemon is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const RETURN_MEMORY_PERIOD: Duration = Duration::from_secs(10);

/// A daemon that has taken over from the previous run and listens, but answers nothing yet.
pub struct Daemon {
    listener: Listener,
    service: Service,
    environment: Arc<dyn Environment>,
    host: Host,
    reclaimer: Reclaimer,
    enforcer: Arc<Enforcer>,
    lease_keeper: Arc<LeaseKeeper>,
    routing: Routing,
    reporter: Reporter,
    announcer: Announcer,
    health: Health,
    installation: watch::Receiver<Installation>,
    stopping: watch::Sender<bool>,
    state_dir: StateDir,
    boot_id: String,
}

impl Daemon {
    pub async fn open(
        args: &Args,
        installation: watch::Receiver<Installation>,
        registry: &mut Registry,
    ) -> Result<Self, Error> {
        let state_dir = StateDir::lock(&args.state_dir)?;
        let (environment, node) = environment::open(args).await?;
        let journal = state_dir.open_journal(&node.boot_id)?;
        let host = Host::open_with(args.routing_ids(), args.wait_for_cloud).await?;
        let registry = registry.sub_registry_with_prefix("ipkeeper_node");
        let (metrics, writes) = (CallMetrics::new(registry), ClaimWrites::new(registry));
        let (pod_locks, schedule) = (PodLocks::default(), Arc::new(Schedule::default()));
        let env = || Arc::clone(&environment);

        let attachments = Attachments::new(journal.clone(), host.clone(), &node.boot_id);
        let missed_dels = MissedDels::new(&args.state_dir, attachments.clone());
        let announcements = Announcements::default();
        registry.register_collector(Box::new(BgpMetrics(announcements.clone())));
        let settler = Arc::new(Settler::new(
            env(),
            attachments.clone(),
            node.clone(),
            writes.clone(),
            announcements.clone(),
        ));
        attach::check_journal_is_whole(&attachments, &args.state_dir).await?;
        settler.check_claims_file_is_whole().await?;
        attach::recover(&attachments, &missed_dels, &pod_locks).await?;

        let enforcer = Arc::new(Enforcer::open(env(), journal.clone(), host.clone()).await);
        registry.register_collector(Box::new(PolicyMetrics(enforcer.clone())));
        let waiting = Arc::new(Waiting::new(env()));
        let reachability =
            Reachability::new(host.clone(), journal.clone(), announcements.clone(), args);
        let health = Health::new(
            env(),
            host.clone(),
            journal.clone(),
            reachability.clone(),
            schedule.clone(),
            enforcer.clone(),
            installation.clone(),
        );
        let gauges =
            Gauges { health: health.clone(), journal: journal.clone(), waiting: waiting.clone() };
        registry.register_collector(Box::new(gauges));

        let machine: Arc<dyn Machine> = Arc::new(ThisMachine::new(
            host.clone(),
            attachments.clone(),
            installation.clone(),
            args,
        ));
        let allocators = (
            Resolver::new(env(), machine.clone()),
            Acquirer::new(env(), machine.clone(), node.clone(), writes),
            PodCidrs::new(env(), machine.clone()),
        );
        let preparer =
            Preparer::new(env(), allocators, journal.clone(), node.clone(), args.wait_for_cloud);
        let renewals = LeaseRenewals::new(registry);
        let lease_keeper = Arc::new(LeaseKeeper::new(
            env(),
            journal.clone(),
            host.clone(),
            node.clone(),
            renewals,
        ));
        let adder = Adder::new(
            env(),
            (Arc::new(preparer), enforcer.clone(), lease_keeper.clone()),
            (attachments.clone(), missed_dels.clone()),
            pod_locks.clone(),
            waiting.clone(),
            schedule.clone(),
            args.add_wait,
        );
        let sandboxes = Arc::new(Sandboxes::new(
            env(),
            attachments.clone(),
            pod_locks.clone(),
            settler.clone(),
            schedule.clone(),
            args.orphan_grace,
        ));
        let reclaimer = Reclaimer::new(
            env(),
            (journal.clone(), missed_dels),
            pod_locks.clone(),
            sandboxes.clone(),
            settler.clone(),
            waiting.clone(),
        );
        let reporter = Reporter {
            environment: env(),
            machine: machine.clone(),
            reachability,
            host: host.clone(),
            installation: installation.clone(),
        };
        let announcer = Announcer {
            environment: env(),
            host: host.clone(),
            journal: journal.clone(),
            installation: installation.clone(),
            announcements,
        };
        let stopping = watch::Sender::new(false);
        let service = Service {
            calls: Calls { metrics, schedule },
            adder: Arc::new(adder),
            inspector: Inspector::new(env(), machine, journal, waiting, health.clone(), args),
            operator: Operator::new(env(), attachments.clone(), pod_locks, settler.clone()),
            attachments,
            sandboxes,
            settler,
            runtime: health.runtime(),
            stopping: stopping.subscribe(),
        };
        Ok(Self {
            listener: Listener::bind(&args.bind_socket)?,
            routing: Routing::new(&node.name, args),
            reporter,
            announcer,
            service,
            environment,
            host,
            reclaimer,
            enforcer,
            lease_keeper,
            health,
            installation,
            stopping,
            state_dir,
            boot_id: node.boot_id,
        })
    }

    pub fn other_nodes(&self) -> OtherNodes {
        OtherNodes::new(Arc::clone(&self.environment))
    }

    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Serves until `stop`. Pods stay wired afterwards.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { listener, service, environment, host, health, state_dir, boot_id, .. } = self;
        let (adder, schedule) = (service.adder.clone(), service.calls.schedule.clone());
        let journal = service.attachments.journal().clone();
        let mut server = tokio::spawn(serve(listener, service, health.clone()));
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            node = environment.node_name(),
            "serving"
        );
        // A `select!` would poll every loop and every watch whenever one of them is woken.
        let mut loops = FuturesUnordered::from_iter([
            adder.prepare_ahead().boxed_local(),
            self.reclaimer.run(&schedule).boxed_local(),
            self.enforcer.run(self.installation.clone()).boxed_local(),
            self.routing.keep(environment.as_ref(), &host, self.installation).boxed_local(),
            self.lease_keeper.run().boxed_local(),
            self.reporter.keep_reporting().boxed_local(),
            self.announcer.run().boxed_local(),
            host.keep_repaired().boxed_local(),
            state_dir.keep_files(&journal, &boot_id).boxed_local(),
            health.keep_published().boxed_local(),
            keep_returning_memory().boxed_local(),
        ]);
        tokio::select! {
            () = stop => {}
            ended = &mut server => return ended.map_err(|panic| Error::Server(panic.into()))?,
            () = environment.run() => return Err(Error::WatchesEnded),
            never = loops.select_next_some() => match never {},
        }
        drop(loops);
        self.stopping.send_replace(true);
        let (drained, _) = tokio::join!(
            tokio::time::timeout(DRAIN_TIMEOUT, &mut server),
            tokio::time::timeout(DRAIN_TIMEOUT, self.lease_keeper.renew_once_more()),
        );
        if drained.is_err() {
            // Dropping the server removes its socket.
            server.abort();
            let _ = server.await;
        }
        Ok(())
    }
}

/// A burst of calls needs memory that the allocator would otherwise keep.
async fn keep_returning_memory() -> Infallible {
    loop {
        tokio::time::sleep(RETURN_MEMORY_PERIOD).await;
        ipkeeper_dataplane::return_free_memory();
    }
}
