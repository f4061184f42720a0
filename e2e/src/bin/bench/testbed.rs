//! The sandbox as the benchmark uses it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::Client;
use unmoor_e2e::api;
use unmoor_e2e::sandbox::proxy::{Faults, Proxy};
use unmoor_e2e::sandbox::{ControlPlane, Installer, Launch, Sandbox, Setup};

use crate::meters::{Mark, cpu_seconds};

/// The user that the floor and the hook have in the audit log.
pub const BASELINE_USER: &str = "operator";

pub struct Testbed {
    pub sandbox: Arc<Sandbox>,
    plane: Arc<ControlPlane>,
    /// The one workload API server, behind a proxy that gives each cluster an identity of its own.
    pub workload: Proxy,
    pub faults: Arc<Faults>,
    pub baseline_client: Client,
    /// The id of the controller's process.
    pub controller: Cell<u32>,
    pub namespaces: Cell<usize>,
}

impl Testbed {
    pub async fn start() -> Result<Self> {
        let setup = Setup { audit_policy: include_str!("audit-policy.yaml"), ..Setup::default() };
        let sandbox = Sandbox::start_with(setup).await?;
        let (plane, ()) =
            tokio::try_join!(sandbox.borrow_workload(), sandbox.start_flux(Installer::Nothing))?;
        let baseline_client = api::connect(&sandbox.management.kubeconfig(BASELINE_USER)?).await?;
        let faults = Arc::default();
        let workload = Proxy::to(&plane, "workload", sandbox.pki(), &faults).await?;
        Ok(Self {
            sandbox,
            plane,
            workload,
            faults,
            baseline_client,
            controller: Cell::new(0),
            namespaces: Cell::new(0),
        })
    }

    /// Returns once a new controller is ready.
    pub async fn restart_controller(&self) -> Result<()> {
        // The sandbox's chart values ask for debug logs, and users get info.
        let launch = Launch { flags: &["--log-level=info"], ..Launch::default() };
        self.controller.set(self.sandbox.replace_controller(launch).await?);
        Ok(())
    }

    /// Waits until the controller has used next to no CPU for a second.
    pub async fn until_idle(&self) -> Result<()> {
        api::within(Duration::from_mins(10), "the controller to be idle", async || {
            let before = cpu_seconds(self.controller.get())?;
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(cpu_seconds(self.controller.get())? - before < 0.025)
        })
        .await
    }

    /// How many bytes of answers the management API server has sent to all clients, apart from watches.
    pub async fn answered_bytes(&self) -> Result<f64> {
        let metrics =
            self.baseline_client.request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
        let is_counted = |line: &&str| {
            line.starts_with("apiserver_response_sizes_sum")
                && !line.contains(r#"verb="WATCH""#)
                && !line.contains(r#",resource="""#)
        };
        let sums = metrics.lines().filter(is_counted).filter_map(|line| line.rsplit(' ').next());
        Ok(sums.map(str::parse::<f64>).sum::<Result<f64, _>>()?)
    }

    pub fn mark(&self) -> Result<Mark> {
        Mark::at_end_of(self.sandbox.management.log.path.clone())
    }

    pub fn remove(self) -> Result<()> {
        drop((self.workload, self.plane));
        self.sandbox.remove()
    }
}
