//! What one reconcile has read so far.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::effect::{Decision, Effect, Yield};
use crate::error::{ErrorKind, RequestError};
use crate::key::Key;
use crate::read::{Answer, Freshness, Query, Read};
use crate::resource::{ApiResources, GroupKind, Resource, Selection};
use crate::scheme::{Invalidated, OfKind, Operation, Scheme};
use crate::write::{Change, Write, WriteId};

type Listed<K> = Result<Vec<<K as Scheme>::Object>, RequestError>;

/// Everything that one reconcile has read, and the writes that have failed in it.
pub struct Observed<K: Scheme> {
    freshness: Freshness,
    objects: BTreeMap<(K, Key), Read<K::Object>>,
    lists: BTreeMap<(K, K::Scope), Result<(), RequestError>>,
    cached_objects: BTreeMap<(K, Key), Read<K::Object>>,
    cached_lists: BTreeMap<(K, K::Scope), Listed<K>>,
    resources: HashMap<GroupKind, Read<Resource>>,
    selections: HashMap<Selection, Listed<K>>,
    inputs: BTreeMap<(GroupKind, Key), Read<K::Object>>,
    permissions: HashMap<(Resource, &'static str), Result<bool, RequestError>>,
    api_resources: Option<Result<ApiResources, RequestError>>,
    teardown_turn: Option<Option<Timestamp>>,
    tries: HashMap<WriteId<K>, u8>,
    refusals: HashMap<WriteId<K>, RequestError>,
    /// What the workload clusters have answered.
    pub workload: K::Answers,
    began: Option<Timestamp>,
    restarts: usize,
    has_conflicted: bool,
    removed: BTreeSet<(K, Key)>,
}

/// What the driver and its caller record.
impl<K: Scheme> Observed<K> {
    pub(crate) fn new(freshness: Freshness, began: Option<Timestamp>) -> Self {
        let (objects, lists, cached_lists, resources, selections, permissions) = Default::default();
        let (api_resources, teardown_turn, tries, refusals, workload, restarts) = Default::default();
        Self {
            freshness,
            objects,
            lists,
            cached_objects: BTreeMap::new(),
            cached_lists,
            resources,
            selections,
            inputs: BTreeMap::new(),
            permissions,
            api_resources,
            teardown_turn,
            tries,
            refusals,
            workload,
            began,
            restarts,
            has_conflicted: false,
            removed: BTreeSet::new(),
        }
    }

    /// How often the reads of the management cluster have been forgotten.
    pub fn restarts(&self) -> usize {
        self.restarts
    }

    /// Whether a write has found an object changed since its read.
    pub fn has_conflicted(&self) -> bool {
        self.has_conflicted
    }

    /// The objects that have been read, listed or written, apart from those that may lag.
    pub fn objects(&self) -> impl Iterator<Item = (K, &Key, &Read<K::Object>)> {
        self.objects.iter().map(|((kind, key), read)| (*kind, key, read))
    }

    /// The lists that have been made, apart from those that may lag, each with whether it succeeded.
    pub fn lists(&self) -> impl Iterator<Item = (K, &K::Scope, bool)> {
        self.lists.iter().map(|((kind, scope), outcome)| (*kind, scope, outcome.is_ok()))
    }

    /// The inputs that have been read, and exist.
    pub fn inputs(&self) -> impl Iterator<Item = &K::Object> {
        self.inputs.values().filter_map(|read| if let Read::Present(it) = read { Some(it) } else { None })
    }

    /// Whether objects of a discovered kind have been read.
    pub fn has_selections(&self) -> bool {
        !self.selections.is_empty()
    }

    /// Caches decide when to look, and live reads decide whether to act. Only a status may be written from a cache.
    pub fn justifies(&self, effect: &Effect<K>) -> bool {
        match effect {
            _ if self.freshness == Freshness::Live => true,
            Effect::Read(queries) => queries.iter().all(Query::is_cached),
            Effect::Write(writes) => writes.iter().all(|write| write.operation() == Operation::Status),
            Effect::Workload(_) => false,
        }
    }

    /// When the reconcile began. No read is older than that.
    pub fn began(&self) -> Option<Timestamp> {
        self.began
    }

    /// Where the next read must come from.
    pub fn freshness(&self) -> Freshness {
        self.freshness
    }

    /// Switches to live reads, for a cache that cannot answer a query.
    pub fn use_live_reads(&mut self) {
        self.forget(Freshness::Live);
    }

