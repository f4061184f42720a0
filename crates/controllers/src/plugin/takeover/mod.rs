//! Decides whether a Plugin may take over a Helm release that exists already.
//!
//! Flux upgrades any Helm release of the Plugin's name, to the Plugin's chart and with only the Plugin's values, and
//! Helm then deletes what is no longer rendered. So the two are compared first. [`values`] reads the Plugin's values
//! for that.

mod values;

use unmoor_api::flux::Source;
use unmoor_api::{Location, ObjectRef, Target};
use unmoor_engine::text::quoted;

use crate::contents::HelmHistory;
use crate::fleet::View;
use crate::fleet::ownership::was_in_conflict_before_a_move;
use crate::flux::helm_release;
use crate::flux::placement::ReleaseId;
use crate::prelude::*;
use crate::workload::Revision;

const SET_TAKE_OVER: &str = "set spec.takeOver to true";

/// Why the Plugin may not take over the Helm release. The message includes the remedies.
pub enum Objection {
    /// The Helm release differs from the Plugin, or has another owner.
    Conflict(String),
    /// A source in `valuesFrom` is missing, as after a move that left a Secret behind.
    ValuesMissing(String),
}

/// `None` means that the Plugin may go ahead. `has_installed` says that it installed the Helm release itself.
pub fn objection(
    cx: &Context,
    view: &View,
    plugin: &Plugin,
    cluster: &WorkloadCluster,
    has_installed: bool,
) -> Decision<Option<Objection>> {
    let id = ReleaseId::of(plugin);
    if let Some(other) = foreign_helm_release(cx, plugin, cluster)? {
        return conflict(managed_by(plugin, other));
    }
    let history = HelmHistory::read(view, &id)?;
    let Some(latest) = history.0.first().filter(|_| history.is_installed()) else {
        return Ok(stored_elsewhere(view, plugin)?.map(Objection::Conflict));
    };
    // After an upgrade that failed, the objects of the revision before it are still running.
    let running = history.0.iter().find(|secret| secret.label("status") == Some("deployed"));
    for secret in running.filter(|running| running.key() != latest.key()).into_iter().chain([latest]) {
        let objection = match view.revision(secret.key())? {
            Ok(revision) if revision.namespace != plugin.spec.target_namespace => conflict(format!(
                "Release {id} is there already, installed into the namespace {}, and unmoor moves no release. Use a Plugin \
                 with that targetNamespace, or with another releaseName",
                revision.namespace
            )),
            Ok(revision) if let Some(message) = other_manager(cx, view, plugin, cluster, revision)? => {
                conflict(message)
            }
            Ok(revision) => compare(cx, plugin, revision, has_installed),
            Err(_) if has_installed || plugin.spec.take_over => Ok(None),
            Err(cause) => conflict(format!(
                "Release {id} is there already, and its record cannot be compared with this Plugin, because {cause}. To \
                 take it over all the same, {SET_TAKE_OVER}"
            )),
        }?;
        if objection.is_some() {
            return Ok(objection);
        }
    }
    Ok(None)
}

fn conflict(message: String) -> Decision<Option<Objection>> {
    Ok(Some(Objection::Conflict(message)))
}

/// Compares the Plugin's chart and values with those of a revision.
fn compare(
    cx: &Context,
    plugin: &Plugin,
    revision: &Revision,
    has_installed: bool,
) -> Decision<Option<Objection>> {
    let id = ReleaseId::of(plugin);
    if plugin.spec.take_over {
        // `takeOver` stays in Git long after the takeover, so it does not approve a later move that loses the values.
        let is_moved = !has_installed && revision.helm_release == Some(plugin.key());
        let objection = if is_moved { dropped_values(cx, plugin, revision)? } else { None };
        return Ok(objection.filter(|it| matches!(it, Objection::ValuesMissing(_))));
    }
    match chart_name(cx, plugin)? {
        _ if was_in_conflict_before_a_move(plugin) => conflict(format!(
            "Release {id} was another Plugin's before this one was moved or restored, and that may yet arrive. If it is gone \
             for good, {SET_TAKE_OVER}"
        )),
        Some(chart) if chart != revision.chart => conflict(format!(
            "Release {id} is there already, of the chart {} and not {chart}. Taking it over would delete its objects. Use \
             a Plugin with another releaseName or, to replace it, {SET_TAKE_OVER}",
            revision.chart
        )),
        _ if has_installed => Ok(None),
        None => conflict(format!(
            "Release {id} is there already, of the chart {}, and unmoor cannot see whether chartRef holds that chart. If \
             it does, {SET_TAKE_OVER}",
            revision.chart
        )),
        Some(_) => dropped_values(cx, plugin, revision),
    }
}

