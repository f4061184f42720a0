//! A Plugin that is staying: creating its HelmRelease, keeping it current, and saying how it does.

use jiff::SignedDuration;
use serde_json::json;
use unmoor_api::condition::{self, PluginReason as Reason, REACHABLE, READY, STALLED};
use unmoor_api::flux::HelmRelease;
use unmoor_api::{Plugin, PluginStatus, Target, WorkloadCluster, keys};

use super::revisions;
use crate::cluster::standing::{Standing, namespace_is_terminating, pause_message};
use crate::conditions::{self, Conditions, Health};
use crate::contact::Approachable;
use crate::flux::release::{self, SUSPENDED_FOR, SuspendedFor};
use crate::flux::render::{self, ReleaseId};
use crate::flux::source;
use crate::roster::Roster;
use crate::time::later;
use crate::world::object::{Kind, Meta};
use crate::world::step::{Context, Flow, Interrupt, Rest, catch};
use crate::world::write::{Notice, Write};
use crate::{cluster, text};

/// What the Ready condition is to say.
struct State(Health, Reason, String);

fn waiting(reason: Reason, message: impl Into<String>) -> State {
    State(Health::Reconciling, reason, message.into())
}

pub(super) fn decide<'a>(
    cx: &Context<'a>,
    plugin: &'a Plugin,
    standing: Result<Standing<'a>, String>,
) -> Flow<Rest> {
    // Plugins of different clusters take no turns with each other. Once this second is over, any
    // that appears is younger, so all of them agree on who owns a release on the management cluster.
    let shares_a_name = plugin.spec.target == Target::Management && plugin.spec.release_name.is_some();
    let seniority_settles = plugin.created_at().map(|created| later(created, SignedDuration::from_secs(2)));
    if let Some(time) = seniority_settles.filter(|time| shares_a_name && cx.now < *time) {
        return Ok(Rest::until(time));
    }
    let old = plugin.status.clone().unwrap_or_default();
    let mut status = old.clone();
    let mut converge = || {
        if !plugin.is_held_by(keys::FINALIZER) {
            return cx.apply(Write::add_finalizer(plugin, keys::FINALIZER));
        }
        let standing = standing.clone().map_err(Interrupt::Stuck)?;
        let Some(release) = super::own_release(cx, plugin)? else {
            report_lost_race(cx, plugin)?;
            return create(cx, plugin, standing, &Roster::for_install(cx, plugin)?);
        };
        status.release_name = Some(ReleaseId::of(plugin).name);
        status.chart_version = release::chart_version(release).map(str::to_owned);
        maintain(cx, plugin, standing, release, &mut status)
    };
    let (State(health, reason, message), rest) = match catch(converge())? {
        Ok(state) => (state, Rest::IDLE),
        Err(cause) => (waiting(Reason::RequestFailed, &cause), Rest::stuck(cause)),
    };
    status.observed_generation = plugin.generation();
    if reason != Reason::Progressing {
        status.last_handled_reconcile_at = plugin.request();
    }
    status.conditions = Conditions::after(&old.conditions, plugin.generation(), cx.now)
        .health(health, &reason, &message)
        .done();
    if status == old {
        return Ok(rest);
    }
    let warning =
        health == Health::Stalled || matches!(reason, Reason::ReleaseFailed | Reason::RequestFailed);
    let is_news = (warning || reason == Reason::Installed) && conditions::is_news(&old.conditions, &reason);
    cx.apply(
        Write::status(plugin, &status).announcing(is_news.then(|| Notice::new(warning, reason, &message))),
    )
}

/// Says once that someone deleted the HelmRelease, and that Flux was quicker than the suspension.
fn report_lost_race(cx: &Context, plugin: &Plugin) -> Flow<()> {
    let mut status = plugin.status.clone().unwrap_or_default();
    let glimpse = cx.facts.memory.glimpses.get(plugin.name());
    if !glimpse.is_some_and(|glimpse| glimpse.uninstalled) || status.chart_version.take().is_none() {
        return Ok(());
    }
    let note = "The HelmRelease was deleted, and Flux uninstalled the release before unmoor could suspend it";
    cx.apply(Write::status(plugin, &status).announcing(Some(Notice::new(true, "UninstalledByFlux", note))))
}

/// Creates the HelmRelease, unless something stands in the way.
fn create<'a>(cx: &Context<'a>, plugin: &Plugin, standing: Standing, roster: &Roster<'a>) -> Flow<State> {
    let target @ Approachable { cluster, .. } = match standing {
        Standing::Staying(staying) => staying,
        other => return Ok(without_cluster(plugin, other)),
    };
    if let Some(state) = conflict(cx, plugin, roster)?.or_else(|| denied(cx, plugin)) {
        return Ok(state);
    }
    if plugin.spec.suspend {
        return Ok(State(
            Health::Paused,
            Reason::Suspended,
            "spec.suspend is set, so nothing is installed".into(),
        ));
    }
    if let Some(state) = cluster_not_ready(plugin, cluster).or_else(|| unmet_dependencies(plugin, roster)) {
        return Ok(state);
    }
    if let Some(chart) = &plugin.spec.chart {
        source::ensure(cx, plugin.namespace(), chart)?;
    }
    let makes_namespace = revisions::before_the_first(cx, plugin, target)?;
    cx.apply(render::create(cx, plugin, cluster, &connection(cluster), makes_namespace))
}

