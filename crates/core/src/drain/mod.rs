//! A drain: what holds cloud resources goes while the controllers that free them still run.
//!
//! A teardown and `unmoor drain` run the same one. All of its progress is in its record.

pub(crate) mod once;
pub(crate) mod receipt;
pub(crate) mod targets;

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use unmoor_api::{Drain, DrainRecord, Residue};

use self::targets::{Found, Target};
use crate::residue;
use crate::time::later;
use crate::world::cargo::{CargoKind, CargoLists};
use crate::world::object::Meta;
use crate::world::step::is_forbidden;
use crate::world::write::Write;

/// Past this many, a drain's objects are counted and not named.
const MOST_NAMED: usize = 250;
const MOST_NEWCOMERS: usize = 50;
/// How long a refusal is retried before the drain takes it as final.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

pub(crate) const RETAINED: &str = "Its policy is Retain, so it outlives the cluster";

/// Where a drain stands after a look at its lists.
pub(crate) struct Look {
    /// The writes that are due, in rounds that follow each other.
    pub writes: [Vec<Write>; 3],
    /// Whether every target has gone.
    is_empty: bool,
    /// Whether the cluster's controllers have a target in hand.
    is_any_going: bool,
    /// Why a kind could not be listed.
    pub failure: Option<String>,
}

impl Look {
    /// Whether more waiting would change nothing. `record` has the latest failure.
    pub fn is_final(&self, record: &DrainRecord, now: Timestamp) -> bool {
        match &record.message {
            None => self.is_empty,
            Some(_) => !self.is_any_going && is_refused_for_good(record, now),
        }
    }
}

/// A missing right is not mended within a teardown, and waiting for it would use up the uninstalls' time.
pub(crate) fn is_refused_for_good(record: &DrainRecord, now: Timestamp) -> bool {
    record.message.as_deref().is_some_and(is_forbidden) && later(record.started.0, PATIENCE) <= now
}

/// Whether the later rounds of writes go out although this failure is in an earlier one.
pub(crate) fn goes_past(failure: &str, record: &DrainRecord, now: Timestamp) -> bool {
    is_forbidden(failure) || later(record.started.0, PATIENCE) <= now
}

/// When a drain may begin to delete. Each needs what a later one takes away: an operator its volumes, a snapshot its
/// volume, and every controller a node. One that is stuck holds the later ones up for only a share of the time.
pub(crate) fn turn(
    records: &[DrainRecord],
    own: &DrainRecord,
    steps_are_over: bool,
    until: Timestamp,
) -> Timestamp {
    let is_open = |drain| records.iter().any(|it| it.drain == drain && it.finished.is_none());
    let quarters = match own.drain {
        Drain::Nodes if !steps_are_over || Drain::ALL.iter().any(|&it| it != Drain::Nodes && is_open(it)) => {
            3
        }
        Drain::Volumes if !steps_are_over || is_open(Drain::Snapshots) => 2,
        Drain::LoadBalancers | Drain::Snapshots if !steps_are_over => 1,
        _ => return Timestamp::MIN,
    };
    later(own.started.0, until.duration_since(own.started.0) / 4 * quarters)
}

/// Brings the record up to date with the lists.
pub(crate) fn look(record: &mut DrainRecord, lists: &CargoLists) -> Result<Look, String> {
    let (drain, started) = (record.drain, record.started.0);
    let Found { targets, retained, unlisted } = targets::find(drain, lists)?;
    let before = record.targets.take();
    let recorded: HashSet<&str> = before.iter().flatten().filter_map(|item| item.uid.as_deref()).collect();
    // Deleting what is made again would only have the provider make it a third time. A NodeClaim's maker goes first.
    let is_meant = |target: &Target| {
        before.is_none()
            || drain == Drain::Nodes
            || uids(target).any(|uid| recorded.contains(uid))
            || target.object.created_at().is_some_and(|created| created.as_second() < started.as_second())
            || target.is_going()
    };
    let (waiting, newcomers): (Vec<Target>, Vec<Target>) = targets.into_iter().partition(is_meant);

    let present: HashSet<&str> =
        waiting.iter().flat_map(uids).chain(retained.iter().map(|it| it.uid())).collect();
    let is_unlisted = |item: &Residue| unlisted.iter().any(|(kind, _)| kind.resource().kind == item.kind);
    let is_missing = |item: &Residue| item.uid.as_deref().is_some_and(|uid| !present.contains(uid));
    let (unseen, gone): (Vec<Residue>, Vec<Residue>) =
        before.into_iter().flatten().filter(is_missing).partition(is_unlisted);
    record.freed.extend(gone.into_iter().filter_map(receipt::freed));
    record.freed.truncate(MOST_NAMED);
    let left = i32::try_from(waiting.len() + unseen.len()).unwrap_or(i32::MAX);
    record.gone = record.gone.max(record.found.saturating_sub(left));
    record.found = record.gone.saturating_add(left);

    let name = |targets: &[Target], reason: &str| -> Vec<Residue> {
        targets.iter().map(|target| receipt::present(drain, target.object, reason)).collect()
    };
    record.targets =
        Some(residue::at_most(MOST_NAMED, [unseen, name(&waiting, "It is being drained")].concat()));
    record.others = residue::at_most(MOST_NEWCOMERS, name(&newcomers, "It appeared during the drain"));
    record.others.extend(unlisted.iter().map(|(kind, cause)| {
        residue::unlisted(
            &format!("kind {}", kind.resource().kind),
            &format!("They could not be listed: {cause}"),
        )
    }));
    record.retained = receipt::retained(&retained);

    let has_claims =
        waiting.iter().any(|target| target.to_delete.is_some_and(|it| it.kind == CargoKind::Claim));
    let unlisted_helper = [CargoKind::StatefulSet, CargoKind::Pod]
        .into_iter()
        .find_map(|kind| targets::listed(lists, kind).err().filter(|_| has_claims));
    Ok(Look {
        writes: targets::writes(&waiting, lists),
        is_empty: waiting.is_empty(),
        is_any_going: waiting.iter().any(|target| target.is_going()),
        failure: unlisted.into_iter().map(|(_, cause)| cause).next().or(unlisted_helper),
    })
}

/// A claim that was recorded before it was bound is now known by its volume.
fn uids<'a>(target: &Target<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    [Some(target.object), target.to_delete].into_iter().flatten().map(Meta::uid)
}
