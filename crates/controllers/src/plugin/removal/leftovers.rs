//! Checks the cluster once after an uninstall, and sorts what is left into residue and what is kept by design.

use std::ops::ControlFlow;

use unmoor_api::{Kept, ObjectRef, ReleaseObject, Residue, Role};
use unmoor_engine::ErrorKind;

use super::Removal;
use super::wait::Wait;
use crate::contents::{Found, HelmHistory, Lookup, Neighbours, ObjectIndex, helm_owner, objects_of};
use crate::fleet::{ContactableCluster, View, require_certainty};
use crate::prelude::*;
use crate::residue::{dangling, pods, release, uninstall};
use crate::workload::LiveObject;
use crate::workload::live::{Detail, kinds};

/// How long a dangling webhook or a Pod is waited for. An operator that deletes its own webhooks does so as its Pod
/// stops.
const GRACE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub(super) struct Leftovers {
    pub residue: Vec<Residue>,
    pub kept: Vec<Kept>,
    /// Until when some of the residue may still go by itself, or become readable.
    pub wait_until: Option<Timestamp>,
    /// The Helm release's objects that have not been confirmed gone.
    pub unconfirmed: Vec<ObjectRef>,
}

/// When the verification began, and when it ends at the latest.
#[derive(Clone, Copy)]
pub(super) struct Period {
    pub since: Timestamp,
    pub deadline: Timestamp,
}

impl Period {
    /// Until when to wait for what should go by itself soon after the uninstall.
    fn grace(self) -> Timestamp {
        later(self.since, GRACE).min(self.deadline)
    }

    /// A Pod's deletionTimestamp is the end of its own grace period, which may be long. A Pod that is still there well
    /// after that is on a node that does not answer.
    fn grace_of(self, pod: &LiveObject) -> Timestamp {
        let own = pod.meta().deletion_timestamp.as_ref().map_or(self.since, |time| time.0.max(self.since));
        later(own, GRACE).min(self.deadline)
    }
}

impl Leftovers {
    /// Adds residue that may still go by itself before `until`.
    fn add_pending(&mut self, items: impl IntoIterator<Item = Residue>, until: Timestamp) {
        for item in items {
            self.residue.push(item);
            self.wait_until = self.wait_until.max(Some(until));
        }
    }
}

