//! The few fields that unmoor keeps of an object on the cluster that a Helm release is on.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use unmoor_api::{ObjectRef, keys};
use unmoor_engine::json::{items, text};
use unmoor_engine::{Key, Resource, Write};

use crate::objects::{Kind, Meta};

/// Helm's annotation for an object that it is not to delete.
pub(crate) const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// Kinds, each as its API group and name.
pub mod kinds {
    pub const API_SERVICE: (&str, &str) = ("apiregistration.k8s.io", "APIService");
    pub const CLAIM: (&str, &str) = ("", "PersistentVolumeClaim");
    pub const CLUSTER_ROLE: (&str, &str) = ("rbac.authorization.k8s.io", "ClusterRole");
    pub const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");
    pub const JOB: (&str, &str) = ("batch", "Job");
    pub const MUTATING: (&str, &str) = ("admissionregistration.k8s.io", "MutatingWebhookConfiguration");
    pub const NAMESPACE: (&str, &str) = ("", "Namespace");
    pub const POD: (&str, &str) = ("", "Pod");
    pub const SECRET: (&str, &str) = ("", "Secret");
    pub const SERVICE: (&str, &str) = ("", "Service");
    pub const SERVICE_ACCOUNT: (&str, &str) = ("", "ServiceAccount");
    pub const STATEFUL_SET: (&str, &str) = ("apps", "StatefulSet");
    pub const VALIDATING: (&str, &str) = ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration");
}

/// An object, without its data and without its annotations, which may repeat that data.
#[derive(Clone, Debug)]
pub struct LiveObject {
    pub resource: Arc<Resource>,
    /// Only Helm's record keeps its labels.
    metadata: ObjectMeta,
    pub(crate) has_annotations: bool,
    /// The Helm release that applied it last, as its target namespace and name.
    pub(crate) release: Option<Key>,
    pub(crate) kept_by: Option<KeptBy>,
    /// An upgrade heeds only the exact value `keep`.
    pub(crate) survives_upgrades: bool,
    pub detail: Detail,
}

/// Who annotated an object with `helm.sh/resource-policy: keep`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeptBy {
    Chart,
    Unmoor,
    Someone,
}

#[derive(Clone, Debug)]
pub enum Detail {
    None,
    /// `objects` is `None` if the CRD serves no version.
    Crd {
        objects: Option<Resource>,
        conversion: Option<Callee>,
    },
    /// One for each webhook of a configuration, or the one of an APIService.
    Calls(Vec<Callee>),
    /// What the names of a StatefulSet's claims have before their ordinal.
    ClaimPrefixes(Vec<String>),
    /// Kubernetes deletes the object with this one, although it has no ownerReference.
    GoesWith(ObjectRef),
    /// An aggregated ClusterRole that was deleted, and that Kubernetes made again from its cache a moment later.
    MadeAgain,
    /// A claim that Kubernetes made, as it does for a StatefulSet. Anyone can give a claim such a name and labels.
    MadeByKubernetes,
    /// A Job or a Pod that has not ended.
    Running,
}

/// Something that the API server calls.
#[derive(Clone, Debug)]
pub struct Callee {
    /// `None` for a URL.
    pub service: Option<Key>,
    /// What happens without it, in words.
    pub breaks: String,
}

