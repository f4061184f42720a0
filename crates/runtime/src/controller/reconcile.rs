//! One reconcile of one object: the driver runs its decision, and this module makes each effect's requests.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde::Deserialize;
use tracing::Instrument;
use unmoor_controllers::prelude::*;
use unmoor_controllers::{
    Answer, CacheView, Driver, Observed, Query, WatchHistory, WorkloadRequest, is_unchanged, preset,
};
use unmoor_engine::{Change, Effect, Freshness, GroupKind};

use super::shared::Shared;
use crate::cache::Cache;
use crate::client::user_agent;
use crate::management::AT_ONCE;
use crate::scheduling::limiter::{PriorityClass, Slot};
use crate::scheduling::queue::{Dirty, ReconcileKey};
use crate::workload::Revoked;
use crate::{clock, retry, telemetry};

/// Debounce for a preset's reconciles, which every change to one of its Plugins triggers.
const PRESET_DEBOUNCE: Duration = Duration::from_millis(250);
/// Each of those reconciles compares all of its Plugins, so the debounce grows by this for each, up to a limit.
const DEBOUNCE_PER_PLUGIN: Duration = Duration::from_millis(3);
const LONGEST_DEBOUNCE: Duration = Duration::from_secs(4);
/// A preset with more Plugins than this is large, and takes turns with the others that are.
const LARGE_PRESET: usize = 250;
/// Older reads are not kept after a request to a workload cluster, because a watch may have gone silent meanwhile.
const LONGEST_KEPT: Duration = Duration::from_secs(2);

/// Reconciles an object if this process leads. Returns when its next reconcile is due, unless it has gone.
pub(super) async fn run(shared: Arc<Shared>, object: ReconcileKey, dirty: Arc<Dirty>) -> Option<Duration> {
    let (kind, key) = (object.0, &object.1);
    let reconcile = Reconcile { shared: &shared, subject: &object, kind, key, dirty: &dirty };
    let generation = (kind == Kind::Preset).then(|| living_generation(&shared, key)).flatten();
    let requeue = shared.lease.while_leading(Box::pin(reconcile.run())).await.unwrap_or(Requeue::ON_CHANGE);
    if requeue.watch.is_empty() {
        shared.watches.remove(&*object);
    } else {
        let (owner, object) = (Arc::clone(&shared), Arc::clone(&object));
        let changed = move || owner.enqueue(kind, object.1.clone());
        shared.watches.entry((kind, key.clone())).or_default().set(
            &shared.management,
            &requeue.watch,
            changed,
        );
    }
    if kind == Kind::Preset {
        debounce(&shared, key, generation, &requeue, &dirty).await;
    }
    let delay = shared.backoffs.delay(kind, key, &requeue);
    // This is checked last, so that nothing is kept for an object that went meanwhile.
    if !shared.cache.has(kind, key) {
        shared.forget(kind, key);
        return None;
    }
    Some(delay)
}

/// Waits after a preset's reconcile. An edit ends the longer wait, and a deleted preset has none, because its owner may
/// be about to take the deletion back.
async fn debounce(shared: &Shared, key: &Key, generation: Option<i64>, requeue: &Requeue, dirty: &Dirty) {
    let within = |wait: Duration| requeue.until.map_or(wait, |time| retry::until(time).min(wait));
    tokio::time::sleep(within(PRESET_DEBOUNCE)).await;
    let plugins = shared.cache.count(Kind::Plugin, &preset::plugins_of(&shared.settings, key));
    let longer =
        DEBOUNCE_PER_PLUGIN.saturating_mul(plugins.try_into().unwrap_or(u32::MAX)).min(LONGEST_DEBOUNCE);
    let edited = async {
        while generation.is_some() && living_generation(shared, key) == generation {
            dirty.marked().await;
        }
    };
    _ = tokio::time::timeout(within(longer), edited).await;
}

fn living_generation(shared: &Shared, preset: &Key) -> Option<i64> {
    shared.cache.get(Kind::Preset, preset).filter(|it| !it.is_terminating()).map(|it| it.generation())
}

#[derive(Clone, Copy)]
struct Reconcile<'a> {
    shared: &'a Shared,
    subject: &'a ReconcileKey,
    kind: Kind,
    key: &'a Key,
    dirty: &'a Dirty,
}

impl<'a> Reconcile<'a> {
    async fn run(&self) -> Requeue {
        let (Self { shared, kind, key, .. }, started) = (*self, Instant::now());
        self.dirty.clear();
        let cluster_of = |object: Object| {
            let status = object.as_cluster().and_then(|cluster| cluster.status.as_ref());
            (object.cluster(), status.is_some_and(|status| status.teardown.is_some()))
        };
        let Some((cluster, has_deadline)) = shared.cache.get(kind, key).map(cluster_of) else {
            return Requeue::ON_CHANGE;
        };
        let _reconciling =
            (kind == Kind::Cluster).then(|| shared.teardown_queue.reconciling(key, has_deadline));
        let requeue = match self.reconcile_from_cache(cluster.as_ref()) {
            Some(requeue) => requeue,
            // Thousands may wait here, so a reconcile's large future is allocated only once it has a slot.
            None => {
                let slot = self.acquire_slot(cluster.as_ref(), false).await;
                Box::pin(self.reconcile_in_span(cluster.as_ref(), slot)).await
            }
        };
        telemetry::reconciled(kind, requeue.error().is_some(), started.elapsed());
        requeue
    }

