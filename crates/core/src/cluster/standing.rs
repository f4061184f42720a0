//! Whether a cluster is staying, waiting or leaving.

use jiff::{SignedDuration, Timestamp};
use unmoor_api::condition::ClusterReason;
use unmoor_api::{WorkloadCluster, keys};

use crate::contact::Approachable;
use crate::origin::link::{self, Link};
use crate::time::later;
use crate::world::object::{Key, Kind, Meta};
use crate::world::step::{Batch, Context, Flow, Interrupt};

/// A cluster as its Plugins and reports see it.
#[derive(Clone, Copy)]
pub(crate) enum Standing<'a> {
    /// It is confirmed absent.
    Absent,
    /// It is deleted, and its teardown is over. Someone else's finalizer keeps the object.
    Departed,
    /// It is deleted or about to be, and its teardown drives its Plugins.
    Leaving(&'a WorkloadCluster),
    Paused(&'a WorkloadCluster),
    Staying(Approachable<'a>),
}

impl<'a> Standing<'a> {
    pub fn read(cx: &Context<'a>, key: &Key) -> Flow<Self> {
        let Some(cluster) = cx.facts.get::<WorkloadCluster>(key)? else { return Ok(Self::Absent) };
        if cluster.is_terminating() {
            return Ok(if cluster.is_held_by(keys::FINALIZER) {
                Self::Leaving(cluster)
            } else {
                Self::Departed
            });
        }
        let mut batch = Batch::default();
        let (is_doomed, link) =
            (batch.add(namespace_is_terminating(cx, &key.namespace)), batch.add(Link::read(cx, cluster)));
        batch.flush()?;
        Ok(match (is_doomed, link) {
            (Some(true), _) => Self::Leaving(cluster),
            (_, Some(link)) if link.ends(cluster).is_some() => Self::Leaving(cluster),
            (Some(false), Some(link)) if link.pauses(cluster) => Self::Paused(cluster),
            (Some(false), Some(_)) => Self::Staying(Approachable { cluster, until: None }),
            _ => return Err(Interrupt::Stuck(batch.stuck.unwrap_or_default())),
        })
    }

    pub fn cluster(self) -> Option<&'a WorkloadCluster> {
        match self {
            Self::Paused(cluster) | Self::Staying(Approachable { cluster, .. }) => Some(cluster),
            Self::Absent | Self::Departed | Self::Leaving(_) => None,
        }
    }
}

pub(crate) fn pause_reason(cluster: &WorkloadCluster) -> ClusterReason {
    if cluster.spec.suspend { ClusterReason::Suspended } else { ClusterReason::ClusterRefPaused }
}

/// Why a paused cluster waits, and how to go on.
pub(crate) fn pause_message(cluster: &WorkloadCluster) -> String {
    match cluster.spec.suspend {
        true => format!("WorkloadCluster {} is suspended; clear its spec.suspend to go on", cluster.name()),
        false => format!("{} is paused; resume it to go on", link::title(cluster)),
    }
}

pub(crate) fn is_moving(object: &impl Meta) -> bool {
    object.annotation(keys::DELETE_FOR_MOVE).is_some()
}

/// A move deletes a namespace's objects in no order, and pauses only Cluster API's clusters. What it has
/// taken is not made again until this time, or two management clusters would have it.
pub(crate) fn move_ends(cx: &Context, namespace: &str) -> Option<Timestamp> {
    let seen = cx.facts.memory.moves.get(namespace)?;
    Some(later(*seen, SignedDuration::from_mins(5))).filter(|end| cx.now < *end)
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
