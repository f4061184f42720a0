//! The deletion of unmoor's CRDs, which deletes all of their objects.

use crate::prelude::*;

/// Whether one of unmoor's CRDs is terminating or gone. Its objects are then deleted with it, and that is no request to
/// uninstall anything. Only the CRD of the `deleted` object's kind can have caused its deletion, so the cache will do
/// for the others.
pub(crate) fn unmoor_is_leaving(cx: &Context, deleted: Kind) -> Decision<bool> {
    let is_leaving =
        |kind| if kind == deleted { crd_is_leaving(cx, kind) } else { cached_crd_is_leaving(cx, kind) };
    Ok(Batch::all(Kind::OURS.map(is_leaving))?.contains(&true))
}

pub(crate) fn crd_is_leaving(cx: &Context, kind: Kind) -> Decision<bool> {
    let Some(crd) = kind.crd() else { return Ok(false) };
    Ok(cx.observed.object(Kind::Crd, &crd)?.is_none_or(Meta::is_terminating))
}

/// The same, with no request while the cache shows the CRD in place. If it does not, a live read decides.
pub(crate) fn cached_crd_is_leaving(cx: &Context, kind: Kind) -> Decision<bool> {
    let Some(crd) = kind.crd() else { return Ok(false) };
    Ok(cx.observed.cached_object(Kind::Crd, &crd)?.is_none_or(Meta::is_terminating)
        && crd_is_leaving(cx, kind)?)
}
