//! What a drain removes, and its record in a report.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::{Display, EnumString, VariantArray};

use crate::contents::{Kept, ObjectRef};
use crate::residue::Residue;
use crate::schema::is_default;

/// Something that a Destroy removes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray, Deserialize, Serialize, JsonSchema,
)]
#[strum(ascii_case_insensitive)]
pub enum Drain {
    /// Services of type LoadBalancer, and Ingresses and Gateways that have an address.
    LoadBalancers,
    /// VolumeSnapshots whose contents go with them.
    Snapshots,
    /// Claims whose volumes go with them, and the Pods that mount those.
    Volumes,
    /// Karpenter's NodePools and NodeClaims.
    Nodes,
}

impl Drain {
    /// Each of them.
    pub const ALL: &[Self] = Self::VARIANTS;
}

/// An object of a workload cluster, and what stands behind it at a provider.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CloudResource {
    /// The object.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// The address of a load balancer, the handle of a volume or snapshot, or the provider ID of a node.
    pub external_id: String,
}

/// What one drain would find, as the cluster was last seen.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct LastSeen {
    /// The drain.
    pub drain: Drain,
    /// What it would free.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<CloudResource>,
    /// How many more it would free than are named.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more: i32,
    /// What it would leave alone, because its policy is Retain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retained: Vec<Kept>,
}

/// One drain in a report.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DrainRecord {
    /// What is drained.
    pub drain: Drain,
    /// When it began.
    pub started: MicroTime,
    /// When it ended.
    pub finished: Option<MicroTime>,
    /// How many objects it has found to remove.
    #[serde(default, skip_serializing_if = "is_default")]
    pub found: i32,
    /// How many of those have gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gone: i32,
    /// Those that have gone and had an external ID. Past 250, they are only counted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub freed: Vec<CloudResource>,
    /// What has yet to go. It is written before anything is deleted.
    pub targets: Option<Vec<Residue>>,
    /// What has appeared since, or cannot be listed. It is not deleted, and ends as residue.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Residue>,
    /// What is left alone because its policy is Retain. It ends among the kept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retained: Vec<Kept>,
    /// Whether these lists are from the last seconds of the drain's time. Earlier ones may lack what appeared since.
    #[serde(rename = "listedAtEnd", default, skip_serializing_if = "is_default")]
    pub listed_at_end: bool,
    /// Since when a request of the drain has been failing.
    #[serde(rename = "failingSince", skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<MicroTime>,
    /// The latest failure.
    pub message: Option<String>,
}

impl DrainRecord {
    /// A drain that begins now.
    pub fn new(drain: Drain, started: MicroTime) -> Self {
        let (freed, others, retained) = Default::default();
        Self {
            drain,
            started,
            finished: None,
            found: 0,
            gone: 0,
            freed,
            targets: None,
            others,
            retained,
            listed_at_end: false,
            failing_since: None,
            message: None,
        }
    }
}
