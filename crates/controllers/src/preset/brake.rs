//! The brake on a preset's removals, whether a cluster no longer matches or the preset is deleted. Each removal waits
//! for `removal.settle`, a Plugin stays while others depend on it, and removals beyond the hourly limit wait for a
//! person's approval.
//!
//! A Plugin is deleted only once the stored status says that it is cleared. So a removal counts against the limit
//! before it happens, and a crash halfway through an approved set needs no second approval.

use std::collections::{BTreeSet, HashMap};

use unmoor_api::{LossState, LostMatch, RemovalStatus};

use super::metadata::has_matched;
use super::status::cluster_name;
use crate::fleet::DependencyGraph;
use crate::prelude::*;

/// The period that `removal.maxUnapproved` applies to.
const WINDOW: SignedDuration = SignedDuration::from_hours(1);
/// How long a removal waits for its dependents before the status says so. Those that lost their match with it are
/// deleted a moment after they settle.
const DEPENDENTS_GRACE: SignedDuration = SignedDuration::from_secs(5);
pub(super) const HOW_TO_KEEP_ADDONS: &str =
    "To keep the addons, delete the preset again with --cascade=orphan";

fn settles_at(preset: &PluginPreset, loss: &LostMatch) -> Timestamp {
    later(loss.since.0, preset.spec.removal.settle.get())
}

/// The UIDs of the Plugins that may be deleted, if they still do not match.
pub(super) fn cleared_for_deletion<'p>(cx: &Context, preset: &'p PluginPreset) -> Vec<&'p str> {
    let pending = preset.status.iter().flat_map(|status| &status.removal.pending);
    let is_due = |loss: &&LostMatch| loss.state == LossState::Cleared && settles_at(preset, loss) <= cx.now;
    pending.filter(is_due).map(|loss| &*loss.uid).collect()
}

/// The Plugins that depend on this one and are not being deleted. It is not deleted while there are any, because the
/// deletion could only wait for them and cannot be undone.
fn dependents<'a>(graph: &DependencyGraph<'a>, plugin: &Plugin) -> Vec<&'a Object> {
    graph.dependents(plugin).into_iter().filter(|it| !it.is_terminating()).collect()
}

/// The presets of these Plugins, if each has one and that is deleted. They then go without a person's help.
fn deleted_presets_of(cx: &Context, plugins: &[&Object]) -> Decision<Option<Vec<Key>>> {
    let deleted = |plugin: &&Object| {
        let Some(key) = plugin.preset() else { return Ok(None) };
        Ok(cx.observed.object(Kind::Preset, &key)?.is_some_and(Meta::is_terminating).then_some(key))
    };
    Ok(Batch::all(plugins.iter().map(deleted))?.into_iter().collect())
}

/// Whether it has any such dependents, by a list that is fresh enough to justify a deletion.
pub(super) fn is_needed(cx: &Context, plugin: &Plugin) -> Decision<bool> {
    Ok(!dependents(&DependencyGraph::of(cx, plugin)?, plugin).is_empty())
}

/// The brake's next state.
pub(super) struct Brake {
    pub removal: RemovalStatus,
    pub requeue: Requeue,
    /// The settled removals that wait for dependent Plugins, as text for the status.
    needed: Vec<String>,
    /// The deleted presets whose Plugins must go before this deleted preset's.
    follows: BTreeSet<Key>,
}

