//! Release: taking the HelmRelease away while the Helm release stays.

use jiff::SignedDuration;
use unmoor_api::condition::PendingReason;
use unmoor_api::flux::HelmRelease;
use unmoor_api::{Outcome, Plugin};

use super::intent::Leave;
use super::wait::Wait;
use super::{Progress, Removal, settled};
use crate::conditions::later;
use crate::flux::release::{self, Hold};
use crate::residue;
use crate::roster::answers_for_release;
use crate::world::object::Meta;
use crate::world::step::{Flow, Rest};
use crate::world::write::Write;

/// Two Plugins that are deleted together must not pass their release to each other and both leave it.
const HANDOVER_DELAY: SignedDuration = SignedDuration::from_secs(1);

/// What Flux did to the release before the HelmRelease was suspended.
#[derive(Clone, Copy, PartialEq)]
enum Exposure {
    Untouched,
    Uninstalled,
    /// Flux will show it in a moment.
    Pending,
    Unknown,
}

impl Removal<'_, '_> {
    pub(super) fn leave(&self, release: Option<&HelmRelease>, why: Leave) -> Flow<Progress> {
        if let Some(release) = release {
            release::suspend(self.cx, release, Hold::Leaving)?;
        }
        let id = self.release_id();
        let exposure = self.exposure(release);
        if exposure == Exposure::Pending && (release.is_none() || self.record.is_none()) {
            let message =
                "The HelmRelease was deleted before unmoor suspended it; waiting to see what Flux did";
            let rest = release.and_then(release::grace_ends).map_or(Rest::RETRY, Rest::until);
            return Ok(Progress::Waiting(
                Wait::pending(PendingReason::WaitingForFlux, message).resting(rest),
            ));
        }
        let failure = self.record.as_ref().and_then(|record| record.failure.as_deref());
        let given_up = match (&self.record, why) {
            (_, Leave::Skip) | (None, Leave::Retain) => false,
            (Some(_), Leave::Retain) => failure.is_some() || exposure != Exposure::Untouched,
            (record, _) => record.is_some() || why == Leave::OutOfTime,
        };
        if given_up {
            let listed =
                release.and_then(|release| release.status.inventory.as_ref()).map(|list| &*list.entries);
            let inventory = listed.or(self.record.as_ref().and_then(|record| record.inventory.as_deref()));
            let after = failure.map(|failure| format!(". The last failure: {failure}")).unwrap_or_default();
            let unchecked = release.is_none()
                && exposure != Exposure::Untouched
                && (failure.is_none() || self.is_verifying());
            return Ok(if unchecked {
                let reason = format!(
                    "The HelmRelease is gone, and the check of release {id} was given up, because {why}"
                );
                settled(
                    Outcome::Unverified,
                    &format!("{reason}{after}"),
                    residue::release::suspects(&id, inventory, &reason),
                )
            } else {
                let reason = format!("The uninstall of release {id} was given up, because {why}");
                settled(
                    Outcome::Abandoned,
                    &format!("{reason}{after}"),
                    residue::release::abandoned(&id, inventory, &reason),
                )
            });
        }

        let race = match exposure {
            Exposure::Untouched => {
                let outcome = if why == Leave::Skip { Outcome::Skipped } else { Outcome::Retained };
                return Ok(settled(
                    outcome,
                    &format!("Release {id} was left as it was, because {why}"),
                    Vec::new(),
                ));
            }
            Exposure::Uninstalled => "Flux uninstalled it",
            Exposure::Pending | Exposure::Unknown => "Flux may have uninstalled it",
        };
        let message = format!(
            "Release {id} was to be left, because {why}, but its HelmRelease was deleted before unmoor could \
             suspend it, and {race}"
        );
        Ok(match why {
            // It goes with its cluster either way.
            Leave::Skip => settled(Outcome::Skipped, &message, Vec::new()),
            _ => settled(Outcome::Unverified, &message, vec![residue::release::unnamed(&id, &message)]),
        })
    }

    fn is_verifying(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.verifying_since.is_some())
    }

    fn exposure(&self, release: Option<&HelmRelease>) -> Exposure {
        match (release, self.glimpse()) {
            (Some(release), _) if !release::was_interrupted(release) => Exposure::Untouched,
            (_, Some(glimpse)) if glimpse.uninstalled => Exposure::Uninstalled,
            (_, Some(glimpse)) if glimpse.failure.is_some() => Exposure::Unknown,
            (Some(release), _) if release::grace_ends(release).is_some_and(|end| self.cx.now < end) => {
                Exposure::Pending
            }
            (None, Some(glimpse)) if glimpse.complete => Exposure::Untouched,
            (None, Some(_)) => Exposure::Pending,
            // An heir that never had a HelmRelease gave Flux nothing to uninstall.
            (None, None) if self.record.is_none() && !self.has_had_release() => Exposure::Untouched,
            (Some(_), _) | (None, None) => Exposure::Unknown,
        }
    }

    pub(super) fn hand_over(&self, release: Option<&HelmRelease>, heir: &Plugin) -> Flow<Progress> {
        let id = self.release_id();
        let start = release::deleted_by(self.plugin).map(|deleted| later(deleted, HANDOVER_DELAY));
        if let Some(start) = start.filter(|start| self.cx.now < *start) {
            let message = format!("Handing release {id} over to Plugin {}", heir.name());
            return Ok(Progress::Waiting(
                Wait::pending(PendingReason::WaitingForFlux, message).resting(Rest::until(start)),
            ));
        }
        // From here on the heir answers for the release, even if it is deleted before it has a HelmRelease.
        if !answers_for_release(heir) {
            let mut status = heir.status.clone().unwrap_or_default();
            status.release_name = Some(id.name);
            return self.cx.apply(Write::status(heir, &status));
        }
        if let Some(release) = release {
            release::suspend(self.cx, release, Hold::Leaving)?;
        }
        Ok(settled(
            Outcome::HandedOver,
            &format!("Release {id} was handed over to Plugin {}", heir.name()),
            Vec::new(),
        ))
    }

    /// Sees off a HelmRelease whose Plugin has its ending.
    pub(super) fn let_go(&self, release: &HelmRelease) -> Flow<Progress> {
        let rest = release::let_go(self.cx, release)?;
        let wait = self.wait_for(release, "let go of").resting(rest);
        Ok(Progress::Waiting(
            wait.quiet_until(release::deleted_by(release).map(|at| later(at, SignedDuration::from_secs(1)))),
        ))
    }
}
