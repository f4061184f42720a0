//! Clusters and Plugins in bulk, in one namespace.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use unmoor_e2e::api::{self, Kind, Objects, condition, items, merged};
use unmoor_e2e::sandbox::proxy::with_identity;

use crate::testbed::Testbed;

pub const CONNECTIONS: usize = 32;
/// The label that tells the groups of one namespace apart.
const GROUP: &str = "bench";
/// How long a wait lasts before it is a failure.
const TIMEOUT: Duration = Duration::from_mins(60);

/// Some clusters that have the same addons.
pub struct Fleet<'a> {
    pub testbed: &'a Testbed,
    pub namespace: String,
    pub group: &'static str,
    pub clusters: Vec<String>,
    pub addons: usize,
}

/// Does the work for each item, with [`CONNECTIONS`] items at a time.
pub async fn for_each<T, F: Future<Output = Result<()>>>(
    all: impl IntoIterator<Item = T>,
    work: impl FnMut(T) -> F,
) -> Result<()> {
    stream::iter(all).map(work).buffer_unordered(CONNECTIONS).try_collect().await
}

pub fn collection(kind: Kind, namespace: &str) -> String {
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/apis/{}{scope}/{}", kind.0, kind.2)
}

async fn poll(what: &str, pause: Duration, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + TIMEOUT;
    while !holds().await? {
        ensure!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(pause).await;
    }
    Ok(())
}

impl<'a> Fleet<'a> {
    /// A fleet in a new namespace. Only the namespace is created.
    pub async fn new(testbed: &'a Testbed, clusters: usize, addons: usize) -> Result<Self> {
        let namespace = format!("fleet-{}", testbed.namespaces.replace(testbed.namespaces.get() + 1));
        testbed.sandbox.management.objects(api::NAMESPACE, "").create(&namespace, json!({})).await?;
        Ok(Self { testbed, namespace, group: "", clusters: Vec::new(), addons }
            .beside("edge", clusters, addons))
    }

    /// Another group in the same namespace.
    pub fn beside(&self, group: &'static str, clusters: usize, addons: usize) -> Self {
        let clusters = (0..clusters).map(|number| format!("{group}-{number}")).collect();
        Self { testbed: self.testbed, namespace: self.namespace.clone(), group, clusters, addons }
    }

    pub fn objects(&self, kind: Kind) -> Objects {
        self.testbed.sandbox.management.objects(kind, &self.namespace)
    }

    fn presets(&self) -> impl Iterator<Item = String> {
        (0..self.addons).map(|number| format!("{}-addon-{number}", self.group))
    }

    pub fn plugins(&self) -> Vec<String> {
        let of = |preset: String| self.clusters.iter().map(move |cluster| format!("{preset}-{cluster}"));
        self.presets().flat_map(of).collect()
    }

    /// Registers the clusters, each with its own Secret that leads to this port, and waits until they are Ready.
    pub async fn register(&self, port: u16) -> Result<()> {
        for_each(&self.clusters, async |name| {
            let kubeconfig = self.testbed.sandbox.pki().kubeconfig(port, "fleet");
            let kubeconfig = with_identity(kubeconfig, &format!("{}-{name}", self.namespace)).to_string();
            self.objects(api::SECRET).apply(name, json!({ "stringData": { "value": kubeconfig } })).await?;
            let spec =
                json!({ "kubeConfig": { "secretRef": { "name": name } }, "deletionPolicy": "Destroy" });
            let cluster = json!({ "metadata": { "labels": { GROUP: self.group } }, "spec": spec });
            self.objects(api::CLUSTER).create(name, cluster).await.map(drop)
        })
        .await?;
        self.until_clusters("be Ready", |cluster| condition(cluster, "Ready")["status"] == "True").await
    }

    /// What an addon's Plugins have in common, with values of an ordinary size.
    fn template(&self, addon: &str) -> Value {
        let values = json!({
            "replicaCount": 2,
            "image": { "repository": format!("registry.example.org/platform/{addon}"), "tag": "1.0.0" },
            "resources": { "requests": { "cpu": "100m", "memory": "128Mi" }, "limits": { "memory": "256Mi" } },
            "tolerations": [{ "key": "CriticalAddonsOnly", "operator": "Exists" }],
        });
        let chart = json!({ "repository": self.testbed.sandbox.charts.public(), "name": "addon", "version": "1.0.0" });
        json!({ "chart": chart, "releaseName": addon, "targetNamespace": addon, "values": values })
    }

    /// Creates one Plugin that belongs to no preset, and returns its name.
    pub async fn add(&self, cluster: &str, addon: &str) -> Result<String> {
        let (name, spec) =
            (format!("{addon}-{cluster}"), merged(self.template(addon), json!({ "clusterName": cluster })));
        self.objects(api::PLUGIN).create(&name, json!({ "spec": spec })).await.map(|_| name)
    }

