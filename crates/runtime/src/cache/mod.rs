//! What the watches have shown.

mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use dashmap::{DashMap, DashSet};
use jiff::Timestamp;
use unmoor_core::{Answer, Facts, Freshness, Glimpse, Key, Kind, Object, Query, Read, Scope};

use self::table::Table;

#[derive(Default)]
pub(crate) struct Cache {
    tables: DashMap<Kind, Table>,
    /// By cluster, then by the HelmRelease's name.
    glimpses: DashMap<Key, BTreeMap<String, Glimpse>>,
    /// By cluster, the origin that was seen to go.
    pub deleted_origins: DashMap<Key, Object>,
    /// By namespace, when a move was last seen to delete something.
    pub moves: DashMap<String, Timestamp>,
    /// The UIDs of the objects that were seen being deleted with `--cascade=orphan`, until they are annotated or gone.
    pub orphaned: DashSet<String>,
    /// The kinds of origins whose watch has listed them. The others are read live.
    pub listed_origins: DashSet<Kind>,
}

impl Cache {
    pub fn observe(&self, queries: Vec<Query>, facts: &mut Facts) {
        for query in queries {
            match query {
                Query::Get(kind @ Kind::Origin(_), _) if !self.listed_origins.contains(&kind) => {
                    return facts.start_over(Freshness::Live);
                }
                Query::Recall(kind @ Kind::Machine, scope) if !self.listed_origins.contains(&kind) => {
                    facts.learn(Answer::Recall(
                        kind,
                        scope,
                        Err("their watch has not listed them yet".to_owned()),
                    ));
                }
                Query::Get(kind, key) => {
                    facts.learn(Answer::Get(
                        kind,
                        key.clone(),
                        self.get(kind, &key).map_or(Read::Absent, Read::Present),
                    ));
                }
                Query::List(kind, scope) => {
                    facts.learn(Answer::List(kind, scope.clone(), Ok(self.list(kind, &scope))))
                }
                Query::Recall(kind, scope) => {
                    facts.learn(Answer::Recall(kind, scope.clone(), Ok(self.list(kind, &scope))))
                }
                _ => return facts.start_over(Freshness::Live),
            }
        }
    }

    fn read<T: Default>(&self, kind: Kind, look: impl FnOnce(&Table) -> T) -> T {
        self.tables.get(&kind).map(|table| look(&table)).unwrap_or_default()
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Option<Object> {
        self.read(kind, |table| table.get(key))
    }

    pub fn has(&self, kind: Kind, key: &Key) -> bool {
        self.read(kind, |table| table.has(key))
    }

    /// Unlike a list, it decodes nothing.
    pub fn keys(&self, kind: Kind, scope: &Scope) -> Vec<Arc<Key>> {
        self.read(kind, |table| table.keys(scope).cloned().collect())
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

    /// How many objects of the kind the scope's namespace has outside the scope.
    pub fn count_others(&self, kind: Kind, scope: &Scope) -> usize {
        let around = Scope::of(if kind.resource().namespaced { scope.namespace() } else { "" });
        self.read(kind, |table| table.keys(&around).count().saturating_sub(table.keys(scope).count()))
    }

    /// Stores or removes an object, and returns the one that it replaces.
    pub fn replace(&self, kind: Kind, key: &Key, new: Option<&Object>) -> Option<Object> {
        self.tables.entry(kind).or_default().replace(key, new)
    }

    pub fn glimpses(&self, cluster: &Key) -> BTreeMap<String, Glimpse> {
        self.glimpses.get(cluster).map(|glimpses| glimpses.clone()).unwrap_or_default()
    }

    /// Replaces the glimpse of the HelmRelease that has this object's name and cluster.
    pub fn update_glimpse(&self, object: &Object, update: impl FnOnce(Option<Glimpse>) -> Option<Glimpse>) {
        let (Some(cluster), name) = (object.cluster(), object.key().name) else { return };
        let mut glimpses = self.glimpses.entry(cluster.clone()).or_default();
        if let Some(glimpse) = update(glimpses.remove(&name)) {
            glimpses.insert(name, glimpse);
        }
        drop(glimpses);
        self.glimpses.remove_if(&cluster, |_, glimpses| glimpses.is_empty());
    }
}
