//! The leader's loop that records who had each address. It reads only the claims, so an ADD does
//! nothing for it, and it is apart from the main loop, so nothing waits for its writes.

mod due;
mod sightings;
mod write;

use std::{collections::BTreeMap, net::IpAddr, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use ipkeeper_api::IpHistory;
use ipkeeper_kube::{Cache, Change, Feed, Key, KubeStore, Table, key, numerous};
use ipkeeper_model::{Explain, claim_name, history::History};
use ipkeeper_store::{Error, Stored};
use jiff::{SignedDuration, Timestamp};
use kube::Api;
pub use sightings::Sightings;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::warn;

use self::{
    due::{Summary, due},
    write::Writer,
};
use crate::{agenda::LONGEST_SLEEP, caches::Caches};

/// One write then serves a pod's end and its successor's start.
const GATHERING: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// Comparing takes at most a tenth of the leader's time.
const PAUSE_FACTOR: u32 = 9;
const WRITES_AT_ONCE: usize = 4;
const WRITES_PER_PASS: usize = 500;
/// A full record has about 30 kB.
const RECORDS_PER_PAGE: u32 = 50;

/// What one IPHistory is about: a namespace and an address.
type Subject = (String, IpAddr);

pub async fn run(caches: &Caches, store: &KubeStore, retention: Duration) {
    let Some(sightings) = &caches.sightings else { return };
    let records = Cache::<Summary>::default();
    let config = numerous().page_size(RECORDS_PER_PAGE);
    // Without the CRD there is never a first list, and the cache says so in the log.
    let following = records.follow(Api::all(store.client().clone()), config, Summary::of);
    let retention = SignedDuration::try_from(retention).unwrap_or(SignedDuration::MAX);
    let writer = Writer { store, retention };
    let recording = async {
        let mut changes = records.changes().and(caches.claims.changes());
        records.synced_table().await;
        caches.claims.synced_table().await;
        let (mut claims, mut summaries) = (Feed::of(&caches.claims), Feed::of(&records));
        let (mut last_failure, mut next_full_pass) = (None, Instant::now());
        loop {
            changes.mark_seen();
            let (started, mut seen) = (Instant::now(), sightings.take());
            let changed = (claims.advance(), summaries.advance());
            let mut tables = (claims.table().clone(), summaries.table().clone());
            if started < next_full_pass {
                tables = only_changed(&seen, changed, tables);
            } else {
                drop(changed);
                next_full_pass = started + LONGEST_SLEEP;
            }
            let times = (retention, Timestamp::now());
            let work = due(&mut seen, (&tables.0, &tables.1), times, WRITES_PER_PASS);
            let (mut pause, is_full) =
                (started.elapsed() * PAUSE_FACTOR, work.len() == WRITES_PER_PASS);
            let mut is_done = !is_full;
            let attempts = stream::iter(work).map(|task| {
                let writer = &writer;
                async move { (writer.write(&task).await, task) }
            });
            let attempts: Vec<_> = attempts.buffer_unordered(WRITES_AT_ONCE).collect().await;
            let mut failure = None;
            for (outcome, task) in attempts {
                match outcome {
                    // The cache has logged an unreadable object, and only an edit can mend it.
                    Ok(()) | Err(Error::Unreadable(_)) => continue,
                    Err(Error::Conflict) => {}
                    Err(error) => failure = Some(error),
                }
                seen.insert(task.subject, task.seen);
                is_done = false;
            }
            if let Some(error) = &failure {
                pause += PAUSE_AFTER_FAILURE;
                if last_failure.is_none_or(|at: Instant| at.elapsed() >= LONGEST_SLEEP) {
                    warn!("cannot record who has an address: {}", error.diagnosis());
                    last_failure = Some(Instant::now());
                }
            }
            seen.into_iter().for_each(|(subject, left)| sightings.add(subject, left.holdings()));
            if is_done {
                // A change and a timeout both start the next pass.
                let _ = timeout_at(next_full_pass, changes.changed()).await;
            } else if is_full {
                next_full_pass = started;
            }
            sleep(pause.max(GATHERING)).await;
        }
    };
    tokio::select! {
        () = following => {}
        () = recording => {}
    }
}

/// The part of both tables that bears on what has changed or been sighted.
fn only_changed(
    seen: &BTreeMap<Subject, History>,
    changed: (Vec<Change<Stored>>, Vec<Change<Summary>>),
    (claims, records): (Table<Stored>, Table<Summary>),
) -> (Table<Stored>, Table<Summary>) {
    fn part<T>(table: &Table<T>, keys: impl Iterator<Item = Key>) -> Table<T> {
        keys.filter_map(|key| table.get(&key).map(Arc::clone).map(|it| (key, it))).collect()
    }
    let of_claims =
        changed.0.iter().flat_map(Change::both).map(|it| (&it.owner.namespace, it.address));
    let of_records = changed.1.iter().flat_map(Change::both).map(|it| &it.subject);
    let subjects =
        Vec::from_iter(of_records.chain(seen.keys()).map(|it| (&it.0, it.1)).chain(of_claims));
    (
        part(&claims, subjects.iter().map(|(_, address)| key("", &claim_name(*address)))),
        part(
            &records,
            subjects.iter().map(|(name, address)| key("", &IpHistory::name_of(*address, name))),
        ),
    )
}
