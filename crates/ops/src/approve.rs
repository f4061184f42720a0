//! `unmoor approve`: finding the removals and stages that wait for approval, and approving exactly those that were shown.

use serde::Serialize;
use unmoor_api::condition::PendingReason;
use unmoor_api::{Collateral, LossState, LostMatch};
use unmoor_controllers::fleet::plugin_status::held_collateral;
use unmoor_controllers::prelude::*;
use unmoor_controllers::preset;

use crate::edit::annotate;
use crate::error::fail;
use crate::lease::Controller;
use crate::named::{Named, find};
use crate::state::{State, UNOBSERVED};
use crate::unread::Unread;

/// Everything that waits for approval on a preset, a cluster or a Plugin.
#[derive(Default, Serialize)]
pub struct Held {
    /// The removals behind a preset's brake.
    pub removals: Option<HeldRemovals>,
    /// The stages of a preset's rollout that the next ones wait for.
    pub stages: Vec<HeldStage>,
    /// The Plugins whose removal has collateral.
    pub plugins: Vec<HeldPlugin>,
    /// The deleted objects that the controller has not checked yet, and may still hold.
    pub unchecked: Vec<Named>,
}

/// The removals that a preset holds.
#[derive(Serialize)]
pub struct HeldRemovals {
    /// The digest of `removals`, which an approval must name.
    pub digest: String,
    pub removals: Vec<LostMatch>,
}

/// A stage that is done, and awaits approval.
#[derive(Serialize)]
pub struct HeldStage {
    pub name: String,
    /// Whether removals wait for it, and not a change.
    pub is_removal: bool,
    pub digest: String,
}

/// A Plugin that is held over its collateral.
#[derive(Serialize)]
pub struct HeldPlugin {
    pub named: Named,
    pub cluster: String,
    /// The digest of `collateral`, which an approval must name.
    pub digest: String,
    /// What its removal would destroy.
    pub collateral: Vec<Collateral>,
}

fn held_removals(preset: &Object) -> Option<HeldRemovals> {
    let removal = &preset.as_preset()?.status.as_ref()?.removal;
    let open =
        removal.pending.iter().filter(|loss| matches!(loss.state, LossState::Settling | LossState::Held));
    Some(HeldRemovals { digest: removal.digest.clone()?, removals: open.cloned().collect() })
}

fn held_stages(preset: &Object) -> Vec<HeldStage> {
    let status = preset.as_preset().and_then(|it| it.status.as_ref());
    let current = status.filter(|status| status.observed_generation == preset.generation());
    let stage = |(name, is_removal, digest): (&str, bool, &str)| HeldStage {
        name: name.into(),
        is_removal,
        digest: digest.into(),
    };
    current.into_iter().flat_map(preset::stages_awaiting_approval).map(stage).collect()
}

fn digests(stages: &[HeldStage]) -> Option<String> {
    Some(stages.iter().map(|stage| &*stage.digest).collect::<Vec<_>>().join(","))
        .filter(|all| !all.is_empty())
}

fn held_plugin(object: &Object) -> Option<HeldPlugin> {
    let plugin = object.as_plugin()?;
    let (collateral, digest) = held_collateral(plugin)?;
    let (cluster, digest) = (plugin.spec.cluster_name.clone(), digest.to_owned());
    Some(HeldPlugin { named: Named::of(object), cluster, digest, collateral: collateral.to_vec() })
}

fn plugins_of<'a>(cx: &Context<'a>, subject: &'a Object) -> Decision<Vec<&'a Object>> {
    let scope = match subject.kind() {
        Kind::Preset => {
            let mut controller = Controller::read(cx, &mut Unread::default())?;
            controller.assume_namespace_of(subject);
            preset::plugins_of(&controller.settings, &subject.key())
        }
        Kind::Cluster => Scope::Cluster(subject.key()),
        _ => return Ok(vec![subject]),
    };
    cx.observed.list(Kind::Plugin, &scope)
}

fn is_unchecked(cx: &Context, object: &Object) -> Decision<bool> {
    let state = State::of(object);
    if !state.deleting || !state.is(PendingReason::WaitingForFlux) || object.kind() != Kind::Plugin {
        return Ok(state.deleting && state.is(UNOBSERVED));
    }
    Ok(cx.observed.object(Kind::HelmRelease, &object.key())?.is_some_and(|release| !release.is_terminating()))
}

/// Reads what waits for approval. For a preset or a cluster, that includes its Plugins.
pub fn held(cx: &Context, named: &Named) -> Decision<Held> {
    let subject = find(cx, named)?;
    if subject.kind() == Kind::Plugin && !subject.is_terminating() {
        fail::<()>(format!(
            "{named} is not being deleted, so nothing is held yet; delete it first, or approve ahead of time \
             with spec.onCollateral: Delete"
        ))?;
    }
    let plugins = plugins_of(cx, subject)?;
    let all = plugins.iter().copied().chain((subject.kind() != Kind::Plugin).then_some(subject));
    let unchecked = Batch::all(all.map(|it| Ok(is_unchecked(cx, it)?.then(|| Named::of(it)))))?;
    Ok(Held {
        removals: held_removals(subject),
        stages: held_stages(subject),
        plugins: plugins.into_iter().filter_map(held_plugin).collect(),
        unchecked: unchecked.into_iter().flatten().collect(),
    })
}

/// Approves what was shown. Fails if something else is held by now.
pub fn grant(cx: &Context, named: &Named, shown: &Held) -> Decision<()> {
    let removals = shown.removals.iter().map(|held| (named, keys::APPROVE_REMOVAL, &held.digest));
    let stages = digests(&shown.stages);
    let stages = stages.iter().map(|digests| (named, keys::APPROVE_STAGE, digests));
    let collateral = shown.plugins.iter().map(|held| (&held.named, keys::APPROVE_COLLATERAL, &held.digest));
    let due = Batch::all(removals.chain(stages).chain(collateral).map(|(named, annotation, digest)| {
        // A Plugin may go as soon as it has been approved.
        let Some(object) = cx.observed.object(named.kind, &named.key)? else { return Ok(None) };
        let current = match annotation {
            keys::APPROVE_REMOVAL => held_removals(object).map(|it| it.digest),
            keys::APPROVE_STAGE => digests(&held_stages(object)),
            _ => held_plugin(object).map(|it| it.digest),
        };
        match (object.annotation(annotation) == Some(digest), named.kind) {
            (true, _) => Ok(None),
            _ if current.as_ref() == Some(digest) => Ok(Some((object, annotation, digest))),
            _ if annotation == keys::APPROVE_STAGE => fail(format!(
                "the rollout of {named} has moved on, so nothing was approved; run the command again"
            )),
            (_, Kind::Preset) => {
                fail(format!("{named} no longer holds exactly these removals, so nothing was approved"))
            }
            _ => fail(format!(
                "what {named} would destroy has changed, so it was not approved; run the command again"
            )),
        }
    }))?;
    let mut due: Vec<_> = due.into_iter().flatten().collect();
    // Two writes to one preset would conflict, so the second waits for the next run.
    due.dedup_by_key(|(object, ..)| object.uid());
    Batch::all(due.into_iter().map(|(object, annotation, digest)| annotate(cx, object, annotation, digest)))
        .map(drop)
}
