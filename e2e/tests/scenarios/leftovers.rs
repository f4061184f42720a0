//! Removals that leave something, and the reports that say so.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, mentions};
use unmoor_e2e::fleet::{Fleet, follow, outcomes, residue};

crate::harness::scenarios! {
    together: [
        case_17_an_object_with_a_stuck_finalizer_is_named,
        a_leftover_that_goes_in_time_is_clean,
        kept_objects_and_kept_history_are_not_residue,
        retain_after_a_failure_is_abandoned_until_a_person_clears_it,
        a_secret_lost_during_the_uninstall_is_unverified,
    ],
    alone: [a_release_that_flux_forgot_is_incomplete]
}

async fn case_17_an_object_with_a_stuck_finalizer_is_named(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet
        .install("dns", "edge", json!({ "values": { "stuck": true }, "uninstall": { "timeout": "3s" } }))
        .await?;
    mentions(&fleet.remove("dns", "Incomplete").await?, &["ConfigMap", "/dns", "Helm uninstall failed"]);
    fleet.event("dns", "HelmUninstallFailed").await?;

    let report = fleet.report("dns", "Residue").await?;
    assert_eq!(
        (outcomes(&report), residue(&report)),
        (vec!["dns=Incomplete".into()], vec!["ConfigMap/dns=Present".into()])
    );
    let leftover = &report["status"]["residue"][0];
    assert_eq!(leftover["heldBy"], json!(["example.org/stuck"]));
    follow(&leftover["remedy"], cluster.plane.kubeconfig("admin")?).await?;
    assert_eq!(residue(&fleet.report("dns", "Clean").await?), Vec::<String>::new());
    cluster.lacks("dns").await
}

async fn a_leftover_that_goes_in_time_is_clean(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({ "uninstall": { "disableWait": true } })).await?;
    let (roles, role) = (cluster.plane.objects(api::CLUSTER_ROLE, ""), format!("{}:dns", fleet.namespace));
    roles.set_finalizers(&role, &["example.org/slow"]).await?;
    fleet.plugins.delete("dns").await?;
    mentions(&fleet.pending("dns", "Verifying").await?, &[&format!("ClusterRole {role}")]);
    roles.set_finalizers(&role, &[]).await?;
    fleet.removed("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn kept_objects_and_kept_history_are_not_residue(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet
        .install("dns", "edge", json!({ "values": { "keep": true }, "uninstall": { "keepHistory": true } }))
        .await?;
    fleet.edit("dns", json!({ "chart": { "version": "1.1.0" } })).await?;
    fleet.installed("dns").await?;
    fleet.remove("dns", "Uninstalled").await?;
    assert_eq!(cluster.parts("dns").await?, ["ServiceAccount"]);
    assert_eq!(cluster.objects(api::SECRET).list("owner=helm").await?.len(), 2);
    Ok(())
}

async fn retain_after_a_failure_is_abandoned_until_a_person_clears_it(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.secrets.delete("edge-kubeconfig").await?;
    fleet.plugins.delete("dns").await?;
    fleet.failing("dns", "KubeConfigMissing").await?;
    fleet.edit("dns", json!({ "deletionPolicy": "Retain" })).await?;
    fleet.removed("dns", "Abandoned").await?;
    cluster.has("dns").await?;
    let report = fleet.report("dns", "Residue").await?;
    assert_eq!(residue(&report)[0], "Release/dns=Present");
    assert!(residue(&report).contains(&"ConfigMap/dns=Unknown".to_owned()));

    fleet.set_kubeconfig("edge", fleet.kubeconfig(&cluster, "fleet")).await?;
    let is_read = |report: &Value| residue(report).contains(&"ConfigMap/dns=Present".to_owned());
    fleet.reports().until(api::name_of(&report), "be read again", is_read).await?;
    follow(&report["status"]["residue"][0]["remedy"], cluster.plane.kubeconfig("admin")?).await?;
    fleet.report("dns", "Clean").await?;
    cluster.lacks("dns").await
}

async fn a_secret_lost_during_the_uninstall_is_unverified(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("backups", "edge", json!({ "values": { "failingHook": true } })).await?;
    fleet.plugins.delete("backups").await?;
    fleet.failing("backups", "HelmUninstallFailed").await?;
    // Flux's next try finds no Secret, and silently removes its finalizer.
    fleet.secrets.delete("edge-kubeconfig").await?;
    mentions(&fleet.pending("backups", "Verifying").await?, &["could not be checked", "edge-kubeconfig"]);
    fleet.edit("backups", json!({ "uninstall": { "timeout": "1s" } })).await?;
    fleet.removed("backups", "Unverified").await?;
    fleet.report("backups", "Unknown").await?;

    fleet.set_kubeconfig("edge", fleet.kubeconfig(&cluster, "fleet")).await?;
    assert!(
        residue(&fleet.report("backups", "Residue").await?).contains(&"ConfigMap/backups=Present".to_owned())
    );
    Ok(())
}

async fn a_release_that_flux_forgot_is_incomplete(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({ "uninstall": { "timeout": "2s" } })).await?;
    // A restore brings a HelmRelease back without its status, and Flux then has nothing to uninstall.
    fleet.sandbox.stop_flux().await?;
    fleet
        .releases
        .patch_status("dns", json!({ "history": null, "inventory": null, "storageNamespace": null }))
        .await?;
    fleet.plugins.delete("dns").await?;
    fleet.failing("dns", "Timeout").await?;
    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Helm).await?;

    fleet.removed("dns", "Incomplete").await?;
    assert_eq!(residue(&fleet.report("dns", "Residue").await?)[0], "Release/dns=Present");
    cluster.has("dns").await
}
