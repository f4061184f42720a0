//! A Plugin that is not deleted: what it waits for, what it reports, and how it keeps its HelmRelease.

use jiff::SignedDuration;
use serde_json::{Value, json};
use unmoor_api::flux::{REQUESTED_AT, RESET_AT};
use unmoor_controllers::Kind::{self, Cluster, HelmChart, HelmRelease, HelmRepository, Namespace, Plugin};

use crate::model::expect::State::{Paused, Ready, Reconciling, Stalled, Uninstalling};
use crate::model::expect::{ON_CHANGE, assert_has, second, until};
use crate::model::messages::DEAD;
use crate::model::{CLUSTER, NAMESPACE, World};

const DONE: &str = "Helm is done";
const WORKING: &str = "Flux is working on the HelmRelease";

fn needs(plugin: &str) -> Value {
    json!({ "dependsOn": [{ "plugin": plugin }] })
}

fn chart_in(namespace: &str) -> Value {
    json!({ "chart": null, "chartRef": { "kind": "HelmChart", "name": "theirs", "namespace": namespace } })
}

/// Writes a Flux object's conditions, each as its type, status and reason.
fn flux_says(w: &mut World, kind: Kind, name: &str, generation: i64, conditions: &[[&str; 3]]) {
    let condition = |[type_, status, reason]: &[&str; 3]| {
        json!({
            "type": type_, "status": status, "reason": reason, "message": "Flux says so",
            "observedGeneration": generation, "lastTransitionTime": w.now,
        })
    };
    let conditions: Value = conditions.iter().map(condition).collect();
    w.when(|w| w.edit(kind, name, json!({ "status": { "conditions": conditions } })));
}

#[test]
fn a_plugin_that_cannot_be_installed_says_why_and_warns_if_a_person_has_to_act() {
    let both = json!({ "dependsOn": [{ "plugin": "idle" }, { "preset": "cni" }] });
    #[rustfmt::skip]
    let cases = [
        (json!({ "clusterName": "none" }), Reconciling, "ClusterNotFound", "WorkloadCluster none does not exist in this namespace"),
        (json!({ "suspend": true }), Paused, "Suspended", "spec.suspend is set, so nothing is installed"),
        (both, Reconciling, "DependencyNotReady", "Waiting for idle, preset cni (no such Plugin on this cluster)"),
        (needs("other"), Stalled, "DependencyCycle", "dependsOn leads back to this Plugin; break the cycle. Waiting for other"),
        (chart_in("other"), Stalled, "AccessDenied", "chartRef names the namespace other...--allow-cross-namespace-refs"),
    ];
    for (spec, state, reason, message) in cases {
        let mut w = World::with(json!({}), &[("idle", json!({ "suspend": true })), ("other", needs("app"))]);
        let warning = format!("Warning {reason}: {message}");
        let events = if matches!(state, Stalled) { vec![&*warning] } else { vec![] };
        w.when(|w| w.add_plugin("app", spec));
        w.plugin("app").is(state, reason, message).events(&events).requeues(ON_CHANGE);
        w.helm_release("app").is_gone();
    }
}

#[test]
fn a_chart_ref_may_name_another_namespace_only_with_the_flag() {
    let mut w = World::with(json!({}), &[("far", chart_in("other")), ("near", chart_in(NAMESPACE))]);
    w.assert_installed(&["near"]);
    w.cluster().status(json!({ "plugins": { "ready": 1, "total": 2 } }));
    w.when(|w| w.settings.allow_cross_namespace_refs = true).assert_installed(&["far", "near"]);
    w.plugin("far").is(Ready, "Installed", DONE).events(&["Normal Installed: Helm is done"]);
    w.plugin("far")
        .status(json!({ "chartVersion": "1.0.0", "clusterIdentity": "first", "releaseName": "far" }));
    w.helm_release("far").marked(json!({ "unmoor.dev/cluster": CLUSTER, "unmoor.dev/plugin": "far", "unmoor.dev/made-namespace": "true" }));
    assert!(w.all(HelmChart).is_empty());
}

