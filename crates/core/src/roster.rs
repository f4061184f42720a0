//! The Plugins and HelmReleases of one cluster: who depends on whom, and who owns which release.

use std::collections::BTreeSet;

use serde::Deserialize;
use unmoor_api::flux::HelmRelease;
use unmoor_api::{Dependency, Plugin, Target, keys};

use crate::flux::render::{self, ReleaseId};
use crate::world::object::{Body, Key, Kind, Meta, Object};
use crate::world::query::Scope;
use crate::world::step::{Batch, Context, Flow, Interrupt};

pub(crate) struct Roster<'a> {
    /// Those that do not decode are here too.
    pub plugins: Vec<&'a Object>,
    /// The HelmReleases that carry unmoor's labels for this cluster.
    pub releases: Vec<&'a Object>,
}

impl<'a> Roster<'a> {
    pub fn read(cx: &Context<'a>, cluster: &Key) -> Flow<Self> {
        Self::from(|kind| cx.facts.list(kind, &Scope::Cluster(cluster.clone())))
    }

    /// Without the HelmReleases, for questions about order and succession.
    pub fn around(cx: &Context<'a>, plugin: &Plugin) -> Flow<Self> {
        let plugins = cx.facts.list(Kind::Plugin, &Scope::Cluster(crate::plugin::cluster_key(plugin)))?;
        Ok(Self { plugins, releases: Vec::new() })
    }

    /// As the watches last showed it, which justifies no removal.
    pub fn recall(cx: &Context<'a>, cluster: &Key) -> Flow<Self> {
        Self::from(|kind| cx.facts.recall(kind, &Scope::Cluster(cluster.clone())))
    }

    /// The roster for installing a Plugin. It is read afresh only if something else wants the same
    /// release. A Plugin that the watch has yet to show has had no pass, and so has no HelmRelease.
    pub fn for_install(cx: &Context<'a>, plugin: &Plugin) -> Flow<Self> {
        let cluster = crate::plugin::cluster_key(plugin);
        let roster = Self::recall(cx, &cluster)?;
        let is_contested = roster.holder(plugin).is_some() || !roster.claimants(cx, plugin)?.is_empty();
        if is_contested { Self::read(cx, &cluster) } else { Ok(roster) }
    }

    fn from(list: impl Fn(Kind) -> Flow<Vec<&'a Object>>) -> Flow<Self> {
        let mut lists = Batch::all([Kind::Plugin, Kind::Release].map(list))?.into_iter();
        Ok(Self { plugins: lists.next().unwrap_or_default(), releases: lists.next().unwrap_or_default() })
    }

