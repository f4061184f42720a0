//! Reading a HelmRelease's state, and the small writes that steer Flux.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use unmoor_api::condition::{self, READY};
use unmoor_api::flux;

use crate::prelude::*;
use crate::scheme::remove_finalizer;

/// Annotation: why unmoor suspended the HelmRelease. A suspension without it is someone else's.
pub const SUSPENDED_FOR: &str = "unmoor.dev/suspended-for";
/// Annotation: when unmoor suspended a HelmRelease that was terminating already.
const INTERRUPTED_AT: &str = "unmoor.dev/interrupted-at";
/// Annotation: since when the HelmRelease's Plugin has been absent.
pub(super) const ORPHANED_AT: &str = "unmoor.dev/orphaned-at";
/// Annotation: the token with which Flux was last asked to reconcile. See [`request_reconcile`].
pub(crate) const RECONCILE_TOKEN: &str = "unmoor.dev/nudge";

/// How long Flux gets to remove its finalizer from a suspended HelmRelease.
const FLUX_GRACE: SignedDuration = SignedDuration::from_secs(5);

/// Why unmoor suspends a HelmRelease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum SuspendedFor {
    PluginSuspended,
    ClusterPaused,
    Parked,
    Conflict,
    Leaving,
}

pub fn is_suspended(release: &HelmRelease) -> bool {
    release.spec["suspend"] == true
}

pub(crate) fn is_ready(release: &HelmRelease) -> bool {
    condition::is_true(&release.status.conditions, READY)
}

/// Flux's words for the install or upgrade that it is in the middle of. It finishes that before it uninstalls.
pub fn running_action(release: &HelmRelease) -> Option<&str> {
    let ready = condition::find(&release.status.conditions, READY)?;
    (ready.status == "Unknown" && ready.message.starts_with("Running '")).then_some(&*ready.message)
}

/// Whether Flux had a chance to uninstall before unmoor suspended the HelmRelease.
pub(crate) fn was_interrupted(release: &HelmRelease) -> bool {
    release.annotation(INTERRUPTED_AT).is_some()
}

/// Returns once the HelmRelease is suspended.
pub(crate) fn suspend(cx: &Context, release: &HelmRelease, reason: SuspendedFor) -> Decision<()> {
    if is_suspended(release) {
        return Ok(());
    }
    let (reason, interrupted) = (reason.to_string(), release.is_terminating().then(|| cx.now.to_string()));
    let edits = [(SUSPENDED_FOR, Some(&*reason)), (INTERRUPTED_AT, interrupted.as_deref())];
    let edits = [annotations(release, &edits), ("/spec/suspend", json!(true))];
    cx.apply(Write::set(release, Edit::Suspend, edits))
}

/// Returns once the HelmRelease is not suspended by unmoor.
pub(crate) fn resume(cx: &Context, release: &HelmRelease) -> Decision<()> {
    if release.annotation(SUSPENDED_FOR).is_none() {
        return Ok(());
    }
    let edits = [annotations(release, &[(SUSPENDED_FOR, None)]), ("/spec/suspend", json!(false))];
    cx.apply(Write::set(release, Edit::Resume, edits))
}

/// Deletes a HelmRelease and leaves its Helm release installed: Flux does not uninstall one that is suspended.
pub(crate) fn delete_without_uninstall(cx: &Context, release: &HelmRelease) -> Decision<Requeue> {
    suspend(cx, release, SuspendedFor::Leaving)?;
    match grace_ends(release) {
        None => cx.apply(Write::delete(Kind::HelmRelease, release.meta())),
        Some(_) if !release.has_finalizer(flux::FINALIZER) => Ok(Requeue::ON_CHANGE),
        Some(end) if cx.now < end => Ok(Requeue::until(end)),
        // Flux has not acted in time. On a suspended HelmRelease it would only have removed its finalizer too.
        Some(_) => cx.apply(remove_finalizer(release, flux::FINALIZER)),
    }
}

