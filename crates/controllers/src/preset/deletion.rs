//! A preset that is being deleted. It deletes its Plugins as the brake clears them, and keeps its finalizer until a
//! live list shows none.

use unmoor_api::condition::{self, PendingReason, PresetReason, UNINSTALL_FAILED, UNINSTALL_PENDING};
use unmoor_api::{DeletionPolicy, PluginPresetStatus, StageStatus};

use super::matches::Matches;
use super::metadata::PresetDefaults;
use super::stages::{RemovalOrder, Stages};
use super::status::{self, Counts, Summary, cluster_name};
use super::{brake, handover};
use crate::conditions::Health;

use crate::fleet::plugin_status;
use crate::incidental::cascade;
use crate::incidental::crd_removal::unmoor_is_leaving;
use crate::incidental::namespace::namespace_is_terminating;
use crate::messages;
use crate::prelude::*;
use crate::scheme::remove_finalizer;

pub(super) fn reconcile(cx: &Context, preset: &PluginPreset) -> Decision<Requeue> {
    let mut status = preset.status.clone().unwrap_or_default();
    status.halted_by = None;
    let (summary, requeue) = match catch(delete_plugins(cx, preset, &mut status))? {
        Ok(waiting) => waiting,
        Err(cause) => {
            let summary = if cause.is_forbidden() { failed } else { pending };
            (summary(PresetReason::RequestFailed, cause.to_string()), Requeue::after_failure(cause))
        }
    };
    status::write_status(cx, preset, status, summary).map(|()| requeue)
}

fn pending(reason: impl ToString, message: String) -> Summary {
    Summary { also: Some(UNINSTALL_PENDING), ..Summary::new(Health::Reconciling, reason, message) }
}

fn failed(reason: impl ToString, message: String) -> Summary {
    Summary { also: Some(UNINSTALL_FAILED), ..Summary::new(Health::Stalled, reason, message) }
}

/// Returns what the preset waits for, unless its finalizer can be removed.
fn delete_plugins(
    cx: &Context,
    preset: &PluginPreset,
    status: &mut PluginPresetStatus,
) -> Decision<(Summary, Requeue)> {
    let remove_finalizer = || cx.apply(remove_finalizer(preset, keys::FINALIZER));
    // A move or a namespace's deletion is no request to remove addons, least of all those in other namespaces.
    if preset.is_moving() || namespace_is_terminating(cx, preset.namespace())? {
        return remove_finalizer();
    }
    let matches = Matches::read(cx, preset)?;
    let plugins = &matches.plugins;
    if cascade::is_orphaned(cx, preset) {
        Batch::all(plugins.iter().map(|plugin| cancel_uninstall(cx, plugin)))?;
        return remove_finalizer();
    }
    let has_undeleted = plugins.iter().any(|plugin| !plugin.is_terminating());
    if plugins.is_empty() || (has_undeleted && unmoor_is_leaving(cx, Kind::Preset)?) {
        return remove_finalizer();
    }

    let (defaults, cleared) = (PresetDefaults::of(preset), brake::cleared_for_deletion(cx, preset));
    let mut counts = Counts { matched: plugins.len(), ..Counts::default() };
    let (mut work, mut waiting, mut braked) = (Batch::default(), Vec::new(), Vec::new());
    let with_plugins = matches.matched.iter().filter_map(|(cluster, plugin)| Some((*cluster, (*plugin)?)));
    let leaving = with_plugins.chain(matches.lost.iter().copied());
    let emptied = matches.matched.iter().filter(|(_, plugin)| plugin.is_none()).map(|(cluster, _)| *cluster);
    let stages = Stages::of(preset);
    let mut order = RemovalOrder::new(cx, &stages, leaving, emptied);
    for &object in plugins {
        let (key, plugin) = (object.cluster().unwrap_or_default(), object.as_plugin());
        let cluster = cx.observed.listed_object(Kind::Cluster, &key).filter(|it| !it.is_terminating());
        let is_braked = cluster.is_some() && !object.is_terminating() && needs_the_brake(preset, plugin);
        let cluster = cluster.and_then(Object::as_cluster);
        braked.extend(cluster.zip(plugin).filter(|_| is_braked));
        let mut remove = || {
            plugin.map_or(Ok(()), |plugin| defaults.propagate(cx, plugin))?;
            // A Plugin that does not decode is never known to be safe to delete.
            let due = plugin.filter(|plugin| cleared.contains(&plugin.uid()));
            if is_braked && due.map_or(Ok(true), |plugin| brake::is_needed(cx, plugin))? {
                return Ok((PresetReason::Settling.to_string(), "behind the brake".to_owned()));
            }
            delete(cx, preset, cluster, object, &mut order)
        };
        let name = cluster_name(preset, &key);
        match (work.add(catch(remove())), plugin.and_then(plugin_status::uninstall_failure)) {
            (_, Some(failed)) => counts.fail(key, &failed.reason, &failed.message),
            (Some(Ok(_)), _) if is_braked && cluster.zip(plugin).is_none() => {
                let message = format!(
                    "Plugin {} or its WorkloadCluster does not decode, so it is kept. Mend that object, or run: \
                     unmoor -n {} delete preset {}",
                    object.name(),
                    preset.namespace(),
                    preset.name()
                );
                counts.fail(key, PresetReason::RemovalHeld, &message);
            }
            (Some(Ok((reason, detail))), _) => waiting.push((reason, format!("{name} ({detail})"))),
            (Some(Err(cause)), _) => {
                if cause.is_forbidden() {
                    counts.fail(key, PresetReason::RequestFailed, &cause.message);
                } else {
                    waiting.insert(0, (PresetReason::RequestFailed.to_string(), format!("{name} ({cause})")));
                }
                work.fail(cause);
            }
            (None, _) => {}
        }
    }
    let brake = brake::advance(cx, preset, &braked)?;
    work.flush()?;
    counts.store(cx, status);
    let obstacle = order.obstacle();
    let statuses = stages.all.iter().zip(order.progress);
    let statuses: Vec<_> = statuses
        .map(|(stage, removal)| StageStatus { name: stage.name.clone(), removal, ..StageStatus::default() })
        .collect();
    let pause = stages.pause(&statuses);
    status.stages = stages.to_store(statuses);
    let summary = match (brake.held_message(preset), counts.first_failure(preset)) {
        (Some(message), _) => failed(PresetReason::RemovalHeld, message),
        (None, Some((reason, message))) => failed(reason, message),
        (None, None) if let Some((reason, message, _)) = &pause => pending(*reason, message.clone()),
        (None, None) if let Some(message) = obstacle => pending(PresetReason::Progressing, message),
        (None, None) if let Some(message) = brake.following_message() => {
            pending(PendingReason::WaitingForDependents, message)
        }
        (None, None) => {
            let clusters = text::some_of(waiting.iter().map(|(_, cluster)| cluster));
            let mut message = format!("Waiting for its Plugins on {clusters}");
            if !braked.is_empty() {
                message = messages::and_also(&message, brake::HOW_TO_KEEP_ADDONS);
            }
            pending(waiting.first().map_or("", |(reason, _)| reason), message)
        }
    };
    status.removal = brake.removal;
    let requeue = brake.requeue.or(pause.map_or(Requeue::ON_CHANGE, |(.., requeue)| requeue));
    Ok((summary, requeue.or(work.failure.map_or(Requeue::ON_CHANGE, Requeue::after_failure))))
}