#[test]
fn a_helm_release_that_cannot_be_created_is_named() {
    let mut w = World::empty();
    w.create(HelmRelease, "taken", json!({ "spec": { "releaseName": "x", "suspend": true } }));
    let taken =
        "HelmRelease fleet/taken exists and is not this Plugin's...unmoor -n fleet adopt helmrelease taken";
    w.when(|w| w.add_plugin("taken", json!({})));
    w.plugin("taken").is(Stalled, "Conflict", taken).events(&["Warning Conflict"]);

    w.unwritable = [HelmRelease].into();
    let error = "cannot create HelmRelease fleet/refused: forbidden";
    w.when(|w| w.add_plugin("refused", json!({}))).plugin("refused").is(Reconciling, "RequestFailed", error);
    w.plugin("refused").events(&["Warning RequestFailed"]).fails(ON_CHANGE, error);
}

#[test]
fn an_install_and_an_upgrade_wait_for_their_cluster() {
    let mut w = World::dns(json!({}));
    w.identity = None;
    w.when(|w| w.add_plugin("late", json!({}))).plugin("late").is(Reconciling, "ClusterNotReady", DEAD);
    w.plugin("dns").is(Ready, "Installed", DONE);
    w.when_set(Plugin, "dns", json!({ "values": { "a": 1 } }));
    w.plugin("dns").is(Reconciling, "ClusterNotReady", DEAD);
    w.helm_release("dns").spec(json!({ "values": null }));

    w.when(|w| w.identity = Some("first")).assert_installed(&["dns", "late"]);
    w.helm_release("dns").spec(json!({ "values": { "a": 1 } }));

    w.when(|w| w.vanish(Cluster));
    w.plugin("dns").is(Reconciling, "ClusterNotFound", "WorkloadCluster edge does not exist...");
    w.helm_release("dns").is_not_suspended();
    w.when_deleted(Namespace, NAMESPACE).helm_release("dns").is_suspended_for("Leaving");
}

#[test]
fn two_namespaces_cannot_share_a_helm_release_on_the_management_cluster() {
    let mut w = World::empty();
    let local = json!({ "target": "Management", "serviceAccountName": "installer", "releaseName": "shared" });
    w.create(Namespace, "other", json!({}));
    w.register("other/edge", json!({}));
    w.when(|w| ["other/second", "first"].iter().for_each(|name| w.add_plugin(name, local.clone())));
    w.plugin("first").requeues(until(2));
    w.assert_installed(&[]);

    w.later(2).assert_installed(&["shared"]);
    w.plugin("first")
        .is(Ready, "Installed", DONE)
        .status(json!({ "releaseName": "shared", "clusterIdentity": null }));
    let taken = "...addons/shared belongs to a Plugin in another namespace...--cascade=orphan...";
    w.plugin("other/second").is(Stalled, "Conflict", taken).events(&["Warning Conflict"]).requeues(ON_CHANGE);
}

#[test]
fn a_plugin_shows_what_flux_says_of_the_current_generation() {
    let mut w = World::dns(json!({}));
    w.flux_runs = false;
    w.when_set(Plugin, "dns", json!({ "values": { "a": 1 } }));
    w.plugin("dns").is(Reconciling, "Progressing", WORKING);
    let failed = ["Ready", "False", "UpgradeFailed"];
    #[rustfmt::skip]
    let cases = [
        (1, failed, "Progressing", WORKING, &[][..]),
        (2, failed, "ReleaseFailed", "UpgradeFailed: Flux says so", &["Warning ReleaseFailed"]),
        (2, ["Ready", "False", "ArtifactFailed"], "SourceNotReady", "Flux says so", &[]),
        (2, ["Ready", "Unknown", "Progressing"], "Progressing", WORKING, &[]),
    ];
    for (generation, condition, reason, message, events) in cases {
        flux_says(&mut w, HelmRelease, "dns", generation, &[condition]);
        w.plugin("dns").is(Reconciling, reason, message).events(events).requeues(ON_CHANGE);
    }
    flux_says(&mut w, HelmChart, "addon-839fbe6c3126", 1, &[["Ready", "False", "ChartPullError"]]);
    w.plugin("dns").is(Reconciling, "SourceNotReady", "HelmChart fleet/addon-839fbe6c3126: Flux says so");
}

