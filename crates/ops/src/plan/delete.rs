//! `unmoor plan KIND NAME`: what a deletion would do.

use std::collections::BTreeSet;

use serde::Serialize;
use unmoor_api::{
    Cause, DeletionPolicy, Drain, Mode, OnFailure, Outcome, Residue, Target, TeardownReport, Verdict,
};
use unmoor_controllers::fleet::DependencyGraph;
use unmoor_controllers::objects::report_key;
use unmoor_controllers::prelude::*;
use unmoor_controllers::{report, residue};
use unmoor_engine::json;

use super::impact::Impact;
use crate::dry_run::DryRun;
use crate::edit::policy_pointer;
use crate::error::fail;
use crate::lease::{Controller, ControllerState};
use crate::named::{Named, find};
use crate::state::State;
use crate::unread::Unread;

/// What deleting some objects together would do.
#[derive(Serialize)]
pub struct DeletePlan {
    pub controller: ControllerState,
    pub deletions: Vec<Deletion>,
    pub unread: Unread,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    #[serde(flatten)]
    pub named: Named,
    /// The object as the plan read it.
    #[serde(skip)]
    pub(crate) read: Object,
    pub mode: Option<Mode>,
    /// The cluster's origin, if deleting that object instead would force a Destroy.
    #[serde(skip)]
    pub destroying_origin: Option<Named>,
    /// The policy steps that run on the workload cluster before the drains, as policy/step.
    pub workload_steps: Vec<String>,
    pub drains: Vec<Drain>,
    /// Its Plugins, in the order in which they go.
    pub plugins: Vec<PlannedOutcome>,
    /// The policy steps, as policy/step.
    pub steps: Vec<String>,
    /// What those steps delete, as Kind/name.
    pub swept: Vec<String>,
    /// What those steps may also delete: objects behind a gate, and any of a kind that could not be read.
    pub may_sweep: Vec<String>,
    /// The affected clusters that are suspended or paused. Nothing happens on one until it is resumed.
    pub paused: Vec<String>,
    /// What would be left that should not be, once any hold is approved. Only a live plan knows.
    pub residue: Vec<Residue>,
    /// Whether the plan has read the clusters that it concerns.
    pub live: bool,
    /// Whether a workload cluster gets a request.
    pub contacts_cluster: bool,
    /// The longest that it can take, if there is a limit.
    pub longest_seconds: Option<i64>,
    /// The verdict. Blocked means that the deletion would not finish.
    pub verdict: Verdict,
    pub message: String,
}

/// What becomes of one Plugin.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedOutcome {
    #[serde(flatten)]
    pub named: Named,
    #[serde(skip)]
    pub(crate) uid: String,
    pub cluster: String,
    /// Its wave in this deletion, from 1, or `None` if it stays. The Plugins of one wave go together.
    pub wave: Option<usize>,
    /// The same, counted across all the deletions of the plan.
    #[serde(skip)]
    pub order: Option<usize>,
    /// The Plugins that it waits for.
    pub after: Vec<String>,
    /// What becomes of its Helm release, or `None` if the Plugin stays.
    pub outcome: Option<Outcome>,
    pub message: String,
    /// Whether its preset creates it again afterwards.
    pub created_again: bool,
    /// What its uninstall means for its cluster.
    #[serde(flatten)]
    pub impact: Impact,
}

impl DeletePlan {
    /// Whether this plan, made later, removes nothing that `shown` did not show.
    pub fn is_within(&self, shown: &Self) -> bool {
        self.deletions.iter().zip(&shown.deletions).all(|(now, then)| {
            let was_shown = |planned: &PlannedOutcome| {
                then.plugins.iter().any(|old| (&old.uid, old.outcome) == (&planned.uid, planned.outcome))
            };
            (now.read.uid(), now.mode, &now.workload_steps, &now.drains, &now.steps)
                == (then.read.uid(), then.mode, &then.workload_steps, &then.drains, &then.steps)
                && now.plugins.iter().all(was_shown)
                && now
                    .swept
                    .iter()
                    .all(|object| then.swept.contains(object) || then.may_sweep.contains(object))
        })
    }
}

/// Plans deleting `subjects`. `policy` replaces their `deletionPolicy`. A live plan reads their clusters too.
pub fn of_deletion(
    cx: &Context,
    subjects: &[Named],
    policy: Option<&str>,
    is_live: bool,
) -> Decision<DeletePlan> {
    let objects = Batch::all(subjects.iter().map(|named| find(cx, named)))?;
    let edit = |object: &Object| policy.map(|policy| (policy_pointer(object.kind()), policy.into()));
    let subjects = objects.into_iter().map(|object| (object, edit(object).into_iter().collect()));
    edit_and_delete(cx, subjects.collect(), is_live)
}

