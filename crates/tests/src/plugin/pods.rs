//! An addon is gone only once its Pods are.

use serde_json::{Value, json};
use unmoor_api::ObjectRef;
use unmoor_controllers::Kind;

use crate::model::{CLUSTER, World, items, object};
use crate::plugin::collateral::with_chart;

fn api_version(kind: &str) -> &'static str {
    match kind {
        "Pod" => "v1",
        "Job" | "CronJob" => "batch/v1",
        _ => "apps/v1",
    }
}

fn plain(kind: &str, name: &str) -> Value {
    object(api_version(kind), kind, &format!("addons/{name}"), json!({}))
}

/// Adds an object with this owner. The model collects no garbage under UIDs that it did not assign, so the object
/// outlives its owner, as a Pod does for a while.
fn put_owned(world: &mut World, kind: &str, name: &str, (owner_kind, owner): (&str, &str)) {
    let reference = json!({ "apiVersion": api_version(owner_kind), "kind": owner_kind, "name": owner, "uid": format!("{owner_kind} {owner}") });
    let metadata = json!({ "uid": format!("{kind} {name}"), "ownerReferences": [reference] });
    world.put(object(api_version(kind), kind, &format!("addons/{name}"), json!({ "metadata": metadata })));
}

fn pod() -> ObjectRef {
    ObjectRef::new(("", "Pod"), "addons", "pod")
}

/// The addon has the Deployment `web`, with one Pod.
fn with_a_pod(spec: Value) -> World {
    let mut world = with_chart(json!([plain("Deployment", "web")]), spec);
    put_owned(&mut world, "Pod", "pod", ("ReplicaSet", "web-5d9f"));
    world
}

fn residue_after_removal(world: &mut World) -> Vec<Value> {
    world.delete(Kind::Plugin, "app");
    [1, 61, 301].into_iter().for_each(|seconds| world.wait(seconds));
    items(&world.all(Kind::Report)[0]["status"]["residue"]).to_vec()
}

#[test]
fn a_pod_is_residue_only_if_it_descends_from_a_workload_of_the_release() {
    // The release's workload, the Pod's owner, that owner's own owner if it still exists, and whether the Pod is left.
    for (workload, owner, above, is_left) in [
        ("Deployment", ("ReplicaSet", "web-5d9f"), None, true),
        ("Deployment", ("ReplicaSet", "web-5d9f"), Some(("Deployment", "web")), true),
        ("CronJob", ("Job", "web-29000000"), None, true),
        ("StatefulSet", ("StatefulSet", "web"), None, true),
        ("DaemonSet", ("DaemonSet", "web"), None, true),
        ("Job", ("Job", "web"), None, true),
        ("Deployment", ("ReplicaSet", "web-admin-5d9f"), None, false),
        ("Deployment", ("ReplicaSet", "web-5d9f"), Some(("Rollout", "web")), false),
        ("Deployment", ("StatefulSet", "web"), None, false),
        ("Deployment", ("Job", "web-1"), None, false),
    ] {
        let mut world = with_chart(json!([plain(workload, "web")]), json!({}));
        put_owned(&mut world, "Pod", "pod", owner);
        above.into_iter().for_each(|above| put_owned(&mut world, owner.0, owner.1, above));
        let left = residue_after_removal(&mut world);
        let left: Vec<_> = left.iter().map(|it| &it["kind"]).collect();
        assert_eq!(left, if is_left { vec!["Pod"] } else { vec![] }, "{workload} {owner:?} {above:?}");
    }
}

#[test]
fn a_dependency_stays_until_its_dependents_pods_have_ended() {
    let mut world = with_a_pod(json!({}));
    world.add_plugin("cni", json!({}));
    world.set(Kind::Plugin, "app", json!({ "dependsOn": [{ "plugin": "cni" }] }));
    world.wait(1);
    ["app", "cni"].into_iter().for_each(|name| world.delete(Kind::Plugin, name));
    world.wait(20);
    assert_eq!(world.reason(Kind::Plugin, "app", "UninstallPending"), "Verifying");
    world.assert_installed(&["cni"]);

    world.remove(&pod());
    world.wait(20);
    world.assert_installed(&[]);
    assert!(world.all(Kind::Report).iter().all(|report| report["status"]["verdict"] == "Clean"));
}

#[test]
fn a_terminating_pod_is_awaited_until_a_minute_after_its_grace_period() {
    let mut world = with_a_pod(json!({}));
    let end = world.now + jiff::SignedDuration::from_secs(120);
    world.remote.get_mut(&pod()).unwrap()["metadata"]["deletionTimestamp"] = json!(end);
    world.delete(Kind::Plugin, "app");
    [1, 170].into_iter().for_each(|seconds| world.wait(seconds));
    assert_eq!(world.reason(Kind::Plugin, "app", "UninstallPending"), "Verifying");
    world.wait(15);
    let remedy = world.all(Kind::Report)[0]["status"]["residue"][0]["remedy"].to_string();
    assert!(remedy.contains("bring its node back") && remedy.contains("delete pod/pod --force"), "{remedy}");
}

#[test]
fn pods_that_cannot_be_listed_are_unknown() {
    let mut world = with_a_pod(json!({}));
    world.forbidden.insert("Pod");
    let left = residue_after_removal(&mut world);
    assert_eq!([&left[0]["kind"], &left[0]["name"], &left[0]["state"]], ["Pod", "*", "Unknown"]);
}

#[test]
fn a_destroy_waits_for_no_pod() {
    let mut world = with_a_pod(json!({ "onClusterDestroy": "Uninstall" }));
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(5);
    assert_eq!(world.all(Kind::Report)[0]["status"]["verdict"], "Clean");
}

#[test]
fn a_hook_that_still_runs_is_residue() {
    for (active, left) in [(0, 0), (1, 1)] {
        let job = object("batch/v1", "Job", "addons/backup", json!({ "status": { "active": active } }));
        let mut world = World::with(json!({}), &[("app", json!({ "values": { "hooks": [job] } }))]);
        assert_eq!(residue_after_removal(&mut world).len(), left);
    }
}
