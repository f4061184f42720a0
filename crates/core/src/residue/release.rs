//! What a Helm release may leave, and reading that again.

use unmoor_api::flux::InventoryEntry;
use unmoor_api::{Location, Residue, ResidueState};

use super::remedy::{Target, place};
use super::{EVERY, REASON_LIMIT, can_be_read, finalizer_names, unknown, unlisted_in};
use crate::contact::{RemoteObject, Sighting, Vantage};
use crate::flux::render::ReleaseId;
use crate::text::{self, quoted};
use crate::world::object::{Key, Kind};
use crate::world::query::Read;
use crate::world::resource::GroupKind;
use crate::world::step::{Batch, Context, Flow};

const HELM: &str = "helm.sh";

/// Stands for the release's objects, when they cannot be named.
pub(crate) fn unnamed(release: &ReleaseId, reason: &str) -> Residue {
    unlisted_in(release.location(), &format!("release {release}"), reason)
}

/// Everything that an uninstall should take away, as not yet read. Helm never removes a CRD from a
/// chart's `crds` directory, and the inventory does not say which those are.
pub(crate) fn suspects(
    release: &ReleaseId,
    inventory: Option<&[InventoryEntry]>,
    reason: &str,
) -> Vec<Residue> {
    let suspect = |group: &str, kind: &str, key: Key| {
        let remedy = remedy(release.location(), Target { group, kind, key: &key }, &[]);
        let service_account = release.service_account.clone();
        Residue { service_account, ..unknown(release.location(), group, kind, key, reason, remedy) }
    };
    let record = suspect(HELM, "Release", Key::new(&release.storage_namespace, &release.name));
    let Some(inventory) = inventory else {
        return vec![record, unnamed(release, "Flux had not listed the release's objects")];
    };
    let objects = inventory.iter().map(|entry| match parse(&entry.id) {
        Some((group, kind, key)) => suspect(group, kind, key),
        None => unnamed(release, "An entry of Flux's inventory could not be understood"),
    });
    let is_crd = |item: &Residue| item.api_group == Kind::Crd.group() && item.kind == Kind::Crd.name();
    std::iter::once(record).chain(objects.filter(|item| !is_crd(item))).collect()
}

/// What an uninstall that was given up leaves: the release, as last seen, and its objects.
pub(crate) fn abandoned(
    release: &ReleaseId,
    inventory: Option<&[InventoryEntry]>,
    reason: &str,
) -> Vec<Residue> {
    let mut items = suspects(release, inventory, reason);
    items.iter_mut().take(1).for_each(|record| record.state = ResidueState::Present);
    items
}

/// Splits `namespace_name_group_kind`. Flux writes the colons of an RBAC name as two underscores.
fn parse(id: &str) -> Option<(&str, &str, Key)> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    (!name.is_empty() && !kind.is_empty())
        .then(|| (group, kind, Key::new(namespace, name.replace("__", ":"))))
}

fn remedy(location: Location, target: Target, finalizers: &[String]) -> String {
    let words = match target.group {
        HELM => {
            format!("run: helm uninstall -n {} {}", quoted(&target.key.namespace), quoted(&target.key.name))
        }
        _ => target.clear(finalizers, false),
    };
    format!("On the {} cluster, {words}", place(location))
}

/// Drops an item that is gone, and brings another up to date. One that cannot be read stands as last seen.
pub(crate) fn reread_one(cx: &Context, vantage: &Vantage, mut item: Residue) -> Flow<Option<Residue>> {
    if !can_be_read(&item) || item.name == EVERY {
        return Ok(Some(item));
    }
    let (key, is_record) = (Key::new(&item.namespace, &item.name), item.api_group == HELM);
    let object = match is_record {
        true => RemoteObject::HelmRecord(key.clone()),
        false => RemoteObject::Object(
            GroupKind { group: item.api_group.clone(), kind: item.kind.clone() },
            key.clone(),
        ),
    };
    match cx.facts.inspect(vantage, object)? {
        Read::Absent => return Ok(None),
        Read::Present(seen) if is_meant_to_stay(seen, is_record) => return Ok(None),
        Read::Present(seen) => {
            (item.state, item.held_by) = (ResidueState::Present, finalizer_names(&seen.finalizers));
            if item.external_id.is_none() {
                let stuck: &[String] = if seen.deletion_timestamp.is_some() { &seen.finalizers } else { &[] };
                item.remedy = remedy(
                    item.location,
                    Target { group: &item.api_group, kind: &item.kind, key: &key },
                    stuck,
                );
            }
        }
        Read::Unknown(cause) if item.state == ResidueState::Unknown => {
            item.remedy =
                text::tidy(&format!("Let unmoor read it ({cause}), or look for it by hand"), REASON_LIMIT);
        }
        Read::Unknown(_) => {}
    }
    Ok(Some(item))
}

pub(crate) fn reread(cx: &Context, vantage: &Vantage, items: Vec<Residue>) -> Flow<Vec<Residue>> {
    Ok(Batch::all(items.into_iter().map(|item| reread_one(cx, vantage, item)))?
        .into_iter()
        .flatten()
        .collect())
}

fn is_meant_to_stay(seen: &Sighting, is_record: bool) -> bool {
    if is_record {
        seen.labels.get("status").is_some_and(|status| status == "uninstalled")
    } else {
        seen.annotations
            .get("helm.sh/resource-policy")
            .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
    }
}
