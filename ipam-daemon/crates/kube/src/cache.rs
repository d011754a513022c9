//! A watched copy of one kind of object, cut down to the fields that its user reads.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use futures::future::select_all;
use ipkeeper_model::{Diagnosis, Explain};
use ipkeeper_store::{Error, Unreadable};
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::decode::{Decoded, resource_of};
use crate::feed::Log;
use crate::restore::watch_through_restores;
use crate::{Key, Table, api_error, key, key_of};

/// The jitter keeps all nodes from returning to a restarted API server at once.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(125))
    .with_max_delay(Duration::from_secs(4))
    .with_jitter()
    .without_max_times();
/// A watch that resumes says nothing until an object changes. It counts as working once it has
/// been quiet for longer than a connection takes to fail.
const RESUMED_AFTER: Duration = Duration::from_secs(8);
/// A kind that an older API server lacks is looked for this often, in case of an upgrade.
const ABSENT_KIND_PAUSE: Duration = Duration::from_secs(600);

/// Watches one object. The API server hands such a watch no other object's events.
pub fn named(name: &str) -> Config {
    Config::default().any_semantic().fields(&format!("metadata.name={name}"))
}

/// How the watch behind a cache fares.
#[derive(Debug, Clone, Default)]
pub struct WatchStatus {
    /// The plural of the kind, once the watch has been started.
    pub resource: String,
    /// Whether there has been a first list.
    pub synced: bool,
    /// Why the copy may be stale, and since when.
    pub fault: Option<(Diagnosis, Instant)>,
}

/// Follows the status and the changes of any number of caches, whatever they hold.
#[derive(Clone, Default)]
pub struct Changes(Vec<watch::Receiver<WatchStatus>>);

impl Changes {
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn statuses(&self) -> Vec<WatchStatus> {
        self.0.iter().map(|status| status.borrow().clone()).collect()
    }

    pub fn all_synced(&self) -> bool {
        self.0.iter().all(|status| status.borrow().synced)
    }

    /// Waits until a table or a fault has changed since the last call. A change to a field that
    /// the cache drops does not count.
    pub async fn changed(&mut self) {
        let next = self.0.iter_mut().map(|status| Box::pin(status.changed()));
        if next.len() == 0 || select_all(next).await.0.is_err() {
            // No cache is left that could change.
            return std::future::pending().await;
        }
        self.mark_seen();
    }

    /// Whether anything has changed since the last call, without waiting.
    pub fn take_change(&mut self) -> bool {
        let changed =
            |status: &mut watch::Receiver<WatchStatus>| status.borrow_and_update().has_changed();
        self.0.iter_mut().map(changed).filter(|changed| *changed).count() > 0
    }

    /// Forgets the changes so far. Call it before reading the tables, not after.
    pub fn mark_seen(&mut self) {
        self.0.iter_mut().for_each(watch::Receiver::mark_unchanged);
    }
}

/// The objects of a list that is not complete yet.
struct Listing<T> {
    objects: Table<T>,
    unreadable: BTreeSet<Key>,
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self { objects: Table::default(), unreadable: BTreeSet::new() }
    }
}

pub struct Cache<T> {
    table: Mutex<Option<Table<T>>>,
    unreadable: Mutex<Table<Unreadable>>,
    /// One for each feed. They change only under the lock of the table.
    logs: Mutex<Vec<Weak<Log>>>,
    status: watch::Sender<WatchStatus>,
    optional: bool,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self {
            table: Mutex::new(None),
            unreadable: Mutex::default(),
            logs: Mutex::default(),
            status: watch::Sender::default(),
            optional: false,
        }
    }
}

impl<T: PartialEq> Cache<T> {
    /// A cache that counts as empty if the API server does not have the kind.
    pub fn optional() -> Self {
        Self { optional: true, ..Self::default() }
    }

    /// `None` until the first list is complete, so that an unread cluster never looks empty.
    pub fn table(&self) -> Option<Table<T>> {
        self.table.lock().clone()
    }

