//! The guard and the check for an addon of 3,000 objects, on a cluster that is far away. Helm runs here, and is near.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use unmoor_e2e::api;
use unmoor_e2e::sandbox::Installer;

use crate::deletion_times::{DeletionTimes, Phase};
use crate::figures::Figures;
use crate::fleet::Fleet;
use crate::testbed::Testbed;

const ROUND_TRIP: Duration = Duration::from_millis(150);

pub async fn measure(testbed: &Testbed, figures: &Figures) -> Result<()> {
    testbed.sandbox.start_flux(Installer::Helm).await?;
    let fleet = Fleet::new(testbed, 1, 0).await?;
    fleet.register(testbed.workload.port).await?;
    let (plugins, name) = (fleet.objects(api::PLUGIN), "many".to_owned());
    let spec = json!({
        "clusterName": fleet.clusters[0], "targetNamespace": fleet.namespace, "timeout": "15m",
        "chart": { "repository": testbed.sandbox.charts.public(), "name": name, "version": "1.0.0" },
        // No controller makes the Deployments ready.
        "install": { "disableWait": true }, "uninstall": { "disableWait": true },
    });
    plugins.create(&name, json!({ "spec": spec })).await?;
    fleet.until_plugins(std::slice::from_ref(&name), "Ready", "Installed").await?;
    testbed.until_idle().await?;

    let (plugin, release) = tokio::try_join!(
        DeletionTimes::of(&fleet, api::PLUGIN, &name),
        DeletionTimes::of(&fleet, api::RELEASE, &name)
    )?;
    testbed.faults.delay_requests(ROUND_TRIP);
    let deleted = Instant::now();
    plugins.delete(&name).await?;
    let guard = release.when(&name, Phase::Terminating).await? - deleted;
    let uninstalled = release.when(&name, Phase::Gone).await?;
    let check = plugin.when(&name, Phase::Gone).await? - uninstalled;
    testbed.faults.delay_requests(Duration::ZERO);
    figures.add("far.guard.seconds", guard.as_secs_f64());
    figures.add("far.check.seconds", check.as_secs_f64());

    let reports = testbed.sandbox.management.objects(api::REPORT, "");
    let report =
        reports.list(&format!("unmoor.dev/namespace={}", fleet.namespace)).await?.pop().unwrap_or_default();
    ensure!(report["status"]["verdict"] == "Clean", "the check ended so: {}", report["status"]["message"]);
    fleet.delete_clusters().await?;
    fleet.until_empty().await?;
    testbed.sandbox.start_flux(Installer::Nothing).await
}
