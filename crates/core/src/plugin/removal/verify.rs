//! Uninstall, after the HelmRelease is gone. That proves nothing: Flux also lets go without uninstalling.

use unmoor_api::condition::PendingReason;
use unmoor_api::{Outcome, ResidueState, keys};

use super::wait::Wait;
use super::{Progress, Removal, settled, with_failure};
use crate::contact::{Approachable, LAST_LOOK};
use crate::time::{later, stored};
use crate::world::object::Meta;
use crate::world::step::{Flow, Rest};
use crate::{residue, text};

impl Removal<'_, '_> {
    pub(super) fn verify(&mut self, target: Approachable) -> Flow<Progress> {
        let (cx, id, timeout) = (self.cx, self.release_id(), self.timeout());
        if let Some(failure) = self.glimpse().and_then(|glimpse| glimpse.failure.as_ref()) {
            self.note_failure(&failure.message);
        }
        let known =
            self.plugin.status.as_ref().and_then(|status| status.uninstall.as_ref()?.failure.as_ref());
        let vantage = self.vantage(target)?;
        let record = self.record.get_or_insert_default();
        let deadline = later(record.verifying_since.get_or_insert(stored(cx.now)).0, timeout);
        let deadline = target.until.map_or(deadline, |until| deadline.min(later(until, -LAST_LOOK)));
        let inventory = record.inventory.as_deref().or(record.never_attempted.then_some(&[]));
        let failure = record.failure.as_deref();

        let suspects =
            residue::release::suspects(&id, inventory, &format!("It was not seen to go with release {id}"));
        let identity = record.cluster_identity.as_deref();
        if identity.is_some_and(|identity| target.cluster.annotation(keys::IDENTITY) != Some(identity)) {
            let message =
                format!("Release {id} was on a cluster that has been replaced, so it cannot be checked");
            return Ok(settled(Outcome::Unverified, &message, suspects));
        }
        let (left, obstacle) = match vantage {
            Ok(vantage) => (residue::release::reread(cx, &vantage, suspects)?, String::new()),
            Err(trouble) => (suspects, format!(". {}", trouble.message)),
        };
        if left.is_empty() {
            return Ok(if record.never_attempted {
                settled(Outcome::NeverInstalled, &format!("Flux never got to install release {id}"), left)
            } else {
                // A failure that was mended is mentioned only if nothing has shown it yet.
                let message = format!("Release {id} and its objects are gone");
                settled(
                    Outcome::Uninstalled,
                    &with_failure(message, failure.filter(|_| known.is_none())),
                    left,
                )
            });
        }
        let present: Vec<String> =
            left.iter().filter(|item| item.state == ResidueState::Present).map(residue::title).collect();
        let (outcome, finding) = if present.is_empty() {
            let unread = text::some_of(left.iter().map(residue::title));
            (Outcome::Unverified, format!("these could not be checked: {unread}{obstacle}"))
        } else {
            (Outcome::Incomplete, format!("these are still on the cluster: {}", text::some_of(present)))
        };
        let message = with_failure(format!("The HelmRelease is gone, but {finding}"), failure);
        if cx.now < deadline && left.iter().any(residue::can_be_read) {
            let rest = Rest::RETRY.or(Rest::until(deadline));
            return Ok(Progress::Waiting(Wait::pending(PendingReason::Verifying, message).resting(rest)));
        }
        Ok(settled(outcome, &message, left))
    }
}
