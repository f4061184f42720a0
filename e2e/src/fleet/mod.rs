//! What a scenario works with: one namespace of the management cluster, and its workload clusters.

mod baseline;
mod cleanup;
pub mod cloud;
mod cluster;
mod commands;
mod manifests;
mod origin;
mod preset;
mod report;
mod state_recorder;
pub mod tenant;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use kube_runtime::watcher::Config;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::baseline::Baseline;
pub use self::cluster::Cluster;
pub use self::commands::Output;
pub use self::report::{follow, outcomes, residue};
use self::state_recorder::StateRecorder;
use crate::api::{self, Kind, Objects, condition, items, merged, name_of, text};
use crate::sandbox::node::Addresses;
use crate::sandbox::node::site::CLUSTERS;
use crate::sandbox::{ControlPlane, Network, Sandbox};

pub struct Fleet {
    pub sandbox: Arc<Sandbox>,
    /// Also the namespace that charts are installed into, on the workload clusters.
    pub namespace: String,
    pub clusters: Objects,
    pub plugins: Objects,
    pub presets: Objects,
    pub releases: Objects,
    pub secrets: Objects,
    borrowed: Mutex<Vec<Arc<Cluster>>>,
    /// The control planes of all of the fleet's clusters, including those that do not return to the pool.
    planes: Mutex<Vec<Arc<ControlPlane>>>,
    /// What each of those control planes held when it was borrowed.
    baselines: Mutex<Vec<Arc<Baseline>>>,
    recorder: StateRecorder,
    audit_mark: usize,
    originals: OnceLock<manifests::Originals>,
}

impl Fleet {
    /// Runs a scenario in a new fleet. There is no other way to get one, so no scenario skips the final checks.
    pub async fn run(
        sandbox: &Arc<Sandbox>,
        namespace: &str,
        scenario: impl AsyncFnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        sandbox.management.objects(api::NAMESPACE, "").create(namespace, json!({})).await?;
        let objects = |kind| sandbox.management.objects(kind, namespace);
        let fleet = Self {
            sandbox: Arc::clone(sandbox),
            namespace: namespace.to_owned(),
            clusters: objects(api::CLUSTER),
            plugins: objects(api::PLUGIN),
            presets: objects(api::PRESET),
            releases: objects(api::RELEASE),
            secrets: objects(api::SECRET),
            borrowed: Mutex::default(),
            planes: Mutex::default(),
            baselines: Mutex::default(),
            originals: OnceLock::new(),
            audit_mark: sandbox.management.log.mark()?,
            recorder: StateRecorder::start(&objects(api::PLUGIN), &objects(api::RELEASE)).await,
        };
        scenario(&fleet).await?;
        fleet.clean_up().await
    }

    pub fn objects(&self, kind: Kind) -> Objects {
        self.sandbox.management.objects(kind, &self.namespace)
    }

    /// The audited requests to the management cluster since this fleet began, in any namespace.
    pub fn audit(&self) -> Result<Vec<Value>> {
        self.sandbox.management.log.since(self.audit_mark)
    }

    pub fn reports(&self) -> Objects {
        self.sandbox.management.objects(api::REPORT, "")
    }

    /// A running workload cluster that unmoor does not know of yet.
    pub async fn workload(&self, name: &str) -> Result<Arc<Cluster>> {
        let plane = self.sandbox.borrow_workload().await?;
        let network = match self.sandbox.has_nodes() {
            true => Network::at(Addresses::SANDBOX, plane.port).await?,
            false => Network::to(plane.port).await?,
        };
        let baseline = Baseline::of(&plane).await?;
        let mut planes = self.planes.lock().await;
        planes.push(Arc::clone(&plane));
        self.baselines.lock().await.push(baseline);
        drop(planes);
        let cluster =
            Arc::new(Cluster { name: name.to_owned(), namespace: self.namespace.clone(), plane, network });
        self.borrowed.lock().await.push(Arc::clone(&cluster));
        Ok(cluster)
    }

