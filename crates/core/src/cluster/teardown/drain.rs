//! Drain: load balancers and volumes go while the controllers that free them still run.
//!
//! Only Services, claims and Pods are deleted. Deleting a PersistentVolume would lose its disk.

use std::collections::BTreeSet;

use unmoor_api::{Drain, DrainRecord, Location, Residue, ResidueState};

use crate::cluster::departure::require_certainty;
use crate::contact::{Approachable, LAST_LOOK, Permit};
use crate::time::{later, stored};
use crate::world::cargo::{Cargo, CargoKind, Detail};
use crate::world::object::Meta;
use crate::world::step::{Batch, Context, Flow, Interrupt, Rest, catch};
use crate::{residue, text};

/// More targets than this are not recorded, and so not deleted. They are counted as residue.
const MOST_TARGETS: usize = 400;

/// Something that must go, and the object whose deletion takes it away.
struct Target<'a> {
    named: Residue,
    lever: Option<(CargoKind, &'a Cargo)>,
}

/// Returns when to look again, or `None` once `record` is finished. What is left goes into `left`.
/// A drain is always bounded, so without an `until` it is cut short.
pub(super) fn advance(
    cx: &Context,
    cluster: Approachable,
    record: &mut DrainRecord,
    left: &mut Vec<Residue>,
) -> Flow<Option<Rest>> {
    if record.finished.is_some() {
        return Ok(None);
    }
    let until = cluster.until.unwrap_or(cx.now);
    if cx.now < until {
        let outcome = catch(work(cx, cluster, record))?;
        record.message = outcome.as_ref().err().map(|cause| text::tidy(cause, 400));
        if outcome != Ok(true) {
            return Ok(Some(Rest::RETRY.or(cx.wake_at(later(until, -LAST_LOOK))).or(Rest::until(until))));
        }
    } else {
        let cause = record.message.as_deref().unwrap_or("the drain ended first");
        let unlisted = || {
            vec![residue::unlisted(
                &format!("drain {}", record.drain),
                &format!("They could not be listed: {cause}"),
            )]
        };
        let mut stuck = record.targets.clone().unwrap_or_else(unlisted);
        for item in stuck.iter_mut().filter(|item| item.state == ResidueState::Present) {
            let cause = record.message.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
            item.reason = text::tidy(&format!("It was still there when the drain ended{cause}"), 300);
        }
        residue::extend(left, stuck);
    }
    residue::extend(left, std::mem::take(&mut record.others));
    (record.finished, record.targets) = (Some(stored(cx.now)), None);
    Ok(None)
}

/// Whether every recorded target is gone.
fn work(cx: &Context, cluster: Approachable, record: &mut DrainRecord) -> Flow<bool> {
    require_certainty(cx, cluster.cluster)?;
    let permit = cluster.confirm(cx)?.map_err(|trouble| Interrupt::Stuck(trouble.message))?;
    let present = match record.drain {
        Drain::LoadBalancers => load_balancers(cx, &permit)?,
        Drain::Volumes => volumes(cx, &permit)?,
    };
    let Some(recorded) = &record.targets else {
        // Nothing is deleted until this is stored: a hostname or a handle cannot be read afterwards.
        let mut targets: Vec<Residue> = present.into_iter().map(|target| target.named).collect();
        record.others = others(targets.split_off(MOST_TARGETS.min(targets.len())));
        record.targets = Some(targets);
        return Ok(false);
    };
    let recorded: BTreeSet<&str> = recorded.iter().filter_map(|item| item.uid.as_deref()).collect();
    let (waiting, newcomers): (Vec<Target>, Vec<Target>) = present.into_iter().partition(|target| {
        let mut uids =
            target.named.uid.as_deref().into_iter().chain(target.lever.map(|(_, lever)| lever.uid()));
        uids.any(|uid| recorded.contains(uid))
    });
    record.targets = Some(waiting.iter().map(|target| target.named.clone()).collect());
    record.others = others(newcomers.into_iter().map(|target| target.named).collect());
    if waiting.is_empty() {
        return Ok(true);
    }

    let levers: Vec<(CargoKind, &Cargo)> = waiting.iter().filter_map(|target| target.lever).collect();
    let delete = |(kind, object): &(CargoKind, &Cargo)| match object.is_terminating() {
        true => Ok(()),
        false => cx.facts.write_remote(&permit, object.deletion(*kind)),
    };
    let deleted = catch(Batch::all(levers.iter().map(delete)))?;
    // The claims go first, so that no new Pod can be scheduled onto them.
    let claims: Vec<&Cargo> =
        levers.iter().filter(|(kind, _)| *kind == CargoKind::Claim).map(|(_, claim)| *claim).collect();
    if !claims.is_empty() {
        let is_in_the_way = |pod: &&Cargo| match &pod.detail {
            Detail::Pod { claims: mounted } => {
                let mounts = |claim: &&Cargo| {
                    claim.namespace() == pod.namespace() && mounted.iter().any(|name| name == claim.name())
                };
                claims.iter().filter(|claim| claim.is_terminating()).any(mounts)
            }
            _ => false,
        };
        let pods = cx.facts.cargo(&permit, CargoKind::Pod)?.iter().filter(is_in_the_way);
        Batch::all(pods.map(|pod| delete(&(CargoKind::Pod, pod))))?;
    }
    deleted.map(|_| false).map_err(Interrupt::Stuck)
}

