//! A teardown drives all of its cluster's Plugins itself, so one list serves them all and their writes go out together.

use unmoor_api::{Mode, flux};
use unmoor_engine::Freshness;

use super::Teardown;
use crate::fleet::ClusterPlugins;
use crate::flux::helm_release::{self, SuspendedFor};
use crate::objects::report_key;
use crate::plugin::removal::{Intent, Removal, RemovalProgress};
use crate::prelude::*;
use crate::scheme::add_finalizer;

/// Until when the teardown can sleep, if the cache shows that each Plugin's outcome is in the report, and that Flux has
/// yet to let go of some HelmReleases. One reconcile then releases all Plugins, where each event would cost live reads.
pub(super) fn end_of_wait_for_flux(cx: &Context, cluster: &WorkloadCluster) -> Decision<Option<Timestamp>> {
    // An edit may change the mode or pause the teardown, so it is acted on at once.
    let status = cluster.status.as_ref().filter(|status| status.observed_generation == cluster.generation());
    let clock = status.and_then(|status| status.teardown.as_ref());
    let Some(clock) = clock.filter(|_| cx.observed.freshness() == Freshness::Cached) else { return Ok(None) };
    let cached = ClusterPlugins::cached_list(cx, &cluster.key())?;
    let report = cx.observed.object(Kind::Report, &report_key(&cluster.key(), cluster.uid()))?;
    let outcomes =
        report.and_then(|report| report.as_report()?.status.as_ref()).map_or(&[][..], |it| &it.plugins);
    let is_all_done = cached.plugins.0.iter().all(|plugin| outcomes.iter().any(|it| it.uid == plugin.uid()))
        && cached
            .readable_releases()
            .all(|release| release.is_terminating() && helm_release::is_suspended(release));
    let held = cached.readable_releases().filter(|release| release.has_finalizer(flux::FINALIZER));
    let halfway = later(clock.since.0, cluster.spec.teardown_timeout.get() / 2);
    let end = held.filter_map(helm_release::grace_ends).min().map(|end| end.min(halfway));
    Ok(end.filter(|end| is_all_done && cx.now < *end))
}

/// Whether Flux installs the HelmRelease on the workload cluster, unless it is suspended.
fn may_install(release: &HelmRelease) -> bool {
    !release.is_terminating() && release.spec.is_remote()
}

impl<'a> Teardown<'a> {
    /// Suspends every HelmRelease that is not going to be uninstalled, or not yet. Returns whether none is left that
    /// could create an object on the workload cluster.
    pub(super) fn suspend_helm_releases(&mut self, cluster_plugins: &ClusterPlugins) -> Decision<bool> {
        // During a drain even those are suspended, because Flux would recreate what the drain deletes.
        let (paused, is_draining) = (self.deletion.paused, self.is_draining);
        for release in cluster_plugins.readable_releases() {
            let opted_in =
                cluster_plugins.plugin_of(release).is_some_and(|plugin| self.wants_uninstall(plugin));
            if !opted_in {
                self.work.add(helm_release::suspend(self.cx, release, SuspendedFor::Leaving));
            } else if paused && !release.is_terminating() {
                self.work.add(helm_release::suspend(self.cx, release, SuspendedFor::ClusterPaused));
            } else if is_draining && may_install(release) {
                self.work.add(helm_release::suspend(self.cx, release, SuspendedFor::Leaving));
            }
        }
        self.work.flush()?;
        Ok(cluster_plugins.readable_releases().filter(|it| may_install(it)).all(helm_release::is_suspended))
    }

    /// The same from the cache, for when the live list has failed. A cache is not enough to interrupt an uninstall that
    /// has begun.
    pub(super) fn suspend_cached_helm_releases(&mut self) -> Decision<bool> {
        let mut cluster_plugins = ClusterPlugins::cached_list(self.cx, &self.deletion.cluster.key())?;
        cluster_plugins.releases.retain(|release| !release.is_terminating());
        self.suspend_helm_releases(&cluster_plugins)
    }

