//! Checks the cluster before and after each Helm revision, so that no upgrade destroys what is not the Helm release's.
//!
//! An upgrade deletes what its chart has dropped, unless the live object has `helm.sh/resource-policy: keep`. An
//! uninstall reads that annotation from the manifest instead. So annotating the live object stops any upgrade from
//! deleting it, even one that Flux starts by itself, and does not change what an uninstall deletes.

use std::collections::BTreeSet;

use unmoor_api::condition::PluginReason;
use unmoor_api::{ObjectRef, PluginStatus, ReleaseObject, Role, Target};
use unmoor_engine::text::quoted;

use crate::contents::{
    Contents, HelmHistory, Neighbours, ObjectList, helm_owner, holds_data, inventory, is_container,
    without_absent,
};
use crate::fleet::plugin_status::cluster_key;
use crate::fleet::{ClusterPlugins, ContactableCluster, View};
use crate::flux::helm_release;
use crate::flux::placement::ReleaseId;
use crate::flux::render::creates_namespace;
use crate::messages;
use crate::prelude::*;
use crate::workload::LiveObject;
use crate::workload::live::{RESOURCE_POLICY, kinds};

/// The limits of `status.objects` and `status.sharedWith`.
const MAX_RECORDED: usize = 500;
const MAX_SHARERS: usize = 10;

/// Prepares for the creation of the HelmRelease. Returns whether the install will create the target namespace, if that
/// is known.
pub(super) fn before_install(
    cx: &Context,
    plugin: &Plugin,
    target: ContactableCluster,
) -> Decision<Option<bool>> {
    let (view, mut batch) = (View::unconfirmed(cx, plugin, target)?, Batch::default());
    let namespace = ObjectRef::new(kinds::NAMESPACE, "", &plugin.spec.target_namespace);
    let is_absent =
        creates_namespace(plugin).then(|| batch.add(catch(view.get(&namespace))).and_then(Result::ok));
    // If the Helm release exists already, Flux's first action is an upgrade.
    let is_installed = batch.add(before_upgrade(cx, plugin, target, None));
    batch.flush()?;
    batch.failure.map_or(Ok(()), |cause| Err(Yield::Failed(cause)))?;
    Ok(is_absent.flatten().map(|found| found.is_none()).filter(|_| is_installed == Some(false)))
}

/// Protects the CRDs and Namespaces from the coming upgrade, and returns whether there is a Helm release to upgrade. It
/// checks even what [`after_revision`] has annotated, because an object may have been recreated without the annotation.
pub(super) fn before_upgrade(
    cx: &Context,
    plugin: &Plugin,
    target: ContactableCluster,
    release: Option<&HelmRelease>,
) -> Decision<bool> {
    let contents = Contents::read(&View::unconfirmed(cx, plugin, target)?, plugin, release)?;
    let is_installed = contents.history.as_ref().is_some_and(HelmHistory::is_installed);
    match contents.failure {
        // The ServiceAccount may lack the right. Flux then cannot upgrade either, and explains it better.
        Some(_) if contents.history.is_none() && plugin.spec.target == Target::Management => {}
        Some(cause) => return Err(Yield::Failed(cause)),
        None if is_installed && contents.objects.list.iter().any(|it| is_kept(plugin, &it.object)) => {
            protect(&confirmed(cx, plugin, target)?, plugin, &contents.objects.list, |_| false)?;
        }
        None => {}
    }
    Ok(is_installed)
}

