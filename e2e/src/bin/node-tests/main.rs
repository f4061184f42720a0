//! Tests of unmoor in Pods, on real nodes. Each has a sandbox of its own, in namespaces of its own.

mod addons;
mod confinement;
mod controller;
mod helm;
mod install;
mod sweep;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Trial};
use unmoor_e2e::sandbox::{Sandbox, Setup, flux};

type Body = for<'a> fn(&'a Arc<Sandbox>) -> LocalBoxFuture<'a, Result<()>>;

macro_rules! tests {
    ($($module:ident::$name:ident),* $(,)?) => {
        &[$((concat!(stringify!($module), "::", stringify!($name)), |sandbox| Box::pin($module::$name(sandbox)))),*]
    };
}

const TESTS: &[(&str, Body)] = tests![
    controller::a_rotated_token_is_taken_up,
    controller::a_rolling_upgrade_finishes_a_teardown,
    controller::the_standby_finishes_what_a_deleted_leader_began,
    install::the_readme_runs_as_written,
    install::manifests_reach_the_management_cluster_under_ids_of_the_platform,
    sweep::the_manuals_job_says_how_it_ended,
    addons::an_operators_removal_is_held_approved_and_ordered,
    addons::a_purge_leaves_the_cluster_writable,
    addons::a_delete_hook_succeeds_fails_and_hangs,
    addons::a_tenant_whose_node_is_not_ready_is_destroyed,
];

fn main() -> Result<ExitCode> {
    if let Ok(name) = std::env::var(confinement::TEST) {
        let (_, body) = TESTS.iter().find(|(known, _)| *known == name).context("there is no such test")?;
        return tokio::runtime::Runtime::new()?.block_on(run_confined(*body));
    }
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(2);
    println!("\nFlux is {}.", flux::describe());
    let trial = |&(name, _): &(&'static str, Body)| {
        Trial::test(name, move || confinement::run(name).map_err(|error| format!("{error:#}").into()))
    };
    let holds = Trial::test("confinement::holds", || Ok(confinement::holds()?));
    Ok(libtest_mimic::run(&arguments, TESTS.iter().map(trial).chain([holds]).collect()).exit_code())
}

async fn run_confined(body: Body) -> Result<ExitCode> {
    // With all of Kubernetes' controllers watching, more frequent progress notifications would keep a core busy.
    let setup = Setup { nodes: true, etcd_progress: Duration::from_millis(500), ..Setup::default() };
    body(&Sandbox::start_with(setup).await?).await?;
    Ok(ExitCode::SUCCESS)
}
