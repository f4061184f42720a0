//! The slices of Flux's kinds that unmoor reads.
//!
//! Specs stay as JSON and every status field has a default, so that a newer Flux still decodes.

use std::ops::Index;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::values::RawValues;

/// The finalizer that Flux's controllers put on their objects.
pub const FINALIZER: &str = "finalizers.fluxcd.io";
/// The annotation that asks Flux to reconcile. Flux echoes it in `status.lastHandledReconcileAt`.
pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// The annotation that makes Flux forget its failures, if it has the value of [`REQUESTED_AT`].
pub const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
/// The label in which Flux writes a HelmRelease's name on each object of its Helm release.
pub const NAME_LABEL: &str = "helm.toolkit.fluxcd.io/name";
/// The same for the HelmRelease's namespace.
pub const NAMESPACE_LABEL: &str = "helm.toolkit.fluxcd.io/namespace";

/// The label that gives an object to one shard of Flux, and a namespace to one shard of unmoor.
pub const SHARD: &str = "sharding.fluxcd.io/key";

/// A `helm.toolkit.fluxcd.io/v2` HelmRelease.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HelmRelease {
    /// The usual metadata.
    pub metadata: ObjectMeta,
    /// The whole spec.
    pub spec: HelmReleaseSpec,
    /// What Flux reports.
    pub status: HelmReleaseStatus,
}

/// A HelmRelease's spec. Its index gives any field but `values`, which may be large, and stay undecoded.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct HelmReleaseSpec {
    /// The values for the chart.
    pub values: RawValues,
    other_fields: Value,
}

impl HelmReleaseSpec {
    /// Whether Flux installs it through a kubeconfig, and not on the cluster that it runs in.
    pub fn is_remote(&self) -> bool {
        !self["kubeConfig"].is_null()
    }

    /// All of it, with the values.
    pub fn to_json(&self) -> Value {
        let mut spec = self.other_fields.clone();
        if let Some(fields) = spec.as_object_mut().filter(|_| !self.values.is_empty()) {
            fields.insert("values".to_owned(), self.values.decode().into());
        }
        spec
    }
}

impl From<Value> for HelmReleaseSpec {
    fn from(mut spec: Value) -> Self {
        let values = spec.get_mut("values").and_then(Value::as_object_mut).map(std::mem::take);
        Self { values: values.unwrap_or_default().into(), other_fields: spec }
    }
}

impl Index<&str> for HelmReleaseSpec {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        debug_assert_ne!(field, "values");
        &self.other_fields[field]
    }
}

impl Serialize for HelmReleaseSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.values.is_empty() {
            self.other_fields.serialize(serializer)
        } else {
            self.to_json().serialize(serializer)
        }
    }
}

/// What Flux reports of a Helm release.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct HelmReleaseStatus {
    /// The last generation that Flux finished with. A failed reconcile leaves it behind.
    pub observed_generation: i64,
    /// Ready, Released, Remediated and the kstatus conditions.
    pub conditions: Vec<Condition>,
    /// The last value of [`REQUESTED_AT`] that a reconcile saw, failed ones included.
    pub last_handled_reconcile_at: Option<String>,
    /// Set once Flux is about to run Helm for the first time.
    pub storage_namespace: Option<String>,
    /// How many reconciles have failed.
    pub failures: i64,
    /// The revisions that Flux made.
    pub history: Vec<Snapshot>,
    /// The objects of the latest revision, even if that failed, and whatever is in the chart's `crds`
    /// directory.
    pub inventory: Option<Inventory>,
}

/// One revision of a Helm release.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Snapshot {
    /// The Helm release's name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The namespace that it was installed into.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Helm's revision number. The highest is current.
    pub version: i64,
    /// Helm's word for its state, such as `deployed` or `failed`.
    pub status: String,
    /// The chart's version.
    pub chart_version: String,
}

/// The objects of a Helm release.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Inventory {
    /// One entry for each object.
    pub entries: Vec<InventoryEntry>,
}

/// One object of a Helm release.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct InventoryEntry {
    /// The object, as namespace_name_group_kind.
    pub id: String,
    /// The version of its API.
    pub v: String,
}

/// A `source.toolkit.fluxcd.io/v1` HelmChart or HelmRepository.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Source {
    /// The usual metadata.
    pub metadata: ObjectMeta,
    /// The whole spec.
    pub spec: Value,
    /// What Flux reports.
    pub status: SourceStatus,
}

/// What Flux reports of a source.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SourceStatus {
    /// The name of the chart that a HelmChart has fetched.
    pub observed_chart_name: Option<String>,
    /// Ready, among others.
    pub conditions: Vec<Condition>,
}
