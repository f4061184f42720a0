//! One pass over one object: ask `core` for the next step, take it, and ask again.

use std::sync::Arc;
use std::time::Instant;

use dashmap::DashMap;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore, SemaphorePermit};
use unmoor_core::{Contact, Facts, Freshness, Key, Kind, Memory, Query, Rest, Step};

use crate::controller::Shared;
use crate::workload::Revoked;
use crate::{agent, clock};

/// A pass that keeps losing races gives way, and is retried with backoff.
const MOST_STEPS: usize = 1000;

pub(crate) async fn run(shared: &Shared, kind: Kind, key: &Key) -> Rest {
    let Shared { cache, management, workloads, turns, settings, .. } = shared;
    if shared.gaps.has(&key.namespace) {
        return Rest::IDLE;
    }
    let cluster = cache.get(kind, key).and_then(|object| object.cluster());
    let (mut facts, mut read_at) = (Facts::beginning(clock::now()), Instant::now());
    let mut turn = turns.take(cluster.as_ref()).await;
    for _ in 0..MOST_STEPS {
        facts.memory = Memory {
            probe: cluster.as_ref().and_then(|cluster| workloads.last_probe(cluster)),
            glimpses: cluster.as_ref().map(|cluster| cache.glimpses(cluster)).unwrap_or_default(),
            deleted_origin: cluster
                .as_ref()
                .and_then(|cluster| Some(cache.deleted_origins.get(cluster)?.clone())),
            moves: cache.moves.iter().map(|seen| (seen.key().clone(), *seen.value())).collect(),
        };
        match unmoor_core::decide(kind, key, &facts, settings, clock::now()) {
            Step::Rest(rest) => return rest,
            Step::Confirm => {
                facts.start_over(Freshness::Live);
                read_at = Instant::now();
            }
            Step::Observe(queries) if facts.freshness() == Freshness::Cached => {
                cache.observe(queries, &mut facts)
            }
            Step::Observe(queries) => {
                let (recalled, live) =
                    queries.into_iter().partition(|query| matches!(query, Query::Recall(..)));
                cache.observe(recalled, &mut facts);
                management.observe(live, &mut facts).await;
            }
            // The namespace has moved to another shard since this pass read it.
            Step::Apply(_) if shared.serves(&key.namespace) == Some(false) => return Rest::IDLE,
            Step::Apply(writes) => management.apply(writes, &mut facts).await,
            Step::Contact(contact) => {
                // A cluster that hangs must hold neither a worker nor its own teardown.
                drop(turn);
                let is_probe = matches!(contact, Contact::Probe(_));
                let contacted = contact.permit().cluster().clone();
                let asking = workloads.contact(contact, read_at, cache, &mut facts);
                if let Err(Revoked) = agent::on_behalf_of(Kind::Cluster, &contacted, asking).await {
                    return Rest::RETRY;
                }
                if let Some(cluster) = cluster.as_ref().filter(|_| is_probe && kind != Kind::Cluster) {
                    shared.wake(Kind::Cluster, cluster);
                }
                turn = turns.take(cluster.as_ref()).await;
                facts.start_over(Freshness::Cached);
            }
        }
    }
    Rest::stuck("the objects kept changing during the pass".to_owned())
}

/// Lets a bounded number of passes run, and only one for each cluster. So no HelmRelease is created
/// behind a teardown's back, and two Plugins cannot both find a release unclaimed.
pub(crate) struct Turns {
    workers: Semaphore,
    clusters: DashMap<Key, Arc<Mutex<()>>>,
    /// Each pass that waits for its turn holds a clone.
    waiting: Arc<()>,
}

struct Turn<'a> {
    turns: &'a Turns,
    cluster: Option<(&'a Key, OwnedMutexGuard<()>)>,
    _worker: Option<SemaphorePermit<'a>>,
}

impl Turns {
    pub fn new(workers: usize) -> Self {
        Self { workers: Semaphore::new(workers), clusters: DashMap::new(), waiting: Arc::default() }
    }

    pub fn queue_depth(&self) -> usize {
        Arc::strong_count(&self.waiting) - 1
    }

    async fn take<'a>(&'a self, cluster: Option<&'a Key>) -> Turn<'a> {
        let _waiting = Arc::clone(&self.waiting);
        let cluster = match cluster {
            Some(key) => {
                let lock = Arc::clone(&self.clusters.entry(key.clone()).or_default());
                Some((key, lock.lock_owned().await))
            }
            None => None,
        };
        Turn { turns: self, cluster, _worker: self.workers.acquire().await.ok() }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some((key, guard)) = self.cluster.take() {
            drop(guard);
            self.turns.clusters.remove_if(key, |_, lock| Arc::strong_count(lock) == 1);
        }
    }
}
