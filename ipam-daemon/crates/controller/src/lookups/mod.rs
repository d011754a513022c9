//! The leader's loop for the IPIndexes, by which daemons find claims by name. It repairs and prunes
//! them, and tells the daemons when they may rely on them.

mod blocks;
mod keeper;
mod needs;
mod view;
mod voucher;
mod work;

use std::time::Duration;

use futures::{StreamExt, stream};
use ipkeeper_api::{CLUSTER_INDEX, ClusterFacts};
use ipkeeper_kube::{Change, Feed, KubeStore};
use ipkeeper_model::{Explain, IndexedLimits};
use ipkeeper_store::Error;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::warn;
pub use view::IndexView;

use self::{
    keeper::Keeper,
    voucher::{SETTLING, Voucher, log_news},
};
use crate::{agenda::LONGEST_SLEEP, caches::Caches, leader::DEBOUNCE, snapshot::Snapshot};

const WRITES_AT_ONCE: usize = 8;
const WRITES_PER_PASS: usize = 100;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub async fn run(caches: &Caches, store: &KubeStore, namespace: &str) {
    let mut changes = caches.lookup_changes();
    caches.indexes.synced_table().await;
    caches.pools.synced_table().await;
    let (mut claims, mut indexes) = (Feed::of(&caches.claims), Feed::of(&caches.indexes));
    let (mut pools, mut earlier) = (Feed::of(&caches.pools), None::<Snapshot>);
    let (mut keeper, mut voucher) =
        (Keeper::default(), Voucher::new(store.client().clone(), namespace));
    let mut published = ClusterFacts::default();
    loop {
        changes.mark_seen();
        let Some(snapshot) = caches.lookup_snapshot() else {
            changes.changed().await;
            continue;
        };
        let (claim_changes, index_changes) = (claims.advance(), indexes.advance());
        keeper.take_in(&claim_changes, &index_changes);
        voucher.take_in(&claim_changes, &pools.advance());
        if let Some(change) = index_changes.iter().find(|change| change.key.1 == CLUSTER_INDEX) {
            published = match change.after.as_deref() {
                Some(IndexView::Cluster(facts)) => *facts,
                _ => ClusterFacts::default(),
            };
        }
        drop((claim_changes, index_changes));
        take_in_nodes(earlier.as_ref(), &snapshot, &mut keeper, &mut voucher);
        if earlier.as_ref().is_none_or(|earlier| !earlier.subnets.ptr_eq(&snapshot.subnets)) {
            let subnets =
                Vec::from_iter(snapshot.subnets.values().filter_map(|it| it.subnet().ok()));
            keeper.set_limits(IndexedLimits::of(&subnets), claims.table());
        }
        keeper.set_relaying(published.relays_claims || Voucher::wants_relay(published, &snapshot));

        let due = keeper.due((&snapshot, indexes.table()), WRITES_PER_PASS, Instant::now());
        let attempts = stream::iter(due)
            .map(|(name, work)| async { (work::carry_out(store, &name, work).await, name) });
        let mut failure = None;
        for (outcome, name) in attempts.buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await {
            match outcome {
                Ok(true) => voucher.note_lacking_claim(),
                // The change that caused a conflict brings the index back.
                Ok(false) | Err(Error::Conflict | Error::Unreadable(_)) => {}
                Err(error) => {
                    failure = Some(error);
                    keeper.retry(name);
                }
            }
        }
        let facts = voucher.facts(published, &snapshot, &keeper).await;
        match publish(store, published, facts).await {
            Ok(facts) => published = facts,
            Err(error) => failure = Some(error),
        }
        earlier = Some(snapshot);
        if let Some(error) = failure {
            warn!("cannot bring the IPIndexes up to date: {}", error.diagnosis());
            sleep(PAUSE_AFTER_FAILURE).await;
        } else if !keeper.has_backlog() {
            let idle =
                Instant::now() + if published.claims_listed { LONGEST_SLEEP } else { SETTLING };
            let next = keeper.next_deadline().map_or(idle, |due| due.min(idle));
            let _ = timeout_at(next, changes.changed()).await;
            sleep(DEBOUNCE).await;
        }
    }
}

fn take_in_nodes(
    earlier: Option<&Snapshot>,
    now: &Snapshot,
    keeper: &mut Keeper,
    voucher: &mut Voucher,
) {
    if earlier.is_none_or(|it| !it.nodes.ptr_eq(&now.nodes) || !it.ip_nodes.ptr_eq(&now.ip_nodes)) {
        voucher.take_in_nodes(now);
    }
    let changes = earlier.into_iter().flat_map(|it| Change::between(&it.nodes, &now.nodes));
    for change in changes.filter(|change| change.alters(|node| node.ready)) {
        keeper.note_readiness(&change.key.1);
    }
}

async fn publish(
    store: &KubeStore,
    published: ClusterFacts,
    facts: Result<ClusterFacts, Error>,
) -> Result<ClusterFacts, Error> {
    let facts = facts?;
    if facts != published {
        store.publish(facts).await?;
        log_news(published, facts);
    }
    Ok(facts)
}
