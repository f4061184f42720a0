//! Addons whose Pods run. Such an addon is gone only once its Pods are, and they can keep Flux waiting.

use serde_json::{Value, json};
use unmoor_api::ObjectRef;
use unmoor_controllers::Kind;
use unmoor_ops::{plan, why};

use crate::model::{CLUSTER, World, items, named, object};
use crate::plugin::collateral::{keep, with_chart};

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
    let body = json!({ "metadata": metadata, "status": { "phase": "Running" } });
    world.put(object(api_version(kind), kind, &format!("addons/{name}"), body));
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
    // The release's workload, the Pod's owner, that owner's own owner if it still exists, and the residue.
    for (workload, owner, above, expected) in [
        ("Deployment", ("ReplicaSet", "web-5d9f"), None, &["Pod"][..]),
        ("Deployment", ("ReplicaSet", "web-5d9f"), Some(("Deployment", "web")), &["ReplicaSet", "Pod"]),
        ("CronJob", ("Job", "web-29000000"), None, &["Pod"]),
        ("StatefulSet", ("StatefulSet", "web"), None, &["Pod"]),
        ("DaemonSet", ("DaemonSet", "web"), None, &["Pod"]),
        ("Job", ("Job", "web"), None, &["Pod"]),
        ("Deployment", ("ReplicaSet", "web-admin-5d9f"), None, &[]),
        ("Deployment", ("ReplicaSet", "web-5d9f"), Some(("Rollout", "web")), &[]),
        ("Deployment", ("StatefulSet", "web"), None, &[]),
        ("Deployment", ("Job", "web-1"), None, &[]),
        ("CronJob", ("Job", "web-manual"), None, &[]),
    ] {
        let mut world = with_chart(json!([plain(workload, "web")]), json!({}));
        put_owned(&mut world, "Pod", "pod", owner);
        above.into_iter().for_each(|above| put_owned(&mut world, owner.0, owner.1, above));
        let left = residue_after_removal(&mut world);
        let left: Vec<_> = left.iter().map(|it| &it["kind"]).collect();
        assert_eq!(left, expected, "{workload} {owner:?} {above:?}");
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
    assert_eq!([&left[0]["kind"], &left[0]["name"], &left[0]["state"]], ["Deployment", "web", "Unknown"]);

    world.forbidden.clear();
    world.wait(3600);
    let entry = world.all(Kind::Report)[0]["status"]["residue"][0].clone();
    assert!(entry["state"] == "Present" && entry["remedy"].to_string().contains("delete pod/pod"), "{entry}");
    world.remove(&pod());
    world.wait(3600);
    world.report("app").is_clean();
}

#[test]
fn a_cluster_that_dies_while_a_pod_is_left_gives_no_clean_verdict_later() {
    let mut world = with_a_pod(json!({}));
    world.delete(Kind::Plugin, "app");
    world.wait(10);
    let identity = world.identity.take();
    [60, 301].into_iter().for_each(|seconds| world.wait(seconds));
    world.identity = identity;
    [3600, 3600].into_iter().for_each(|seconds| world.wait(seconds));
    assert_eq!(world.all(Kind::Report)[0]["status"]["verdict"], "Residue");
}

#[test]
fn a_new_pod_of_the_same_name_is_not_the_residue() {
    let mut world = with_a_pod(json!({}));
    assert_eq!(residue_after_removal(&mut world).len(), 1);
    world.remote.get_mut(&pod()).unwrap()["metadata"]["uid"] = json!("of the next install");
    world.wait(3600);
    world.report("app").is_clean();
}

