//! Lists of the management cluster.

use std::time::Duration;

use kube::api::{ListParams, VersionMatch};
use unmoor_api::keys;
use unmoor_controllers::{Kind, Object, Scope};
use unmoor_engine::{Key, RequestError, Resource};

use super::Management;
use super::list_item;
use crate::cache::Cache;
use crate::client::{ApiError, Detail, Server};

/// What may answer a list.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// The API server's own cache, which may lag.
    ServersCache,
    /// The API server, with its latest state.
    Server,
    /// The same, or the controller's cache once it has caught up with that state.
    ServerOrBarrier,
}

/// With more objects than this outside a list's scope, reading them all costs more than one more request.
const LARGE_NAMESPACE: usize = 50;

/// How long the server's cache has to catch up: about what the plain list would take. On an old etcd the cache
/// of a quiet kind may not catch up at all, and then a list takes twice as long as it had to.
fn timeout(others: usize) -> Duration {
    const MOST_OTHERS: usize = 5000;
    Duration::from_millis(250 + others.min(MOST_OTHERS) as u64 / 2)
}

/// `None` means that no selector narrows the list, so its items are filtered here.
fn selector(kind: Kind, scope: &Scope) -> Option<ListParams> {
    let labels = |selector: &str| Some(ListParams::default().labels(selector));
    let fields = |selector: &str| Some(ListParams::default().fields(selector));
    match (scope, kind) {
        (Scope::Preset(Key { namespace, name }, _), _) => {
            labels(&format!("{}={name},{}={namespace}", keys::PRESET, keys::PRESET_NAMESPACE))
        }
        (Scope::Referring(_, origin), Kind::Machine) => {
            labels(&format!("{}={}", keys::CLUSTER_API_NAME, origin.name))
        }
        (Scope::Referring(_, origin), _) => fields(&format!("spec.clusterRef.name={}", origin.name)),
        (Scope::Management, Kind::HelmRelease) => None,
        (Scope::Management, _) => fields("spec.target=Management"),
        (Scope::Cluster(cluster), Kind::Plugin) => fields(&format!("spec.clusterName={}", cluster.name)),
        (Scope::Cluster(cluster), _) => labels(&format!("{}={}", keys::CLUSTER, cluster.name)),
        (Scope::Namespace(_) | Scope::Everywhere, _) => None,
        (Scope::Using(..) | Scope::Identity(_) | Scope::Unmanaged(_), _) => None,
    }
}

impl Management {
    pub(super) async fn list(
        &self,
        kind: Kind,
        scope: &Scope,
        source: Source,
    ) -> Result<Vec<Object>, RequestError> {
        let Some(resource) = self.resource(kind).await.map_err(RequestError::from)? else {
            return Ok(Vec::new());
        };
        let not_older_than = match source {
            Source::ServersCache => Some("0"),
            _ if let Some(items) = self.list_in_large_namespace(kind, &resource, scope, source).await => {
                return Ok(items);
            }
            _ => None,
        };
        match list(&self.server, kind, &resource, scope, not_older_than, self.trusted_cache(kind, source))
            .await
        {
            Ok(items) => Ok(items),
            Err(failure) if self.is_unserved(kind, &failure).await => Ok(Vec::new()),
            Err(failure) => Err(failure.into()),
        }
    }

    /// A live list that does not make the server go through a whole namespace, which is quadratic for a fleet. This
    /// learns the server's current revision, and then has a cache answer that has reached it: the controller's if it
    /// gets there soon, and otherwise the server's.
    async fn list_in_large_namespace(
        &self,
        kind: Kind,
        resource: &Resource,
        scope: &Scope,
        source: Source,
    ) -> Option<Vec<Object>> {
        let cache = self.cache.as_ref().filter(|_| selector(kind, scope).is_some())?;
        let others = Some(cache.count_others(kind, scope)).filter(|others| *others > LARGE_NAMESPACE)?;
        let position = cache.barriers.position(kind);
        let revision = self.current_revision(kind, resource, scope.namespace()).await?;
        match position {
            // A server that is behind the watch has been restored from a backup, so the cache is filled again.
            Some(position) if revision < position => {
                cache.barriers.reset(kind);
                cache.unsynced.relist_signal(kind).notify_one();
            }
            Some(_)
                if source == Source::ServerOrBarrier
                    && passes_barrier(cache, kind, scope, revision).await =>
            {
                return Some(cache.list(kind, scope));
            }
            _ => {}
        }
        let server = self.server.with_timeout(timeout(others));
        list(&server, kind, resource, scope, Some(&revision.to_string()), self.trusted_cache(kind, source))
            .await
            .ok()
    }