/// When [`FLUX_GRACE`] ends, if the HelmRelease is terminating.
pub(crate) fn grace_ends(release: &HelmRelease) -> Option<Timestamp> {
    let interrupted = release.annotation(INTERRUPTED_AT).and_then(|time| time.parse().ok());
    Some(later(deleted_by(release)?.max(interrupted.unwrap_or(Timestamp::MIN)), FLUX_GRACE))
}

/// The latest that the object can have been deleted: a deletionTimestamp is rounded down to a second.
pub(crate) fn deleted_by(object: &impl Meta) -> Option<Timestamp> {
    object.deleted_at().map(|time| later(time, SignedDuration::from_secs(1)))
}

/// When a terminating HelmRelease or Plugin has usually gone, if Flux has little or nothing to uninstall.
pub(crate) fn likely_gone_by(object: &impl Meta) -> Option<Timestamp> {
    deleted_by(object).map(|time| later(time, SignedDuration::from_secs(1)))
}

/// Asks Flux to reconcile, once for each value of `token`. Asking more often would defeat its backoff.
pub(crate) fn request_reconcile(cx: &Context, release: &HelmRelease, token: &str) -> Decision<()> {
    if release.annotation(RECONCILE_TOKEN) == Some(token) {
        return Ok(());
    }
    cx.apply(request(cx, release, (RECONCILE_TOKEN, token)))
}

/// Asks Flux to reconcile and to reset its failure counts. `note` is an annotation to set in the same write.
pub(super) fn request(cx: &Context, release: &HelmRelease, note: (&str, &str)) -> Write {
    let now = cx.now.to_string();
    let edits =
        [note, (flux::REQUESTED_AT, &now), (flux::RESET_AT, &now)].map(|(key, value)| (key, Some(value)));
    Write::set(release, Edit::RequestReconcile, [annotations(release, &edits)])
}

/// Flux's message, if it handled the latest reconcile request and still did not uninstall. Conditions alone cannot
/// tell, because a failure from before the deletion looks the same.
pub fn confirmed_failure(release: &HelmRelease) -> Option<&str> {
    let requested = release.annotation(flux::REQUESTED_AT)?;
    let echoed = release.status.last_handled_reconcile_at.as_deref() == Some(requested);
    (echoed && release.has_finalizer(flux::FINALIZER))
        .then(|| uninstall_failure(release).unwrap_or("Flux's pass failed; see the log of helm-controller"))
}

/// The message of a failed uninstall, however old.
pub(crate) fn uninstall_failure(release: &HelmRelease) -> Option<&str> {
    let find = |type_| condition::find(&release.status.conditions, type_);
    let failed = |found: &&Condition| matches!(&*found.reason, "UninstallFailed" | "ConfigFactoryErr");
    // Only Ready shows a failure to set up a client. But Ready also repeats a failed remediation, which does not count.
    let ready =
        find(READY).filter(|ready| find("Remediated").is_none_or(|other| other.message != ready.message));
    ready.filter(failed).or(find("Released").filter(failed)).map(|found| &*found.message)
}

/// The newest Helm revision in the HelmRelease's history.
pub(crate) fn latest(release: &HelmRelease) -> Option<&flux::Snapshot> {
    release.status.history.iter().max_by_key(|snapshot| snapshot.version)
}

pub(crate) fn chart_version(release: &HelmRelease) -> Option<&str> {
    latest(release).map(|latest| &*latest.chart_version)
}

/// Whether skipping the chart's hooks might mend this failure. Helm may name only a hook's Job, or call it "not ready".
pub fn may_blame_a_hook(plugin: &Plugin, failure: &str) -> bool {
    let failure = failure.to_lowercase().replace("webhook", "");
    plugin.spec.uninstall.as_ref().is_none_or(|uninstall| uninstall.disable_hooks != Some(true))
        && ["hook", "job ", " not ready"].iter().any(|words| failure.contains(words))
}
