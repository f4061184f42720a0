//! Reading the files of `plan -f` with the API server's defaults and schema checks.

use std::sync::LazyLock;

use k8s_openapi::ByteString;
use unmoor_controllers::prelude::*;
use unmoor_controllers::{FILE_LIMIT, Provider, file, selector};
use unmoor_engine::json;

/// The largest file, which may be a whole repository as Kustomize builds it.
pub const FILES_LIMIT: usize = 32 * FILE_LIMIT;

/// The objects in some files that bear on which cluster gets which Plugin.
#[derive(Default)]
pub struct Files {
    pub(crate) objects: Vec<FileObject>,
    /// The ConfigMaps and Secrets, which manifests and templates may read.
    pub(crate) inputs: Vec<FileObject>,
    /// The Secrets that SOPS has encrypted, whose data is not what the cluster will have.
    pub(crate) encrypted: Vec<(String, Key)>,
    /// Why the files may do more than their plan shows.
    pub(crate) unplanned: Vec<String>,
    /// How many documents are of other kinds.
    pub ignored: usize,
}

pub(crate) struct FileObject {
    /// [`Kind::Other`] for an input.
    pub kind: Kind,
    pub key: Key,
    pub json: Value,
    /// The file and the line.
    pub location: String,
}

/// A path into a document, and what is wrong there.
type Fault = (Vec<String>, String);

impl Files {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.inputs.is_empty() && self.unplanned.is_empty() && self.ignored == 0
    }

    pub(crate) fn has(&self, kind: Kind, key: &Key) -> bool {
        self.objects.iter().any(|object| (object.kind, &object.key) == (kind, key))
    }

    /// Adds a file's objects, with `namespace` as their default. An error starts with the file and the line.
    pub fn add(&mut self, file: &str, bytes: &[u8], namespace: &str) -> Result<(), String> {
        if bytes.len() > FILES_LIMIT {
            return Err(format!("{file} is over 32 MiB; split it"));
        }
        let whole = file::decode(bytes).ok_or_else(|| format!("{file} is not UTF-8 or UTF-16 text"))?;
        for part in file::parts(&whole) {
            if part.text.len() > FILE_LIMIT {
                return Err(format!(
                    "{file}:{}: this document is over 1 MiB; make it smaller, and keep a Plugin's values within 512 KiB",
                    part.first_line
                ));
            }
            let objects = part
                .objects()
                .map_err(|error| format!("{file}: {} at line {}", error.message, error.line))?;
            let (lines, mut from): (Vec<&str>, _) = (part.text.lines().collect(), 0);
            for object in objects {
                from = line_of(&lines, from, &["kind".to_owned()]);
                let location =
                    |path: &[String]| format!("{file}:{}", part.first_line + line_of(&lines, from, path));
                self.add_object(object, namespace, location(&[])).map_err(|(path, cause)| {
                    format!("{}: {}", location(&path), [path.join("."), cause].join(" ").trim())
                })?;
            }
        }
        Ok(())
    }

    fn add_object(&mut self, mut json: Value, namespace: &str, location: String) -> Result<(), Fault> {
        let fault = |path: &str, cause: &str| {
            (path.split_terminator('.').map(str::to_owned).collect(), cause.to_owned())
        };
        let (Some(version), Some(name)) = (json["apiVersion"].as_str(), json["kind"].as_str()) else {
            return Err(fault("", "this is not a Kubernetes object: it needs apiVersion and kind"));
        };
        let group = version.split_once('/').map_or("", |(group, _)| group);
        let mut known =
            [Kind::Namespace].into_iter().chain(Kind::OURS).chain(Provider::all().map(Kind::Origin));
        let kind = match known.find(|kind| (kind.group(), kind.name()) == (group, name)) {
            None if group == Kind::Preset.group() || name == Kind::Preset.name() => {
                return Err(fault("kind", "and apiVersion are not those of any kind of unmoor"));
            }
            None if group.is_empty() && ["ConfigMap", "Secret"].contains(&name) => Kind::Other,
            None if group == "kustomize.config.k8s.io" => {
                let remedy = "pipe what Kustomize builds into unmoor plan -f -";
                self.unplanned
                    .push(format!("{location}: this {name} may change or leave out any object; {remedy}"));
                return Ok(());
            }
            None => {
                self.ignored += 1;
                return Ok(());
            }
            Some(Kind::Report) => {
                self.unplanned.push(format!("{location}: a TeardownReport is the controller's to write"));
                return Ok(());
            }
            Some(kind) if Kind::OURS.contains(&kind) && version != kind.resource().api_version() => {
                return Err(fault("apiVersion", &format!("must be {}", kind.resource().api_version())));
            }
            Some(kind) => kind,
        };
        let metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta =
            serde_path_to_error::deserialize(&json["metadata"]).map_err(|error| {
                fault(
                    format!("metadata.{}", error.path()).trim_end_matches('.'),
                    "is missing or of the wrong type; quote a value that is text",
                )
            })?;
        let namespace = if !kind.resource().namespaced {
            ""
        } else {
            metadata.namespace.as_deref().filter(|own| !own.is_empty()).unwrap_or(namespace)
        };
        let key = Key::new(namespace, metadata.name.ok_or(fault("metadata.name", "is missing"))?);
        if kind != Kind::Other && !text::is_dns_subdomain(&key.name) {
            return Err(fault(
                "metadata.name",
                "may have at most 253 characters, and only a-z, 0-9, dashes and dots",
            ));
        }
        let is_valid = |(key, value): &(&String, &String)| {
            selector::is_label_key(key) && selector::is_label_value(value)
        };
        if let Some((label, _)) =
            metadata.labels.iter().flatten().find(|label| kind != Kind::Other && !is_valid(label))
        {
            return Err(fault(
                "metadata.labels",
                &format!(
                    "has the invalid label {}; use at most 63 letters, digits, dashes, underscores and dots",
                    text::tidy(label, 100)
                ),
            ));
        }
        if kind == Kind::Other && !json["sops"].is_null() {
            self.encrypted.push((json::text(&json["kind"]).to_owned(), key));
            self.ignored += 1;
            return Ok(());
        }
        json["metadata"] = json!({
            "namespace": key.namespace, "name": key.name, "labels": metadata.labels, "annotations": metadata.annotations,
        });
        // A file may give only a cluster's labels.
        if Kind::OURS.contains(&kind) && (kind != Kind::Cluster || !json["spec"].is_null()) {
            static CRDS: LazyLock<Vec<Value>> = LazyLock::new(unmoor_api::crds);
            let crd =
                CRDS.iter().find(|crd| crd["spec"]["names"]["kind"] == kind.name()).unwrap_or(&Value::Null);
            let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
            conform(&mut json["spec"], schema, &["spec".to_owned()])?;
        }
        let same_kind = if kind == Kind::Other { &mut self.inputs } else { &mut self.objects };
        let is_same = |it: &&FileObject| (it.kind, &it.key, &it.json["kind"]) == (kind, &key, &json["kind"]);
        if let Some(earlier) = same_kind.iter().find(is_same) {
            return Err(fault(
                "",
                &format!("{} {key} is also at {}", json::text(&json["kind"]), earlier.location),
            ));
        }
        merge_string_data(&mut json);
        same_kind.push(FileObject { kind, key, json, location });
        Ok(())
    }
}

