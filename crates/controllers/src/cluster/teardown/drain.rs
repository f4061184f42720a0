//! The first part of a Destroy: the policy steps on the workload cluster, and the drains.

use unmoor_api::{Drain, DrainRecord, Plan, Residue, StepRecord};

use super::Teardown;
use crate::drain::{self, Caller, Window, receipt, targets};
use crate::fleet::access::{ContactableCluster, LAST_READ};
use crate::fleet::{ClusterDeletion, require_certainty};
use crate::policy::run::{HoldMode, Run, RunState};
use crate::prelude::*;
use crate::residue;
use crate::workload::Permit;

/// The longest time between two lists. No watch shows the workload cluster, and backoff alone would notice the end too
/// late.
const POLL_INTERVAL: SignedDuration = SignedDuration::from_secs(5);

impl Teardown<'_> {
    /// Returns whether the steps and the drains are over. A drain that a change of mode cuts short reports its targets
    /// as last listed.
    pub(super) fn drain(&mut self, destroys: bool) -> bool {
        let Self {
            cx,
            deletion: ClusterDeletion { cluster, since, give_up, paused, is_out_of_reach, .. },
            ..
        } = *self;
        if paused {
            return true;
        }
        let may_contact =
            destroys && !is_out_of_reach && !self.deletion.has_successor() && !cluster.spec.drain.is_empty();
        let window =
            give_up.filter(|until| may_contact && cx.now < *until).map(|until| Window { since, until });
        let steps_are_over = self.run_workload_steps(destroys, window);
        let status = &mut self.writer.status;
        for &drain in cluster.spec.drain.iter().filter(|_| destroys) {
            if !status.drains.iter().any(|record| record.drain == drain) {
                status.drains.push(DrainRecord::new(drain, stored(cx.now)));
            }
        }
        let mut open = Vec::new();
        for &drain in Drain::ALL.iter().filter(|drain| cluster.spec.drain.contains(drain)) {
            let record = status.drains.iter_mut().find(|it| it.drain == drain && it.finished.is_none());
            let Some((record, window)) = record.zip(window) else { continue };
            let start = window.start_of(drain, &open, steps_are_over);
            let decision =
                advance(cx, ContactableCluster { cluster, until: Some(window.until) }, record, start);
            self.requeue = self.requeue.clone().or(cx.requeue_at(start));
            open.extend((self.work.add(decision) != Some(true)).then_some(drain));
        }
        // The drains end together, so that an object that is recreated after its own drain is still seen.
        let is_over = steps_are_over && open.is_empty();
        let last_seen = cluster.status.as_ref().map_or(&[][..], |status| &status.last_seen);
        for index in 0..status.drains.len() {
            if is_over || status.drains.get(index).is_some_and(|it| !cluster.spec.drain.contains(&it.drain)) {
                receipt::finish(status, index, last_seen, cx.now);
            }
        }
        if let Some(Window { until, .. }) = window.filter(|_| !is_over) {
            let next = Requeue::until(later(cx.now, POLL_INTERVAL).min(until))
                .or(cx.requeue_at(later(until, -LAST_READ)));
            self.requeue = self.requeue.clone().or(Requeue::RETRY).or(next);
        }
        is_over
    }

    /// Returns whether the steps are over. Without a `window` they are cancelled.
    fn run_workload_steps(&mut self, destroys: bool, window: Option<Window>) -> bool {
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
                    run_steps(cx, ContactableCluster { cluster, until: Some(until) }, run, records, until);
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

fn confirm(cx: &Context, target: ContactableCluster) -> Decision<Permit> {
    require_certainty(cx, target.cluster)?;
    target.confirm(cx)?.map_err(|error| Yield::failed(error.message))
}

/// Returns the steps' residue once they are over, and until then when to requeue.
fn run_steps(
    cx: &Context,
    target: ContactableCluster,
    run: Run,
    records: &mut Vec<StepRecord>,
    until: Timestamp,
) -> Decision<(Option<Vec<Residue>>, Requeue)> {
    // The drains report a cluster that does not answer.
    let Ok(permit) = catch(confirm(cx, target))? else { return Ok((None, Requeue::RETRY)) };
    let (run, mut advanced) = (Run { workload: Some(&permit), ..run }, records.clone());
    let state = run.advance(cx, &mut advanced, later(until, -LAST_READ), HoldMode::Stop);
    // The last step's end is stored only together with the residue, since a later reconcile may not read it.
    let left = match state {
        Ok(RunState::Done) => Some(run.leftovers(cx, usize::MAX, &advanced, None)?),
        _ => None,
    };
    *records = advanced;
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

/// Whether the drain has come to its end. It deletes nothing before `start`.
fn advance(
    cx: &Context,
    target: ContactableCluster,
    record: &mut DrainRecord,
    start: Timestamp,
) -> Decision<bool> {
    let permit = match catch(confirm(cx, target))? {
        Ok(permit) => permit,
        Err(cause) => return Ok(drain::fail(record, &cause, cx.now)),
    };
    let workload = &cx.observed.workload;
    let lists = workload.drain_objects(&permit, &targets::kinds(record.drain))?;
    drain::advance(record, lists, Caller::Teardown, start, cx.now, |writes| {
        Ok(catch(Batch::all(writes.iter().map(|write| workload.write_remote(&permit, write.clone()))))?.err())
    })
}
