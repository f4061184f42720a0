//! A Plugin that is deleted without an uninstall.

use serde_json::json;
use unmoor_controllers::Kind::{Cluster, Crd, HelmRelease, Plugin};

use crate::model::expect::State::Uninstalling;
use crate::model::expect::{ON_CHANGE, RETRY, second, until};
use crate::model::messages::{DELETE_CONFIG_MAP, HELM_UNINSTALL, LOOK_BY_HAND};
use crate::model::{CLUSTER, Setup, World};

const RETAINED: &str = "dns Retained: ...addons/dns was left as it was, because deletionPolicy is Retain";

fn retain(world: &mut World) {
    world.set(Plugin, "dns", json!({ "deletionPolicy": "Retain" }));
    world.delete(Plugin, "dns");
}

/// Someone deleted the HelmRelease before unmoor could suspend it, and the watch has shown this much since.
fn raced(failure: Option<&str>, uninstalled: bool) -> World {
    let mut w = World::without_flux();
    w.when(|w| {
        w.delete(HelmRelease, "dns");
        w.see_deletion(failure, uninstalled, false);
        retain(w);
    });
    w.helm_release("dns")
        .is_suspended_for("Leaving")
        .marked(json!({ "unmoor.dev/interrupted-at": second(0) }));
    w
}

#[test]
fn retaining_does_not_wait_long_for_flux() {
    let mut w = World::without_flux();
    w.when(retain);
    w.plugin("dns").is(Uninstalling, "WaitingForFlux", "...was left as it was...").requeues(until(2));
    w.plugin("dns").status(
        json!({ "ending": { "outcome": "Retained", "release": "addons/dns", "chartVersion": "1.0.0" } }),
    );
    w.helm_release("dns").is_suspended_for("Leaving").is_held_by(&["finalizers.fluxcd.io"]);
    w.later(2);
    w.plugin("dns").is(Uninstalling, "WaitingForFlux", "Waiting for Flux to ...HelmRelease fleet/dns");
    w.plugin("dns").events(&[]).requeues(until(6));
    w.later(4).plugin("dns").is_gone().events(&["Normal Retained"]);
    w.report("dns").is_clean().outcomes(&[RETAINED]);
    w.assert_installed(&["dns"]);
}

#[test]
fn a_race_in_which_flux_did_nothing_is_clean_once_the_watch_has_shown_its_end() {
    let mut w = raced(None, false);
    let waiting = "The HelmRelease was deleted before unmoor suspended it; waiting to see what Flux did";
    w.plugin("dns").is(Uninstalling, "WaitingForFlux", waiting).requeues(until(6));
    w.when(|w| w.flux_runs = true).plugin("dns").is(Uninstalling, "WaitingForFlux", waiting).requeues(RETRY);
    w.when(|w| w.see_deletion(None, false, true)).report("dns").is_clean().outcomes(&[RETAINED]);
}

#[test]
fn a_race_in_which_flux_acted_is_unverified() {
    for (failure, uninstalled, what) in
        [(Some("boom"), false, "may have uninstalled"), (None, true, "uninstalled")]
    {
        let mut w = raced(failure, uninstalled);
        let reason = format!("...was deleted before unmoor could suspend it, and Flux {what} it");
        w.plugin("dns").is(Uninstalling, "WaitingForFlux", &reason).requeues(until(2));
        w.when(|w| w.flux_runs = true).plugin("dns").is_gone().events(&["Warning Unverified"]);
        w.report("dns")
            .verdict("Unknown", "Could not be checked: the objects of ...addons/dns")
            .requeues(ON_CHANGE);
        w.report("dns").outcomes(&[&format!("dns Unverified: {reason}")]);
        w.report("dns").residue(&[["Workload Unlisted ...addons/dns is Unknown", &reason, LOOK_BY_HAND]]);
    }
}

#[test]
fn retaining_abandons_an_uninstall_that_has_begun() {
    let mut w = World::without_flux();
    let reason = "The uninstall of ...addons/dns was given up, because deletionPolicy is Retain";
    w.when_deleted(Plugin, "dns").when(retain);
    w.plugin("dns").is(Uninstalling, "WaitingForFlux", reason).requeues(until(2));
    w.plugin("dns").status(json!({ "ending": { "outcome": "Abandoned", "residue": [{ "state": "Present" }, { "state": "Unknown" }] } }));
    w.helm_release("dns")
        .is_suspended_for("Leaving")
        .marked(json!({ "unmoor.dev/interrupted-at": second(0) }));
    w.later(6).report("dns").outcomes(&[&format!("dns Abandoned: {reason}")]).residue(&[
        ["Workload Release dns is Present", reason, HELM_UNINSTALL],
        ["Workload ConfigMap dns is Present", reason, DELETE_CONFIG_MAP],
    ]);
}

