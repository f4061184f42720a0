//! Why and how a deleted cluster leaves.
//!
//! [`OriginState::read`] finds the cause that a clusterRef gives. [`ClusterDeletion::read`] puts a move and the removal of
//! unmoor before it, maps the cause to a mode, and says whether a pause holds it up.

use unmoor_api::{Cause, Mode, Teardown, TeardownReportSpec, TeardownReportStatus};
use unmoor_engine::Operation;

use super::access;
use crate::incidental::cascade;
use crate::incidental::crd_removal::unmoor_is_leaving;
use crate::incidental::namespace::namespace_is_terminating;
use crate::objects::report_key;
use crate::origin::{self, OriginPhase, OriginState};
use crate::prelude::*;

/// What a cluster's deletion means. Each reconcile works it out again.
pub(crate) struct ClusterDeletion<'a> {
    pub cluster: &'a WorkloadCluster,
    pub cause: Cause,
    pub mode: Mode,
    pub origin_state: OriginState,
    /// It is suspended or its origin is paused, so the teardown waits and no clock runs.
    pub paused: bool,
    /// Other teardowns take all that the controller can do, so this one waits and no clock runs.
    pub is_queued: bool,
    /// When this mode began.
    pub since: Timestamp,
    /// `status.teardown.since` is not saved yet. If saving it fails, the deadline counts from an earlier time that is
    /// stored.
    pub is_starting: bool,
    pub deadline: Timestamp,
    /// When uninstalls are abandoned. A teardown that has no such time does not end at its deadline.
    pub give_up: Option<Timestamp>,
    /// The last reconcile that ran the steps found a `Hold` step in the way.
    pub was_held: bool,
    /// The later deadline that such a step gave the steps after it. The report has it too, but may be unreadable.
    pub steps_deadline: Option<Timestamp>,
    pub namespace_is_terminating: bool,
    /// Its Secret is gone from a terminating namespace, where it cannot be created again.
    pub is_out_of_reach: bool,
}

impl<'a> ClusterDeletion<'a> {
    /// If a read is unknown, its last known value is used, so that the deadline still holds.
    pub fn read(cx: &Context<'a>, cluster: &'a WorkloadCluster) -> Decision<Self> {
        let mut batch = Batch::default();
        let namespace_is_terminating =
            batch.add(namespace_is_terminating(cx, cluster.namespace())) == Some(true);
        let unmoor_is_leaving = batch.add(unmoor_is_leaving(cx, Kind::Cluster)) == Some(true);
        let origin_state = batch.add(OriginState::read(cx, cluster));
        batch.flush()?;
        let origin_state = origin_state.map_or_else(|| OriginState::last_seen(cx, cluster), Ok)?;

        let cause = match origin_state.record.cause {
            _ if cluster.is_moving() => Cause::Moved,
            _ if unmoor_is_leaving => Cause::CrdRemoved,
            _ if cascade::is_orphaned(cx, cluster) => Cause::Orphaned,
            cause => cause.unwrap_or(Cause::Deleted),
        };
        let mode = match cause {
            Cause::Moved
            | Cause::CrdRemoved
            | Cause::Orphaned
            | Cause::ClusterRefAbsent
            | Cause::ClusterRefUnselected => Mode::Detach,
            Cause::ClusterRefDestroyed => Mode::Destroy,
            Cause::ClusterRefDeregistered | Cause::Deleted => cluster.spec.deletion_policy,
        };
        let paused =
            origin_state.pauses(cluster) && !origin::overrides_pause(cause) && !namespace_is_terminating;

        let clock = cluster.status.as_ref().and_then(|status| status.teardown.as_ref());
        // A move, unmoor's removal and a terminating namespace take the objects away whether unmoor is ready or not.
        let can_wait =
            clock.is_none() && !paused && !origin::overrides_pause(cause) && !namespace_is_terminating;
        let admitted = if can_wait { cx.observed.admitted_at(&cluster.key())? } else { cluster.deleted_at() };
        let is_queued = admitted.is_none();
        let clock = clock.filter(|clock| clock.mode == mode);
        let start = match (clock, admitted) {
            (Some(clock), _) => Some(clock.since.0),
            // A start that cannot be saved must not move with each reconcile, so the report's creation stands in for
            // it.
            (None, Some(admitted))
                if cx.observed.has_refused(Kind::Cluster, cluster.key(), Operation::Status) =>
            {
                let report =
                    catch(cx.observed.object(Kind::Report, &report_key(&cluster.key(), cluster.uid())))?;
                let began =
                    report.ok().flatten().and_then(Meta::created_at).map_or(admitted, |it| it.min(admitted));
                cluster.deleted_at().max(Some(began))
            }
            (None, _) => None,
        };
        let since = start.unwrap_or(stored(cx.now).0);
        let timeout = cluster.spec.teardown_timeout.get();
        let is_bounded = namespace_is_terminating || (!paused && mode != Mode::Offboard);
        let secret = || catch(cx.observed.object(Kind::Secret, &access::secret_key(cluster)));
        Ok(Self {
            cluster,
            cause,
            mode,
            origin_state,
            paused,
            is_queued,
            since,
            is_starting: start.is_none() && !paused,
            deadline: later(since, timeout),
            give_up: is_bounded.then(|| later(since, timeout / 2)),
            was_held: !namespace_is_terminating && clock.is_some_and(|clock| clock.held),
            steps_deadline: clock
                .filter(|_| !namespace_is_terminating)
                .and_then(|it| Some(it.steps_deadline.as_ref()?.0)),
            namespace_is_terminating,
            is_out_of_reach: namespace_is_terminating && matches!(secret()?, Ok(None)),
        })
    }