    /// Forgets the objects and lists that have been read. Inputs, discovery, permissions and a teardown's turn are kept.
    pub(crate) fn forget(&mut self, freshness: Freshness) {
        self.freshness = freshness;
        self.restarts += 1;
        self.objects.clear();
        self.lists.clear();
        self.selections.clear();
        self.forget_cached();
    }

    /// Forgets the reads that cost no request.
    pub(crate) fn forget_cached(&mut self) {
        self.cached_objects.clear();
        self.cached_lists.clear();
    }

    /// Records the answer to a [`Query`].
    pub fn learn(&mut self, answer: Answer<K>) {
        match answer {
            Answer::Get(kind, key, read) => self.got(kind, key, read),
            Answer::CachedGet(kind, key, read) => _ = self.cached_objects.insert((kind, key), read),
            Answer::List(kind, scope, items) => self.listed(kind, scope, items),
            Answer::CachedList(kind, scope, items) => _ = self.cached_lists.insert((kind, scope), items),
            Answer::TeardownTurn(since) => self.teardown_turn = Some(since),
            Answer::ApiResources(api_resources) => self.api_resources = Some(api_resources),
            Answer::Discover(kind, read) => _ = self.resources.insert(kind, read),
            Answer::Select(selection, items) => _ = self.selections.insert(selection, items),
            Answer::Input(kind, key, read) => _ = self.inputs.insert((kind, key), read),
            Answer::MayUse(resource, verb, allowed) => _ = self.permissions.insert((resource, verb), allowed),
        }
    }

    fn got(&mut self, kind: K, key: Key, read: Read<K::Object>) {
        self.objects.insert((kind, key), read);
    }

    fn listed(&mut self, kind: K, scope: K::Scope, items: Listed<K>) {
        let outcome = items.map(|items| {
            self.objects.retain(
                |(of, _), read| !matches!(read, Read::Present(o) if *of == kind && K::covers(&scope, o)),
            );
            self.objects.extend(
                items.into_iter().map(|item| ((kind, Key::of(K::metadata(&item))), Read::Present(item))),
            );
        });
        self.lists.insert((kind, scope), outcome);
    }

    /// Records a write that succeeded, with the object that the server returned, if any.
    pub(crate) fn wrote(&mut self, write: &Write<K>, result: Option<K::Object>) {
        // The API server answers the removal of a last finalizer with the object, at its old resourceVersion.
        let result = result.filter(|object| !is_gone(K::metadata(object)));
        if result.as_ref().is_some_and(|object| write.changed_nothing(K::metadata(object))) {
            let cause = "the API server dropped the change; look for a field that its schema lacks, or a mutating webhook";
            return self.refused(write, &cause.into());
        }
        if matches!(write.change(), Change::Delete(_)) {
            self.count_try(write, &"it does not take effect".into());
        }
        match write.kind.invalidates(write.operation(), result.is_none()) {
            Some(Invalidated::Lists(stale)) if self.objects.keys().any(|(kind, _)| *kind == stale) => {
                self.lists.retain(|(kind, _), _| *kind != stale);
            }
            Some(Invalidated::Workload) => K::invalidate(&mut self.workload),
            _ if write.account().is_some() => K::invalidate(&mut self.workload),
            _ => {}
        }
        // The cache may not show this write yet.
        let cached = self.cached_lists.iter_mut().filter(|((kind, _), _)| *kind == write.kind);
        for objects in cached.filter_map(|(_, objects)| objects.as_mut().ok()) {
            if let Some(index) = objects.iter().position(|object| Key::of(K::metadata(object)) == write.key) {
                objects.splice(index..=index, result.clone());
            }
        }

        match result {
            // A write to a discovered kind may open a gate or cascade to any object, so everything is read again.
            _ if write.kind == K::OTHER => self.forget(self.freshness),
            Some(object) => self.got(write.kind, write.key.clone(), Read::Present(object)),
            // The object appears to be gone, but only a read may confirm that.
            None => {
                self.objects.remove(&(write.kind, write.key.clone()));
                self.removed.insert((write.kind, write.key.clone()));
                self.lists.retain(|(kind, _), _| *kind != write.kind);
            }
        }
    }

    /// Records a write whose object was no longer as it had been read.
    pub(crate) fn conflicted(&mut self, write: &Write<K>) {
        self.count_try(write, &"the object keeps changing".into());
        self.has_conflicted = true;
        if write.account().is_some() {
            K::invalidate(&mut self.workload);
        }
        self.forget(Freshness::Live);
    }