/// Values to set, each at a JSON pointer.
pub(crate) type Edits = Vec<(&'static str, serde_json::Value)>;

/// Plans editing these objects and then deleting them.
pub(crate) fn edit_and_delete(
    cx: &Context,
    subjects: Vec<(&Object, Edits)>,
    is_live: bool,
) -> Decision<DeletePlan> {
    let mut dry_run = DryRun::new(cx)?;
    dry_run.overlay.workloads.is_live = is_live;
    subjects.iter().for_each(|(subject, _)| dry_run.controller.assume_namespace_of(subject));
    let plugins = Batch::all(subjects.iter().map(|(subject, _)| plugins_of(&mut dry_run, subject)))?;
    // A Plugin that has no finalizer is never reconciled, so its HelmRelease has to be loaded here.
    let bare = plugins.iter().flatten().filter(|plugin| !plugin.has_finalizer(keys::FINALIZER));
    Batch::all(bare.map(|plugin| dry_run.overlay.get(Kind::HelmRelease, &plugin.key())))?;
    for (subject, edits) in &subjects {
        if subject.is_protected() && !subject.is_terminating() {
            return fail(RequestError::protected(Named::of(subject)));
        }
        let overlay = &mut dry_run.overlay;
        let Some(loaded) =
            overlay.get(subject.kind(), &subject.key())?.filter(|loaded| loaded.uid() == subject.uid())
        else {
            return fail(format!("{} has just gone", Named::of(subject)));
        };
        let edited = overlay.edit(&loaded, |object| {
            for (pointer, value) in edits {
                json::set(object, pointer, value);
            }
            if subject.kind() == Kind::Preset {
                object["metadata"]["annotations"][keys::APPROVE_DELETION] = subject.uid().into();
                // Stages only decide when each Plugin goes, so the plan leaves them out.
                object["spec"]["rollout"] = Value::Null;
            }
        });
        edited.iter().for_each(|edited| overlay.delete(edited));
        dry_run.enqueue(subject);
    }
    dry_run.run()?;
    let all_rounds = rounds(&dry_run, plugins.iter().flatten());
    let deletions = subjects.iter().zip(plugins);
    let deletions =
        deletions.map(|((subject, _), plugins)| deletion(&mut dry_run, subject, &plugins, &all_rounds));
    let mut deletions = Batch::all(deletions)?;
    if is_live {
        dry_run.run_approved()?;
        deletions.iter_mut().for_each(|deletion| add_live_findings(&dry_run, deletion));
    }
    let namespace = subjects.first().map_or("", |(subject, _)| subject.namespace());
    let controller = Controller::read(cx, &mut Unread::default())?.state_in(cx, namespace)?;
    Ok(DeletePlan { controller, deletions, unread: dry_run.overlay.unread })
}

/// Adds what the reports of a live dry run say.
fn add_live_findings(dry_run: &DryRun, deletion: &mut Deletion) {
    for report in dry_run.overlay.all(Kind::Report).filter_map(Object::as_report) {
        let Some(status) = &report.status else { continue };
        let mut is_concerned = false;
        for planned in &mut deletion.plugins {
            let Some(record) = status.plugins.iter().find(|record| record.uid == planned.uid) else {
                continue;
            };
            planned.impact.collateral.clone_from(&record.details.approved);
            planned.impact.kept =
                status.kept.iter().filter(|kept| kept.plugin == record.name).cloned().collect();
            if let Some(last) = dry_run.overlay.gone.get(&planned.uid).and_then(Object::as_plugin) {
                planned.impact.correct(last);
            }
            is_concerned = true;
        }
        let of_releases = status.residue.iter().filter(|item| is_concerned && item.step.is_none());
        deletion.residue.extend(of_releases.cloned());
    }
}

fn plugins_of(dry_run: &mut DryRun, subject: &Object) -> Decision<Vec<Object>> {
    let scope = match subject.kind() {
        Kind::Cluster => Scope::Cluster(subject.key()),
        Kind::Preset => unmoor_controllers::preset::plugins_of(&dry_run.controller.settings, &subject.key()),
        _ => return Ok(vec![subject.clone()]),
    };
    dry_run.overlay.list(Kind::Plugin, &scope)
}

fn report_of<'r>(dry_run: &'r DryRun, subject: &Object) -> Option<&'r TeardownReport> {
    dry_run.overlay.peek(Kind::Report, &report_key(&subject.key(), subject.uid()))?.as_report()
}

