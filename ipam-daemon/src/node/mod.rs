//! `ipkeeperd node`: allocates addresses and wires the pods of one machine.
//!
//! An ADD becomes a `request::Job`, which is resolved to a pool, acquires its claims and so has a
//! `grant::Grant`. The grant is journalled and then wired. `reconcile` gives it up in the end.

mod acquire;
mod add;
mod args;
mod check;
mod daemon;
mod del;
mod failure;
mod grant;
mod inspect;
mod journal;
mod locks;
mod metrics;
mod network;
mod operator;
mod pod_cidr;
mod prepare;
mod reconcile;
mod request;
mod resolve;
mod search;
mod service;
mod settle;
mod socket;
mod start;
mod view;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
pub use args::Args;
use daemon::Daemon;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use crate::install::Installer;
use crate::{http, shutdown};

/// How long calls under way may take to end once the daemon is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
/// The reconciling loop waits on the kernel and the disk only, and runs every few seconds.
const STALLED_AFTER: Duration = Duration::from_secs(120);

pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = shutdown::requested()?;
    let _state_lock = start::lock_state(&args.state_dir)?;
    let mut registry = Registry::default();
    let daemon = Arc::new(Daemon::start(args, &mut registry).await?);
    let (listener, _socket_file) = socket::bind(&daemon.args.bind_socket)?;
    let Args { install, bind_socket, state_dir, .. } = &daemon.args;
    let installer = Installer::start(install.clone(), bind_socket, state_dir)?;
    let installer = daemon.installer.get_or_init(|| installer);
    let mut server = tokio::spawn(socket::serve(listener, Arc::clone(&daemon)));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), node = daemon.node, "serving");
    tokio::select! {
        () = stop => {}
        ended = &mut server => return ended?,
        ended = serve_http(&daemon, registry) => return ended,
        never = installer.keep_installed() => match never {},
        never = daemon.host.keep_repaired() => match never {},
        () = daemon.keep_reconciled() => bail!("the reconciling loop ended"),
        () = follow_cluster(&daemon, installer.delegating()) => bail!("the watches on the cluster ended"),
    }
    // Pods stay wired, and the conflist stays installed.
    daemon.stopping.send_replace(true);
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, server).await;
    Ok(())
}

async fn follow_cluster(daemon: &Arc<Daemon>, delegating: watch::Receiver<bool>) {
    let Some(view) = daemon.view() else { return std::future::pending().await };
    tokio::select! {
        () = view.follow(daemon.keeps_routes()) => {}
        () = daemon.prepare_bound_pods(view) => {}
        () = daemon.relay_changes(view) => {}
        () = daemon.keep_network(view, delegating) => {}
    }
}

async fn serve_http(daemon: &Arc<Daemon>, registry: Registry) -> anyhow::Result<()> {
    let Some(address) = daemon.args.http_address else { return std::future::pending().await };
    let (live, ready) = (Arc::clone(daemon), Arc::clone(daemon));
    let live = move || match live.schedule.since_last_pass() {
        stalled if stalled > STALLED_AFTER => {
            Err(format!("the reconciling loop has not run for {stalled:.0?}"))
        }
        _ => Ok(()),
    };
    let ready = move || ready.not_ready().map_or(Ok(()), |failure| Err(failure.to_string()));
    http::serve(address, registry, Arc::new(live), Arc::new(ready)).await
}
