//! What to do about a WorkloadCluster.

mod health;
pub(crate) mod standing;
mod teardown;

use unmoor_api::condition::{self, READY};
use unmoor_api::{WorkloadCluster, keys};

use crate::world::object::{Key, Kind, Meta};
use crate::world::step::{Context, Flow, Rest};
use crate::world::write::Write;

pub(crate) fn decide(cx: &Context, key: &Key) -> Flow<Rest> {
    let Some(cluster) = cx.facts.get::<WorkloadCluster>(key)? else { return Ok(Rest::IDLE) };
    match (cluster.is_terminating(), cluster.is_held_by(keys::FINALIZER)) {
        (true, true) => teardown::decide(cx, cluster),
        (true, false) => Ok(Rest::IDLE),
        (false, false) => cx.apply(Write::add_finalizer(cluster, keys::FINALIZER)),
        // Kubernetes empties a namespace a few seconds after its deletion, in no order. Starting now
        // suspends the HelmReleases before that.
        (false, true) if standing::namespace_is_terminating(cx, &key.namespace)? => {
            cx.apply(Write::delete(Kind::Cluster, cluster))
        }
        (false, true) => health::decide(cx, cluster),
    }
}

/// Whether the last probe of the current spec succeeded.
pub(crate) fn is_ready(cluster: &WorkloadCluster) -> bool {
    cluster.status.as_ref().is_some_and(|status| {
        status.observed_generation == cluster.generation() && condition::is_true(&status.conditions, READY)
    })
}

/// What the cluster's Ready condition says.
pub(crate) fn ready_message(cluster: &WorkloadCluster) -> &str {
    let current = cluster.status.as_ref().filter(|status| status.observed_generation == cluster.generation());
    current
        .and_then(|status| condition::find(&status.conditions, READY))
        .map_or("It is being probed", |c| &c.message)
}