fn deletion(dry_run: &mut DryRun, subject: &Object, plugins: &[Object], all: &Rounds) -> Decision<Deletion> {
    let mut outcomes = outcomes(dry_run, plugins, all);
    if let Some(preset) = subject.preset().filter(|_| subject.kind() == Kind::Plugin) {
        dry_run.reconcile(Kind::Preset, &preset)?;
        let is_new =
            dry_run.overlay.peek(Kind::Plugin, &subject.key()).is_some_and(|now| now.uid() != subject.uid());
        outcomes.iter_mut().for_each(|planned| planned.created_again = is_new);
    }
    let overlay = &dry_run.overlay;
    let report = report_of(dry_run, subject).filter(|_| subject.kind() == Kind::Cluster);
    let status = report.and_then(|report| report.status.as_ref());
    let steps = report.map_or(&[][..], |report| &report.spec.plan.steps);
    let stays = overlay.peek(subject.kind(), &subject.key()).filter(|now| now.uid() == subject.uid());
    let staying = outcomes.iter().filter(|planned| planned.outcome.is_none());
    let staying = unmoor_engine::text::some_of(staying.map(|planned| &planned.named.key.name));
    let unclean = outcomes.iter().find(|planned| planned.outcome.is_some_and(|outcome| !outcome.is_clean()));
    let mode = status.and_then(|status| status.mode);
    let is_hidden = |(namespace, _): &&(String, String)| {
        mode == Some(Mode::Destroy) && ["", subject.namespace()].contains(&&**namespace)
    };
    let hidden = overlay.unreadable_matches.iter().filter(is_hidden);
    let hidden: Vec<String> = hidden.map(|(_, kind)| format!("any {kind} that a step matches")).collect();
    let left = status
        .iter()
        .flat_map(|status| &status.residue)
        .filter(|item| item.step.is_some() && item.uid.is_some());
    let (verdict, message) = match (stays, status, unclean) {
        (None, ..) if !hidden.is_empty() => {
            (Verdict::Unknown, "What its policy steps delete could not be read".to_owned())
        }
        (Some(_), ..) if subject.kind() != Kind::Plugin && !staying.is_empty() => {
            (Verdict::Blocked, format!("It would wait for {staying}"))
        }
        (Some(stays), ..) => (Verdict::Blocked, why_it_stays(dry_run, stays)),
        (_, Some(status), _) => (status.verdict, status.message.clone()),
        (_, _, Some(planned)) => {
            (planned.outcome.map_or(Verdict::Unknown, residue::verdict_of), planned.message.clone())
        }
        _ => (Verdict::Clean, report::CLEAN.to_owned()),
    };
    let may_hold = steps.iter().any(|planned| planned.step.on_failure == OnFailure::Hold);
    let clusters: BTreeSet<Key> =
        plugins.iter().filter_map(Object::cluster).chain(subject.cluster()).collect();
    let is_paused = |key: &&Key| {
        let origin = overlay.live.listed_object(Kind::Cluster, key).and_then(Object::origin);
        origin.into_iter().chain([(Kind::Cluster, (*key).clone())]).any(|it| overlay.paused.contains(&it))
    };
    let paused: Vec<String> = clusters.iter().filter(is_paused).map(|key| key.name.clone()).collect();
    let is_bounded = paused.is_empty() && stays.is_none() && mode != Some(Mode::Offboard) && !may_hold;

    let swept =
        dry_run.deleted_by_steps.iter().filter(|(cluster, ..)| report.is_some() && *cluster == subject.key());
    let destroys =
        |kind| matches!(kind, Kind::Origin(it) if it.adapter().deletion == Cause::ClusterRefDestroyed);
    let origin = subject.origin().filter(|(kind, _)| destroys(*kind) && mode != Some(Mode::Destroy));
    Ok(Deletion {
        named: Named::of(subject),
        read: subject.clone(),
        mode,
        destroying_origin: origin.map(|(kind, key)| Named { kind, key }),
        workload_steps: report
            .filter(|_| subject.as_cluster().is_some_and(|cluster| !cluster.spec.drain.is_empty()))
            .iter()
            .flat_map(|report| &report.spec.plan.workload_steps)
            .map(unmoor_api::PlannedStep::label)
            .collect(),
        drains: status.iter().flat_map(|status| &status.drains).map(|record| record.drain).collect(),
        plugins: outcomes,
        steps: steps.iter().map(|planned| planned.label()).collect(),
        swept: swept.map(|(_, kind, name)| format!("{kind}/{name}")).collect(),
        may_sweep: left.map(|item| format!("{}/{}", item.kind, item.name)).chain(hidden).collect(),
        paused,
        residue: Vec::new(),
        live: dry_run.overlay.workloads.is_live,
        contacts_cluster: clusters.into_iter().any(|cluster| dry_run.contacted.contains(&cluster)),
        longest_seconds: subject
            .as_cluster()
            .filter(|_| is_bounded)
            .map(|it| it.spec.teardown_timeout.get().as_secs()),
        verdict,
        message,
    })
}

