//! A real kube-apiserver and kube-controller-manager. All of them share one etcd.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use serde_json::Value;
use tokio::sync::Mutex;

use super::audit::{self, AuditLog};
use super::node::site::{self, Site};
use super::node::{Addresses, Node};
use super::pki::Pki;
use crate::api::{self, Kind, Objects};
use crate::process::{self, Group, Process, free_port, http_get, tool};

/// What differs between the uses of a sandbox.
#[derive(Clone, Copy)]
pub struct Setup {
    pub audit_policy: &'static str,
    /// How often etcd sends progress notifications. Without them, a new watch may time out.
    pub etcd_progress: Duration,
    /// Whether each cluster has a real node. unmoor is then not installed, since it is to run in Pods.
    pub nodes: bool,
}

impl Default for Setup {
    /// The audit policy is the one that the checker needs. This etcd cannot report progress on request,
    /// so it reports as often as the API server would ask a newer etcd.
    fn default() -> Self {
        Self { audit_policy: audit::POLICY, etcd_progress: Duration::from_millis(100), nodes: false }
    }
}

/// What all control planes of a sandbox share: the certificates, etcd and the process group.
pub struct Infrastructure {
    pub pki: Pki,
    etcd_port: u16,
    peer_port: u16,
    etcd_progress: Duration,
    etcd: Mutex<Option<Process>>,
    /// It exists if the clusters have nodes.
    pub site: Option<Site>,
    pub group: Group,
}

impl Infrastructure {
    pub async fn start(
        directory: PathBuf,
        Setup { audit_policy, etcd_progress, nodes }: Setup,
    ) -> Result<Arc<Self>> {
        let names = if nodes { site::certified_names() } else { Vec::new() };
        let pki = Pki::new([vec!["127.0.0.1".to_owned()], names].concat())?;
        pki.write(&directory)?;
        fs::write(directory.join("audit-policy.yaml"), audit_policy)?;
        let (group, etcd_port, peer_port) = (Group::new(directory)?, free_port()?, free_port()?);
        let site = if nodes { Some(Site::start(&group, pki.acceptor()?).await?) } else { None };
        let infra = Self { pki, etcd_port, peer_port, etcd_progress, etcd: Mutex::default(), site, group };
        infra.start_etcd().await?;
        Ok(Arc::new(infra))
    }

    /// Stops etcd if it runs, and starts it.
    pub async fn start_etcd(&self) -> Result<()> {
        let mut running = self.etcd.lock().await;
        if let Some(etcd) = running.take() {
            etcd.terminate().await?;
        }
        let [clients, peers] =
            [self.etcd_port, self.peer_port].map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = self.group.spawn(
            "etcd",
            tool("etcd")?.args([
                "--data-dir=etcd",
                "--unsafe-no-fsync",
                &format!("--listen-client-urls={clients}"),
                &format!("--advertise-client-urls={clients}"),
                &format!("--listen-peer-urls={peers}"),
                &format!("--initial-advertise-peer-urls={peers}"),
                &format!("--initial-cluster=default={peers}"),
                &format!(
                    "--experimental-watch-progress-notify-interval={}ms",
                    self.etcd_progress.as_millis()
                ),
            ]),
        )?;
        etcd.until_ready(async || http_get(self.etcd_port, "/health").await.is_ok()).await?;
        *running = Some(etcd);
        Ok(())
    }
}

pub struct ControlPlane {
    pub name: String,
    pub port: u16,
    /// An administrator's client, whose reads are not audited.
    pub client: Client,
    pub log: AuditLog,
    running: Mutex<Option<[Process; 2]>>,
    /// They exist if the cluster has a node.
    addresses: Option<Addresses>,
    node: Option<Node>,
    infra: Arc<Infrastructure>,
}

impl ControlPlane {
    /// Starts the sandbox's cluster of this number. The management cluster is 1.
    pub async fn new(infra: &Arc<Infrastructure>, name: &str, number: usize) -> Result<Self> {
        let port = free_port()?;
        let client = api::connect(&write_kubeconfig(infra, name, port, "admin")?).await?;
        let mut plane = Self {
            name: name.to_owned(),
            port,
            client,
            log: AuditLog::at(infra.group.directory.join(format!("{name}-audit.log"))),
            running: Mutex::default(),
            addresses: infra.site.as_ref().map(|_| number.try_into().map(Addresses)).transpose()?,
            node: None,
            infra: Arc::clone(infra),
        };
        plane.start().await?;
        if let Some(addresses) = plane.addresses {
            let kubeconfig = infra.pki.kubeconfig(port, "node").to_string();
            let kubeconfig = kubeconfig.replace("127.0.0.1", &Addresses::SANDBOX.to_string());
            let (name, nodes) = (format!("{name}-node"), plane.objects(api::NODE, ""));
            plane.node = Some(Node::start(&infra.group, name, addresses, &kubeconfig, &nodes).await?);
        }
        Ok(plane)
    }

    pub fn node(&self) -> Result<&Node> {
        self.node.as_ref().context("the cluster has no node")
    }

    /// A new kubelet asks for new ServiceAccount tokens, and puts them in its running Pods.
    pub async fn restart_kubelet(&self) -> Result<()> {
        self.node()?.stop_kubelet().await?;
        self.node()?.start_kubelet(&self.infra.group).await
    }

