//! Deletions that nobody meant, transient faults, and neighbours that edit what unmoor writes.

use unmoor_api::flux::{REQUESTED_AT, RESET_AT};
use unmoor_controllers::prelude::*;
use unmoor_engine::{Change, Effect, WriteResult};
use unmoor_ops::named::Named;
use unmoor_ops::{approve, delete, plan, why};

use crate::model::{CLUSTER, World, finalizers, is_terminating, key};

/// `kubectl delete --cascade=orphan`, with a garbage collector that the admission policy holds up.
pub fn orphan(world: &mut World, kind: Kind, name: &str) {
    let held = [finalizers(world.at(kind, name)), vec![json!(keys::ORPHAN_FINALIZER)]].concat();
    world.edit(kind, name, json!({ "metadata": { "finalizers": held } }));
    world.delete(kind, name);
    world.reconcile(kind, &key(kind, name));
    let mut held = finalizers(world.at(kind, name));
    held.retain(|it| it != keys::ORPHAN_FINALIZER);
    world.edit(kind, name, json!({ "metadata": { "finalizers": held } }));
}

#[test]
fn orphaning_uninstalls_nothing_even_after_a_plain_deletion() {
    for (kind, name) in [(Kind::Preset, "dns"), (Kind::Plugin, "dns-c0"), (Kind::Cluster, "c0")] {
        for was_deleted in [false, true] {
            let mut world = World::fleet(1, json!({}));
            world.set(Kind::Cluster, "c0", json!({ "deletionPolicy": "Offboard" }));
            let uid = world.at(kind, name)["metadata"]["uid"].clone();
            was_deleted.then(|| world.delete(kind, name));
            orphan(&mut world, kind, name);
            world.check = |world, _| assert!(world.installed.contains("c0/dns"));
            world.wait(3600);
            assert!(
                world.installed.contains("c0/dns") && world.at(kind, name)["metadata"]["uid"] != uid,
                "{kind:?}"
            );
        }
    }
}

#[test]
fn orphaning_a_cluster_uninstalls_nothing_from_the_management_cluster() {
    let mut world = World::dns(json!({ "target": "Management", "serviceAccountName": "installer" }));
    world.when(|it| it.create(Kind::ServiceAccount, "installer", json!({})));
    orphan(&mut world, Kind::Cluster, CLUSTER);
    world.wait(10);
    assert_eq!((&*world.outcome("dns"), world.installed.len()), ("Retained", 1));
}

#[test]
fn an_orphaning_is_not_recorded_on_an_object_that_unmoor_does_not_hold() {
    let mut world = World::dns(json!({}));
    world.hold(Kind::Plugin, "dns", &[keys::ORPHAN_FINALIZER]);
    world.delete(Kind::Plugin, "dns");
    world.settle();
    world.plugin("dns").is_held_by(&[keys::ORPHAN_FINALIZER]).marked(json!({ keys::ORPHAN: null }));
}

#[test]
fn orphaning_a_preset_calls_off_the_uninstalls_that_have_not_begun() {
    let mut world = World::fleet(1, json!({}));
    world.set(Kind::Cluster, "c0", json!({ "suspend": true }));
    world.delete(Kind::Preset, "dns");
    world.wait(1);
    world.wait(60);
    assert!(is_terminating(world.at(Kind::Plugin, "dns-c0")));
    orphan(&mut world, Kind::Preset, "dns");
    world.set(Kind::Cluster, "c0", json!({ "suspend": false }));
    world.wait(10);
    assert_eq!((&*world.outcome("dns-c0"), world.installed.len()), ("Retained", 1));
}

#[test]
fn orphaning_a_cluster_that_is_being_destroyed_is_not_offered_and_names_the_steps_that_it_skips() {
    let mut world = World::dns(json!({}));
    let origin = world.link("cluster-api");
    world.add_policy(json!([{ "name": "secrets", "match": { "kind": "Widget", "name": "a" } }]));
    world.settle();
    world.hold(Kind::Plugin, "dns", &[keys::FINALIZER, "example.org/slow"]);
    world.delete(origin, CLUSTER);
    world.reconcile(Kind::Cluster, &key(Kind::Cluster, CLUSTER));
    let cluster = Named { kind: Kind::Cluster, key: key(Kind::Cluster, CLUSTER) };
    assert!(is_terminating(world.at(Kind::Cluster, CLUSTER)));
    assert!(world.ask(|cx| why::explain(cx, &cluster)).unwrap().way_back.is_none());
    orphan(&mut world, Kind::Cluster, CLUSTER);
    world.wait(3600);
    assert!(json!(world.all(Kind::Report)).to_string().contains("while it was being destroyed"));
}

#[test]
fn removals_that_others_hold_up_count_towards_the_allowance() {
    let mut world = World::fleet(3, json!({ "removal": { "maxUnapproved": 2 } }));
    for cluster in ["c0", "c1"] {
        world.add_plugin(
            &format!("app-{cluster}"),
            json!({ "clusterName": cluster, "dependsOn": [{ "preset": "dns" }] }),
        );
    }
    world.settle();
    world.delete(Kind::Preset, "dns");
    world.wait(1);
    world.wait(3600);
    assert_eq!(world.installed.len(), 5);
}

