//! A teardown whose requests to the management cluster fail, or whose objects someone else changes.

use serde_json::{Value, json};
use unmoor_controllers::Kind::{Cluster, Crd, HelmRelease, Other, Plugin, Report};

use super::{GOES_BY_ITSELF, UNDELETED_HELM_RELEASE, with_mode};
use crate::model::expect::State::{Reconciling, Stalled, Uninstalling};
use crate::model::expect::{ON_CHANGE, RETRY, second, until};
use crate::model::messages::{LOOK_BY_HAND, NO_DRAIN, UNDER_WAY};
use crate::model::{CLUSTER, Setup, World};

const NO_REPORT: &str = "Warning Unknown: The teardown ended at its deadline, and no report could be written";

/// Runs a Detach to its deadline, while `fault` makes one request fail with `error`.
#[track_caller]
fn detached_despite(fault: fn(&mut World), error: &str) -> World {
    let mut w = with_mode("Detach", json!({}));
    w.when(fault).when_deleted(Cluster, CLUSTER).cluster().is(Reconciling, "RequestFailed", error);
    w.cluster().events(&["Normal RequestFailed"]).fails(until(50), error);
    w.helm_release("dns").is_suspended_for("Leaving");
    w.later(100).cluster().is_gone();
    w.assert_installed(&["dns"]);
    w
}

#[test]
fn a_teardown_ends_by_its_deadline_without_a_report() {
    let faults: [(Setup, &str); 2] =
        [(|w| w.unwritable = [Report].into(), "create"), (|w| w.unreadable = [Report].into(), "get")];
    for (fault, verb) in faults {
        let mut w =
            detached_despite(fault, &format!("cannot {verb} TeardownReport fleet-edge-...: forbidden"));
        let error = format!("cannot {verb} TeardownReport fleet-dns-...: forbidden");
        w.cluster().events(&[NO_REPORT]);
        // The Plugin's own report is created without a read.
        if verb == "get" {
            w.plugin("dns").is_gone();
            w.report("dns").outcomes(&["dns Retained: ...its WorkloadCluster is gone"]);
            continue;
        }
        w.plugin("dns")
            .is(Uninstalling, "WaitingForFlux", &format!("Retrying: {error}"))
            .fails(ON_CHANGE, &error);
        w.plugin("dns").status(
            json!({ "ending": { "outcome": "Retained", "message": "...its WorkloadCluster is gone" } }),
        );
        w.helm_release("dns").is_gone();
    }
}

#[test]
fn a_plugin_that_cannot_be_deleted_is_residue() {
    let mut w =
        detached_despite(|w| w.unwritable = [Plugin].into(), "cannot delete Plugin fleet/dns: forbidden");
    let plugin = [
        "Management Plugin dns is Present",
        "It could not be deleted",
        "...kubectl -n fleet delete plugin.unmoor.dev/dns",
    ];
    w.report(CLUSTER).verdict("Residue", "Left behind: HelmRelease fleet/dns, Plugin fleet/dns");
    w.report(CLUSTER).residue(&[UNDELETED_HELM_RELEASE, plugin]).requeues(RETRY);
}

#[test]
fn helm_releases_that_cannot_be_listed_are_unknown_and_block_an_offboard() {
    let error = "cannot list helmreleases in fleet: forbidden";
    let mut w = detached_despite(|w| w.unreadable = [HelmRelease].into(), error);
    let unknown = [
        "Management HelmRelease * is Unknown",
        error,
        "...kubectl -n fleet get helmrelease.helm.toolkit.fluxcd.io",
    ];
    w.report(CLUSTER).verdict("Residue", "Left behind: Plugin fleet/dns").residue(&[unknown, GOES_BY_ITSELF]);

    let (mut w, blocked) =
        (with_mode("Offboard", json!({})), format!("Offboard is past its deadline...{error}...Detach..."));
    w.unreadable = [HelmRelease].into();
    w.when_deleted(Cluster, CLUSTER).later(100);
    w.cluster().is(Stalled, "Blocked", &blocked).fails(ON_CHANGE, error);
    w.report(CLUSTER).verdict("Blocked", &blocked);
}

