//! `delete` and `report`.

use std::process::Stdio;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use unmoor_e2e::api::{self, is_terminating, items, mentions};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::fleet::tenant::policy;

use super::pin;
use crate::presets::prod;

crate::harness::scenarios! {
    together: [
        delete_asks_and_ends_with_the_verdict,
        the_watching_ends_and_the_deletion_goes_on,
        a_report_outlives_its_namespace,
    ]
}

async fn delete_asks_and_ends_with_the_verdict(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.preset("dns", json!({})).await?;
    fleet
        .install(
            "stuck",
            "edge",
            json!({ "values": { "stuck": true }, "uninstall": { "timeout": "1s", "disableWait": true } }),
        )
        .await?;
    fleet.rolled_out("dns", 1).await?;

    pin("delete-with-no-terminal", &fleet.unmoor("delete preset dns").await?);
    let (code, shown) = fleet.on_terminal(fleet.command("delete preset dns")?, "\n").await?;
    assert!(
        code == Some(1) && shown.contains("[y/N]") && !is_terminating(&fleet.presets.get("dns").await?),
        "{shown}"
    );
    let (code, shown) = fleet.on_terminal(fleet.command("delete preset dns")?, "y\n").await?;
    mentions(&shown, &["plugins gone", "dns-edge is gone", "Clean: preset"]);
    assert!(code == Some(0) && !fleet.presets.exists("dns").await?);
    cluster.lacks("dns").await?;

    let left = fleet.unmoor("delete plugin/stuck --yes -o json").await?.exits(1)?.json()?;
    assert_eq!(
        [&left["deletions"][0]["verdict"], &left["deletions"][0]["residue"][0]["name"]],
        ["Residue", "stuck"]
    );

    fleet.install("cni", "edge", json!({})).await?;
    fleet.cluster_without_secret("other", json!({})).await?;
    fleet.unmoor("delete cluster -l env=test --yes").await?.exits(1)?;
    pin("delete-a-cluster", &fleet.unmoor("delete cluster -l env=prod --policy offboard --yes").await?);
    assert!(!is_terminating(&fleet.clusters.get("other").await?));
    cluster.lacks("cni").await
}

async fn the_watching_ends_and_the_deletion_goes_on(fleet: &Fleet) -> Result<()> {
    fleet.register("edge", json!({ "suspend": true })).await?;
    fleet.add("dns", "edge", json!({})).await?;
    fleet.not_ready("dns", "ClusterPaused").await?;
    let child =
        fleet.command("delete plugin dns --yes")?.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    fleet.pending("dns", "ClusterPaused").await?;
    kill_process(child.id().and_then(|id| Pid::from_raw(id as i32)).context("it has ended")?, Signal::INT)?;
    let output = child.wait_with_output().await?;
    assert_eq!(output.status.code(), Some(1));
    mentions(&String::from_utf8(output.stderr)?, &["Stopped watching. The deletion goes on."]);

    pin("delete-that-times-out", &fleet.unmoor("delete plugin dns --yes --timeout 1s").await?);
    fleet.unmoor("delete plugin dns --yes --wait=false").await?.exits(0)?;

    // A finalizer that someone strips leaves no record, and that is not Clean.
    let child = fleet
        .command("delete plugin dns --yes --policy Retain")?
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    fleet.plugins.until("dns", "be retained", |plugin| plugin["spec"]["deletionPolicy"] == "Retain").await?;
    fleet.strip("dns").await?;
    let output = child.wait_with_output().await?;
    assert!(output.status.code() == Some(1) && output.stdout.starts_with(b"Unknown"), "{output:?}");
    Ok(())
}

async fn a_report_outlives_its_namespace(fleet: &Fleet) -> Result<()> {
    let maps = fleet.objects(api::CONFIG_MAP);
    maps.create("edge-data", json!({ "metadata": { "finalizers": ["example.org/slow"] } })).await?;
    fleet.let_controller_clean(&[]).await?;
    fleet.apply_policy(policy(json!([{ "name": "data", "match": { "kind": "ConfigMap", "name": "edge-data" }, "timeout": "1s" }]))).await?;
    fleet.register("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    fleet.add("dns", "edge", json!({})).await?;
    crate::presets::waiting(fleet, "dns").await?;
    pin("delete-with-residue", &fleet.unmoor("delete cluster edge --yes").await?);
    pin("report-list", &fleet.unmoor("report").await?);
    pin("report-residue", &fleet.unmoor(&format!("report --residue -n {}", fleet.namespace)).await?);
    let everywhere = fleet.unmoor("report --residue -o json").await?.exits(1)?.json()?;
    assert!(
        items(&everywhere["reports"])
            .iter()
            .any(|report| report["spec"]["subject"]["namespace"] == *fleet.namespace)
    );
    mentions(&fleet.unmoor("report edgy").await?.exits(1)?.stderr, &["did you mean edge?"]);

    let namespaces = fleet.sandbox.management.objects(api::NAMESPACE, "");
    namespaces.delete(&fleet.namespace).await?;
    let is_emptied = |namespace: &serde_json::Value| {
        api::condition(namespace, "NamespaceFinalizersRemaining")["status"] == "True"
    };
    namespaces.until(&fleet.namespace, "be emptied", is_emptied).await?;
    let why = fleet.unmoor(&format!("why namespace {}", fleet.namespace)).await?;
    pin("why-a-namespace", &why);
    fleet.paste(why.command()?).await?;
    namespaces.until_gone(&fleet.namespace).await?;
    fleet.report("edge", "Clean").await?;
    pin("report", &fleet.unmoor("report edge").await?);
    Ok(())
}
