//! The first part of a Destroy: the policy steps on the workload cluster.

use unmoor_api::{Plan, Residue, StepRecord};

use super::Teardown;
use super::contact::confirm;
use crate::drain::Window;
use crate::fleet::access::{ContactableCluster, LAST_READ};
use crate::policy::run::{HoldMode, Run, RunState};
use crate::prelude::*;
use crate::residue;

impl Teardown<'_> {
    /// Returns whether the steps are over. Without a `window` they are cancelled.
    pub(super) fn run_workload_steps(&mut self, destroys: bool, window: Option<Window>) -> bool {
        let (cx, cluster) = (self.cx, self.deletion.cluster);
        let (spec, status) = (&self.writer.spec, &mut self.writer.status);
        let (planned, records) = (&spec.plan.workload_steps, &mut status.workload_steps);
        let has_ended = records.iter().filter(|it| it.finished.is_some()).count() >= planned.len();
        if self.writer.plan_digest.is_none() {
            // Policies that cannot be read may have such steps, and get the share of the time that those would.
            return window.is_none_or(|window| window.after_quarters(1) <= cx.now);
        }
        if has_ended || (!destroys && records.is_empty()) {
            return true;
        }
        let plan = Plan { steps: planned.clone(), ..Plan::default() };
        let run = Run { namespace: "", plan: &plan, started: spec.started.0, workload: None };
        let left = match window {
            Some(Window { until, .. }) => {
                let decision =
                    advance(cx, ContactableCluster { cluster, until: Some(until) }, run, records, until);
                let Some((left, requeue)) = self.work.add(decision) else { return false };
                self.requeue = self.requeue.clone().or(requeue);
                let Some(left) = left else { return false };
                left
            }
            None => {
                let why = match cluster.spec.drain.is_empty() {
                    true => "It did not run, because only a cluster that has a drain is contacted",
                    false => "The drain ended before this step's objects were seen to be gone",
                };
                run.cancel(cx, records, why);
                planned.iter().map(|step| residue::unlisted(&format!("step {}", step.label()), why)).collect()
            }
        };
        residue::extend(&mut status.residue, left);
        true
    }
}

/// Returns the steps' residue once they are over, and until then when to requeue.
fn advance(
    cx: &Context,
    target: ContactableCluster,
    run: Run,
    records: &mut Vec<StepRecord>,
    until: Timestamp,
) -> Decision<(Option<Vec<Residue>>, Requeue)> {
    // The drains report a cluster that does not answer.
    let Ok(permit) = catch(confirm(cx, target))? else { return Ok((None, Requeue::RETRY)) };
    let (run, mut advanced) = (Run { workload: Some(&permit), ..run }, records.clone());
    let deadline = later(until, -LAST_READ);
    let mut state = run.advance(cx, &mut advanced, deadline, HoldMode::Stop);
    if let Ok(RunState::Done) = state
        && let Some(requeue) = run.retry_failed_reads(cx, &mut advanced, deadline)?
        && let Some(last) = advanced.last_mut()
    {
        // The last step stays open, so that the next reconcile reads again.
        last.finished = None;
        state = Ok(RunState::Waiting(requeue));
    }
    // The last step's end is stored only together with the residue, since a later reconcile may not read it.
    let left = match state {
        Ok(RunState::Done) => Some(run.leftovers(cx, usize::MAX, &advanced, None)?),
        _ => None,
    };
    // Nothing could show afterwards that a step removed a finalizer, so that write waits until the report has it.
    // Unlike a step on the management cluster, it never gives way, because the drains' time ends before the deadline.
    // An `Err` is a request that has yet to be sent.
    let removals =
        |records: &[StepRecord]| records.last().map(|it| it.removing_finalizers.clone()).unwrap_or_default();
    let is_unrecorded = !removals(&advanced).is_empty() && removals(&advanced) != removals(records);
    *records = advanced;
    if is_unrecorded && state.is_err() {
        return Ok((None, Requeue::RETRY));
    }
    Ok(match state? {
        // Residue that names a step is read again on the management cluster, where these objects are not.
        RunState::Done => (
            left.map(|left| left.into_iter().map(|item| Residue { step: None, ..item }).collect()),
            Requeue::ON_CHANGE,
        ),
        RunState::Waiting(requeue) | RunState::Held(requeue) => {
            (None, Requeue { watch: Vec::new(), ..requeue })
        }
    })
}
