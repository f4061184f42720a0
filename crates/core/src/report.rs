//! TeardownReports: writing one, re-reading its residue, and letting a clean one expire.

use jiff::Timestamp;
use serde_json::json;
use unmoor_api::{
    Ending, Location, Mode, PluginRecord, Residue, ResidueState, Subject, TeardownReport, TeardownReportSpec,
    TeardownReportStatus, Verdict, keys,
};

use crate::cluster::standing::Standing;
use crate::conditions::{later, stored};
use crate::contact::Vantage;
use crate::policy::run::Run;
use crate::world::object::{Key, Kind, Meta, OfKind};
use crate::world::step::{Batch, Context, Flow, Rest};
use crate::world::write::{Notice, Write};
use crate::{origin, residue, text};

pub(crate) const CLEAN: &str = "Nothing is left that should not be";

/// The UID in the name makes a cluster that is rebuilt under its old name a new cluster.
pub(crate) fn key_for(subject: &Subject) -> Key {
    key_of(&Key::new(&subject.namespace, &subject.name), &subject.uid)
}

pub(crate) fn key_of(subject: &Key, uid: &str) -> Key {
    Key::global(text::name(
        &format!("{}-{}", subject.namespace, subject.name),
        &text::hash(&json!(uid))[..8],
        253,
    ))
}

/// The trace of the removal of the object with this UID. It is derived, so that it outlasts a change of leader.
pub fn trace_id(uid: &str) -> String {
    text::digest(&json!(["trace", uid])).chars().take(32).collect()
}

pub(crate) fn spec<T: OfKind>(
    cx: &Context,
    subject: &T,
    cluster_name: &str,
    cluster_identity: Option<&str>,
) -> TeardownReportSpec {
    TeardownReportSpec {
        subject: Subject {
            kind: T::KIND.name().to_owned(),
            namespace: subject.namespace().to_owned(),
            name: subject.name().to_owned(),
            uid: subject.uid().to_owned(),
        },
        cluster_name: cluster_name.to_owned(),
        cluster_identity: cluster_identity.map(str::to_owned),
        dismissed: None,
        trace_id: Some(trace_id(subject.uid())),
        started: stored(subject.deleted_at().unwrap_or(cx.now)),
        plan: Default::default(),
    }
}

pub(crate) fn create(spec: &TeardownReportSpec, status: &TeardownReportStatus) -> Write {
    let mut labels = json!({ keys::NAMESPACE: spec.subject.namespace, keys::CLUSTER: spec.cluster_name });
    if spec.subject.kind == Kind::Plugin.name() {
        labels[keys::PLUGIN] = json!(spec.subject.name);
    }
    let report = json!({ "metadata": { "labels": labels }, "spec": spec, "status": status });
    Write::create(Kind::Report, key_for(&spec.subject), report)
}

/// Returns once the report has this spec and status.
pub(crate) fn update(
    cx: &Context,
    report: &TeardownReport,
    spec: &TeardownReportSpec,
    status: &TeardownReportStatus,
) -> Flow<()> {
    let old = report.status.as_ref();
    if report.spec == *spec && old == Some(status) {
        return Ok(());
    }
    // The first verdict is announced on the subject. A later one has only the report to be about.
    let is_revised = old.is_some_and(|old| old.finished.is_some() && old.verdict != status.verdict);
    let notice =
        is_revised.then(|| Notice::new(status.verdict != Verdict::Clean, status.verdict, &status.message));
    cx.apply(
        Write::set(report, "update", [("/spec", json!(spec)), ("/status", json!(status))]).announcing(notice),
    )
}

pub(crate) fn add(cx: &Context, status: &mut TeardownReportStatus, plugin: &impl Meta, ending: &Ending) {
    status.plugins.push(PluginRecord {
        name: plugin.name().to_owned(),
        uid: plugin.uid().to_owned(),
        outcome: ending.outcome,
        message: ending.message.clone(),
        settled: stored(cx.now),
    });
    residue::extend(&mut status.residue, ending.residue.iter().cloned());
}

/// What the policy steps have left. If the mode is no longer Destroy, only those that had begun count.
pub(crate) fn leftovers(
    cx: &Context,
    spec: &TeardownReportSpec,
    status: &TeardownReportStatus,
    is_closed: bool,
) -> Flow<Vec<Residue>> {
    let count = if status.mode == Some(Mode::Destroy) { usize::MAX } else { status.steps.len() };
    Run::of(spec).leftovers(cx, count, &status.steps, is_closed.then_some(status))
}

/// An object that is named already, such as a HelmRelease of ours that a step also matches, is not named twice.
pub(crate) fn replace_leftovers(status: &mut TeardownReportStatus, mut left: Vec<Residue>) {
    status.residue.retain(|item| item.step.is_none());
    left.retain(|item| item.uid.is_none() || !status.residue.iter().any(|listed| listed.uid == item.uid));
    status.residue.extend(left);
}