    /// Waits for the first list.
    pub async fn synced_table(&self) -> Table<T> {
        let mut changes = self.changes();
        loop {
            match self.table() {
                Some(table) => return table,
                None => changes.changed().await,
            }
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        self.table.lock().as_ref()?.get(&key(namespace, name)).cloned()
    }

    /// The objects that exist and cannot be decoded. The table has the last readable state of
    /// each, if it has seen one. Ask here before concluding from the table that an object is gone.
    pub fn unreadable(&self) -> Table<Unreadable> {
        self.unreadable.lock().clone()
    }

    pub fn changes(&self) -> Changes {
        Changes(vec![self.status.subscribe()])
    }

    /// Goes back to the state before the first list, once `follow` has been dropped.
    pub fn forget(&self) {
        (*self.table.lock(), *self.unreadable.lock()) = (None, Table::default());
        self.status.send_replace(WatchStatus::default());
    }

    /// Follows the objects for ever, through expired watches and outages. An object for which
    /// `keep` gives `None` is left out.
    pub async fn follow<K>(
        &self,
        api: Api<Decoded<K>>,
        config: Config,
        keep: impl Fn(K) -> Option<T>,
    ) where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let resource = resource_of(&api).to_owned();
        self.status.send_modify(|status| status.resource = resource);
        let mut events = pin!(watch_through_restores(api, config));
        let mut listing = Some(Listing::default());
        let mut pauses = RETRIES.build();
        loop {
            let is_failing = self.status.borrow().fault.is_some();
            let patience = if is_failing { RESUMED_AFTER } else { Duration::MAX };
            match timeout(patience, events.next()).await {
                Ok(None) => return,
                Ok(Some(Ok(event))) => self.absorb(&mut listing, event, &keep),
                Ok(Some(Err(error))) if self.optional && is_absent_kind(&error) => {
                    self.replace(Listing::default());
                    self.clear_fault();
                    sleep(ABSENT_KIND_PAUSE).await;
                }
                Ok(Some(Err(error))) => {
                    self.record_fault(error);
                    sleep(pauses.next().unwrap_or_default()).await;
                    continue;
                }
                Err(_quiet) => {}
            }
            if listing.is_none() && self.clear_fault() {
                pauses = RETRIES.build();
            }
        }
    }

    fn absorb<K: Resource>(
        &self,
        listing: &mut Option<Listing<T>>,
        event: Event<Decoded<K>>,
        keep: impl Fn(K) -> Option<T>,
    ) {
        match event {
            Event::Init => *listing = Some(Listing::default()),
            Event::InitApply(object) => {
                let (key, listing) = (key_of(&object), listing.get_or_insert_default());
                let kept = match self.readable(object) {
                    Some(object) => keep(object).map(|value| self.shared(&key, value)),
                    None => {
                        listing.unreadable.insert(key.clone());
                        self.get(&key.0, &key.1)
                    }
                };
                if let Some(kept) = kept {
                    listing.objects.insert_mut(key, kept);
                }
            }
            Event::InitDone => self.replace(listing.take().unwrap_or_default()),
            Event::Apply(object) => {
                let key = key_of(&object);
                if let Some(object) = self.readable(object) {
                    self.set(key.clone(), keep(object));
                    self.retain_unreadable(|other| *other != key);
                }
            }
            Event::Delete(object) => {
                let key = key_of(&object);
                self.set(key.clone(), None);
                self.retain_unreadable(|other| *other != key);
            }
        }
    }

    /// Records and logs an object that cannot be decoded.
    fn readable<K: Resource>(&self, object: Decoded<K>) -> Option<K> {
        let key = key_of(&object);
        let unreadable = match object.into_result(&self.status.borrow().resource) {
            Ok(object) => return Some(object),
            Err(unreadable) => Arc::from(unreadable),
        };
        if self.unreadable.lock().get(&key) != Some(&unreadable) {
            self.unreadable.lock().insert_mut(key, Arc::clone(&unreadable));
            tracing::warn!("{}", unreadable.diagnosis());
            self.status.send_modify(|_| {});
        }
        None
    }

    /// Call it after the table has changed, so that an object is never missing from both.
    fn retain_unreadable(&self, keep: impl Fn(&Key) -> bool) {
        let mut unreadable = self.unreadable.lock();
        if !unreadable.keys().all(&keep) {
            let kept = unreadable.iter().filter(|(key, _)| keep(key));
            *unreadable = kept.map(|(key, object)| (key.clone(), Arc::clone(object))).collect();
            drop(unreadable);
            self.status.send_modify(|_| {});
        }
    }

    fn replace(&self, listing: Listing<T>) {
        let mut table = self.table.lock();
        *table = Some(listing.objects);
        self.each_log(|keys| *keys = None);
        drop(table);
        self.retain_unreadable(|key| listing.unreadable.contains(key));
        self.status.send_modify(|status| status.synced = true);
    }

    /// An object that a new list shows unchanged is kept once, and is no news to a feed.
    fn shared(&self, key: &Key, value: T) -> Arc<T> {
        let known = self.table.lock().as_ref().and_then(|table| table.get(key).cloned());
        known.filter(|known| **known == value).unwrap_or_else(|| Arc::new(value))
    }

    /// Stands in for a list, while the cache follows no watch.
    pub fn fill(&self, objects: impl IntoIterator<Item = (Key, T)>) {
        let objects =
            objects.into_iter().map(|(key, value)| (key.clone(), self.shared(&key, value)));
        let objects: Table<T> = objects.collect();
        if self.table().is_none_or(|table| table != objects) {
            self.replace(Listing { objects, unreadable: BTreeSet::new() });
        }
        self.clear_fault();
    }

    pub(crate) fn new_log(&self) -> Arc<Log> {
        let log = Arc::default();
        self.logs.lock().push(Arc::downgrade(&log));
        log
    }

