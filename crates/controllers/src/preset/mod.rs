//! The PluginPreset controller, which keeps a Plugin on every cluster that a preset selects.
//!
//! - [`sync`]: a preset that is not being deleted. [`install`] handles the clusters that match, [`unmatched`] the rest.
//! - [`deletion`]: a preset that is being deleted.
//! - [`matches`](mod@matches): which clusters it selects. [`metadata`] and [`spec`]: the Plugin that it wants on each,
//!   from its [`templated`] fields and their [`variables`].
//! - [`stages`] orders changes and removals. [`rollout`] limits updates, [`brake`] limits removals, and [`handover`]
//!   delays a removal for another preset.
//! - [`status`]: its counts and conditions.

mod brake;
mod deletion;
mod handover;
mod install;
mod matches;
mod metadata;
mod rollout;
mod spec;
mod stages;
mod status;
mod sync;
mod templated;
mod unmatched;
mod variables;

pub use self::matches::{Matches, plugins_of, size};
pub use self::spec::template_error;
pub use self::stages::Stages;
pub use self::status::awaited as stages_awaiting_approval;
use crate::prelude::*;
use crate::scheme::add_finalizer;

pub(crate) fn reconcile(cx: &Context, key: &Key) -> Decision<Requeue> {
    let Some(preset) = cx.observed.get::<PluginPreset>(key)? else { return Ok(Requeue::ON_CHANGE) };
    match (preset.is_terminating(), preset.has_finalizer(keys::FINALIZER)) {
        (true, true) => deletion::reconcile(cx, preset),
        (true, false) => Ok(Requeue::ON_CHANGE),
        (false, false) => cx.apply(add_finalizer(preset, keys::FINALIZER)),
        (false, true) => sync::reconcile(cx, preset),
    }
}
