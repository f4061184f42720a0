//! Noting a cluster's cloud resources while it lives, so that a report can name them if it dies before its drain.

use jiff::SignedDuration;
use unmoor_api::{Drain, LastSeen, WorkloadCluster};

use crate::contact::Approachable;
use crate::drain::{receipt, targets};
use crate::time::later;
use crate::world::object::Meta;
use crate::world::step::{Context, Flow, Rest, catch};

/// After one look that fails, the next still keeps the record within ten minutes.
const INTERVAL: SignedDuration = SignedDuration::from_mins(5);

/// Brings `seen` up to date if that is due, and says when it is next. What cannot be listed stays as it was.
pub(super) fn refresh(cx: &Context, cluster: &WorkloadCluster, seen: &mut Vec<LastSeen>) -> Flow<Rest> {
    let drains = &cluster.spec.drain;
    let has_been_asked =
        cluster.status.as_ref().is_some_and(|it| it.last_handled_reconcile_at != cluster.request());
    let due = cx.facts.memory.listed.map(|listed| later(listed, INTERVAL));
    match due.filter(|due| cx.now < *due && !has_been_asked && !cx.facts.has_cargo()) {
        _ if drains.is_empty() => return Ok(Rest::IDLE),
        Some(due) => return Ok(Rest::until(due)),
        None => {}
    }
    let Ok(Ok(permit)) = catch(Approachable { cluster, until: None }.confirm(cx))? else {
        return Ok(Rest::RETRY);
    };
    let kinds: Vec<_> = drains.iter().flat_map(|&drain| targets::target_kinds(drain)).copied().collect();
    let lists = cx.facts.cargo(&permit, &kinds)?;
    let current =
        |&drain: &Drain| receipt::last_seen(drain, lists, seen.iter().find(|old| old.drain == drain));
    *seen = drains.iter().filter_map(current).collect();
    Ok(Rest::until(later(cx.now, INTERVAL)))
}
