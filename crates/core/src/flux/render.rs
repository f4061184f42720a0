//! The HelmRelease that a Plugin asks for.
//!
//! Every name and hash here is stored in users' clusters. Changing one rewrites a whole fleet's
//! HelmReleases on upgrade, so golden tests pin them.

use serde_json::{Value, json};
use unmoor_api::flux::HelmRelease;
use unmoor_api::{Location, OnCollateral, Plugin, Target, WorkloadCluster, keys};

use super::release::{NUDGE, ORPHANED_AT, SUSPENDED_FOR};
use super::source;
use crate::world::object::{Kind, Meta};
use crate::world::step::Context;
use crate::world::write::{Write, annotations};
use crate::{share, text};

/// Annotation: a hash of the spec, which shows a field that the Plugin no longer sets.
const SPEC_HASH: &str = "unmoor.dev/spec-hash";
/// Annotation: a hash of the fields that must never change under a release.
const PLACEMENT: &str = "unmoor.dev/placement";
/// Annotation: whether the target namespace was absent before the first install, which then made it.
const MADE_NAMESPACE: &str = "unmoor.dev/made-namespace";
const RELEASE_NAME_LIMIT: usize = 53;

/// Which Helm release is meant: on the Plugin's cluster, or on the management cluster.
#[derive(Clone, Debug)]
pub(crate) struct ReleaseId {
    pub storage_namespace: String,
    pub name: String,
    /// The account that a release on the management cluster is handled as.
    pub service_account: Option<String>,
}

impl ReleaseId {
    pub fn of(plugin: &Plugin) -> Self {
        let (spec, name) = (&plugin.spec, plugin.name());
        let name = spec.release_name.clone().unwrap_or_else(|| match spec.target {
            Target::Management => {
                text::name(name, &text::hash(&json!([plugin.namespace(), name])), RELEASE_NAME_LIMIT)
            }
            Target::Workload => release_name_after(name),
        });
        Self {
            storage_namespace: spec.storage_namespace.as_ref().unwrap_or(&spec.target_namespace).clone(),
            name,
            // The CRD demands a name. Should one be missing anyway, that must not mean Flux's own rights.
            service_account: (spec.target == Target::Management)
                .then(|| spec.service_account_name.clone().unwrap_or_else(|| "default".to_owned())),
        }
    }

    pub fn held_by(release: &HelmRelease) -> Self {
        let field = |name: &str| release.spec[name].as_str().unwrap_or_default().to_owned();
        let service_account = release.spec["kubeConfig"].is_null().then(|| field("serviceAccountName"));
        Self { storage_namespace: field("storageNamespace"), name: field("releaseName"), service_account }
    }

    pub fn location(&self) -> Location {
        if self.service_account.is_some() { Location::Management } else { Location::Workload }
    }
}

/// An object's name, shortened if it is too long for a release.
pub(crate) fn release_name_after(name: &str) -> String {
    if name.len() > RELEASE_NAME_LIMIT {
        text::name(name, &text::hash(&json!(name)), RELEASE_NAME_LIMIT)
    } else {
        name.to_owned()
    }
}

impl PartialEq for ReleaseId {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.storage_namespace, self.location())
            == (&other.name, &other.storage_namespace, other.location())
    }
}

impl std::fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.storage_namespace, self.name)
    }
}

/// Ownership goes by labels and not by UID, so that it survives a restore. A HelmRelease left by an
/// earlier Plugin of this name that put something else somewhere else is not this Plugin's:
/// updating it would make Flux uninstall.
pub(crate) fn belongs_to(release: &HelmRelease, plugin: &Plugin) -> bool {
    release.name() == plugin.name()
        && release.label(keys::PLUGIN) == Some(plugin.name())
        && release.label(keys::CLUSTER) == Some(&plugin.spec.cluster_name)
        && release.annotation(PLACEMENT).is_none_or(|hash| hash == placement(plugin))
}

fn placement(plugin: &Plugin) -> String {
    let (spec, release) = (&plugin.spec, ReleaseId::of(plugin));
    let chart = spec.chart.as_ref().map_or_else(|| json!(spec.chart_ref), |chart| json!(chart.name));
    let mut parts =
        vec![json!(release.storage_namespace), json!(release.name), json!(spec.target_namespace), chart];
    parts.extend((spec.target == Target::Management).then(|| json!(spec.target)));
    text::hash(&json!(parts))
}

