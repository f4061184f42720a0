//! Deletes the HelmRelease so that Flux uninstalls, and waits until it is gone.

use unmoor_api::condition::{self, FailedReason, PendingReason, UNINSTALL_FAILED, UNINSTALL_PENDING};
use unmoor_api::{Role, Target, flux};

use super::Removal;
use super::wait::{Wait, WaitReason};
use crate::contents::{Lookup, is_container};
use crate::fleet::identity::identity_of;
use crate::fleet::{AccessError, ContactableCluster, View, cluster_status, plugin_status, require_certainty};
use crate::flux::helm_release::{self, RECONCILE_TOKEN, SuspendedFor};
use crate::flux::render;
use crate::prelude::*;
use crate::{messages, residue};

/// Most uninstalls take less than this. During a slower one, unmoor polls this often for the objects that Helm waits
/// for.
const SLOW_UNINSTALL: SignedDuration = SignedDuration::from_secs(3);
const RETAIN: &str = "set spec.deletionPolicy to Retain to leave the release behind";

impl<'a> Removal<'a, '_> {
    pub(super) fn run_uninstall(
        &mut self,
        release: &HelmRelease,
        target: ContactableCluster,
    ) -> Decision<Wait> {
        require_certainty(self.cx, target.cluster)?;
        self.record_helm_release(release, target);
        if release.is_terminating() {
            self.await_uninstall(release, target)
        } else {
            self.start_uninstall(release, target)
        }
    }

    /// Copies what the verification needs from the HelmRelease, because Flux clears its inventory as it uninstalls.
    fn record_helm_release(&mut self, release: &HelmRelease, target: ContactableCluster) {
        let (is_first, had_release) = (self.uninstall.is_none(), self.has_had_release());
        let uninstall = self.uninstall.get_or_insert_default();
        if is_first && self.plugin.spec.target == Target::Workload {
            uninstall.cluster_identity =
                identity_of(self.plugin).or(target.cluster.annotation(keys::IDENTITY)).map(str::to_owned);
        }
        if let Some(inventory) = &release.status.inventory {
            uninstall.inventory = Some(inventory.entries.clone());
        }
        uninstall.helm_release_created.clone_from(&release.metadata.creation_timestamp);
        uninstall.made_namespace = uninstall.made_namespace.or(render::has_made_namespace(release));
        // Flux sets `storageNamespace` before it renders the chart, which may fail. So that field does not prove an
        // install.
        let has_no_record = release.status.storage_namespace.is_none() || uninstall.revision == Some(0);
        let is_uninstalling = release.is_terminating() && !is_first && !uninstall.never_attempted;
        uninstall.never_attempted = has_no_record
            && uninstall.revision.is_none_or(|revision| revision == 0)
            && release.status.history.is_empty()
            && uninstall.inventory.is_none()
            && !had_release
            && !is_uninstalling;
    }

    /// Deletes the HelmRelease, once nothing stands in the way of the uninstall.
    fn start_uninstall(&mut self, release: &HelmRelease, target: ContactableCluster) -> Decision<Wait> {
        let cx = self.cx;
        if let Some(wait) = self.dependents(|_| true)? {
            return self.keep_running(release, target).map(|()| wait);
        }
        self.save_progress("Checking the cluster before the uninstall")?;
        let view = match self.confirm_access(target)? {
            Ok(view) => view,
            Err(error) => {
                // Otherwise Flux would block a worker on a dead cluster, or reach the wrong one.
                helm_release::suspend(cx, release, SuspendedFor::Parked)?;
                return Ok(self.wait_for_access(&error, release, target));
            }
        };
        let wait = self.guard_uninstall(&view, release, target)?;
        self.record_helm_release(release, target);
        if let Some(wait) = wait {
            return self.keep_running(release, target).map(|()| wait);
        }
        self.save_progress("The HelmRelease is being deleted")?;
        // Flux does not uninstall for a suspended HelmRelease, so that is resumed first.
        let edit = render::prepare_uninstall(release, self.plugin, target.cluster);
        cx.apply(edit.unwrap_or_else(|| Write::delete(Kind::HelmRelease, release.meta())))
    }

    /// Lets Flux reconcile the HelmRelease as usual while its uninstall has to wait.
    fn keep_running(&self, release: &HelmRelease, target: ContactableCluster) -> Decision<()> {
        if plugin_status::is_parked(self.plugin, target.cluster) {
            helm_release::suspend(self.cx, release, SuspendedFor::Parked)
        } else if !self.plugin.spec.suspend && cluster_status::is_ready(target.cluster) {
            helm_release::resume(self.cx, release)
        } else {
            Ok(())
        }
    }

    /// Waits for Flux to uninstall a terminating HelmRelease, and reports its failures.
    fn await_uninstall(&mut self, release: &HelmRelease, target: ContactableCluster) -> Decision<Wait> {
        let cx = self.cx;
        self.save_progress("The HelmRelease is being deleted")?;
        if !release.has_finalizer(flux::FINALIZER) {
            return Ok(self.wait_for(release, "uninstall"));
        }
        // Someone else deleted the HelmRelease. Resuming it now would uninstall before the dependents have gone.
        if helm_release::is_suspended(release)
            && let Some(wait) = self.dependents(|_| true)?
        {
            return Ok(wait);
        }
        let token = self.retry_token(target);
        let edit = render::prepare_uninstall(release, self.plugin, target.cluster);
        // Only a failure since the latest reconcile request counts, because the cause of an older one may be mended.
        let watched = self.history().and_then(|history| history.failure.as_ref());
        let watched = watched.filter(|failure| failure.reconcile_token.as_ref() == Some(&token));
        let failure = helm_release::confirmed_failure(release)
            .or(watched.map(|failure| &*failure.message))
            .filter(|_| release.annotation(RECONCILE_TOKEN) == Some(&token));

        // The timeout is checked as well as the condition. A failed read replaces the condition, and the two would
        // alternate.
        let wait = self.wait_for(release, "uninstall");
        let is_going_well = failure.is_none()
            && matches!(wait.reason, WaitReason::Pending(_))
            && edit.is_none()
            && self.shown_failure().is_none()
            && (target.cluster.is_terminating() || cluster_status::is_ready(target.cluster));
        let view = match (!is_going_well).then(|| self.confirm_access(target)).transpose()? {
            Some(Err(error)) => {
                if error.reason == FailedReason::IdentityChanged {
                    // Flux's next attempt would uninstall a Helm release of this name from the other cluster.
                    helm_release::suspend(cx, release, SuspendedFor::Parked)?;
                }
                return Ok(self.wait_for_access(&error, release, target));
            }
            checked => checked.and_then(Result::ok),
        };
        if let Some((edit, view)) = edit.zip(view) {
            // The edit lets an uninstall go ahead that could not before, and the cluster may have changed since.
            if let Some(wait) = self.guard_uninstall(&view, release, target)? {
                return Ok(wait);
            }
            self.save_progress("The HelmRelease is being deleted")?;
            return cx.apply(edit);
        }
        if is_going_well && let Some(time) = self.likely_done_by(release, &wait) {
            return Ok(wait.quiet_until(Some(time)));
        }
        helm_release::request_reconcile(cx, release, &token)?;
        let Some(failure) = failure else { return self.name_blockers(wait, release, target) };
        self.record_failure(failure);
        let hooks = ", set spec.uninstall.disableHooks if a hook fails";
        let hooks = if helm_release::may_blame_a_hook(self.plugin, failure) { hooks } else { "" };
        let message = format!(
            "{}. Flux keeps trying. Mend the cause{hooks}, or {RETAIN}",
            text::tidy(failure, 1000).trim_end_matches('.')
        );
        Ok(Wait::failed(FailedReason::HelmUninstallFailed, message))
    }

    /// Until when a new uninstall needs no write. Flux acts on the deletion by itself, and the status tells of it already.
    fn likely_done_by(&self, release: &HelmRelease, wait: &Wait) -> Option<Timestamp> {
        let has_failed = helm_release::uninstall_failure(release).is_some()
            || self.history().is_some_and(|history| history.failure.is_some());
        let is_shown = self.shown(UNINSTALL_PENDING) == Some(&wait.reason.to_string());
        helm_release::likely_gone_by(release).filter(|time| is_shown && !has_failed && self.cx.now < *time)
    }

    /// Adds the objects that Helm is waiting for to the message, because Flux names none until its timeout.
    fn name_blockers(
        &mut self,
        wait: Wait,
        release: &HelmRelease,
        target: ContactableCluster,
    ) -> Decision<Wait> {
        let slow_at = later(helm_release::deleted_by(release).unwrap_or(self.cx.now), SLOW_UNINSTALL);
        if self.cx.now < slow_at {
            return Ok(wait.with_requeue(Requeue::until(slow_at)));
        }
        let Ok(view) = View::confirmed(self.cx, self.plugin, target)? else { return Ok(wait) };
        let names = self.record_terminating(&view)?;
        let wait = if names.is_empty() { wait } else { wait.adding(&format!("Helm waits for {names}")) };
        // After the timeout Flux is evidently not working on it, so polling would show nothing new.
        let is_pending = matches!(wait.reason, WaitReason::Pending(_));
        Ok(if is_pending { wait.with_requeue(Requeue::retry_after(SLOW_UNINSTALL)) } else { wait })
    }

    /// Records and names the Helm release's objects that are terminating.
    fn record_terminating(&mut self, view: &View<'a>) -> Decision<String> {
        let mut objects = self.objects();
        objects.retain(|object| object.role == Role::Manifest);
        let (id, lookup) = (self.release_id(), Lookup::read(view, self.plugin, &objects)?);
        let terminating = lookup.found.iter().map(|found| found.live).filter(|live| live.is_terminating());
        // A CRD or a Namespace is named after the objects in it, which are the cause.
        let (containers, plain): (Vec<_>, Vec<_>) =
            terminating.partition(|live| is_container(&live.reference()));
        let stuck =
            Batch::all(containers.iter().map(|live| residue::uninstall::terminating(view, &id, live)))?;
        let reason = "Helm has deleted it, and waits for it to go";
        let plain = plain.iter().map(|live| residue::release::present(&id, live, reason));
        Ok(self.record_remaining(plain.chain(stuck.concat())))
    }

    /// Confirms that Flux can reach the Helm release. Without its kubeconfig Secret or ServiceAccount, Flux removes its
    /// finalizer and silently skips the uninstall. If access is back after a failure, `recoveries` goes up, which
    /// changes the retry token, so Flux retries at once.
    fn confirm_access(&mut self, target: ContactableCluster) -> Decision<Result<View<'a>, AccessError>> {
        let confirmed = View::confirmed(self.cx, self.plugin, target)?;
        use FailedReason::{HelmUninstallFailed, RequestFailed, Timeout, WouldDestroyData};
        let had_no_access = self.shown_failure().is_some_and(|reason| {
            !matches!(reason, HelmUninstallFailed | Timeout | WouldDestroyData | RequestFailed)
        });
        if confirmed.is_ok() && had_no_access {
            let uninstall = self.uninstall.get_or_insert_default();
            uninstall.recoveries = uninstall.recoveries.saturating_add(1);
            uninstall.failure = None;
            self.save_progress("The cluster is back")?;
        }
        Ok(confirmed)
    }

    fn wait_for_access(
        &mut self,
        error: &AccessError,
        release: &HelmRelease,
        target: ContactableCluster,
    ) -> Wait {
        self.record_failure(&error.message);
        // The WorkloadCluster's probes notice its return, and trigger its Plugins. But while Flux keeps retrying,
        // polling must notice another cluster at that address sooner.
        let is_watched =
            self.plugin.spec.target == Target::Workload && cluster_status::is_awaited(target.cluster);
        let must_poll = !(is_watched && helm_release::is_suspended(release));
        let message = messages::and_also(&error.message, &format!("If this cannot be mended, {RETAIN}"));
        Wait::failed(error.reason, message).with_requeue(if must_poll {
            Requeue::RETRY
        } else {
            Requeue::ON_CHANGE
        })
    }

    /// Records a failure, and whether it was that of a post-delete hook, which Helm never runs again.
    pub(super) fn record_failure(&mut self, message: &str) {
        let uninstall = self.uninstall.get_or_insert_default();
        uninstall.failure = Some(text::tidy(message, 1000));
        // Helm says this only after it has run the post-delete hooks and deleted its record.
        if let Some((_, errors)) = message.split_once("uninstallation completed with") {
            let may_have_hooks =
                !std::mem::take(&mut uninstall.post_delete_hooks).is_empty() || uninstall.unread.is_some();
            // These words come from Helm's wait for the deleted objects. At this point, only a hook can be "not ready".
            let is_only_the_wait = errors.starts_with(" 1 error")
                && ["still exists", "termination timeout"].iter().any(|words| errors.contains(words));
            if errors.contains("post-delete")
                || errors.contains(" not ready")
                || (may_have_hooks && !is_only_the_wait)
            {
                let errors = errors.split_once(": ").map_or(errors, |(_, errors)| errors);
                uninstall.hook_failure = Some(text::tidy(errors, 800));
            }
        }
    }

    /// The reason of the stored condition UninstallFailed.
    fn shown_failure(&self) -> Option<FailedReason> {
        self.shown(UNINSTALL_FAILED)?.parse().ok()
    }

    /// The reason of a stored condition.
    fn shown(&self, type_: &str) -> Option<&str> {
        Some(&condition::find(&self.plugin.status.as_ref()?.conditions, type_)?.reason)
    }

    /// A hash that changes whenever a failed uninstall is worth retrying at once. Flux is asked once for each value.
    fn retry_token(&self, target: ContactableCluster) -> String {
        let (spec, cluster) = (&self.plugin.spec, target.cluster);
        let credentials = cluster.status.as_ref().map(|status| &status.kube_config_version);
        let recoveries = self.uninstall.as_ref().map(|uninstall| uninstall.recoveries);
        let requested = self.plugin.reconcile_requested_at();
        text::hash(&json!(["uninstall", spec.uninstall, spec.timeout, credentials, recoveries, requested]))
    }

    fn save_progress(&self, message: &str) -> Decision<()> {
        self.save(PendingReason::WaitingForFlux, message)
    }
}
