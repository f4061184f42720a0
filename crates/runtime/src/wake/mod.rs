//! What a watch event does to the caches, the clients and the queues.

mod related;

use std::collections::BTreeSet;

use jiff::Timestamp;
use unmoor_api::keys;
use unmoor_core::{Glimpse, Key, Kind, Object, RECONCILED, Scope};

use crate::controller::Shared;

/// Secrets and CRDs are not cached. They are only a signal to look again.
pub(crate) fn on_change(shared: &Shared, object: &Object, gone: bool) {
    let (kind, key) = (object.kind(), object.key());
    if object.metadata().annotations.as_ref().is_some_and(|all| all.contains_key(keys::DELETE_FOR_MOVE)) {
        shared.cache.moves.insert(key.namespace.clone(), Timestamp::now());
    }
    match kind {
        Kind::Secret => secrets_changed(
            shared,
            shared.cache.list(Kind::Cluster, &Scope::Namespace(key.namespace)),
            Some(&key.name),
        ),
        Kind::Crd if RECONCILED.iter().any(|kind| kind.crd().as_ref() == Some(&key)) => crds_changed(shared),
        Kind::Crd => {
            shared.origins.crd_changed(Some(&key));
            wake_every(shared, Kind::Policy);
        }
        _ => {
            if kind == Kind::Release {
                let (before, has_plugin) =
                    (shared.cache.get(kind, &key), shared.cache.get(Kind::Plugin, &key).is_some());
                let fold =
                    |so_far| Glimpse::after(so_far, before.as_ref(), object, gone).filter(|_| has_plugin);
                shared.cache.update_glimpse(object, fold);
            }
            if gone && matches!(kind, Kind::Origin(_)) {
                for cluster in shared.cache.list(Kind::Cluster, &Scope::Referring(kind, key)) {
                    shared.cache.deleted_origins.insert(cluster.key(), object.clone());
                }
            }
            store(shared, object, gone);
        }
    }
}

/// A list replaces the watch's events, so whatever it lacks has gone unseen.
pub(crate) fn on_relist(shared: &Shared, kind: Kind, listed: &BTreeSet<Key>) {
    match kind {
        Kind::Secret => secrets_changed(shared, shared.cache.all(Kind::Cluster), None),
        Kind::Crd => {
            shared.origins.crd_changed(None);
            crds_changed(shared);
        }
        _ => {
            for missed in shared.cache.all(kind).iter().filter(|object| !listed.contains(&object.key())) {
                if kind == Kind::Release {
                    shared.cache.update_glimpse(missed, |_| None);
                }
                store(shared, missed, true);
            }
        }
    }
}

fn secrets_changed(shared: &Shared, clusters: Vec<Object>, name: Option<&str>) {
    for object in clusters {
        let secret = object.as_cluster().map(|cluster| cluster.spec.kube_config.secret_ref.name.as_str());
        if name.is_none() || name == secret {
            shared.workloads.outdate(&object.key());
            object.origin().into_iter().for_each(|(kind, key)| shared.wake(kind, &key));
            shared.wake(Kind::Cluster, &object.key());
        }
    }
}

fn crds_changed(shared: &Shared) {
    [Kind::Cluster, Kind::Plugin, Kind::Preset, Kind::Policy]
        .into_iter()
        .for_each(|kind| wake_every(shared, kind));
}

fn wake_every(shared: &Shared, kind: Kind) {
    shared.cache.all(kind).iter().for_each(|object| shared.wake(kind, &object.key()));
}

fn store(shared: &Shared, object: &Object, gone: bool) {
    let (kind, key) = (object.kind(), object.key());
    let old = shared.cache.replace(kind, &key, (!gone).then_some(object));
    shared.track(kind, &key, gone);
    let revision = |object: &Object| (object.metadata().uid.clone(), object.metadata().generation);
    // It came, went, was edited or was marked deleted.
    let is_major = gone || old.as_ref().map(revision) != Some(revision(object));
    let is_replaced = old.as_ref().is_some_and(|old| old.metadata().uid != object.metadata().uid);
    if kind == Kind::Cluster && (gone || is_replaced) {
        shared.cache.deleted_origins.remove(&key);
    }
    object.origin().into_iter().for_each(|(kind, _)| shared.origins.need(kind));
    match kind {
        Kind::Origin(_)
            if gone || old.as_ref().is_some_and(|old| old.is_off_limits() != object.is_off_limits()) =>
        {
            let clusters = shared.cache.list(Kind::Cluster, &Scope::Referring(kind, key.clone()));
            clusters.iter().for_each(|cluster| shared.workloads.outdate(&cluster.key()));
        }
        Kind::Cluster if gone => shared.workloads.forget(&key),
        Kind::Cluster if is_major => shared.workloads.revoke(&key),
        Kind::Plugin if gone => shared.cache.update_glimpse(object, |_| None),
        _ => {}
    }
    shared.wake(kind, &key);
    // At start-up every object gets its own pass anyway.
    if shared.is_ready() {
        related::wake(shared, old.as_ref(), object, is_major);
    }
}