fn maintain<'a>(
    cx: &Context<'a>,
    plugin: &'a Plugin,
    standing: Standing,
    release: &HelmRelease,
    status: &mut PluginStatus,
) -> Flow<State> {
    if release.is_terminating() {
        // The Plugin still wants the release, so an uninstall would only be an outage.
        release::suspend(cx, release, SuspendedFor::Leaving)?;
        return Ok(waiting(
            Reason::Progressing,
            "The HelmRelease was deleted, and is created again once it is gone",
        ));
    }
    let target @ Approachable { cluster, .. } = match standing {
        Standing::Staying(staying) => staying,
        // A restore may bring the cluster back later, and must find everything as it was.
        Standing::Absent if !namespace_is_terminating(cx, plugin.namespace())? => {
            return Ok(without_cluster(plugin, standing));
        }
        other => {
            let hold =
                if other.cluster().is_some() { SuspendedFor::ClusterPaused } else { SuspendedFor::Leaving };
            return release::suspend(cx, release, hold).map(|()| without_cluster(plugin, other));
        }
    };
    if super::is_parked(plugin, cluster) {
        release::suspend(cx, release, SuspendedFor::Parked)?;
        let cause = cluster::ready_message(cluster);
        return Ok(waiting(
            Reason::Parked,
            format!("The HelmRelease is suspended until the cluster is back. {cause}"),
        ));
    }
    let is_current = render::is_current(release, plugin, cluster);
    let held_by_us = release.annotation(SUSPENDED_FOR).is_some();
    if plugin.spec.suspend || (release::is_suspended(release) && !held_by_us) {
        release::suspend(cx, release, SuspendedFor::PluginSuspended)?;
        return Ok(suspended(plugin, release, is_current));
    }
    let complaint = match &plugin.spec.chart {
        Some(chart) => source::ensure(cx, plugin.namespace(), chart)?,
        None => None,
    };
    let is_reachable = cluster_not_ready(plugin, cluster).is_none();
    let objection = revisions::follow(cx, plugin, is_reachable.then_some(target), release, status)?;
    let as_reported = |complaint| match (as_flux_reports(release, complaint), &objection) {
        (State(Health::Ready, ..), Some((reason, message))) => {
            Ok(State(Health::Stalled, *reason, message.clone()))
        }
        (State(health, reason @ Reason::ReleaseFailed, message), _) if is_reachable => {
            Ok(State(health, reason, revisions::with_remedy(cx, plugin, target, message)?))
        }
        (state, _) => Ok(state),
    };
    if !is_current || held_by_us {
        // Until a probe has passed, an edited secretRef might lead Flux to another cluster.
        return match cluster_not_ready(plugin, cluster).or_else(|| denied(cx, plugin)) {
            Some(state) => Ok(state),
            None => {
                if !is_current {
                    revisions::before_an_upgrade(cx, plugin, target, Some(release))?;
                }
                cx.apply(render::update(release, plugin, cluster))
            }
        };
    }
    if let Some(request) = plugin.request().filter(|_| {
        plugin.request() != plugin.status.as_ref().and_then(|status| status.last_handled_reconcile_at.clone())
    }) {
        release::nudge(cx, release, &text::hash(&json!(request)))?;
        if release.status.last_handled_reconcile_at != release.request() {
            return Ok(waiting(Reason::Progressing, "Flux has been asked for a pass"));
        }
        return as_reported(complaint);
    }
    let state = as_reported(complaint)?;
    if state.1 == Reason::ReleaseFailed && cluster::is_ready(cluster) {
        release::nudge(cx, release, &connection(cluster))?;
    }
    Ok(state)
}

fn as_flux_reports(release: &HelmRelease, source_complaint: Option<String>) -> State {
    let conditions = &release.status.conditions;
    let ready = condition::find(conditions, READY);
    let finished = release.status.observed_generation == release.generation();
    let is_about_this_spec =
        ready.is_some_and(|ready| ready.observed_generation == Some(release.generation()));
    match (ready, source_complaint) {
        (Some(ready), _) if ready.status == "True" && finished => {
            State(Health::Ready, Reason::Installed, ready.message.clone())
        }
        (_, Some(complaint)) => waiting(Reason::SourceNotReady, complaint),
        (Some(ready), _) if ready.status == "False" && (finished || is_about_this_spec) => {
            let health =
                if condition::is_true(conditions, STALLED) { Health::Stalled } else { Health::Reconciling };
            match &*ready.reason {
                "SourceNotReady" | "ArtifactFailed" => {
                    State(health, Reason::SourceNotReady, ready.message.clone())
                }
                reason => State(health, Reason::ReleaseFailed, format!("{reason}: {}", ready.message)),
            }
        }
        _ => waiting(Reason::Progressing, "Flux is working on the HelmRelease"),
    }
}

