//! What a preset's Ready condition says.

use unmoor_api::condition::PresetReason as Reason;
use unmoor_api::{LossState, RemovalStatus, keys};

use super::Upkeep;
use crate::conditions::Health;
use crate::preset::status::{Summary, short};
use crate::preset::survey::is_at_home;
use crate::text;
use crate::world::object::{Key, Meta};

impl Upkeep<'_> {
    /// The first row that matches wins.
    pub(super) fn summary(&self, removal: &RemovalStatus) -> Summary {
        let Self { cx, preset, tally, .. } = self;
        let pending = |wanted: fn(LossState) -> bool| -> Vec<String> {
            let losses = removal.pending.iter().filter(|loss| wanted(loss.state));
            losses.map(|loss| short(preset, &Key::new(&loss.namespace, &loss.cluster))).collect()
        };
        if let Some(digest) = &removal.digest {
            let held = pending(|state| state == LossState::Held);
            let what = match held.len() {
                1 => "1 removal is held, because this cluster no longer matches".to_owned(),
                count => format!("{count} removals are held, because these clusters no longer match"),
            };
            let message = format!(
                "{what}: {}. Mend the selector or the labels, or approve \
                 with: kubectl -n {} annotate --overwrite pluginpreset {} {}={digest}",
                text::some_of(&held),
                preset.namespace(),
                preset.name(),
                keys::APPROVE_REMOVAL
            );
            return Summary::new(Health::Stalled, Reason::RemovalHeld, message);
        }
        if preset.spec.namespace_selector.is_some() && !is_at_home(cx, preset) {
            let home = &cx.settings.namespace;
            let message = format!(
                "namespaceSelector is ignored outside unmoor's own namespace; remove it, or move the preset to {home}"
            );
            return Summary::new(Health::Stalled, Reason::AccessDenied, message);
        }
        if let Some(cluster) = &self.halted_by {
            let message = format!(
                "The change failed on {}, so it reaches no further cluster. Mend that cluster's Plugin, or edit the preset",
                short(preset, cluster)
            );
            return Summary::new(Health::Stalled, Reason::RolloutHalted, message);
        }
        if let Some((reason, message)) = tally.first_failure(preset) {
            let health = if reason == Reason::RequestFailed.to_string() {
                Health::Reconciling
            } else {
                Health::Stalled
            };
            return Summary::new(health, reason, message);
        }
        let leaving = pending(|_| true).into_iter().map(|cluster| format!("{cluster} (no longer matches)"));
        let waiting: Vec<String> = leaving.chain(self.waiting.clone()).collect();
        match (waiting.is_empty(), tally.matched) {
            (true, 0) => Summary::new(Health::Ready, Reason::Installed, "No cluster matches"),
            (true, _) => {
                Summary::new(Health::Ready, Reason::Installed, "Every matching cluster has the Plugin")
            }
            (false, _) => Summary::new(
                Health::Reconciling,
                Reason::Progressing,
                format!("Waiting for {}", text::some_of(waiting)),
            ),
        }
    }
}