    /// After a restore of etcd, one resourceVersion may name two states. So the cache saves no decoding after a conflict,
    /// nor after its watch has failed.
    fn trusted_cache(&self, kind: Kind, source: Source) -> Option<&Cache> {
        self.cache
            .as_deref()
            .filter(|cache| source != Source::Server && cache.barriers.position(kind).is_some())
    }

    /// A live list of one name costs the server one key of etcd's, and its answer has the revision.
    async fn current_revision(&self, kind: Kind, resource: &Resource, namespace: &str) -> Option<u64> {
        // Only within a namespace is a name one key. The revision is the same in all.
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        let request = async {
            let one_name = ListParams::default().fields("metadata.name=-");
            let version = self.server.list(resource, namespace, one_name, Detail::Metadata, drop).await?;
            version.as_str().and_then(|it| it.parse().ok()).filter(|it| *it > 0).ok_or(ApiError::Undecodable)
        };
        self.revisions.read((kind, namespace.to_owned()), request).await.ok()
    }
}

/// Whether the cache has all that the scope had at this revision. A shard's cache has only its own namespaces whole.
async fn passes_barrier(cache: &Cache, kind: Kind, scope: &Scope, revision: u64) -> bool {
    matches!(scope, Scope::Cluster(_))
        && cache.barriers.reaches(kind, revision).await
        && !cache.unsynced.contains(scope.namespace())
}

/// With `not_older_than` the server's own cache answers, once it has reached that resourceVersion.
async fn list(
    server: &Server,
    kind: Kind,
    resource: &Resource,
    scope: &Scope,
    not_older_than: Option<&str>,
    cache: Option<&Cache>,
) -> Result<Vec<Object>, ApiError> {
    let selector = selector(kind, scope);
    let mut params = selector.clone().unwrap_or_default();
    if let Some(version) = not_older_than {
        params = params.at(version).matching(VersionMatch::NotOlderThan);
    }
    let mut items = Vec::new();
    let keep = |item: &str| {
        let object = list_item::decode(kind, item, cache)?;
        if items.len() < scope.limit() && (selector.is_some() || scope.covers(&object)) {
            items.push(object);
        }
        Ok(())
    };
    server.list_undecoded(resource, scope.namespace(), params, Detail::Whole, keep).await?;
    Ok(items)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures::FutureExt;
    use serde_json::json;
    use unmoor_controllers::EventType;

    use super::*;

    #[tokio::test]
    async fn a_watch_that_is_ahead_of_the_server_answers_no_list_and_lists_again() {
        let empty = |_| r#"{"kind":"List","metadata":{"resourceVersion":"100"},"items":[]}"#.to_owned();
        let client = crate::client::test_server::answering(empty).await;
        let cache = Arc::new(Cache::default());
        for name in (0..=LARGE_NAMESPACE + 1).map(|number| number.to_string()) {
            let plugin = json!({ "metadata": { "namespace": "fleet", "name": name }, "spec": { "clusterName": name } });
            cache.apply(EventType::Applied, &Object::decode(Kind::Plugin, plugin));
        }
        let management = Management::new(client).with_cache(Arc::clone(&cache));
        let (scope, relist) =
            (Scope::Cluster(Key::new("fleet", "0")), cache.unsynced.relist_signal(Kind::Plugin));
        for (position, listed, lists_again) in [(100, 1, false), (101, 0, true)] {
            cache.barriers.applied(Kind::Plugin, Some(position));
            let items = management.list(Kind::Plugin, &scope, Source::ServerOrBarrier).await.unwrap();
            assert_eq!((items.len(), relist.notified().now_or_never().is_some()), (listed, lists_again));
        }
    }
}
