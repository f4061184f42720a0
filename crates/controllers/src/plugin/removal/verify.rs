//! Verifies an uninstall on the cluster. A HelmRelease that is gone proves nothing, because Flux sometimes removes its
//! finalizer without uninstalling.

use std::ops::ControlFlow;

use unmoor_api::condition::PendingReason;
use unmoor_api::{ObjectRef, Outcome, Residue, ResidueState, Role, UninstallStatus};

use super::leftovers::{Leftovers, Period};
use super::wait::Wait;
use super::{Removal, RemovalProgress, ending, with_failure};
use crate::contents::ObjectIndex;
use crate::fleet::View;
use crate::fleet::access::{ContactableCluster, LAST_READ};
use crate::fleet::identity::is_replaced;
use crate::prelude::*;
use crate::{report, residue};

/// The limit of `status.uninstall.unconfirmed`. Past it, the next check reads all objects again.
const MAX_UNCONFIRMED: usize = 2000;

impl Removal<'_, '_> {
    pub(super) fn verify(&mut self, target: ContactableCluster) -> Decision<RemovalProgress> {
        let (cx, id, timeout) = (self.cx, self.release_id(), self.timeout());
        self.record_watch_history();
        let view = View::confirmed(cx, self.plugin, target)?;
        let uninstall = self.uninstall.get_or_insert_default();
        let since = uninstall.verifying_since.get_or_insert(stored(cx.now)).0;
        let deadline = later(since, timeout);
        let deadline = target.until.map_or(deadline, |until| deadline.min(later(until, -LAST_READ)));

        let not_seen = residue::release::not_seen_to_go(&id);
        if is_replaced(self.plugin, target.cluster) {
            let message =
                format!("Release {id} was on a cluster that has been replaced, so it cannot be checked");
            let leftovers = self.with_unverifiable(self.unchecked(&not_seen, deadline));
            return Ok(self.conclude(Outcome::Unverified, &message, leftovers));
        }
        let (leftovers, error) = match view {
            Err(error) => (self.unchecked(&not_seen, deadline), format!(". {}", error.message)),
            Ok(view) => match self.find_leftovers(&view, target, Period { since, deadline })? {
                ControlFlow::Continue(leftovers) => (leftovers, String::new()),
                ControlFlow::Break(wait) => return Ok(wait.into()),
            },
        };
        if self.restart_after_hold(&leftovers) {
            return self.verify(target);
        }
        let leftovers = self.with_unverifiable(leftovers);
        let (outcome, message) = self.outcome(&leftovers, &error);
        let Some(until) = leftovers.wait_until.filter(|until| cx.now < *until) else {
            return Ok(self.conclude(outcome, &message, leftovers));
        };
        self.record_remaining(
            leftovers.residue.into_iter().filter(|item| item.state == ResidueState::Present),
        );
        self.uninstall.get_or_insert_default().unconfirmed =
            Some(leftovers.unconfirmed).filter(|it| it.len() <= MAX_UNCONFIRMED);
        Ok(Wait::pending(PendingReason::Verifying, message).retry_until(until).into())
    }

    /// Starts the timeout again if a read has failed while the guard held the purge, and returns whether it did. A hold
    /// may outlast the timeout, and that one failure would then end the purge.
    fn restart_after_hold(&mut self, leftovers: &Leftovers) -> bool {
        let has_failed = leftovers.residue.iter().any(|item| item.state == ResidueState::Unknown);
        let UninstallStatus { collateral, waits_for, unsure_since, .. } = self.recorded();
        if !has_failed || (collateral.is_empty() && waits_for.is_empty() && unsure_since.is_none()) {
            return false;
        }
        self.apply_approval();
        let uninstall = self.uninstall.get_or_insert_default();
        (uninstall.waits_for, uninstall.unsure_since) = Default::default();
        uninstall.verifying_since = Some(stored(self.cx.now));
        true
    }

    /// Records what only the watch showed. Flux may fail, retry and finish between two reconciles.
    fn record_watch_history(&mut self) {
        let Some(history) = self.history() else { return };
        if let Some(failure) = &history.failure {
            self.record_failure(&failure.message);
        }
        let uninstall = self.uninstall.get_or_insert_default();
        if history.has_run_helm {
            uninstall.post_delete_hooks.clear();
        }
        // An install that was under way when the HelmRelease was deleted has finished first.
        if let Some(inventory) = history.inventory.as_ref().filter(|_| uninstall.inventory.is_none()) {
            (uninstall.inventory, uninstall.never_attempted, uninstall.revision) =
                (Some(inventory.to_vec()), false, None);
        }
    }

