//! Finds what a removal would destroy besides the Helm release.

use std::collections::{BTreeMap, BTreeSet};

use unmoor_api::{CollateralCause as Cause, Role};

use super::lineage::{Ancestry, Lineage};
use crate::contents::{
    Found, Lookup, Neighbours, Unread, contents_of, is_container, is_custom, objects_of, owners,
};
use crate::fleet::View;
use crate::prelude::*;
use crate::workload::live::kinds;
use crate::workload::{Listing, LiveObject};

/// Why something would be destroyed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Threat {
    pub cause: Cause,
    /// The CRD, the Namespace or the other Helm release.
    pub source: String,
}

impl Threat {
    fn new(cause: Cause, source: impl Into<String>) -> Self {
        Self { cause, source: source.into() }
    }

    /// Whether the object may have a finalizer that only a running operator removes.
    pub fn is_custom_resource(&self, object: &LiveObject) -> bool {
        self.cause == Cause::Crd || (self.cause == Cause::Namespace && is_custom(&object.resource.group))
    }
}

/// The result of a [`Search`].
#[derive(Default)]
pub(crate) struct AtRisk<'a> {
    pub objects: Vec<(Threat, &'a LiveObject)>,
    /// The lists that were too long to keep in memory. Every object that was only counted is collateral.
    pub overflows: Vec<(Threat, &'a Listing)>,
    pub unread: Vec<Unread>,
    /// The UIDs of those `objects` whose owners have just gone, and that may be about to follow.
    pub orphans: BTreeSet<&'a str>,
    /// Others' custom resources that are terminating already.
    pub terminating: Vec<&'a LiveObject>,
    /// The deleted Plugins that have objects at risk, and are to be uninstalled first.
    pub waits_for: BTreeSet<String>,
}

pub(crate) struct Search<'s, 'a> {
    pub view: &'s View<'a>,
    pub plugin: &'s Plugin,
    pub neighbours: &'s Neighbours<'a>,
    pub lookup: &'s Lookup<'a>,
    /// The Helm release's objects that the removal deletes.
    pub to_delete: &'s [Found<'a>],
}

