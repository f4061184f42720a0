//! An object of any kind as a watch reads it, so that one that does not decode cannot fail a whole list.

use std::borrow::Cow;
use std::fmt;

use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use unmoor_controllers::{Kind, Object};

/// Unlike a `DynamicObject`, it skips the managed fields unread. They are most of an object.
#[derive(Clone, Debug)]
pub(super) struct RawObject {
    /// Only what a watch needs to resume.
    metadata: ObjectMeta,
    content: Content,
}

/// A page of a list is in memory all at once, so the kinds that may have large values are decoded as they are read.
#[derive(Clone)]
enum Content {
    Decoded(Object),
    Json(Value),
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Content").finish_non_exhaustive()
    }
}

impl RawObject {
    pub fn decode(self, kind: Kind) -> Object {
        match self.content {
            Content::Decoded(object) => object,
            Content::Json(json) => Object::decode(kind, json),
        }
    }
}

struct Fields(Map<String, Value>);

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            match &*name {
                "managedFields" => _ = map.next_value::<IgnoredAny>()?,
                "metadata" => _ = self.0.insert(name, map.next_value::<Self>()?.0.into()),
                _ => _ = self.0.insert(name, map.next_value()?),
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Map::new()))
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::Object(Fields::deserialize(deserializer)?.0);
        let resource_version = json["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        let content =
            match [Kind::Plugin, Kind::HelmRelease].into_iter().find(|kind| json["kind"] == kind.name()) {
                Some(kind) => Content::Decoded(Object::decode(kind, json)),
                None => Content::Json(json),
            };
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, content })
    }
}

impl kube::Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = <DynamicObject as kube::Resource>::Scope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
