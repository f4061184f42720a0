//! `deletionPolicy: Purge` deletes what Helm leaves after the uninstall.

use std::ops::ControlFlow;

use unmoor_api::condition::PendingReason;
use unmoor_api::{DeletionPolicy, Role};

use super::Removal;
use super::guard::delete_each;
use super::wait::Wait;
use crate::collateral::search::Search;
use crate::contents::{Found, Lookup, Neighbours};
use crate::fleet::{ContactableCluster, View, require_certainty};
use crate::flux::placement::ReleaseId;
use crate::prelude::*;
use crate::residue::dangling::Dangling;
use crate::workload::LiveObject;
use crate::workload::live::{Detail, kinds};

/// The limit of `status.uninstall.purged`.
const MAX_RECORDED: usize = 1000;

impl<'a> Removal<'a, '_> {
    /// Whether to purge. On a cluster that is being destroyed there is no need.
    pub(super) fn purges(&self) -> bool {
        self.plugin.spec.deletion_policy == DeletionPolicy::Purge && self.cluster_survives()
    }

    /// Why the purge spares an object, if it does. The text completes "Purge left it, because".
    pub(super) fn reason_not_to_purge(
        &self,
        &Found { role, live }: &Found,
        neighbours: &Neighbours,
    ) -> Option<String> {
        let is_namespace = live.is(kinds::NAMESPACE);
        let is_target = is_namespace && live.name() == self.plugin.spec.target_namespace;
        let made_namespace = self.made_namespace().filter(|_| is_target);
        let since = self.recorded().helm_release_created.as_ref();
        let is_older = since.is_none_or(|since| live.created_at() < Some(since.0));
        // Helm annotates only what is in a manifest. Any other object merely has the expected name, and may be someone
        // else's.
        let is_known_by_name = matches!(role, Role::CrdsDirectory | Role::Hook | Role::Claim) || is_namespace;
        let uses_namespace = |other: &&Plugin| {
            other.spec.target_namespace == live.name()
                || ReleaseId::of(other).storage_namespace == live.name()
        };
        Some(if live.is_marked_by_someone() && role != Role::Keep {
            "someone has annotated it helm.sh/resource-policy=keep".to_owned()
        } else if let Some(other) = neighbours.listing(&live.reference()).first() {
            format!("{} has it too", neighbours.title(other))
        } else if let Some(release) = neighbours.other_release(live) {
            format!("release {release} has it too")
        } else if role == Role::Claim && !matches!(live.detail, Detail::MadeByKubernetes) {
            "it has the name of a StatefulSet's claim, but Kubernetes did not make it".to_owned()
        } else if role == Role::CrdsDirectory && skips_crds(self.plugin) {
            "the install was told to skip the chart's CRDs".to_owned()
        } else if role == Role::Namespace && made_namespace.is_none() {
            "unmoor did not see the install make it".to_owned()
        } else if made_namespace.map_or(is_known_by_name && is_older, |made| !made) {
            "it was there before the install".to_owned()
        } else {
            let mut users = neighbours.plugins().filter(|_| is_namespace).filter(uses_namespace);
            // Without such a user, nothing spares the object.
            let user = users.find(|other| !neighbours.goes_first(other))?;
            format!("{} uses it", neighbours.title(&user.key()))
        })
    }

    /// Breaks with the wait if the guard holds the purge. Otherwise continues with the first failed deletion, if any.
    pub(super) fn purge(
        &mut self,
        view: &View<'a>,
        lookup: &Lookup<'a>,
        dangling: &[Dangling<'a>],
        neighbours: &Neighbours<'a>,
        target: ContactableCluster,
    ) -> Decision<ControlFlow<Wait, Option<RequestError>>> {
        require_certainty(self.cx, target.cluster)?;
        let will_delete = |found: &Found| {
            found.role != Role::Manifest
                && !found.live.is_terminating()
                && self.reason_not_to_purge(found, neighbours).is_none()
        };
        let to_delete: Vec<Found> = lookup.found.iter().copied().filter(will_delete).collect();

        // Dangling webhooks and APIServices go first, because a webhook without its Service may refuse the other
        // deletions.
        let may_delete = |it: &&Dangling| {
            it.is_useless
                && !it.object.is_marked_by_someone()
                && neighbours.other_release(it.object).is_none()
        };
        let useless =
            dangling.iter().filter(may_delete).map(|it| it.object).filter(|it| !it.is_terminating());
        let mut failure = self.delete_all(view, useless.collect())?;
        if !to_delete.is_empty() {
            let at_risk =
                Search { view, plugin: self.plugin, neighbours, lookup, to_delete: &to_delete }.run()?;
            if let Some(wait) = self.guard_collateral(view, at_risk, target)? {
                return Ok(ControlFlow::Break(wait));
            }
            failure = failure.or(self.delete_all(view, to_delete.iter().map(|found| found.live).collect())?);
        }
        Ok(ControlFlow::Continue(failure))
    }

    /// Records the objects for the report, deletes them, and returns the first failure.
    fn delete_all(&mut self, view: &View<'a>, objects: Vec<&LiveObject>) -> Decision<Option<RequestError>> {
        if objects.is_empty() {
            return Ok(None);
        }
        let (now, uninstall) = (self.cx.now, self.uninstall.get_or_insert_default());
        for object in objects.iter().map(|object| object.reference()) {
            if uninstall.purged.len() < MAX_RECORDED && !uninstall.purged.contains(&object) {
                uninstall.purged.push(object);
                // The timeout starts again, so that an object deleted after a long hold has all of it.
                uninstall.verifying_since = Some(stored(now));
            }
        }
        self.save(PendingReason::Verifying, "Deleting what the uninstall has left")?;
        delete_each(view, &objects)
    }
}

fn skips_crds(plugin: &Plugin) -> bool {
    let install = plugin.spec.install.as_ref();
    install.is_some_and(|install| install.crds.as_deref() == Some("Skip") || install.skip_crds == Some(true))
}
