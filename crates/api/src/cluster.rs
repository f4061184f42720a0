//! The WorkloadCluster kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::Display;

use crate::cluster_ref::{ClusterRef, ClusterRefStatus};
use crate::drain::{Drain, LastSeen};
use crate::duration::Duration;
use crate::schema::{self, DATA_KEY, DNS_NAME, is_default};

/// How to reach the cluster, and what deleting this object means.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "unmoor.dev",
    version = "v1alpha1",
    kind = "WorkloadCluster",
    doc = "A WorkloadCluster is a cluster that unmoor installs Plugins on. Deleting it removes its \
           Plugins, as its deletionPolicy says, and writes a TeardownReport.",
    namespaced,
    status = "WorkloadClusterStatus",
    shortname = "wlc",
    category = "unmoor",
    selectable = ".spec.clusterRef.name",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#,
    printcolumn = r#"{"name":"Nodes","type":"integer","jsonPath":".status.readyNodes"}"#,
    printcolumn = r#"{"name":"Plugins","type":"integer","jsonPath":".status.plugins.total"}"#,
    printcolumn = r#"{"name":"Policy","type":"string","jsonPath":".spec.deletionPolicy"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkloadClusterSpec {
    /// The credentials that unmoor and Flux use for the cluster.
    pub kube_config: KubeConfig,
    /// What deleting this object does. Detach leaves the addons running. Offboard uninstalls them,
    /// dependents first. Destroy says that the cluster itself is going away, and uninstalls only the
    /// Plugins that opted in. It may be edited while the object is terminating.
    #[serde(default)]
    pub deletion_policy: Mode,
    /// How long a teardown may take once it has begun. The default fits inside Helm's five minutes.
    #[serde(default = "default_teardown_timeout")]
    pub teardown_timeout: Duration,
    /// What a Destroy first deletes from the cluster: any of LoadBalancers, Snapshots, Volumes and Nodes.
    /// This can delete data, and opts in to contact with the cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4), extend("x-kubernetes-list-type" = "set"))]
    pub drain: Vec<Drain>,
    /// How often the cluster is probed. After three intervals of failed probes, its HelmReleases are
    /// suspended until it answers again.
    #[serde(default = "default_probe_interval")]
    pub probe_interval: Duration,
    /// Stops all contact with the cluster: its HelmReleases are suspended, and probes, installs, removals and
    /// the teardown wait.
    #[serde(default)]
    pub suspend: bool,
    /// The origin: this cluster's object in Cluster API, Kamaji, Sveltos or Greenhouse, in this namespace.
    /// Pausing the origin pauses the cluster, and deleting it starts the teardown.
    pub cluster_ref: Option<ClusterRef>,
}

fn default_teardown_timeout() -> Duration {
    Duration::preset("4m30s", 270)
}

fn default_probe_interval() -> Duration {
    Duration::preset("1m", 60)
}

/// Where a kubeconfig is kept.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct KubeConfig {
    /// A Secret in this namespace. The kubeconfig's credentials must be inline: exec plugins are not
    /// run, and file paths are refused.
    pub secret_ref: SecretKeyRef,
}

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SecretKeyRef {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(DNS_NAME))]
    pub name: String,
    /// The key that holds the kubeconfig. As in Flux, if the default key is missing, value.yaml is read.
    #[serde(default = "default_key")]
    #[schemars(length(max = 253), pattern(DATA_KEY))]
    pub key: String,
}

fn default_key() -> String {
    "value".to_owned()
}

/// The mode of a teardown: Detach, Offboard or Destroy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Deserialize, Serialize, JsonSchema)]
pub enum Mode {
    /// The cluster lives on, and its addons keep running.
    #[default]
    Detach,
    /// The cluster lives on, and its addons are uninstalled.
    Offboard,
    /// The cluster is going away.
    Destroy,
}

/// What unmoor last saw of the cluster.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkloadClusterStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The last value of the annotation reconcile.fluxcd.io/requestedAt that has been acted on.
    pub last_handled_reconcile_at: Option<String>,

    /// Ready, Reachable and MachinesHooked, with Reconciling or Stalled as in kstatus.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// The Kubernetes version at the last successful probe.
    pub version: Option<String>,
    /// The number of Ready nodes at the last successful probe, if the credentials may list nodes.
    pub ready_nodes: Option<i32>,
    /// The resourceVersion of the kubeconfig Secret at the last successful probe.
    pub kube_config_version: Option<String>,
    /// Set to value.yaml while that key is read because the default key is missing.
    pub kube_config_key: Option<String>,
    /// True while the cluster's HelmReleases are suspended because it is dead, or is another cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parked: bool,
    /// How many Plugins name this cluster, and how many of them are Ready.
    pub plugins: Option<PluginCounts>,
    /// What was last seen of the clusterRef.
    pub cluster_ref: Option<ClusterRefStatus>,
    /// For each drain, the cloud resources that the cluster had when it last answered, a count of any more,
    /// and what would be retained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_seen: Vec<LastSeen>,
    /// The teardown's mode, and when it began.
    pub teardown: Option<Teardown>,
    /// A digest of the policy steps in the report. Steps that do not match it are not run.
    pub plan_seal: Option<String>,
    /// The name of the TeardownReport.
    pub report: Option<String>,
}

/// How many Plugins a cluster has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct PluginCounts {
    /// All of them.
    pub total: i32,
    /// Those that are Ready.
    pub ready: i32,
}

/// The clock of a teardown.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Teardown {
    /// How the cluster is leaving.
    pub mode: Mode,
    /// When this mode began. The deadline is teardownTimeout later.
    pub since: MicroTime,
    /// True while a Hold step keeps the teardown past its deadline.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    /// The deadline of the steps that follow a Hold step, if that is later than the teardown's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps_deadline: Option<MicroTime>,
}
