//! Naming what is left, and reading it again.

use unmoor_api::flux::InventoryEntry;
use unmoor_api::{Location, Residue, ResidueState};

use crate::contact::{Permit, RemoteObject, Sighting};
use crate::flux::render::ReleaseId;
use crate::text::{self, quoted};
use crate::world::facts::{Read, Scope};
use crate::world::object::{Key, Kind, Meta, Object};
use crate::world::step::{Batch, Context, Flow, catch};

/// The most entries in one list, which keeps a report well inside etcd's limit on an object.
const LIMIT: usize = 500;
const REASON_LIMIT: usize = 300;
const HELM: &str = "helm.sh";
const UNLISTED: &str = "Unlisted";
const EVERY: &str = "*";
const OVERFLOW: &str = "more";

pub(crate) fn title(item: &Residue) -> String {
    match &*item.kind {
        UNLISTED if item.name == OVERFLOW => "more than is listed".to_owned(),
        UNLISTED => format!("the objects of {}", item.name),
        kind => format!("{kind} {}", Key::new(&item.namespace, &item.name)),
    }
}

/// Adds each item once. Past the limit, one entry that never clears stands for all the rest.
pub(crate) fn extend(list: &mut Vec<Residue>, items: impl IntoIterator<Item = Residue>) {
    let identity = |item: &Residue| (item.location, item.api_group.clone(), title(item));
    for item in items {
        let item =
            if list.len() < LIMIT { item } else { unlisted(OVERFLOW, "A report lists at most 500 entries") };
        if !list.iter().any(|listed| listed.name == item.name && identity(listed) == identity(&item)) {
            list.push(item);
        }
    }
}

fn unknown(location: Location, group: &str, kind: &str, key: Key, reason: &str, remedy: String) -> Residue {
    Residue {
        location,
        api_group: group.to_owned(),
        kind: kind.to_owned(),
        namespace: key.namespace,
        name: key.name,
        uid: None,
        state: ResidueState::Unknown,
        held_by: Vec::new(),
        reason: text::tidy(reason, REASON_LIMIT),
        remedy,
    }
}

/// Stands for things on a workload cluster that cannot be named, and so cannot be read again.
pub(crate) fn unlisted(name: &str, reason: &str) -> Residue {
    let remedy = "Look at the workload cluster by hand, then delete this report".to_owned();
    unknown(Location::Workload, "", UNLISTED, Key::global(name), reason, remedy)
}

pub(crate) fn can_be_read(item: &Residue) -> bool {
    item.kind != UNLISTED
}

