//! The cache of the management cluster, which the watches fill.

mod barrier;
mod table;
mod unsynced;

use std::sync::{Arc, PoisonError, RwLock};

use dashmap::{DashMap, DashSet};
use unmoor_controllers::prelude::*;
use unmoor_controllers::{
    Answer, CacheView, EventType, HistoryRecorder, Observed, Query, WatchEvent, WatchHistory,
};
use unmoor_engine::Read;

use self::barrier::Barriers;
use self::table::Table;
use self::unsynced::UnsyncedNamespaces;
use crate::clock;

#[derive(Default)]
pub(crate) struct Cache {
    tables: DashMap<Kind, Table>,
    recorder: RwLock<HistoryRecorder>,
    pub barriers: Barriers,
    pub unsynced: UnsyncedNamespaces,
    /// The kinds of origins whose watch has listed them. The others are read live.
    pub listed_origins: DashSet<Kind>,
}

impl Cache {
    /// Answers the queries, or switches the reconcile to live reads if the cache cannot answer one.
    pub fn observe(&self, queries: Vec<Query>, observed: &mut Observed) {
        for query in queries {
            let answer = match query {
                Query::Get(kind @ Kind::Origin(_), _) if !self.listed_origins.contains(&kind) => {
                    return observed.use_live_reads();
                }
                Query::CachedList(kind @ Kind::Machine, scope) if !self.listed_origins.contains(&kind) => {
                    Answer::CachedList(kind, scope, Err("their watch has not listed them yet".into()))
                }
                Query::Get(kind, key) => {
                    Answer::Get(kind, key.clone(), self.get(kind, &key).map_or(Read::Absent, Read::Present))
                }
                Query::CachedGet(kind, key) => Answer::CachedGet(
                    kind,
                    key.clone(),
                    self.get(kind, &key).map_or(Read::Absent, Read::Present),
                ),
                Query::List(kind, scope) => Answer::List(kind, scope.clone(), Ok(self.list(kind, &scope))),
                Query::CachedList(kind, scope) => {
                    Answer::CachedList(kind, scope.clone(), Ok(self.list(kind, &scope)))
                }
                _ => return observed.use_live_reads(),
            };
            observed.learn(answer);
        }
    }

    fn read<T: Default>(&self, kind: Kind, look: impl FnOnce(&Table) -> T) -> T {
        self.tables.get(&kind).map(|table| look(&table)).unwrap_or_default()
    }

    /// The objects one by one, so that a walk over a whole fleet takes little room.
    pub fn each(&self, kind: Kind, scope: &Scope) -> impl Iterator<Item = Object> + use<'_> {
        self.keys(kind, scope).into_iter().filter_map(move |key| self.get(kind, &key))
    }

    /// The objects that are marked deleted, one by one.
    pub fn terminating(&self, kind: Kind) -> impl Iterator<Item = Object> + use<'_> {
        self.read(kind, Table::terminating).into_iter().filter_map(move |key| self.get(kind, &key))
    }

    pub fn list(&self, kind: Kind, scope: &Scope) -> Vec<Object> {
        self.read(kind, |table| {
            table.keys(scope).take(scope.limit()).filter_map(|key| table.get(key)).collect()
        })
    }

    /// How many objects of the kind the scope has.
    pub fn count(&self, kind: Kind, scope: &Scope) -> usize {
        self.read(kind, |table| table.keys(scope).count())
    }

    /// How many objects of the kind the scope's namespace has outside the scope.
    pub fn count_others(&self, kind: Kind, scope: &Scope) -> usize {
        let around = Scope::of(if kind.resource().namespaced { scope.namespace() } else { "" });
        self.read(kind, |table| table.keys(&around).count().saturating_sub(table.keys(scope).count()))
    }

    /// Applies a watch event to the tables and the history. Returns the object that was cached before.
    pub fn apply(&self, type_: EventType, object: &Object) -> Option<Object> {
        // The lock is taken first, so that a reconcile that has read the new state cannot get the old history.
        let (mut recorder, kind) =
            (self.recorder.write().unwrap_or_else(PoisonError::into_inner), object.kind());
        let new = (type_ == EventType::Applied).then_some(object);
        let old = kind
            .is_cached()
            .then(|| self.tables.entry(kind).or_default().replace(&object.key(), new))
            .flatten();
        recorder.record(&WatchEvent { type_, object, old: old.as_ref() }, self, clock::now());
        old
    }

    /// Asks for another list of each kind that lacks something of this namespace or, if it is empty, of any.
    pub fn sync(&self, namespace: &str) {
        for kind in self.unsynced.kinds_to_relist(namespace) {
            self.listed_origins.remove(&kind);
            self.unsynced.relist_signal(kind).notify_one();
        }
    }

    pub fn history(&self, cluster: Option<&Key>) -> WatchHistory {
        self.recorder.read().unwrap_or_else(PoisonError::into_inner).history(cluster)
    }
}

impl CacheView for Cache {
    fn get(&self, kind: Kind, key: &Key) -> Option<Object> {
        self.read(kind, |table| table.get(key))
    }

    fn has(&self, kind: Kind, key: &Key) -> bool {
        self.read(kind, |table| table.has(key))
    }

    fn revision(&self, kind: Kind, key: &Key) -> Option<u64> {
        self.read(kind, |table| table.revision(key))
    }

    fn keys(&self, kind: Kind, scope: &Scope) -> Vec<Arc<Key>> {
        self.read(kind, |table| table.keys(scope).cloned().collect())
    }
}
