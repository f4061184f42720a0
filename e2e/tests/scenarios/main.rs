//! Scenarios: the built `unmoor` against real control planes. They share one sandbox, and each has
//! its own namespace and its own workload clusters.

mod app_hooks;
mod brake;
mod cli;
mod clusters;
mod controller;
mod departures;
mod discovery;
mod drain;
mod hook;
mod install;
mod leftovers;
mod management;
mod moving;
mod ownership;
mod policies;
mod presets;
mod production;
mod removal;
mod rollout;
mod schema;
mod sweep;
mod teardown;
mod tenant_hook;
mod upheaval;

use std::process::ExitCode;
use std::sync::{Arc, RwLock};

use anyhow::Result;
use futures::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Trial};
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::sandbox::{Sandbox, crds, flux};

pub struct Scenario {
    name: String,
    /// It stops, restarts or removes something that others use, so it runs by itself.
    alone: bool,
    story: for<'a> fn(&'a Fleet) -> LocalBoxFuture<'a, Result<()>>,
}

/// Lists a module's scenarios. One that is left out is dead code, which fails the lint.
#[macro_export]
macro_rules! scenarios {
    ($(together: [$($together:ident),* $(,)?])? $(,)? $(alone: [$($alone:ident),* $(,)?])? $(,)?) => {
        pub fn all() -> Vec<$crate::Scenario> {
            vec![$($($crate::scenarios!(@one $together false),)*)? $($($crate::scenarios!(@one $alone true),)*)?]
        }
    };
    (@one $story:ident $alone:literal) => {
        $crate::Scenario {
            name: format!("{}::{}", module_path!().trim_start_matches("scenarios::"), stringify!($story)),
            alone: $alone,
            story: |fleet| Box::pin($story(fleet)),
        }
    };
}

/// Fails unless `text` has each of these in it.
#[track_caller]
pub fn mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in: {text}");
    }
}

fn main() -> Result<ExitCode> {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(4);
    let modules = [
        install::all,
        ownership::all,
        removal::all,
        leftovers::all,
        clusters::all,
        teardown::all,
        drain::all,
        discovery::all,
        departures::all,
        presets::all,
        brake::all,
        rollout::all,
        moving::all,
        management::all,
        cli::add::all,
        cli::control::all,
        cli::delete::all,
        cli::plan::all,
        cli::status::all,
        cli::why::all,
        policies::all,
        sweep::all,
        tenant_hook::all,
        app_hooks::all,
        schema::all,
        controller::all,
        production::chart::all,
        production::failover::all,
        production::shards::all,
        production::telemetry::all,
        upheaval::all,
    ];
    let mut scenarios: Vec<Scenario> = modules.iter().flat_map(|all| all()).collect();
    scenarios.sort_by_key(|scenario| scenario.alone);
    let count = scenarios.len();
    // Several names may be given, with commas between.
    let wanted = arguments.filter.take_if(|filter| filter.contains(','));
    scenarios.retain(|scenario| {
        wanted.as_ref().is_none_or(|wanted| wanted.split(',').any(|part| scenario.name.contains(part)))
    });
    scenarios.retain(|scenario| !arguments.is_filtered_out(&Trial::test(&scenario.name, || Ok(()))));

    let is_whole = scenarios.len() == count;
    let runtime = Arc::new(Runtime::new()?);
    let sandbox =
        (!arguments.list && !scenarios.is_empty()).then(|| runtime.block_on(Sandbox::start())).transpose()?;
    if sandbox.is_some() {
        println!("\nFlux is {}. The cluster APIs have {}.", flux::describe(), crds::describe());
    }
    // True while the sandbox may be as an earlier scenario left it.
    let disturbed = Arc::new(RwLock::new(false));
    let trials = scenarios.into_iter().map(|Scenario { name, alone, story }| {
        let (runtime, sandbox, disturbed) = (Arc::clone(&runtime), sandbox.clone(), Arc::clone(&disturbed));
        let title: String =
            name.rsplit("::").next().unwrap_or_default().replace('_', "-").chars().take(12).collect();
        // The same on every run, since snapshots show it.
        let namespace =
            format!("{}-{}", title.trim_end_matches('-'), hex::encode(&Sha256::digest(&name)[..2]));
        Trial::test(name, move || {
            let sandbox = sandbox.ok_or("there is no sandbox")?;
            let run = || runtime.block_on(Fleet::run(&sandbox, &namespace, async |fleet| story(fleet).await));
            let result = loop {
                let shared = disturbed.read().unwrap_or_else(|poisoned| poisoned.into_inner());
                if !alone && !*shared {
                    break run();
                }
                drop(shared);
                let mut disturbed = disturbed.write().unwrap_or_else(|poisoned| poisoned.into_inner());
                if std::mem::replace(&mut *disturbed, alone) {
                    runtime.block_on(sandbox.restore())?;
                }
                if alone {
                    break run();
                }
            };
            result.map_err(|error| format!("in namespace {namespace}: {error:#}").into())
        })
    });
    let mut conclusion = libtest_mimic::run(&arguments, trials.collect());
    // It reads what all the others have left in the audit log, so only a whole run has it.
    if let Some(sandbox) = sandbox.clone().filter(|_| is_whole) {
        let runtime = Arc::clone(&runtime);
        let check = move || {
            Ok(runtime
                .block_on(production::grants::no_default_grant_goes_unused(&sandbox))
                .map_err(|error| format!("{error:#}"))?)
        };
        conclusion.num_failed += libtest_mimic::run(
            &arguments,
            vec![Trial::test("production::no_default_grant_goes_unused", check)],
        )
        .num_failed;
    }
    let _runtime = runtime.enter();
    match sandbox {
        Some(sandbox) if conclusion.has_failed() => {
            println!("The logs are in {}", sandbox.directory().display())
        }
        Some(sandbox) => sandbox.remove()?,
        None => {}
    }
    Ok(conclusion.exit_code())
}
