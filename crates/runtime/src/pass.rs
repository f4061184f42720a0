//! One pass over one object: ask `core` for the next step, take it, and ask again.

use std::time::Instant;

use tracing::Instrument;
use unmoor_core::{Answer, Contact, Facts, Freshness, Key, Kind, Memory, Object, Query, Rest, Step};

use crate::controller::Shared;
use crate::queue::Bell;
use crate::turns::{Lane, Turn};
use crate::workload::Revoked;
use crate::{agent, clock, telemetry};

/// A pass that keeps losing races gives way, and is retried with backoff.
const MOST_STEPS: usize = 1000;

#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    pub shared: &'a Shared,
    pub kind: Kind,
    pub key: &'a Key,
    pub bell: &'a Bell,
}

impl<'a> Pass<'a> {
    pub async fn run(&self) -> Rest {
        let (Self { shared, kind, key, .. }, started) = (*self, Instant::now());
        self.bell.answer();
        let subject = |object: Object| {
            let status = object.as_cluster().and_then(|cluster| cluster.status.as_ref());
            (object.cluster(), status.is_some_and(|status| status.teardown.is_some()))
        };
        let Some((cluster, has_a_clock)) = shared.cache.get(kind, key).map(subject) else {
            return Rest::IDLE;
        };
        let _reconciling = (kind == Kind::Cluster).then(|| shared.admission.reconciling(key, has_a_clock));
        let rest = match self.glance(cluster.as_ref()) {
            Some(rest) => rest,
            // Thousands may wait here, so the bulk of a pass is made only once it has its turn.
            None => {
                let turn = self.take_turn(cluster.as_ref(), false).await;
                Box::pin(self.trace(cluster.as_ref(), turn)).await
            }
        };
        telemetry::reconciled(kind, rest.error().is_some(), started.elapsed());
        rest
    }

    /// Most passes find in the caches that there is nothing to do. They need no turn, and have no span.
    fn glance(&self, cluster: Option<&Key>) -> Option<Rest> {
        let mut facts = Facts::beginning(clock::now());
        facts.memory = self.memory(cluster);
        while facts.freshness() == Freshness::Cached {
            match self.decide(&facts) {
                Step::Rest(rest) if rest.error().is_none() => return Some(rest),
                Step::Observe(queries) => self.shared.cache.observe(queries, &mut facts),
                _ => break,
            }
        }
        None
    }

    fn decide(&self, facts: &Facts) -> Step {
        if facts.freshness() == Freshness::Cached && self.shared.gaps.has(&self.key.namespace) {
            return Step::Rest(Rest::IDLE);
        }
        unmoor_core::decide(self.kind, self.key, facts, &self.shared.settings, clock::now())
    }

    fn memory(&self, cluster: Option<&Key>) -> Memory {
        let Shared { cache, workloads, .. } = self.shared;
        Memory {
            probe: cluster.and_then(|cluster| workloads.last_probe(cluster)),
            leading_since: *self.shared.leading_since.borrow(),
            listed: cluster.and_then(|cluster| workloads.last_listed(cluster)),
            glimpses: cluster.map(|cluster| cache.glimpses(cluster)).unwrap_or_default(),
            deleted_origin: cluster.and_then(|cluster| Some(cache.deleted_origins.get(cluster)?.clone())),
            moves: cache.moves.iter().map(|seen| (seen.key().clone(), *seen.value())).collect(),
            orphaned: cache.orphaned.iter().map(|uid| uid.clone()).collect(),
        }
    }

    fn lane(&self, is_resumed: bool) -> Lane {
        let (kind, object) = (self.kind, self.shared.cache.get(self.kind, self.key));
        let is_removal = object.is_some_and(|object| object.metadata().deletion_timestamp.is_some());
        let has_begun = kind == Kind::Cluster && self.shared.admission.has_begun(self.key);
        Lane { kind, is_removal, is_retry: self.shared.is_retrying(kind, self.key), has_begun, is_resumed }
    }

