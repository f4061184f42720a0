//! What a dry run of some files has done to the Plugins.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use unmoor_api::{LossState, LostMatch, Outcome, PluginPresetStatus};
use unmoor_controllers::flux::placement::ReleaseId;
use unmoor_controllers::prelude::*;
use unmoor_controllers::{preset, selector};
use unmoor_engine::{ErrorKind, GroupKind};

use super::delete::ending;
use super::files::Files;
use crate::dry_run::DryRun;
use crate::named::Named;

#[derive(Serialize)]
pub struct PluginChange {
    pub action: Action,
    #[serde(flatten)]
    pub named: Named,
    pub cluster: String,
    /// The chart version, the fields that change, or how the Plugin is removed.
    pub detail: String,
    /// For a new Plugin, the existing one that has its Helm release. It takes that over instead of installing.
    #[serde(skip)]
    pub takes_over_from: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
pub enum Action {
    /// It is deleted, at once or after an approval.
    Remove,
    Upgrade,
    Install,
}

/// What the files bear on. A preset that is not in them may have work of its own under way, which is not theirs.
pub(super) struct Concern {
    /// The objects that are in the files or are pruned, and the WorkloadClusters of such origins.
    pub named: BTreeSet<(Kind, Key)>,
    /// The presets that may react to those, or to a ConfigMap or Secret in the files.
    pub presets: Vec<Object>,
    /// The namespaces with such a ConfigMap or Secret.
    with_inputs: BTreeSet<String>,
}

impl Concern {
    /// Also loads every Plugin that the files may change.
    pub fn new(dry_run: &mut DryRun, files: &Files, mut named: BTreeSet<(Kind, Key)>) -> Decision<Self> {
        let origins: Vec<_> =
            named.iter().filter(|(kind, _)| matches!(kind, Kind::Origin(_))).cloned().collect();
        let referring = origins
            .iter()
            .map(|(kind, key)| dry_run.overlay.list(Kind::Cluster, &Scope::Referring(*kind, key.clone())));
        let clusters = Batch::all(referring)?.concat();
        named.extend(clusters.iter().map(|cluster| (Kind::Cluster, cluster.key())));
        Batch::all(clusters.iter().map(|cluster| follow_origin(dry_run, &cluster.key())))?;

        let inputs = dry_run.overlay.inputs.keys().chain(&files.encrypted);
        let mut with_inputs: BTreeSet<String> = inputs.map(|(_, key)| key.namespace.clone()).collect();
        // A repository has ConfigMaps in namespaces that unmoor has nothing to do with, and that the user may not list.
        let live = dry_run.overlay.live;
        let listed =
            Batch::all(with_inputs.iter().map(|name| catch(live.list(Kind::Cluster, &Scope::of(name)))))?;
        let has_clusters = listed.into_iter().map(|clusters| match clusters {
            Err(cause) if cause.is_forbidden() => Ok(false),
            clusters => clusters.map(|it| !it.is_empty()).map_err(Yield::Failed),
        });
        let mut has_clusters = Batch::all(has_clusters)?.into_iter();
        with_inputs.retain(|_| has_clusters.next().unwrap_or_default());

        let with_clusters = named.iter().filter(|(kind, _)| !matches!(kind, Kind::Preset | Kind::Policy));
        let mut namespaces: BTreeSet<String> = with_clusters
            .map(|(kind, key)| if *kind == Kind::Namespace { &key.name } else { &key.namespace }.clone())
            .chain(with_inputs.iter().cloned())
            .collect();
        Batch::all(namespaces.iter().map(|name| dry_run.overlay.list(Kind::Plugin, &Scope::of(name))))?;
        namespaces.extend((!namespaces.is_empty()).then(|| dry_run.controller.settings.namespace.clone()));
        let mut presets =
            Batch::all(namespaces.iter().map(|name| dry_run.overlay.list(Kind::Preset, &Scope::of(name))))?
                .concat();
        let own = named.iter().filter(|(kind, _)| *kind == Kind::Preset);
        presets.extend(own.filter_map(|(kind, key)| dry_run.overlay.peek(*kind, key).cloned()));
        presets.sort_by_key(Object::key);
        presets.dedup_by_key(|preset| preset.key());
        presets.iter().for_each(|preset| dry_run.controller.assume_namespace_of(preset));
        let scopes: Vec<Scope> =
            presets.iter().map(|it| preset::plugins_of(&dry_run.controller.settings, &it.key())).collect();
        Batch::all(scopes.iter().map(|scope| dry_run.overlay.list(Kind::Plugin, scope)))?;
        Ok(Self { named, presets, with_inputs })
    }

