//! The controller as a process: restarts, signals, endpoints and flags.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, eventually, mentions};
use unmoor_e2e::fleet::{Fleet, follow, outcomes, residue};
use unmoor_e2e::process::http_get;

crate::harness::scenarios! {
    alone: [
        case_04_a_restart_over_a_settled_fleet_writes_nothing,
        the_deadline_holds_across_a_restart,
        an_uninstall_is_finished_after_a_restart,
        twenty_plugins_go_clean_with_flux_stopped,
        it_serves_its_endpoints_and_stops_on_sigterm,
        clean_reports_expire_and_others_stay,
        a_flag_allows_a_chart_ref_to_another_namespace,
    ]
}

async fn metrics(fleet: &Fleet) -> Result<String> {
    http_get(fleet.sandbox.metrics_port, "/metrics").await
}

async fn case_04_a_restart_over_a_settled_fleet_writes_nothing(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "probeInterval": "1s" })).await?;
    fleet.install_many("edge", 2).await?;
    let options = json!({
        "values": { "greeting": "hi", "nested": { "list": [1, 2.5, "three"] } },
        "valuesFrom": [{ "kind": "ConfigMap", "name": "absent", "optional": true }],
        "uninstall": { "timeout": "90s" },
        "upgrade": { "remediation": { "retries": 3 } },
        "driftDetection": { "mode": "warn" },
    });
    fleet.install("elaborate", "edge", options).await?;
    fleet
        .clusters
        .until("edge", "count its Plugins", |cluster| cluster["status"]["plugins"]["ready"] == 3)
        .await?;

    fleet.sandbox.kill_controller().await?;
    let (requests, contacts) = (fleet.audit()?.len(), cluster.contacts()?.0);
    fleet.sandbox.start_controller(&[]).await?;
    let is_probe = |request: &&Value| request["objectRef"]["name"] == "kube-system";
    eventually("three probes", async || {
        Ok(cluster.plane.audit()?[contacts..].iter().filter(is_probe).count() >= 3)
    })
    .await?;
    mentions(&metrics(fleet).await?, &[r#"unmoor_reconciles_total{kind="Plugin",result="success"}"#]);

    let is_write = |request: &&Value| {
        request["user"]["username"] == unmoor_e2e::sandbox::ACCOUNT
            && request["objectRef"]["namespace"] == *fleet.namespace
            && !matches!(api::text(&request["verb"]), "get" | "list" | "watch")
    };
    assert_eq!(fleet.audit()?[requests..].iter().find(is_write), None);
    Ok(())
}

async fn the_deadline_holds_across_a_restart(fleet: &Fleet) -> Result<()> {
    fleet.cluster("edge", json!({ "deletionPolicy": "Destroy", "teardownTimeout": "1h" })).await?;
    fleet.install_many("edge", 2).await?;
    fleet.releases.set_finalizers("addon-1", &["finalizers.fluxcd.io", "example.org/backup"]).await?;
    fleet.clusters.delete("edge").await?;
    fleet.pending("addon-1", "WaitingForFinalizer").await?;

    // The hour passes while the controller is down. A clock that began again would outlast the test.
    fleet.sandbox.kill_controller().await?;
    let earlier = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1);
    assert_eq!(fleet.clusters.get("edge").await?["status"]["teardown"]["mode"], "Destroy");
    fleet.clusters.patch_status("edge", json!({ "teardown": { "since": format!("{earlier:.6}") } })).await?;
    fleet.sandbox.start_controller(&[]).await?;

    let report = fleet.torn_down("edge", "Residue").await?;
    assert_eq!(outcomes(&report), ["addon-1=Skipped", "addon-2=Skipped"]);
    assert_eq!(residue(&report), ["HelmRelease/addon-1=Present", "Plugin/addon-1=Present"]);
    assert_eq!(report["status"]["residue"][0]["heldBy"], json!(["example.org/backup"]));
    assert!(fleet.plugins.exists("addon-1").await?);
    follow(&report["status"]["residue"][0]["remedy"], fleet.sandbox.management.kubeconfig("admin")?).await?;
    fleet.report("edge", "Clean").await?;
    assert!(!fleet.plugins.exists("addon-1").await?);
    Ok(())
}

