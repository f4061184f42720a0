//! How many teardowns may have begun.
//!
//! A teardown's deadline runs from when it begins, so another begins only while few are waiting for unmoor or for
//! Flux. One that waits for a provider, a finalizer or a dead cluster costs nothing, and holds up no other.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use unmoor_controllers::prelude::*;

use crate::cache::Cache;
use crate::clock;
use crate::workload::Workloads;

/// A teardown counts as busy for this long after a write, whose watch event soon triggers more work.
const AFTER_A_WRITE: Duration = Duration::from_secs(2);
/// An uninstall that takes longer than this is stuck, and no longer a sign that Flux is busy.
const LONGEST_UNINSTALL: SignedDuration = SignedDuration::from_mins(1);
const RECOUNT: Duration = Duration::from_millis(50);

pub(crate) struct TeardownQueue {
    most_busy: usize,
    cache: Arc<Cache>,
    workloads: Arc<Workloads>,
    teardowns: Mutex<Teardowns>,
    has_queued: Notify,
}

#[derive(Default)]
struct Teardowns {
    begun: HashMap<Key, Activity>,
    queue: VecDeque<Key>,
}

struct Activity {
    admitted: Timestamp,
    is_reconciling: bool,
    wrote: Option<Instant>,
}

impl Default for Activity {
    fn default() -> Self {
        Self { admitted: clock::now(), is_reconciling: false, wrote: None }
    }
}

/// A reconcile of a cluster, which ends when this is dropped.
pub(crate) struct Reconciling<'a>(&'a TeardownQueue, &'a Key);

impl Drop for Reconciling<'_> {
    fn drop(&mut self) {
        self.0.teardowns().begun.get_mut(self.1).into_iter().for_each(|it| it.is_reconciling = false);
    }
}

impl TeardownQueue {
    pub fn new(most_busy: usize, cache: Arc<Cache>, workloads: Arc<Workloads>) -> Self {
        Self { most_busy, cache, workloads, teardowns: Mutex::default(), has_queued: Notify::new() }
    }

    fn teardowns(&self) -> MutexGuard<'_, Teardowns> {
        self.teardowns.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `has_deadline` shows a teardown that began under an earlier leader.
    pub fn reconciling<'a>(&'a self, cluster: &'a Key, has_deadline: bool) -> Reconciling<'a> {
        let mut teardowns = self.teardowns();
        if has_deadline || teardowns.begun.contains_key(cluster) {
            teardowns.begun.entry(cluster.clone()).or_default().is_reconciling = true;
        }
        Reconciling(self, cluster)
    }

    pub fn has_begun(&self, cluster: &Key) -> bool {
        self.teardowns().begun.contains_key(cluster)
    }

    pub fn wrote(&self, cluster: &Key) {
        self.teardowns().begun.get_mut(cluster).into_iter().for_each(|it| it.wrote = Some(Instant::now()));
    }

    pub fn forget(&self, cluster: &Key) {
        let mut teardowns = self.teardowns();
        teardowns.begun.remove(cluster);
        teardowns.queue.retain(|queued| queued != cluster);
    }

    pub fn queue_depth(&self) -> usize {
        self.teardowns().queue.len()
    }

    /// Since when the teardown that is being reconciled may begin. `None` means that it has been queued.
    pub fn admit(&self, cluster: &Key) -> Option<Timestamp> {
        let mut teardowns = self.teardowns();
        if teardowns.begun.contains_key(cluster) || (teardowns.queue.is_empty() && self.room(&teardowns) > 0)
        {
            let activity = teardowns.begun.entry(cluster.clone()).or_default();
            activity.is_reconciling = true;
            return Some(activity.admitted);
        }
        if !teardowns.queue.contains(cluster) {
            teardowns.queue.push_back(cluster.clone());
            self.has_queued.notify_one();
        }
        None
    }

    /// Admits the queued teardowns, oldest first, as there is room.
    pub async fn admit_queued(&self, enqueue: impl Fn(&Key)) {
        loop {
            self.has_queued.notified().await;
            while self.queue_depth() > 0 {
                tokio::time::sleep(RECOUNT).await;
                let mut teardowns = self.teardowns();
                for _ in 0..self.room(&teardowns) {
                    let Some(cluster) = teardowns.queue.pop_front() else { break };
                    enqueue(&cluster);
                    teardowns
                        .begun
                        .insert(cluster, Activity { wrote: Some(Instant::now()), ..Activity::default() });
                }
            }
        }
    }

    fn room(&self, teardowns: &Teardowns) -> usize {
        let now = clock::now();
        let uninstalls = self.cache.terminating(Kind::HelmRelease).filter(|release| {
            let deleted = release.metadata().deletion_timestamp.as_ref();
            release.is_being_uninstalled()
                && deleted.is_some_and(|at| now.duration_since(at.0) < LONGEST_UNINSTALL)
        });
        let waiting_for_flux: HashSet<Key> = uninstalls.filter_map(|release| release.cluster()).collect();
        let is_busy = |(cluster, activity): &(&Key, &Activity)| {
            activity.wrote.is_some_and(|wrote| wrote.elapsed() < AFTER_A_WRITE)
                || ((activity.is_reconciling || waiting_for_flux.contains(cluster))
                    && !self.workloads.is_dead(cluster))
        };
        self.most_busy.saturating_sub(teardowns.begun.iter().filter(is_busy).count())
    }
}
