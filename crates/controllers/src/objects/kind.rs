//! The kinds that unmoor knows without discovery.

use serde_json::json;
use unmoor_api::ClusterRef;
use unmoor_engine::{Key, Resource, text};

use crate::providers::{Provider, provider_of};

/// A kind of the management cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Cluster,
    Plugin,
    Preset,
    Policy,
    Report,
    HelmRelease,
    HelmChart,
    HelmRepository,
    /// A Secret in which unmoor gives Flux a Plugin's manifests. Only its metadata is read.
    Manifests,
    Secret,
    ServiceAccount,
    Namespace,
    Crd,
    /// The kind of a cluster provider that a clusterRef names.
    Origin(Provider),
    /// Cluster API's Machine. Only its metadata is read.
    Machine,
    /// Any kind that a policy names. Its [`Resource`] says which.
    Other,
}

impl Kind {
    /// The kinds whose CRDs are unmoor's.
    pub const OURS: [Self; 5] = [Self::Cluster, Self::Plugin, Self::Preset, Self::Policy, Self::Report];

    fn names(self) -> [&'static str; 4] {
        match self {
            Self::Cluster => ["unmoor.dev", "v1alpha1", "WorkloadCluster", "workloadclusters"],
            Self::Plugin => ["unmoor.dev", "v1alpha1", "Plugin", "plugins"],
            Self::Preset => ["unmoor.dev", "v1alpha1", "PluginPreset", "pluginpresets"],
            Self::Origin(provider) => {
                [provider.adapter().group, "", provider.adapter().kind, provider.adapter().plural]
            }
            Self::Machine => ["cluster.x-k8s.io", "", "Machine", "machines"],
            Self::Policy => ["unmoor.dev", "v1alpha1", "TeardownPolicy", "teardownpolicies"],
            Self::Report => ["unmoor.dev", "v1alpha1", "TeardownReport", "teardownreports"],
            Self::HelmRelease => ["helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases"],
            Self::HelmChart => ["source.toolkit.fluxcd.io", "v1", "HelmChart", "helmcharts"],
            Self::HelmRepository => ["source.toolkit.fluxcd.io", "v1", "HelmRepository", "helmrepositories"],
            Self::Secret | Self::Manifests => ["", "v1", "Secret", "secrets"],
            Self::ServiceAccount => ["", "v1", "ServiceAccount", "serviceaccounts"],
            Self::Other => ["", "", "object", "objects"],
            Self::Namespace => ["", "v1", "Namespace", "namespaces"],
            Self::Crd => {
                ["apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions"]
            }
        }
    }

    /// The API group, which is empty for the core group.
    pub fn group(self) -> &'static str {
        self.names()[0]
    }

    /// The version that unmoor speaks. It is empty where the kind's CRD decides.
    pub fn version(self) -> &'static str {
        self.names()[1]
    }

    /// The kind as the API server spells it.
    pub fn name(self) -> &'static str {
        self.names()[2]
    }

    /// The resource as it stands in a URL.
    pub fn plural(self) -> &'static str {
        self.names()[3]
    }

    /// Where its objects are kept.
    pub fn resource(self) -> Resource {
        let [group, version, kind, plural] = self.names().map(str::to_owned);
        let namespaced = !matches!(self, Self::Policy | Self::Report | Self::Namespace | Self::Crd);
        Resource { group, version, kind, plural, namespaced }
    }

    /// Whether a watch keeps its objects in memory. The others are always read live.
    pub fn is_cached(self) -> bool {
        self.crd().is_some() || matches!(self, Self::Namespace | Self::Manifests | Self::Crd)
    }

    /// The CRD that serves it, unless it is built in.
    pub fn crd(self) -> Option<Key> {
        let built_in = matches!(
            self,
            Self::Secret | Self::Manifests | Self::ServiceAccount | Self::Namespace | Self::Crd | Self::Other
        );
        (!built_in).then(|| Key::global(format!("{}.{}", self.plural(), self.group())))
    }
}

/// The object that a clusterRef names. `None` means that no provider has its kind.
pub fn locate(namespace: &str, reference: &ClusterRef) -> Option<(Kind, Key)> {
    Some((Kind::Origin(provider_of(reference)?), Key::new(namespace, &reference.name)))
}

/// The key of the TeardownReport about an object. The UID gives a later object of the same name its own report.
pub fn report_key(subject: &Key, uid: &str) -> Key {
    let stem = format!("{}-{}", subject.namespace, subject.name);
    Key::global(text::name(&stem, &text::hash(&json!(uid))[..8], 253))
}
