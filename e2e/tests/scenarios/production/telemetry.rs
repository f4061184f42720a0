//! Metrics through a real Prometheus, and traces over OTLP.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::routing::post;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use unmoor_e2e::api::{eventually, items, text};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::process::{free_port, http_get, repository, tool};
use unmoor_e2e::sandbox::{Launch, Network, Traffic, chart};

use crate::policies::register;

crate::harness::scenarios! {
    together: [a_failed_uninstall_fires_its_alert_and_the_dashboard_has_data],
    alone: [a_teardown_is_one_trace_across_a_restart]
}

async fn query(port: u16, expression: &str) -> Result<Vec<Value>> {
    let encoded: String = expression.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let answer: Value =
        serde_json::from_str(&http_get(port, &format!("/api/v1/query?query={encoded}")).await?)?;
    Ok(items(&answer["data"]["result"])
        .iter()
        .filter(|sample| sample["value"][1] != "NaN")
        .cloned()
        .collect())
}

async fn a_failed_uninstall_fires_its_alert_and_the_dashboard_has_data(fleet: &Fleet) -> Result<()> {
    let values = "--set=prometheusRule.enabled=true,prometheusRule.uninstallFailedFor=0s";
    let rule: Value = serde_saphyr::from_str(
        &chart::render(&[values, "--show-only=templates/prometheus-rule.yaml"]).await?,
    )?;
    let scrape = json!({ "job_name": "unmoor", "honor_labels": true, "static_configs": [{ "targets": [format!("127.0.0.1:{}", fleet.sandbox.metrics_port)] }] });
    let config = json!({ "global": { "scrape_interval": "1s", "evaluation_interval": "1s" }, "rule_files": ["rules.yaml"], "scrape_configs": [scrape] });
    std::fs::write(fleet.sandbox.directory().join("rules.yaml"), rule["spec"].to_string())?;
    std::fs::write(fleet.sandbox.directory().join("prometheus.yml"), config.to_string())?;
    let port = free_port()?;
    let mut prometheus = fleet
        .sandbox
        .spawn("prometheus", tool("prometheus")?.arg(format!("--web.listen-address=127.0.0.1:{port}")))?;
    prometheus.until_ready(async || http_get(port, "/-/ready").await.is_ok()).await?;

    fleet.cluster("edge", json!({})).await?;
    fleet.preset("none", json!({})).await?;
    fleet.install("backups", "edge", json!({ "values": { "failingHook": true } })).await?;
    register(fleet, "gone", json!({})).await?;
    fleet.clusters.delete("gone").await?;
    let alert = format!(
        r#"ALERTS{{alertname="UnmoorUninstallFailed",alertstate="firing",namespace="{}"}}"#,
        fleet.namespace
    );
    assert!(query(port, &alert).await?.is_empty());
    fleet.plugins.delete("backups").await?;
    eventually("the alert", async || Ok(!query(port, &alert).await?.is_empty())).await?;

    let dashboard: Value =
        serde_json::from_slice(&std::fs::read(repository().join("charts/unmoor/files/dashboard.json"))?)?;
    for expression in items(&dashboard["panels"])
        .iter()
        .flat_map(|panel| items(&panel["targets"]))
        .map(|target| text(&target["expr"]))
    {
        eventually(expression, async || Ok(!query(port, expression).await?.is_empty())).await?;
    }
    fleet.edit("backups", json!({ "uninstall": { "disableHooks": true } })).await?;
    fleet.removed("backups", "Uninstalled").await?;
    eventually("the alert to end", async || Ok(query(port, &alert).await?.is_empty())).await?;
    let no_leader = r#"ALERTS{alertname="UnmoorNoLeader"}"#;
    eventually("a leader to be seen", async || Ok(query(port, no_leader).await?.is_empty())).await?;
    let namespaces = fleet.sandbox.management.objects(unmoor_e2e::api::NAMESPACE, "");
    namespaces.label(&fleet.namespace, json!({ "sharding.fluxcd.io/key": "typo" })).await?;
    let unserved = r#"ALERTS{alertname="UnmoorNoLeader",shard="typo"}"#;
    eventually("the shard to be missed", async || Ok(!query(port, unserved).await?.is_empty())).await?;
    unmoor_e2e::api::mentions(
        &fleet.unmoor("why cluster edge").await?.stderr,
        &["The controller is not running"],
    );
    namespaces.label(&fleet.namespace, json!({ "sharding.fluxcd.io/key": null })).await?;
    let rules: Value = serde_json::from_str(&http_get(port, "/api/v1/rules").await?)?;
    assert!(items(&rules["data"]["groups"][0]["rules"]).iter().all(|rule| rule["health"] == "ok"), "{rules}");
    prometheus.kill().await
}

