//! The objects that a Helm release has on its cluster.
//!
//! Flux's inventory is not enough: it lacks hooks and earlier revisions, and does not say what an uninstall leaves.
//!
//! - [`record`] adds that from Helm's record, the Secrets in which Helm stores each revision.
//! - [`lookup`] reads the objects from the cluster.
//! - [`neighbours`] tells which of them other Plugins have too.
//! - [`index`] matches objects whose namespace is uncertain.

mod index;
mod lookup;
mod neighbours;
mod record;

use unmoor_api::flux::{HelmRelease, InventoryEntry};
use unmoor_api::{ObjectRef, Plugin, ReleaseObject, Role};
use unmoor_engine::Key;

pub use self::index::ObjectIndex;
pub use self::lookup::owners;
pub(crate) use self::lookup::{Found, Lookup, contents_of, objects_of, without_absent};
pub use self::neighbours::is_record_of;
pub(crate) use self::neighbours::{Neighbours, wants_uninstall};
pub use self::record::HelmHistory;
pub(crate) use self::record::{Contents, Unread, is_custom};
use crate::flux::placement::ReleaseId;
use crate::flux::render::creates_namespace;
use crate::workload::live::kinds;

/// Splits `namespace_name_group_kind`. Flux writes the colons of an RBAC name as two underscores.
pub fn parse(entry: &InventoryEntry) -> Option<ObjectRef> {
    let (namespace, rest) = entry.id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    (!name.is_empty() && !kind.is_empty())
        .then(|| ObjectRef::new((group, kind), namespace, &name.replace("__", ":")))
}

pub fn inventory(release: &HelmRelease) -> impl Iterator<Item = ObjectRef> {
    release.status.inventory.iter().flat_map(|inventory| &inventory.entries).filter_map(parse)
}

/// The role of an object that only the inventory lists. Most CRDs come from a chart's `crds` directory.
pub(crate) fn assumed_role(object: &ObjectRef) -> Role {
    if object.is(kinds::CRD) { Role::CrdsDirectory } else { Role::Manifest }
}

/// The objects whose roles are known, and the rest of the inventory.
pub fn merge(known: &[ReleaseObject], inventory: &[InventoryEntry]) -> Vec<ReleaseObject> {
    let mut all = ObjectList::default();
    known.iter().for_each(|known| all.add(&known.object, known.role));
    inventory.iter().filter_map(parse).for_each(|object| all.add(&object, assumed_role(&object)));
    all.list
}

/// Adds the namespace that the install may have created, unless the chart has it too.
pub fn add_target_namespace(objects: &mut Vec<ReleaseObject>, plugin: &Plugin, was_made: Option<bool>) {
    let object = ObjectRef::new(kinds::NAMESPACE, "", &plugin.spec.target_namespace);
    if was_made.unwrap_or(creates_namespace(plugin)) && objects.iter().all(|known| known.object != object) {
        objects.push(ReleaseObject { object, role: Role::Namespace });
    }
}

/// The namespace and name with which Helm annotates each object that it applies for this Plugin.
pub(crate) fn helm_owner(plugin: &Plugin) -> Key {
    Key::new(&plugin.spec.target_namespace, ReleaseId::of(plugin).name)
}

/// Whether deleting the object deletes others: a CRD's custom resources, or a Namespace's contents.
pub(crate) fn is_container(object: &ObjectRef) -> bool {
    object.is(kinds::CRD) || object.is(kinds::NAMESPACE)
}

/// Whether deleting the object may lose data.
pub fn holds_data(object: &ObjectRef) -> bool {
    is_container(object) || object.is(kinds::CLAIM)
}

/// A list of objects without duplicates. Each keeps the first role that it is added with.
#[derive(Default)]
pub(crate) struct ObjectList {
    pub list: Vec<ReleaseObject>,
    index: ObjectIndex<()>,
}

impl ObjectList {
    pub fn add(&mut self, object: &ObjectRef, role: Role) {
        if !self.has(object) {
            // A manifest gives even cluster-scoped objects a namespace, which messages must not show.
            let namespace = if is_container(object) { String::new() } else { object.namespace.clone() };
            let object = ObjectRef { namespace, ..object.clone() };
            self.index.insert(&object, ());
            self.list.push(ReleaseObject { object, role });
        }
    }

    /// Adds an object that the latest revision does not have.
    pub fn add_earlier(&mut self, earlier: &ReleaseObject) {
        self.add(&earlier.object, if earlier.role == Role::Manifest { Role::Dropped } else { earlier.role });
    }

    pub fn has(&self, object: &ObjectRef) -> bool {
        self.index.has(object)
    }
}
