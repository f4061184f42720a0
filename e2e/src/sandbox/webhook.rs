//! A mutating admission webhook, as a policy engine runs one.

use anyhow::Result;
use axum::Router;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::Pki;
use super::tls::Tls;
use crate::process::free_port;

/// Answers every review with this JSON patch, until the handle is dropped. Returns the webhook's `clientConfig`.
pub async fn serve(pki: &Pki, patch: Value) -> Result<(Value, AbortOnDropHandle<std::io::Result<()>>)> {
    let (port, patch) = (free_port()?, STANDARD.encode(patch.to_string()));
    let answer = move |body: String| async move {
        let review: Value = serde_json::from_str(&body).unwrap_or_default();
        let response = json!({ "uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch });
        let review =
            json!({ "apiVersion": review["apiVersion"], "kind": review["kind"], "response": response });
        ([("content-type", "application/json")], review.to_string())
    };
    let listener = Tls::new(TcpListener::bind(("127.0.0.1", port)).await?, pki.acceptor()?);
    let server = tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    let authority = &pki.kubeconfig(port, "admin")["clusters"][0]["cluster"]["certificate-authority-data"];
    Ok((
        json!({ "url": format!("https://127.0.0.1:{port}"), "caBundle": authority }),
        AbortOnDropHandle::new(server),
    ))
}
