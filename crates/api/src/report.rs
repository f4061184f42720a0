//! The TeardownReport kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantNames};

use crate::Mode;

/// What was removed, and when that began.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "unmoor.dev",
    version = "v1alpha1",
    kind = "TeardownReport",
    doc = "A TeardownReport records the removal of a WorkloadCluster, or of a Plugin that may have left \
           something behind. It outlives its subject's namespace. Creating one removes nothing.",
    status = "TeardownReportStatus",
    shortname = "tdr",
    category = "unmoor",
    printcolumn = r#"{"name":"Kind","type":"string","jsonPath":".spec.subject.kind"}"#,
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".status.mode"}"#,
    printcolumn = r#"{"name":"Verdict","type":"string","jsonPath":".status.verdict"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct TeardownReportSpec {
    /// The object that was deleted.
    pub subject: Subject,
    /// The WorkloadCluster concerned, in the subject's namespace.
    pub cluster_name: String,
    /// The UID of that cluster's kube-system namespace. Residue is re-read on no other cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_identity: Option<String>,
    /// When the subject was deleted.
    pub started: MicroTime,
}

/// The object that a report is about.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct Subject {
    /// WorkloadCluster or Plugin.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID, which tells it from a later object of the same name.
    pub uid: String,
}

/// How the removal went, and what is left.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TeardownReportStatus {
    /// How the cluster left. A Plugin's report has no mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Running or Blocked while the teardown lasts. Then Clean if nothing is left, Residue if
    /// something is, and Unknown if that could not be read.
    pub verdict: Verdict,
    /// The verdict in a sentence.
    #[serde(default)]
    pub message: String,
    /// When the removal ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished: Option<MicroTime>,
    /// When the verdict became Clean. The report expires some time after this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clean_since: Option<MicroTime>,
    /// What became of each Plugin's release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plugins: Vec<PluginRecord>,
    /// What is, or may be, left. An entry is dropped once it is read as gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub residue: Vec<Residue>,
}

/// The state of a removal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Deserialize, Serialize, JsonSchema)]
pub enum Verdict {
    /// It is under way.
    #[default]
    Running,
    /// It waits for a person.
    Blocked,
    /// Nothing is left that should not be.
    Clean,
    /// Something is left.
    Residue,
    /// Something could not be read.
    Unknown,
}

/// One Plugin in a report.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct PluginRecord {
    /// The Plugin's name.
    pub name: String,
    /// The Plugin's UID.
    pub uid: String,
    /// What became of its release.
    pub outcome: Outcome,
    /// Why.
    pub message: String,
    /// When the outcome was settled.
    pub settled: MicroTime,
}

/// What became of a Plugin's release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantNames, Deserialize, Serialize, JsonSchema)]
pub enum Outcome {
    /// The release and its objects are confirmed gone.
    Uninstalled,
    /// It was left to go with its cluster.
    Skipped,
    /// It was left running.
    Retained,
    /// Another Plugin took it over.
    HandedOver,
    /// There was nothing to remove.
    NeverInstalled,
    /// The HelmRelease went, but objects or Helm's record remain.
    Incomplete,
    /// An uninstall was wanted, and given up.
    Abandoned,
    /// The HelmRelease went, and the check could not be made.
    Unverified,
}

impl Outcome {
    /// Whether the release ended as it was meant to.
    pub fn is_clean(self) -> bool {
        !matches!(self, Self::Incomplete | Self::Abandoned | Self::Unverified)
    }
}

/// Something that is, or may be, left.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Residue {
    /// The cluster that it is on: Management or Workload.
    pub location: Location,
    /// Its API group, which is empty for the core group. The group helm.sh stands for Helm's record
    /// of a release, and the kind Unlisted for things that could not be named one by one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_group: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name, or * for all of the cluster's objects of this kind.
    pub name: String,
    /// Its UID, if that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Present, or Unknown if it could not be read.
    pub state: ResidueState,
    /// The finalizers that hold it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_by: Vec<String>,
    /// Why it is left.
    pub reason: String,
    /// How to clear it.
    pub remedy: String,
}

/// Which cluster something is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Location {
    /// The cluster that unmoor runs in.
    Management,
    /// The cluster that the Plugin was installed on.
    Workload,
}

/// How sure it is that something is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ResidueState {
    /// It was there when last seen.
    Present,
    /// It could not be read.
    Unknown,
}
