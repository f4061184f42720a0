//! A HelmRelease's `status.inventory`.

use std::collections::HashMap;

use anyhow::Result;
use kube::Client;
use serde_json::{Value, json};

use crate::api::{name_of, text};

pub fn objects(manifest: &str) -> Result<Vec<Value>> {
    // The parser takes 1,024 documents at a time, and Flux any number.
    let parts = manifest.split("\n---").map(serde_saphyr::from_multiple);
    let mut documents: Vec<Value> = parts.collect::<Result<Vec<_>, _>>()?.concat();
    documents.retain(Value::is_object);
    Ok(documents)
}

/// Gives `namespace` to each object that has none, if the cluster says that its kind needs one.
pub async fn placed(client: &Client, mut objects: Vec<Value>, namespace: &str) -> Vec<Value> {
    let mut served = HashMap::new();
    for object in objects.iter_mut().filter(|object| text(&object["metadata"]["namespace"]).is_empty()) {
        let api_version = text(&object["apiVersion"]).to_owned();
        if !served.contains_key(&api_version) {
            let list = match api_version.contains('/') {
                true => client.list_api_group_resources(&api_version).await,
                false => client.list_core_api_resources(&api_version).await,
            };
            served.insert(api_version.clone(), list.map(|list| list.resources).unwrap_or_default());
        }
        if served[&api_version].iter().any(|it| it.namespaced && object["kind"] == it.kind) {
            object["metadata"]["namespace"] = namespace.into();
        }
    }
    objects
}

pub fn entry(object: &Value) -> Value {
    let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let (namespace, name) = (text(&object["metadata"]["namespace"]), name_of(object).replace(':', "__"));
    json!({ "id": format!("{namespace}_{name}_{group}_{kind}"), "v": version })
}
