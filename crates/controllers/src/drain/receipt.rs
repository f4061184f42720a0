//! The receipt: a report's entries for the cloud resources that a drain has freed, left and kept.

use unmoor_api::{
    CloudResource, Drain, DrainRecord, Kept, LastSeen, Location, ObjectRef, Residue, ResidueState, Role,
    TeardownReportStatus,
};

use super::targets::{self, DrainTarget};
use super::{MOST_NAMED, RETAINED};
use crate::prelude::*;
use crate::report::limits;
use crate::residue;
use crate::workload::drain_object::Detail;
use crate::workload::{DrainLists, DrainObject};

/// The first part of the remedy for a target whose deletion has begun.
const WAIT_FIRST: &str = "The cluster's controller is still working on it, so wait or allow more time if the cluster \
                          still runs. If not: ";

fn unknown(drain: Drain, object: ObjectRef, external_id: Option<String>, reason: &str) -> Residue {
    let thing = match drain {
        Drain::LoadBalancers => "load balancer",
        Drain::Snapshots => "snapshot",
        Drain::Volumes => "volume",
        Drain::Nodes => "node",
    };
    let remedy = match &external_id {
        Some(id) => format!("Delete the {thing} {id} at its provider"),
        None => format!("It had no {thing} yet. See that its provider has not made one since"),
    };
    Residue { external_id, ..residue::unknown(Location::Workload, object, reason, remedy) }
}

pub(super) fn present(
    drain: Drain,
    target: DrainTarget,
    external_id: Option<String>,
    reason: &str,
) -> Residue {
    let object = target.object;
    let mut item = unknown(drain, object.reference(), external_id, reason);
    (item.uid, item.state) = (Some(object.uid().to_owned()), ResidueState::Present);
    if object.is_terminating() {
        item.held_by = residue::finalizer_names(object.finalizers());
    }
    if target.is_going() {
        item.remedy.insert_str(0, WAIT_FIRST);
    } else if !matches!(object.detail, Detail::Bound { .. }) {
        item.remedy
            .insert_str(0, "It has not been deleted, so delete it if the cluster still runs. If not: ");
    }
    item
}

pub(super) fn freed(target: Residue) -> Option<CloudResource> {
    let object = ObjectRef::new((&target.api_group, &target.kind), &target.namespace, &target.name);
    Some(CloudResource { object, external_id: target.external_id? })
}

pub(super) fn retained(objects: &[&DrainObject]) -> Vec<Kept> {
    let kept = |object: &&DrainObject| Kept {
        location: Location::Workload,
        plugin: String::new(),
        object: object.reference(),
        role: Role::Retained,
        count: None,
        external_id: object.external_id.clone(),
        reason: match object.detail {
            Detail::Bound { is_retained: false, .. } => {
                "It was never bound, so no deletion frees it".to_owned()
            }
            _ => RETAINED.to_owned(),
        },
    };
    limits::kept(objects.iter().map(kept).collect(), MOST_NAMED / 2)
}

/// The cloud resources of an active cluster, stored in case it is dead by the time of its teardown. A kind that cannot
/// be listed keeps its entries from `old`.
pub(crate) fn last_seen(drain: Drain, lists: &DrainLists, old: Option<&LastSeen>) -> Option<LastSeen> {
    let Ok(found) = targets::find(drain, lists, &|_| false) else { return old.cloned() };
    let mut resources: Vec<CloudResource> = Vec::new();
    for DrainTarget { object, .. } in found.targets {
        let named = |external_id| CloudResource { object: object.reference(), external_id };
        resources.extend(object.external_id.clone().map(named));
    }
    let is_unlisted =
        |it: &&CloudResource| found.unlisted.iter().any(|(kind, _)| kind.resource().kind == it.object.kind);
    resources.extend(old.iter().flat_map(|old| &old.resources).filter(is_unlisted).cloned());
    let more = resources.split_off(MOST_NAMED.min(resources.len())).len().try_into().unwrap_or(i32::MAX);
    Some(LastSeen { drain, resources, more, retained: retained(&found.retained) })
}

/// Adds the residue of a drain that never managed to list, from what the cluster had when it last answered.
pub(crate) fn add_unseen(
    status: &mut TeardownReportStatus,
    drain: Drain,
    last_seen: &[LastSeen],
    cause: &str,
) {
    if let Some(seen) = last_seen.iter().find(|seen| seen.drain == drain) {
        let reason = "The cluster had it when it last answered";
        let named =
            |it: &CloudResource| unknown(drain, it.object.clone(), Some(it.external_id.clone()), reason);
        let more = (seen.more > 0).then(|| Residue {
            count: Some(seen.more),
            ..residue::unlisted(&format!("more {drain}"), reason)
        });
        residue::extend(&mut status.residue, seen.resources.iter().map(named).chain(more));
        status.kept.extend(seen.retained.iter().cloned());
    }
    let reason = format!("They could not be listed: {cause}");
    residue::extend(&mut status.residue, [residue::unlisted(&format!("drain {drain}"), &reason)]);
}

/// An entry for each open drain whose list is old when its time runs out, as after an outage of unmoor or a cluster.
pub(crate) fn outdated(drains: &[DrainRecord]) -> Vec<Residue> {
    let reason = "The report has no list from the end of the drain. Some of the objects that it names may have gone, \
                  and others may have appeared";
    let outdated = drains.iter().filter(|it| it.targets.is_some() && !it.listed_at_end);
    outdated.map(|it| residue::unlisted(&format!("drain {}", it.drain), reason)).collect()
}

/// Ends the drain at this index. Its remaining targets become residue, as they were last listed.
pub fn finish(status: &mut TeardownReportStatus, index: usize, last_seen: &[LastSeen], now: Timestamp) {
    let Some(record) = status.drains.get_mut(index).filter(|record| record.finished.is_none()) else {
        return;
    };
    (record.finished, record.failing_since) = (Some(stored(now)), None);
    let DrainRecord { drain, message, .. } = record.clone();
    let Some(mut left) = record.targets.take() else {
        return add_unseen(status, drain, last_seen, message.as_deref().unwrap_or("the drain ended first"));
    };
    let cause = message.map(|cause| format!(": {cause}")).unwrap_or_default();
    for item in &mut left {
        item.reason = text::tidy(&format!("It was still there when the drain ended{cause}"), 300);
    }
    left.append(&mut record.others);
    // After a failed request, nothing shows that the cluster's controllers are still at work.
    for item in left.iter_mut().filter(|_| record.message.is_some()) {
        item.remedy = item.remedy.trim_start_matches(WAIT_FIRST).to_owned();
    }
    // An Ingress shows the address of its controller's Service, which is not free while that is left.
    record.freed.retain(|it| !left.iter().any(|item| item.external_id.as_ref() == Some(&it.external_id)));
    status.kept.append(&mut record.retained);
    residue::extend(&mut status.residue, left);
}
