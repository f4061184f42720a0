//! JSON in which each string may be a template. The keys are never templates and no result is parsed, so a cluster's
//! labels or annotations cannot add a key.

use std::collections::BTreeMap;

use minijinja::Value as Variable;
use unmoor_engine::json::child_pointer;

use super::variables::{self, Uses};
use crate::manifests::Document;
use crate::prelude::*;
use crate::template::{TemplateEngine, TemplateError, Typed};

const MOST_TEMPLATES: usize = 256;
/// What all the templates of one field may render together.
const MOST_BYTES: usize = 256 << 10;

pub(super) struct Templated<'e, 'a> {
    /// What messages call the whole.
    field: String,
    skeleton: &'a Value,
    /// Each with its JSON pointer into the skeleton.
    templates: Vec<(String, Typed<'e, 'a>)>,
    uses: Uses,
}

pub(super) fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

impl<'e, 'a> Templated<'e, 'a> {
    pub fn compile(engine: &'e TemplateEngine<'a>, field: &str, skeleton: &'a Value) -> Result<Self, String> {
        let mut this =
            Self { field: field.to_owned(), skeleton, templates: Vec::new(), uses: Uses::default() };
        let mut unvisited = vec![(String::new(), skeleton)];
        while let Some((pointer, value)) = unvisited.pop() {
            match value {
                Value::Object(fields) => {
                    unvisited.extend(fields.iter().map(|(key, value)| (child_pointer(&pointer, key), value)))
                }
                Value::Array(items) => unvisited.extend(
                    items.iter().enumerate().map(|(index, item)| (format!("{pointer}/{index}"), item)),
                ),
                Value::String(source) if is_template(source) => {
                    if this.templates.len() == MOST_TEMPLATES {
                        return Err(format!("{field} has more than {MOST_TEMPLATES} templates"));
                    }
                    let compiled =
                        engine.compile_typed(source).map_err(|error| this.describe(&pointer, &error))?;
                    this.uses = this.uses.or(Uses::of(&compiled));
                    this.templates.push((pointer, compiled));
                }
                _ => {}
            }
        }
        Ok(this)
    }

    fn describe(&self, pointer: &str, error: &TemplateError) -> String {
        format!("The template at {}{} {error}", self.field, text::tidy(&pointer.replace('/', "."), 200))
    }

    /// `config_maps` is the preset's field of that name.
    pub fn render(
        &self,
        cx: &Context,
        cluster: &WorkloadCluster,
        config_maps: &BTreeMap<String, String>,
    ) -> Decision<Value> {
        if self.templates.is_empty() {
            return Ok(self.skeleton.clone());
        }
        let variables = read_variables(cx, cluster, config_maps, std::slice::from_ref(self))?;
        self.substitute(&variables, &mut 0).map_err(Yield::invalid)
    }

    /// `bytes` counts what has been rendered so far.
    fn substitute(&self, variables: &Variable, bytes: &mut usize) -> Result<Value, String> {
        let mut values = self.skeleton.clone();
        for (pointer, compiled) in &self.templates {
            let value = compiled.render(variables).map_err(|error| self.describe(pointer, &error))?;
            *bytes += value.as_str().map_or_else(|| value.to_string().len(), str::len);
            if *bytes > MOST_BYTES {
                return Err(format!("{} renders more than 256 KiB", self.field));
            }
            if let Some(slot) = values.pointer_mut(pointer) {
                *slot = value;
            }
        }
        Ok(values)
    }
}

fn read_variables(
    cx: &Context,
    cluster: &WorkloadCluster,
    config_maps: &BTreeMap<String, String>,
    all: &[Templated],
) -> Decision<Variable> {
    let (uses, mut names) = (all.iter().fold(Uses::default(), |uses, it| uses.or(it.uses)), BTreeMap::new());
    for (alias, name) in config_maps.iter().filter(|_| uses.config_maps) {
        // A ConfigMap's name cannot depend on another ConfigMap.
        names.insert(
            &**alias,
            render_name(cx, cluster, &BTreeMap::new(), &format!("configMaps.{alias}"), name)?,
        );
    }
    variables::read(cx, cluster, uses, &names)
}

/// Renders the documents of one manifest, which share the limits of one field.
pub(super) fn render_documents(
    cx: &Context,
    cluster: &WorkloadCluster,
    config_maps: &BTreeMap<String, String>,
    documents: &[Document],
) -> Decision<Vec<Value>> {
    let (engine, mut compiled, mut count) = (TemplateEngine::new(Some), Vec::new(), 0);
    for Document { location, object } in documents {
        let templated =
            Templated::compile(&engine, &format!("{location}, field "), object).map_err(Yield::invalid)?;
        count += templated.templates.len();
        if count > MOST_TEMPLATES {
            return Err(Yield::invalid(format!(
                "{location}: this manifest has more than {MOST_TEMPLATES} templates"
            )));
        }
        compiled.push(templated);
    }
    let (variables, mut bytes) = (read_variables(cx, cluster, config_maps, &compiled)?, 0);
    compiled.iter().map(|it| it.substitute(&variables, &mut bytes).map_err(Yield::invalid)).collect()
}

/// Renders the name of a ConfigMap or Secret.
pub(super) fn render_name(
    cx: &Context,
    cluster: &WorkloadCluster,
    config_maps: &BTreeMap<String, String>,
    field: &str,
    name: &str,
) -> Decision<String> {
    let mut rendered = json!(name);
    if is_template(name) {
        let (engine, source) = (TemplateEngine::new(Some), json!(name));
        let templated = Templated::compile(&engine, field, &source).map_err(Yield::invalid)?;
        rendered = templated.render(cx, cluster, config_maps)?;
    }
    match rendered.as_str() {
        Some(name) if text::is_dns_subdomain(name) => Ok(name.to_owned()),
        _ => Err(Yield::invalid(format!(
            "{field} gives {}, which cannot be a name; a name has only a-z, 0-9, dashes and dots",
            text::tidy(&rendered.to_string(), 100)
        ))),
    }
}
