//! Which clusters a preset selects, and which Plugins it has. A failed list fails the whole read, so that it never
//! looks like a lost match.

use std::collections::BTreeMap;

use unmoor_api::Selector;

use super::metadata::plugin_key;
use crate::prelude::*;
use crate::selector;
use crate::settings::Settings;
use crate::watch::CacheView;

#[derive(Default)]
pub struct Matches<'a> {
    /// The clusters that match, with the Plugin if they have it.
    pub matched: Vec<(&'a WorkloadCluster, Option<&'a Object>)>,
    /// The clusters that have the Plugin and are known not to match.
    pub lost: Vec<(&'a WorkloadCluster, &'a Object)>,
    /// The Plugins whose cluster does not exist.
    pub stranded: Vec<&'a Object>,
    /// Every Plugin of the preset, also on clusters that are deleted or do not decode.
    pub plugins: Vec<&'a Object>,
}

impl<'a> Matches<'a> {
    pub fn read(cx: &Context<'a>, preset: &PluginPreset) -> Decision<Self> {
        let plugins = plugins_of(cx.settings, &preset.key());
        let mut lists = vec![
            cx.observed.list(Kind::Cluster, &Scope::of(plugins.namespace())),
            cx.observed.list(Kind::Plugin, &plugins),
        ];
        if namespace_selector(cx, preset).is_some() {
            lists.push(cx.observed.list(Kind::Namespace, &Scope::Everywhere));
        }
        let mut lists = Batch::all(lists)?.into_iter();
        let (clusters, plugins) = (lists.next().unwrap_or_default(), lists.next().unwrap_or_default());

        // A copy of a Plugin under another name has the preset's labels too, but does not belong to the preset.
        let own = |plugin: &'a Object| {
            Some((plugin.cluster().filter(|cluster| plugin_key(preset, cluster) == plugin.key())?, plugin))
        };
        let mut plugins: BTreeMap<Key, &Object> = plugins.into_iter().filter_map(own).collect();
        let mut matches = Self { plugins: plugins.values().copied().collect(), ..Self::default() };
        for object in clusters {
            let plugin = plugins.remove(&object.key());
            let Some(cluster) = object.as_cluster().filter(|it| !it.is_terminating()) else { continue };
            match selects(cx, preset, cluster)? {
                Some(true) => matches.matched.push((cluster, plugin)),
                Some(false) => matches.lost.extend(plugin.map(|plugin| (cluster, plugin))),
                None => {}
            }
        }
        matches.stranded = plugins.into_values().collect();
        Ok(matches)
    }
}

/// Where to list a preset's Plugins. For a preset in the controller's namespace that is every namespace, because it may
/// have had a namespaceSelector until just now.
pub fn plugins_of(settings: &Settings, preset: &Key) -> Scope {
    let namespace = if preset.namespace == settings.namespace { "" } else { &preset.namespace };
    Scope::Preset(preset.clone(), namespace.to_owned())
}

/// How many Plugins a reconcile of the preset has in memory, going by the cache: those that it has, or will have.
pub fn size(settings: &Settings, preset: &PluginPreset, cache: &impl CacheView) -> usize {
    let plugins = plugins_of(settings, &preset.key());
    let reaches = |namespace: &str| {
        let found = || cache.get(Kind::Namespace, &Key::global(namespace));
        let wanted = preset.spec.namespace_selector.as_ref();
        namespace == preset.namespace()
            || wanted.is_some_and(|it| found().is_some_and(|ns| selector::selects(it, &ns)))
    };
    let keys = cache.keys(Kind::Cluster, &Scope::of(plugins.namespace()));
    let clusters =
        keys.iter().filter(|key| reaches(&key.namespace)).filter_map(|key| cache.get(Kind::Cluster, key));
    let matched =
        clusters.filter(|cluster| selector::selects(&preset.spec.cluster_selector, cluster)).count();
    matched.max(cache.keys(Kind::Plugin, &plugins).len())
}

pub(super) fn in_controller_namespace(cx: &Context, preset: &PluginPreset) -> bool {
    preset.namespace() == cx.settings.namespace
}

fn namespace_selector<'p>(cx: &Context, preset: &'p PluginPreset) -> Option<&'p Selector> {
    preset.spec.namespace_selector.as_ref().filter(|_| in_controller_namespace(cx, preset))
}

/// Whether the preset selects the cluster. `None` if that depends on a Namespace that does not exist.
pub(super) fn selects(
    cx: &Context,
    preset: &PluginPreset,
    cluster: &WorkloadCluster,
) -> Decision<Option<bool>> {
    let has_labels = selector::selects(&preset.spec.cluster_selector, cluster);
    if !has_labels || cluster.namespace() == preset.namespace() {
        return Ok(Some(has_labels));
    }
    let Some(wanted) = namespace_selector(cx, preset) else { return Ok(Some(false)) };
    let namespace = cx.observed.object(Kind::Namespace, &Key::global(cluster.namespace()))?;
    Ok(namespace.map(|namespace| selector::selects(wanted, namespace)))
}