/// Changes when the cluster comes back or its credentials change. Flux's own retry may be 15 minutes away.
fn connection(cluster: &WorkloadCluster) -> String {
    let status = cluster.status.as_ref();
    let since = status
        .and_then(|status| condition::find(&status.conditions, REACHABLE))
        .map(|c| &c.last_transition_time);
    text::hash(&json!([since, status.map(|status| &status.kube_config_version)]))
}

fn without_cluster(plugin: &Plugin, standing: Standing) -> State {
    let name = &plugin.spec.cluster_name;
    match standing {
        Standing::Absent => waiting(
            Reason::ClusterNotFound,
            format!("WorkloadCluster {name} does not exist in this namespace"),
        ),
        Standing::Paused(cluster) => State(Health::Paused, Reason::ClusterPaused, pause_message(cluster)),
        _ => {
            State(Health::Paused, Reason::ClusterLeaving, format!("WorkloadCluster {name} is being deleted"))
        }
    }
}

fn suspended(plugin: &Plugin, release: &HelmRelease, is_current: bool) -> State {
    let installed = is_current && release::is_ready(release) && !is_shared(plugin);
    let message = if plugin.spec.suspend {
        "spec.suspend is set, so changes wait".to_owned()
    } else {
        let (namespace, name) = (plugin.namespace(), plugin.name());
        format!(
            "Someone else suspended the HelmRelease, so changes wait for: flux -n {namespace} resume helmrelease {name}"
        )
    };
    State(if installed { Health::Ready } else { Health::Paused }, Reason::Suspended, message)
}

fn is_shared(plugin: &Plugin) -> bool {
    plugin.status.as_ref().is_some_and(|status| !status.shared_with.is_empty())
}

fn conflict<'a>(cx: &Context<'a>, plugin: &Plugin, roster: &Roster<'a>) -> Flow<Option<State>> {
    let message = if cx.facts.object(Kind::Release, &plugin.key())?.is_some() {
        format!(
            "HelmRelease {} exists and is not this Plugin's; remove it, or name the Plugin differently",
            plugin.key()
        )
    } else if let Some(rival) = roster.rival(cx, plugin)? {
        format!(
            "The release {} belongs to {rival}; this Plugin takes it over when that goes",
            ReleaseId::of(plugin)
        )
    } else {
        return Ok(None);
    };
    Ok(Some(State(Health::Stalled, Reason::Conflict, message)))
}

fn denied(cx: &Context, plugin: &Plugin) -> Option<State> {
    let namespace = plugin.spec.chart_ref.as_ref()?.namespace.as_deref()?;
    (namespace != plugin.namespace() && !cx.settings.allow_cross_namespace_refs).then(|| {
        let message = format!(
            "chartRef names the namespace {namespace}; use a source in this one, or run the controller with \
             --allow-cross-namespace-refs"
        );
        State(Health::Stalled, Reason::AccessDenied, message)
    })
}

fn cluster_not_ready(plugin: &Plugin, cluster: &WorkloadCluster) -> Option<State> {
    let message =
        || format!("WorkloadCluster {} is not ready. {}", cluster.name(), cluster::ready_message(cluster));
    (plugin.spec.target == Target::Workload && !cluster::is_ready(cluster))
        .then(|| waiting(Reason::ClusterNotReady, message()))
}

fn unmet_dependencies(plugin: &Plugin, roster: &Roster) -> Option<State> {
    let mut unmet = Vec::new();
    for dependency in &plugin.spec.depends_on {
        let found = roster.plugins.resolve(dependency);
        if found.is_empty() {
            let preset = dependency.preset.as_ref().map(|preset| format!("preset {preset}"));
            let name = dependency.plugin.clone().or(preset).unwrap_or_default();
            unmet.push(format!("{name} (no such Plugin on this cluster)"));
        }
        unmet.extend(
            found.into_iter().filter(|other| !super::is_ready(other)).map(|other| other.name().to_owned()),
        );
    }
    if unmet.is_empty() {
        None
    } else if roster.plugins.is_in_cycle(plugin) {
        let message = format!(
            "dependsOn leads back to this Plugin; break the cycle. Waiting for {}",
            text::some_of(unmet)
        );
        Some(State(Health::Stalled, Reason::DependencyCycle, message))
    } else {
        Some(waiting(Reason::DependencyNotReady, format!("Waiting for {}", text::some_of(unmet))))
    }
}