    /// Fails a write that never takes effect, so that it cannot keep the reconcile from reaching a deadline.
    fn count_try(&mut self, write: &Write<K>, cause: &RequestError) {
        const MOST_TRIES: u8 = 10;
        let tries = self.tries.entry(write.id()).or_default();
        *tries = tries.saturating_add(1);
        if *tries >= MOST_TRIES {
            self.refused(write, cause);
        }
    }

    /// Records a write that failed for another reason than a conflict. It is not tried again in this reconcile.
    pub(crate) fn refused(&mut self, write: &Write<K>, cause: &RequestError) {
        self.refusals.insert(write.id(), cause.context(format!("cannot {write}")));
        // The write may have been made and only its reply lost, so everything is read again.
        self.forget(self.freshness);
    }
}

/// What a decision asks. A read that is missing yields an effect, and one that is unknown yields its failure.
impl<K: Scheme> Observed<K> {
    /// Yields until the reads are live.
    pub fn require_live(&self) -> Decision<K, ()> {
        if self.freshness == Freshness::Live { Ok(()) } else { Err(Yield::UseLiveReads) }
    }

    /// One object. `None` means that it is confirmed absent.
    pub fn object(&self, kind: K, key: &Key) -> Decision<K, Option<&K::Object>> {
        let read = self.objects.get(&(kind, key.clone()));
        found(kind, key, read.ok_or_else(|| Yield::read(Query::Get(kind, key.clone())))?)
    }

    /// The same from the cache, unless this reconcile knows better: it has read the object, or failed to write it. The
    /// cache may lag, so it justifies no removal.
    pub fn cached_object(&self, kind: K, key: &Key) -> Decision<K, Option<&K::Object>> {
        let (id, resource) = ((kind, key.clone()), kind.resource());
        let mut tried = self.tries.keys().chain(self.refusals.keys());
        if self.objects.contains_key(&id) || tried.any(|(of, written, _)| (of, written) == (&resource, key)) {
            return self.object(kind, key);
        }
        let read = self.cached_objects.get(&id);
        found(kind, key, read.ok_or_else(|| Yield::read(Query::CachedGet(kind, key.clone())))?)
    }

    /// The same for a kind that has a type. An object that does not decode is a failure.
    pub fn get<T: OfKind<K>>(&self, key: &Key) -> Decision<K, Option<&T>> {
        self.object(T::KIND, key)?.map(T::from_object).transpose().map_err(Yield::failed)
    }

    /// The objects of a kind in a scope. A failed list is a failure, and never an empty list.
    pub fn list(&self, kind: K, scope: &K::Scope) -> Decision<K, Vec<&K::Object>> {
        match self.lists.get(&(kind, scope.clone())) {
            None => Err(Yield::read(Query::List(kind, scope.clone()))),
            Some(Err(cause)) => Err(unlisted(kind, scope, cause)),
            Some(Ok(())) => {
                let of_kind =
                    self.objects.range((kind, Key::default())..).take_while(|((of, _), _)| *of == kind);
                Ok(of_kind
                    .filter_map(|(_, read)| match read {
                        Read::Present(object) if K::covers(scope, object) => Some(object),
                        _ => None,
                    })
                    .collect())
            }
        }
    }

    /// An object that this reconcile has read or listed already. It makes no request.
    pub fn listed_object(&self, kind: K, key: &Key) -> Option<&K::Object> {
        self.object(kind, key).ok().flatten()
    }

    /// The server's namespaced kinds.
    pub fn api_resources(&self) -> Decision<K, &ApiResources> {
        let answer = self.api_resources.as_ref().ok_or_else(|| Yield::read(Query::ApiResources))?;
        answer.as_ref().map_err(|cause| Yield::Failed(cause.context("cannot discover the server's kinds")))
    }

    /// A list from the cache. It may lag, so it justifies no removal.
    pub fn cached_list(&self, kind: K, scope: &K::Scope) -> Decision<K, Vec<&K::Object>> {
        match self.cached_lists.get(&(kind, scope.clone())) {
            None => Err(Yield::read(Query::CachedList(kind, scope.clone()))),
            Some(Err(cause)) => Err(unlisted(kind, scope, cause)),
            Some(Ok(objects)) => Ok(objects.iter().collect()),
        }
    }

    /// Since when this cluster's teardown may begin. `None` means that it is queued.
    pub fn admitted_at(&self, cluster: &Key) -> Decision<K, Option<Timestamp>> {
        self.teardown_turn.ok_or_else(|| Yield::read(Query::TeardownTurn(cluster.clone())))
    }

