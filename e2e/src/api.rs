//! A small Kubernetes client that works with JSON values, and waits by watching.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::GroupVersionKind;
use kube::{Client, Config};

use kube_runtime::watcher::{self, Event};
use serde_json::{Value, json};

/// How long a wait lasts before the test fails. It is generous, because no test asserts speed.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// An `apiVersion`, a kind and its plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub &'static str, pub &'static str, pub &'static str);

pub const CLUSTER: Kind = Kind("unmoor.dev/v1alpha1", "WorkloadCluster", "workloadclusters");
pub const PLUGIN: Kind = Kind("unmoor.dev/v1alpha1", "Plugin", "plugins");
pub const PRESET: Kind = Kind("unmoor.dev/v1alpha1", "PluginPreset", "pluginpresets");
pub const POLICY: Kind = Kind("unmoor.dev/v1alpha1", "TeardownPolicy", "teardownpolicies");
pub const REPORT: Kind = Kind("unmoor.dev/v1alpha1", "TeardownReport", "teardownreports");
pub const RELEASE: Kind = Kind("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases");
pub const CHART: Kind = Kind("source.toolkit.fluxcd.io/v1", "HelmChart", "helmcharts");
pub const REPOSITORY: Kind = Kind("source.toolkit.fluxcd.io/v1", "HelmRepository", "helmrepositories");
pub const CRD: Kind =
    Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
pub const CLUSTER_ROLE: Kind = Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles");
pub const CLAIM: Kind = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub const CONFIG_MAP: Kind = Kind("v1", "ConfigMap", "configmaps");
pub const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment", "deployments");
pub const GADGET: Kind = Kind("example.org/v1", "Gadget", "gadgets");
pub const JOB: Kind = Kind("batch/v1", "Job", "jobs");
pub const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease", "leases");
pub const EVENT: Kind = Kind("v1", "Event", "events");
pub const MACHINE: Kind = Kind("cluster.x-k8s.io/v1beta2", "Machine", "machines");
pub const NAMESPACE: Kind = Kind("v1", "Namespace", "namespaces");
pub const NODE: Kind = Kind("v1", "Node", "nodes");
pub const POD: Kind = Kind("v1", "Pod", "pods");
pub const SECRET: Kind = Kind("v1", "Secret", "secrets");
pub const SERVICE: Kind = Kind("v1", "Service", "services");
pub const SERVICE_ACCOUNT: Kind = Kind("v1", "ServiceAccount", "serviceaccounts");
pub const WEBHOOKS: Kind = Kind(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);

