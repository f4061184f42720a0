//! Limits which reconciles may make requests at the same time.
//!
//! One reconcile at a time works on each cluster. So no HelmRelease is created while a teardown lists them, and two
//! Plugins cannot both find a Helm release unclaimed. Each priority class has workers of its own, so a removal does not
//! wait behind a fleet's installs, nor a healthy cluster behind the retries for dead ones.

use std::hash::Hash;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use unmoor_controllers::prelude::*;

use crate::per_key::{Entry, PerKey};

/// A large reconcile has a Plugin of every cluster in memory, and its requests alone keep the API server busy.
const LARGE_WORKERS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PriorityClass {
    pub kind: Kind,
    pub is_removal: bool,
    pub is_retry: bool,
    /// A teardown whose deadline is running does not wait behind those that have not begun.
    pub has_begun: bool,
    /// The reconcile is back from a workload cluster. Behind a fleet's backlog, thousands would wait half done.
    pub is_resumed: bool,
    /// It is for a preset that has many Plugins, or will have.
    pub is_large: bool,
}

pub(crate) struct Limiter {
    workers: KeyedSemaphore<PriorityClass>,
    large_workers: KeyedSemaphore<PriorityClass>,
    /// Only one reconcile for each cluster queues for a class's workers, so that clusters are served in rotation.
    per_cluster_fairness: KeyedSemaphore<(PriorityClass, Key)>,
    clusters: KeyedSemaphore<Key>,
    /// Each reconcile that waits for a slot holds a clone.
    waiting: Arc<()>,
}

pub(crate) struct Slot<'a> {
    _cluster: Option<KeyedPermit<'a, Key>>,
    _worker: KeyedPermit<'a, PriorityClass>,
    _fairness: Option<KeyedPermit<'a, (PriorityClass, Key)>>,
}

impl Limiter {
    pub fn new(workers: usize) -> Self {
        Self {
            workers: KeyedSemaphore::new(workers),
            large_workers: KeyedSemaphore::new(workers.min(LARGE_WORKERS)),
            per_cluster_fairness: KeyedSemaphore::new(1),
            clusters: KeyedSemaphore::new(1),
            waiting: Arc::default(),
        }
    }

    pub fn queue_depth(&self) -> usize {
        Arc::strong_count(&self.waiting) - 1
    }

    pub async fn acquire(&self, class: PriorityClass, cluster: Option<&Key>) -> Slot<'_> {
        let _waiting = Arc::clone(&self.waiting);
        let workers = if class.is_large { &self.large_workers } else { &self.workers };
        let Some(cluster) = cluster else {
            return Slot { _fairness: None, _worker: workers.acquire(class).await, _cluster: None };
        };
        let _fairness = Some(self.per_cluster_fairness.acquire((class, cluster.clone())).await);
        let _worker = workers.acquire(class).await;
        Slot { _fairness, _worker, _cluster: Some(self.clusters.acquire(cluster.clone()).await) }
    }
}

/// A number of permits for each key, first come first served.
struct KeyedSemaphore<K> {
    each: usize,
    semaphores: PerKey<K, Semaphore>,
}

struct KeyedPermit<'a, K: Eq + Hash> {
    _held: Option<OwnedSemaphorePermit>,
    _semaphore: Entry<'a, K, Semaphore>,
}

impl<K: Clone + Eq + Hash> KeyedSemaphore<K> {
    fn new(each: usize) -> Self {
        Self { each, semaphores: PerKey::default() }
    }

    async fn acquire(&self, key: K) -> KeyedPermit<'_, K> {
        let semaphore = self.semaphores.entry(key, || Semaphore::new(self.each));
        let _held = Arc::clone(&semaphore.value).acquire_owned().await.ok();
        KeyedPermit { _held, _semaphore: semaphore }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const INSTALL: PriorityClass = PriorityClass {
        kind: Kind::Plugin,
        is_removal: false,
        is_retry: false,
        has_begun: false,
        is_resumed: false,
        is_large: false,
    };
    const REMOVAL: PriorityClass = PriorityClass { is_removal: true, ..INSTALL };

    #[tokio::test]
    async fn a_removal_waits_only_for_the_reconcile_that_has_its_cluster() {
        let (limiter, busy, backlogged) = (Limiter::new(1), Key::new("fleet", "a"), Key::new("fleet", "b"));
        let running = limiter.acquire(INSTALL, Some(&busy)).await;
        let mut queued = Box::pin(limiter.acquire(INSTALL, Some(&backlogged)));
        assert!((&mut queued).now_or_never().is_none());

        assert!(limiter.acquire(REMOVAL, Some(&backlogged)).now_or_never().is_some());
        assert!(limiter.acquire(REMOVAL, Some(&busy)).now_or_never().is_none());
        assert_eq!(limiter.queue_depth(), 1);

        drop(running);
        drop(queued.await);
        assert!(limiter.workers.semaphores.is_empty() && limiter.per_cluster_fairness.semaphores.is_empty());
        assert!(limiter.clusters.semaphores.is_empty());
    }

    #[tokio::test]
    async fn large_presets_take_turns_and_delay_neither_a_small_one_nor_a_deletion() {
        let (limiter, large) =
            (Limiter::new(16), PriorityClass { kind: Kind::Preset, is_large: true, ..INSTALL });
        let try_acquire = |class| limiter.acquire(class, None).now_or_never();
        let running: Vec<Slot> = std::iter::from_fn(|| try_acquire(large)).collect();
        assert_eq!(running.len(), LARGE_WORKERS);
        assert!(try_acquire(PriorityClass { is_large: false, ..large }).is_some());
        assert!(try_acquire(PriorityClass { is_removal: true, ..large }).is_some());

        drop(running);
        assert!(limiter.large_workers.semaphores.is_empty());
    }
}
