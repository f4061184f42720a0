//! The status of a deleted Plugin while its removal waits.

use unmoor_api::condition::{FailedReason, PendingReason, UNINSTALL_FAILED, UNINSTALL_PENDING};
use unmoor_api::{Ending, PluginStatus, flux};

use super::Removal;
use crate::conditions::{self, Conditions, Health};
use crate::flux::helm_release;
use crate::messages;
use crate::prelude::*;

/// Flux's default for `uninstall.timeout`.
const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

/// The reason of the condition UninstallPending or UninstallFailed, of which exactly one is set.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub(crate) enum WaitReason {
    #[strum(to_string = "{0}")]
    Pending(PendingReason),
    #[strum(to_string = "{0}")]
    Failed(FailedReason),
}

/// What a removal waits for, and when it is reconciled again.
pub(crate) struct Wait {
    pub reason: WaitReason,
    message: String,
    requeue: Requeue,
    /// The status is not written before this time, because the wait is likely to be over by then.
    quiet_until: Option<Timestamp>,
}

impl Wait {
    pub(super) fn pending(reason: PendingReason, message: impl Into<String>) -> Self {
        let (reason, message) = (WaitReason::Pending(reason), message.into());
        Self { reason, message, requeue: Requeue::ON_CHANGE, quiet_until: None }
    }

    pub(super) fn failed(reason: FailedReason, message: String) -> Self {
        Self { reason: WaitReason::Failed(reason), message, requeue: Requeue::ON_CHANGE, quiet_until: None }
    }

    pub(super) fn with_requeue(self, requeue: Requeue) -> Self {
        Self { requeue: self.requeue.or(requeue), ..self }
    }

    /// Requeues with backoff, and at the latest at `end`.
    pub(super) fn retry_until(self, end: Timestamp) -> Self {
        self.with_requeue(Requeue::RETRY.or(Requeue::until(end)))
    }

    pub(super) fn adding(self, sentence: &str) -> Self {
        Self { message: messages::and_also(&self.message, sentence), ..self }
    }

    pub(super) fn quiet_until(self, quiet_until: Option<Timestamp>) -> Self {
        Self { quiet_until, ..self }
    }
}

impl Removal<'_, '_> {
    pub(super) fn timeout(&self) -> SignedDuration {
        let spec = &self.plugin.spec;
        let own = spec.uninstall.as_ref().and_then(|uninstall| uninstall.timeout.as_ref());
        own.or(spec.timeout.as_ref()).map_or(DEFAULT_TIMEOUT, unmoor_api::Duration::get)
    }

    /// Waits for a terminating HelmRelease to go. `task` is what Flux has to do to it.
    pub(super) fn wait_for(&self, release: &HelmRelease, task: &str) -> Wait {
        let key = release.key();
        let has_finalizer = release.has_finalizer(flux::FINALIZER);
        let (reason, subject, remedy) = if let Some(action) =
            helm_release::running_action(release).filter(|_| has_finalizer)
        {
            let subject = format!(
                "Flux to finish what it had begun ({}), and then to {task} HelmRelease {key}",
                text::tidy(action, 200)
            );
            let remedy = "Look at the addon's Pods, which Flux waits for. Past Flux's timeout, check that helm-controller runs";
            (PendingReason::WaitingForFlux, subject, remedy)
        } else if has_finalizer {
            let remedy =
                "Check that helm-controller runs and read its log, or set spec.deletionPolicy to Retain";
            (PendingReason::WaitingForFlux, format!("Flux to {task} HelmRelease {key}"), remedy)
        } else {
            let subject =
                format!("{} to be removed from HelmRelease {key}", text::some_of(release.finalizers()));
            let remedy = "Mend the controller behind that finalizer, or remove it";
            (PendingReason::WaitingForFinalizer, subject, remedy)
        };
        let timeout = self.timeout();
        match helm_release::deleted_by(release).map(|deleted| later(deleted, timeout)) {
            Some(deadline) if self.cx.now < deadline => {
                Wait::pending(reason, format!("Waiting for {subject}")).with_requeue(Requeue::until(deadline))
            }
            _ => Wait::failed(
                FailedReason::Timeout,
                format!("Still waiting after {timeout:#} for {subject}. {remedy}"),
            ),
        }
    }

