//! Keeps objects in view for a while after they have left a cache.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::{Change, Key, Table};

/// A claim that was deleted under a running pod is soon written back by that pod's node. With this,
/// whatever carries the pod's traffic stays in place meanwhile.
pub struct Lingering<T> {
    period: Duration,
    /// With the time at which each is dropped.
    gone: BTreeMap<Key, (Arc<T>, Instant)>,
}

impl<T> Lingering<T> {
    pub fn new(period: Duration) -> Self {
        Self { period, gone: BTreeMap::new() }
    }

    /// Notes the objects that have left and that `lingers` accepts. Returns the keys of those that
    /// have lingered for long enough.
    pub fn observe(&mut self, changes: &[Change<T>], lingers: impl Fn(&T) -> bool) -> Vec<Key> {
        let now = Instant::now();
        for Change { key, before, after } in changes {
            self.gone.remove(key);
            let left = before.clone().filter(|object| after.is_none() && lingers(object));
            self.gone.extend(left.map(|object| (key.clone(), (object, now + self.period))));
        }
        self.gone.extract_if(.., |_, (_, until)| *until <= now).map(|(key, _)| key).collect()
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.gone.contains_key(key)
    }

    pub fn added_to(&self, mut table: Table<T>) -> Table<T> {
        self.gone.iter().for_each(|(key, (it, _))| table.insert_mut(key.clone(), Arc::clone(it)));
        table
    }

    /// Waits until an object is due to be dropped.
    pub async fn expired(&self) {
        match self.gone.values().map(|(_, until)| *until).min() {
            Some(first) => sleep_until(first).await,
            None => std::future::pending().await,
        }
    }
}