/// Computes the brake's next state. `lost` has each Plugin that is to be removed, with its cluster.
pub(super) fn advance(
    cx: &Context,
    preset: &PluginPreset,
    lost: &[(&WorkloadCluster, &Plugin)],
) -> Decision<Brake> {
    let plugins_on = |cluster: Key| cx.observed.cached_list(Kind::Plugin, &Scope::Cluster(cluster));
    let graphs = Batch::all(lost.iter().map(|(cluster, _)| plugins_on(cluster.key())))?;
    let old = preset.status.as_ref().map(|status| status.removal.clone()).unwrap_or_default();
    let mut known: HashMap<String, LostMatch> =
        old.pending.iter().map(|loss| (loss.uid.clone(), loss.clone())).collect();
    let entry = |(cluster, plugin): &(&WorkloadCluster, &Plugin)| {
        known.remove(plugin.uid()).unwrap_or_else(|| LostMatch {
            namespace: cluster.namespace().to_owned(),
            cluster: cluster.name().to_owned(),
            uid: plugin.uid().to_owned(),
            since: stored(cx.now),
            state: LossState::Settling,
        })
    };
    let mut pending: Vec<LostMatch> = lost.iter().map(entry).collect();
    let needed_at = |loss: &LostMatch| later(settles_at(preset, loss), DEPENDENTS_GRACE);
    let (mut needed, mut follows) = (Vec::new(), BTreeSet::new());
    for ((loss, (cluster, plugin)), graph) in pending.iter_mut().zip(lost).zip(graphs) {
        let dependents = dependents(&DependencyGraph(graph), plugin);
        let names = text::some_of(dependents.iter().map(|it| it.name()));
        if !names.is_empty() {
            loss.state = LossState::Needed;
            if let Some(presets) = deleted_presets_of(cx, &dependents)?.filter(|_| preset.is_terminating()) {
                follows.extend(presets.into_iter().filter(|_| needed_at(loss) <= cx.now));
                continue;
            }
            let entry = format!("{} (needed by {names})", cluster_name(preset, &cluster.key()));
            needed.extend((needed_at(loss) <= cx.now).then_some(entry));
        } else if loss.state == LossState::Needed {
            loss.state = LossState::Settling;
        }
    }
    let needs_approval = lost.iter().zip(&pending).any(|((cluster, plugin), loss)| match loss.state {
        // A WorkloadCluster that was restored without its labels has not really lost its match.
        LossState::Settling => !has_matched(plugin, cluster),
        // The status has asked for approval, so the next hour's allowance must not clear it.
        LossState::Held => true,
        LossState::Needed | LossState::Cleared => false,
    });
    let mut unapproved = old.unapproved.clone();
    unapproved.retain(|time| cx.now < later(time.0, WINDOW));

    // Removals that are not due yet count too, or the first few of a slow mass removal would get through.
    let uncleared = pending.iter().filter(|loss| loss.state != LossState::Cleared).count();
    let is_open = |loss: &&mut LostMatch| matches!(loss.state, LossState::Settling | LossState::Held);
    let mut open: Vec<&mut LostMatch> = pending.iter_mut().filter(is_open).collect();
    let limit = usize::try_from(preset.spec.removal.max_unapproved).unwrap_or(0);
    let allowance = limit.saturating_sub(unapproved.len());
    let has_settled = |loss: &LostMatch| settles_at(preset, loss) <= cx.now;
    // The digest covers the times, so that an old approval does not apply when the same clusters are lost again.
    let digest = text::hash(&open.iter().map(|loss| json!([loss.uid, loss.since])).collect());
    let is_approved = preset.annotation(keys::APPROVE_REMOVAL).map(str::trim) == Some(&digest);
    let is_any_due = open.iter().any(|loss| has_settled(loss));
    let is_held = is_any_due && !is_approved && (needs_approval || uncleared > allowance);
    for loss in &mut open {
        loss.state = match has_settled(loss) {
            _ if is_approved => LossState::Cleared,
            _ if is_held => LossState::Held,
            true => {
                unapproved.push(stored(cx.now));
                LossState::Cleared
            }
            false => LossState::Settling,
        };
    }

    let deadlines = pending
        .iter()
        .map(|loss| if loss.state == LossState::Needed { needed_at(loss) } else { settles_at(preset, loss) })
        .chain(unapproved.iter().map(|time| later(time.0, WINDOW)));
    let requeue = deadlines.filter(|time| cx.now < *time).min().map_or(Requeue::ON_CHANGE, Requeue::until);
    let removal = RemovalStatus { digest: is_held.then_some(digest), pending, unapproved };
    if removal != old {
        // A stale cache must not start a removal's clock, or clear one.
        cx.observed.require_live()?;
    }
    Ok(Brake { removal, requeue, needed, follows })
}

impl Brake {
    /// The status message, if removals wait for those of other deleted presets.
    pub fn following_message(&self) -> Option<String> {
        let Key { namespace, name } = self.follows.first()?;
        let names = text::some_of(self.follows.iter().map(|preset| &preset.name));
        Some(format!(
            "Its Plugins go after those of the deleted presets that depend on it: {names}. For their progress: unmoor -n {namespace} why preset {name}"
        ))
    }

    /// The status message, if a removal waits for a person.
    pub fn held_message(&self, preset: &PluginPreset) -> Option<String> {
        let held = self.removal.pending.iter().filter(|loss| loss.state == LossState::Held);
        let held: Vec<String> =
            held.map(|loss| cluster_name(preset, &Key::new(&loss.namespace, &loss.cluster))).collect();
        let (cause, remedy) = match (preset.is_terminating(), held.len()) {
            (true, _) => ("the preset is deleted", HOW_TO_KEEP_ADDONS),
            (false, 0 | 1) => ("this cluster no longer matches", "Mend the selector or the labels"),
            (false, _) => ("these clusters no longer match", "Mend the selector or the labels"),
        };
        let Some(digest) = &self.removal.digest else {
            let needed = text::some_of(&self.needed);
            let stays = format!("The Plugin stays while others depend on it, on {needed}");
            return (!needed.is_empty()).then(|| format!("{stays}. {remedy}, or remove those Plugins first"));
        };
        let what =
            if held.len() == 1 { "1 removal is".to_owned() } else { format!("{} removals are", held.len()) };
        Some(format!(
            "{what} held, because {cause}: {}. {remedy}, or approve with: kubectl -n {} annotate --overwrite \
             pluginpresets.unmoor.dev {} {}={digest}",
            text::some_of(&held),
            preset.namespace(),
            preset.name(),
            keys::APPROVE_REMOVAL
        ))
    }
}
