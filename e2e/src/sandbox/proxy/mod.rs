//! An HTTPS proxy in front of an API server, which injects faults into requests and watches.

mod request_faults;
mod watch_faults;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::Response;
use kube::Client;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub use self::request_faults::{Call, Fault, Injector, Plan};
pub use self::watch_faults::WatchFault;
use super::audit::Subject;
use super::tls::Tls;
use super::{ControlPlane, Pki};
use crate::process::free_port;

const AS_CLUSTER: &str = "/as-cluster/";

/// Makes a kubeconfig that leads to a [`Proxy`] show a cluster with this identity, so that one API server can play a fleet.
pub fn with_identity(mut kubeconfig: serde_json::Value, identity: &str) -> serde_json::Value {
    let server = &mut kubeconfig["clusters"][0]["cluster"]["server"];
    *server = format!("{}{AS_CLUSTER}{identity}", crate::api::text(server)).into();
    kubeconfig
}

/// The faults that the proxies of one sandbox inject.
#[derive(Default)]
pub struct Faults {
    /// By namespace.
    injectors: Mutex<HashMap<String, Arc<Injector>>>,
    watch_fault: watch::Sender<(WatchFault, &'static str)>,
    delay: watch::Sender<Duration>,
}

impl Faults {
    /// From now on, this plan applies to the requests that the controller makes for a namespace.
    pub fn inject_into_requests(&self, namespace: &str, plan: Plan) -> Arc<Injector> {
        let injector = Arc::new(Injector::new(plan));
        self.injectors
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(namespace.to_owned(), Arc::clone(&injector));
        injector
    }

    /// From now on, each of the controller's requests takes this much longer.
    pub fn delay_requests(&self, delay: Duration) {
        self.delay.send_replace(delay);
    }

    /// Applies a fault to the open watches of one resource or, if `resource` is empty, of all.
    pub fn inject_into_watches(&self, fault: WatchFault, resource: &'static str) {
        self.watch_fault.send_replace((fault, resource));
    }
}

pub struct Proxy {
    pub port: u16,
    _server: AbortOnDropHandle<io::Result<()>>,
}

struct Upstream {
    /// The server's name in a [`Call`].
    role: &'static str,
    /// A client without credentials, since each request brings its own.
    client: Client,
    admin: Client,
    faults: Arc<Faults>,
}

impl Proxy {
    pub async fn to(
        plane: &ControlPlane,
        role: &'static str,
        pki: &Pki,
        faults: &Arc<Faults>,
    ) -> Result<Self> {
        let mut config = crate::api::config(&pki.kubeconfig(plane.port, "admin").to_string()).await?;
        (config.auth_info, config.proxy_url) = Default::default();
        (config.default_retry, config.disable_compression) = (false, true);
        let upstream = Upstream {
            role,
            client: config.try_into()?,
            admin: plane.client.clone(),
            faults: Arc::clone(faults),
        };
        let port = free_port()?;
        let listener = Tls::new(TcpListener::bind(("127.0.0.1", port)).await?, pki.acceptor()?);
        let server = axum::serve(listener, Router::new().fallback(answer).with_state(Arc::new(upstream)));
        Ok(Self { port, _server: AbortOnDropHandle::new(tokio::spawn(server.into_future())) })
    }
}

async fn answer(State(upstream): State<Arc<Upstream>>, request: Request) -> Response {
    let broken = |_| {
        Response::new(Body::from_stream(futures::stream::iter([Err::<Bytes, _>(io::Error::other("cut"))])))
    };
    upstream.relay(request).await.unwrap_or_else(broken)
}

impl Upstream {
    /// Forwards one request. An error breaks the client's connection.
    async fn relay(&self, request: Request) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await?;
        for name in [header::HOST, header::ACCEPT_ENCODING] {
            head.headers.remove(name);
        }
        let subject =
            head.headers.get(header::USER_AGENT).and_then(|agent| Subject::of(agent.to_str().ok()?));
        let delay = *self.faults.delay.borrow();
        if subject.is_some() && !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        if let Some((identity, path)) =
            head.uri.to_string().strip_prefix(AS_CLUSTER).and_then(|it| it.split_once('/'))
        {
            if path == "api/v1/namespaces/kube-system" {
                let namespace = serde_json::json!({ "metadata": { "name": "kube-system", "uid": identity } });
                return Ok(Response::new(namespace.to_string().into()));
            }
            head.uri = format!("/{path}").parse()?;
        }
        let (method, uri) = (head.method.clone(), head.uri.clone());
        let forward = async {
            let response = self.client.send(Request::from_parts(head, body.into())).await?;
            anyhow::Ok(response.map(Body::new))
        };
        if uri.query().is_some_and(|query| query.contains("watch=true")) {
            let (resource, changes) =
                (uri.path().rsplit('/').next().unwrap_or_default(), self.faults.watch_fault.subscribe());
            return Ok(forward
                .await?
                .map(|events| watch_faults::inject(events, resource.to_owned(), changes)));
        }
        let matched = subject.and_then(|subject| {
            // A report has no namespace, but its name begins with one.
            let namespace = if subject.namespace.is_empty() {
                subject.name.split('-').next()?
            } else {
                &subject.namespace
            };
            let injector = self
                .faults
                .injectors
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .get(namespace)
                .cloned()?;
            Some((injector, Call::describe(self.role, &subject.kind, &method, uri.path(), namespace)))
        });
        match matched {
            Some((injector, call)) => injector.carry(call, &self.admin, uri.path(), forward).await,
            None => forward.await,
        }
    }
}
