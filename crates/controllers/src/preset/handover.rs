//! Handing a Helm release from one preset to another. The new Plugin must exist before the old one is deleted, or the
//! Helm release would be uninstalled in between.

use super::matches::selects;
use super::metadata::{base_spec, plugin_key, release_of};
use crate::flux::placement::ReleaseId;
use crate::prelude::*;

/// Why the Plugin's deletion must wait, if another preset wants its Helm release and has no Plugin for it yet.
pub(super) fn wait_message(
    cx: &Context,
    preset: &PluginPreset,
    cluster: &WorkloadCluster,
    plugin: &Plugin,
) -> Decision<Option<String>> {
    let presets_in =
        |namespace: &str| cx.observed.list(Kind::Preset, &Scope::Namespace(namespace.to_owned()));
    let presets = Batch::all([cluster.namespace(), &cx.settings.namespace].map(presets_in))?;
    let release = ReleaseId::of(plugin);
    for other in presets.concat().into_iter().filter_map(Object::as_preset) {
        let is_candidate = other.key() != preset.key() && !other.is_terminating();
        if !is_candidate || selects(cx, other, cluster)? == Some(false) {
            continue;
        }
        let (key, Ok(spec)) = (plugin_key(other, &cluster.key()), base_spec(other)) else { continue };
        let is_there = |found: &Object| found.preset() == Some(other.key()) && !found.is_terminating();
        if release_of(&key, spec) == release && !cx.observed.object(Kind::Plugin, &key)?.is_some_and(is_there)
        {
            return Ok(Some(format!(
                "PluginPreset {} is to take release {release} over, and has no Plugin for it yet; see that preset's status",
                other.key()
            )));
        }
    }
    Ok(None)
}
