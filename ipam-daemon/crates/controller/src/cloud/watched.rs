//! A cache that several loops wait on.

use std::fmt::Debug;
use std::time::Duration;

use futures::join;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::cache::{Cache, Table, Watching};
use crate::health::Health;

/// Lets a burst of changes, our own among them, end before the cloud is asked again.
const SETTLE: Duration = Duration::from_millis(200);

pub struct Watched<T> {
    client: Client,
    cache: Cache<T>,
    watching: Watching,
    changed: watch::Sender<()>,
}

pub struct Reader<'a, T> {
    cache: &'a Cache<T>,
    changed: watch::Receiver<()>,
}

impl<T: PartialEq> Watched<T> {
    pub fn new(client: Client) -> Self {
        let watching = Watching { health: Health::default(), changed: Notify::new() };
        Self { client, cache: Cache::default(), watching, changed: watch::Sender::new(()) }
    }

    pub async fn follow<K>(&self, slim: impl Fn(K) -> Option<T>)
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let relay = async {
            loop {
                self.watching.changed.notified().await;
                self.changed.send_replace(());
            }
        };
        join!(self.cache.follow(&self.watching, Api::all(self.client.clone()), slim), relay);
    }

    pub fn reader(&self) -> Reader<'_, T> {
        Reader { cache: &self.cache, changed: self.changed.subscribe() }
    }
}

impl<T: PartialEq> Reader<'_, T> {
    /// Waits for the first list, so that an unread cluster is never taken for an empty one.
    pub async fn current(&mut self) -> Table<T> {
        loop {
            self.changed.mark_unchanged();
            if let Some(table) = self.cache.table() {
                return table;
            }
            self.changed().await;
        }
    }

    /// Returns once there is a change that `current` has not shown.
    pub async fn changed(&mut self) {
        // The sender lives as long as the cache that we borrow.
        let _ = self.changed.changed().await;
    }

    /// The pause between two passes: until a change, or for `period` at most.
    pub async fn rest(&mut self, period: Duration) {
        if timeout(period, self.changed()).await.is_ok() {
            sleep(SETTLE).await;
        }
    }
}
