//! A WorkloadCluster that is deleted.

mod drain_failures;
mod drain_reports;
mod drains;
mod failures;
mod machines;
mod modes;
mod origins;
mod step_reports;
pub mod steps;
mod waits;

use serde_json::{Value, json};

use crate::model::World;

const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";
const GOES_BY_ITSELF: [&str; 3] = [
    "Management Plugin dns is Present",
    "It stays until its HelmRelease is gone",
    "It goes by itself...kubectl -n fleet describe plugin.unmoor.dev/dns",
];
const UNDELETED_HELM_RELEASE: [&str; 3] =
    ["Management HelmRelease dns is Present", "It could not be deleted", "It goes with its Plugin..."];

/// The cluster `edge`, with this deletionPolicy, a deadline of 100 s and the Plugin `dns`.
fn with_mode(mode: &str, plugin: Value) -> World {
    World::with(json!({ "deletionPolicy": mode, "teardownTimeout": "100s" }), &[("dns", plugin)])
}
