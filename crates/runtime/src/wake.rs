//! Which passes a watch event calls for. A pass over the caches that finds nothing to do is free,
//! so waking too many costs little.

use std::collections::BTreeSet;

use unmoor_api::condition::{self, READY};
use unmoor_core::{Glimpse, Key, Kind, Object, RECONCILED, Scope};

use crate::controller::Shared;

/// Secrets and CRDs are not cached. They are only a signal to look again.
pub(crate) fn on_change(shared: &Shared, object: &Object, gone: bool) {
    let (kind, key) = (object.kind(), object.key());
    match kind {
        Kind::Secret => secrets_changed(
            shared,
            shared.cache.list(Kind::Cluster, &Scope::Namespace(key.namespace)),
            Some(&key.name),
        ),
        Kind::Crd if RECONCILED.iter().any(|kind| kind.crd().as_ref() == Some(&key)) => crds_changed(shared),
        Kind::Crd => wake_every(shared, Kind::Policy),
        _ => {
            if kind == Kind::Release {
                let (before, has_plugin) =
                    (shared.cache.get(kind, &key), shared.cache.get(Kind::Plugin, &key).is_some());
                let fold =
                    |so_far| Glimpse::after(so_far, before.as_ref(), object, gone).filter(|_| has_plugin);
                shared.cache.update_glimpse(object, fold);
            }
            store(shared, object, gone);
        }
    }
}

/// A list replaces the watch's events, so whatever it lacks has gone unseen.
pub(crate) fn on_relist(shared: &Shared, kind: Kind, listed: &BTreeSet<Key>) {
    match kind {
        Kind::Secret => secrets_changed(shared, shared.cache.all(Kind::Cluster), None),
        Kind::Crd => crds_changed(shared),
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
            shared.workloads.secret_changed(&object.key());
            shared.wake(Kind::Cluster, &object.key());
        }
    }
}

fn crds_changed(shared: &Shared) {
    [Kind::Cluster, Kind::Plugin, Kind::Policy].into_iter().for_each(|kind| wake_every(shared, kind));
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
    match kind {
        Kind::Cluster if gone => shared.workloads.forget(&key),
        Kind::Cluster if is_major => shared.workloads.revoke(&key),
        Kind::Plugin if gone => shared.cache.update_glimpse(object, |_| None),
        _ => {}
    }
    shared.wake(kind, &key);
    // At start-up every object gets its own pass anyway.
    if shared.is_ready() {
        wake_related(shared, old.as_ref(), object, is_major);
    }
}

fn wake_related(shared: &Shared, old: Option<&Object>, object: &Object, is_major: bool) {
    let key = object.key();
    let wake_all = |kinds: &[Kind], scope: &Scope| {
        for &kind in kinds {
            shared.cache.list(kind, scope).iter().for_each(|related| shared.wake(kind, &related.key()));
        }
    };
    let in_cluster =
        |kinds: &[Kind]| object.cluster().into_iter().for_each(|c| wake_all(kinds, &Scope::Cluster(c)));
    let in_namespace = |kinds: &[Kind]| wake_all(kinds, &Scope::Namespace(key.namespace.clone()));
    let is_terminating = object.metadata().deletion_timestamp.is_some();

    match object.kind() {
        Kind::Cluster if is_major || old.map(cluster_outline) != Some(cluster_outline(object)) => {
            in_cluster(&[Kind::Plugin, Kind::Report]);
        }
        Kind::Plugin | Kind::Release => {
            shared.wake(Kind::Plugin, &key);
            shared.wake(Kind::Release, &key);
            in_cluster(&[Kind::Cluster]);
            if is_major || old.map(plugin_outline) != Some(plugin_outline(object)) {
                // A teardown drives its Plugins itself.
                let cluster = object.cluster().and_then(|cluster| shared.cache.get(Kind::Cluster, &cluster));
                if cluster.is_none_or(|cluster| cluster.metadata().deletion_timestamp.is_none()) {
                    in_cluster(&[Kind::Plugin]);
                }
                if object.targets_management() {
                    wake_all(&[Kind::Plugin], &Scope::Management);
                }
            }
            if is_major || is_terminating {
                in_cluster(&[Kind::Report]);
            }
            if is_major && old.is_some() {
                in_namespace(&[Kind::Chart, Kind::Repository]);
            }
        }
        Kind::Chart | Kind::Repository => in_namespace(&[Kind::Plugin, Kind::Repository]),
        // A teardown writes its report again if that is deleted.
        Kind::Report if shared.cache.get(Kind::Report, &key).is_none() => in_cluster(&[Kind::Cluster]),
        Kind::Namespace if is_terminating => {
            wake_all(&[Kind::Cluster, Kind::Plugin, Kind::Release], &Scope::Namespace(key.name));
        }
        _ => {}
    }
}

/// What a cluster's Plugins and reports depend on, besides its spec.
fn cluster_outline(object: &Object) -> impl PartialEq + '_ {
    let status = object.as_cluster().and_then(|cluster| cluster.status.as_ref());
    let metadata = object.metadata();
    (
        &metadata.annotations,
        &metadata.finalizers,
        status.map(|s| (&s.conditions, s.parked, &s.kube_config_version)),
    )
}

/// What a Plugin's siblings depend on, besides its spec.
fn plugin_outline(object: &Object) -> impl PartialEq + '_ {
    let status = object.as_plugin().and_then(|plugin| plugin.status.as_ref());
    let outline =
        status.map(|s| (s.observed_generation, condition::is_true(&s.conditions, READY), &s.release_name));
    (&object.metadata().labels, outline)
}
