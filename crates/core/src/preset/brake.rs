//! The brake on lost matches: each settles, and too many are held until a person approves them.
//!
//! A Plugin is deleted only once the stored status says that it is cleared, so the allowance is spent
//! before the removal, and a crash halfway through an approved set needs no second approval.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use unmoor_api::{LossState, LostMatch, Plugin, PluginPreset, RemovalStatus, WorkloadCluster, keys};

use super::render::has_matched;
use crate::text;
use crate::time::{later, stored};
use crate::world::object::Meta;
use crate::world::step::{Context, Rest};

const WINDOW: SignedDuration = SignedDuration::from_hours(1);

fn settles_at(preset: &PluginPreset, loss: &LostMatch) -> Timestamp {
    later(loss.since.0, preset.spec.removal.settle.get())
}

/// The UIDs of the Plugins that may be deleted, if they still do not match.
pub(super) fn released<'p>(cx: &Context, preset: &'p PluginPreset) -> Vec<&'p str> {
    let pending = preset.status.iter().flat_map(|status| &status.removal.pending);
    pending
        .filter(|loss| loss.state == LossState::Cleared && settles_at(preset, loss) <= cx.now)
        .map(|loss| &*loss.uid)
        .collect()
}

/// The brake's next state. `lost` is each cluster that does not match, with its Plugin.
pub(super) fn advance(
    cx: &Context,
    preset: &PluginPreset,
    lost: &[(&WorkloadCluster, &Plugin)],
) -> (RemovalStatus, Rest) {
    let old = preset.status.as_ref().map(|status| status.removal.clone()).unwrap_or_default();
    let mut known: HashMap<String, LostMatch> =
        old.pending.into_iter().map(|loss| (loss.uid.clone(), loss)).collect();
    let entry = |(cluster, plugin): &(&WorkloadCluster, &Plugin)| {
        known.remove(plugin.uid()).unwrap_or_else(|| LostMatch {
            namespace: cluster.namespace().to_owned(),
            cluster: cluster.name().to_owned(),
            uid: plugin.uid().to_owned(),
            since: stored(cx.now),
            state: LossState::Settling,
        })
    };
    let mut pending: Vec<LostMatch> = lost.iter().map(entry).collect();
    let is_doubtful = lost.iter().zip(&pending).any(|((cluster, plugin), loss)| match loss.state {
        LossState::Settling => !has_matched(plugin, cluster),
        // The preset has said that it waits for a person, so the next hour's allowance does not free it.
        LossState::Held => true,
        LossState::Cleared => false,
    });
    let mut unapproved = old.unapproved;
    unapproved.retain(|time| cx.now < later(time.0, WINDOW));

    // Those that are still settling count too. Otherwise the first few of a trickle would get through.
    let mut open: Vec<&mut LostMatch> =
        pending.iter_mut().filter(|loss| loss.state != LossState::Cleared).collect();
    let allowance =
        usize::try_from(preset.spec.removal.max_unapproved).unwrap_or(0).saturating_sub(unapproved.len());
    let has_settled = |loss: &LostMatch| settles_at(preset, loss) <= cx.now;
    // With the times in it, the same clusters lost once more are another set.
    let digest = text::hash(&open.iter().map(|loss| json!([loss.uid, loss.since])).collect());
    let is_approved = preset.annotation(keys::APPROVE_REMOVAL).map(str::trim) == Some(&digest);
    let is_held =
        !is_approved && (is_doubtful || open.len() > allowance) && open.iter().any(|loss| has_settled(loss));
    for loss in &mut open {
        loss.state = match has_settled(loss) {
            _ if is_approved => LossState::Cleared,
            _ if is_held => LossState::Held,
            true => {
                unapproved.push(stored(cx.now));
                LossState::Cleared
            }
            false => LossState::Settling,
        };
    }

    let deadlines = pending
        .iter()
        .map(|loss| settles_at(preset, loss))
        .chain(unapproved.iter().map(|time| later(time.0, WINDOW)));
    let rest = deadlines.filter(|time| cx.now < *time).min().map_or(Rest::IDLE, Rest::until);
    (RemovalStatus { digest: is_held.then_some(digest), pending, unapproved }, rest)
}
