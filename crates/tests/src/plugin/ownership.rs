//! Which Plugin owns a Helm release that several want, how it is handed over, and what a teardown does with it.

use jiff::SignedDuration;
use serde_json::json;
use unmoor_api::keys;
use unmoor_controllers::{DeletionHistory, Kind};

use crate::model::{CLUSTER, World, key};

fn contested(cluster: serde_json::Value) -> World {
    let mut world = World::with(cluster, &[("dns", json!({}))]);
    world.add_plugin("next", json!({ "releaseName": "dns" }));
    world.settle();
    world
}

#[test]
fn two_plugins_that_go_together_uninstall_their_release() {
    let mut world = contested(json!({}));
    ["dns", "next"].iter().for_each(|name| world.delete(Kind::Plugin, name));
    world.wait(2);
    assert_eq!([world.outcome("dns"), world.outcome("next")], ["Uninstalled", "NeverInstalled"]);
}

#[test]
fn the_older_of_two_new_plugins_gets_the_release_unless_it_is_deleted() {
    for (is_deleted, reason) in [(false, "Conflict"), (true, "Progressing")] {
        let mut world = World::empty();
        world.add_plugin("old", json!({ "releaseName": "dns" }));
        world.hold(Kind::Plugin, "old", &["example.org/backup"]);
        world.now += SignedDuration::from_secs(1);
        world.add_plugin("new", json!({ "releaseName": "dns" }));
        is_deleted.then(|| world.delete(Kind::Plugin, "old"));
        world.reconcile(Kind::Plugin, &key(Kind::Plugin, "new"));
        assert_eq!(world.reason(Kind::Plugin, "new", "Ready"), reason);
    }
}

#[test]
fn an_offboard_hands_a_release_to_a_next_owner_that_cannot_be_deleted() {
    let mut world = contested(json!({ "deletionPolicy": "Offboard" }));
    world.annotate(Kind::Plugin, "next", "unmoor.dev/protect", "true");
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(2);
    assert_eq!((&*world.outcome("dns"), world.installed.len()), ("HandedOver", 1));
}

#[test]
fn an_offboard_leaves_what_was_moved_orphaned_or_deleted_under_another_cluster() {
    type Happening = fn(&mut World);
    let happenings: [Happening; 3] = [
        |w| w.annotate(Kind::Plugin, "dns", keys::DELETE_FOR_MOVE, ""),
        |w| {
            w.annotate(Kind::Plugin, "dns", keys::ORPHAN, "true");
            w.delete(Kind::Plugin, "dns")
        },
        |w| {
            w.delete(Kind::Plugin, "dns");
            w.now += SignedDuration::from_secs(1);
            w.register(CLUSTER, json!({ "metadata": { "finalizers": [keys::FINALIZER] }, "spec": { "deletionPolicy": "Offboard" } }))
        },
    ];
    for happening in happenings {
        let mut world = World::with(json!({ "deletionPolicy": "Offboard" }), &[("dns", json!({}))]);
        happening(&mut world);
        world.delete(Kind::Cluster, CLUSTER);
        world.settle();
        assert_eq!((&*world.outcome("dns"), world.installed.len()), ("Retained", 1));
    }
}

#[test]
fn a_retained_plugin_whose_helm_release_went_unseen_is_clean_only_if_flux_had_installed_nothing() {
    for (flux_runs, outcome) in [(false, "Retained"), (true, "Unverified")] {
        let mut world = World::empty();
        world.flux_runs = flux_runs;
        world.add_plugin("dns", json!({ "deletionPolicy": "Retain" }));
        world.settle();
        world.vanish(Kind::HelmRelease);
        world.delete(Kind::Plugin, "dns");
        world.settle();
        assert_eq!(world.outcome("dns"), outcome);
    }
}

#[test]
fn a_release_counts_as_never_installed_only_if_helm_has_made_none() {
    for (trace, outcome) in [
        (json!({ "storageNamespace": "addons" }), "NeverInstalled"),
        (json!({ "history": [{ "version": 1 }] }), "Unverified"),
    ] {
        let mut world = World::empty();
        world.flux_runs = false;
        world.add_plugin("dns", json!({}));
        world.settle();
        world.edit(Kind::HelmRelease, "dns", json!({ "status": trace }));
        world.delete(Kind::Plugin, "dns");
        world.wait(300);
        assert_eq!(world.outcome("dns"), outcome);
    }
    let mut world = World::dns(json!({}));
    world.edit(Kind::HelmRelease, "dns", json!({ "status": null }));
    world.delete(Kind::Plugin, "dns");
    world.reconcile(Kind::Plugin, &key(Kind::Plugin, "dns"));
    assert_eq!(world.at(Kind::Plugin, "dns")["status"]["uninstall"].get("neverAttempted"), None);
}

