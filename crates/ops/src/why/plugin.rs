//! What a Plugin waits for.

use unmoor_api::condition::{FailedReason, PendingReason, PluginReason, UNINSTALL_FAILED};
use unmoor_api::{Target, flux};
use unmoor_controllers::fleet::dependencies::{DependencyGraph, awaited};
use unmoor_controllers::fleet::plugin_status::cluster_key;
use unmoor_controllers::flux::helm_release;
use unmoor_controllers::prelude::*;
use unmoor_engine::Selection;

use super::{Finding, SILENCE, Tracer, remedy};
use crate::lease::{self, held_until};
use crate::named::Named;
use crate::state::{Severity, State, UNOBSERVED};

const HELM_RELEASE: &str = "HelmRelease";

impl<'a> Tracer<'_, 'a> {
    pub(crate) fn plugin(
        &mut self,
        object: &'a Object,
        state: &State,
        finding: &mut Finding,
    ) -> Decision<()> {
        let Some(plugin) = object.as_plugin() else { return Ok(()) };
        let (cx, key) = (self.cx, cluster_key(plugin));
        let graph = self.unread.tolerate(cx.observed.list(Kind::Plugin, &Scope::Cluster(key.clone())))?;
        let graph = DependencyGraph(graph.unwrap_or_default());
        let cluster = self.unread.tolerate(cx.observed.object(Kind::Cluster, &key))?.flatten();
        let cluster = cluster.filter(|cluster| State::of(cluster).severity != Severity::Ready);
        if !object.is_terminating() {
            let causes = match state.is(PluginReason::DependencyNotReady) {
                true => plugin.spec.depends_on.iter().flat_map(|wanted| graph.resolve(wanted)).collect(),
                false => cluster
                    .filter(|_| state.severity != Severity::Ready && plugin.spec.target == Target::Workload)
                    .into_iter()
                    .collect(),
            };
            finding.remedy =
                (plugin.spec.suspend && state.is(PluginReason::Suspended)).then(|| remedy::resume(object));
            return self.follow_worst(causes, finding);
        }
        if state.is(PendingReason::WaitingForDependents) {
            let (mut terminating, staying): (Vec<_>, Vec<_>) =
                graph.dependents(plugin).into_iter().partition(|it| it.is_terminating());
            terminating.extend(
                graph.0.iter().filter(|other| awaited(plugin).iter().any(|name| name == other.name())),
            );
            finding.remedy = remedy::free_from(cx, object, &staying)?;
            return self.follow_worst(terminating, finding);
        }
        if state.is(PendingReason::ClusterPaused) || state.is(UNOBSERVED) {
            return self.follow_worst(cluster.into_iter().collect(), finding);
        }
        let record = plugin.status.as_ref().and_then(|status| status.uninstall.clone()).unwrap_or_default();
        if state.is(FailedReason::WouldDestroyData) {
            finding.add_causes(record.collateral.iter().map(Finding::of_collateral));
            finding.remedy = Some(remedy::approve_collateral(object));
            return Ok(());
        }
        let remaining = record.remaining.iter().map(Finding::of_residue);
        if state.is(PendingReason::Verifying) || state.is(PendingReason::DeletingCollateral) {
            finding.add_causes(remaining);
            finding.remedy = Some(remedy::stop_verifying(object));
            return Ok(());
        }
        let is_helm_waiting = state.is(PendingReason::WaitingForFlux) || state.is(FailedReason::Timeout);
        if is_helm_waiting && !record.remaining.is_empty() {
            finding.add_causes(remaining);
        } else if state.is(FailedReason::HelmUninstallFailed)
            || state.is(FailedReason::Timeout)
            || state.severity != Severity::Failing
        {
            self.helm_release(object, plugin, finding)?;
        } else {
            let is_new = |it: &&Object| !it.is_terminating() && !self.seen.contains(&Named::of(it));
            let cluster = cluster.filter(|_| plugin.spec.target == Target::Workload);
            finding.because.extend(cluster.filter(is_new).map(Finding::of));
            finding.remedy = Some(remedy::retain(cx, object)?);
        }
        // While Flux retries, only the Plugin's record still has the failure.
        let is_shown = finding.because.iter().any(|cause| cause.reason == UNINSTALL_FAILED);
        if let Some(failure) = record.failure.as_ref().filter(|_| is_helm_waiting && !is_shown) {
            let message = format!("The last try failed: {failure}");
            finding.because.push(Finding::new(HELM_RELEASE, object.key(), UNINSTALL_FAILED, message));
            if helm_release::may_blame_a_hook(plugin, failure) {
                finding.remedy = Some(remedy::skip_hooks(object));
            }
        }
        Ok(())
    }

    /// What holds a deleted Plugin's HelmRelease.
    fn helm_release(&mut self, object: &Object, plugin: &Plugin, finding: &mut Finding) -> Decision<()> {
        let found =
            self.unread.tolerate(self.cx.observed.object(Kind::HelmRelease, &object.key()))?.flatten();
        let Some((found, release)) =
            found.filter(|it| it.is_terminating()).and_then(|it| Some((it, it.typed::<HelmRelease>().ok()?)))
        else {
            return Ok(());
        };
        if !release.has_finalizer(flux::FINALIZER) {
            finding.because.push(remedy::held_by_others(&Kind::HelmRelease.resource(), found));
            return Ok(());
        }
        let about = |reason, message: &str| Finding::new(HELM_RELEASE, object.key(), reason, message);
        let is_overdue = release.deleted_at().is_some_and(|at| later(at, SILENCE) < self.cx.now);
        // The HelmRelease shows no failure while Flux retries, but the Plugin's status still has it.
        let last = plugin.status.as_ref().and_then(|status| status.uninstall.as_ref()?.failure.as_deref());
        let noted = last.filter(|_| State::of(object).is(FailedReason::HelmUninstallFailed));
        if let Some(failure) = helm_release::confirmed_failure(release).or(noted) {
            finding.because.push(about(UNINSTALL_FAILED, failure));
            if helm_release::may_blame_a_hook(plugin, failure) {
                finding.remedy = Some(remedy::skip_hooks(object));
                return Ok(());
            }
        } else if self.flux_has_stopped()? {
            let message = "helm-controller is not running: nobody holds its Lease. Start it";
            finding.because.push(about("FluxNotAnswering", message));
        } else if is_overdue || State::of(object).is(FailedReason::Timeout) {
            let since = if last.is_some() { "its last try" } else { "the deletion" };
            let message = format!(
                "Flux has not answered since {since}. helm-controller is stopped or busy, or Helm still waits; see its log"
            );
            finding.because.push(about("FluxNotAnswering", &message));
        } else {
            finding.because.push(about("Uninstalling", "It was deleted a moment ago. Give Flux time"));
            return Ok(());
        }
        finding.remedy = Some(remedy::retain(self.cx, object)?);
        Ok(())
    }

    /// A missing or unreadable Lease does not count as stopped, since Flux may be installed elsewhere.
    fn flux_has_stopped(&self) -> Decision<bool> {
        let name = Some("helm-controller-leader-election".to_owned());
        let found = catch(
            self.cx.observed.select(&Selection { name, ..Selection::all(lease::resource(), "flux-system") }),
        )?;
        let has_expired = |lease| held_until(lease).is_none_or(|end| end < self.cx.now);
        Ok(found.unwrap_or_default().iter().any(has_expired))
    }
}
