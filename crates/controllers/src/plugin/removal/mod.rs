//! Takes a deleted Plugin from its deletionTimestamp to the removal of its finalizer.
//!
//! [`standalone`] drives the removal, or `cluster::teardown` if the cluster is deleted too. On each reconcile they call
//! [`Removal::advance`], which finds its place in this list from the Plugin's status and from live reads:
//!
//! 1. [`intent`] decides whether the Helm release is uninstalled. If not, [`retain`] suspends the HelmRelease, and the
//!    removal skips to 5.
//! 2. [`uninstall`] waits for the Plugins that depend on this one, and confirms that the cluster is reachable and still
//!    the same. [`guard`] records the Helm release's objects, and holds the removal if it would destroy others.
//! 3. [`uninstall`] deletes the HelmRelease, and waits while Flux runs `helm uninstall`.
//! 4. [`verify`] checks the cluster until the objects are gone or the timeout ends. [`leftovers`] makes one such check,
//!    in which [`purge`] deletes what Helm leaves if the `deletionPolicy` is Purge.
//! 5. The caller stores the [`Ending`]: the outcome, with what is left. A suspended HelmRelease is deleted only after
//!    that, because it is the evidence for the outcome.
//! 6. Once a live read shows no HelmRelease and a TeardownReport has the ending, the caller removes the finalizer.
//!
//! [`wait`] writes the status meanwhile. [`unclaimed`] replaces 2 to 4 for a Plugin that has not claimed its Helm release.

mod guard;
mod intent;
mod leftovers;
mod purge;
mod retain;
pub(super) mod standalone;
mod unclaimed;
mod uninstall;
mod verify;
mod wait;

use std::sync::LazyLock;

use unmoor_api::condition::PendingReason;
use unmoor_api::{Ending, Outcome, PluginStatus, ReleaseObject, Residue, Target, UninstallStatus};

pub(crate) use self::intent::Intent;
use self::intent::RetainReason;
use self::wait::Wait;
use crate::fleet::identity::is_replaced;
use crate::fleet::phase::pause_message;
use crate::fleet::{DependencyGraph, owns_release};
use crate::flux::helm_release::{self, SuspendedFor};
use crate::flux::placement::ReleaseId;
use crate::history::DeletionHistory;
use crate::prelude::*;
use crate::scheme::remove_finalizer;
use crate::{contents, messages, residue};

/// The limit of `status.uninstall.remaining`.
const MAX_REMAINING: usize = 10;

/// How far a removal has come.
pub(crate) enum RemovalProgress {
    Waiting(Wait),
    /// The outcome is known. Nothing more happens until the caller has stored it.
    Decided(Box<Ending>),
    /// The ending is stored, and a live read shows no HelmRelease. The finalizer may go.
    Finished,
}

impl From<Wait> for RemovalProgress {
    fn from(wait: Wait) -> Self {
        Self::Waiting(wait)
    }
}

/// One reconcile's work on a deleted Plugin. The other files of this folder add its methods.
pub(crate) struct Removal<'a, 'r> {
    cx: &'r Context<'a>,
    plugin: &'a Plugin,
    /// The ending, if one is stored already.
    pub ending: Option<Ending>,
    /// The next `status.uninstall`. It is `None` unless an uninstall has been wanted.
    uninstall: Option<UninstallStatus>,
    /// Whether the Plugin's cluster is in a teardown with the mode Destroy.
    pub is_in_destroy: bool,
}

impl<'a, 'r> Removal<'a, 'r> {
    pub fn new(cx: &'r Context<'a>, plugin: &'a Plugin) -> Self {
        let PluginStatus { ending, uninstall, .. } = plugin.status.clone().unwrap_or_default();
        Self { cx, plugin, ending, uninstall, is_in_destroy: false }
    }

