//! Cached objects, sorted by something that several of them share.

use std::{borrow::Borrow, collections::HashMap, hash::Hash, sync::Arc};

use ipkeeper_kube::Change;
use smallvec::SmallVec;

/// Most hold one object, and need no block of memory of their own.
pub type Shelf<T> = SmallVec<[Arc<T>; 2]>;

pub struct Shelves<K, T>(HashMap<K, Shelf<T>>);

impl<K, T> Default for Shelves<K, T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash + Clone, T> Shelves<K, T> {
    /// Files the object anew under its keys, and returns those that it has left or joined.
    pub fn apply<I: IntoIterator<Item = K>>(
        &mut self,
        change: &Change<T>,
        keys_of: impl Fn(&T) -> I,
    ) -> Vec<K> {
        let mut touched = Vec::new();
        if let Some(before) = &change.before {
            for key in keys_of(before) {
                if self.0.get_mut(&key).is_some_and(|shelf| take_out(shelf, before)) {
                    self.0.remove(&key);
                }
                touched.push(key);
            }
        }
        if let Some(after) = &change.after {
            for key in keys_of(after) {
                self.0.entry(key.clone()).or_default().push(Arc::clone(after));
                touched.push(key);
            }
        }
        touched
    }

    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> &[Arc<T>]
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map_or(&[], Shelf::as_slice)
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }
}

/// Returns whether nothing is left.
pub fn take_out<T>(shelf: &mut Shelf<T>, object: &Arc<T>) -> bool {
    if let Some(place) = shelf.iter().position(|other| Arc::ptr_eq(other, object)) {
        shelf.swap_remove(place);
    }
    shelf.is_empty()
}