    /// The HelmRelease that has the Plugin's release.
    fn holder(&self, plugin: &Plugin) -> Option<&'a HelmRelease> {
        let wanted = ReleaseId::of(plugin);
        self.readable_releases().find(|release| ReleaseId::held_by(release) == wanted)
    }

    pub fn readable_plugins(&self) -> impl Iterator<Item = &'a Plugin> + '_ {
        self.plugins.iter().filter_map(|object| object.as_plugin())
    }

    /// `None` means that the Plugin has no HelmRelease.
    pub fn release_of(&self, plugin: &Plugin) -> Flow<Option<&'a HelmRelease>> {
        let named = self.releases.iter().find(|release| release.name() == plugin.name());
        let release = named.map(|release| release.typed()).transpose().map_err(Interrupt::Stuck)?;
        Ok(release.filter(|release| render::belongs_to(release, plugin)))
    }

    /// The Plugin that a HelmRelease belongs to.
    pub fn plugin_of(&self, release: &HelmRelease) -> Option<&'a Plugin> {
        self.readable_plugins().find(|plugin| render::belongs_to(release, plugin))
    }

    pub fn readable_releases(&self) -> impl Iterator<Item = &'a HelmRelease> + '_ {
        self.releases.iter().filter_map(|object| object.typed().ok())
    }

    /// The Plugins that a dependency names.
    pub fn resolve(&self, dependency: &Dependency) -> Vec<&'a Object> {
        self.plugins.iter().copied().filter(|object| names(dependency, *object)).collect()
    }

    /// The Plugins that must go before this one: all that depend on it, directly or not, except
    /// those that it depends on in turn.
    pub fn dependents(&self, plugin: &Plugin) -> Vec<&'a Object> {
        let upstream = self.reach(plugin, depends_on);
        let downstream = self.reach(plugin, |from, to| depends_on(to, from));
        let is_dependent =
            |object: &&Object| downstream.contains(object.name()) && !upstream.contains(object.name());
        self.plugins.iter().copied().filter(is_dependent).collect()
    }

    pub fn is_in_cycle(&self, plugin: &Plugin) -> bool {
        self.reach(plugin, depends_on).contains(plugin.name())
    }

    /// The Plugins that one or more edges lead to.
    fn reach(&self, start: &Plugin, edge: impl Fn(&Object, &Object) -> bool) -> BTreeSet<&'a str> {
        let mut reached = BTreeSet::new();
        let mut frontier: Vec<&Object> =
            self.plugins.iter().copied().filter(|o| o.name() == start.name()).collect();
        while let Some(from) = frontier.pop() {
            frontier.extend(
                self.plugins.iter().copied().filter(|to| edge(from, to) && reached.insert(to.name())),
            );
        }
        reached
    }

    /// Whatever keeps a Plugin that has no HelmRelease from creating one for its release.
    pub fn rival(&self, cx: &Context<'a>, plugin: &Plugin) -> Flow<Option<String>> {
        if let Some(holder) = self.holder(plugin) {
            let kind = if self.plugin_of(holder).is_some() { Kind::Plugin } else { Kind::Release };
            return Ok(Some(format!("{} {}", kind.name(), holder.name())));
        }
        let still_claims = |other: &&Plugin| !other.is_terminating() || answers_for_release(other);
        let owner =
            self.claimants(cx, plugin)?.into_iter().filter(still_claims).min_by_key(|other| seniority(other));
        Ok(owner.filter(|owner| seniority(owner) < seniority(plugin)).map(|owner| {
            match owner.namespace() == plugin.namespace() {
                true => format!("Plugin {}", owner.name()),
                false => "a Plugin in another namespace".to_owned(),
            }
        }))
    }

    /// The Plugin that takes the release over when this one leaves. Another namespace has other owners,
    /// and is handed nothing.
    pub fn heir(&self, cx: &Context<'a>, plugin: &Plugin) -> Flow<Option<&'a Plugin>> {
        let waits = |other: &&Plugin| !other.is_terminating() && other.namespace() == plugin.namespace();
        Ok(self.claimants(cx, plugin)?.into_iter().filter(waits).min_by_key(|other| seniority(other)))
    }

    /// The other Plugins that want the same release. All namespaces share the management cluster.
    fn claimants(&self, cx: &Context<'a>, plugin: &Plugin) -> Flow<Vec<&'a Plugin>> {
        let wanted = ReleaseId::of(plugin);
        let neighbours = match plugin.spec.target {
            Target::Workload => self.plugins.clone(),
            Target::Management => cx.facts.list(Kind::Plugin, &Scope::Management)?,
        };
        let claims = |other: &&Plugin| other.uid() != plugin.uid() && ReleaseId::of(other) == wanted;
        Ok(neighbours.into_iter().filter_map(Object::as_plugin).filter(claims).collect())
    }
}

/// Whether the Plugin has had a HelmRelease, or was handed the release.
pub(crate) fn answers_for_release(plugin: &Plugin) -> bool {
    plugin.status.as_ref().is_some_and(|status| status.release_name.is_some())
}

/// Lowest first. A creation time is in whole seconds, so it alone could unseat an owner.
fn seniority(plugin: &Plugin) -> impl Ord + '_ {
    (
        !answers_for_release(plugin),
        !plugin.is_terminating(),
        plugin.created_at(),
        plugin.name(),
        plugin.namespace(),
    )
}

fn names(dependency: &Dependency, plugin: &impl Meta) -> bool {
    dependency.plugin.as_deref() == Some(plugin.name())
        || dependency.preset.as_deref().is_some_and(|preset| plugin.label(keys::PRESET) == Some(preset))
}

fn depends_on(dependent: &Object, other: &Object) -> bool {
    let any = |dependencies: &[Dependency]| dependencies.iter().any(|dependency| names(dependency, other));
    match dependent.body() {
        Body::Plugin(plugin) => any(&plugin.spec.depends_on),
        Body::Garbled(garbled) => {
            Vec::deserialize(&garbled.json["spec"]["dependsOn"]).is_ok_and(|salvaged| any(&salvaged))
        }
        _ => false,
    }
}
