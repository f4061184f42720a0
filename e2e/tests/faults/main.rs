//! Removals under faults, on real control planes and under the checker of the promises.
//!
//! A seeded share of the cases runs, and with `UNMOOR_SOAK` set all of them. `SEED` picks another share,
//! and `FLOW` the one flow whose requests fail or are interrupted.

mod barrier;
mod churn;
mod flows;
mod leak_metrics;
mod mass_teardown;
mod matrix;
mod rig;
mod trial;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Trial};
use tokio::runtime::Runtime;
use unmoor_e2e::sandbox::proxy::{Fault, WatchFault};

use self::matrix::Outage;
use self::rig::Rig;

/// A test, which returns a summary of what it tried.
type Test = for<'a> fn(&'a Rig) -> LocalBoxFuture<'a, Result<String>>;

/// The tests that restart the controller come first, while the sample's one sandbox has few clusters to probe again.
const TESTS: [(&str, Test); 19] = [
    ("many_clusters_are_destroyed", |rig| Box::pin(mass_teardown::destroy(rig))),
    ("churn", |rig| Box::pin(churn::run(rig))),
    ("a_clock_is_off", |rig| Box::pin(matrix::skew_clock(rig))),
    ("the_controller_dies", |rig| Box::pin(matrix::interrupt(rig, Outage::Controller))),
    ("the_api_server_restarts", |rig| Box::pin(matrix::interrupt(rig, Outage::ApiServer))),
    ("etcd_restarts", |rig| Box::pin(matrix::interrupt(rig, Outage::Etcd))),
    ("a_watch_lags", |rig| Box::pin(matrix::disturb_watches(rig, WatchFault::Lag))),
    ("a_busy_watch_lags", |rig| Box::pin(barrier::lag_behind(rig))),
    ("a_watch_expires", |rig| Box::pin(matrix::disturb_watches(rig, WatchFault::Expiry))),
    ("a_watch_goes_silent", |rig| Box::pin(matrix::disturb_watches(rig, WatchFault::Silence))),
    ("an_object_is_edited", |rig| Box::pin(matrix::fail_requests(rig, Fault::Edited))),
    ("an_object_is_replaced", |rig| Box::pin(matrix::fail_requests(rig, Fault::Replaced))),
    ("a_reply_is_lost", |rig| Box::pin(matrix::fail_requests(rig, Fault::LostReply))),
    ("a_request_gets_a_page", |rig| Box::pin(matrix::fail_requests(rig, Fault::Page))),
    ("a_request_gets_403", |rig| Box::pin(matrix::fail_requests(rig, Fault::Status(403)))),
    ("a_request_gets_409", |rig| Box::pin(matrix::fail_requests(rig, Fault::Status(409)))),
    ("a_request_gets_429", |rig| Box::pin(matrix::fail_requests(rig, Fault::Status(429)))),
    ("a_request_gets_500", |rig| Box::pin(matrix::fail_requests(rig, Fault::Status(500)))),
    ("a_request_hangs", |rig| Box::pin(matrix::fail_requests(rig, Fault::Hang))),
];
/// The sample's last test. A soak makes this check after each test.
const CHECK_AGAIN: (&str, Test) = ("nothing_went_wrong_later", |rig| Box::pin(rig.check_again()));

/// Each of these mostly waits, for longer than a quick run has.
const SLOW: [&str; 4] =
    ["the_api_server_restarts", "etcd_restarts", "a_watch_goes_silent", "a_request_hangs"];

fn main() -> Result<ExitCode> {
    let mut arguments = Arguments::from_args();
    let wanted = arguments.filter.take().unwrap_or_default();
    let is_wanted =
        |(name, _): &(&str, Test)| wanted.split(',').any(|part| format!("faults::{name}").contains(part));
    let runtime = Arc::new(Runtime::new()?);
    if std::env::var_os("UNMOOR_SOAK").is_some() {
        return Ok(soak(arguments, TESTS.into_iter().filter(is_wanted), &runtime));
    }
    let quick = TESTS.into_iter().chain([CHECK_AGAIN]).filter(|(name, _)| !SLOW.contains(name));
    sample(arguments, quick.filter(is_wanted).collect(), &runtime)
}

/// Runs the tests in turn, in one sandbox.
fn sample(mut arguments: Arguments, tests: Vec<(&str, Test)>, runtime: &Arc<Runtime>) -> Result<ExitCode> {
    arguments.test_threads = Some(1);
    let is_needed = !arguments.list && !tests.is_empty();
    let rig = is_needed.then(|| runtime.block_on(Rig::start(false))).transpose()?.map(Arc::new);
    let trials = tests.into_iter().map(|(name, test)| {
        let (runtime, rig) = (Arc::clone(runtime), rig.clone());
        Trial::test(format!("faults::{name}"), move || {
            let tried = runtime.block_on(test(rig.as_ref().ok_or("there is no sandbox")?));
            tried.map(|tried| print!("{tried} ... ")).map_err(|error| format!("{error:#}").into())
        })
    });
    let conclusion = libtest_mimic::run(&arguments, trials.collect());

    let _runtime = runtime.enter();
    if let Some(Rig { sandbox, .. }) = rig.and_then(Arc::into_inner) {
        match conclusion.has_failed() {
            true => println!("The logs are in {}", sandbox.directory().display()),
            false => sandbox.remove()?,
        }
    }
    Ok(conclusion.exit_code())
}

/// Gives each test a sandbox of its own, since the namespaces that one leaves would slow down the next.
fn soak<'a>(
    mut arguments: Arguments,
    tests: impl Iterator<Item = (&'a str, Test)>,
    runtime: &Arc<Runtime>,
) -> ExitCode {
    // Several tests mostly wait, and a second one uses that time.
    arguments.test_threads.get_or_insert(2);
    let trials = tests.map(|(name, test)| {
        let (runtime, name) = (Arc::clone(runtime), format!("faults::{name}"));
        Trial::test(name.clone(), move || {
            let tried = runtime.block_on(in_its_own_sandbox(test));
            tried.map(|tried| println!("{name}: {tried}")).map_err(|error| format!("{error:#}").into())
        })
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}

async fn in_its_own_sandbox(test: Test) -> Result<String> {
    let rig = Rig::start(true).await?;
    let logs = || format!("with the logs in {}", rig.sandbox.directory().display());
    let tried = test(&rig).await.with_context(logs)?;
    rig.reconcile_everything().await.with_context(logs)?;
    rig.check_again().await.with_context(logs)?;
    let Rig { sandbox, .. } = rig;
    sandbox.remove().map(|()| tried)
}
