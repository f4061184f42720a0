//! How the cost grows with the length of a chain of dependencies, the Plugins of one cluster, and the size of values.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api;
use unmoor_e2e::sandbox::ACCOUNT;

use crate::figures::Figures;
use crate::fleet::Fleet;
use crate::meters::{cpu_seconds, peak_mib};
use crate::testbed::Testbed;

/// How many Plugins are deleted from a crowded cluster. CPU time has a resolution of 10 ms.
const REMOVALS: usize = 10;
/// So many alert rules are 50 kB of JSON.
const RULES: usize = 230;

pub async fn with_dependencies(testbed: &Testbed, figures: &Figures) -> Result<()> {
    for length in [6, 60] {
        let fleet = Fleet::new(testbed, 1, length).await?;
        fleet.register(testbed.workload.port).await?;
        let before = cpu_seconds(testbed.controller.get())?;
        fleet
            .add_presets_with(
                |previous| json!({ "dependsOn": previous.map(|name| [json!({ "preset": name })]) }),
            )
            .await?;
        fleet.until_installed().await?;
        figures.add(
            &format!("chain.{length}.install.cpu_seconds"),
            cpu_seconds(testbed.controller.get())? - before,
        );

        let offboard = json!({ "spec": { "deletionPolicy": "Offboard" } });
        fleet.objects(api::CLUSTER).patch(&fleet.clusters[0], offboard).await?;
        let mark = testbed.mark()?;
        fleet.delete_clusters().await?;
        fleet.until_empty().await?;
        figures
            .add(&format!("chain.{length}.offboard.writes"), mark.requests_since(ACCOUNT)?.writes() as f64);
        fleet.check_reports().await?;
    }
    Ok(())
}

pub async fn with_neighbours(testbed: &Testbed, figures: &Figures) -> Result<()> {
    for count in [50, 500] {
        // These Plugins have no presets, which would create them again.
        let fleet = Fleet::new(testbed, 1, count).await?;
        fleet.register(testbed.workload.port).await?;
        let addons: Vec<String> = (0..count).map(|number| format!("addon-{number}")).collect();
        let names =
            futures::future::try_join_all(addons.iter().map(|addon| fleet.add(&fleet.clusters[0], addon)))
                .await?;
        fleet.until_installed().await?;
        testbed.until_idle().await?;

        let bytes_before = testbed.answered_bytes().await?;
        let (plugins, before) = (fleet.objects(api::PLUGIN), cpu_seconds(testbed.controller.get())?);
        for name in &names[..REMOVALS] {
            plugins.delete(name).await?;
            plugins.until_gone(name).await?;
        }
        testbed.until_idle().await?;
        let spent = cpu_seconds(testbed.controller.get())? - before;
        figures.add(&format!("neighbours.{count}.uninstall.cpu_ms"), 1e3 * spent / REMOVALS as f64);
        let bytes = testbed.answered_bytes().await? - bytes_before;
        figures.add(&format!("neighbours.{count}.uninstall.read_kb"), bytes / 1e3 / REMOVALS as f64);
        fleet.delete_clusters().await?;
        fleet.until_empty().await?;
    }
    Ok(())
}

/// One preset with large values, over the whole fleet.
pub async fn with_values(testbed: &Testbed, clusters: usize, figures: &Figures) -> Result<()> {
    testbed.restart_controller().await?;
    let fleet = Fleet::new(testbed, clusters, 1).await?;
    fleet.register(testbed.workload.port).await?;
    let before = peak_mib(testbed.controller.get())?;
    let rule = |number| {
        json!({
            "alert": format!("ErrorRate{number}"), "expr": format!("rate(errors_total{{code=\"{number}\"}}[5m]) > 0.05"), "for": "10m",
            "labels": { "severity": "warning", "team": "platform" },
            "annotations": { "summary": "Too many requests fail on this route for too long" },
        })
    };
    let rules: Value = (0..RULES).map(rule).collect();
    fleet.add_presets_with(|_| json!({ "values": { "rules": rules } })).await?;
    fleet.until_installed().await?;
    let peak = peak_mib(testbed.controller.get())?;
    figures.add("values.size_kb", rules.to_string().len() as f64 / 1e3);
    figures.add("values.peak_mib", peak);
    figures.add("values.peak_per_plugin_kb", (peak - before) * 1048.576 / clusters as f64);
    fleet.delete_clusters().await?;
    fleet.until_empty().await?;
    fleet.check_reports().await?;
    // The preset would count towards the memory of every later controller.
    fleet.objects(api::PRESET).delete_all().await?;
    fleet.objects(api::PRESET).until_none("").await
}
