//! Removing one Plugin, alone or as part of its cluster's teardown.
//!
//! The ending is settled and stored before the evidence for it goes: for a Release before the
//! HelmRelease is deleted, and for an Uninstall before the finalizer is dropped.

pub(super) mod alone;
mod intent;
mod leave;
mod uninstall;
mod verify;
mod wait;

use unmoor_api::condition::PendingReason;
use unmoor_api::flux::HelmRelease;
use unmoor_api::{Ending, Outcome, Plugin, PluginStatus, Residue, UninstallStatus, WorkloadCluster, keys};

pub(crate) use self::intent::Intent;
use self::wait::Wait;
use crate::cluster::standing::pause_message;
use crate::flux::glimpse::Glimpse;
use crate::flux::release::{self, SuspendedFor};
use crate::flux::render::ReleaseId;
use crate::siblings::{Siblings, answers_for_release};
use crate::world::object::Meta;
use crate::world::step::{Context, Flow};
use crate::world::write::{Notice, Write};
use crate::{residue, text};

/// How far a removal has come.
pub(crate) enum Progress {
    Waiting(Wait),
    /// This is how it ends. Nothing more happens until that is stored.
    Settled(Ending),
    /// The ending is stored, and a live read shows no HelmRelease. The finalizer may go.
    Gone,
}

pub(crate) struct Removal<'a, 'r> {
    cx: &'r Context<'a>,
    plugin: &'a Plugin,
    /// The ending, if one is stored already.
    pub ending: Option<Ending>,
    /// The uninstall's record, as it is to be stored.
    record: Option<UninstallStatus>,
}

impl<'a, 'r> Removal<'a, 'r> {
    pub fn new(cx: &'r Context<'a>, plugin: &'a Plugin) -> Self {
        let PluginStatus { ending, uninstall, .. } = plugin.status.clone().unwrap_or_default();
        Self { cx, plugin, ending, record: uninstall }
    }

    /// `goes_first` picks the dependents that even a Plugin that is not uninstalled waits for.
    pub fn advance(
        &mut self,
        release: Option<&HelmRelease>,
        intent: Intent,
        goes_first: impl Fn(&Plugin) -> bool,
    ) -> Flow<Progress> {
        self.cx.facts.require_live()?;
        match (&self.ending, release, intent) {
            (Some(_), None, _) => Ok(Progress::Gone),
            (Some(_), Some(release), _) => self.let_go(release),
            (None, _, Intent::Wait(cluster)) => self.pause(release, cluster),
            (None, None, _) if !answers_for_release(self.plugin) => {
                Ok(settled(Outcome::NeverInstalled, "The Plugin never had a HelmRelease", Vec::new()))
            }
            (None, _, Intent::Leave(why)) => {
                if let Some(wait) = self.dependents(|dependent| dependent.is_some_and(&goes_first))? {
                    return Ok(Progress::Waiting(wait));
                }
                self.leave(release, why)
            }
            (None, _, Intent::HandOver(heir)) => self.hand_over(release, heir),
            (None, Some(release), Intent::Uninstall(cluster)) => self.uninstall(release, cluster),
            (None, None, Intent::Uninstall(cluster)) => self.verify(cluster),
        }
    }

    /// Lets the Plugin go, once its removal has come to [`Progress::Gone`].
    pub fn finish<T>(&self, announce: bool) -> Flow<T> {
        let ending = self.ending.as_ref().filter(|_| announce);
        let notice =
            ending.map(|ending| Notice::new(!ending.outcome.is_clean(), ending.outcome, &ending.message));
        self.cx.apply(Write::remove_finalizer(self.plugin, keys::FINALIZER).with_farewell(notice))
    }

    fn pause(&self, release: Option<&HelmRelease>, cluster: &WorkloadCluster) -> Flow<Progress> {
        // Suspending a terminating HelmRelease would make Flux drop its uninstall.
        if let Some(release) = release.filter(|release| !release.is_terminating()) {
            release::suspend(self.cx, release, SuspendedFor::ClusterPaused)?;
        }
        Ok(Progress::Waiting(Wait::pending(PendingReason::ClusterPaused, pause_message(cluster))))
    }

    /// The wait for those dependents that `counts` picks. It is given `None` for one that does not decode.
    fn dependents(&self, counts: impl Fn(Option<&Plugin>) -> bool) -> Flow<Option<Wait>> {
        let mut dependents = Siblings::of(self.cx, self.plugin)?.dependents(self.plugin);
        dependents.retain(|dependent| counts(dependent.as_plugin()));
        let names = text::some_of(dependents.iter().map(|dependent| dependent.name()));
        let message = format!("Waiting until the Plugins that depend on this one are gone: {names}");
        Ok((!dependents.is_empty()).then(|| Wait::pending(PendingReason::WaitingForDependents, message)))
    }

    fn release_id(&self) -> ReleaseId {
        ReleaseId::of(self.plugin)
    }

    fn has_had_release(&self) -> bool {
        self.plugin.status.as_ref().is_some_and(|status| status.chart_version.is_some())
    }

    fn glimpse(&self) -> Option<&'a Glimpse> {
        self.cx.facts.memory.glimpses.get(self.plugin.name())
    }
}

fn settled(outcome: Outcome, message: &str, left: Vec<Residue>) -> Progress {
    let mut ending =
        Ending { outcome, message: text::tidy(message, text::MESSAGE_LIMIT), residue: Vec::new() };
    residue::extend(&mut ending.residue, left);
    Progress::Settled(ending)
}

fn with_failure(message: String, failure: Option<&str>) -> String {
    failure
        .map(|failure| text::and_also(&message, &format!("The last failure: {failure}")))
        .unwrap_or(message)
}
