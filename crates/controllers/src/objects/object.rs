//! The objects of the management cluster that a decision can read.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use unmoor_api::flux::{HelmRelease, Source};
use unmoor_api::{Plugin, PluginPreset, Target, TeardownPolicy, TeardownReport, WorkloadCluster, keys};
use unmoor_engine::{Key, OfKind};

use super::kind::Kind;
use super::meta::Meta;

/// A decoded object, cheap to clone. It has no `Debug`, because it may be a Secret.
#[derive(Clone)]
pub struct Object {
    kind: Kind,
    body: Arc<Body>,
}

#[expect(clippy::large_enum_variant, reason = "it is only ever held behind an Arc")]
pub enum Body {
    Cluster(WorkloadCluster),
    Plugin(Plugin),
    Preset(PluginPreset),
    Policy(TeardownPolicy),
    Report(TeardownReport),
    HelmRelease(HelmRelease),
    Source(Source),
    Secret(Secret),
    Metadata(ObjectMeta),
    Json(ObjectMeta, Value),
    Undecodable(Undecodable),
}

/// An object that does not decode, with enough of it to keep it from stalling the others.
pub struct Undecodable {
    pub metadata: ObjectMeta,
    pub json: Value,
    pub cause: String,
}

impl Object {
    /// Decodes what the API server sent. An object that does not fit its type is kept as [`Undecodable`].
    pub fn decode(kind: Kind, mut json: Value) -> Self {
        fn typed<T: DeserializeOwned>(json: &Value) -> Result<T, String> {
            // The decoder's own message may quote a value. Tracking the path is slow, so only a failure does.
            T::deserialize(json)
                .or_else(|_| serde_path_to_error::deserialize(json).map_err(|error| error.path().to_string()))
        }
        if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        let body = match kind {
            Kind::Cluster => typed(&json).map(Body::Cluster),
            Kind::Plugin => typed(&json).map(Body::Plugin),
            Kind::Preset => typed(&json).map(Body::Preset),
            Kind::Policy => typed(&json).map(Body::Policy),
            Kind::Report => typed(&json).map(Body::Report),
            Kind::HelmRelease => typed(&json).map(Body::HelmRelease),
            Kind::HelmChart | Kind::HelmRepository => typed(&json).map(Body::Source),
            Kind::Secret => typed(&json).map(Body::Secret),
            // `kubectl apply` copies the whole of a CRD into an annotation, and no decision reads those.
            Kind::Crd => {
                typed(&json["metadata"]).map(|it| Body::Metadata(ObjectMeta { annotations: None, ..it }))
            }
            Kind::ServiceAccount | Kind::Namespace | Kind::Machine | Kind::Manifests => {
                typed(&json["metadata"]).map(Body::Metadata)
            }
            Kind::Other | Kind::Origin(_) => {
                typed(&json["metadata"]).map(|metadata| Body::Json(metadata, json.take()))
            }
        };
        let body = body.unwrap_or_else(|field| {
            let metadata: ObjectMeta = typed(&json["metadata"]).unwrap_or_default();
            let cause = format!(
                "{} {} cannot be decoded at {field}: correct that field, or upgrade unmoor to match its CRDs",
                kind.name(),
                Key::of(&metadata)
            );
            Body::Undecodable(Undecodable { metadata, json, cause })
        });
        Self::new(kind, body)
    }

