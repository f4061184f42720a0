//! Something that the tasks which work on the same key share, such as a lock.

use std::hash::Hash;
use std::sync::Arc;

use dashmap::DashMap;

/// A key takes memory only while a task has its [`Entry`].
pub(crate) struct PerKey<K, T>(DashMap<K, Arc<T>>);

/// A clone of `value` must be dropped before the entry is.
pub(crate) struct Entry<'a, K: Eq + Hash, T> {
    pub value: Arc<T>,
    // Fields are dropped in order, so this no longer counts `value`.
    _cleanup: Cleanup<'a, K, T>,
}

struct Cleanup<'a, K: Eq + Hash, T>(&'a PerKey<K, T>, K);

impl<K: Eq + Hash, T> Default for PerKey<K, T> {
    fn default() -> Self {
        Self(DashMap::new())
    }
}

impl<K: Clone + Eq + Hash, T> PerKey<K, T> {
    pub fn entry(&self, key: K, new: impl FnOnce() -> T) -> Entry<'_, K, T> {
        let value = Arc::clone(&self.0.entry(key.clone()).or_insert_with(|| Arc::new(new())));
        Entry { value, _cleanup: Cleanup(self, key) }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Eq + Hash, T> Drop for Cleanup<'_, K, T> {
    fn drop(&mut self) {
        self.0.0.remove_if(&self.1, |_, value| Arc::strong_count(value) == 1);
    }
}
