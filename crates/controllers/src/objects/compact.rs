//! An object as a cache keeps it.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{from_slice, to_vec};
use unmoor_api::flux::HelmRelease;
use unmoor_api::{Plugin, RawValues};

use super::kind::Kind;
use super::object::{Body, Object};

/// A fleet has thousands of Plugins and HelmReleases, and decoded they take six times the room of their JSON.
pub struct Compact(Form);

enum Form {
    Plugin(Packed),
    Release(Packed),
    Whole(Object),
}

/// The values are kept beside the JSON, so that they stay shared.
struct Packed {
    json: Box<[u8]>,
    values: RawValues,
}

impl Packed {
    fn of<T: Clone + Serialize>(
        object: &T,
        values: &RawValues,
        place: fn(&mut T) -> &mut RawValues,
    ) -> Option<Self> {
        let json = if values.is_empty() {
            to_vec(object)
        } else {
            let mut rest = object.clone();
            std::mem::take(place(&mut rest));
            to_vec(&rest)
        };
        Some(Self { json: json.ok()?[..].into(), values: values.clone() })
    }

    fn open<T: DeserializeOwned>(
        &self,
        kind: Kind,
        place: fn(&mut T) -> &mut RawValues,
        body: fn(T) -> Body,
    ) -> Object {
        // If a type cannot read the JSON that it wrote, the object counts as undecodable, and never as absent.
        let Ok(mut object) = from_slice(&self.json) else {
            return Object::decode(kind, from_slice(&self.json).unwrap_or_default());
        };
        place(&mut object).clone_from(&self.values);
        Object::new(kind, body(object))
    }
}

fn plugin_values(plugin: &mut Plugin) -> &mut RawValues {
    &mut plugin.spec.values
}

fn release_values(release: &mut HelmRelease) -> &mut RawValues {
    &mut release.spec.values
}

impl Compact {
    /// An object of another kind, or one that does not decode, is kept as it is.
    pub fn of(object: &Object) -> Self {
        let compact = match object.body() {
            Body::Plugin(it) => Packed::of(it, &it.spec.values, plugin_values).map(Form::Plugin),
            Body::HelmRelease(it) => Packed::of(it, &it.spec.values, release_values).map(Form::Release),
            _ => None,
        };
        Self(compact.unwrap_or_else(|| Form::Whole(object.clone())))
    }

    pub fn open(&self) -> Object {
        match &self.0 {
            Form::Plugin(packed) => packed.open(Kind::Plugin, plugin_values, Body::Plugin),
            Form::Release(packed) => packed.open(Kind::HelmRelease, release_values, Body::HelmRelease),
            Form::Whole(object) => object.clone(),
        }
    }

    /// The object, if opening it costs nothing.
    pub fn whole(&self) -> Option<&Object> {
        if let Form::Whole(object) = &self.0 { Some(object) } else { None }
    }
}
