//! The uninstall of a Plugin that is deleted while its cluster stays: its waits, its failures and its check.

use serde_json::json;
use unmoor_api::flux::{REQUESTED_AT, RESET_AT};
use unmoor_controllers::Kind::{Cluster, HelmRelease, Other, Plugin, ServiceAccount};

use super::collateral::{keep, map, namespace};
use crate::model::expect::State::{Ready, Reconciling, UninstallFailed, Uninstalling};
use crate::model::expect::{ON_CHANGE, RETRY, second, until};
use crate::model::messages::{ANOTHER_CLUSTER, DEAD, DELETE_CONFIG_MAP, HOOK_FAILED, SUSPENDED};
use crate::model::{CLUSTER, World, object, reference, widget_crd};

const UNINSTALLED: &str = "dns Uninstalled: ...addons/dns and its objects are gone";
const STILL_THERE: &str =
    "The HelmRelease is gone, but these are still on the cluster: ConfigMap addons/dns...";
const NOT_SEEN_TO_GO: &str = "It was not seen to go with ...addons/dns...";
const STRIP: &str = "On the workload cluster, mend the controller behind example.org/stuck, or skip its clean-up with: \
    kubectl -n addons delete configmap/dns --wait=false && kubectl -n addons patch configmap/dns --type=json -p \
    '[{\"op\":\"test\",\"path\":\"/metadata/finalizers\",\"value\":[\"example.org/stuck\"]},\
    {\"op\":\"remove\",\"path\":\"/metadata/finalizers\"}]'";

fn failing_hook() -> World {
    World::dns(json!({ "values": { "failingHook": true } }))
}

fn stuck_object() -> World {
    World::dns(json!({ "values": { "stuck": true }, "uninstall": { "timeout": "9s" } }))
}

#[test]
fn an_uninstall_records_what_is_installed_and_times_out_if_flux_does_not_answer() {
    let mut w = World::without_flux();
    let waiting = "Waiting for Flux to uninstall HelmRelease fleet/dns";
    let begun = "The HelmRelease is being deleted";
    w.when_deleted(Plugin, "dns").plugin("dns").is(Uninstalling, "WaitingForFlux", begun).requeues(until(2));
    w.later(2).plugin("dns").is(Uninstalling, "WaitingForFlux", waiting).events(&[]);
    w.plugin("dns").is_held_by(&["unmoor.dev/cleanup"]).requeues(until(4)).status(json!({ "uninstall": {
        "chart": "addon", "chartVersion": "1.0.0", "clusterIdentity": "first", "helmReleaseCreated": second(0),
        "inventory": [{ "id": "addons_dns__ConfigMap", "v": "v1" }], "madeNamespace": true, "revision": 1, "failure": null,
    } }));
    w.helm_release("dns").is_held_by(&["finalizers.fluxcd.io"]).is_not_suspended();
    w.helm_release("dns").marked(json!({ REQUESTED_AT: second(2), RESET_AT: second(2) }));

    let overdue =
        "Still waiting after 5m for Flux to uninstall HelmRelease fleet/dns...helm-controller...Retain";
    w.later(301);
    w.plugin("dns").is(UninstallFailed, "Timeout", overdue).events(&["Warning Timeout"]).requeues(ON_CHANGE);
}

#[test]
fn a_slow_uninstall_names_the_objects_that_helm_waits_for() {
    let slow = map("shop/slow", json!({ "finalizers": ["example.org/operator"] }));
    let mut w = World::dns(json!({ "values": { "manifest": [slow] } }));
    w.flux_runs = false;
    w.when_deleted(Plugin, "dns").remove(&reference(&slow));
    let waiting = "Waiting for Flux...Helm waits for ConfigMap shop/slow (held by example.org/operator)";
    w.later(4).plugin("dns").is(Uninstalling, "WaitingForFlux", waiting).requeues(until(301).or(RETRY));
}

#[test]
fn a_suspended_helm_release_that_another_deletes_is_recorded_before_it_is_resumed() {
    let mut w = World::dns(json!({ "values": { "manifest": [map("shop/kept", keep())] } }));
    w.flux_runs = false;
    w.when(|w| {
        w.set(HelmRelease, "dns", json!({ "suspend": true }));
        [HelmRelease, Plugin].into_iter().for_each(|kind| w.delete(kind, "dns"));
    });
    w.helm_release("dns").is_not_suspended();
    w.plugin("dns")
        .status(json!({ "uninstall": { "revision": 1, "objects": [{ "name": "kept", "role": "Keep" }] } }));
}

