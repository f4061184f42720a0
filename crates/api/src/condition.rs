//! Condition types and their reasons. `docs/reference/conditions.md` says what to do about each.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use strum::{Display, EnumString, VariantNames};

/// The object is as its spec asks.
pub const READY: &str = "Ready";
/// kstatus: work is under way.
pub const RECONCILING: &str = "Reconciling";
/// kstatus: nothing will change until a person acts.
pub const STALLED: &str = "Stalled";
/// The last probe of the cluster succeeded.
pub const REACHABLE: &str = "Reachable";
/// Cluster API will keep the cluster's workers until its teardown is done with them.
pub const MACHINES_HOOKED: &str = "MachinesHooked";
/// A Plugin's removal is under way.
pub const UNINSTALL_PENDING: &str = "UninstallPending";
/// A Plugin's removal needs a person.
pub const UNINSTALL_FAILED: &str = "UninstallFailed";

/// The condition of this type, if there is one.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Whether the condition of this type is there and True.
pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status == "True")
}

/// Reasons of a WorkloadCluster's conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[non_exhaustive]
pub enum ClusterReason {
    /// The API server answered, and it is the same cluster.
    Connected,
    /// The API server did not answer.
    ClusterUnreachable,
    /// The API server refused the credentials.
    Unauthorized,
    /// The Secret, or its key, does not exist.
    KubeConfigMissing,
    /// The kubeconfig is malformed, or uses something that is not allowed.
    KubeConfigInvalid,
    /// The kubeconfig now leads to another cluster.
    IdentityChanged,
    /// `spec.suspend` is set.
    Suspended,
    /// Its clusterRef is paused.
    ClusterRefPaused,
    /// Its clusterRef is not ready, and the cluster has never been contacted.
    ClusterRefNotReady,
    /// Its clusterRef is of a kind that unmoor does not know.
    ClusterRefUnsupported,
    /// A worker Machine has unmoor's pre-terminate hook.
    Hooked,
    /// No worker Machine has the hook yet.
    HookMissing,
    /// The cluster has no worker Machine that could have the hook.
    NoMachines,
    /// The teardown waits for others that began before it, and its clock has not started.
    Queued,
    /// The teardown is under way.
    TearingDown,
    /// An Offboard is past its deadline, or a `Hold` step has left something.
    Blocked,
    /// A request to the management cluster failed.
    RequestFailed,
    /// The object does not decode.
    Unreadable,
}

/// Reasons of `Ready` on a Plugin that is not being deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[non_exhaustive]
pub enum PluginReason {
    /// Flux has installed the current spec.
    Installed,
    /// Flux is working on it.
    Progressing,
    /// Flux could not install or upgrade the Helm release. It is tried again with backoff.
    ReleaseFailed,
    /// The chart could not be fetched, or a ConfigMap or Secret of the manifests is missing.
    SourceNotReady,
    /// The manifests are empty, malformed or too large. The last valid ones stay.
    InvalidManifests,
    /// The WorkloadCluster does not exist.
    ClusterNotFound,
    /// The WorkloadCluster is not reachable yet, or no longer.
    ClusterNotReady,
    /// The WorkloadCluster is suspended, or its clusterRef is paused.
    ClusterPaused,
    /// The WorkloadCluster or the namespace is being deleted.
    ClusterLeaving,
    /// The HelmRelease is suspended until the cluster is back.
    Parked,
    /// A dependency is missing or not Ready.
    DependencyNotReady,
    /// The Plugin depends on itself.
    DependencyCycle,
    /// The Helm release, one of its objects, or the HelmRelease's name belongs to something else.
    Conflict,
    /// The Helm release is there already, with values whose ConfigMap or Secret is not.
    ValuesMissing,
    /// The Plugin sets a field that the installed Flux does not have.
    UnsupportedField,
    /// A CRD or Namespace of the Helm release was being deleted when Flux applied it.
    ObjectDeleted,
    /// `chartRef` names another namespace, and the controller does not allow that.
    AccessDenied,
    /// The Plugin or its HelmRelease is suspended.
    Suspended,
    /// A request failed.
    RequestFailed,
    /// The object does not decode.
    Unreadable,
}

/// Reasons of `UninstallPending`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantNames)]
#[non_exhaustive]
pub enum PendingReason {
    /// Plugins that depend on this one, or have objects that would go with it, go first.
    WaitingForDependents,
    /// Custom resources that would go with the Helm release go first, while their operator still runs.
    DeletingCollateral,
    /// Flux has not removed its finalizer from the HelmRelease.
    WaitingForFlux,
    /// Another controller's finalizer holds the HelmRelease.
    WaitingForFinalizer,
    /// The HelmRelease is gone, and the workload cluster is being checked.
    Verifying,
    /// The WorkloadCluster is suspended, or its clusterRef is paused.
    ClusterPaused,
}

/// Reasons of `UninstallFailed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[non_exhaustive]
pub enum FailedReason {
    /// Helm's uninstall failed.
    HelmUninstallFailed,
    /// The cluster did not answer, or refused the credentials.
    ClusterUnreachable,
    /// The Secret, or its key, does not exist.
    KubeConfigMissing,
    /// The kubeconfig is malformed, or uses something that is not allowed.
    KubeConfigInvalid,
    /// The ServiceAccount of a Plugin for the management cluster does not exist.
    ServiceAccountMissing,
    /// The kubeconfig now leads to another cluster.
    IdentityChanged,
    /// The removal would destroy objects that are not the Helm release's, or that could not be ruled out.
    WouldDestroyData,
    /// The HelmRelease outlived `uninstall.timeout`.
    Timeout,
    /// A request is forbidden, or still fails after `uninstall.timeout`.
    RequestFailed,
}

/// Reasons of `Ready` on a TeardownPolicy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantNames)]
#[non_exhaustive]
pub enum PolicyReason {
    /// Every step can run.
    Valid,
    /// A step is refused.
    InvalidStep,
    /// The controller lacks a verb that a step needs.
    MissingPermission,
    /// A step names a kind that the server does not serve.
    KindNotServed,
    /// A request to the management cluster failed.
    RequestFailed,
    /// The object does not decode.
    Unreadable,
}

/// Reasons of a PluginPreset's conditions and failures, besides those that it repeats from its Plugins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantNames)]
#[non_exhaustive]
pub enum PresetReason {
    /// Every matching cluster has the current Plugin, and it is Ready.
    Installed,
    /// Some Plugins are not current or not Ready yet.
    Progressing,
    /// The preset is deleted, and its Plugins stay until `removal.settle` has passed.
    Settling,
    /// Removals wait for approval, or for the Plugins that depend on them.
    RemovalHeld,
    /// A change has failed on one cluster, and reaches no other.
    RolloutHalted,
    /// A stage is done, and the next waits for its `soak` time.
    Soaking,
    /// A stage is done, and the next waits for `unmoor approve`.
    AwaitingApproval,
    /// A template does not render for a cluster.
    RenderFailed,
    /// The template differs from a Plugin in a field that cannot change.
    ImmutableField,
    /// The name of a Plugin is taken.
    Conflict,
    /// A Plugin is failing.
    PluginFailed,
    /// `namespaceSelector` is set outside unmoor's own namespace.
    AccessDenied,
    /// Another preset is to take a Helm release over, and has no Plugin for it yet.
    WaitingForHeir,
    /// A request to the management cluster failed.
    RequestFailed,
}