    /// Adds the residue that no read of the cluster can rule out: objects that were never listed, and post-delete
    /// hooks.
    pub(super) fn with_unverifiable(&self, mut leftovers: Leftovers) -> Leftovers {
        let (id, Some(uninstall)) = (self.release_id(), &self.uninstall) else { return leftovers };
        let is_listed = uninstall.never_attempted || uninstall.revision.is_some_and(|revision| revision > 0);
        let inventory = uninstall.inventory.as_deref().or(is_listed.then_some(&[]));
        leftovers.residue.extend(residue::release::unnamed_in(&id, inventory));
        leftovers.residue.extend(uninstall.unread.iter().map(|cause| residue::release::unnamed(&id, cause)));
        let is_installed =
            |it: &Residue| residue::release::is_record(it) && it.state == ResidueState::Present;
        leftovers.residue.extend(match &uninstall.hook_failure {
            Some(failure) => Some(residue::uninstall::failed_hook(&id, failure)),
            None if uninstall.post_delete_hooks.is_empty() || self.skips_hooks() => None,
            // While Helm's record is there, the hooks have yet to run.
            None if leftovers.residue.iter().any(is_installed) => None,
            None => Some(residue::uninstall::unseen_hooks(&id, &uninstall.post_delete_hooks)),
        });
        leftovers
    }

    fn outcome(&self, leftovers: &Leftovers, error: &str) -> (Outcome, String) {
        let left = &leftovers.residue;
        let (id, uninstall) = (self.release_id(), self.recorded());
        let failure = uninstall.failure.as_deref();
        if left.is_empty() && uninstall.never_attempted {
            return (Outcome::NeverInstalled, format!("Flux never got to install release {id}"));
        }
        if left.is_empty() {
            // A failure that has passed is mentioned only if the status never showed it.
            let is_shown = self.stored_uninstall().is_some_and(|stored| stored.failure.is_some());
            let message = match leftovers.kept.len() {
                0 => format!("Release {id} and its objects are gone"),
                count => format!("Release {id} and its objects are gone, but for {count} kept by design"),
            };
            return (Outcome::Uninstalled, with_failure(message, failure.filter(|_| !is_shown)));
        }
        let present = left.iter().filter(|item| item.state == ResidueState::Present);
        let objects: Vec<String> =
            present.filter(|item| residue::can_be_read(item)).map(residue::title).collect();
        let (outcome, finding) = match (objects.is_empty(), &uninstall.hook_failure) {
            (false, _) => {
                (Outcome::Incomplete, format!("these are still on the cluster: {}", text::some_of(objects)))
            }
            (true, Some(_)) => (Outcome::Incomplete, "a post-delete hook has failed".to_owned()),
            (true, None) => {
                let unread = text::some_of(left.iter().map(residue::title));
                (Outcome::Unverified, format!("these could not be checked: {unread}{error}"))
            }
        };
        (outcome, with_failure(format!("The HelmRelease is gone, but {finding}"), failure))
    }

    /// Builds the ending, with what is left and what was seen to go.
    pub(super) fn conclude(&self, outcome: Outcome, message: &str, leftovers: Leftovers) -> RemovalProgress {
        let Leftovers { residue, kept, unconfirmed, .. } = leftovers;
        let mut ending = ending(outcome, message, residue);
        ending.kept = report::limits::kept(kept, report::limits::MAX_KEPT);
        let (unconfirmed, purged) = (ObjectIndex::from_iter(unconfirmed), &self.recorded().purged);
        let manifest = self.objects().into_iter().filter(|it| it.role == Role::Manifest).map(|it| it.object);
        let all = manifest.chain(purged.iter().cloned());
        let gone: Vec<ObjectRef> = all.filter(|object| !unconfirmed.has(object)).collect();
        ending.details.removed = report::limits::by_kind(&gone);
        ending.details.purged = self.purges() || !purged.is_empty();
        ending.details.hooks_skipped = self.skips_hooks();
        RemovalProgress::Decided(Box::new(ending))
    }

    fn skips_hooks(&self) -> bool {
        self.plugin.spec.uninstall.as_ref().is_some_and(|uninstall| uninstall.disable_hooks == Some(true))
    }
}
