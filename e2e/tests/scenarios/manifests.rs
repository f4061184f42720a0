//! Plugins of plain manifests.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, mentions, merged};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::sandbox::charts::PASSWORD;

use crate::harness::Scenario;
use crate::kit::{map, object};
use crate::{collateral, removal};

crate::harness::scenarios! {
    together: [text_arrives_as_written_and_a_broken_source_removes_nothing]
}

/// The ones that run on manifests without `UNMOOR_SOAK`.
const SAMPLE: [&str; 4] = ["case_12", "case_14", "case_25", "case_27"];

/// The scenarios of removal and of the collateral guard once more, on Plugins of manifests. Those have no hooks.
pub fn of_removal_and_guard() -> Vec<Scenario> {
    let is_soak = std::env::var_os("UNMOOR_SOAK").is_some();
    let is_wanted = |it: &Scenario| {
        !it.name.contains("hook") && (is_soak || SAMPLE.iter().any(|case| it.name.contains(case)))
    };
    let again =
        |it: Scenario| Scenario { name: format!("manifests::{}", it.name), uses_manifests: true, ..it };
    removal::all().into_iter().chain(collateral::all()).filter(is_wanted).map(again).collect()
}

async fn text_arrives_as_written_and_a_broken_source_removes_nothing(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    let (sources, maps) = (fleet.objects(api::CONFIG_MAP), cluster.objects(api::CONFIG_MAP));
    let data =
        json!({ "rule": "{{ $labels.job }} <no value>\n---\n# kept\n\ttab é \u{1f600}", "mode": "0644" });
    let first = merged(map("first"), json!({ "data": data }));
    sources
        .create("source", json!({ "data": { "a": first.to_string(), "b": map("second").to_string() } }))
        .await?;
    let secret = object(api::SECRET, "login", json!({ "stringData": { "password": PASSWORD } }));
    fleet.secrets.create("source", json!({ "stringData": { "a": secret.to_string() } })).await?;
    let manifests = json!([{ "configMapRef": { "name": "source" } }, { "secretRef": { "name": "source" } }]);
    fleet.install("rules", "edge", json!({ "chart": null, "manifests": manifests })).await?;
    assert_eq!(maps.get("first").await?["data"], data);
    assert!(cluster.objects(api::SECRET).exists("login").await?);
    assert!(!fleet.releases.get("rules").await?.to_string().contains(PASSWORD));

    let broken = format!("password: [{PASSWORD}");
    fleet.secrets.patch("source", json!({ "stringData": { "b": broken } })).await?;
    mentions(&fleet.not_ready("rules", "InvalidManifests").await?, &["/source, key b, document 1, line 1"]);
    fleet.secrets.delete("source").await?;
    fleet.not_ready("rules", "SourceNotReady").await?;
    fleet.releases.reconcile("rules").await?;
    assert!(cluster.objects(api::SECRET).exists("login").await?);

    fleet.edit("rules", json!({ "manifests": [manifests[0]] })).await?;
    cluster.objects(api::SECRET).until_gone("login").await?;
    sources.patch("source", json!({ "data": { "b": Value::Null } })).await?;
    maps.until_gone("second").await?;
    fleet.installed("rules").await?;
    sources.delete("source").await?;
    fleet.remove("rules", "Uninstalled").await?;
    assert!(!maps.exists("first").await?);
    Ok(())
}
