//! What happens to the controller's Pods on an ordinary day.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use unmoor_e2e::api::{self, name_of, text};
use unmoor_e2e::fleet::{Cluster, Fleet, outcomes};
use unmoor_e2e::sandbox::{ACCOUNT, HOME, Installer, Sandbox};

use crate::helm::{RELEASED, TODAY, healthy_pods, leader, with_unmoor};

/// Begins an Offboard that stops halfway, because Flux is stopped: one HelmRelease is deleted, and one Plugin waits.
async fn begin_offboard(fleet: &Fleet) -> Result<Arc<Cluster>> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.install("cni", "edge", json!({ "chart": { "name": "hello" } })).await?;
    fleet
        .install("app", "edge", json!({ "chart": { "name": "hello" }, "dependsOn": [{ "plugin": "cni" }] }))
        .await?;
    fleet.sandbox.stop_flux().await?;
    fleet.clusters.delete("edge").await?;
    fleet.releases.until("app", "be deleted", api::is_terminating).await?;
    fleet.pending("cni", "WaitingForDependents").await.map(|_| cluster)
}

async fn finish_offboard(fleet: &Fleet, cluster: &Cluster) -> Result<()> {
    fleet.sandbox.start_flux(Installer::Helm).await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["app=Uninstalled", "cni=Uninstalled"]);
    fleet.went_before("app", "cni").await?;
    let pods = cluster.objects(api::POD).list("").await?;
    ensure!(pods.is_empty(), "the verdict is Clean, and a Pod is left: {}", json!(pods));
    Ok(())
}

pub async fn a_rolling_upgrade_finishes_a_teardown(sandbox: &Arc<Sandbox>) -> Result<()> {
    RELEASED.install(sandbox, &[]).await?;
    Fleet::run(sandbox, "fleet", async |fleet| {
        let cluster = begin_offboard(fleet).await?;
        let since =
            async || anyhow::Ok(fleet.clusters.get("edge").await?["status"]["teardown"]["since"].take());
        let image = |pod: &Value| pod["status"]["containerStatuses"][0]["imageID"].clone();
        let (began, old) = (since().await?, image(&healthy_pods(sandbox).await?[0]));

        TODAY.install(sandbox, &["--reset-then-reuse-values"]).await?;
        ensure!(healthy_pods(sandbox).await?.iter().all(|pod| image(pod) != old), "the old image still runs");
        leader(sandbox).await?;
        assert_eq!(since().await?, began);
        finish_offboard(fleet, &cluster).await
    })
    .await
}

pub async fn the_standby_finishes_what_a_deleted_leader_began(sandbox: &Arc<Sandbox>) -> Result<()> {
    with_unmoor(sandbox, async |fleet| {
        let cluster = begin_offboard(fleet).await?;
        let (first, pods) = (leader(sandbox).await?, sandbox.management.objects(api::POD, HOME));
        let before = healthy_pods(sandbox).await?;
        let standby = before.iter().map(name_of).find(|pod| *pod != first);
        // The finalizer keeps the Pod's last status for the test to read.
        pods.set_finalizers(&first, &["example.org/test"]).await?;
        pods.delete(&first).await?;
        let end =
            |pod: &Value| pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64();
        assert_eq!(end(&pods.until(&first, "end", |pod| end(pod).is_some()).await?), Some(0));
        pods.set_finalizers(&first, &[]).await?;
        assert_eq!(Some(&*leader(sandbox).await?), standby);
        finish_offboard(fleet, &cluster).await
    })
    .await
}

pub async fn a_rotated_token_is_taken_up(sandbox: &Arc<Sandbox>) -> Result<()> {
    with_unmoor(sandbox, async |fleet| {
        let cluster = fleet.cluster("edge", json!({})).await?;
        let pod = leader(sandbox).await?;
        let claim = |request: &Value, name: &str| {
            text(&request["user"]["extra"][format!("authentication.kubernetes.io/{name}")][0]).to_owned()
        };
        // The ids of the tokens in the leader's requests after a mark, oldest first.
        let tokens = |mark: usize| -> Result<Vec<String>> {
            let mut requests = sandbox.management.log.since(mark)?;
            requests.retain(|it| it["user"]["username"] == ACCOUNT && claim(it, "pod-name") == pod);
            Ok(requests.iter().map(|it| claim(it, "credential-id")).collect())
        };
        let old = tokens(0)?.remove(0);

        sandbox.management.restart_kubelet().await?;
        // The client reads the file once a minute, and the kubelet may write it just after such a read.
        let mut mark = sandbox.management.log.mark()?;
        api::within(Duration::from_secs(240), "the new token", async || {
            let seen = tokens(std::mem::replace(&mut mark, sandbox.management.log.mark()?))?;
            Ok(seen.iter().any(|token| *token != old))
        })
        .await?;

        let mark = sandbox.management.log.mark()?;
        fleet.install("app", "edge", json!({})).await?;
        fleet.remove("app", "Uninstalled").await?;
        cluster.lacks("app").await?;
        ensure!(!tokens(mark)?.contains(&old), "the old token is still in use");
        ensure!(healthy_pods(sandbox).await?.iter().any(|it| name_of(it) == pod), "the Pod was replaced");
        Ok(())
    })
    .await
}