#[test]
fn a_status_that_flux_clears_as_it_uninstalls_does_not_prove_that_nothing_was_installed() {
    let mut world = World::empty();
    world.flux_runs = false;
    world.when(|it| it.add_plugin("dns", json!({})));
    world.edit(Kind::HelmRelease, "dns", json!({ "status": { "storageNamespace": "addons" } }));
    world.hold(Kind::HelmRelease, "dns", &["example.org/backup"]);
    [Kind::HelmRelease, Kind::Plugin].into_iter().for_each(|kind| world.delete(kind, "dns"));
    world.when(|it| it.edit(Kind::HelmRelease, "dns", json!({ "status": { "storageNamespace": null } })));
    world.hold(Kind::HelmRelease, "dns", &[]);
    world.wait(300);
    assert_eq!(world.outcome("dns"), "Unverified");
}

#[test]
fn an_uninstall_that_goes_well_needs_no_second_probe() {
    let mut world = World::dns(json!({}));
    world.flux_runs = false;
    world.delete(Kind::Plugin, "dns");
    world.settle();
    let probes = |world: &mut World| {
        world.contacts = 0;
        world.reconcile(Kind::Plugin, &key(Kind::Plugin, "dns"));
        world.contacts
    };
    assert_eq!(probes(&mut world), 0);
    world.set(Kind::Plugin, "dns", json!({ "uninstall": { "disableHooks": true } }));
    assert!(probes(&mut world) > 0);
}

#[test]
fn an_uninstall_on_the_management_cluster_has_its_time_after_a_drain() {
    let local = json!({ "target": "Management", "serviceAccountName": "installer", "values": { "failingHook": true } });
    let cluster = json!({ "deletionPolicy": "Destroy", "teardownTimeout": "100s", "drain": ["Volumes"] });
    let mut world = World::with(cluster, &[("local", local)]);
    world.create(Kind::ServiceAccount, "installer", json!({}));
    world.add_policy(json!([{ "name": "a", "match": { "kind": "Widget", "name": "a" } }]));
    world.create(Kind::Other, "a", json!({}));
    world.hold(Kind::HelmRelease, "local", &[unmoor_api::flux::FINALIZER, "example.org/backup"]);
    world.delete(Kind::Cluster, CLUSTER);
    for (seconds, is_abandoned, is_swept) in
        [(74, false, false), (1, true, false), (7, true, false), (1, true, true)]
    {
        world.wait(seconds);
        let has_ended = [world.outcome("local") == "Abandoned", world.get(Kind::Other, "a").is_none()];
        assert_eq!(has_ended, [is_abandoned, is_swept], "{}", world.now);
    }
}

#[test]
fn only_a_preset_that_stays_and_matches_is_waited_for() {
    for (env, is_deleted, is_awaited) in
        [("prod", false, true), ("test", false, false), ("prod", true, false)]
    {
        let mut world = World::fleet(1, json!({}));
        let next = json!({
            "clusterSelector": { "matchLabels": { "env": env } },
            "template": { "spec": { "releaseName": "dns" } },
        });
        // An unrelated Plugin has the name that the next owner would get.
        world.add_plugin("next-c0", json!({ "clusterName": "none" }));
        world.add_preset_as("next", next);
        world.hold(Kind::Preset, "next", &["example.org/backup"]);
        is_deleted.then(|| world.delete(Kind::Preset, "next"));
        world.delete(Kind::Preset, "dns");
        world.wait(60);
        assert_eq!(world.get(Kind::Plugin, "dns-c0").is_some(), is_awaited, "{env} {is_deleted}");
    }
}

#[test]
fn a_release_whose_helm_release_has_gone_is_handed_over_only_if_flux_was_seen_to_leave_it() {
    for (complete, uninstalled, is_handed_over) in
        [(true, false, true), (true, true, false), (false, false, false)]
    {
        let mut world = contested(json!({}));
        world.vanish(Kind::HelmRelease);
        world.history.deletions.insert(
            "dns".into(),
            DeletionHistory { failure: None, uninstalled, complete, ..Default::default() },
        );
        world.delete(Kind::Plugin, "dns");
        world.wait(2);
        assert_eq!(world.outcome("dns") == "HandedOver", is_handed_over);
    }
}

#[test]
fn a_suspended_helm_release_that_another_deletes_is_not_uninstalled_before_its_dependents() {
    let mut world = World::with(
        json!({}),
        &[("dns", json!({})), ("shop", json!({ "dependsOn": [{ "plugin": "dns" }] }))],
    );
    world.set(Kind::HelmRelease, "dns", json!({ "suspend": true }));
    [Kind::HelmRelease, Kind::Plugin].into_iter().for_each(|kind| world.delete(kind, "dns"));
    world.settle();
    assert!(world.installed.contains("dns"));
}

