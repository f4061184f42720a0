//! A sandbox whose controller reaches both of its API servers through the proxy.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use unmoor_e2e::api::{self, Kind, Objects, merged};
use unmoor_e2e::fleet::tenant;
use unmoor_e2e::process::http_get;
use unmoor_e2e::promises::Record;
use unmoor_e2e::sandbox::proxy::{Call, Faults, Proxy};
use unmoor_e2e::sandbox::{ControlPlane, Installer, Launch, Sandbox};

pub struct Rig {
    pub sandbox: Arc<Sandbox>,
    /// Every WorkloadCluster is this one server, with a namespace of its own there.
    pub workload: Arc<ControlPlane>,
    pub faults: Arc<Faults>,
    pub workload_proxy: Proxy,
    management_proxy: Proxy,
    /// For each flow, the requests of its undisturbed run.
    pub usual_calls: OnceCell<Vec<Vec<Call>>>,
    pub is_soak: bool,
    pub seed: u64,
    /// The namespaces whose trial has ended.
    pub finished: Mutex<Vec<String>>,
    namespaces: AtomicUsize,
}

/// One namespace, on both clusters.
pub struct Site<'a> {
    pub rig: &'a Rig,
    pub record: Record,
    /// What every Plugin here has in its spec.
    pub defaults: Value,
}

impl Rig {
    pub async fn start(is_soak: bool) -> Result<Self> {
        let (sandbox, faults) = (Sandbox::start().await?, Arc::default());
        let (workload, ()) =
            tokio::try_join!(sandbox.borrow_workload(), sandbox.start_flux(Installer::Imitation))?;
        let rig = Self {
            management_proxy: Proxy::to(&sandbox.management, "management", sandbox.pki(), &faults).await?,
            workload_proxy: Proxy::to(&workload, "workload", sandbox.pki(), &faults).await?,
            sandbox,
            workload,
            faults,
            usual_calls: OnceCell::new(),
            is_soak,
            seed: std::env::var("SEED")
                .map_or(Ok(7), |seed| seed.parse())
                .context("SEED must be a number")?,
            finished: Mutex::default(),
            namespaces: AtomicUsize::new(0),
        };
        rig.add_policy().await?;
        rig.restart_controller(&[]).await?;
        println!(
            "\nThe stand-in for helm-controller imitates Helm, and all workload clusters are one API server."
        );
        Ok(rig)
    }

    async fn add_policy(&self) -> Result<()> {
        let metadata = json!({ "labels": { "unmoor.dev/aggregate-to-controller": "true" } });
        let rule = json!({ "apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch", "patch", "delete"] });
        self.sandbox
            .management
            .objects(api::CLUSTER_ROLE, "")
            .create("steps", json!({ "metadata": metadata, "rules": [rule] }))
            .await?;
        let (plane, data) =
            (json!({ "kind": "ConfigMap", "name": "plane" }), json!({ "kind": "ConfigMap", "name": "data" }));
        let mut policy = tenant::policy(json!([
            { "name": "plane", "match": plane },
            { "name": "data", "match": data, "requireAbsent": [plane], "timeout": "1s", "afterTimeout": { "removeFinalizers": ["example.org/stuck"] } },
        ]));
        policy["spec"]["clusterSelector"] = json!({});
        let policies = self.sandbox.management.objects(api::POLICY, "");
        policies.create("test", policy).await?;
        policies.until_condition("test", "Ready", true, "Valid").await.map(drop)
    }

    pub async fn restart_controller(&self, env: &[(&str, &str)]) -> Result<()> {
        // A reconcile whose request is held keeps its worker.
        let launch = Launch {
            flags: &["--concurrent=512"],
            env,
            port: Some(self.management_proxy.port),
            ..Launch::default()
        };
        self.sandbox.replace_controller(launch).await.map(drop)
    }

    pub async fn site(&self) -> Result<Site<'_>> {
        let name = format!("t{}", self.namespaces.fetch_add(1, Ordering::SeqCst));
        for plane in [&self.sandbox.management, &self.workload] {
            plane.objects(api::NAMESPACE, "").create(&name, json!({})).await?;
        }
        Ok(Site { rig: self, record: Record::of(&name), defaults: json!({}) })
    }

    /// Restarts the controller, and waits until it has reconciled what the trials have left, as a resync would.
    pub async fn reconcile_everything(&self) -> Result<()> {
        let mut objects = 0;
        for kind in [api::CLUSTER, api::PRESET, api::PLUGIN] {
            objects += self.sandbox.management.objects(kind, "").list("").await?.len();
        }
        self.restart_controller(&[]).await?;
        let is_done = async || {
            let metrics = http_get(self.sandbox.metrics_port, "/metrics").await?;
            let sum = |name: &str| -> usize {
                let series = metrics.lines().filter(|line| line.starts_with(name));
                series.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok()).sum()
            };
            Ok(sum("unmoor_reconciles_total") >= objects && sum("unmoor_queue_depth") == 0)
        };
        api::eventually("a reconcile of every object", is_done).await
    }

    /// Checks each finished namespace again, since a wrong write may follow the right end state.
    pub async fn check_again(&self) -> Result<String> {
        let finished = self.finished.lock().unwrap().clone();
        for namespace in &finished {
            let mut site = Site { rig: self, record: Record::of(namespace), defaults: Value::Null };
            site.read_logs()?.check().with_context(|| format!("in namespace {namespace}"))?;
        }
        Ok(format!("{} namespaces", finished.len()))
    }
}

