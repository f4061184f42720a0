//! Whether a cluster is staying or leaving, and how it leaves.

use jiff::{SignedDuration, Timestamp};
use unmoor_api::{Mode, Teardown, WorkloadCluster, keys};

use crate::conditions::{later, stored};
use crate::contact::{self, Approachable};
use crate::world::object::{Key, Kind, Meta};
use crate::world::step::{Batch, Context, Flow, catch};
use crate::world::write::Write;

/// A cluster as its Plugins and reports see it.
#[derive(Clone, Copy)]
pub(crate) enum Standing<'a> {
    /// It is confirmed absent.
    Absent,
    /// It is deleted, and its teardown is over. Someone else's finalizer keeps the object.
    Departed,
    /// It is deleted or about to be, and its teardown drives its Plugins.
    Leaving,
    Paused(&'a WorkloadCluster),
    Staying(Approachable<'a>),
}

impl<'a> Standing<'a> {
    pub fn read(cx: &Context<'a>, key: &Key) -> Flow<Self> {
        let Some(cluster) = cx.facts.get::<WorkloadCluster>(key)? else { return Ok(Self::Absent) };
        Ok(if cluster.is_terminating() {
            if cluster.is_held_by(keys::FINALIZER) { Self::Leaving } else { Self::Departed }
        } else if namespace_is_terminating(cx, &key.namespace)? {
            Self::Leaving
        } else if cluster.spec.suspend {
            Self::Paused(cluster)
        } else {
            Self::Staying(Approachable { cluster, until: None })
        })
    }

    pub fn cluster(self) -> Option<&'a WorkloadCluster> {
        match self {
            Self::Paused(cluster) | Self::Staying(Approachable { cluster, .. }) => Some(cluster),
            Self::Absent | Self::Departed | Self::Leaving => None,
        }
    }
}

/// How a deleted cluster leaves. It is worked out anew on each pass.
pub(crate) struct Departure<'a> {
    pub cluster: &'a WorkloadCluster,
    pub mode: Mode,
    /// It is only being moved, or unmoor is being removed. Nothing at all is uninstalled.
    pub is_incidental: bool,
    /// Its owner suspended it, so the teardown waits and no clock runs.
    pub paused: bool,
    /// When this mode began.
    pub since: Timestamp,
    pub deadline: Timestamp,
    /// When uninstalls are abandoned. A teardown that has no such time does not end at its deadline.
    pub give_up: Option<Timestamp>,
    /// The last pass that could tell found a `Hold` step in the way.
    pub was_held: bool,
    pub namespace_is_terminating: bool,
    /// Its Secret is gone from a terminating namespace, where it cannot be created again.
    pub is_out_of_reach: bool,
}

impl<'a> Departure<'a> {
    /// A read that is unknown leaves the owner's policy in force, so that the deadline still holds.
    /// It starts no uninstall, drain or step, because each makes the same read again and needs its answer.
    pub fn read(cx: &Context<'a>, cluster: &'a WorkloadCluster) -> Flow<Self> {
        let mut batch = Batch::default();
        let namespace_is_terminating =
            batch.add(namespace_is_terminating(cx, cluster.namespace())) == Some(true);
        let unmoor_is_leaving = batch.add(unmoor_is_leaving(cx)) == Some(true);
        batch.flush()?;

        let is_incidental = is_moving(cluster) || unmoor_is_leaving;
        let (mode, paused) = if is_incidental {
            (Mode::Detach, false)
        } else {
            (cluster.spec.deletion_policy, cluster.spec.suspend && !namespace_is_terminating)
        };
        let clock = cluster.status.as_ref().and_then(|status| status.teardown.as_ref());
        let clock = clock.filter(|clock| clock.mode == mode);
        let since = match (clock, cluster.deleted_at()) {
            (Some(clock), _) => clock.since.0,
            // A clock that cannot be saved must not start again on each pass.
            (None, Some(deleted)) if cx.facts.has_refused(&Write::status(cluster, &())) => deleted,
            (None, _) => stored(cx.now).0,
        };
        let timeout = cluster.spec.teardown_timeout.get();
        let is_bounded = namespace_is_terminating || (!paused && mode != Mode::Offboard);
        let secret = || catch(cx.facts.object(Kind::Secret, &contact::secret_key(cluster)));
        Ok(Self {
            cluster,
            mode,
            is_incidental,
            paused,
            since,
            deadline: later(since, timeout),
            give_up: is_bounded.then(|| later(since, timeout / 2)),
            was_held: !namespace_is_terminating && clock.is_some_and(|clock| clock.held),
            namespace_is_terminating,
            is_out_of_reach: namespace_is_terminating && matches!(secret()?, Ok(None)),
        })
    }

    /// When uninstalls on the management cluster are abandoned. They may be what a drain needs, so they
    /// follow it, and a drain of a dead cluster takes all of the first half.
    pub fn management_give_up(&self) -> Option<Timestamp> {
        let drains = self.mode == Mode::Destroy && !self.cluster.spec.drain.is_empty();
        let extra = if drains { self.cluster.spec.teardown_timeout.get() / 4 } else { SignedDuration::ZERO };
        self.give_up.map(|give_up| later(give_up, extra))
    }

    pub fn clock(&self, held: bool) -> Option<Teardown> {
        (!self.paused).then(|| Teardown { mode: self.mode, since: stored(self.since), held })
    }
}

pub(crate) fn is_moving(object: &impl Meta) -> bool {
    object.annotation(keys::DELETE_FOR_MOVE).is_some()
}

pub(crate) fn namespace_is_terminating(cx: &Context, namespace: &str) -> Flow<bool> {
    Ok(cx.facts.object(Kind::Namespace, &Key::global(namespace))?.is_some_and(Meta::is_terminating))
}

/// Whether one of our CRDs is terminating or gone. Its objects are then deleted with it, which is
/// nobody's wish to uninstall anything.
pub(crate) fn unmoor_is_leaving(cx: &Context) -> Flow<bool> {
    Ok(Batch::all(Kind::OURS.map(|kind| crd_is_leaving(cx, kind)))?.contains(&true))
}

pub(crate) fn crd_is_leaving(cx: &Context, kind: Kind) -> Flow<bool> {
    let Some(crd) = kind.crd() else { return Ok(false) };
    Ok(cx.facts.object(Kind::Crd, &crd)?.is_none_or(Meta::is_terminating))
}
