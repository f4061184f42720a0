//! What a report says after an uninstall or a purge: what went, what is left, and what stays by design.

use serde_json::{Value, json};
use unmoor_controllers::{DeletionHistory, Kind, Object};
use unmoor_ops::named::Named;
use unmoor_ops::plan;

use crate::model::{CLUSTER, Setup, World, items, key, object, widget, widget_crd};
use crate::plugin::collateral::{approve, held, keep, map, namespace, with_chart};

fn report(world: &World) -> Value {
    world.all(Kind::Report).remove(0)["status"].clone()
}

fn titles(list: &Value) -> Vec<String> {
    let mut titles: Vec<String> =
        items(list).iter().map(|it| format!("{} {}", it["kind"], it["name"]).replace('"', "")).collect();
    titles.sort();
    titles
}

/// Deletes the Plugin `app`, and lets every timeout expire.
fn removed(world: &mut World) -> Value {
    world.delete(Kind::Plugin, "app");
    [11, 301, 301].into_iter().for_each(|seconds| world.wait(seconds));
    report(world)
}

fn service() -> Value {
    object("v1", "Service", "addons/api", json!({}))
}

fn webhook(name: &str, services: &[&str]) -> Value {
    let one = |service| json!({ "clientConfig": { "service": { "namespace": "addons", "name": service } }, "rules": [{ "resources": ["pods"] }] });
    object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        name,
        json!({ "webhooks": services.iter().map(one).collect::<Value>() }),
    )
}

/// A Helm release with an object of each role, and a user's Widget.
fn leaving_much(policy: &str) -> World {
    let set = object(
        "apps/v1",
        "StatefulSet",
        "addons/db",
        json!({ "spec": { "volumeClaimTemplates": [{ "metadata": { "name": "data" } }] } }),
    );
    let values = json!({
        "makesNamespace": true, "crds": [widget_crd(), map("shop/stray", json!({}))], "hooks": [map("addons/hook", json!({}))],
        "manifest": [map("addons/precious", keep()), set, service()],
    });
    let mut world = World::with(json!({}), &[("app", json!({ "deletionPolicy": policy, "values": values }))]);
    for name in ["addons/data-db-0", "shop/data-db-0"] {
        let made = json!({ "manager": "kube-controller-manager", "fieldsV1": { "f:spec": { "f:accessModes": {} } } });
        world.put(object(
            "v1",
            "PersistentVolumeClaim",
            name,
            json!({ "metadata": { "managedFields": [made] } }),
        ));
    }
    world.put(map("shop/stray", json!({})));
    world.put(widget("shop/theirs", json!({})));
    world
}

#[test]
fn what_stays_by_design_is_listed_and_leaves_the_verdict_clean() {
    let report = removed(&mut leaving_much("Uninstall"));
    assert_eq!(report["verdict"], "Clean");
    assert_eq!(
        titles(&report["kept"]),
        [
            "ConfigMap hook",
            "ConfigMap precious",
            "CustomResourceDefinition widgets.example.org",
            "Namespace addons",
            "PersistentVolumeClaim data-db-0"
        ]
    );
    assert!(items(&report["kept"]).iter().any(|it| it["role"] == "CrdsDirectory" && it["count"] == 1));
    let entry = &report["plugins"][0];
    assert_eq!(
        [&entry["release"], &entry["chart"], &entry["chartVersion"]],
        ["addons/app", "addon", "1.0.0"]
    );
    assert_eq!(
        items(&entry["removed"]).iter().map(|it| &it["kind"]).collect::<Vec<_>>(),
        ["ConfigMap", "Service", "StatefulSet"]
    );
}

#[test]
fn a_purge_leaves_the_cluster_as_it_was_under_the_same_guard() {
    let mut world = leaving_much("Purge");
    world.put(webhook("dangling", &["api"]));
    world.delete(Kind::Plugin, "app");
    world.wait(1);
    assert_eq!(held(&world, "app"), ["Crd Widget 1"]);
    approve(&mut world, Kind::Plugin, "app");
    let report = removed(&mut world);
    assert_eq!(
        (&report["verdict"], &report["kept"], &report["plugins"][0]["purged"]),
        (&json!("Clean"), &Value::Null, &json!(true))
    );
    let left: Vec<String> = world.remote.keys().map(ToString::to_string).collect();
    assert_eq!(left, ["ConfigMap shop/stray", "PersistentVolumeClaim shop/data-db-0"]);
}