#[test]
fn a_deletion_that_was_not_meant_for_the_addon_retains_it() {
    fn register_again(w: &mut World) {
        w.wait(1);
        w.register(CLUSTER, json!({}));
    }
    let moving = |w: &mut World| w.annotate(Plugin, "dns", "clusterctl.cluster.x-k8s.io/delete-for-move", "");
    let cases: [(Setup, &str, bool); 3] = [
        (moving, "the Plugin is being moved to another management cluster", true),
        (|w| w.delete(Crd, "teardownreports.unmoor.dev"), "a CRD of unmoor is being removed", false),
        (register_again, "its WorkloadCluster is gone", true),
    ];
    for (cause, words, has_report) in cases {
        let mut w = World::dns(json!({}));
        w.when(|w| {
            cause(w);
            w.delete(Plugin, "dns");
        });
        w.plugin("dns")
            .is_gone()
            .events(&[&format!("Normal Retained: ...was left as it was, because {words}")]);
        w.helm_release("dns").is_gone();
        w.assert_installed(&["dns"]);
        if has_report {
            w.report("dns").is_clean()
        } else {
            w.report("dns").is_gone()
        };
    }
}

#[test]
fn a_cluster_of_the_same_second_as_its_plugin_is_not_taken_for_a_new_one() {
    let mut w = World::dns(json!({}));
    w.register(CLUSTER, json!({}));
    w.delete(Plugin, "dns");
    w.settle();
    w.report("dns").is_clean().outcomes(&["dns Uninstalled: ..."]);
    w.assert_installed(&[]);
}

#[test]
fn the_order_of_uninstalls_runs_through_a_retained_plugin() {
    let chain = [
        ("cni", json!({})),
        ("db", json!({ "dependsOn": [{ "plugin": "cni" }], "deletionPolicy": "Retain" })),
        ("app", json!({ "dependsOn": [{ "plugin": "db" }] })),
    ];
    let deletions: [Setup; 2] = [
        |w| w.delete(Cluster, CLUSTER),
        |w| ["app", "db", "cni"].into_iter().for_each(|name| w.delete(Plugin, name)),
    ];
    for delete in deletions {
        let mut w = World::with(json!({ "deletionPolicy": "Offboard" }), &chain);
        w.hold(HelmRelease, "app", &["finalizers.fluxcd.io", "example.org/slow"]);
        w.when(delete).later(10).assert_installed(&["cni", "db"]);
        w.helm_release("db").is_suspended_for("Leaving");
        w.when(|w| w.hold(HelmRelease, "app", &[])).later(10).assert_installed(&["db"]);
        assert!(w.all(Plugin).is_empty());
    }
}

#[test]
fn a_retained_plugin_waits_only_for_an_uninstall_that_must_precede_another() {
    let retained = json!({ "dependsOn": [{ "plugin": "cni" }], "deletionPolicy": "Retain" });
    for (db, is_app_deleted) in [(retained, false), (json!({ "deletionPolicy": "Retain" }), true)] {
        let app = json!({ "dependsOn": [{ "plugin": "db" }] });
        let mut w = World::with(json!({}), &[("cni", json!({})), ("db", db), ("app", app)]);
        w.hold(HelmRelease, "app", &["finalizers.fluxcd.io", "example.org/slow"]);
        is_app_deleted.then(|| w.delete(Plugin, "app"));
        w.when_deleted(Plugin, "db").later(10).plugin("db").is_gone();
    }
}

#[test]
fn giving_up_on_a_release_that_flux_never_began_does_not_call_it_present() {
    let mut w = World { flux_runs: false, ..World::empty() };
    w.when(|w| w.add_plugin("dns", json!({})));
    w.when(|w| w.identity = None).when_deleted(Plugin, "dns");
    w.when_set(Plugin, "dns", json!({ "deletionPolicy": "Retain" })).later(10);
    w.report("dns").verdict("Unknown", "Could not be checked: ...");
    w.when(|w| w.identity = Some("first")).later(600).report("dns").is_clean();
}

#[test]
fn giving_up_names_a_release_that_flux_has_begun_since_the_last_reconcile() {
    let running = json!({ "type": "Ready", "status": "Unknown", "reason": "Progressing",
        "message": "Running 'install' action with timeout of 5m0s", "lastTransitionTime": "2030-01-01T00:00:00Z" });
    for trace in [json!({ "history": [{ "version": 1 }] }), json!({ "conditions": [running] })] {
        let mut w = World { flux_runs: false, ..World::empty() };
        w.when(|w| w.add_plugin("dns", json!({})));
        w.when(|w| w.identity = None).when_deleted(Plugin, "dns");
        // No reconcile comes between the two, since it would record what Flux has done.
        w.edit(HelmRelease, "dns", json!({ "status": trace }));
        w.set(Plugin, "dns", json!({ "deletionPolicy": "Retain" }));
        w.later(10);
        w.report("dns").verdict("Residue", "Left behind: Release addons/dns");
    }
}
