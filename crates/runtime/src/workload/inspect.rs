//! Looking for objects on a workload cluster. Only metadata is read, so no Secret's data arrives.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use unmoor_core::{Key, Read, RemoteObject, Sighting};

use super::client::describe;
use crate::request::{JSON, METADATA, METADATA_LIST, Server, collection, encode};

const AT_ONCE: usize = 8;

#[derive(Clone)]
struct Resource {
    version: String,
    plural: String,
    namespaced: bool,
}

pub(super) async fn inspect(
    server: &Server,
    objects: &[RemoteObject],
    mut found: impl FnMut(RemoteObject, Read<Sighting>),
) {
    let mut resources = BTreeMap::new();
    for object in objects {
        if let RemoteObject::Object { group, kind, .. } = object
            && !resources.contains_key(&(group, kind))
        {
            resources.insert((group, kind), discover(server, group, kind).await);
        }
    }
    let resources = &resources;
    let mut reads = stream::iter(objects.to_vec())
        .map(|object| async move {
            let read = match &object {
                RemoteObject::HelmRecord(release) => helm_record(server, release).await,
                RemoteObject::Object { group, kind, key } => match resources.get(&(group, kind)) {
                    Some(Ok(Some(resource))) => get(server, group, resource, key).await,
                    Some(Ok(None)) => Read::Absent,
                    Some(Err(cause)) => Read::Unknown(format!("discovery of {kind} failed: {cause}")),
                    None => Read::Unknown(format!("{kind} was not discovered")),
                },
            };
            (object, read)
        })
        .buffer_unordered(AT_ONCE);
    while let Some((object, read)) = reads.next().await {
        found(object, read);
    }
}

/// `None` means that the server confirms that it serves the kind in no version.
async fn discover(server: &Server, group: &str, kind: &str) -> Result<Option<Resource>, String> {
    let list = async |path: String, field: &str| match server.get(&path, JSON).await {
        Ok(answer) => answer[field]
            .as_array()
            .cloned()
            .ok_or_else(|| "the answer is not a discovery document".to_owned()),
        Err(failure) => Err(describe(&failure)),
    };
    let versions: Vec<String> = if group.is_empty() {
        vec!["v1".to_owned()]
    } else {
        let groups = list("/apis".to_owned(), "groups").await?;
        let served =
            groups.iter().filter(|served| served["name"] == group).filter_map(|g| g["versions"].as_array());
        served.flatten().filter_map(|version| version["version"].as_str().map(str::to_owned)).collect()
    };
    for version in versions {
        let path = collection(group, &version, "", "").trim_end_matches('/').to_owned();
        for resource in list(path, "resources").await? {
            if let Some(plural) =
                resource["name"].as_str().filter(|name| resource["kind"] == kind && !name.contains('/'))
            {
                return Ok(Some(Resource {
                    version,
                    plural: plural.to_owned(),
                    namespaced: resource["namespaced"] == true,
                }));
            }
        }
    }
    Ok(None)
}

async fn get(server: &Server, group: &str, resource: &Resource, key: &Key) -> Read<Sighting> {
    let namespace = match (resource.namespaced, key.namespace.as_str()) {
        (true, "") => return Read::Unknown("the inventory gives no namespace".to_owned()),
        (true, namespace) => namespace,
        (false, _) => "",
    };
    let path = format!(
        "{}/{}",
        collection(group, &resource.version, namespace, &resource.plural),
        encode(&key.name)
    );
    match server.get(&path, METADATA).await {
        Ok(object) => sighting(&object),
        Err(failure) if failure.is_absence_of(&key.name) => Read::Absent,
        Err(failure) => Read::Unknown(format!("get {}: {}", resource.plural, describe(&failure))),
    }
}

async fn helm_record(server: &Server, release: &Key) -> Read<Sighting> {
    let selector = encode(&format!("owner=helm,name={}", release.name));
    let path = format!("{}?labelSelector={selector}", collection("", "v1", &release.namespace, "secrets"));
    let revision = |record: &Value| record["metadata"]["labels"]["version"].as_str()?.parse::<u64>().ok();
    let mut latest = None;
    let keep_latest = |record| latest = latest.take().into_iter().chain([record]).max_by_key(revision);
    match server.list(&path, METADATA_LIST, keep_latest).await {
        Ok(()) => latest.as_ref().map_or(Read::Absent, sighting),
        Err(failure) => Read::Unknown(format!("list secrets: {}", describe(&failure))),
    }
}

fn sighting(object: &Value) -> Read<Sighting> {
    Sighting::deserialize(&object["metadata"])
        .map_or(Read::Unknown("the answer has no metadata".to_owned()), Read::Present)
}