#[test]
fn a_deleted_preset_names_the_plugin_that_does_not_decode() {
    let mut world = World::fleet(1, json!({}));
    world.set(Kind::Plugin, "dns-c0", json!({ "interval": 7 }));
    world.delete(Kind::Preset, "dns");
    world.wait(3600);
    let message = world.condition(Kind::Preset, "dns", "UninstallFailed")["message"].to_string();
    assert!(message.contains("Plugin dns-c0 or its WorkloadCluster does not decode"), "{message}");
}

#[test]
fn an_orphaning_that_only_the_watch_showed_counts() {
    let mut world = World::dns(json!({}));
    let uid = world.at(Kind::Plugin, "dns")["metadata"]["uid"].as_str().unwrap().to_owned();
    std::sync::Arc::make_mut(&mut world.history.orphaned).insert(uid);
    world.delete(Kind::Plugin, "dns");
    world.wait(10);
    assert_eq!((&*world.outcome("dns"), world.installed.len()), ("Retained", 1));
}

#[test]
fn a_deleted_preset_settles_and_spends_the_allowance_unless_the_command_deleted_it() {
    for (clusters, is_by_command, at_once, later) in [(2, false, 2, 0), (3, false, 3, 3), (3, true, 0, 0)] {
        let mut world = World::fleet(clusters, json!({ "removal": { "maxUnapproved": 2 } }));
        let preset = [Named { kind: Kind::Preset, key: key(Kind::Preset, "dns") }];
        let plan = world.ask(|cx| plan::of_deletion(cx, &preset, None, false)).unwrap();
        match is_by_command {
            true => world.ask(|cx| delete::start(cx, &plan.deletions, None)).unwrap(),
            false => world.delete(Kind::Preset, "dns"),
        }
        world.wait(59);
        assert_eq!(world.installed.len(), at_once);
        world.wait(7200);
        assert_eq!((world.installed.len(), world.get(Kind::Preset, "dns").is_some()), (later, later > 0));
        if later > 0 {
            assert_eq!(world.reason(Kind::Preset, "dns", "UninstallFailed"), "RemovalHeld");
            let held = world.ask(|cx| approve::held(cx, &preset[0])).unwrap();
            world.ask(|cx| approve::grant(cx, &preset[0], &held)).unwrap();
            world.settle();
            assert!(world.installed.is_empty());
        }
    }
}

#[test]
fn a_stale_cache_spends_no_allowance() {
    let mut world = World::fleet(1, json!({}));
    world.label("c0", "test");
    world.settle();
    world.stale.insert(Kind::Cluster, world.all(Kind::Cluster));
    world.label("c0", "prod");
    world.now += SignedDuration::from_secs(60);
    world.check = |_, write| {
        assert!(
            !matches!(write.change(), Change::Status(_, status) if status["removal"]["unapproved"].is_array())
        )
    };
    world.reconcile(Kind::Preset, &key(Kind::Preset, "dns"));
    assert_eq!(world.at(Kind::Preset, "dns")["status"]["removal"], Value::Null);
}

#[test]
fn a_lost_match_stays_while_others_depend_on_it_and_needs_no_approval_once_they_go() {
    let mut world = World::fleet(1, json!({}));
    world.add_plugin("app", json!({ "clusterName": "c0", "dependsOn": [{ "preset": "dns" }] }));
    world.settle();
    for mends in [true, false] {
        world.label("c0", "test");
        world.wait(3600);
        assert_eq!(world.reason(Kind::Preset, "dns", "Ready"), "RemovalHeld");
        assert!(!is_terminating(world.at(Kind::Plugin, "dns-c0")));
        assert_eq!(world.at(Kind::Preset, "dns")["status"]["removal"]["unapproved"], Value::Null);
        if mends {
            world.label("c0", "prod")
        } else {
            world.delete(Kind::Plugin, "app")
        }
        world.settle();
        assert_eq!(
            (world.reason(Kind::Preset, "dns", "Ready"), world.installed.len()),
            ("Installed", if mends { 2 } else { 0 })
        );
    }
}

#[test]
fn a_release_that_flux_has_given_up_on_is_tried_again_ever_more_slowly() {
    let mut world = World::dns(json!({ "values": { "broken": true } }));
    let (began, mut tries) = (world.now, Vec::new());
    for _ in 0..9 {
        let release = world.at(Kind::HelmRelease, "dns");
        let mut conditions = release["status"]["conditions"].as_array().unwrap().clone();
        let stalled = json!({ "type": "Stalled", "status": "True", "reason": "RetriesExceeded", "message": "", "lastTransitionTime": world.now });
        conditions.push(stalled);
        world.edit(Kind::HelmRelease, "dns", json!({ "status": { "conditions": conditions } }));
        world.now = world.reconcile(Kind::Plugin, &key(Kind::Plugin, "dns")).until.unwrap();
        world.settle();
        let annotations = &world.at(Kind::HelmRelease, "dns")["metadata"]["annotations"];
        assert_eq!([&annotations[REQUESTED_AT], &annotations[RESET_AT]], [&json!(world.now); 2]);
        tries.push(world.now.duration_since(began).as_secs());
    }
    assert_eq!(tries, [10, 30, 70, 150, 310, 630, 1270, 2170, 3070]);
}

