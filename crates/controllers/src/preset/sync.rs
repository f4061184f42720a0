//! A preset that is not being deleted: creating, updating and removing its Plugins. A failure on one cluster does not
//! delay the others.

use unmoor_api::condition::PresetReason as Reason;

use super::brake::{self, Brake};
use super::matches::{Matches, in_controller_namespace};
use super::metadata::PresetDefaults;
use super::stages::{RemovalOrder, Stages};
use super::status::{self, Counts, Summary, cluster_name};
use crate::conditions::Health;
use crate::fleet::ClusterPhase;
use crate::prelude::*;

/// What a cluster waits for while its stage is closed.
pub(super) const EARLIER_STAGE: &str = "an earlier stage";

pub(super) fn reconcile(cx: &Context, preset: &PluginPreset) -> Decision<Requeue> {
    let mut status = preset.status.clone().unwrap_or_default();
    let matches = match catch(Matches::read(cx, preset))? {
        Ok(matches) => matches,
        Err(cause) => {
            let summary = Summary::new(Health::Reconciling, Reason::RequestFailed, &cause.message);
            status::write_status(cx, preset, status, summary)?;
            return Ok(Requeue::after_failure(cause));
        }
    };
    let mut sync = PresetSync {
        cx,
        preset,
        defaults: PresetDefaults::of(preset),
        work: Batch::default(),
        counts: Counts { matched: matches.matched.len(), ..Counts::default() },
        waiting: Vec::new(),
        halted_by: None,
        requeue: Requeue::ON_CHANGE,
    };
    let stages = Stages::of(preset);
    let mut statuses = sync.install(&matches, &stages);
    let staying = matches.matched.iter().map(|(cluster, _)| *cluster);
    let mut order = RemovalOrder::new(cx, &stages, matches.lost.iter().copied(), staying);
    let lost = sync.remove(&matches, &mut order);
    let brake = brake::advance(cx, preset, &lost)?;
    sync.work.flush()?;

    let obstacle = order.obstacle();
    statuses.iter_mut().zip(order.progress).for_each(|(status, progress)| status.removal = progress);
    let pause = stages.pause(&statuses);
    let summary = sync.summary(
        &brake,
        pause
            .as_ref()
            .map(|(reason, message, _)| (*reason, &**message))
            .or(obstacle.as_deref().map(|it| (Reason::Progressing, it))),
    );
    status.stages = stages.to_store(statuses);
    sync.counts.store(cx, &mut status);
    status.removal = brake.removal;
    status.halted_by = sync.halted_by.as_ref().map(Key::to_string);
    status::write_status(cx, preset, status, summary)?;
    Ok(sync.requeue.or(brake.requeue).or(pause.map_or(Requeue::ON_CHANGE, |(.., requeue)| requeue)))
}

/// One reconcile of a preset, with what it has found so far.
pub(super) struct PresetSync<'a> {
    pub cx: &'a Context<'a>,
    pub preset: &'a PluginPreset,
    pub defaults: PresetDefaults,
    pub work: Batch,
    pub counts: Counts,
    /// The clusters that are not done and have no failure, each with what it waits for.
    waiting: Vec<String>,
    /// The cluster on which the change has failed, if that keeps it from other clusters.
    pub halted_by: Option<Key>,
    pub requeue: Requeue,
}

impl<'a> PresetSync<'a> {
    /// Adds one cluster's requests to the batch. A request that fails counts as that cluster's failure.
    pub fn attempt<T>(&mut self, cluster: Key, decision: Decision<T>) -> Option<T> {
        let record = |cause: RequestError| {
            self.counts.fail(cluster, Reason::RequestFailed, &cause.message);
            self.requeue = self.requeue.clone().or(Requeue::after_failure(cause));
        };
        self.work.add(catch(decision))?.map_err(record).ok()
    }

    pub fn wait(&mut self, cluster: &WorkloadCluster, reason: &str) {
        self.waiting.push(format!("{} ({reason})", cluster_name(self.preset, &cluster.key())));
    }

    pub fn is_active(&self, cluster: &WorkloadCluster) -> Decision<bool> {
        Ok(matches!(ClusterPhase::read(self.cx, &cluster.key())?, ClusterPhase::Active(_)))
    }

    /// What the Ready condition says. The checks are in order of priority.
    fn summary(&self, brake: &Brake, pause: Option<(Reason, &str)>) -> Summary {
        let Self { cx, preset, counts, .. } = self;
        if let Some(message) = brake.held_message(preset) {
            return Summary::new(Health::Stalled, Reason::RemovalHeld, message);
        }
        if preset.spec.namespace_selector.is_some() && !in_controller_namespace(cx, preset) {
            let message = format!(
                "namespaceSelector is ignored outside unmoor's own namespace; remove it, or move the preset to {}",
                cx.settings.namespace
            );
            return Summary::new(Health::Stalled, Reason::AccessDenied, message);
        }
        if let Some(cluster) = &self.halted_by {
            let message = format!(
                "The change failed on {}, so it reaches no further cluster. It is tried again with backoff; \
                 mend the cause, or edit the preset",
                cluster_name(preset, cluster)
            );
            return Summary::new(Health::Stalled, Reason::RolloutHalted, message);
        }
        if let Some((reason, message)) = counts.first_failure(preset) {
            let is_retried = reason == Reason::RequestFailed.to_string();
            let health = if is_retried { Health::Reconciling } else { Health::Stalled };
            return Summary::new(health, reason, message);
        }
        if let Some((reason, message)) = pause {
            return Summary::new(Health::Reconciling, reason, message);
        }
        let lost = brake.removal.pending.iter().map(|loss| Key::new(&loss.namespace, &loss.cluster));
        let unmatched = lost.map(|cluster| format!("{} (no longer matches)", cluster_name(preset, &cluster)));
        let waiting: Vec<String> = unmatched.chain(self.waiting.clone()).collect();
        if !waiting.is_empty() {
            let message = format!("Waiting for {}", text::some_of(waiting));
            return Summary::new(Health::Reconciling, Reason::Progressing, message);
        }
        let message =
            if counts.matched == 0 { "No cluster matches" } else { "Every matching cluster has the Plugin" };
        Summary::new(Health::Ready, Reason::Installed, message)
    }
}
