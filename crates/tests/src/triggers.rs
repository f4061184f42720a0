//! What a watch event enqueues, leaves in the history, and means for a shard. The simulation has only one cluster,
//! one shard and no Machines, so the rules for the others are here.

use std::collections::BTreeMap;

use unmoor_api::flux::SHARD;
use unmoor_controllers::prelude::*;
use unmoor_controllers::shard::{self, Shard};
use unmoor_controllers::triggers::{Trigger, to_enqueue};
use unmoor_controllers::{EventType, HistoryRecorder, Settings, ShardScope, WatchEvent};

use crate::model::{merge, origin};

/// Shard `blue` has the namespaces `a` and `unmoor`. Clusters `a/edge` and `a/other` each have Plugins.
struct Fleet {
    cache: BTreeMap<(Kind, Key), Object>,
    recorder: HistoryRecorder,
    settings: Settings,
}

fn object(kind: Kind, key: &str, mut json: Value) -> Object {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    merge(&mut json, json!({ "metadata": { "namespace": namespace, "name": name, "uid": key } }));
    Object::decode(kind, json)
}

fn labelled(labels: Value) -> Value {
    json!({ "metadata": { "labels": labels } })
}

impl Fleet {
    fn new() -> Self {
        let cluster = |name: &str| {
            let cluster_ref = json!({ "apiGroup": "cluster.x-k8s.io", "kind": "Cluster", "name": name });
            json!({ "spec": { "kubeConfig": { "secretRef": { "name": name } }, "clusterRef": cluster_ref } })
        };
        let plugin =
            |cluster: &str| json!({ "spec": { "clusterName": cluster, "targetNamespace": "addons" } });
        let objects = [
            object(Kind::Namespace, "a", labelled(json!({ SHARD: "blue" }))),
            object(Kind::Namespace, "unmoor", labelled(json!({ SHARD: "blue" }))),
            object(Kind::Namespace, "b", json!({})),
            object(Kind::Cluster, "a/edge", cluster("edge")),
            object(Kind::Cluster, "a/other", cluster("other")),
            object(Kind::Plugin, "a/cni", plugin("edge")),
            object(Kind::Plugin, "a/dns", plugin("edge")),
            object(Kind::Plugin, "a/far", plugin("other")),
            object(Kind::Preset, "unmoor/all", json!({})),
            object(origin("cluster-api"), "a/edge", json!({})),
            object(Kind::Machine, "a/node", labelled(json!({ keys::CLUSTER_API_NAME: "edge" }))),
        ];
        Self {
            cache: objects.into_iter().map(|it| ((it.kind(), it.key()), it)).collect(),
            recorder: HistoryRecorder::default(),
            settings: Settings {
                namespace: "unmoor".into(),
                shard: ShardScope::Shard("blue".into()),
                ..Settings::default()
            },
        }
    }

    fn enqueued(&self, trigger: Trigger) -> String {
        let mut all = to_enqueue(trigger, &self.cache, &self.settings);
        all.sort();
        all.dedup();
        all.iter().map(|(kind, key)| format!("{} {}", kind.name(), key.name)).collect::<Vec<_>>().join(", ")
    }

    /// Patches an object, and returns what its event enqueues.
    fn event(&mut self, type_: EventType, kind: Kind, key: &str, patch: Value) -> String {
        let old = self.cache.remove(&(kind, object(kind, key, json!({})).key()));
        let mut json = old.as_ref().map_or(json!({}), Object::to_json);
        merge(&mut json, patch);
        let object = &object(kind, key, json);
        self.cache.extend((type_ == EventType::Applied).then(|| ((kind, object.key()), object.clone())));
        let event = WatchEvent { type_, object, old: old.as_ref() };
        self.recorder.record(&event, &self.cache, Timestamp::UNIX_EPOCH);
        self.enqueued(Trigger::Event(event))
    }
}

