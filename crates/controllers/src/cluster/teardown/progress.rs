//! What a teardown says while it lasts, in its report and on its cluster.

use unmoor_api::condition::{ClusterReason, REACHABLE};
use unmoor_api::{Cause, Verdict};

use super::Teardown;
use crate::conditions::{self, Conditions, Health};
use crate::fleet::ClusterDeletion;
use crate::fleet::phase::{pause_message, pause_reason};
use crate::prelude::*;
use crate::{messages, residue};

impl Teardown<'_> {
    fn progress(&self) -> (Verdict, String) {
        let ClusterDeletion { cluster, cause, mode, paused, deadline, give_up, .. } = self.deletion;
        let status = &self.writer.status;
        let message = if paused {
            format!("The teardown waits: {}", pause_message(cluster))
        } else if let Some(step) = status.steps.last().filter(|_| self.held) {
            let label = Some(step.label());
            let unlink = if cause == Cause::ClusterRefDestroyed { " and remove spec.clusterRef" } else { "" };
            let left = residue::summary(status.residue.iter().filter(|item| item.step == label));
            format!(
                "Step {} of policy {} holds the teardown: {left}. The report says how to clear that. To go without \
                 the remaining steps, set spec.deletionPolicy to Detach{unlink}",
                step.name, step.policy
            )
        } else if give_up.is_none() && deadline <= self.cx.now {
            let cause = match (&self.work.failure, self.waiting.is_empty()) {
                (Some(cause), _) => cause.to_string(),
                (None, true) => "the cluster's Plugins".to_owned(),
                (None, false) => text::some_of(&self.waiting),
            };
            format!(
                "Offboard is past its deadline, waiting for {cause}. Mend what those Plugins report, or set \
                 spec.deletionPolicy to Detach to leave their releases behind"
            )
        } else {
            let mut open = status.drains.iter().filter(|record| record.finished.is_none());
            let failure = open.find_map(|record| record.message.as_ref());
            let failure = failure.map(|cause| format!(". Its drain is failing: {cause}")).unwrap_or_default();
            return (Verdict::Running, format!("The teardown ({mode}) is under way{failure}"));
        };
        (Verdict::Blocked, text::tidy(&message, messages::MESSAGE_LIMIT))
    }

    pub(super) fn record_progress(&mut self) {
        // Otherwise a clock that cannot be stored would turn Blocked into Running and back, on each pass.
        let is_early = self.deletion.is_starting && self.writer.stored_mode() == Some(self.deletion.mode);
        if (!self.work.has_requests() && !is_early) || self.writer.name().is_none() {
            (self.writer.status.verdict, self.writer.status.message) = self.progress();
        }
    }

    /// Returns once the cluster's status has the teardown's start and the plan's digest, and says what is happening.
    pub(super) fn write_status(&self) -> Decision<()> {
        let cluster = self.deletion.cluster;
        let old = cluster.status.clone().unwrap_or_default();
        let mut status = old.clone();
        status.teardown = self.deletion.clock(self.held, self.steps_deadline());
        status.cluster_ref = self.deletion.origin_state.stored();
        status.report = self.writer.name().map(str::to_owned).or(status.report);
        status.plan_seal = self.writer.plan_digest.clone().or(status.plan_seal);
        // While the batch has requests, the list of what the teardown waits for is incomplete.
        if status == old && self.work.has_requests() {
            return Ok(());
        }
        let (health, reason, message) = match (self.progress(), &self.work.failure) {
            ((_, message), _) if self.deletion.paused => (Health::Paused, pause_reason(cluster), message),
            (_, None) if self.deletion.is_queued => {
                let message = "The teardown waits for others that began before it. Its deadline runs from when it begins";
                (Health::Reconciling, ClusterReason::Queued, message.to_owned())
            }
            ((Verdict::Blocked, message), _) => (Health::Stalled, ClusterReason::Blocked, message),
            (_, Some(cause)) => (Health::Reconciling, ClusterReason::RequestFailed, cause.to_string()),
            ((_, message), None) => (Health::Reconciling, ClusterReason::TearingDown, message),
        };
        (status.observed_generation, status.last_handled_reconcile_at) =
            (cluster.generation(), cluster.reconcile_requested_at());
        status.conditions = Conditions::after(&old.conditions, cluster.generation(), self.cx.now)
            .health(health, &reason, &message)
            .keep(REACHABLE)
            .done();
        if status == old {
            return Ok(());
        }
        let event = Event::new(health == Health::Stalled, reason, &message);
        let is_news = conditions::is_new_reason(&old.conditions, &reason);
        self.cx
            .apply(Write::status(cluster, &status).with_event(self.if_publishable(event).filter(|_| is_news)))
    }
}
