//! Looking for what a release has left. Only metadata is read, so no Secret's data arrives.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use unmoor_core::{Key, Kind, Read, RemoteObject, Resource, Sighting};

use crate::discovery::discover;
use crate::request::{METADATA, METADATA_LIST, Recency, Server, collection, encode, member};

const AT_ONCE: usize = 8;

pub(crate) async fn inspect(
    server: &Server,
    objects: &[RemoteObject],
    mut found: impl FnMut(RemoteObject, Read<Sighting>),
) {
    let mut resources = BTreeMap::new();
    for object in objects {
        if let RemoteObject::Object(kind, _) = object
            && !resources.contains_key(kind)
        {
            resources.insert(kind, discover(server, kind).await);
        }
    }
    let resources = &resources;
    let mut reads = stream::iter(objects.to_vec())
        .map(|object| async move {
            let read = match &object {
                RemoteObject::HelmRecord(release) => helm_record(server, release).await,
                RemoteObject::Object(kind, key) => match resources.get(kind) {
                    Some(Ok(Some(resource))) => get(server, resource, key).await,
                    Some(Ok(None)) => Read::Absent,
                    Some(Err(failure)) => {
                        Read::Unknown(format!("discovery of {kind} failed: {}", failure.discreetly()))
                    }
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

async fn get(server: &Server, resource: &Resource, key: &Key) -> Read<Sighting> {
    if resource.namespaced && key.namespace.is_empty() {
        return Read::Unknown("the inventory gives no namespace".to_owned());
    }
    match server.get(&member(resource, key), METADATA).await {
        Ok(object) => sighting(&object),
        Err(failure) if failure.is_absence_of(&key.name) => Read::Absent,
        Err(failure) => Read::Unknown(format!("get {resource}: {}", failure.discreetly())),
    }
}

async fn helm_record(server: &Server, release: &Key) -> Read<Sighting> {
    let selector = encode(&format!("owner=helm,name={}", release.name));
    let path =
        format!("{}?labelSelector={selector}", collection(&Kind::Secret.resource(), &release.namespace));
    let revision = |record: &Value| record["metadata"]["labels"]["version"].as_str()?.parse::<u64>().ok();
    let mut latest = None;
    let keep_latest = |record| latest = latest.take().into_iter().chain([record]).max_by_key(revision);
    match server.list(&path, Recency::Latest, METADATA_LIST, keep_latest).await {
        Ok(()) => latest.as_ref().map_or(Read::Absent, sighting),
        Err(failure) => Read::Unknown(format!("list secrets: {}", failure.discreetly())),
    }
}

fn sighting(object: &Value) -> Read<Sighting> {
    Sighting::deserialize(&object["metadata"])
        .map_or(Read::Unknown("the answer has no metadata".to_owned()), Read::Present)
}