fn spec(plugin: &Plugin, cluster: &WorkloadCluster) -> Value {
    let (wanted, release) = (&plugin.spec, ReleaseId::of(plugin));
    let chart_ref = match &wanted.chart {
        Some(chart) => json!({ "kind": Kind::Chart.name(), "name": source::chart_name(chart) }),
        None => json!(wanted.chart_ref),
    };
    let mut spec = json!({
        "chartRef": chart_ref,
        "kubeConfig": (wanted.target == Target::Workload).then_some(&cluster.spec.kube_config),
        "serviceAccountName": release.service_account,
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
        "valuesFrom": (!wanted.values_from.is_empty()).then_some(&wanted.values_from),
        "postRenderers": (!wanted.post_renderers.is_empty()).then_some(&wanted.post_renderers),
    });
    spec["install"]["createNamespace"] = json!(creates_namespace(plugin));
    // An uninstall by Flux would pass no guard, and take the chart's CRDs and Namespaces with all that is in them.
    if let Some(strategy) = spec
        .pointer_mut("/upgrade/remediation/strategy")
        .filter(|_| wanted.on_collateral != Some(OnCollateral::Delete))
    {
        *strategy = json!("rollback");
    }
    without_nulls(spec)
}

pub(crate) fn creates_namespace(plugin: &Plugin) -> bool {
    plugin.spec.install.as_ref().and_then(|install| install.create_namespace).unwrap_or(true)
}

/// `None` means that unmoor did not see the cluster before the first install.
pub(crate) fn has_made_namespace(release: &HelmRelease) -> Option<bool> {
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
    nudge: &str,
    makes_namespace: Option<bool>,
) -> Write {
    let spec = spec(plugin, cluster);
    let mut metadata = json!({ "labels": { keys::PLUGIN: plugin.name(), keys::CLUSTER: cluster.name() },
        "annotations": { SPEC_HASH: text::hash(&spec), PLACEMENT: placement(plugin), NUDGE: nudge },
    });
    if let Some(makes) = makes_namespace {
        metadata["annotations"][MADE_NAMESPACE] = json!(makes.to_string());
    }
    share::mark(cx, &mut metadata);
    Write::create(Kind::Release, plugin.key(), json!({ "metadata": metadata, "spec": spec }))
}

/// Whether the HelmRelease says what the Plugin says. Fields that the API server defaults, or that
/// a Plugin cannot set, do not count.
pub(crate) fn is_current(release: &HelmRelease, plugin: &Plugin, cluster: &WorkloadCluster) -> bool {
    let wanted = spec(plugin, cluster);
    release.annotation(SPEC_HASH) == Some(&text::hash(&wanted))
        && contains(&release.spec, &wanted)
        && ["values", "kubeConfig"].iter().all(|field| release.spec[field] == wanted[field])
}

/// Brings the spec up to date, which also lifts a suspension.
pub(crate) fn update(release: &HelmRelease, plugin: &Plugin, cluster: &WorkloadCluster) -> Write {
    let spec = spec(plugin, cluster);
    let (hash, placement) = (text::hash(&spec), placement(plugin));
    let edits = [
        (SPEC_HASH, Some(&*hash)),
        (PLACEMENT, Some(&*placement)),
        (SUSPENDED_FOR, None),
        (ORPHANED_AT, None),
    ];
    Write::set(release, "update", [annotations(release, &edits), ("/spec", spec)])
}

/// The write that makes a HelmRelease ready for Flux to uninstall, if it needs one. It touches
/// nothing that would start an upgrade.
pub(crate) fn arm(release: &HelmRelease, plugin: &Plugin, cluster: &WorkloadCluster) -> Option<Write> {
    let wanted = spec(plugin, cluster);
    let mut armed = release.spec.clone();
    let fields = armed.as_object_mut()?;
    fields.retain(|field, value| field != "suspend" || *value == false);
    for field in [
        "kubeConfig",
        "serviceAccountName",
        "releaseName",
        "targetNamespace",
        "storageNamespace",
        "timeout",
        "uninstall",
    ] {
        fields.insert(field.to_owned(), wanted[field].clone());
    }
    if let Some(Value::Object(uninstall)) = fields.get_mut("uninstall") {
        // Flux's CRD fills this in, and the comparison below is exact.
        uninstall.entry("deletionPropagation").or_insert(json!("background"));
    }
    let armed = without_nulls(armed);
    let edits = [annotations(release, &[(SUSPENDED_FOR, None)]), ("/spec", armed.clone())];
    (armed != release.spec).then(|| Write::set(release, "prepare the uninstall of", edits))
}

fn contains(actual: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(field, value)| contains(&actual[field], value)),
        _ => actual == wanted,
    }
}