#[test]
fn an_uninstall_names_anothers_finalizer_that_it_waits_for() {
    let mut w = World::dns(json!({ "uninstall": { "timeout": "9s" } }));
    w.hold(HelmRelease, "dns", &["finalizers.fluxcd.io", "example.org/backup"]);
    let waiting = "Waiting for example.org/backup to be removed from HelmRelease fleet/dns";
    w.when_deleted(Plugin, "dns").plugin("dns").is(Uninstalling, "WaitingForFinalizer", waiting);
    w.plugin("dns").events(&["Normal WaitingForFinalizer"]).requeues(until(10));
    w.helm_release("dns")
        .spec(json!({ "uninstall": { "deletionPropagation": "background", "timeout": "9s" } }));
    let overdue = "Still waiting after 9s for example.org/backup...Mend the controller behind that finalizer, or remove it";
    w.later(10).plugin("dns").is(UninstallFailed, "Timeout", overdue).requeues(ON_CHANGE);
}

#[test]
fn a_plugin_that_waits_for_a_dependent_is_parked_and_paused_with_its_cluster() {
    let mut w = World::with(
        json!({}),
        &[("dns", json!({})), ("shop", json!({ "dependsOn": [{ "plugin": "dns" }] }))],
    );
    let waiting = "Waiting until the Plugins that depend on this one are gone: shop";
    w.when_deleted(Plugin, "dns").plugin("dns").is(Uninstalling, "WaitingForDependents", waiting);
    w.plugin("dns").events(&["Normal WaitingForDependents"]).requeues(ON_CHANGE);

    w.when(|w| w.identity = None).later(179).helm_release("dns").is_not_suspended();
    w.later(1).helm_release("dns").is_suspended_for("Parked");
    w.plugin("dns").is(Uninstalling, "WaitingForDependents", waiting);
    w.when(|w| w.identity = Some("first")).helm_release("dns").is_not_suspended();

    w.when_set(Cluster, CLUSTER, json!({ "suspend": true }));
    w.helm_release("dns").is_suspended_for("ClusterPaused");
    w.plugin("dns").is(Uninstalling, "ClusterPaused", SUSPENDED).events(&["Normal ClusterPaused"]);
    w.set(Plugin, "dns", json!({ "suspend": true }));
    w.when_set(Cluster, CLUSTER, json!({ "suspend": false }));
    w.helm_release("dns").spec(json!({ "suspend": true }));
    w.plugin("dns").is(Uninstalling, "WaitingForDependents", waiting);
    w.assert_installed(&["dns", "shop"]);
}

#[test]
fn an_unreadable_helm_release_is_not_taken_for_gone() {
    let (mut w, error) = (World::dns(json!({})), "cannot get HelmRelease fleet/dns: forbidden");
    w.unreadable = [HelmRelease].into();
    w.when_deleted(Plugin, "dns");
    w.plugin("dns").is(Uninstalling, "WaitingForFlux", &format!("Retrying: {error}"));
    w.plugin("dns").events(&["Normal WaitingForFlux"]).fails(ON_CHANGE, error);
}

#[test]
fn a_helm_release_that_another_plugin_wants_is_handed_over() {
    let mut w = World::dns(json!({}));
    w.add_plugin("next", json!({ "releaseName": "dns" }));
    w.when_deleted(Plugin, "dns");
    w.plugin("dns").is(Uninstalling, "WaitingForFlux", "Handing ...addons/dns over to Plugin next");
    w.plugin("dns").requeues(until(2));
    w.later(2).plugin("dns").is_gone().events(&["Normal HandedOver"]);
    w.report("dns").is_clean().outcomes(&["dns HandedOver: ...addons/dns was handed over to Plugin next"]);
    w.plugin("next").is(Ready, "Installed", "Helm is done").marked(json!({ "unmoor.dev/in-conflict": null }));
    w.assert_installed(&["dns"]);
}

