//! `unmoor why`: following an object's conditions to the root cause. A dry run shows what each remedy would leave.

mod machine;
mod namespace;
mod plugin;
mod remedy;

use serde::Serialize;
use unmoor_api::condition::{ClusterReason, PresetReason};
use unmoor_api::{Cause, Collateral, CollateralCause, Drain, Residue, TeardownReport, TeardownReportStatus};
use unmoor_controllers::prelude::*;
use unmoor_controllers::{collateral, preset, residue};

pub use self::remedy::Remedy;
use crate::lease::{Controller, ControllerState};
use crate::named::{Named, find};
use crate::state::{Severity, State, UNOBSERVED};
use crate::unread::Unread;

/// How many causes of one sort are followed, so that none hides another sort. The rest are counted.
const MAX_CAUSES: usize = 3;
/// How long a controller may take to react to a deletion before `why` reports it as not answering.
const SILENCE: SignedDuration = SignedDuration::from_secs(10);

/// Why an object is as it is.
#[derive(Serialize)]
pub struct Explanation {
    pub controller: ControllerState,
    pub finding: Finding,
    /// How to undo its deletion, if that was not meant.
    #[serde(rename = "wayBack", skip_serializing_if = "Option::is_none")]
    pub way_back: Option<Remedy>,
    pub unread: Unread,
}

/// One link of the chain.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub reason: String,
    pub message: String,
    /// What it waits for. A finding that has none is a root cause.
    pub because: Vec<Finding>,
    /// How many more it waits for.
    pub not_followed: usize,
    /// What to do, if one command does it.
    pub remedy: Option<Remedy>,
}

impl Finding {
    fn new(
        kind: &str,
        Key { namespace, name }: Key,
        reason: impl ToString,
        message: impl Into<String>,
    ) -> Self {
        Self {
            kind: kind.to_owned(),
            namespace,
            name,
            reason: reason.to_string(),
            message: message.into(),
            ..Self::default()
        }
    }

    fn of_residue(item: &Residue) -> Self {
        let mut finding = Self::without_remedy(item);
        finding.message = format!("{} {}", finding.message, item.remedy);
        finding
    }

    /// A residue entry without its remedy. A running drain's remedies are for after its end: until then, deleting a
    /// node or a volume by hand would take it from under the controllers that an earlier drain waits for.
    fn without_remedy(item: &Residue) -> Self {
        let holders = (!item.held_by.is_empty() && item.step.is_none())
            .then(|| format!(" It is held by {}.", item.held_by.join(", ")));
        let message = format!("{}.{}", item.reason, holders.unwrap_or_default());
        Self::new(&item.kind, Key::new(&item.namespace, &item.name), format!("{:?}", item.state), message)
    }

    fn of_collateral(entry: &Collateral) -> Self {
        let (kind, key) = match &entry.objects[..] {
            _ if entry.cause == CollateralCause::Unreadable => ("Objects", Key::global("unknown")),
            [only] if entry.count == 1 => (&*entry.kind, Key::new(&only.namespace, &only.name)),
            _ => (&*entry.kind, Key::global(residue::WILDCARD)),
        };
        let message = format!("The removal would destroy {}", collateral::describe(entry));
        Self::new(kind, key, "Collateral", message)
    }

    /// Adds the first `MAX_CAUSES` of these causes, and counts the rest.
    fn add_causes(&mut self, mut causes: impl Iterator<Item = Self>) {
        self.because.extend(causes.by_ref().take(MAX_CAUSES));
        self.not_followed += causes.count();
    }

    fn of(object: &Object) -> Self {
        let State { reason, message, .. } = State::of(object);
        Self::new(object.kind().name(), object.key(), reason, message)
    }
}

struct Tracer<'c, 'a> {
    cx: &'c Context<'a>,
    controller: Controller,
    unread: Unread,
    /// The objects that have been followed, so that none is shown twice and a cycle ends.
    seen: Vec<Named>,
    is_unanswered: bool,
}

/// Explains the state of a cluster, Plugin, preset, Machine or namespace.
pub fn explain(cx: &Context, named: &Named) -> Decision<Explanation> {
    let mut unread = Unread::default();
    let controller = Controller::read(cx, &mut unread)?;
    let namespace = if named.kind == Kind::Namespace { &named.key.name } else { &named.key.namespace };
    let state = controller.state_in(cx, namespace)?;
    let mut tracer = Tracer { cx, controller, unread, seen: Vec::new(), is_unanswered: false };
    let mut finding = match named.kind {
        Kind::Machine => tracer.machine(find(cx, named)?)?,
        Kind::Namespace => tracer.namespace(named)?,
        _ => tracer.follow(find(cx, named)?)?,
    };
    if let Some(cluster) = cx.observed.listed_object(named.kind, &named.key).and_then(Object::as_cluster) {
        tracer.add_held_machines(cluster, &mut finding)?;
    }
    let seems_stopped = state == ControllerState::Unknown && tracer.is_unanswered;
    let controller = if seems_stopped { ControllerState::Stopped } else { state };
    let helm_release = match named.kind {
        Kind::Plugin => catch(cx.observed.object(Kind::HelmRelease, &named.key))?.ok().flatten(),
        _ => None,
    };
    let way_back =
        cx.observed.listed_object(named.kind, &named.key).and_then(|it| remedy::way_back(it, helm_release));
    Ok(Explanation { controller, finding, way_back, unread: tracer.unread })
}