    /// Where a kind is served. `None` means that the server confirms that it does not serve the kind.
    pub fn discover(&self, kind: GroupKind) -> Decision<K, Option<&Resource>> {
        match self.resources.get(&kind) {
            None => Err(Yield::read(Query::Discover(kind))),
            Some(Read::Present(resource)) => Ok(Some(resource)),
            Some(Read::Absent) => Ok(None),
            Some(Read::Unknown(cause)) => {
                Err(Yield::Failed(cause.context(format!("cannot discover {kind}"))))
            }
        }
    }

    /// Objects of a discovered kind.
    pub fn select(&self, selection: &Selection) -> Decision<K, &[K::Object]> {
        let answer =
            self.selections.get(selection).ok_or_else(|| Yield::read(Query::Select(selection.clone())))?;
        let verb = if selection.name.is_some() { "get" } else { "list" };
        answer
            .as_deref()
            .map_err(|cause| Yield::Failed(cause.context(format!("cannot {verb} {}", selection.resource))))
    }

    /// An object that something is rendered from. If it is confirmed absent, the failure is [`ErrorKind::Missing`].
    pub fn input(&self, kind: GroupKind, key: Key) -> Decision<K, &K::Object> {
        let input = (kind, key);
        let (read, (kind, key)) = (self.inputs.get(&input), input);
        match read {
            None => Err(Yield::read(Query::Input(kind, key))),
            Some(Read::Present(object)) => Ok(object),
            Some(Read::Absent) => Err(Yield::Failed(RequestError::new(
                ErrorKind::Missing,
                format!("{} {key} does not exist", kind.kind),
            ))),
            Some(Read::Unknown(cause)) => {
                Err(Yield::Failed(cause.context(format!("cannot get {} {key}", kind.kind))))
            }
        }
    }

    /// Whether the controller may use this verb in every namespace.
    pub fn is_allowed(&self, resource: &Resource, verb: &'static str) -> Decision<K, bool> {
        let answer = self.permissions.get(&(resource.clone(), verb));
        let answer = answer.ok_or_else(|| Yield::read(Query::MayUse(resource.clone(), verb)))?;
        answer.clone().map_err(|cause| Yield::Failed(cause.context("cannot review the controller's access")))
    }

    /// Whether this reconcile began after `time`. A failed request is not repeated within a reconcile, so only a later
    /// one shows that the failure lasts.
    pub fn began_after(&self, time: Timestamp) -> bool {
        self.began.is_none_or(|began| time < began)
    }

    /// Whether a write of this reconcile appears to have removed the object. That is no read, and confirms nothing.
    pub fn has_removed(&self, kind: K, key: &Key) -> bool {
        self.removed.contains(&(kind, key.clone()))
    }

    /// Whether this write has failed in this reconcile.
    pub fn has_refused(&self, kind: K, key: Key, operation: Operation<K::Edit>) -> bool {
        self.refusals.contains_key(&(kind.resource(), key, operation))
    }

    /// Yields the write as an effect, or the reason why it has failed or must not be sent.
    pub fn apply(&self, write: Write<K>) -> Yield<K> {
        match self.refusals.get(&write.id()) {
            Some(cause) => Yield::failed(cause.clone()),
            None if write.is_protected => {
                Yield::Failed(RequestError::protected(format!("cannot {write}: it")))
            }
            None => Yield::Effect(Effect::Write(vec![write])),
        }
    }
}

fn found<'a, K: Scheme>(kind: K, key: &Key, read: &'a Read<K::Object>) -> Decision<K, Option<&'a K::Object>> {
    match read {
        Read::Present(object) => Ok(Some(object)),
        Read::Absent => Ok(None),
        Read::Unknown(cause) => {
            Err(Yield::Failed(cause.context(format!("cannot get {} {key}", kind.resource().kind))))
        }
    }
}

fn unlisted<K: Scheme>(kind: K, scope: &K::Scope, cause: &RequestError) -> Yield<K> {
    let namespace = Some(K::namespace(scope)).filter(|namespace| !namespace.is_empty());
    Yield::Failed(cause.context(format!(
        "cannot list {} in {}",
        kind.resource().plural,
        namespace.unwrap_or("all namespaces")
    )))
}

fn is_gone(object: &ObjectMeta) -> bool {
    object.deletion_timestamp.is_some() && object.finalizers.iter().flatten().next().is_none()
}
