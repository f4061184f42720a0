//! Reads of the management cluster, and their answers.

use crate::error::RequestError;
use crate::key::Key;
use crate::resource::{ApiResources, GroupKind, Resource, Selection};
use crate::scheme::Scheme;

/// The result of a read. Unknown is never absent.
#[derive(Clone, Debug, PartialEq)]
pub enum Read<T> {
    /// The server returned it.
    Present(T),
    /// The server said that it does not exist.
    Absent,
    /// The read failed, for this reason.
    Unknown(RequestError),
}

/// `None` must mean that the object is confirmed absent.
impl<T> From<Result<Option<T>, RequestError>> for Read<T> {
    fn from(found: Result<Option<T>, RequestError>) -> Self {
        found.map_or_else(Self::Unknown, |found| found.map_or(Self::Absent, Self::Present))
    }
}

/// Where the reads of a reconcile come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Freshness {
    /// Watch caches, which may lag.
    #[default]
    Cached,
    /// The API server, or a cache that has caught up with a revision that the server gave after the read was asked for.
    Live,
}

/// A read of the management cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Query<K: Scheme> {
    /// One object.
    Get(K, Key),
    /// The same from the cache, even when other reads are live. It costs no request.
    CachedGet(K, Key),
    /// Every object of a kind in a scope.
    List(K, K::Scope),
    /// The same from the cache, even when other reads are live. It costs no request.
    CachedList(K, K::Scope),
    /// Where a kind is served.
    Discover(GroupKind),
    /// Objects of a discovered kind.
    Select(Selection),
    /// One object of any kind that something is rendered from. The controller keeps it until a watch shows a change,
    /// and then reconciles its readers again. So it may lag, even when other reads are live.
    Input(GroupKind, Key),
    /// Whether the controller may use this verb in every namespace.
    MayUse(Resource, &'static str),
    /// A read of the management cluster with this ServiceAccount's rights. Its answer goes to [`Scheme::Answers`].
    InspectAs(Key, K::Inspection),
    /// Every namespaced kind.
    ApiResources,
    /// Since when the controller has had room for this object's teardown. A queued object is reconciled again once
    /// there is room.
    TeardownTurn(Key),
}

impl<K: Scheme> Query<K> {
    pub(crate) fn is_cached(&self) -> bool {
        match self {
            Self::Get(kind, _) | Self::CachedGet(kind, _) => kind.is_cached(),
            Self::List(kind, _) | Self::CachedList(kind, _) => kind.is_cached(),
            other => matches!(other, Self::Input(..)),
        }
    }

    /// Whether the cache answers it even when other reads are live.
    pub fn may_lag(&self) -> bool {
        matches!(self, Self::CachedGet(..) | Self::CachedList(..))
    }
}

/// A query, with its answer.
#[expect(missing_docs, reason = "each is named after its query")]
pub enum Answer<K: Scheme> {
    Get(K, Key, Read<K::Object>),
    CachedGet(K, Key, Read<K::Object>),
    List(K, K::Scope, Result<Vec<K::Object>, RequestError>),
    CachedList(K, K::Scope, Result<Vec<K::Object>, RequestError>),
    Discover(GroupKind, Read<Resource>),
    Select(Selection, Result<Vec<K::Object>, RequestError>),
    Input(GroupKind, Key, Read<K::Object>),
    MayUse(Resource, &'static str, Result<bool, RequestError>),
    ApiResources(Result<ApiResources, RequestError>),
    TeardownTurn(Option<jiff::Timestamp>),
}
