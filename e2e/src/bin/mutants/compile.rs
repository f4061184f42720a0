//! Builds the tests in a copy of the workspace, with every mutant that compiles.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::process::Command;
use unmoor_e2e::api::{items, text};
use unmoor_e2e::process::{self, repository};

use crate::source::{self, Arm, Mutant};

pub struct Build {
    pub binary: PathBuf,
    /// The copy of the workspace.
    pub source: PathBuf,
    /// The mutants that are in the binary, each with the number of its function.
    pub viable: BTreeMap<usize, usize>,
}

/// Builds again and again, each time without the mutants in which the compiler has found an error.
pub async fn build(output: &Path, mutants: &[Mutant]) -> Result<Build> {
    let mut by_file = BTreeMap::<&str, BTreeMap<usize, &Mutant>>::new();
    for (number, mutant) in mutants.iter().enumerate() {
        by_file.entry(&mutant.file).or_default().insert(number, mutant);
    }
    let (source, mut unviable) = (output.join("source"), BTreeSet::new());
    copy_workspace(&source).await?;
    let crates: BTreeSet<_> = by_file.keys().filter_map(|file| Some(file.split_once("/src/")?.0)).collect();
    for root in crates.iter().map(|folder| source.join(folder).join("src/lib.rs")) {
        fs::write(&root, fs::read_to_string(&root)? + &source::switch())?;
    }
    let originals = by_file.keys().map(|file| fs::read_to_string(source.join(file)));
    let originals: Vec<String> = originals.collect::<Result<_, _>>()?;
    loop {
        let mut arms = BTreeMap::new();
        for ((file, mutants), original) in by_file.iter().zip(&originals) {
            let (rewritten, own) = source::rewrite(original, mutants, &unviable).context(file.to_string())?;
            // A file that is written again is compiled again.
            if fs::read_to_string(source.join(file))? != rewritten {
                fs::write(source.join(file), rewritten)?;
            }
            arms.insert(*file, own);
        }
        let cargo = Command::new("cargo")
            .args(
                "test --locked --no-run --profile soak -p unmoor-tests --lib --message-format json"
                    .split(' '),
            )
            .env("CARGO_TARGET_DIR", output.join("target"))
            .current_dir(&source)
            .output()
            .await?;
        let lines = serde_json::Deserializer::from_slice(&cargo.stdout).into_iter();
        let lines: Vec<Value> = lines.collect::<Result<_, _>>()?;
        if cargo.status.success() {
            let binary = lines.iter().rev().find_map(|line| line["executable"].as_str());
            let viable: BTreeMap<_, _> =
                arms.values().flatten().map(|arm| (arm.mutant, arm.function)).collect();
            ensure!(viable.len() + unviable.len() == mutants.len(), "a mutant is in no function's body");
            return Ok(Build { binary: binary.context("cargo built no tests")?.into(), source, viable });
        }
        let errors = lines.iter().map(|line| &line["message"]).filter(|it| it["level"] == "error");
        let blamed: BTreeSet<usize> = errors.clone().filter_map(|error| blame(error, &arms)).collect();
        if blamed.is_empty() {
            let errors: String = errors.map(|error| text(&error["rendered"])).collect();
            bail!("the build fails outside the mutants:\n{errors}{}", String::from_utf8_lossy(&cargo.stderr));
        }
        unviable.extend(blamed);
        println!("{} mutants do not compile so far", unviable.len());
    }
}

async fn copy_workspace(to: &Path) -> Result<()> {
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    let mut git = Command::new("git");
    git.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).current_dir(repository());
    for file in process::output(&mut git, b"").await?.split('\0') {
        let (original, copy) = (repository().join(file), to.join(file));
        if let Some(folder) = copy.parent().filter(|_| original.is_file()) {
            fs::create_dir_all(folder)?;
            fs::write(copy, fs::read(original)?)?;
        }
    }
    Ok(())
}

/// The mutant that a compiler's error points to, directly or through a macro.
fn blame(error: &Value, arms: &BTreeMap<&str, Vec<Arm>>) -> Option<usize> {
    let primary = items(&error["spans"]).iter().filter(|span| span["is_primary"] == true);
    let mut spans =
        primary.flat_map(|span| std::iter::successors(Some(span), |span| span["expansion"].get("span")));
    spans.find_map(|span| {
        let line = span["line_start"].as_u64()?.try_into().ok()?;
        let arm = arms.get(text(&span["file_name"]))?.iter().find(|arm| arm.lines.contains(&line))?;
        Some(arm.mutant)
    })
}
