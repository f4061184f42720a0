//! The teardown of a deleted cluster. It suspends the HelmReleases, drains (`workload_steps` and `drain`), removes the
//! Plugins (`plugins`), runs the policy steps, gives the verdict, and removes the finalizer.
//!
//! Each phase adds its requests to one batch, and its progress to the report (`report_writer`). The report is stored
//! before the batch is sent. No failed request keeps a teardown from reaching its deadline.

mod contact;
pub(crate) mod drain;
pub(crate) mod plugins;
pub(crate) mod progress;
pub(crate) mod report_writer;
mod workload_steps;

use unmoor_api::{Cause, Drain, Location, Mode, Residue, Verdict};
use unmoor_engine::Operation;

use self::report_writer::ReportWriter;
use crate::drain::receipt;
use crate::fleet::cluster_deletion::drains_are_over;
use crate::fleet::{ClusterDeletion, ClusterPlugins, require_certainty};
use crate::objects::without_finalizer;
use crate::origin::{self, dismissal};
use crate::policy::plan;
use crate::policy::run::{HoldMode, Run, RunState};
use crate::prelude::*;
use crate::{report, residue};

/// Once the uninstalls are abandoned, the steps wait this long for the last HelmReleases to go.
const HELM_RELEASE_GRACE: SignedDuration = SignedDuration::from_secs(8);

pub(super) fn reconcile(cx: &Context, cluster: &WorkloadCluster) -> Decision<Requeue> {
    if let Some(time) = plugins::end_of_wait_for_flux(cx, cluster)? {
        return Ok(Requeue::until(time));
    }
    cx.observed.require_live()?;
    let deletion = ClusterDeletion::read(cx, cluster)?;
    let mut work = Batch::default();
    let (cluster_plugins, writer) =
        (work.add(ClusterPlugins::read(cx, &cluster.key())), ReportWriter::open(cx, cluster));
    work.flush()?;
    let (writer, held, requeue) = (writer?, deletion.was_held, Requeue::ON_CHANGE);
    let is_draining = deletion.mode == Mode::Destroy
        && deletion.give_up.is_some_and(|time| cx.now < time)
        && !drains_are_over(cluster, &writer.spec, &writer.status);
    Teardown { cx, deletion, writer, work, requeue, waiting: Vec::new(), held, is_draining }
        .run(cluster_plugins.as_ref())
}

struct Teardown<'a> {
    cx: &'a Context<'a>,
    deletion: ClusterDeletion<'a>,
    writer: ReportWriter<'a>,
    work: Batch,
    requeue: Requeue,
    /// The Plugins that hold the teardown up, in words.
    waiting: Vec<String>,
    /// Whether a `Hold` step holds it up.
    held: bool,
    /// Whether the drains have time left, and the stored report has yet to show their end. An end that only this
    /// reconcile has seen may never be stored, and the next one would then drain again.
    is_draining: bool,
}

impl<'a> Teardown<'a> {
    fn run(&mut self, cluster_plugins: Option<&ClusterPlugins<'a>>) -> Decision<Requeue> {
        let cx = self.cx;
        let are_suspended = match cluster_plugins {
            Some(cluster_plugins) => self.suspend_helm_releases(cluster_plugins)?,
            None => self.suspend_cached_helm_releases()?,
        };
        if !self.writer.is_closed() {
            self.block_move()?;
            if self.deletion.is_queued {
                let written = catch(self.write_status())?;
                return Ok(self.after_failure(written));
            }
            self.advance(cluster_plugins, are_suspended)?;
        }
        match catch(self.writer.save(cx))? {
            Ok(()) if self.writer.is_closed() => return self.finish(self.writer.summary()),
            Ok(()) => {}
            Err(_) if self.writer.is_closed() && self.is_out_of_time() => {
                return self.finish((
                    Verdict::Unknown,
                    "The teardown ended at its deadline, and no report could be written".into(),
                ));
            }
            Err(cause) => {
                self.work.failure = Some(cause);
                // Nothing could show afterwards that a step removed a finalizer, so that write waits until the report
                // has it.
                if self.held || !self.is_out_of_time() {
                    self.work
                        .withhold(|write| write.operation() == Operation::Edit(Edit::RemoveForeignFinalizer));
                }
            }
        }
        let written = catch(self.write_status())?;
        self.work.flush()?;

        if !self.deletion.paused {
            let ClusterDeletion { give_up, deadline, .. } = self.deletion;
            [give_up, self.deletion.management_give_up(), Some(deadline)]
                .into_iter()
                .flatten()
                .for_each(|time| self.requeue_at(time));
        }
        Ok(self.requeue.clone().or(self.after_failure(written)))
    }

