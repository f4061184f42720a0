//! The finalizers, labels and annotations that users and other tools see.

/// Holds a Plugin or a WorkloadCluster until unmoor has finished with it.
pub const FINALIZER: &str = "unmoor.dev/cleanup";

/// Label: the WorkloadCluster that a HelmRelease or a report is about.
pub const CLUSTER: &str = "unmoor.dev/cluster";
/// Label: the Plugin that a HelmRelease or a report is about.
pub const PLUGIN: &str = "unmoor.dev/plugin";
/// Label: the namespace of a report's subject.
pub const NAMESPACE: &str = "unmoor.dev/namespace";
/// Label: the preset that a Plugin comes from, which `dependsOn[].preset` matches.
pub const PRESET: &str = "unmoor.dev/preset";
/// Label: marks a HelmChart or a HelmRepository as unmoor's.
pub const SOURCE: &str = "unmoor.dev/source";

/// Annotation on a WorkloadCluster: the UID of its `kube-system` namespace at first contact.
pub const IDENTITY: &str = "unmoor.dev/identity";
/// Annotation that `clusterctl move` sets before it deletes an object that it has copied.
pub const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