    /// Starts the control plane unless it is running. Its objects survive a stop.
    pub async fn start(&self) -> Result<()> {
        let mut running = self.running.lock().await;
        if running.is_some() {
            return Ok(());
        }
        let Self { name, port, infra, .. } = self;
        let mut server = infra.group.spawn(
            &format!("{name}-apiserver"),
            tool("kube-apiserver")?
                .args([
                    &format!("--etcd-servers=http://127.0.0.1:{}", infra.etcd_port),
                    &format!("--etcd-prefix=/{name}"),
                    &format!("--secure-port={port}"),
                    &format!("--audit-log-path={name}-audit.log"),
                    "--audit-policy-file=audit-policy.yaml",
                    "--audit-log-maxsize=100000",
                    "--tls-cert-file=server.crt",
                    "--tls-private-key-file=server.key",
                    "--client-ca-file=ca.crt",
                    "--token-auth-file=tokens.csv",
                    "--authorization-mode=RBAC",
                    "--enable-priority-and-fairness=false",
                    "--max-requests-inflight=2000",
                    "--max-mutating-requests-inflight=2000",
                    "--service-account-issuer=https://sandbox.invalid",
                    "--service-account-key-file=accounts.pub",
                    "--service-account-signing-key-file=accounts.key",
                    // A workload cluster is hardly watched, and its caches would cost more than its requests.
                    &format!("--watch-cache={}", name == "management"),
                ])
                .args(server_network(self.addresses)),
        )?;
        let is_ready = async || {
            let request = http::Request::get("/readyz").body(Vec::new()).unwrap_or_default();
            self.client.request_text(request).await.is_ok()
                && self.objects(api::NAMESPACE, "").exists("kube-system").await.unwrap_or(false)
        };
        server.until_ready(is_ready).await?;
        let manager = infra.group.spawn(
            &format!("{name}-controller-manager"),
            tool("kube-controller-manager")?
                .arg("--kubeconfig")
                .arg(self.kubeconfig("kube-controller-manager")?)
                .args([
                    "--secure-port=0",
                    "--leader-elect=false",
                    "--service-account-private-key-file=accounts.key",
                    "--kube-api-qps=200",
                ])
                .args(if self.addresses.is_some() { ALL_CONTROLLERS } else { FEW_CONTROLLERS }),
        )?;
        *running = Some([server, manager]);
        Ok(())
    }

    pub async fn stop(&self) -> Result<()> {
        for process in self.running.lock().await.take().into_iter().flatten() {
            process.kill().await?;
        }
        Ok(())
    }

    pub fn kubeconfig(&self, user: &str) -> Result<PathBuf> {
        write_kubeconfig(&self.infra, &self.name, self.port, user)
    }

    pub fn objects(&self, kind: Kind, namespace: &str) -> Objects {
        Objects::new(&self.client, kind, namespace)
    }

    /// Runs kubectl or helm as an administrator.
    pub async fn run(&self, program: &str, args: &[&str], input: &str) -> Result<String> {
        let mut command = tool(program)?;
        command
            .args(args)
            .env("KUBECONFIG", self.kubeconfig("admin")?)
            .env("HOME", &self.infra.group.directory);
        process::output(command.current_dir(process::repository()), input.as_bytes()).await
    }

    /// Every request that unmoor, a ServiceAccount or, on a workload cluster, Flux has made, oldest first.
    pub fn audit(&self) -> Result<Vec<Value>> {
        self.log.since(0)
    }
}

/// The controllers that have work in a cluster without Pods.
const FEW_CONTROLLERS: &[&str] = &[
    "--controllers=clusterrole-aggregation,garbagecollector,namespace,pvc-protection,serviceaccount,serviceaccount-token",
];
const ALL_CONTROLLERS: &[&str] =
    &["--root-ca-file=ca.crt", "--node-monitor-grace-period=15s", "--flex-volume-plugin-dir=volume-plugins"];

/// The flags that say where an API server listens, and which addresses its Services get.
fn server_network(addresses: Option<Addresses>) -> Vec<String> {
    match addresses {
        None => vec![
            "--bind-address=127.0.0.1".into(),
            "--advertise-address=127.0.0.1".into(),
            "--endpoint-reconciler-type=none".into(),
            "--service-cluster-ip-range=10.96.0.0/24".into(),
        ],
        // A sandbox with nodes has a network namespace of its own, so it may listen on every interface.
        Some(addresses) => vec![
            format!("--advertise-address={}", Addresses::SANDBOX),
            format!("--service-cluster-ip-range={}", addresses.services()),
            "--kubelet-preferred-address-types=InternalIP".into(),
        ],
    }
}

fn write_kubeconfig(infra: &Infrastructure, plane: &str, port: u16, user: &str) -> Result<PathBuf> {
    let path = infra.group.directory.join(format!("{plane}-{user}.kubeconfig"));
    if !path.exists() {
        let file = tempfile::NamedTempFile::new_in(&infra.group.directory)?;
        fs::write(&file, serde_saphyr::to_string(&infra.pki.kubeconfig(port, user))?)?;
        file.persist(&path)?;
    }
    Ok(path)
}
