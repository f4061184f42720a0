//! The `unmoor` command.

mod controller;
mod sweep;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Installs addons on a fleet of Kubernetes clusters through Flux, and takes both away again.
#[derive(Parser)]
#[command(name = "unmoor", version)]
enum Command {
    /// Run the controller against a management cluster
    Controller(controller::Flags),
    /// Run the steps of a TeardownPolicy once, as a Helm hook does
    Sweep(sweep::Flags),
}

fn duration(text: &str) -> Result<unmoor_api::Duration, String> {
    text.to_owned().try_into()
}

fn fail(code: u8, error: impl std::fmt::Display) -> ExitCode {
    _ = writeln!(std::io::stderr(), "unmoor: {error}");
    ExitCode::from(code)
}

#[tokio::main]
async fn main() -> ExitCode {
    match Command::parse() {
        Command::Controller(flags) => controller::run(flags).await,
        Command::Sweep(flags) => sweep::run(flags).await,
    }
}