    pub(crate) fn new(kind: Kind, body: Body) -> Self {
        Self { kind, body: Arc::new(body) }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn key(&self) -> Key {
        Key::of(self.metadata())
    }

    /// Its metadata, which is there even if the rest does not decode.
    pub fn metadata(&self) -> &ObjectMeta {
        match self.body() {
            Body::Cluster(object) => &object.metadata,
            Body::Plugin(object) => &object.metadata,
            Body::Preset(object) => &object.metadata,
            Body::Policy(object) => &object.metadata,
            Body::Report(object) => &object.metadata,
            Body::HelmRelease(object) => &object.metadata,
            Body::Source(object) => &object.metadata,
            Body::Secret(object) => &object.metadata,
            Body::Metadata(metadata)
            | Body::Json(metadata, _)
            | Body::Undecodable(Undecodable { metadata, .. }) => metadata,
        }
    }

    /// The WorkloadCluster that it is, belongs to, or would be discovered as.
    pub fn cluster(&self) -> Option<Key> {
        let name = match (self.kind, self.body()) {
            (Kind::Cluster | Kind::Origin(_), _) => self.name(),
            (_, Body::Plugin(plugin)) => &plugin.spec.cluster_name,
            (Kind::Plugin, Body::Undecodable(undecodable)) => {
                undecodable.json["spec"]["clusterName"].as_str()?
            }
            (Kind::HelmRelease, _) => self.managed_for()?,
            (_, Body::Report(report)) => {
                return Some(Key::new(&report.spec.subject.namespace, &report.spec.cluster_name));
            }
            _ => return None,
        };
        Some(Key::new(self.namespace(), name))
    }

    /// The identity that it has recorded, if it is a WorkloadCluster.
    pub fn identity(&self) -> Option<&str> {
        self.annotation(keys::IDENTITY).filter(|_| self.kind == Kind::Cluster)
    }

    pub fn as_cluster(&self) -> Option<&WorkloadCluster> {
        WorkloadCluster::from_body(self.body())
    }

    pub fn as_plugin(&self) -> Option<&Plugin> {
        Plugin::from_body(self.body())
    }

    pub fn as_preset(&self) -> Option<&PluginPreset> {
        PluginPreset::from_body(self.body())
    }

    /// The PluginPreset that owns it.
    pub fn preset(&self) -> Option<Key> {
        Some(Key::new(self.label(keys::PRESET_NAMESPACE)?, self.label(keys::PRESET)?))
    }

    /// The object that a WorkloadCluster's clusterRef names, if that is of a known kind, or a Machine's Cluster.
    pub fn origin(&self) -> Option<(Kind, Key)> {
        if self.kind == Kind::Machine {
            let cluster = Key::new(self.namespace(), self.label(keys::CLUSTER_API_NAME)?);
            return Some((Kind::Origin(crate::providers::Provider::CLUSTER_API), cluster));
        }
        super::kind::locate(self.namespace(), self.as_cluster()?.spec.cluster_ref.as_ref()?)
    }

    /// Whether it is an origin whose cluster is not to be contacted, because it is deleted, paused or moving.
    pub fn is_off_limits(&self) -> bool {
        matches!(self.kind, Kind::Origin(_)) && (self.is_terminating() || self.is_paused_origin())
    }

    /// A move pauses an origin. If that pause is gone, the move's annotation says the same.
    pub(crate) fn is_paused_origin(&self) -> bool {
        matches!(self.kind, Kind::Origin(provider) if provider.adapter().is_paused(self.json()) || self.is_moving())
    }

    pub fn as_report(&self) -> Option<&TeardownReport> {
        TeardownReport::from_body(self.body())
    }

    /// Whether it is a Plugin whose release goes to the management cluster, or such a Plugin's HelmRelease.
    pub fn targets_management(&self) -> bool {
        match self.body() {
            Body::Plugin(plugin) => plugin.spec.target == Target::Management,
            Body::HelmRelease(release) => !release.spec.is_remote() && self.cluster().is_some(),
            _ => false,
        }
    }

    /// Whether it is a HelmRelease that waits for Flux to uninstall it.
    pub fn is_being_uninstalled(&self) -> bool {
        matches!(self.body(), Body::HelmRelease(release) if self.is_terminating() && release.spec["suspend"] != true)
    }

    /// Whether it is a Machine that has unmoor's pre-terminate hook.
    pub fn is_hooked(&self) -> bool {
        self.annotation(keys::PRE_TERMINATE_HOOK).is_some()
    }

    /// Why it does not decode, if it does not.
    pub fn undecodable(&self) -> Option<&str> {
        if let Body::Undecodable(undecodable) = self.body() { Some(&undecodable.cause) } else { None }
    }

    /// As much of it as unmoor keeps. Of a Secret, that is only the metadata.
    pub fn to_json(&self) -> Value {
        match self.body() {
            Body::Cluster(object) => json!(object),
            Body::Plugin(object) => json!(object),
            Body::Preset(object) => json!(object),
            Body::Policy(object) => json!(object),
            Body::Report(object) => json!(object),
            Body::HelmRelease(object) => json!(object),
            Body::Source(object) => json!(object),
            Body::Secret(_) | Body::Metadata(_) => json!({ "metadata": self.metadata() }),
            Body::Json(_, json) | Body::Undecodable(Undecodable { json, .. }) => json.clone(),
        }
    }

    /// All of an object whose kind has no type here.
    pub fn json(&self) -> &Value {
        if let Body::Json(_, json) = self.body() { json } else { &Value::Null }
    }

    pub fn body(&self) -> &Body {
        &self.body
    }

    pub fn typed<T: Typed>(&self) -> Result<&T, String> {
        match self.body() {
            Body::Undecodable(undecodable) => Err(undecodable.cause.clone()),
            body => T::from_body(body).ok_or_else(|| format!("{} is a {}", self.key(), self.kind.name())),
        }
    }
}

/// A type that an [`Object`] can hold.
pub trait Typed: Meta {
    fn from_body(body: &Body) -> Option<&Self>;
}

macro_rules! typed {
    ($($type:ty => $variant:ident $(as $kind:ident)?,)*) => {$(
        impl Meta for $type {
            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }
        }

        impl Typed for $type {
            fn from_body(body: &Body) -> Option<&Self> {
                if let Body::$variant(object) = body { Some(object) } else { None }
            }
        }

        $(impl OfKind<Kind> for $type {
            const KIND: Kind = Kind::$kind;

            fn object_meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn from_object(object: &Object) -> Result<&Self, String> {
                object.typed()
            }
        })?
    )*};
}

typed! {
    WorkloadCluster => Cluster as Cluster,
    Plugin => Plugin as Plugin,
    PluginPreset => Preset as Preset,
    TeardownPolicy => Policy as Policy,
    TeardownReport => Report as Report,
    HelmRelease => HelmRelease as HelmRelease,
    Secret => Secret as Secret,
    Source => Source,
}
