//! The reconcile of a cluster that is not deleted: probes, its identity and parking.

use unmoor_api::condition::{self, ClusterReason, MACHINES_HOOKED, REACHABLE};
use unmoor_api::{PluginCounts, WorkloadClusterStatus};

use super::last_seen;
use crate::conditions::{self, Conditions, Health};
use crate::fleet::access::{self, ClusterError, ContactableCluster};
use crate::fleet::phase::{pause_message, pause_reason};
use crate::fleet::plugin_status;
use crate::flux::helm_release::likely_gone_by;
use crate::origin::{self, OriginPhase, OriginState};
use crate::prelude::*;
use crate::providers::Provider;
use crate::workload::{PermitId, Probe, ProbeRecord};
use crate::{machine, messages};

/// A cluster is parked once its probes have failed for this many intervals.
const PARK_AFTER: i32 = 3;

struct ProbeOutcome<'a> {
    result: Result<(&'a Probe, PermitId), ClusterError>,
    next: Timestamp,
}

/// What is known of the cluster's origin.
pub(super) enum OriginRead {
    Known(OriginState),
    /// The origin cannot be read. That is no sign of a deletion, so the cluster is still probed.
    Unreadable(RequestError),
    /// The origin is deleted, and unmoor failed to delete the WorkloadCluster.
    DeletionFailed(RequestError),
}

/// What the conditions are to say.
struct HealthStatus {
    reachable: Option<bool>,
    health: Health,
    reason: ClusterReason,
    message: String,
    requeue: Requeue,
}

impl HealthStatus {
    fn unprobed(health: Health, reason: ClusterReason, message: String) -> Self {
        Self { reachable: None, health, reason, message, requeue: Requeue::ON_CHANGE }
    }

    fn after_failure(cause: RequestError) -> Self {
        Self {
            requeue: Requeue::after_failure(cause.clone()),
            ..Self::unprobed(Health::Reconciling, ClusterReason::RequestFailed, cause.message)
        }
    }
}

pub(super) fn reconcile(cx: &Context, cluster: &WorkloadCluster, origin: OriginRead) -> Decision<Requeue> {
    let old = cluster.status.clone().unwrap_or_default();
    let mut status = old.clone();
    (status.observed_generation, status.last_handled_reconcile_at) =
        (cluster.generation(), cluster.reconcile_requested_at());
    let conditions = Conditions::after(&old.conditions, cluster.generation(), cx.now);

    let HealthStatus { reachable, health, reason, message, mut requeue } = match origin {
        OriginRead::Known(origin_state) => check_origin(cx, cluster, &origin_state, &mut status)?,
        OriginRead::Unreadable(cause) => {
            let HealthStatus { reachable, requeue, .. } = check_connection(cx, cluster, &mut status)?;
            HealthStatus {
                reachable,
                requeue: requeue.or(Requeue::after_failure(cause.clone())),
                ..HealthStatus::after_failure(cause)
            }
        }
        OriginRead::DeletionFailed(cause) => HealthStatus::after_failure(cause),
    };
    status.last_seen.retain(|seen| cluster.spec.drain.contains(&seen.drain));
    if reachable == Some(true) {
        requeue = requeue.or(last_seen::refresh(cx, cluster, &mut status.last_seen)?);
    }
    // This comes after the probe, because the driver forgets its cached reads after each request to a workload cluster.
    status.plugins = catch(count_plugins(cx, cluster))?.ok().or(old.plugins);
    let conditions =
        conditions.health(health, &reason, &message).set(REACHABLE, reachable, &reason, &message);
    status.conditions = match catch(machine::condition(cx, cluster))? {
        Ok(Some((reason, message))) => {
            conditions.set(MACHINES_HOOKED, Some(reason == ClusterReason::Hooked), &reason, &message)
        }
        Ok(None) => conditions,
        Err(_) => conditions.keep(MACHINES_HOOKED),
    }
    .done();
    if status == old {
        return Ok(requeue);
    }
    let mut without_counts = status.clone();
    without_counts.plugins = old.plugins;
    if without_counts == old
        && let Ok(Some(time)) = catch(counts_settle_by(cx, cluster))?
    {
        return Ok(requeue.or(Requeue::until(time)));
    }
    let event = if status.parked && !old.parked {
        Some(Event::new(
            true,
            "Parked",
            &format!("Its HelmReleases are suspended until this is mended: {message}"),
        ))
    } else {
        conditions::is_new_reason(&old.conditions, &reason)
            .then(|| Event::new(reachable == Some(false), reason, &message))
    };
    cx.apply(Write::status(cluster, &status).with_event(event))
}

