//! `unmoor status`. It lists each kind once, however large the fleet.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use unmoor_api::{Mode, StageStatus, Verdict};
use unmoor_controllers::fleet::DependencyGraph;
use unmoor_controllers::prelude::*;
use unmoor_controllers::preset::{self, Matches, Stages};

use crate::error::fail;
use crate::lease::{Controller, ControllerState};
use crate::named::{Named, find};
use crate::state::Row;
use crate::unread::Unread;

/// The state of a fleet, or of a part of one. Each list has its worst entries first.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetStatus {
    pub controller: ControllerState,
    pub clusters: Vec<ClusterRow>,
    pub presets: Vec<Row>,
    /// The Plugins whose cluster is not among these.
    pub other_plugins: Vec<Row>,
    /// The rollout, if one preset was asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// How many reports name something that is, or may be, left.
    pub unclean_reports: usize,
    pub unread: Unread,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRow {
    #[serde(flatten)]
    pub row: Row,
    /// What deleting it means.
    pub deletion_policy: Option<Mode>,
    pub version: Option<String>,
    /// Its Plugins, each after the first one that it depends on. `None` if they could not be read.
    pub plugins: Option<Vec<TreeNode>>,
}

/// How far a preset has come on each of its clusters.
#[derive(Serialize)]
pub struct Rollout {
    pub stages: Vec<StageStatus>,
    /// In the order of their stages.
    pub clusters: Vec<Member>,
}

/// A cluster that a preset selects, or that still has its Plugin.
#[derive(Serialize)]
pub struct Member {
    #[serde(flatten)]
    pub cluster: Named,
    pub stage: Option<String>,
    /// The version of the chart that is installed, or the digest of the manifests.
    pub version: Option<String>,
    pub plugin: Option<Row>,
}

/// One Plugin in the tree of its cluster.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TreeNode {
    #[serde(flatten)]
    pub row: Row,
    /// The chart version that is installed.
    pub version: Option<String>,
    pub depends_on: Vec<String>,
    /// Its depth in the tree, from 0.
    #[serde(skip)]
    pub depth: usize,
}

impl ClusterRow {
    /// The cluster itself, or the Plugin that is doing worse than it.
    pub fn worst(&self) -> &Row {
        let plugins = self.plugins.iter().flatten().map(|node| &node.row);
        std::iter::once(&self.row).chain(plugins).min_by_key(|row| row.state.severity).unwrap_or(&self.row)
    }

    fn of(object: &Object, plugins: Option<Vec<&Object>>) -> Self {
        let cluster = object.as_cluster();
        Self {
            row: Row::of(object),
            deletion_policy: cluster.map(|cluster| cluster.spec.deletion_policy),
            version: cluster.and_then(|cluster| cluster.status.as_ref()?.version.clone()),
            plugins: plugins.map(|plugins| tree(&DependencyGraph(plugins))),
        }
    }
}

fn version_of(plugin: &Object) -> Option<String> {
    let status = plugin.as_plugin()?.status.as_ref()?;
    let version = status.chart_version.clone()?;
    Some(status.manifests_digest.as_ref().map_or(version, |digest| format!("{digest:.8}")))
}

fn rollout(cx: &Context, preset: &PluginPreset) -> Decision<Rollout> {
    let (matches, stages) = (Matches::read(cx, preset)?, Stages::of(preset));
    let statuses = preset.status.as_ref().map(|status| status.stages.clone()).unwrap_or_default();
    let lost = matches.lost.iter().map(|(cluster, plugin)| (*cluster, Some(*plugin)));
    let member = |(cluster, plugin): (&WorkloadCluster, Option<&Object>)| Member {
        cluster: Named { kind: Kind::Cluster, key: cluster.key() },
        stage: stages.name_of(cluster).map(str::to_owned),
        version: plugin.and_then(version_of),
        plugin: plugin.map(Row::of),
    };
    let mut clusters: Vec<Member> = matches.matched.iter().copied().chain(lost).map(member).collect();
    let position =
        |member: &Member| statuses.iter().position(|stage| Some(&stage.name) == member.stage.as_ref());
    clusters.sort_by_key(|member| (position(member), member.plugin.as_ref().map(|row| row.state.severity)));
    Ok(Rollout { stages: statuses, clusters })
}

fn tree(graph: &DependencyGraph) -> Vec<TreeNode> {
    let needs = |object: &Object| -> Vec<String> {
        let dependencies = object.as_plugin().into_iter().flat_map(|plugin| &plugin.spec.depends_on);
        dependencies.flat_map(|wanted| graph.resolve(wanted)).map(|found| found.name().to_owned()).collect()
    };
    let plugins: Vec<(&Object, Vec<String>)> =
        graph.0.iter().map(|object| (*object, needs(object))).collect();
    // The roots come off the stack first. A Plugin that is still unseen after them is in a cycle.
    let (roots, others): (Vec<_>, Vec<_>) = plugins.iter().partition(|(_, needs)| needs.is_empty());
    let mut stack: Vec<_> = roots.into_iter().chain(others).rev().map(|entry| (entry, 0)).collect();
    let (mut seen, mut nodes) = (BTreeSet::new(), Vec::new());
    while let Some(((object, needs), depth)) = stack.pop() {
        if !seen.insert(object.name()) {
            continue;
        }
        let version = version_of(object);
        nodes.push(TreeNode { row: Row::of(object), version, depends_on: needs.clone(), depth });
        let children =
            plugins.iter().filter(|(_, needs)| needs.first().is_some_and(|first| first == object.name()));
        stack.extend(children.rev().map(|entry| (entry, depth + 1)));
    }
    nodes
}

