//! The runtime in small: a cache that may lag, timers, and reconciles that go forward one request at a time.
//!
//! The controller's own trigger table enqueues the reconciles. What each one read is kept only to check that table.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use unmoor_controllers::triggers::{self, Trigger};
use unmoor_controllers::{Meta, *};
use unmoor_engine::{Effect, Freshness, Key, RequestError, Requeue, WriteResult};

use super::oracle::{Breach, Evidence, Oracle, Promise, require};
use super::sabotage::Sabotage;
use crate::model::{Refusal, World, answer_from};

const RETRY: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_KEPT: SignedDuration = SignedDuration::from_secs(2);
/// A reconcile that makes the same write more often than this is undoing its own work.
const MOST_REPEATS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Refused,
    Conflict,
    LostReply,
}

type ReconcileKey = (Kind, Key);

struct Reconcile {
    subject: ReconcileKey,
    cluster: Option<Key>,
    driver: Driver,
    /// What is left of the current effect.
    queries: Vec<Query>,
    writes: Vec<Write>,
    reads: BTreeSet<Query>,
    /// How often each write has taken effect.
    repeats: BTreeMap<String, usize>,
    evidence: Evidence,
    /// When its live reads began, unless its cluster's Secret has changed since.
    read_at: Option<Timestamp>,
    /// Whether its last request was to the workload cluster.
    is_back: bool,
}

/// An object between two of its reconciles.
struct Idle {
    requeue: Requeue,
    due: Option<Timestamp>,
    reads: BTreeSet<Query>,
}

pub struct Controller {
    pub world: World,
    pub oracle: Oracle,
    /// The kinds whose events are held back.
    pub lagging: BTreeSet<Kind>,
    /// It strikes after this many more requests.
    pub fault: Option<(usize, Fault)>,
    /// When a request last failed whose retry would succeed.
    last_failure: Option<Timestamp>,
    sabotage: Option<Sabotage>,
    cache: BTreeMap<ReconcileKey, Object>,
    recorder: HistoryRecorder,
    probe: Option<ProbeRecord>,
    listed: Option<Timestamp>,
    queue: BTreeSet<ReconcileKey>,
    idle: BTreeMap<ReconcileKey, Idle>,
    /// The objects whose last reconcile read something that has changed since, each with the latest such thing.
    outdated: BTreeMap<ReconcileKey, ReconcileKey>,
    running: Vec<Reconcile>,
}

fn concerns(query: &Query, object: &Object) -> bool {
    match query {
        Query::Get(kind, key) | Query::CachedGet(kind, key) => {
            *kind == object.kind() && key.name == object.name()
        }
        Query::List(kind, scope) | Query::CachedList(kind, scope) => {
            *kind == object.kind() && scope.covers(object)
        }
        Query::Select(_) => object.kind() == Kind::Other,
        _ => false,
    }
}

impl Controller {
    pub fn start(world: World, sabotage: Option<Sabotage>) -> Self {
        let (oracle, lagging, fault, last_failure, cache, recorder) = Default::default();
        let (probe, listed, queue, idle, outdated, running) = Default::default();
        let mut controller = Self {
            world,
            oracle,
            lagging,
            fault,
            last_failure,
            sabotage,
            cache,
            recorder,
            probe,
            listed,
            queue,
            idle,
            outdated,
            running,
        };
        controller.restart();
        controller
    }

    /// The process dies wherever it is, and another starts.
    pub fn restart(&mut self) {
        self.sabotage.iter().for_each(|sabotage| sabotage.forget(&mut self.world));
        (self.running, self.idle, self.outdated, self.lagging) = Default::default();
        (self.cache, self.recorder, self.listed) = Default::default();
        self.relist();
        self.trigger(Trigger::Start);
    }

    /// Every watch ends in 410 Gone, so the events that were held back are never seen.
    pub fn relist(&mut self) {
        self.world.events = Some(Vec::new());
        let listed = self.world.objects.values().map(|stored| (stored.object.clone(), EventType::Applied));
        let missed = self.cache.iter().filter(|(subject, _)| !self.world.objects.contains_key(subject));
        let events: Vec<_> = listed.chain(missed.map(|(_, it)| (it.clone(), EventType::Evicted))).collect();
        for (object, type_) in events.iter().filter(|(object, _)| object.kind().is_cached()) {
            self.apply(object, *type_);
        }
        self.probe = None;
        self.running.iter_mut().for_each(|reconcile| reconcile.read_at = None);
        self.trigger(Trigger::SecretsListed);
    }

