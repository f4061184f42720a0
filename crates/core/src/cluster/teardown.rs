//! A deleted cluster: hands off, empty the management side, record the verdict, let go.
//!
//! The teardown drives all of the cluster's Plugins itself, so one list serves them all and their
//! writes go out together. No failed request stops it from reaching its deadline.

use unmoor_api::condition::{ClusterReason, REACHABLE};
use unmoor_api::flux::HelmRelease;
use unmoor_api::{Mode, Plugin, Residue, Verdict, WorkloadCluster, keys};

use super::ledger::Ledger;
use super::standing::Departure;
use crate::conditions::{self, Conditions, Health};
use crate::flux::release::{self, Hold};
use crate::plugin::removal::{Intent, Progress, Removal};
use crate::roster::Roster;
use crate::world::facts::Scope;
use crate::world::object::{Kind, Meta};
use crate::world::step::{Batch, Context, Flow, Rest, catch};
use crate::world::write::{Notice, Write};
use crate::{residue, text};

pub(super) fn decide(cx: &Context, cluster: &WorkloadCluster) -> Flow<Rest> {
    cx.facts.require_live()?;
    let departure = Departure::read(cx, cluster)?;
    let mut teardown =
        Teardown { cx, departure, work: Batch::default(), rest: Rest::IDLE, waiting: Vec::new() };
    teardown.run()
}

struct Teardown<'a> {
    cx: &'a Context<'a>,
    departure: Departure<'a>,
    work: Batch,
    rest: Rest,
    /// What holds the teardown up, in words.
    waiting: Vec<String>,
}

impl<'a> Teardown<'a> {
    fn run(&mut self) -> Flow<Rest> {
        let (cx, cluster) = (self.cx, self.departure.cluster);
        let roster = self.work.add(Roster::read(cx, &cluster.key()));
        let ledger = self.work.add(Ledger::open(cx, cluster));
        self.work.flush()?;

        if let Some(roster) = &roster {
            self.take_hands_off(roster)?;
        }
        if !self.departure.paused {
            self.delete_plugins(roster.as_ref())?;
        }
        // An outcome that cannot be recorded would be lost with its Plugin, so Plugins wait for the report.
        let mut ledger = match (ledger, &roster) {
            (Some(mut ledger), Some(roster)) => {
                self.remove_all(roster, &mut ledger);
                Some(ledger)
            }
            (ledger, _) => ledger,
        };
        let left = self.left_at_the_end(ledger.as_ref())?;
        let saved = match &mut ledger {
            Some(ledger) => {
                if self.has_whole_picture() || ledger.name().is_none() {
                    ledger.set_progress(self.progress());
                }
                catch(ledger.save(cx, self.departure.mode, left.clone()))?
            }
            None => Err(self.work.stuck.clone().unwrap_or_default()),
        };
        match (&saved, left) {
            (Ok(()), Some(_)) => return self.finish(ledger.as_ref().map(Ledger::summary)),
            (Err(_), _) if self.is_out_of_time() => {
                self.work.flush()?;
                return self.finish(None);
            }
            (Err(cause), _) => self.work.stuck = Some(cause.clone()),
            (Ok(()), None) => {}
        }
        let shown = catch(self.show(ledger.as_ref().and_then(Ledger::name)))?;
        self.work.flush()?;

        let deadlines = [self.departure.give_up, Some(self.departure.deadline)].into_iter().flatten();
        let rest = deadlines
            .filter(|_| !self.departure.paused)
            .fold(self.rest.clone(), |r, at| r.or(cx.wake_at(at)));
        Ok(rest.or(self.work.stuck.clone().or(shown.err()).map_or(Rest::IDLE, Rest::stuck)))
    }

