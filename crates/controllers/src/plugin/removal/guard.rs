//! Holds an uninstall or a purge that would destroy collateral, until a person has approved exactly that collateral.

use unmoor_api::condition::{FailedReason, PendingReason};
use unmoor_api::{Collateral, OnCollateral, ReleaseObject, Role};

use super::wait::Wait;
use super::{Removal, with_failure};
use crate::collateral::approval::{Approved, digest};
use crate::collateral::search::{AtRisk, Search};
use crate::collateral::{describe, hold_message};
use crate::contents::{self, Contents, Found, Lookup, Neighbours, ObjectIndex, Unread, without_absent};
use crate::fleet::plugin_status::cluster_key;
use crate::fleet::{ClusterPlugins, ContactableCluster, View};
use crate::prelude::*;
use crate::residue;
use crate::workload::LiveObject;

/// The limit of `status.uninstall.objects`.
const MAX_RECORDED: usize = 3000;
/// How long a failed read or a pending garbage collection is retried before a person is asked.
const UNSURE_GRACE: SignedDuration = SignedDuration::from_secs(10);
/// A hold may last for days, and each check lists all that is at risk. So the interval grows, up to this.
const MAX_POLL_INTERVAL: SignedDuration = SignedDuration::from_mins(2);

impl<'a> Removal<'a, '_> {
    /// Records the Helm release's objects, which Helm forgets as it uninstalls, and searches for collateral. `None`
    /// means that the uninstall may begin.
    pub(super) fn guard_uninstall(
        &mut self,
        view: &View<'a>,
        release: &HelmRelease,
        target: ContactableCluster,
    ) -> Decision<Option<Wait>> {
        let mut contents = Contents::read(view, self.plugin, Some(release))?;
        contents.add_unrecorded(view, self.plugin)?;
        contents.objects.list =
            without_absent(view, self.plugin, release, std::mem::take(&mut contents.objects.list))?;
        self.record_contents(&contents, release);
        if !self.cluster_survives() {
            return Ok(self.retry_unsure(contents.failure.as_ref().map(|it| &*it.message), target));
        }
        let lookup = Lookup::read(view, self.plugin, &self.objects());
        let (neighbours, lookup) = (&self.neighbours()?, &lookup?);
        let will_delete = |found: &Found| match found.role {
            Role::Manifest => contents.may_be_installed(),
            _ => self.purges() && self.reason_not_to_purge(found, neighbours).is_none(),
        };
        let to_delete: Vec<Found> = lookup.found.iter().copied().filter(will_delete).collect();
        let mut at_risk =
            Search { view, plugin: self.plugin, neighbours, lookup, to_delete: &to_delete }.run()?;
        at_risk.unread.extend(contents.unread.iter().cloned());
        let may_be_deleted = |it: &ReleaseObject| it.role == Role::Manifest || self.purges();
        for (unknown, error) in lookup.unknown.iter().filter(|(it, _)| may_be_deleted(it)) {
            let what = match contents::holds_data(&unknown.object) {
                true => unknown.object.to_string(),
                false => format!("the release's objects of kind {}", unknown.object.kind),
            };
            if at_risk.unread.iter().all(|known| known.what != what) {
                at_risk.unread.push(Unread { what, error: error.clone() });
            }
        }
        self.guard_collateral(view, at_risk, target)
    }

    pub(super) fn neighbours(&self) -> Decision<Neighbours<'a>> {
        Neighbours::of(self.cx, self.plugin, ClusterPlugins::read(self.cx, &cluster_key(self.plugin))?)
    }

    fn record_contents(&mut self, contents: &Contents, release: &HelmRelease) {
        let uninstall = self.uninstall.get_or_insert_default();
        // An uninstall that failed halfway may have deleted Helm's record, so what was recorded before is kept.
        if release.is_terminating() && uninstall.revision.is_some() && contents.latest.is_none() {
            return;
        }
        let listed: ObjectIndex<()> = contents::inventory(release).collect();
        // To keep the status small, it has only what the inventory lacks or would give the wrong role.
        let adds_to_inventory =
            |it: &&ReleaseObject| it.role != contents::assumed_role(&it.object) || !listed.has(&it.object);
        uninstall.objects = contents.objects.list.iter().filter(adds_to_inventory).cloned().collect();
        let is_read = contents.latest.is_some() || !contents.may_be_installed();
        uninstall.revision = contents.history.as_ref().filter(|_| is_read).map(|history| history.revision());
        let describe =
            |it: &Unread| text::tidy(&format!("{} could not be read ({})", it.what, it.error), 300);
        uninstall.unread = contents.unread.first().map(describe);
        if uninstall.objects.len() > MAX_RECORDED {
            // The CRDs and Namespaces come first, since the guard needs them most.
            uninstall.objects.sort_by_key(|it| !contents::holds_data(&it.object));
            uninstall.objects.truncate(MAX_RECORDED);
            uninstall.unread =
                Some(format!("It has more than {MAX_RECORDED} objects besides those of its inventory"));
        }
        if let Some(latest) = contents.latest {
            (uninstall.chart, uninstall.chart_version) =
                (Some(latest.chart.clone()), Some(latest.chart_version.clone()));
            uninstall.post_delete_hooks =
                latest.post_delete_hooks.iter().filter(|_| contents.may_be_installed()).cloned().collect();
        }
    }

    /// Holds the removal while collateral is unapproved, and then deletes the approved custom resources. `None` means
    /// that the removal may go on.
    pub(super) fn guard_collateral(
        &mut self,
        view: &View<'a>,
        at_risk: AtRisk<'a>,
        target: ContactableCluster,
    ) -> Decision<Option<Wait>> {
        self.apply_approval();
        if let Some(wait) = self.wait_for_others(&at_risk) {
            return Ok(Some(wait));
        }
        let (plugin, uninstall) = (self.plugin, self.uninstall.get_or_insert_default());
        let mut unapproved = Approved(&uninstall.approved).unapproved(&at_risk);
        let is_approved_ahead = plugin.spec.on_collateral == Some(OnCollateral::Delete);
        let doubts: Vec<&Collateral> =
            unapproved.iter().filter(|entry| is_doubtful(entry, &at_risk)).collect();
        // A retry is pointless if something certain needs a person anyway.
        let doubt = doubts.first().filter(|_| is_approved_ahead || doubts.len() == unapproved.len());
        let doubt = doubt.map(|entry| {
            entry.error.clone().unwrap_or_else(|| format!("the owner of {} has just gone", describe(entry)))
        });
        if let Some(wait) = self.retry_unsure(doubt.as_deref(), target) {
            return Ok(Some(wait));
        }
        let uninstall = self.uninstall.get_or_insert_default();
        if is_approved_ahead {
            // Each kind is approved and deleted once. Objects that are recreated after that go with their CRD.
            unapproved.retain(|entry| !Approved(&uninstall.approved).has_like(entry));
            uninstall.approved.extend(unapproved);
        } else if !unapproved.is_empty() {
            uninstall.collateral_digest = Some(digest(plugin, &unapproved));
            (uninstall.collateral, uninstall.clearing_since) = (unapproved, None);
            return Ok(Some(self.hold()));
        }
        self.delete_custom_resources(view, &at_risk)
    }

    /// Approves the collateral in the status if the annotation has its digest. Either way it is cleared from there.
    pub(super) fn apply_approval(&mut self) {
        let approval = self.plugin.annotation(keys::APPROVE_COLLATERAL);
        let uninstall = self.uninstall.get_or_insert_default();
        let shown = std::mem::take(&mut uninstall.collateral);
        if uninstall.collateral_digest.take().is_some_and(|digest| approval == Some(&digest)) {
            uninstall.approved.extend(shown);
        }
    }

    fn wait_for_others(&mut self, at_risk: &AtRisk) -> Option<Wait> {
        self.uninstall.get_or_insert_default().waits_for = at_risk.waits_for.iter().cloned().collect();
        let names = text::some_of(&at_risk.waits_for);
        let message =
            format!("Waiting until the Plugins whose objects would go with this one are gone: {names}");
        (!names.is_empty())
            .then(|| Wait::pending(PendingReason::WaitingForDependents, message).with_requeue(Requeue::RETRY))
    }

    /// Retries for a short while if there is a `doubt`: a finding that may go away by itself.
    fn retry_unsure(&mut self, doubt: Option<&str>, target: ContactableCluster) -> Option<Wait> {
        let (now, uninstall) = (self.cx.now, self.uninstall.get_or_insert_default());
        let Some(doubt) = doubt else {
            uninstall.unsure_since = None;
            return None;
        };
        let end = later(uninstall.unsure_since.get_or_insert(stored(now)).0, UNSURE_GRACE);
        // A teardown that is short of time needs all of it for the uninstall.
        let has_time = target.until.is_none_or(|until| later(end, UNSURE_GRACE) < until);
        let message = format!("Checking the cluster again before anything is deleted: {doubt}");
        (now < end && has_time)
            .then(|| Wait::pending(PendingReason::WaitingForFlux, message).retry_until(end))
    }

    fn hold(&self) -> Wait {
        let uninstall = self.recorded();
        let message = hold_message(self.plugin, &uninstall.collateral, uninstall.verifying_since.is_some());
        let age =
            self.plugin.deleted_at().map(|deleted| self.cx.now.duration_since(deleted)).unwrap_or_default();
        Wait::failed(FailedReason::WouldDestroyData, message)
            .with_requeue(Requeue::retry_after((age / 20).min(MAX_POLL_INTERVAL)))
    }

    /// Deletes the approved custom resources, and waits for them to go. Their operator goes with the Helm release, and
    /// nothing would remove their finalizers after that.
    fn delete_custom_resources(&mut self, view: &View<'a>, at_risk: &AtRisk<'a>) -> Decision<Option<Wait>> {
        let (now, timeout) = (self.cx.now, self.timeout());
        let uninstall = self.uninstall.get_or_insert_default();
        let approved = at_risk.objects.iter().filter(|(threat, object)| {
            threat.is_custom_resource(object) && Approved(&uninstall.approved).includes(threat, object)
        });
        let to_delete: Vec<&LiveObject> = approved.map(|(_, object)| *object).collect();
        let left: Vec<&LiveObject> = to_delete.iter().chain(&at_risk.terminating).copied().collect();
        if left.is_empty() {
            if uninstall.clearing_since.take().is_some() {
                uninstall.remaining.clear();
            }
            return Ok(None);
        }
        if let (None, Some(since)) = (&uninstall.clearing_since, &mut uninstall.verifying_since) {
            // A purge's hold may have used up the timeout, and one failed read would then end this wait.
            *since = stored(now);
        }
        let end = later(uninstall.clearing_since.get_or_insert(stored(now)).0, timeout);
        let mut failure = None;
        if !to_delete.is_empty() {
            // The approval is stored first, so that the report has it whatever happens next.
            self.save(PendingReason::DeletingCollateral, "Deleting the approved custom resources")?;
            failure = delete_each(view, &to_delete)?;
        }
        if end <= now {
            return Ok(None);
        }
        let (id, reason) = (self.release_id(), "It is to go before the release does");
        let remaining = left.iter().map(|object| residue::release::present(&id, object, reason));
        let names = self.record_remaining(remaining);
        let message = format!(
            "Waiting for up to {timeout:#} until these are gone, while their operator still runs: {names}"
        );
        let message = with_failure(message, failure.as_ref().map(|cause| &*cause.message));
        Ok(Some(Wait::pending(PendingReason::DeletingCollateral, message).retry_until(end)))
    }
}

/// Deletes the objects together, and returns the first failure.
pub(super) fn delete_each(view: &View, objects: &[&LiveObject]) -> Decision<Option<RequestError>> {
    Ok(catch(Batch::all(objects.iter().map(|object| view.write(object.deletion()))))?.err())
}

/// Whether the entry may go away by itself: a read has failed, or the garbage collector is about to delete its objects.
fn is_doubtful(entry: &Collateral, at_risk: &AtRisk) -> bool {
    entry.error.is_some()
        || (!entry.objects.is_empty()
            && entry.objects.iter().all(|object| at_risk.orphans.contains(&*object.uid)))
}
