//! What one pass has observed so far.

use std::collections::{BTreeMap, HashMap};

use super::object::{Key, Kind, Meta, Object, OfKind};
use super::step::{Contact, Flow, Interrupt};
use super::write::{Write, WriteId};
use crate::contact::{Permit, PermitId, Probe, ProbeFailure, ProbeRecord, RemoteObject, Sighting};
use crate::flux::glimpse::Glimpse;

/// The result of a read. Unknown is never absent.
#[derive(Clone, Debug, PartialEq)]
pub enum Read<T> {
    /// The server returned it.
    Present(T),
    /// The server said that it does not exist.
    Absent,
    /// The read failed, for this reason.
    Unknown(String),
}

/// Where the facts of a pass come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Freshness {
    /// Watch caches, which may lag.
    #[default]
    Cached,
    /// The API server.
    Live,
}

/// A read of the management cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Query {
    /// One object.
    Get(Kind, Key),
    /// Every object of a kind in a scope.
    List(Kind, Scope),
}

impl Query {
    pub(crate) fn is_cached(&self) -> bool {
        let (Self::Get(kind, _) | Self::List(kind, _)) = self;
        !matches!(kind, Kind::Secret | Kind::Crd)
    }
}

/// What a list covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// The objects that belong to this WorkloadCluster.
    Cluster(Key),
    /// The objects in this namespace.
    Namespace(String),
}

impl Scope {
    /// The namespace that the list is made in.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Cluster(cluster) => &cluster.namespace,
            Self::Namespace(namespace) => namespace,
        }
    }

    fn covers(&self, object: &Object) -> bool {
        match self {
            Self::Cluster(cluster) => object.cluster().as_ref() == Some(cluster),
            Self::Namespace(namespace) => object.namespace() == namespace,
        }
    }
}

/// What the process remembers of a cluster between passes. Losing it costs a probe, or some detail.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The last probe, unless the kubeconfig Secret has changed since.
    pub probe: Option<ProbeRecord>,
    /// What the watch showed of HelmReleases as they were deleted, by name.
    pub glimpses: BTreeMap<String, Glimpse>,
}

/// The answers that a workload cluster gave under one permit.
#[derive(Default)]
struct Remote {
    permit: Option<PermitId>,
    probe: Option<Result<Probe, ProbeFailure>>,
    sightings: HashMap<RemoteObject, Read<Sighting>>,
}

/// Everything that one pass has read, and the writes that were refused in it.
#[derive(Default)]
pub struct Facts {
    freshness: Freshness,
    objects: BTreeMap<(Kind, Key), Read<Object>>,
    lists: BTreeMap<(Kind, Scope), Result<(), String>>,
    refusals: HashMap<WriteId, String>,
    remote: Remote,
    /// What is remembered of the subject's cluster.
    pub memory: Memory,
}

/// Filling the facts in.
impl Facts {
    /// Where the next read must come from.
    pub fn freshness(&self) -> Freshness {
        self.freshness
    }

    /// Forgets every read of the management cluster.
    pub fn start_over(&mut self, freshness: Freshness) {
        self.freshness = freshness;
        self.objects.clear();
        self.lists.clear();
    }

    /// Records the answer to [`Query::Get`].
    pub fn got(&mut self, kind: Kind, key: Key, read: Read<Object>) {
        self.objects.insert((kind, key), read);
    }

    /// Records the answer to [`Query::List`].
    pub fn listed(&mut self, kind: Kind, scope: Scope, items: Result<Vec<Object>, String>) {
        let outcome = items.map(|items| {
            self.objects
                .retain(|(of, _), read| !matches!(read, Read::Present(o) if *of == kind && scope.covers(o)));
            self.objects.extend(items.into_iter().map(|item| ((kind, item.key()), Read::Present(item))));
        });
        self.lists.insert((kind, scope), outcome);
    }