    fn each_log(&self, note: impl Fn(&mut Option<BTreeSet<Key>>)) {
        self.logs.lock().retain(|log| log.upgrade().map(|log| note(&mut log.lock())).is_some());
    }

    /// The table, and the keys that have changed since the last call with this log.
    pub(crate) fn table_and_keys(&self, log: &Log) -> Option<(Table<T>, Option<BTreeSet<Key>>)> {
        let table = self.table.lock();
        Some((table.clone()?, log.lock().replace(BTreeSet::new())))
    }

    /// Stands in for one event of a watch.
    pub fn set(&self, key: Key, value: Option<T>) {
        let mut guard = self.table.lock();
        let differs = |table: &&mut Table<T>| table.get(&key).map(Arc::as_ref) != value.as_ref();
        let Some(table) = guard.as_mut().filter(differs) else { return };
        if let Some(value) = value {
            table.insert_mut(key.clone(), Arc::new(value));
        } else {
            table.remove_mut(&key);
        }
        self.each_log(|keys| keys.iter_mut().for_each(|keys| keys.extend([key.clone()])));
        drop(guard);
        self.status.send_modify(|_| {});
    }

    /// Returns whether there was one.
    fn clear_fault(&self) -> bool {
        self.status.send_if_modified(|status| status.fault.take().is_some())
    }

    fn record_fault(&self, error: watcher::Error) {
        use watcher::Error::{InitialListFailed, WatchFailed, WatchStartFailed};
        let error = match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
                api_error(error)
            }
            other => Error::Unavailable(other.to_string()),
        };
        self.status.send_if_modified(|status| {
            let cause = format!("cannot follow {}: {error}", status.resource);
            let fault = Diagnosis { cause, ..error.diagnosis() };
            let (known, since) = status.fault.take().unzip();
            let is_news = known.as_ref() != Some(&fault);
            if is_news {
                tracing::warn!("{fault}");
            }
            status.fault = Some((fault, since.unwrap_or_else(Instant::now)));
            is_news
        });
    }
}

fn is_absent_kind(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.is_not_found())
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use k8s_openapi::api::core::v1::Namespace;
    use serde_json::json;

    use super::*;

    fn named(name: &str) -> Decoded<Namespace> {
        serde_json::from_value(json!({"metadata": {"name": name}})).unwrap()
    }

    #[test]
    fn an_unreadable_object_keeps_its_last_state_until_it_is_mended_or_deleted() {
        let spoilt = |name| serde_json::from_value(json!({"metadata": {"name": name}, "spec": 1}));
        let (cache, mut listing) = (Cache::default(), None);
        let mut feed = |events: Vec<Event<Decoded<Namespace>>>| {
            events.into_iter().for_each(|event| cache.absorb(&mut listing, event, |_| Some(())));
            let (table, unreadable) = (cache.table().unwrap(), cache.unreadable());
            [
                table.keys().map(|key| &*key.1).collect::<String>(),
                unreadable.keys().map(|key| &*key.1).collect(),
            ]
        };
        let [a, b] = ["a", "b"].map(|name| spoilt(name).unwrap()) as [Decoded<Namespace>; 2];
        let list = |objects: Vec<_>| {
            let objects = objects.into_iter().map(Event::InitApply);
            [Event::Init].into_iter().chain(objects).chain([Event::InitDone]).collect()
        };

        assert_eq!(feed(list(vec![named("a"), b.clone()])), ["a", "b"]);
        assert_eq!(feed(vec![Event::Apply(a.clone())]), ["a", "ab"]);
        assert_eq!(feed(list(vec![a.clone()])), ["a", "a"]);
        assert_eq!(feed(vec![Event::Apply(b), Event::Delete(a)]), ["", "b"]);
        assert_eq!(feed(vec![Event::Apply(named("b"))]), ["b", ""]);
    }

    #[test]
    fn shows_whole_lists_only_and_ignores_changes_to_fields_that_it_drops() {
        let cache = Cache::default();
        let (mut listing, mut changes) = (None, cache.changes());
        let mut feed = |event| {
            cache.absorb(&mut listing, event, |_: Namespace| Some(()));
            changes.changed().now_or_never().is_some()
        };
        let names = || cache.table().map(|t| t.keys().map(|key| key.1.clone()).collect::<String>());

        feed(Event::Init);
        feed(Event::InitApply(named("a")));
        assert_eq!(names(), None);
        assert!(feed(Event::InitDone));
        assert!(!feed(Event::Apply(named("a"))));
        assert!(feed(Event::Apply(named("b"))));

        feed(Event::Init);
        feed(Event::InitApply(named("c")));
        assert_eq!(names().unwrap(), "ab");
        feed(Event::InitDone);
        assert_eq!(names().unwrap(), "c");
        assert!(feed(Event::Delete(named("c"))));
        assert_eq!(names().unwrap(), "");
    }
}
