//! Uninstall, up to the moment when the HelmRelease is gone.

use serde_json::json;
use unmoor_api::condition::{self, FailedReason, PendingReason, UNINSTALL_FAILED};
use unmoor_api::flux::{self, HelmRelease};
use unmoor_api::{Target, keys};

use super::wait::{Reason, Wait};
use super::{Progress, Removal};
use crate::cluster::departure::require_certainty;
use crate::contact::{Approachable, Vantage};
use crate::flux::release::{self, NUDGE, SuspendedFor};
use crate::flux::render;
use crate::world::object::{Key, Kind, Meta};
use crate::world::step::{Flow, Rest};
use crate::world::write::Write;
use crate::{cluster, plugin, text};

/// What keeps an uninstall from being made or checked.
pub(super) struct Obstacle {
    reason: FailedReason,
    pub message: String,
}

impl Removal<'_, '_> {
    pub(super) fn uninstall(&mut self, release: &HelmRelease, target: Approachable) -> Flow<Progress> {
        require_certainty(self.cx, target.cluster)?;
        self.remember(release, target);
        let wait =
            if release.is_terminating() { self.follow(release, target) } else { self.begin(release, target) };
        wait.map(Progress::Waiting)
    }

    /// Flux clears its inventory as it uninstalls.
    fn remember(&mut self, release: &HelmRelease, target: Approachable) {
        let (is_first_sight, had_release) = (self.record.is_none(), self.has_had_release());
        let record = self.record.get_or_insert_default();
        if is_first_sight && self.plugin.spec.target == Target::Workload {
            record.cluster_identity = target.cluster.annotation(keys::IDENTITY).map(str::to_owned);
        }
        if let Some(inventory) = &release.status.inventory {
            record.inventory = Some(inventory.entries.clone());
        }
        let untried = release.status.storage_namespace.is_none() && release.status.history.is_empty();
        record.never_attempted = (is_first_sight || record.never_attempted) && untried && !had_release;
    }

    fn begin(&mut self, release: &HelmRelease, target: Approachable) -> Flow<Wait> {
        let cx = self.cx;
        if let Some(wait) = self.dependents(|_| true)? {
            if plugin::is_parked(self.plugin, target.cluster) {
                release::suspend(cx, release, SuspendedFor::Parked)?;
            } else if !self.plugin.spec.suspend && cluster::is_ready(target.cluster) {
                release::resume(cx, release)?;
            }
            return Ok(wait);
        }
        self.save_record("Checking the cluster before the uninstall")?;
        if let Err(trouble) = self.check(target)? {
            // Flux would fill a worker with it, or reach the wrong cluster.
            release::suspend(cx, release, SuspendedFor::Parked)?;
            return Ok(self.troubled(&trouble, release, target));
        }
        // Flux drops a suspended HelmRelease without uninstalling.
        cx.apply(
            render::arm(release, self.plugin, target.cluster)
                .unwrap_or_else(|| Write::delete(Kind::Release, release)),
        )
    }

    fn follow(&mut self, release: &HelmRelease, target: Approachable) -> Flow<Wait> {
        let cx = self.cx;
        self.save_record("The HelmRelease is being deleted")?;
        if !release.is_held_by(flux::FINALIZER) {
            return Ok(self.wait_for(release, "uninstall"));
        }
        // Someone else deleted it. Lifting its suspension would begin the uninstall out of turn.
        if release::is_suspended(release)
            && let Some(wait) = self.dependents(|_| true)?
        {
            return Ok(wait);
        }
        let token = self.nudge_token(target);
        let edit = render::arm(release, self.plugin, target.cluster);
        let glimpsed = self.glimpse().and_then(|glimpse| glimpse.failure.as_ref());
        let failure = release::confirmed_failure(release)
            .or(glimpsed
                .filter(|failure| failure.nudge.as_ref() == Some(&token))
                .map(|failure| &*failure.message))
            .filter(|_| release.annotation(NUDGE) == Some(&token));

        // The clock counts, and not only what is shown: a failed read replaces that, and the two would alternate.
        let wait = self.wait_for(release, "uninstall");
        let is_going_well = failure.is_none()
            && matches!(wait.reason, Reason::Pending(_))
            && edit.is_none()
            && self.shown_failure().is_none()
            && (target.cluster.is_terminating() || cluster::is_ready(target.cluster));
        if !is_going_well && let Err(trouble) = self.check(target)? {
            if trouble.reason == FailedReason::IdentityChanged {
                // Flux's next try would uninstall a release of this name from the other cluster.
                release::suspend(cx, release, SuspendedFor::Parked)?;
            }
            return Ok(self.troubled(&trouble, release, target));
        }
        if let Some(edit) = edit {
            return cx.apply(edit);
        }
        release::nudge(cx, release, &token)?;
        let Some(failure) = failure else { return Ok(wait) };
        self.note_failure(failure);
        let message = format!(
            "{}. Flux keeps trying. Mend the cause, set spec.uninstall.disableHooks if a hook fails, or {RETAIN}",
            text::tidy(failure, 1000).trim_end_matches('.')
        );
        Ok(Wait::failed(FailedReason::HelmUninstallFailed, message))
    }