    /// Whether nobody meant the cluster to go. Nothing at all is uninstalled then.
    pub fn is_incidental(&self) -> bool {
        !matches!(self.cause, Cause::Deleted | Cause::ClusterRefDestroyed | Cause::ClusterRefDeregistered)
    }

    /// Whether the cluster has been rebuilt. Its Secret, and what a step matches, may be the new one's.
    pub fn has_successor(&self) -> bool {
        self.origin_state.phase == OriginPhase::Superseded
    }

    /// When uninstalls on the management cluster are abandoned. They may be what a drain needs, so they
    /// follow it, and a drain of a dead cluster takes all of the first half.
    pub fn management_give_up(&self) -> Option<Timestamp> {
        let drains = self.mode == Mode::Destroy && !self.cluster.spec.drain.is_empty();
        let extra = if drains { self.cluster.spec.teardown_timeout.get() / 4 } else { SignedDuration::ZERO };
        self.give_up.map(|give_up| later(give_up, extra))
    }

    pub fn clock(&self, held: bool, steps_deadline: Timestamp) -> Option<Teardown> {
        (!self.paused && !self.is_queued).then(|| Teardown {
            mode: self.mode,
            since: stored(self.since),
            held,
            steps_deadline: (steps_deadline > self.deadline).then(|| stored(steps_deadline)),
        })
    }
}

/// Returns once every read behind a [`ClusterDeletion`] has an answer. A teardown goes on past those that
/// fail, to reach its deadline, but it starts no uninstall, drain or step without them.
pub(crate) fn require_certainty(cx: &Context, cluster: &WorkloadCluster) -> Decision<()> {
    let reads = [
        namespace_is_terminating(cx, cluster.namespace()).map(drop),
        unmoor_is_leaving(cx, if cluster.is_terminating() { Kind::Cluster } else { Kind::Plugin }).map(drop),
        OriginState::read(cx, cluster).map(drop),
    ];
    Batch::all(reads).map(drop)
}

/// Whether the cluster has no drain, or its drains and the steps before them have ended.
pub(crate) fn drains_are_over(
    cluster: &WorkloadCluster,
    spec: &TeardownReportSpec,
    status: &TeardownReportStatus,
) -> bool {
    let has_ended =
        |drain| status.drains.iter().any(|record| record.drain == drain && record.finished.is_some());
    let steps_ended = status.workload_steps.iter().filter(|record| record.finished.is_some()).count();
    cluster.spec.drain.iter().all(|&drain| has_ended(drain) && steps_ended >= spec.plan.workload_steps.len())
}
