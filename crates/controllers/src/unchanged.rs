//! Whether a reconcile's reads still hold after it has waited for a workload cluster.

use unmoor_engine::Read;

use crate::fleet::access::secret_key;
use crate::prelude::*;
use crate::scheme::Observed;
use crate::watch::CacheView;

/// Whether a watch covers each read, and has shown nothing newer. The cache may be behind the reads, as it is after the
/// reconcile's own write. The kubeconfig Secret of `cluster` is not cached, so the caller answers for that.
pub fn is_unchanged(observed: &Observed, cluster: &Key, cache: &impl CacheView) -> bool {
    let kubeconfig =
        observed.listed_object(Kind::Cluster, cluster).and_then(Object::as_cluster).map(secret_key);
    let object_holds = |(kind, key, read): (Kind, &Key, &Read<Object>)| match read {
        Read::Present(_) if kind == Kind::Secret => kubeconfig.as_ref() == Some(key),
        _ if !kind.is_cached() => false,
        Read::Present(it) => {
            cache.revision(kind, key).zip(it.revision()).is_some_and(|(seen, read)| seen <= read)
        }
        // An origin's watch may not have begun.
        Read::Absent => !matches!(kind, Kind::Origin(_)) && !cache.has(kind, key),
        Read::Unknown(_) => false,
    };
    let list_holds = |(kind, scope, has_succeeded): (Kind, &Scope, bool)| {
        let was_listed = |key: &Key| observed.listed_object(kind, key).is_some();
        // Another namespace may be another shard's, whose objects the cache lacks.
        let is_watched =
            kind.is_cached() && (scope.namespace() == cluster.namespace || !kind.resource().namespaced);
        has_succeeded && is_watched && cache.keys(kind, scope).iter().all(|key| was_listed(key))
    };
    !observed.has_selections() && observed.objects().all(object_holds) && observed.lists().all(list_holds)
}
