//! Deleting a Plugin while its cluster stays: what it waits for, and what frees it.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, Kind, is_terminating, mentions};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::sandbox::Traffic;

crate::harness::scenarios! {
    together: [
        case_11_a_failing_hook_is_reported_and_disable_hooks_frees_it,
        case_12_a_suspended_plugin_is_really_uninstalled,
        case_14_custom_resources_go_before_their_operator,
        case_15_a_release_that_another_tool_suspended_is_really_uninstalled,
        case_16_without_its_kubeconfig_a_plugin_stays_until_that_is_mended,
        an_unreachable_cluster_holds_a_plugin_until_it_is_back,
        another_cluster_behind_the_secret_is_not_uninstalled_from,
        a_foreign_finalizer_on_the_helm_release_is_named_and_left,
        retain_leaves_the_release_without_contact,
        the_order_of_uninstalls_runs_through_a_retained_plugin,
        a_suspended_cluster_holds_a_removal,
        a_plugin_whose_cluster_is_absent_is_released,
    ],
    alone: [an_old_failure_is_not_taken_for_a_new_one]
}

async fn case_11_a_failing_hook_is_reported_and_disable_hooks_frees_it(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("backups", "edge", json!({ "values": { "failingHook": true } })).await?;
    fleet.plugins.delete("backups").await?;
    mentions(
        &fleet.failing("backups", "HelmUninstallFailed").await?,
        &["backups-that-do-not-exist", "disableHooks"],
    );
    fleet.event("backups", "HelmUninstallFailed").await?;
    cluster.addon("backups").await?;

    fleet.edit("backups", json!({ "uninstall": { "disableHooks": true } })).await?;
    fleet.removed("backups", "Uninstalled").await?;
    cluster.lacks("backups").await
}

