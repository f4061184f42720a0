//! The entry point, which picks the reconcile for an object's kind.

use unmoor_engine::Effect;

use crate::incidental::cascade;
use crate::prelude::*;
use crate::{cluster, flux, machine, origin, plugin, policy, preset, report, shard, undecodable};

/// The kinds that [`decide`] has work for, besides Machines and those in [`Settings::discover`].
pub const RECONCILED: [Kind; 9] = [
    Kind::Cluster,
    Kind::Plugin,
    Kind::Preset,
    Kind::Policy,
    Kind::Report,
    Kind::HelmRelease,
    Kind::HelmChart,
    Kind::HelmRepository,
    Kind::Manifests,
];

/// Reconciles one object. A shard does nothing about an object in a namespace that it does not own.
pub fn decide(cx: &Context, kind: Kind, key: &Key) -> Decision<Requeue> {
    // If the object is still there after all, or there again, the watch will say so.
    if cx.observed.has_removed(kind, key) {
        return Ok(Requeue::ON_CHANGE);
    }
    let prepare = || undecodable::flag(cx, kind, key).and_then(|()| cascade::record(cx, kind, key));
    let decision = match kind {
        Kind::Cluster => prepare().and_then(|()| cluster::reconcile(cx, key)),
        Kind::Plugin => prepare().and_then(|()| plugin::reconcile(cx, key)),
        Kind::Policy => undecodable::flag(cx, kind, key).and_then(|()| policy::status::reconcile(cx, key)),
        Kind::Preset => prepare().and_then(|()| preset::reconcile(cx, key)),
        Kind::Origin(provider) => origin::discovery::reconcile(cx, provider, key),
        Kind::Machine => machine::reconcile(cx, key),
        Kind::Report => report::reconcile(cx, key),
        Kind::HelmRelease => flux::orphan::reconcile(cx, key),
        Kind::HelmChart | Kind::HelmRepository | Kind::Manifests => flux::source::reconcile(cx, kind, key),
        Kind::Secret | Kind::ServiceAccount | Kind::Namespace | Kind::Crd | Kind::Other => {
            Ok(Requeue::ON_CHANGE)
        }
    };
    let is_harmless = match &decision {
        Ok(_) | Err(Yield::Failed(_)) => true,
        Err(Yield::Effect(read @ Effect::Read(_))) => cx.observed.justifies(read),
        Err(_) => false,
    };
    if is_harmless || shard::may_write(cx, kind, key)? { decision } else { Ok(Requeue::ON_CHANGE) }
}