    /// Someone else has changed the world.
    pub fn event(&mut self) {
        let past = (!self.running.is_empty()).then(|| Rc::new(self.world.clone()));
        self.running.iter_mut().for_each(|reconcile| reconcile.evidence.pasts.extend(past.clone()));
        self.deliver();
        let now = self.world.now;
        let due = self.idle.extract_if(.., |_, idle| idle.due.is_some_and(|due| due <= now));
        self.queue.extend(due.map(|(subject, _)| subject));
    }

    fn deliver(&mut self) {
        let events = self.world.events.take().unwrap_or_default();
        let (late, due): (Vec<_>, Vec<_>) =
            events.into_iter().partition(|(object, _)| self.lagging.contains(&object.kind()));
        self.world.events = Some(late);
        for (object, is_gone) in due {
            self.apply(&object, if is_gone { EventType::Deleted } else { EventType::Applied });
        }
    }

    fn apply(&mut self, object: &Object, type_: EventType) {
        let subject = (object.kind(), object.key());
        let old = self.cache.remove(&subject);
        if type_ == EventType::Applied && object.kind().is_cached() {
            self.cache.insert(subject.clone(), object.clone());
        }
        let event = WatchEvent { type_, object, old: old.as_ref() };
        self.recorder.record(&event, &self.cache, self.world.now);
        let is_cluster_gone = object.kind() == Kind::Cluster && event.is_gone();
        if is_cluster_gone || !event.outdated_clusters(&self.cache).is_empty() {
            self.probe = None;
            self.running.iter_mut().for_each(|reconcile| reconcile.read_at = None);
        }
        self.trigger(Trigger::Event(event));

        let readers = self.idle.iter().map(|(reader, idle)| (reader, &idle.reads));
        for (reader, reads) in
            readers.chain(self.running.iter().map(|reconcile| (&reconcile.subject, &reconcile.reads)))
        {
            for query in reads.iter().filter(|query| old.iter().chain([object]).any(|it| concerns(query, it)))
            {
                match query {
                    // A reconcile that waits for a selection asks for a watch of its own.
                    Query::Select(_) => _ = self.queue.insert(reader.clone()),
                    _ => _ = self.outdated.insert(reader.clone(), subject.clone()),
                }
            }
        }
    }

    fn trigger(&mut self, trigger: Trigger) {
        let is_dropped = self.sabotage == Some(Sabotage::DropsSourceTriggers)
            && matches!(trigger, Trigger::Event(event) if event.object.kind() != Kind::HelmChart);
        let mut enqueued = triggers::to_enqueue(trigger, &self.cache, &self.world.settings);
        enqueued.retain(|(kind, _)| !(is_dropped && *kind == Kind::HelmChart));
        self.queue.extend(enqueued);
    }

    fn history(&self, cluster: Option<&Key>) -> WatchHistory {
        WatchHistory { probe: self.probe.clone(), listed: self.listed, ..self.recorder.history(cluster) }
    }

    /// With the queue empty, a reconcile that the table did not enqueue for a change to its reads must write nothing.
    fn check_triggers(&mut self) -> Result<(), Breach> {
        let has_faults = !(self.lagging.is_empty()
            && self.world.unreadable.is_empty()
            && self.world.unwritable.is_empty());
        if has_faults
            || !self.is_calm()
            || self.sabotage.is_some_and(|it| it != Sabotage::DropsSourceTriggers)
        {
            return Ok(());
        }
        for (subject, (of, changed)) in std::mem::take(&mut self.outdated) {
            // One that is being retried with backoff needs no trigger.
            let is_waiting = self.idle.get(&subject).is_some_and(|idle| !idle.requeue.retry);
            let Some(object) = self.cache.get(&subject).filter(|_| is_waiting) else { continue };
            let ((kind, key), mut writes) = (subject, Vec::new());
            let mut world = World { history: self.history(object.cluster().as_ref()), ..self.world.clone() };
            world.reconcile_with(kind, &key, |effect, _| {
                if let Effect::Write(due) = effect {
                    writes.extend(due.iter().map(Write::to_string));
                }
                false
            });
            let otherwise =
                format!("{of:?} {changed} did not trigger {kind:?} {key}, which would {writes:?}");
            require(writes.is_empty(), Promise::Triggered, &otherwise)?;
        }
        Ok(())
    }

    /// Starts the reconciles that can start. Only one at a time works on a cluster.
    fn start_reconciles(&mut self) {
        for subject in std::mem::take(&mut self.queue) {
            let Some(cluster) = self.cache.get(&subject).map(Object::cluster) else {
                self.idle.remove(&subject);
                continue;
            };
            if self.running.iter().any(|reconcile| {
                reconcile.subject == subject || (cluster.is_some() && reconcile.cluster == cluster)
            }) {
                self.queue.insert(subject);
                continue;
            }
            self.idle.remove(&subject);
            self.outdated.remove(&subject);
            let (queries, writes, reads, repeats, evidence) = Default::default();
            let driver = Driver::cached(self.world.now);
            self.running.push(Reconcile {
                subject,
                cluster,
                driver,
                queries,
                writes,
                reads,
                repeats,
                evidence,
                read_at: None,
                is_back: false,
            });
        }
    }