    /// The wait after a request to the management cluster has failed.
    pub fn after_failure(&self, cause: RequestError) -> Wait {
        let is_overdue = self.plugin.deleted_at().is_some_and(|at| later(at, self.timeout()) < self.cx.now);
        let wait = if cause.is_forbidden() {
            let message = format!(
                "unmoor {cause}. It keeps trying; give it that right, or mend the policy that refuses it"
            );
            Wait::failed(FailedReason::RequestFailed, message)
        } else if is_overdue {
            Wait::failed(FailedReason::RequestFailed, format!("Retrying: {cause}"))
        } else {
            Wait::pending(PendingReason::WaitingForFlux, format!("Retrying: {cause}"))
        };
        wait.with_requeue(Requeue::after_failure(cause))
    }

    /// Writes the wait to the status. `at_once` overrides its quiet period, and `with_event` publishes an Event for a new
    /// reason.
    pub fn write_status(&self, wait: Wait, at_once: bool, with_event: bool) -> Decision<Requeue> {
        if let Some(quiet_until) = wait.quiet_until.filter(|until| !at_once && self.cx.now < *until) {
            return Ok(wait.requeue.or(Requeue::until(quiet_until)));
        }
        let old = self.plugin.status.clone().unwrap_or_default();
        let status = self.status(&wait);
        if status == old {
            return Ok(wait.requeue);
        }
        let new_failure = self
            .recorded()
            .failure
            .as_ref()
            .filter(|new| self.stored_uninstall().and_then(|it| it.failure.as_ref()) != Some(new));
        let is_new = conditions::is_new_reason(&old.conditions, &wait.reason);
        let event = match (wait.reason, new_failure) {
            (WaitReason::Failed(reason), _) => is_new.then(|| Event::new(true, reason, &wait.message)),
            // Flux is already retrying, so only this Event tells of the failure.
            (_, Some(failure)) => Some(Event::new(true, FailedReason::HelmUninstallFailed, failure)),
            (reason, _) => is_new.then(|| Event::new(false, reason, &wait.message)),
        };
        self.cx.apply(Write::status(self.plugin, &status).with_event(event.filter(|_| with_event)))
    }

    /// Stores the ending in the Plugin's own status.
    pub fn store_ending<T>(&mut self, release: Option<&HelmRelease>, ending: Box<Ending>) -> Decision<T> {
        let reason = if release.is_some() { PendingReason::WaitingForFlux } else { PendingReason::Verifying };
        let wait = Wait::pending(reason, &ending.message);
        self.ending = Some(*ending);
        self.cx.apply(Write::status(self.plugin, &self.status(&wait)))
    }

    fn status(&self, wait: &Wait) -> PluginStatus {
        let mut status = self.plugin.status.clone().unwrap_or_default();
        let (type_, health) = match wait.reason {
            WaitReason::Pending(_) => (UNINSTALL_PENDING, Health::Reconciling),
            WaitReason::Failed(_) => (UNINSTALL_FAILED, Health::Stalled),
        };
        status.conditions = Conditions::after(&status.conditions, self.plugin.generation(), self.cx.now)
            .health(health, &wait.reason, &wait.message)
            .set(type_, Some(true), &wait.reason, &wait.message)
            .done();
        status.observed_generation = self.plugin.generation();
        status.last_handled_reconcile_at = self.plugin.reconcile_requested_at();
        if self.uninstall.is_some() {
            status.release_name = Some(self.release_id().name);
        }
        status.uninstall = self.uninstall.clone();
        status.ending = self.ending.clone();
        status
    }
}
