//! The Pods of a Helm release's workloads. Helm is done once a Deployment is gone, while its Pods may run on for long.

use std::collections::BTreeSet;

use unmoor_api::{ObjectRef, ReleaseObject, Residue};
use unmoor_engine::Resource;

use super::{WILDCARD, release};
use crate::contents::owners;
use crate::fleet::View;
use crate::flux::placement::ReleaseId;
use crate::prelude::*;
use crate::workload::LiveObject;
use crate::workload::live::kinds;

const REPLICA_SET: (&str, &str) = ("apps", "ReplicaSet");

/// The kinds that own Pods directly.
const POD_OWNERS: [(&str, &str); 5] =
    [REPLICA_SET, kinds::STATEFUL_SET, ("apps", "DaemonSet"), kinds::JOB, ("", "ReplicationController")];

/// The kinds that own Pods through another kind, whose objects they name `OWNER-SUFFIX`.
const INDIRECT_OWNERS: [((&str, &str), (&str, &str)); 2] =
    [(("apps", "Deployment"), REPLICA_SET), (("batch", "CronJob"), kinds::JOB)];

/// A Pod whose workload has been deleted.
pub(crate) struct LeftPod<'a> {
    pub pod: &'a LiveObject,
    workload: ObjectRef,
}

/// The namespaces whose Pods could not be checked, each with the cause.
pub(crate) type Unchecked = Vec<(String, RequestError)>;

/// Finds the Pods of those workloads among `objects` that are gone.
pub(crate) fn find<'a>(
    view: &View<'a>,
    objects: &[ReleaseObject],
) -> Decision<(Vec<LeftPod<'a>>, Unchecked)> {
    let mut all_kinds = POD_OWNERS.to_vec();
    all_kinds.extend(INDIRECT_OWNERS.map(|(owner, _)| owner));
    let objects = objects.iter().map(|it| &it.object);
    let workloads: BTreeSet<&ObjectRef> =
        objects.filter(|it| all_kinds.iter().any(|kind| it.is(*kind))).collect();
    let namespaces: BTreeSet<&str> = workloads.iter().map(|it| &*it.namespace).collect();
    let find_in = |namespace: &str| {
        let pods = view.list_whole(&Resource::namespaced("", "v1", "Pod", "pods"), namespace, "")?;
        let left =
            |pod| Ok(deleted_workload(view, pod, &workloads)?.map(|workload| LeftPod { pod, workload }));
        Batch::all(pods.iter().map(left))
    };
    let (mut left, mut unchecked) = (Vec::new(), Vec::new());
    for (namespace, found) in Batch::all(namespaces.iter().map(|it| Ok((*it, catch(find_in(it))?))))? {
        match found {
            Ok(found) => left.extend(found.into_iter().flatten()),
            Err(cause) => unchecked.push((namespace.to_owned(), cause)),
        }
    }
    Ok((left, unchecked))
}

/// The one of `workloads` that the object descends from, if that is gone. Someone else may have reused its name since.
fn deleted_workload(
    view: &View,
    object: &LiveObject,
    workloads: &BTreeSet<&ObjectRef>,
) -> Decision<Option<ObjectRef>> {
    for (owner, uid) in owners(object) {
        let read = || Ok(view.get(&owner)?.filter(|found| found.uid() == uid));
        if workloads.contains(&owner) {
            return Ok(read()?.is_none().then_some(owner));
        }
        let by_name = named_after(&owner).filter(|it| object.is(kinds::POD) && workloads.contains(it));
        if let Some(workload) = by_name {
            // Once the owner in between is gone too, only its name tells whose it was.
            return read()?.map_or(Ok(Some(workload)), |between| deleted_workload(view, between, workloads));
        }
    }
    Ok(None)
}

/// The Deployment or CronJob that would give a ReplicaSet or a Job this name.
fn named_after(object: &ObjectRef) -> Option<ObjectRef> {
    let (kind, _) = INDIRECT_OWNERS.into_iter().find(|(_, between)| object.is(*between))?;
    Some(ObjectRef::new(kind, &object.namespace, object.name.rsplit_once('-')?.0))
}

impl LeftPod<'_> {
    pub fn residue(&self, id: &ReleaseId) -> Residue {
        let state =
            if self.pod.is_terminating() { "has not finished terminating" } else { "has not been deleted" };
        release::present(id, self.pod, &format!("{} is gone, and this Pod of it {state}", self.workload))
    }
}

/// The entry for a namespace whose Pods could not be checked.
pub(crate) fn unchecked(id: &ReleaseId, namespace: &str, cause: &RequestError) -> Residue {
    let reason = format!("Pods of release {id} may still run, and they could not be checked ({cause})");
    let remedy = "Look for them by hand, then delete this report. For later removals, let unmoor list them";
    Residue {
        remedy: remedy.to_owned(),
        ..release::unread(id, &ObjectRef::new(kinds::POD, namespace, WILDCARD), &reason)
    }
}
