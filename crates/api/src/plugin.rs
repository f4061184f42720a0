//! The Plugin kind.

use std::borrow::Cow;
use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::contents::{Collateral, Kept, ObjectRef, ReleaseObject, RemovalDetails};
use crate::duration::Duration;
use crate::flux::InventoryEntry;
use crate::helm::{self, ValuesFrom};
use crate::manifest::{self, MANIFESTS_CHART, MANIFESTS_CHART_VERSION, Manifest, manifests_secret};
use crate::report::Outcome;
use crate::residue::Residue;
use crate::schema::{self, DNS_LABEL, DNS_NAME, is_default};
use crate::values::RawValues;

/// What is installed, where it goes, and what deleting this object means.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "unmoor.dev",
    version = "v1alpha1",
    kind = "Plugin",
    doc = "A Plugin is one Helm release on one WorkloadCluster, installed through a Flux HelmRelease \
           of the same name. A deleted Plugin stays, saying why, until that HelmRelease is gone.",
    namespaced,
    status = "PluginStatus",
    shortname = "plg",
    category = "unmoor",
    selectable = ".spec.clusterName",
    selectable = ".spec.target",
    printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.clusterName"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.chartVersion"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = spec_rules()))]
#[non_exhaustive]
pub struct PluginSpec {
    /// The WorkloadCluster to install on, in this namespace. Immutable.
    #[schemars(length(max = 63), pattern(DNS_NAME))]
    pub cluster_name: String,
    /// A chart in a Helm repository. Set this, chartRef or manifests.
    pub chart: Option<Chart>,
    /// A Flux source that holds the chart, as in a HelmRelease, for a private CA or signatures. Immutable.
    pub chart_ref: Option<helm::ChartRef>,
    /// Plain Kubernetes objects, in place of a chart. They are installed as one Helm release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "manifests")]
    pub manifests: Vec<Manifest>,
    /// Applies the manifests only when they have this digest, and until then keeps the last ones. A preset with a
    /// rollout sets it, so that an edit to a ConfigMap or Secret reaches each cluster in its turn.
    #[schemars(pattern("^[0-9a-f]{24}$"))]
    pub manifests_digest: Option<String>,
    /// The name of the Helm release. It defaults to the Plugin's name, shortened with a hash if
    /// that is over 53 characters; for the target Management the default always ends in a hash.
    /// Immutable.
    #[schemars(length(max = 53), pattern(DNS_NAME))]
    pub release_name: Option<String>,
    /// The namespace to install into. It is created, and an uninstall leaves it. Immutable.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub target_namespace: String,
    /// The namespace where Helm keeps its record. It defaults to
    /// targetNamespace. Immutable.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub storage_namespace: Option<String>,
    /// Takes over an existing Helm release even if that changes its chart or drops values. Without this,
    /// such a Plugin shows Conflict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub take_over: bool,
    /// Values for the chart. They take precedence over valuesFrom.
    #[serde(default, skip_serializing_if = "RawValues::is_empty")]
    #[schemars(schema_with = "schema::free_form")]
    pub values: RawValues,
    /// ConfigMaps and Secrets in this namespace that hold values, as in a HelmRelease.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub values_from: Vec<helm::ValuesFrom>,
    /// Plugins on the same cluster that must be Ready before this one is installed, and that are
    /// not uninstalled while this one exists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub depends_on: Vec<Dependency>,
    /// What deleting this object does. Uninstall removes the release with Helm. Purge also deletes what Helm
    /// leaves, such as CRDs, claims and the namespace. Retain leaves the Helm release running. It may be
    /// edited while the object is terminating.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// What happens if the removal would destroy objects that are not the addon's.
    pub on_collateral: Option<OnCollateral>,
    /// What happens when the cluster is deleted with the policy Destroy. Skip sends it no request.
    /// Uninstall is for an addon that owns something outside its cluster.
    #[serde(default)]
    pub on_cluster_destroy: OnClusterDestroy,
    /// Where the Helm release goes. Workload is the cluster itself. Management is the management cluster, and
    /// needs serviceAccountName. Immutable.
    #[serde(default)]
    pub target: Target,
    /// The ServiceAccount whose rights the Helm release is installed, uninstalled and checked with. It is on
    /// the cluster that the Helm release goes to, in the namespace that is named like the Plugin's.
    #[schemars(length(max = 253), pattern(DNS_NAME))]
    pub service_account_name: Option<String>,
    /// Stops installs and upgrades. It never stops a deletion.
    #[serde(default)]
    pub suspend: bool,
    /// How often Flux reconciles the HelmRelease.
    #[serde(default = "default_interval")]
    pub interval: Duration,
    /// How long Helm waits for any one operation. Flux's default is 5m.
    pub timeout: Option<Duration>,
    /// How Helm installs, as in a HelmRelease, except that createNamespace defaults to true.
    pub install: Option<helm::Install>,
    /// How Helm upgrades, as in a HelmRelease.
    pub upgrade: Option<helm::Upgrade>,
    /// How Helm uninstalls, as in a HelmRelease. Edits still apply while the Plugin is terminating.
    pub uninstall: Option<helm::Uninstall>,
    /// Whether Flux looks for and corrects changes to the Helm release's objects, as in a HelmRelease.
    pub drift_detection: Option<helm::DriftDetection>,
    /// Changes to the rendered chart, applied in order, as in a HelmRelease.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub post_renderers: Vec<helm::PostRenderer>,
    /// Whether postRenderers also see the hooks, as in a HelmRelease. It needs Flux 2.9.
    #[schemars(extend("enum" = ["nohooks", "combined", "separate"]))]
    pub post_render_strategy: Option<String>,
    /// Labels and annotations for each of the Helm release's objects, as in a HelmRelease.
    pub common_metadata: Option<helm::CommonMetadata>,
    /// Whether and how the chart's tests run, as in a HelmRelease.
    pub test: Option<helm::Test>,
    /// How Helm rolls back, as in a HelmRelease.
    pub rollback: Option<helm::Rollback>,
    /// How Helm waits for the Helm release's objects, as in a HelmRelease.
    pub wait_strategy: Option<helm::WaitStrategy>,
    /// When custom resources count as healthy, as in a HelmRelease.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health_check_exprs: Vec<helm::HealthCheck>,
    /// How many revisions Helm keeps. Flux's default is 5. A removal reads at most 20.
    #[schemars(range(min = 1, max = 20))]
    pub max_history: Option<i32>,
    /// Whether Flux keeps one client for a whole reconcile, as in a HelmRelease.
    pub persistent_client: Option<bool>,
}

