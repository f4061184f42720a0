//! unmoor as a platform team runs it.

pub mod chart;
pub mod failover;
pub mod grants;
pub mod shards;
pub mod telemetry;
pub mod upgrade;

use serde_json::Value;
use unmoor_e2e::api::text;

/// Whether an entry of the audit log changes something other than a Lease.
fn is_write(request: &Value) -> bool {
    !matches!(text(&request["verb"]), "get" | "list" | "watch")
        && request["objectRef"]["resource"] != "leases"
}
