//! The spec that a preset asks for on one cluster: its template, with that cluster's inputs and overrides.

use std::cell::RefCell;
use std::collections::HashMap;

use unmoor_api::{Manifest, OverriddenFields, PluginSpec};

use super::metadata::base_spec;
use super::status::cluster_name;
use super::templated::{self, Templated};
use crate::file::FILE_LIMIT;
use crate::manifests::Sources;
use crate::prelude::*;
use crate::selector;
use crate::template::TemplateEngine;
use crate::workload::values::merge;

/// Compiles a preset's template once, and renders it for each cluster.
pub(super) struct Renderer<'e, 'a> {
    preset: &'a PluginPreset,
    compiled: Result<(PluginSpec, Templated<'e, 'a>), String>,
    /// The digest of each list of manifests, by namespace and list. A fleet mostly shares one, which may be large.
    digests: RefCell<HashMap<String, String>>,
}

/// What is wrong with the preset's `templatedValues` on any cluster.
pub fn template_error(preset: &PluginPreset) -> Option<String> {
    let (engine, values) = (TemplateEngine::new(Some), json!(preset.spec.templated_values));
    Renderer::new(&engine, preset, &values).compiled.err()
}

impl<'e, 'a> Renderer<'e, 'a> {
    /// `values` is the preset's `templatedValues`.
    pub fn new(engine: &'e TemplateEngine<'a>, preset: &'a PluginPreset, values: &'a Value) -> Self {
        let compile = || Ok((base_spec(preset)?, Templated::compile(engine, "templatedValues", values)?));
        Self { preset, compiled: compile(), digests: RefCell::default() }
    }

    /// If the preset does not render for this cluster, the failure [needs an edit](RequestError::needs_an_edit).
    pub fn spec(&self, cx: &Context, cluster: &WorkloadCluster) -> Decision<PluginSpec> {
        let (base, templated) = self.compiled.as_ref().map_err(Yield::invalid)?;
        let (mut spec, config_maps) = (base.clone(), &self.preset.spec.config_maps);
        cluster.name().clone_into(&mut spec.cluster_name);
        let rendered = templated.render(cx, cluster, config_maps)?;
        let layers = rendered.as_object().into_iter().chain(self.overrides(cluster).map(|it| &it.values));
        for layer in layers.filter(|layer| !layer.is_empty()) {
            let merged = spec.values.edit(|key| layer.contains_key(key), |values| merge(values, layer));
            spec.values = merged.or(Err(Yield::invalid("The values cannot be merged")))?;
        }
        for fields in self.overrides(cluster) {
            spec.values_from.extend(fields.values_from.iter().cloned());
            if let Some((chart, version)) = spec.chart.as_mut().zip(fields.version.as_ref()) {
                chart.version = Some(version.clone());
            }
        }
        for (index, from) in spec.values_from.iter_mut().enumerate() {
            let field = format!("valuesFrom[{index}].name");
            from.name = templated::render_name(cx, cluster, config_maps, &field, &from.name)?;
        }
        let mut inline = 0;
        for (index, manifest) in spec.manifests.iter_mut().enumerate() {
            self.render_manifest(cx, cluster, index, manifest)?;
            inline += manifest.inline.as_ref().map_or(0, String::len);
            if inline > FILE_LIMIT {
                return Err(Yield::invalid(
                    "The manifests render to more than 1 MiB; split them over several presets",
                ));
            }
        }
        // Without a digest, each Plugin would apply an edit to a ConfigMap or Secret at once.
        if self.preset.spec.rollout.is_some() && spec.manifests.iter().any(|it| it.reference().is_some()) {
            spec.manifests_digest = Some(self.digest(cx, cluster.namespace(), &spec.manifests)?);
        }
        Ok(spec)
    }

    fn overrides(&self, cluster: &WorkloadCluster) -> impl Iterator<Item = &'a OverriddenFields> {
        let spec = &self.preset.spec;
        let selecting = spec.overrides.iter().filter(|it| selector::selects(&it.cluster_selector, cluster));
        // A bare name means the preset's own namespace, or anyone could name a cluster to get another's values.
        let names = [cluster_name(self.preset, &cluster.key()), cluster.key().to_string()];
        selecting.map(|it| &it.fields).chain(names.iter().find_map(|name| spec.cluster_overrides.get(name)))
    }

    /// Renders its source's name and, if it is a template, replaces it with the objects that it gives.
    fn render_manifest(
        &self,
        cx: &Context,
        cluster: &WorkloadCluster,
        index: usize,
        manifest: &mut Manifest,
    ) -> Decision<()> {
        let config_maps = &self.preset.spec.config_maps;
        for reference in manifest.config_map_ref.iter_mut().chain(&mut manifest.secret_ref) {
            let field = format!("the name in manifests[{index}]");
            reference.name = templated::render_name(cx, cluster, config_maps, &field, &reference.name)?;
        }
        if !manifest.template {
            return Ok(());
        }
        if manifest.secret_ref.is_some() {
            return Err(Yield::invalid(format!(
                "manifests[{index}] is a Secret, which cannot be a template"
            )));
        }
        let mut inline = String::new();
        let documents = Sources::of_entry(cx, cluster.namespace(), index, manifest)?.documents()?;
        for mut object in templated::render_documents(cx, cluster, config_maps, &documents)? {
            object.sort_all_objects();
            inline += &format!("---\n{}\n", crate::manifests::escaped(&object.to_string()));
        }
        *manifest = Manifest { inline: Some(inline), ..Manifest::default() };
        Ok(())
    }

    fn digest(&self, cx: &Context, namespace: &str, manifests: &[Manifest]) -> Decision<String> {
        let key = json!([namespace, manifests]).to_string();
        if let Some(digest) = self.digests.borrow().get(&key) {
            return Ok(digest.clone());
        }
        let digest = Sources::read(cx, namespace, manifests)?.digest();
        self.digests.borrow_mut().insert(key, digest.clone());
        Ok(digest)
    }
}