async fn an_uninstall_is_finished_after_a_restart(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({ "values": { "stuck": true } })).await?;
    fleet.plugins.delete("dns").await?;
    cluster.objects(api::CONFIG_MAP).until("dns", "be deleted", api::is_terminating).await?;
    fleet.sandbox.kill_controller().await?;
    cluster.objects(api::CONFIG_MAP).set_finalizers("dns", &[]).await?;
    fleet.releases.until_gone("dns").await?;
    assert!(fleet.plugins.exists("dns").await?);

    fleet.sandbox.start_controller(&[]).await?;
    fleet.removed("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn twenty_plugins_go_clean_with_flux_stopped(fleet: &Fleet) -> Result<()> {
    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Nothing).await?;
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    fleet.install_many("edge", 20).await?;
    mentions(
        &std::fs::read_to_string(fleet.sandbox.directory().join("helm-controller.log"))?,
        &["Helm is skipped"],
    );
    fleet.sandbox.stop_flux().await?;
    cluster.network.set(unmoor_e2e::sandbox::Traffic::Cut);

    let (before, started) = (cluster.contacts()?, std::time::Instant::now());
    let report = fleet.tear_down("edge", "Clean").await?;
    println!(
        "With Flux stopped, a dead cluster with 20 Plugins was gone after {:.2} s.",
        started.elapsed().as_secs_f64()
    );
    assert_eq!(outcomes(&report).iter().filter(|outcome| outcome.ends_with("=Skipped")).count(), 20);
    assert_eq!(cluster.contacts()?, before);
    // A chart source has a finalizer of source-controller's.
    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Helm).await
}

async fn it_serves_its_endpoints_and_stops_on_sigterm(fleet: &Fleet) -> Result<()> {
    assert_eq!(http_get(fleet.sandbox.health_port, "/healthz").await?, "ok\n");
    fleet.cluster("edge", json!({})).await?;
    let series = format!(r#"unmoor_cluster_reachable{{cluster="edge",namespace="{}"}}"#, fleet.namespace);
    eventually("the series", async || Ok(metrics(fleet).await?.contains(&format!("{series} 1")))).await?;
    mentions(&metrics(fleet).await?, &["unmoor_reconcile_duration_seconds_bucket"]);
    fleet.clusters.delete("edge").await?;
    eventually("the series to go", async || Ok(!metrics(fleet).await?.contains(&series))).await?;

    assert!(fleet.sandbox.terminate_controller().await?.success());
    let lines: Vec<Value> =
        fleet.sandbox.controller_log()?.lines().filter_map(|l| serde_json::from_str(l).ok()).collect();
    assert_eq!(lines.last().unwrap()["message"], "stopped");
    let span = &lines
        .iter()
        .rfind(|line| line["span"]["object"] == format!("{}/edge", fleet.namespace))
        .unwrap()["span"];
    assert_eq!((&span["name"], &span["kind"]), (&json!("reconcile"), &json!("WorkloadCluster")));
    assert!(u128::from_str_radix(api::text(&span["trace_id"]), 16)? > 0);
    fleet.sandbox.start_controller(&[]).await
}

async fn clean_reports_expire_and_others_stay(fleet: &Fleet) -> Result<()> {
    fleet.cluster("messy", json!({ "deletionPolicy": "Destroy", "teardownTimeout": "4s" })).await?;
    fleet.install("balancer", "messy", json!({ "onClusterDestroy": "Uninstall" })).await?;
    fleet.secrets.delete("messy-kubeconfig").await?;
    let messy = fleet.tear_down("messy", "Residue").await?;
    fleet.register("tidy", json!({})).await?;
    fleet.clusters.until_condition("tidy", "Ready", false, "KubeConfigMissing").await?;
    let tidy = fleet.tear_down("tidy", "Clean").await?;

    fleet.sandbox.start_controller(&["--report-ttl=2s"]).await?;
    fleet.reports().until_gone(api::name_of(&tidy)).await?;
    assert!(fleet.reports().exists(api::name_of(&messy)).await?);
    Ok(())
}

async fn a_flag_allows_a_chart_ref_to_another_namespace(fleet: &Fleet) -> Result<()> {
    fleet.sandbox.start_controller(&["--allow-cross-namespace-refs"]).await?;
    fleet.cluster("edge", json!({})).await?;
    let chart_ref = json!({ "kind": "HelmChart", "name": "theirs", "namespace": "default" });
    fleet.add("dns", "edge", json!({ "chart": null, "chartRef": chart_ref })).await?;
    fleet
        .releases
        .until("dns", "be created", |release| release["spec"]["chartRef"] == chart_ref)
        .await
        .map(drop)
}
