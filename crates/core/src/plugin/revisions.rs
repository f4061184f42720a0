//! Looking at the cluster before a release's first revision and after each one, so that no upgrade destroys what
//! is not the release's.
//!
//! An upgrade deletes what its chart has dropped, unless the live object has `helm.sh/resource-policy: keep`. An
//! uninstall reads that annotation from the manifest instead. So annotating the live object stops an upgrade from
//! deleting it, even one that Flux starts by itself, and changes neither the release nor its uninstall.

use std::collections::BTreeSet;

use serde_json::json;
use unmoor_api::flux::HelmRelease;
use unmoor_api::{ObjectRef, Plugin, PluginStatus, ReleaseObject, Role, Target, keys};

use super::cluster_key;
use crate::contact::Approachable;
use crate::contents::neighbours::Neighbours;
use crate::contents::record::{Contents, History};
use crate::contents::{Footprint, ObjectIndex, Objects, holds_data, inventory};
use crate::flux::release;
use crate::flux::render::{ReleaseId, creates_namespace};
use crate::residue::remedy::place;
use crate::roster::Roster;
use crate::text::{self, quoted};
use crate::view::View;
use crate::world::live::{LiveObject, RESOURCE_POLICY, kinds};
use crate::world::object::Meta;
use crate::world::step::{Batch, Context, Flow, Interrupt, catch};
use crate::world::write::Write;

/// The most objects in a Plugin's status.
const MOST_NOTED: usize = 500;

/// Returns whether the install will make the target namespace, if that is known. A release that is there already is
/// protected first, since Flux adopts it by an upgrade.
pub(super) fn before_the_first(cx: &Context, plugin: &Plugin, target: Approachable) -> Flow<Option<bool>> {
    let (view, mut batch) = (View::unconfirmed(cx, plugin, target)?, Batch::default());
    let namespace = ObjectRef::new(kinds::NAMESPACE, "", &plugin.spec.target_namespace);
    let history = batch.add(History::read(&view, &ReleaseId::of(plugin)));
    let failure = batch.stuck.take();
    let is_absent =
        creates_namespace(plugin).then(|| batch.add(view.get(&namespace))).flatten().map(|it| it.is_none());
    batch.flush()?;
    match (history, failure) {
        (Some(history), _) if history.is_installed() => {
            let view = confirmed(cx, plugin, target)?;
            protect(&view, plugin, &read(&view, plugin, None)?, |_| false)?;
            Ok(None)
        }
        // Flux says best what a ServiceAccount lacks, and can upgrade nothing without the same right.
        (_, Some(cause)) if plugin.spec.target == Target::Workload => Err(Interrupt::Stuck(cause)),
        _ => Ok(is_absent),
    }
}

/// Brings the status up to the latest revision, if `target` allows. Returns the conflict over a shared object, if any.
pub(super) fn follow<'a>(
    cx: &Context<'a>,
    plugin: &'a Plugin,
    target: Option<Approachable>,
    release: &HelmRelease,
    status: &mut PluginStatus,
) -> Flow<Option<String>> {
    let Some(listed) = &release.status.inventory else { return Ok(None) };
    let latest = release::latest(release);
    let hash = text::hash(&json!([latest.map(|latest| latest.version), listed.entries]));
    let target = target.filter(|_| status.inventory_hash.as_ref() != Some(&hash));
    if target.is_none() && status.shared_with.is_empty() {
        return Ok(None);
    }
    let neighbours = Neighbours::of(plugin, Roster::recall(cx, &cluster_key(plugin))?);
    let listed: Vec<ObjectRef> = inventory(release).collect();
    if let Some(target) = target {
        let is_shared = |object: &ObjectRef| !neighbours.listing(object).is_empty();
        let matters = |object: &ObjectRef| holds_data(object) || is_shared(object);
        let mut objects = match listed.iter().any(|it| matters(it) || it.is(kinds::STATEFUL_SET)) {
            true => {
                let view = confirmed(cx, plugin, target)?;
                let objects = read(&view, plugin, Some(release))?;
                protect(&view, plugin, &objects, is_shared)?;
                without_absent(&view, plugin, objects)?
            }
            false => without_a_look(&listed, &status.objects),
        };
        // Helm keeps five revisions, and no later one deletes what only a failed one has made.
        let has_failed = latest.is_some_and(|latest| latest.status == "failed");
        objects
            .retain(|it| has_failed || matters(&it.object) || matches!(it.role, Role::Keep | Role::Dropped));
        objects.sort_by_key(|it| !matters(&it.object));
        objects.truncate(MOST_NOTED);
        (status.objects, status.inventory_hash) = (objects, Some(hash));
    }
    Ok(conflict(&listed, &neighbours, status))
}

fn confirmed<'a>(cx: &Context<'a>, plugin: &Plugin, target: Approachable) -> Flow<View<'a>> {
    View::confirmed(cx, plugin, target)?.map_err(|obstacle| Interrupt::Stuck(obstacle.message))
}

fn read(view: &View, plugin: &Plugin, release: Option<&HelmRelease>) -> Flow<Vec<ReleaseObject>> {
    let contents = Contents::read(view, plugin, release)?;
    contents.failure.map_or(Ok(contents.objects.list), |cause| Err(Interrupt::Stuck(cause)))
}