    pub fn kubeconfig(&self, cluster: &Cluster, user: &str) -> Value {
        let mut kubeconfig = self.sandbox.pki().kubeconfig(cluster.network.port, user);
        if self.sandbox.has_nodes() {
            let server = format!("https://{}.{CLUSTERS}:{}", cluster.name, cluster.network.port);
            kubeconfig["clusters"][0]["cluster"]["server"] = server.into();
        }
        kubeconfig
    }

    /// Creates or replaces the Secret that the WorkloadCluster of this name refers to.
    pub async fn set_kubeconfig(&self, cluster: &str, kubeconfig: impl ToString) -> Result<()> {
        let (name, data) =
            (format!("{cluster}-kubeconfig"), json!({ "stringData": { "value": kubeconfig.to_string() } }));
        match self.secrets.exists(&name).await? {
            true => self.secrets.patch(&name, data).await.map(drop),
            false => self.secrets.create(&name, data).await.map(drop),
        }
    }

    /// Creates only the WorkloadCluster. Unless `spec` says otherwise, it is probed too seldom to matter.
    pub async fn register(&self, name: &str, spec: Value) -> Result<()> {
        self.register_labelled(name, json!({}), spec).await
    }

    pub async fn register_labelled(&self, name: &str, labels: Value, spec: Value) -> Result<()> {
        let base = json!({ "kubeConfig": { "secretRef": { "name": format!("{name}-kubeconfig") } }, "probeInterval": "1h" });
        self.clusters
            .create(name, json!({ "metadata": { "labels": labels }, "spec": merged(base, spec) }))
            .await
            .map(drop)
    }

    /// A workload cluster with its Secret and a Ready WorkloadCluster.
    pub async fn cluster(&self, name: &str, spec: Value) -> Result<Arc<Cluster>> {
        let cluster = self.workload(name).await?;
        self.set_kubeconfig(name, self.kubeconfig(&cluster, "fleet")).await?;
        self.register(name, spec).await?;
        self.connected(name).await?;
        Ok(cluster)
    }

    /// Like [`Self::cluster`], for a scenario that leaves objects outside its namespace. It is not reused.
    pub async fn disposable_cluster(&self, name: &str, spec: Value) -> Result<Arc<Cluster>> {
        let cluster = self.cluster(name, spec).await?;
        self.keep(&cluster).await;
        Ok(cluster)
    }

    /// Keeps this cluster out of the pool, so that no other scenario gets it.
    pub async fn keep(&self, cluster: &Arc<Cluster>) {
        self.borrowed.lock().await.retain(|borrowed| !Arc::ptr_eq(borrowed, cluster));
    }

    pub async fn connected(&self, cluster: &str) -> Result<()> {
        self.clusters.until_condition(cluster, "Ready", true, "Connected").await.map(drop)
    }

    /// The spec of a Plugin for the chart `addon`, with `spec` merged in.
    pub fn plugin_spec(&self, cluster: &str, spec: Value) -> Value {
        let chart =
            json!({ "repository": self.sandbox.charts.public(), "name": "addon", "version": "1.0.0" });
        merged(json!({ "clusterName": cluster, "chart": chart, "targetNamespace": self.namespace }), spec)
    }

    pub async fn add(&self, name: &str, cluster: &str, spec: Value) -> Result<()> {
        let spec = self.contents(name, self.plugin_spec(cluster, spec)).await?;
        self.plugins.create(name, json!({ "spec": spec })).await.map(drop)
    }

    pub async fn install(&self, name: &str, cluster: &str, spec: Value) -> Result<()> {
        self.add(name, cluster, spec).await?;
        self.installed(name).await
    }

    /// Installs `addon-1` to `addon-<count>`.
    pub async fn install_many(&self, cluster: &str, count: usize) -> Result<Vec<String>> {
        let names: Vec<String> = (1..=count).map(|number| format!("addon-{number}")).collect();
        futures::future::try_join_all(names.iter().map(|name| self.install(name, cluster, json!({}))))
            .await?;
        Ok(names)
    }

    pub async fn installed(&self, name: &str) -> Result<()> {
        self.plugins.until_condition(name, "Ready", true, "Installed").await.map(drop)
    }

