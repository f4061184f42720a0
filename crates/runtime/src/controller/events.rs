//! Applies a watch event to the cache, the workload clients and the queue.

use std::collections::BTreeSet;

use unmoor_controllers::triggers::Trigger;
use unmoor_controllers::{CacheView, EventType, Kind, Meta, Object, RECONCILED, Scope, WatchEvent, shard};
use unmoor_engine::Key;

use super::origins;
use super::shared::Shared;
use crate::telemetry;

pub(super) fn on_event(shared: &Shared, type_: EventType, object: &Object) {
    if object.kind().is_cached() && !shared.shard().caches(object) {
        discard(shared, object);
    } else {
        apply(shared, type_, object);
    }
}

/// A list replaces the watch's events, so a cached object that the list lacks has gone unseen.
pub(super) fn on_list(shared: &Shared, kind: Kind, listed: &BTreeSet<Key>) {
    let Shared { cache, workloads, .. } = shared;
    if kind == Kind::Secret {
        cache.keys(Kind::Cluster, &Scope::Everywhere).iter().for_each(|it| workloads.outdate(it));
        return shared.trigger(Trigger::SecretsListed);
    }
    let unlisted = cache.keys(kind, &Scope::Everywhere).into_iter().filter(|key| !listed.contains(key));
    unlisted.filter_map(|key| cache.get(kind, &key)).for_each(|it| apply(shared, EventType::Evicted, &it));
    cache.unsynced.list_ends(kind).iter().for_each(|name| shared.trigger(Trigger::NamespaceSynced(name)));
}

fn apply(shared: &Shared, type_: EventType, object: &Object) {
    let Shared { cache, workloads, origins, .. } = shared;
    let (key, old) = (object.key(), cache.apply(type_, object));
    let event = WatchEvent { type_, object, old: old.as_ref() };
    if event.is_gone() {
        shared.forget(object.kind(), &key);
    }
    event.outdated_clusters(&**cache).iter().for_each(|cluster| workloads.outdate(cluster));
    object.origin().into_iter().for_each(|(kind, _)| origins.need(kind));
    match object.kind() {
        Kind::Cluster if event.is_gone() => {
            shared.teardown_queue.forget(&key);
            workloads.forget(&key);
        }
        Kind::Cluster if event.generation_changed() => workloads.revoke(&key),
        Kind::Crd => origins.crd_changed(&key),
        Kind::Report if !event.is_gone() && shared.lease.is_leading() && shared.shard().owns(object) => {
            telemetry::report_changed(event.old, object);
        }
        _ => {}
    }
    if let Some(scope) = shard::moved_by(&event, &shared.settings) {
        reshard(shared, &key.name, &scope);
    }
    shared.trigger(Trigger::Event(event));
}

/// Drops another shard's object.
fn discard(shared: &Shared, object: &Object) {
    shared.cache.unsynced.dropped(object);
    if shared.cache.has(object.kind(), &object.key()) {
        apply(shared, EventType::Evicted, object);
    }
    shared.trigger(Trigger::OtherShard(object));
    // The namespace may have joined this shard in the meantime.
    if shared.shard().caches(object) {
        shared.cache.sync("");
    }
}

/// A namespace has joined this shard or left it, which may change whether the objects in `scope` are cached.
fn reshard(shared: &Shared, namespace: &str, scope: &Scope) {
    let shard = shared.shard();
    for object in
        RECONCILED.into_iter().chain(origins::kinds()).flat_map(|kind| shared.cache.each(kind, scope))
    {
        if object.kind() == Kind::Cluster && shard.excludes(object.namespace()) {
            shared.workloads.forget(&object.key());
        }
        if !shard.caches(&object) {
            discard(shared, &object);
        }
    }
    if !shard.excludes(namespace) {
        shared.cache.sync(scope.namespace());
    }
}
