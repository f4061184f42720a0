//! Reads a Plugin's plain manifests, checks them, and turns them into the values of unmoor's own chart.
//!
//! A source may be a Secret, so no message quotes its text.

use std::collections::BTreeMap;
use std::io::Write as _;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use unmoor_api::{Manifest, ObjectRef};
use unmoor_engine::{ErrorKind, GroupKind, json};

use crate::file;
use crate::prelude::*;
use crate::workload::live::kinds;

/// What a Secret can hold. Both the values and Helm's record of them must fit in one.
const SECRET_LIMIT: usize = 1 << 20;

/// The texts of some manifests, each with what messages call it.
pub struct Sources(Vec<(String, Vec<u8>)>);

/// One object of the manifests.
pub(crate) struct Document {
    /// Its source, its number there and its line.
    pub location: String,
    pub object: Value,
}

impl Document {
    fn reference(&self) -> ObjectRef {
        let Self { object, .. } = self;
        let group = json::text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
        let [namespace, name] = ["namespace", "name"].map(|field| json::text(&object["metadata"][field]));
        ObjectRef::new((group, json::text(&object["kind"])), namespace, name)
    }
}

impl Sources {
    pub fn read(cx: &Context, namespace: &str, manifests: &[Manifest]) -> Decision<Self> {
        let each = manifests.iter().enumerate().map(|(index, it)| Self::of_entry(cx, namespace, index, it));
        Ok(Self(Batch::all(each)?.into_iter().flat_map(|sources| sources.0).collect()))
    }

    /// The texts of the entry at this index of `spec.manifests`.
    pub(crate) fn of_entry(
        cx: &Context,
        namespace: &str,
        index: usize,
        manifest: &Manifest,
    ) -> Decision<Self> {
        let Some((kind, reference)) = manifest.reference() else {
            return Ok(Self(vec![(
                format!("manifests[{index}]"),
                manifest.inline.clone().unwrap_or_default().into(),
            )]));
        };
        let source = cx.observed.input(GroupKind::new("", kind), Key::new(namespace, &reference.name))?;
        let title = format!("{kind} {}", source.key());
        let mut texts = BTreeMap::new();
        // kubectl puts a file that is not UTF-8 into a ConfigMap's `binaryData`.
        for (field, is_encoded) in [("data", kind == "Secret"), ("binaryData", true)] {
            let entries = source.json()[field].as_object().into_iter().flatten();
            for (key, text) in
                entries.filter(|(key, _)| reference.key.as_ref().is_none_or(|wanted| wanted == *key))
            {
                let text = json::text(text);
                let bytes = if is_encoded { STANDARD.decode(text).unwrap_or_default() } else { text.into() };
                texts.insert(format!("{title}, key {key}"), bytes);
            }
        }
        match &reference.key {
            _ if !texts.is_empty() => Ok(Self(texts.into_iter().collect())),
            Some(key) => {
                Err(Yield::Failed(RequestError::new(ErrorKind::Missing, format!("{title} has no key {key}"))))
            }
            None => Err(empty(&title)),
        }
    }

    /// The digest that names the manifests' Secret. A golden test pins it, because another encoding would upgrade every
    /// Helm release of manifests.
    pub fn digest(&self) -> String {
        let each: Value = self.0.iter().map(|(_, bytes)| text::digest_of_bytes(bytes)).collect();
        text::digest(&each).chars().take(24).collect()
    }

    /// Every object, with lists taken apart.
    pub(crate) fn documents(&self) -> Decision<Vec<Document>> {
        let mut documents = Vec::new();
        for (title, bytes) in &self.0 {
            let whole = file::text(bytes).map_err(|fault| Yield::invalid(format!("{title} {fault}")))?;
            let before = documents.len();
            for (number, part) in file::parts(&whole).iter().enumerate() {
                let at = |line| format!("{title}, document {}, line {line}", number + 1);
                let objects = part.objects().map_err(|error| {
                    let hint = if part.text.contains("{{") {
                        "; put a value that starts with {{ in quotes"
                    } else {
                        ""
                    };
                    Yield::invalid(format!("{}: this is not valid YAML{hint}", at(error.line)))
                })?;
                documents.extend(
                    objects.into_iter().map(|object| Document { location: at(part.content_line()), object }),
                );
            }
            if documents.len() == before {
                return Err(empty(title));
            }
        }
        Ok(documents)
    }

