//! TeardownReports: writing one, re-reading its residue, and letting a clean one expire.

use serde_json::json;
use unmoor_api::{
    Ending, Location, PluginRecord, ResidueState, Subject, TeardownReport, TeardownReportSpec,
    TeardownReportStatus, Verdict, keys,
};

use crate::cluster::standing::Standing;
use crate::conditions::{later, stored};
use crate::contact::Approachable;
use crate::world::object::{Key, Kind, Meta, OfKind};
use crate::world::step::{Context, Flow, Rest};
use crate::world::write::Write;
use crate::{residue, text};

/// The UID in the name makes a cluster that is rebuilt under its old name a new cluster.
pub(crate) fn key_for(subject: &impl Meta) -> Key {
    let stem = format!("{}-{}", subject.namespace(), subject.name());
    Key::global(text::name(&stem, &text::hash(&json!(subject.uid()))[..8], 253))
}

pub(crate) fn create<T: OfKind>(
    cx: &Context,
    subject: &T,
    cluster_name: &str,
    cluster_identity: Option<&str>,
    status: &TeardownReportStatus,
) -> Write {
    let mut labels = json!({ keys::NAMESPACE: subject.namespace(), keys::CLUSTER: cluster_name });
    if T::KIND == Kind::Plugin {
        labels[keys::PLUGIN] = json!(subject.name());
    }
    let spec = TeardownReportSpec {
        subject: Subject {
            kind: T::KIND.name().to_owned(),
            namespace: subject.namespace().to_owned(),
            name: subject.name().to_owned(),
            uid: subject.uid().to_owned(),
        },
        cluster_name: cluster_name.to_owned(),
        cluster_identity: cluster_identity.map(str::to_owned),
        started: stored(subject.deleted_at().unwrap_or(cx.now)),
    };
    let report = json!({ "metadata": { "labels": labels }, "spec": spec, "status": status });
    Write::create(Kind::Report, key_for(subject), report)
}

/// Returns once the report has this status.
pub(crate) fn update(cx: &Context, report: &TeardownReport, status: &TeardownReportStatus) -> Flow<()> {
    if report.status.as_ref() == Some(status) {
        return Ok(());
    }
    cx.apply(Write::set(report, "update", [("/status", json!(status))]))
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

/// Closes the report. The verdict comes from what is left, and from nothing else.
pub(crate) fn judge(cx: &Context, status: &mut TeardownReportStatus) {
    let named = |state| {
        let items: Vec<String> =
            status.residue.iter().filter(|item| item.state == state).map(residue::title).collect();
        (!items.is_empty()).then(|| text::some_of(items))
    };
    let (verdict, message) = match (named(ResidueState::Present), named(ResidueState::Unknown)) {
        (Some(present), _) => (Verdict::Residue, format!("Left behind: {present}")),
        (None, Some(unknown)) => (Verdict::Unknown, format!("Could not be checked: {unknown}")),
        (None, None) => (Verdict::Clean, "Nothing is left that should not be".to_owned()),
    };
    status.verdict = verdict;
    status.message = text::tidy(&message, text::MESSAGE_LIMIT);
    status.finished.get_or_insert(stored(cx.now));
    status.clean_since =
        (verdict == Verdict::Clean).then(|| status.clean_since.take().unwrap_or(stored(cx.now)));
}

pub(crate) fn decide(cx: &Context, key: &Key) -> Flow<Rest> {
    let Some(report) = cx.facts.get::<TeardownReport>(key)? else { return Ok(Rest::IDLE) };
    let Some(mut status) = report.status.clone().filter(|_| !report.is_terminating()) else {
        return Ok(Rest::IDLE);
    };
    let cluster = Key::new(&report.spec.subject.namespace, &report.spec.cluster_name);

    if let Some(since) = status.clean_since.as_ref().filter(|_| status.verdict == Verdict::Clean) {
        let expiry = later(since.0, cx.settings.report_ttl);
        return if cx.now < expiry || is_being_written(cx, report, &cluster)? {
            Ok(cx.wake_at(expiry))
        } else {
            cx.apply(Write::delete(Kind::Report, report))
        };
    }
    if status.finished.is_none() {
        if is_being_written(cx, report, &cluster)? {
            return Ok(Rest::IDLE);
        }
        let reason = "The cluster's finalizer was removed before its teardown had ended";
        residue::extend(&mut status.residue, [residue::unlisted(&cluster.name, reason)]);
        residue::extend(&mut status.residue, residue::whole_management_side(&cluster));
    }

    let (workload, management) =
        status.residue.drain(..).partition(|item| item.location == Location::Workload);
    status.residue = residue::reread_management(cx, &cluster, management)?;
    let mut rest = if status.residue.is_empty() { Rest::IDLE } else { Rest::RETRY };
    let workload: Vec<_> = workload;
    let workload =
        match still_tracked(cx, report, &cluster)?.filter(|_| workload.iter().any(residue::can_be_read)) {
            Some(tracked) => {
                rest = Rest::RETRY;
                match tracked.confirm(cx)? {
                    Ok(permit) => residue::reread_workload(cx, &permit, workload)?,
                    Err(_) => workload,
                }
            }
            None => workload,
        };
    residue::extend(&mut status.residue, workload);
    judge(cx, &mut status);
    update(cx, report, &status)?;
    Ok(rest)
}

/// Whether the report's subject is still there, and so may still write to it.
fn is_being_written(cx: &Context, report: &TeardownReport, cluster: &Key) -> Flow<bool> {
    let subject = &report.spec.subject;
    let kind = if subject.kind == Kind::Plugin.name() { Kind::Plugin } else { Kind::Cluster };
    let found = cx.facts.object(kind, &Key::new(&cluster.namespace, &subject.name))?;
    Ok(found.is_some_and(|found| found.uid() == subject.uid && found.is_held_by(keys::FINALIZER)))
}

/// The cluster that the residue is on, if it is still registered and may be contacted.
fn still_tracked<'a>(
    cx: &Context<'a>,
    report: &TeardownReport,
    cluster: &Key,
) -> Flow<Option<Approachable<'a>>> {
    let identity = report.spec.cluster_identity.as_deref();
    Ok(match Standing::read(cx, cluster)? {
        Standing::Staying(staying)
            if identity.is_some() && staying.cluster.annotation(keys::IDENTITY) == identity =>
        {
            Some(staying)
        }
        _ => None,
    })
}
