//! The other Plugins on a Helm release's cluster, and the objects that they have.

use std::cell::OnceCell;

use unmoor_api::{Collateral, DeletionPolicy, ObjectRef, Target};

use super::{ObjectIndex, helm_owner, inventory};
use crate::fleet::identity::aliases;
use crate::fleet::plugin_status::{cluster_key, held_collateral};
use crate::fleet::{ClusterPlugins, DependencyGraph, title_of};
use crate::flux::placement::ReleaseId;
use crate::incidental::cascade;
use crate::prelude::*;
use crate::workload::LiveObject;

pub(crate) struct Neighbours<'a> {
    plugin: &'a Plugin,
    /// The Plugins of the same WorkloadCluster. Only these can wait for each other.
    graph: DependencyGraph<'a>,
    /// The Plugins of other Helm releases on the same cluster, unless their removal has ended.
    others: Vec<&'a Plugin>,
    /// The HelmReleases of other Helm releases on the same cluster.
    releases: Vec<&'a HelmRelease>,
    /// Which of those have an object in their inventory. A decision runs again after each request, and most runs
    /// end before they need this.
    inventories: OnceCell<ObjectIndex<&'a HelmRelease>>,
}

impl<'a> Neighbours<'a> {
    /// On a workload cluster, the Plugins of every WorkloadCluster that leads to it count. On the management cluster,
    /// all that target it do.
    pub fn of(cx: &Context<'a>, plugin: &'a Plugin, cluster_plugins: ClusterPlugins<'a>) -> Decision<Self> {
        let (plugins, releases) = match plugin.spec.target {
            Target::Workload => {
                let (mut plugins, mut releases) =
                    (cluster_plugins.plugins.0.clone(), cluster_plugins.releases);
                let aliases = aliases(cx, plugin)?;
                for alias in Batch::all(aliases.iter().map(|it| ClusterPlugins::cached_list(cx, &it.key())))?
                {
                    plugins.extend(alias.plugins.0);
                    releases.extend(alias.releases);
                }
                (plugins, releases)
            }
            Target::Management => {
                let list = |kind| cx.observed.cached_list(kind, &Scope::Management);
                let mut lists = Batch::all([Kind::Plugin, Kind::HelmRelease].map(list))?;
                let releases = lists.pop().unwrap_or_default();
                (lists.concat(), releases)
            }
        };
        let (own, mut other_releases) = (ReleaseId::of(plugin), Vec::new());
        for object in releases {
            let release: &HelmRelease = object.typed().map_err(Yield::failed)?;
            let id = ReleaseId::of_helm_release(release);
            if id != own && id.location() == own.location() {
                other_releases.push(release);
            }
        }
        let is_other = |other: &&Plugin| {
            other.spec.target == plugin.spec.target
                && ReleaseId::of(other) != own
                && other.status.as_ref().is_none_or(|status| status.ending.is_none())
        };
        let others = plugins.into_iter().filter_map(Object::as_plugin).filter(is_other).collect();
        Ok(Self {
            plugin,
            graph: cluster_plugins.plugins,
            others,
            releases: other_releases,
            inventories: OnceCell::new(),
        })
    }

    pub fn plugins(&self) -> impl Iterator<Item = &'a Plugin> + '_ {
        self.others.iter().copied()
    }

    pub fn named(&self, key: &Key) -> Option<&'a Plugin> {
        self.plugins().find(|other| (other.namespace(), other.name()) == (&key.namespace, &key.name))
    }

    /// What this Plugin's messages call another.
    pub fn title(&self, other: &Key) -> String {
        title_of(other, self.plugin)
    }

    /// The Plugins whose inventories have the object.
    pub fn listing(&self, object: &ObjectRef) -> Vec<Key> {
        let inventories = self.inventories.get_or_init(|| {
            let mut index = ObjectIndex::default();
            for &release in &self.releases {
                inventory(release).for_each(|object| index.insert(&object, release));
            }
            index
        });
        inventories.get(object).map(|release| release.key()).collect()
    }

    /// Another Helm release that applied the object last.
    pub fn other_release<'o>(&self, object: &'o LiveObject) -> Option<&'o Key> {
        object.release.as_ref().filter(|release| **release != helm_owner(self.plugin))
    }

    /// The Plugin whose Helm release applied the object, or is recorded in it.
    pub fn owner_of(&self, object: &LiveObject) -> Option<&'a Plugin> {
        self.plugins()
            .find(|other| object.release.as_ref() == Some(&helm_owner(other)) || is_record_of(object, other))
    }

    /// Whether the other Plugin is about to be uninstalled, and this one can wait for it without a deadlock.
    pub fn goes_first(&self, other: &Plugin) -> bool {
        wants_uninstall(other)
            && cluster_key(other) == cluster_key(self.plugin)
            && self.graph.may_wait_for(self.plugin, other)
    }

    /// Whether the other Plugin is about to be uninstalled, and waits for no person.
    pub fn is_about_to_go(&self, other: &Plugin) -> bool {
        // A hold over objects that it shares with this Plugin ends now that both are deleted.
        let is_shared_with_this = |entry: &Collateral| entry.source == self.title(&self.plugin.key());
        wants_uninstall(other)
            && held_collateral(other).is_none_or(|(held, _)| held.iter().all(is_shared_with_this))
            && self.graph.dependents(other).iter().all(|dependent| dependent.is_terminating())
    }
}

/// Whether the Plugin is deleted, and its owner wants its Helm release uninstalled.
pub(crate) fn wants_uninstall(plugin: &Plugin) -> bool {
    plugin.is_terminating()
        && plugin.spec.deletion_policy != DeletionPolicy::Retain
        && !plugin.is_moving()
        && !cascade::says_orphan(plugin)
}

/// Whether the object is one of the Secrets in which Helm records the Plugin's Helm release.
pub fn is_record_of(object: &LiveObject, plugin: &Plugin) -> bool {
    object.label("name").is_some_and(|name| {
        let id = ReleaseId::of(plugin);
        (name, object.namespace()) == (&id.name, &id.storage_namespace)
    })
}
