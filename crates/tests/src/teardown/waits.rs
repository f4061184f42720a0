//! What a teardown waits for, and what it reports when its deadline ends the wait.

use serde_json::{Value, json};
use unmoor_controllers::Kind::{
    Cluster, HelmChart, HelmRelease, HelmRepository, Namespace, Other, Plugin, Secret,
};

use super::{BLOCK_MOVE, GOES_BY_ITSELF, UNDELETED_HELM_RELEASE, with_mode};
use crate::model::expect::State::{Paused, Reconciling, Stalled, UninstallFailed, Uninstalling};
use crate::model::expect::{ON_CHANGE, RETRY, second, until};
use crate::model::messages::{DEAD, DELETE_CONFIG_MAP, HELM_UNINSTALL, NO_DRAIN, SUSPENDED, UNDER_WAY};
use crate::model::{CLUSTER, NAMESPACE, World};

/// The uninstall of `dns` was given up for this cause, without a look at the cluster.
#[track_caller]
fn assert_abandoned(w: &mut World, cause: &str) {
    let reason = format!("The uninstall of ...addons/dns was given up, because {cause}");
    w.report(CLUSTER).verdict("Residue", "Left behind: Release addons/dns").requeues(ON_CHANGE);
    w.report(CLUSTER).outcomes(&[&format!("dns Abandoned: {reason}...")]).residue(&[
        ["Workload Release dns is Present", &reason, HELM_UNINSTALL],
        ["Workload ConfigMap dns is Unknown", &reason, DELETE_CONFIG_MAP],
    ]);
    assert!(
        [Cluster, Plugin, HelmRelease, HelmChart, HelmRepository].iter().all(|&kind| w.all(kind).is_empty())
    );
}

#[test]
fn an_offboard_of_a_dead_cluster_is_blocked_until_it_becomes_a_detach() {
    let mut w = with_mode("Offboard", json!({}));
    w.identity = None;
    w.when_deleted(Cluster, CLUSTER);
    w.cluster().is(Reconciling, "TearingDown", "The teardown (Offboard) is under way");
    w.cluster().reachable("False").marked(json!({ BLOCK_MOVE: "unmoor" })).events(&["Normal TearingDown"]);
    w.cluster()
        .status(json!({ "teardown": { "mode": "Offboard", "since": second(0) } }))
        .requeues(until(100).or(RETRY));
    w.plugin("dns").is(UninstallFailed, "ClusterUnreachable", &format!("{DEAD}...Retain..."));
    w.helm_release("dns").is_suspended_for("Parked");
    w.report(CLUSTER).verdict("Running", UNDER_WAY).status(json!({ "cause": "Deleted", "mode": "Offboard" }));

    let blocked = "Offboard is past its deadline, waiting for dns (ClusterUnreachable)...spec.deletionPolicy to Detach...";
    w.later(100).cluster().is(Stalled, "Blocked", blocked).events(&["Warning Blocked"]).requeues(RETRY);
    w.report(CLUSTER).verdict("Blocked", blocked);

    w.when_set(Cluster, CLUSTER, json!({ "suspend": true })).cluster().is(Paused, "Suspended", SUSPENDED);
    w.cluster().status(json!({ "teardown": null })).events(&["Normal Suspended"]).requeues(ON_CHANGE);
    w.plugin("dns").is(Uninstalling, "ClusterPaused", SUSPENDED);

    w.when_set(Cluster, CLUSTER, json!({ "suspend": false, "deletionPolicy": "Detach" }));
    w.cluster().events(&[
        "Normal TearingDown",
        "Warning Residue: Left behind: Release addons/dns. See TeardownReport fleet-edge-...",
    ]);
    w.report(CLUSTER)
        .status(json!({ "mode": "Detach", "finished": second(100), "plugins": [{ "message": DEAD }] }));
    assert_abandoned(&mut w, "its cluster was detached");
}

#[test]
fn a_suspension_holds_a_teardown_until_the_namespace_is_deleted() {
    let mut w = with_mode("Offboard", json!({}));
    w.set(Cluster, CLUSTER, json!({ "suspend": true }));
    w.when_deleted(Cluster, CLUSTER);
    w.cluster().is(Paused, "Suspended", &format!("The teardown waits: {SUSPENDED}"));
    w.cluster().marked(json!({ BLOCK_MOVE: "unmoor" })).status(json!({ "teardown": null }));
    w.report(CLUSTER).verdict("Blocked", SUSPENDED);
    w.helm_release("dns").is_suspended_for("ClusterPaused");
    w.plugin("dns").has(json!({ "metadata": { "deletionTimestamp": null } }));

    w.delete(Secret, "kubeconfig");
    w.when_deleted(Namespace, NAMESPACE).cluster().events(&[]);
    assert_abandoned(&mut w, "its cluster's kubeconfig Secret went with the namespace");
}