/// The status of one namespace, or of all if it is empty. A user who may not list all gets `own`.
pub fn of_fleet(cx: &Context, namespace: &str, own: &str) -> Decision<FleetStatus> {
    let mut unread = Unread::default();
    let mut batch = Batch::default();
    let controller = batch
        .add(Controller::read(cx, &mut unread).and_then(|controller| controller.state_in(cx, namespace)));
    let reports = batch.add(unread.tolerate(cx.observed.cached_list(Kind::Report, &Scope::Everywhere)));
    let lists = [Kind::Cluster, Kind::Plugin, Kind::Preset]
        .map(|kind| batch.add(visible(cx, kind, namespace, own, &mut unread)).flatten());
    batch.flush()?;
    let [clusters, plugins, presets] = lists;
    if clusters.is_none() && plugins.is_none() {
        return fail(unread.causes().last().cloned().unwrap_or_default());
    }

    let mut by_cluster: BTreeMap<Option<Key>, Vec<&Object>> = BTreeMap::new();
    for plugin in plugins.iter().flatten() {
        by_cluster.entry(plugin.cluster()).or_default().push(plugin);
    }
    let row = |cluster: &&Object| {
        let own = by_cluster.remove(&Some(cluster.key())).unwrap_or_default();
        ClusterRow::of(cluster, plugins.is_some().then_some(own))
    };
    let mut clusters: Vec<ClusterRow> = clusters.iter().flatten().map(row).collect();
    clusters.sort_by_cached_key(|cluster| (cluster.worst().state.severity, cluster.row.named.clone()));
    let is_unclean = |report: &&&Object| {
        let report =
            report.as_report().filter(|it| namespace.is_empty() || it.spec.subject.namespace == namespace);
        let verdict = report.and_then(|report| Some(report.status.as_ref()?.verdict));
        matches!(verdict, Some(Verdict::Residue | Verdict::Unknown))
    };
    Ok(FleetStatus {
        controller: controller.unwrap_or(ControllerState::Unknown),
        clusters,
        presets: worst_first(presets.into_iter().flatten()),
        other_plugins: worst_first(by_cluster.into_values().flatten()),
        rollout: None,
        unclean_reports: reports.flatten().iter().flatten().filter(is_unclean).count(),
        unread,
    })
}

/// The status of one Plugin, or of one cluster or preset and its Plugins.
pub fn of_object(cx: &Context, named: &Named) -> Decision<FleetStatus> {
    let (object, mut unread) = (find(cx, named)?, Unread::default());
    let mut controller = Controller::read(cx, &mut unread)?;
    controller.assume_namespace_of(object);
    let mut list = |scope| unread.tolerate(cx.observed.list(Kind::Plugin, &scope));
    let (clusters, presets, other_plugins) = match named.kind {
        Kind::Cluster => (vec![ClusterRow::of(object, list(Scope::Cluster(object.key()))?)], vec![], vec![]),
        Kind::Preset => {
            let plugins = list(preset::plugins_of(&controller.settings, &named.key))?;
            (vec![], vec![Row::of(object)], worst_first(plugins.into_iter().flatten()))
        }
        _ => (vec![], vec![], vec![Row::of(object)]),
    };
    let with_settings = Context { settings: &controller.settings, ..*cx };
    let rollout = object
        .as_preset()
        .map(|preset| unread.tolerate(rollout(&with_settings, preset)))
        .transpose()?
        .flatten();
    let controller = controller.state_in(cx, &named.key.namespace)?;
    Ok(FleetStatus { controller, clusters, presets, other_plugins, rollout, unclean_reports: 0, unread })
}

fn visible<'a>(
    cx: &Context<'a>,
    kind: Kind,
    namespace: &str,
    own: &str,
    unread: &mut Unread,
) -> Decision<Option<Vec<&'a Object>>> {
    match catch(cx.observed.cached_list(kind, &Scope::of(namespace)))? {
        Err(cause) if namespace.is_empty() => {
            unread.note(cause.message);
            unread.tolerate(cx.observed.cached_list(kind, &Scope::of(own)))
        }
        listed => Ok(listed.map_err(|cause| unread.note(cause.message)).ok()),
    }
}

fn worst_first<'a>(objects: impl Iterator<Item = &'a Object>) -> Vec<Row> {
    let mut rows: Vec<Row> = objects.map(Row::of).collect();
    rows.sort_by_key(|row| row.state.severity);
    rows
}