    /// Takes the removal as far as it can go. An uninstall waits for all Plugins that depend on this one, and a
    /// retained Plugin at most for those that `is_uninstalled` picks.
    pub fn advance(
        &mut self,
        release: Option<&HelmRelease>,
        intent: Intent,
        is_uninstalled: impl Fn(&Plugin) -> bool,
    ) -> Decision<RemovalProgress> {
        // The cache can show that Flux is still uninstalling, and nothing else.
        let is_under_way = self.ending.is_none() && release.is_some_and(Meta::is_terminating);
        if !(is_under_way && matches!(intent, Intent::Uninstall(_))) {
            self.cx.observed.require_live()?;
        }
        // An uninstall may need a skipped addon. And once a retained Plugin is gone, nothing shows that its dependents must
        // go before its dependencies.
        let keeps_order = self.is_in_destroy || !self.plugin.spec.depends_on.is_empty();
        let goes_first = |dependent: Option<&Plugin>| keeps_order && dependent.is_some_and(&is_uninstalled);
        let mut progress = match (&self.ending, release, intent) {
            (Some(_), None, _) => RemovalProgress::Finished,
            (Some(_), Some(release), _) => self.delete_without_uninstall(release)?.into(),
            (None, _, Intent::Paused(cluster)) => self.pause(release, cluster)?.into(),
            (None, None, _) if !owns_release(self.plugin) => self.remove_unclaimed(intent)?,
            (None, _, Intent::Retain(why)) => match self.dependents(goes_first)? {
                Some(wait) => {
                    // Whoever deletes the HelmRelease during the wait must not uninstall it.
                    release
                        .map(|it| helm_release::suspend(self.cx, it, SuspendedFor::Leaving))
                        .transpose()?;
                    wait.into()
                }
                None => self.retain(release, why)?,
            },
            (None, _, Intent::HandOver(next_owner)) => self.hand_over(release, next_owner)?,
            (None, Some(_), Intent::Uninstall(target)) if is_replaced(self.plugin, target.cluster) => {
                self.retain(release, RetainReason::Replaced)?
            }
            (None, Some(release), Intent::Uninstall(target)) => self.run_uninstall(release, target)?.into(),
            (None, None, Intent::Uninstall(target)) => self.verify(target)?,
        };
        if let RemovalProgress::Decided(ending) = &mut progress {
            self.add_details(ending);
        }
        Ok(progress)
    }

    /// Adds the details that every ending has, whatever its outcome.
    fn add_details(&self, Ending { details, .. }: &mut Ending) {
        let UninstallStatus { chart, chart_version, approved, .. } = self.recorded().clone();
        details.release = Some(self.release_id().to_string());
        details.chart = chart.or_else(|| Some(self.plugin.chart()?.name.clone()));
        details.chart_version = chart_version.or_else(|| self.plugin.status.as_ref()?.chart_version.clone());
        details.approved = approved;
    }

    /// Ends a removal that is [`RemovalProgress::Finished`]. With `with_event`, an Event gives the outcome first.
    pub fn remove_finalizer<T>(&self, with_event: bool) -> Decision<T> {
        let ending = self.ending.as_ref().filter(|_| with_event);
        let event =
            ending.map(|ending| Event::new(!ending.outcome.is_clean(), ending.outcome, &ending.message));
        self.cx.apply(remove_finalizer(self.plugin, keys::FINALIZER).with_event_before_write(event))
    }

    fn pause(&self, release: Option<&HelmRelease>, cluster: &WorkloadCluster) -> Decision<Wait> {
        // Suspending a terminating HelmRelease would make Flux skip its uninstall.
        if let Some(release) = release.filter(|release| !release.is_terminating()) {
            helm_release::suspend(self.cx, release, SuspendedFor::ClusterPaused)?;
        }
        Ok(Wait::pending(PendingReason::ClusterPaused, pause_message(cluster)))
    }

    /// Waits for the dependent Plugins that `counts` picks. It is given `None` for one that does not decode.
    fn dependents(&self, counts: impl Fn(Option<&Plugin>) -> bool) -> Decision<Option<Wait>> {
        let mut dependents = DependencyGraph::of(self.cx, self.plugin)?.dependents(self.plugin);
        dependents.retain(|dependent| counts(dependent.as_plugin()));
        let names =
            text::some_of(DependencyGraph::nearest(self.plugin, &dependents).into_iter().map(Meta::name));
        let message = format!("Waiting until the Plugins that depend on this one are gone: {names}");
        Ok((!dependents.is_empty()).then(|| Wait::pending(PendingReason::WaitingForDependents, message)))
    }

