//! Running a plan's steps in order. All progress is in the [`StepRecord`]s, so a restart resumes where it was.

use std::collections::BTreeSet;

use unmoor_api::{OnFailure, Plan, PlannedStep, Step, StepRecord, TeardownReportSpec};
use unmoor_engine::Resource;

use super::matcher::{self, Matched};
use crate::prelude::*;
use crate::workload::Permit;

/// How long a step retries a request that fails, so that a missing verb does not use up a long timeout.
const RETRY_PERIOD: SignedDuration = SignedDuration::from_secs(5);

/// How long a step may still send writes once its time is up.
const WRITE_GRACE: SignedDuration = SignedDuration::from_secs(5);

/// One teardown's steps, and the bounds on them.
pub struct Run<'a> {
    pub(crate) namespace: &'a str,
    pub plan: &'a Plan,
    /// Objects created after this are never touched.
    pub(crate) started: Timestamp,
    /// The workload cluster, if the steps run there and not in `namespace`.
    pub(crate) workload: Option<&'a Permit>,
}

/// What a step with `onFailure: Hold` does when objects remain after its timeout.
#[derive(Clone, Copy)]
pub enum HoldMode {
    /// It is retried without limit. Once it succeeds, the later steps get this much time.
    Retry(SignedDuration),
    /// It ends the run.
    Stop,
}

impl HoldMode {
    /// The deadline of the steps that follow this one.
    pub(crate) fn extend(self, deadline: Timestamp, record: &StepRecord) -> Timestamp {
        match (self, &record.finished) {
            (Self::Retry(extension), Some(finished)) if record.held => {
                deadline.max(later(finished.0, extension))
            }
            _ => deadline,
        }
    }
}

pub enum RunState {
    Done,
    Waiting(Requeue),
    /// The last step that has a record is a `Hold` step, and has run out of time.
    Held(Requeue),
}

enum Attempt {
    Gone,
    Waiting(Requeue),
    /// The step has run out of time, and objects remain.
    Left(Requeue),
}

impl<'a> Run<'a> {
    pub fn of(spec: &'a TeardownReportSpec) -> Self {
        Self { namespace: &spec.subject.namespace, plan: &spec.plan, started: spec.started.0, workload: None }
    }

    /// Runs the steps as far as they go now. Past `deadline` each step gets one try, and does not wait.
    pub fn advance(
        &self,
        cx: &Context,
        records: &mut Vec<StepRecord>,
        mut deadline: Timestamp,
        hold_mode: HoldMode,
    ) -> Decision<RunState> {
        for (index, PlannedStep { policy, step }) in self.plan.steps.iter().enumerate() {
            if records.len() <= index {
                records.push(StepRecord::new(policy, &step.name, stored(cx.now)));
            }
            let Some(record) = records.get_mut(index) else { break };
            let extension = match (step.on_failure, hold_mode) {
                (OnFailure::Hold, HoldMode::Retry(extension)) => Some(extension),
                _ => None,
            };
            if record.finished.is_none() {
                let limit = if extension.is_some() { Timestamp::MAX } else { deadline };
                let attempt = StepRun { cx, run: self, step, record, limit }.attempt()?;
                let is_late = matches!(attempt, Attempt::Left(_)) || deadline <= cx.now;
                record.held |= extension.is_some() && is_late && !matches!(attempt, Attempt::Gone);
                let is_held = record.held && extension.is_some();
                match attempt {
                    Attempt::Waiting(it) | Attempt::Left(it) if is_held => return Ok(RunState::Held(it)),
                    Attempt::Waiting(it) => return Ok(RunState::Waiting(it.or(cx.requeue_at(deadline)))),
                    Attempt::Left(_) => record.left_something = true,
                    Attempt::Gone => record.message = None,
                }
                (record.finished, record.failing_since) = (Some(stored(cx.now)), None);
            }
            if record.left_something && step.on_failure == OnFailure::Hold {
                break;
            }
            deadline = hold_mode.extend(deadline, record);
        }
        Ok(RunState::Done)
    }