#[test]
fn a_failing_hook_is_retried_after_an_outage_and_can_be_skipped() {
    let mut w = failing_hook();
    w.when_deleted(Plugin, "dns").plugin("dns").is(UninstallFailed, "HelmUninstallFailed", HOOK_FAILED);
    w.plugin("dns").events(&["Warning HelmUninstallFailed"]).requeues(ON_CHANGE);
    w.later(1);
    w.plugin("dns")
        .events(&[])
        .status(json!({ "uninstall": { "failure": "a hook failed.", "recoveries": null } }));

    w.when(|w| w.identity = None);
    w.plugin("dns").is(UninstallFailed, "ClusterUnreachable", &format!("{DEAD}...Retain..."));
    w.plugin("dns")
        .events(&["Warning ClusterUnreachable"])
        .status(json!({ "uninstall": { "failure": DEAD } }))
        .requeues(RETRY);
    w.when(|w| w.identity = Some("first"));
    w.plugin("dns").is(UninstallFailed, "HelmUninstallFailed", HOOK_FAILED);
    w.plugin("dns").status(json!({ "uninstall": { "recoveries": 1 } })).requeues(ON_CHANGE);
    w.helm_release("dns").marked(json!({ REQUESTED_AT: second(1), RESET_AT: second(1) }));

    w.when_set(Plugin, "dns", json!({ "uninstall": { "disableHooks": true } })).assert_installed(&[]);
    w.plugin("dns").is_gone().events(&["Normal Uninstalled"]);
    w.report("dns").is_clean().outcomes(&[UNINSTALLED]).requeues(until(1 + 30 * 86_400));
    w.report("dns").status(json!({ "plugins": [{
        "chart": "addon", "chartVersion": "1.0.0", "release": "addons/dns", "hooksSkipped": true, "settled": second(1),
        "removed": [{ "kind": "ConfigMap", "count": 1, "names": ["addons/dns"] }],
    }] }));
}

#[test]
fn an_abandoned_uninstall_is_residue_until_a_person_finishes_it() {
    let mut w = failing_hook();
    w.when_deleted(Plugin, "dns").flux_runs = false;
    w.when(|w| w.set(Plugin, "dns", json!({ "deletionPolicy": "Retain" }))).later(6);
    let reason = "The uninstall of ...addons/dns was given up, because deletionPolicy is Retain";
    w.plugin("dns").is_gone().events(&["Warning Abandoned"]);
    w.report("dns")
        .verdict("Residue", "Left behind: Release addons/dns, ConfigMap addons/dns")
        .requeues(RETRY);
    w.report("dns")
        .outcomes(&[&format!("dns Abandoned: {reason}. The last failure: a hook failed.")])
        .residue(&[
            [
                "Workload Release dns is Present",
                reason,
                "...its failed hook by hand, and run: helm uninstall -n addons dns --no-hooks",
            ],
            ["Workload ConfigMap dns is Present", reason, DELETE_CONFIG_MAP],
        ]);
    w.when(|w| w.installed.clear()).report("dns").is_clean().events(&["Normal Clean"]);
}

#[test]
fn an_uninstall_that_is_abandoned_unread_names_what_the_last_revision_was_to_take_away() {
    let kept = object("v1", "Namespace", "kept", json!({ "metadata": keep() }));
    let mut w = World::dns(json!({ "values": { "manifest": [widget_crd(), kept] } }));
    w.identity = None;
    w.when_deleted(Plugin, "dns").when_set(Plugin, "dns", json!({ "deletionPolicy": "Retain" }));
    let residue =
        json!([{ "kind": "Release" }, { "kind": "CustomResourceDefinition" }, { "kind": "ConfigMap" }]);
    w.report("dns").status(json!({ "residue": residue }));
}

#[test]
fn an_abandoned_uninstall_does_not_name_a_dropped_object_that_was_seen_to_be_gone() {
    let mut w = World::dns(json!({ "values": { "failingHook": true, "manifest": [namespace("own")] } }));
    w.when_set(Plugin, "dns", json!({ "values": { "manifest": [] } })).remote.clear();
    w.when_deleted(Plugin, "dns").identity = None;
    w.when_set(Plugin, "dns", json!({ "deletionPolicy": "Retain" })).later(6);
    w.report("dns").status(json!({ "residue": [{ "kind": "Release" }, { "kind": "ConfigMap" }] }));
}

