//! The one driver. The controller, the commands, the dry run and the tests all run their decisions on it.

use std::ops::ControlFlow;

use jiff::Timestamp;

use crate::effect::{Decision, Effect, Yield};
use crate::error::{ErrorKind, RequestError};
use crate::observed::Observed;
use crate::read::Freshness;
use crate::scheme::Scheme;
use crate::write::Write;

/// A reconcile that keeps losing races ends after this many steps, and is retried with backoff.
const RECONCILE_STEPS: usize = 1000;
/// A command may contact each cluster of a fleet in turn.
const COMMAND_STEPS: usize = 100_000;

/// Runs one decision to its end. It does no I/O: its caller makes each [`Effect`]'s requests, and gives it the results.
pub struct Driver<K: Scheme> {
    /// The caller adds the answers to reads and to workload requests here.
    pub observed: Observed<K>,
    has_cache: bool,
    steps_left: usize,
    conflicts: Vec<Write<K>>,
    /// Set after a workload request, to whether another may follow it directly.
    after_workload: Option<bool>,
}

/// How the API server answered a write.
pub enum WriteResult<K: Scheme> {
    /// It made the write. The object is as the write left it, or `None` if it is gone.
    Done(Option<K::Object>),
    /// The object was no longer as it had been read.
    Conflict,
    /// The write failed in another way, or its reply was lost.
    Failed(RequestError),
}

impl<K: Scheme> Driver<K> {
    /// For a reconcile, which reads from the caches until it has to act.
    pub fn cached(began: Timestamp) -> Self {
        Self::new(Freshness::Cached, Some(began), RECONCILE_STEPS)
    }

    /// For a command, which has no cache.
    pub fn live(began: Timestamp) -> Self {
        Self::new(Freshness::Live, Some(began), COMMAND_STEPS)
    }

    /// For a reconcile in a dry run, which has no cache and takes no time.
    pub fn dry_run() -> Self {
        Self::new(Freshness::Live, None, RECONCILE_STEPS)
    }

    fn new(freshness: Freshness, began: Option<Timestamp>, steps_left: usize) -> Self {
        let (observed, has_cache) = (Observed::new(freshness, began), freshness == Freshness::Cached);
        Self { observed, has_cache, steps_left, conflicts: Vec::new(), after_workload: None }
    }

    /// Runs the decision until it has ended, or needs an effect.
    pub fn step<T>(
        &mut self,
        mut decide: impl FnMut(&Observed<K>) -> Decision<K, T>,
    ) -> ControlFlow<Result<T, RequestError>, Effect<K>> {
        self.conflicts.drain(..).for_each(|write| self.observed.conflicted(&write));
        while let Some(steps_left) = self.steps_left.checked_sub(1) {
            self.steps_left = steps_left;
            let effect = match self.after_workload.take() {
                Some(true)
                    if let Err(Yield::Effect(Effect::Workload(next))) = decide(&self.observed)
                        && K::may_follow(&next) =>
                {
                    Effect::Workload(next)
                }
                // A workload cluster may take long to answer, so the earlier reads may be old by now.
                Some(_) => {
                    self.observed.forget(Freshness::Cached);
                    continue;
                }
                None => match decide(&self.observed) {
                    Ok(result) => return ControlFlow::Break(Ok(result)),
                    Err(Yield::Failed(cause)) => return ControlFlow::Break(Err(cause)),
                    Err(Yield::Effect(effect)) if self.observed.justifies(&effect) => effect,
                    Err(Yield::Effect(_) | Yield::UseLiveReads) => {
                        self.observed.forget(Freshness::Live);
                        continue;
                    }
                },
            };
            if let Effect::Workload(request) = &effect {
                self.after_workload = self.has_cache.then(|| K::may_lead(request));
            }
            return ControlFlow::Continue(effect);
        }
        let message = "the objects kept changing during the reconcile";
        ControlFlow::Break(Err(RequestError::new(ErrorKind::StepLimit, message)))
    }

    /// Goes on with the reads from before a workload request, which are otherwise forgotten. The caller has found that
    /// they are recent, and that no event has changed them.
    pub fn keep_reads(&mut self) {
        self.after_workload = None;
        self.observed.forget_cached();
    }

    /// Takes the result of one write of an [`Effect::Write`].
    pub fn wrote(&mut self, write: &Write<K>, result: WriteResult<K>) {
        match result {
            WriteResult::Done(object) => self.observed.wrote(write, object),
            // A conflict is handled after the effect's other writes, so that no read from before it is kept.
            WriteResult::Conflict => self.conflicts.push(write.clone()),
            WriteResult::Failed(cause) => self.observed.refused(write, &cause),
        }
    }
}
