//! A cluster that is staying: probes, identity and parking.

use jiff::Timestamp;
use unmoor_api::condition::{self, ClusterReason, REACHABLE};
use unmoor_api::{PluginCounts, WorkloadCluster, WorkloadClusterStatus, keys};

use crate::conditions::{self, Conditions, Health, later};
use crate::contact::{self, Approachable, Probe, ProbeRecord, Trouble};
use crate::world::object::{Kind, Meta};
use crate::world::query::Scope;
use crate::world::step::{Context, Flow, Rest, catch};
use crate::world::write::{Notice, Write, annotations};
use crate::{plugin, text};

/// How many probe intervals of failures park a cluster.
const PARK_AFTER: i32 = 3;

struct Checkup<'a> {
    result: Result<(&'a Probe, String), Trouble>,
    next: Timestamp,
}

pub(super) fn decide(cx: &Context, cluster: &WorkloadCluster) -> Flow<Rest> {
    let old = cluster.status.clone().unwrap_or_default();
    let mut status = old.clone();
    status.observed_generation = cluster.generation();
    status.plugins = catch(count_plugins(cx, cluster))?.ok().or(old.plugins);
    let conditions = Conditions::after(&old.conditions, cluster.generation(), cx.now);

    let (reachable, health, reason, message, rest) = if cluster.spec.suspend {
        let message = "spec.suspend is set, so the cluster is not contacted".to_owned();
        (None, Health::Paused, ClusterReason::Suspended, message, Rest::IDLE)
    } else {
        match catch(check(cx, cluster))? {
            Err(cause) => {
                (None, Health::Reconciling, ClusterReason::RequestFailed, cause.clone(), Rest::stuck(cause))
            }
            Ok(Checkup { result: Ok((probe, secret_version)), next }) => {
                accept(cx, cluster, probe, secret_version, &mut status)?;
                let message = "The API server answers".to_owned();
                (Some(true), Health::Ready, ClusterReason::Connected, message, Rest::until(next))
            }
            Ok(Checkup { result: Err(trouble), next }) => {
                let park_at = park_at(cx, cluster, &old, &trouble);
                status.parked = old.parked || park_at <= cx.now;
                let passing = trouble.reason == ClusterReason::ClusterUnreachable;
                let health = if passing { Health::Reconciling } else { Health::Stalled };
                (
                    Some(false),
                    health,
                    trouble.reason,
                    trouble.message,
                    Rest::until(next).or(cx.wake_at(park_at)),
                )
            }
        }
    };
    status.conditions =
        conditions.health(health, &reason, &message).set(REACHABLE, reachable, &reason, &message).done();
    if status == old {
        return Ok(rest);
    }
    let notice = if status.parked && !old.parked {
        Some(Notice::new(
            true,
            "Parked",
            &format!("Its HelmReleases are suspended until this is mended: {message}"),
        ))
    } else {
        conditions::is_news(&old.conditions, &reason)
            .then(|| Notice::new(reachable == Some(false), reason, &message))
    };
    cx.apply(Write::status(cluster, &status).announcing(notice))
}

/// The last probe while it is good, and a new one otherwise.
fn check<'a>(cx: &Context<'a>, cluster: &WorkloadCluster) -> Flow<Checkup<'a>> {
    let interval = cluster.spec.probe_interval.get();
    let due = |record: &ProbeRecord| {
        later(record.finished, if record.result.is_ok() { interval } else { record.backoff.min(interval) })
    };
    let remembered = cx.facts.memory.probe.as_ref();
    let (result, permit, next) =
        match remembered.filter(|record| record.permit.is_for(cluster) && cx.now < due(record)) {
            Some(record) => (&record.result, record.permit.clone(), due(record)),
            None => match (Approachable { cluster, until: None }).permit(cx)? {
                Ok(permit) => (cx.facts.probe(&permit)?, permit.id().clone(), later(cx.now, interval)),
                Err(trouble) => return Ok(Checkup { result: Err(trouble), next: later(cx.now, interval) }),
            },
        };
    Ok(Checkup { result: contact::judge(cluster, result).map(|probe| (probe, permit.secret_version)), next })
}

fn accept(
    cx: &Context,
    cluster: &WorkloadCluster,
    probe: &Probe,
    secret_version: String,
    status: &mut WorkloadClusterStatus,
) -> Flow<()> {
    if cluster.annotation(keys::IDENTITY).is_none() {
        let identity = annotations(cluster, &[(keys::IDENTITY, Some(&probe.identity))]);
        return cx.apply(Write::set(cluster, "record the identity of", [identity]));
    }
    status.version = probe.version.as_ref().map(|version| text::tidy(version, 64));
    status.ready_nodes = probe.ready_nodes;
    status.kube_config_version = Some(secret_version);
    status.parked = false;
    Ok(())
}

fn park_at(
    cx: &Context,
    cluster: &WorkloadCluster,
    status: &WorkloadClusterStatus,
    trouble: &Trouble,
) -> Timestamp {
    if trouble.reason == ClusterReason::IdentityChanged {
        return cx.now;
    }
    let failing =
        condition::find(&status.conditions, REACHABLE).filter(|reachable| reachable.status == "False");
    let since = failing.map_or(cx.now, |reachable| reachable.last_transition_time.0);
    later(since, cluster.spec.probe_interval.get().saturating_mul(PARK_AFTER))
}

fn count_plugins(cx: &Context, cluster: &WorkloadCluster) -> Flow<PluginCounts> {
    let plugins = cx.facts.list(Kind::Plugin, &Scope::Cluster(cluster.key()))?;
    let ready = plugins.iter().filter(|object| plugin::is_ready(object)).count();
    let count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    Ok(PluginCounts { total: count(plugins.len()), ready: count(ready) })
}