    /// Waits until Flux has nothing left to reconcile on the cluster, and returns [`Cluster::contacts`].
    pub async fn settle(&self, cluster: &Cluster) -> Result<(usize, usize)> {
        for release in self.releases.list(&format!("unmoor.dev/cluster={}", cluster.name)).await? {
            self.releases.reconcile(name_of(&release)).await?;
        }
        // A reconcile that was already queued may have answered the request, and then one more follows.
        let mut quiet = (cluster.contacts()?, Instant::now());
        api::eventually("the cluster to be left alone", async || {
            let contacts = cluster.contacts()?;
            quiet = if contacts == quiet.0 { quiet } else { (contacts, Instant::now()) };
            Ok(quiet.1.elapsed() > Duration::from_secs(1))
        })
        .await?;
        Ok(quiet.0)
    }

    /// Deletes a HelmRelease of unmoor's, as anyone can where the admission policy is turned off.
    pub async fn delete_unprotected(&self, release: &str) -> Result<()> {
        self.sandbox
            .unprotected(&["-n", &self.namespace, "delete", "helmrelease", release, "--wait=false"])
            .await
            .map(drop)
    }

    /// Runs kubectl in this namespace. `line` is split at spaces.
    pub async fn kubectl(&self, line: &str) -> Result<String> {
        let args: Vec<&str> = ["-n", &self.namespace].into_iter().chain(line.split_whitespace()).collect();
        self.sandbox.kubectl(&args, "").await
    }

    /// Strips a terminating Plugin's finalizer, as a person in a hurry does.
    pub async fn strip(&self, plugin: &str) -> Result<()> {
        self.plugins.set_finalizers(plugin, &[]).await.map(drop)
    }

    pub async fn edit(&self, plugin: &str, spec: Value) -> Result<()> {
        self.plugins.patch(plugin, json!({ "spec": self.contents(plugin, spec).await? })).await.map(drop)
    }

    pub async fn edit_cluster(&self, cluster: &str, spec: Value) -> Result<()> {
        self.clusters.patch(cluster, json!({ "spec": spec })).await.map(drop)
    }

    /// Waits for `Ready=False` with this reason, and returns the message.
    pub async fn not_ready(&self, plugin: &str, reason: &str) -> Result<String> {
        self.plugins.until_condition(plugin, "Ready", false, reason).await
    }

    /// Waits for `UninstallPending` with this reason, and returns the message.
    pub async fn pending(&self, plugin: &str, reason: &str) -> Result<String> {
        self.plugins.until_condition(plugin, "UninstallPending", true, reason).await
    }

    /// Waits for `UninstallFailed` with this reason, and returns the message once live reads have
    /// shown that the Plugin and its HelmRelease both remain. Only a Purge may be held without the latter.
    pub async fn failing(&self, plugin: &str, reason: &str) -> Result<String> {
        let message = self.plugins.until_condition(plugin, "UninstallFailed", true, reason).await?;
        let has_release = self.releases.exists(plugin).await?;
        let Some(live) = self.plugins.find(plugin).await? else {
            bail!("Plugin {plugin} went while it was failing");
        };
        let is_a_held_purge = reason == "WouldDestroyData" && live["spec"]["deletionPolicy"] == "Purge";
        ensure!(has_release || is_a_held_purge, "Plugin {plugin} is failing, but its HelmRelease is gone");
        Ok(message)
    }

    /// Waits for a Plugin to go outside a teardown, checks its HelmRelease, and returns its outcome's Event message.
    pub async fn removed(&self, plugin: &str, outcome: &str) -> Result<String> {
        self.plugins.until_gone(plugin).await?;
        ensure!(!self.releases.exists(plugin).await?, "Plugin {plugin} is gone, but its HelmRelease is not");
        self.event(plugin, outcome).await
    }

    /// Deletes a Plugin, and waits until it is [`Self::removed`].
    pub async fn remove(&self, plugin: &str, outcome: &str) -> Result<String> {
        self.plugins.delete(plugin).await?;
        self.removed(plugin, outcome).await
    }

