//! `unmoor disengage`: taking unmoor out of a management cluster. Nothing is deleted or uninstalled.

use serde::Serialize;
use unmoor_api::condition::{self, ClusterReason, REACHABLE};
use unmoor_controllers::flux::helm_release::{self, SUSPENDED_FOR, SuspendedFor};
use unmoor_controllers::machine;
use unmoor_controllers::objects::without_finalizer;
use unmoor_controllers::prelude::*;

use crate::error::fail;
use crate::lease::{Controller, ControllerState};
use crate::named::Named;
use crate::unread::Unread;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Disengagement {
    /// The HelmReleases that lose unmoor's labels.
    pub releases: Vec<Named>,
    pub unparked: Vec<Named>,
    /// The HelmReleases that stay suspended: by their owner, or for a terminating, paused or replaced cluster.
    pub left_suspended: Vec<Named>,
    /// The chart sources that lose unmoor's label.
    pub sources: Vec<Named>,
    /// The objects that lose unmoor's finalizer.
    pub finalizers: Vec<Named>,
    /// The Machines that lose unmoor's pre-terminate hook.
    pub machines: Vec<Named>,
}

const KINDS: [Kind; 7] = [
    Kind::HelmRelease,
    Kind::Machine,
    Kind::HelmChart,
    Kind::HelmRepository,
    Kind::Plugin,
    Kind::Preset,
    Kind::Cluster,
];

/// Lists what disengaging would change. Fails unless the controller is known to be stopped.
pub fn plan(cx: &Context) -> Decision<Disengagement> {
    let mut plan = Disengagement::default();
    let objects = engaged(cx)?;
    for object in objects.iter().flatten() {
        let named = Named::of(object);
        match object.kind() {
            Kind::HelmRelease if is_to_resume(cx, object) => plan.unparked.push(named.clone()),
            Kind::HelmRelease if object.typed().is_ok_and(helm_release::is_suspended) => {
                plan.left_suspended.push(named.clone())
            }
            _ => {}
        }
        match object.kind() {
            Kind::HelmRelease => plan.releases.push(named),
            Kind::HelmChart | Kind::HelmRepository => plan.sources.push(named),
            Kind::Machine => plan.machines.push(named),
            _ => plan.finalizers.push(named),
        }
    }
    Ok(plan)
}

/// Disengages. The HelmReleases come first, so that the command can be run again after a failure.
pub fn apply(cx: &Context) -> Decision<()> {
    for objects in engaged(cx)? {
        let write = |object: &Object| match object.kind() {
            Kind::Machine => machine::unhook(object),
            kind => Write::edit(kind, object.meta(), Edit::Disengage, edits(cx, object)),
        };
        Batch::all(objects.iter().map(|object| cx.apply::<()>(write(object))))?;
    }
    Ok(())
}

/// The objects that have unmoor's labels, hook or finalizer, in the order of `KINDS`.
fn engaged<'a>(cx: &Context<'a>) -> Decision<Vec<Vec<&'a Object>>> {
    let mut unread = Unread::default();
    match Controller::read(cx, &mut unread)? {
        Controller { state: ControllerState::Stopped, .. } => {}
        Controller { state: ControllerState::Unknown, .. } => {
            return fail(format!("cannot tell whether the controller runs: {}", unread.causes().join("; ")));
        }
        Controller { settings, .. } => {
            return fail(format!(
                "the controller runs in the namespace {}, and would undo this; stop it first, and wait for its Lease to end, which takes 15 s by default",
                settings.namespace
            ));
        }
    }
    let mut lists = Batch::all(KINDS.map(|kind| cx.observed.list(kind, &Scope::Everywhere)))?;
    for list in &mut lists {
        list.retain(|object| match object.kind() {
            Kind::HelmRelease => object.cluster().is_some(),
            Kind::HelmChart | Kind::HelmRepository => object.label(keys::SOURCE).is_some(),
            Kind::Machine => object.is_hooked(),
            _ => object.has_finalizer(keys::FINALIZER),
        });
    }
    Ok(lists)
}

/// Only a parked HelmRelease is resumed. Resuming a deleted one would uninstall it, and resuming any other would send
/// Flux to a cluster that unmoor has kept it away from.
fn is_to_resume(cx: &Context, object: &Object) -> bool {
    let is_parked =
        |release: &HelmRelease| release.annotation(SUSPENDED_FOR) == Some(&SuspendedFor::Parked.to_string());
    let cluster =
        object.cluster().and_then(|key| cx.observed.listed_object(Kind::Cluster, &key)?.as_cluster());
    let is_the_same_and_stays = cluster.is_some_and(|cluster| {
        let status = cluster.status.clone().unwrap_or_default();
        // A paused cluster is not probed, so its identity is not known.
        let probed =
            condition::find(&status.conditions, REACHABLE).filter(|reachable| reachable.status != "Unknown");
        !cluster.is_terminating()
            && !cluster.spec.suspend
            && status.cluster_ref.is_none_or(|seen| seen.cause.is_none())
            && probed.is_some_and(|probed| probed.reason != ClusterReason::IdentityChanged.to_string())
    });
    let plugin = cx.observed.listed_object(Kind::Plugin, &object.key()).and_then(Object::as_plugin);
    let is_wanted = plugin.is_none_or(|plugin| !plugin.spec.suspend);
    !object.is_terminating() && object.typed().is_ok_and(is_parked) && is_the_same_and_stays && is_wanted
}

fn edits(cx: &Context, object: &Object) -> Vec<(&'static str, Value)> {
    if Kind::OURS.contains(&object.kind()) {
        return vec![
            without_finalizer(object, keys::FINALIZER),
            annotations(object, &[(keys::BLOCK_MOVE, None)]),
        ];
    }
    let others = |entries: &Option<std::collections::BTreeMap<String, String>>| -> Value {
        let entries = entries.iter().flatten().map(|(key, value)| (key, &**value));
        entries.filter(|(key, _)| !key.starts_with("unmoor.dev/")).collect()
    };
    let mut edits = vec![
        ("/metadata/labels", others(&object.meta().labels)),
        ("/metadata/annotations", others(&object.meta().annotations)),
    ];
    edits.extend(is_to_resume(cx, object).then_some(("/spec/suspend", json!(false))));
    edits
}