impl<'a> Tracer<'_, 'a> {
    fn follow(&mut self, object: &'a Object) -> Decision<Finding> {
        self.seen.push(Named::of(object));
        let (mut finding, state) = (Finding::of(object), State::of(object));
        if object.is_terminating() && !object.has_finalizer(keys::FINALIZER) {
            return Ok(remedy::held_by_others(&object.kind().resource(), object));
        }
        // A teardown writes no status on a Plugin that goes quickly, so only a long silence counts.
        self.is_unanswered |=
            state.is(UNOBSERVED) && object.deleted_at().is_some_and(|at| later(at, SILENCE) < self.cx.now);
        match object.kind() {
            Kind::Plugin => self.plugin(object, &state, &mut finding)?,
            Kind::Cluster => self.cluster(object, &state, &mut finding)?,
            _ if state.is(PresetReason::AwaitingApproval) => finding.remedy = Some(remedy::approve(object)),
            _ if state.is(PresetReason::RemovalHeld) => {
                let status = object.as_preset().and_then(|preset| preset.status.as_ref());
                finding.remedy =
                    status.and_then(|it| it.removal.digest.as_ref()).map(|_| remedy::approve(object));
            }
            _ => {
                self.controller.assume_namespace_of(object);
                let scope = preset::plugins_of(&self.controller.settings, &object.key());
                let plugins = self.cx.observed.list(Kind::Plugin, &scope);
                let plugins = self.unread.tolerate(plugins)?.unwrap_or_default();
                self.follow_worst(plugins, &mut finding)?;
            }
        }
        Ok(finding)
    }

    /// Follows the objects that are not Ready, worst first.
    fn follow_worst(&mut self, mut objects: Vec<&'a Object>, finding: &mut Finding) -> Decision<()> {
        objects.retain(|object| State::of(object).severity != Severity::Ready);
        objects.sort_by_cached_key(|object| State::of(object).severity);
        let mut batch = Batch::default();
        let mut followed = 0;
        for object in objects {
            if self.seen.contains(&Named::of(object)) {
                continue;
            }
            followed += 1;
            match followed <= MAX_CAUSES {
                true => finding.because.extend(batch.add(self.follow(object))),
                false => finding.not_followed += 1,
            }
        }
        batch.flush()?;
        batch.failure.map_or(Ok(()), crate::error::fail)
    }

    fn cluster(&mut self, object: &'a Object, state: &State, finding: &mut Finding) -> Decision<()> {
        let Some(cluster) = object.as_cluster() else { return Ok(()) };
        let status = cluster.status.clone().unwrap_or_default();
        if state.is(ClusterReason::Suspended) {
            finding.remedy = Some(remedy::resume(object));
        } else if status.teardown.as_ref().is_some_and(|clock| clock.held) {
            let left = self.report_of(cluster)?;
            let held = left.iter().flat_map(|status| &status.residue).filter(|item| item.step.is_some());
            finding.add_causes(held.map(Finding::of_residue));
            let is_forced =
                status.cluster_ref.is_some_and(|seen| seen.cause == Some(Cause::ClusterRefDestroyed));
            finding.remedy = Some(remedy::detach(self.cx, object, is_forced)?);
        } else if (object.is_terminating() && !state.is(ClusterReason::ClusterRefPaused))
            || state.severity == Severity::Ready
        {
            let report = if cluster.spec.drain.is_empty() { None } else { self.report_of(cluster)? };
            let records = report.map_or(&[][..], |status| &status.drains);
            // A later drain waits for the earlier ones, so those come first.
            let in_order = Drain::ALL.iter().filter_map(|drain| records.iter().find(|it| it.drain == *drain));
            finding
                .add_causes(in_order.flat_map(|it| it.targets.iter().flatten()).map(Finding::without_remedy));
            let plugins =
                self.unread.tolerate(self.cx.observed.list(Kind::Plugin, &Scope::Cluster(object.key())))?;
            self.follow_worst(plugins.unwrap_or_default(), finding)?;
        }
        Ok(())
    }

    /// The status of the report of the cluster's teardown, if there is one and it can be read.
    fn report_of(&mut self, cluster: &WorkloadCluster) -> Decision<Option<&'a TeardownReportStatus>> {
        let name = cluster.status.as_ref().and_then(|status| status.report.as_ref());
        let report = name.map(|name| self.cx.observed.get::<TeardownReport>(&Key::global(name))).transpose();
        Ok(self.unread.tolerate(report)?.flatten().flatten().and_then(|report| report.status.as_ref()))
    }
}
