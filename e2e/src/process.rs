//! Starting programs so that none outlives the sandbox.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::api::eventually;

/// The checkout, or the copy of it that `UNMOOR_E2E_REPOSITORY` names.
pub fn repository() -> &'static Path {
    static COPY: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os("UNMOOR_E2E_REPOSITORY").map(PathBuf::from));
    COPY.as_deref().or(Path::new(env!("CARGO_MANIFEST_DIR")).parent()).unwrap_or(Path::new("."))
}

/// A pinned program from `e2e/environment.yml`.
pub fn tool(name: &str) -> Result<Command> {
    let path = repository().join(".tools/bin").join(name);
    ensure!(path.exists(), "{} is missing; run `make tools`", path.display());
    let mut command = isolated(path);
    // Most runs of helm and kubectl then end before their first garbage collection.
    command.env("GOGC", "2000");
    Ok(command)
}

/// A program of this workspace, from the same build as the running one. `UNMOOR_E2E_BINARY` names another `unmoor`.
pub fn built(name: &str) -> Result<Command> {
    if let Some(installed) = std::env::var_os("UNMOOR_E2E_BINARY").filter(|_| name == "unmoor") {
        return Ok(isolated(installed.into()));
    }
    let this = std::env::current_exe()?;
    let path =
        this.ancestors().skip(1).take(2).map(|directory| directory.join(name)).find(|path| path.exists());
    let mut command =
        isolated(path.with_context(|| format!("{name} is not built; run `cargo build --workspace`"))?);
    command.env("UNMOOR_E2E_REPOSITORY", repository());
    Ok(command)
}

/// The binary of the last release, which `make test` builds.
pub fn released() -> Result<PathBuf> {
    let this = std::env::current_exe()?;
    let path = this
        .ancestors()
        .take(5)
        .map(|directory| directory.join("released/unmoor"))
        .find(|path| path.exists());
    path.context("the released unmoor is not built; run `make released`")
}

/// A `PATH` with the built `unmoor` and the pinned programs.
pub fn search_path() -> Result<std::ffi::OsString> {
    let unmoor = PathBuf::from(built("unmoor")?.as_std().get_program());
    Ok(std::env::join_paths([
        unmoor.parent().context("unmoor is in no directory")?,
        &repository().join(".tools/bin"),
    ])?)
}

/// A command with an empty environment, so that the user's kubeconfig, proxy and Helm settings do not apply.
pub fn isolated(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Runs a command to its end. The error is what it wrote to stderr.
pub async fn output(command: &mut Command, input: &[u8]) -> Result<String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().context("no stdin")?.write_all(input).await?;
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}

/// A free port below the ephemeral range, so that no outgoing connection takes it first.
pub fn free_port() -> Result<u16> {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let candidate = |_| {
        12_000
            + (std::process::id().wrapping_mul(977).wrapping_add(TAKEN.fetch_add(1, Ordering::SeqCst))
                % 20_000) as u16
    };
    (0..20_000)
        .map(candidate)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no port is free")
}

/// A process group that dies with this process, however that ends: the group's leader waits on a pipe from it.
pub struct Group {
    leader: std::process::Child,
    pub directory: PathBuf,
}

impl Group {
    pub fn new(directory: PathBuf) -> Result<Self> {
        use std::os::unix::process::CommandExt;
        let leader = std::process::Command::new("/bin/sh")
            .args(["-c", r#"read -r _; rm -rf "$0/etcd"; kill -s KILL 0"#])
            .arg(&directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { leader, directory })
    }

    /// Starts a server, with its output appended to `<name>.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.directory.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        command.env("HOME", &self.directory).env("TMPDIR", &self.directory).current_dir(&self.directory);
        // The sandbox is short of cores, and not of memory.
        command.env("GOGC", "300");
        command.process_group(self.leader.id().try_into()?).stdout(file.try_clone()?).stderr(file);
        Ok(Process { child: command.spawn().with_context(|| format!("cannot start {name}"))?, log })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // `wait` closes the pipe first, so the leader kills the group.
        _ = self.leader.wait();
    }
}

/// A server, killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub async fn until_ready(&mut self, mut is_ready: impl AsyncFnMut() -> bool) -> Result<()> {
        let what = format!("the server that writes {}", self.log.display());
        eventually(&what, async || match self.child.try_wait()? {
            Some(status) => bail!("{what} ended: {status}"),
            None => Ok(is_ready().await),
        })
        .await
    }

    pub fn id(&self) -> Result<u32> {
        self.child.id().context("it has ended")
    }

    pub async fn kill(mut self) -> Result<()> {
        Ok(self.child.kill().await?)
    }

    pub async fn terminate(mut self) -> Result<ExitStatus> {
        let pid = Pid::from_raw(self.id()?.try_into()?).context("it has no id")?;
        kill_process(pid, Signal::TERM)?;
        Ok(tokio::time::timeout(crate::api::TIMEOUT, self.child.wait()).await??)
    }
}

/// A plain HTTP client for a loopback port, which tries each request once.
pub fn http(port: u16) -> Result<kube::Client> {
    let mut config = kube::Config::new(format!("http://127.0.0.1:{port}").parse()?);
    config.default_retry = false;
    Ok(config.try_into()?)
}

pub async fn http_get(port: u16, path: &str) -> Result<String> {
    Ok(http(port)?.request_text(http::Request::get(path).body(Vec::new())?).await?)
}