/// What became of a Plugin's Helm release, if the Plugin has gone.
pub(crate) fn ending(dry_run: &DryRun, plugin: &Object) -> Option<(Outcome, String)> {
    let last = dry_run.overlay.gone.get(plugin.uid())?;
    let own = last.as_plugin().and_then(|last| last.status.as_ref()?.ending.as_ref());
    let reports = dry_run.overlay.all(Kind::Report).filter_map(|report| report.as_report()?.status.as_ref());
    let recorded = || reports.flat_map(|status| &status.plugins).find(|record| record.uid == plugin.uid());
    let ending = own.map(|own| (own.outcome, own.message.clone()));
    ending.or_else(|| recorded().map(|record| (record.outcome, record.message.clone()))).or_else(|| {
        let outcome = dry_run
            .overlay
            .peek(Kind::HelmRelease, &plugin.key())
            .map_or(Outcome::NeverInstalled, |_| Outcome::Retained);
        Some((outcome, format!("It does not have the finalizer {} yet, so it just goes", keys::FINALIZER)))
    })
}

fn why_it_stays(dry_run: &DryRun, loaded: &Object) -> String {
    let hold = dry_run.overlay.unseen_hold(&loaded.key()).filter(|_| loaded.kind() == Kind::Plugin);
    State::of(hold.unwrap_or(loaded)).message
}

/// `None` for a Helm release that is not uninstalled.
fn impact(dry_run: &DryRun, plugin: &Object, outcome: Option<Outcome>) -> Option<Impact> {
    let (overlay, key) = (&dry_run.overlay, plugin.key());
    let last = overlay.gone.get(plugin.uid()).or_else(|| overlay.peek(Kind::Plugin, &key))?.as_plugin()?;
    let is_uninstalled = last.spec.deletion_policy != DeletionPolicy::Retain
        && matches!(outcome, None | Some(Outcome::Uninstalled | Outcome::Incomplete | Outcome::Unverified));
    let cluster = plugin.cluster().and_then(|cluster| overlay.live.listed_object(Kind::Cluster, &cluster));
    let mode = cluster.and_then(|cluster| report_of(dry_run, cluster)?.status.as_ref()?.mode);
    let purges = last.spec.deletion_policy == DeletionPolicy::Purge
        && (mode != Some(Mode::Destroy) || last.spec.target == Target::Management);
    let release =
        overlay.live.listed_object(Kind::HelmRelease, &key).and_then(|release| release.typed().ok());
    plugin.as_plugin().filter(|_| is_uninstalled).map(|plugin| Impact::of(plugin, release, purges))
}

/// The rounds of the dry run in which some Plugin went.
type Rounds = BTreeSet<usize>;

fn round(dry_run: &DryRun, plugin: &Object) -> usize {
    dry_run.deletion_rounds.get(&plugin.key()).copied().unwrap_or(0)
}

fn rounds<'p>(dry_run: &DryRun, plugins: impl Iterator<Item = &'p Object>) -> Rounds {
    plugins.filter(|it| dry_run.overlay.gone.contains_key(it.uid())).map(|it| round(dry_run, it)).collect()
}

fn outcomes(dry_run: &DryRun, plugins: &[Object], all: &Rounds) -> Vec<PlannedOutcome> {
    let own = rounds(dry_run, plugins.iter());
    let planned = |plugin: &Object| {
        let (key, ending, went) = (plugin.key(), ending(dry_run, plugin), round(dry_run, plugin));
        let rank = |rounds: &Rounds| ending.is_some().then(|| rounds.range(..=went).count());
        let graph = plugins.iter().filter(|other| other.cluster() == plugin.cluster());
        let graph = DependencyGraph(graph.collect());
        let dependents = plugin.as_plugin().map(|plugin| graph.dependents(plugin)).unwrap_or_default();
        let earlier = dependents.into_iter().filter(|other| ending.is_none() || round(dry_run, other) < went);
        let stays = dry_run.overlay.peek(Kind::Plugin, &key).map(|stays| why_it_stays(dry_run, stays));
        let impact = impact(dry_run, plugin, ending.as_ref().map(|(outcome, _)| *outcome));
        PlannedOutcome {
            named: Named::of(plugin),
            uid: plugin.uid().to_owned(),
            cluster: plugin.cluster().unwrap_or_default().name,
            wave: rank(&own),
            order: rank(all),
            after: earlier.map(|other| other.name().to_owned()).collect(),
            outcome: ending.as_ref().map(|(outcome, _)| *outcome),
            message: ending.map(|(_, message)| message).or(stays).unwrap_or_default(),
            created_again: false,
            impact: impact.unwrap_or_default(),
        }
    };
    let mut outcomes: Vec<PlannedOutcome> = plugins.iter().map(planned).collect();
    outcomes.sort_by_key(|planned| planned.wave.unwrap_or(usize::MAX));
    outcomes
}