#[test]
fn an_event_enqueues_only_what_depends_on_it() {
    let (edited, noted) =
        (json!({ "metadata": { "generation": 2 } }), json!({ "metadata": { "annotations": { "a": "b" } } }));
    let hooked = json!({ "metadata": { "annotations": { keys::PRE_TERMINATE_HOOK: "" } } });
    for (kind, key, patch, expected) in [
        (Kind::Plugin, "a/dns", &noted, "WorkloadCluster edge, Plugin dns, HelmRelease dns"),
        (
            Kind::Plugin,
            "a/dns",
            &edited,
            "WorkloadCluster edge, Plugin cni, Plugin dns, PluginPreset all, HelmRelease dns, Machine node",
        ),
        (Kind::Cluster, "a/other", &json!({}), "WorkloadCluster other"),
        (Kind::Cluster, "a/other", &noted, "WorkloadCluster other, Plugin far, PluginPreset all"),
        (origin("cluster-api"), "a/edge", &noted, "WorkloadCluster edge, PluginPreset all, Machine node"),
        (Kind::Machine, "a/node", &noted, "Machine node"),
        (Kind::Machine, "a/node", &hooked, "WorkloadCluster edge, Machine node"),
        (Kind::Secret, "a/other", &noted, "WorkloadCluster other"),
        (Kind::Secret, "b/other", &noted, ""),
    ] {
        assert_eq!(
            Fleet::new().event(EventType::Applied, kind, key, patch.clone()),
            expected,
            "{kind:?} {patch}"
        );
    }
}

#[test]
fn a_plugin_enqueues_only_the_neighbours_that_may_wait_for_it() {
    let on = |name: &str| json!({ "dependsOn": [{ "plugin": name }] });
    let status = |reason: &str, shared_with: &[&str]| {
        let ready = json!({ "type": "Ready", "status": "False", "reason": reason, "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z" });
        json!({ "conditions": [ready], "sharedWith": shared_with })
    };
    for (spec, status, dns, is_enqueued) in [
        (on("dns"), status("Installed", &[]), json!({}), false),
        (json!({}), status("Installed", &["Plugin dns"]), json!({}), true),
        (json!({}), status("Conflict", &[]), json!({}), true),
        (on("dns"), status("DependencyNotReady", &[]), json!({}), true),
        (on("csi"), status("DependencyNotReady", &[]), json!({}), false),
        (on("csi"), status("DependencyNotReady", &[]), json!({ "releaseName": "cni" }), true),
        (on("csi"), status("DependencyNotReady", &[]), on("cni"), true),
    ] {
        let mut fleet = Fleet::new();
        let csi =
            json!({ "clusterName": "edge", "targetNamespace": "addons", "dependsOn": [{ "plugin": "dns" }] });
        fleet.event(EventType::Applied, Kind::Plugin, "a/csi", json!({ "spec": csi }));
        fleet.event(EventType::Applied, Kind::Plugin, "a/cni", json!({ "spec": spec, "status": status }));
        let edit = json!({ "metadata": { "generation": 2 }, "spec": dns });
        let enqueued = fleet.event(EventType::Applied, Kind::Plugin, "a/dns", edit);
        assert_eq!(enqueued.contains("Plugin cni"), is_enqueued, "{spec} {status} {dns}");
    }
}

#[test]
fn a_cluster_enqueues_its_alias() {
    let (mut fleet, identity) =
        (Fleet::new(), json!({ "metadata": { "annotations": { keys::IDENTITY: "same" } } }));
    fleet.event(EventType::Applied, Kind::Cluster, "a/other", identity.clone());
    let enqueued = fleet.event(EventType::Applied, Kind::Cluster, "a/edge", identity);
    assert!(enqueued.contains("WorkloadCluster other") && enqueued.contains("Plugin far"), "{enqueued}");
}

#[test]
fn a_deleted_origin_is_recorded_only_for_its_cluster_and_only_if_its_deletion_was_seen() {
    for (type_, is_recorded) in [(EventType::Deleted, true), (EventType::Evicted, false)] {
        let mut fleet = Fleet::new();
        fleet.event(type_, origin("cluster-api"), "a/edge", json!({}));
        let has = |name| fleet.recorder.history(Some(&Key::new("a", name))).deleted_origin.is_some();
        assert_eq!([has("edge"), has("other")], [is_recorded, false]);
    }
}

#[test]
fn a_move_counts_from_its_latest_deletion_and_not_from_when_a_held_object_is_listed() {
    let moved = |at: &str| json!({ "metadata": { "annotations": { keys::DELETE_FOR_MOVE: "" }, "deletionTimestamp": at } });
    let (mut fleet, long_ago) = (Fleet::new(), "1969-12-31T00:00:00Z");
    let mut seen_after = |type_, key| {
        fleet.event(type_, Kind::Plugin, key, moved(long_ago));
        fleet.recorder.history(None).moves["a"]
    };
    assert_eq!(seen_after(EventType::Applied, "a/dns"), long_ago.parse().unwrap());
    assert_eq!(seen_after(EventType::Deleted, "a/dns"), Timestamp::UNIX_EPOCH);
    assert_eq!(seen_after(EventType::Applied, "a/cni"), Timestamp::UNIX_EPOCH);
}