    /// Records a write that succeeded, with the object that the server returned, if any.
    pub fn wrote(&mut self, write: &Write, result: Option<Object>) {
        // The write that removes the last finalizer is answered with the object, unchanged in version.
        match result.filter(|object| !object.is_terminating() || !object.finalizers().is_empty()) {
            Some(object) if write.changed_nothing(&object) => {
                self.refused(
                    write,
                    "the API server dropped the change; look for an outdated CRD or a mutating webhook",
                );
            }
            Some(object) => self.got(write.kind, write.key.clone(), Read::Present(object)),
            // It looks gone, and only a read may say that it is.
            None => {
                self.objects.remove(&(write.kind, write.key.clone()));
                self.lists.retain(|(kind, _), _| *kind != write.kind);
            }
        }
    }

    /// Records a write that failed for another reason than a stale read. It is not tried again in this pass.
    pub fn refused(&mut self, write: &Write, cause: &str) {
        self.refusals.insert(write.id(), format!("cannot {write}: {cause}"));
    }

    /// Records the answer to [`Contact::Probe`].
    pub fn probed(&mut self, permit: &Permit, result: Result<Probe, ProbeFailure>) {
        self.remote = Remote { permit: Some(permit.id().clone()), probe: Some(result), ..Remote::default() };
    }

    /// Records one answer to [`Contact::Inspect`].
    pub fn inspected(&mut self, object: RemoteObject, read: Read<Sighting>) {
        self.remote.sightings.insert(object, read);
    }
}

/// Asking the facts. A read that is missing interrupts the decision, and so does one that is unknown.
impl Facts {
    pub(crate) fn require_live(&self) -> Flow<()> {
        if self.freshness == Freshness::Live { Ok(()) } else { Err(Interrupt::Confirm) }
    }

    /// `None` means that the object is confirmed absent.
    pub(crate) fn object(&self, kind: Kind, key: &Key) -> Flow<Option<&Object>> {
        match self.objects.get(&(kind, key.clone())) {
            None => Err(Interrupt::Observe(vec![Query::Get(kind, key.clone())])),
            Some(Read::Present(object)) => Ok(Some(object)),
            Some(Read::Absent) => Ok(None),
            Some(Read::Unknown(cause)) => {
                Err(Interrupt::Stuck(format!("cannot get {} {key}: {cause}", kind.name())))
            }
        }
    }

    pub(crate) fn get<T: OfKind>(&self, key: &Key) -> Flow<Option<&T>> {
        self.object(T::KIND, key)?.map(Object::typed).transpose().map_err(Interrupt::Stuck)
    }

    pub(crate) fn list(&self, kind: Kind, scope: &Scope) -> Flow<Vec<&Object>> {
        match self.lists.get(&(kind, scope.clone())) {
            None => Err(Interrupt::Observe(vec![Query::List(kind, scope.clone())])),
            Some(Err(cause)) => Err(Interrupt::Stuck(format!(
                "cannot list {} in {}: {cause}",
                kind.plural(),
                scope.namespace()
            ))),
            Some(Ok(())) => Ok(self
                .objects
                .iter()
                .filter_map(|((of, _), read)| match read {
                    Read::Present(object) if *of == kind && scope.covers(object) => Some(object),
                    _ => None,
                })
                .collect()),
        }
    }

    pub(crate) fn probe(&self, permit: &Permit) -> Flow<&Result<Probe, ProbeFailure>> {
        let answer = self.remote.probe.as_ref().filter(|_| self.remote.permit.as_ref() == Some(permit.id()));
        answer.ok_or_else(|| Interrupt::Contact(Contact::Probe(Box::new(permit.clone()))))
    }

    pub(crate) fn inspect(&self, permit: &Permit, object: RemoteObject) -> Flow<&Read<Sighting>> {
        let answer = self.remote.sightings.get(&object);
        answer.ok_or_else(|| Interrupt::Contact(Contact::Inspect(Box::new(permit.clone()), vec![object])))
    }

    pub(crate) fn has_refused(&self, write: &Write) -> bool {
        self.refusals.contains_key(&write.id())
    }

    /// The interruption that makes this write, or says why it was refused.
    pub(crate) fn apply(&self, write: Write) -> Interrupt {
        match self.refusals.get(&write.id()) {
            Some(cause) => Interrupt::Stuck(cause.clone()),
            None => Interrupt::Apply(vec![write]),
        }
    }
}
