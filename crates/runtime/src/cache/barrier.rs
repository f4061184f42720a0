//! How far each watch has come, so that a reconcile can wait until the cache has caught up with a revision.
//!
//! A watch delivers one kind's events in the order of their revisions. So once it has delivered one at or after a
//! revision, the cache has every change up to that revision. Only an event proves this: a quiet kind gets a bookmark
//! about once a minute, which is too late to wait for.

use std::time::Duration;

use dashmap::DashMap;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, timeout_at};
use unmoor_controllers::Kind;

/// A watch that has delivered nothing for this long is quiet, and a list is quicker than a wait for its next event.
const QUIET: Duration = Duration::from_millis(100);
/// The longest wait for a watch that is busy, but behind.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct LastEvent {
    revision: u64,
    applied: Instant,
}

#[derive(Default)]
pub(crate) struct Barriers(DashMap<Kind, Sender<Option<LastEvent>>>);

impl Barriers {
    /// Called once an event is in the cache.
    pub fn applied(&self, kind: Kind, revision: Option<u64>) {
        let event = revision.map(|revision| LastEvent { revision, applied: Instant::now() });
        self.0.entry(kind).or_default().send_replace(event);
    }

    /// Called when the watch fails or lists again, after which its last event proves nothing.
    pub fn reset(&self, kind: Kind) {
        self.applied(kind, None);
    }

    /// The revision of the last event.
    pub fn position(&self, kind: Kind) -> Option<u64> {
        self.0.get(&kind)?.borrow().map(|event| event.revision)
    }

    /// Waits while the watch is busy, and returns whether it has reached the revision.
    pub async fn reaches(&self, kind: Kind, revision: u64) -> bool {
        let (mut events, end) = (self.0.entry(kind).or_default().subscribe(), Instant::now() + PATIENCE);
        loop {
            let Some(last) = *events.borrow_and_update() else { return false };
            if last.revision >= revision {
                return true;
            }
            let limit = end.min(last.applied + QUIET);
            if limit <= Instant::now() || !matches!(timeout_at(limit, events.changed()).await, Ok(Ok(()))) {
                return false;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a wait for revision 100 succeeds, and how long it takes, if these events come 10 ms apart.
    async fn wait(revisions: impl IntoIterator<Item = Option<u64>>) -> (bool, u128) {
        let (barriers, started) = (Barriers::default(), Instant::now());
        barriers.applied(Kind::HelmRelease, Some(500));
        let watch = async {
            for revision in revisions {
                barriers.applied(Kind::Plugin, revision);
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = watch => never,
            is_reached = barriers.reaches(Kind::Plugin, 100) => (is_reached, started.elapsed().as_millis()),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_event_of_its_own_kind_at_or_after_the_revision_passes_the_barrier() {
        assert_eq!(wait([Some(100)]).await, (true, 0));
        assert_eq!(wait([Some(98), Some(99), Some(107)]).await, (true, 20));
        assert_eq!(wait([]).await, (false, 0));
        assert_eq!(wait([Some(98), None, Some(107)]).await, (false, 10));
    }

    #[tokio::test(start_paused = true)]
    async fn a_quiet_or_lagging_watch_is_given_up() {
        assert_eq!(wait([Some(99)]).await, (false, QUIET.as_millis()));
        assert_eq!(wait(std::iter::repeat(Some(99))).await, (false, PATIENCE.as_millis()));
    }
}
