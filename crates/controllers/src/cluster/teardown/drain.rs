//! A Destroy's drains, which share their time with the steps on the workload cluster.

use unmoor_api::{Drain, DrainRecord};

use super::Teardown;
use super::contact::confirm;
use crate::drain::{self, Caller, Window, receipt, targets};
use crate::fleet::ClusterDeletion;
use crate::fleet::access::{ContactableCluster, LAST_READ};
use crate::prelude::*;
use crate::residue;

/// The longest time between two lists. No watch shows the workload cluster, and backoff alone would notice the end too
/// late.
const POLL_INTERVAL: SignedDuration = SignedDuration::from_secs(5);

impl Teardown<'_> {
    /// Returns whether the steps and the drains are over. A drain that a change of mode cuts short reports its targets
    /// as last listed.
    pub(super) fn drain(&mut self, destroys: bool, are_suspended: bool) -> bool {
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
            // Flux would recreate what is deleted, so a suspension that has failed gets a share of the time.
            let earliest = if are_suspended { Timestamp::MIN } else { window.after_quarters(1) };
            let start = window.start_of(drain, &open, steps_are_over).max(earliest);
            let decision = advance(cx, cluster, window, record, start);
            self.requeue = self.requeue.clone().or(cx.requeue_at(start));
            open.extend((self.work.add(decision) != Some(true)).then_some(drain));
        }
        // The drains end together, so that an object that is recreated after its own drain is still seen.
        let is_over = steps_are_over && open.is_empty();
        let last_seen = cluster.status.as_ref().map_or(&[][..], |status| &status.last_seen);
        let is_out_of_time = destroys && give_up.is_some_and(|until| until <= cx.now);
        let outdated = if is_out_of_time { receipt::outdated(&status.drains) } else { Vec::new() };
        for index in 0..status.drains.len() {
            if is_over || status.drains.get(index).is_some_and(|it| !cluster.spec.drain.contains(&it.drain)) {
                receipt::finish(status, index, last_seen, cx.now);
            }
        }
        residue::extend(&mut status.residue, outdated);
        if let Some(Window { until, .. }) = window.filter(|_| !is_over) {
            let next = Requeue::until(later(cx.now, POLL_INTERVAL).min(until))
                .or(cx.requeue_at(later(until, -LAST_READ)));
            self.requeue = self.requeue.clone().or(Requeue::RETRY).or(next);
        }
        is_over
    }
}

/// Whether the drain has come to its end. It deletes nothing before `start`.
fn advance(
    cx: &Context,
    cluster: &WorkloadCluster,
    window: Window,
    record: &mut DrainRecord,
    start: Timestamp,
) -> Decision<bool> {
    // An edit or a pause may have moved the end since the last list.
    record.listed_at_end &= window.is_ending(cx.now);
    let permit = match catch(confirm(cx, ContactableCluster { cluster, until: Some(window.until) }))? {
        Ok(permit) => permit,
        Err(cause) => return Ok(drain::fail(record, &cause, cx.now)),
    };
    let workload = &cx.observed.workload;
    let lists = workload.drain_objects(&permit, &targets::kinds(record.drain))?;
    drain::advance(record, lists, Caller::Teardown(window), start, cx.now, |writes| {
        Ok(catch(Batch::all(writes.iter().map(|write| workload.write_remote(&permit, write.clone()))))?.err())
    })
}
