//! The Ready condition of a Plugin that is not deleted.

use unmoor_api::Target;
use unmoor_api::condition::{self, PluginReason as Reason, READY, STALLED};

use crate::conditions::Health;
use crate::fleet::cluster_status;
use crate::fleet::phase::{ClusterPhase, pause_message};
use crate::flux::{helm_release, render, schema};
use crate::prelude::*;

/// What the Ready condition says, and when the Plugin is reconciled again.
pub(super) struct Readiness {
    pub health: Health,
    pub reason: Reason,
    pub message: String,
    pub requeue: Requeue,
}

impl Readiness {
    pub fn new(health: Health, reason: Reason, message: impl Into<String>) -> Self {
        Self { health, reason, message: message.into(), requeue: Requeue::ON_CHANGE }
    }

    pub fn with_requeue(self, requeue: Requeue) -> Self {
        Self { requeue, ..self }
    }
}

pub(super) fn waiting(reason: Reason, message: impl Into<String>) -> Readiness {
    Readiness::new(Health::Reconciling, reason, message)
}

pub(super) fn stalled(reason: Reason, message: String) -> Readiness {
    Readiness::new(Health::Stalled, reason, message)
}

pub(super) fn as_flux_reports(release: &HelmRelease, source_error: Option<String>) -> Readiness {
    let conditions = &release.status.conditions;
    let ready = condition::find(conditions, READY);
    let is_observed = release.status.observed_generation == release.generation();
    let is_about_this_spec =
        ready.is_some_and(|ready| ready.observed_generation == Some(release.generation()));
    match (ready, source_error) {
        (Some(ready), _) if ready.status == "True" && is_observed => {
            Readiness::new(Health::Ready, Reason::Installed, ready.message.as_str())
        }
        (_, Some(error)) => waiting(Reason::SourceNotReady, error),
        (Some(ready), _) if ready.status == "False" && (is_observed || is_about_this_spec) => {
            let health =
                if condition::is_true(conditions, STALLED) { Health::Stalled } else { Health::Reconciling };
            match &*ready.reason {
                "SourceNotReady" | "ArtifactFailed" => {
                    Readiness::new(health, Reason::SourceNotReady, ready.message.as_str())
                }
                // This is never Stalled, because unmoor makes Flux retry even after it has given up.
                reason => waiting(Reason::ReleaseFailed, format!("{reason}: {}", ready.message)),
            }
        }
        _ => waiting(Reason::Progressing, progress(release)),
    }
}

/// An addon whose Pods never start keeps Flux busy for minutes at a time, so the last failure stays in the message.
fn progress(release: &HelmRelease) -> String {
    let working = "Flux is working on the HelmRelease";
    let Some(action) = helm_release::running_action(release) else { return working.to_owned() };
    let failed = condition::find(&release.status.conditions, "Released").filter(|it| it.status == "False");
    let failure = failed.map(|it| format!(". The last try failed: {}", it.message)).unwrap_or_default();
    format!("{working}: {action}, which includes the wait for the addon's Pods{failure}")
}

pub(super) fn without_cluster(plugin: &Plugin, phase: ClusterPhase) -> Readiness {
    let cluster = format!("WorkloadCluster {}", plugin.spec.cluster_name);
    match phase {
        ClusterPhase::Absent => {
            waiting(Reason::ClusterNotFound, format!("{cluster} does not exist in this namespace"))
        }
        ClusterPhase::Paused(paused) => {
            Readiness::new(Health::Paused, Reason::ClusterPaused, pause_message(paused))
        }
        _ => Readiness::new(Health::Paused, Reason::ClusterLeaving, format!("{cluster} is being deleted")),
    }
}

pub(super) fn suspended(plugin: &Plugin, release: &HelmRelease, is_current: bool) -> Readiness {
    let is_shared = plugin.status.as_ref().is_some_and(|status| !status.shared_with.is_empty());
    let installed = is_current && helm_release::is_ready(release) && !is_shared;
    let message = if plugin.spec.suspend {
        "spec.suspend is set, so changes wait".to_owned()
    } else {
        let (namespace, name) = (plugin.namespace(), plugin.name());
        format!(
            "Someone else suspended the HelmRelease, so changes wait for: flux -n {namespace} resume helmrelease {name}"
        )
    };
    Readiness::new(if installed { Health::Ready } else { Health::Paused }, Reason::Suspended, message)
}

/// What keeps the Plugin's spec from being written to a HelmRelease, whatever its cluster's state.
pub(super) fn invalid_spec(
    cx: &Context,
    plugin: &Plugin,
    cluster: &WorkloadCluster,
) -> Decision<Option<Readiness>> {
    let fields = schema::unsupported(cx, &render::required_spec(plugin, cluster))?.join(", ");
    let message = format!(
        "The installed Flux has no {fields} in its HelmRelease; remove that from the spec, or upgrade Flux"
    );
    Ok(cross_namespace_ref(cx, plugin)
        .or((!fields.is_empty()).then(|| stalled(Reason::UnsupportedField, message))))
}

fn cross_namespace_ref(cx: &Context, plugin: &Plugin) -> Option<Readiness> {
    let namespace = plugin.spec.chart_ref.as_ref()?.namespace.as_deref()?;
    (namespace != plugin.namespace() && !cx.settings.allow_cross_namespace_refs).then(|| {
        let message = format!(
            "chartRef names the namespace {namespace}; use a source in this one, or run the controller with \
             --allow-cross-namespace-refs"
        );
        stalled(Reason::AccessDenied, message)
    })
}

pub(super) fn cluster_not_ready(plugin: &Plugin, cluster: &WorkloadCluster) -> Option<Readiness> {
    let message = || {
        format!("WorkloadCluster {} is not ready. {}", cluster.name(), cluster_status::ready_message(cluster))
    };
    (plugin.spec.target == Target::Workload && !cluster_status::is_ready(cluster))
        .then(|| waiting(Reason::ClusterNotReady, message()))
}
