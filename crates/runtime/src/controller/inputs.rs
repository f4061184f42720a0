//! The inputs of templates and manifests: ConfigMaps, Secrets, and the objects that an origin refers to.
//!
//! Only the objects that a reconcile has asked for are kept. A watch of each kind's metadata drops one when it changes,
//! and enqueues those that read it. So a settled fleet makes no request for its inputs.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{TryStreamExt, future};
use kube::Api;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube_runtime::watcher::{self, Event as WatchEvent};
use tokio::sync::OnceCell;
use unmoor_controllers::prelude::*;
use unmoor_engine::{GroupKind, Read, Resource};

use crate::client::api_resource;
use crate::management::Management;
use crate::scheduling::queue::{Queue, ReconcileKey};

/// A kind's watch ends after this long, which drops the objects that nothing reads any more.
const LIFETIME: Duration = Duration::from_hours(1);
/// If a kind cannot be watched, its objects are read again this often.
const POLL_INTERVAL: Duration = Duration::from_secs(15);
/// A watch is resumed this often, which also ends one that has gone silent.
const RESUME_SECONDS: u32 = 45;

pub(super) struct Inputs {
    management: Management,
    queue: Queue,
    kinds: Mutex<HashMap<GroupKind, WatchedKind>>,
}

/// The inputs of one kind. They are dropped when its watch ends, or [`POLL_INTERVAL`] after it fails.
struct WatchedKind {
    resource: Resource,
    objects: HashMap<Key, Input>,
}

#[derive(Default)]
struct Input {
    /// The cell is in the map before the object is read, so that an event during the read discards the answer.
    object: Arc<OnceCell<Option<Object>>>,
    readers: BTreeSet<ReconcileKey>,
}

impl WatchedKind {
    fn register(&mut self, key: &Key, reader: &ReconcileKey) -> (Resource, Arc<OnceCell<Option<Object>>>) {
        let input = self.objects.entry(key.clone()).or_default();
        input.readers.insert(Arc::clone(reader));
        (self.resource.clone(), Arc::clone(&input.object))
    }
}

impl Inputs {
    pub fn new(management: Management, queue: Queue) -> Arc<Self> {
        Arc::new(Self { management, queue, kinds: Mutex::default() })
    }

    fn kinds(&self) -> MutexGuard<'_, HashMap<GroupKind, WatchedKind>> {
        self.kinds.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The input, unless it needs a request.
    pub fn cached(&self, kind: &GroupKind, key: &Key, reader: &ReconcileKey) -> Option<Read<Object>> {
        let (_, object) = self.kinds().get_mut(kind)?.register(key, reader);
        Some(object.get()?.clone().map_or(Read::Absent, Read::Present))
    }

    pub async fn read(self: &Arc<Self>, kind: &GroupKind, key: &Key, reader: &ReconcileKey) -> Read<Object> {
        let read = async {
            let known = self.kinds().get(kind).map(|watched| watched.resource.clone());
            let resource = match known {
                Some(resource) => resource,
                None => self.management.locate_input(kind).await?,
            };
            let start = || {
                tokio::spawn(Arc::clone(self).watch(kind.clone(), resource.clone()));
                WatchedKind { resource, objects: HashMap::new() }
            };
            let (resource, object) =
                self.kinds().entry(kind.clone()).or_insert_with(start).register(key, reader);
            object.get_or_try_init(|| self.management.get_input(&resource, key)).await.cloned()
        };
        read.await.into()
    }

    async fn watch(self: Arc<Self>, kind: GroupKind, resource: Resource) {
        let client = self.management.server.client.clone();
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &api_resource(resource));
        let events = watcher::watcher(api, watcher::Config::default().timeout(RESUME_SECONDS));
        let events = events.try_for_each(|event| {
            if let Some(WatchedKind { objects, .. }) = self.kinds().get_mut(&kind) {
                match event {
                    WatchEvent::Apply(it) | WatchEvent::Delete(it) => {
                        self.enqueue(objects.remove(&it.metadata.key()))
                    }
                    // What was read before the watch began may have changed unseen.
                    WatchEvent::InitDone => self.enqueue(std::mem::take(objects).into_values()),
                    WatchEvent::Init | WatchEvent::InitApply(_) => {}
                }
            }
            future::ok(())
        });
        if let Ok(Err(error)) = tokio::time::timeout(LIFETIME, events).await {
            tracing::error!("cannot watch {kind}: {error}");
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let watched = self.kinds().remove(&kind);
        self.enqueue(watched.into_iter().flat_map(|watched| watched.objects.into_values()));
    }

    fn enqueue(&self, outdated: impl IntoIterator<Item = Input>) {
        let readers: BTreeSet<_> = outdated.into_iter().flat_map(|input| input.readers).collect();
        readers.into_iter().for_each(|reader| self.queue.add(reader, Duration::ZERO));
    }
}
