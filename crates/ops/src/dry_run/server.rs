//! An API server in memory. The dry run and the tests' model both build on it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use unmoor_controllers::prelude::*;
use unmoor_engine::{Change, json};

/// Keeps objects as an API server does: with UIDs, resourceVersions, generations, preconditions and finalizers.
#[derive(Clone)]
pub struct MemoryApiServer {
    pub objects: BTreeMap<(Kind, Key), Stored>,
    pub now: Timestamp,
    /// How many changes have been made.
    pub revision: u64,
    /// The changes that a watch has yet to deliver, each with whether the object is gone. `None` means no watch.
    pub events: Option<Vec<(Object, bool)>>,
    prefix: &'static str,
    is_held: fn(&Object) -> bool,
}

/// A stored object, cheap to clone.
#[derive(Clone)]
pub struct Stored {
    /// The object as a decision reads it.
    pub object: Object,
    /// A dry run writes few of the objects that it loads, so their JSON is made on demand.
    json: Arc<OnceLock<Value>>,
}

impl Stored {
    /// The object as it was written.
    pub fn json(&self) -> &Value {
        self.json.get_or_init(|| self.object.to_json())
    }
}

/// A write's precondition failed, or the name of an object to create is taken.
pub struct Conflict;

impl MemoryApiServer {
    /// `prefix` starts each UID and resourceVersion, so that none equals one that was loaded from another server.
    /// `is_held` says whether a deleted object still has to stay.
    pub fn new(now: Timestamp, prefix: &'static str, is_held: fn(&Object) -> bool) -> Self {
        Self { objects: BTreeMap::new(), now, revision: 0, events: None, prefix, is_held }
    }

    pub fn stored(&self, kind: Kind, key: &Key) -> Option<&Stored> {
        self.objects.get(&(kind, key.clone()))
    }

    /// The objects of a kind, in the order of their keys.
    pub fn list(&self, kind: Kind) -> impl Iterator<Item = &Stored> {
        let from = self.objects.range((kind, Key::default())..);
        from.take_while(move |((of, _), _)| *of == kind).map(|(_, stored)| stored)
    }

    /// Adds an object that was read from another server, as it is. That does not count as a change.
    pub fn load(&mut self, object: Object) {
        self.objects.insert((object.kind(), object.key()), Stored { object, json: Arc::default() });
    }

    /// Creates an object, in place of any that has its name.
    pub fn create(&mut self, kind: Kind, mut object: Value) -> Option<Object> {
        json::set(&mut object, "/metadata/uid", &json!(format!("{}uid-{}", self.prefix, self.revision)));
        object["metadata"]["generation"] = json!(1);
        object["metadata"]["creationTimestamp"] = json!(Time(self.now));
        self.store(kind, object)
    }

    /// Changes an object, and returns it unless it is gone. An edit that changes nothing keeps the resourceVersion.
    pub fn edit(&mut self, kind: Kind, key: &Key, change: impl FnOnce(&mut Value)) -> Option<Object> {
        let stored = self.stored(kind, key)?;
        let (old, mut new) = (stored.json(), stored.json().clone());
        change(&mut new);
        if new == *old && (!stored.object.is_terminating() || (self.is_held)(&stored.object)) {
            return Some(stored.object.clone());
        }
        if ["/spec", "/metadata/deletionTimestamp"].iter().any(|at| field(old, at) != field(&new, at)) {
            new["metadata"]["generation"] = json!(stored.object.generation().saturating_add(1));
        }
        self.store(kind, new)
    }

    /// Deletes an object, and returns it if it is held.
    pub fn delete(&mut self, kind: Kind, key: &Key) -> Option<Object> {
        let now = self.now;
        self.edit(kind, key, |object| mark_deleted(object, now))
    }

    pub fn check(&self, write: &Write) -> Result<(), Conflict> {
        let found = self.stored(write.kind(), write.key()).map(|stored| stored.object.metadata());
        let actual = found.map(|found| (found.uid(), found.resource_version.as_deref().unwrap_or_default()));
        let expected = write.preconditions().map(|it| (&*it.uid, &*it.resource_version));
        if actual == expected { Ok(()) } else { Err(Conflict) }
    }

    /// The object as a write would leave it, before the server sets its own fields.
    pub fn after(&self, write: &Write) -> Value {
        let mut object =
            self.stored(write.kind(), write.key()).map(Stored::json).cloned().unwrap_or_default();
        match write.change() {
            Change::Create(new) => object = new.decode(),
            Change::Delete(_) => mark_deleted(&mut object, self.now),
            Change::Status(_, status) => object["status"] = status.clone(),
            Change::Set(_, values) => {
                values.iter().for_each(|(at, value)| json::set(&mut object, at, &value.decode()))
            }
        }
        object
    }

    /// Makes a write, and returns the object that a real API server would reply with.
    pub fn write(&mut self, write: &Write) -> Result<Option<Object>, Conflict> {
        self.check(write)?;
        let (kind, key) = (write.kind(), write.key());
        Ok(match write.change() {
            Change::Create(new) => self.create(kind, new.decode()),
            Change::Delete(_) => self.delete(kind, key),
            Change::Status(..) | Change::Set(..) => {
                let new = self.after(write);
                // The reply to a patch has the object even if the patch removed its last finalizer.
                self.edit(kind, key, |old| old.clone_from(&new)).or_else(|| Some(Object::decode(kind, new)))
            }
        })
    }

    fn store(&mut self, kind: Kind, mut json: Value) -> Option<Object> {
        self.revision += 1;
        json["metadata"]["resourceVersion"] = json!(format!("{}{}", self.prefix, self.revision));
        let object = Object::decode(kind, json.clone());
        let is_gone = object.is_terminating() && !(self.is_held)(&object);
        self.events.iter_mut().for_each(|events| events.push((object.clone(), is_gone)));
        if is_gone {
            self.objects.remove(&(kind, object.key()));
            return None;
        }
        self.objects
            .insert((kind, object.key()), Stored { object: object.clone(), json: Arc::new(json.into()) });
        Some(object)
    }
}

fn field<'a>(object: &'a Value, pointer: &str) -> &'a Value {
    object.pointer(pointer).unwrap_or(&Value::Null)
}

fn mark_deleted(object: &mut Value, now: Timestamp) {
    if object["metadata"]["deletionTimestamp"].is_null() {
        object["metadata"]["deletionTimestamp"] = json!(Time(now));
    }
}
