//! A drain deletes a cluster's objects that stand for cloud resources, while the controllers that free those still run.
//! A teardown and `unmoor drain` both call [`advance`]. All progress is kept in the [`DrainRecord`].
//!
//! - [`targets`]: what a drain has to delete, and the writes that do it.
//! - [`receipt`]: the report's entries for what it freed, left and kept.

pub mod receipt;
pub mod targets;

use std::collections::{HashMap, HashSet};

use unmoor_api::{Drain, DrainRecord, Residue};

use self::targets::{DrainTarget, FoundTargets};
use crate::prelude::*;
use crate::residue;
use crate::workload::{DrainKind, DrainLists, DrainObject};

/// Past this many, a drain's objects are counted and not named.
const MOST_NAMED: usize = 250;
/// The same for objects that appeared after the drain began.
const MOST_NEWCOMERS: usize = 50;
/// How long a request must keep failing before the drain stops counting on it.
const RETRY_PERIOD: SignedDuration = SignedDuration::from_secs(10);
/// How old a list may be when the drains' time ends, and still stand for the end state.
const MAX_LIST_AGE: SignedDuration = SignedDuration::from_secs(10);

pub(crate) const RETAINED: &str = "Its policy is Retain, so it outlives the cluster";

/// Who runs a drain.
#[derive(Clone, Copy)]
pub enum Caller<'a> {
    /// A teardown, which lists again after each round of writes.
    Teardown(Window),
    /// `unmoor drain`, which lists once for all rounds. It deletes only these UIDs, which its plan showed.
    Command(&'a HashSet<String>),
}

/// Updates the record, sends the writes that are due, and returns whether more waiting would change nothing.
///
/// Nothing is deleted before `start`. `send` gives the first failure of one round of writes, or an `E` that
/// interrupts the call until that round has been sent.
pub fn advance<E>(
    record: &mut DrainRecord,
    lists: &DrainLists,
    caller: Caller,
    start: Timestamp,
    now: Timestamp,
    send: impl Fn(&[Write]) -> Result<Option<RequestError>, E>,
) -> Result<bool, E> {
    // A target is stored before it is deleted, because its external ID cannot be read afterwards.
    let may_write = record.targets.is_some() && start <= now;
    let approved = if let Caller::Command(approved) = caller { Some(approved) } else { None };
    let Progress { mut targets, mut new_uids, list_failure } = match update(record, lists, approved) {
        Ok(updated) => updated,
        Err(cause) => return Ok(fail(record, &cause, now)),
    };
    match caller {
        Caller::Teardown(window) => record.listed_at_end = window.is_ending(now),
        // A command keeps its record in memory, so it need not come back for a target that is new.
        Caller::Command(_) => new_uids.clear(),
    }
    targets.retain(|target| !new_uids.contains(target.object.uid()));
    let (rounds, mut failure) = (targets::writes(&targets, lists), None::<RequestError>);
    for writes in rounds.iter().filter(|_| may_write) {
        // A round that failed holds back the later ones, but only while a retry may still mend it.
        if failure.as_ref().is_none_or(|failure| failure.is_forbidden() || has_failed_for_long(record, now)) {
            failure = failure.or(send(writes)?);
        }
    }
    // The lists of a command do not show the deletions that its writes have just started.
    let has_tried_all =
        rounds.iter().all(Vec::is_empty) || (may_write && (failure.is_some() || approved.is_none()));
    let Some(cause) = failure.or(list_failure) else {
        (record.failing_since, record.message) = (None, None);
        return Ok(targets.is_empty() && new_uids.is_empty());
    };
    Ok(fail(record, &cause, now)
        && has_tried_all
        && new_uids.is_empty()
        && !targets.iter().any(|target| target.is_going()))
}

/// Records a failed request, and returns whether to give up on it. Nobody grants a missing permission within a
/// teardown, and waiting for one would use up the time of the uninstalls.
pub(crate) fn fail(record: &mut DrainRecord, cause: &RequestError, now: Timestamp) -> bool {
    record.failing_since.get_or_insert(stored(now));
    record.message = Some(text::tidy(&cause.message, 400));
    cause.is_forbidden() && has_failed_for_long(record, now)
}

fn has_failed_for_long(record: &DrainRecord, now: Timestamp) -> bool {
    record.failing_since.as_ref().is_some_and(|since| later(since.0, RETRY_PERIOD) <= now)
}