fn without_a_look(listed: &[ObjectRef], noted: &[ReleaseObject]) -> Vec<ReleaseObject> {
    let mut objects = Objects::default();
    listed.iter().for_each(|object| objects.add(object, Role::Manifest));
    noted.iter().for_each(|earlier| objects.add_earlier(earlier));
    objects.list
}

/// Most of what an earlier revision had was deleted by the upgrade, and need not be remembered.
fn without_absent(view: &View, plugin: &Plugin, mut objects: Vec<ReleaseObject>) -> Flow<Vec<ReleaseObject>> {
    let dropped: Vec<ReleaseObject> = objects.iter().filter(|it| it.role == Role::Dropped).cloned().collect();
    let Footprint { found, unknown } = Footprint::read(view, plugin, &dropped)?;
    let left: ObjectIndex<()> = found
        .iter()
        .map(|it| it.live.reference())
        .chain(unknown.into_iter().map(|(it, _)| it.object))
        .collect();
    objects.retain(|it| it.role != Role::Dropped || left.has(&it.object));
    Ok(objects)
}

/// Returns once each CRD, Namespace and shared object of the release has the annotation.
fn protect(
    view: &View,
    plugin: &Plugin,
    objects: &[ReleaseObject],
    is_shared: impl Fn(&ObjectRef) -> bool,
) -> Flow<()> {
    let owner = crate::contents::helm_owner(plugin);
    // After a failed upgrade, the next one deletes what the last good revision had.
    let is_at_stake = |it: &&ReleaseObject| {
        matches!(it.role, Role::Manifest | Role::Dropped)
            && (it.object.is(kinds::CRD) || it.object.is(kinds::NAMESPACE) || is_shared(&it.object))
    };
    let annotate = |it: &ReleaseObject| match view.get(&it.object)? {
        Some(live) if it.role == Role::Dropped && live.release.as_ref() != Some(&owner) => Ok(()),
        Some(live) if live.kept_by.is_none() && !live.is_terminating() => {
            view.write(annotation(live))?;
            Err(Interrupt::Stuck(format!("{} does not keep the annotation {RESOURCE_POLICY}", it.object)))
        }
        _ => Ok(()),
    };
    Batch::all(objects.iter().filter(is_at_stake).map(annotate)).map(drop)
}

fn annotation(object: &LiveObject) -> Write {
    let values = match object.has_annotations {
        true => vec![
            ("/metadata/annotations/helm.sh~1resource-policy", json!("keep")),
            ("/metadata/annotations/unmoor.dev~1kept-from-upgrades", json!("true")),
        ],
        false => vec![(
            "/metadata/annotations",
            json!({ RESOURCE_POLICY: "keep", keys::KEPT_FROM_UPGRADES: "true" }),
        )],
    };
    Write::set_on(&object.resource, object, "annotate", values)
}

/// Two charts may both have a CRD in their `crds` directories, since neither release owns it.
fn conflict(listed: &[ObjectRef], neighbours: &Neighbours, status: &mut PluginStatus) -> Option<String> {
    let claims = |objects: &[ReleaseObject], object: &ObjectRef| {
        let noted = objects.iter().find(|it| it.object == *object);
        noted.map_or(!object.is(kinds::CRD), |noted| matches!(noted.role, Role::Manifest | Role::Keep))
    };
    let (mut others, mut shared) = (BTreeSet::new(), BTreeSet::new());
    for object in listed {
        for name in neighbours.listing(object) {
            let theirs = neighbours.named(name).and_then(|other| other.status.as_ref());
            if theirs.is_some_and(|theirs| claims(&theirs.objects, object)) && claims(&status.objects, object)
            {
                others.insert(name.to_owned());
                shared.insert(object.to_string());
            }
        }
    }
    status.shared_with = others.into_iter().collect();
    (!shared.is_empty()).then(|| {
        format!(
            "The release is installed, but Plugin {} has {} too, and each upgrade overwrites the other's. Take that out of \
             one of the charts, by its values or a post-renderer; the object stays",
            text::some_of(&status.shared_with),
            text::some_of(shared)
        )
    })
}

/// Adds the way out to Flux's message, if the release is stuck in an uninstall that was given up.
pub(super) fn with_remedy(
    cx: &Context,
    plugin: &Plugin,
    target: Approachable,
    message: String,
) -> Flow<String> {
    if !message.contains("has no deployed releases") {
        return Ok(message);
    }
    let id = ReleaseId::of(plugin);
    let history = catch(View::unconfirmed(cx, plugin, target).and_then(|view| History::read(&view, &id)))?;
    let Some(history) = history.ok().filter(|history| history.status() == Some("uninstalling")) else {
        return Ok(message);
    };
    let remedy = format!(
        "An earlier uninstall of release {id} stopped halfway. Flux takes it up at its next try, or at once on unmoor \
         reconcile, after you run this on the {} cluster: helm rollback -n {} {} {}",
        place(id.location()),
        quoted(&id.storage_namespace),
        quoted(&id.name),
        history.revision()
    );
    Ok(text::and_also(&text::tidy(&message, 1000), &remedy))
}