#[test]
fn a_suspension_does_not_make_flux_skip_an_uninstall_that_has_begun() {
    let mut w = with_mode("Offboard", json!({}));
    w.flux_runs = false;
    w.when_deleted(Cluster, CLUSTER).when_set(Cluster, CLUSTER, json!({ "suspend": true }));
    w.helm_release("dns").is_not_suspended();
    w.when(|w| w.flux_runs = true).assert_installed(&[]);
}

#[test]
fn anothers_finalizer_on_a_helm_release_is_residue_until_it_is_removed() {
    let mut w = with_mode("Destroy", json!({}));
    w.hold(HelmRelease, "dns", &["example.org/backup"]);
    w.hold(Cluster, CLUSTER, &["unmoor.dev/cleanup", "example.org/backup"]);
    w.when_deleted(Cluster, CLUSTER).cluster().is(Reconciling, "TearingDown", UNDER_WAY).requeues(until(2));
    w.helm_release("dns").is_suspended_for("Leaving").is_held_by(&["example.org/backup"]);
    w.report(CLUSTER)
        .verdict("Running", UNDER_WAY)
        .outcomes(&["dns Skipped: ...because its cluster is being destroyed"]);
    w.later(58).cluster().requeues(until(100));
    w.plugin("dns").is(Uninstalling, "WaitingForFinalizer", "Waiting for example.org/backup...");
    w.plugin("dns").status(json!({ "ending": { "outcome": "Skipped" } }));

    w.later(42).cluster().is_held_by(&["example.org/backup"]).marked(json!({ BLOCK_MOVE: null }));
    w.cluster().events(&["Warning Residue"]).requeues(ON_CHANGE);
    w.plugin("dns").requeues(until(301));
    let strip = "On the management cluster, mend the controller behind example.org/backup...\
        kubectl -n fleet patch helmrelease.helm.toolkit.fluxcd.io/dns --type=json...";
    w.report(CLUSTER)
        .verdict("Residue", "Left behind: HelmRelease fleet/dns, Plugin fleet/dns")
        .requeues(RETRY);
    w.report(CLUSTER).residue(&[
        ["Management HelmRelease dns is Present", "It was still there when the teardown ended", strip],
        GOES_BY_ITSELF,
    ]);
    w.when(|w| w.hold(HelmRelease, "dns", &[])).plugin("dns").is_gone().events(&["Normal Skipped"]);
    w.report(CLUSTER).verdict("Clean", NO_DRAIN).residue(&[]).events(&["Normal Clean"]);
    w.report("dns").is_gone();
}

#[test]
fn a_protected_plugin_is_left_with_the_command_that_deletes_it() {
    let mut w = with_mode("Detach", json!({}));
    w.annotate(Plugin, "dns", "unmoor.dev/protect", "true");
    w.when_deleted(Cluster, CLUSTER).later(100).cluster().is_gone().events(&["Warning Residue"]);
    w.plugin("dns").is(Reconciling, "ClusterNotFound", "WorkloadCluster edge does not exist...");
    let remedy = "...kubectl -n fleet annotate plugin.unmoor.dev/dns unmoor.dev/protect- && kubectl -n fleet delete plugin.unmoor.dev/dns";
    w.report(CLUSTER)
        .residue(&[UNDELETED_HELM_RELEASE, ["Management Plugin dns is Present", "It is protected", remedy]]);
}

#[test]
fn a_destroy_keeps_a_plugin_until_its_opted_in_dependent_is_uninstalled() {
    let mut w = with_mode("Destroy", json!({}));
    let dependent = json!({ "onClusterDestroy": "Uninstall", "dependsOn": [{ "plugin": "dns" }] });
    w.when(|w| w.add_plugin("shop", dependent)).flux_runs = false;
    w.when_deleted(Cluster, CLUSTER).later(2).cluster().requeues(until(4));
    w.plugin("dns").is(Uninstalling, "WaitingForDependents", "...are gone: shop");
    w.plugin("shop").is(
        Uninstalling,
        "WaitingForFlux",
        "Waiting for Flux to uninstall HelmRelease fleet/shop",
    );
    w.helm_release("dns").is_suspended_for("Leaving");
    w.when(|w| w.flux_runs = true).cluster().is_gone().events(&["Normal Clean"]);
    w.report(CLUSTER).verdict("Clean", NO_DRAIN).outcomes(&["shop Uninstalled: ...", "dns Skipped: ..."]);
    w.assert_installed(&["dns"]);
}

