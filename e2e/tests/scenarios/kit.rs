//! Helm releases of the chart `kit`, which renders the objects that it is given.
//!
//! Workload clusters are reused, so each cluster-scoped object is named after the fleet's namespace.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, Kind, WEBHOOKS, is_terminating, items, merged, text};
use unmoor_e2e::fleet::{Cluster, Fleet};
use unmoor_e2e::process;
use unmoor_e2e::sandbox::crds;

pub const API_SERVICE: Kind = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices");
pub const BINDING: Kind = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings");

/// A Plugin's spec for a Helm release of these objects.
pub fn kit(objects: &[Value]) -> Value {
    json!({ "chart": { "name": "kit" }, "values": { "objects": objects } })
}

/// The same spec for a copy of the chart that has `directory` in its `crds/`, which no value can fill.
pub async fn kit_with_crds(fleet: &Fleet, directory: &[Value], objects: &[Value]) -> Result<Value> {
    let (folder, name) = (tempfile::tempdir()?, &fleet.namespace);
    let (chart, template) = (folder.path().join(name), "templates/objects.yaml");
    fs::create_dir_all(chart.join("templates"))?;
    fs::create_dir(chart.join("crds"))?;
    fs::copy(process::repository().join("e2e/charts/kit").join(template), chart.join(template))?;
    fs::write(chart.join("Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"))?;
    for (number, object) in directory.iter().enumerate() {
        fs::write(chart.join(format!("crds/{number}.yaml")), serde_saphyr::to_string(object)?)?;
    }
    let mut helm = process::tool("helm")?;
    process::output(helm.args(["package", name]).env("HOME", folder.path()).current_dir(&folder), &[])
        .await?;
    fleet.sandbox.charts.add(&folder.path().join(format!("{name}-1.0.0.tgz"))).await?;
    Ok(merged(kit(objects), json!({ "chart": { "name": name } })))
}

/// Shortens the timeout, for a removal that leaves something and would wait five minutes for it to go.
pub fn impatient(spec: Value) -> Value {
    merged(spec, json!({ "uninstall": { "timeout": "5s" } }))
}

pub fn object(kind: Kind, name: &str, rest: Value) -> Value {
    merged(json!({ "apiVersion": kind.0, "kind": kind.1, "metadata": { "name": name } }), rest)
}

pub fn map(name: &str) -> Value {
    object(api::CONFIG_MAP, name, json!({}))
}

/// A Service with no address, so the API server never dials it.
pub fn service(name: &str) -> Value {
    object(api::SERVICE, name, json!({ "spec": { "clusterIP": "None", "ports": [{ "port": 443 }] } }))
}

pub fn keep(object: Value) -> Value {
    merged(object, json!({ "metadata": { "annotations": { "helm.sh/resource-policy": "keep" } } }))
}

pub fn hook(event: &str, object: Value) -> Value {
    merged(object, json!({ "metadata": { "annotations": { "helm.sh/hook": event } } }))
}

pub fn failing_hook(event: &str) -> Value {
    hook(event, merged(map("backup"), json!({ "metadata": { "namespace": "backups-that-do-not-exist" } })))
}

/// The kind Widget, in an API group of this fleet's own.
pub fn widget(fleet: &Fleet) -> Kind {
    Kind(format!("{}.example.org/v1", fleet.namespace).leak(), "Widget", "widgets")
}

pub fn widget_crd(fleet: &Fleet) -> Value {
    crds::minimal(widget(fleet), &[])
}

/// The body of an object with a finalizer that only its operator removes.
pub fn with_finalizer() -> Value {
    json!({ "metadata": { "finalizers": ["example.org/operator"] } })
}

/// The name of a Namespace other than the Helm release's own, and its manifest for a chart.
pub fn second_namespace(fleet: &Fleet) -> (String, Value) {
    let name = format!("{}-data", fleet.namespace);
    (name.clone(), object(api::NAMESPACE, &name, json!({})))
}

/// Registers a webhook as an addon's Pod does. It is asked about ConfigMaps that are [`guarded`].
pub async fn register_webhook(fleet: &Fleet, cluster: &Cluster, service: &str) -> Result<()> {
    let webhook = json!({
        "name": "guard.example.org",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "clientConfig": { "service": { "namespace": fleet.namespace, "name": service } },
        "objectSelector": { "matchLabels": guarded(fleet)["metadata"]["labels"] },
        "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"] }],
    });
    cluster
        .plane
        .objects(WEBHOOKS, "")
        .create(&fleet.namespace, json!({ "webhooks": [webhook] }))
        .await
        .map(drop)
}

pub fn guarded(fleet: &Fleet) -> Value {
    json!({ "metadata": { "labels": { "example.org/guard": fleet.namespace } } })
}

/// Registers an aggregated API that nothing serves. Returns its name, once it is known to be down.
pub async fn register_api(fleet: &Fleet, cluster: &Cluster, service: &str) -> Result<String> {
    let group = format!("metrics.{}.example.org", fleet.namespace);
    let spec = json!({
        "group": group,
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": { "namespace": fleet.namespace, "name": service },
    });
    let (apis, name) = (cluster.plane.objects(API_SERVICE, ""), format!("v1.{group}"));
    apis.create(&name, json!({ "spec": spec })).await?;
    apis.until(&name, "be down", |it| api::condition(it, "Available")["status"] == "False").await?;
    Ok(name)
}

/// Whether an object exists, and nobody has deleted it.
pub async fn stands(objects: &api::Objects, name: &str) -> Result<bool> {
    Ok(objects.find(name).await?.is_some_and(|object| !is_terminating(&object)))
}

/// Waits for a removal to be held with its HelmRelease untouched. Returns the message and the collateral.
pub async fn held(fleet: &Fleet, plugin: &str) -> Result<(String, Value)> {
    let message = fleet.failing(plugin, "WouldDestroyData").await?;
    assert!(stands(&fleet.releases, plugin).await?, "{plugin} is held, but its HelmRelease was deleted");
    Ok((message, fleet.plugins.get(plugin).await?["status"]["uninstall"]["collateral"].take()))
}

/// Approves the held removal of a `plugin NAME`, `preset NAME` or `cluster NAME`. Returns what was shown.
pub async fn approve(fleet: &Fleet, subject: &str) -> Result<String> {
    Ok(fleet.unmoor(&format!("approve {subject} --yes")).await?.exits(0)?.stderr)
}

/// A list of collateral, as `Cause:Kind/name` in order.
pub fn at_stake(collateral: &Value) -> Vec<String> {
    let mut entries = Vec::new();
    for group in items(collateral) {
        let (cause, kind) = (text(&group["cause"]), text(&group["kind"]));
        entries.extend(
            items(&group["objects"]).iter().map(|it| format!("{cause}:{kind}/{}", text(&it["name"]))),
        );
    }
    entries.sort();
    entries
}

/// What a report lists as kept, as `Role:Kind/name` in order.
pub fn kept(report: &Value) -> Vec<String> {
    let entry = |it: &Value| format!("{}:{}/{}", text(&it["role"]), text(&it["kind"]), text(&it["name"]));
    let mut entries: Vec<String> = items(&report["status"]["kept"]).iter().map(entry).collect();
    entries.sort();
    entries
}

/// The first entry of this kind in a list.
#[track_caller]
pub fn entry<'a>(list: &'a Value, kind: &str) -> &'a Value {
    let found = items(list).iter().find(|entry| entry["kind"] == kind);
    assert!(found.is_some(), "expected a {kind} in: {list}");
    found.unwrap_or(&Value::Null)
}