    /// Confirms, live, what Flux needs for the uninstall. Without it Flux lets go in silence.
    pub(super) fn vantage(&self, target: Approachable) -> Flow<Result<Vantage, Obstacle>> {
        let Some(account) = self.release_id().service_account else {
            return Ok(match target.confirm(self.cx)? {
                Ok(permit) => Ok(Vantage::Workload(Box::new(permit))),
                Err(trouble) => Err(Obstacle { reason: trouble.failed_reason(), message: trouble.message }),
            });
        };
        let account = Key::new(self.plugin.namespace(), account);
        Ok(match self.cx.facts.object(Kind::ServiceAccount, &account)? {
            Some(_) => Ok(Vantage::ServiceAccount(account)),
            None => Err(Obstacle {
                reason: FailedReason::ServiceAccountMissing,
                message: format!("ServiceAccount {account} does not exist; create it again, with its rights"),
            }),
        })
    }

    /// Confirms the cluster, and notes when it has come back, so that Flux is asked to try again.
    fn check(&mut self, target: Approachable) -> Flow<Result<(), Obstacle>> {
        let confirmed = self.vantage(target)?.map(drop);
        let was_troubled = !matches!(
            self.shown_failure(),
            None | Some(FailedReason::HelmUninstallFailed | FailedReason::Timeout)
        );
        if confirmed.is_ok() && was_troubled {
            let record = self.record.get_or_insert_default();
            record.recoveries = record.recoveries.saturating_add(1);
            record.failure = None;
            self.save_record("The cluster is back")?;
        }
        Ok(confirmed)
    }

    fn troubled(&mut self, trouble: &Obstacle, release: &HelmRelease, target: Approachable) -> Wait {
        self.note_failure(&trouble.message);
        // The cluster's own probes show its return, which wakes all of its Plugins. But while Flux keeps trying,
        // another cluster at that address must be noticed sooner.
        let is_watched = self.plugin.spec.target == Target::Workload && cluster::is_awaited(target.cluster);
        let rest = if is_watched && release::is_suspended(release) { Rest::IDLE } else { Rest::RETRY };
        Wait::failed(
            trouble.reason,
            text::and_also(&trouble.message, &format!("If this cannot be mended, {RETAIN}")),
        )
        .resting(rest)
    }

    pub(super) fn note_failure(&mut self, message: &str) {
        self.record.get_or_insert_default().failure = Some(text::tidy(message, 1000));
    }

    fn shown_failure(&self) -> Option<FailedReason> {
        let failed = condition::find(&self.plugin.status.as_ref()?.conditions, UNINSTALL_FAILED)?;
        failed.reason.parse().ok()
    }

    /// Changes when a failed uninstall is worth trying again at once.
    fn nudge_token(&self, target: Approachable) -> String {
        let (spec, cluster) = (&self.plugin.spec, target.cluster);
        let credentials = cluster.status.as_ref().map(|status| &status.kube_config_version);
        let recoveries = self.record.as_ref().map(|record| record.recoveries);
        text::hash(&json!([
            "uninstall",
            spec.uninstall,
            spec.timeout,
            credentials,
            recoveries,
            self.plugin.request()
        ]))
    }

    /// Returns once the record is stored.
    fn save_record(&self, message: &str) -> Flow<()> {
        if self.plugin.status.as_ref().and_then(|status| status.uninstall.as_ref()) != self.record.as_ref() {
            self.show(Wait::pending(PendingReason::WaitingForFlux, message), true, false)?;
        }
        Ok(())
    }
}

const RETAIN: &str = "set spec.deletionPolicy to Retain to leave the release behind";