fn others(mut items: Vec<Residue>) -> Vec<Residue> {
    for item in &mut items {
        item.reason = format!("It appeared during the drain, or was past its limit of {MOST_TARGETS}");
    }
    residue::at_most(50, items)
}

fn load_balancers<'a>(cx: &Context<'a>, permit: &Permit) -> Flow<Vec<Target<'a>>> {
    let target = |service: &'a Cargo| {
        let Detail::LoadBalancer { addresses } = &service.detail else { return None };
        let address = (!addresses.is_empty()).then(|| text::some_of(addresses));
        Some(Target {
            named: name(service, "Service", "load balancer", address),
            lever: Some((CargoKind::Service, service)),
        })
    };
    Ok(cx.facts.cargo(permit, CargoKind::Service)?.iter().filter_map(target).collect())
}

/// A volume whose reclaim policy keeps it is meant to outlive the cluster, so its claim is left alone.
fn volumes<'a>(cx: &Context<'a>, permit: &Permit) -> Flow<Vec<Target<'a>>> {
    // Volumes first: a claim that was made again by the time its old volume had gone must be seen.
    let volumes = cx.facts.cargo(permit, CargoKind::Volume)?;
    let mut claims: Vec<&Cargo> = cx.facts.cargo(permit, CargoKind::Claim)?.iter().collect();
    let mut targets = Vec::new();
    for volume in volumes {
        let Detail::Volume { claim_uid, handle, goes_with_claim } = &volume.detail else { continue };
        let claim =
            claims.iter().position(|claim| claim.uid() == claim_uid).map(|index| claims.swap_remove(index));
        if *goes_with_claim {
            let lever = claim.map(|claim| (CargoKind::Claim, claim));
            targets.push(Target { named: name(volume, "PersistentVolume", "volume", handle.clone()), lever });
        }
    }
    let unbound = |claim| Target {
        named: name(claim, "PersistentVolumeClaim", "volume", None),
        lever: Some((CargoKind::Claim, claim)),
    };
    Ok(targets.into_iter().chain(claims.into_iter().map(unbound)).collect())
}

fn name(object: &Cargo, kind: &str, thing: &str, external_id: Option<String>) -> Residue {
    let external_id = external_id.map(|id| text::tidy(&id, 300));
    let remedy = match &external_id {
        Some(id) => format!("Delete the {thing} {id} at its provider"),
        None => format!("It had no {thing} yet. See that its provider has not made one since"),
    };
    Residue {
        uid: Some(object.uid().to_owned()),
        state: ResidueState::Present,
        held_by: residue::finalizer_names(object.finalizers()),
        external_id,
        ..residue::unknown(Location::Workload, "", kind, object.key(), "It is being drained", remedy)
    }
}
