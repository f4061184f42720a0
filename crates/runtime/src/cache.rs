//! What the watches have shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use dashmap::{DashMap, DashSet};
use jiff::Timestamp;
use unmoor_core::{Answer, Facts, Freshness, Glimpse, Key, Kind, Object, Query, Read, Scope};

#[derive(Default)]
pub(crate) struct Cache {
    tables: RwLock<Tables>,
    /// By cluster, then by the HelmRelease's name.
    glimpses: DashMap<Key, BTreeMap<String, Glimpse>>,
    /// By cluster, the origin that was seen to go.
    pub deleted_origins: DashMap<Key, Object>,
    /// By namespace, when a move was last seen to delete something.
    pub moves: DashMap<String, Timestamp>,
    /// The kinds of origins whose watch has listed them. The others are read live.
    pub listed_origins: DashSet<Kind>,
}

#[derive(Default)]
struct Tables {
    objects: BTreeMap<(Kind, Key), Object>,
    by_cluster: BTreeSet<(Kind, Key, Key)>,
}

impl Cache {
    fn tables(&self) -> RwLockReadGuard<'_, Tables> {
        self.tables.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn observe(&self, queries: Vec<Query>, facts: &mut Facts) {
        for query in queries {
            match query {
                Query::Get(kind @ Kind::Origin(_), _) if !self.listed_origins.contains(&kind) => {
                    return facts.start_over(Freshness::Live);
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

    pub fn get(&self, kind: Kind, key: &Key) -> Option<Object> {
        self.tables().objects.get(&(kind, key.clone())).cloned()
    }

    pub fn all(&self, kind: Kind) -> Vec<Object> {
        self.range(kind, "", |_| true)
    }

    pub fn list(&self, kind: Kind, scope: &Scope) -> Vec<Object> {
        match scope {
            Scope::Cluster(cluster) => {
                let tables = self.tables();
                let members = tables.by_cluster.range((kind, cluster.clone(), Key::default())..);
                let members = members.take_while(|(of, owner, _)| *of == kind && owner == cluster);
                members.filter_map(|(_, _, key)| tables.objects.get(&(kind, key.clone())).cloned()).collect()
            }
            _ => self.range(kind, scope.namespace(), |object| scope.covers(object)),
        }
    }

    /// An empty namespace is all of them.
    fn range(&self, kind: Kind, namespace: &str, wanted: impl Fn(&Object) -> bool) -> Vec<Object> {
        let tables = self.tables();
        let entries = tables.objects.range((kind, Key::new(namespace, ""))..);
        let entries = entries
            .take_while(|((of, key), _)| *of == kind && (namespace.is_empty() || key.namespace == namespace));
        entries.map(|(_, object)| object).filter(|object| wanted(object)).cloned().collect()
    }

    /// Stores or removes an object, and returns the one that it replaces.
    pub fn replace(&self, kind: Kind, key: &Key, new: Option<&Object>) -> Option<Object> {
        let mut tables = self.tables.write().unwrap_or_else(PoisonError::into_inner);
        let old = match new {
            Some(new) => tables.objects.insert((kind, key.clone()), new.clone()),
            None => tables.objects.remove(&(kind, key.clone())),
        };
        if let Some(cluster) = old.as_ref().and_then(Object::cluster) {
            tables.by_cluster.remove(&(kind, cluster, key.clone()));
        }
        if let Some(cluster) = new.and_then(Object::cluster) {
            tables.by_cluster.insert((kind, cluster, key.clone()));
        }
        old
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
