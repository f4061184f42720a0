//! Residue entries for a Helm release's objects and record, and how they are read again.

use unmoor_api::flux::InventoryEntry;
use unmoor_api::{Location, ObjectRef, ReleaseObject, Residue, ResidueState, Role};
use unmoor_engine::text::quoted;

use super::remedy::{clear, clear_terminating_pod};
use super::{REASON_LIMIT, WILDCARD, can_be_read, dangling, finalizer_names, pods, unknown, unlisted_in};
use crate::contents::{self, HelmHistory};
use crate::fleet::View;
use crate::flux::placement::ReleaseId;
use crate::prelude::*;
use crate::workload::LiveObject;
use crate::workload::live::kinds;

/// The group and kind of the entry for Helm's record. No API serves them.
const HELM_RECORD: (&str, &str) = ("helm.sh", "Release");
/// The same for a Helm release's post-delete hooks.
pub(crate) const HELM_HOOK: (&str, &str) = ("helm.sh", "Hook");

pub(crate) fn is_record(item: &Residue) -> bool {
    (&*item.api_group, &*item.kind) == HELM_RECORD
}

pub(crate) fn reference(item: &Residue) -> ObjectRef {
    ObjectRef::new((&item.api_group, &item.kind), &item.namespace, &item.name)
}

pub(crate) fn not_seen_to_go(id: &ReleaseId) -> String {
    format!("It was not seen to go with release {id}")
}

/// One entry for all of the Helm release's objects, when they cannot be named.
pub(crate) fn unnamed(id: &ReleaseId, reason: &str) -> Residue {
    unlisted_in(id.location(), &format!("release {id}"), reason)
}

/// The entry for the objects that a missing or malformed inventory fails to name.
pub(crate) fn unnamed_in(id: &ReleaseId, inventory: Option<&[InventoryEntry]>) -> Option<Residue> {
    match inventory {
        None => Some(unnamed(id, "Flux had not listed the release's objects")),
        Some(entries) if entries.iter().all(|entry| contents::parse(entry).is_some()) => None,
        Some(_) => Some(unnamed(id, "An entry of Flux's inventory could not be understood")),
    }
}

/// The entry for an object that has not been read.
pub(crate) fn unread(id: &ReleaseId, object: &ObjectRef, reason: &str) -> Residue {
    let remedy = remedy(id.location(), object, &[]);
    let service_account = id.service_account.clone();
    Residue { service_account, ..unknown(id.location(), object.clone(), reason, remedy) }
}

/// The entry for an object that was seen to exist.
pub(crate) fn present(id: &ReleaseId, object: &LiveObject, reason: &str) -> Residue {
    let mut item = unread(id, &object.reference(), reason);
    mark_present(&mut item, object);
    item
}

/// The entry for an object whose read has failed.
pub(crate) fn unreadable(id: &ReleaseId, object: &ObjectRef, role: Role, cause: &str) -> Residue {
    // Of a StatefulSet's claims only the start of the name is known.
    let name = if role == Role::Claim { WILDCARD } else { &object.name };
    let object = ObjectRef { name: name.to_owned(), ..object.clone() };
    Residue { remedy: let_unmoor_read(cause), ..unread(id, &object, &not_seen_to_go(id)) }
}

pub(crate) fn record_reference(id: &ReleaseId) -> ObjectRef {
    ObjectRef::new(HELM_RECORD, &id.storage_namespace, &id.name)
}

/// The entry for Helm's record, unless that shows the Helm release as uninstalled.
pub(crate) fn record_entry(id: &ReleaseId, history: &Result<HelmHistory, RequestError>) -> Option<Residue> {
    let item = unread(id, &record_reference(id), &not_seen_to_go(id));
    match history {
        Ok(history) => history.is_installed().then_some(Residue { state: ResidueState::Present, ..item }),
        Err(cause) => Some(Residue { remedy: let_unmoor_read(&cause.message), ..item }),
    }
}

/// Entries, not yet read, for Helm's record and every object that an uninstall should delete.
pub(crate) fn expected_gone_of(id: &ReleaseId, objects: &[ReleaseObject], reason: &str) -> Vec<Residue> {
    let deleted = objects.iter().filter(|it| matches!(it.role, Role::Manifest | Role::Dropped));
    let record = unread(id, &record_reference(id), reason);
    std::iter::once(record).chain(deleted.map(|it| unread(id, &it.object, reason))).collect()
}

