//! Runs the tests, with one mutant turned on or with none.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use tokio::process::Command;
use unmoor_e2e::process;

use crate::source::{REACHED, VARIABLE};

/// The fuzz tests and the tests of the simulation itself are slow, and check no promise.
const SKIPPED: [&str; 2] = ["--skip=fuzz::", "--skip=simulation::a_"];

pub struct TestBinary {
    path: PathBuf,
    source: PathBuf,
}

pub struct Test {
    pub name: String,
    /// The numbers of the mutated functions that it runs.
    pub reaches: BTreeSet<usize>,
    duration: Duration,
}

#[derive(PartialEq)]
pub enum Outcome {
    Passed,
    /// These tests failed. After a crash, none is named.
    Failed(Vec<String>),
    TimedOut,
}

impl Test {
    pub fn is_quick(&self) -> bool {
        self.duration < Duration::from_millis(300)
    }
}

impl TestBinary {
    pub fn new(path: PathBuf, source: PathBuf) -> Result<Self> {
        // A mutant may allocate without end. The tests inherit this limit.
        setrlimit(Resource::Data, Rlimit { current: Some(4 << 30), maximum: None })?;
        Ok(Self { path, source })
    }

    fn command(&self) -> Command {
        let (mut command, package) = (process::isolated(self.path.clone()), self.source.join("crates/tests"));
        command
            .env("CARGO_MANIFEST_DIR", &package)
            .env("INSTA_WORKSPACE_ROOT", &self.source)
            .current_dir(package);
        // A failure is enough, so it is neither shrunk nor saved for the next mutant.
        command.envs([
            ("INSTA_UPDATE", "no"),
            ("PROPTEST_MAX_SHRINK_ITERS", "0"),
            ("PROPTEST_DISABLE_FAILURE_PERSISTENCE", "1"),
        ]);
        command
    }

    /// Runs each test by itself and without a mutant, and returns them with the quickest first. All must pass.
    pub async fn baseline(&self, at_once: usize) -> Result<Vec<Test>> {
        let list = process::output(self.command().arg("--list").args(SKIPPED), b"").await?;
        let run = async |name: &str| {
            let started = Instant::now();
            let output = self.command().args(["--exact", name, "--nocapture"]).output().await?;
            let said = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "{name} fails without a mutant:\n{said}");
            let reaches = said.lines().filter_map(|line| line.strip_prefix(REACHED)?.parse().ok()).collect();
            Ok(Test { name: name.to_owned(), reaches, duration: started.elapsed() })
        };
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        let mut tests: Vec<Test> =
            stream::iter(names).map(run).buffer_unordered(at_once).try_collect().await?;
        tests.sort_by_key(|test| test.duration);
        Ok(tests)
    }

    pub async fn run(&self, mutant: usize, tests: &[&Test]) -> Result<Outcome> {
        let limit = Duration::from_mins(1) + 15 * tests.iter().map(|test| test.duration).sum::<Duration>();
        let mut command = self.command();
        command.env(VARIABLE, mutant.to_string()).args(["--exact", "--test-threads=1"]);
        let output = command.args(tests.iter().map(|test| &test.name)).output();
        let Ok(output) = tokio::time::timeout(limit, output).await else { return Ok(Outcome::TimedOut) };
        let output = output?;
        let was_killed = output.status.signal() == Some(Signal::KILL.as_raw());
        ensure!(!was_killed, "the tests of mutant {mutant} were killed; the machine may lack memory");
        if output.status.success() {
            return Ok(Outcome::Passed);
        }
        let said = String::from_utf8_lossy(&output.stdout);
        let failed = said.lines().filter_map(|line| line.strip_prefix("test ")?.strip_suffix(" ... FAILED"));
        Ok(Outcome::Failed(failed.map(str::to_owned).collect()))
    }
}
