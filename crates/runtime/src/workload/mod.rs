//! The workload clusters: one remembered probe for each, and no request without a permit.

pub(crate) mod client;
pub(crate) mod drain;
mod pool;
pub(crate) mod probe;
#[cfg(test)]
mod tests;
pub(crate) mod write;

use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;
use unmoor_controllers::{
    CacheView, Kind, Observed, Permit, Probe, ProbeFailure, ProbeRecord, RemoteAnswer, RemoteQuery,
    WorkloadRequest,
};
use unmoor_engine::{Key, RequestError};

use self::pool::Pool;
use crate::cache::Cache;
use crate::client::inspect::inspect;
use crate::client::{ApiError, Server};
use crate::clock;
use crate::retry::Schedule;

/// The longest that one reconcile spends on one list of a drain, or on one round of writes.
const ROUND_DEADLINE: Duration = Duration::from_secs(30);
/// The same for one round of reads about a Helm release, which may count tens of thousands of objects on a far cluster.
const INSPECTION_DEADLINE: Duration = Duration::from_mins(2);

#[derive(Default)]
pub(crate) struct Workloads {
    contacts: DashMap<Key, ClusterContact>,
    pool: Pool,
}

#[derive(Default)]
struct ClusterContact {
    in_flight: CancellationToken,
    probe: Option<ProbeRecord>,
    listed: Option<Timestamp>,
    retries: Option<Schedule>,
    outdated: Option<Instant>,
    /// When a reconcile last wrote to the management cluster for this cluster, and which.
    written: Option<(Instant, Arc<(Kind, Key)>)>,
    /// When any other reconcile than that one last did.
    written_by_another: Option<Instant>,
}

/// The cluster was marked deleted or edited after the permit was made.
pub(crate) struct Revoked;

impl Workloads {
    pub fn last_probe(&self, cluster: &Key) -> Option<ProbeRecord> {
        self.contacts.get(cluster)?.probe.clone()
    }

    pub fn last_listed(&self, cluster: &Key) -> Option<Timestamp> {
        self.contacts.get(cluster)?.listed
    }

    /// Whether the last probe failed.
    pub fn is_dead(&self, cluster: &Key) -> bool {
        self.contacts
            .get(cluster)
            .is_some_and(|contact| contact.probe.as_ref().is_some_and(ProbeRecord::has_failed))
    }

    /// Cancels the requests in flight.
    pub fn revoke(&self, cluster: &Key) {
        if let Some(mut contact) = self.contacts.get_mut(cluster) {
            std::mem::take(&mut contact.in_flight).cancel();
            contact.listed = None;
        }
    }

    /// Voids every permit and probe so far, because the cluster's Secret or its origin has changed.
    pub fn outdate(&self, cluster: &Key) {
        let mut contact = self.contacts.entry(cluster.clone()).or_default();
        std::mem::take(&mut contact.in_flight).cancel();
        (contact.probe, contact.retries, contact.outdated) = (None, None, Some(Instant::now()));
    }

    /// Notes that a reconcile writes for the cluster, while another may be waiting for that cluster's answer.
    pub fn note_write(&self, cluster: &Key, writer: &Arc<(Kind, Key)>) {
        if let Some(mut contact) = self.contacts.get_mut(cluster)
            && let Some((at, previous)) = contact.written.replace((Instant::now(), Arc::clone(writer)))
            && previous != *writer
        {
            contact.written_by_another = Some(at);
        }
    }

    /// Whether the cluster has not been outdated since `read_at`, and only `reader` has written for it.
    pub fn is_undisturbed(&self, cluster: &Key, reader: &Arc<(Kind, Key)>, read_at: Instant) -> bool {
        self.contacts.get(cluster).is_some_and(|contact| {
            [contact.outdated, contact.written_by_another].into_iter().flatten().all(|at| at < read_at)
                && contact.written.as_ref().is_none_or(|(at, writer)| *at < read_at || writer == reader)
        })
    }

    pub fn forget(&self, cluster: &Key) {
        if let Some((_, contact)) = self.contacts.remove(cluster) {
            contact.in_flight.cancel();
        }
        self.pool.forget(cluster);
    }