    /// Blocks `clusterctl move`, which would copy the cluster and its Plugins without their deletion, and install them
    /// again.
    fn block_move(&self) -> Decision<()> {
        let ClusterDeletion { cluster, cause, .. } = self.deletion;
        if cause == Cause::Moved || cluster.annotation(keys::BLOCK_MOVE).is_some() {
            return Ok(());
        }
        let write = Write::set(
            cluster,
            Edit::BlockMove,
            [annotations(cluster, &[(keys::BLOCK_MOVE, Some("unmoor"))])],
        );
        catch(self.cx.apply::<()>(write)).map(drop)
    }

    fn advance(&mut self, cluster_plugins: Option<&ClusterPlugins<'a>>, are_suspended: bool) -> Decision<()> {
        let ClusterDeletion { cluster, mode, paused, .. } = self.deletion;
        let destroys = mode == Mode::Destroy && !paused;
        self.writer.describe(&self.deletion);
        if destroys && self.writer.is_readable() {
            let planned = self.writer.plan(self.cx, cluster);
            self.work.add(planned);
            self.work.flush()?;
        }
        let is_drained = self.drain(destroys, are_suspended);
        if is_drained && !self.is_draining {
            if !paused {
                self.delete_plugins(cluster_plugins)?;
            }
            // An outcome that cannot be recorded would be lost with its Plugin, so Plugins wait for the report.
            if let Some(cluster_plugins) = cluster_plugins.filter(|_| self.writer.is_readable()) {
                self.remove_plugins(cluster_plugins);
            }
            let is_empty = cluster_plugins.is_some_and(|cluster_plugins| {
                cluster_plugins.plugins.0.is_empty() && cluster_plugins.releases.is_empty()
            });
            let is_settled = !self.writer.has_unsaved_outcome() || self.cannot_save();
            if !paused
                && !self.work.has_requests()
                && is_settled
                && (!destroys || self.run_steps(is_empty)?)
            {
                return self.close_if_over(is_empty);
            }
        }
        self.record_progress();
        Ok(())
    }

    /// Whether the steps are over.
    fn run_steps(&mut self, plugins_are_gone: bool) -> Decision<bool> {
        let ClusterDeletion { cluster, deadline, .. } = self.deletion;
        let latest_start = self
            .deletion
            .management_give_up()
            .map_or(deadline, |give_up| later(give_up, HELM_RELEASE_GRACE).min(deadline));
        if !plugins_are_gone && self.writer.status.steps.is_empty() && self.cx.now < latest_start {
            self.requeue_at(latest_start);
            return Ok(false);
        }
        let is_certain = self.work.add(require_certainty(self.cx, cluster)).is_some();
        if !is_certain || self.writer.plan_digest.is_none() {
            self.requeue_at(self.steps_deadline());
            return Ok(self.is_out_of_time() && self.steps_deadline() <= self.cx.now && !self.held);
        }
        let hold_mode = self.hold_mode();
        let ReportWriter { spec, status, .. } = &mut self.writer;
        let run = Run::of(spec);
        if self.deletion.has_successor() {
            run.cancel(
                self.cx,
                &mut status.steps,
                &format!("{} has a successor, so the step was called off", origin::title(cluster)),
            );
            self.held = false;
            return Ok(true);
        }
        let state = self.work.add(run.advance(self.cx, &mut status.steps, deadline, hold_mode));
        self.work.flush_reads()?;
        self.held = state.as_ref().map_or(self.held, |state| matches!(state, RunState::Held(_)));
        let (requeue, left) = match state {
            None => return Ok(false),
            Some(RunState::Done) => return Ok(true),
            Some(RunState::Waiting(requeue)) => (requeue, Vec::new()),
            Some(RunState::Held(requeue)) => {
                (requeue, run.leftovers(self.cx, status.steps.len(), &status.steps, None)?)
            }
        };
        report::replace_step_residue(status, left);
        self.requeue = self.requeue.clone().or(requeue);
        Ok(false)
    }

    fn hold_mode(&self) -> HoldMode {
        match self.deletion.namespace_is_terminating {
            true => HoldMode::Stop,
            false => HoldMode::Retry(self.deletion.cluster.spec.teardown_timeout.get() / 2),
        }
    }

    /// The teardown's deadline, or the later one that the steps get once a `Hold` step has succeeded.
    fn steps_deadline(&self) -> Timestamp {
        let ClusterDeletion { deadline, steps_deadline, .. } = self.deletion;
        let known = steps_deadline.map_or(deadline, |stored| stored.max(deadline));
        self.writer
            .status
            .steps
            .iter()
            .fold(known, |deadline, record| self.hold_mode().extend(deadline, record))
    }