    /// Creates a preset for each addon, and waits until their Plugins exist.
    pub async fn add_presets(&self) -> Result<()> {
        self.add_presets_with(|_| json!({})).await
    }

    /// The same, with more in each template. `more` is given the name of the preset before.
    pub async fn add_presets_with(&self, more: impl Fn(Option<&String>) -> Value) -> Result<()> {
        let names: Vec<String> = self.presets().collect();
        for (number, name) in names.iter().enumerate() {
            let spec = json!({
                "clusterSelector": { "matchLabels": { GROUP: self.group } },
                "template": { "spec": merged(self.template(name), more(names[..number].last())) },
                "templatedValues": { "clusterName": "{{ cluster.name }}" },
            });
            self.objects(api::PRESET).create(name, json!({ "spec": spec })).await?;
        }
        let has_all =
            |cluster: &Value| cluster["status"]["plugins"]["total"].as_u64() >= Some(self.addons as u64);
        self.until_clusters("have their Plugins", has_all).await
    }

    /// Waits until each of these Plugins has a condition with this reason.
    pub async fn until_plugins(&self, names: &[String], type_: &str, reason: &str) -> Result<()> {
        for name in names {
            let path = format!("{}/{name}", collection(api::PLUGIN, &self.namespace));
            poll(&format!("Plugin {name} to be {reason}"), Duration::from_millis(200), async || {
                Ok(condition(&self.get(path.clone()).await?, type_)["reason"] == reason)
            })
            .await?;
        }
        Ok(())
    }

    pub async fn until_installed(&self) -> Result<()> {
        let is_done = |counts: &Value| counts["ready"] == counts["total"] && counts["ready"] == self.addons;
        self.until_clusters("have their addons", |cluster| is_done(&cluster["status"]["plugins"])).await
    }

    pub async fn install(&self, port: u16) -> Result<()> {
        self.register(port).await?;
        self.add_presets().await?;
        self.until_installed().await
    }

    pub async fn delete_clusters(&self) -> Result<()> {
        for_each(&self.clusters, async |name| self.objects(api::CLUSTER).delete(name).await).await
    }

    async fn get(&self, path: String) -> Result<Value> {
        Ok(self.testbed.sandbox.management.client.request(http::Request::get(path).body(Vec::new())?).await?)
    }

    async fn list(&self, path: String) -> Result<Vec<Value>> {
        Ok(items(&self.get(path).await?["items"]).to_vec())
    }

    async fn own_clusters(&self) -> Result<Vec<Value>> {
        let path = collection(api::CLUSTER, &self.namespace);
        self.list(format!("{path}?labelSelector={GROUP}%3D{}&resourceVersion=0", self.group)).await
    }

    async fn until_clusters(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Result<()> {
        let pause = Duration::from_millis(50 + 2 * self.clusters.len() as u64);
        poll(&format!("the clusters to {what}"), pause, async || {
            Ok(self.own_clusters().await?.iter().filter(|cluster| wanted(cluster)).count()
                == self.clusters.len())
        })
        .await
    }

    pub async fn until_clusters_are_gone(&self) -> Result<()> {
        poll("the clusters to go", Duration::from_millis(200), async || {
            Ok(self.own_clusters().await?.is_empty())
        })
        .await
    }

    /// Waits until the namespace has no cluster, Plugin or HelmRelease.
    pub async fn until_empty(&self) -> Result<()> {
        let pause = Duration::from_millis(50 + self.clusters.len() as u64 / 2);
        for kind in [api::CLUSTER, api::PLUGIN, api::RELEASE] {
            let path = format!("{}?limit=1", collection(kind, &self.namespace));
            poll(&format!("the {} to go", kind.2), pause, async || {
                Ok(self.list(path.clone()).await?.is_empty())
            })
            .await?;
        }
        Ok(())
    }

    /// Checks that each cluster's report is Clean and has all of its Plugins, and then deletes the reports.
    pub async fn check_reports(&self) -> Result<()> {
        let reports = self.testbed.sandbox.management.objects(api::REPORT, "");
        let mut found = reports.list(&format!("unmoor.dev/namespace={}", self.namespace)).await?;
        found.retain(|report| self.clusters.iter().any(|cluster| report["spec"]["clusterName"] == **cluster));
        // A Plugin that was deleted by itself has a report of its own.
        found.retain(|report| report["spec"]["subject"]["kind"] == api::CLUSTER.1);
        ensure!(
            found.len() == self.clusters.len(),
            "{} clusters left {} reports",
            self.clusters.len(),
            found.len()
        );
        for_each(&found, async |report| {
            let status = &report["status"];
            ensure!(
                status["verdict"] == "Clean" && items(&status["plugins"]).len() == self.addons,
                "{report}"
            );
            reports.delete(api::name_of(report)).await
        })
        .await
    }
}