#[test]
fn what_admission_adds_or_overrides_stays_and_the_uninstall_starts() {
    let mut world = World::dns(json!({ "interval": "1m" }));
    // A mutating policy acts within each write, so the generation moves on only once.
    let admit = |world: &mut World| {
        for _ in 0..10 {
            let mut pending = None;
            world.reconcile_with(Kind::Plugin, &key(Kind::Plugin, "dns"), |step, driver| match step {
                Effect::Write(writes)
                    if writes[0].kind() == Kind::HelmRelease
                        && matches!(writes[0].change(), Change::Set(..)) =>
                {
                    pending = Some(writes[0].clone());
                    driver.wrote(&writes[0], WriteResult::Failed("it is played by the test".into()));
                    true
                }
                _ => false,
            });
            let Some(write) = pending else { return };
            let mut release = world.after(&write);
            crate::model::merge(
                &mut release["spec"],
                json!({ "timeout": "9m", "interval": "5m", "uninstall": { "timeout": "9m" } }),
            );
            world.edit(Kind::HelmRelease, "dns", release);
            world.run_flux();
        }
        panic!("the HelmRelease is written again and again");
    };
    world.set(Kind::Plugin, "dns", json!({ "values": { "a": 1 } }));
    admit(&mut world);
    assert_eq!(world.reason(Kind::Plugin, "dns", "Ready"), "Installed");
    world.set(Kind::Plugin, "dns", json!({ "uninstall": { "timeout": "1m" } }));
    world.delete(Kind::Plugin, "dns");
    admit(&mut world);
    world.settle();
    assert_eq!(world.outcome("dns"), "Uninstalled");
}

#[test]
fn a_field_that_flux_lacks_is_named_and_nothing_is_written() {
    let mut world = World::empty();
    let crd = |fields: Value| {
        let schema = json!({ "openAPIV3Schema": { "properties": { "spec": { "properties": fields } } } });
        json!({ "kind": "CustomResourceDefinition", "spec": { "versions": [{ "name": "v2", "served": true, "schema": schema }] } })
    };
    world.create(Kind::Other, "/helmreleases.helm.toolkit.fluxcd.io", crd(json!({})));
    world.add_plugin("dns", json!({ "postRenderStrategy": "nohooks", "maxHistory": 3 }));
    world.settle();
    assert_eq!(
        (world.reason(Kind::Plugin, "dns", "Ready"), world.all(Kind::HelmRelease).len()),
        ("UnsupportedField", 0)
    );
    world.create(
        Kind::Other,
        "/helmreleases.helm.toolkit.fluxcd.io",
        crd(json!({ "postRenderStrategy": {} })),
    );
    world.settle();
    let spec = &world.at(Kind::HelmRelease, "dns")["spec"];
    assert_eq!(json!([spec["postRenderStrategy"], spec["maxHistory"]]), json!(["nohooks", 3]));
}

#[test]
fn flux_never_uninstalls_to_retry_unless_collateral_may_be_lost() {
    for (on_collateral, retries) in [("Hold", Value::Null), ("Delete", json!(3))] {
        let spec = json!({ "onCollateral": on_collateral, "install": { "remediation": { "retries": 3 } } });
        let world = World::with(json!({}), &[("dns", spec)]);
        assert_eq!(world.at(Kind::HelmRelease, "dns")["spec"]["install"]["remediation"]["retries"], retries);
    }
}

#[test]
fn a_plan_that_has_come_to_sweep_more_is_not_the_one_that_was_shown() {
    let mut world = World::with(json!({ "deletionPolicy": "Destroy" }), &[]);
    world.add_policy(json!([{ "name": "data", "match": { "kind": "Widget", "selector": { "matchLabels": { "of": "edge" } } } }]));
    let widget = json!({ "metadata": { "labels": { "of": "edge" } } });
    world.create(Kind::Other, "first", widget.clone());
    let cluster = [Named { kind: Kind::Cluster, key: key(Kind::Cluster, CLUSTER) }];
    let plan = |world: &mut World| world.ask(|cx| plan::of_deletion(cx, &cluster, None, false)).unwrap();
    let shown = plan(&mut world);
    assert_eq!(shown.deletions[0].swept, ["Widget/first"]);
    assert!(plan(&mut world).is_within(&shown));
    world.create(Kind::Other, "second", widget);
    assert!(!plan(&mut world).is_within(&shown));
}
