//! Has the cloud deliver each fixed address to its holder's node, with its public address if it has one.

mod goals;
mod work;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::join;
use ipkeeper_cloud::ErrorKind;
use ipkeeper_kube::{Cache, Feed, Lingering, key, numerous};
use ipkeeper_model::{claim_name, parse_claim_name};
use kube::Api;
use tokio::sync::mpsc;
use tokio::time::timeout;

use self::goals::{ClaimDelivery, KnownDeliveries};
use self::work::run_job;
use crate::args::CloudLoop;
use crate::context::LoopContext;
use crate::jobs::Jobs;
use crate::node_ref::node_refs;
use crate::passes::damaged;

/// Long enough for the cache to show the status that a job wrote.
const CACHE_DELAY: Duration = Duration::from_secs(2);
/// A claim that goes while it is held was lost, and its node has this long to write it back.
const WRITE_BACK_TIME: Duration = Duration::from_secs(10);

pub async fn run(context: Arc<LoopContext>) {
    let claims = Cache::default();
    let (sender, listings) = mpsc::channel(1);
    let watch = claims.follow(Api::all(context.client.clone()), numerous(), ClaimDelivery::of);
    join!(watch, list_periodically(&context, sender), schedule_jobs(&context, &claims, listings));
}

/// Lists our addresses in the cloud now and then. While nothing changes, these are the only calls.
async fn list_periodically(context: &LoopContext, listings: mpsc::Sender<KnownDeliveries>) {
    let mut damage = context.cloud.damage.clone();
    loop {
        match list(context).await {
            Ok(known) => drop(listings.send(known).await),
            Err(error) => context.failed(CloudLoop::FixedAddress, "fixed addresses", &error),
        }
        let _ = timeout(context.args.route_reconciliation_period, damaged(&mut damage)).await;
    }
}

async fn list(context: &LoopContext) -> ipkeeper_cloud::Result<KnownDeliveries> {
    let nodes = node_refs(&context.nodes.synced_table().await);
    let addresses = context.cloud.fixed_addresses.list(&nodes).await?;
    let public = match context.cloud.public_addresses.list().await {
        // A cluster that has no public addresses needs no right to read them. One that has any
        // tries to bind them again, and reports the refusal there.
        Err(error) if error.kind == ErrorKind::Denied => Vec::new(),
        listed => listed?,
    };
    Ok(KnownDeliveries::listed(addresses, public))
}

async fn schedule_jobs<'a>(
    context: &'a LoopContext,
    claims: &Cache<ClaimDelivery>,
    mut listings: mpsc::Receiver<KnownDeliveries>,
) {
    let mut changes = claims.changes().and(context.nodes.changes());
    let (mut jobs, mut known) = (Jobs::new(CACHE_DELAY), KnownDeliveries::default());
    let mut lost = Lingering::new(WRITE_BACK_TIME);
    let (mut feed, mut nodes) = (Feed::of(claims), Feed::of(&context.nodes));
    // The addresses that have a job, and those that may need one. No other is looked at.
    let (mut active, mut waiting) = (BTreeSet::new(), BTreeSet::new());
    claims.synced_table().await;
    context.nodes.synced_table().await;
    loop {
        changes.mark_seen();
        let changed = feed.advance();
        let expired = lost.observe(&changed, |claim| claim.recipient.is_some());
        let names = changed.into_iter().map(|change| change.key).chain(expired);
        waiting.extend(names.filter_map(|(_, name)| parse_claim_name(&name)));
        let moved = BTreeSet::from_iter(nodes.advance().into_iter().map(|change| change.key.1));
        if !moved.is_empty() {
            let is_moved = |claim: &&Arc<ClaimDelivery>| {
                claim.recipient.iter().any(|it| moved.contains(&it.node))
            };
            waiting.extend(feed.table().values().filter(is_moved).map(|claim| claim.address));
        }
        let unreadable = claims.unreadable();
        let offer = |jobs: &mut Jobs<'a, _, _>, address| {
            let name = key("", &claim_name(address));
            let goal = match feed.table().get(&name) {
                Some(claim) => known.goal(claim, nodes.table()),
                None if lost.contains(&name) || unreadable.contains_key(&name) => None,
                None => known.withdrawal(address),
            };
            goal.map(|goal| jobs.offer(address, goal, |goal| run_job(context, address, goal)))
                .is_some()
        };
        active.retain(|address| offer(&mut jobs, *address));
        while jobs.has_room()
            && let Some(address) = waiting.pop_first()
        {
            active.extend(offer(&mut jobs, address).then_some(address));
        }
        tokio::select! {
            () = changes.changed() => {}
            () = lost.expired() => {}
            Some(listed) = listings.recv() => {
                known = listed;
                waiting.extend(known.addresses().chain(feed.table().values().map(|it| it.address)));
            }
            ended = jobs.next() => {
                if let Some((address, goal, reached)) = ended {
                    known.record(address, goal, reached);
                    waiting.insert(address);
                }
            }
        }
    }
}