#[test]
fn a_purge_leaves_what_was_there_before_or_is_anothers_too() {
    let values = json!({ "makesNamespace": true, "crds": [widget_crd()] });
    for (is_older, other, reason) in [(true, None, "before"), (false, Some(values.clone()), "Plugin other")] {
        let mut world = World::empty();
        [namespace("addons"), widget_crd()].into_iter().filter(|_| is_older).for_each(|it| world.put(it));
        world.wait(5);
        world.add_plugin("app", json!({ "deletionPolicy": "Purge", "values": values }));
        world.settle();
        other.into_iter().for_each(|values| world.add_plugin("other", json!({ "values": values })));
        world.settle();
        let report = removed(&mut world);
        assert_eq!((&report["verdict"], world.remote.len()), (&json!("Clean"), 2));
        assert!(
            !items(&report["kept"]).is_empty()
                && items(&report["kept"]).iter().all(|it| it["reason"].as_str().unwrap().contains(reason))
        );
    }
}

#[test]
fn plugins_that_share_a_namespace_purge_it_together_without_asking() {
    let spec = |name: &str| json!({ "deletionPolicy": "Purge", "values": { "makesNamespace": true, "manifest": [map(&format!("addons/of-{name}"), json!({}))] } });
    let mut world =
        World::with(json!({ "deletionPolicy": "Offboard" }), &["a", "b", "c"].map(|name| (name, spec(name))));
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(2);
    assert_eq!(
        (&report(&world)["verdict"], world.remote.len(), world.count_events("WouldDestroyData")),
        (&json!("Clean"), 0, 0)
    );
}

#[test]
fn what_only_an_earlier_revision_had_is_residue_and_is_purged() {
    for (policy, residue) in [("Uninstall", &["ConfigMap b"][..]), ("Purge", &[])] {
        let mut world = with_chart(
            json!([map("shop/a", json!({})), map("shop/b", json!({}))]),
            json!({ "deletionPolicy": policy }),
        );
        world.set(
            Kind::Plugin,
            "app",
            json!({ "values": { "broken": true, "manifest": [map("shop/a", json!({}))] } }),
        );
        world.settle();
        assert_eq!(
            (titles(&removed(&mut world)["residue"]), world.remote.len()),
            (residue.iter().map(|it| (*it).to_owned()).collect(), residue.len())
        );
    }
}

#[test]
fn what_a_failed_revision_made_is_remembered_past_helms_history() {
    let mut world = with_chart(json!([]), json!({}));
    for manifest in [json!([map("shop/b", json!({}))]), json!([])] {
        world.set(Kind::Plugin, "app", json!({ "values": { "broken": true, "manifest": manifest } }));
        world.settle();
    }
    world.records.get_mut("app").unwrap().drain(..2);
    assert_eq!(titles(&removed(&mut world)["residue"]), ["ConfigMap b"]);
}

#[test]
fn a_crd_that_is_stuck_terminating_is_named_with_its_object_and_finalizer() {
    let mut world = with_chart(json!([widget_crd()]), json!({ "onCollateral": "Delete" }));
    world.put(widget("shop/stuck", json!({ "metadata": { "finalizers": ["example.org/nobody"] } })));
    let report = removed(&mut world);
    assert_eq!(titles(&report["residue"]), ["CustomResourceDefinition widgets.example.org", "Widget stuck"]);
    assert_eq!(report["residue"][0]["heldBy"], json!(["example.org/nobody"]));
}

#[test]
fn a_webhook_whose_service_went_is_residue_until_that_is_mended() {
    let mut world = with_chart(json!([service()]), json!({}));
    [webhook("dangling", &["api"]), webhook("mixed", &["other", "api"]), webhook("theirs", &["other"])]
        .into_iter()
        .for_each(|it| world.put(it));
    let residue = removed(&mut world)["residue"].clone();
    assert_eq!(
        titles(&residue),
        ["ValidatingWebhookConfiguration dangling", "ValidatingWebhookConfiguration mixed"]
    );
    assert!(residue[0]["reason"].as_str().unwrap().ends_with("writes to pods fail"));
    assert_eq!([0, 1].map(|it| residue[it]["remedy"].as_str().unwrap().contains("delete")), [true, false]);
    world.put(service());
    world.wait(1);
    assert_eq!(report(&world)["verdict"], "Clean");
}

