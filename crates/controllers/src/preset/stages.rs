//! The stages of a rollout. A change, or a set of removals, reaches a stage only once each earlier one is complete: its
//! clusters are done, its soak time has passed, and it has any approval that it asks for.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use unmoor_api::condition::PresetReason;
use unmoor_api::{DeletionPolicy, Stage, StageProgress, StageState, StageStatus};

use super::rollout::{Availability, is_reachable};
use crate::prelude::*;
use crate::selector;

/// The name of the last stage, which has the clusters that no other selects.
const OTHERS: &str = "(others)";

/// A preset's stages, with that last one. A preset that lists none has only that.
pub struct Stages<'a> {
    preset: &'a PluginPreset,
    pub(super) all: Vec<Stage>,
}

/// Which of a stage's two records is meant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Track {
    Change,
    Removal,
}

/// What a stage has done.
pub(super) enum Done {
    /// Its Plugins are Ready with the change. The soak starts anew if their hash changes, so a change that came and went
    /// between two reconciles is soaked too.
    Change {
        plugins_hash: String,
    },
    /// It has no Plugins to show the change, so its approval is for this hash. Its stored `plugins_hash` is empty.
    NoClusters {
        sources_hash: String,
    },
    Removal,
}

impl Track {
    fn of(self, status: &StageStatus) -> Option<&StageProgress> {
        if self == Self::Change { status.change.as_ref() } else { status.removal.as_ref() }
    }
}

impl<'a> Stages<'a> {
    pub fn of(preset: &'a PluginPreset) -> Self {
        let listed = preset.spec.rollout.iter().flat_map(|rollout| rollout.stages.iter().cloned());
        Self { preset, all: listed.chain([Stage { name: OTHERS.to_owned(), ..Stage::default() }]).collect() }
    }

    pub(super) fn are_listed(&self) -> bool {
        self.all.len() > 1
    }

    pub(super) fn index_of(&self, cluster: &WorkloadCluster) -> usize {
        self.all
            .iter()
            .position(|stage| selector::selects(&stage.cluster_selector, cluster))
            .unwrap_or_default()
    }

    /// The name of the cluster's stage, if the preset has stages.
    pub fn name_of(&self, cluster: &WorkloadCluster) -> Option<&str> {
        self.all.get(self.index_of(cluster)).filter(|_| self.are_listed()).map(|stage| &*stage.name)
    }

    /// These items by the stage of their clusters.
    pub(super) fn group<T>(
        &self,
        items: impl IntoIterator<Item = (&'a WorkloadCluster, T)>,
    ) -> Vec<Vec<(&'a WorkloadCluster, T)>> {
        let mut groups: Vec<Vec<_>> = self.all.iter().map(|_| Vec::new()).collect();
        for item in items {
            if let Some(group) = groups.get_mut(self.index_of(item.0)) {
                group.push(item);
            }
        }
        groups
    }

    /// `None` means that the preset has no rollout, and so no limit.
    pub(super) fn max_unavailable(&self, stage: &Stage, size: usize) -> Option<usize> {
        let rollout = self.preset.spec.rollout.as_ref()?;
        let count = match stage.max_unavailable.as_ref().unwrap_or(&rollout.max_unavailable) {
            IntOrString::Int(count) => usize::try_from(*count).ok(),
            IntOrString::String(text) => text
                .trim_end_matches('%')
                .parse()
                .ok()
                .map(|percent: usize| size.saturating_mul(percent) / 100),
        };
        Some(count.unwrap_or(1).max(1))
    }

    pub(super) fn stored(&self, stage: &Stage, track: Track) -> Option<&'a StageProgress> {
        track.of(self.preset.status.as_ref()?.stages.iter().find(|status| status.name == stage.name)?)
    }

    /// The progress of a stage whose clusters are not done. `is_open` says that every earlier stage is complete.
    pub(super) fn under_way(&self, stage: &Stage, track: Track, is_open: bool) -> StageProgress {
        let state = if is_open { StageState::Progressing } else { StageState::Waiting };
        let approved = self.stored(stage, track).and_then(|old| old.approved.clone());
        StageProgress { state, done_since: None, plugins_hash: None, digest: None, approved }
    }

