//! HelmReleases of ours by themselves: their shard, and what becomes of them when their Plugin is gone.

use jiff::{SignedDuration, Timestamp};
use unmoor_api::flux::HelmRelease;

use super::placement;
use super::release::{self, ORPHANED_AT, SuspendedFor};
use crate::cluster::standing::{move_ends, namespace_is_terminating};
use crate::share;
use crate::time::later;
use crate::world::object::{Key, Kind, Meta};
use crate::world::step::{Context, Flow, Rest};
use crate::world::write::{Notice, Write, annotations};

/// A restore may bring the Plugin back long after its HelmRelease.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

pub(crate) fn decide(cx: &Context, key: &Key) -> Flow<Rest> {
    let is_ours = |release: &&HelmRelease| release.managed_for().is_some();
    let Some(release) = cx.facts.get::<HelmRelease>(key)?.filter(is_ours) else { return Ok(Rest::IDLE) };
    cx.facts.listed_object(Kind::Release, key).map_or(Ok(()), |object| share::relabel(cx, object))?;
    let since = release.annotation(ORPHANED_AT).and_then(|time| time.parse::<Timestamp>().ok());
    let mark =
        |time: Option<&str>| Write::set(release, "annotate", [annotations(release, &[(ORPHANED_AT, time)])]);

    let plugin = cx.facts.object(Kind::Plugin, key)?;
    if plugin
        .is_some_and(|plugin| plugin.as_plugin().is_none_or(|plugin| placement::belongs_to(release, plugin)))
    {
        return if since.is_some() { cx.apply(mark(None)) } else { Ok(Rest::IDLE) };
    }
    if release.is_terminating() && release::is_suspended(release) {
        return release::let_go(cx, release);
    }
    if namespace_is_terminating(cx, &key.namespace)? {
        return release::suspend(cx, release, SuspendedFor::Leaving).map(|()| Rest::IDLE);
    }
    // A move may strip a Plugin before its first pass. The release is another Flux's by now.
    if move_ends(cx, &key.namespace).is_some() {
        return release::let_go(cx, release);
    }
    match since.map(|since| later(since, PATIENCE)) {
        Some(end) if cx.now < end => Ok(Rest::until(end)),
        Some(_) => release::let_go(cx, release),
        None => {
            let note = "Its Plugin is gone. Unless that comes back within 10m, unmoor deletes this HelmRelease \
                        and leaves the release running";
            cx.apply(mark(Some(&cx.now.to_string())).announcing(Some(Notice::new(true, "Orphaned", note))))
        }
    }
}