/// The name of the Plugin's chart. `None` means that it is unknown until Flux has fetched the chart.
fn chart_name(cx: &Context, plugin: &Plugin) -> Decision<Option<String>> {
    let Some(reference) = plugin.spec.chart_ref.as_ref().filter(|it| it.kind == Kind::HelmChart.name())
    else {
        // A name in a registry may have a path, which Helm does not record.
        let name = plugin.chart().and_then(|chart| chart.name.rsplit('/').next());
        return Ok(name.map(str::to_owned));
    };
    let key = Key::new(reference.namespace.as_deref().unwrap_or(plugin.namespace()), &reference.name);
    let source = cx.observed.object(Kind::HelmChart, &key)?.and_then(|found| found.typed::<Source>().ok());
    Ok(source.and_then(|source| source.status.observed_chart_name.clone()))
}

fn dropped_values(cx: &Context, plugin: &Plugin, revision: &Revision) -> Decision<Option<Objection>> {
    if plugin.spec.upgrade.as_ref().is_some_and(|upgrade| upgrade.preserve_values == Some(true)) {
        return Ok(None);
    }
    let merged = values::read(cx, plugin)?;
    // A source that is missing may have overridden a key that the Plugin also sets.
    let keys = if merged.missing.is_empty() {
        revision.values.dropped_by(&merged.values)
    } else {
        revision.values.changed_by(&merged.values)
    };
    let (id, keys) = (ReleaseId::of(plugin), text::some_of(keys));
    match (keys.is_empty(), merged.missing.is_empty()) {
        (true, _) => Ok(None),
        (false, true) => conflict(format!(
            "Release {id} is there already, with values that this Plugin would drop: {keys}. Add them to the Plugin or, to \
             drop them and what they install, {SET_TAKE_OVER}"
        )),
        (false, false) => Ok(Some(Objection::ValuesMissing(format!(
            "{}, and release {id} would lose these values: {keys}. It is left as it is until that is mended. To go on \
             without them, take that source out of valuesFrom and {SET_TAKE_OVER}",
            text::some_of(merged.missing)
        )))),
    }
}

/// Someone else's HelmRelease for the same Helm release, through the same kubeconfig Secret. It may not have installed
/// yet.
fn foreign_helm_release<'a>(
    cx: &Context<'a>,
    plugin: &Plugin,
    cluster: &WorkloadCluster,
) -> Decision<Option<&'a HelmRelease>> {
    let secret =
        if plugin.spec.target == Target::Workload { &*cluster.spec.kube_config.secret_ref.name } else { "" };
    let others = cx
        .observed
        .cached_list(Kind::HelmRelease, &Scope::Unmanaged(Key::new(plugin.namespace(), secret)))?;
    Ok(others.into_iter().find_map(|other| if_managing(other, plugin)))
}

fn if_managing<'a>(other: &'a Object, plugin: &Plugin) -> Option<&'a HelmRelease> {
    let other: &HelmRelease = other.typed().ok()?;
    // Flux neither upgrades nor uninstalls for a HelmRelease that is deleted while suspended.
    let is_inert = other.is_terminating() && helm_release::is_suspended(other);
    (ReleaseId::of_helm_release(other) == ReleaseId::of(plugin) && !is_inert).then_some(other)
}

