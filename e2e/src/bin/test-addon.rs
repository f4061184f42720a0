//! What runs in the Pods of the test charts: a web server, a hook, and a small operator.

use std::process::ExitCode;

use anyhow::Result;
use axum::Router;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::{Parser, Subcommand};
use futures::StreamExt;
use kube::Client;
use kube_runtime::watcher::{Config, Event};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use unmoor_e2e::api::{self, Objects, is_terminating, items, name_of, text};
use unmoor_e2e::sandbox::Pki;
use unmoor_e2e::sandbox::tls::Tls;

const FINALIZER: &str = "example.org/gadget";

/// Without a role, it waits for SIGTERM.
#[derive(Parser)]
struct Flags {
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    /// Answer "hello" on port 8080
    Serve,
    /// Exit at once with this code
    Exit { code: u8 },
    /// Keep a ConfigMap in kube-public for each Gadget, and admit ConfigMaps through a webhook
    Operate { namespace: String, service: String },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let work = async {
        match Flags::parse().role {
            None => std::future::pending().await,
            Some(Role::Exit { code }) => return Ok(code.into()),
            Some(Role::Serve) => {
                let listener = TcpListener::bind("0.0.0.0:8080").await?;
                axum::serve(listener, Router::new().fallback(async || "hello")).await?;
            }
            Some(Role::Operate { namespace, service }) => operate(&namespace, &service).await?,
        }
        Ok(ExitCode::SUCCESS)
    };
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        ended = work => ended,
        _ = terminate.recv() => Ok(ExitCode::SUCCESS),
    }
}

async fn operate(namespace: &str, service: &str) -> Result<()> {
    let client = Client::try_default().await?;
    serve_webhook(&client, namespace, service).await?;
    let mut events = Objects::new(&client, api::GADGET, "").watch(Config::default());
    while let Some(event) = events.next().await {
        if let Event::Apply(gadget) | Event::InitApply(gadget) = event {
            let gadget = json!(gadget);
            api::eventually("a reconcile", async || {
                Ok(reconcile(&client, &gadget).await.inspect_err(|error| eprintln!("{error:#}")).is_ok())
            })
            .await?;
        }
    }
    Ok(())
}

/// Registers a webhook that no chart knows of and that fails closed, as policy engines do. It is never removed.
async fn serve_webhook(client: &Client, namespace: &str, service: &str) -> Result<()> {
    let pki = Pki::new(vec![format!("{service}.{namespace}.svc")])?;
    let admit = async |body: String| {
        let review: Value = serde_json::from_str(&body).unwrap_or_default();
        let response = json!({ "uid": review["request"]["uid"], "allowed": true });
        let review =
            json!({ "apiVersion": review["apiVersion"], "kind": review["kind"], "response": response });
        ([("content-type", "application/json")], review.to_string())
    };
    let listener = Tls::new(TcpListener::bind("0.0.0.0:8443").await?, pki.acceptor()?);
    tokio::spawn(axum::serve(listener, Router::new().fallback(admit)).into_future());
    let webhook = json!({
        "name": "gadgets.example.org",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "clientConfig": { "service": { "namespace": namespace, "name": service }, "caBundle": STANDARD.encode(pki.authority()) },
        "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"] }],
    });
    Objects::new(client, api::WEBHOOKS, "").apply(service, json!({ "webhooks": [webhook] })).await.map(drop)
}

/// The ConfigMap stands for a cloud resource, which leaks if the Gadget's finalizer is stripped.
async fn reconcile(client: &Client, seen: &Value) -> Result<()> {
    let (name, resources) = (name_of(seen), Objects::new(client, api::CONFIG_MAP, "kube-public"));
    let gadgets = Objects::new(client, api::GADGET, text(&seen["metadata"]["namespace"]));
    let Some(gadget) = gadgets.find(name).await? else { return Ok(()) };
    if is_terminating(&gadget) {
        if resources.exists(name).await? {
            resources.delete(name).await?;
        }
        return gadgets.set_finalizers(name, &[]).await.map(drop);
    }
    if items(&gadget["metadata"]["finalizers"]).is_empty() {
        gadgets.set_finalizers(name, &[FINALIZER]).await?;
    }
    resources.apply(name, json!({})).await.map(drop)
}