impl Plugin {
    /// Its chart, unless it has a chartRef. The chart of manifests has no repository: only the controller knows its URL.
    pub fn chart(&self) -> Option<&Chart> {
        static OF_MANIFESTS: LazyLock<Chart> = LazyLock::new(|| Chart {
            repository: String::new(),
            name: MANIFESTS_CHART.to_owned(),
            version: Some(MANIFESTS_CHART_VERSION.to_owned()),
            secret_ref: None,
            insecure: false,
        });
        if self.spec.manifests.is_empty() { self.spec.chart.as_ref() } else { Some(&OF_MANIFESTS) }
    }

    /// The name of the Secret with the last manifests that were valid.
    pub fn manifests_secret(&self) -> Option<String> {
        self.status.as_ref()?.manifests_digest.as_deref().map(manifests_secret)
    }

    /// The ConfigMaps and Secrets that hold its chart's values.
    pub fn values_from(&self) -> Cow<'_, [ValuesFrom]> {
        let Some(name) = self.manifests_secret() else { return Cow::Borrowed(&self.spec.values_from) };
        let (values_key, target_path, optional, literal) = Default::default();
        Cow::Owned(vec![ValuesFrom {
            kind: "Secret".to_owned(),
            name,
            values_key,
            target_path,
            optional,
            literal,
        }])
    }
}

/// Only a preset's manifests can be templates.
fn manifests(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = manifest::list_schema(generator);
    if let Some(Value::Object(properties)) = schema.pointer_mut("/items/properties") {
        properties.remove("template");
    }
    if let Some(Value::Array(rules)) = schema.pointer_mut("/items/x-kubernetes-validations") {
        rules.retain(|rule| rule["fieldPath"] != ".template");
    }
    schema
}

fn default_interval() -> Duration {
    Duration::preset("10m", 600)
}

/// CEL's optional syntax would be shorter, but the API server cannot bound its cost.
fn spec_rules() -> Value {
    let immutable = |field: &str, rule: String| {
        serde_json::json!({
            "rule": rule,
            "fieldPath": format!(".{field}"),
            "reason": "FieldValueForbidden",
            "message": "is immutable, because Flux would uninstall or abandon the release; create another Plugin",
        })
    };
    let same = |value: &str| format!("{value} == {}", value.replace("self.", "oldSelf."));
    let same_if_set = |field: &str, value: &str| {
        format!("{} && (!has(self.{field}) || {})", same(&format!("has(self.{field})")), same(value))
    };
    let immutables = [
        immutable("target", same("self.target")),
        immutable("clusterName", same("self.clusterName")),
        immutable("chart.name", same_if_set("chart", "self.chart.name")),
        immutable("chartRef", same_if_set("chartRef", "self.chartRef")),
        immutable("releaseName", same_if_set("releaseName", "self.releaseName")),
        immutable("targetNamespace", same("self.targetNamespace")),
        immutable(
            "storageNamespace",
            same("(has(self.storageNamespace) ? self.storageNamespace : self.targetNamespace)"),
        ),
    ];
    consistency_rules().into_iter().chain(immutables).collect()
}