    /// Makes one request, of the reconcile that `choice` picks. Returns false if there is none to make.
    pub fn request(&mut self, choice: usize) -> Result<bool, Breach> {
        loop {
            if self.running.is_empty() || choice > 0 {
                self.start_reconciles();
            }
            let Some(index) = choice.checked_rem(self.running.len()) else { return Ok(false) };
            let mut reconcile = self.running.remove(index);
            if let Some(requeue) = self.advance(&mut reconcile)? {
                let due = requeue
                    .until
                    .into_iter()
                    .chain(requeue.retry.then(|| self.world.now + RETRY.max(requeue.least_delay)))
                    .min();
                reconcile.reads.retain(
                    |query| !matches!(query, Query::Select(selection) if !requeue.watch.contains(selection)),
                );
                self.idle.insert(reconcile.subject, Idle { requeue, due, reads: reconcile.reads });
                continue;
            }
            self.running.insert(index, reconcile);
            self.deliver();
            return Ok(true);
        }
    }

    /// Runs the controller and Flux until neither has anything to do at this time.
    pub fn run(&mut self) -> Result<(), Breach> {
        for _ in 0..5000 {
            if !self.request(0)? {
                let before = self.world.revision;
                self.run_flux();
                if self.world.revision == before && self.queue.is_empty() {
                    return self.check_triggers();
                }
            }
        }
        Err(Breach(Promise::Bounded, "it does not settle".to_owned()))
    }

    pub fn run_flux(&mut self) {
        self.world.run_flux();
        self.event();
    }

    /// Every fault ends.
    pub fn mend(&mut self) {
        (self.world.unreadable, self.world.unwritable, self.lagging, self.fault) = Default::default();
        self.last_failure = Some(self.world.now);
    }

    /// Whether every retry that could succeed has been due.
    pub fn is_calm(&self) -> bool {
        self.last_failure.is_none_or(|failed| failed + RETRY <= self.world.now)
    }

    fn strikes(&mut self) -> Option<Fault> {
        let (countdown, fault) = self.fault.take()?;
        self.fault = countdown.checked_sub(1).map(|countdown| (countdown, fault));
        self.fault.is_none().then_some(fault).inspect(|_| self.last_failure = Some(self.world.now))
    }

    /// Runs the reconcile until it has made a request, or has ended.
    fn advance(&mut self, reconcile: &mut Reconcile) -> Result<Option<Requeue>, Breach> {
        loop {
            if let Some(query) = reconcile.queries.pop() {
                let is_cached = reconcile.driver.observed.freshness() == Freshness::Cached || query.may_lag();
                self.read(reconcile, query, is_cached);
                if is_cached { continue } else { return Ok(None) }
            }
            if let Some(write) = reconcile.writes.pop() {
                return self.write(reconcile, write).map(|()| None);
            }
            if std::mem::take(&mut reconcile.is_back) && self.reads_hold(reconcile) {
                reconcile.driver.keep_reads();
            }
            let (history, settings, now) =
                (&self.history(reconcile.cluster.as_ref()), &self.world.settings, self.world.now);
            let ((kind, key), restarts) = (&reconcile.subject, reconcile.driver.observed.restarts());
            let step = reconcile
                .driver
                .step(|observed| decide(&Context { observed, history, settings, now }, *kind, key));
            if reconcile.driver.observed.restarts() != restarts {
                reconcile.evidence.start_over(&self.world);
                reconcile.read_at = Some(now);
            }
            match step {
                Break(result) => return Ok(Some(result.unwrap_or_else(Requeue::after_failure))),
                Continue(Effect::Read(queries)) => reconcile.queries = queries,
                Continue(Effect::Write(writes)) => reconcile.writes = writes,
                Continue(Effect::Workload(request)) => return self.contact(reconcile, &request),
            }
        }
    }

    fn reads_hold(&self, Reconcile { read_at, cluster, driver, .. }: &Reconcile) -> bool {
        read_at.is_some_and(|time| self.world.now < time + LONGEST_KEPT)
            && cluster.as_ref().is_some_and(|cluster| is_unchanged(&driver.observed, cluster, &self.cache))
    }

    /// Whether the watch has delivered all that the server has of the kind.
    fn passes_barrier(&self, kind: Kind) -> bool {
        let mut held_back = self.world.events.iter().flatten();
        !held_back.any(|(object, _)| object.kind() == kind)
            || self.sabotage == Some(Sabotage::SkipsTheBarrier)
    }

