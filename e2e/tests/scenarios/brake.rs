//! Removals that nobody asked for.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, eventually, is_terminating, items, mentions};
use unmoor_e2e::fleet::{Fleet, follow};
use unmoor_e2e::sandbox::providers::SVELTOS;

use crate::presets::{prod, waiting};

crate::harness::scenarios! {
    together: [
        case_05_a_label_that_comes_back_touches_nothing,
        case_06_a_selector_typo_is_held_whole,
        a_settled_loss_uninstalls_and_spends_the_allowance,
    ],
    alone: [case_01_an_absent_management_api_deletes_nothing, case_02_a_failed_list_prunes_nothing]
}

async fn until_lost(fleet: &Fleet, count: usize) -> Result<Value> {
    fleet
        .presets
        .until("dns", "count its lost matches", |preset| {
            items(&preset["status"]["removal"]["pending"]).len() == count
        })
        .await
}

async fn case_05_a_label_that_comes_back_touches_nothing(fleet: &Fleet) -> Result<()> {
    prod(fleet, "edge").await?;
    fleet.preset("dns", json!({ "removal": { "settle": "1h" } })).await?;
    fleet.rolled_out("dns", 1).await?;
    let before = fleet.plugins.get("dns-edge").await?;

    fleet.clusters.label("edge", json!({ "env": null })).await?;
    assert_eq!(until_lost(fleet, 1).await?["status"]["removal"]["pending"][0]["state"], "Settling");
    fleet.clusters.label("edge", json!({ "env": "prod" })).await?;
    until_lost(fleet, 0).await?;
    fleet.edit_preset("dns", json!({ "removal": { "settle": "1s" } })).await?;
    fleet.presets.until_condition("dns", "Ready", true, "Installed").await?;
    assert_eq!(fleet.plugins.get("dns-edge").await?, before);
    Ok(())
}

async fn case_06_a_selector_typo_is_held_whole(fleet: &Fleet) -> Result<()> {
    let select = async |env: &str| {
        fleet.edit_preset("dns", json!({ "clusterSelector": { "matchLabels": { "env": env } } })).await
    };
    let names: Vec<String> = (1..=40).map(|number| format!("edge-{number}")).collect();
    try_join_all(names.iter().map(|name| fleet.cluster_without_secret(name, json!({ "env": "prod" }))))
        .await?;
    fleet.preset("dns", json!({})).await?;
    fleet.presets.until("dns", "have its Plugins", |preset| preset["status"]["updated"] == 40).await?;

    select("prdo").await?;
    let first = fleet.held("dns", 40).await?;
    mentions(&fleet.event("dns", "RemovalHeld").await?, &["40 removals are held", &first]);
    select("prod").await?;
    until_lost(fleet, 0).await?;

    // An approval that comes too late does not cover the same mistake made again.
    fleet.presets.annotate("dns", json!({ "unmoor.dev/approve-removal": first })).await?;
    select("prdo").await?;
    assert_ne!(fleet.held("dns", 40).await?, first);
    assert_eq!(fleet.plugins.list("").await?.iter().filter(|plugin| !is_terminating(plugin)).count(), 40);

    let message = fleet.presets.until_condition("dns", "Stalled", true, "RemovalHeld").await?;
    follow(&json!(message), fleet.sandbox.management.kubeconfig("admin")?).await?;
    fleet.plugins.until_none("").await
}

async fn a_settled_loss_uninstalls_and_spends_the_allowance(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.cluster_without_secret("second", json!({ "env": "prod" })).await?;
    fleet.preset("dns", json!({ "removal": { "maxUnapproved": 1 } })).await?;
    fleet.installed("dns-edge").await?;
    let before = waiting(fleet, "dns-second").await?;

    fleet.clusters.label("edge", json!({ "env": null })).await?;
    fleet.removed("dns-edge", "Uninstalled").await?;
    cluster.lacks("dns").await?;
    fleet.clusters.label("second", json!({ "env": null })).await?;
    fleet.held("dns", 1).await?;
    assert_eq!(fleet.plugins.get("dns-second").await?, before);
    Ok(())
}

async fn case_01_an_absent_management_api_deletes_nothing(fleet: &Fleet) -> Result<()> {
    let metadata = json!({ "labels": { "env": "prod" }, "annotations": { "unmoor.dev/teardown-timeout": "2s", "unmoor.dev/deletion-policy": "Offboard" } });
    let cluster = fleet.discovered(SVELTOS, "edge", json!({ "metadata": metadata })).await?;
    fleet.preset("dns", json!({})).await?;
    fleet.rolled_out("dns", 1).await?;
    let management = &fleet.sandbox.management;
    let (requests, said) = (fleet.audit()?.len(), fleet.sandbox.controller_log()?.len());

    // The management API is away for longer than the preset settles, and than the cluster waits for its origin.
    management.stop().await?;
    let failures =
        || Ok(fleet.sandbox.controller_log()?[said..].matches("cannot watch sveltosclusters").count());
    eventually("five failed watches", async || failures().map(|count| count >= 5)).await?;
    management.start().await?;

    fleet
        .discoverable_origin(SVELTOS, "later", json!({ "metadata": { "labels": { "env": "prod" } } }))
        .await?;
    waiting(fleet, "dns-later").await?;
    let is_deletion = |request: &&Value| {
        request["verb"] == "delete" && request["objectRef"]["namespace"] == *fleet.namespace
    };
    assert_eq!(fleet.audit()?[requests..].iter().find(is_deletion), None);
    fleet.edit_cluster("edge", json!({ "teardownTimeout": "1m" })).await?;
    cluster.has("dns").await
}

async fn case_02_a_failed_list_prunes_nothing(fleet: &Fleet) -> Result<()> {
    for name in ["kept", "lost"] {
        fleet.cluster_without_secret(name, json!({ "env": "prod" })).await?;
    }
    fleet.preset("dns", json!({})).await?;
    let before = [waiting(fleet, "dns-kept").await?, waiting(fleet, "dns-lost").await?];

    fleet.forbid("list", "workloadclusters").await?;
    fleet.clusters.label("lost", json!({ "env": null })).await?;
    mentions(
        &fleet.presets.until_condition("dns", "Ready", false, "RequestFailed").await?,
        &["cannot list workloadclusters"],
    );
    assert_eq!(fleet.presets.get("dns").await?["status"]["removal"], Value::Null);
    assert_eq!(fleet.plugins.list("").await?, before);

    fleet.sandbox.allow_all().await?;
    fleet.plugins.until_gone("dns-lost").await?;
    assert!(!api::is_terminating(&fleet.plugins.get("dns-kept").await?));
    Ok(())
}