impl<'a> Removal<'a, '_> {
    /// The objects that are still to be read. An object of the manifest that was seen gone is not read again, except a
    /// ClusterRole, which Kubernetes may recreate, and a workload, which stands for its Pods if they cannot be checked.
    fn unconfirmed_objects(&self) -> Vec<ReleaseObject> {
        let mut objects = self.objects();
        if let Some(unconfirmed) = &self.recorded().unconfirmed {
            let unconfirmed: ObjectIndex<()> = unconfirmed.iter().cloned().collect();
            objects.retain(|it| {
                it.role != Role::Manifest
                    || it.object.is(kinds::CLUSTER_ROLE)
                    || pods::is_workload(&it.object)
                    || unconfirmed.has(&it.object)
            });
        }
        objects
    }

    /// What may be left on a cluster that cannot be read.
    pub(super) fn unchecked(&self, reason: &str, deadline: Timestamp) -> Leftovers {
        let (id, objects) = (self.release_id(), self.unconfirmed_objects());
        let unconfirmed = objects.iter().map(|it| it.object.clone()).collect();
        let mut leftovers = Leftovers { unconfirmed, ..Leftovers::default() };
        leftovers.add_pending(release::expected_gone_of(&id, &objects, reason), deadline);
        let may_dangle = self.cluster_survives() && !self.services().is_empty();
        leftovers.residue.extend(may_dangle.then(|| dangling::not_looked_for(&id)));
        let staying = objects.iter().filter(|it| !matches!(it.role, Role::Manifest | Role::Dropped));
        leftovers.kept =
            staying.map(|it| self.kept(it.object.clone(), it.role, ". It was not looked for")).collect();
        leftovers
    }

    /// Reads what is left, and purges it if that is wanted. Breaks with the wait if the guard holds the purge.
    pub(super) fn find_leftovers(
        &mut self,
        view: &View<'a>,
        target: ContactableCluster,
        period: Period,
    ) -> Decision<ControlFlow<Wait, Leftovers>> {
        let (id, objects) = (self.release_id(), self.unconfirmed_objects());
        let mut batch = Batch::default();
        let history = batch.add(catch(HelmHistory::read(view, &id)));
        let lookup = batch.add(Lookup::read(view, self.plugin, &objects));
        batch.flush()?;
        let (history, mut lookup) =
            (history.unwrap_or(Err("it was not read".into())), lookup.unwrap_or_default());
        let is_uninstalled = history.as_ref().is_ok_and(|history| !history.is_installed());
        let kept_history = history.iter().filter(|_| is_uninstalled).flat_map(|history| &history.0);
        lookup.found.extend(kept_history.map(|live| Found { role: Role::History, live }));

        if is_uninstalled {
            self.delete_recreated(view, &lookup.found, target)?;
        }

        let mut leftovers = Leftovers::default();
        leftovers.unconfirmed.extend(lookup.found.iter().map(|found| found.live.reference()));
        leftovers.unconfirmed.extend(lookup.unknown.iter().map(|(unknown, _)| unknown.object.clone()));
        leftovers.add_pending(release::record_entry(&id, &history), period.deadline);
        // Listing all webhooks and CRDs is costly, so it waits until the result can change the outcome.
        let purges = self.purges() && is_uninstalled;
        let is_quiet = is_uninstalled
            && lookup.found.iter().all(|it| it.role != Role::Manifest || !it.live.is_terminating());
        let is_due = self.cluster_survives() && (purges || is_quiet || period.deadline <= self.cx.now);
        let dangling = is_due.then(|| batch.add(dangling::find(view, &self.services()))).flatten();
        let all: Vec<ObjectRef> = objects.iter().map(|it| it.object.clone()).collect();
        let pods = is_due.then(|| batch.add(pods::find(view, &all))).flatten();
        batch.flush()?;
        let ((dangling, unlisted), (pods, unchecked_pods)) =
            (dangling.unwrap_or_default(), pods.unwrap_or_default());
        let needs_neighbours = lookup.found.iter().any(|it| it.role == Role::Dropped) || purges;
        let neighbours = needs_neighbours.then(|| self.neighbours()).transpose()?;
        let mut purge = None;
        if let Some(neighbours) = neighbours.as_ref().filter(|_| purges) {
            purge = match self.purge(view, &lookup, &dangling, neighbours, target)? {
                ControlFlow::Break(wait) => return Ok(ControlFlow::Break(wait)),
                ControlFlow::Continue(failure) => failure.or(Some("its deletion has had no effect".into())),
            };
        }

        let grace = period.grace();
        pods.iter().for_each(|it| leftovers.add_pending([it.residue(&id)], period.grace_of(it.object)));
        // A workload that is still there, or unread, has an entry already.
        let has_entry = |workload: &ObjectRef| leftovers.unconfirmed.contains(workload);
        let unchecked_pods: Vec<_> = unchecked_pods.into_iter().filter(|(it, _)| !has_entry(it)).collect();
        for (workload, cause) in &unchecked_pods {
            let until = if cause.kind == ErrorKind::Forbidden { grace } else { period.deadline };
            leftovers.add_pending([pods::unchecked(&id, workload, cause)], until);
        }
        leftovers.add_pending(dangling.iter().map(|it| it.residue(&id)), grace);
        let unchecked = unlisted.iter().map(|(kind, cause)| dangling::unchecked(&id, kind, &cause.message));
        leftovers.add_pending(unchecked, grace);
        leftovers.unconfirmed.extend(dangling.iter().map(|it| it.object.reference()));
        // A dangling object is listed as kept too only if it stays by design once its webhook or conversion is mended.
        let is_only_residue = |found: &Found| {
            let is_it = |it: &&dangling::Dangling| it.object.uid() == found.live.uid();
            let stays = matches!(found.role, Role::Keep | Role::CrdsDirectory | Role::Hook)
                && !purges
                && !found.live.is_terminating();
            dangling.iter().find(is_it).is_some_and(|it| it.is_useless || !stays)
        };
        let (neighbours, purge) = (neighbours.as_ref(), purge.as_ref());
        for found in lookup.found.iter().filter(|found| !is_only_residue(found)) {
            batch.add(self.classify(view, found, neighbours, purge, period, &mut leftovers));
        }
        batch.flush()?;
        for (ReleaseObject { object, role }, cause) in &lookup.unknown {
            match role {
                // These stay whether or not they can be read.
                Role::Keep | Role::CrdsDirectory | Role::Namespace if !self.purges() => {
                    leftovers.kept.push(self.kept(object.clone(), *role, ". It could not be read"));
                }
                _ => leftovers.add_pending([release::unreadable(&id, object, *role, cause)], period.deadline),
            }
        }
        leftovers.kept.dedup();
        if leftovers.wait_until.is_none_or(|until| until <= self.cx.now) {
            count_objects(view, &lookup, &mut leftovers.kept)?;
        }
        Ok(ControlFlow::Continue(leftovers))
    }

    /// Deletes the aggregated ClusterRoles that Kubernetes recreated after Helm had deleted them.
    fn delete_recreated(&self, view: &View, found: &[Found], target: ContactableCluster) -> Decision<()> {
        let is_recreated =
            |it: &&Found| it.role == Role::Manifest && matches!(it.live.detail, Detail::MadeAgain);
        let delete = |found: &Found| {
            require_certainty(self.cx, target.cluster).and_then(|()| view.write(found.live.deletion()))
        };
        catch(Batch::all(found.iter().filter(is_recreated).map(delete))).map(drop)
    }

    fn services(&self) -> Vec<ObjectRef> {
        self.objects().into_iter().map(|it| it.object).filter(|object| object.is(kinds::SERVICE)).collect()
    }

    /// Files an existing object as residue or as kept. In a purge, `purge` says why a deleted object is still there.
    fn classify(
        &self,
        view: &View<'a>,
        found: &Found<'a>,
        neighbours: Option<&Neighbours>,
        purge: Option<&RequestError>,
        period: Period,
        leftovers: &mut Leftovers,
    ) -> Decision<()> {
        let (Found { role, live }, id, deadline) = (*found, self.release_id(), period.deadline);
        let is_taken_over = live.release.as_ref().is_some_and(|it| *it != helm_owner(self.plugin))
            || (role == Role::Dropped
                && neighbours.is_some_and(|it| !it.listing(&live.reference()).is_empty()));
        let is_role_known = self.recorded().revision.is_some();
        let exemption =
            neighbours.filter(|_| purge.is_some()).and_then(|it| self.reason_not_to_purge(found, it));
        let because =
            exemption.as_ref().map(|reason| format!(". Purge left it, because {reason}")).unwrap_or_default();
        let mut keep = |role| leftovers.kept.push(self.kept(live.reference(), role, &because));
        match (role, purge) {
            _ if live.is_terminating() => {
                leftovers.add_pending(uninstall::terminating(view, &id, live)?, deadline)
            }
            // The object stays for another Plugin, but Helm's annotations still name this Helm release.
            (Role::Dropped, _) if is_taken_over && live.kept_by.is_some() => keep(role),
            (Role::Manifest | Role::Dropped, _) if is_taken_over => {}
            // Without Helm's record, only the live object tells what Helm meant to leave.
            (Role::Manifest, _) if !is_role_known && live.is(kinds::CRD) => keep(Role::CrdsDirectory),
            (Role::Manifest, _) if !is_role_known && live.is_meant_to_stay() => keep(Role::Keep),
            (Role::Manifest, _) => {
                leftovers.add_pending([release::present(&id, live, &release::not_seen_to_go(&id))], deadline)
            }
            (_, Some(cause)) if exemption.is_none() => {
                let reason = format!("Purge could not delete it: {cause}");
                leftovers.add_pending([release::present(&id, live, &reason)], deadline);
            }
            // A hook that Helm gave up on may yet do its work, perhaps to the next install.
            (Role::Hook, _) if matches!(live.detail, Detail::Running) && self.cluster_survives() => {
                let reason =
                    format!("It is a hook of release {id}, and was still running after the uninstall");
                leftovers.add_pending([pods::running(&id, live, &reason)], period.grace());
            }
            (Role::Dropped, _) if live.kept_by.is_none() => {
                let reason = format!(
                    "Only an earlier revision of release {id} has it, and Helm uninstalls only the latest"
                );
                leftovers.residue.push(release::present(&id, live, &reason));
            }
            _ => keep(role),
        }
        Ok(())
    }

    fn kept(&self, object: ObjectRef, role: Role, more: &str) -> Kept {
        let id = self.release_id();
        let reason = match role {
            Role::Manifest | Role::Keep => "The chart marks it with helm.sh/resource-policy",
            Role::CrdsDirectory => "Helm never deletes a CRD of a chart's crds directory",
            Role::Hook => "It is one of the chart's hooks, which an uninstall does not delete",
            Role::Claim => "A StatefulSet's claims outlive it",
            Role::Namespace => "Helm does not delete the namespace that it installs into",
            Role::Dropped => "An upgrade dropped it from the chart, and it was marked to be kept",
            Role::History => "uninstall.keepHistory is set",
            Role::Retained => crate::drain::RETAINED,
        };
        let object = if role == Role::History { release::record_reference(&id) } else { object };
        Kept {
            location: id.location(),
            plugin: self.plugin.name().to_owned(),
            object,
            role,
            count: None,
            external_id: None,
            reason: format!("{reason}{more}"),
        }
    }
}

/// Counts the custom resources of each kept CRD.
fn count_objects(view: &View, lookup: &Lookup, kept: &mut [Kept]) -> Decision<()> {
    let count = |entry: &mut Kept| {
        let is_it = |found: &&Found| found.live.is(kinds::CRD) && found.live.reference() == entry.object;
        let Some(crd) = lookup.found.iter().find(is_it) else { return Ok(()) };
        match catch(objects_of(view, crd.live))? {
            Ok(listing) => entry.count = (listing.objects.len() + listing.more).try_into().ok(),
            Err(cause) => {
                entry.reason = format!("{}. Its objects could not be counted ({cause})", entry.reason)
            }
        }
        Ok(())
    };
    Batch::all(kept.iter_mut().map(count)).map(drop)
}