    /// Suspends every HelmRelease that is not going to be uninstalled.
    fn take_hands_off(&mut self, roster: &Roster) -> Flow<()> {
        for release in roster.readable_releases() {
            let opted_in = roster.plugin_of(release).is_some_and(|plugin| self.wants_uninstall(plugin));
            if !opted_in {
                self.work.add(release::suspend(self.cx, release, Hold::Leaving));
            } else if self.departure.paused && !release.is_terminating() {
                self.work.add(release::suspend(self.cx, release, Hold::ClusterPaused));
            }
        }
        self.work.flush()
    }

    fn wants_uninstall(&self, plugin: &Plugin) -> bool {
        matches!(Intent::in_teardown(self.cx, &self.departure, plugin), Intent::Uninstall(_))
    }

    fn delete_plugins(&mut self, roster: Option<&Roster>) -> Flow<()> {
        let (cx, scope) = (self.cx, Scope::Cluster(self.departure.cluster.key()));
        for object in self.work.add(cx.facts.list(Kind::Plugin, &scope)).unwrap_or_default() {
            let has_release =
                |plugin: &&Plugin| roster.is_some_and(|r| matches!(r.release_of(plugin), Ok(Some(_))));
            let write = match object.as_plugin().filter(has_release) {
                _ if object.is_terminating() => continue,
                Some(restored) if !restored.is_held_by(keys::FINALIZER) => {
                    Write::add_finalizer(restored, keys::FINALIZER)
                }
                _ => Write::delete(Kind::Plugin, object),
            };
            self.work.add::<()>(cx.apply(write));
        }
        self.work.flush()
    }

    fn remove_all(&mut self, roster: &Roster<'a>, ledger: &mut Ledger) {
        for plugin in
            roster.readable_plugins().filter(|p| p.is_terminating() && p.is_held_by(keys::FINALIZER))
        {
            let flow = self.remove(roster, ledger, plugin);
            self.work.add(flow);
        }
        for stray in roster.readable_releases().filter(|release| roster.plugin_of(release).is_none()) {
            let flow = self.remove_stray(ledger, stray);
            self.work.add(flow);
        }
    }

    fn remove(&mut self, roster: &Roster<'a>, ledger: &mut Ledger, plugin: &'a Plugin) -> Flow<()> {
        let intent = match Intent::in_teardown(self.cx, &self.departure, plugin) {
            _ if self.departure.paused => Intent::Wait,
            intent => intent,
        };
        let mut removal = Removal::new(self.cx, roster, plugin);
        match &removal.ending {
            Some(ending) if ledger.record(self.cx, plugin, ending) => return Ok(()),
            Some(_) => {}
            None => removal.ending = ledger.ending_of(plugin),
        }
        // A skipped addon may be what an opted-in one needs for its uninstall.
        let goes_first =
            |dependent: &Plugin| self.departure.mode == Mode::Destroy && self.wants_uninstall(dependent);
        let wait = match catch(removal.advance(intent, goes_first))? {
            Ok(Progress::Settled(ending)) if ledger.record(self.cx, plugin, &ending) => return Ok(()),
            Ok(Progress::Settled(ending)) => return removal.settle(ending, false),
            Ok(Progress::Gone) => return self.cx.apply(Write::remove_finalizer(plugin, keys::FINALIZER)),
            Ok(Progress::Waiting(wait)) => wait,
            Err(cause) => removal.stuck(cause),
        };
        self.waiting.push(format!("{} ({})", plugin.name(), wait.reason));
        let rest = removal.show(wait, self.is_out_of_time(), !self.departure.namespace_is_terminating)?;
        self.rest = self.rest.clone().or(rest);
        Ok(())
    }

    /// A HelmRelease of ours that has no Plugin is never uninstalled: nothing says that it should be.
    fn remove_stray(&mut self, ledger: &mut Ledger, stray: &HelmRelease) -> Flow<()> {
        if self.departure.paused || ledger.record_stray(self.cx, self.departure.mode, stray) {
            return Ok(());
        }
        self.waiting.push(format!("HelmRelease {}", stray.name()));
        self.rest = self.rest.clone().or(release::let_go(self.cx, stray)?);
        Ok(())
    }

