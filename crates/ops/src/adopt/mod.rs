//! `unmoor adopt`: bringing a HelmRelease or a Helm release under a Plugin, without reinstalling it.

mod helm_release;
mod release;

use unmoor_api::PluginSpec;
use unmoor_controllers::flux::placement::{ReleaseId, placement};
use unmoor_controllers::prelude::*;

pub use self::helm_release::{HelmReleaseQuery, plan_helm_releases};
pub use self::release::{ReleaseQuery, plan_release};
use crate::error::fail;

/// The plan of one adoption. It has no `Debug`, because it may hold secret values.
pub struct Adoption {
    plugin: Plugin,
    source: Source,
    /// What the adoption does, in sentences.
    pub summary: Vec<String>,
    /// What the user has to take care of.
    pub warnings: Vec<String>,
}

enum Source {
    /// The HelmRelease, as the plan read it.
    HelmRelease(Object),
    /// The values for the Plugin's Secret, if the Helm release has any.
    Values(Option<String>),
}

impl Adoption {
    pub fn key(&self) -> Key {
        self.plugin.key()
    }

    /// The Plugin, as a manifest.
    pub fn manifest(&self) -> Value {
        json!(self.plugin)
    }
}

/// Carries the adoption out. After a failure it can be run again.
pub fn apply(cx: &Context, adoption: &Adoption) -> Decision<()> {
    let plugin = &adoption.plugin;
    // The Plugin is created first, since the controller deletes a labelled HelmRelease that has no Plugin.
    match &adoption.source {
        Source::HelmRelease(read) => create(cx, plugin).and_then(|()| helm_release::mark(cx, read, plugin)),
        Source::Values(values) => {
            release::store(cx, plugin, values.as_deref()).and_then(|()| create(cx, plugin))
        }
    }
}

fn create(cx: &Context, plugin: &Plugin) -> Decision<()> {
    if exists(cx, plugin)? {
        Ok(())
    } else {
        cx.apply(Write::create(Kind::Plugin, plugin.key(), json!(plugin)))
    }
}

/// Whether the Plugin exists. Fails if it exists with a spec that would change the Helm release.
fn exists(cx: &Context, wanted: &Plugin) -> Decision<bool> {
    const CONTENT: [&str; 7] =
        ["clusterName", "chart", "chartRef", "values", "valuesFrom", "postRenderers", "commonMetadata"];
    let key = wanted.key();
    let Some(found) = cx.observed.get::<Plugin>(&key)? else { return Ok(false) };
    if found.is_terminating() {
        return fail(format!("plugin {key} is being deleted; run the command again when it has gone"));
    }
    let (ours, theirs) = (json!(wanted.spec), json!(found.spec));
    let differing = CONTENT.into_iter().find(|field| ours[field] != theirs[field]);
    match differing.or((placement(found) != placement(wanted)).then_some("release name or namespaces")) {
        None => Ok(true),
        Some(what) => fail(format!(
            "plugin {key} exists, and differs from the release in its {what}. See what it should be with --export, or take it \
             away, which uninstalls nothing, and run this again: kubectl -n {} delete plugins.unmoor.dev {} --cascade=orphan",
            key.namespace, key.name
        )),
    }
}

/// The Plugin with this spec, or why the spec is invalid.
fn plugin(key: &Key, spec: &Value) -> Result<Plugin, String> {
    if key.name.len() > 63 || !text::is_dns_subdomain(&key.name) {
        return Err(format!(
            "{:?} cannot be the name of a Plugin, which has at most 63 of a-z, 0-9, dashes and dots",
            key.name
        ));
    }
    let decoded: PluginSpec = serde_path_to_error::deserialize(spec)
        .map_err(|error| format!("a Plugin cannot have its value of spec.{}", error.path()))?;
    if let Some(path) = lost(spec, &json!(decoded)) {
        return Err(format!("a Plugin has no spec{path}"));
    }
    let mut plugin = Plugin::new(&key.name, decoded);
    plugin.metadata.namespace = Some(key.namespace.clone());
    Ok(plugin)
}

/// The path of the first field that decoding has dropped.
fn lost(given: &Value, kept: &Value) -> Option<String> {
    match given {
        Value::Object(fields) => {
            fields.iter().find_map(|(name, value)| Some(format!(".{name}{}", lost(value, &kept[name])?)))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some(format!("[{index}]{}", lost(item, &kept[index])?))),
        Value::Null | Value::Bool(false) => None,
        _ => kept.is_null().then(String::new),
    }
}

fn describe(plugin: &Plugin) -> String {
    format!(
        "Plugin {} takes over release {} of cluster {}. Nothing is uninstalled. From then on, deleting the Plugin uninstalls it.",
        plugin.key(),
        ReleaseId::of(plugin),
        plugin.spec.cluster_name
    )
}
