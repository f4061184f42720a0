//! Accessors for the metadata of any object.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use unmoor_api::keys;
use unmoor_engine::Key;

use super::object::Object;

/// Shorthand for an object's metadata.
pub trait Meta {
    fn meta(&self) -> &ObjectMeta;

    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    fn key(&self) -> Key {
        Key::of(self.meta())
    }

    fn uid(&self) -> &str {
        self.meta().uid.as_deref().unwrap_or_default()
    }

    /// The resourceVersion as a number, which orders the changes to the objects of one kind.
    fn revision(&self) -> Option<u64> {
        self.meta().resource_version.as_ref()?.parse().ok()
    }

    fn generation(&self) -> i64 {
        self.meta().generation.unwrap_or_default()
    }

    fn created_at(&self) -> Option<Timestamp> {
        self.meta().creation_timestamp.as_ref().map(|time| time.0)
    }

    fn deleted_at(&self) -> Option<Timestamp> {
        self.meta().deletion_timestamp.as_ref().map(|time| time.0)
    }

    fn is_terminating(&self) -> bool {
        self.deleted_at().is_some()
    }

    fn finalizers(&self) -> &[String] {
        self.meta().finalizers.as_deref().unwrap_or_default()
    }

    fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers().iter().any(|held| held == finalizer)
    }

    fn is_protected(&self) -> bool {
        self.annotation(keys::PROTECT) == Some("true")
    }

    /// Whether `clusterctl move` has copied it to another management cluster, and is deleting it here.
    fn is_moving(&self) -> bool {
        self.annotation(keys::DELETE_FOR_MOVE).is_some()
    }

    fn is_annotated_orphan(&self) -> bool {
        self.annotation(keys::ORPHAN) == Some("true")
    }

    /// The name of a HelmRelease's WorkloadCluster, if the HelmRelease is unmoor's. Labels alone do not make it so:
    /// people and tools copy those.
    fn managed_for(&self) -> Option<&str> {
        let is_ours =
            self.label(keys::PLUGIN) == Some(self.name()) && self.annotation(keys::PLACEMENT).is_some();
        self.label(keys::CLUSTER).filter(|_| is_ours)
    }

    /// The annotation with which a person asks for a reconcile.
    fn reconcile_requested_at(&self) -> Option<String> {
        self.annotation(unmoor_api::flux::REQUESTED_AT).map(str::to_owned)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.meta().labels.as_ref()?.get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.meta().annotations.as_ref()?.get(key).map(String::as_str)
    }
}

impl Meta for ObjectMeta {
    fn meta(&self) -> &ObjectMeta {
        self
    }
}

impl Meta for Object {
    fn meta(&self) -> &ObjectMeta {
        self.metadata()
    }
}