#[test]
fn another_cluster_cannot_confirm_an_uninstall() {
    let mut w = failing_hook();
    w.when_deleted(Plugin, "dns").when(|w| w.identity = Some("second"));
    let unchecked =
        format!("...could not be checked: Release addons/dns, ConfigMap addons/dns{ANOTHER_CLUSTER}");
    w.plugin("dns").is(Uninstalling, "Verifying", &unchecked).requeues(until(300).or(RETRY));
    w.plugin("dns")
        .events(&["Warning IdentityChanged: ...Retain...unmoor.dev/identity-", "Normal Verifying"]);
    w.plugin("dns").status(
        json!({ "uninstall": { "unconfirmed": [{ "kind": "ConfigMap" }, { "kind": "Namespace" }] } }),
    );
}

#[test]
fn a_failure_that_only_the_watch_showed_is_reported() {
    let mut w = World::without_flux();
    w.when_deleted(Plugin, "dns").later(2);
    let mut unseen = w.clone();
    w.when(|w| w.see_deletion(Some("boom"), false, false));
    w.plugin("dns")
        .is(
            UninstallFailed,
            "HelmUninstallFailed",
            "boom. Flux keeps trying. Mend the cause, or set spec.deletionPolicy...",
        )
        .requeues(ON_CHANGE);
    w.when(|w| w.flux_runs = true).report("dns").is_clean().outcomes(&[UNINSTALLED]);

    // A failure that no condition has shown goes into the outcome.
    unseen.when(|w| {
        w.see_deletion(Some("boom"), true, true);
        w.flux_runs = true;
        w.run_flux();
    });
    unseen.report("dns").is_clean().outcomes(&[&format!("{UNINSTALLED}. The last failure: boom")]);
}

#[test]
fn an_uninstall_on_the_management_cluster_waits_for_its_service_account_and_is_checked_with_it() {
    let mut w = World::dns(
        json!({ "target": "Management", "serviceAccountName": "installer", "values": { "stuck": true }, "timeout": "5s" }),
    );
    let missing =
        "ServiceAccount fleet/installer does not exist; create it again, with its rights...Retain...";
    w.when_deleted(Plugin, "dns");
    w.plugin("dns").is(UninstallFailed, "ServiceAccountMissing", missing).requeues(RETRY);
    w.helm_release("dns").is_suspended_for("Parked");

    w.when(|w| w.create(ServiceAccount, "installer", json!({}))).assert_installed(&[]);
    w.plugin("dns")
        .is(Uninstalling, "Verifying", STILL_THERE)
        .status(json!({ "uninstall": { "recoveries": 1, "failure": null, "clusterIdentity": null } }));
    w.later(5);
    w.report("dns").status(json!({ "verdict": "Residue", "residue": [{ "serviceAccount": "installer" }] }));
    w.report("dns").residue(&[[
        "Management ConfigMap dns-... is Present",
        NOT_SEEN_TO_GO,
        "On the management cluster, mend...",
    ]]);
    w.when(|w| w.stuck.clear()).report("dns").is_clean();
}

#[test]
fn an_object_that_outlasts_the_timeout_is_residue_until_it_is_seen_to_be_gone() {
    let mut w = stuck_object();
    w.when_deleted(Plugin, "dns");
    w.plugin("dns").is(Uninstalling, "Verifying", STILL_THERE).events(&["Normal Verifying"]);
    w.plugin("dns").requeues(until(9).or(RETRY)).status(json!({ "uninstall": {
        "verifyingSince": second(0), "unconfirmed": [{ "kind": "ConfigMap" }], "remaining": [{ "heldBy": ["example.org/stuck"] }],
    } }));
    w.later(9).plugin("dns").is_gone().events(&["Warning Incomplete"]);
    w.report("dns")
        .verdict("Residue", "Left behind: ConfigMap addons/dns")
        .outcomes(&[&format!("dns Incomplete: {STILL_THERE}")]);

    let residue = [["Workload ConfigMap dns is Present", NOT_SEEN_TO_GO, STRIP]];
    w.when(|w| w.unreadable = [Other].into()).report("dns").residue(&residue).requeues(RETRY);
    w.when(|w| {
        (w.unreadable, w.stuck) = Default::default();
        w.set(Cluster, CLUSTER, json!({ "suspend": true }));
    });
    w.report("dns").residue(&residue).requeues(ON_CHANGE);
    w.identity = None;
    w.when_set(Cluster, CLUSTER, json!({ "suspend": false }));
    w.cluster().is(Reconciling, "ClusterUnreachable", DEAD);
    w.report("dns").residue(&residue).requeues(RETRY);
    w.when(|w| w.identity = Some("first")).report("dns").is_clean().events(&["Normal Clean"]);
}

