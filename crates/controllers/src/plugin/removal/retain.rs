//! Deletes the HelmRelease and leaves its Helm release running.
//!
//! Flux uninstalls when a HelmRelease is deleted, unless it is suspended. So unmoor suspends it, stores the ending, and
//! only then deletes it.

use unmoor_api::condition::PendingReason;
use unmoor_api::{CollateralCause, Outcome};

use super::intent::RetainReason;
use super::wait::Wait;
use super::{Removal, RemovalProgress, decided, with_failure};
use crate::contents::is_custom;
use crate::fleet::owns_release;
use crate::flux::helm_release::{self, SuspendedFor};
use crate::prelude::*;
use crate::residue;

/// A handover waits this long, so that two Plugins that are deleted together do not hand over to each other.
const HANDOVER_DELAY: SignedDuration = SignedDuration::from_secs(1);

/// What Flux did to the Helm release, if someone deleted the HelmRelease before unmoor could suspend it.
#[derive(Clone, Copy, PartialEq)]
enum FluxRace {
    Untouched,
    Uninstalled,
    /// The watch is about to show which.
    Pending,
    Unknown,
}

impl Removal<'_, '_> {
    pub(super) fn retain(
        &self,
        release: Option<&HelmRelease>,
        why: RetainReason,
    ) -> Decision<RemovalProgress> {
        if let Some(release) = release {
            helm_release::suspend(self.cx, release, SuspendedFor::Leaving)?;
        }
        let race = self.flux_race(release);
        if race == FluxRace::Pending && (release.is_none() || self.uninstall.is_none()) {
            let message =
                "The HelmRelease was deleted before unmoor suspended it; waiting to see what Flux did";
            let requeue = release.and_then(helm_release::grace_ends).map_or(Requeue::RETRY, Requeue::until);
            return Ok(Wait::pending(PendingReason::WaitingForFlux, message).with_requeue(requeue).into());
        }
        use RetainReason::{ClusterDestroyed, OutOfReach, OutOfTime, Replaced, Superseded};
        let was_uninstall_wanted = match (why, &self.uninstall) {
            (ClusterDestroyed, _) => false,
            (OutOfTime | OutOfReach | Superseded | Replaced, _) => true,
            // The owner has changed their mind, which is in time unless the uninstall has failed or may have run.
            (RetainReason::DeletionPolicy | RetainReason::Orphaned, Some(uninstall)) => {
                uninstall.failure.is_some() || race != FluxRace::Untouched
            }
            (_, uninstall) => uninstall.is_some(),
        };
        Ok(match was_uninstall_wanted {
            true => self.given_up(release, why, race),
            false => self.left_by_design(why, race),
        })
    }

    /// The ending when an uninstall was wanted, and is given up.
    fn given_up(&self, release: Option<&HelmRelease>, why: RetainReason, race: FluxRace) -> RemovalProgress {
        let (id, uninstall) = (self.release_id(), self.recorded());
        let listed = release.and_then(|release| release.status.inventory.as_ref()).map(|list| &*list.entries);
        let inventory = listed.or(uninstall.inventory.as_deref());
        let may_have_worked = release.is_none()
            && race != FluxRace::Untouched
            && (uninstall.failure.is_none() || uninstall.verifying_since.is_some());
        if may_have_worked {
            let reason =
                format!("The HelmRelease is gone, and the check of release {id} was given up, because {why}");
            let leftovers = self.with_unverifiable(self.unchecked(&reason, self.cx.now));
            let message = with_failure(reason, uninstall.failure.as_deref());
            return self.conclude(Outcome::Unverified, &message, leftovers);
        }
        let reason = format!("The uninstall of release {id} was given up, because {why}");
        // The record is from before the uninstall was given up, and Flux may have begun since.
        let never_began = uninstall.never_attempted
            && inventory.is_none()
            && release
                .is_none_or(|it| it.status.history.is_empty() && helm_release::running_action(it).is_none());
        let inventory = inventory.or(never_began.then_some(&[]));
        let mut left = residue::release::expected_gone(&id, self.known_objects(), inventory, &reason);
        // Helm's record may be absent in these cases, so it stays unknown until the report has read it.
        if !never_began && race != FluxRace::Uninstalled {
            left = residue::release::abandoned(left);
        }
        if uninstall
            .failure
            .as_ref()
            .is_some_and(|failure| helm_release::may_blame_a_hook(self.plugin, failure))
        {
            residue::release::skip_hooks(&mut left);
        }
        left.extend(uninstall.hook_failure.iter().map(|it| residue::uninstall::failed_hook(&id, it)));
        decided(Outcome::Abandoned, &with_failure(reason, uninstall.failure.as_deref()), left)
    }

