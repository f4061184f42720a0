//! `unmoor drain`: the drains of one cluster, run once, with their progress in memory.

use jiff::Timestamp;
use serde::Serialize;
use unmoor_api::{Drain, DrainRecord, ObjectRef, TeardownReportStatus, Verdict};

use super::{goes_past, is_refused_for_good, look, receipt, targets, turn};
use crate::time::stored;
use crate::world::cargo::{Cargo, CargoKind, CargoLists};
use crate::world::write::Write;
use crate::{report, text};

/// One run of some drains.
pub struct DrainRun {
    status: TeardownReportStatus,
}

/// What a run would do to one object.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DrainAction {
    /// `Delete`, `ScaleDown`, `Await` for what is going already, or `Keep`.
    pub action: &'static str,
    /// The object.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// What stands behind it at its provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
}

impl DrainRun {
    /// Drains that begin now.
    pub fn new(drains: &[Drain], now: Timestamp) -> Self {
        let mut status = TeardownReportStatus::default();
        let wanted = Drain::ALL.iter().filter(|drain| drains.contains(drain));
        status.drains = wanted.map(|&drain| DrainRecord::new(drain, stored(now))).collect();
        Self { status }
    }

    /// The kinds to list next. None is left once every drain has ended.
    pub fn kinds(&self) -> Vec<CargoKind> {
        let open = self.status.drains.iter().filter(|record| record.finished.is_none());
        open.flat_map(|record| targets::kinds(record.drain)).collect()
    }

    /// Records the targets, and returns all that would be done, and what could not be listed.
    pub fn plan(&mut self, lists: &CargoLists) -> (Vec<DrainAction>, Vec<String>) {
        let (mut actions, mut failures) = (Vec::new(), Vec::new());
        for record in &mut self.status.drains {
            failures.extend(look(record, lists).map_or_else(Some, |look| look.failure));
            let found = targets::find(record.drain, lists).unwrap_or_default();
            let act = |action, object: &Cargo, external_id: &Option<String>| DrainAction {
                action,
                object: object.reference(),
                external_id: external_id.clone(),
            };
            let claims = || {
                found.targets.iter().filter_map(|it| it.to_delete).filter(|it| it.kind == CargoKind::Claim)
            };
            actions.extend(targets::stateful_sets(claims(), lists).map(|it| act("ScaleDown", it, &None)));
            actions.extend(found.targets.iter().map(|target| {
                let action = if target.is_going() { "Await" } else { "Delete" };
                act(action, target.to_delete.unwrap_or(target.object), &target.object.external_id)
            }));
            actions.extend(targets::pods(claims(), lists).map(|it| act("Delete", it, &None)));
            actions.extend(found.retained.iter().map(|it| act("Keep", it, &it.external_id)));
        }
        (actions, failures)
    }

    /// Takes each drain as far as these lists allow. `send` makes writes, and returns the first failure.
    pub async fn advance(
        &mut self,
        lists: &CargoLists,
        (now, until): (Timestamp, Timestamp),
        send: impl AsyncFn(&[Write]) -> Option<String>,
    ) {
        for index in 0..self.status.drains.len() {
            let drains = &mut self.status.drains;
            let has_its_turn = drains.get(index).is_some_and(|own| turn(drains, own, true, until) <= now);
            let Some(record) = drains.get_mut(index).filter(|record| record.finished.is_none()) else {
                continue;
            };
            let is_final = match look(record, lists) {
                Ok(look) => {
                    let mut failure = None;
                    for writes in look.writes.iter().filter(|_| has_its_turn) {
                        if failure.as_deref().is_none_or(|failure| goes_past(failure, record, now)) {
                            failure = failure.or(send(writes).await);
                        }
                    }
                    record.message = failure.or(look.failure.clone()).map(|cause| text::tidy(&cause, 400));
                    has_its_turn && look.is_final(record, now)
                }
                Err(cause) => {
                    record.message = Some(text::tidy(&cause, 400));
                    is_refused_for_good(record, now)
                }
            };
            if is_final {
                receipt::finish(&mut self.status, index, &[], now);
            }
        }
    }

    /// Ends the drains that have not ended, and gives the verdict.
    pub fn conclude(&mut self, now: Timestamp) {
        (0..self.status.drains.len()).for_each(|index| receipt::finish(&mut self.status, index, &[], now));
        report::judge(now, &mut self.status);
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