impl Site<'_> {
    pub fn objects(&self, kind: Kind) -> Objects {
        self.rig.sandbox.management.objects(kind, &self.record.namespace)
    }

    /// A name that no other namespace has. An install reads each Helm record of its name on the workload cluster, which
    /// all namespaces share.
    pub fn release_name(&self, stem: &str) -> String {
        format!("{stem}-{}", self.record.namespace)
    }

    pub fn read_logs(&mut self) -> Result<&Record> {
        self.record.follow(&self.rig.sandbox.management, std::slice::from_ref(&self.rig.workload))?;
        Ok(&self.record)
    }

    /// Makes the kubeconfig lead to this port.
    pub async fn connect(&self, port: u16) -> Result<()> {
        let kubeconfig = self.rig.sandbox.pki().kubeconfig(port, "fleet").to_string();
        self.objects(api::SECRET)
            .apply("kubeconfig", json!({ "stringData": { "value": kubeconfig } }))
            .await
            .map(drop)
    }

    /// Creates the WorkloadCluster `edge`, which presets select.
    pub async fn register(&self, spec: Value) -> Result<()> {
        // A flow stays frozen until all others have reached their fault, which on a slow machine outlasts the default deadline.
        let base = json!({ "kubeConfig": { "secretRef": { "name": "kubeconfig" } }, "probeInterval": "1h", "teardownTimeout": "30m" });
        let cluster = json!({ "metadata": { "labels": { "env": "prod" } }, "spec": merged(base, spec) });
        self.objects(api::CLUSTER).create("edge", cluster).await.map(drop)
    }

    fn template(&self) -> Value {
        let chart =
            json!({ "repository": self.rig.sandbox.charts.public(), "name": "addon", "version": "1.0.0" });
        merged(json!({ "chart": chart, "targetNamespace": self.record.namespace }), self.defaults.clone())
    }

    pub async fn add_plugin(&self, name: &str, spec: Value) -> Result<()> {
        let spec = merged(merged(self.template(), json!({ "clusterName": "edge" })), spec);
        self.objects(api::PLUGIN).create(name, json!({ "spec": spec })).await.map(drop)
    }

    /// Creates the preset `dns`.
    pub async fn add_preset(&self) -> Result<()> {
        let spec = json!({
            "clusterSelector": { "matchLabels": { "env": "prod" } },
            "template": { "spec": self.template() },
            "removal": { "settle": "1s", "maxUnapproved": 100 },
        });
        self.objects(api::PRESET).create("dns", json!({ "spec": spec })).await.map(drop)
    }

    /// Checks the audit logs against the promises and, once the logs have caught up, live reads against them.
    pub async fn conclude(&mut self) -> Result<()> {
        let (management, mut end) = (&self.rig.sandbox.management, Ok(()));
        let agrees = async || {
            end = self.read_logs()?.check_end(management).await;
            Ok(end.is_ok())
        };
        let waited = api::eventually("the end", agrees).await;
        self.record.check().and(end).and(waited)?;
        self.rig.finished.lock().unwrap().push(self.record.namespace.clone());
        Ok(())
    }
}