    /// While Plugins have requests to make, the list of those that wait is incomplete.
    fn has_whole_picture(&self) -> bool {
        !self.work.has_requests()
    }

    fn is_out_of_time(&self) -> bool {
        self.departure.give_up.is_some() && self.departure.deadline <= self.cx.now
    }

    /// What stays on the management side, if the teardown ends now.
    fn left_at_the_end(&self, ledger: Option<&Ledger>) -> Flow<Option<Vec<Residue>>> {
        if self.departure.paused || !self.has_whole_picture() || ledger.is_some_and(Ledger::has_news) {
            return Ok(None);
        }
        let cluster = self.departure.cluster.key();
        let left = residue::reread_management(self.cx, &cluster, residue::whole_management_side(&cluster))?;
        Ok((left.is_empty() || self.is_out_of_time()).then_some(left))
    }

    fn progress(&self) -> (Verdict, String) {
        let Departure { mode, paused, deadline, give_up, .. } = self.departure;
        if paused {
            return (
                Verdict::Blocked,
                "The teardown waits because spec.suspend is set; clear that to go on".into(),
            );
        }
        if give_up.is_some() || self.cx.now < deadline {
            return (Verdict::Running, format!("The teardown ({mode}) is under way"));
        }
        let cause = match (&self.work.stuck, self.waiting.is_empty()) {
            (Some(cause), _) => cause.clone(),
            (None, true) => "the cluster's Plugins".to_owned(),
            (None, false) => text::some_of(&self.waiting),
        };
        let message = format!(
            "Offboard is past its deadline, waiting for {cause}. Mend what those Plugins report, or set \
             spec.deletionPolicy to Detach to leave their releases behind"
        );
        (Verdict::Blocked, message)
    }

    /// Returns once the cluster's status holds the clock, and says what is happening.
    fn show(&self, report: Option<&str>) -> Flow<()> {
        let cluster = self.departure.cluster;
        let (health, reason, message) = match (self.progress(), &self.work.stuck) {
            ((_, message), _) if self.departure.paused => (Health::Paused, ClusterReason::Suspended, message),
            ((Verdict::Blocked, message), _) => (Health::Stalled, ClusterReason::Blocked, message),
            (_, Some(cause)) => (Health::Reconciling, ClusterReason::RequestFailed, cause.clone()),
            ((_, message), None) => (Health::Reconciling, ClusterReason::TearingDown, message),
        };
        let old = cluster.status.clone().unwrap_or_default();
        let mut status = old.clone();
        status.observed_generation = cluster.generation();
        status.teardown = self.departure.clock();
        status.report = report.map(str::to_owned).or(status.report);
        if status.teardown == old.teardown && status.report == old.report && !self.has_whole_picture() {
            return Ok(());
        }
        status.conditions = Conditions::after(&old.conditions, cluster.generation(), self.cx.now)
            .health(health, &reason, &message)
            .keep(REACHABLE)
            .done();
        if status == old {
            return Ok(());
        }
        let notice = Notice::new(health == Health::Stalled, reason, &message);
        let is_news = conditions::is_news(&old.conditions, &reason);
        self.cx.apply(Write::status(cluster, &status).announcing(self.announce(notice).filter(|_| is_news)))
    }

    fn finish(&self, summary: Option<(Verdict, String)>) -> Flow<Rest> {
        let unrecorded = || {
            (Verdict::Unknown, "The teardown ended at its deadline, and no report could be written".into())
        };
        let (verdict, message) = summary.unwrap_or_else(unrecorded);
        let notice = Notice::new(verdict != Verdict::Clean, verdict, &message);
        self.cx.apply(
            Write::remove_finalizer(self.departure.cluster, keys::FINALIZER)
                .announcing(self.announce(notice)),
        )
    }

    /// Nothing can be created in a terminating namespace, not even an Event.
    fn announce(&self, notice: Notice) -> Option<Notice> {
        (!self.departure.namespace_is_terminating).then_some(notice)
    }
}