/// Everything that an uninstall should take away, as not yet read. Helm never removes a CRD from a
/// chart's `crds` directory, and the inventory does not say which those are.
pub(crate) fn suspects(
    release: &ReleaseId,
    inventory: Option<&[InventoryEntry]>,
    reason: &str,
) -> Vec<Residue> {
    let key = Key::new(&release.storage_namespace, &release.name);
    let suspect = |group: &str, kind: &str, key: Key| {
        let remedy = workload_remedy(group, kind, &key, &[]);
        unknown(Location::Workload, group, kind, key, reason, remedy)
    };
    let record = suspect(HELM, "Release", key);
    let Some(inventory) = inventory else {
        return vec![
            record,
            unlisted(&format!("release {release}"), "Flux had not listed the release's objects"),
        ];
    };
    let objects = inventory.iter().map(|entry| match parse(&entry.id) {
        Some((group, kind, key)) => suspect(group, kind, key),
        None => {
            unlisted(&format!("release {release}"), "An entry of Flux's inventory could not be understood")
        }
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

fn kubectl(verb: &str, group: &str, kind: &str, key: &Key) -> String {
    let namespace =
        if key.namespace.is_empty() { String::new() } else { format!(" -n {}", quoted(&key.namespace)) };
    let resource = [kind.to_lowercase(), group.to_owned()].join(".");
    format!(
        "kubectl{namespace} {verb} {}",
        quoted(&format!("{}/{}", resource.trim_end_matches('.'), key.name))
    )
}

fn workload_remedy(group: &str, kind: &str, key: &Key, finalizers: &[String]) -> String {
    let remedy = match group {
        HELM => format!("helm uninstall -n {} {}", quoted(&key.namespace), quoted(&key.name)),
        _ => remedy_for_held(group, kind, key, finalizers),
    };
    format!("On the workload cluster: {remedy}")
}

fn remedy_for_held(group: &str, kind: &str, key: &Key, finalizers: &[String]) -> String {
    let Some(finalizer) = finalizers.first() else { return kubectl("delete", group, kind, key) };
    let patch = serde_json::json!([
        { "op": "test", "path": "/metadata/finalizers/0", "value": finalizer },
        { "op": "remove", "path": "/metadata/finalizers/0" },
    ]);
    format!(
        "mend the controller behind {}, or skip its clean-up with: {} --wait=false && {} --type=json -p {}",
        quoted(finalizer),
        kubectl("delete", group, kind, key),
        kubectl("patch", group, kind, key),
        quoted(&patch.to_string())
    )
}

/// Drops the items that are gone from the workload cluster, and brings the others up to date. One
/// that cannot be read stands as last seen.
pub(crate) fn reread_workload(cx: &Context, permit: &Permit, items: Vec<Residue>) -> Flow<Vec<Residue>> {
    let reread = |mut item: Residue| {
        let key = Key::new(&item.namespace, &item.name);
        let is_record = item.api_group == HELM;
        let object = match &item {
            item if !can_be_read(item) => return Ok(Some(item.clone())),
            _ if is_record => RemoteObject::HelmRecord(key.clone()),
            item => RemoteObject::Object {
                group: item.api_group.clone(),
                kind: item.kind.clone(),
                key: key.clone(),
            },
        };
        match cx.facts.inspect(permit, object)? {
            Read::Absent => return Ok(None),
            Read::Present(seen) if is_meant_to_stay(seen, is_record) => return Ok(None),
            Read::Present(seen) => {
                item.state = ResidueState::Present;
                item.held_by = seen.finalizers.iter().take(8).map(|name| text::tidy(name, 128)).collect();
                item.remedy = workload_remedy(&item.api_group, &item.kind, &key, &item.held_by);
            }
            Read::Unknown(cause) if item.state == ResidueState::Unknown => {
                item.remedy = text::tidy(
                    &format!("Let unmoor read it ({cause}), or look for it by hand"),
                    REASON_LIMIT,
                );
            }
            Read::Unknown(_) => {}
        }
        Ok(Some(item))
    };
    Ok(Batch::all(items.into_iter().map(reread))?.into_iter().flatten().collect())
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

const MANAGED: [Kind; 2] = [Kind::Release, Kind::Plugin];

/// All of a cluster's HelmReleases and Plugins, as not yet read.
pub(crate) fn whole_management_side(cluster: &Key) -> Vec<Residue> {
    let every = |kind: Kind| {
        let remedy = format!(
            "Look for any of cluster {} with: kubectl -n {} get {}",
            cluster.name,
            cluster.namespace,
            kind.plural()
        );
        let key = Key::new(&cluster.namespace, EVERY);
        unknown(Location::Management, kind.group(), kind.name(), key, "They could not be listed", remedy)
    };
    MANAGED.map(every).into()
}

/// Like [`reread_workload`], for the management cluster. A later object of the same name is not residue.
pub(crate) fn reread_management(cx: &Context, cluster: &Key, items: Vec<Residue>) -> Flow<Vec<Residue>> {
    let reread = |mut item: Residue| {
        let Some(kind) = MANAGED.into_iter().find(|kind| kind.name() == item.kind) else {
            return Ok(vec![item]);
        };
        let is_meant = |object: &&Object| item.name == EVERY || item.uid.as_deref() == Some(object.uid());
        Ok(match catch(cx.facts.list(kind, &Scope::Cluster(cluster.clone())))? {
            Ok(objects) => objects.into_iter().filter(is_meant).map(present).collect(),
            Err(cause) if item.state == ResidueState::Unknown => {
                item.reason = text::tidy(&cause, REASON_LIMIT);
                vec![item]
            }
            Err(_) => vec![item],
        })
    };
    // A cache that lags must not turn a report Clean.
    if !items.is_empty() {
        cx.facts.require_live()?;
    }
    Ok(Batch::all(items.into_iter().map(reread))?.concat())
}

fn present(object: &Object) -> Residue {
    let (kind, key) = (object.kind(), object.key());
    let (reason, remedy) = match object.finalizers() {
        _ if !object.is_terminating() && kind == Kind::Plugin => (
            "It could not be deleted",
            format!("On the management cluster: {}", kubectl("delete", kind.group(), kind.name(), &key)),
        ),
        _ if !object.is_terminating() => (
            "It could not be deleted",
            "It goes with its Plugin, once unmoor may suspend and delete it".to_owned(),
        ),
        [only] if only == unmoor_api::keys::FINALIZER => (
            "It stays until its HelmRelease is gone",
            format!(
                "It goes by itself. To see what it waits for: {}",
                kubectl("describe", kind.group(), kind.name(), &key)
            ),
        ),
        finalizers => (
            "It was still there when the teardown ended",
            format!(
                "On the management cluster: {}",
                remedy_for_held(kind.group(), kind.name(), &key, finalizers)
            ),
        ),
    };
    Residue {
        uid: Some(object.uid().to_owned()),
        state: ResidueState::Present,
        held_by: object.finalizers().to_vec(),
        ..unknown(Location::Management, kind.group(), kind.name(), key, reason, remedy)
    }
}