/// The rules that also hold for a preset's template.
pub(crate) fn consistency_rules() -> [Value; 4] {
    [
        serde_json::json!({
            "rule": "[has(self.chart), has(self.chartRef), has(self.manifests)].exists_one(it, it)",
            "message": "set exactly one of chart, chartRef and manifests",
        }),
        serde_json::json!({
            "rule": "!has(self.manifests) || !(has(self.values) || has(self.valuesFrom))",
            "fieldPath": ".manifests", "message": "take no values or valuesFrom",
        }),
        serde_json::json!({
            "rule": "!has(self.manifests) || !has(self.upgrade) || !has(self.upgrade.preserveValues) || !self.upgrade.preserveValues",
            "fieldPath": ".manifests", "message": "take no upgrade.preserveValues, with which no object could be removed",
        }),
        serde_json::json!({
            "rule": "self.target != 'Management' || has(self.serviceAccountName)",
            "fieldPath": ".serviceAccountName", "message": "is needed for the target Management",
        }),
    ]
}

impl PluginSpec {
    /// The first immutable field in which `other` differs.
    pub fn immutable_difference(&self, other: &Self) -> Option<&'static str> {
        let chart = |spec: &Self| spec.chart.as_ref().map(|chart| chart.name.clone());
        let storage = |spec: &Self| spec.storage_namespace.as_ref().unwrap_or(&spec.target_namespace).clone();
        let differences = [
            ("target", self.target != other.target),
            ("clusterName", self.cluster_name != other.cluster_name),
            ("chart.name", chart(self) != chart(other)),
            ("chartRef", self.chart_ref != other.chart_ref),
            ("releaseName", self.release_name != other.release_name),
            ("targetNamespace", self.target_namespace != other.target_namespace),
            ("storageNamespace", storage(self) != storage(other)),
        ];
        differences.into_iter().find_map(|(field, differs)| differs.then_some(field))
    }
}

/// A chart in a Helm repository.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!self.?insecure.orValue(false) || self.repository.startsWith('oci://')",
    "fieldPath": ".insecure",
    "message": "applies only to an oci:// repository",
}]))]
#[non_exhaustive]
pub struct Chart {
    /// The repository's URL: https://, http:// or oci://.
    #[schemars(length(max = 2048), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^(https?|oci)://[^/@[:space:]]+(/[^[:space:]]*)?$')",
        "message": "must be an https://, http:// or oci:// URL without credentials, which go in secretRef",
    }]))]
    pub repository: String,
    /// The chart's name. Immutable.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// A version or a semver range. It defaults to the latest.
    #[schemars(length(min = 1, max = 253))]
    pub version: Option<String>,
    /// A Secret in this namespace with the repository's credentials, as for a Flux HelmRepository.
    pub secret_ref: Option<SecretRef>,
    /// Allows plain HTTP to an oci:// registry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure: bool,
}

/// A Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(DNS_NAME))]
    pub name: String,
}

/// Another Plugin on the same cluster.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.plugin) != has(self.preset)",
    "message": "set exactly one of plugin and preset",
}]))]
#[non_exhaustive]
pub struct Dependency {
    /// The Plugin of this name.
    #[schemars(length(max = 63), pattern(DNS_NAME))]
    pub plugin: Option<String>,
    /// The Plugin whose label unmoor.dev/preset has this value.
    #[schemars(length(max = 63), pattern(DNS_NAME))]
    pub preset: Option<String>,
}

/// Which cluster a Helm release goes to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Target {
    /// The Plugin's own cluster.
    #[default]
    Workload,
    /// The cluster that unmoor runs in.
    Management,
}

/// What deleting a Plugin means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum DeletionPolicy {
    /// Uninstall the Helm release.
    #[default]
    Uninstall,
    /// Leave the Helm release running.
    Retain,
    /// Uninstall the Helm release, and then delete what Helm leaves.
    Purge,
}

// The schema of an optional enum has the enum's description, and not the field's.
/// What happens if a removal would destroy objects that are not the addon's, such as the custom resources
/// of its CRDs. Hold, the default, waits for unmoor approve. Delete approves ahead of time. It may be edited
/// while the Plugin is terminating.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum OnCollateral {
    /// Wait until they are gone, or approved.
    Hold,
    /// Destroy them.
    Delete,
}

