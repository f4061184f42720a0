//! The HelmRelease that a Plugin asks for.
//!
//! Every name and hash here is stored in users' clusters. Changing one rewrites a whole fleet's
//! HelmReleases on upgrade, so golden tests pin them.

use unmoor_api::{OnCollateral, Target};

use super::helm_release::{self, ORPHANED_AT, RECONCILE_TOKEN, SUSPENDED_FOR};
use super::placement::{ReleaseId, placement};
use super::retry::RETRIES;
use crate::objects::source;
use crate::prelude::*;
use crate::shard;

/// Annotation: a hash of the spec that unmoor wrote. It reveals a field that the Plugin no longer sets.
const SPEC_HASH: &str = "unmoor.dev/spec-hash";
/// Annotation: the fields of the spec that unmoor set. Any other was added by admission, and is left alone.
const FIELDS: &str = "unmoor.dev/fields";
/// Annotation: the generation after unmoor's last write of the spec. Admission's changes to that write are not drift.
const GENERATION: &str = "unmoor.dev/generation";
/// Annotation: a hash of the fields that were last set for the uninstall.
const UNINSTALL_HASH: &str = "unmoor.dev/armed";
/// Annotation: whether the target namespace was absent before the first install, which then made it.
const MADE_NAMESPACE: &str = "unmoor.dev/made-namespace";
/// The fields that decide what is installed, and whether. Only the Plugin sets them, so another writer's are removed.
const CONTENT_FIELDS: [&str; 8] =
    ["suspend", "chart", "chartRef", "kubeConfig", "values", "valuesFrom", "postRenderers", "dependsOn"];
/// The fields that Flux uses for an uninstall.
const UNINSTALL_FIELDS: [&str; 7] = [
    "kubeConfig",
    "serviceAccountName",
    "releaseName",
    "targetNamespace",
    "storageNamespace",
    "timeout",
    "uninstall",
];

fn spec(plugin: &Plugin, cluster: &WorkloadCluster) -> Value {
    let mut spec = required_spec(plugin, cluster);
    // By default Flux uninstalls, without unmoor's checks, when the referenced chart changes its name. An older Flux
    // drops this field.
    if plugin.spec.chart_ref.is_some() && spec["upgrade"]["chartNameChangeStrategy"].is_null() {
        spec["upgrade"]["chartNameChangeStrategy"] = json!("InPlaceUpdate");
    }
    spec
}

/// The part of the spec that Flux must support. If its CRD lacks one of these fields, the HelmRelease is not written.
pub(crate) fn required_spec(plugin: &Plugin, cluster: &WorkloadCluster) -> Value {
    let (wanted, release) = (&plugin.spec, ReleaseId::of(plugin));
    let chart_ref = match plugin.chart() {
        Some(chart) => json!({ "kind": Kind::HelmChart.name(), "name": source::chart_name(chart) }),
        None => json!(wanted.chart_ref),
    };
    let mut kube_config = cluster.spec.kube_config.clone();
    if let Some(key) = cluster.status.as_ref().and_then(|status| status.kube_config_key.as_ref()) {
        kube_config.secret_ref.key.clone_from(key);
    }
    let mut spec = json!({
        "chartRef": chart_ref,
        "kubeConfig": (wanted.target == Target::Workload).then_some(kube_config),
        "serviceAccountName": release.service_account.as_ref().or(wanted.service_account_name.as_ref()),
        "releaseName": release.name,
        "targetNamespace": wanted.target_namespace,
        "storageNamespace": release.storage_namespace,
        "interval": wanted.interval,
        "timeout": wanted.timeout,
        "install": wanted.install,
        "upgrade": wanted.upgrade,
        "uninstall": wanted.uninstall,
        "driftDetection": wanted.drift_detection,
        "values": (!wanted.values.is_empty()).then_some(&wanted.values),
        "valuesFrom": Some(plugin.values_from()).filter(|from| !from.is_empty()),
        "postRenderers": (!wanted.post_renderers.is_empty()).then_some(&wanted.post_renderers),
        "postRenderStrategy": wanted.post_render_strategy,
        "commonMetadata": wanted.common_metadata,
        "test": wanted.test,
        "rollback": wanted.rollback,
        "waitStrategy": wanted.wait_strategy,
        "healthCheckExprs": (!wanted.health_check_exprs.is_empty()).then_some(&wanted.health_check_exprs),
        "maxHistory": wanted.max_history,
        "persistentClient": wanted.persistent_client,
    });
    spec["install"]["createNamespace"] = json!(creates_namespace(plugin));
    // Flux must not remediate by uninstalling. That would skip unmoor's checks, and delete the chart's CRDs and
    // Namespaces with all that is in them.
    if wanted.on_collateral != Some(OnCollateral::Delete) {
        if let Some(strategy) = spec.pointer_mut("/upgrade/remediation/strategy") {
            *strategy = json!("rollback");
        }
        if let Some(Value::Object(remediation)) = spec.pointer_mut("/install/remediation") {
            remediation.retain(|field, _| field == "ignoreTestFailures");
        }
    }
    without_nulls(spec)
}

pub(crate) fn creates_namespace(plugin: &Plugin) -> bool {
    plugin.spec.install.as_ref().and_then(|install| install.create_namespace).unwrap_or(true)
}

