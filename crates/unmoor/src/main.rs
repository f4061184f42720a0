//! The `unmoor` command.

mod cli;
mod commands;
mod error;
mod flags;
mod output;
#[cfg(test)]
mod reference;
mod screen;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use self::cli::Cli;
use self::error::{Error, fail};

/// The released Linux binary links musl, whose own allocator makes every thread wait for one lock.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&Cli::command().bin_name(flags::program()).get_matches());
    cli::run(cli.unwrap_or_else(|error| error.exit())).await.unwrap_or_else(|failure| match failure {
        Error::Usage(cause) => fail(2, cause),
        Error::Failed(cause) => fail(1, cause),
    })
}
