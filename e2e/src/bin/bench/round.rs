//! One round. unmoor installs two equal fleets in turn, and tears one down. The floor tears down the other.

use std::time::{Duration, Instant};

use anyhow::Result;
use unmoor_e2e::api;
use unmoor_e2e::sandbox::ACCOUNT;

use crate::dead_cluster::{self, Contender};
use crate::deletion_times::{DeletionTimes, Phase};
use crate::figures::Figures;
use crate::flags::{Flags, Part};
use crate::fleet::Fleet;
use crate::meters::{Requests, cpu_seconds, peak_mib};
use crate::testbed::{BASELINE_USER, Testbed};
use crate::{baselines, far_cluster, growth, one_uninstall, steady_state};

const PLUGINS: usize = 10;
/// How many Plugins are deleted, one after another, while a fleet is being installed.
const EARLY_DELETIONS: usize = 3;

pub async fn run(testbed: &Testbed, flags: &Flags, number: usize, figures: &Figures) -> Result<()> {
    testbed.restart_controller().await?;
    if flags.wants(Part::DeadCluster) {
        dead_cluster::compare(testbed, figures).await?;
    }
    if flags.wants(Part::Growth) {
        growth::with_dependencies(testbed, figures).await?;
        growth::with_neighbours(testbed, figures).await?;
    }
    if flags.wants(Part::Values) {
        growth::with_values(testbed, flags.clusters.get(), figures).await?;
    }
    if flags.wants(Part::Uninstall) {
        one_uninstall::compare(testbed, figures).await?;
    }
    if flags.wants(Part::Far) {
        far_cluster::measure(testbed, figures).await?;
    }
    let has_own_fleet =
        [Part::Restart, Part::Latency, Part::Teardown].into_iter().any(|part| flags.wants(part));
    let mut contenders = [(Contender::Unmoor, has_own_fleet), (Contender::Floor, flags.wants(Part::Floor))];
    contenders.rotate_left(number % 2);
    for (contender, _) in contenders.into_iter().filter(|(_, is_wanted)| *is_wanted) {
        testbed.restart_controller().await?;
        let fleet = Fleet::new(testbed, flags.clusters.get(), PLUGINS).await?;
        install(&fleet, figures).await?;
        if contender == Contender::Floor {
            floor(&fleet, figures).await?;
            continue;
        }
        if flags.wants(Part::Restart) {
            let idle = Duration::from_mins(if flags.is_full_size() { 5 } else { 1 });
            steady_state::restart(&fleet, idle, figures).await?;
        }
        if flags.wants(Part::Latency) {
            steady_state::latency(&fleet, figures).await?;
            let among_them = fleet.beside("dead", 1, dead_cluster::PLUGINS);
            figures
                .add("dead_cluster.in_the_fleet.seconds", dead_cluster::time(&among_them, contender).await?);
        }
        tear_down(&fleet, figures).await?;
    }
    Ok(())
}

async fn install(fleet: &Fleet<'_>, figures: &Figures) -> Result<()> {
    fleet.register(fleet.testbed.workload.port).await?;
    let (plugins, mut early) = (fleet.objects(api::PLUGIN), Vec::new());
    for (number, cluster) in fleet.clusters.iter().rev().cycle().take(EARLY_DELETIONS).enumerate() {
        early.push(fleet.add(cluster, &format!("early-{number}")).await?);
    }
    fleet.until_plugins(&early, "Ready", "Installed").await?;
    let (mark, started) = (fleet.testbed.mark()?, Instant::now());
    fleet.add_presets().await?;
    // The backlog is at its longest now. An uninstall has begun once its HelmRelease is deleted.
    let mut slowest = Duration::ZERO;
    for name in &early {
        let (release, deleted) = (DeletionTimes::of(fleet, api::RELEASE, name).await?, Instant::now());
        plugins.delete(name).await?;
        slowest = slowest.max(release.when(name, Phase::Terminating).await? - deleted);
    }
    fleet.until_installed().await?;
    figures.add("install.seconds", started.elapsed().as_secs_f64());
    let writes = mark.requests_since(ACCOUNT)?.writes();
    figures.add("install.writes_per_plugin", writes as f64 / fleet.plugins().len() as f64);
    figures.add("install.uninstall_begun.seconds", slowest.as_secs_f64());
    figures.add("memory.install.peak_mib", peak_mib(fleet.testbed.controller.get())?);
    Ok(())
}

async fn tear_down(fleet: &Fleet<'_>, figures: &Figures) -> Result<()> {
    let (mark, process) = (fleet.testbed.mark()?, fleet.testbed.controller.get());
    let (started, before) = (Instant::now(), cpu_seconds(process)?);
    fleet.delete_clusters().await?;
    fleet.until_empty().await?;
    let (time, cpu) = (started.elapsed(), cpu_seconds(process)? - before);
    let requests = mark.requests_since(ACCOUNT)?;
    record(fleet, "teardown.unmoor", time, &requests, figures);
    figures.add("teardown.unmoor.cpu_ms_per_plugin", 1e3 * cpu / fleet.plugins().len() as f64);
    for (name, count) in requests.0 {
        figures.add(&format!("requests.{name}.per_cluster"), count as f64 / fleet.clusters.len() as f64);
    }
    figures.add("memory.teardown.peak_mib", peak_mib(process)?);
    fleet.check_reports().await
}

async fn floor(fleet: &Fleet<'_>, figures: &Figures) -> Result<()> {
    fleet.testbed.sandbox.kill_controller().await?;
    let (mark, started) = (fleet.testbed.mark()?, Instant::now());
    baselines::floor(fleet).await?;
    fleet.until_empty().await?;
    record(fleet, "teardown.floor", started.elapsed(), &mark.requests_since(BASELINE_USER)?, figures);
    Ok(())
}

fn record(fleet: &Fleet<'_>, contender: &str, time: Duration, requests: &Requests, figures: &Figures) {
    let plugins = fleet.plugins().len() as f64;
    figures.add(&format!("{contender}.seconds"), time.as_secs_f64());
    figures.add(&format!("{contender}.ms_per_plugin"), 1e3 * time.as_secs_f64() / plugins);
    figures.add(&format!("{contender}.writes_per_plugin"), requests.writes() as f64 / plugins);
    figures.add(&format!("{contender}.reads_per_plugin"), requests.reads() as f64 / plugins);
}