    /// When to requeue, if the final read of a step that had left nothing has failed. One failed read must not decide
    /// the verdict.
    pub(crate) fn retry_failed_reads(
        &self,
        cx: &Context,
        records: &mut [StepRecord],
        deadline: Timestamp,
    ) -> Decision<Option<Requeue>> {
        let mut ends = Vec::new();
        for (PlannedStep { step, .. }, record) in self.plan.steps.iter().zip(&mut *records) {
            if !record.left_something && self.read(cx, step)?.objects.is_err() {
                ends.push(retries_end(cx, step, record).min(deadline));
            }
        }
        let end = ends.into_iter().max().filter(|end| cx.now < *end);
        if end.is_none() {
            records.iter_mut().for_each(|record| record.failing_since = None);
        }
        Ok(end.map(|end| Requeue::RETRY.or(Requeue::until(end))))
    }

    /// Ends every step that has not ended, without running it.
    pub(crate) fn cancel(&self, cx: &Context, records: &mut Vec<StepRecord>, why: &str) {
        for PlannedStep { policy, step } in self.plan.steps.iter().skip(records.len()) {
            records.push(StepRecord::new(policy, &step.name, stored(cx.now)));
        }
        for record in records.iter_mut().filter(|record| record.finished.is_none()) {
            (record.finished, record.message) = (Some(stored(cx.now)), Some(why.to_owned()));
        }
    }

    pub(super) fn is_newer_than_the_run(&self, object: &Object) -> bool {
        object.created_at().is_none_or(|created| created > self.started)
    }
}

/// Records that a request of the step fails, and returns until when it is retried. The retries do not end within the
/// reconcile that saw the first failure, because that reconcile never repeats the request.
fn retries_end(cx: &Context, step: &Step, record: &mut StepRecord) -> Timestamp {
    let since = record.failing_since.get_or_insert(stored(cx.now)).0;
    let end = later(since, RETRY_PERIOD.min(step.timeout.get()));
    if cx.now < end || cx.observed.began_after(since) { end } else { Timestamp::MAX }
}

/// One step of a [`Run`].
struct StepRun<'a> {
    cx: &'a Context<'a>,
    run: &'a Run<'a>,
    step: &'a Step,
    record: &'a mut StepRecord,
    /// No wait goes past this.
    limit: Timestamp,
}

