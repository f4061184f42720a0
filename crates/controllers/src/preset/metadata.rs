//! The names and metadata of a preset's Plugins. Names are stored in users' clusters, so golden tests pin them.

use unmoor_api::{PluginSpec, Target};

use crate::flux::placement::{ReleaseId, release_name_after};
use crate::prelude::*;
use crate::propagation::{LastPropagated, Propagated};

const NAME_LIMIT: usize = 63;
/// The fields that say how a Plugin is suspended and removed. A person may override them on one Plugin. An edit to them
/// in the preset skips the rollout, because a `Retain` must be in force before the deletion that follows it.
const OVERRIDABLE_FIELDS: [&str; 5] =
    ["suspend", "deletionPolicy", "onCollateral", "onClusterDestroy", "uninstall"];

/// Annotation: the UID of the WorkloadCluster that the Plugin was last seen to match.
const MATCHED: &str = "unmoor.dev/matched";
/// Annotation: the Plugin is older than that WorkloadCluster, as after a move or a restore. Its Helm release may be
/// running, whatever its status says.
pub(super) const PREDATES_CLUSTER: &str = "unmoor.dev/adopted";

/// Whether the Plugin has matched this WorkloadCluster, and not just an earlier one of the same name.
pub(super) fn has_matched(plugin: &Plugin, cluster: &WorkloadCluster) -> bool {
    plugin.annotation(MATCHED) == Some(cluster.uid())
}

/// Returns once the Plugin says that the cluster has matched.
pub(super) fn record_match(cx: &Context, plugin: &Plugin, cluster: &WorkloadCluster) -> Decision<()> {
    if has_matched(plugin, cluster) {
        return Ok(());
    }
    let edit = annotations(plugin, &[(MATCHED, Some(cluster.uid())), (PREDATES_CLUSTER, Some("true"))]);
    cx.apply(Write::set(plugin, Edit::RecordMatch, [edit]))
}

pub(super) fn plugin_key(preset: &PluginPreset, cluster: &Key) -> Key {
    let mut name = format!("{}-{}", preset.name(), cluster.name);
    if name.len() > NAME_LIMIT {
        name = text::name(&name, &text::hash(&json!([preset.name(), cluster.name])), NAME_LIMIT);
    }
    Key::new(&cluster.namespace, name)
}

/// The Helm release that a Plugin with this key and spec would have.
pub(super) fn release_of(key: &Key, spec: PluginSpec) -> ReleaseId {
    let mut plugin = Plugin::new(&key.name, spec);
    plugin.metadata.namespace = Some(key.namespace.clone());
    ReleaseId::of(&plugin)
}

/// The template as a spec, before anything that depends on the cluster.
pub(super) fn base_spec(preset: &PluginPreset) -> Result<PluginSpec, String> {
    let mut spec = json!(preset.spec.template.spec);
    spec["clusterName"] = json!("");
    let mut spec = decode(&spec)?;
    if spec.target == Target::Workload {
        spec.release_name.get_or_insert_with(|| release_name_after(preset.name()));
    }
    Ok(spec)
}

fn decode(spec: &Value) -> Result<PluginSpec, String> {
    let remedy = "correct that field, or upgrade unmoor to match its CRDs";
    serde_path_to_error::deserialize(spec)
        .map_err(|error| format!("template.spec.{} cannot be decoded: {remedy}", error.path()))
}

/// The labels, annotations and overridable fields that a preset gives all of its Plugins at once, even if the rest of
/// its template does not render.
pub(super) struct PresetDefaults(Propagated);

impl PresetDefaults {
    pub fn of(preset: &PluginPreset) -> Self {
        let template = &preset.spec.template;
        let mut labels = template.metadata.labels.clone();
        labels.insert(keys::PRESET.to_owned(), preset.name().to_owned());
        labels.insert(keys::PRESET_NAMESPACE.to_owned(), preset.namespace().to_owned());
        let mut propagated = Propagated::new(labels, template.metadata.annotations.clone());
        propagated.overridable = template.spec.clone();
        propagated.overridable.retain(|field, _| OVERRIDABLE_FIELDS.contains(&field.as_str()));
        Self(propagated)
    }

    pub fn create(&self, key: Key, cluster: &WorkloadCluster, spec: &PluginSpec) -> Write {
        let mut metadata = self.0.metadata();
        metadata["annotations"][MATCHED] = json!(cluster.uid());
        Write::create(Kind::Plugin, key, json!({ "metadata": metadata, "spec": spec }))
    }

    /// Returns once the Plugin has these defaults.
    pub fn propagate(&self, cx: &Context, plugin: &Plugin) -> Decision<()> {
        let mut edits = self.0.metadata_edits(plugin);
        if edits.is_empty() {
            return Ok(());
        }
        if LastPropagated::of(plugin).overridable != self.0.overridable {
            let spec = decode(&self.0.spec_after(plugin, &plugin.spec)).map_err(Yield::failed)?;
            edits.push(("/spec", json!(spec)));
        }
        cx.apply(Write::set(plugin, Edit::Propagate, edits))
    }
}

/// `spec` with the Plugin's own [`OVERRIDABLE_FIELDS`].
pub(super) fn with_overridable_fields_of(plugin: &Plugin, mut spec: PluginSpec) -> PluginSpec {
    spec.suspend = plugin.spec.suspend;
    spec.deletion_policy = plugin.spec.deletion_policy;
    spec.on_cluster_destroy = plugin.spec.on_cluster_destroy;
    spec.on_collateral = plugin.spec.on_collateral;
    spec.uninstall.clone_from(&plugin.spec.uninstall);
    spec
}
