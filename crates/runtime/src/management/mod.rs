//! The management cluster. Every read and write of a decision goes through `observe` and `apply`.

mod apply;
pub(crate) mod connect;
mod list;
mod list_item;
mod locate;
mod observe;
mod shared_reads;
pub(crate) mod watches;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use kube::Client;
use unmoor_controllers::{Context, Decision, Driver, Kind, Object, WorkloadRequest};
use unmoor_engine::{Effect, Key, Resource};

use self::shared_reads::SharedReads;
use crate::cache::Cache;
use crate::client::Server;
use crate::{clock, workload};

/// How many of one effect's requests are in flight at once.
pub(crate) const AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct Management {
    pub server: Server,
    /// The kinds whose CRDs decide the version, as last located.
    located: Arc<DashMap<Kind, Resource>>,
    /// The controller's cache, which answers a live list only after it has passed the barrier.
    cache: Option<Arc<Cache>>,
    /// The CRDs and Namespaces, which every reconcile of a fleet reads.
    objects: Arc<SharedReads<(Kind, Key), Option<Object>>>,
    /// The server's current revision, by the kind and namespace in which it is asked for.
    revisions: Arc<SharedReads<(Kind, String), u64>>,
}

impl Management {
    pub fn new(client: Client) -> Self {
        let (located, objects, revisions) = Default::default();
        Self { server: Server::management(client), located, cache: None, objects, revisions }
    }

    pub fn with_cache(self, cache: Arc<Cache>) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Runs a command's decision on live reads, until it has its answer or has failed.
    pub async fn ask<T>(&self, mut question: impl FnMut(&Context) -> Decision<T>) -> Result<T, String> {
        let mut driver = Driver::live(clock::now());
        loop {
            match driver.step(|observed| question(&Context::for_command(observed, clock::now()))) {
                Break(answer) => return answer.map_err(|cause| cause.message),
                Continue(Effect::Read(queries)) => self.observe(queries, &mut driver.observed).await,
                Continue(Effect::Write(writes)) => self.apply(writes, &mut driver, |_| ()).await,
                Continue(Effect::Workload(
                    read @ (WorkloadRequest::Probe(_) | WorkloadRequest::Inspect(..)),
                )) => {
                    Box::pin(workload::read_once(&read, &mut driver.observed)).await;
                }
                Continue(Effect::Workload(_)) => return Err("only the controller can do that".to_owned()),
            }
        }
    }

    /// The same cluster, with this deadline for each request.
    pub fn with_timeout(&self, deadline: Duration) -> Self {
        Self { server: self.server.with_timeout(deadline), ..self.clone() }
    }
}
