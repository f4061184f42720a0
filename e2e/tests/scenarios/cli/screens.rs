//! Screens agree with each other, and say a thing once.

use anyhow::Result;
use serde_json::json;
use unmoor_e2e::api::{self, mentions};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::sandbox::providers::CLUSTER_API;

use super::pin;
use crate::presets::{prod, waiting};

crate::harness::scenarios! {
    together: [
        a_plan_of_several_presets_has_one_order,
        a_plan_of_a_file_shows_a_handover,
        a_plan_says_that_deleting_the_origin_is_a_destroy,
        a_blocked_plan_does_not_say_that_no_cluster_is_contacted,
        delete_shows_a_failure_once,
        status_shows_each_kind,
        status_gives_a_cluster_one_state,
        a_report_tells_how_each_drain_ended,
    ],
    alone: [why_shows_the_last_failure_during_a_retry]
}

async fn a_plan_of_several_presets_has_one_order(fleet: &Fleet) -> Result<()> {
    prod(fleet, "edge").await?;
    fleet.preset("cni", json!({})).await?;
    fleet
        .preset("dns", json!({ "template": { "spec": { "dependsOn": [{ "plugin": "cni-edge" }] } } }))
        .await?;
    fleet.rolled_out("dns", 1).await?;
    mentions(&fleet.unmoor("plan preset cni dns").await?.stdout, &["1      dns-edge", "2      cni-edge"]);
    Ok(())
}

async fn a_plan_of_a_file_shows_a_handover(fleet: &Fleet) -> Result<()> {
    prod(fleet, "edge").await?;
    let spec = |env: &str| json!({ "clusterSelector": { "matchLabels": { "env": env } }, "template": { "spec": { "releaseName": "dns" } } });
    fleet.preset("old", spec("prod")).await?;
    fleet.rolled_out("old", 1).await?;
    let preset = |name: &str, env| {
        let spec = fleet.preset_spec(spec(env));
        json!({ "apiVersion": api::PRESET.0, "kind": api::PRESET.1, "metadata": { "name": name }, "spec": spec })
    };
    let file = json!({ "items": [preset("old", "test"), preset("new", "prod")] });
    std::fs::write(fleet.sandbox.directory().join("handover.json"), file.to_string())?;
    pin("plan-a-handover", &fleet.unmoor("plan -f handover.json").await?);
    assert_eq!(
        fleet.unmoor("plan -f handover.json -o json").await?.json()?["changes"][1]["action"],
        "Install"
    );
    Ok(())
}

async fn a_plan_says_that_deleting_the_origin_is_a_destroy(fleet: &Fleet) -> Result<()> {
    fleet
        .discoverable_origin(CLUSTER_API, "found", json!({ "metadata": { "labels": { "env": "prod" } } }))
        .await?;
    fleet.preset("dns", json!({})).await?;
    waiting(fleet, "dns-found").await?;
    mentions(&fleet.unmoor("plan cluster found").await?.stdout, &["Deleting its Cluster found instead"]);
    assert!(!fleet.unmoor("plan cluster found --policy Destroy").await?.exits(0)?.stdout.contains("instead"));
    Ok(())
}

async fn a_blocked_plan_does_not_say_that_no_cluster_is_contacted(fleet: &Fleet) -> Result<()> {
    fleet.cluster("edge", json!({})).await?;
    fleet.install("cni", "edge", json!({})).await?;
    fleet.install("dns", "edge", json!({ "dependsOn": [{ "plugin": "cni" }] })).await?;
    let plan = fleet.unmoor("plan plugin cni").await?.stdout;
    assert!(plan.contains("it would not finish") && !plan.contains("No cluster is contacted"), "{plan}");
    Ok(())
}