    /// Whether the files bear on what this preset, or a Plugin without one, has on this cluster.
    pub fn covers(&self, preset: Option<Key>, cluster: Key) -> bool {
        let reads_inputs = |it: &Object| {
            let spec = it.as_preset().map(|preset| &preset.spec).filter(|_| Some(it.key()) == preset);
            spec.is_some_and(|spec| {
                !spec.config_maps.is_empty() || spec.template.spec.contains_key("manifests")
            })
        };
        (self.with_inputs.contains(&cluster.namespace) && self.presets.iter().any(reads_inputs))
            || self.named.contains(&(Kind::Namespace, Key::global(&cluster.namespace)))
            || self.named.contains(&(Kind::Cluster, cluster))
            || preset.is_some_and(|preset| self.named.contains(&(Kind::Preset, preset)))
    }

    pub fn covers_plugin(&self, plugin: &Object) -> bool {
        self.named.contains(&(Kind::Plugin, plugin.key()))
            || self.covers(plugin.preset(), plugin.cluster().unwrap_or_default())
    }

    /// The status of each preset after the dry run.
    pub fn statuses<'d>(&self, dry_run: &'d DryRun) -> Vec<(Key, &'d PluginPresetStatus)> {
        let status = |key: Key| {
            Some((key.clone(), dry_run.overlay.peek(Kind::Preset, &key)?.as_preset()?.status.as_ref()?))
        };
        self.presets.iter().filter_map(|preset| status(preset.key())).collect()
    }
}

/// A cluster whose origin is no longer discovered is detached in the end. Any other cluster is not enqueued, since its
/// probes would keep the dry run from ending.
fn follow_origin(dry_run: &mut DryRun, key: &Key) -> Decision<()> {
    dry_run.reconcile(Kind::Cluster, key)?;
    let cluster = dry_run.overlay.peek(Kind::Cluster, key).cloned();
    let is_lost = |cluster: &&Object| {
        let seen = cluster.as_cluster().and_then(|it| it.status.as_ref()?.cluster_ref.as_ref());
        seen.is_some_and(|seen| seen.lost_since.is_some())
    };
    cluster.iter().filter(is_lost).for_each(|cluster| dry_run.enqueue(cluster));
    Ok(())
}

pub(super) fn of(
    dry_run: &mut DryRun,
    concern: &Concern,
    files: &Files,
    unplanned: &mut Vec<String>,
) -> Decision<Vec<PluginChange>> {
    let edited_inputs = edited_inputs(dry_run, files, unplanned)?;
    let dry_run = &*dry_run;
    let statuses = concern.statuses(dry_run);
    let losses: BTreeMap<&str, &LostMatch> = statuses
        .iter()
        .flat_map(|(_, status)| &status.removal.pending)
        .map(|loss| (&*loss.uid, loss))
        .collect();
    let change = |action, plugin: &Object, detail: &str| PluginChange {
        action,
        named: Named::of(plugin),
        cluster: plugin.cluster().unwrap_or_default().name,
        detail: detail.to_owned(),
        takes_over_from: None,
    };
    let before: Vec<&Object> = dry_run.overlay.live_objects(Kind::Plugin).collect();
    let mut changes = Vec::new();
    for old in before.iter().filter(|old| !old.is_terminating()) {
        let new = dry_run.overlay.peek(Kind::Plugin, &old.key()).filter(|new| !new.is_terminating());
        let inputs = new.and_then(Object::as_plugin).into_iter().flat_map(inputs_of);
        let inputs: Vec<String> = inputs
            .filter(|it| edited_inputs.contains(it))
            .map(|(kind, key)| format!("{kind} {}", key.name))
            .collect();
        changes.extend(match (new, losses.get(old.uid()).map(|loss| loss.state)) {
            _ if !concern.covers_plugin(old) => {
                (!inputs.is_empty()).then(|| change(Action::Upgrade, old, &inputs.join(", ")))
            }
            (None, _) => Some(change(Action::Remove, old, removal(ending(dry_run, old)))),
            (_, Some(LossState::Held)) => Some(change(Action::Remove, old, "held for approval")),
            (_, Some(LossState::Needed)) => Some(change(Action::Remove, old, "once no Plugin depends on it")),
            (_, Some(_)) => {
                Some(change(Action::Remove, old, "once its cluster is resumed or its next owner exists"))
            }
            (Some(new), None) => {
                let detail = [difference(old, new), inputs].concat().join(", ");
                (!detail.is_empty()).then(|| change(Action::Upgrade, old, &detail))
            }
        });
    }
    let is_new = |new: &&Object| dry_run.overlay.live.listed_object(Kind::Plugin, &new.key()).is_none();
    let release = |plugin: &Object| Some((plugin.cluster()?, ReleaseId::of(plugin.as_plugin()?)));
    let owners: Vec<_> = before.iter().filter_map(|old| Some((release(old)?, old.name()))).collect();
    for new in dry_run.overlay.all(Kind::Plugin).filter(is_new).filter(|new| concern.covers_plugin(new)) {
        let owner = release(new).and_then(|wanted| owners.iter().find(|(held, _)| *held == wanted));
        let takes_over_from = owner.map(|(_, name)| (*name).to_owned());
        changes.push(PluginChange { takes_over_from, ..change(Action::Install, new, &chart(new)) });
    }
    changes.sort_by_cached_key(|change| (change.action, change.named.clone()));
    Ok(changes)
}

