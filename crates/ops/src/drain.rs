//! `unmoor drain`: the drains of one cluster, run once, with their progress in memory.

use std::collections::HashSet;
use std::ops::ControlFlow;

use serde::Serialize;
use unmoor_api::{Drain, DrainRecord, ObjectRef, TeardownReportStatus, Verdict};
use unmoor_controllers::drain::{self, Caller, Window, receipt, targets};
use unmoor_controllers::prelude::*;
use unmoor_controllers::{DrainKind, DrainLists, DrainObject, SentWrites, report};

/// One run of some drains.
pub struct DrainRun {
    status: TeardownReportStatus,
    /// The UIDs of the targets in the plan. No other object is deleted.
    planned: HashSet<String>,
}

/// What a run would do to one object.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DrainAction {
    /// `Delete`, `ScaleDown`, `Keep`, or `Await` for an object that is already terminating.
    pub action: &'static str,
    #[serde(flatten)]
    pub object: ObjectRef,
    /// The ID of its cloud resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
}

impl DrainRun {
    /// Starts these drains at `now`.
    pub fn new(drains: &[Drain], now: Timestamp) -> Self {
        let mut status = TeardownReportStatus::default();
        let wanted = Drain::ALL.iter().filter(|drain| drains.contains(drain));
        status.drains = wanted.map(|&drain| DrainRecord::new(drain, stored(now))).collect();
        Self { status, planned: HashSet::new() }
    }

    /// The kinds to list. A finished drain is listed until all have finished, since an object may be recreated.
    pub fn kinds(&self) -> Vec<DrainKind> {
        self.status.drains.iter().flat_map(|record| targets::kinds(record.drain)).collect()
    }

    /// Records the targets. Returns the actions, and the errors of the lists that failed.
    pub fn plan(&mut self, lists: &DrainLists) -> (Vec<DrainAction>, Vec<String>) {
        let (mut actions, mut failures) = (Vec::new(), Vec::new());
        for record in &mut self.status.drains {
            failures.extend(drain::update(record, lists, None).map_or_else(Some, |it| it.list_failure));
            let found = targets::find(record.drain, lists, &|_| false).unwrap_or_default();
            self.planned.extend(found.targets.iter().flat_map(|it| it.uids()).map(str::to_owned));
            let act = |action, object: &DrainObject, external_id: &Option<String>| DrainAction {
                action,
                object: object.reference(),
                external_id: external_id.clone(),
            };
            let claims = || {
                found.targets.iter().filter_map(|it| it.to_delete).filter(|it| it.kind == DrainKind::Claim)
            };
            actions.extend(targets::stateful_sets(claims(), lists).map(|it| act("ScaleDown", it, &None)));
            actions.extend(found.targets.iter().map(|target| {
                let action = if target.is_going() { "Await" } else { "Delete" };
                act(action, target.to_delete.unwrap_or(target.object), &target.object.external_id)
            }));
            actions.extend(targets::pods(claims(), lists).map(|it| act("Delete", it, &None)));
            actions.extend(found.retained.iter().map(|it| act("Keep", it, &it.external_id)));
        }
        (actions, failures.into_iter().map(|failure| failure.message).collect())
    }

    /// Takes each drain as far as these lists allow. `Continue` has the writes that are due, which the caller sends and
    /// adds to `sent`. `Break` means that no write is due, and says whether all drains have finished.
    pub fn advance(
        &mut self,
        lists: &DrainLists,
        sent: &SentWrites,
        [since, now, until]: [Timestamp; 3],
    ) -> ControlFlow<bool, Vec<Write>> {
        let results =
            |writes: &[Write]| match writes.iter().map(|it| sent.get(it)).collect::<Option<Vec<_>>>() {
                Some(results) => Ok(results.into_iter().find_map(|result| result.clone().err())),
                None => Err(writes.to_vec()),
            };
        let mut open = Vec::new();
        for record in &mut self.status.drains {
            let start = Window { since, until }.start_of(record.drain, &open, true);
            match drain::advance(record, lists, Caller::Command(&self.planned), start, now, results) {
                Ok(is_over) => open.extend((!is_over).then_some(record.drain)),
                Err(unsent) => return ControlFlow::Continue(unsent),
            }
        }
        ControlFlow::Break(open.is_empty())
    }

    /// Ends the drains, and gives the verdict.
    pub fn conclude(&mut self, now: Timestamp) {
        (0..self.status.drains.len()).for_each(|index| receipt::finish(&mut self.status, index, &[], now));
        report::set_verdict(now, &mut self.status);
        if self.status.verdict == Verdict::Clean {
            let drains = text::some_of(self.status.drains.iter().map(|record| record.drain.to_string()));
            self.status.message = format!("Nothing is left to drain of {drains}");
        }
    }

    /// The progress and, at the end, the receipt.
    pub fn status(&self) -> &TeardownReportStatus {
        &self.status
    }
}