impl<'a> Search<'_, 'a> {
    pub fn run(&self) -> Decision<AtRisk<'a>> {
        let mut at_risk = AtRisk::default();
        let to_delete = || self.to_delete.iter().filter(|found| !found.live.is_terminating());
        to_delete().for_each(|found| self.check_own(found, &mut at_risk));

        let own: BTreeSet<&str> = self.lookup.found.iter().map(|found| found.live.uid()).collect();
        let mut containers: Vec<_> =
            to_delete().map(|it| it.live).filter(|it| is_container(&it.reference())).collect();
        containers.extend(self.collected_containers(&mut at_risk)?);
        // The CRDs come first, so that an object that has both causes is named with its CRD.
        containers.sort_by_key(|container| !container.is(kinds::CRD));
        let (mut listed, mut candidates) = (BTreeMap::new(), Vec::new());
        for (threat, read) in Batch::all(containers.iter().map(|it| self.list(it)))?.concat() {
            match read {
                Ok(listing) => {
                    let new = listing.objects.iter().filter(|it| listed.insert(it.uid(), *it).is_none());
                    candidates.extend(new.map(|object| (threat.clone(), object)));
                    at_risk.overflows.extend((listing.more > 0).then_some((threat, listing)));
                }
                Err(unread) => at_risk.unread.push(unread),
            }
        }

        let lineage = Lineage { view: self.view, plugin: self.plugin, own, listed };
        let ancestries = Batch::all(candidates.iter().map(|(_, object)| lineage.ancestry(object)))?;
        let to_delete: BTreeSet<&str> = self.to_delete.iter().map(|found| found.live.uid()).collect();
        let roles: BTreeMap<&str, Role> =
            self.lookup.found.iter().map(|it| (it.live.uid(), it.role)).collect();
        for ((threat, object), ancestry) in candidates.into_iter().zip(ancestries) {
            // Even the Helm release's own objects are collateral if they are meant to outlive it.
            let is_meant_to_stay = object.is_marked_by_someone()
                || matches!(roles.get(object.uid()), Some(Role::Keep | Role::Claim));
            match ancestry {
                _ if to_delete.contains(object.uid()) => {}
                Ancestry::Other(root) if let Some(other) = self.first_to_go(root) => {
                    at_risk.waits_for.insert(other.name().to_owned());
                }
                Ancestry::Other(_) | Ancestry::Orphan if object.is_terminating() => {
                    at_risk.terminating.extend(threat.is_custom_resource(object).then_some(object));
                }
                _ if object.is_terminating() => {}
                _ if is_meant_to_stay => at_risk.objects.push((threat, object)),
                Ancestry::Ours => {}
                _ if lineage.goes_with_its_owners(object) => {}
                Ancestry::Orphan => {
                    at_risk.orphans.insert(object.uid());
                    at_risk.objects.push((threat, object));
                }
                Ancestry::Other(_) => at_risk.objects.push((threat, object)),
            }
        }
        Ok(at_risk)
    }

    /// The CRDs and Namespaces that the garbage collector will delete, because a custom resource of the Helm release
    /// owns them. Only a cluster-scoped object can own them.
    fn collected_containers(&self, at_risk: &mut AtRisk) -> Decision<Vec<&'a LiveObject>> {
        if !self.to_delete.iter().any(|it| !it.live.resource.namespaced && is_custom(&it.live.resource.group))
        {
            return Ok(Vec::new());
        }
        let own = self.to_delete.iter().map(|found| found.live.uid()).collect();
        let lineage = Lineage { view: self.view, plugin: self.plugin, own, listed: BTreeMap::new() };
        let list = |kind: Kind| Ok((kind, catch(self.view.list_whole(&kind.resource(), "", ""))?));
        let has_owner = |it: &&LiveObject| owners(it).next().is_some() && !lineage.own.contains(it.uid());
        let mut owned = Vec::new();
        for (kind, list) in Batch::all([Kind::Crd, Kind::Namespace].map(list))? {
            let what = format!("the cluster's {}", kind.plural());
            match list {
                Ok(list) => owned.extend(list.iter().filter(has_owner)),
                Err(error) => at_risk.unread.push(Unread { what, error: error.message }),
            }
        }
        let if_ours = |it| Ok(matches!(lineage.ancestry(it)?, Ancestry::Ours).then_some(it));
        Ok(Batch::all(owned.into_iter().map(if_ours))?.into_iter().flatten().collect())
    }

    fn first_to_go(&self, object: &LiveObject) -> Option<&'a Plugin> {
        self.neighbours.owner_of(object).filter(|other| self.neighbours.goes_first(other))
    }

    /// Adds an object of the manifest to the findings if someone else wants it too.
    fn check_own(&self, &Found { role, live }: &Found<'a>, at_risk: &mut AtRisk<'a>) {
        if role != Role::Manifest {
            return;
        }
        let neighbours = self.neighbours;
        let stays = |other: Option<&Plugin>| !other.is_some_and(|other| neighbours.is_about_to_go(other));
        let listing =
            neighbours.listing(&live.reference()).into_iter().find(|key| stays(neighbours.named(key)));
        let applier = neighbours.other_release(live).filter(|_| stays(neighbours.owner_of(live)));
        let threat = match (listing, applier) {
            (Some(plugin), _) => Threat::new(Cause::Shared, neighbours.title(&plugin)),
            (_, Some(release)) => Threat::new(Cause::Shared, format!("release {release}")),
            _ if live.is_marked_by_someone() => Threat::new(Cause::MarkedToKeep, ""),
            _ => return,
        };
        at_risk.objects.push((threat, live));
    }

    /// Lists what would be deleted with a CRD or a Namespace.
    fn list(&self, container: &LiveObject) -> Decision<Vec<(Threat, Result<&'a Listing, Unread>)>> {
        let name = container.name();
        if container.is(kinds::CRD) {
            let what = format!("the objects of the CRD {name}");
            let read =
                catch(objects_of(self.view, container))?.map_err(|it| Unread { what, error: it.message });
            return Ok(vec![(Threat::new(Cause::Crd, name), read)]);
        }
        let unread = |(what, error)| Unread { what: format!("the {what} in the namespace {name}"), error };
        // An APIService that the uninstall deletes serves nothing by the time that the namespace is emptied.
        let will_delete = |found: &Found| found.role == Role::Manifest && found.live.is(kinds::API_SERVICE);
        let own_apis: Vec<&str> =
            self.to_delete.iter().filter(|it| will_delete(it)).map(|it| it.live.name()).collect();
        let lists = contents_of(self.view, name, &own_apis)?.into_iter();
        Ok(lists.map(|read| (Threat::new(Cause::Namespace, name), read.map_err(unread))).collect())
    }
}
