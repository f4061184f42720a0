//! The permit with which a teardown drains its cluster, and runs steps there.

use unmoor_api::condition::{self, ClusterReason, REACHABLE};

use crate::fleet::{ContactableCluster, require_certainty};
use crate::prelude::*;
use crate::workload::Permit;

pub(super) fn confirm(cx: &Context, target: ContactableCluster) -> Decision<Permit> {
    require_certainty(cx, target.cluster)?;
    // Without its identity any cluster would pass, and a cluster that is leaving records no new one.
    let conditions = target.cluster.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let has_changed = condition::find(conditions, REACHABLE)
        .is_some_and(|it| it.reason == ClusterReason::IdentityChanged.to_string());
    if has_changed && target.cluster.annotation(keys::IDENTITY).is_none() {
        return Err(Yield::failed(
            "The kubeconfig led to another cluster than the one that was registered, and a teardown accepts no new one",
        ));
    }
    target.confirm(cx)?.map_err(|error| Yield::failed(error.message))
}
