//! The state that the controller's watches and reconciles share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use unmoor_controllers::Settings;
use unmoor_controllers::prelude::*;
use unmoor_controllers::shard::Shard;
use unmoor_controllers::triggers::{self, Trigger};

use super::inputs::Inputs;
use super::origins::Origins;
use crate::cache::Cache;
use crate::clock;
use crate::lease::Lease;
use crate::management::Management;
use crate::management::watches::AdHocWatches;
use crate::scheduling::limiter::Limiter;
use crate::scheduling::queue::Queue;
use crate::scheduling::requeue::Backoffs;
use crate::scheduling::teardown_queue::TeardownQueue;
use crate::workload::Workloads;

pub(super) struct Shared {
    pub settings: Settings,
    pub management: Management,
    pub workloads: Arc<Workloads>,
    pub cache: Arc<Cache>,
    pub inputs: Arc<Inputs>,
    pub origins: Origins,
    pub watches: DashMap<(Kind, Key), AdHocWatches>,
    pub queue: Queue,
    pub backoffs: Backoffs,
    pub limiter: Limiter,
    pub teardown_queue: TeardownQueue,
    pub lease: Lease,
    pub leading_since: tokio::sync::watch::Sender<Option<Timestamp>>,
    ready: AtomicBool,
}

impl Shared {
    pub fn new(
        management: Management,
        lease: Lease,
        queue: Queue,
        settings: Settings,
        workers: usize,
    ) -> Self {
        let (cache, workloads) = (Arc::default(), Arc::default());
        Self {
            settings,
            inputs: Inputs::new(management.clone(), queue.clone()),
            management: management.with_cache(Arc::clone(&cache)),
            // Half of the teardowns can be waiting for their workload clusters without a worker standing idle.
            teardown_queue: TeardownQueue::new(workers * 2, Arc::clone(&cache), Arc::clone(&workloads)),
            workloads,
            cache,
            origins: Origins::new(),
            watches: DashMap::new(),
            queue,
            backoffs: Backoffs::default(),
            limiter: Limiter::new(workers),
            lease,
            leading_since: Default::default(),
            ready: AtomicBool::new(false),
        }
    }

    /// Whether the cache has been filled.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::SeqCst)
    }

    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::SeqCst);
    }

    pub fn shard(&self) -> Shard<'_, Cache> {
        Shard { cache: &self.cache, settings: &self.settings }
    }

    /// Enqueues every object. Called once the cache is filled and on becoming leader, since nothing runs before.
    pub fn start_reconciling(&self) {
        self.leading_since.send_replace(self.lease.is_leading().then(clock::now));
        self.trigger(Trigger::Start);
    }

    pub fn trigger(&self, trigger: Trigger) {
        if self.is_ready() {
            for (kind, key) in triggers::to_enqueue(trigger, &*self.cache, &self.settings) {
                self.enqueue(kind, key);
            }
        }
    }

    pub fn enqueue(&self, kind: Kind, key: Key) {
        self.queue.add(Arc::new((kind, key)), Duration::ZERO);
    }

    /// Drops what is kept between the reconciles of an object that has gone.
    pub fn forget(&self, kind: Kind, key: &Key) {
        self.backoffs.forget(kind, key);
        self.watches.remove(&(kind, key.clone()));
    }
}
