//! A fleet that is installed and idle: a restart, the cost of idling, and single removals.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;
use unmoor_e2e::api;
use unmoor_e2e::process::http_get;
use unmoor_e2e::sandbox::{ACCOUNT, Network, Traffic};

use crate::deletion_times::{DeletionTimes, Phase};
use crate::figures::{Figures, quantile};
use crate::fleet::{Fleet, collection, for_each};
use crate::meters::{cpu_seconds, peak_mib};
use crate::testbed::Testbed;

const SCRAPE_INTERVAL: Duration = Duration::from_secs(30);
const REMOVALS: usize = 100;
const BLACKHOLED: usize = 200;
const SECRETS: usize = 5000;
const SECRET_BYTES: usize = 50_000;

pub async fn restart(fleet: &Fleet<'_>, idle: Duration, figures: &Figures) -> Result<()> {
    let testbed = fleet.testbed;
    testbed.sandbox.kill_controller().await?;
    let list = async |kind| {
        anyhow::Ok(
            testbed
                .baseline_client
                .request_text(http::Request::get(collection(kind, "")).body(Vec::new())?)
                .await?,
        )
    };
    let started = Instant::now();
    tokio::try_join!(list(api::PLUGIN), list(api::RELEASE))?;
    figures.add("restart.list.seconds", started.elapsed().as_secs_f64());

    let (mark, started) = (testbed.mark()?, Instant::now());
    testbed.restart_controller().await?;
    figures.add("restart.ready.seconds", started.elapsed().as_secs_f64());
    // The controller has each object to reconcile, and each cluster to probe.
    tokio::time::sleep(Duration::from_millis(2000 + 20 * fleet.clusters.len() as u64)).await;
    figures.add("restart.writes", mark.requests_since(ACCOUNT)?.writes() as f64);
    figures.add("memory.restart.peak_mib", peak_mib(testbed.controller.get())?);

    let (mark, before) = (testbed.mark()?, cpu_seconds(testbed.controller.get())?);
    for _ in 0..idle.as_secs() / SCRAPE_INTERVAL.as_secs() {
        let scrape = http_get(testbed.sandbox.metrics_port, "/metrics");
        tokio::join!(scrape, tokio::time::sleep(SCRAPE_INTERVAL)).0?;
    }
    let (requests, spent) = (mark.requests_since(ACCOUNT)?, cpu_seconds(testbed.controller.get())? - before);
    figures.add("settled.seconds", idle.as_secs_f64());
    figures.add("settled.writes", requests.writes() as f64);
    figures.add("settled.reads_per_second", requests.reads() as f64 / idle.as_secs_f64());
    figures.add("settled.percent_of_a_core", 100.0 * spent / idle.as_secs_f64());
    Ok(())
}

/// Uninstalls on live clusters, alone and among clusters whose own uninstalls hang.
pub async fn latency(fleet: &Fleet<'_>, figures: &Figures) -> Result<()> {
    uninstall_one_by_one(fleet, "latency.healthy", figures).await?;

    let (blackholed, network) =
        (fleet.beside("swallower", BLACKHOLED, 1), Network::to(fleet.testbed.workload.port).await?);
    blackholed.install(network.port).await?;
    network.set(Traffic::Swallow);
    let (plugins, names) = (fleet.objects(api::PLUGIN), blackholed.plugins());
    for_each(&names, async |name| plugins.delete(name).await).await?;
    fleet.until_plugins(&names, "UninstallFailed", "ClusterUnreachable").await?;
    uninstall_one_by_one(fleet, "latency.among_swallowers", figures).await?;
    blackholed.delete_clusters().await?;
    blackholed.until_clusters_are_gone().await?;
    blackholed.check_reports().await
}

async fn uninstall_one_by_one(fleet: &Fleet<'_>, figure: &str, figures: &Figures) -> Result<()> {
    let (plugins, clusters) = (fleet.objects(api::PLUGIN), fleet.clusters.iter().cycle());
    let addons: Vec<String> = (0..REMOVALS).map(|number| format!("extra-{number}")).collect();
    let names = try_join_all(clusters.zip(&addons).map(|(cluster, addon)| fleet.add(cluster, addon))).await?;
    fleet.until_plugins(&names, "Ready", "Installed").await?;
    let (releases_seen, plugins_seen) = tokio::try_join!(
        DeletionTimes::of(fleet, api::RELEASE, ""),
        DeletionTimes::of(fleet, api::PLUGIN, "")
    )?;
    let (mut last_legs, mut wholes) = (Vec::new(), Vec::new());
    for name in &names {
        let started = Instant::now();
        plugins.delete(name).await?;
        let gone = plugins_seen.when(name, Phase::Gone).await?;
        last_legs.push((gone - releases_seen.when(name, Phase::Gone).await?).as_secs_f64() * 1e3);
        wholes.push((gone - started).as_secs_f64() * 1e3);
    }
    figures.add(&format!("{figure}.p50_ms"), quantile(&last_legs, 0.5));
    figures.add(&format!("{figure}.p99_ms"), quantile(&last_legs, 0.99));
    figures.add(&format!("{figure}.from_delete.p50_ms"), quantile(&wholes, 0.5));
    figures.add(&format!("{figure}.from_delete.p99_ms"), quantile(&wholes, 0.99));
    Ok(())
}

/// How much more memory Secrets that are not unmoor's take: as they are created, or at a start.
pub async fn among_secrets(testbed: &Testbed, figures: &Figures) -> Result<()> {
    testbed.restart_controller().await?;
    let (secrets, before) =
        (Fleet::new(testbed, 0, 0).await?.objects(api::SECRET), peak_mib(testbed.controller.get())?);
    let secret = json!({ "stringData": { "blob": "x".repeat(SECRET_BYTES) } });
    for_each(0..SECRETS, async |number| {
        secrets.create(&format!("unrelated-{number}"), secret.clone()).await.map(drop)
    })
    .await?;
    let as_they_came = peak_mib(testbed.controller.get())?;
    testbed.restart_controller().await?;
    figures.add(
        "memory.more_for_secrets.peak_mib",
        as_they_came.max(peak_mib(testbed.controller.get())?) - before,
    );
    Ok(())
}