    /// The ending when the Helm release was meant to stay.
    fn left_by_design(&self, why: RetainReason, race: FluxRace) -> RemovalProgress {
        let id = self.release_id();
        let lost_race = |what_flux_did: &str| {
            format!(
                "Release {id} was to be left, because {why}, but its HelmRelease was deleted before unmoor could \
                 suspend it, and Flux {what_flux_did}"
            )
        };
        let approved = self.recorded().approved.iter();
        let cleared = approved.filter(|it| it.cause == CollateralCause::Crd || is_custom(&it.api_group));
        let cleared = text::some_of(cleared.map(|entry| &entry.kind));
        let message = match race {
            FluxRace::Untouched if !cleared.is_empty() => format!(
                "Release {id} was left running, because {why}, but the deletion of the approved objects of kind \
                 {cleared} had begun, and cannot be taken back"
            ),
            FluxRace::Untouched => format!("Release {id} was left as it was, because {why}"),
            FluxRace::Uninstalled => lost_race("uninstalled it"),
            FluxRace::Pending | FluxRace::Unknown => lost_race("may have uninstalled it"),
        };
        match (why, race) {
            // The Helm release goes with its cluster, whatever Flux did.
            (RetainReason::ClusterDestroyed, _) => decided(Outcome::Skipped, &message, Vec::new()),
            (_, FluxRace::Untouched) => decided(Outcome::Retained, &message, Vec::new()),
            _ => decided(Outcome::Unverified, &message, vec![residue::release::unnamed(&id, &message)]),
        }
    }

    fn flux_race(&self, release: Option<&HelmRelease>) -> FluxRace {
        match (release, self.history()) {
            (Some(release), _) if !helm_release::was_interrupted(release) => FluxRace::Untouched,
            (_, Some(history)) if history.uninstalled => FluxRace::Uninstalled,
            (_, Some(history)) if history.failure.is_some() => FluxRace::Unknown,
            (Some(release), _) if helm_release::grace_ends(release).is_some_and(|end| self.cx.now < end) => {
                FluxRace::Pending
            }
            (None, Some(history)) if history.complete => FluxRace::Untouched,
            (None, Some(_)) => FluxRace::Pending,
            // A Plugin that was handed the Helm release, and never had a HelmRelease, gave Flux nothing to uninstall.
            (None, None) if self.uninstall.is_none() && !self.has_had_release() => FluxRace::Untouched,
            (Some(_), _) | (None, None) => FluxRace::Unknown,
        }
    }

    pub(super) fn hand_over(
        &self,
        release: Option<&HelmRelease>,
        next_owner: &Plugin,
    ) -> Decision<RemovalProgress> {
        let id = self.release_id();
        let start = helm_release::deleted_by(self.plugin).map(|deleted| later(deleted, HANDOVER_DELAY));
        if let Some(start) = start.filter(|start| self.cx.now < *start) {
            let message = format!("Handing release {id} over to Plugin {}", next_owner.name());
            let wait = Wait::pending(PendingReason::WaitingForFlux, message);
            return Ok(wait.with_requeue(Requeue::until(start)).into());
        }
        // This write makes the other Plugin the owner, even if it is deleted before it has a HelmRelease.
        if !owns_release(next_owner) {
            let mut status = next_owner.status.clone().unwrap_or_default();
            status.release_name = Some(id.name);
            return self.cx.apply(Write::status(next_owner, &status));
        }
        if let Some(release) = release {
            helm_release::suspend(self.cx, release, SuspendedFor::Leaving)?;
        }
        let message = format!("Release {id} was handed over to Plugin {}", next_owner.name());
        Ok(decided(Outcome::HandedOver, &message, Vec::new()))
    }

    /// Deletes the HelmRelease of a Plugin whose ending is stored, and waits for it to go.
    pub(super) fn delete_without_uninstall(&self, release: &HelmRelease) -> Decision<Wait> {
        let requeue = helm_release::delete_without_uninstall(self.cx, release)?;
        let likely_gone = helm_release::likely_gone_by(release);
        Ok(self.wait_for(release, "let go of").with_requeue(requeue).quiet_until(likely_gone))
    }
}