/// Orphans a Plugin that the preset deleted before it was itself orphaned. The Helm release can still be kept, as long
/// as the HelmRelease has not been deleted.
fn cancel_uninstall(cx: &Context, plugin: &Object) -> Decision<()> {
    if !plugin.is_terminating() || plugin.is_annotated_orphan() {
        return Ok(());
    }
    let is_active = |object: Option<&Object>| object.is_some_and(|it| !it.is_terminating());
    if is_active(cx.observed.object(Kind::Cluster, &plugin.cluster().unwrap_or_default())?)
        && is_active(cx.observed.object(Kind::HelmRelease, &plugin.key())?)
    {
        return cx.apply(cascade::orphaning(Kind::Plugin, plugin));
    }
    Ok(())
}

/// The brake does not apply once `unmoor delete` has asked for approval, or to a Plugin that retains its Helm release.
fn needs_the_brake(preset: &PluginPreset, plugin: Option<&Plugin>) -> bool {
    preset.annotation(keys::APPROVE_DELETION) != Some(preset.uid())
        && plugin.is_none_or(|plugin| plugin.spec.deletion_policy != DeletionPolicy::Retain)
}

/// Deletes the Plugin. If that is done or must wait, returns the reason that it still exists, and a message. `active`
/// is its cluster, unless that is being deleted.
fn delete(
    cx: &Context,
    preset: &PluginPreset,
    active: Option<&WorkloadCluster>,
    object: &Object,
    order: &mut RemovalOrder,
) -> Decision<(String, String)> {
    let plugin = object.as_plugin();
    if object.is_terminating() {
        let status = plugin.and_then(|plugin| plugin.status.as_ref());
        let pending = status.and_then(|status| condition::find(&status.conditions, UNINSTALL_PENDING));
        let reason = pending.map_or(PendingReason::WaitingForFlux.to_string(), |it| it.reason.clone());
        return Ok((reason.clone(), reason));
    }
    if let Some((cluster, plugin)) = active.zip(plugin)
        && let Some(wait) = handover::wait_message(cx, preset, cluster, plugin)?
    {
        return Ok((PresetReason::WaitingForHeir.to_string(), wait));
    }
    if active.is_some_and(|cluster| !order.take(cluster, object.as_plugin())) {
        return Ok((PresetReason::Progressing.to_string(), "its turn".to_owned()));
    }
    cx.apply(Write::delete(Kind::Plugin, object.meta()))
}
