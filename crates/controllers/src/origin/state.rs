//! What a cluster's origin means for it: whether it is ready or paused, and whether to tear it down and why.

use unmoor_api::condition::{self, ClusterReason, READY};
use unmoor_api::{Cause, ClusterRefStatus};

use crate::incidental::namespace::namespace_is_terminating;
use crate::objects::locate;
use crate::prelude::*;
use crate::providers::{Provider, provider_of};
use crate::selector;

#[derive(Clone, Default)]
pub(crate) struct OriginState {
    /// `status.clusterRef`, as it is to be stored.
    pub record: ClusterRefStatus,
    pub phase: OriginPhase,
    /// The origin as it was seen being deleted.
    pub deleted: Option<Object>,
}

/// The origin as it is now.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum OriginPhase {
    /// There is no clusterRef, or it was not read.
    #[default]
    Unlinked,
    Unsupported,
    Absent,
    /// The cluster's teardown is decided, and another object has taken its origin's name.
    Superseded,
    Paused,
    NotReady,
    Ready,
}

/// Whether the cause is an intended deletion of the origin. Such a cause is final.
fn is_intended_deletion(cause: Cause) -> bool {
    matches!(cause, Cause::ClusterRefDestroyed | Cause::ClusterRefDeregistered)
}

/// Whether the cause applies even to a paused cluster. A move or the removal of a CRD cannot wait.
pub(crate) fn overrides_pause(cause: Cause) -> bool {
    matches!(cause, Cause::Moved | Cause::CrdRemoved)
}

/// Whether `--discover-selector` selects the origin, and it has a kubeconfig.
pub(super) fn is_discoverable(cx: &Context, provider: Provider, origin: &Object) -> bool {
    selector::selects(&cx.settings.discover_selector, origin)
        && (provider.adapter().kubeconfig)(origin.json()).is_some()
}

impl OriginState {
    /// `status.clusterRef`, as it is stored now.
    fn recorded(cluster: &WorkloadCluster) -> ClusterRefStatus {
        cluster.status.as_ref().and_then(|status| status.cluster_ref.clone()).unwrap_or_default()
    }

    /// The state to go by while the origin cannot be read, from the cluster's status and the cache.
    pub fn last_seen(cx: &Context, cluster: &WorkloadCluster) -> Decision<Self> {
        let origin =
            cluster.spec.cluster_ref.as_ref().and_then(|reference| locate(cluster.namespace(), reference));
        let cached = origin.map(|(kind, key)| cx.observed.cached_list(kind, &Scope::Cluster(key)));
        let seen = catch(cached.transpose())?.ok().flatten().and_then(|mut found| found.pop());
        let ready = cluster.status.as_ref().and_then(|status| condition::find(&status.conditions, READY));
        let was_paused =
            ready.is_some_and(|ready| ready.reason == ClusterReason::ClusterRefPaused.to_string());
        let is_paused = seen.map_or(was_paused, Object::is_paused_origin);
        let phase = if is_paused { OriginPhase::Paused } else { OriginPhase::Unlinked };
        let deleted = seen.filter(|seen| seen.is_terminating()).or(cx.history.deleted_origin.as_ref());
        Ok(Self { record: Self::recorded(cluster), phase, deleted: deleted.cloned() })
    }

    pub fn read(cx: &Context, cluster: &WorkloadCluster) -> Decision<Self> {
        let Some(reference) = &cluster.spec.cluster_ref else {
            return Ok(Self::unlinked(cluster, OriginPhase::Unlinked));
        };
        let Some(provider) = provider_of(reference) else {
            return Ok(Self::unlinked(cluster, OriginPhase::Unsupported));
        };
        let (kind, key) = (Kind::Origin(provider), Key::new(cluster.namespace(), &reference.name));
        let old = Self::recorded(cluster);

        // Once the teardown is decided, a new object of the origin's name is not this cluster's origin.
        let is_final = cluster.is_terminating() || old.cause.is_some_and(is_intended_deletion);
        let is_own = |object: &&Object| {
            let is_newer = cluster.deleted_at().is_some_and(|deleted| object.created_at() > Some(deleted));
            !is_final || old.uid.as_deref().map_or(!is_newer, |uid| uid == object.uid())
        };
        let found = cx.observed.object(kind, &key)?;
        let deletion = observed_deletion(cx, provider, &key, old.uid.as_deref(), is_own)?;
        let own =
            found.filter(|it| is_own(it) && deletion.is_none_or(|(deleted, _)| deleted.uid() == it.uid()));

        // An origin that is absent or unselected becomes a cause only after the teardown timeout.
        let is_discovered =
            cluster.label(keys::DISCOVERED).is_some() && cx.settings.discover.contains(&provider);
        let loss = match own {
            None => Some(Cause::ClusterRefAbsent),
            Some(own) if is_discovered && !is_discoverable(cx, provider, own) => {
                Some(Cause::ClusterRefUnselected)
            }
            Some(_) => None,
        };
        let lost_since = loss.map(|_| old.lost_since.clone().unwrap_or(stored(cx.now)));
        let timeout = cluster.spec.teardown_timeout.get();
        let is_overdue = lost_since.as_ref().is_some_and(|since| later(since.0, timeout) <= cx.now);
        let cause = match (old.cause, deletion) {
            (Some(cause), _) if cluster.is_terminating() && overrides_pause(cause) => Some(cause),
            (_, Some((_, cause))) => Some(cause),
            _ if cluster.is_terminating() && crd(cx, kind)?.is_some_and(Meta::is_terminating) => {
                Some(Cause::CrdRemoved)
            }
            // The cause that the teardown began with stays, or the cluster's deletionPolicy would take over.
            (Some(cause), None) if is_final => Some(cause),
            _ => loss.filter(|_| is_overdue),
        };

        let phase = match own {
            None if found.is_some() => OriginPhase::Superseded,
            None => OriginPhase::Absent,
            Some(own) if own.is_paused_origin() => OriginPhase::Paused,
            Some(own) if (provider.adapter().is_ready)(own.json()) => OriginPhase::Ready,
            Some(_) => OriginPhase::NotReady,
        };
        let uid = deletion.map(|(deleted, _)| deleted).or(own).map(|own| own.uid().to_owned()).or(old.uid);
        let lost_since = lost_since
            .filter(|_| cause.is_none_or(|cause| !is_intended_deletion(cause) && !overrides_pause(cause)));
        let deleted = deletion.map(|(deleted, _)| deleted.clone());
        Ok(Self { record: ClusterRefStatus { uid, lost_since, cause }, phase, deleted })
    }