impl StepRun<'_> {
    fn attempt(&mut self) -> Decision<Attempt> {
        match catch(self.work())? {
            Ok(attempt) => {
                self.record.failing_since = None;
                Ok(attempt)
            }
            Err(cause) => {
                self.record.message = Some(text::tidy(&cause.message, 400));
                let end = retries_end(self.cx, self.step, self.record);
                Ok(self.wait(end, Requeue::RETRY))
            }
        }
    }

    /// Checks the gate, and then takes each matching object one write further.
    fn work(&mut self) -> Decision<Attempt> {
        let Self { cx, run, step, .. } = *self;
        let timeout = step.timeout.get();
        let Matched { selection, objects } = matcher::find(cx, run, &step.matches, step.suspend_first)?;
        self.confirm_removed_finalizers(&objects);
        let Some(selection) = selection.filter(|_| !objects.is_empty()) else { return Ok(Attempt::Gone) };
        let mut requeue = Requeue::watching(selection.clone());
        for gate in &step.require_absent {
            if let Some((blocker, gate_selection)) = matcher::blocking_object(cx, run, gate)? {
                requeue.watch.push(gate_selection);
                let attempt = self.wait(later(self.record.started.0, timeout), requeue);
                // A finished step keeps its message, so that must still be true after the object has gone.
                let state = match attempt {
                    Attempt::Left(_) => "still existed when the step's time ran out",
                    _ => "still exists",
                };
                self.record.message = Some(format!("{} {} {state}", gate.kind, blocker.key()));
                return Ok(attempt);
            }
        }

        let targets: Vec<&Object> = objects.into_iter().filter(|it| !run.is_newer_than_the_run(it)).collect();
        if targets.is_empty() {
            self.record.message = None;
            return Ok(Attempt::Left(requeue));
        }
        let timeout_ends = later(self.record.deleting.get_or_insert(stored(cx.now)).0, timeout);
        let overdue: BTreeSet<_> = targets.iter().flat_map(|it| self.overdue(it, timeout_ends)).collect();
        for finalizer in overdue {
            if !self.record.removed_finalizers.contains(finalizer) {
                self.record.removing_finalizers.insert(finalizer.clone(), self.holders(&targets, finalizer));
            }
        }
        let removals = targets.iter().map(|object| self.remove(&selection.resource, object, timeout_ends));
        match catch(Batch::all(removals))?.err() {
            // A refused write does not end the step while other objects are still terminating within the timeout.
            Some(cause) if cx.now < timeout_ends && targets.iter().any(|object| object.is_terminating()) => {
                self.record.message = Some(text::tidy(&cause.message, 400));
                requeue.retry = true;
            }
            Some(cause) => return Err(Yield::Failed(cause)),
            None => self.record.message = None,
        }
        // An object that was deleted late gets its whole timeout too.
        let fell_back = self.record.fell_back.as_ref().map(|time| time.0);
        let starts = targets.iter().filter_map(|object| object.deleted_at()).chain(fell_back);
        let ends = starts.map(|start| later(start, timeout)).chain([timeout_ends]);
        let next = ends.clone().filter(|end| cx.now < *end).min().map_or(Requeue::ON_CHANGE, Requeue::until);
        Ok(match self.wait(ends.max().unwrap_or(timeout_ends), requeue) {
            Attempt::Waiting(requeue) => Attempt::Waiting(requeue.or(next)),
            over => over,
        })
    }

    /// Suspends the object, deletes it, and at last removes its overdue finalizers. The caller has checked the gate.
    fn remove(&self, resource: &Resource, object: &Object, timeout_ends: Timestamp) -> Decision<()> {
        let (cx, step) = (self.cx, self.step);
        let apply = |write: Write| match self.run.workload {
            Some(permit) => cx.observed.workload.write_remote(permit, write),
            None => cx.apply(write.not_after(later(self.limit.max(self.record.started.0), WRITE_GRACE))),
        };
        let set =
            |edit, pointer, value| apply(Write::set_on(resource, object.meta(), edit, [(pointer, value)]));
        if step.suspend_first && object.json()["spec"]["suspend"] != true {
            return set(Edit::Suspend, "/spec/suspend", json!(true));
        }
        if !object.is_terminating() {
            return apply(Write::delete_from(resource, object.meta()));
        }
        let overdue = self.overdue(object, timeout_ends);
        if overdue.is_empty() {
            return Ok(());
        }
        let kept: Vec<&String> = object.finalizers().iter().filter(|held| !overdue.contains(held)).collect();
        set(Edit::RemoveForeignFinalizer, "/metadata/finalizers", json!(kept))
    }

    /// The object's finalizers that `afterTimeout` names, once the object has been terminating for the step's timeout.
    fn overdue<'o>(&self, object: &'o Object, timeout_ends: Timestamp) -> Vec<&'o String> {
        // A deadline never shortens the time that a finalizer's own controller is given.
        let has_had_its_time = |deleted| {
            later(deleted, self.step.timeout.get()).max(timeout_ends.min(self.limit)) <= self.cx.now
        };
        let is_late = object.deleted_at().is_some_and(has_had_its_time);
        let Some(after) = self.step.after_timeout.as_ref().filter(|_| is_late) else { return Vec::new() };
        object.finalizers().iter().filter(|held| after.remove_finalizers.contains(held)).collect()
    }

    /// How many of the run's objects have the finalizer.
    fn holders(&self, objects: &[&Object], finalizer: &str) -> i32 {
        let holds = |it: &&&Object| it.has_finalizer(finalizer) && !self.run.is_newer_than_the_run(it);
        objects.iter().filter(holds).count().try_into().unwrap_or(i32::MAX)
    }

    /// A finalizer's removal is stored before it is sent, and is confirmed here once a read shows it. So neither a
    /// crash nor a lost reply keeps it out of the record.
    fn confirm_removed_finalizers(&mut self, objects: &[&Object]) {
        for (finalizer, holders) in std::mem::take(&mut self.record.removing_finalizers) {
            if self.holders(objects, &finalizer) < holders {
                self.record.removed_finalizers.push(finalizer);
                self.record.fell_back.get_or_insert(stored(self.cx.now));
            }
        }
    }

    fn wait(&self, end: Timestamp, requeue: Requeue) -> Attempt {
        match end.min(self.limit) {
            end if self.cx.now < end => Attempt::Waiting(requeue.or(Requeue::until(end))),
            _ => Attempt::Left(requeue),
        }
    }
}