impl Meta for LiveObject {
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl LiveObject {
    /// Whether more than the metadata is needed of this kind.
    pub fn needs_spec(resource: &Resource) -> bool {
        [kinds::CRD, kinds::API_SERVICE, kinds::MUTATING, kinds::VALIDATING, kinds::STATEFUL_SET]
            .contains(&(&resource.group, &resource.kind))
    }

    /// Whether a read by name needs the status of this kind, which a hook may have. A list does without.
    pub fn needs_status(resource: &Resource) -> bool {
        [kinds::JOB, kinds::POD].contains(&(&resource.group, &resource.kind))
    }

    /// `None` means that the JSON is no object.
    pub fn decode(resource: &Arc<Resource>, json: &Value) -> Option<Self> {
        let (fields, kind) = (&json["metadata"], (&*resource.group, &*resource.kind));
        let annotation = |name: &str| fields["annotations"][name].as_str();
        let is_record = kind == kinds::SECRET && fields["labels"]["owner"] == "helm";
        let metadata = ObjectMeta {
            name: Some(fields["name"].as_str()?.to_owned()),
            namespace: field(fields, "namespace")?,
            uid: field(fields, "uid")?,
            resource_version: field(fields, "resourceVersion")?,
            creation_timestamp: field(fields, "creationTimestamp")?,
            deletion_timestamp: field(fields, "deletionTimestamp")?,
            finalizers: field(fields, "finalizers")?,
            owner_references: field(fields, "ownerReferences")?,
            labels: if is_record { field(fields, "labels")? } else { None },
            ..ObjectMeta::default()
        };
        let release =
            annotation("meta.helm.sh/release-namespace").zip(annotation("meta.helm.sh/release-name"));
        let detail = match kind {
            kinds::CRD => crd(&json["spec"]),
            kinds::MUTATING | kinds::VALIDATING => {
                Detail::Calls(items(&json["webhooks"]).iter().map(webhook).collect())
            }
            kinds::API_SERVICE => Detail::Calls(vec![api_service(&json["spec"])]),
            kinds::STATEFUL_SET => Detail::ClaimPrefixes(claim_prefixes(metadata.name(), &json["spec"])),
            ("", "Endpoints") => {
                Detail::GoesWith(ObjectRef::new(kinds::SERVICE, metadata.namespace(), metadata.name()))
            }
            kinds::SECRET if let Some(account) = annotation("kubernetes.io/service-account.name") => {
                Detail::GoesWith(ObjectRef::new(kinds::SERVICE_ACCOUNT, metadata.namespace(), account))
            }
            kinds::CLUSTER_ROLE if is_made_by_aggregation(fields) => Detail::MadeAgain,
            kinds::CLAIM if items(&fields["managedFields"]).iter().any(is_creation_by_kubernetes) => {
                Detail::MadeByKubernetes
            }
            kinds::JOB if is_unfinished(&json["status"]) => Detail::Running,
            kinds::POD if matches!(text(&json["status"]["phase"]), "Pending" | "Running" | "Unknown") => {
                Detail::Running
            }
            _ => Detail::None,
        };
        Some(Self {
            resource: Arc::clone(resource),
            metadata,
            has_annotations: fields["annotations"].is_object(),
            release: release.map(|(namespace, name)| Key::new(namespace, name)),
            kept_by: kept_by(fields),
            survives_upgrades: annotation(RESOURCE_POLICY) == Some("keep"),
            detail,
        })
    }

    pub(crate) fn is(&self, kind: (&str, &str)) -> bool {
        (&*self.resource.group, &*self.resource.kind) == kind
    }

    /// Whether a person or another tool, and not its chart, has annotated it to be kept.
    pub(crate) fn is_marked_by_someone(&self) -> bool {
        self.kept_by == Some(KeptBy::Someone)
    }

    /// Whether its annotation is meant to keep it past an uninstall. unmoor's own is only against upgrades.
    pub(crate) fn is_meant_to_stay(&self) -> bool {
        matches!(self.kept_by, Some(KeptBy::Chart | KeptBy::Someone))
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new((&self.resource.group, &self.resource.kind), self.namespace(), self.name())
    }

    pub(crate) fn callees(&self) -> &[Callee] {
        match &self.detail {
            Detail::Crd { conversion, .. } => conversion.as_slice(),
            Detail::Calls(callees) => callees,
            _ => &[],
        }
    }

    pub(crate) fn deletion(&self) -> Write<Kind> {
        Write::delete_from(&self.resource, self.meta())
    }
}

fn field<T: for<'de> Deserialize<'de>>(metadata: &Value, name: &str) -> Option<Option<T>> {
    Option::deserialize(&metadata[name]).ok()
}

/// With no rules left to aggregate, the controller applies only a name, and the API server records no manager for that.
fn is_made_by_aggregation(metadata: &Value) -> bool {
    match items(&metadata["managedFields"]) {
        [] => metadata["labels"].is_null() && metadata["annotations"].is_null(),
        [only] => only["manager"] == "clusterrole-aggregation-controller",
        _ => false,
    }
}

/// Kubernetes edits every claim that it binds, but only a claim's maker sets its access modes.
fn is_creation_by_kubernetes(entry: &Value) -> bool {
    matches!(text(&entry["manager"]), "kube-controller-manager" | "k3s")
        && entry["fieldsV1"]["f:spec"]["f:accessModes"].is_object()
}

/// A Job that fails has no Pod while it waits to try again, so only its conditions tell that it has ended.
fn is_unfinished(job_status: &Value) -> bool {
    let is_end = |it: &Value| it["status"] == "True" && matches!(text(&it["type"]), "Complete" | "Failed");
    job_status["startTime"].is_string() && !items(&job_status["conditions"]).iter().any(is_end)
}

fn kept_by(metadata: &Value) -> Option<KeptBy> {
    let annotations = &metadata["annotations"];
    let is_set_by_helm = |entry: &Value| {
        text(&entry["manager"]).starts_with("helm")
            && entry["fieldsV1"]["f:metadata"]["f:annotations"][format!("f:{RESOURCE_POLICY}")].is_object()
    };
    if !text(&annotations[RESOURCE_POLICY]).trim().eq_ignore_ascii_case("keep") {
        None
    } else if annotations[keys::KEPT_FROM_UPGRADES].is_string() {
        Some(KeptBy::Unmoor)
    } else if items(&metadata["managedFields"]).iter().any(is_set_by_helm) {
        Some(KeptBy::Chart)
    } else {
        Some(KeptBy::Someone)
    }
}

pub(crate) fn claim_prefixes(stateful_set: &str, spec: &Value) -> Vec<String> {
    let templates = items(&spec["volumeClaimTemplates"]).iter();
    templates.map(|template| format!("{}-{stateful_set}-", text(&template["metadata"]["name"]))).collect()
}

fn service(reference: &Value) -> Option<Key> {
    Some(Key::new(reference["namespace"].as_str()?, reference["name"].as_str()?))
}

fn crd(spec: &Value) -> Detail {
    // The stored version is read without a conversion webhook, which may be down.
    let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
    let version = served.max_by_key(|version| version["storage"] == true);
    let (group, kind, plural) =
        (text(&spec["group"]), text(&spec["names"]["kind"]), text(&spec["names"]["plural"]));
    let objects = version.map(|version| Resource {
        namespaced: spec["scope"] == "Namespaced",
        ..Resource::namespaced(group, text(&version["name"]), kind, plural)
    });
    let conversion =
        service(&spec["conversion"]["webhook"]["clientConfig"]["service"]).map(|service| Callee {
            service: Some(service),
            breaks: format!("requests that need a {kind} in another version fail"),
        });
    Detail::Crd { objects, conversion }
}

fn webhook(webhook: &Value) -> Callee {
    let resources = items(&webhook["rules"]).iter().flat_map(|rule| items(&rule["resources"]));
    let resources = unmoor_engine::text::some_of(resources.map(text));
    let breaks = match text(&webhook["failurePolicy"]) {
        "Ignore" => format!("writes to {resources} are slowed, and pass unchecked"),
        _ => format!("writes to {resources} fail"),
    };
    Callee { service: service(&webhook["clientConfig"]["service"]), breaks }
}

fn api_service(spec: &Value) -> Callee {
    let (group, version) = (text(&spec["group"]), text(&spec["version"]));
    Callee {
        service: service(&spec["service"]),
        breaks: format!("discovery of {group}/{version} fails, and no namespace can finish terminating"),
    }
}