    fn wants_uninstall(&self, plugin: &Plugin) -> bool {
        matches!(Intent::for_cluster_deletion(self.cx, &self.deletion, plugin), Intent::Uninstall(_))
    }

    pub(super) fn delete_plugins(&mut self, cluster_plugins: Option<&ClusterPlugins>) -> Decision<()> {
        let (cx, scope) = (self.cx, Scope::Cluster(self.deletion.cluster.key()));
        for object in self.work.add(cx.observed.list(Kind::Plugin, &scope)).unwrap_or_default() {
            let has_release = |plugin: &&Plugin| {
                cluster_plugins.is_some_and(|r| matches!(r.release_of(plugin), Ok(Some(_))))
            };
            let write = match object.as_plugin().filter(has_release) {
                _ if object.is_terminating() => continue,
                Some(restored) if !restored.has_finalizer(keys::FINALIZER) => {
                    add_finalizer(restored, keys::FINALIZER)
                }
                _ => Write::delete(Kind::Plugin, object.meta()),
            };
            self.work.add::<()>(cx.apply(write));
        }
        self.work.flush()
    }

    pub(super) fn remove_plugins(&mut self, cluster_plugins: &ClusterPlugins<'a>) {
        for plugin in cluster_plugins
            .plugins
            .readable()
            .filter(|p| p.is_terminating() && p.has_finalizer(keys::FINALIZER))
        {
            let decision = self.remove(cluster_plugins, plugin);
            self.work.add(decision);
        }
        for unowned in
            cluster_plugins.readable_releases().filter(|release| cluster_plugins.plugin_of(release).is_none())
        {
            let decision = self.remove_unowned(unowned);
            self.work.add(decision);
        }
    }

    fn remove(&mut self, cluster_plugins: &ClusterPlugins<'a>, plugin: &'a Plugin) -> Decision<()> {
        let cx = self.cx;
        let intent = Intent::in_teardown(cx, &self.deletion, plugin, cluster_plugins.release_of(plugin))?;
        let mut removal = Removal::new(cx, plugin);
        removal.is_in_destroy = self.deletion.mode == Mode::Destroy;
        match &removal.ending {
            Some(ending) if self.writer.record(cx, plugin, ending) => return Ok(()),
            Some(_) => {}
            None => removal.ending = self.writer.ending_of(plugin),
        }
        let is_uninstalled = |dependent: &Plugin| self.wants_uninstall(dependent);
        let can_announce = !self.deletion.namespace_is_terminating;
        // Whoever deleted the Plugin by itself waits for an Event, and may not be allowed to read the report.
        let was_deleted_alone = plugin.deleted_at() < self.deletion.cluster.deleted_at();
        let wait = match catch(
            cluster_plugins
                .release_of(plugin)
                .and_then(|release| removal.advance(release, intent, is_uninstalled)),
        )? {
            Ok(RemovalProgress::Decided(ending)) if self.writer.record(cx, plugin, &ending) => return Ok(()),
            Ok(RemovalProgress::Decided(ending)) => {
                return removal.store_ending(cluster_plugins.release_of(plugin)?, ending);
            }
            Ok(RemovalProgress::Finished) => {
                return removal.remove_finalizer(can_announce && was_deleted_alone);
            }
            Ok(RemovalProgress::Waiting(wait)) => wait,
            Err(cause) => removal.after_failure(cause),
        };
        self.waiting.push(format!("{} ({})", plugin.name(), wait.reason));
        let requeue = removal.write_status(wait, self.is_out_of_time(), can_announce)?;
        self.requeue = self.requeue.clone().or(requeue);
        Ok(())
    }

    /// A HelmRelease of ours that has no Plugin is never uninstalled: nothing says that it should be.
    fn remove_unowned(&mut self, unowned: &HelmRelease) -> Decision<()> {
        if self.deletion.paused || self.writer.record_unowned(self.cx, self.deletion.mode, unowned) {
            return Ok(());
        }
        self.waiting.push(format!("HelmRelease {}", unowned.name()));
        self.requeue = self.requeue.clone().or(helm_release::delete_without_uninstall(self.cx, unowned)?);
        Ok(())
    }
}
