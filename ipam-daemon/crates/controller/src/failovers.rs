//! The leader's loop for automatic failover. Like that for fences, it waits for no other.

use std::{collections::BTreeSet, time::Instant};

use ipkeeper_kube::SILENT_TAINT;

use crate::{
    acting::Acting,
    action::{Action, LapsedNode},
    caches::Caches,
    execute::Executor,
    health::Health,
    metrics::Metrics,
    silences::{Silences, TICK},
    snapshot::Snapshot,
};

pub async fn run(
    (caches, silences): (&Caches, &Silences),
    executor: &Executor,
    metrics: &Metrics,
    health: &Health,
) {
    caches.failover_is_used().await;
    let mut acting = Acting::new(executor, metrics);
    loop {
        if let (Some(snapshot), Some(revoked), Some(since)) =
            (caches.fencing_snapshot(), silences.revoked(), health.api_answers_since())
        {
            let actions = plan(&snapshot, silences, since, &revoked);
            acting.act_on_all(actions, &snapshot).await;
        }
        tokio::time::sleep(TICK).await;
    }
}

fn plan(
    snapshot: &Snapshot,
    silences: &Silences,
    api_answers_since: Instant,
    revoked: &BTreeSet<String>,
) -> Vec<Action> {
    let measured = silences.measure(api_answers_since, Instant::now()).into_iter();
    let lapsed = measured.filter_map(|(node, silence)| {
        let claims = silences.lapsed(&node, silence);
        (!claims.is_empty()).then_some(LapsedNode { node, silence, claims })
    });
    let tainted = snapshot.nodes.values().filter(|node| node.has_taint(SILENT_TAINT));
    let returned = tainted.filter(|node| !revoked.contains(&node.name)).cloned();
    lapsed.map(Action::FailOver).chain(returned.map(Action::ReadmitNode)).collect()
}
