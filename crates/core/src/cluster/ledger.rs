//! A teardown's report, while the teardown writes it.

use unmoor_api::flux::HelmRelease;
use unmoor_api::{
    Ending, Mode, Outcome, Plugin, Residue, TeardownReport, TeardownReportStatus, Verdict, WorkloadCluster,
    keys,
};

use super::standing::crd_is_leaving;
use crate::flux::render::ReleaseId;
use crate::world::object::{Kind, Meta};
use crate::world::step::{Context, Flow, catch};
use crate::{report, residue};

pub(super) struct Ledger<'a> {
    cluster: &'a WorkloadCluster,
    stored: Option<&'a TeardownReport>,
    /// False once the reports' CRD is being removed. Outcomes then go in the Plugins' own status.
    writable: bool,
    status: TeardownReportStatus,
    has_news: bool,
}

impl<'a> Ledger<'a> {
    pub fn open(cx: &Context<'a>, cluster: &'a WorkloadCluster) -> Flow<Self> {
        let writable = catch(crd_is_leaving(cx, Kind::Report))? != Ok(true);
        let stored = if writable { cx.facts.get::<TeardownReport>(&report::key_for(cluster))? } else { None };
        let mut status = stored.and_then(|report| report.status.clone()).unwrap_or_default();
        if stored.is_none() && cluster.status.as_ref().is_some_and(|status| status.report.is_some()) {
            let reason = "The report was deleted during the teardown, with the outcomes that it held";
            status.residue.push(residue::unlisted(cluster.name(), reason));
        }
        Ok(Self { cluster, stored, writable, status, has_news: false })
    }

    pub fn name(&self) -> Option<&str> {
        self.stored.map(Meta::name)
    }

    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// The residue stays in the report alone.
    pub fn ending_of(&self, plugin: &Plugin) -> Option<Ending> {
        let record = self.status.plugins.iter().find(|record| record.uid == plugin.uid())?;
        Some(Ending { outcome: record.outcome, message: record.message.clone(), residue: Vec::new() })
    }

    /// Whether this adds an entry. If so, the caller waits until that has been saved.
    pub fn record(&mut self, cx: &Context, subject: &impl Meta, ending: &Ending) -> bool {
        let is_new = self.writable && !self.status.plugins.iter().any(|record| record.uid == subject.uid());
        if is_new {
            report::add(cx, &mut self.status, subject, ending);
            self.has_news = true;
        }
        is_new
    }

    pub fn record_stray(&mut self, cx: &Context, mode: Mode, stray: &HelmRelease) -> bool {
        let message = "The HelmRelease had no readable Plugin, so its release was left as it was".to_owned();
        let (outcome, residue) = match mode {
            Mode::Detach => (Outcome::Retained, Vec::new()),
            Mode::Destroy => (Outcome::Skipped, Vec::new()),
            Mode::Offboard => {
                let inventory = stray.status.inventory.as_ref().map(|inventory| &*inventory.entries);
                (Outcome::Abandoned, residue::abandoned(&ReleaseId::held_by(stray), inventory, &message))
            }
        };
        self.record(cx, stray, &Ending { outcome, message, residue })
    }

    pub fn set_progress(&mut self, progress: (Verdict, String)) {
        if self.status.finished.is_none() {
            (self.status.verdict, self.status.message) = progress;
        }
    }

    /// Returns once the report is stored as it should be. `left` closes it.
    pub fn save(&mut self, cx: &Context, mode: Mode, left: Option<Vec<Residue>>) -> Flow<()> {
        self.status.mode = Some(mode);
        if left.is_some() || self.status.finished.is_some() {
            residue::extend(&mut self.status.residue, left.unwrap_or_default());
            report::judge(cx, &mut self.status);
        }
        match self.stored {
            _ if !self.writable => Ok(()),
            Some(stored) => report::update(cx, stored, &self.status),
            None => cx.apply(report::create(
                cx,
                self.cluster,
                self.cluster.name(),
                self.cluster.annotation(keys::IDENTITY),
                &self.status,
            )),
        }
    }

    pub fn summary(&self) -> (Verdict, String) {
        let Self { status, .. } = self;
        match self.name() {
            Some(name) => (status.verdict, format!("{}. See TeardownReport {name}", status.message)),
            None => (
                Verdict::Unknown,
                "The teardown ended without a report, whose CRD is being removed".to_owned(),
            ),
        }
    }
}
