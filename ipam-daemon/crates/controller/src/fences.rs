//! The leader's loop for fences. It is apart from the main loop, whose passes take as long as the
//! users' objects make them, while the pods of a dead node wait for its fence.

use std::time::Duration;

use ipkeeper_kube::{Change, Feed, Table};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    absence::Absences,
    acting::Acting,
    agenda::LONGEST_SLEEP,
    caches::Caches,
    execute::Executor,
    leader::{DEBOUNCE, PAUSE_FACTOR},
    metrics::Metrics,
    plan::fences,
};

pub async fn run(
    caches: &Caches,
    executor: &Executor,
    metrics: &Metrics,
    absent_node_grace: Duration,
) {
    let mut changes = caches.fencing_changes();
    let mut absences = Absences::new(absent_node_grace);
    let mut acting = Acting::new(executor, metrics);
    let (mut claims, mut nodes) = (Feed::of(&caches.claims), Table::default());
    loop {
        let started = Instant::now();
        let (mut next, mut pause) = (started + LONGEST_SLEEP, DEBOUNCE);
        changes.mark_seen();
        if let Some(mut snapshot) = caches.fencing_snapshot() {
            let earlier = std::mem::replace(&mut nodes, snapshot.nodes.clone());
            let changed = (claims.advance(), Change::between(&earlier, &nodes));
            snapshot.lost_nodes = absences.observe(&snapshot, (&changed.0, &changed.1), started);
            drop(changed);
            let actions = fences(&snapshot, |node| absences.holds_claims(node));
            pause += started.elapsed() * PAUSE_FACTOR;
            let retries = acting.act_on_all(actions, &snapshot).await;
            next =
                retries.into_iter().chain(absences.next_deadline(started)).fold(next, Instant::min);
        }
        sleep(pause).await;
        // A change and a timeout both start the next pass.
        let _ = timeout_at(next, changes.changed()).await;
    }
}