    /// Whether the Helm release's cluster outlives the removal. If not, whatever is on it is lost anyway.
    fn cluster_survives(&self) -> bool {
        !self.is_in_destroy || self.plugin.spec.target == Target::Management
    }

    /// The objects whose roles are known: from Helm's record once that is read, and until then from `status.objects`.
    fn known_objects(&self) -> &[ReleaseObject] {
        let uninstall = self.recorded();
        let is_read = uninstall.revision.is_some() || !uninstall.objects.is_empty();
        self.plugin.status.as_ref().filter(|_| !is_read).map_or(&uninstall.objects, |status| &status.objects)
    }

    /// Every object that the Helm release may have.
    fn objects(&self) -> Vec<ReleaseObject> {
        let inventory = self.recorded().inventory.as_deref();
        let mut objects = contents::merge(self.known_objects(), inventory.unwrap_or_default());
        contents::add_target_namespace(&mut objects, self.plugin, self.made_namespace());
        objects
    }

    /// Whether the install created the target namespace. Helm does that just before it writes its first record.
    fn made_namespace(&self) -> Option<bool> {
        if self.recorded().never_attempted { Some(false) } else { self.recorded().made_namespace }
    }

    /// Records the first of the objects that the removal waits for, and returns their names for a message.
    fn record_remaining(&mut self, items: impl Iterator<Item = Residue>) -> String {
        let mut remaining: Vec<Residue> = items.collect();
        let names = text::some_of(remaining.iter().map(|item| match &item.held_by[..] {
            [] => residue::title(item),
            finalizers => format!("{} (held by {})", residue::title(item), finalizers.join(", ")),
        }));
        remaining.truncate(MAX_REMAINING);
        self.uninstall.get_or_insert_default().remaining = remaining;
        names
    }

    /// The next `status.uninstall`, for reading. It is empty if there is none.
    fn recorded(&self) -> &UninstallStatus {
        static EMPTY: LazyLock<UninstallStatus> = LazyLock::new(UninstallStatus::default);
        self.uninstall.as_ref().unwrap_or(&EMPTY)
    }

    fn stored_uninstall(&self) -> Option<&'a UninstallStatus> {
        self.plugin.status.as_ref()?.uninstall.as_ref()
    }

    /// Stores `status.uninstall` if it has changed, so that a restart during the next request loses nothing.
    fn save(&self, reason: PendingReason, message: &str) -> Decision<()> {
        if self.stored_uninstall() != self.uninstall.as_ref() {
            self.write_status(Wait::pending(reason, message), true, false)?;
        }
        Ok(())
    }

    fn release_id(&self) -> ReleaseId {
        ReleaseId::of(self.plugin)
    }

    fn has_had_release(&self) -> bool {
        self.plugin.status.as_ref().is_some_and(|status| status.chart_version.is_some())
    }

    /// What the watch showed of the HelmRelease as it was deleted.
    fn history(&self) -> Option<&'a DeletionHistory> {
        self.cx.history.deletions.get(self.plugin.name())
    }
}

fn ending(outcome: Outcome, message: &str, left: Vec<Residue>) -> Ending {
    let mut ending = Ending::new(outcome, text::tidy(message, messages::MESSAGE_LIMIT));
    residue::extend(&mut ending.residue, left);
    ending
}

fn decided(outcome: Outcome, message: &str, left: Vec<Residue>) -> RemovalProgress {
    RemovalProgress::Decided(Box::new(ending(outcome, message, left)))
}

fn with_failure(message: String, failure: Option<&str>) -> String {
    let Some(failure) = failure else { return message };
    messages::and_also(&message, &format!("The last failure: {failure}"))
}