async fn delete_shows_a_failure_once(fleet: &Fleet) -> Result<()> {
    prod(fleet, "edge").await?;
    fleet.preset("backups", json!({ "template": { "spec": { "values": { "failingHook": true } } } })).await?;
    fleet.rolled_out("backups", 1).await?;
    fleet.unmoor("delete preset backups --yes --wait=false").await?.exits(0)?;
    fleet.presets.until_condition("backups", "UninstallFailed", true, "HelmUninstallFailed").await?;
    let shown = fleet.unmoor("delete preset backups --yes --timeout 3s").await?.exits(1)?.stderr;
    assert_eq!(
        ["HelmUninstallFailed", "disableHooks"].map(|it| shown.matches(it).count()),
        [1, 1],
        "{shown}"
    );
    fleet
        .edit_preset("backups", json!({ "template": { "spec": { "uninstall": { "disableHooks": true } } } }))
        .await?;
    fleet.presets.until_gone("backups").await
}

async fn status_shows_each_kind(fleet: &Fleet) -> Result<()> {
    prod(fleet, "edge").await?;
    fleet.preset("dns", json!({})).await?;
    fleet.rolled_out("dns", 1).await?;
    let status = async |object| anyhow::Ok(fleet.unmoor(&format!("status {object}")).await?.exits(0)?.stdout);
    mentions(&status("preset dns").await?, &["/dns is Ready", "\nedge     -      1.0.0    Ready"]);
    mentions(&status("plugin dns-edge").await?, &["\ndns-edge  Ready"]);
    assert_eq!(status("cluster edge").await?, status("edge").await?);
    let preset = fleet.unmoor("status preset/dns -o json").await?.json()?;
    assert_eq!([&preset["presets"][0]["name"], &preset["otherPlugins"][0]["name"]], ["dns", "dns-edge"]);
    Ok(())
}

async fn status_gives_a_cluster_one_state(fleet: &Fleet) -> Result<()> {
    fleet.cluster("edge", json!({})).await?;
    fleet.add("dns", "edge", json!({ "suspend": true })).await?;
    fleet.not_ready("dns", "Suspended").await?;
    for line in ["status", "status edge"] {
        let shown = fleet.unmoor(line).await?.stdout;
        let row = shown.lines().find(|row| row.starts_with("edge "));
        assert_eq!(row.and_then(|row| row.split_whitespace().nth(1)), Some("Ready"), "{shown}");
    }
    Ok(())
}

async fn a_report_tells_how_each_drain_ended(fleet: &Fleet) -> Result<()> {
    let time = "2030-01-01T00:00:00.000000Z";
    let drain = |drain, found, gone| json!({ "drain": drain, "started": time, "finished": time, "found": found, "gone": gone });
    let unreadable = api::merged(drain("Nodes", 0, 0), json!({ "message": "no answer" }));
    let drains = [drain("LoadBalancers", 2, 2), drain("Volumes", 3, 1), unreadable];
    let subject = json!({ "kind": "Sweep", "namespace": fleet.namespace, "name": "edge", "uid": "1" });
    let spec = json!({ "subject": subject, "clusterName": "edge", "started": time });
    let status = json!({ "verdict": "Unknown", "finished": time, "drains": drains });
    fleet.reports().create(&fleet.namespace, json!({ "spec": spec, "status": status })).await?;
    let shown = fleet.unmoor("report edge").await?.stdout;
    let results: Vec<_> = shown.lines().filter_map(|row| Some(row.split_once("0.0s  ")?.1)).collect();
    assert_eq!(results, ["done", "gave up on 2 of 3", "may have left something"], "{shown}");
    fleet.reports().delete(&fleet.namespace).await
}

async fn why_shows_the_last_failure_during_a_retry(fleet: &Fleet) -> Result<()> {
    fleet.cluster("edge", json!({})).await?;
    fleet.install("backups", "edge", json!({ "values": { "failingHook": true } })).await?;
    fleet.plugins.delete("backups").await?;
    fleet.failing("backups", "HelmUninstallFailed").await?;
    fleet.sandbox.stop_flux().await?;
    fleet.edit("backups", json!({ "uninstall": { "disableHooks": true } })).await?;
    fleet.pending("backups", "WaitingForFlux").await?;
    mentions(&fleet.unmoor("why plugin backups").await?.stdout, &["backups-that-do-not-exist"]);
    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Helm).await?;
    fleet.removed("backups", "Uninstalled").await.map(drop)
}
