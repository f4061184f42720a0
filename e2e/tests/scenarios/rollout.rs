//! A preset over many clusters.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use unmoor_e2e::api::{self, condition, mentions, text};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::sandbox::proxy::{Proxy, with_identity};

use crate::presets::prod;

crate::harness::scenarios! {
    together: [a_rollout_takes_turns_and_stops_at_a_failure],
    alone: [a_label_change_in_a_large_fleet_writes_only_that_clusters_objects]
}

async fn a_rollout_takes_turns_and_stops_at_a_failure(fleet: &Fleet) -> Result<()> {
    let (first, second) = tokio::try_join!(prod(fleet, "b"), prod(fleet, "c"))?;
    fleet.cluster_without_secret("a", json!({ "env": "prod" })).await?;
    fleet.preset("dns", json!({ "rollout": { "maxUnavailable": 1 } })).await?;
    tokio::try_join!(fleet.installed("dns-b"), fleet.installed("dns-c"))?;
    let set = async |values: Value| {
        fleet.edit_preset("dns", json!({ "template": { "spec": { "values": values } } })).await
    };

    set(json!({ "broken": true })).await?;
    mentions(
        &fleet.presets.until_condition("dns", "Stalled", true, "RolloutHalted").await?,
        &["failed on b"],
    );
    mentions(&fleet.presets.get("dns").await?["status"]["failures"].to_string(), &["the values are broken"]);
    assert_eq!(fleet.plugins.get("dns-c").await?["metadata"]["generation"], 1);

    set(json!({ "broken": null, "greeting": "mended" })).await?;
    let is_mended = |plugin: &Value| plugin["spec"]["values"]["greeting"] == "mended";
    let is_done = |plugin: &Value| {
        is_mended(plugin)
            && condition(plugin, "Ready")["status"] == "True"
            && plugin["status"]["observedGeneration"] == plugin["metadata"]["generation"]
    };
    let (done, begun) = (
        fleet.first(api::PLUGIN, "dns-b", |p, _| is_done(p)).await?,
        fleet.first(api::PLUGIN, "dns-c", |p, _| is_mended(p)).await?,
    );
    assert!(done < begun, "two clusters had the change at once");
    fleet.installed("dns-c").await?;
    for cluster in [first, second] {
        assert_eq!(cluster.addon("dns").await?["data"]["greeting"], "mended");
    }
    Ok(())
}

/// `CLUSTERS` sets the fleet's size. Helm is skipped, and all the clusters are one API server.
async fn a_label_change_in_a_large_fleet_writes_only_that_clusters_objects(fleet: &Fleet) -> Result<()> {
    let size: usize = std::env::var("CLUSTERS").map_or(Ok(12), |size| size.parse())?;
    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Nothing).await?;
    let cluster = fleet.workload("shared").await?;
    let proxy = Proxy::to(&cluster.plane, "workload", fleet.sandbox.pki(), &Default::default()).await?;
    let register = async |number| {
        let (name, kubeconfig) =
            (format!("edge-{number}"), fleet.sandbox.pki().kubeconfig(proxy.port, "fleet"));
        fleet.set_kubeconfig(&name, with_identity(kubeconfig, &name)).await?;
        fleet.register_labelled(&name, json!({ "env": "prod", "zone": "a" }), json!({})).await
    };
    stream::iter(1..=size).map(register).buffer_unordered(8).try_collect::<()>().await?;
    let all = |holds: fn(&Value) -> bool| {
        move |objects: &[Value]| objects.len() == size && objects.iter().all(holds)
    };
    fleet
        .clusters
        .until_all(
            Default::default(),
            "to be Ready",
            all(|cluster| condition(cluster, "Ready")["status"] == "True"),
        )
        .await?;

    let started = Instant::now();
    fleet.preset("dns", json!({ "templatedValues": { "greeting": "{{ cluster.labels.zone }}" } })).await?;
    fleet.releases.until_all(Default::default(), "to exist", all(|_| true)).await?;
    let created = started.elapsed().as_secs_f64();
    fleet.rolled_out("dns", size).await?;
    println!(
        "A preset over {size} clusters had its HelmReleases after {created:.1} s, and was Ready after {:.1} s.",
        started.elapsed().as_secs_f64()
    );
    fleet
        .clusters
        .until_all(
            Default::default(),
            "to count their Plugins",
            all(|cluster| cluster["status"]["plugins"]["ready"] == 1),
        )
        .await?;

    let requests = fleet.audit()?.len();
    fleet.clusters.label("edge-7", json!({ "zone": "b" })).await?;
    fleet
        .releases
        .until("dns-edge-7", "change", |release| release["spec"]["values"]["greeting"] == "b")
        .await?;
    fleet.installed("dns-edge-7").await?;
    fleet.rolled_out("dns", size).await?;
    let is_write = |request: &&Value| {
        let target = &request["objectRef"];
        request["user"]["username"] == unmoor_e2e::sandbox::ACCOUNT
            && target["namespace"] == *fleet.namespace
            && target["resource"] != "events"
            && !matches!(text(&request["verb"]), "get" | "list" | "watch")
    };
    let audit = fleet.audit()?;
    let written: BTreeSet<&str> = audit[requests..]
        .iter()
        .filter(is_write)
        .map(|request| text(&request["objectRef"]["name"]))
        .collect();
    assert!(
        written.contains("dns-edge-7") && written.is_subset(&["dns", "dns-edge-7", "edge-7"].into()),
        "{written:?}"
    );
    Ok(())
}
