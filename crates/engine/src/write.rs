//! Writes to an API server.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use crate::json::Encoded;
use crate::key::Key;
use crate::resource::Resource;
use crate::scheme::{OfKind, Operation, Scheme};
use crate::text;

/// One write, with the Event that goes with it.
#[derive(Clone, Debug)]
pub struct Write<K: Scheme> {
    pub(crate) kind: K,
    resource: Resource,
    pub(crate) key: Key,
    change: Change,
    operation: Operation<K::Edit>,
    event: Option<Event>,
    expires: Option<Timestamp>,
    account: Option<Key>,
    /// The object has deletion protection, so this deletion must not be sent.
    pub(crate) is_protected: bool,
}

pub(crate) type WriteId<K> = (Resource, Key, Operation<<K as Scheme>::Edit>);

/// What a write does. No change to an existing object can be written down without [`Preconditions`].
#[derive(Clone, Debug)]
pub enum Change {
    /// Creates this object.
    Create(Encoded),
    /// Sets whole values, each at a JSON pointer.
    Set(Preconditions, BTreeMap<&'static str, Encoded>),
    /// Replaces the status, through its subresource.
    Status(Preconditions, Value),
    /// Deletes the object.
    Delete(Preconditions),
}

/// The read that justifies a write. The server refuses the write if the object is no longer that one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preconditions {
    /// The UID that was read.
    pub uid: String,
    /// The resourceVersion that was read.
    pub resource_version: String,
}

impl Preconditions {
    pub(crate) fn of(object: &ObjectMeta) -> Self {
        let resource_version = object.resource_version.clone().unwrap_or_default();
        Self { uid: object.uid.clone().unwrap_or_default(), resource_version }
    }
}

/// An Event about the written object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Whether it is a Warning.
    pub warning: bool,
    /// The reason, in UpperCamelCase.
    pub reason: String,
    /// The message, of at most 1 kB.
    pub note: String,
    /// The Event's name, if it must be published only once however often it is tried.
    pub name: Option<String>,
}

impl Event {
    /// The note is cut to what an Event can hold.
    pub fn new(warning: bool, reason: impl ToString, note: &str) -> Self {
        Self { warning, reason: reason.to_string(), note: text::tidy(note, 1000), name: None }
    }
}

impl<K: Scheme> Write<K> {
    /// The kind of the object written.
    pub fn kind(&self) -> K {
        self.kind
    }

    /// Where it is kept.
    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    /// The object written.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// What is done to it.
    pub fn change(&self) -> &Change {
        &self.change
    }

    /// After this time the write must not be sent. That matters when it waits behind many slow writes.
    pub fn expires(&self) -> Option<Timestamp> {
        self.expires
    }

    /// The ServiceAccount whose rights apply in place of the controller's own.
    pub fn account(&self) -> Option<&Key> {
        self.account.as_ref()
    }

    /// The Event to publish once the write has succeeded.
    pub fn event(&self) -> Option<&Event> {
        self.event.as_ref().filter(|event| event.name.is_none())
    }

    /// The Event to publish before the write, because no reconcile follows the write. If that fails, it is tried
    /// afterwards.
    pub fn event_before_write(&self) -> Option<(&Event, &Preconditions)> {
        self.event.as_ref().filter(|event| event.name.is_some()).zip(self.preconditions())
    }

    fn new(kind: K, key: Key, operation: Operation<K::Edit>, change: Change) -> Self {
        Self {
            kind,
            resource: kind.resource(),
            key,
            change,
            operation,
            event: None,
            expires: None,
            account: None,
            is_protected: false,
        }
    }

    /// Creates an object, whose kind and key are filled in.
    pub fn create(kind: K, key: Key, mut object: Value) -> Self {
        object["apiVersion"] = json!(kind.resource().api_version());
        object["kind"] = json!(kind.resource().kind);
        object["metadata"]["name"] = json!(key.name);
        if !key.namespace.is_empty() {
            object["metadata"]["namespace"] = json!(key.namespace);
        }
        Self::new(kind, key, Operation::Create, Change::Create(object.into()))
    }

    /// Deletes the object, unless it is protected.
    pub fn delete(kind: K, object: &ObjectMeta) -> Self {
        let is_protected = kind.is_protected(object);
        Self {
            is_protected,
            ..Self::new(kind, Key::of(object), Operation::Delete, Change::Delete(Preconditions::of(object)))
        }
    }

