//! A teardown's report, while the teardown writes it.

use unmoor_api::{
    Cause, Dismissed, Ending, Mode, Outcome, Residue, TeardownReport, TeardownReportSpec,
    TeardownReportStatus, Verdict,
};

use crate::fleet::ClusterDeletion;
use crate::flux::placement::ReleaseId;
use crate::incidental::crd_removal::{cached_crd_is_leaving, crd_is_leaving};
use crate::policy::plan;
use crate::prelude::*;
use crate::{report, residue};

enum Storage<'a> {
    Stored(&'a TeardownReport),
    NotYet,
    Unreadable(RequestError),
    /// The reports' CRD is being removed. Outcomes go in the Plugins' own status.
    Nowhere,
}

pub(super) struct ReportWriter<'a> {
    storage: Storage<'a>,
    pub spec: TeardownReportSpec,
    pub status: TeardownReportStatus,
    /// The digest of `spec.plan`, once the cluster's status confirms that the plan is this teardown's own.
    pub plan_digest: Option<String>,
    has_unsaved_outcome: bool,
}

impl<'a> ReportWriter<'a> {
    pub fn open(cx: &Context<'a>, cluster: &'a WorkloadCluster) -> Decision<Self> {
        let mut spec = report::spec(cx, cluster, cluster.name(), cluster.annotation(keys::IDENTITY));
        let storage = if catch(cached_crd_is_leaving(cx, Kind::Report))? == Ok(true) {
            Storage::Nowhere
        } else {
            match catch(cx.observed.get::<TeardownReport>(&report::key_for(&spec.subject)))? {
                Ok(stored) => stored.map_or(Storage::NotYet, Storage::Stored),
                Err(cause) => Storage::Unreadable(cause),
            }
        };
        let (mut status, cluster_status) = (TeardownReportStatus::default(), cluster.status.as_ref());
        let stored = if let Storage::Stored(report) = storage { Some(report) } else { None };
        if let Some(report) = stored {
            (spec.plan, spec.dismissed) = (report.spec.plan.clone(), report.spec.dismissed.clone());
        }
        let is_read = matches!(storage, Storage::Stored(_) | Storage::NotYet);
        match stored.and_then(|report| report.status.clone()) {
            Some(so_far) => status = so_far,
            // A report that is gone, or was restored without its status, has lost the outcomes that it held.
            None if is_read
                && cluster_status.is_some_and(|cluster_status| cluster_status.report.is_some()) =>
            {
                let reason = "The report was deleted during the teardown, with the outcomes that it held";
                status.residue.push(residue::unlisted(cluster.name(), reason));
            }
            None => {}
        }
        let plan_digest = cluster_status
            .and_then(|cluster_status| cluster_status.plan_seal.clone())
            .filter(|plan_digest| *plan_digest == plan::plan_digest(&spec.plan));
        Ok(Self { storage, spec, status, plan_digest, has_unsaved_outcome: false })
    }

    pub fn describe(&mut self, deletion: &ClusterDeletion) {
        let ClusterDeletion { cluster, cause, mode, ref origin_state, .. } = *deletion;
        // The origin's deletion may be the teardown's own doing, by a step. It is the cause only if it changes the mode.
        let is_own_doing = self.status.mode == Some(mode)
            && self.status.cause == Some(Cause::Deleted)
            && matches!(cause, Cause::ClusterRefDestroyed | Cause::ClusterRefDeregistered);
        if !is_own_doing {
            (self.status.mode, self.status.cause) = (Some(mode), Some(cause));
        }
        // A deletion by a person is remembered even if another cause, such as a move, later takes the teardown over.
        if cause == Cause::Deleted && cluster.label(keys::DISCOVERED).is_some() {
            let origin = cluster.spec.cluster_ref.clone().zip(origin_state.record.uid.clone());
            let dismissed = origin.map(|(reference, uid)| Dismissed { reference, uid, annotated: false });
            self.spec.dismissed = self.spec.dismissed.take().or(dismissed);
        }
        // `--cascade=orphan` undoes a deletion that nobody meant, so discovery may create the cluster again.
        self.spec.dismissed.take_if(|_| cause == Cause::Orphaned);
    }

