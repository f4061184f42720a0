//! The Pods of a Helm release's workloads. Helm is done once a Deployment is gone, while its Pods may run on for long.

use std::collections::BTreeSet;

use unmoor_api::{ObjectRef, Residue, ResidueState};
use unmoor_engine::Resource;

use super::release;
use crate::contents::owners;
use crate::fleet::View;
use crate::flux::placement::ReleaseId;
use crate::prelude::*;
use crate::workload::LiveObject;
use crate::workload::live::kinds;

type GroupAndKind = (&'static str, &'static str);

const REPLICA_SET: GroupAndKind = ("apps", "ReplicaSet");

/// The kinds that own Pods directly.
const POD_OWNERS: [GroupAndKind; 5] =
    [REPLICA_SET, kinds::STATEFUL_SET, ("apps", "DaemonSet"), kinds::JOB, ("", "ReplicationController")];

/// The kinds that own Pods through another kind, whose objects they name `OWNER-SUFFIX`.
const INDIRECT_OWNERS: [(GroupAndKind, GroupAndKind); 2] =
    [(("apps", "Deployment"), REPLICA_SET), (("batch", "CronJob"), kinds::JOB)];

/// A Pod whose workload has been deleted, or the ReplicaSet or Job in between, which would replace that Pod.
pub(crate) struct Descendant<'a> {
    pub object: &'a LiveObject,
    workload: ObjectRef,
}

/// The workloads whose Pods could not be checked, each with the cause.
pub(crate) type Unchecked = Vec<(ObjectRef, RequestError)>;

pub(crate) fn is_workload(object: &ObjectRef) -> bool {
    POD_OWNERS.into_iter().chain(INDIRECT_OWNERS.map(|(owner, _)| owner)).any(|kind| object.is(kind))
}

/// Finds what is left of those workloads among `objects` that are gone.
pub(crate) fn find<'a>(view: &View<'a>, objects: &[ObjectRef]) -> Decision<(Vec<Descendant<'a>>, Unchecked)> {
    let workloads: BTreeSet<&ObjectRef> = objects.iter().filter(|it| is_workload(it)).collect();
    let namespaces: BTreeSet<&str> = workloads.iter().map(|it| &*it.namespace).collect();
    let find_in = |namespace: &str| {
        let pods = view.list_whole(&Resource::namespaced("", "v1", "Pod", "pods"), namespace, "")?;
        Batch::all(pods.iter().map(|pod| trace(view, pod, &workloads)))
    };
    let (mut left, mut unchecked, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (namespace, found) in Batch::all(namespaces.iter().map(|it| Ok((*it, catch(find_in(it))?))))? {
        match found {
            Ok(found) => left.extend(found.into_iter().flatten().filter(|it| seen.insert(it.object.uid()))),
            Err(cause) => {
                let affected = workloads.iter().filter(|it| it.namespace == namespace);
                unchecked.extend(affected.map(|it| ((*it).clone(), cause.clone())));
            }
        }
    }
    Ok((left, unchecked))
}

/// The object and any owner in between, if it descends from one of `workloads` that is gone.
fn trace<'a>(
    view: &View<'a>,
    object: &'a LiveObject,
    workloads: &BTreeSet<&ObjectRef>,
) -> Decision<Vec<Descendant<'a>>> {
    for (owner, uid) in owners(object) {
        // Someone else may have reused the owner's name since.
        let read = || Ok(view.get(&owner)?.filter(|found| found.uid() == uid));
        if workloads.contains(&owner) {
            return Ok(Vec::from_iter(read()?.is_none().then_some(Descendant { object, workload: owner })));
        }
        let by_name = named_after(&owner).filter(|it| object.is(kinds::POD) && workloads.contains(it));
        let Some(workload) = by_name else { continue };
        let between = read()?;
        let mut left = between.map_or(Ok(Vec::new()), |between| trace(view, between, workloads))?;
        // Once the owner in between is gone too, only its name tells whose it was.
        let is_left = if between.is_some() { !left.is_empty() } else { view.get(&workload)?.is_none() };
        left.extend(is_left.then_some(Descendant { object, workload }));
        return Ok(left);
    }
    Ok(Vec::new())
}

/// The Deployment or CronJob that would give a ReplicaSet or a Job this name. A CronJob's suffix is a time in minutes.
fn named_after(object: &ObjectRef) -> Option<ObjectRef> {
    let (kind, _) = INDIRECT_OWNERS.into_iter().find(|(_, between)| object.is(*between))?;
    let (name, suffix) = object.name.rsplit_once('-')?;
    (!object.is(kinds::JOB) || suffix.parse::<u64>().is_ok())
        .then(|| ObjectRef::new(kind, &object.namespace, name))
}

impl Descendant<'_> {
    pub fn residue(&self, id: &ReleaseId) -> Residue {
        running(id, self.object, &self.reason())
    }

    fn reason(&self) -> String {
        let state = if self.object.is_terminating() {
            "has not finished terminating"
        } else {
            "has not been deleted"
        };
        format!("{} is gone, but its {} {state}", self.workload, self.object.reference())
    }
}

/// The entry for something that runs. It has the UID, since a new install of the addon may reuse the name.
pub(crate) fn running(id: &ReleaseId, object: &LiveObject, reason: &str) -> Residue {
    Residue { uid: Some(object.uid().to_owned()), ..release::present(id, object, reason) }
}

/// The entry for a workload whose Pods could not be checked.
pub(crate) fn unchecked(id: &ReleaseId, workload: &ObjectRef, cause: &RequestError) -> Residue {
    let item = release::unread(id, workload, "Its Pods may still run, since they could not be checked");
    Residue { remedy: release::let_unmoor_read(&cause.message), ..item }
}

/// Reads again the entry of an object that is gone. A workload's entry stays until its Pods are gone too.
pub(crate) fn reread(view: &View, item: Residue) -> Decision<Option<Residue>> {
    let (left, unchecked) = find(view, &[release::reference(&item)])?;
    Ok(match (left.first(), unchecked.first()) {
        (Some(first), _) => {
            let (reason, remedy) = (first.reason(), release::remedy_for(item.location, first.object));
            Some(Residue { state: ResidueState::Present, reason, remedy, ..item })
        }
        (None, Some((_, cause))) => {
            Some(Residue { remedy: release::let_unmoor_read(&cause.message), ..item })
        }
        (None, None) => None,
    })
}
