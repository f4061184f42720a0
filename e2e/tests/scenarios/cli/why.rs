//! `why`, for every reason that keeps a deleted Plugin. Each command that it prints is run.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, mentions};
use unmoor_e2e::fleet::tenant::policy;
use unmoor_e2e::fleet::{Fleet, Output};
use unmoor_e2e::sandbox::Traffic;

use super::pin;
use crate::management;

crate::harness::scenarios! {
    together: [
        why_frees_a_plugin_from_what_it_waits_for,
        why_frees_a_plugin_from_a_cluster_in_trouble,
        why_follows_a_cluster_to_a_failing_hook,
        why_frees_a_plugin_without_its_account,
        why_frees_a_cluster_from_a_hold,
    ],
    alone: [why_notices_that_flux_or_the_controller_is_silent]
}

/// Asks why, does as it says, and sees the Plugin end with this outcome.
async fn free(fleet: &Fleet, plugin: &str, outcome: &str) -> Result<Output> {
    let said = fleet.unmoor(&format!("why plugin {plugin}")).await?.exits(0)?;
    let command = said.command()?;
    fleet.paste(&format!("{command}{}", if command.contains(" delete ") { " --yes" } else { "" })).await?;
    fleet.removed(plugin, outcome).await?;
    Ok(said)
}

async fn why_frees_a_plugin_from_what_it_waits_for(fleet: &Fleet) -> Result<()> {
    fleet.cluster("edge", json!({})).await?;
    tokio::try_join!(
        fleet.install("certs", "edge", json!({})),
        fleet.install("ingress", "edge", json!({ "dependsOn": [{ "plugin": "certs" }] })),
        fleet.install("held", "edge", json!({})),
        fleet.install(
            "stuck",
            "edge",
            json!({ "values": { "stuck": true }, "uninstall": { "disableWait": true } })
        ),
        fleet.install("paused", "edge", json!({ "deletionPolicy": "Retain" })),
    )?;
    fleet.releases.set_finalizers("held", &["finalizers.fluxcd.io", "example.org/backup"]).await?;
    for name in ["certs", "held", "stuck"] {
        fleet.plugins.delete(name).await?;
    }
    fleet.pending("certs", "WaitingForDependents").await?;
    pin("why-WaitingForDependents", &free(fleet, "certs", "Uninstalled").await?);
    fleet.pending("stuck", "Verifying").await?;
    pin("why-Verifying", &free(fleet, "stuck", "Incomplete").await?);
    fleet.pending("held", "WaitingForFinalizer").await?;
    pin("why-WaitingForFinalizer", &free(fleet, "held", "Uninstalled").await?);

    fleet.edit_cluster("edge", json!({ "suspend": true })).await?;
    fleet.clusters.until_condition("edge", "Ready", false, "Suspended").await?;
    fleet.plugins.delete("paused").await?;
    fleet.pending("paused", "ClusterPaused").await?;
    pin("why-ClusterPaused", &free(fleet, "paused", "Retained").await?);
    Ok(())
}

async fn why_frees_a_plugin_from_a_cluster_in_trouble(fleet: &Fleet) -> Result<()> {
    let (cluster, other) = tokio::try_join!(fleet.cluster("edge", json!({})), fleet.workload("other"))?;
    let names = fleet.install_many("edge", 4).await?;
    fleet.settle(&cluster).await?;
    for (name, reason) in
        names.iter().zip(["KubeConfigMissing", "KubeConfigInvalid", "IdentityChanged", "ClusterUnreachable"])
    {
        match reason {
            "KubeConfigMissing" => fleet.secrets.delete("edge-kubeconfig").await?,
            "KubeConfigInvalid" => fleet.set_kubeconfig("edge", "nonsense").await?,
            "IdentityChanged" => fleet.set_kubeconfig("edge", fleet.kubeconfig(&other, "fleet")).await?,
            _ => {
                cluster.network.set(Traffic::Cut);
                fleet.set_kubeconfig("edge", fleet.kubeconfig(&cluster, "fleet")).await?;
            }
        }
        fleet.clusters.until_condition("edge", "Ready", false, reason).await?;
        let plan = fleet.unmoor(&format!("plan plugin {name} -o json")).await?.json()?;
        fleet.plugins.delete(name).await?;
        fleet.failing(name, reason).await?;
        assert_eq!(plan["deletions"][0]["verdict"], "Blocked");
        pin(&format!("why-{reason}"), &free(fleet, name, "Abandoned").await?);
        cluster.has(name).await?;
    }
    Ok(())
}

