//! A watched copy of one resource, cut down to the fields that the controller reads.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tracing::warn;

use crate::health::Health;

/// A page is decoded whole before it is cut down, so its size bounds the peak of memory.
const PAGE_SIZE: u32 = 250;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// A watch that reconnects says nothing until something changes, so silence counts as success.
const QUIET_IS_GOOD: Duration = Duration::from_secs(10);

/// Namespace (empty for a cluster-wide object) and name.
pub type Key = (String, String);

/// Shared with snapshots and copied on the next write, which copies no object.
pub type Table<T> = Arc<BTreeMap<Key, Arc<T>>>;

pub fn key(namespace: &str, name: &str) -> Key {
    (namespace.into(), name.into())
}

pub fn key_of(object: &impl Resource) -> Key {
    let meta = object.meta();
    (meta.namespace.clone().unwrap_or_default(), meta.name.clone().unwrap_or_default())
}

/// What all caches share.
pub struct Watching {
    pub health: Health,
    pub changed: Notify,
}

pub struct Cache<T>(Mutex<Option<Table<T>>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: PartialEq> Cache<T> {
    /// None until the first list is complete.
    pub fn table(&self) -> Option<Table<T>> {
        self.lock().clone()
    }

    /// Stands in for a resource that the API server does not have.
    pub fn assume_empty(&self, watching: &Watching) {
        *self.lock() = Some(Table::default());
        watching.changed.notify_one();
    }

    /// Follows the resource for ever. Objects for which `slim` gives None are not kept.
    pub async fn follow<K>(&self, watching: &Watching, api: Api<K>, slim: impl Fn(K) -> Option<T>)
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let Watching { health, changed } = watching;
        let resource = api.resource_url().rsplit('/').next().unwrap_or_default().to_owned();
        health.watch_failed(&resource, "the first list is unfinished".into());
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = pin!(watcher(api, config));
        let mut listing = Some(BTreeMap::new());
        let mut backoff = FIRST_BACKOFF;
        loop {
            match timeout(QUIET_IS_GOOD, events.next()).await {
                Ok(None) => return,
                Ok(Some(Err(error))) => {
                    warn!(%error, "cannot watch {resource}");
                    health.watch_failed(&resource, error.to_string());
                    sleep(backoff).await;
                    backoff = LONGEST_BACKOFF.min(backoff * 2);
                    continue;
                }
                Ok(Some(Ok(event))) => {
                    if self.absorb(&mut listing, event, &slim) {
                        changed.notify_one();
                    }
                }
                Err(_quiet) => {}
            }
            if listing.is_none() {
                health.watch_works(&resource);
                backoff = FIRST_BACKOFF;
            }
        }
    }

    /// Returns whether the table changed. A list replaces it only once the list is whole.
    fn absorb<K: Resource>(
        &self,
        listing: &mut Option<BTreeMap<Key, Arc<T>>>,
        event: Event<K>,
        slim: impl Fn(K) -> Option<T>,
    ) -> bool {
        match event {
            Event::Init => *listing = Some(BTreeMap::new()),
            Event::InitApply(object) => {
                let key = key_of(&object);
                let entry = slim(object).map(|slim| (key, Arc::new(slim)));
                listing.get_or_insert_default().extend(entry);
            }
            Event::InitDone => {
                *self.lock() = listing.take().map(Arc::new);
                return true;
            }
            Event::Apply(object) => return self.set(key_of(&object), slim(object)),
            Event::Delete(object) => return self.set(key_of(&object), None),
        }
        false
    }

    fn set(&self, key: Key, value: Option<T>) -> bool {
        let mut guard = self.lock();
        let Some(table) = guard.as_mut() else { return false };
        if table.get(&key).map(Arc::as_ref) == value.as_ref() {
            return false;
        }
        match value {
            Some(value) => Arc::make_mut(table).insert(key, Arc::new(value)),
            None => Arc::make_mut(table).remove(&key),
        };
        true
    }

    fn lock(&self) -> MutexGuard<'_, Option<Table<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Namespace;
    use kube::api::ObjectMeta;

    use super::*;

    fn named(name: &str) -> Namespace {
        let metadata = ObjectMeta { name: Some(name.into()), ..Default::default() };
        Namespace { metadata, ..Default::default() }
    }

    #[test]
    fn shows_whole_lists_only_and_ignores_changes_to_fields_that_it_drops() {
        let cache = Cache::default();
        let mut listing = None;
        let mut feed = |event| cache.absorb(&mut listing, event, |_: Namespace| Some(()));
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
