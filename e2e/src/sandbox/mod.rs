//! A management cluster with unmoor and Flux, and a pool of workload clusters, all on loopback.

pub mod audit;
pub mod chart;
pub mod charts;
mod control_plane;
mod controller;
pub mod crds;
pub mod flux;
mod network;
pub mod node;
mod pki;
pub mod providers;
pub mod proxy;
pub mod tls;
pub mod webhook;

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Context, Result};
use serde_json::json;
use tokio::sync::Mutex;

use self::charts::Charts;
use self::control_plane::Infrastructure;
pub use self::control_plane::{ControlPlane, Setup};
pub use self::controller::{ACCOUNT, Controller, Launch};
pub use self::network::{Network, Traffic};
pub use self::pki::Pki;
use crate::api;
use crate::process::{self, Process, free_port};
pub use crate::stand_in::Installer;

/// unmoor's own namespace.
pub const HOME: &str = "unmoor-system";

/// What is installed, as the versions of the CRDs and the ClusterRoles.
type Installation = Vec<(Option<String>, Option<String>)>;

pub struct Sandbox {
    pub management: ControlPlane,
    pub charts: Charts,
    pub health_port: u16,
    pub metrics_port: u16,
    storage_port: u16,
    controller: Mutex<Option<Process>>,
    flux: Mutex<Vec<Process>>,
    installed: Mutex<Installation>,
    /// Whether the controller, and Flux, still run as the sandbox first started them.
    controller_is_usual: AtomicBool,
    flux_is_usual: AtomicBool,
    idle_workloads: Mutex<Vec<Arc<ControlPlane>>>,
    workload_count: AtomicUsize,
    infra: Arc<Infrastructure>,
}

impl Sandbox {
    /// Starts a sandbox. Its directory, with every log, stays unless [`Sandbox::remove`] is called.
    pub async fn start() -> Result<Arc<Self>> {
        Self::start_with(Setup::default()).await
    }