    /// The chart's values. Each object is JSON under its own name, so that a takeover can name those that it would drop.
    pub fn values(&self) -> Decision<String> {
        let documents = self.documents()?;
        let mut by_reference = BTreeMap::new();
        for document in &documents {
            let Document { location, object } = document;
            let lacks = |field: &&str| object.pointer(field).is_none_or(|value| json::text(value).is_empty());
            if let Some(field) = ["/apiVersion", "/kind", "/metadata/name"].into_iter().find(lacks) {
                let field = field[1..].replace('/', ".");
                return Err(Yield::invalid(format!(
                    "{location}: this is not a Kubernetes object, because it has no {field}"
                )));
            }
            // Helm would delete a hook and create it again at each upgrade, with all that is in it.
            if !object["metadata"]["annotations"]["helm.sh/hook"].is_null() {
                return Err(Yield::invalid(format!(
                    "{location}: manifests cannot be Helm hooks; remove the annotation helm.sh/hook, or use a chart"
                )));
            }
            if let Some(Document { location: earlier, .. }) =
                by_reference.insert(document.reference(), document)
            {
                return Err(Yield::invalid(format!(
                    "{location}: this object is also at {earlier}; remove one of them"
                )));
            }
        }
        refuse_objects_of_own_crds(&documents)?;
        let entries = by_reference.iter().map(|(reference, document)| {
            let ObjectRef { api_group, kind, namespace, name } = reference;
            let kind = GroupKind::new(api_group, kind);
            (escaped(&format!("{kind} {}", Key::new(namespace, name))), escaped(&document.object.to_string()))
        });
        let values = json!({ "manifests": entries.collect::<Value>() }).to_string();
        refuse_if_too_large(&values).map(|()| values)
    }
}

fn empty(title: &str) -> Yield {
    Yield::invalid(format!(
        "{title} has no objects; to remove them on purpose, take that source away or delete the Plugin"
    ))
}

/// JSON in which nothing is left that Helm or a YAML parser would change. Helm deletes the words `<no value>`.
pub(crate) fn escaped(json: &str) -> String {
    let is_special = |c: char| {
        matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut text = String::with_capacity(json.len());
    for c in json.replace("<no value>", r"\u003cno value>").chars() {
        if is_special(c) { text += &format!(r"\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    text
}

/// Helm looks every kind up before it creates anything, so it cannot install a CRD together with objects of that CRD.
fn refuse_objects_of_own_crds(documents: &[Document]) -> Decision<()> {
    for Document { object: crd, .. } in documents.iter().filter(|it| it.reference().is(kinds::CRD)) {
        let kind = (json::text(&crd["spec"]["group"]), json::text(&crd["spec"]["names"]["kind"]));
        if let Some(Document { location, .. }) = documents.iter().find(|it| it.reference().is(kind)) {
            return Err(Yield::invalid(format!(
                "{location}: the CRD of this object is in the same Plugin, and Helm cannot install the two together. Move \
                 the objects of that CRD to a second Plugin, whose dependsOn names this one"
            )));
        }
    }
    Ok(())
}

fn refuse_if_too_large(values: &str) -> Decision<()> {
    let mut compressed = GzEncoder::new(Vec::new(), Compression::default());
    let compressed = compressed.write_all(values.as_bytes()).and_then(|()| compressed.finish());
    // Helm's record has the objects twice, as values and as the manifest. It is compressed and then encoded in Base64,
    // and Flux's labels add a little.
    let record = compressed.map_or(usize::MAX, |bytes| bytes.len() * 2 * 4 / 3 * 11 / 10);
    let size = values.len().max(record);
    if size <= SECRET_LIMIT {
        return Ok(());
    }
    Err(Yield::invalid(format!(
        "The manifests need {} KiB in the Secrets that Helm and Flux keep them in, which hold 1024 KiB. Split them over \
         several Plugins",
        size.div_ceil(1024)
    )))
}