#[test]
fn a_purge_leaves_a_webhook_whose_service_someone_else_has_made_again() {
    let mut world = with_chart(json!([service()]), json!({ "deletionPolicy": "Purge" }));
    world.set(Kind::Plugin, "app", json!({ "values": { "manifest": [] } }));
    world.settle();
    [service(), webhook("theirs", &["api"])].into_iter().for_each(|it| world.put(it));
    assert_eq!((&removed(&mut world)["verdict"], world.remote.len()), (&json!("Clean"), 2));
}

#[test]
fn a_purge_that_is_refused_or_held_settles() {
    for is_held in [false, true] {
        let mut world = leaving_much("Purge");
        world.remote.retain(|it, _| it.kind != "Widget");
        let mut dangling = webhook("dangling", &["api"]);
        dangling["refuses"] = json!(true);
        world.put(dangling);
        world.put(object("v1", "ConfigMap", "addons/precious", json!({ "refuses": true })));
        world.delete(Kind::Plugin, "app");
        world.round();
        is_held.then(|| world.put(widget("shop/late", json!({}))));
        world.wait(2);
        let writes = world.writes;
        world.wait(1);
        assert_eq!((world.writes, held(&world, "app").len()), (writes, usize::from(is_held)));
    }
}

/// A purge that has been held over a Widget for an hour.
fn held_purge() -> World {
    let mut world = leaving_much("Purge");
    world.remote.retain(|it, _| it.kind != "Widget");
    world.delete(Kind::Plugin, "app");
    world.round();
    world.put(widget("shop/late", json!({ "metadata": { "finalizers": ["example.org/operator"] } })));
    world.wait(3600);
    world
}

#[test]
fn an_approved_purge_outlasts_a_failed_read() {
    for fails_first in [true, false] {
        let mut world = held_purge();
        approve(&mut world, Kind::Plugin, "app");
        if !fails_first {
            world.settle();
        }
        world.identity = None;
        world.later(10).plugin("app").status(json!({ "uninstall": { "approved": [{ "kind": "Widget" }] } }));
    }
}

#[test]
fn a_failed_read_after_a_long_hold_does_not_end_a_purge() {
    let failures: [Setup; 3] = [
        |world| world.identity = None,
        |world| world.forbidden = ["Secret"].into(),
        |world| world.when(|world| world.forbidden = ["Widget"].into()).identity = None,
    ];
    for fail in failures {
        let mut world = held_purge();
        world.when(fail).later(10);
        world.when(|world| (world.identity, world.forbidden) = (Some("first"), [].into())).later(10);
        assert_eq!(held(&world, "app"), ["Crd Widget 1"]);

        // A cluster that stays unreadable still ends the check.
        world.when(fail).later(300);
        assert_eq!(world.outcome("app"), "Unverified");
    }
}

#[test]
fn a_check_that_is_given_up_never_turns_clean_over_what_it_did_not_look_for() {
    let mut world = with_chart(
        json!([service(), map("shop/slow", json!({ "finalizers": ["example.org/slow"] }))]),
        json!({}),
    );
    world.delete(Kind::Plugin, "app");
    world.settle();
    world.set(Kind::Plugin, "app", json!({ "deletionPolicy": "Retain" }));
    world.remote.clear();
    world.wait(1);
    assert_eq!(report(&world)["verdict"], "Unknown");
}

#[test]
fn an_error_at_the_end_of_an_uninstall_is_blamed_on_a_hook_if_it_may_be_a_hooks() {
    let hook = object("batch/v1", "Job", "addons/tidy", json!({ "event": "post-delete" }));
    for (hooks, errors, outcome) in [
        (json!([hook]), "1 error(s): context deadline exceeded", "Incomplete"),
        (json!([hook]), "2 error(s): resource Pod/addons/a still exists; job failed", "Incomplete"),
        (json!([]), "1 error(s): context deadline exceeded", "Uninstalled"),
        (json!([]), "1 error(s): warning: Hook post-delete tidy.yaml failed", "Incomplete"),
        (json!([]), "1 error(s): resource Job/addons/tidy not ready", "Incomplete"),
    ] {
        let mut world = World::dns(json!({ "values": { "hooks": hooks } }));
        world.delete(Kind::Plugin, "dns");
        world.round();
        world.see_deletion(Some(&format!("uninstallation completed with {errors}")), false, true);
        world.settle();
        assert_eq!(world.outcome("dns"), outcome, "{hooks} {errors}");
    }
}