/// Records the objects of the latest revision in `status`, and protects them. `target` is `None` while the cluster is
/// unreachable. Returns the problem, if any, that keeps the Plugin from being Ready although its HelmRelease is.
pub(super) fn after_revision<'a>(
    cx: &Context<'a>,
    plugin: &'a Plugin,
    target: Option<ContactableCluster>,
    release: &HelmRelease,
    status: &mut PluginStatus,
) -> Decision<Option<(PluginReason, String)>> {
    let Some(listed) = &release.status.inventory else { return Ok(None) };
    let latest = helm_release::latest(release);
    let hash = text::hash(&json!([latest.map(|latest| latest.version), listed.entries]));
    let target = target.filter(|_| status.inventory_hash.as_ref() != Some(&hash));
    if target.is_none() && status.shared_with.is_empty() {
        return Ok(None);
    }
    let neighbours = Neighbours::of(cx, plugin, ClusterPlugins::cached_list(cx, &cluster_key(plugin))?)?;
    let listed: Vec<ObjectRef> = inventory(release).collect();
    let mut deleted = Vec::new();
    if let Some(target) = target {
        let is_shared = |object: &ObjectRef| !neighbours.listing(object).is_empty();
        let matters = |object: &ObjectRef| holds_data(object) || is_shared(object);
        let has_failed = latest.is_some_and(|latest| latest.status == "failed");
        let needs_live_objects =
            has_failed || listed.iter().any(|it| matters(it) || it.is(kinds::STATEFUL_SET));
        let mut objects = if needs_live_objects {
            let view = confirmed(cx, plugin, target)?;
            let Contents { objects, failure, .. } = Contents::read(&view, plugin, Some(release))?;
            failure.map_or(Ok(()), |cause| Err(Yield::Failed(cause)))?;
            protect(&view, plugin, &objects.list, is_shared)?;
            deleted = deleted_containers(&view, &listed, &objects.list)?;
            without_absent(&view, plugin, release, objects.list)?
        } else {
            from_inventory(&listed, &status.objects)
        };
        // Helm forgets all but five revisions, and no later one deletes what only a failed one has created. So the status
        // remembers all objects of a failed revision.
        objects
            .retain(|it| has_failed || matters(&it.object) || matches!(it.role, Role::Keep | Role::Dropped));
        objects.sort_by_key(|it| !matters(&it.object));
        objects.truncate(MAX_RECORDED);
        (status.objects, status.inventory_hash) = (objects, deleted.is_empty().then_some(hash));
    }
    let conflict = conflict(&listed, &neighbours, status).map(|message| (PluginReason::Conflict, message));
    if deleted.is_empty() {
        return Ok(conflict);
    }
    let message = format!(
        "Flux has installed the release, but this is terminating or gone: {}. An earlier removal's report may say \
         what holds it. Once it has gone, make it again with: flux -n {} reconcile helmrelease {} --force",
        text::some_of(deleted),
        plugin.namespace(),
        plugin.name()
    );
    Ok(Some((PluginReason::ObjectDeleted, message)))
}

/// The CRDs and Namespaces of the Helm release that are terminating or gone. Helm applies over a terminating one
/// without an error, and nothing recreates it once it has gone.
fn deleted_containers(view: &View, listed: &[ObjectRef], objects: &[ReleaseObject]) -> Decision<Vec<String>> {
    let containers = objects.iter().filter(|it| is_container(&it.object) && listed.contains(&it.object));
    let deleted = Batch::all(containers.map(|ReleaseObject { object, role }| {
        let is_deleted = match view.get(object)? {
            Some(live) => live.is_terminating(),
            // An install may be told to skip the `crds` directory.
            None => matches!(role, Role::Manifest | Role::Keep),
        };
        Ok(is_deleted.then(|| object.to_string()))
    }))?;
    Ok(deleted.into_iter().flatten().collect())
}

fn confirmed<'a>(cx: &Context<'a>, plugin: &Plugin, target: ContactableCluster) -> Decision<View<'a>> {
    View::confirmed(cx, plugin, target)?.map_err(|error| Yield::failed(error.message))
}

fn from_inventory(listed: &[ObjectRef], recorded: &[ReleaseObject]) -> Vec<ReleaseObject> {
    let mut objects = ObjectList::default();
    listed.iter().for_each(|object| objects.add(object, Role::Manifest));
    recorded.iter().for_each(|earlier| objects.add_earlier(earlier));
    objects.list
}

/// Whether no upgrade may delete the object. Manifests are edited by hand, where a claim is easily dropped or moved.
fn is_kept(plugin: &Plugin, object: &ObjectRef) -> bool {
    if plugin.spec.manifests.is_empty() { is_container(object) } else { holds_data(object) }
}