#[test]
fn new_credentials_make_flux_retry_what_it_had_given_up() {
    let mut w = World::dns(json!({}));
    w.flux_runs = false;
    flux_says(
        &mut w,
        HelmRelease,
        "dns",
        1,
        &[["Ready", "False", "UpgradeFailed"], ["Stalled", "True", "RetriesExceeded"]],
    );
    w.plugin("dns").is(Reconciling, "ReleaseFailed", "UpgradeFailed: Flux says so").requeues(until(10));
    w.helm_release("dns").marked(json!({ REQUESTED_AT: null }));
    w.later(1).when(|w| w.add_kubeconfig("kubeconfig", "value")).plugin("dns").requeues(ON_CHANGE);
    w.helm_release("dns").marked(json!({ REQUESTED_AT: second(1), RESET_AT: second(1) }));
}

#[test]
fn a_requested_reconcile_is_handled_once_flux_has_made_it() {
    let mut w = World::dns(json!({}));
    w.flux_runs = false;
    w.now += SignedDuration::from_secs(1);
    w.when(|w| w.annotate(Plugin, "dns", REQUESTED_AT, "now"));
    w.plugin("dns")
        .is(Reconciling, "Progressing", "Flux has been asked...")
        .status(json!({ "lastHandledReconcileAt": null }));
    w.helm_release("dns").marked(json!({ REQUESTED_AT: second(1), RESET_AT: second(1) }));
    w.when(|w| w.flux_runs = true);
    w.plugin("dns").is(Ready, "Installed", DONE).status(json!({ "lastHandledReconcileAt": "now" }));
}

#[test]
fn anothers_edit_to_a_helm_release_is_undone_and_anothers_suspension_is_respected() {
    let mut w = World::dns(json!({ "values": { "a": 1 } }));
    let spec = w.at(HelmRelease, "dns")["spec"].clone();
    for edit in [json!({ "values": { "b": 2 } }), json!({ "interval": "1s" })] {
        assert_eq!(w.when_set(HelmRelease, "dns", edit).at(HelmRelease, "dns")["spec"], spec);
    }
    let theirs =
        "Someone else suspended the HelmRelease, so changes wait for: flux -n fleet resume helmrelease dns";
    w.when_set(HelmRelease, "dns", json!({ "suspend": true })).plugin("dns").is(Ready, "Suspended", theirs);
    w.when_set(Plugin, "dns", json!({ "values": { "a": 2 } })).plugin("dns").is(Paused, "Suspended", theirs);
    w.helm_release("dns").spec(json!({ "suspend": true, "values": { "a": 1 } }));
    w.when_set(HelmRelease, "dns", json!({ "suspend": false })).plugin("dns").is(Ready, "Installed", DONE);
    w.helm_release("dns").spec(json!({ "values": { "a": 2 } }));
}

#[test]
fn a_suspended_plugin_suspends_its_helm_release() {
    let mut w = World::dns(json!({}));
    w.when_set(Plugin, "dns", json!({ "suspend": true }));
    w.helm_release("dns").is_suspended_for("PluginSuspended");
    w.plugin("dns").is(Ready, "Suspended", "spec.suspend is set, so changes wait").events(&[]);
    w.when_set(Plugin, "dns", json!({ "suspend": false })).helm_release("dns").is_not_suspended();
    w.plugin("dns").is(Ready, "Installed", DONE).events(&["Normal Installed"]);
}

#[test]
fn a_helm_release_that_another_deletes_is_suspended_and_then_created_again() {
    let mut w = World::dns(json!({}));
    w.flux_runs = false;
    w.when_deleted(HelmRelease, "dns").helm_release("dns").is_suspended_for("Leaving");
    w.helm_release("dns").marked(json!({ "unmoor.dev/interrupted-at": second(0) }));
    w.plugin("dns").is(
        Reconciling,
        "Progressing",
        "The HelmRelease was deleted, and is created again once it is gone",
    );
    w.when(|w| w.flux_runs = true).plugin("dns").is(Ready, "Installed", DONE);
    w.helm_release("dns")
        .is_not_suspended()
        .marked(json!({ "unmoor.dev/interrupted-at": null, "unmoor.dev/made-namespace": null }));
}

#[test]
fn a_private_oci_chart_gets_its_own_sources() {
    let chart = json!({ "repository": "oci://example.org", "version": null, "insecure": true, "secretRef": { "name": "login" } });
    let w = World::dns(json!({ "chart": chart }));
    let repository = json!({ "type": "oci", "url": "oci://example.org", "insecure": true, "secretRef": { "name": "login" } });
    assert_has(
        w.all(HelmRepository),
        json!([{ "metadata": { "name": "unmoor-d5ff9111428e" }, "spec": repository }]),
    );
    let chart = json!({ "chart": "addon", "version": "*", "sourceRef": { "name": "unmoor-d5ff9111428e" } });
    assert_has(w.all(HelmChart), json!([{ "metadata": { "name": "addon-51976698862e" }, "spec": chart }]));
}