/// A client's configuration from the text of a kubeconfig.
pub async fn config(kubeconfig: &str) -> Result<Config> {
    let file = Kubeconfig::from_yaml(kubeconfig)?;
    Ok(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
}

pub async fn connect(kubeconfig: &Path) -> Result<Client> {
    let mut config = config(&std::fs::read_to_string(kubeconfig)?).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}

impl Kind {
    /// Its group, which is empty for the core group, and its version.
    pub fn group_version(self) -> (&'static str, &'static str) {
        self.0.split_once('/').unwrap_or(("", self.0))
    }

    pub fn crd_name(self) -> String {
        format!("{}.{}", self.2, self.group_version().0)
    }
}

/// The objects of one kind, in one namespace or (with an empty one) in the whole cluster.
#[derive(Clone)]
pub struct Objects {
    kind: Kind,
    pub api: kube::Api<DynamicObject>,
}

impl Objects {
    pub fn new(client: &Client, kind: Kind, namespace: &str) -> Self {
        let (group, version) = kind.group_version();
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind.1), kind.2);
        let api = match namespace {
            "" => kube::Api::all_with(client.clone(), &resource),
            _ => kube::Api::namespaced_with(client.clone(), namespace, &resource),
        };
        Self { kind, api }
    }

    pub async fn find(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.api.get_opt(name).await?.map(plain))
    }

    pub async fn get(&self, name: &str) -> Result<Value> {
        self.find(name).await?.with_context(|| format!("{} {name} does not exist", self.kind.1))
    }

    pub async fn exists(&self, name: &str) -> Result<bool> {
        Ok(self.find(name).await?.is_some())
    }

    pub async fn list(&self, labels: &str) -> Result<Vec<Value>> {
        Ok(self.api.list(&ListParams::default().labels(labels)).await?.into_iter().map(plain).collect())
    }

    /// The UID and resourceVersion of each object, without the cost of the rest.
    pub async fn versions(&self) -> Result<Vec<(Option<String>, Option<String>)>> {
        let listed = self.api.list_metadata(&ListParams::default()).await?;
        Ok(listed.into_iter().map(|object| (object.metadata.uid, object.metadata.resource_version)).collect())
    }

    fn whole(&self, name: &str, body: Value) -> Value {
        merged(json!({ "apiVersion": self.kind.0, "kind": self.kind.1, "metadata": { "name": name } }), body)
    }

    pub async fn create(&self, name: &str, body: Value) -> Result<Value> {
        let object = serde_json::from_value(self.whole(name, body))?;
        Ok(json!(self.api.create(&PostParams::default(), &object).await?))
    }

    /// No StatefulSet controller runs in the sandbox, so this makes a claim as that would.
    pub async fn create_as_kubernetes(&self, name: &str, body: Value) -> Result<Value> {
        let params = PostParams { field_manager: Some("kube-controller-manager".into()), dry_run: false };
        Ok(json!(self.api.create(&params, &serde_json::from_value(self.whole(name, body))?).await?))
    }

    /// Creates the object, or sets these fields in it.
    pub async fn apply(&self, name: &str, body: Value) -> Result<Value> {
        let patch = Patch::Apply(self.whole(name, body));
        Ok(json!(self.api.patch(name, &PatchParams::apply("sandbox").force(), &patch).await?))
    }

    /// A merge patch.
    pub async fn patch(&self, name: &str, patch: Value) -> Result<Value> {
        Ok(json!(self.api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?))
    }

    pub async fn patch_status(&self, name: &str, status: Value) -> Result<Value> {
        let patch = Patch::Merge(json!({ "status": status }));
        Ok(json!(self.api.patch_status(name, &PatchParams::default(), &patch).await?))
    }

    pub async fn label(&self, name: &str, labels: Value) -> Result<Value> {
        self.patch(name, json!({ "metadata": { "labels": labels } })).await
    }

    pub async fn annotate(&self, name: &str, annotations: Value) -> Result<Value> {
        self.patch(name, json!({ "metadata": { "annotations": annotations } })).await
    }

    pub async fn set_finalizers(&self, name: &str, finalizers: &[&str]) -> Result<Value> {
        self.patch(name, json!({ "metadata": { "finalizers": finalizers } })).await
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        self.api.delete(name, &DeleteParams::default()).await?;
        Ok(())
    }

    pub async fn delete_all(&self) -> Result<()> {
        self.api.delete_collection(&DeleteParams::default(), &ListParams::default()).await?;
        Ok(())
    }

    pub fn watch(&self, config: watcher::Config) -> BoxStream<'static, Event<DynamicObject>> {
        let pause_on_failure = async |event: watcher::Result<_>| {
            if event.is_err() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            event.ok()
        };
        watcher::watcher(self.api.clone(), config).filter_map(pause_on_failure).boxed()
    }

    /// Waits until the objects that `config` selects satisfy `wanted`, and returns them.
    pub async fn until_all(
        &self,
        config: watcher::Config,
        what: &str,
        wanted: impl Fn(&[Value]) -> bool,
    ) -> Result<Vec<Value>> {
        let (mut events, mut objects, mut listed) = (self.watch(config), Vec::<Value>::new(), false);
        let wait = async {
            while let Some(event) = events.next().await {
                if let Event::Apply(object) | Event::Delete(object) = &event {
                    objects
                        .retain(|known| known["metadata"]["uid"].as_str() != object.metadata.uid.as_deref());
                }
                match event {
                    Event::Init => (objects, listed) = (Vec::new(), false),
                    Event::InitApply(object) | Event::Apply(object) => objects.push(plain(object)),
                    Event::InitDone => listed = true,
                    Event::Delete(_) => {}
                }
                if listed && wanted(&objects) {
                    return;
                }
            }
        };
        if tokio::time::timeout(TIMEOUT, wait).await.is_err() {
            bail!(
                "gave up waiting for {} {what}. Last seen:\n{}",
                self.kind.1,
                serde_saphyr::to_string(&objects)?
            );
        }
        Ok(objects)
    }

    pub async fn until(&self, name: &str, what: &str, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        let found = self
            .until_all(named(name), &format!("{name} to {what}"), |found| found.iter().any(&wanted))
            .await;
        Ok(found?.remove(0))
    }

    /// Requests a reconcile as `flux reconcile` does, and waits until the status echoes the request.
    pub async fn reconcile(&self, name: &str) -> Result<()> {
        let token = jiff::Timestamp::now().to_string();
        self.annotate(name, json!({ "reconcile.fluxcd.io/requestedAt": token })).await?;
        let echoes = |object: &Value| object["status"]["lastHandledReconcileAt"] == token;
        self.until(name, "echo the request", echoes).await.map(drop)
    }

    pub async fn until_gone(&self, name: &str) -> Result<()> {
        self.until_all(named(name), &format!("{name} to go"), <[Value]>::is_empty).await.map(drop)
    }

    pub async fn until_none(&self, labels: &str) -> Result<()> {
        self.until_all(watcher::Config::default().labels(labels), "objects to go", <[Value]>::is_empty)
            .await
            .map(drop)
    }

    /// Waits for a condition of the current generation, and returns its message.
    pub async fn until_condition(
        &self,
        name: &str,
        type_: &str,
        status: bool,
        reason: &str,
    ) -> Result<String> {
        let status = if status { "True" } else { "False" };
        let shows = |object: &Value| {
            let found = condition(object, type_);
            found["status"] == status
                && found["reason"] == reason
                && found["observedGeneration"] == object["metadata"]["generation"]
        };
        let object = self.until(name, &format!("show {type_}={status}/{reason}"), shows).await?;
        Ok(text(&condition(&object, type_)["message"]).to_owned())
    }
}