#[test]
fn the_deadline_counts_from_the_deletion_if_the_start_cannot_be_stored() {
    let mut w = with_mode("Detach", json!({}));
    w.hold(HelmRelease, "dns", &["a"]);
    w.unwritable = [Cluster].into();
    w.when_deleted(Cluster, CLUSTER).later(100).report(CLUSTER).status(json!({ "finished": second(100) }));
    w.report(CLUSTER).verdict("Residue", "Left behind: HelmRelease fleet/dns, Plugin fleet/dns");
    w.cluster().fails(ON_CHANGE, "cannot remove the finalizer from WorkloadCluster fleet/edge: forbidden");
}

#[test]
fn an_offboard_becomes_a_detach_while_the_reports_crd_is_removed() {
    let mut w = with_mode("Offboard", json!({}));
    w.delete(Crd, "teardownreports.unmoor.dev");
    w.when_deleted(Cluster, CLUSTER).cluster().is_gone().events(&[
        "Normal TearingDown: The teardown (Detach) is under way",
        "Warning Unknown: The teardown ended without a report, whose CRD is being removed",
    ]);
    w.plugin("dns").is_gone();
    w.assert_installed(&["dns"]);
}

#[test]
fn a_report_is_closed_when_a_person_removes_the_clusters_finalizer() {
    let mut w = with_mode("Offboard", json!({}));
    w.identity = None;
    w.when_deleted(Cluster, CLUSTER).unwritable = [Plugin].into();
    let reason = "The cluster's finalizer was removed before its teardown had ended";
    w.when(|w| w.hold(Cluster, CLUSTER, &[]));
    w.report(CLUSTER).verdict("Residue", "Left behind: HelmRelease fleet/dns, Plugin fleet/dns");
    w.report(CLUSTER).residue(&[
        UNDELETED_HELM_RELEASE,
        GOES_BY_ITSELF,
        ["Workload Unlisted edge is Unknown", reason, LOOK_BY_HAND],
    ]);
}

#[test]
fn a_report_that_loses_its_status_ends_unknown() {
    let mut w = with_mode("Detach", json!({}));
    w.flux_runs = false;
    w.when_deleted(Cluster, CLUSTER).report(CLUSTER).verdict("Running", UNDER_WAY);
    let name = w.all(Report)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    w.when(|w| {
        w.edit(Report, &name, json!({ "status": Value::Null }));
        w.flux_runs = true;
    });
    let reason = "The report was deleted during the teardown, with the outcomes that it held";
    w.cluster().is_gone().events(&["Warning Unknown"]);
    w.report(CLUSTER).verdict("Unknown", "Could not be checked: the objects of edge");
    w.report(CLUSTER).residue(&[["Workload Unlisted edge is Unknown", reason, LOOK_BY_HAND]]);
}

#[test]
fn a_finalizer_is_removed_only_once_the_report_says_so_or_at_the_deadline() {
    let mut w = with_mode("Destroy", json!({}));
    w.add_policy(json!([{
        "name": "a", "match": { "kind": "Widget", "name": "a" }, "requireAbsent": [{ "kind": "Widget", "name": "b" }],
        "timeout": "5s", "afterTimeout": { "removeFinalizers": ["example.org/stuck"] },
    }]));
    w.create(Other, "a", json!({ "metadata": { "finalizers": ["example.org/stuck"] } }));
    w.when_deleted(Cluster, CLUSTER).unwritable = [Report].into();
    let (mut never, error) = (w.clone(), "cannot update TeardownReport fleet-edge-...: forbidden");

    w.later(5).cluster().is(Reconciling, "RequestFailed", error).fails(until(50), error);
    w.expect(Other, "a").is_held_by(&["example.org/stuck"]);
    w.when(|w| w.unwritable.clear()).expect(Other, "a").is_gone();
    w.report(CLUSTER).verdict("Clean", NO_DRAIN);
    w.report(CLUSTER)
        .status(json!({ "steps": [{ "fellBack": second(5), "removedFinalizers": ["example.org/stuck"] }] }));

    never.later(100).cluster().is_gone().events(&[NO_REPORT]);
    never.expect(Other, "a").is_gone();
    never.report(CLUSTER).verdict("Running", UNDER_WAY).fails(ON_CHANGE, error);
}
