//! Installs unmoor as a user does: the image is pushed to a registry, and Helm installs the chart.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use unmoor_e2e::api::{self, items, name_of, text};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::process::repository;
use unmoor_e2e::sandbox::node::site::REGISTRY;
use unmoor_e2e::sandbox::{HOME, Sandbox};

/// The folders of an image and of its chart.
#[derive(Clone, Copy)]
pub struct Build {
    image: &'static str,
    chart: &'static str,
}

pub const TODAY: Build = Build { image: "target/image", chart: "charts/unmoor" };
pub const RELEASED: Build =
    Build { image: "target/released-image/image", chart: "target/released-image/chart" };

impl Build {
    /// Pushes the image under the tag that its chart asks for, and returns the reference.
    pub async fn push(self, sandbox: &Sandbox) -> Result<String> {
        let chart = std::fs::read_to_string(repository().join(self.chart).join("Chart.yaml"))?;
        let image =
            format!("{REGISTRY}/unmoor:{}", text(&serde_saphyr::from_str::<Value>(&chart)?["appVersion"]));
        sandbox.management.run("crane", &["push", self.image, &image], "").await.map(|_| image)
    }

    /// Installs or upgrades the chart with its defaults and these flags, and waits for its Pods.
    pub async fn install(self, sandbox: &Sandbox, flags: &[&str]) -> Result<()> {
        self.push(sandbox).await?;
        let image = format!("--set=image.repository={REGISTRY}/unmoor");
        let upgrade =
            ["upgrade", "--install", "unmoor", self.chart, "-n", HOME, "--wait", "--timeout=90s", &image];
        sandbox.management.run("helm", &[&upgrade, flags].concat(), "").await.map(drop)
    }
}

/// Installs today's unmoor, and runs a scenario with all the checks of a fleet.
pub async fn with_unmoor(
    sandbox: &Arc<Sandbox>,
    scenario: impl AsyncFnOnce(&Fleet) -> Result<()>,
) -> Result<()> {
    TODAY.install(sandbox, &[]).await?;
    Fleet::run(sandbox, "fleet", scenario).await?;
    healthy_pods(sandbox).await.map(drop)
}

/// The controller's Pods, once there are two and both are Ready. It fails if a probe or a crash has restarted one.
pub async fn healthy_pods(sandbox: &Sandbox) -> Result<Vec<Value>> {
    let is_ready =
        |pod: &Value| api::condition(pod, "Ready")["status"] == "True" && !api::is_terminating(pod);
    let pods = sandbox.management.objects(api::POD, HOME);
    let pods = pods
        .until_all(Default::default(), "to be Ready", |all| all.len() == 2 && all.iter().all(is_ready))
        .await?;
    for pod in &pods {
        let statuses = items(&pod["status"]["containerStatuses"]);
        ensure!(
            statuses.iter().all(|it| it["restartCount"] == 0),
            "a container restarted: {}",
            pod["status"]
        );
    }
    Ok(pods)
}

/// The name of the Pod that holds the Lease.
pub async fn leader(sandbox: &Sandbox) -> Result<String> {
    let pods = healthy_pods(sandbox).await?;
    let holder = |lease: &Value| {
        pods.iter().map(name_of).find(|pod| text(&lease["spec"]["holderIdentity"]).contains(pod))
    };
    let leases = sandbox.management.objects(api::LEASE, HOME);
    let lease = leases.until("unmoor", "name a Pod", |lease| holder(lease).is_some()).await?;
    holder(&lease).map(Into::into).context("nobody leads")
}
