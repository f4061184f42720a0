//! A teardown in a crowded namespace, where the cache may answer its lists, while the watch is busy and lags.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use unmoor_e2e::api;
use unmoor_e2e::fleet::outcomes;
use unmoor_e2e::promises::request::Request;
use unmoor_e2e::sandbox::proxy::WatchFault;

use crate::rig::{Rig, Site};

/// The cache lacks the cluster's HelmRelease when the teardown begins. Trusting it would release the Plugin too soon.
pub async fn lag_behind(rig: &Rig) -> Result<String> {
    let mut site = rig.site().await?;
    site.connect(rig.workload_proxy.port).await?;
    site.register(json!({ "deletionPolicy": "Destroy" })).await?;
    let releases = site.objects(api::RELEASE);
    let other = json!({ "spec": { "suspend": true, "interval": "1h", "chartRef": { "kind": "HelmChart", "name": "none" } } });
    for number in 0..55 {
        releases.create(&format!("other-{number}"), other.clone()).await?;
    }
    // The cache has the others once it has this later one. It must not stay: a conflict over it would end the barrier's use.
    let plugins = site.objects(api::PLUGIN);
    site.add_plugin("dns", json!({})).await?;
    plugins.until_condition("dns", "Ready", true, "Installed").await?;
    plugins.delete("dns").await?;
    plugins.until_gone("dns").await?;

    let keep_busy = async {
        for number in 0_u32.. {
            releases.annotate("other-0", json!({ "example.org/count": number.to_string() })).await?;
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        anyhow::Ok(())
    };
    rig.faults.inject_into_watches(WatchFault::Lag, "helmreleases");
    let ended = tokio::select! { ended = keep_busy => ended, ended = tear_down(&site) => ended };
    rig.faults.inject_into_watches(WatchFault::None, "");
    ended?;

    let selector = format!("unmoor.dev/namespace={},!unmoor.dev/plugin", site.record.namespace);
    let reports = rig.sandbox.management.objects(api::REPORT, "").list(&selector).await?;
    let found: Vec<_> = reports.iter().map(outcomes).collect();
    ensure!(found == [["late=Skipped"]], "the outcomes are {found:?}");
    ensure!(releases.list("unmoor.dev/cluster").await?.is_empty(), "a HelmRelease is left");
    releases.delete_all().await?;
    releases.until_none("").await?;
    site.conclude().await?;
    let asks_for_a_revision =
        |request: &Request| request.subject().is_some() && request.uri.contains("metadata.name");
    ensure!(site.record.management.requests.iter().any(asks_for_a_revision), "the barrier was not tried");
    Ok("1 run".to_owned())
}

async fn tear_down(site: &Site<'_>) -> Result<()> {
    site.add_plugin("late", json!({})).await?;
    site.objects(api::RELEASE).until("late", "exist", |release| !release.is_null()).await?;
    site.objects(api::CLUSTER).delete("edge").await?;
    site.objects(api::CLUSTER).until_gone("edge").await
}