    /// Most reconciles find in the cache that there is nothing to do. They need no slot, and have no span.
    fn reconcile_from_cache(&self, cluster: Option<&Key>) -> Option<Requeue> {
        let mut driver = Driver::cached(clock::now());
        loop {
            match self.step(&mut driver, cluster) {
                _ if driver.observed.freshness() == Freshness::Live => return None,
                Break(requeue) if requeue.error().is_none() => return Some(requeue),
                Continue(Effect::Read(mut queries)) => {
                    for (kind, key) in take_inputs(&mut queries) {
                        let read = self.shared.inputs.cached(&kind, &key, self.subject)?;
                        driver.observed.learn(Answer::Input(kind, key, read));
                    }
                    self.shared.cache.observe(queries, &mut driver.observed);
                }
                _ => return None,
            }
        }
    }

    fn step(&self, driver: &mut Driver, cluster: Option<&Key>) -> ControlFlow<Requeue, Effect<Kind>> {
        let (history, settings) = (&self.history(cluster), &self.shared.settings);
        let step = driver.step(|observed| {
            if observed.freshness() == Freshness::Cached
                && self.shared.cache.unsynced.contains(&self.key.namespace)
            {
                return Ok(Requeue::ON_CHANGE);
            }
            unmoor_controllers::decide(
                &Context { observed, history, settings, now: clock::now() },
                self.kind,
                self.key,
            )
        });
        step.map_break(|result| result.unwrap_or_else(Requeue::after_failure))
    }

    fn history(&self, cluster: Option<&Key>) -> WatchHistory {
        let Shared { cache, workloads, leading_since, .. } = self.shared;
        WatchHistory {
            probe: cluster.and_then(|cluster| workloads.last_probe(cluster)),
            listed: cluster.and_then(|cluster| workloads.last_listed(cluster)),
            leading_since: *leading_since.borrow(),
            ..cache.history(cluster)
        }
    }

    fn class(&self, is_resumed: bool, is_large: bool) -> PriorityClass {
        let (kind, object) = (self.kind, self.shared.cache.get(self.kind, self.key));
        let is_removal = object.is_some_and(|object| object.metadata().deletion_timestamp.is_some());
        let has_begun = kind == Kind::Cluster && self.shared.teardown_queue.has_begun(self.key);
        PriorityClass {
            kind,
            is_removal,
            is_retry: self.shared.backoffs.is_retrying(kind, self.key),
            has_begun,
            is_resumed,
            is_large,
        }
    }

    fn is_large(&self) -> bool {
        let Shared { cache, settings, .. } = self.shared;
        let object = cache.get(self.kind, self.key);
        let preset = object.as_ref().and_then(Object::as_preset);
        preset.is_some_and(|preset| preset::size(settings, preset, &**cache) > LARGE_PRESET)
    }

