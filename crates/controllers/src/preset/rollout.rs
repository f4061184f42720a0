//! Rolling a change out: which outdated Plugins may be updated now.

use unmoor_api::condition::{self, PluginReason, REACHABLE, READY};
use unmoor_api::{Plugin, Target, WorkloadCluster};

use super::metadata::PREDATES_CLUSTER;
use crate::fleet::owns_release;
use crate::fleet::plugin_status::current_status;
use crate::objects::Meta;

/// A Plugin's state as a rollout sees it. Outdated Plugins are updated in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Availability {
    /// It has no Helm release yet, so a change cannot break anything.
    NotInstalled,
    Failed,
    Unready,
    Ready,
    /// Its cluster does not answer, or it is suspended. It is not updated, or all such Plugins would apply the change
    /// at once when they come back.
    Unreachable,
}

impl Availability {
    pub fn of(plugin: &Plugin, cluster: &WorkloadCluster) -> Self {
        let status = plugin.status.as_ref();
        let ready = status.and_then(|status| condition::find(&status.conditions, READY));
        let says = |reason: PluginReason| ready.is_some_and(|ready| ready.reason == reason.to_string());
        let is_reachable = plugin.spec.target == Target::Management || is_reachable(cluster);
        let is_suspended =
            plugin.spec.suspend || says(PluginReason::Suspended) || says(PluginReason::ClusterPaused);
        let is_observed = current_status(plugin).is_some();
        match ready {
            Some(_) if !owns_release(plugin) && plugin.annotation(PREDATES_CLUSTER).is_none() => {
                Self::NotInstalled
            }
            _ if !is_reachable || is_suspended => Self::Unreachable,
            Some(ready) if is_observed && ready.status == "True" => Self::Ready,
            _ if is_observed && says(PluginReason::ReleaseFailed) => Self::Failed,
            _ => Self::Unready,
        }
    }
}

pub(super) fn is_reachable(cluster: &WorkloadCluster) -> bool {
    cluster.status.as_ref().is_some_and(|status| condition::is_true(&status.conditions, REACHABLE))
}

/// Whether a probe has failed. A paused cluster is not probed.
pub(super) fn is_cut_off(cluster: &WorkloadCluster) -> bool {
    let reachable = cluster.status.as_ref().and_then(|status| condition::find(&status.conditions, REACHABLE));
    reachable.is_some_and(|reachable| reachable.status == "False")
}

/// How many more Plugins of one stage may be updated. Outdated ones must ask in the order of their [`Availability`].
pub(super) struct RolloutBudget {
    /// `None` if the preset has no `rollout`, and so no limit.
    free: Option<usize>,
    is_halted: bool,
}

impl RolloutBudget {
    /// `current` has the availability of each Plugin that has the change already. A `limit` of 0 closes a stage.
    pub fn new(limit: Option<usize>, current: &[Availability], is_halted: bool) -> Self {
        let in_flight = current.iter().filter(|it| **it == Availability::Unready).count();
        Self { free: limit.map(|limit| limit.saturating_sub(in_flight)), is_halted }
    }

    /// Whether a Plugin may be updated now. If so, it uses up its part of the budget.
    pub fn take(&mut self, availability: Availability) -> bool {
        match (&mut self.free, availability) {
            (None, _) | (_, Availability::NotInstalled) => true,
            (Some(0), _) | (_, Availability::Unreachable) => false,
            // A halted rollout still updates a Plugin that had failed before, because the change may be its fix.
            (_, Availability::Unready | Availability::Ready) if self.is_halted => false,
            (Some(free), _) => {
                *free -= 1;
                true
            }
        }
    }
}
