//! A deleted preset deletes its Plugins, and stays until a live list shows none.

use unmoor_api::condition::{self, PendingReason, PresetReason, UNINSTALL_FAILED, UNINSTALL_PENDING};
use unmoor_api::{PluginPreset, PluginPresetStatus, WorkloadCluster, keys};

use super::heir;
use super::render::Heritage;
use super::status::{self, Summary, Tally, short};
use super::survey::Survey;
use crate::cluster::standing::{is_moving, namespace_is_terminating, unmoor_is_leaving};
use crate::conditions::Health;
use crate::world::object::{Kind, Meta, Object};
use crate::world::step::{Batch, Context, Flow, Rest, catch};
use crate::world::write::Write;
use crate::{plugin, text};

pub(super) fn decide(cx: &Context, preset: &PluginPreset) -> Flow<Rest> {
    let mut status = preset.status.clone().unwrap_or_default();
    (status.removal, status.halted_by) = Default::default();
    let (summary, rest) = match catch(empty(cx, preset, &mut status))? {
        Ok(waiting) => waiting,
        Err(cause) => (pending(PresetReason::RequestFailed, cause.clone()), Rest::stuck(cause)),
    };
    status::show(cx, preset, status, summary).map(|()| rest)
}

fn pending(reason: impl ToString, message: String) -> Summary {
    Summary { also: Some(UNINSTALL_PENDING), ..Summary::new(Health::Reconciling, reason, message) }
}

fn empty(cx: &Context, preset: &PluginPreset, status: &mut PluginPresetStatus) -> Flow<(Summary, Rest)> {
    let let_go = || cx.apply(Write::remove_finalizer(preset, keys::FINALIZER));
    // Nobody meant these to remove an addon, least of all from the other namespaces that a preset may reach.
    if is_moving(preset) || namespace_is_terminating(cx, preset.namespace())? {
        return let_go();
    }
    let plugins = Survey::read(cx, preset)?.plugins;
    if plugins.is_empty() || (!plugins.iter().all(|plugin| plugin.is_terminating()) && unmoor_is_leaving(cx)?)
    {
        return let_go();
    }

    let (heritage, mut work) = (Heritage::of(preset), Batch::default());
    let (mut tally, mut waiting) = (Tally { matched: plugins.len(), ..Tally::default() }, Vec::new());
    for object in plugins {
        let cluster = object.cluster().unwrap_or_default();
        match (
            work.add(catch(delete(cx, preset, &heritage, object))),
            object.as_plugin().and_then(plugin::uninstall_failure),
        ) {
            (_, Some(failed)) => tally.fail(cluster, &failed.reason, &failed.message),
            (Some(Ok((reason, detail))), _) => {
                waiting.push((reason, format!("{} ({detail})", short(preset, &cluster))))
            }
            (Some(Err(cause)), _) => {
                waiting.insert(
                    0,
                    (
                        PresetReason::RequestFailed.to_string(),
                        format!("{} ({cause})", short(preset, &cluster)),
                    ),
                );
                work.fail(cause);
            }
            (None, _) => {}
        }
    }
    work.flush()?;
    tally.store(status);
    let summary = match tally.first_failure(preset) {
        Some((reason, message)) => {
            Summary { also: Some(UNINSTALL_FAILED), ..Summary::new(Health::Stalled, reason, message) }
        }
        None => {
            let message = format!(
                "Waiting for its Plugins on {}",
                text::some_of(waiting.iter().map(|(_, words)| words))
            );
            pending(waiting.first().map_or("", |(reason, _)| reason), message)
        }
    };
    Ok((summary, work.stuck.map_or(Rest::IDLE, Rest::stuck)))
}

/// Returns once nothing more can be done to the Plugin, with the reason that it is still there and words for that.
fn delete(
    cx: &Context,
    preset: &PluginPreset,
    heritage: &Heritage,
    object: &Object,
) -> Flow<(String, String)> {
    let plugin = object.as_plugin();
    plugin.map_or(Ok(()), |plugin| heritage.pass_on(cx, plugin))?;
    if object.is_terminating() {
        let shown =
            plugin.and_then(|plugin| condition::find(&plugin.status.as_ref()?.conditions, UNINSTALL_PENDING));
        let reason = shown.map_or(PendingReason::WaitingForFlux.to_string(), |shown| shown.reason.clone());
        return Ok((reason.clone(), reason));
    }
    if let Some(plugin) = plugin
        && let Some(cluster) = cx
            .facts
            .get::<WorkloadCluster>(&plugin::cluster_key(plugin))?
            .filter(|cluster| !cluster.is_terminating())
        && let Some(wait) = heir::awaited(cx, preset, cluster, plugin)?
    {
        return Ok((PresetReason::WaitingForHeir.to_string(), wait));
    }
    cx.apply(Write::delete(Kind::Plugin, object))
}
