//! Runs the tests of `unmoor-tests` against each mutant that `cargo mutants --list --json` has written to a file.
//!
//! cargo-mutants builds once for each mutant, which takes hours. This builds a copy of the workspace once, with every
//! mutant behind a switch.

mod compile;
mod source;
mod test_binary;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};

use self::source::Mutant;
use self::test_binary::{Outcome, Test, TestBinary};

#[derive(Parser)]
struct Flags {
    /// The output of `cargo mutants --list --json`
    list: PathBuf,
    /// Where to copy and build the workspace
    #[arg(long)]
    output: PathBuf,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Flags { list, output } = Flags::parse();
    let listed: Vec<Mutant> = serde_json::from_slice(&std::fs::read(list)?)?;
    let build = compile::build(&std::path::absolute(output)?, &listed).await?;
    ensure!(!build.viable.is_empty(), "none of the {} mutants compiles", listed.len());
    let binary = TestBinary::new(build.binary, build.source)?;
    let cores = std::thread::available_parallelism()?.get();
    let tests = binary.baseline(cores).await?;

    let mut by_function = BTreeMap::<_, Vec<usize>>::new();
    for (&mutant, &function) in &build.viable {
        by_function.entry(function).or_default().push(mutant);
    }
    let trials = by_function.iter().map(|(function, mutants)| {
        try_function(&binary, tests.iter().filter(|it| it.reaches.contains(function)).collect(), mutants)
    });
    let outcomes: Vec<(usize, Outcome)> = stream::iter(trials).buffer_unordered(cores).try_concat().await?;

    let (mut missed, mut timeouts) = (0, 0);
    for (mutant, outcome) in &outcomes {
        let (word, count) = match outcome {
            Outcome::Failed(_) => continue,
            Outcome::Passed => ("MISSED", &mut missed),
            Outcome::TimedOut => ("TIMEOUT", &mut timeouts),
        };
        *count += 1;
        println!("{word} {}", listed[*mutant].name);
    }
    let (unviable, caught) = (listed.len() - outcomes.len(), outcomes.len() - missed - timeouts);
    println!(
        "{} mutants: {unviable} unviable, {caught} caught, {missed} missed, {timeouts} timed out",
        listed.len()
    );
    ensure!(missed + timeouts == 0, "add a test for each of these, or give a reason in .cargo/mutants.toml");
    Ok(())
}

/// Tries each mutant of one function on the tests that reach it, in growing batches, until one fails.
async fn try_function(
    binary: &TestBinary,
    mut tests: Vec<&Test>,
    mutants: &[usize],
) -> Result<Vec<(usize, Outcome)>> {
    let mut outcomes = Vec::new();
    for &mutant in mutants {
        let (mut outcome, mut rest, mut size) = (Outcome::Passed, &tests[..], 4);
        while outcome == Outcome::Passed && !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(size.min(rest.len()));
            outcome = binary.run(mutant, batch).await?;
            size = (size * 2).min(32);
        }
        // A quick test that caught this mutant is the likeliest to catch the function's next one.
        if let Outcome::Failed(names) = &outcome {
            tests.sort_by_key(|test| !(test.is_quick() && names.contains(&test.name)));
        }
        outcomes.push((mutant, outcome));
    }
    Ok(outcomes)
}
