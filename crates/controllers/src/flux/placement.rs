//! Which Helm release a Plugin or a HelmRelease means, and whether the two mean the same.
//!
//! The names and the hash are stored in users' clusters, so golden tests pin them.

use sha2::{Digest, Sha256};
use unmoor_api::{Location, Target};

use crate::prelude::*;

const RELEASE_NAME_LIMIT: usize = 53;

/// Which Helm release is meant: on the Plugin's cluster, or on the management cluster.
#[derive(Clone, Debug)]
pub struct ReleaseId {
    pub storage_namespace: String,
    pub name: String,
    /// The ServiceAccount that Flux impersonates, if the Helm release is on the management cluster.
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
            // The CRD requires a name. If one is missing anyway, Flux must not fall back to its own permissions.
            service_account: (spec.target == Target::Management)
                .then(|| spec.service_account_name.clone().unwrap_or_else(|| "default".to_owned())),
        }
    }

    /// The Helm release of any HelmRelease, with Flux's defaults applied.
    pub fn of_helm_release(release: &HelmRelease) -> Self {
        let account = field(release, "serviceAccountName").unwrap_or_default();
        Self {
            storage_namespace: field(release, "storageNamespace").unwrap_or(release.namespace()).to_owned(),
            name: release_name(release),
            service_account: (!release.spec.is_remote()).then(|| account.to_owned()),
        }
    }

    pub(crate) fn location(&self) -> Location {
        if self.service_account.is_some() { Location::Management } else { Location::Workload }
    }
}

/// An object's name, shortened if it is too long for a Helm release.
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

/// Whether the HelmRelease is this Plugin's. That goes by metadata and not by UID, so that it survives a restore. One
/// for another Helm release or namespace is not the Plugin's, because updating it would make Flux uninstall.
pub(crate) fn belongs_to(release: &HelmRelease, plugin: &Plugin) -> bool {
    release.name() == plugin.name()
        && release.managed_for() == Some(&plugin.spec.cluster_name)
        && release.annotation(keys::PLACEMENT) == Some(&placement(plugin))
        && is_in_place(release, plugin)
}

/// Whether what Flux has installed, if anything, is where the Plugin puts it.
fn is_in_place(release: &HelmRelease, plugin: &Plugin) -> bool {
    let id = ReleaseId::of(plugin);
    let agrees = |seen: &str, wanted: &str| seen.is_empty() || seen == wanted;
    super::helm_release::latest(release).is_none_or(|latest| {
        agrees(&latest.name, &id.name)
            && agrees(&latest.namespace, &plugin.spec.target_namespace)
            && agrees(release.status.storage_namespace.as_deref().unwrap_or_default(), &id.storage_namespace)
    })
}

/// The namespace that a HelmRelease installs into.
pub fn target_namespace(release: &HelmRelease) -> &str {
    field(release, "targetNamespace").unwrap_or(release.namespace())
}

fn field<'r>(release: &'r HelmRelease, name: &str) -> Option<&'r str> {
    release.spec[name].as_str().filter(|text| !text.is_empty())
}

/// The name that Flux gives the Helm release, shortened as Flux does it.
fn release_name(release: &HelmRelease) -> String {
    let name = match (field(release, "releaseName"), field(release, "targetNamespace")) {
        (Some(name), _) => name.to_owned(),
        (None, Some(namespace)) => format!("{namespace}-{}", release.name()),
        (None, None) => release.name().to_owned(),
    };
    if name.len() <= RELEASE_NAME_LIMIT {
        return name;
    }
    format!("{name:.40}-{:.12}", hex::encode(Sha256::digest(&name)))
}

/// A hash of the fields that must not change while the Helm release is installed.
pub fn placement(plugin: &Plugin) -> String {
    let (spec, release) = (&plugin.spec, ReleaseId::of(plugin));
    let chart = spec.chart.as_ref().map_or_else(|| json!(spec.chart_ref), |chart| json!(chart.name));
    let mut parts =
        vec![json!(release.storage_namespace), json!(release.name), json!(spec.target_namespace), chart];
    parts.extend((spec.target == Target::Management).then(|| json!(spec.target)));
    text::hash(&json!(parts))
}
