//! One cluster that swallows packets, with twenty Plugins, from delete to gone.

use std::time::Instant;

use anyhow::Result;
use unmoor_e2e::api;
use unmoor_e2e::sandbox::{Traffic, Wire};

use crate::figures::Figures;
use crate::fleet::Fleet;
use crate::rivals;
use crate::sightings::Sightings;
use crate::stage::Stage;

pub const PLUGINS: usize = 20;
const HEATS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Racer {
    Unmoor,
    Floor,
    Hook,
}

pub async fn race(stage: &Stage, figures: &Figures) -> Result<()> {
    for racer in [Racer::Unmoor, Racer::Floor, Racer::Hook].repeat(HEATS) {
        let seconds = time(&Fleet::new(stage, 1, PLUGINS).await?, racer).await?;
        figures.add(&format!("dead_cluster.{racer:?}.seconds").to_lowercase(), seconds);
    }
    Ok(())
}

pub async fn time(fleet: &Fleet<'_>, racer: Racer) -> Result<f64> {
    let (stage, wire) = (fleet.stage, Wire::to(fleet.stage.workload.port).await?);
    fleet.install(wire.port).await?;
    wire.set(Traffic::Swallow);
    if racer != Racer::Unmoor {
        stage.sandbox.kill_controller().await?;
    }
    let (releases, clusters) =
        tokio::try_join!(Sightings::of(fleet, api::RELEASE, ""), Sightings::of(fleet, api::CLUSTER, ""))?;

    let started = Instant::now();
    match racer {
        Racer::Unmoor => fleet.delete_clusters().await?,
        Racer::Floor => rivals::floor(fleet).await?,
        Racer::Hook => rivals::hook(fleet).await?,
    }
    releases.until_gone(&fleet.plugins()).await?;
    if racer != Racer::Hook {
        clusters.until_gone(&fleet.clusters).await?;
    }
    let seconds = started.elapsed().as_secs_f64();

    match racer {
        Racer::Unmoor => return fleet.check_reports().await.map(|()| seconds),
        Racer::Floor => {}
        Racer::Hook => rivals::after_hook(fleet).await?,
    }
    stage.restart_controller().await.map(|()| seconds)
}