async fn case_12_a_suspended_plugin_is_really_uninstalled(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.edit("dns", json!({ "suspend": true })).await?;
    fleet.until_suspended("dns", true).await?;
    fleet.remove("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn case_14_custom_resources_go_before_their_operator(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    let widgets = cluster.objects(Kind("example.org/v1", "Widget", "widgets"));
    fleet.install("operator", "edge", json!({ "chart": { "name": "operator" } })).await?;
    fleet
        .install(
            "widgets",
            "edge",
            json!({ "chart": { "name": "widgets" }, "dependsOn": [{ "plugin": "operator" }] }),
        )
        .await?;

    fleet.plugins.delete_all().await?;
    mentions(&fleet.pending("operator", "WaitingForDependents").await?, &["widgets"]);
    widgets.until("widgets", "be deleted", is_terminating).await?;
    fleet.pending("widgets", "WaitingForFlux").await?;
    assert!(!is_terminating(&fleet.releases.get("operator").await?));
    widgets.set_finalizers("widgets", &[]).await?;

    fleet.removed("widgets", "Uninstalled").await?;
    fleet.removed("operator", "Uninstalled").await?;
    fleet.went_before("widgets", "operator").await?;
    cluster.plane.objects(api::CRD, "").until_gone("widgets.example.org").await
}

async fn case_15_a_release_that_another_tool_suspended_is_really_uninstalled(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.releases.patch("dns", json!({ "spec": { "suspend": true } })).await?;
    mentions(&fleet.plugins.until_condition("dns", "Ready", true, "Suspended").await?, &["Someone else"]);
    assert_eq!(fleet.releases.get("dns").await?["spec"]["suspend"], true);
    fleet.remove("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn case_16_without_its_kubeconfig_a_plugin_stays_until_that_is_mended(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.secrets.delete("edge-kubeconfig").await?;
    fleet.plugins.delete("dns").await?;
    mentions(&fleet.failing("dns", "KubeConfigMissing").await?, &["edge-kubeconfig", "Retain"]);
    fleet.set_kubeconfig("edge", "not a kubeconfig").await?;
    fleet.failing("dns", "KubeConfigInvalid").await?;
    assert!(!is_terminating(&fleet.releases.get("dns").await?));
    cluster.has("dns").await?;

    fleet.set_kubeconfig("edge", fleet.kubeconfig(&cluster, "fleet")).await?;
    fleet.removed("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn an_unreachable_cluster_holds_a_plugin_until_it_is_back(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({ "uninstall": { "timeout": "1s" } })).await?;
    cluster.network.set(Traffic::Cut);
    fleet.plugins.delete("dns").await?;
    fleet.failing("dns", "ClusterUnreachable").await?;
    // A reconcile after uninstall.timeout must not turn the failure into success.
    let overdue = Instant::now() + Duration::from_secs(2);
    api::eventually("the timeout", async || Ok(Instant::now() > overdue)).await?;
    fleet.plugins.reconcile("dns").await?;
    fleet.failing("dns", "ClusterUnreachable").await?;

    fleet.edit("dns", json!({ "uninstall": null })).await?;
    cluster.network.set(Traffic::Forward);
    fleet.removed("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn another_cluster_behind_the_secret_is_not_uninstalled_from(fleet: &Fleet) -> Result<()> {
    let (cluster, other) =
        (fleet.cluster("edge", json!({})).await?, fleet.cluster("other", json!({})).await?);
    fleet.install("dns", "edge", json!({})).await?;
    fleet.install("other-dns", "other", json!({ "releaseName": "dns" })).await?;
    fleet.settle(&cluster).await?;
    fleet.set_kubeconfig("edge", fleet.kubeconfig(&other, "fleet")).await?;
    fleet.plugins.delete("dns").await?;
    fleet.failing("dns", "IdentityChanged").await?;

    fleet.set_kubeconfig("edge", fleet.kubeconfig(&cluster, "fleet")).await?;
    fleet.removed("dns", "Uninstalled").await?;
    cluster.lacks("dns").await?;
    other.has("dns").await
}

async fn a_foreign_finalizer_on_the_helm_release_is_named_and_left(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.releases.set_finalizers("dns", &["finalizers.fluxcd.io", "example.org/backup"]).await?;
    fleet.plugins.delete("dns").await?;
    mentions(&fleet.pending("dns", "WaitingForFinalizer").await?, &["example.org/backup"]);
    fleet.edit("dns", json!({ "uninstall": { "timeout": "1s" } })).await?;
    mentions(&fleet.failing("dns", "Timeout").await?, &["example.org/backup"]);

    fleet.releases.set_finalizers("dns", &[]).await?;
    fleet.removed("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn retain_leaves_the_release_without_contact(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("cni", "edge", json!({ "deletionPolicy": "Retain" })).await?;
    fleet.install("dns", "edge", json!({ "dependsOn": [{ "plugin": "cni" }] })).await?;
    let before = fleet.settle(&cluster).await?;
    fleet.remove("cni", "Retained").await?;
    assert_eq!(cluster.contacts()?, before);
    mentions(&fleet.unmoor("report").await?.stdout, &["Plugin Retained"]);
    cluster.has("cni").await
}

async fn the_order_of_uninstalls_runs_through_a_retained_plugin(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("cni", "edge", json!({})).await?;
    fleet
        .install("db", "edge", json!({ "dependsOn": [{ "plugin": "cni" }], "deletionPolicy": "Retain" }))
        .await?;
    fleet.install("app", "edge", json!({ "dependsOn": [{ "plugin": "db" }] })).await?;
    fleet.releases.set_finalizers("app", &["finalizers.fluxcd.io", "example.org/backup"]).await?;
    fleet.plugins.delete("app").await?;
    fleet.pending("app", "WaitingForFinalizer").await?;
    for name in ["db", "cni"] {
        fleet.plugins.delete(name).await?;
        fleet.pending(name, "WaitingForDependents").await?;
    }
    fleet.until_suspended("db", true).await?;
    cluster.has("cni").await?;

    fleet.releases.set_finalizers("app", &[]).await?;
    for (name, outcome) in [("app", "Uninstalled"), ("db", "Retained"), ("cni", "Uninstalled")] {
        fleet.removed(name, outcome).await?;
    }
    cluster.has("db").await?;
    cluster.lacks("cni").await
}

async fn a_suspended_cluster_holds_a_removal(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    let before = fleet.settle(&cluster).await?;
    fleet.edit_cluster("edge", json!({ "suspend": true })).await?;
    fleet.not_ready("dns", "ClusterPaused").await?;
    fleet.until_suspended("dns", true).await?;
    fleet.plugins.delete("dns").await?;
    fleet.pending("dns", "ClusterPaused").await?;
    assert_eq!(cluster.contacts()?, before);

    fleet.edit_cluster("edge", json!({ "suspend": false })).await?;
    fleet.removed("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn a_plugin_whose_cluster_is_absent_is_released(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.edit_cluster("edge", json!({ "suspend": true })).await?;
    fleet.clusters.delete("edge").await?;
    fleet.report("edge", "Blocked").await?;
    fleet.clusters.set_finalizers("edge", &[]).await?;
    fleet.not_ready("dns", "ClusterNotFound").await?;
    mentions(
        &fleet.report("edge", "Residue").await?["status"].to_string(),
        &["finalizer was removed", "HelmRelease"],
    );

    mentions(&fleet.remove("dns", "Retained").await?, &["WorkloadCluster is gone"]);
    fleet.report("edge", "Unknown").await?;
    cluster.has("dns").await
}

async fn an_old_failure_is_not_taken_for_a_new_one(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.sandbox.stop_flux().await?;
    let failed = |type_: &str| {
        json!({
            "type": type_,
            "status": "False",
            "reason": "UninstallFailed",
            "message": "last week's failure",
            "lastTransitionTime": "2020-01-01T00:00:00Z",
            "observedGeneration": 2,
        })
    };
    fleet
        .releases
        .patch_status("dns", json!({ "failures": 3, "conditions": [failed("Ready"), failed("Released")] }))
        .await?;
    fleet.plugins.delete("dns").await?;
    let says_so = |plugin: &Value| {
        api::text(&api::condition(plugin, "UninstallPending")["message"]).contains("Flux to uninstall")
    };
    fleet.plugins.until("dns", "wait for Flux", says_so).await?;

    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Helm).await?;
    fleet.removed("dns", "Uninstalled").await?;
    assert_eq!(fleet.failures_of("dns"), Vec::<String>::new());
    cluster.lacks("dns").await
}