    /// Gives the verdict, from what live reads show now.
    fn close_if_over(&mut self, is_empty: bool) -> Decision<()> {
        if !is_empty && !self.is_out_of_time() {
            self.record_progress();
            return Ok(());
        }
        let (cx, cluster) = (self.cx, self.deletion.cluster.key());
        let mut left: Vec<Residue> =
            residue::management::reread(cx, &cluster, residue::management::everything(&cluster))?;
        if self.writer.plan_digest.is_some() {
            let deadline = self.steps_deadline();
            let ReportWriter { spec, status, .. } = &mut self.writer;
            let leftovers = report::step_residue(cx, spec, status, false)?;
            if let Some(requeue) = Run::of(spec).retry_failed_reads(cx, &mut status.steps, deadline)? {
                self.requeue = self.requeue.clone().or(requeue);
                self.record_progress();
                return Ok(());
            }
            report::replace_step_residue(status, leftovers);
        } else if self.deletion.mode == Mode::Destroy {
            let reason = format!(
                "They did not run: {}",
                self.work.failure.as_ref().map_or("they could not be read", |failure| &failure.message)
            );
            left.push(residue::unlisted_in(Location::Management, "the teardown policies", &reason));
        }
        if let Some(dismissed) = &mut self.writer.spec.dismissed {
            // If this write fails, the report stands in for the annotation, and the report's reconcile tries again.
            _ = catch(dismissal::annotate(cx, &cluster.namespace, dismissed))?;
        }
        if let Some(because) = self.why_it_was_not_destroyed() {
            left.extend(self.steps_not_run(&because)?);
            let (cluster, status) = (self.deletion.cluster, &mut self.writer.status);
            let last_seen = cluster.status.as_ref().map_or(&[][..], |status| &status.last_seen);
            let is_undone = |it: &&Drain| status.drains.iter().all(|done| done.drain != **it);
            let undone: Vec<_> = cluster.spec.drain.iter().filter(is_undone).collect();
            undone.into_iter().for_each(|&drain| receipt::add_unseen(status, drain, last_seen, &because));
        }
        self.writer.close(cx, left);
        Ok(())
    }

    /// Explains a Detach whose origin was destroyed, or may have been destroyed unseen, so that drains and steps were
    /// due.
    fn why_it_was_not_destroyed(&self) -> Option<String> {
        match (self.deletion.cause, self.deletion.origin_state.record.cause) {
            (Cause::ClusterRefAbsent, _) | (Cause::Orphaned, Some(Cause::ClusterRefAbsent)) => Some(format!(
                "{} is absent and was not seen being destroyed",
                origin::title(self.deletion.cluster)
            )),
            (Cause::Orphaned, Some(Cause::ClusterRefDestroyed)) => Some(
                "the WorkloadCluster was deleted with --cascade=orphan while it was being destroyed"
                    .to_owned(),
            ),
            _ => None,
        }
    }

    fn steps_not_run(&self, because: &str) -> Decision<Vec<Residue>> {
        let (cluster, reason) = (self.deletion.cluster, format!("Its steps did not run, because {because}"));
        let policies = catch(plan::policies_for(self.cx, cluster))?;
        let names = policies.map_or(vec!["the teardown policies".to_owned()], |policies| {
            policies.iter().map(|policy| format!("policy {}", policy.name())).collect()
        });
        Ok(names.iter().map(|name| residue::unlisted_in(Location::Management, name, &reason)).collect())
    }

    fn cannot_save(&self) -> bool {
        matches!(catch(self.writer.save(self.cx)), Ok(Err(_))) && self.is_out_of_time()
    }

    fn after_failure(&self, written: Result<(), RequestError>) -> Requeue {
        self.work.failure.clone().or(written.err()).map_or(Requeue::ON_CHANGE, Requeue::after_failure)
    }

    fn is_out_of_time(&self) -> bool {
        self.deletion.give_up.is_some() && self.deletion.deadline <= self.cx.now
    }

    fn requeue_at(&mut self, time: Timestamp) {
        self.requeue = self.requeue.clone().or(self.cx.requeue_at(time));
    }

    fn finish(&self, (verdict, message): (Verdict, String)) -> Decision<Requeue> {
        let event = Event::new(verdict != Verdict::Clean, verdict, &message);
        let cluster = self.deletion.cluster;
        let edits =
            [without_finalizer(cluster, keys::FINALIZER), annotations(cluster, &[(keys::BLOCK_MOVE, None)])];
        self.cx.apply(
            Write::set(cluster, Edit::RemoveFinalizer, edits)
                .with_event_before_write(self.if_publishable(event)),
        )
    }

    /// Nothing can be created in a terminating namespace, not even an Event.
    fn if_publishable(&self, event: Event) -> Option<Event> {
        (!self.deletion.namespace_is_terminating).then_some(event)
    }
}