/// What happens to a Plugin when its cluster is destroyed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum OnClusterDestroy {
    /// Leave the Helm release to go with the cluster.
    #[default]
    Skip,
    /// Uninstall it first.
    Uninstall,
}

/// What unmoor last saw of the Helm release.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PluginStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The last value of the annotation reconcile.fluxcd.io/requestedAt that has been acted on.
    pub last_handled_reconcile_at: Option<String>,

    /// Ready, with Reconciling or Stalled as in kstatus. While a deleted Plugin waits, exactly one of
    /// UninstallPending and UninstallFailed is True.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// The Helm release that this Plugin owns, once it has had a HelmRelease or a handover.
    pub release_name: Option<String>,
    /// The identity of the workload cluster that the Helm release is on. Nothing is uninstalled from another.
    pub cluster_identity: Option<String>,
    /// The chart version of the latest revision.
    pub chart_version: Option<String>,
    /// The digest of the last manifests that were valid. The Secret unmoor-manifests-DIGEST holds them for Flux.
    pub manifests_digest: Option<String>,
    /// The Helm release's CRDs, Namespaces and claims, and the objects that an earlier revision may have
    /// left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ReleaseObject>,
    /// A hash of the Helm revision and inventory behind objects and sharedWith.
    pub inventory_hash: Option<String>,
    /// The first few Plugins that already had an object which this one's chart has too, in words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shared_with: Vec<String>,
    /// The progress of the uninstall, once one is wanted.
    pub uninstall: Option<UninstallStatus>,
    /// How the removal ends, once that is settled.
    pub ending: Option<Ending>,
}

/// What an uninstall must remember, because it goes with the HelmRelease.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UninstallStatus {
    /// The Helm release's objects, as Flux listed them.
    pub inventory: Option<Vec<InventoryEntry>>,
    /// What Helm's record adds to the inventory, or corrects in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ReleaseObject>,
    /// The latest revision in Helm's record, once that has been read. 0 means that there was none.
    pub revision: Option<i64>,
    /// What could not be read of the Helm release, so that objects may lack something.
    pub unread: Option<String>,
    /// The chart's name.
    pub chart: Option<String>,
    /// The chart's version.
    pub chart_version: Option<String>,
    /// The names of the chart's post-delete hooks, until Helm is seen to have run them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub post_delete_hooks: Vec<String>,
    /// The error of a post-delete hook. Helm does not run it again.
    pub hook_failure: Option<String>,
    /// What the removal would destroy that is not the Helm release's, and that has not been approved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub collateral: Vec<Collateral>,
    /// The value of the annotation unmoor.dev/approve-collateral that approves exactly that.
    pub collateral_digest: Option<String>,
    /// The collateral that has been approved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved: Vec<Collateral>,
    /// Since when the search for collateral has had no sure answer.
    pub unsure_since: Option<MicroTime>,
    /// Since when the removal has waited for deleted custom resources to go.
    pub clearing_since: Option<MicroTime>,
    /// The deleted Plugins that go first, because this removal would destroy objects of theirs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waits_for: Vec<String>,
    /// The first few objects that the removal waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remaining: Vec<Residue>,
    /// The objects of the manifest that have not been seen gone, once the check has begun.
    pub unconfirmed: Option<Vec<ObjectRef>>,
    /// What Purge has set out to delete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub purged: Vec<ObjectRef>,
    /// When the HelmRelease was created. Purge takes nothing older for the Helm release's by its name alone.
    pub helm_release_created: Option<Time>,
    /// True if the install made targetNamespace, and false if it was there before.
    pub made_namespace: Option<bool>,
    /// The identity of the cluster that the Helm release is on. No other cluster can show that it is gone.
    pub cluster_identity: Option<String>,
    /// True if Flux never got as far as to make a Helm release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub never_attempted: bool,
    /// The latest failure.
    pub failure: Option<String>,
    /// How often the cluster has come back during the uninstall. Each time, Flux is asked to retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recoveries: i32,
    /// When the HelmRelease was found gone, and the check of the workload cluster began.
    pub verifying_since: Option<MicroTime>,
}

/// How a Plugin's removal ends.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Ending {
    /// What became of the Helm release.
    pub outcome: Outcome,
    /// Why.
    pub message: String,
    /// What is, or may be, left on the workload cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub residue: Vec<Residue>,
    /// What stays by design.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<Kept>,
    /// What the removal did.
    #[serde(flatten)]
    pub details: RemovalDetails,
}

impl Ending {
    /// An ending that leaves nothing, and has no details yet.
    pub fn new(outcome: Outcome, message: String) -> Self {
        Self { outcome, message, residue: Vec::new(), kept: Vec::new(), details: RemovalDetails::default() }
    }
}