    /// An object that is deleted while it waits changes its priority class.
    async fn acquire_slot(&self, cluster: Option<&Key>, is_resumed: bool) -> Slot<'a> {
        let is_large = self.is_large();
        loop {
            let class = self.class(is_resumed, is_large);
            let has_changed = async {
                while self.class(is_resumed, is_large) == class {
                    self.dirty.marked().await;
                }
            };
            tokio::select! {
                biased;
                slot = self.shared.limiter.acquire(class, cluster) => return slot,
                () = has_changed => {}
            }
        }
    }

    async fn reconcile_in_span(&self, cluster: Option<&Key>, slot: Slot<'a>) -> Requeue {
        let span = telemetry::reconcile_span(self.kind, self.key, &self.shared.cache);
        let requeue =
            user_agent::on_behalf_of(self.kind, self.key, self.reconcile_with_requests(cluster, slot))
                .instrument(span.clone())
                .await;
        if let Some(failure) = requeue.error() {
            span.in_scope(|| tracing::error!("{failure}"));
        }
        requeue
    }

    async fn reconcile_with_requests(&self, cluster: Option<&Key>, slot: Slot<'a>) -> Requeue {
        let (shared, Shared { cache, management, .. }) = (self.shared, self.shared);
        self.dirty.clear();
        // The object may have been made again for another cluster while the reconcile waited for its slot.
        match cache.get(self.kind, self.key) {
            None => return Requeue::ON_CHANGE,
            Some(object) if object.cluster().as_ref() != cluster => return Requeue::RETRY,
            Some(_) => {}
        }
        let (mut driver, mut slot) = (Driver::cached(clock::now()), Some(slot));
        // When the live reads began that justify a permit.
        let mut read_at = None;
        loop {
            let mut effect = match self.step(&mut driver, cluster) {
                Break(requeue) => return requeue,
                Continue(effect) => effect,
            };
            if slot.is_none() && !matches!(effect, Effect::Workload(_)) {
                slot = Some(self.acquire_slot(cluster, true).await);
            }
            if let Effect::Read(queries) = &mut effect {
                Box::pin(self.read_inputs(take_inputs(queries), &mut driver.observed)).await;
            }
            match effect {
                Effect::Read(queries) if driver.observed.freshness() == Freshness::Cached => {
                    read_at = None;
                    cache.observe(queries, &mut driver.observed);
                }
                Effect::Read(mut queries) => {
                    read_at.get_or_insert_with(Instant::now);
                    for _ in queries.extract_if(.., |query| matches!(query, Query::TeardownTurn(_))) {
                        driver.observed.learn(Answer::TeardownTurn(shared.teardown_queue.admit(self.key)));
                    }
                    let (cached, live) = queries.into_iter().partition(Query::may_lag);
                    cache.observe(cached, &mut driver.observed);
                    management.observe(live, &mut driver.observed).await;
                }
                // The namespace has moved to another shard since this reconcile read it.
                Effect::Write(_) if shared.shard().excludes(&self.key.namespace) => {
                    return Requeue::ON_CHANGE;
                }
                Effect::Write(writes) => {
                    let note = |write: &Write| {
                        if let Some(cluster) = cluster.cloned().or_else(|| cluster_written(cache, write)) {
                            shared.workloads.note_write(&cluster, self.subject);
                        }
                    };
                    management.apply(writes, &mut driver, note).await;
                    if self.kind == Kind::Cluster {
                        shared.teardown_queue.wrote(self.key);
                    }
                }
                Effect::Workload(request) => {
                    // A cluster that hangs must block neither a worker nor its own teardown, so the slot is given up.
                    slot = None;
                    let Some(read_at) = read_at else { return Requeue::RETRY };
                    if let Err(Revoked) =
                        Box::pin(self.send_to_workload(request, read_at, &mut driver.observed)).await
                    {
                        return Requeue::RETRY;
                    }
                    let reads_hold = |driver: &Driver| {
                        cluster.is_some_and(|it| self.reads_hold(it, read_at, &driver.observed))
                    };
                    if reads_hold(&driver) {
                        slot = Some(self.acquire_slot(cluster, true).await);
                        // Another reconcile may have had the cluster until now.
                        if reads_hold(&driver) {
                            driver.keep_reads();
                        }
                    }
                }
            }
        }
    }

    /// Whether the live reads that began at `read_at` are recent, and nothing is known to have changed them.
    fn reads_hold(&self, cluster: &Key, read_at: Instant, observed: &Observed) -> bool {
        read_at.elapsed() < LONGEST_KEPT
            && !self.shared.cache.unsynced.contains(&cluster.namespace)
            && self.shared.workloads.is_undisturbed(cluster, self.subject, read_at)
            && is_unchanged(observed, cluster, &*self.shared.cache)
    }

    async fn read_inputs(&self, inputs: Vec<(GroupKind, Key)>, observed: &mut Observed) {
        let read = |(kind, key)| async move {
            let read = self.shared.inputs.read(&kind, &key, self.subject).await;
            Answer::Input(kind, key, read)
        };
        let mut answers = stream::iter(inputs).map(read).buffer_unordered(AT_ONCE);
        while let Some(answer) = answers.next().await {
            observed.learn(answer);
        }
    }

    async fn send_to_workload(
        &self,
        request: WorkloadRequest,
        read_at: Instant,
        observed: &mut Observed,
    ) -> Result<(), Revoked> {
        let Shared { cache, workloads, .. } = self.shared;
        let (cluster, is_probe) =
            (request.permit().cluster().clone(), matches!(request, WorkloadRequest::Probe(_)));
        user_agent::on_behalf_of(Kind::Cluster, &cluster, workloads.send(request, read_at, cache, observed))
            .await?;
        if is_probe && self.kind != Kind::Cluster {
            self.shared.enqueue(Kind::Cluster, cluster);
        }
        Ok(())
    }
}

/// The cluster of the Plugin that a preset writes. The cache lacks one that is being created.
fn cluster_written(cache: &Cache, write: &Write) -> Option<Key> {
    // Only this one field is decoded, because the values may be large.
    #[derive(Deserialize)]
    struct Created {
        spec: Spec,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        cluster_name: String,
    }
    match write.change() {
        Change::Create(object) => {
            let Created { spec } = serde_json::from_str(object.as_str()).ok()?;
            Some(Key::new(&write.key().namespace, spec.cluster_name))
        }
        _ => cache.get(write.kind(), write.key())?.cluster(),
    }
}

fn take_inputs(queries: &mut Vec<Query>) -> Vec<(GroupKind, Key)> {
    let inputs = queries.extract_if(.., |query| matches!(query, Query::Input(..)));
    inputs
        .filter_map(|query| if let Query::Input(kind, key) = query { Some((kind, key)) } else { None })
        .collect()
}
