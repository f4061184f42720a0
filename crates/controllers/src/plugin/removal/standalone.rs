//! Drives the removal of a Plugin whose cluster is not in a teardown.

use unmoor_api::{DeletionPolicy, TeardownReportStatus};
use unmoor_engine::Effect;

use super::intent::RetainReason;
use super::{Intent, Removal, RemovalProgress};
use crate::contents::wants_uninstall;
use crate::fleet::identity::identity_of;
use crate::fleet::ownership::helm_release_of;
use crate::fleet::plugin_status::cluster_key;
use crate::fleet::{ClusterPhase, ClusterPlugins};
use crate::incidental::crd_removal::{cached_crd_is_leaving, unmoor_is_leaving};
use crate::incidental::namespace::namespace_is_terminating;
use crate::prelude::*;
use crate::report;

/// Sends the reads that a removal begins with together, because a busy API server is slow to answer each.
pub(in crate::plugin) fn read_ahead(cx: &Context, plugin: &Plugin) -> Decision<()> {
    let mut batch = Batch::default();
    batch.add(cx.observed.object(Kind::Cluster, &cluster_key(plugin)));
    batch.add(namespace_is_terminating(cx, plugin.namespace()));
    batch.add(helm_release_of(cx, plugin));
    let has_begun = plugin.status.as_ref().is_some_and(|it| it.uninstall.is_some() || it.ending.is_some());
    if !has_begun && plugin.spec.deletion_policy != DeletionPolicy::Retain {
        batch.add(unmoor_is_leaving(cx, Kind::Plugin));
        batch.add(ClusterPlugins::read(cx, &cluster_key(plugin)));
    }
    batch.flush_reads()
}

pub(in crate::plugin) fn reconcile<'a>(
    cx: &Context<'a>,
    plugin: &'a Plugin,
    phase: Result<ClusterPhase<'a>, RequestError>,
) -> Decision<Requeue> {
    let decision = remove(cx, plugin, phase);
    // Not even the status of a removal is written from the cache, because it records what the verdict rests on.
    if let Err(Yield::Effect(Effect::Write(_))) = decision {
        cx.observed.require_live()?;
    }
    decision
}

fn remove<'a>(
    cx: &Context<'a>,
    plugin: &'a Plugin,
    phase: Result<ClusterPhase<'a>, RequestError>,
) -> Decision<Requeue> {
    let key = cluster_key(plugin);
    // A terminating namespace refuses new Events.
    let with_event = catch(namespace_is_terminating(cx, &key.namespace))? != Ok(true);
    let attempt = || {
        let (phase, release) = (phase.map_err(Yield::failed)?, helm_release_of(cx, plugin)?);
        let advance = |intent| {
            let mut removal = Removal::new(cx, plugin);
            // A move, an orphaning deletion and the removal of unmoor wait for no uninstall.
            let may_wait = matches!(intent, Intent::Retain(RetainReason::DeletionPolicy));
            match removal.advance(release, intent, |dependent| may_wait && wants_uninstall(dependent))? {
                RemovalProgress::Waiting(wait) => removal.write_status(wait, false, with_event),
                RemovalProgress::Decided(ending) => removal.store_ending(release, ending),
                RemovalProgress::Finished => {
                    write_report(cx, plugin, phase)?;
                    removal.remove_finalizer(with_event)
                }
            }
        };
        let as_usual = || Intent::standalone(cx, phase, plugin, release).and_then(advance);
        if release.is_none()
            && can_skip_crd_check(plugin, phase)
            && let Ok(requeue) = catch(as_usual())?
        {
            return Ok(requeue);
        }
        // Deleting unmoor's CRDs deletes every Plugin, which must uninstall nothing.
        if !plugin.is_moving() && unmoor_is_leaving(cx, Kind::Plugin)? {
            return advance(Intent::Retain(RetainReason::CrdRemoval));
        }
        as_usual()
    };
    catch(attempt())?.or_else(|cause| {
        let removal = Removal::new(cx, plugin);
        removal.write_status(removal.after_failure(cause), true, with_event)
    })
}

/// Whether a Plugin whose HelmRelease is gone has at most its first verification left. That saves reading its
/// CRD, which is read as soon as the verification fails, has to be repeated, or would purge something.
fn can_skip_crd_check(plugin: &Plugin, phase: ClusterPhase) -> bool {
    let Some(status) = &plugin.status else { return false };
    let is_unchecked = status.uninstall.as_ref().is_some_and(|uninstall| uninstall.verifying_since.is_none());
    let purges = plugin.spec.deletion_policy == DeletionPolicy::Purge;
    status.ending.is_some() || (is_unchecked && !purges && matches!(phase, ClusterPhase::Active(_)))
}

/// Creates the Plugin's TeardownReport, unless that exists or its CRD is being deleted.
fn write_report(cx: &Context, plugin: &Plugin, phase: ClusterPhase) -> Decision<()> {
    let ending = plugin.status.as_ref().and_then(|status| status.ending.as_ref());
    // An ending with no `details.release` came from the cluster's report, so it needs no report of its own.
    let Some(ending) = ending.filter(|it| it.details.release.is_some() || !it.residue.is_empty()) else {
        return Ok(());
    };
    let identity = identity_of(plugin).or_else(|| phase.cluster()?.annotation(keys::IDENTITY));
    let spec = report::spec(cx, plugin, &plugin.spec.cluster_name, identity);
    // If the cache lags, the creation fails, and the report is read live.
    let stored =
        cx.observed.cached_object(Kind::Report, &report::key_for(&spec.subject)).map(|found| found.is_some());
    if Batch::all([cached_crd_is_leaving(cx, Kind::Report), stored])?.contains(&true) {
        return Ok(());
    }
    let mut status = TeardownReportStatus::default();
    report::add_plugin(cx, &mut status, plugin, ending);
    report::set_verdict(cx.now, &mut status);
    cx.apply(report::create(&spec, &status))
}