    pub async fn start_with(setup: Setup) -> Result<Arc<Self>> {
        let directory = tempfile::Builder::new().prefix("unmoor-sandbox-").tempdir()?.keep();
        let infra = Infrastructure::start(directory, setup).await?;
        let (management, charts) =
            tokio::try_join!(ControlPlane::new(&infra, "management", 1), Charts::serve(&infra.group))?;
        let sandbox = Self {
            management,
            charts,
            health_port: free_port()?,
            metrics_port: free_port()?,
            storage_port: free_port()?,
            controller: Mutex::default(),
            flux: Mutex::default(),
            installed: Mutex::default(),
            controller_is_usual: AtomicBool::new(false),
            flux_is_usual: AtomicBool::new(false),
            idle_workloads: Mutex::default(),
            workload_count: AtomicUsize::new(0),
            infra,
        };
        let restricted =
            json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } });
        sandbox.management.objects(api::NAMESPACE, "").create(HOME, restricted).await?;
        if setup.nodes {
            sandbox.apply_crds(flux::crds().await?).await?;
            sandbox.start_flux(Installer::Helm).await?;
        } else {
            sandbox.install().await?;
            tokio::try_join!(sandbox.start_flux(Installer::Helm), sandbox.start_controller(&[]))?;
        }
        Ok(Arc::new(sandbox))
    }

    /// Applies unmoor's chart, and the CRDs of Flux, the cluster providers and a tenant's other tools.
    pub async fn install(&self) -> Result<()> {
        let origins = providers::ALL.iter().map(|api| api.crd()).collect::<Result<_>>()?;
        self.install_chart(&[]).await?;
        self.apply_crds([flux::crds().await?, crds::of_tenants(), origins].concat()).await?;
        *self.installed.lock().await = self.installation().await?;
        Ok(())
    }

    /// Gives the controller its role back.
    pub async fn allow_all(&self) -> Result<()> {
        let text = std::fs::read_to_string(process::repository().join("config/rbac/controller.yaml"))?;
        let mut manifests = serde_saphyr::from_multiple::<serde_json::Value>(&text)?;
        manifests.retain(|it| it["kind"] == "ClusterRole" && api::name_of(it) == "unmoor-controller");
        self.apply(manifests).await?;
        *self.installed.lock().await = self.installation().await?;
        Ok(())
    }

    async fn apply(&self, objects: Vec<serde_json::Value>) -> Result<String> {
        let apply = ["apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-"];
        self.kubectl(&apply, &json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string())
            .await
    }

    /// Applies these CRDs, and waits until they are served.
    pub async fn apply_crds(&self, crds: Vec<serde_json::Value>) -> Result<()> {
        self.apply(crds).await?;
        self.until_served().await
    }

    pub async fn until_served(&self) -> Result<()> {
        let is_served = |crd: &serde_json::Value| api::condition(crd, "Established")["status"] == "True";
        let crds = self.management.objects(api::CRD, "");
        api::eventually("the CRDs to be served", async || Ok(crds.list("").await?.iter().all(is_served)))
            .await
    }

    async fn installation(&self) -> Result<Installation> {
        let versions = async |kind| self.management.objects(kind, "").versions().await;
        Ok([versions(api::CRD).await?, versions(api::CLUSTER_ROLE).await?].concat())
    }

    /// Puts back whatever a scenario has stopped, edited or removed.
    pub async fn restore(&self) -> Result<()> {
        self.management.start().await?;
        let installation = self.installation().await?;
        let is_altered = self.installed.lock().await.iter().any(|version| !installation.contains(version));
        if is_altered {
            self.install().await?;
        }
        if is_altered || !self.flux_is_usual.load(Ordering::SeqCst) {
            self.start_flux(Installer::Helm).await?;
        }
        if is_altered || !self.controller_is_usual.load(Ordering::SeqCst) {
            self.start_controller(&[]).await?;
        }
        Ok(())
    }

    pub async fn restart_etcd(&self) -> Result<()> {
        self.infra.start_etcd().await
    }

    pub fn directory(&self) -> &Path {
        &self.infra.group.directory
    }

    pub fn pki(&self) -> &Pki {
        &self.infra.pki
    }

    pub async fn kubectl(&self, args: &[&str], input: &str) -> Result<String> {
        self.management.run("kubectl", args, input).await
    }

    /// Kills the controller if it runs, and starts it with these further flags.
    pub async fn start_controller(&self, flags: &[&str]) -> Result<()> {
        self.replace_controller(Launch { flags, ..Launch::default() }).await?;
        self.controller_is_usual.store(flags.is_empty(), Ordering::SeqCst);
        Ok(())
    }

    /// Kills the controller if it runs, and starts this one. Returns its process id.
    pub async fn replace_controller(&self, launch: Launch<'_>) -> Result<u32> {
        self.kill_controller().await?;
        let listen = Some((self.health_port, self.metrics_port));
        let process = self.launch(Launch { listen, ..launch }).await?.process;
        self.controller.lock().await.insert(process).id()
    }

    /// Kills the controller and deletes its Lease, so that the next controller need not wait for it.
    pub async fn kill_controller(&self) -> Result<()> {
        self.controller_is_usual.store(false, Ordering::SeqCst);
        if let Some(process) = self.controller.lock().await.take() {
            process.kill().await?;
        }
        self.management.objects(api::LEASE, HOME).delete_all().await
    }

    pub async fn terminate_controller(&self) -> Result<ExitStatus> {
        self.controller_is_usual.store(false, Ordering::SeqCst);
        self.controller.lock().await.take().context("the controller is not running")?.terminate().await
    }

    pub fn controller_log(&self) -> Result<String> {
        match self.management.node() {
            Ok(node) => node.logs(HOME),
            Err(_) => Ok(std::fs::read_to_string(self.directory().join("unmoor.log"))?),
        }
    }

    pub fn has_nodes(&self) -> bool {
        self.infra.site.is_some()
    }

    /// Starts another server, which logs to `<name>.log`.
    pub fn spawn(&self, name: &str, command: &mut tokio::process::Command) -> Result<Process> {
        self.infra.group.spawn(name, command)
    }

    /// Kills Flux if it runs, and starts it.
    pub async fn start_flux(&self, installer: Installer) -> Result<()> {
        self.stop_flux().await?;
        let kubeconfig = self.management.kubeconfig("flux")?;
        *self.flux.lock().await =
            flux::start(&self.infra.group, &kubeconfig, self.storage_port, installer).await?;
        // Outside a Pod Flux holds no election, so the sandbox holds its Leases for it.
        let now = k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime(jiff::Timestamp::now());
        let held = json!({ "spec": { "holderIdentity": "sandbox", "leaseDurationSeconds": 86400, "renewTime": now } });
        for name in ["helm-controller-leader-election", "source-controller-leader-election"] {
            self.management.objects(api::LEASE, "default").create(name, held.clone()).await?;
        }
        self.flux_is_usual.store(installer == Installer::Helm, Ordering::SeqCst);
        Ok(())
    }

    pub async fn stop_flux(&self) -> Result<()> {
        self.flux_is_usual.store(false, Ordering::SeqCst);
        for process in self.flux.lock().await.drain(..) {
            process.kill().await?;
        }
        self.management.objects(api::LEASE, "default").delete_all().await
    }

    /// A workload cluster that nobody else uses until it is given back. They are pooled, as booting takes seconds.
    pub async fn borrow_workload(&self) -> Result<Arc<ControlPlane>> {
        let idle = self.idle_workloads.lock().await.pop();
        if let Some(plane) = idle {
            return plane.start().await.map(|()| plane);
        }
        let count = self.workload_count.fetch_add(1, Ordering::SeqCst) + 1;
        Ok(Arc::new(ControlPlane::new(&self.infra, &format!("workload-{count}"), count + 1).await?))
    }

    pub async fn give_back(&self, plane: Arc<ControlPlane>) {
        self.idle_workloads.lock().await.push(plane);
    }

    /// Ends every process, and removes the directory.
    pub fn remove(self: Arc<Self>) -> Result<()> {
        let directory = PathBuf::from(self.directory());
        drop(Arc::into_inner(self).context("the sandbox is still in use")?);
        Ok(std::fs::remove_dir_all(directory)?)
    }
}
