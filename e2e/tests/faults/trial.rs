//! One run of one flow, in a namespace of its own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::time::{Instant, sleep};
use unmoor_e2e::api::{self, TIMEOUT, condition, name_of};
use unmoor_e2e::promises::Record;
use unmoor_e2e::sandbox::proxy::{Fault, Injector, Plan};

use crate::flows::{Flow, has_settled, summarised, summary};
use crate::rig::{Rig, Site};

const POLL: Duration = Duration::from_millis(200);

pub struct Trial<'a> {
    flow: Flow,
    plan: Plan,
    site: Site<'a>,
    pub injector: Arc<Injector>,
}

impl<'a> Trial<'a> {
    /// Returns once everything is installed, and the controller has nothing more to ask.
    pub async fn prepare(rig: &'a Rig, flow: Flow, plan: Plan) -> Result<Self> {
        let mut site = rig.site().await?;
        let injector = rig.faults.inject_into_requests(&site.record.namespace, Plan::Forward);
        if matches!(plan, Plan::Fail(_, Fault::Replaced)) {
            // A HelmRelease that is replaced may leave its Helm release, and unmoor waits this long for that to go.
            site.defaults = json!({ "timeout": "5s" });
        }
        let count = flow.set_up(&mut site).await?;
        let mut trial = Self { flow, plan, site, injector };
        let is_installed = |record: &Record| {
            has_settled(record)
                && record.management.present(api::CLUSTER).any(|it| it["status"]["plugins"]["ready"] == count)
        };
        trial.until(is_installed).await.with_context(|| format!("while {flow:?} was set up"))?;
        Ok(trial)
    }

    pub async fn begin(&mut self) -> Result<()> {
        self.injector =
            self.site.rig.faults.inject_into_requests(&self.site.record.namespace, self.plan.clone());
        self.flow.begin(&self.site).await
    }

    fn has_ended(&self) -> impl Fn(&Record) -> bool + use<> {
        let (mut end, injector) = (self.flow.end().to_vec(), Arc::clone(&self.injector));
        end.sort_unstable();
        // A recreated object is a new desired state, so any settled end is accepted.
        let is_open = matches!(self.plan, Plan::Fail(_, Fault::Replaced));
        move |record| {
            if is_open && injector.has_injected() {
                return has_settled(record);
            }
            // Such a trial's Plugin has a short timeout, which a slow machine outlasts even without the fault.
            summary(record).iter().filter(|line| !(is_open && line.ends_with("showed Timeout"))).eq(&end)
        }
    }

    /// Returns once the fault has been injected, or the flow has ended without it.
    pub async fn until_injected(&mut self) -> Result<()> {
        let (injector, has_ended) = (Arc::clone(&self.injector), self.has_ended());
        self.until(|record| injector.has_injected() || has_ended(record)).await
    }

    /// Waits for the flow's end and checks it. Returns whether the fault was injected.
    pub async fn finish(&mut self) -> Result<bool> {
        let ended = self.until(self.has_ended()).await.and_then(|()| self.injector.check());
        let checked = match ended {
            Ok(()) => self.site.conclude().await,
            Err(error) => self.site.record.check().and(Err(error)),
        };
        let checked = checked.with_context(|| {
            format!("{:?} in {} with {:?}", self.flow, self.site.record.namespace, self.plan)
        });
        // The failure is printed at once, since the whole run takes long.
        checked.inspect_err(|error| eprintln!("{error:#}"))?;
        Ok(self.injector.has_injected())
    }

    /// Waits until `holds` is true and the controller is quiet. Meanwhile it plays the owner of a failing Plugin.
    async fn until(&mut self, holds: impl Fn(&Record) -> bool) -> Result<()> {
        // A request that hangs uses up much of the usual time, and four times as many such trials share the machine.
        let timeout = if matches!(self.plan, Plan::Fail(_, Fault::Hang)) { TIMEOUT * 2 } else { TIMEOUT };
        let (deadline, mut calls) = (Instant::now() + timeout, None);
        loop {
            let so_far = Some(self.injector.calls().len());
            let is_quiet = std::mem::replace(&mut calls, so_far) == so_far;
            let record = self.site.read_logs()?;
            if is_quiet && holds(record) {
                return Ok(());
            }
            if Instant::now() >= deadline {
                // A write that the controller gave up on is logged as failed, and may have taken effect.
                let record = &mut self.site.record;
                record.resolve_unknown_writes(&self.site.rig.sandbox.management, &summarised()).await?;
                anyhow::ensure!(is_quiet && holds(record), "it came only to {:?}", summary(record));
                return Ok(());
            }
            let failing = record.management.present(api::PLUGIN).find(|plugin| {
                condition(plugin, "UninstallFailed")["reason"] == "HelmUninstallFailed"
                    && plugin["spec"]["uninstall"].is_null()
            });
            if let Some(name) = failing.map(|plugin| name_of(plugin).to_owned()) {
                _ = self
                    .site
                    .objects(api::PLUGIN)
                    .patch(&name, json!({ "spec": { "uninstall": { "disableHooks": true } } }))
                    .await;
            }
            sleep(POLL).await;
        }
    }
}
