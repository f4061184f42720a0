//! Reading policies from a file.

use serde_json::Value;
use unmoor_api::TeardownPolicy;

use crate::text;
use crate::world::object::{Kind, Meta};

/// The policies in the order of their names. Documents of other kinds, such as a policy's role, are passed over.
pub(super) fn parse(bytes: &[u8]) -> Result<Vec<TeardownPolicy>, String> {
    if bytes.len() > text::FILE_LIMIT {
        return Err("the file is over 1 MiB".to_owned());
    }
    let text = text::decode(bytes).ok_or("the file is not UTF-8 or UTF-16 text")?;
    let documents =
        text::documents(&text).map_err(|error| format!("the file is not YAML or JSON: {error}"))?;
    let objects = documents.iter().flat_map(|document| match document["items"].as_array() {
        Some(items) => items.as_slice(),
        None => std::slice::from_ref(document),
    });
    let mut policies: Vec<TeardownPolicy> = objects
        .filter(|object| object["kind"] == Kind::Policy.name())
        .map(decode)
        .collect::<Result<_, _>>()?;
    policies.sort_by(|a, b| a.name().cmp(b.name()));
    match policies.windows(2).find(|pair| pair[0].name() == pair[1].name()) {
        Some(pair) => Err(format!("two policies are named {}", pair[0].name())),
        None if policies.is_empty() => Err("the file holds no TeardownPolicy".to_owned()),
        None => Ok(policies),
    }
}

fn decode(object: &Value) -> Result<TeardownPolicy, String> {
    let name = object["metadata"]["name"].as_str().ok_or("a policy has no metadata.name")?;
    if object["apiVersion"] != Kind::Policy.resource().api_version() {
        return Err(format!(
            "policy {name}: its apiVersion must be {}",
            Kind::Policy.resource().api_version()
        ));
    }
    serde_path_to_error::deserialize(object).map_err(|error| {
        let index = error.path().iter().find_map(|segment| match segment {
            serde_path_to_error::Segment::Seq { index } => Some(*index),
            _ => None,
        });
        let step = index.and_then(|index| object["spec"]["steps"][index]["name"].as_str());
        format!("policy {name}: {}{error}", step.map(|step| format!("step {step}: ")).unwrap_or_default())
    })
}