    /// The progress of a stage whose clusters are done.
    pub(super) fn done(&self, cx: &Context, stage: &Stage, done: Done) -> StageProgress {
        let (track, plugins_hash, change) = match done {
            Done::Change { plugins_hash } => (Track::Change, Some(plugins_hash.clone()), Some(plugins_hash)),
            Done::NoClusters { sources_hash } => (Track::Change, Some(String::new()), Some(sources_hash)),
            Done::Removal => (Track::Removal, None, None),
        };
        let old = self.stored(stage, track);
        let since = old.filter(|old| old.plugins_hash == plugins_hash).and_then(|old| old.done_since.clone());
        let since = since.unwrap_or_else(|| stored(cx.now));
        // An approval covers one version of the preset on these Plugins, or one round of removals.
        let digest = text::hash(&match track {
            Track::Change => json!([self.preset.uid(), stage.name, self.preset.generation(), change]),
            Track::Removal => json!([self.preset.uid(), stage.name, since]),
        });
        // The status remembers it, because the next stage's approval replaces the annotation.
        let mut given =
            self.preset.annotation(keys::APPROVE_STAGE).into_iter().flat_map(|all| all.split(','));
        let is_approved = given.any(|it| it.trim() == digest)
            || old.is_some_and(|old| old.approved.as_ref() == Some(&digest));
        let mut progress = StageProgress {
            state: StageState::Complete,
            done_since: Some(since),
            plugins_hash,
            digest: None,
            // A source that cannot be read changes the digest for a while, which must not cost the approval.
            approved: is_approved.then(|| digest.clone()).or_else(|| old?.approved.clone()),
        };
        if soak_ends(stage, &progress).is_some_and(|end| cx.now < end) {
            progress.state = StageState::Soaking;
        } else if stage.approval && !is_approved {
            (progress.state, progress.digest) = (StageState::AwaitingApproval, Some(digest));
        }
        progress
    }

    /// What the first stage that soaks or awaits approval waits for, as a reason, a message and a deadline.
    pub(super) fn pause(&self, statuses: &[StageStatus]) -> Option<(PresetReason, String, Requeue)> {
        let all = self.all.iter().zip(statuses).flat_map(|it| [(it, Track::Change), (it, Track::Removal)]);
        let pauses = all.filter_map(|((stage, status), track)| {
            let progress = track.of(status)?;
            let what = if track == Track::Change { "has the change" } else { "no longer has the Plugin" };
            let done = format!("Stage {} {what}, and the next waits", stage.name);
            match (progress.state, soak_ends(stage, progress)) {
                (StageState::Soaking, Some(end)) => {
                    let message = format!("{done} until {}", end.strftime("%F %T UTC"));
                    Some((PresetReason::Soaking, message, Requeue::until(end)))
                }
                (StageState::AwaitingApproval, _) => {
                    let Key { namespace, name } = self.preset.key();
                    let message = format!("{done} for approval: unmoor -n {namespace} approve preset {name}");
                    Some((PresetReason::AwaitingApproval, message, Requeue::ON_CHANGE))
                }
                _ => None,
            }
        });
        pauses.reduce(|(reason, message, requeue), (.., other)| (reason, message, requeue.or(other)))
    }

    /// The statuses as they are stored: none without stages, and that of the last stage only while it has clusters.
    pub(super) fn to_store(&self, mut statuses: Vec<StageStatus>) -> Vec<StageStatus> {
        statuses
            .retain(|it| self.are_listed() && (it.name != OTHERS || it.matched > 0 || it.removal.is_some()));
        statuses
    }
}

/// A stage that has no clusters has proved nothing, but neither has it anything to soak.
fn soak_ends(stage: &Stage, progress: &StageProgress) -> Option<Timestamp> {
    let soak = stage.soak.as_ref().filter(|_| progress.plugins_hash.as_deref() != Some(""))?;
    Some(later(progress.done_since.as_ref()?.0, soak.get()))
}