/// Moves a Secret's `stringData` into its `data`, as the API server does.
fn merge_string_data(object: &mut Value) {
    let Some(Value::Object(texts)) = object.get_mut("stringData").map(Value::take) else { return };
    let mut data = object["data"].as_object().cloned().unwrap_or_default();
    data.extend(texts.iter().map(|(key, text)| (key.clone(), json!(ByteString(json::text(text).into())))));
    object["data"] = data.into();
}

/// Checks the types and the fields, and fills in the defaults. The schema's CEL rules are left to the server.
fn conform(value: &mut Value, schema: &Value, path: &[String]) -> Result<(), Fault> {
    let fits = match schema["type"].as_str() {
        Some("object") => value.is_object(),
        Some("array") => value.is_array(),
        Some("string") => value.is_string(),
        Some("integer") => value.is_i64(),
        Some("boolean") => value.is_boolean(),
        _ => true,
    };
    if !fits {
        return Err((
            path.to_vec(),
            format!("must be of the type {}", schema["type"].as_str().unwrap_or_default()),
        ));
    }
    if schema["enum"].as_array().is_some_and(|choices| !choices.contains(value)) {
        return Err((path.to_vec(), format!("must be one of {}", schema["enum"])));
    }
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| conform(item, &schema["items"], path)),
        Value::Object(fields) if schema["x-kubernetes-preserve-unknown-fields"] != true => {
            let at = |name: &str| [path, &[name.to_owned()]].concat();
            fields.retain(|_, field| !field.is_null());
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, field) in fields.iter_mut() {
                let property = schema["properties"].get(name).or(schema.get("additionalProperties"));
                conform(field, property.ok_or_else(|| (at(name), "is not a field".to_owned()))?, &at(name))?;
            }
            let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            required
                .find(|name| !fields.contains_key(*name))
                .map_or(Ok(()), |name| Err((at(name), "is missing".to_owned())))
        }
        _ => Ok(()),
    }
}

/// Finds the keys of `path` one after another, and returns the index of the line with the last one found.
fn line_of(lines: &[&str], from: usize, path: &[String]) -> usize {
    let has = |line: &str, key: &str| {
        let line = line.split(" #").next().unwrap_or_default();
        !line.starts_with('#')
            && [":", "\":", "':"].iter().any(|end| {
                let needle = format!("{key}{end}");
                line.match_indices(&needle).any(|(at, _)| !line[..at].ends_with(char::is_alphanumeric))
            })
    };
    let find = |from: usize, key: &str| {
        lines.iter().skip(from).position(|line| has(line, key)).map(|found| from + found)
    };
    path.iter().fold(from, |from, key| find(from, key).or_else(|| find(0, key)).unwrap_or(from))
}
