//! `clusterctl move` copies objects to another management cluster, and then deletes them here.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::prelude::*;
use crate::watch::{EventType, WatchEvent};

/// A move is taken to last this long after its latest deletion.
const DURATION: SignedDuration = SignedDuration::from_mins(5);

/// Objects that a move has deleted must not be recreated before this time, or two management clusters would have them.
/// A move deletes a namespace's objects in no order, and pauses only Cluster API's clusters.
pub(crate) fn move_ends(cx: &Context, namespace: &str) -> Option<Timestamp> {
    let seen = cx.history.moves.get(namespace)?;
    Some(later(*seen, DURATION)).filter(|end| cx.now < *end)
}

/// Keeps `WatchHistory::moves` up to date.
pub(crate) fn note_event(moves: &mut Arc<BTreeMap<String, Timestamp>>, event: &WatchEvent, now: Timestamp) {
    if event.type_ != EventType::Evicted && event.object.is_moving() {
        // An object that another's finalizer has kept since an earlier move is listed at each restart, and is no news.
        let is_kept = !event.is_gone() && !event.object.has_finalizer(keys::FINALIZER);
        let time = event.object.deleted_at().filter(|_| is_kept).unwrap_or(now);
        let moves = Arc::make_mut(moves);
        moves.retain(|_, seen| now < later(*seen, DURATION));
        let latest = moves.entry(event.object.namespace().to_owned()).or_insert(time);
        *latest = time.max(*latest);
    }
}
