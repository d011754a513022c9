//! Tells a loop which objects of a cache have changed, so that it need not look at the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Cache, Change, Key, Table};

/// The keys that have changed. `None` stands for any, as after a list.
pub(crate) type Log = Mutex<Option<BTreeSet<Key>>>;

/// It starts from an empty table, so its first changes bring every object.
pub struct Feed<'a, T> {
    cache: &'a Cache<T>,
    log: Arc<Log>,
    table: Table<T>,
}

impl<'a, T: PartialEq> Feed<'a, T> {
    pub fn of(cache: &'a Cache<T>) -> Self {
        Self { cache, log: cache.new_log(), table: Table::default() }
    }

    /// The objects as of the last call of [`Feed::advance`].
    pub fn table(&self) -> &Table<T> {
        &self.table
    }

    /// The changes since the last call. There are none until the first list is complete.
    pub fn advance(&mut self) -> Vec<Change<T>> {
        let Some((table, keys)) = self.cache.table_and_keys(&self.log) else { return Vec::new() };
        let before = std::mem::replace(&mut self.table, table);
        match keys {
            Some(keys) => Change::among(keys.iter(), &before, &self.table),
            None => Change::between(&before, &self.table),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key;

    #[test]
    fn a_feed_brings_each_change_once_and_nothing_for_a_list_that_changes_nothing() {
        let cache = Cache::default();
        let mut feed = Feed::of(&cache);
        let mut changes = || {
            let of = |it: Change<u8>| (it.key.1, it.before.map(|it| *it), it.after.map(|it| *it));
            feed.advance().into_iter().map(of).collect::<Vec<_>>()
        };
        assert_eq!(changes(), []);
        cache.fill([(key("", "a"), 1), (key("", "b"), 2)]);
        assert_eq!(changes().len(), 2);
        for (name, value) in [("a", Some(3)), ("a", Some(4)), ("c", Some(5)), ("c", None)] {
            cache.set(key("", name), value);
        }
        assert_eq!(changes(), [("a".to_owned(), Some(1), Some(4))]);
        cache.fill([(key("", "a"), 4)]);
        assert_eq!(changes(), [("b".to_owned(), Some(2), None)]);
    }
}