fn managed_by(plugin: &Plugin, other: &HelmRelease) -> String {
    let id = ReleaseId::of(plugin);
    match other.managed_for() {
        _ if other.namespace() != plugin.namespace() => {
            format!(
                "The release {id} belongs to a HelmRelease in another namespace, whose deletion uninstalls it unless it is suspended"
            )
        }
        Some(_) => format!(
            "The release {id} belongs to HelmRelease {}; this Plugin can take it over when that goes",
            other.name()
        ),
        None => format!(
            "The release {id} belongs to HelmRelease {}, whose deletion would uninstall it. Only a Plugin of \
             that name can have it, and this makes one: unmoor -n {} adopt helmrelease {}",
            other.key(),
            other.namespace(),
            other.name()
        ),
    }
}

/// The objection if the HelmRelease that made the revision still exists, on this cluster or on the workload cluster.
fn other_manager(
    cx: &Context,
    view: &View,
    plugin: &Plugin,
    cluster: &WorkloadCluster,
    revision: &Revision,
) -> Decision<Option<String>> {
    let (id, Some(key)) = (ReleaseId::of(plugin), &revision.helm_release) else { return Ok(None) };
    if let Some(other) =
        cx.observed.object(Kind::HelmRelease, key)?.and_then(|other| if_managing(other, plugin))
        && *key != plugin.key()
        && !serves_another_cluster(cx, other, cluster)?
    {
        return Ok(Some(managed_by(plugin, other)));
    }
    let reference =
        ObjectRef::new((Kind::HelmRelease.group(), Kind::HelmRelease.name()), &key.namespace, &key.name);
    if id.location() == Location::Management || view.get(&reference)?.is_none() {
        return Ok(None);
    }
    let target = format!("-n {} helmrelease {}", quoted(&key.namespace), quoted(&key.name));
    Ok(Some(format!(
        "The release {id} belongs to HelmRelease {key} on the workload cluster. To take that away and leave the release \
         running, run there: kubectl patch {target} --type=merge -p '{{\"spec\":{{\"suspend\":true}}}}' && kubectl delete {target}"
    )))
}

/// Whether `other` is for another cluster. A cluster restored from another's backup has that cluster's Helm records,
/// which name that cluster's HelmReleases.
fn serves_another_cluster(cx: &Context, other: &HelmRelease, cluster: &WorkloadCluster) -> Decision<bool> {
    let Some(name) = other.managed_for().filter(|_| other.spec.is_remote()) else {
        return Ok(false);
    };
    let theirs = cx.observed.object(Kind::Cluster, &Key::new(other.namespace(), name))?;
    let theirs = theirs.and_then(|it| it.annotation(keys::IDENTITY));
    Ok(theirs.zip(cluster.annotation(keys::IDENTITY)).is_some_and(|(theirs, own)| theirs != own))
}

/// The objection if a Helm release of the same name and target namespace has its record in another namespace. Helm
/// marks objects with only those two, so both would claim every object.
fn stored_elsewhere(view: &View, plugin: &Plugin) -> Decision<Option<String>> {
    let id = ReleaseId::of(plugin);
    let secrets = match HelmHistory::deployed_anywhere(view, &id.name) {
        // Credentials that are confined to one namespace cannot list these, and cannot reach such a record either.
        Err(Yield::Failed(cause)) if cause.is_forbidden() => return Ok(None),
        secrets => secrets?,
    };
    let revisions = Batch::all(secrets.iter().map(|secret| view.revision(secret.key())))?;
    let is_same = |revision: &Revision| revision.namespace == plugin.spec.target_namespace;
    Ok(secrets.iter().zip(revisions).find(|(_, revision)| revision.is_ok_and(is_same)).map(|(secret, _)| {
format!(
            "A release {} is in the namespace {} already, with its record in {}, and unmoor moves no release. Use a \
             Plugin with that storageNamespace, or with another releaseName",
            id.name,
            plugin.spec.target_namespace,
            secret.namespace()
        )
    }))
}