#[test]
fn a_check_that_is_given_up_is_unverified_and_its_report_goes_on_checking() {
    let mut w = stuck_object();
    w.when_deleted(Plugin, "dns").when_set(Plugin, "dns", json!({ "deletionPolicy": "Retain" }));
    let reason = "The HelmRelease is gone, and the check of ...addons/dns was given up, because deletionPolicy is Retain";
    w.plugin("dns").is_gone().events(&["Warning Unverified"]);
    w.report("dns")
        .outcomes(&[&format!("dns Unverified: {reason}")])
        .events(&["Warning Residue"])
        .requeues(RETRY);
    w.report("dns").residue(&[["Workload ConfigMap dns is Present", reason, STRIP]]);
    w.report("dns").status(
        json!({ "kept": [{ "kind": "Namespace", "name": "addons", "reason": "...It was not looked for" }] }),
    );
}

#[test]
fn a_check_that_can_read_nothing_ends_unknown() {
    let mut w = stuck_object();
    w.delete(Plugin, "dns");
    w.round();
    w.unreadable = [Other].into();
    w.later(9).plugin("dns").is_gone().events(&["Warning Unverified"]);
    let remedy = "Let unmoor read it (HTTP 403), or look for it by hand";
    w.report("dns")
        .verdict("Unknown", "Could not be checked: Release addons/dns, ConfigMap addons/dns")
        .requeues(RETRY);
    w.report("dns")
        .status(json!({ "kept": [{ "kind": "Namespace", "reason": "...It could not be read" }] }))
        .residue(&[
            ["Workload Release dns is Unknown", NOT_SEEN_TO_GO, remedy],
            ["Workload ConfigMap dns is Unknown", NOT_SEEN_TO_GO, remedy],
        ]);
}

#[test]
fn without_an_inventory_the_objects_come_from_helms_record() {
    let mut w = World::without_flux();
    w.edit(HelmRelease, "dns", json!({ "status": { "inventory": null } }));
    w.when_deleted(Plugin, "dns").when(|w| w.flux_runs = true);
    w.report("dns").is_clean().outcomes(&[UNINSTALLED]);
    w.report("dns")
        .status(json!({ "plugins": [{ "hooksSkipped": null, "removed": [{ "names": ["addons/dns"] }] }] }));
}

#[test]
fn a_plugin_that_flux_never_saw_goes_at_once() {
    let mut w = World::empty();
    w.flux_runs = false;
    w.add_plugin("dns", json!({}));
    w.when_deleted(Plugin, "dns").plugin("dns").is_gone().events(&["Normal NeverInstalled"]);
    w.report("dns").is_clean().outcomes(&["dns NeverInstalled: Flux never got to install ...addons/dns"]);
    w.report("dns").marked(json!({ "unmoor.dev/cluster": CLUSTER, "unmoor.dev/plugin": "dns" }));
}

#[test]
fn the_writes_of_an_offboard_grow_no_faster_than_its_chain_of_dependencies() {
    let writes = |length: usize| {
        let names: Vec<String> = (0..length).map(|number| format!("link-{number}")).collect();
        let mut w = World::with(json!({ "deletionPolicy": "Offboard" }), &[]);
        for (number, name) in names.iter().enumerate() {
            w.add_plugin(
                name,
                json!({ "dependsOn": Vec::from_iter(names[..number].last().map(|it| json!({ "plugin": it }))) }),
            );
            w.settle();
        }
        assert_eq!(w.installed.len(), length);
        w.writes = 0;
        w.when_deleted(Cluster, CLUSTER).later(60).cluster().is_gone();
        w.writes
    };
    let (short, long) = (writes(4), writes(16));
    assert!(long <= 4 * short, "{short} writes for 4 Plugins, and {long} for 16");
}
