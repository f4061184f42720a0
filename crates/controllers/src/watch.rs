//! A watch event, and the cache that it has just been applied to.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::prelude::*;

/// Read access to the cache.
pub trait CacheView {
    fn get(&self, kind: Kind, key: &Key) -> Option<Object>;
    /// Unlike `get`, this decodes nothing.
    fn has(&self, kind: Kind, key: &Key) -> bool;
    /// Unlike `get`, this decodes nothing.
    fn revision(&self, kind: Kind, key: &Key) -> Option<u64>;
    /// Unlike `get`, this decodes nothing.
    fn keys(&self, kind: Kind, scope: &Scope) -> Vec<Arc<Key>>;
}

/// The tests' cache, which has no index.
impl CacheView for BTreeMap<(Kind, Key), Object> {
    fn get(&self, kind: Kind, key: &Key) -> Option<Object> {
        Self::get(self, &(kind, key.clone())).cloned()
    }

    fn has(&self, kind: Kind, key: &Key) -> bool {
        self.contains_key(&(kind, key.clone()))
    }

    fn revision(&self, kind: Kind, key: &Key) -> Option<u64> {
        Self::get(self, &(kind, key.clone()))?.revision()
    }

    fn keys(&self, kind: Kind, scope: &Scope) -> Vec<Arc<Key>> {
        let covered = self.values().filter(|object| object.kind() == kind && scope.covers(object));
        covered.map(|object| Arc::new(object.key())).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventType {
    /// The object was created, changed or listed.
    Applied,
    /// The object was deleted, and the event has its last state.
    Deleted,
    /// The object left the cache without a deletion event, because a list lacked it or it is now another shard's.
    Evicted,
}

#[derive(Clone, Copy)]
pub struct WatchEvent<'a> {
    pub type_: EventType,
    pub object: &'a Object,
    /// What the cache had before. Secrets are not cached, so their events have none.
    pub old: Option<&'a Object>,
}

impl<'a> WatchEvent<'a> {
    pub fn is_gone(&self) -> bool {
        self.type_ != EventType::Applied
    }

    /// Whether these fields are new, or differ from the old object's.
    pub(crate) fn changed<T: PartialEq>(&self, fields: impl Fn(&'a Object) -> T) -> bool {
        self.old.map(&fields) != Some(fields(self.object))
    }

    /// Whether the object came, went, had its spec edited or was marked deleted.
    pub fn generation_changed(&self) -> bool {
        self.is_gone() || self.changed(|object| (object.uid(), object.generation()))
    }

    /// The clusters whose permits and probes the event voids, because their Secret or their origin has changed.
    pub fn outdated_clusters(&self, cache: &impl CacheView) -> Vec<Arc<Key>> {
        let object = self.object;
        match object.kind() {
            Kind::Secret => {
                let mut clusters = cache.keys(Kind::Cluster, &Scope::of(object.namespace()));
                clusters
                    .retain(|key| cache.get(Kind::Cluster, key).is_some_and(|it| uses_secret(&it, object)));
                clusters
            }
            kind @ Kind::Origin(_)
                if self.is_gone() || (self.old.is_some() && self.changed(Object::is_off_limits)) =>
            {
                cache.keys(Kind::Cluster, &Scope::Referring(kind, object.key()))
            }
            _ => Vec::new(),
        }
    }
}

fn uses_secret(cluster: &Object, secret: &Object) -> bool {
    cluster.as_cluster().is_some_and(|cluster| cluster.spec.kube_config.secret_ref.name == secret.name())
}
