//! The Plugins of one cluster: who depends on whom.

use std::collections::BTreeSet;

use serde::Deserialize;
use unmoor_api::Dependency;

use super::plugin_status::cluster_key;
use crate::objects::Body;
use crate::prelude::*;

/// The Plugins of one cluster, including those that do not decode.
pub struct DependencyGraph<'a>(pub Vec<&'a Object>);

impl<'a> DependencyGraph<'a> {
    pub fn of(cx: &Context<'a>, plugin: &Plugin) -> Decision<Self> {
        cx.observed.list(Kind::Plugin, &Scope::Cluster(cluster_key(plugin))).map(Self)
    }

    pub fn readable(&self) -> impl Iterator<Item = &'a Plugin> + '_ {
        self.0.iter().filter_map(|object| object.as_plugin())
    }

    /// The Plugins that a dependency names.
    pub fn resolve(&self, dependency: &Dependency) -> Vec<&'a Object> {
        self.0.iter().copied().filter(|object| names(dependency, *object)).collect()
    }

    /// The Plugins that must go before this one: all that depend on it, directly or not, except
    /// those that it depends on in turn.
    pub fn dependents(&self, plugin: &Plugin) -> Vec<&'a Object> {
        let upstream = self.reach(plugin, depends_on);
        let downstream = self.reach(plugin, |from, to| depends_on(to, from));
        let is_dependent =
            |object: &&Object| downstream.contains(object.name()) && !upstream.contains(object.name());
        self.0.iter().copied().filter(is_dependent).collect()
    }

    /// Whether one of the Plugin's own dependencies names `other`.
    pub fn is_direct_dependent(plugin: &Plugin, other: &impl Meta) -> bool {
        plugin.spec.depends_on.iter().any(|dependency| names(dependency, other))
    }

    /// Those of `dependents` that name the Plugin themselves, or all if none does. A message that listed the indirect
    /// ones too would be rewritten on every Plugin of a chain each time that one of them went.
    pub fn nearest(plugin: &Plugin, dependents: &[&'a Object]) -> Vec<&'a Object> {
        let is_direct = |it: &&Object| it.as_plugin().is_none_or(|it| Self::is_direct_dependent(it, plugin));
        let direct: Vec<&Object> = dependents.iter().copied().filter(is_direct).collect();
        if direct.is_empty() { dependents.to_vec() } else { direct }
    }

    /// Whether one deleted Plugin can wait for another to go without a deadlock. Of Plugins that have begun to
    /// wait for each other at once, the first by name goes on waiting.
    pub fn may_wait_for(&self, plugin: &Plugin, other: &Plugin) -> bool {
        let has_to_wait = |from: &Object, to: &Object| depends_on(to, from);
        let waits = |from: &Object, to: &Object| {
            has_to_wait(from, to)
                || from.as_plugin().is_some_and(|from| awaited(from).iter().any(|it| it == to.name()))
        };
        let waits_for_plugin = |start: &Plugin| self.reach(start, waits).contains(plugin.name());
        if !waits_for_plugin(other) {
            return true;
        }
        let downstream = self.reach(other, waits);
        let mut in_cycle = self.readable().filter(|it| {
            (it.name() == other.name() || downstream.contains(it.name())) && waits_for_plugin(it)
        });
        awaited(plugin).iter().any(|name| name == other.name())
            && !self.reach(other, has_to_wait).contains(plugin.name())
            && !in_cycle.any(|it| it.name() < plugin.name() && !awaited(it).is_empty())
    }

    pub fn is_in_cycle(&self, plugin: &Plugin) -> bool {
        self.reach(plugin, depends_on).contains(plugin.name())
    }

    /// The Plugins that one or more edges lead to.
    fn reach(&self, start: &Plugin, edge: impl Fn(&Object, &Object) -> bool) -> BTreeSet<&'a str> {
        let mut reached = BTreeSet::new();
        let mut frontier: Vec<&Object> =
            self.0.iter().copied().filter(|o| o.name() == start.name()).collect();
        while let Some(from) = frontier.pop() {
            frontier.extend(self.0.iter().copied().filter(|to| edge(from, to) && reached.insert(to.name())));
        }
        reached
    }
}

/// The Plugins that a deleted one waits for, besides its dependents.
pub fn awaited(plugin: &Plugin) -> &[String] {
    let uninstall = plugin.status.as_ref().and_then(|status| status.uninstall.as_ref());
    uninstall.map_or(&[], |record| &record.waits_for)
}

fn names(dependency: &Dependency, plugin: &impl Meta) -> bool {
    dependency.plugin.as_deref() == Some(plugin.name())
        || dependency.preset.as_deref().is_some_and(|preset| plugin.label(keys::PRESET) == Some(preset))
}

fn depends_on(dependent: &Object, other: &Object) -> bool {
    let any = |dependencies: &[Dependency]| dependencies.iter().any(|dependency| names(dependency, other));
    match dependent.body() {
        Body::Plugin(plugin) => any(&plugin.spec.depends_on),
        Body::Undecodable(undecodable) => {
            Vec::deserialize(&undecodable.json["spec"]["dependsOn"]).is_ok_and(|salvaged| any(&salvaged))
        }
        _ => false,
    }
}
