//! Held and Three-way reads: a Plugin outlives its HelmRelease, and every removal follows an answered live read.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::history::{Life, Span};
use super::request::Request;
use super::{ControllerWrite, FINALIZER, Record, cluster_of, label, time};
use crate::api::{self, condition};

fn removes_plugin_finalizer(write: &ControllerWrite) -> bool {
    write.is("patch", api::PLUGIN) && write.removed_finalizers().contains(&FINALIZER)
}

pub(super) fn outlives_its_release(record: &Record, write: &ControllerWrite) -> Result<()> {
    let (plugin, name) = (write.before, write.name());
    let created = |object: &Value| time(&object["metadata"]["creationTimestamp"]);
    // An earlier Plugin of this name may have left a HelmRelease for another Helm release.
    let is_its_own = |release: &Value| {
        label(release, "plugin") == name
            && release["metadata"]["annotations"]["unmoor.dev/placement"].is_string()
            && cluster_of(release) == cluster_of(plugin)
            && (release["spec"]["releaseName"] == plugin["status"]["releaseName"]
                || created(release) > created(plugin))
    };
    ensure!(
        !(removes_plugin_finalizer(write) && record.surely(api::RELEASE, name, write.span, is_its_own)),
        "Plugin {name} went before its HelmRelease"
    );
    let shows =
        |type_| write.is("patch", api::PLUGIN) && condition(&write.request.answer, type_)["status"] == "True";
    ensure!(
        ["Ready", "UninstallPending", "UninstallFailed"].into_iter().filter(|type_| shows(type_)).count()
            <= 1,
        "Plugin {name} shows two of Ready, UninstallPending and UninstallFailed"
    );
    Ok(())
}

pub(super) fn follows_a_live_read(record: &Record, write: &ControllerWrite) -> Result<()> {
    let request = write.request;
    let is_destructive = request.verb == "delete" || !write.removed_finalizers().is_empty();
    ensure!(
        !is_destructive
            || request.target.namespace.is_empty()
            || write.beginning.is_some_and(|read| !is_of_an_earlier_reconcile(record, write, read)),
        "the reconcile removed something without a live read"
    );
    ensure!(
        !removes_plugin_finalizer(write) || has_read_its_release(record, write),
        "no live read had confirmed that HelmRelease {} is gone",
        write.name()
    );
    Ok(())
}

fn has_read_its_release(record: &Record, write: &ControllerWrite) -> bool {
    let is_answered = |read: &&Request| {
        read.target.resource == api::RELEASE.2
            && read.subject().is_some()
            && (write.span.from..write.request.received).contains(&read.received)
            // A list answers 404 when the kind's CRD has gone.
            && matches!(read.code(), Some(200 | 404) | None)
    };
    let reads = record.management.requests.iter().filter(is_answered);
    let is_latest = |read: &Request| !read.uri.contains("resourceVersion=");
    // A list of one name returns the current revision, which reconciles share.
    let (revisions, reads): (Vec<&Request>, Vec<&Request>) =
        reads.partition(|read| read.verb == "list" && read.uri.contains("metadata.name"));
    let revisions: Vec<_> =
        revisions.into_iter().filter(|it| is_latest(it) && it.code() == Some(200)).collect();
    let own: Vec<_> = reads.into_iter().filter(|read| read.user_agent == write.request.user_agent).collect();
    let is_not_older = |read: &Request| {
        let least = read.uri.split_once("resourceVersion=").map(|(_, rest)| rest.split('&'));
        let least = least.filter(|_| read.uri.contains("resourceVersionMatch=NotOlderThan"));
        let Some(Ok(least)) = least.and_then(|mut rest| rest.next().map(str::parse::<u64>)) else {
            return false;
        };
        revisions.iter().any(|first| {
            first.received < read.received
                && least >= record.management.revision_before(api::RELEASE, first.received)
        })
    };
    // With no list after it, a revision was a barrier for the controller's own cache. No log shows that cache, but one
    // that has caught up has every HelmRelease that was there by then, so `outlives_its_release` checks the result.
    let was_a_barrier = |revision: &&Request| own.iter().all(|read| read.received < revision.received);
    revisions.iter().any(was_a_barrier)
        || own.iter().any(|read| match &*read.verb {
            "get" => read.target.name == write.name() && is_latest(read),
            "list" => is_latest(read) || is_not_older(read),
            _ => false,
        })
}

/// Whether the object was deleted after this read. A reconcile that acts on a deletion must have read it since.
fn is_of_an_earlier_reconcile(record: &Record, write: &ControllerWrite, read: &Request) -> bool {
    let (history, subject) = (&record.management, &read.target);
    let is_removal = [api::PLUGIN.2, api::CLUSTER.2].contains(&&*subject.resource)
        && (write.is("delete", api::RELEASE) || write.removed_finalizers().contains(&FINALIZER));
    let is_its_own = |deleted: Span| {
        history.requests.iter().any(|it| it.received == deleted.from && it.user_agent == read.user_agent)
    };
    let came_between = |deleted: Span| {
        read.answered().is_some_and(|answered| answered < deleted.from) && deleted.to < write.request.received
    };
    let lives = history.named([&subject.resource, &subject.namespace, &subject.name]);
    is_removal && lives.filter_map(Life::deleted).any(|deleted| came_between(deleted) && !is_its_own(deleted))
}