    /// Sends the request, and adds its answers to `observed`. `read_at` is when the reads behind the permit began.
    pub async fn send(
        &self,
        request: WorkloadRequest,
        read_at: Instant,
        cache: &Cache,
        observed: &mut Observed,
    ) -> Result<(), Revoked> {
        let permit = request.permit();
        let (server, cancelled) = self.open(permit, read_at, cache)?;
        match &request {
            WorkloadRequest::Probe(_) => {
                let result = match &server {
                    Ok(server) => {
                        within(permit, server.deadline, &cancelled, probe::probe(server, permit.expected()))
                            .await?
                            .unwrap_or_else(|| Err(ProbeFailure::Unreachable(ApiError::Timeout.to_string())))
                    }
                    Err(cause) => Err(ProbeFailure::Unusable((*cause).to_owned())),
                };
                // A probe that only confirmed the identity must not postpone the next full probe.
                if permit.expected().is_none_or(|expected| result.as_ref() != Ok(expected)) {
                    self.remember(permit, &result, &cancelled);
                }
                observed.workload.probed(permit, result);
            }
            WorkloadRequest::Inspect(_, queries) => {
                let mut has_progressed = false;
                if let Ok(server) = &server {
                    let inspection = inspect(server, queries, |query, answer| {
                        has_progressed = true;
                        observed.workload.inspected(permit.viewpoint(), query, answer);
                    });
                    within(permit, INSPECTION_DEADLINE, &cancelled, Box::pin(inspection)).await?;
                }
                // If some queries were answered, the decision asks again for only the others.
                if !has_progressed {
                    give_up(permit, queries, &server, observed);
                }
            }
            WorkloadRequest::List(_, kinds) => {
                for &kind in kinds {
                    let items = match &server {
                        Ok(server) => {
                            within(permit, ROUND_DEADLINE, &cancelled, Box::pin(drain::list(server, kind)))
                                .await?
                        }
                        Err(_) => None,
                    };
                    observed
                        .workload
                        .listed_for_drain(kind, items.unwrap_or_else(|| Err(ApiError::Timeout.into())));
                }
                if let Some(mut contact) =
                    self.contacts.get_mut(permit.cluster()).filter(|_| !cancelled.is_cancelled())
                {
                    contact.listed = Some(clock::now());
                }
            }
            WorkloadRequest::Write(_, writes) => {
                writes
                    .iter()
                    .for_each(|write| observed.workload.wrote_remote(write, Some(ApiError::Timeout.into())));
                if let Ok(server) = &server {
                    within(
                        permit,
                        ROUND_DEADLINE,
                        &cancelled,
                        Box::pin(write::write_all(server, writes, |write, failure| {
                            observed.workload.wrote_remote(write, failure)
                        })),
                    )
                    .await?;
                }
            }
        }
        Ok(())
    }

    fn remember(&self, permit: &Permit, result: &Result<Probe, ProbeFailure>, cancelled: &CancellationToken) {
        let Some(mut contact) = self.contacts.get_mut(permit.cluster()).filter(|_| !cancelled.is_cancelled())
        else {
            return;
        };
        let mut retries = contact.retries.take().unwrap_or_else(Schedule::for_probes);
        let backoff = SignedDuration::try_from(retries.next_delay()).unwrap_or(SignedDuration::MAX);
        contact.retries = result.is_err().then_some(retries);
        contact.probe = Some(ProbeRecord::new(permit, result.clone(), clock::now(), backoff));
    }

    fn open(
        &self,
        permit: &Permit,
        read_at: Instant,
        cache: &Cache,
    ) -> Result<(Result<Server, &'static str>, CancellationToken), Revoked> {
        let cluster = permit.cluster();
        // The watch updates the cache and then cancels. This reads the token and then the cache, so it misses neither.
        let contact = self.contacts.entry(cluster.clone()).or_default();
        let cancelled = contact.in_flight.clone();
        let is_stale = contact.outdated.is_some_and(|changed| changed >= read_at);
        drop(contact);
        let seen = cache.get(Kind::Cluster, cluster);
        if seen.is_none() {
            self.forget(cluster);
        }
        if is_stale || permit.is_void(seen.as_ref().map(|seen| seen.metadata())) {
            return Err(Revoked);
        }
        let server = self.pool.client(cluster, permit.credentials()).map(|server| acting_for(permit, server));
        // The cluster may have been forgotten meanwhile.
        if !self.contacts.contains_key(cluster) {
            self.pool.forget(cluster);
        }
        Ok((server, cancelled))
    }
}

/// Sends a command's read. A command has no watch that could revoke its permit, and writes nothing.
pub(crate) async fn read_once(request: &WorkloadRequest, observed: &mut Observed) {
    let permit = request.permit();
    match (request, client::build(permit.credentials()).map(|server| acting_for(permit, server))) {
        (WorkloadRequest::Inspect(_, queries), Ok(server)) => {
            inspect(&server, queries, |query, answer| {
                observed.workload.inspected(permit.viewpoint(), query, answer)
            })
            .await;
        }
        (WorkloadRequest::Inspect(_, queries), server) => give_up(permit, queries, &server, observed),
        (_, Ok(server)) => observed.workload.probed(permit, probe::probe(&server, None).await),
        (_, Err(cause)) => observed.workload.probed(permit, Err(ProbeFailure::Unusable(cause.to_owned()))),
    }
}

fn acting_for(permit: &Permit, server: Server) -> Server {
    permit.account().map(|account| server.as_account(account)).unwrap_or(server)
}

fn give_up(permit: &Permit, queries: &[RemoteQuery], server: &Result<Server, &str>, observed: &mut Observed) {
    let cause = server.as_ref().err().map_or(ApiError::Timeout.into(), |cause| {
        RequestError::from(*cause).context("the kubeconfig is refused")
    });
    for query in queries {
        observed.workload.inspected(permit.viewpoint(), query.clone(), RemoteAnswer::Failed(cause.clone()));
    }
}

/// `None` means that `limit` passed, or the permit expired.
async fn within<T>(
    permit: &Permit,
    limit: Duration,
    cancelled: &CancellationToken,
    work: impl Future<Output = T>,
) -> Result<Option<T>, Revoked> {
    let limit = permit.expires().map_or(limit, |expiry| crate::retry::until(expiry).min(limit));
    tokio::select! {
        biased;
        () = cancelled.cancelled() => Err(Revoked),
        () = tokio::time::sleep(limit) => Ok(None),
        done = work => Ok(Some(done)),
    }
}
