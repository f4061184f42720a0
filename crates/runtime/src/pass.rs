//! One pass over one object: ask `core` for the next step, take it, and ask again.

use std::sync::Arc;
use std::time::Instant;

use dashmap::DashMap;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore, SemaphorePermit};
use unmoor_core::{Contact, Facts, Freshness, Key, Kind, Memory, Query, Read, Rest, Step, Write};

use crate::controller::Shared;
use crate::management::Applied;
use crate::workload::Revoked;

/// How many of one step's requests are in flight at once.
const AT_ONCE: usize = 16;
/// A pass that keeps losing races gives way, and is retried with backoff.
const MOST_STEPS: usize = 200;

pub(crate) async fn run(shared: &Shared, kind: Kind, key: &Key) -> Rest {
    let cluster = shared.cache.get(kind, key).and_then(|object| object.cluster());
    let mut pass = Pass { shared, facts: Facts::default(), read_at: Instant::now() };
    let mut turn = shared.turns.take(cluster.as_ref()).await;
    for _ in 0..MOST_STEPS {
        if let Some(cluster) = &cluster {
            pass.facts.memory = Memory {
                probe: shared.workloads.last_probe(cluster),
                glimpses: shared.cache.glimpses(cluster),
            };
        }
        match unmoor_core::decide(kind, key, &pass.facts, &shared.settings, Timestamp::now()) {
            Step::Rest(rest) => return rest,
            Step::Confirm => pass.start_over(Freshness::Live),
            Step::Observe(queries) => pass.observe(queries).await,
            Step::Apply(writes) => pass.apply(writes).await,
            Step::Contact(contact) => {
                // A cluster that hangs must hold neither a worker nor its own teardown.
                drop(turn);
                let is_probe = matches!(contact, Contact::Probe(_));
                if let Err(Revoked) =
                    shared.workloads.contact(contact, pass.read_at, &shared.cache, &mut pass.facts).await
                {
                    return Rest { until: None, retry: true, failure: None };
                }
                if let Some(cluster) = cluster.as_ref().filter(|_| is_probe && kind != Kind::Cluster) {
                    shared.wake(Kind::Cluster, cluster);
                }
                turn = shared.turns.take(cluster.as_ref()).await;
                pass.start_over(Freshness::Cached);
            }
        }
    }
    Rest { until: None, retry: true, failure: Some("the objects kept changing during the pass".to_owned()) }
}

struct Pass<'a> {
    shared: &'a Shared,
    facts: Facts,
    read_at: Instant,
}

impl Pass<'_> {
    fn start_over(&mut self, freshness: Freshness) {
        self.facts.start_over(freshness);
        self.read_at = Instant::now();
    }

    async fn observe(&mut self, queries: Vec<Query>) {
        enum Answer {
            One(Kind, Key, Read<unmoor_core::Object>),
            Many(Kind, unmoor_core::Scope, Result<Vec<unmoor_core::Object>, String>),
        }
        let (Shared { cache, management, .. }, freshness) = (self.shared, self.facts.freshness());
        let ask = |query| async move {
            match (query, freshness) {
                (Query::Get(kind, key), Freshness::Cached) => {
                    let read = cache.get(kind, &key).map_or(Read::Absent, Read::Present);
                    Answer::One(kind, key, read)
                }
                (Query::Get(kind, key), Freshness::Live) => {
                    let read = management.get(kind, &key).await;
                    Answer::One(kind, key, read)
                }
                (Query::List(kind, scope), Freshness::Cached) => {
                    let items = cache.list(kind, &scope);
                    Answer::Many(kind, scope, Ok(items))
                }
                (Query::List(kind, scope), Freshness::Live) => {
                    let items = management.list(kind, &scope).await;
                    Answer::Many(kind, scope, items)
                }
            }
        };
        let mut answers = stream::iter(queries).map(ask).buffer_unordered(AT_ONCE);
        while let Some(answer) = answers.next().await {
            match answer {
                Answer::One(kind, key, read) => self.facts.got(kind, key, read),
                Answer::Many(kind, scope, items) => self.facts.listed(kind, scope, items),
            }
        }
    }

    async fn apply(&mut self, writes: Vec<Write>) {
        let management = &self.shared.management;
        let send = |write| async move { (management.apply(&write).await, write) };
        let mut results = stream::iter(writes).map(send).buffer_unordered(AT_ONCE);
        let mut is_stale = false;
        while let Some((result, write)) = results.next().await {
            match result {
                Applied::Done(object) => self.facts.wrote(&write, object),
                Applied::Refused(cause) => self.facts.refused(&write, &cause),
                Applied::Stale => is_stale = true,
            }
        }
        if is_stale {
            self.start_over(Freshness::Live);
        }
    }
}

/// Lets a bounded number of passes run, and only one for each cluster. So no HelmRelease is created
/// behind a teardown's back, and two Plugins cannot both find a release unclaimed.
pub(crate) struct Turns {
    workers: Semaphore,
    clusters: DashMap<Key, Arc<Mutex<()>>>,
}

struct Turn<'a> {
    turns: &'a Turns,
    cluster: Option<(&'a Key, OwnedMutexGuard<()>)>,
    _worker: Option<SemaphorePermit<'a>>,
}

impl Turns {
    pub fn new(workers: usize) -> Self {
        Self { workers: Semaphore::new(workers), clusters: DashMap::new() }
    }

    async fn take<'a>(&'a self, cluster: Option<&'a Key>) -> Turn<'a> {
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