fn plain(mut object: DynamicObject) -> Value {
    object.metadata.managed_fields = None;
    json!(object)
}

fn named(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

/// Polls for something that has no watch.
pub async fn eventually(what: &str, holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    within(TIMEOUT, what, holds).await
}

/// Like [`eventually`], for something that takes longer by design.
pub async fn within(
    timeout: Duration,
    what: &str,
    mut holds: impl AsyncFnMut() -> Result<bool>,
) -> Result<()> {
    let deadline = tokio::time::Instant::now() + timeout;
    while !holds().await? {
        anyhow::ensure!(tokio::time::Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// The condition of this type, or null.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == type_)
        .unwrap_or(&Value::Null)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// The annotation with which unmoor holds a Machine.
pub const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/unmoor";

pub fn is_hooked(machine: &Value) -> bool {
    machine["metadata"]["annotations"][HOOK].is_string()
}

/// `base` with `patch` merged into it. A null removes a field.
pub fn merged(base: Value, patch: Value) -> Value {
    match (base, patch) {
        (Value::Object(mut base), Value::Object(patch)) => {
            for (field, value) in patch {
                let old = base.remove(&field).unwrap_or_default();
                if !value.is_null() {
                    base.insert(field, merged(old, value));
                }
            }
            Value::Object(base)
        }
        (_, patch) => patch,
    }
}

/// Fails unless `text` has each of these in it.
#[track_caller]
pub fn mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in: {text}");
    }
}
