//! Tests of the decisions and the commands. They run the real driver against a model, so they need no cluster.
//!
//! | Module | Tests |
//! |---|---|
//! | `model` | Nothing. It is the `World`: an API server in memory, Flux, Helm and the workload clusters, with faults and a clock. `model::expect` has the assertions |
//! | `cluster`, `plugin`, `preset`, `teardown` | The reconcile of each kind. Start at `plugin::uninstall` |
//! | `commands`, `screens` | What the commands do, and snapshots of what `why`, `plan`, `status` and `check` say |
//! | `rules`, `accidents`, `residue` | Rules that span several kinds: outcomes and deadlines, unmeant deletions, and how residue is named |
//! | `caches`, `writes`, `sharding`, `triggers` | What a reconcile reads, how it handles a failed write, who runs it, and what triggers it |
//! | `driver` | What the driver remembers and forgets, and what it tells the runtime |
//! | `golden` | The names and hashes that are stored in users' clusters |
//! | `limits`, `fuzz` | Oversized and damaged input |
//! | `simulation` | The eight promises, over random histories of edits, faults and restarts |

#![cfg(test)]

mod accidents;
mod caches;
mod cluster;
mod commands;
mod driver;
mod fuzz;
mod golden;
mod limits;
mod model;
mod plugin;
mod preset;
mod residue;
mod rules;
mod screens;
mod sharding;
mod simulation;
mod teardown;
mod triggers;
mod writes;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` or `PROPTEST_CASES` says otherwise.
fn seeded(cases: u32) -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { config.cases } else { cases },
        rng_seed: if config.rng_seed == RngSeed::Random { RngSeed::Fixed(7) } else { config.rng_seed },
        ..config
    }
}

/// Runs the test of this name once more, in a process that may allocate 256 MiB, and does `work` there.
fn capped(test: &str, work: impl FnOnce()) {
    if std::env::var_os("UNMOOR_CAPPED").is_some() {
        return work();
    }
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", r#"ulimit -d 262144 && exec "$0" --exact "$1" --nocapture"#]).env("UNMOOR_CAPPED", "");
    let output = shell.arg(std::env::current_exe().unwrap()).arg(test).output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{}", output.status);
}