/// Whether the first install created the target namespace. `None` if unmoor could not read the cluster beforehand.
pub fn has_made_namespace(release: &HelmRelease) -> Option<bool> {
    release.annotation(MADE_NAMESPACE)?.parse().ok()
}

fn without_nulls(mut spec: Value) -> Value {
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    spec
}

pub(crate) fn create(
    cx: &Context,
    plugin: &Plugin,
    cluster: &WorkloadCluster,
    token: &str,
    makes_namespace: Option<bool>,
) -> Write {
    let spec = spec(plugin, cluster);
    let mut metadata = json!({ "labels": { keys::PLUGIN: plugin.name(), keys::CLUSTER: cluster.name() },
        "annotations": { SPEC_HASH: text::hash(&spec), keys::PLACEMENT: placement(plugin), RECONCILE_TOKEN: token,
            FIELDS: field_names(&spec), GENERATION: "1" },
    });
    if let Some(makes) = makes_namespace {
        metadata["annotations"][MADE_NAMESPACE] = json!(makes.to_string());
    }
    shard::mark(cx, &mut metadata);
    Write::create(Kind::HelmRelease, plugin.key(), json!({ "metadata": metadata, "spec": spec }))
}

fn field_names(spec: &Value) -> String {
    let mut names: Vec<&str> = spec.as_object().into_iter().flatten().map(|(name, _)| &**name).collect();
    names.sort_unstable();
    names.join(",")
}

fn was_added_by_others(release: &HelmRelease, field: &str) -> bool {
    !CONTENT_FIELDS.contains(&field)
        && release.annotation(FIELDS).is_some_and(|ours| ours.split(',').all(|it| it != field))
}

/// Whether the HelmRelease says what the Plugin says. Fields that the API server defaults, or that
/// a Plugin cannot set, do not count.
pub(crate) fn is_current(release: &HelmRelease, plugin: &Plugin, cluster: &WorkloadCluster) -> bool {
    let wanted = spec(plugin, cluster);
    // A write that admission undoes leaves the generation one short.
    let written = release.annotation(GENERATION).and_then(|text| text.parse::<i64>().ok());
    let is_as_written = written.is_some_and(|it| matches!(it.saturating_sub(release.generation()), 0 | 1));
    let has_no_drift = |actual: Value| {
        contains(&actual, &wanted)
            && ["values", "kubeConfig"].iter().all(|field| actual[field] == wanted[field])
    };
    release.annotation(SPEC_HASH) == Some(&text::hash(&wanted))
        && (is_as_written || has_no_drift(release.spec.to_json()))
}

/// Brings the spec up to date, which also lifts a suspension.
pub(crate) fn update(release: &HelmRelease, plugin: &Plugin, cluster: &WorkloadCluster) -> Write {
    let (mut spec, actual) = (spec(plugin, cluster), release.spec.to_json());
    let (hash, fields) = (text::hash(&spec), field_names(&spec));
    for (field, value) in actual.as_object().into_iter().flatten() {
        if spec[field].is_null() && was_added_by_others(release, field) {
            spec[field] = value.clone();
        }
    }
    let generation = release.generation().saturating_add(i64::from(spec != actual)).to_string();
    let edits = [
        (SPEC_HASH, Some(&*hash)),
        (FIELDS, Some(&*fields)),
        (GENERATION, Some(&*generation)),
        (SUSPENDED_FOR, None),
        (ORPHANED_AT, None),
        (RETRIES, None),
        (UNINSTALL_HASH, None),
    ];
    Write::set(release, Edit::Update, [annotations(release, &edits), ("/spec", spec)])
}

/// The write that prepares a HelmRelease for Flux to uninstall, if it needs one. It changes nothing that would start an
/// upgrade.
pub(crate) fn prepare_uninstall(
    release: &HelmRelease,
    plugin: &Plugin,
    cluster: &WorkloadCluster,
) -> Option<Write> {
    let wanted = spec(plugin, cluster);
    let hash = text::hash(&UNINSTALL_FIELDS.iter().map(|field| wanted[field].clone()).collect());
    if release.annotation(UNINSTALL_HASH) == Some(&hash) && !helm_release::is_suspended(release) {
        return None;
    }
    let actual = release.spec.to_json();
    let mut prepared = actual.clone();
    let fields = prepared.as_object_mut()?;
    fields.retain(|field, value| field != "suspend" || *value == false);
    for field in UNINSTALL_FIELDS {
        if !wanted[field].is_null() || !was_added_by_others(release, field) {
            fields.insert(field.to_owned(), wanted[field].clone());
        }
    }
    if let Some(Value::Object(uninstall)) = fields.get_mut("uninstall") {
        // Flux's CRD fills this in, and the comparison below is exact.
        uninstall.entry("deletionPropagation").or_insert(json!("background"));
    }
    let prepared = without_nulls(prepared);
    let edits = [
        annotations(release, &[(SUSPENDED_FOR, None), (UNINSTALL_HASH, Some(&hash))]),
        ("/spec", prepared.clone()),
    ];
    (prepared != actual).then(|| Write::set(release, Edit::PrepareUninstall, edits))
}

/// Whether `actual` has every field of `wanted`, at any depth.
fn contains(actual: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(field, value)| contains(&actual[field], value)),
        _ => actual == wanted,
    }
}