#[test]
fn the_pods_of_a_workload_that_is_kept_are_no_residue() {
    let mut world = with_chart(
        json!([object("apps/v1", "Deployment", "addons/web", json!({ "metadata": keep() }))]),
        json!({}),
    );
    put_owned(&mut world, "Pod", "pod", ("ReplicaSet", "web-5d9f"));
    assert_eq!(residue_after_removal(&mut world), [] as [Value; 0]);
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
    let start = "2030-01-01T00:00:00Z";
    for (kind, status, left) in [
        ("Job", json!({ "startTime": start, "active": 1 }), 1),
        ("Job", json!({ "startTime": start, "failed": 2 }), 1),
        ("Job", json!({ "startTime": start, "conditions": [{ "type": "Failed", "status": "True" }] }), 0),
        ("Pod", json!({ "phase": "Running" }), 1),
        ("Pod", json!({ "phase": "Succeeded" }), 0),
    ] {
        let job = object(api_version(kind), kind, "addons/backup", json!({ "status": status }));
        let mut world = World::with(json!({}), &[("app", json!({ "values": { "hooks": [job] } }))]);
        assert_eq!(residue_after_removal(&mut world).len(), left);
    }
}

/// Flux is in the middle of an install, as it is for minutes when a Pod cannot pull its image.
fn installing(released: Option<Value>) -> World {
    let mut world = World::empty();
    world.flux_runs = false;
    world.add_plugin("app", json!({}));
    world.settle();
    let ready = condition("Ready", "Unknown", "Running 'install' action with timeout of 5m0s");
    let status = json!({ "storageNamespace": "addons", "conditions": ([vec![ready], Vec::from_iter(released)].concat()) });
    world.edit(
        Kind::HelmRelease,
        "app",
        json!({ "metadata": { "finalizers": ["finalizers.fluxcd.io"] }, "status": status }),
    );
    world.settle();
    world
}

fn condition(type_: &str, status: &str, message: &str) -> Value {
    json!({ "type": type_, "status": status, "reason": "Progressing", "message": message, "lastTransitionTime": "2030-01-01T00:00:00Z" })
}

#[test]
fn a_running_install_is_named_with_its_last_failure() {
    let mut world = installing(Some(condition("Released", "False", "timeout waiting for Deployment")));
    let said = |world: &World, type_| world.condition(Kind::Plugin, "app", type_)["message"].to_string();
    assert!(said(&world, "Ready").contains("The last try failed: timeout waiting for Deployment"));
    world.delete(Kind::Plugin, "app");
    world.wait(5);
    assert!(said(&world, "UninstallPending").contains("finish what it had begun (Running 'install'"));
}

#[test]
fn a_plan_expects_a_running_install_to_be_uninstalled() {
    let mut world = installing(None);
    let plan = world.ask(|cx| plan::of_deletion(cx, &[named(Kind::Plugin, "app")], None, false)).unwrap();
    assert_eq!(json!(plan.deletions[0].plugins[0].outcome), "Uninstalled");
}

#[test]
fn the_remedies_for_a_hook_skip_it_also_while_flux_tries_again() {
    let mut world = World::with(json!({}), &[("app", json!({ "values": { "failingHook": true } }))]);
    world.delete(Kind::Plugin, "app");
    world.wait(10);
    // A new request makes the failure an old one, and Flux then hangs in the hook.
    world.flux_runs = false;
    world.annotate(Kind::Plugin, "app", "reconcile.fluxcd.io/requestedAt", "again");
    world.wait(301);
    assert_eq!(world.reason(Kind::Plugin, "app", "UninstallFailed"), "Timeout");
    let explained = world.ask(|cx| why::explain(cx, &named(Kind::Plugin, "app"))).unwrap();
    assert!(explained.finding.remedy.unwrap().command.concat().contains("disableHooks"));

    world.flux_runs = true;
    world.set(Kind::Plugin, "app", json!({ "deletionPolicy": "Retain" }));
    [10, 3600].into_iter().for_each(|seconds| world.wait(seconds));
    let remedy = world.all(Kind::Report)[0]["status"]["residue"][0]["remedy"].to_string();
    assert!(remedy.contains("run: helm uninstall -n addons app --no-hooks"), "{remedy}");
}