async fn a_teardown_is_one_trace_across_a_restart(fleet: &Fleet) -> Result<()> {
    let (received, port) = (Arc::<Mutex<Vec<Bytes>>>::default(), free_port()?);
    let inbox = Arc::clone(&received);
    let collect = async move |headers: HeaderMap, body: Bytes| {
        inbox.lock().unwrap().extend(headers.contains_key("x-tenant").then_some(body))
    };
    let server = axum::serve(
        TcpListener::bind(("127.0.0.1", port)).await?,
        Router::new().route("/v1/traces", post(collect)),
    );
    let (_collector, network) =
        (AbortOnDropHandle::new(tokio::spawn(server.into_future())), Network::to(port).await?);
    let endpoint = format!("http://127.0.0.1:{}", network.port);
    let launch = async |protocol| {
        let env = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=fleet"),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
            ("OTEL_BSP_SCHEDULE_DELAY", "100"),
        ];
        fleet.sandbox.launch(Launch { env: &env, ..Launch::default() }).await
    };
    fleet.sandbox.kill_controller().await?;
    let first = launch("http/protobuf").await?;
    register(fleet, "edge", json!({})).await?;
    fleet.edit_cluster("edge", json!({ "suspend": true })).await?;
    fleet.clusters.delete("edge").await?;
    let trace = fleet.report("edge", "Blocked").await?["spec"]["traceId"].take();
    let id = hex::decode(text(&trace))?;
    eventually("a span in protobuf", async || {
        Ok(received.lock().unwrap().iter().any(|body| body.windows(16).any(|bytes| bytes == id)))
    })
    .await?;
    first.process.terminate().await?;

    let second = launch("http/json").await?;
    fleet.edit_cluster("edge", json!({ "suspend": false })).await?;
    fleet.torn_down("edge", "Clean").await?;
    let spans = || -> Vec<Value> {
        let batches: Vec<Value> =
            received.lock().unwrap().iter().filter_map(|body| serde_json::from_slice(body).ok()).collect();
        let scopes = batches
            .iter()
            .flat_map(|batch| items(&batch["resourceSpans"]))
            .flat_map(|it| items(&it["scopeSpans"]));
        scopes
            .flat_map(|scope| items(&scope["spans"]))
            .filter(|span| span["traceId"] == trace)
            .cloned()
            .collect()
    };
    let has_both = |spans: &[Value]| {
        ["teardown", "reconcile"].iter().all(|name| spans.iter().any(|span| span["name"] == *name))
    };
    eventually("the root span and a reconcile", async || Ok(has_both(&spans()))).await?;
    let (roots, reconciles): (Vec<Value>, Vec<Value>) =
        spans().into_iter().partition(|span| span["name"] == "teardown");
    assert!(roots.len() == 1 && reconciles.iter().all(|span| span["parentSpanId"] == roots[0]["spanId"]));
    assert!(fleet.sandbox.controller_log()?.contains(&format!(r#""trace_id":{trace}"#)));

    // An export now hangs for an hour.
    network.set(Traffic::Swallow);
    register(fleet, "next", json!({})).await?;
    fleet.tear_down("next", "Clean").await?;
    assert!(second.process.terminate().await?.success());
    fleet.sandbox.start_controller(&[]).await
}