    /// Waits for an Event, and returns its message.
    pub async fn event(&self, object: &str, reason: &str) -> Result<String> {
        let about = Config::default().fields(&format!("involvedObject.name={object}"));
        let find = |events: &[Value]| events.iter().find(|event| event["reason"] == reason).cloned();
        let events = self
            .objects(api::EVENT)
            .until_all(about, &format!("{reason} about {object}"), |e| find(e).is_some())
            .await?;
        Ok(text(&find(&events).unwrap_or_default()["message"]).to_owned())
    }

    /// Waits for a report about this cluster or Plugin to have this verdict.
    pub async fn report(&self, subject: &str, verdict: &str) -> Result<Value> {
        let ours = Config::default().labels(&format!("unmoor.dev/namespace={}", self.namespace));
        let is_it = |report: &&Value| {
            report["spec"]["subject"]["name"] == subject && report["status"]["verdict"] == verdict
        };
        let what = format!("of {subject} to be {verdict}");
        let reports =
            self.reports().until_all(ours, &what, |reports| reports.iter().any(|r| is_it(&r))).await?;
        Ok(reports.iter().find(is_it).cloned().unwrap_or_default())
    }

    /// Waits for a deleted cluster to go, and returns its report. Unless that names something on the
    /// management side, live reads show that the cluster's Plugins and HelmReleases went first.
    pub async fn torn_down(&self, cluster: &str, verdict: &str) -> Result<Value> {
        self.clusters.until_gone(cluster).await?;
        // A report drops an entry once its object has gone, so the reports are read before the objects.
        let ours = format!("unmoor.dev/namespace={},unmoor.dev/cluster={cluster}", self.namespace);
        let reports = self.reports().list(&ours).await?;
        let releases = self.releases.list(&format!("unmoor.dev/cluster={cluster}")).await?;
        let mut left = self.plugins.list("").await?;
        left.retain(|plugin| plugin["spec"]["clusterName"] == cluster);
        let report = self.report(cluster, verdict).await?;
        for object in releases.iter().chain(&left) {
            let is_named = reports
                .iter()
                .flat_map(|report| items(&report["status"]["residue"]))
                .any(|item| item["uid"] == object["metadata"]["uid"]);
            ensure!(
                is_named,
                "{} outlived its cluster, and the report does not say so: {report}",
                name_of(object)
            );
        }
        Ok(report)
    }

    /// Deletes a cluster, and waits until it is [`Self::torn_down`].
    pub async fn tear_down(&self, cluster: &str, verdict: &str) -> Result<Value> {
        self.clusters.delete(cluster).await?;
        self.torn_down(cluster, verdict).await
    }

    pub async fn until_suspended(&self, release: &str, suspended: bool) -> Result<()> {
        let what = if suspended { "be suspended" } else { "be resumed" };
        self.releases
            .until(release, what, |release| (release["spec"]["suspend"] == true) == suspended)
            .await
            .map(drop)
    }

    /// The resourceVersion at which a Plugin or a HelmRelease first met `wanted`, which is told whether it is gone.
    pub async fn first(&self, kind: Kind, name: &str, wanted: impl Fn(&Value, bool) -> bool) -> Result<u64> {
        self.recorder.first(kind, name, wanted).await
    }

    /// Checks that one Plugin was gone before the other's HelmRelease was deleted.
    pub async fn went_before(&self, first: &str, second: &str) -> Result<()> {
        let gone = self.first(api::PLUGIN, first, |_, gone| gone).await?;
        let begun =
            self.first(api::RELEASE, second, |release, gone| gone || api::is_terminating(release)).await?;
        ensure!(gone < begun, "the removal of {second} began while {first} was still there");
        Ok(())
    }

    /// Every state of a Plugin or a HelmRelease so far.
    pub fn states(&self, kind: Kind, name: &str) -> Vec<Value> {
        self.recorder.states(kind, name)
    }

    /// Every reason of `UninstallFailed` that a Plugin has shown.
    pub fn failures_of(&self, plugin: &str) -> Vec<String> {
        let states = self.recorder.states(api::PLUGIN, plugin);
        states
            .iter()
            .filter_map(|state| condition(state, "UninstallFailed")["reason"].as_str().map(Into::into))
            .collect()
    }
}
