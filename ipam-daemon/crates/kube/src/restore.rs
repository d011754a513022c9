//! A watch that lists again when etcd may have been restored from a backup.
//!
//! After a restore the API server accepts a watch that resumes at a version from the future, and
//! then sends it nothing. There are two signs of that, and neither costs much.
//!
//! A restore takes every API server down, so a watch fails to start. It may do so only once, since
//! a starting API server accepts connections before it answers them.
//!
//! A connection to a machine that died shows no error for minutes. So each process also asks for
//! etcd's version now and then, which reads one key that does not exist, and compares it with the
//! last.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::streamed::watcher_with_fallback;
use crate::within_deadline;

const CHECK_PERIOD: Duration = Duration::from_secs(20);

/// All watches of a process share it, so that they cost one check between them.
static VERSION: LazyLock<EtcdVersion> = LazyLock::new(|| EtcdVersion {
    next_check: Mutex::new(Instant::now()),
    last: watch::Sender::new(0),
});

struct EtcdVersion {
    next_check: Mutex<Instant>,
    /// Its receivers are woken only when it falls.
    last: watch::Sender<u64>,
}

impl EtcdVersion {
    /// Takes turns with the other watches at checking, and never ends.
    async fn keep_checking(&self, client: &Client) {
        loop {
            let due = *self.next_check.lock();
            sleep_until(due).await;
            if !self.take_turn() {
                continue;
            }
            let before = *self.last.borrow();
            let Some(version) = read_version(client).await else { continue };
            self.last.send_if_modified(|last| {
                *last = version;
                version < before
            });
            if version < before {
                tracing::warn!(before, version, "etcd was restored, so everything is listed again");
            }
        }
    }

    fn take_turn(&self) -> bool {
        let (mut due, now) = (self.next_check.lock(), Instant::now());
        let is_due = *due <= now;
        if is_due {
            *due = now + CHECK_PERIOD;
        }
        is_due
    }
}

/// A list with no version is answered at etcd's latest, by whichever API server gets it.
async fn read_version(client: &Client) -> Option<u64> {
    let nothing = ListParams::default().fields("metadata.name=ipkeeper-version-check");
    let list = within_deadline(Api::<Node>::all(client.clone()).list_metadata(&nothing)).await;
    list.ok()?.metadata.resource_version?.parse().ok()
}

/// Yields each time that etcd's version has fallen.
fn restores(client: Client) -> BoxStream<'static, ()> {
    let next = |(client, mut fallen): (Client, watch::Receiver<u64>)| async move {
        tokio::select! {
            _ = fallen.changed() => {}
            () = VERSION.keep_checking(&client) => {}
        }
        Some(((), (client, fallen)))
    };
    stream::unfold((client, VERSION.last.subscribe()), next).boxed()
}

struct Watch<K> {
    api: Api<K>,
    config: Config,
    events: BoxStream<'static, watcher::Result<Event<K>>>,
    restores: BoxStream<'static, ()>,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watch<K> {
    async fn next(&mut self) -> Option<watcher::Result<Event<K>>> {
        let event = loop {
            tokio::select! {
                event = self.events.next() => break event?,
                _ = self.restores.next() => self.list_again(),
            }
        };
        if event.as_ref().is_err_and(is_failed_start) {
            self.list_again();
        }
        Some(event)
    }

    fn list_again(&mut self) {
        self.events = watcher_with_fallback(self.api.clone(), self.config.clone());
    }
}

/// An API server that throttles is up, and a list would add to its load.
fn is_failed_start(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::WatchStartFailed(kube::Error::Api(status)) => status.code != 429,
        other => matches!(other, watcher::Error::WatchStartFailed(_)),
    }
}

/// Like kube's `watcher`, but it starts over when its version may no longer mean anything.
pub(crate) fn watch_through_restores<K>(
    api: Api<K>,
    config: Config,
) -> impl Stream<Item = watcher::Result<Event<K>>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let events = watcher_with_fallback(api.clone(), config.clone());
    let restores = restores(api.clone().into_client());
    let watch = Watch { api, config, events, restores };
    stream::unfold(watch, |mut watch| async move { Some((watch.next().await?, watch)) })
}
