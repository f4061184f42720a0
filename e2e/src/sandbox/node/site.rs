//! What surrounds the clusters of a sandbox with nodes: names, a trusted authority, and a registry with our test image.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::addresses::Addresses;
use crate::process::{Group, Process, built, free_port, http_get, isolated, output, repository, tool};

/// The name that the manual's examples use. Here it leads to the sandbox's own registry.
pub const REGISTRY: &str = "registry.example.org";
/// Each name under this domain leads to the sandbox, so that a kubeconfig can name its cluster.
pub const CLUSTERS: &str = "clusters.example.org";
/// The image of `test-addon`. Without arguments it only waits, so it is the pause image too.
pub const ADDON_IMAGE: &str = "registry.example.org/test-addon:1";

/// The most clusters that a sandbox with nodes can have.
const MOST_CLUSTERS: u8 = 8;

/// A program of the machine or of `.tools/node`.
pub fn system(program: &str) -> Command {
    let tools = repository().join(".tools/node").display().to_string();
    let (debian, libraries) =
        (format!("{tools}/debian"), format!("lib/{}-linux-gnu", std::env::consts::ARCH));
    let mut command = isolated(program.into());
    command
        .env("PATH", format!("{tools}/bin:{debian}/usr/bin:{debian}/usr/sbin:/usr/bin:/usr/sbin:/bin:/sbin"));
    command.env("LD_LIBRARY_PATH", format!("{debian}/usr/{libraries}:{debian}/{libraries}"));
    command
}

/// What the sandbox's certificate has to cover.
pub fn certified_names() -> Vec<String> {
    let services = (1..=MOST_CLUSTERS).map(|number| Addresses(number).api_service().to_string());
    let names = [Addresses::SANDBOX.to_string(), REGISTRY.into(), format!("*.{CLUSTERS}")];
    services.chain(names).collect()
}

/// The lines of a Corefile that answer for the sandbox's names, and deny all others.
pub(super) fn names() -> String {
    let (ours, sandbox) = (format!("{REGISTRY} {CLUSTERS}"), Addresses::SANDBOX);
    let address = format!("template IN A {ours} {{\n answer \"{{{{ .Name }}}} 60 IN A {sandbox}\"\n }}");
    format!("{address}\ntemplate ANY ANY {ours}\ntemplate ANY ANY {{\n rcode NXDOMAIN\n }}\n")
}

pub struct Site {
    _registry: Process,
    _tls: AbortOnDropHandle<()>,
}

impl Site {
    pub async fn start(group: &Group, acceptor: TlsAcceptor) -> Result<Self> {
        let ids = fs::read_to_string("/proc/self/uid_map")?;
        ensure!(
            ids.split_whitespace().nth(2) == Some("65536"),
            "a node starts only under e2e/node/confine.sh"
        );
        output(system("ip").args(["address", "add", &Addresses::SANDBOX.to_string(), "dev", "lo"]), &[])
            .await?;
        fs::copy(group.directory.join("ca.crt"), "/etc/ssl/certs/ca-certificates.crt")?;
        // Flux runs as a process, and resolves names as a Pod of the management cluster would.
        let resolver = format!(
            "nameserver {}\nsearch cluster.local\noptions ndots:5\n",
            Addresses::MANAGEMENT.gateway()
        );
        fs::write("/etc/resolv.conf", resolver)?;

        let port = free_port()?;
        let address = format!("127.0.0.1:{port}");
        let mut registry = group
            .spawn("site-registry", tool("crane")?.args(["registry", "serve", "--address", &address]))?;
        registry.until_ready(async || http_get(port, "/v2/").await.is_ok()).await?;
        push_addon(&group.directory, &ADDON_IMAGE.replace(REGISTRY, &address)).await?;
        let listener = TcpListener::bind((Addresses::SANDBOX, 443)).await?;
        let tls = AbortOnDropHandle::new(tokio::spawn(terminate_tls(listener, acceptor, port)));
        Ok(Self { _registry: registry, _tls: tls })
    }
}

async fn terminate_tls(listener: TcpListener, acceptor: TlsAcceptor, port: u16) {
    while let Ok((client, _)) = listener.accept().await {
        let handshake = acceptor.accept(client);
        tokio::spawn(async move {
            let (mut client, mut server) = (handshake.await?, TcpStream::connect(("127.0.0.1", port)).await?);
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}

/// Pushes an image of `test-addon` with the shared libraries that it links.
async fn push_addon(directory: &Path, image: &str) -> Result<()> {
    let binary = Path::new(built("test-addon")?.as_std().get_program()).to_owned();
    let linked = output(system("ldd").env_remove("LD_LIBRARY_PATH").arg(&binary), &[]).await?;
    let layer = directory.join("test-addon.layer");
    let mut tar = system("tar");
    tar.args(["--create", "--dereference", "--file"]).arg(&layer);
    tar.arg("--directory").arg(binary.parent().context("it is in no directory")?).arg("test-addon");
    output(tar.args(linked.split_whitespace().filter(|word| word.starts_with('/'))), &[]).await?;
    let mut append = tool("crane")?;
    output(append.args(["append", "--oci-empty-base", "--new_tag", image, "--new_layer"]).arg(&layer), &[])
        .await?;
    fs::remove_file(layer)?;
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let settings =
        ["--entrypoint=/test-addon", "--user=65532", &format!("--set-platform=linux/{architecture}")];
    output(tool("crane")?.args(["mutate", image]).args(settings), &[]).await.map(drop)
}
