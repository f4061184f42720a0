//! The benchmark: unmoor beside a bare client and a shell hook, on a real API server. See `docs/explanation/performance.md`.

mod baselines;
mod dead_cluster;
mod deletion_times;
mod far_cluster;
mod figures;
mod flags;
mod fleet;
mod growth;
mod meters;
mod one_uninstall;
mod plot;
mod round;
mod steady_state;
mod testbed;

use anyhow::Result;
use clap::Parser;

use self::figures::{CAVEAT, Figures};
use self::flags::{Flags, Part};
use self::testbed::Testbed;

#[tokio::main]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    let rounds = flags.rounds.get();
    println!("{CAVEAT}");
    let (testbed, figures) = (Testbed::start().await?, Figures::default());
    println!("The logs are in {} until the run has ended.", testbed.sandbox.directory().display());
    for number in 0..rounds {
        println!("\nRound {} of {rounds}, on {} clusters", number + 1, flags.clusters);
        round::run(&testbed, &flags, number, &figures).await?;
    }
    if flags.wants(Part::Secrets) {
        steady_state::among_secrets(&testbed, &figures).await?;
    }
    testbed.remove()?;

    println!("\n{figures}\n{CAVEAT}");
    std::fs::create_dir_all(&flags.output)?;
    let path = flags.output.join(flags.clusters.to_string());
    let json = figures.to_json(flags.clusters.get(), rounds, &meters::hardware()?);
    std::fs::write(path.with_extension("json"), format!("{json:#}\n"))?;
    std::fs::write(path.with_extension("svg"), plot::draw(&figures, flags.clusters.get()))?;
    println!("Wrote {0}.json and {0}.svg", path.display());
    Ok(())
}
