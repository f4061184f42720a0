//! Random histories of edits, deletions, faults and restarts, with the promises checked at every request.
//!
//! History number N follows from N alone. `HISTORIES=A..B` picks the ones to run, and so replays one.

mod controller;
mod history;
mod liveness;
mod oracle;
mod sabotage;
mod single_faults;

use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use self::controller::Controller;
use self::history::History;
use self::oracle::{Breach, Promise};
use self::sabotage::Sabotage;
use crate::model::World;

/// The first breach in history number `seed`, with the shortest history found that has one too.
fn search(start: &World, seed: u64, sabotage: Option<Sabotage>, shrinks: u32) -> Option<(Breach, History)> {
    let config = Config {
        cases: 1,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: shrinks,
        ..Config::default()
    };
    let run = |history: &History| history::play(Controller::start(start.clone(), sabotage), history);
    let test = |history| run(&history).map_err(|breach| TestCaseError::fail(breach.1));
    match TestRunner::new(config).run(&history::any(), test) {
        Ok(()) => None,
        Err(TestError::Fail(_, history)) => Some((run(&history).unwrap_err(), history)),
        Err(TestError::Abort(reason)) => panic!("{reason}"),
    }
}

#[test]
fn no_history_breaks_a_promise() {
    let range = std::env::var("HISTORIES").unwrap_or("0..100".to_owned());
    let bounds = range.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    let start = history::start();
    for seed in bounds.expect("HISTORIES must be a range such as 0..1000") {
        if let Some((breach, history)) = search(&start, seed, None, 2000) {
            let steps: Vec<String> = history.iter().map(|happening| format!("{happening:?}")).collect();
            panic!(
                "{breach:?}\nafter:\n  {}\nTo replay it: HISTORIES={seed}..{}",
                steps.join("\n  "),
                seed + 1
            );
        }
    }
}

#[test]
fn a_planted_fault_against_each_promise_is_caught() {
    let start = history::start();
    for (sabotage, promise) in [
        (Sabotage::HidesDeletedReleases, Promise::Held),
        (Sabotage::HidesTheMark, Promise::HandsOff),
        (Sabotage::ForgetsTheClock, Promise::Bounded),
        (Sabotage::TakesFailureForEmpty, Promise::ThreeWayReads),
        (Sabotage::SkipsTheBarrier, Promise::ThreeWayReads),
        (Sabotage::SeesNothingLeft, Promise::Honest),
        (Sabotage::IgnoresRetain, Promise::NoAccidents),
        (Sabotage::OpensEveryGate, Promise::Surgical),
        (Sabotage::SeesNoCustomResources, Promise::NoCollateral),
        (Sabotage::DropsSourceTriggers, Promise::Triggered),
    ] {
        let breaches = (0..2000).filter_map(|seed| Some((seed, search(&start, seed, Some(sabotage), 0)?)));
        let caught = breaches.take(20).find(|(_, (breach, _))| breach.0 == promise);
        println!(
            "{sabotage:?}: history {}",
            caught.unwrap_or_else(|| panic!("{sabotage:?} went unnoticed")).0
        );
    }
}

#[test]
fn a_failure_shrinks_and_replays() {
    let (start, sabotage) = (history::start(), Some(Sabotage::IgnoresRetain));
    let (seed, (_, whole)) = (0..).find_map(|seed| Some((seed, search(&start, seed, sabotage, 0)?))).unwrap();
    let (_, shrunk) = search(&start, seed, sabotage, 60).unwrap();
    assert!(shrunk.len() < whole.len() / 2, "{shrunk:?}");
    assert_eq!(search(&start, seed, sabotage, 0).unwrap().1, whole);
}
