//! Records the requests that the controller makes for one namespace, and injects faults into them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use axum::http::{Method, Request, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use kube::Client;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::api::{items, text};
use crate::stand_in;

/// This is shorter than the controller's timeout for the request that is held meanwhile.
const FLUX_FINALIZER_TIMEOUT: Duration = Duration::from_secs(10);

/// A request, under a label that is the same in every namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub label: String,
    /// How many requests with the same label came before this one.
    pub repeat: usize,
}

impl Call {
    pub(super) fn describe(server: &str, kind: &str, method: &Method, path: &str, namespace: &str) -> String {
        // The names of reports, of Helm releases and of the Secrets of manifests differ in each namespace.
        let hide = |part: &str| match part {
            _ if part.split('-').next() == Some(namespace) => "*".to_owned(),
            _ if part.starts_with("unmoor-manifests-") => "unmoor-manifests-*".to_owned(),
            _ => part.replace(&format!("-{namespace}"), "-*"),
        };
        let path: Vec<String> = path.split('/').map(hide).collect();
        format!("{method} {} to {server} for a {kind}", path.join("/"))
    }

    pub fn is_write(&self) -> bool {
        !self.label.starts_with("GET")
    }

    /// Whether it changes an object that exists.
    pub fn is_edit(&self) -> bool {
        self.is_write() && !self.label.starts_with("POST")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The API server's own refusal, with this code.
    Status(u16),
    /// A 404 that is a proxy's HTML page.
    Page,
    Hang,
    /// The write succeeds, and the connection breaks.
    LostReply,
    /// Another controller edits the object just before the write arrives.
    Edited,
    /// The object is deleted and made again under its name, just before the write arrives.
    Replaced,
}

#[derive(Clone, Debug)]
pub enum Plan {
    Forward,
    Fail(Call, Fault),
    /// This many writes reach the server. The last is not answered, and all else waits for [`Injector::unfreeze`].
    Freeze(usize),
    /// One request in this many is answered with 429.
    Throttle(usize),
}

pub struct Injector {
    plan: Plan,
    calls: Mutex<Vec<Call>>,
    has_injected: AtomicBool,
    /// A failure that fails the trial, whatever its end state is.
    failure: OnceLock<String>,
    unfrozen: CancellationToken,
}

impl Injector {
    pub(super) fn new(plan: Plan) -> Self {
        let (calls, has_injected, failure, unfrozen) = Default::default();
        Self { plan, calls, has_injected, failure, unfrozen }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn has_injected(&self) -> bool {
        self.has_injected.load(Ordering::SeqCst)
    }

    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| bail!("{failure}"))
    }

    /// Ends a [`Plan::Freeze`]. The requests that it held are lost.
    pub fn unfreeze(&self) {
        self.unfrozen.cancel();
    }

    pub(super) async fn carry(
        &self,
        label: String,
        admin: &Client,
        path: &str,
        forward: impl Future<Output = Result<Response>>,
    ) -> Result<Response> {
        let (call, writes_before, count) = {
            let mut calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
            let call = Call { repeat: calls.iter().filter(|call| call.label == label).count(), label };
            let writes_before = calls.iter().filter(|call| call.is_write()).count();
            calls.push(call.clone());
            (call, writes_before, calls.len())
        };
        match &self.plan {
            Plan::Freeze(writes)
                if !self.unfrozen.is_cancelled()
                    && writes_before + usize::from(call.is_write()) >= *writes =>
            {
                if writes_before < *writes {
                    _ = forward.await;
                    self.has_injected.store(true, Ordering::SeqCst);
                }
                self.unfrozen.cancelled().await;
                bail!("it was held")
            }
            Plan::Fail(wanted, fault) if *wanted == call => {
                // Interfering fails if the object has gone by itself, and then the controller's write fails too.
                if matches!(fault, Fault::Edited | Fault::Replaced)
                    && let Err(error) =
                        interfere(admin, path.trim_end_matches("/status"), *fault == Fault::Replaced).await
                    && !error.is::<kube::Error>()
                {
                    _ = self.failure.set(format!("the fault could not be injected: {error}"));
                }
                self.has_injected.store(true, Ordering::SeqCst);
                self.fail(*fault, forward).await
            }
            Plan::Throttle(period) if count % period == 0 => {
                self.has_injected.store(true, Ordering::SeqCst);
                self.fail(Fault::Status(429), forward).await
            }
            _ => forward.await,
        }
    }

    async fn fail(&self, fault: Fault, forward: impl Future<Output = Result<Response>>) -> Result<Response> {
        match fault {
            Fault::Status(code) => {
                let status = StatusCode::from_u16(code)?;
                let reason = status.canonical_reason().unwrap_or_default().replace(' ', "");
                let body = json!({ "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "an injected fault" });
                let wait = (status == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, "1")]);
                Ok((status, wait, [(header::CONTENT_TYPE, "application/json")], body.to_string())
                    .into_response())
            }
            Fault::Page => {
                Ok((StatusCode::NOT_FOUND, Html("<html><h1>404 Not Found</h1></html>")).into_response())
            }
            Fault::Hang => std::future::pending().await,
            Fault::LostReply => forward.await.and_then(|_| bail!("the reply was lost")),
            Fault::Edited | Fault::Replaced => forward.await.inspect(|response| {
                if response.status().is_success() {
                    _ = self
                        .failure
                        .set("Surgical: a write took effect on an object that had changed".into());
                }
            }),
        }
    }
}

async fn interfere(admin: &Client, path: &str, replaces: bool) -> Result<()> {
    let send = async |method: Method, path: &str, body: Value| {
        let content =
            if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content);
        anyhow::Ok(admin.request::<Value>(request.body(body.to_string().into_bytes())?).await?)
    };
    let old =
        send(Method::PATCH, path, json!({ "metadata": { "annotations": { "example.org/seen": "yes" } } }))
            .await?;
    if !replaces {
        return Ok(());
    }
    // As in a restore, a HelmRelease is suspended so that Flux does not uninstall, and then recreated.
    let is_release = old["kind"] == "HelmRelease";
    if is_release {
        send(Method::PATCH, path, json!({ "spec": { "suspend": true } })).await?;
    }
    _ = send(Method::DELETE, path, json!({})).await;
    // Flux is left to remove its own finalizer. The API server follows a patch that removes the last one with a
    // deletion by name, so the slower of two such patches could delete the new object, and no log would show it.
    if items(&old["metadata"]["finalizers"]).iter().any(|finalizer| finalizer != stand_in::FINALIZER) {
        _ = send(Method::PATCH, path, json!({ "metadata": { "finalizers": null } })).await;
    }
    let deadline = Instant::now() + FLUX_FINALIZER_TIMEOUT;
    while send(Method::GET, path, json!({})).await.is_ok() {
        ensure!(Instant::now() < deadline, "{path} did not go");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let mut new = crate::api::merged(old.clone(), json!({ "status": null, "metadata": null }));
    new["metadata"] = ["name", "labels", "annotations"]
        .into_iter()
        .map(|field| (field, old["metadata"][field].clone()))
        .collect();
    let collection = path.trim_end_matches(text(&old["metadata"]["name"])).trim_end_matches('/');
    send(Method::POST, collection, new).await.map(drop)
}
