//! The objects of a cache at one moment, and how two such moments differ.

use std::sync::Arc;

use kube::Resource;
use rpds::RedBlackTreeMapSync;

/// The namespace, which is empty for a cluster-wide object, and the name.
pub type Key = (String, String);

/// A clone shares everything, and a change copies only the path to one object.
pub type Table<T> = RedBlackTreeMapSync<Key, Arc<T>>;

pub fn key(namespace: &str, name: &str) -> Key {
    (namespace.into(), name.into())
}

pub fn key_of(object: &impl Resource) -> Key {
    let meta = object.meta();
    (meta.namespace.clone().unwrap_or_default(), meta.name.clone().unwrap_or_default())
}

/// One object in two tables. `None` means that it is absent there.
pub struct Change<T> {
    pub key: Key,
    pub before: Option<Arc<T>>,
    pub after: Option<Arc<T>>,
}

impl<T> Change<T> {
    /// Unless they are the same table, it compares every object.
    pub fn between(before: &Table<T>, after: &Table<T>) -> Vec<Self> {
        if before.ptr_eq(after) {
            return Vec::new();
        }
        let gone = before.keys().filter(|key| !after.contains_key(*key));
        Self::among(after.keys().chain(gone), before, after)
    }

    pub(crate) fn among<'a>(
        keys: impl Iterator<Item = &'a Key>,
        before: &Table<T>,
        after: &Table<T>,
    ) -> Vec<Self> {
        let change = |key: &Key| {
            let (before, after) = (before.get(key), after.get(key));
            (before.map(Arc::as_ptr) != after.map(Arc::as_ptr)).then(|| Self {
                key: key.clone(),
                before: before.cloned(),
                after: after.cloned(),
            })
        };
        keys.filter_map(change).collect()
    }

    pub fn both(&self) -> impl Iterator<Item = &Arc<T>> {
        self.before.iter().chain(&self.after)
    }

    /// Whether the object has come or gone, or this part of it has changed.
    pub fn alters<'a, P: PartialEq>(&'a self, part: impl Fn(&'a T) -> P) -> bool {
        self.before.as_deref().map(&part) != self.after.as_deref().map(&part)
    }
}