    /// Ignores deletion protection, for an object that Kubernetes is about to delete anyway.
    pub fn despite_protection(self) -> Self {
        Self { is_protected: false, ..self }
    }

    /// Replaces the object's status.
    pub fn status<T: OfKind<K>>(object: &T, status: &impl Serialize) -> Self {
        Self::any_status(T::KIND, object.object_meta(), status)
    }

    /// The same for an object that has no type.
    pub fn any_status(kind: K, object: &ObjectMeta, status: &impl Serialize) -> Self {
        Self::new(
            kind,
            Key::of(object),
            Operation::Status,
            Change::Status(Preconditions::of(object), json!(status)),
        )
    }

    /// Sets each value at its JSON pointer.
    pub fn set<T: OfKind<K>>(
        object: &T,
        edit: K::Edit,
        values: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Self {
        Self::edit(T::KIND, object.object_meta(), edit, values)
    }

    /// The same for an object that has no type.
    pub fn edit(
        kind: K,
        object: &ObjectMeta,
        edit: K::Edit,
        values: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Self {
        Self::new(
            kind,
            Key::of(object),
            Operation::Edit(edit),
            Change::Set(
                Preconditions::of(object),
                values.into_iter().map(|(at, value)| (at, value.into())).collect(),
            ),
        )
    }

    /// The read that justifies it. A creation has none.
    pub fn preconditions(&self) -> Option<&Preconditions> {
        match &self.change {
            Change::Set(preconditions, _)
            | Change::Status(preconditions, _)
            | Change::Delete(preconditions) => Some(preconditions),
            Change::Create(_) => None,
        }
    }

    /// Deletes an object of a discovered kind.
    pub fn delete_from(resource: &Resource, object: &ObjectMeta) -> Self {
        Self { resource: resource.clone(), ..Self::delete(K::OTHER, object) }
    }

    /// Edits an object of a discovered kind.
    pub fn set_on(
        resource: &Resource,
        object: &ObjectMeta,
        edit: K::Edit,
        values: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Self {
        Self { resource: resource.clone(), ..Self::edit(K::OTHER, object, edit, values) }
    }

    /// Sets the API version, for a kind whose CRD decides it.
    #[must_use]
    pub fn in_version(self, version: &str) -> Self {
        Self { resource: Resource { version: version.to_owned(), ..self.resource }, ..self }
    }

    /// Sends it with this ServiceAccount's rights.
    pub fn by_account(self, account: &Key) -> Self {
        Self { account: Some(account.clone()), ..self }
    }

    /// Does not send it after this time.
    pub fn not_after(self, time: Timestamp) -> Self {
        Self { expires: Some(time), ..self }
    }

    /// Publishes the Event once the write has succeeded.
    pub fn with_event(self, event: Option<Event>) -> Self {
        Self { event, ..self }
    }

    /// Publishes the Event first, for a write after which the object is gone. Its name keeps a retry from repeating it.
    pub fn with_event_before_write(self, event: Option<Event>) -> Self {
        let name = |event: &Event| {
            text::name(
                &self.key.name,
                &text::hash(&json!([self.preconditions().map(|it| &it.uid), event.reason])),
                253,
            )
        };
        let event = event.map(|event| Event { name: Some(name(&event)), ..event });
        self.with_event(event)
    }

    /// What it does, without the values.
    pub fn operation(&self) -> Operation<K::Edit> {
        self.operation
    }

    pub(crate) fn id(&self) -> WriteId<K> {
        (self.resource.clone(), self.key.clone(), self.operation)
    }

    pub(crate) fn changed_nothing(&self, result: &ObjectMeta) -> bool {
        match &self.change {
            Change::Set(preconditions, _) | Change::Status(preconditions, _) => {
                result.resource_version.as_ref() == Some(&preconditions.resource_version)
            }
            Change::Create(_) | Change::Delete(_) => false,
        }
    }
}

impl<K: Scheme> fmt::Display for Write<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb: &dyn fmt::Display = match &self.operation {
            Operation::Create => &"create",
            Operation::Edit(edit) => edit,
            Operation::Status => &"write the status of",
            Operation::Delete => &"delete",
        };
        write!(f, "{verb} {} {}", self.resource.kind, self.key)
    }
}