    /// An object that is deleted while it waits changes its lane.
    async fn take_turn(&self, cluster: Option<&Key>, is_resumed: bool) -> Turn<'a> {
        loop {
            let lane = self.lane(is_resumed);
            let has_changed = async {
                while self.lane(is_resumed) == lane {
                    self.bell.rings().await;
                }
            };
            tokio::select! {
                biased;
                turn = self.shared.turns.take(lane, cluster) => return turn,
                () = has_changed => {}
            }
        }
    }

    async fn trace(&self, cluster: Option<&Key>, turn: Turn<'a>) -> Rest {
        let span = telemetry::reconcile_span(self.kind, self.key, &self.shared.cache);
        let rest =
            agent::on_behalf_of(self.kind, self.key, self.work(cluster, turn)).instrument(span.clone()).await;
        if let Some(failure) = rest.error() {
            span.in_scope(|| tracing::error!("{failure}"));
        }
        rest
    }

    async fn work(&self, cluster: Option<&Key>, mut turn: Turn<'a>) -> Rest {
        let (shared, Shared { cache, management, .. }) = (self.shared, self.shared);
        self.bell.answer();
        // The object may have been made again for another cluster while the pass waited for this one's turn.
        match cache.get(self.kind, self.key) {
            None => return Rest::IDLE,
            Some(object) if object.cluster().as_ref() != cluster => return Rest::RETRY,
            Some(_) => {}
        }
        let (mut facts, mut read_at) = (Facts::beginning(clock::now()), Instant::now());
        for _ in 0..MOST_STEPS {
            facts.memory = self.memory(cluster);
            match self.decide(&facts) {
                Step::Rest(rest) => return rest,
                Step::Confirm => {
                    facts.start_over(Freshness::Live);
                    read_at = Instant::now();
                }
                Step::Observe(queries) if facts.freshness() == Freshness::Cached => {
                    cache.observe(queries, &mut facts)
                }
                Step::Observe(mut queries) => {
                    for _ in queries.extract_if(.., |query| matches!(query, Query::Admission(_))) {
                        facts.learn(Answer::Admission(shared.admit(self.key)));
                    }
                    let (recalled, live) =
                        queries.into_iter().partition(|query| matches!(query, Query::Recall(..)));
                    cache.observe(recalled, &mut facts);
                    management.observe(live, &mut facts).await;
                }
                // The namespace has moved to another shard since this pass read it.
                Step::Apply(_) if shared.serves(&self.key.namespace) == Some(false) => return Rest::IDLE,
                Step::Apply(writes) => {
                    management.apply(writes, &mut facts).await;
                    if self.kind == Kind::Cluster {
                        shared.admission.wrote(self.key);
                    }
                }
                Step::Contact(contact) => {
                    // A cluster that hangs must hold neither a worker nor its own teardown.
                    drop(turn);
                    if let Err(Revoked) = Box::pin(self.contact(contact, read_at, &mut facts)).await {
                        return Rest::RETRY;
                    }
                    turn = self.take_turn(cluster, true).await;
                }
            }
        }
        Rest::stuck("the objects kept changing during the pass".to_owned())
    }

    /// Asks a workload cluster, and then forgets the reads of the management cluster, which may be old by now.
    ///
    /// One answer about a release often leads to the next question. Such reads change nothing, and the watch
    /// revokes their permit, so they follow each other without the management cluster being read in between.
    async fn contact(
        &self,
        mut contact: Contact,
        read_at: Instant,
        facts: &mut Facts,
    ) -> Result<(), Revoked> {
        let Shared { cache, workloads, .. } = self.shared;
        loop {
            let (cluster, is_probe) =
                (contact.permit().cluster().clone(), matches!(contact, Contact::Probe(_)));
            let is_read = is_probe || matches!(contact, Contact::Inspect(..));
            agent::on_behalf_of(Kind::Cluster, &cluster, workloads.contact(contact, read_at, cache, facts))
                .await?;
            if is_probe && self.kind != Kind::Cluster {
                self.shared.wake(Kind::Cluster, &cluster);
            }
            match is_read.then(|| self.decide(facts)) {
                Some(Step::Contact(next @ Contact::Inspect(..))) => contact = next,
                _ => break,
            }
        }
        facts.start_over(Freshness::Cached);
        Ok(())
    }
}
