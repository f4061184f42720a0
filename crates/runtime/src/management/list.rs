//! Lists of the management cluster.

use std::time::Duration;

use unmoor_api::keys;
use unmoor_core::{Freshness, Kind, Object, Scope};

use super::Management;
use crate::request::{FROM_CACHE, Failure, JSON, METADATA_LIST, Server, collection, encode};

/// With more objects than this outside a list's scope, reading them all costs more than one more request.
const CROWD: usize = 50;

/// How long the server's cache has to catch up: about what the plain list would take. On an old etcd the cache
/// of a quiet kind may not catch up at all, and then a list takes twice as long as it had to.
fn patience(others: usize) -> Duration {
    const MOST_OTHERS: usize = 5000;
    Duration::from_millis(250 + others.min(MOST_OTHERS) as u64 / 2)
}

fn selector(kind: Kind, scope: &Scope) -> String {
    let (by, selector) = match (scope, kind) {
        (Scope::Namespace(_) | Scope::Everywhere | Scope::Using(..), _) => ("label", String::new()),
        (Scope::Preset(preset, _), _) => (
            "label",
            format!("{}={},{}={}", keys::PRESET, preset.name, keys::PRESET_NAMESPACE, preset.namespace),
        ),
        (Scope::Referring(_, origin), _) => ("field", format!("spec.clusterRef.name={}", origin.name)),
        (Scope::Management, _) => ("field", "spec.target=Management".to_owned()),
        (Scope::Cluster(cluster), Kind::Plugin) => ("field", format!("spec.clusterName={}", cluster.name)),
        (Scope::Cluster(cluster), _) => ("label", format!("{}={}", keys::CLUSTER, cluster.name)),
    };
    format!("{by}Selector={}", encode(&selector))
}

impl Management {
    pub(super) async fn list(
        &self,
        kind: Kind,
        scope: &Scope,
        freshness: Freshness,
    ) -> Result<Vec<Object>, String> {
        let version = match freshness {
            Freshness::Cached => FROM_CACHE,
            Freshness::Live if let Some(items) = self.list_in_a_crowd(kind, scope).await => return Ok(items),
            Freshness::Live => "",
        };
        match list(&self.server, kind, scope, version).await {
            Ok(items) => Ok(items),
            Err(failure) if self.is_unserved(kind, &failure).await => Ok(Vec::new()),
            Err(failure) => Err(failure.to_string()),
        }
    }

    /// A live list that does not make the server read a whole namespace from etcd, as one on an older etcd does.
    /// That would be quadratic for a fleet. So this learns etcd's current revision from a live list of one
    /// name, and then has the server's cache answer once it has come as far.
    async fn list_in_a_crowd(&self, kind: Kind, scope: &Scope) -> Option<Vec<Object>> {
        let cache = self.cache.as_ref().filter(|_| !matches!(scope, Scope::Using(..)))?;
        let others = Some(cache.count_others(kind, scope)).filter(|others| *others > CROWD)?;
        // Only within a namespace is a name one key of etcd's. The revision is the same in all.
        let namespace = if scope.namespace().is_empty() { "default" } else { scope.namespace() };
        let objects = collection(&kind.resource(), namespace);
        let now = self
            .server
            .get(&format!("{objects}?fieldSelector=metadata.name%3D-"), METADATA_LIST)
            .await
            .ok()?;
        let revision = now["metadata"]["resourceVersion"].as_str().filter(|it| !["", "0"].contains(it))?;
        let version = format!("&resourceVersionMatch=NotOlderThan&resourceVersion={}", encode(revision));
        list(&self.hurried(patience(others)).server, kind, scope, &version).await.ok()
    }
}

async fn list(server: &Server, kind: Kind, scope: &Scope, version: &str) -> Result<Vec<Object>, Failure> {
    let path = format!("{}?{}", collection(&kind.resource(), scope.namespace()), selector(kind, scope));
    let mut items = Vec::new();
    let keep = |json| {
        let object = Object::decode(kind, json);
        // No selector finds a source's users, and its namespace may hold a fleet.
        if items.len() < scope.limit() && (!matches!(scope, Scope::Using(..)) || scope.covers(&object)) {
            items.push(object);
        }
    };
    server.list(&path, version, JSON, keep).await?;
    Ok(items)
}
