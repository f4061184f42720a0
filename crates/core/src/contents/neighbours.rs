//! The other Plugins on a release's cluster, and the objects that they have.

use unmoor_api::{DeletionPolicy, ObjectRef, Plugin};

use super::{ObjectIndex, helm_owner, inventory};
use crate::cluster::standing::is_moving;
use crate::flux::render::ReleaseId;
use crate::roster::Roster;
use crate::siblings::Siblings;
use crate::world::live::LiveObject;
use crate::world::object::{Key, Meta};

pub(crate) struct Neighbours<'a> {
    plugin: &'a Plugin,
    siblings: Siblings<'a>,
    /// The name of each HelmRelease that has the object in its inventory.
    inventories: ObjectIndex<&'a str>,
}

impl<'a> Neighbours<'a> {
    pub fn of(plugin: &'a Plugin, roster: Roster<'a>) -> Self {
        let (own, mut inventories) = (ReleaseId::of(plugin), ObjectIndex::default());
        for release in roster.readable_releases() {
            let id = ReleaseId::held_by(release);
            if id != own && id.location() == own.location() {
                inventory(release).for_each(|object| inventories.insert(&object, release.name()));
            }
        }
        Self { plugin, siblings: roster.plugins, inventories }
    }

    /// The Plugins of other releases in the same place, unless their removal has ended.
    pub fn plugins(&self) -> impl Iterator<Item = &'a Plugin> + '_ {
        let own = ReleaseId::of(self.plugin);
        self.siblings.readable().filter(move |other| {
            other.spec.target == self.plugin.spec.target
                && ReleaseId::of(other) != own
                && other.status.as_ref().is_none_or(|status| status.ending.is_none())
        })
    }

    pub fn named(&self, name: &str) -> Option<&'a Plugin> {
        self.plugins().find(|other| other.name() == name)
    }

    /// The names of the Plugins whose inventories have the object.
    pub fn listing(&self, object: &ObjectRef) -> Vec<&'a str> {
        self.inventories.get(object).copied().collect()
    }

    /// Another Helm release that applied the object last.
    pub fn other_release<'o>(&self, object: &'o LiveObject) -> Option<&'o Key> {
        object.release.as_ref().filter(|release| **release != helm_owner(self.plugin))
    }

    /// The Plugin whose release applied the object, or whose record the object is.
    pub fn owner_of(&self, object: &LiveObject) -> Option<&'a Plugin> {
        self.plugins()
            .find(|other| object.release.as_ref() == Some(&helm_owner(other)) || is_record_of(object, other))
    }

    /// Whether the other Plugin's release is about to be uninstalled, and does not wait for this one's.
    pub fn goes_first(&self, other: &Plugin) -> bool {
        is_leaving(other) && self.siblings.may_wait_for(self.plugin, other)
    }
}

/// Whether the Plugin's release is about to be uninstalled.
pub(crate) fn is_leaving(plugin: &Plugin) -> bool {
    plugin.is_terminating() && plugin.spec.deletion_policy != DeletionPolicy::Retain && !is_moving(plugin)
}

/// Whether the object is one of Helm's Secrets for the Plugin's release.
pub(crate) fn is_record_of(object: &LiveObject, plugin: &Plugin) -> bool {
    object.label("name").is_some_and(|name| {
        let id = ReleaseId::of(plugin);
        (name, object.namespace()) == (&id.name, &id.storage_namespace)
    })
}