#[test]
fn a_post_delete_hook_counts_as_run_only_if_flux_was_seen_to_say_so() {
    let failed =
        "Helm uninstall failed: uninstallation completed with 1 error(s): resource Job/addons/tidy not ready";
    let timed_out =
        "Helm uninstall failed: uninstallation completed with 1 error(s): resource Pod/addons/a still exists";
    let held = "uninstallation completed with 1 error(s): CustomResourceDefinition/a termination timeout";
    for (shown, outcome) in [
        (Some(("UninstallFailed", held)), "Uninstalled"),
        (Some(("UninstallSucceeded", "Helm uninstall succeeded")), "Uninstalled"),
        (Some(("UninstallSucceeded", "Release was not found")), "Unverified"),
        (Some(("UninstallFailed", failed)), "Incomplete"),
        (Some(("UninstallFailed", timed_out)), "Uninstalled"),
        (None, "Unverified"),
    ] {
        let hook = object("batch/v1", "Job", "addons/tidy", json!({ "event": "post-delete" }));
        let mut world = World::with(json!({}), &[("app", json!({ "values": { "hooks": [hook] } }))]);
        world.delete(Kind::Plugin, "app");
        world.round();
        let state = |failures: i32, (reason, message): (&str, &str)| {
            let released = json!({ "type": "Released", "status": "False", "reason": reason, "message": message, "lastTransitionTime": "2030-01-01T00:00:00Z" });
            Object::decode(
                Kind::HelmRelease,
                json!({ "metadata": { "name": "app" }, "status": { "failures": failures, "conditions": [released] } }),
            )
        };
        let history = shown
            .and_then(|shown| DeletionHistory::after(None, Some(&state(0, shown)), &state(1, shown), true));
        world.history.deletions.extend(history.map(|history| ("app".to_owned(), history)));
        world.settle();
        assert_eq!(world.outcome("app"), outcome, "{shown:?}");
    }
}

#[test]
fn a_record_that_does_not_decode_is_unknown_and_none_of_it_is_repeated() {
    let mut world = World::with(json!({}), &[("app", json!({}))]);
    world.records.insert("app".into(), vec![json!({ "garbled": true, "password": "hunter3" })]);
    world.delete(Kind::Plugin, "app");
    world.wait(11);
    assert_eq!(held(&world, "app"), ["Unreadable"]);
    let status = world.at(Kind::Plugin, "app").to_string();
    approve(&mut world, Kind::Plugin, "app");
    let report = removed(&mut world);
    assert_eq!(report["verdict"], "Unknown");
    assert!(!format!("{status}{report}{:?}", world.published).contains("hunter3"));
}

#[test]
fn a_plugin_without_its_status_asks_the_cluster() {
    for (is_installed, identity, outcome) in [
        (true, Some("first"), "Incomplete"),
        (false, Some("first"), "NeverInstalled"),
        (true, None, "Unverified"),
    ] {
        let mut world = World::with(json!({}), &[("app", json!({ "suspend": true }))]);
        world.installed.extend(is_installed.then(|| "app".to_owned()));
        world.identity = identity;
        assert_eq!(removed(&mut world)["plugins"][0]["outcome"], outcome);
    }
}

#[test]
fn residue_is_dropped_once_a_plugin_owns_the_release_again() {
    let mut world = World::with(json!({}), &[("app", json!({ "values": { "failingHook": true } }))]);
    world.delete(Kind::Plugin, "app");
    world.settle();
    world.set(Kind::Plugin, "app", json!({ "deletionPolicy": "Retain" }));
    world.wait(2);
    assert_eq!(report(&world)["verdict"], "Residue");
    world.add_plugin("app", json!({ "takeOver": true }));
    world.settle();
    assert_eq!(report(&world)["verdict"], "Clean");
}