/// The ConfigMaps and Secrets that a Plugin has its manifests or values from.
pub(super) fn inputs_of(plugin: &Plugin) -> BTreeSet<(String, Key)> {
    let manifests =
        plugin.spec.manifests.iter().filter_map(|it| it.reference()).map(|(kind, it)| (kind, &it.name));
    let values = plugin.spec.values_from.iter().map(|from| (&*from.kind, &from.name));
    manifests
        .chain(values)
        .map(|(kind, name)| (kind.to_owned(), Key::new(plugin.namespace(), name)))
        .collect()
}

/// The ConfigMaps and Secrets that a Plugin uses, and that the files edit or prune.
fn edited_inputs(
    dry_run: &DryRun,
    files: &Files,
    unplanned: &mut Vec<String>,
) -> Decision<BTreeSet<(String, Key)>> {
    let overlay = &dry_run.overlay;
    let used: BTreeSet<_> =
        overlay.all(Kind::Plugin).filter_map(Object::as_plugin).flat_map(inputs_of).collect();
    let data = |object: &Object| {
        ["data", "binaryData"].map(|it| object.json()[it].as_object().cloned().unwrap_or_default())
    };
    let is_edited = |input: (String, Key)| {
        let ((kind, key), planned) = (&input, overlay.inputs.get(&input));
        if files.encrypted.contains(&input) {
            unplanned
                .push(format!("{kind} {key} is encrypted, and a Plugin uses it; decrypt it for the plan"));
            return Ok(None);
        }
        if planned.is_none() && overlay.pruned_inputs.is_none() {
            return Ok(None);
        }
        let differs = match (catch(overlay.live.input(GroupKind::new("", kind), key.clone()))?, planned) {
            (Ok(live), Some(planned)) => planned.as_ref().map(data) != Some(data(live)),
            (Ok(live), None) => overlay.pruned_inputs.as_ref().is_some_and(|it| selector::selects(it, live)),
            (Err(cause), planned) if cause.kind == ErrorKind::Missing => planned.is_some_and(Option::is_some),
            // A gate seldom may read Secrets, and one that is in no file seldom was in one.
            (Err(cause), None) if kind == "Secret" && cause.is_forbidden() => false,
            (Err(cause), _) => {
                unplanned.push(cause.message);
                false
            }
        };
        Ok(differs.then_some(input))
    };
    Ok(Batch::all(used.into_iter().map(is_edited))?.into_iter().flatten().collect())
}

fn removal(ending: Option<(Outcome, String)>) -> &'static str {
    match ending.map(|(outcome, _)| outcome) {
        Some(Outcome::Retained) => "its release is left running",
        Some(Outcome::HandedOver) => "its release is handed over",
        Some(Outcome::NeverInstalled) => "it was never installed",
        Some(Outcome::Skipped) => "its release goes with its cluster",
        Some(Outcome::Abandoned) | None => "its uninstall will wait or fail",
        Some(_) => "its release is uninstalled",
    }
}

fn chart(plugin: &Object) -> String {
    let spec = &plugin.to_json()["spec"];
    let name = spec["chart"]["name"].as_str().or(spec["chartRef"]["name"].as_str()).unwrap_or("manifests");
    [name].into_iter().chain(spec["chart"]["version"].as_str()).collect::<Vec<_>>().join(" ")
}

/// Names the fields that differ. Values may be secret, so they are not shown.
fn difference(old: &Object, new: &Object) -> Vec<String> {
    let (before, after) = (old.to_json()["spec"].take(), new.to_json()["spec"].take());
    let names: BTreeSet<&String> =
        [&before, &after].into_iter().filter_map(Value::as_object).flat_map(|spec| spec.keys()).collect();
    // Only a rollout sets the digest, and the plan has left that out.
    let differing =
        names.into_iter().filter(|name| before[name] != after[name] && *name != "manifestsDigest");
    let words = differing.map(|name| match &**name {
        "chart" if chart(old) != chart(new) => format!("{} -> {}", chart(old), chart(new)),
        name => name.to_owned(),
    });
    words.collect()
}
