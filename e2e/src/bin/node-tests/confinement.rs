//! Runs one test under `e2e/node/confine.sh`, with copies of the files that it needs.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use unmoor_e2e::process::repository;

/// The variable that tells this program that it is confined, and which test to run.
pub const TEST: &str = "UNMOOR_E2E_NODE_TEST";

/// Where the copies are.
const FILES: &str = "/run/files";

const OF_THE_CHECKOUT: &str = "README.md docs charts e2e/charts .tools/node";
const TOOLS: &str =
    "crane etcd flux helm kube-apiserver kube-controller-manager kube-proxy kube-scheduler kubectl kubelet";

/// Runs the test, and after a failure writes the sandbox's logs to standard output, since no file gets out.
const INSIDE: &str = r#"./node-tests >&2 || { cd /tmp && tar --create --exclude=etcd --exclude='*.sock*' unmoor-sandbox-*; exit 1; }"#;

pub fn run(test: &str) -> Result<()> {
    let this = std::env::current_exe()?;
    let built = this.parent().context("this program is in no directory")?;
    let target = built.parent().context("this program is not in a target directory")?;
    let mut tar = Command::new("tar");
    tar.arg("--create").arg("--directory").arg(repository()).args(OF_THE_CHECKOUT.split(' '));
    tar.args(TOOLS.split(' ').map(|tool| format!(".tools/bin/{tool}")));
    tar.arg("--directory").arg(built).args(["node-tests", "test-addon", "flux-stand-in"]);
    tar.arg("--directory").arg(target.join("static")).arg("unmoor");
    tar.arg("--directory").arg(target).args(["image", "released-image/image", "released-image/chart"]);
    tar.arg(r"--transform=s,^\(released-\)\?image\b,target/&,");

    let mut confined = Command::new("setpriv");
    confined.args(["--pdeathsig", "KILL"]).arg(repository().join("e2e/node/confine.sh"));
    confined.args(["sh", "-c", INSIDE]).env_clear().env("PATH", "/usr/bin:/usr/sbin:/bin:/sbin");
    confined.env(TEST, test).env("UNMOOR_E2E_REPOSITORY", FILES);
    for variable in ["HELM_CONTROLLER", "SOURCE_CONTROLLER", "FLUX_CRDS"] {
        let Some(paths) = std::env::var_os(variable).filter(|paths| !paths.is_empty()) else { continue };
        let paths = std::env::split_paths(&paths).map(fs::canonicalize).collect::<Result<Vec<_>, _>>();
        let paths = paths.with_context(|| format!("{variable} names a missing file"))?;
        let copies = paths.iter().map(|path| format!("{FILES}{}", path.display()));
        confined.env(variable, std::env::join_paths(copies)?);
        tar.arg("--directory=/").args(paths.iter().filter_map(|path| path.strip_prefix("/").ok()));
    }

    let mut tar = tar.stdout(Stdio::piped()).spawn()?;
    let logs = target.join("node-logs").join(format!("{}.tar", test.replace("::", "-")));
    fs::create_dir_all(logs.parent().unwrap_or(Path::new(".")))?;
    confined.stdin(tar.stdout.take().context("tar has no output")?).stdout(File::create(&logs)?);
    let ended = confined.stderr(Stdio::piped()).output()?;
    drop(confined);
    tar.wait()?;
    if !ended.status.success() {
        bail!("{}The logs are in {}", String::from_utf8_lossy(&ended.stderr), logs.display());
    }
    Ok(fs::remove_file(logs)?)
}

/// Checks that the confinement has no route out, that its root is nobody outside, and that SIGKILL ends all of it.
pub fn holds() -> Result<()> {
    let mut empty = Command::new("tar").args(["-cT", "/dev/null"]).stdout(Stdio::piped()).spawn()?;
    let inside = r#"setsid sleep 600 & [ -z "$(ip route)" ] && [ "$(ip -o link | wc -l)" = 1 ] && [ ! -w /etc ] && echo confined || echo open; wait"#;
    let mut script = Command::new(repository().join("e2e/node/confine.sh"));
    script.args(["sh", "-c", inside]).stdin(empty.stdout.take().context("tar has no output")?);
    let mut script = script.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut output, mut said) =
        (BufReader::new(script.stdout.take().context("it has no output")?), String::new());
    output.read_line(&mut said)?;
    script.kill()?;
    script.wait()?;
    empty.wait()?;
    ensure!(said == "confined\n", "it has a network, or may write the machine's files: {said}");
    // The output ends only once every process that shares it has ended, the detached one too.
    let (sender, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(output.read_to_end(&mut Vec::new()).is_ok()));
    ended.recv_timeout(unmoor_e2e::api::TIMEOUT).map(drop).context("a process outlived the script")
}