/// Which of a preset's Plugins may be deleted now, as far as its stages go.
pub(super) struct RemovalOrder<'s, 'a> {
    stages: &'s Stages<'a>,
    pub progress: Vec<Option<StageProgress>>,
    /// For each stage, how many more of its Plugins may be deleted.
    free: Vec<usize>,
    /// A cluster that is paused or unreachable, and whose Plugin keeps the later stages waiting.
    blocked_by: Option<(&'a WorkloadCluster, &'a Object)>,
}

/// A Plugin that retains its Helm release waits for no stage, and holds none back.
fn is_staged(plugin: Option<&Plugin>) -> bool {
    plugin.is_none_or(|plugin| plugin.spec.deletion_policy != DeletionPolicy::Retain)
}

impl<'s, 'a> RemovalOrder<'s, 'a> {
    /// `leaving` has the Plugins that are to be deleted or are terminating, and `staying` the other clusters.
    pub fn new(
        cx: &Context,
        stages: &'s Stages<'a>,
        leaving: impl IntoIterator<Item = (&'a WorkloadCluster, &'a Object)>,
        staying: impl IntoIterator<Item = &'a WorkloadCluster>,
    ) -> Self {
        let leaving = leaving.into_iter().filter(|(_, plugin)| is_staged(plugin.as_plugin()));
        let (leaving, staying) =
            (stages.group(leaving), stages.group(staying.into_iter().map(|it| (it, ()))));
        let (mut order, mut is_open) =
            (Self { stages, progress: Vec::new(), free: Vec::new(), blocked_by: None }, true);
        for (index, ((stage, plugins), others)) in stages.all.iter().zip(&leaving).zip(staying).enumerate() {
            let old = stages.stored(stage, Track::Removal);
            let is_awaited = leaving.iter().skip(index + 1).any(|later| !later.is_empty());
            let progress = match old {
                _ if !plugins.is_empty() => Some(stages.under_way(stage, Track::Removal, is_open)),
                Some(_) if is_awaited => Some(stages.done(cx, stage, Done::Removal)),
                _ => None,
            };
            // The stored status must say that the stage has begun, or a crash could make it look as if it had had no removals.
            let has_begun = is_open && old.is_some_and(|old| old.state == StageState::Progressing);
            let limit = stages.max_unavailable(stage, plugins.len() + others.len()).filter(|_| has_begun);
            let terminating = plugins.iter().filter(|(_, plugin)| plugin.is_terminating()).count();
            order.free.push(limit.unwrap_or(0).saturating_sub(terminating));
            let is_away = |(cluster, plugin): &&(&WorkloadCluster, &Object)| {
                plugin.as_plugin().is_some_and(|it| {
                    Availability::of(it, cluster) == Availability::Unreachable && !is_reachable(cluster)
                })
            };
            order.blocked_by =
                order.blocked_by.or(plugins.iter().find(is_away).filter(|_| is_open && is_awaited).copied());
            is_open &= progress.as_ref().is_none_or(|progress| progress.state == StageState::Complete);
            order.progress.push(progress);
        }
        order
    }

    /// Says which cluster keeps the later stages' removals waiting for a person, if one does.
    pub fn obstacle(&self) -> Option<String> {
        let (cluster, plugin) = self.blocked_by?;
        Some(format!(
            "The removals of later stages wait for {}, which is paused or unreachable. Bring it back, or set \
             deletionPolicy: Retain on Plugin {}",
            cluster.name(),
            plugin.key()
        ))
    }

    /// Whether this cluster's Plugin may be deleted now. If so, it uses up its part of its stage's budget.
    pub fn take(&mut self, cluster: &WorkloadCluster, plugin: Option<&Plugin>) -> bool {
        let free = self.free.get_mut(self.stages.index_of(cluster)).filter(|free| **free > 0);
        !self.stages.are_listed() || !is_staged(plugin) || free.map(|free| *free -= 1).is_some()
    }
}
