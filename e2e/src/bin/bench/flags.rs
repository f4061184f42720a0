//! The benchmark's command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};

#[derive(Parser)]
pub struct Flags {
    /// The size of the fleet. Each cluster has ten Plugins
    #[arg(long, env = "CLUSTERS", default_value = "100")]
    pub clusters: NonZeroUsize,
    /// How often each figure is measured
    #[arg(long, env = "ROUNDS", default_value = "1")]
    pub rounds: NonZeroUsize,
    /// Measure only these
    #[arg(long, env = "ONLY", value_delimiter = ',')]
    only: Vec<Part>,
    /// Where the JSON and the plot go
    #[arg(long)]
    pub output: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    DeadCluster,
    Growth,
    Values,
    Uninstall,
    Far,
    Restart,
    Latency,
    Teardown,
    Floor,
    Secrets,
}

impl Flags {
    pub fn is_full_size(&self) -> bool {
        self.clusters.get() >= 1000
    }

    pub fn wants(&self, part: Part) -> bool {
        // Installing 500 Plugins on one cluster or 3,000 objects takes minutes, so those run only when they are named.
        self.only.contains(&part) || (self.only.is_empty() && !matches!(part, Part::Growth | Part::Far))
    }
}
