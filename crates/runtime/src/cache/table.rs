//! The cached objects of one kind, with an index for each scope that a decision lists by.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use unmoor_controllers::{Compact, Meta, Object, Scope};
use unmoor_engine::Key;

/// Each event is followed by reconciles that read its object and that object's neighbours, several times over. This
/// many are kept decoded, which covers the busy clusters of a fleet, or one that is crowded.
const MOST_DECODED: NonZeroUsize = NonZeroUsize::new(512).unwrap();

pub(super) struct Table {
    objects: BTreeMap<Arc<Key>, Entry>,
    decoded: Mutex<LruCache<Arc<Key>, Object>>,
    index: BTreeMap<Scope, BTreeSet<Arc<Key>>>,
    terminating: BTreeSet<Arc<Key>>,
}

struct Entry {
    object: Compact,
    revision: Option<u64>,
}

impl Default for Table {
    fn default() -> Self {
        let (objects, index, terminating) = Default::default();
        Self { objects, decoded: Mutex::new(LruCache::new(MOST_DECODED)), index, terminating }
    }
}

impl Table {
    fn decoded(&self) -> MutexGuard<'_, LruCache<Arc<Key>, Object>> {
        self.decoded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: &Key) -> Option<Object> {
        let (key, Entry { object, .. }) = self.objects.get_key_value(key)?;
        if let Some(known) = object.whole().cloned().or_else(|| self.decoded().get(key).cloned()) {
            return Some(known);
        }
        let opened = object.open();
        self.decoded().put(Arc::clone(key), opened.clone());
        Some(opened)
    }

    pub fn revision(&self, key: &Key) -> Option<u64> {
        self.objects.get(key)?.revision
    }

    pub fn has(&self, key: &Key) -> bool {
        self.objects.contains_key(key)
    }

    pub fn keys<'a>(&'a self, scope: &'a Scope) -> Box<dyn Iterator<Item = &'a Arc<Key>> + 'a> {
        let is_within = |key: &&Arc<Key>| ["", &key.namespace].contains(&scope.namespace());
        let indexed = |scope: &Scope| self.index.get(scope).into_iter().flatten();
        match scope {
            Scope::Namespace(_) | Scope::Everywhere => Box::new(
                self.objects
                    .range(Key::new(scope.namespace(), "")..)
                    .map(|(key, _)| key)
                    .take_while(is_within),
            ),
            Scope::Preset(preset, _) => {
                Box::new(indexed(&Scope::Preset(preset.clone(), String::new())).filter(is_within))
            }
            _ => Box::new(indexed(scope)),
        }
    }

    pub fn terminating(&self) -> Vec<Arc<Key>> {
        self.terminating.iter().cloned().collect()
    }

    pub fn replace(&mut self, key: &Key, new: Option<&Object>) -> Option<Object> {
        let (key, old) = match self.objects.remove_entry(key) {
            Some((key, old)) => {
                let decoded = self.decoded().pop(&key);
                (key, Some(decoded.unwrap_or_else(|| old.object.open())))
            }
            None => (Arc::new(key.clone()), None),
        };
        for scope in old.iter().flat_map(Scope::around) {
            if self.index.get_mut(&scope).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                self.index.remove(&scope);
            }
        }
        self.terminating.remove(&key);
        if let Some(new) = new {
            if new.metadata().deletion_timestamp.is_some() {
                self.terminating.insert(Arc::clone(&key));
            }
            for scope in Scope::around(new) {
                self.index.entry(scope).or_default().insert(Arc::clone(&key));
            }
            let entry = Entry { object: Compact::of(new), revision: new.revision() };
            if entry.object.whole().is_none() {
                self.decoded().put(Arc::clone(&key), new.clone());
            }
            self.objects.insert(key, entry);
        }
        old
    }
}