    fn cached_answer(&self, query: Query) -> Answer {
        let of_kind =
            |kind, _| Ok(self.cache.values().filter(|object| object.kind() == kind).cloned().collect());
        answer_from(query, Freshness::Cached, of_kind).unwrap()
    }

    fn read(&mut self, reconcile: &mut Reconcile, query: Query, is_cached: bool) {
        reconcile.reads.insert(query.clone());
        let answer = if is_cached {
            self.cached_answer(query)
        } else {
            let failure = || RequestError::from("HTTP 500");
            let answer = match (query, self.strikes()) {
                (Query::InspectAs(account, query), _) => {
                    return self.world.inspect_as(account, query, &mut reconcile.driver.observed);
                }
                (Query::Select(selection), Some(_)) => Answer::Select(selection, Err(failure())),
                (query, Some(_)) => answer_from(query, Freshness::Live, |_, _| Err(failure()))
                    .unwrap_or_else(|query| self.world.answer(*query, Freshness::Live)),
                // The barrier needs the server's revision, so the kind must be readable.
                (query @ Query::List(kind, Scope::Cluster(_)), None)
                    if !self.world.unreadable.contains(&kind) && self.passes_barrier(kind) =>
                {
                    self.cached_answer(query)
                }
                (query, None) => self.world.answer(query, Freshness::Live),
            };
            reconcile.evidence.saw(&self.world, &answer);
            answer
        };
        reconcile.driver.observed.learn(
            self.sabotage
                .into_iter()
                .fold(answer, |answer, sabotage| sabotage.distort(reconcile.subject.0, answer)),
        );
    }

    fn write(&mut self, reconcile: &mut Reconcile, write: Write) -> Result<(), Breach> {
        let fault = self.strikes();
        let taken = match fault {
            Some(Fault::Refused) => Err(Refusal::Forbidden),
            Some(Fault::Conflict) => Err(Refusal::Conflict),
            _ => self.world.would_take(&write),
        };
        if taken.is_ok() {
            self.oracle.check_write(&self.world, &reconcile.evidence, reconcile.subject.0, &write)?;
            let repeats = reconcile.repeats.entry(write.to_string()).or_default();
            *repeats += 1;
            require(*repeats <= MOST_REPEATS, Promise::Bounded, &format!("a reconcile loops on: {write}"))?;
        }
        match taken.and_then(|()| self.world.write(&write)) {
            Ok(_) if fault.is_some() => {
                reconcile.driver.wrote(&write, WriteResult::Failed("no answer in time".into()))
            }
            Ok(object) => {
                reconcile.reads.insert(Query::Get(write.kind(), write.key().clone()));
                let disguise =
                    |object| self.sabotage.iter().fold(object, |it, by| by.disguise(reconcile.subject.0, it));
                reconcile.driver.wrote(&write, WriteResult::Done(object.map(disguise)))
            }
            Err(Refusal::Forbidden) => {
                reconcile.driver.wrote(&write, WriteResult::Failed("forbidden".into()))
            }
            Err(Refusal::Conflict) => reconcile.driver.wrote(&write, WriteResult::Conflict),
        }
        self.world.published.clear();
        Ok(())
    }

    fn contact(
        &mut self,
        reconcile: &mut Reconcile,
        request: &WorkloadRequest,
    ) -> Result<Option<Requeue>, Breach> {
        let (permit, cluster) = (request.permit(), (Kind::Cluster, request.permit().cluster().clone()));
        if permit.is_void(self.cache.get(&cluster).map(Object::metadata)) {
            return Ok(Some(Requeue::RETRY));
        }
        self.oracle.check_contact(&self.world, &reconcile.evidence, request)?;
        let identity = self.world.identity;
        self.world.identity = identity.filter(|_| self.strikes().is_none());
        self.world.contact(request, &mut reconcile.driver.observed);
        match (request, self.sabotage) {
            (WorkloadRequest::Probe(_), _) => {
                self.probe = Some(ProbeRecord::new(permit, self.world.probe(), self.world.now, RETRY));
                reconcile.evidence.probed = self.world.identity;
                self.queue.extend((reconcile.subject != cluster).then_some(cluster));
            }
            (WorkloadRequest::List(..), _) => self.listed = Some(self.world.now),
            (WorkloadRequest::Inspect(_, queries), Some(sabotage)) => {
                sabotage.overlook(permit, queries, &mut reconcile.driver.observed)
            }
            _ => {}
        }
        (self.world.identity, reconcile.is_back) = (identity, true);
        Ok(None)
    }
}
