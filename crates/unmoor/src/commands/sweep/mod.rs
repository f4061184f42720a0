//! `unmoor sweep`.

mod print;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use jiff::Timestamp;
use unmoor_api::{Duration, Verdict};
use unmoor_engine::{Change, Key};
use unmoor_ops::sweep::{Sweep, SweepTarget};
use unmoor_runtime::Sweeper;

use self::print::Printer;

#[derive(Args)]
#[command(
    after_help = "Exits 0 also over residue, because a hook that fails makes Helm retry a doomed uninstall for \
                        ever.\nExits 1 when a Hold step left something. Exits 2 on a bad policy or flag, before \
                        touching anything.\n\nExample:\n  unmoor sweep -f policy.yaml -n tenant-a --cluster edge-1 --dry-run"
)]
pub struct Flags {
    /// The file with the TeardownPolicy, or - for standard input; its selectors are ignored
    #[arg(short, long, value_name = "POLICY")]
    filename: PathBuf,
    /// The variable cluster.name
    #[arg(long, value_name = "NAME")]
    cluster: String,
    /// The only namespace that is touched
    #[arg(short, long)]
    namespace: String,
    /// Set the variable vars.KEY; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = crate::flags::pair)]
    var: Vec<(String, String)>,
    /// The variable cluster.kubeConfigSecret
    #[arg(long, value_name = "NAME")]
    kubeconfig_secret: Option<String>,
    /// The management cluster's kubeconfig [default: $KUBECONFIG, else in-cluster]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The longest that the whole run takes
    #[arg(long, value_name = "DURATION", default_value = "270s", value_parser = crate::flags::duration)]
    timeout: Duration,
    /// Exit 1 when anything is left or unknown
    #[arg(long)]
    fail_on_residue: bool,
    /// List what would go, and change nothing
    #[arg(long, conflicts_with = "print_rbac")]
    dry_run: bool,
    /// Print the least Role that the policy needs, and change nothing
    #[arg(long)]
    print_rbac: bool,
    /// With json, standard output is the report and the words go to standard error
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// The file for the Pod's termination message; it is written only if it exists
    #[arg(long, value_name = "FILE", default_value = "/dev/termination-log")]
    termination_log: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(flags: Flags) -> ExitCode {
    sweep(&flags).await.unwrap_or_else(|refusal| crate::error::fail(2, refusal))
}

/// An error means that nothing was touched.
async fn sweep(flags: &Flags) -> Result<ExitCode, Box<dyn std::error::Error>> {
    let target = SweepTarget {
        namespace: flags.namespace.clone(),
        cluster: flags.cluster.clone(),
        kubeconfig_secret: flags.kubeconfig_secret.clone(),
        vars: flags.var.iter().cloned().collect(),
    };
    if target.vars.len() < flags.var.len() {
        return Err("a key is given to --var twice".into());
    }
    let file = crate::flags::read(&flags.filename, unmoor_controllers::FILE_LIMIT)?;
    let mut sweep = Sweep::new(&file, &target, Timestamp::now())?;
    let limit = flags.timeout.get().unsigned_abs().min(std::time::Duration::from_hours(8760));
    let mut sweeper = Sweeper::connect(flags.kubeconfig.as_deref(), limit).await?;
    let printer = Printer { json: flags.output == Format::Json };

    let vetted = sweeper.ask(|cx| sweep.vet(cx)).await;
    if let Ok(Some(refusal)) = vetted {
        return Err(refusal.into());
    }
    if flags.print_rbac {
        let (role, unserved) = sweeper.ask(|cx| sweep.role(cx)).await??;
        printer.role(&role, &unserved)?;
        return Ok(ExitCode::SUCCESS);
    }
    if flags.dry_run {
        printer.preview(&sweeper.ask(|cx| sweep.preview(cx)).await?);
        return Ok(ExitCode::SUCCESS);
    }

    if vetted.is_err() || sweeper.run(&mut sweep, |step| printer.step(step)).await.is_err() {
        printer.say("Stopped early, by a signal or by --timeout.");
    }
    sweeper.conclude(&mut sweep).await;
    let status = sweep.status();
    let mut unrecorded = sweeper.record(&sweep, &Key::new(target.namespace, target.cluster)).await;
    if flags.termination_log.exists() {
        let written = std::fs::write(&flags.termination_log, print::verdict(status));
        unrecorded.extend(written.err().map(|error| format!("no termination message was written: {error}")));
    }
    if let Change::Create(report) = sweep.report().change() {
        printer.end(&report.decode(), status, &unrecorded);
    }
    let has_failed = sweep.is_held() || (flags.fail_on_residue && status.verdict != Verdict::Clean);
    Ok(ExitCode::from(u8::from(has_failed)))
}