/// The same for the objects whose roles are known and those of an inventory, which may be missing.
pub fn expected_gone(
    id: &ReleaseId,
    known: &[ReleaseObject],
    inventory: Option<&[InventoryEntry]>,
    reason: &str,
) -> Vec<Residue> {
    let mut items = expected_gone_of(id, &contents::merge(known, inventory.unwrap_or_default()), reason);
    items.extend(unnamed_in(id, inventory));
    items
}

/// Marks Helm's record among the entries as present, because the uninstall was given up.
pub(crate) fn abandoned(mut items: Vec<Residue>) -> Vec<Residue> {
    items.iter_mut().filter(|item| is_record(item)).for_each(|record| record.state = ResidueState::Present);
    items
}

/// Makes the remedy for Helm's record skip the hooks, since the uninstall that was given up had failed on one.
pub(crate) fn skip_hooks(items: &mut [Residue]) {
    for record in items.iter_mut().filter(|item| is_record(item)) {
        record.remedy = format!(
            "{} --no-hooks",
            record.remedy.replace(", run: ", ", do the work of its failed hook by hand, and run: ")
        );
    }
}

fn remedy(location: Location, object: &ObjectRef, finalizers: &[String]) -> String {
    let words = match object.is(HELM_RECORD) {
        true => format!("run: helm uninstall -n {} {}", quoted(&object.namespace), quoted(&object.name)),
        false => clear(object, finalizers, false),
    };
    format!("On the {location} cluster, {words}")
}

pub(super) fn let_unmoor_read(cause: &str) -> String {
    text::tidy(&format!("Let unmoor read it ({cause}), or look for it by hand"), REASON_LIMIT)
}

fn mark_present(item: &mut Residue, object: &LiveObject) {
    (item.state, item.held_by) = (ResidueState::Present, finalizer_names(object.finalizers()));
    if item.external_id.is_none() && item.service.is_none() {
        item.remedy = remedy_for(item.location, object);
    }
}

pub(super) fn remedy_for(location: Location, object: &LiveObject) -> String {
    match &object.meta().deletion_timestamp {
        Some(end) if object.is(kinds::POD) && object.finalizers().is_empty() => {
            format!("On the {location} cluster, {}", clear_terminating_pod(&object.reference(), end.0))
        }
        Some(_) => remedy(location, &object.reference(), object.finalizers()),
        None => remedy(location, &object.reference(), &[]),
    }
}

/// Reads an entry again. `None` means that it is gone. One that cannot be read stays as last seen.
pub(crate) fn reread(view: &View, mut item: Residue) -> Decision<Option<Residue>> {
    if !can_be_read(&item) || item.name == WILDCARD {
        return Ok(Some(item));
    }
    let read = if is_record(&item) {
        let (storage_namespace, name) = (item.namespace.clone(), item.name.clone());
        let id = ReleaseId { storage_namespace, name, service_account: None };
        catch(HelmHistory::read(view, &id))?
            .map(|history| history.0.first().copied().filter(|_| history.is_installed()))
    } else {
        catch(view.get(&reference(&item)))?
    };
    match read {
        Ok(None) => return pods::reread(view, item),
        Ok(Some(_)) if is_record(&item) && item.state == ResidueState::Present => {}
        Ok(Some(_)) if is_record(&item) => {
            (item.remedy, item.state) =
                (remedy(item.location, &reference(&item), &[]), ResidueState::Present);
        }
        Ok(Some(object)) if !is_still_residue(view, &item, object)? => return Ok(None),
        Ok(Some(object)) => mark_present(&mut item, object),
        Err(cause) if item.state == ResidueState::Unknown => item.remedy = let_unmoor_read(&cause.message),
        Err(_) => {}
    }
    Ok(Some(item))
}

fn is_still_residue(view: &View, item: &Residue, object: &LiveObject) -> Decision<bool> {
    match (&item.service, &item.uid) {
        (Some(service), _) => dangling::still_dangles(view, object, service),
        (None, Some(uid)) if object.is(kinds::POD) || pods::is_workload(&object.reference()) => {
            Ok(object.uid() == uid)
        }
        // An object that is read for the first time, and is annotated to be kept, was meant to stay.
        (None, _) => {
            Ok(item.state == ResidueState::Present || object.is_terminating() || !object.is_meant_to_stay())
        }
    }
}