/// Annotates each object of the Helm release that [`is_kept`] or shared, so that no upgrade deletes it.
fn protect(
    view: &View,
    plugin: &Plugin,
    objects: &[ReleaseObject],
    is_shared: impl Fn(&ObjectRef) -> bool,
) -> Decision<()> {
    let owner = helm_owner(plugin);
    // After a failed upgrade, the next one deletes what the last good revision had.
    let is_at_stake = |it: &&ReleaseObject| {
        matches!(it.role, Role::Manifest | Role::Keep | Role::Dropped)
            && (is_kept(plugin, &it.object) || is_shared(&it.object))
    };
    let annotate = |it: &ReleaseObject| match view.get(&it.object)? {
        Some(live) if it.role == Role::Dropped && live.release.as_ref() != Some(&owner) => Ok(()),
        Some(live) if !live.survives_upgrades && !live.is_terminating() => {
            view.write(annotation(live))?;
            // The object was read again after the write, so something has removed the annotation.
            Err(Yield::failed(format!("{} does not keep the annotation {RESOURCE_POLICY}", it.object)))
        }
        _ => Ok(()),
    };
    Batch::all(objects.iter().filter(is_at_stake).map(annotate)).map(drop)
}

fn annotation(object: &LiveObject) -> Write {
    let mut values = vec![("/metadata/annotations/helm.sh~1resource-policy", json!("keep"))];
    if !object.has_annotations {
        let annotations = json!({ RESOURCE_POLICY: "keep", keys::KEPT_FROM_UPGRADES: "true" });
        values = vec![("/metadata/annotations", annotations)];
    } else if object.kept_by.is_none() {
        // An annotation that someone else has spelt otherwise, such as `Keep`, is corrected but not marked as unmoor's.
        values.push(("/metadata/annotations/unmoor.dev~1kept-from-upgrades", json!("true")));
    }
    Write::set_on(&object.resource, object.meta(), Edit::Annotate, values)
}

/// Sets `status.sharedWith`, and describes the objects that another Plugin's chart has too. A CRD in a `crds` directory
/// is no conflict, because no Helm release owns it.
fn conflict(listed: &[ObjectRef], neighbours: &Neighbours, status: &mut PluginStatus) -> Option<String> {
    let claims = |objects: &[ReleaseObject], object: &ObjectRef| {
        let recorded = objects.iter().find(|it| it.object == *object);
        recorded
            .map_or(!object.is(kinds::CRD), |recorded| matches!(recorded.role, Role::Manifest | Role::Keep))
    };
    let (mut others, mut shared) = (BTreeSet::new(), BTreeSet::new());
    for object in listed {
        for key in &neighbours.listing(object) {
            let theirs = neighbours.named(key).and_then(|other| other.status.as_ref());
            if theirs.is_some_and(|theirs| claims(&theirs.objects, object)) && claims(&status.objects, object)
            {
                others.insert(neighbours.title(key));
                shared.insert(object.to_string());
            }
        }
    }
    status.shared_with = others.into_iter().take(MAX_SHARERS).collect();
    (!shared.is_empty()).then(|| {
        format!(
            "The release is installed, but {} has {} too, and each upgrade overwrites the other's. Take that out of \
             one of the charts, by its values or a post-renderer; the object stays",
            text::some_of(&status.shared_with),
            text::some_of(shared)
        )
    })
}

/// Adds a remedy to Flux's message, if it shows a wrong ServiceAccount or an uninstall that stopped halfway.
pub(super) fn with_remedy(
    cx: &Context,
    plugin: &Plugin,
    target: ContactableCluster,
    message: String,
) -> Decision<String> {
    let default_account = format!("User \"system:serviceaccount:{}:", plugin.namespace());
    if plugin.spec.service_account_name.is_none() && message.contains(&default_account) {
        let remedy = "Flux may be running with --default-service-account; set spec.serviceAccountName to an account that \
                      has the rights on the workload cluster";
        return Ok(messages::and_also(&text::tidy(&message, 1000), remedy));
    }
    if !message.contains("has no deployed releases") {
        return Ok(message);
    }
    let id = ReleaseId::of(plugin);
    let history =
        catch(View::unconfirmed(cx, plugin, target).and_then(|view| HelmHistory::read(&view, &id)))?;
    let Some(history) = history.ok().filter(|history| history.status() == Some("uninstalling")) else {
        return Ok(message);
    };
    let remedy = format!(
        "An earlier uninstall of release {id} stopped halfway. Flux takes it up at its next try, or at once on unmoor \
         reconcile plugin {}, after you run this on the {} cluster (Helm 3 needs no --force-conflicts): \
         helm rollback -n {} {} {} --force-conflicts",
        plugin.name(),
        id.location(),
        quoted(&id.storage_namespace),
        quoted(&id.name),
        history.revision()
    );
    Ok(messages::and_also(&text::tidy(&message, 1000), &remedy))
}