#[test]
fn a_check_does_not_read_again_what_it_has_seen_gone() {
    let slow = map("shop/slow", json!({ "finalizers": ["example.org/slow"] }));
    let mut world =
        with_chart(json!([slow, object("v1", "ServiceAccount", "shop/quick", json!({}))]), json!({}));
    world.delete(Kind::Plugin, "app");
    world.settle();
    world.forbidden.insert("ServiceAccount");
    world.remote.clear();
    world.wait(1);
    assert_eq!(world.outcome("app"), "Uninstalled");
}

#[test]
fn a_role_that_kubernetes_makes_again_is_deleted_again_and_a_persons_is_not() {
    let made_by = |manager| json!({ "managedFields": [{ "manager": manager }] });
    for (metadata, outcome) in [
        (made_by("clusterrole-aggregation-controller"), "Uninstalled"),
        // It had no rules left to aggregate.
        (json!({}), "Uninstalled"),
        (made_by("kubectl-create"), "Incomplete"),
        (json!({ "labels": { "team": "a" } }), "Incomplete"),
        (json!({ "annotations": { "team": "a" } }), "Incomplete"),
    ] {
        let role = |metadata| {
            object("rbac.authorization.k8s.io/v1", "ClusterRole", "all", json!({ "metadata": metadata }))
        };
        let mut world = with_chart(json!([role(json!({}))]), json!({}));
        world.delete(Kind::Plugin, "app");
        world.round();
        world.put(role(metadata));
        assert_eq!(removed(&mut world)["plugins"][0]["outcome"], outcome);
    }
}

#[test]
fn a_purge_asks_before_it_takes_a_claim_that_only_has_the_name() {
    let mut world = leaving_much("Purge");
    let bound =
        json!({ "manager": "kube-controller-manager", "fieldsV1": { "f:spec": { "f:volumeName": {} } } });
    let metadata = json!({ "metadata": { "managedFields": [bound] } });
    world.put(object("v1", "PersistentVolumeClaim", "addons/data-db-2026", metadata));
    world.delete(Kind::Plugin, "app");
    world.wait(1);
    assert_eq!(held(&world, "app"), ["Crd Widget 1", "Namespace PersistentVolumeClaim 1"]);
}

#[test]
fn a_live_plan_says_what_the_removal_then_does_and_changes_nothing() {
    for policy in ["Uninstall", "Purge"] {
        let mut world = leaving_much(policy);
        world.put(webhook("dangling", &["api"]));
        let (before, named) = (world.revision, [Named { kind: Kind::Plugin, key: key(Kind::Plugin, "app") }]);
        let [offline, live] = [false, true].map(|live| {
            json!(world.ask(|cx| plan::of_deletion(cx, &named, None, live)).unwrap())["deletions"][0].clone()
        });
        assert_eq!(world.revision, before);
        let at_stake = if policy == "Purge" { "goes" } else { "stays" };
        let mut named =
            vec!["PersistentVolumeClaim addons/data-db-*", "CustomResourceDefinition widgets.example.org"];
        named.extend((policy == "Purge").then_some("ConfigMap addons/precious"));
        named.push("Namespace addons");
        assert_eq!(offline["plugins"][0][at_stake], json!(named));
        assert_eq!(live["verdict"], if policy == "Purge" { "Blocked" } else { "Residue" });

        world.set(Kind::Plugin, "app", json!({ "onCollateral": "Delete" }));
        let report = removed(&mut world);
        assert_eq!(titles(&live["plugins"][0]["kept"]), titles(&report["kept"]));
        assert_eq!(titles(&live["residue"]), titles(&report["residue"]));
        assert_eq!(items(&live["plugins"][0]["collateral"]), items(&report["plugins"][0]["approved"]));
    }
}

#[test]
fn a_report_counts_what_it_has_no_room_to_name() {
    let manifest: Value = (0..600).map(|number| map(&format!("shop/{number}"), keep())).collect();
    let kept = removed(&mut with_chart(manifest, json!({})))["kept"].clone();
    assert_eq!(
        (items(&kept).len(), &kept[500]["name"], &kept[500]["count"]),
        (501, &json!("*"), &json!(100))
    );
}