#[test]
fn the_outcome_of_a_plugin_that_goes_with_its_cluster_is_only_in_the_clusters_report() {
    let mut w = with_mode("Detach", json!({}));
    w.when_deleted(Cluster, CLUSTER).report(CLUSTER).outcomes(&["dns Retained: ..."]);
    w.report(CLUSTER).marked(json!({ "unmoor.dev/cluster": CLUSTER, "unmoor.dev/plugin": null }));
    assert_eq!(w.count_events("Retained"), 0);
}

#[test]
fn a_plugin_that_was_deleted_first_keeps_its_own_outcome() {
    let mut w = with_mode("Detach", json!({ "deletionPolicy": "Retain" }));
    w.hold(HelmRelease, "dns", &["example.org/backup"]);
    w.when_deleted(Plugin, "dns").later(1).when_deleted(Cluster, CLUSTER);
    w.report(CLUSTER).verdict("Running", UNDER_WAY);
    w.when(|w| w.hold(HelmRelease, "dns", &[])).plugin("dns").is_gone();
    w.plugin("dns").events(&["Normal Retained: ...because deletionPolicy is Retain"]);
    w.report(CLUSTER).is_clean();
}

#[test]
fn helm_releases_without_a_plugin_are_retained_and_reported_by_the_mode() {
    let reason = "The HelmRelease had no readable Plugin...";
    let residue = [
        [
            "Management Release local-... is Present",
            reason,
            "On the management cluster, run: helm uninstall -n addons local-...",
        ],
        [
            "Management ConfigMap local-... is Present",
            reason,
            "...kubectl -n addons delete configmap/local-...",
        ],
        ["Workload Release dns is Present", reason, HELM_UNINSTALL],
        ["Workload ConfigMap dns is Unknown", reason, DELETE_CONFIG_MAP],
    ];
    for (mode, outcome, count) in
        [("Detach", "Retained", 2), ("Destroy", "Skipped", 2), ("Offboard", "Abandoned", 4)]
    {
        let mut w = with_mode(mode, json!({}));
        w.add_plugin("local", json!({ "target": "Management", "serviceAccountName": "installer" }));
        w.when(|w| w.vanish(Plugin)).when_deleted(Cluster, CLUSTER).cluster().is_gone();
        w.cluster().events(&["Normal TearingDown", "Warning Residue"]);
        w.report(CLUSTER)
            .outcomes(&[&format!("dns {outcome}: {reason}"), &format!("local Abandoned: {reason}")]);
        w.report(CLUSTER)
            .verdict("Residue", "Left behind: Release addons/local-...")
            .residue(&residue[..count]);
        assert_eq!((w.installed.len(), w.all(HelmRelease)), (2, Vec::<Value>::new()));
    }
}

#[test]
fn an_offboard_uninstalls_a_plugin_that_was_restored_without_its_finalizer() {
    let mut w = with_mode("Offboard", json!({}));
    w.when(|w| {
        w.hold(Plugin, "dns", &[]);
        w.add_plugin("new", json!({}));
        w.delete(Cluster, CLUSTER);
    });
    w.report(CLUSTER).is_clean().outcomes(&["dns Uninstalled: ..."]);
    w.plugin("new").is_gone();
    w.assert_installed(&[]);
}

#[test]
fn a_successor_of_the_origin_calls_off_the_uninstalls_and_the_steps() {
    let mut w = with_mode("Detach", json!({ "onClusterDestroy": "Uninstall" }));
    let origin = w.link("cluster-api");
    w.add_policy(json!([{ "name": "a", "match": { "kind": "Widget", "name": "a" } }]));
    w.create(Other, "a", json!({}));
    w.when(|w| w.identity = None).when_deleted(origin, CLUSTER).later(1);
    w.when(|w| w.create(origin, CLUSTER, json!({}))).cluster().is_gone().events(&["Warning Residue"]);
    let given_up = "...was given up, because its cluster's clusterRef has a successor...";
    let called_off = "...Cluster fleet/edge has a successor, so the step was called off";
    w.report(CLUSTER)
        .status(json!({ "steps": [{ "finished": second(1), "deleting": null, "message": called_off }] }));
    w.report(CLUSTER).outcomes(&[&format!("dns Abandoned: {given_up}")]).residue(&[
        ["Workload Release dns is Present", given_up, HELM_UNINSTALL],
        ["Workload ConfigMap dns is Unknown", given_up, DELETE_CONFIG_MAP],
        ["Management Widget a is Present", called_off, "...kubectl -n fleet delete widget/a"],
    ]);
}