#[test]
fn neither_a_plain_deletion_nor_an_eviction_is_a_move() {
    let moved = json!({ "metadata": { "annotations": { keys::DELETE_FOR_MOVE: "" } } });
    for (type_, patch) in [(EventType::Deleted, json!({})), (EventType::Evicted, moved)] {
        let mut fleet = Fleet::new();
        fleet.event(type_, Kind::Plugin, "a/dns", patch);
        assert!(fleet.recorder.history(None).moves.is_empty(), "{type_:?}");
    }
}

#[test]
fn an_orphaning_is_recorded_until_it_is_annotated() {
    let mut fleet = Fleet::new();
    let mut is_recorded_after = |metadata: Value| {
        fleet.event(EventType::Applied, Kind::Plugin, "a/dns", json!({ "metadata": metadata }));
        fleet.recorder.history(None).orphaned.contains("a/dns")
    };
    assert!(!is_recorded_after(json!({ "deletionTimestamp": "2030-01-01T00:00:00Z" })));
    assert!(is_recorded_after(
        json!({ "deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": ["orphan"] })
    ));
    assert!(is_recorded_after(json!({ "finalizers": [] })));
    assert!(!is_recorded_after(json!({ "annotations": { keys::ORPHAN: "true" } })));
}

#[test]
fn a_shard_caches_its_own_objects_and_those_that_its_presets_reach() {
    let Fleet { cache, settings, .. } = &Fleet::new();
    let unsharded = &Settings { shard: ShardScope::Unsharded, ..settings.clone() };
    let of_preset = labelled(json!({ keys::PRESET: "all", keys::PRESET_NAMESPACE: "unmoor" }));
    // Each pair is whether the shard caches the object, and whether it owns it.
    for (object, in_blue, in_unsharded) in [
        (object(Kind::Cluster, "a/it", json!({})), [true, true], [false, false]),
        (object(Kind::Cluster, "b/it", json!({})), [true, false], [true, true]),
        (object(Kind::Plugin, "b/it", of_preset), [true, false], [true, true]),
        (object(Kind::Plugin, "b/it", json!({})), [false, false], [true, true]),
        (object(Kind::Plugin, "unseen/it", json!({})), [true, false], [true, true]),
    ] {
        let answers = [settings, unsharded]
            .map(|settings| Shard { cache, settings })
            .map(|shard| [shard.caches(&object), shard.owns(&object)]);
        assert_eq!(answers, [in_blue, in_unsharded], "{:?} {}", object.kind(), object.key());
    }
}

#[test]
fn a_namespace_moves_only_when_it_joins_or_leaves_this_shard() {
    let settings = Fleet::new().settings;
    for (name, [from, to], moved) in [
        ("a", ["blue", "red"], Some(Scope::of("a"))),
        ("a", ["", "blue"], Some(Scope::of("a"))),
        ("a", ["", "red"], None),
        ("unmoor", ["red", "blue"], Some(Scope::Everywhere)),
    ] {
        let [old, new] =
            [from, to].map(|shard| object(Kind::Namespace, name, labelled(json!({ SHARD: shard }))));
        let event = WatchEvent { type_: EventType::Applied, object: &new, old: Some(&old) };
        assert_eq!(shard::moved_by(&event, &settings), moved, "{name} from {from} to {to}");
    }
}

#[test]
fn a_plugin_that_gets_its_helm_release_enqueues_the_reports_about_its_cluster() {
    let subject = json!({ "kind": "Plugin", "namespace": "a", "name": "dns", "uid": "old" });
    let spec = json!({ "subject": subject, "clusterName": "edge", "started": "2030-01-01T00:00:00.000000Z" });
    let mut fleet = Fleet::new();
    fleet.event(EventType::Applied, Kind::Report, "old", json!({ "spec": spec }));
    let installed = json!({ "status": { "inventoryHash": "new" } });
    assert!(fleet.event(EventType::Applied, Kind::Plugin, "a/dns", installed).contains("TeardownReport old"));
}