/// The kinds and reasons from a finding down to its first root cause.
fn chain(said: &Output) -> Result<Vec<String>> {
    let diagnosis = said.json()?;
    let links = std::iter::successors(Some(&diagnosis["finding"]), |link| link["because"].get(0));
    Ok(links
        .map(|link: &Value| format!("{}={}", api::text(&link["kind"]), api::text(&link["reason"])))
        .collect())
}

async fn why_follows_a_cluster_to_a_failing_hook(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.install("backups", "edge", json!({ "values": { "failingHook": true } })).await?;
    fleet.clusters.delete("edge").await?;
    fleet.failing("backups", "HelmUninstallFailed").await?;
    let expected =
        ["WorkloadCluster=TearingDown", "Plugin=HelmUninstallFailed", "HelmRelease=UninstallFailed"];
    api::eventually("Flux to confirm", async || {
        Ok(chain(&fleet.unmoor("why cluster edge -o json").await?)? == expected)
    })
    .await?;
    let said = fleet.unmoor("why cluster edge").await?;
    mentions(
        &said.stdout,
        &["backups-that-do-not-exist", "disableHooks", "Left behind: Whatever those hooks"],
    );
    fleet.paste(said.command()?).await?;
    fleet.torn_down("edge", "Clean").await?;
    cluster.lacks("backups").await
}

async fn why_frees_a_plugin_without_its_account(fleet: &Fleet) -> Result<()> {
    management::prepare(fleet, json!({})).await?;
    management::install(fleet, "edge", json!({})).await?;
    fleet.objects(api::SERVICE_ACCOUNT).delete("installer").await?;
    fleet.plugins.delete("dns-record").await?;
    fleet.failing("dns-record", "ServiceAccountMissing").await?;
    pin("why-ServiceAccountMissing", &free(fleet, "dns-record", "Abandoned").await?);
    Ok(())
}

async fn why_frees_a_cluster_from_a_hold(fleet: &Fleet) -> Result<()> {
    fleet
        .objects(api::CONFIG_MAP)
        .create("data", json!({ "metadata": { "finalizers": ["example.org/slow"] } }))
        .await?;
    fleet.let_controller_clean(&[]).await?;
    fleet.apply_policy(policy(json!([{ "name": "data", "match": { "kind": "ConfigMap", "name": "data" }, "timeout": "1s", "onFailure": "Hold" }]))).await?;
    crate::policies::register(fleet, "edge", json!({})).await?;
    fleet.clusters.delete("edge").await?;
    fleet.clusters.until_condition("edge", "Ready", false, "Blocked").await?;
    let said = fleet.unmoor("why cluster edge").await?;
    pin("why-a-hold", &said);
    fleet.paste(said.command()?).await?;
    fleet.torn_down("edge", "Residue").await.map(drop)
}

async fn why_notices_that_flux_or_the_controller_is_silent(fleet: &Fleet) -> Result<()> {
    fleet.cluster("edge", json!({})).await?;
    tokio::try_join!(
        fleet.install("patient", "edge", json!({})),
        fleet.install("hasty", "edge", json!({ "uninstall": { "timeout": "1s" } }))
    )?;
    fleet.sandbox.stop_flux().await?;
    fleet.plugins.delete_all().await?;
    fleet.failing("hasty", "Timeout").await?;
    pin("why-Timeout", &free(fleet, "hasty", "Abandoned").await?);
    let expected = ["Plugin=WaitingForFlux", "HelmRelease=FluxNotAnswering"];
    api::eventually("the silence", async || {
        Ok(chain(&fleet.unmoor("why plugin patient -o json").await?)? == expected)
    })
    .await?;

    fleet.sandbox.terminate_controller().await?;
    let said = fleet.unmoor("why plugin patient").await?;
    pin("why-WaitingForFlux", &said);
    fleet.paste(said.command()?).await?;
    fleet.sandbox.start_controller(&[]).await?;
    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Helm).await?;
    fleet.removed("patient", "Abandoned").await.map(drop)
}