    /// The state without a usable clusterRef, in which `deletionPolicy` decides. If the clusterRef is removed during a
    /// teardown, a Moved, CrdRemoved, Absent or Unselected cause is kept, so that the mode stays Detach.
    fn unlinked(cluster: &WorkloadCluster, phase: OriginPhase) -> Self {
        let is_kept = |cause: &Cause| cluster.is_terminating() && !is_intended_deletion(*cause);
        let cause = Self::recorded(cluster).cause.filter(is_kept);
        Self { record: ClusterRefStatus { cause, ..ClusterRefStatus::default() }, phase, deleted: None }
    }

    /// The value for `status.clusterRef`, which is left out while it is empty.
    pub fn stored(&self) -> Option<ClusterRefStatus> {
        Some(self.record.clone()).filter(|record| *record != ClusterRefStatus::default())
    }

    /// Whether the cluster is suspended, or its origin is paused.
    pub fn pauses(&self, cluster: &WorkloadCluster) -> bool {
        cluster.spec.suspend || self.phase == OriginPhase::Paused
    }

    /// Why unmoor is to delete the cluster, if it is.
    pub fn teardown_cause(&self, cluster: &WorkloadCluster) -> Option<Cause> {
        self.record.cause.filter(|cause| overrides_pause(*cause) || !self.pauses(cluster))
    }

    /// When an absent or unselected origin becomes a cause for a teardown.
    pub fn overdue_at(&self, cluster: &WorkloadCluster) -> Option<Timestamp> {
        Some(later(self.record.lost_since.as_ref()?.0, cluster.spec.teardown_timeout.get()))
    }
}

/// The origin, if it is being deleted or the watch showed it deleted, and the cause that this gives.
fn observed_deletion<'a>(
    cx: &Context<'a>,
    provider: Provider,
    key: &Key,
    known_uid: Option<&str>,
    is_own: impl Fn(&&Object) -> bool,
) -> Decision<Option<(&'a Object, Cause)>> {
    let found = cx.observed.object(Kind::Origin(provider), key)?;
    let from_watch = cx.history.deleted_origin.as_ref().filter(|gone| {
        (gone.kind(), gone.key()) == (Kind::Origin(provider), key.clone())
            && known_uid.is_none_or(|uid| uid == gone.uid())
            && found.is_none_or(|found| found.uid() != gone.uid())
    });
    // Kubernetes deletes what is in a namespace some seconds after the namespace itself.
    let goes_with_namespace = namespace_is_terminating(cx, &key.namespace)?;
    let mut deletion = None;
    let candidates =
        [(from_watch, true), (found.filter(|found| goes_with_namespace || found.is_terminating()), false)];
    for (deleted, is_gone) in candidates {
        let Some(deleted) = deleted.filter(&is_own) else { continue };
        deletion = deletion.or(cause_of(cx, provider, deleted, is_gone)?.map(|cause| (deleted, cause)));
    }
    Ok(deletion)
}

/// The cause that an origin's deletion gives. A paused origin gives none while it still exists.
fn cause_of(cx: &Context, provider: Provider, deleted: &Object, is_gone: bool) -> Decision<Option<Cause>> {
    if deleted.is_moving() {
        return Ok(Some(Cause::Moved));
    }
    // A CRD that is newer than the object has been reinstalled, so the object went with the earlier one.
    let crd_stays = crd(cx, Kind::Origin(provider))?
        .is_some_and(|crd| !crd.is_terminating() && crd.created_at() <= deleted.created_at());
    Ok(match provider.adapter().deletion {
        _ if !crd_stays => Some(Cause::CrdRemoved),
        _ if deleted.is_paused_origin() && !is_gone => None,
        // The provider was paused, so it destroyed nothing. People move a cluster by hand in this way.
        Cause::ClusterRefDestroyed if deleted.is_paused_origin() => Some(Cause::ClusterRefAbsent),
        cause => Some(cause),
    })
}

fn crd<'a>(cx: &Context<'a>, kind: Kind) -> Decision<Option<&'a Object>> {
    // The CRD's watch may lag behind the origin's, and the cause decides between a Destroy and a Detach.
    cx.observed.require_live()?;
    kind.crd().map_or(Ok(None), |key| cx.observed.object(Kind::Crd, &key))
}

/// The origin in words, such as `Cluster fleet/edge-1`.
pub(crate) fn title(cluster: &WorkloadCluster) -> String {
    let reference = cluster.spec.cluster_ref.as_ref();
    reference.map_or("its clusterRef".to_owned(), |reference| {
        format!("{} {}/{}", reference.kind, cluster.namespace(), reference.name)
    })
}
