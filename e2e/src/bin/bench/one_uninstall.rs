//! One Plugin off a live cluster, beside a bare HelmRelease. Helm runs here, and Flux is real if its variables are set.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use unmoor_e2e::api::{self, condition, merged};
use unmoor_e2e::sandbox::{ACCOUNT, Installer, flux};

use crate::deletion_times::{DeletionTimes, Phase};
use crate::figures::{Figures, quantile};
use crate::fleet::Fleet;
use crate::testbed::Testbed;

const REMOVALS: usize = 15;

pub async fn compare(testbed: &Testbed, figures: &Figures) -> Result<()> {
    println!("  For one uninstall, Flux is {}.", flux::describe());
    testbed.sandbox.start_flux(Installer::Helm).await?;
    let fleet = Fleet::new(testbed, 1, 0).await?;
    fleet.register(testbed.workload.port).await?;
    let (releases, mut pairs) = (fleet.objects(api::RELEASE), Vec::new());
    for number in 0..REMOVALS {
        let plugin = fleet.add(&fleet.clusters[0], &format!("addon-{number}")).await?;
        fleet.until_plugins(std::slice::from_ref(&plugin), "Ready", "Installed").await?;
        let bare = format!("bare-{number}");
        let place = json!({ "releaseName": bare, "targetNamespace": bare, "storageNamespace": bare });
        releases
            .create(&bare, json!({ "spec": merged(releases.get(&plugin).await?["spec"].take(), place) }))
            .await?;
        releases.until(&bare, "be Ready", |it| condition(it, "Ready")["status"] == "True").await?;
        pairs.push((plugin, bare));
    }
    testbed.until_idle().await?;

    let (plugins_seen, releases_seen) = tokio::try_join!(
        DeletionTimes::of(&fleet, api::PLUGIN, ""),
        DeletionTimes::of(&fleet, api::RELEASE, "")
    )?;
    let time = async |kind, seen: &DeletionTimes, name: &str| {
        let started = Instant::now();
        fleet.objects(kind).delete(name).await?;
        anyhow::Ok(1e3 * (seen.when(name, Phase::Gone).await? - started).as_secs_f64())
    };
    let (mark, mut ours, mut bares) = (testbed.mark()?, Vec::new(), Vec::new());
    // The first pair stays, so that no figure includes the removal of the chart's source.
    for (plugin, bare) in &pairs[1..] {
        ours.push(time(api::PLUGIN, &plugins_seen, plugin).await?);
        bares.push(time(api::RELEASE, &releases_seen, bare).await?);
    }
    let requests = mark.requests_since(ACCOUNT)?;
    figures.add("uninstall.unmoor.p50_ms", quantile(&ours, 0.5));
    figures.add("uninstall.bare.p50_ms", quantile(&bares, 0.5));
    figures.add("uninstall.requests", (requests.reads() + requests.writes()) as f64 / ours.len() as f64);
    for (name, count) in requests.0 {
        figures.add(&format!("uninstall.requests.{name}"), count as f64 / ours.len() as f64);
    }
    time(api::RELEASE, &releases_seen, &pairs[0].1).await?;
    fleet.delete_clusters().await?;
    fleet.until_empty().await?;
    testbed.sandbox.start_flux(Installer::Nothing).await
}