/// Closes the report. The verdict comes from what is left, and from nothing else.
pub(crate) fn judge(now: Timestamp, status: &mut TeardownReportStatus) {
    let named = |state| {
        let items: Vec<String> =
            status.residue.iter().filter(|item| item.state == state).map(residue::title).collect();
        (!items.is_empty()).then(|| text::some_of(items))
    };
    let (verdict, message) = match (named(ResidueState::Present), named(ResidueState::Unknown)) {
        (Some(present), _) => (Verdict::Residue, format!("Left behind: {present}")),
        (None, Some(unknown)) => (Verdict::Unknown, format!("Could not be checked: {unknown}")),
        (None, None) => (Verdict::Clean, CLEAN.to_owned()),
    };
    status.verdict = verdict;
    status.message = text::tidy(&message, text::MESSAGE_LIMIT);
    status.finished.get_or_insert(stored(now));
    status.clean_since =
        (verdict == Verdict::Clean).then(|| status.clean_since.take().unwrap_or(stored(now)));
}

pub(crate) fn decide(cx: &Context, key: &Key) -> Flow<Rest> {
    let Some(report) = cx.facts.get::<TeardownReport>(key)? else { return Ok(Rest::IDLE) };
    let Some(mut status) = report.status.clone().filter(|_| !report.is_terminating()) else {
        return Ok(Rest::IDLE);
    };
    let (spec, cluster) = (&report.spec, Key::new(&report.spec.subject.namespace, &report.spec.cluster_name));

    if let Some(since) = status.clean_since.as_ref().filter(|_| status.verdict == Verdict::Clean) {
        let expiry = later(since.0, cx.settings.report_ttl);
        return if cx.now < expiry
            || report.is_protected()
            || is_being_written(cx, &spec.subject)?
            || still_dismisses(cx, spec)?
        {
            Ok(cx.wake_at(expiry))
        } else {
            cx.apply(Write::delete(Kind::Report, report))
        };
    }
    let was_closed = status.finished.is_some();
    if !was_closed {
        if is_being_written(cx, &spec.subject)? {
            return Ok(Rest::IDLE);
        }
        let reason = "The cluster's finalizer was removed before its teardown had ended";
        residue::extend(&mut status.residue, [residue::unlisted(&cluster.name, reason)]);
        residue::extend(&mut status.residue, residue::management::everything(&cluster));
    }

    let left_by_steps = leftovers(cx, spec, &status, was_closed)?;
    let (workload, management): (Vec<_>, Vec<_>) = status
        .residue
        .drain(..)
        .filter(|item| item.step.is_none())
        .partition(|item| item.location == Location::Workload);
    let (of_releases, own): (Vec<_>, Vec<_>) =
        management.into_iter().partition(|item| item.service_account.is_some());
    status.residue = residue::management::reread(cx, &cluster, own)?;
    let as_its_account = |item: Residue| {
        let account = Key::new(&cluster.namespace, item.service_account.clone().unwrap_or_default());
        residue::release::reread_one(cx, &Vantage::ServiceAccount(account), item)
    };
    status.residue.extend(Batch::all(of_releases.into_iter().map(as_its_account))?.into_iter().flatten());
    let (workload, is_tracked) = reread_workload(cx, spec, &cluster, workload)?;
    status.residue.extend(workload);
    replace_leftovers(&mut status, left_by_steps);

    judge(cx.now, &mut status);
    update(cx, report, spec, &status)?;
    let may_change =
        |item: &Residue| residue::can_be_read(item) && (is_tracked || item.location == Location::Management);
    Ok(if status.residue.iter().any(may_change) { Rest::RETRY } else { Rest::IDLE })
}

/// Whether the report is what keeps an object from being discovered again.
fn still_dismisses(cx: &Context, spec: &TeardownReportSpec) -> Flow<bool> {
    let Some(dismissed) = &spec.dismissed else { return Ok(false) };
    let Some((kind, key)) = origin::locate(&spec.subject.namespace, &dismissed.reference) else {
        return Ok(true);
    };
    Ok(cx.facts.object(kind, &key)?.is_some_and(|found| found.uid() == dismissed.uid))
}

/// Whether the report's subject is still there, and so may still write to it.
fn is_being_written(cx: &Context, subject: &Subject) -> Flow<bool> {
    let kind = if subject.kind == Kind::Plugin.name() { Kind::Plugin } else { Kind::Cluster };
    let found = cx.facts.object(kind, &Key::new(&subject.namespace, &subject.name))?;
    Ok(found.is_some_and(|found| found.uid() == subject.uid && found.is_held_by(keys::FINALIZER)))
}

/// Also says whether the cluster that the items are on is still registered, and may be contacted.
fn reread_workload(
    cx: &Context,
    spec: &TeardownReportSpec,
    cluster: &Key,
    items: Vec<Residue>,
) -> Flow<(Vec<Residue>, bool)> {
    let identity = spec.cluster_identity.as_deref().filter(|_| items.iter().any(residue::can_be_read));
    match identity.map(|_| Standing::read(cx, cluster)).transpose()? {
        Some(Standing::Staying(tracked)) if tracked.cluster.annotation(keys::IDENTITY) == identity => {
            match tracked.confirm(cx)? {
                Ok(permit) => {
                    Ok((residue::release::reread(cx, &Vantage::Workload(Box::new(permit)), items)?, true))
                }
                Err(_) => Ok((items, true)),
            }
        }
        _ => Ok((items, false)),
    }
}
