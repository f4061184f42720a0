//! The clusters that match a preset: creating and updating their Plugins.

use std::collections::BTreeSet;

use unmoor_api::condition::{self, PresetReason as Reason, READY, STALLED};
use unmoor_api::{PluginSpec, StageState, StageStatus};

use super::matches::Matches;
use super::metadata::{plugin_key, record_match, release_of, with_overridable_fields_of};
use super::rollout::{Availability, RolloutBudget, is_cut_off, is_reachable};
use super::spec::Renderer;
use super::stages::{Done, Stages, Track};
use super::sync::{EARLIER_STAGE, PresetSync};
use crate::fleet::plugin_status;
use crate::flux::placement::ReleaseId;
use crate::incidental::clusterctl_move::move_ends;
use crate::prelude::*;
use crate::template::TemplateEngine;

/// How a matching cluster's Plugin compares with the preset.
enum PluginDiff<'a> {
    Current(&'a Plugin),
    Outdated(&'a Plugin, Box<PluginSpec>),
    Waiting(&'static str),
    /// `clusterctl move` may have deleted the Plugin, so it is not recreated before this time.
    Moved(Timestamp),
    Failed(Reason, String),
}

/// The matching clusters of one stage, compared with the preset.
#[derive(Default)]
struct Members<'a> {
    /// The availability of each Plugin that has the change, or may be applying it.
    current: Vec<Availability>,
    outdated: Vec<(Availability, &'a WorkloadCluster, &'a Plugin, Box<PluginSpec>)>,
    /// The UID and generation of each Plugin that is Ready with the change.
    ready: Vec<Value>,
    /// How many clusters can get the change, and are not Ready with it.
    undone: usize,
    /// Whether a Plugin would be created or updated if the earlier stages were complete.
    has_work: bool,
}

impl<'a> PresetSync<'a> {
    /// Creates and updates the Plugins stage by stage, and returns the status of each stage.
    pub(super) fn install(&mut self, matches: &Matches<'a>, stages: &Stages<'a>) -> Vec<StageStatus> {
        let (values, engine) = (json!(self.preset.spec.templated_values), TemplateEngine::new(Some));
        let renderer = Renderer::new(&engine, self.preset, &values);
        let groups = stages.group(matches.matched.iter().copied());
        let (mut compared, mut statuses, mut is_open) = (Vec::new(), Vec::new(), true);
        let mut sources_hash = None;
        for (index, (stage, group)) in stages.all.iter().zip(&groups).enumerate() {
            // Only a preset's first install waits. Later, a new cluster must not be without its CNI while a stage soaks.
            let may_create = is_open || groups.iter().skip(index).flatten().any(|(_, found)| found.is_some());
            let members = self.compare(&renderer, group, may_create);
            // A stage whose clusters are all unreachable has proved nothing.
            let change = match members.undone == 0 && (group.is_empty() || !members.ready.is_empty()) {
                true if group.is_empty() => {
                    let sources_hash = match stage.approval {
                        true => {
                            sources_hash.get_or_insert_with(|| self.sources_hash(&renderer, matches)).clone()
                        }
                        false => String::new(),
                    };
                    stages.done(self.cx, stage, Done::NoClusters { sources_hash })
                }
                true => {
                    let hash = stages.are_listed().then(|| text::hash(&json!(members.ready)));
                    stages.done(self.cx, stage, Done::Change { plugins_hash: hash.unwrap_or_default() })
                }
                false => stages.under_way(stage, Track::Change, is_open),
            };
            let limit =
                stages.max_unavailable(stage, group.len()).map(|limit| if is_open { limit } else { 0 });
            is_open &= change.state == StageState::Complete;
            let [matched, ready] =
                [group.len(), members.ready.len()].map(|it| i32::try_from(it).unwrap_or(i32::MAX));
            statuses.push(StageStatus {
                name: stage.name.clone(),
                matched,
                ready,
                change: Some(change),
                removal: None,
            });
            compared.push((limit, members));
        }
        // A stage is reported as Complete if no later stage has work, so that the status asks for no needless soak or
        // approval.
        let last_with_work = compared.iter().rposition(|(_, members)| members.has_work).unwrap_or_default();
        for change in statuses.iter_mut().skip(last_with_work).filter_map(|status| status.change.as_mut()) {
            if change.done_since.is_some() {
                (change.state, change.digest) = (StageState::Complete, None);
            }
        }
        let is_halted = self.preset.spec.rollout.is_some() && self.halted_by.is_some();
        self.halted_by
            .take_if(|_| !is_halted || compared.iter().all(|(_, members)| members.outdated.is_empty()));
        for (limit, Members { current, mut outdated, .. }) in compared {
            let mut budget = RolloutBudget::new(limit, &current, is_halted);
            outdated.sort_by_key(|(availability, ..)| *availability);
            for (availability, cluster, plugin, spec) in outdated {
                let decision = match availability {
                    _ if budget.take(availability) => self.update(cluster, plugin, &spec),
                    Availability::Unreachable => Ok("unreachable or suspended"),
                    _ if limit == Some(0) => Ok(EARLIER_STAGE),
                    _ => Ok("its turn"),
                };
                if let Some(reason) = self.attempt(cluster.key(), decision) {
                    self.wait(cluster, reason);
                }
            }
        }
        statuses
    }

    /// A hash of what the ConfigMaps and Secrets hold that the preset renders from, on any cluster. An edit to one is a
    /// change that the preset's generation does not show. It names no cluster, so one that joins voids no approval.
    fn sources_hash(&mut self, renderer: &Renderer, matches: &Matches) -> String {
        for (cluster, _) in &matches.matched {
            self.work.add(catch(renderer.spec(self.cx, cluster)));
        }
        let contents = self.cx.observed.inputs().map(|it| [&it.json()["data"], &it.json()["binaryData"]]);
        let contents = contents.filter(|fields| fields.iter().any(|it| !it.is_null()));
        text::hash(&json!(contents.map(|it| text::digest(&json!(it))).collect::<BTreeSet<_>>()))
    }

    fn compare(
        &mut self,
        renderer: &Renderer,
        group: &[(&'a WorkloadCluster, Option<&'a Object>)],
        may_create: bool,
    ) -> Members<'a> {
        let halted_by = self.preset.status.as_ref().and_then(|status| status.halted_by.as_ref());
        let mut members = Members::default();
        for &(cluster, found) in group {
            self.counts.ready += usize::from(found.is_some_and(plugin_status::is_ready));
            let availability =
                found.and_then(Object::as_plugin).map(|plugin| Availability::of(plugin, cluster));
            let is_away = match availability {
                None | Some(Availability::NotInstalled) => !is_reachable(cluster),
                Some(availability) => availability == Availability::Unreachable,
            };
            let mut holds_stage = !is_away;
            let ready_before = members.ready.len();
            match self.attempt(cluster.key(), self.diff(renderer, cluster, found, may_create)) {
                Some(PluginDiff::Current(plugin)) => {
                    let availability = Availability::of(plugin, cluster);
                    self.counts.updated += 1;
                    // The change may be what has cut the cluster off.
                    holds_stage |= availability == Availability::Unreachable
                        && !plugin.spec.suspend
                        && is_cut_off(cluster);
                    self.count(cluster, plugin, availability);
                    // A halt lasts until the Plugin is Ready, also while Flux retries or the cluster is unreachable.
                    let has_recovered = availability == Availability::Ready || plugin.spec.suspend;
                    let was_halted = halted_by == Some(&cluster.key().to_string());
                    let halts = availability == Availability::Failed || (was_halted && !has_recovered);
                    self.halted_by = self.halted_by.take().or(halts.then(|| cluster.key()));
                    members.current.push(if halts { Availability::Failed } else { availability });
                    let is_ready = availability == Availability::Ready;
                    members.ready.extend(is_ready.then(|| json!([plugin.uid(), plugin.generation()])));
                }
                Some(PluginDiff::Outdated(plugin, spec)) => {
                    members.has_work |= !is_away;
                    members.outdated.push((Availability::of(plugin, cluster), cluster, plugin, spec));
                }
                Some(PluginDiff::Waiting(reason)) => {
                    members.has_work |= reason == EARLIER_STAGE;
                    self.wait(cluster, reason);
                }
                Some(PluginDiff::Moved(end)) => {
                    self.wait(cluster, "moving");
                    self.requeue = self.requeue.clone().or(Requeue::until(end));
                }
                Some(PluginDiff::Failed(reason, message)) => {
                    self.counts.fail(cluster.key(), reason, &message);
                    members.current.extend(in_flight(availability));
                }
                None => members.current.extend(in_flight(availability)),
            }
            members.undone += usize::from(holds_stage && members.ready.len() == ready_before);
        }
        members
    }

    /// Updates the Plugin, or returns why that must wait.
    fn update(&self, cluster: &WorkloadCluster, plugin: &Plugin, spec: &PluginSpec) -> Decision<&'a str> {
        if !self.is_active(cluster)? {
            return Ok("paused");
        }
        self.cx.apply(Write::set(plugin, Edit::Update, [("/spec", json!(spec))]))
    }

    /// Compares the Plugin with the preset, after creating it or bringing its defaults up to date.
    fn diff(
        &self,
        renderer: &Renderer,
        cluster: &WorkloadCluster,
        found: Option<&'a Object>,
        may_create: bool,
    ) -> Decision<PluginDiff<'a>> {
        let (cx, key) = (self.cx, plugin_key(self.preset, &cluster.key()));
        let plugin: Option<&Plugin> = found.map(Object::typed).transpose().map_err(Yield::failed)?;
        if let Some(plugin) = plugin {
            if plugin.is_moving() {
                return Ok(PluginDiff::Waiting("moving"));
            }
            self.defaults.propagate(cx, plugin)?;
            if plugin.is_terminating() {
                return Ok(PluginDiff::Waiting("its Plugin is being deleted"));
            }
            record_match(cx, plugin, cluster)?;
        } else if let Some(end) = move_ends(cx, cluster.namespace()) {
            return Ok(PluginDiff::Moved(end));
        }
        let spec = match catch(renderer.spec(cx, cluster))? {
            Err(cause) if cause.needs_an_edit() => {
                return Ok(PluginDiff::Failed(Reason::RenderFailed, cause.message));
            }
            spec => spec.map_err(Yield::Failed)?,
        };
        let Some(plugin) = plugin else {
            if !may_create && !is_taking_over(cx, &key, cluster, &spec)? {
                return Ok(PluginDiff::Waiting(EARLIER_STAGE));
            }
            let obstacles = Batch::all([
                cx.observed.object(Kind::Plugin, &key).map(|found| found.is_some()),
                self.is_active(cluster).map(|is_active| !is_active),
            ])?;
            return match obstacles[..] {
                [true, _] => {
                    let message = format!(
                        "Plugin {key} exists and is not this preset's. Name the preset differently, or take that Plugin away and \
                         leave its release running with: kubectl -n {} delete plugins.unmoor.dev {} --cascade=orphan",
                        key.namespace, key.name
                    );
                    Ok(PluginDiff::Failed(Reason::Conflict, message))
                }
                // `clusterctl move` pauses a cluster, and then deletes its Plugins.
                [_, true] => Ok(PluginDiff::Waiting("paused")),
                _ => cx.apply(self.defaults.create(key, cluster, &spec)),
            };
        };
        let spec = with_overridable_fields_of(plugin, spec);
        Ok(match plugin.spec.immutable_difference(&spec) {
            Some(field) => {
                let message = format!(
                    "{field} cannot change under a release, so Plugin {key} stays as it is. Undo the edit. The change \
                     needs an uninstall and a new install, which this shows before it asks: unmoor -n {} delete plugin {}",
                    key.namespace, key.name
                );
                PluginDiff::Failed(Reason::ImmutableField, message)
            }
            None if plugin.spec == spec => PluginDiff::Current(plugin),
            None => PluginDiff::Outdated(plugin, Box::new(spec)),
        })
    }

    /// Counts an up-to-date Plugin that is not Ready as failed or as waiting.
    fn count(&mut self, cluster: &WorkloadCluster, plugin: &Plugin, availability: Availability) {
        let conditions = plugin_status::current_status(plugin).map_or(&[][..], |status| &status.conditions);
        let has_failed = availability == Availability::Failed || condition::is_true(conditions, STALLED);
        match condition::find(conditions, READY) {
            Some(ready) if ready.status == "True" => {}
            Some(ready) if has_failed => self.counts.plugin_failed(cluster.key(), ready),
            ready => self.wait(cluster, ready.map_or("Progressing", |ready| &ready.reason)),
        }
    }
}

/// Whether another Plugin has this Helm release. That one's removal waits for its heir, and may be in an earlier stage.
fn is_taking_over(cx: &Context, key: &Key, cluster: &WorkloadCluster, spec: &PluginSpec) -> Decision<bool> {
    let wanted = release_of(key, spec.clone());
    let plugins = cx.observed.cached_list(Kind::Plugin, &Scope::Cluster(cluster.key()))?;
    Ok(plugins.into_iter().filter_map(Object::as_plugin).any(|other| ReleaseId::of(other) == wanted))
}

/// A Plugin that cannot be compared with the preset may be applying the change, so it uses rollout budget if unready.
fn in_flight(availability: Option<Availability>) -> Option<Availability> {
    availability.filter(|it| *it == Availability::Unready)
}
