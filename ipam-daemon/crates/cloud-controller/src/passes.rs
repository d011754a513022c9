//! How a loop reads a cache for one pass, and waits for the next.

use std::time::Duration;

use ipkeeper_kube::{Cache, Changes, Table};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

/// Lets a burst of changes, our own among them, end before the cloud is asked again.
const DEBOUNCE: Duration = Duration::from_millis(200);

/// Waits for the first list. Afterwards `changes` reports only what the returned table lacks.
pub async fn begin_pass<T: PartialEq>(cache: &Cache<T>, changes: &mut Changes) -> Table<T> {
    cache.synced_table().await;
    changes.mark_seen();
    cache.synced_table().await
}

/// Waits until something changes, or for `period` at most.
pub async fn wait_for_next_pass(changes: &mut Changes, period: Duration) {
    if timeout(period, changes.changed()).await.is_ok() {
        sleep(DEBOUNCE).await;
    }
}

/// Waits for a sign of damage in the cloud. A cloud that gives none never ends this.
pub async fn damaged(damage: &mut watch::Receiver<()>) {
    if damage.changed().await.is_err() {
        std::future::pending().await
    }
}