/// The time that the drains of one cluster share.
#[derive(Clone, Copy)]
pub struct Window {
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Window {
    pub(crate) fn after_quarters(self, quarters: i32) -> Timestamp {
        later(self.since, self.until.duration_since(self.since) / 4 * quarters)
    }

    /// Whether a list from `now` can stand for the end state.
    pub(crate) fn is_ending(self, now: Timestamp) -> bool {
        self.until <= later(now, MAX_LIST_AGE)
    }

    /// When a drain may begin to delete, given the earlier drains that are still `open`. An earlier one needs what a
    /// later one deletes: an operator needs its volumes, a snapshot its volume, and every controller a node. A stuck
    /// drain or policy step delays the later drains for only a share of the window.
    pub fn start_of(self, drain: Drain, open: &[Drain], steps_are_over: bool) -> Timestamp {
        match drain {
            Drain::Nodes if !steps_are_over || !open.is_empty() => self.after_quarters(3),
            Drain::Volumes if !steps_are_over || open.contains(&Drain::Snapshots) => self.after_quarters(2),
            Drain::LoadBalancers | Drain::Snapshots if !steps_are_over => self.after_quarters(1),
            _ => Timestamp::MIN,
        }
    }
}

/// What the latest lists show of a drain.
pub struct Progress<'a> {
    /// The targets that remain.
    targets: Vec<DrainTarget<'a>>,
    /// The UIDs of those that the record names for the first time.
    new_uids: HashSet<String>,
    /// Why a kind that the drain can do without could not be listed.
    pub list_failure: Option<RequestError>,
}

/// Brings the record up to date with the lists. `approved` has the UIDs that a person was shown, if one was asked.
pub fn update<'a>(
    record: &mut DrainRecord,
    lists: &'a DrainLists,
    approved: Option<&HashSet<String>>,
) -> Result<Progress<'a>, RequestError> {
    let (drain, started, is_first) = (record.drain, record.started.0, record.targets.is_none());
    let before = record.targets.clone().unwrap_or_default();
    let recorded: HashMap<&str, &Residue> =
        before.iter().filter_map(|item| Some((item.uid.as_deref()?, item))).collect();
    let FoundTargets { targets, retained, unlisted } =
        targets::find(drain, lists, &|uid| recorded.contains_key(uid))?;
    // An object that was recreated during the drain is not deleted, since its controller would only create it once
    // more. NodeClaims are the exception, because the NodePool that creates them is deleted first.
    let is_in_scope = |target: &DrainTarget| match approved {
        Some(approved) => {
            let pools = target.object.owner_uids().filter(|_| drain == Drain::Nodes);
            target.uids().chain(pools).any(|uid| approved.contains(uid))
        }
        None => {
            is_first
                || drain == Drain::Nodes
                || target.uids().any(|uid| recorded.contains_key(uid))
                || target.object.created_at().is_some_and(|created| created.as_second() < started.as_second())
                || target.is_going()
        }
    };
    let (waiting, newcomers): (Vec<_>, Vec<_>) = targets.into_iter().partition(is_in_scope);

    // A recorded target is gone if its kind was listed without it. One that is now retained no longer counts as found.
    let present: HashSet<&str> =
        waiting.iter().flat_map(|it| it.uids()).chain(retained.iter().map(|it| it.uid())).collect();
    let is_unlisted = |item: &Residue| unlisted.iter().any(|(kind, _)| kind.resource().kind == item.kind);
    let is_missing = |item: &&Residue| item.uid.as_deref().is_some_and(|uid| !present.contains(uid));
    let (unseen, gone): (Vec<_>, Vec<_>) = before.iter().filter(is_missing).cloned().partition(is_unlisted);
    record.freed.extend(gone.into_iter().filter_map(receipt::freed));
    record.freed.truncate(MOST_NAMED);
    let now_retained = retained.iter().filter(|it| recorded.contains_key(it.uid())).count();
    record.found = record.found.saturating_sub(i32::try_from(now_retained).unwrap_or(0));
    let left = i32::try_from(waiting.len() + unseen.len()).unwrap_or(i32::MAX);
    record.gone = record.gone.max(record.found.saturating_sub(left));
    record.found = record.gone.saturating_add(left);

    // A controller may clear an object's address before it removes its finalizer.
    let external_id = |object: &DrainObject| {
        object.external_id.clone().or_else(|| recorded.get(object.uid())?.external_id.clone())
    };
    let name = |targets: &[DrainTarget], reason: &str| -> Vec<Residue> {
        targets.iter().map(|it| receipt::present(drain, *it, external_id(it.object), reason)).collect()
    };
    let remaining = [unseen, name(&waiting, "It is being drained")].concat();
    let named = record.targets.insert(residue::at_most(MOST_NAMED, remaining));
    let named_uids = named.iter().filter_map(|item| item.uid.as_deref());
    let new_uids = named_uids.filter(|uid| !recorded.contains_key(uid)).map(str::to_owned).collect();
    let others = name(&newcomers, "It was not among the targets when the drain began");
    record.others = residue::at_most(MOST_NEWCOMERS, others);
    for (kind, cause) in &unlisted {
        let name = format!("kind {}", kind.resource().kind);
        record.others.push(residue::unlisted(&name, &format!("They could not be listed: {cause}")));
    }
    record.retained = receipt::retained(&retained);

    let has_claims =
        waiting.iter().any(|target| target.to_delete.is_some_and(|it| it.kind == DrainKind::Claim));
    let unlisted_users = [DrainKind::StatefulSet, DrainKind::Pod]
        .into_iter()
        .find_map(|kind| targets::listed(lists, kind).err().filter(|_| has_claims));
    let list_failure = unlisted.into_iter().map(|(_, cause)| cause).next().or(unlisted_users);
    Ok(Progress { targets: waiting, new_uids, list_failure })
}