#[test]
fn a_source_stays_while_anyones_helm_release_uses_it() {
    let mut w = World::dns(json!({}));
    let sources = |w: &World| [HelmChart, HelmRepository].map(|kind| w.all(kind).len());
    let chart = json!({ "spec": { "sourceRef": w.all(HelmChart)[0]["spec"]["sourceRef"] } });
    w.create(
        HelmRelease,
        "theirs",
        json!({ "spec": { "releaseName": "x", "suspend": true, "chart": chart } }),
    );
    assert_eq!(sources(w.when_deleted(Plugin, "dns")), [0, 1]);
    assert_eq!(sources(w.when_deleted(HelmRelease, "theirs")), [0, 0]);
}

#[test]
fn an_orphaned_helm_release_goes_back_only_to_a_plugin_with_the_same_release_name() {
    let mut w = World::dns(json!({}));
    w.when(|w| w.vanish(Plugin)).helm_release("dns").marked(json!({ "unmoor.dev/orphaned-at": second(0) }));
    w.helm_release("dns")
        .events(&["Warning Orphaned: Its Plugin is gone...within 10m..."])
        .requeues(until(600));
    w.when(|w| w.add_plugin("dns", json!({}))).plugin("dns").is(Ready, "Installed", DONE);
    w.helm_release("dns").marked(json!({ "unmoor.dev/orphaned-at": null })).requeues(ON_CHANGE);

    w.when(|w| w.add_plugin("dns", json!({ "releaseName": "other" })));
    w.plugin("dns").is(
        Stalled,
        "Conflict",
        "HelmRelease fleet/dns is unmoor's, but has another...within 10m...",
    );
    w.helm_release("dns").events(&["Warning Conflict", "Warning Orphaned"]).requeues(until(600));
    w.when(|w| w.add_plugin("third", json!({ "releaseName": "dns" })));
    w.plugin("third").is(Stalled, "Conflict", "...addons/dns belongs to HelmRelease dns; ...");
    w.plugin("third").marked(json!({ "unmoor.dev/in-conflict": "uid-..." }));

    w.when_deleted(Namespace, NAMESPACE).report(CLUSTER).is_clean().outcomes(&[
        "dns NeverInstalled: The Plugin never had a HelmRelease",
        "third NeverInstalled: The Plugin never had a HelmRelease",
        "dns Retained: The HelmRelease had no readable Plugin...",
    ]);
    w.assert_installed(&["dns"]);
}

#[test]
fn a_plugin_that_does_not_decode_names_the_field_and_still_counts_as_a_dependent() {
    let mut w = World::dns(json!({}));
    let error = "Plugin fleet/shop cannot be decoded at spec.suspend: correct that field...";
    w.when(|w| w.add_plugin("shop", json!({ "suspend": 3, "dependsOn": [{ "plugin": "dns" }] })));
    w.plugin("shop").is(Stalled, "Unreadable", error).events(&["Warning Unreadable"]).fails(ON_CHANGE, error);
    w.cluster().status(json!({ "plugins": { "ready": 1, "total": 2 } }));
    w.when_deleted(Plugin, "dns").plugin("dns").is(Uninstalling, "WaitingForDependents", "...are gone: shop");
}

#[test]
fn a_release_whose_uninstall_stopped_halfway_gets_the_command_that_brings_it_back() {
    let (failure, remedy) =
        ("dns has no deployed releases", "...helm rollback -n addons dns 1 --force-conflicts");
    for (message, status, remedy) in
        [(failure, "uninstalling", remedy), (failure, "failed", ""), ("boom", "uninstalling", "")]
    {
        let mut w = World::without_flux();
        w.records.insert("dns".into(), vec![json!({ "status": status })]);
        let ready = json!({ "type": "Ready", "status": "False", "reason": "UpgradeFailed", "message": message, "lastTransitionTime": w.now });
        w.when(|w| w.edit(HelmRelease, "dns", json!({ "status": { "conditions": [ready] } })));
        w.plugin("dns").is(Reconciling, "ReleaseFailed", &format!("UpgradeFailed: {message}{remedy}"));
    }
}