fn check_origin(
    cx: &Context,
    cluster: &WorkloadCluster,
    origin_state: &OriginState,
    status: &mut WorkloadClusterStatus,
) -> Decision<HealthStatus> {
    if status.cluster_ref != origin_state.stored() {
        // `lostSince` starts a timer that ends in a teardown, so it is never written from a cache.
        cx.observed.require_live()?;
        status.cluster_ref = origin_state.stored();
    }
    let origin = origin::title(cluster);
    let mut health = match origin_state.phase {
        _ if origin_state.pauses(cluster) => {
            HealthStatus::unprobed(Health::Paused, pause_reason(cluster), pause_message(cluster))
        }
        OriginPhase::Unsupported => {
            let known = Provider::all().map(|api| format!("{}.{}", api.adapter().kind, api.adapter().group));
            let message =
                format!("spec.clusterRef must name one of: {}", known.collect::<Vec<_>>().join(", "));
            HealthStatus::unprobed(Health::Stalled, ClusterReason::ClusterRefUnsupported, message)
        }
        OriginPhase::NotReady if cluster.annotation(keys::IDENTITY).is_none() => HealthStatus::unprobed(
            Health::Reconciling,
            ClusterReason::ClusterRefNotReady,
            format!("{origin} is not ready yet"),
        ),
        _ => check_connection(cx, cluster, status)?,
    };
    if let Some(time) = origin_state.overdue_at(cluster) {
        let state = if origin_state.phase == OriginPhase::Absent {
            "does not exist"
        } else {
            "is no longer one to discover"
        };
        let warning = format!("{origin} {state}; unless that changes by {time:.0}, this cluster is detached");
        health.message = messages::and_also(&health.message, &warning);
        health.requeue = health.requeue.or(cx.requeue_at(time));
    }
    Ok(health)
}

fn check_connection(
    cx: &Context,
    cluster: &WorkloadCluster,
    status: &mut WorkloadClusterStatus,
) -> Decision<HealthStatus> {
    Ok(match catch(probe(cx, cluster))? {
        Err(cause) => HealthStatus::after_failure(cause),
        Ok(ProbeOutcome { result: Ok((probe, permit)), next }) => {
            record_probe(cx, cluster, probe, permit, status)?;
            let message = "The API server answers".to_owned();
            HealthStatus {
                reachable: Some(true),
                health: Health::Ready,
                reason: ClusterReason::Connected,
                message,
                requeue: Requeue::until(next),
            }
        }
        Ok(ProbeOutcome { result: Err(error), next }) => {
            let park_at = park_at(cx, cluster, status, &error);
            status.parked |= park_at <= cx.now;
            let ClusterError { reason, message } = error;
            let health = if reason == ClusterReason::ClusterUnreachable {
                Health::Reconciling
            } else {
                Health::Stalled
            };
            HealthStatus {
                reachable: Some(false),
                health,
                reason,
                message,
                requeue: Requeue::until(next).or(cx.requeue_at(park_at)),
            }
        }
    })
}

/// Returns the last probe until the next one is due, and then makes that one.
fn probe<'a>(cx: &Context<'a>, cluster: &WorkloadCluster) -> Decision<ProbeOutcome<'a>> {
    let interval = cluster.spec.probe_interval.get();
    let due = |record: &ProbeRecord| {
        later(record.finished, if record.result.is_ok() { interval } else { record.backoff.min(interval) })
    };
    let remembered = cx.history.probe.as_ref();
    let (result, permit, next) =
        match remembered.filter(|record| record.permit.is_for(cluster) && cx.now < due(record)) {
            Some(record) => (&record.result, record.permit.clone(), due(record)),
            None => match (ContactableCluster { cluster, until: None }).permit(cx)? {
                Ok(permit) => {
                    (cx.observed.workload.probe(&permit)?, permit.id().clone(), later(cx.now, interval))
                }
                Err(error) => return Ok(ProbeOutcome { result: Err(error), next: later(cx.now, interval) }),
            },
        };
    Ok(ProbeOutcome { result: access::verify_probe(cluster, result).map(|probe| (probe, permit)), next })
}

fn record_probe(
    cx: &Context,
    cluster: &WorkloadCluster,
    probe: &Probe,
    permit: PermitId,
    status: &mut WorkloadClusterStatus,
) -> Decision<()> {
    if cluster.annotation(keys::IDENTITY).is_none() {
        let identity = annotations(cluster, &[(keys::IDENTITY, Some(&probe.identity))]);
        return cx.apply(Write::set(cluster, Edit::RecordIdentity, [identity]));
    }
    status.version = probe.version.as_ref().map(|version| text::tidy(version, 64));
    status.ready_nodes = probe.ready_nodes;
    status.kube_config_version = Some(permit.secret_version);
    status.kube_config_key = permit.other_key.map(str::to_owned);
    status.parked = false;
    Ok(())
}

fn park_at(
    cx: &Context,
    cluster: &WorkloadCluster,
    status: &WorkloadClusterStatus,
    error: &ClusterError,
) -> Timestamp {
    if error.reason == ClusterReason::IdentityChanged {
        return cx.now;
    }
    let failing =
        condition::find(&status.conditions, REACHABLE).filter(|reachable| reachable.status == "False");
    let since = failing.map_or(cx.now, |reachable| reachable.last_transition_time.0);
    later(since, cluster.spec.probe_interval.get().saturating_mul(PARK_AFTER))
}

/// A Plugin that has just been deleted is likely to be gone in a moment, which changes the counts again.
fn counts_settle_by(cx: &Context, cluster: &WorkloadCluster) -> Decision<Option<Timestamp>> {
    let plugins = cx.observed.cached_list(Kind::Plugin, &Scope::Cluster(cluster.key()))?;
    Ok(plugins.into_iter().filter_map(likely_gone_by).min().filter(|time| cx.now < *time))
}

fn count_plugins(cx: &Context, cluster: &WorkloadCluster) -> Decision<PluginCounts> {
    let plugins = cx.observed.cached_list(Kind::Plugin, &Scope::Cluster(cluster.key()))?;
    let ready = plugins.iter().filter(|object| plugin_status::is_ready(object)).count();
    let count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    Ok(PluginCounts { total: count(plugins.len()), ready: count(ready) })
}
