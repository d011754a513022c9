//! One lock per key, whose holder can tell that somebody is waiting.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedMutexGuard, watch};

/// Locks a mutex whose data no panic can leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Entries = Arc<Mutex<HashMap<String, Entry>>>;

#[derive(Default)]
pub struct KeyedLocks(Entries);

#[derive(Clone, Default)]
struct Entry {
    mutex: Arc<tokio::sync::Mutex<()>>,
    /// The holder and all who wait.
    users: watch::Sender<usize>,
}

/// Counts as a user of an entry until dropped, also if the wait is cancelled.
struct Interest {
    entries: Entries,
    key: String,
    entry: Entry,
}

pub struct Guard {
    _held: OwnedMutexGuard<()>,
    interest: Interest,
}

impl KeyedLocks {
    fn interest(&self, key: &str) -> Interest {
        let mut entries = lock(&self.0);
        let entry = entries.entry(key.to_owned()).or_default().clone();
        entry.users.send_modify(|users| *users += 1);
        Interest { entries: Arc::clone(&self.0), key: key.to_owned(), entry }
    }

    pub async fn lock(&self, key: &str) -> Guard {
        let interest = self.interest(key);
        Guard { _held: Arc::clone(&interest.entry.mutex).lock_owned().await, interest }
    }

    /// Takes the lock only if nobody holds it or waits for it, and disturbs no holder.
    pub fn try_lock(&self, key: &str) -> Option<Guard> {
        if lock(&self.0).contains_key(key) {
            return None;
        }
        let interest = self.interest(key);
        Some(Guard { _held: Arc::clone(&interest.entry.mutex).try_lock_owned().ok()?, interest })
    }
}

impl Guard {
    /// Ends when another task wants the lock.
    pub async fn wanted(&self) {
        let _ = self.interest.entry.users.subscribe().wait_for(|users| *users > 1).await;
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        let mut entries = lock(&self.entries);
        self.entry.users.send_modify(|users| *users -= 1);
        if *self.entry.users.borrow() == 0 {
            entries.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_holder_hears_of_a_waiter_and_nothing_is_left_behind() {
        let locks = KeyedLocks::default();
        let first = locks.lock("a").await;
        assert!(locks.try_lock("a").is_none() && locks.try_lock("b").is_some());
        assert!(first.wanted().now_or_never().is_none());

        let mut second = Box::pin(locks.lock("a"));
        assert!((&mut second).now_or_never().is_none());
        assert!(first.wanted().now_or_never().is_some());
        drop(first);
        let second = second.await;
        assert!(second.wanted().now_or_never().is_none());

        assert!(locks.lock("a").now_or_never().is_none());
        drop(second);
        assert!(lock(&locks.0).is_empty());
    }
}