#[test]
fn a_plugin_that_is_being_deleted_inherits_nothing() {
    let mut world = contested(json!({}));
    world.hold(Kind::Plugin, "next", &["example.org/backup"]);
    ["dns", "next"].iter().for_each(|name| world.delete(Kind::Plugin, name));
    world.wait(2);
    assert_eq!((&*world.outcome("dns"), world.installed.len()), ("Uninstalled", 0));
}

#[test]
fn a_release_is_not_installed_again_while_a_plugin_that_owns_it_is_being_deleted() {
    let mut world = World::empty();
    for name in ["old", "young"] {
        world.add_plugin(name, json!({ "releaseName": "dns" }));
        world.hold(Kind::Plugin, name, &[keys::FINALIZER]);
        world.edit(Kind::Plugin, name, json!({ "status": { "releaseName": "dns" } }));
        world.now += SignedDuration::from_secs(1);
    }
    world.delete(Kind::Plugin, "young");
    world.reconcile(Kind::Plugin, &key(Kind::Plugin, "old"));
    assert_eq!(
        (world.reason(Kind::Plugin, "old", "Ready"), world.all(Kind::HelmRelease).len()),
        ("Conflict", 0)
    );
}

/// A Plugin on the management cluster that depends on `dns`.
fn add_local_dependent(world: &mut World, cluster: &str) {
    world.create(Kind::ServiceAccount, "installer", json!({}));
    world.add_plugin(
        "shop",
        json!({ "clusterName": cluster, "target": "Management", "serviceAccountName": "installer" }),
    );
    world.settle();
    world.set(Kind::Plugin, "shop", json!({ "dependsOn": [{ "plugin": "dns" }] }));
    world.settle();
}

#[test]
fn a_plugin_of_another_cluster_is_no_dependent() {
    let mut world = World::with(
        json!({}),
        &[("dns", json!({ "target": "Management", "serviceAccountName": "installer" }))],
    );
    world.add_cluster("far", json!({}));
    add_local_dependent(&mut world, "far");
    world.delete(Kind::Plugin, "dns");
    world.settle();
    assert_eq!(world.outcome("dns"), "Uninstalled");
}

#[test]
fn a_detach_does_not_wait_for_a_dependent_on_the_management_cluster() {
    let mut world = World::with(json!({ "deletionPolicy": "Detach" }), &[("dns", json!({}))]);
    add_local_dependent(&mut world, CLUSTER);
    world.set(Kind::Plugin, "shop", json!({ "values": { "failingHook": true } }));
    world.settle();
    world.delete(Kind::Cluster, CLUSTER);
    world.settle();
    assert_eq!((&*world.outcome("dns"), world.all(Kind::Plugin).len()), ("Retained", 1));
}

#[test]
fn a_teardown_takes_over_the_ending_that_a_plugin_had_reached_alone() {
    let mut world = World::dns(json!({ "deletionPolicy": "Retain" }));
    world.hold(Kind::HelmRelease, "dns", &["example.org/backup"]);
    world.delete(Kind::Plugin, "dns");
    world.wait(1);
    assert_eq!(world.at(Kind::Plugin, "dns")["status"]["ending"]["outcome"], "Retained");
    world.delete(Kind::Cluster, CLUSTER);
    world.hold(Kind::HelmRelease, "dns", &[]);
    world.settle();
    assert_eq!(world.all(Kind::Report)[0]["status"]["plugins"][0]["outcome"], "Retained");
}

#[test]
fn a_check_that_is_given_up_before_its_first_check_leaves_the_uninstall_unverified() {
    let mut world = World::dns(json!({}));
    world.delete(Kind::Plugin, "dns");
    world.flux_runs = false;
    world.settle();
    world.flux_runs = true;
    world.run_flux();
    world.set(Kind::Plugin, "dns", json!({ "deletionPolicy": "Retain" }));
    world.settle();
    assert_eq!(world.outcome("dns"), "Unverified");
}

#[test]
fn a_retained_plugin_waits_for_fluxs_word_only_as_long_as_its_grace() {
    let mut world = World::dns(json!({ "deletionPolicy": "Retain" }));
    world.flux_runs = false;
    world.hold(Kind::HelmRelease, "dns", &["example.org/backup"]);
    [Kind::HelmRelease, Kind::Plugin].iter().for_each(|kind| world.delete(*kind, "dns"));
    for (seconds, outcome) in [(5, json!(null)), (1, json!("Unverified"))] {
        world.wait(seconds);
        assert_eq!(world.at(Kind::Plugin, "dns")["status"]["ending"]["outcome"], outcome);
    }
}