    /// Renders the policies' steps, once. A later edit to a policy does not change this teardown.
    pub fn plan(&mut self, cx: &Context, cluster: &WorkloadCluster) -> Decision<()> {
        if self.plan_digest.is_none() {
            let plan = plan::for_cluster(cx, cluster)?;
            // The policies may have gone with their CRD. If this read shows that, the teardown becomes a Detach.
            crd_is_leaving(cx, Kind::Policy)?;
            self.plan_digest = Some(plan::plan_digest(&plan));
            if plan != self.spec.plan {
                (self.spec.plan, self.status.steps, self.status.workload_steps) =
                    (plan, Vec::new(), Vec::new());
            }
        }
        Ok(())
    }

    pub fn name(&self) -> Option<&str> {
        if let Storage::Stored(report) = self.storage { Some(report.name()) } else { None }
    }

    pub fn is_readable(&self) -> bool {
        !matches!(self.storage, Storage::Unreadable(_))
    }

    pub fn is_closed(&self) -> bool {
        self.status.finished.is_some()
    }

    pub fn stored_mode(&self) -> Option<Mode> {
        let Storage::Stored(report) = &self.storage else { return None };
        report.status.as_ref()?.mode
    }

    pub fn has_unsaved_outcome(&self) -> bool {
        self.has_unsaved_outcome
    }

    /// The outcome that the report has for this Plugin, without its residue.
    pub fn ending_of(&self, plugin: &Plugin) -> Option<Ending> {
        let record = self.status.plugins.iter().find(|record| record.uid == plugin.uid())?;
        Some(Ending::new(record.outcome, record.message.clone()))
    }

    /// Records an outcome, and returns whether it is new. If so, the caller waits until the report has been saved.
    pub fn record(&mut self, cx: &Context, subject: &impl Meta, ending: &Ending) -> bool {
        let is_recorded = self.status.plugins.iter().any(|record| record.uid == subject.uid());
        let is_new = !is_recorded && !matches!(self.storage, Storage::Nowhere);
        if is_new {
            report::add_plugin(cx, &mut self.status, subject, ending);
            self.has_unsaved_outcome = true;
        }
        is_new
    }

    pub fn record_unowned(&mut self, cx: &Context, mode: Mode, unowned: &HelmRelease) -> bool {
        let message = "The HelmRelease had no readable Plugin, so its release was left as it was".to_owned();
        let release = ReleaseId::of_helm_release(unowned);
        let (outcome, residue) = match (mode, &release.service_account) {
            (Mode::Detach, None) => (Outcome::Retained, Vec::new()),
            (Mode::Destroy, None) => (Outcome::Skipped, Vec::new()),
            _ => {
                let inventory = unowned.status.inventory.as_ref().map(|inventory| &*inventory.entries);
                let expected = residue::release::expected_gone(&release, &[], inventory, &message);
                (Outcome::Abandoned, residue::release::abandoned(expected))
            }
        };
        self.record(cx, unowned, &Ending { residue, ..Ending::new(outcome, message) })
    }

    pub fn close(&mut self, cx: &Context, left: Vec<Residue>) {
        residue::extend(&mut self.status.residue, left);
        report::set_verdict(cx.now, &mut self.status);
    }

    /// Returns once the report is stored as it should be.
    pub fn save(&self, cx: &Context) -> Decision<()> {
        match &self.storage {
            Storage::Stored(stored) => report::update(cx, stored, &self.spec, &self.status),
            Storage::NotYet => cx.apply(report::create(&self.spec, &self.status)),
            Storage::Unreadable(cause) => Err(Yield::failed(cause.clone())),
            Storage::Nowhere => Ok(()),
        }
    }

    pub fn summary(&self) -> (Verdict, String) {
        match self.name() {
            Some(name) => {
                (self.status.verdict, format!("{}. See TeardownReport {name}", self.status.message))
            }
            None => (
                Verdict::Unknown,
                "The teardown ended without a report, whose CRD is being removed".to_owned(),
            ),
        }
    }
}
