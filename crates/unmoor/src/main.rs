//! The `unmoor` command.

mod commands;
mod controller;
mod flags;
mod output;
#[cfg(test)]
mod reference;
mod screen;
mod sweep;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::commands::{
    add, adopt, approve, check, control, delete, disengage, drain, plan, report, status, why,
};
use self::flags::Connection;

/// Installs addons on a fleet of Kubernetes clusters through Flux, and takes both away again.
#[derive(Parser)]
#[command(name = "unmoor", version, after_help = example("unmoor -n fleet status"))]
struct Cli {
    /// As in kubectl, these may also come before the command.
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the fleet, trouble first, or one cluster as a tree of its plugins
    Status(status::Flags),
    /// Show what a deletion, or applying a file, would do
    Plan(plan::Flags),
    /// Show the plan, ask, delete, and wait for the verdict
    Delete(delete::Flags),
    /// Follow a stuck object to the root cause, and show the remedy
    Why(why::Flags),
    /// List the records of teardowns, or show one
    Report(report::Flags),
    /// Free any cluster's load balancers, volumes, snapshots or nodes before it is destroyed
    Drain(drain::Flags),
    /// Register a cluster
    #[command(subcommand, after_help = example("unmoor add cluster edge-1 --from-kubeconfig edge-1.yaml"))]
    Add(add::What),
    /// Bring a HelmRelease or a Helm release under a Plugin, as it runs
    #[command(subcommand, after_help = example("unmoor adopt helmrelease edge-1-ingress"))]
    Adopt(adopt::What),
    /// Stop installs and upgrades; on a cluster, stop all contact
    #[command(after_help = example("unmoor suspend plugin edge-1-ingress"))]
    Suspend(control::Suspend),
    /// Undo suspend, and wait for the result
    #[command(after_help = example("unmoor resume cluster edge-1"))]
    Resume(control::Awaited),
    /// Probe a cluster, or have Flux go over a plugin, now
    #[command(after_help = example("unmoor reconcile plugin edge-1-ingress"))]
    Reconcile(control::Awaited),
    /// Show what a removal is held over, such as others' objects or a preset's brake, and approve exactly that
    Approve(approve::Flags),
    /// Check the CRDs, Flux, the admission policy, the controller and each policy's rights
    Check(check::Flags),
    /// Leave every addon to plain Flux, and let go of every object
    Disengage(disengage::Flags),
    /// Print unmoor's CustomResourceDefinitions
    #[command(after_help = example("unmoor crds | kubectl apply --server-side -f -"))]
    Crds,
    /// Print a shell's completion script
    #[command(after_help = example("source <(unmoor completion bash)"))]
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Run the controller against a management cluster
    Controller(controller::Flags),
    /// Run the steps of a TeardownPolicy once, as a Helm hook does
    Sweep(sweep::Flags),
}

/// Why a command did not do its work, in one line.
enum Failure {
    /// The command line or a file is wrong, and nothing was touched.
    Usage(String),
    Failed(String),
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

type Outcome = Result<ExitCode, Failure>;

fn exit(has_succeeded: bool) -> Outcome {
    Ok(ExitCode::from(u8::from(!has_succeeded)))
}

fn example(lines: &str) -> String {
    format!("Example:\n  {}", lines.replace('\n', "\n  "))
}

fn duration(text: &str) -> Result<unmoor_api::Duration, String> {
    text.to_owned().try_into()
}

fn fail(code: u8, error: impl std::fmt::Display) -> ExitCode {
    _ = writeln!(std::io::stderr(), "unmoor: {}", screen::harmless(&error.to_string()));
    ExitCode::from(code)
}

/// How this program was called. kubectl runs a plugin by the name of its file.
fn program() -> &'static str {
    let path = std::env::args_os().next().map(std::path::PathBuf::from).unwrap_or_default();
    if path.file_name().is_some_and(|name| name == "kubectl-unmoor") { "kubectl unmoor" } else { "unmoor" }
}

async fn run(Cli { connection: before, command }: Cli) -> Outcome {
    match command {
        Command::Status(flags) => status::run(flags, before).await,
        Command::Plan(flags) => plan::run(flags, before).await,
        Command::Delete(flags) => delete::run(flags, before).await,
        Command::Why(flags) => why::run(flags, before).await,
        Command::Report(flags) => report::run(flags, before).await,
        Command::Drain(flags) => drain::run(flags, before).await,
        Command::Add(add::What::Cluster(flags)) => add::run(flags, before).await,
        Command::Adopt(what) => adopt::run(what, before).await,
        Command::Suspend(flags) => control::suspend(flags, before).await,
        Command::Resume(flags) => control::resume(flags, before).await,
        Command::Reconcile(flags) => control::reconcile(flags, before).await,
        Command::Approve(flags) => approve::run(flags, before).await,
        Command::Check(flags) => check::run(flags, before).await,
        Command::Disengage(flags) => disengage::run(flags, before).await,
        Command::Crds => output::documents(&unmoor_api::crds()).and(exit(true)),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "unmoor", &mut script);
            output::print(&String::from_utf8_lossy(&script)).and(exit(true))
        }
        Command::Controller(_) | Command::Sweep(_) if before != Connection::default() => Err(Failure::Usage(
            "controller and sweep have flags of their own, which go after the command".to_owned(),
        )),
        Command::Controller(flags) => Ok(controller::run(flags).await),
        Command::Sweep(flags) => Ok(sweep::run(flags).await),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&Cli::command().bin_name(program()).get_matches());
    run(cli.unwrap_or_else(|error| error.exit())).await.unwrap_or_else(|failure| match failure {
        Failure::Usage(cause) => fail(2, cause),
        Failure::Failed(cause) => fail(1, cause),
    })
}
