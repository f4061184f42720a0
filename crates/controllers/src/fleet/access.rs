//! Who gets a permit to contact a workload cluster, and what a probe of it means.

use k8s_openapi::api::core::v1::Secret;
use unmoor_api::condition::{ClusterReason, FailedReason};

use crate::prelude::*;
use crate::workload::{Permit, PermitId, Probe, ProbeFailure, kubeconfig};

/// The last read of a cluster comes this long before a teardown's permit expires, so that it can still name what is
/// left.
pub(crate) const LAST_READ: SignedDuration = SignedDuration::from_secs(3);

/// A cluster that may be contacted: it is neither deleted nor suspended, or its owner has opted in.
#[derive(Clone, Copy)]
pub struct ContactableCluster<'a> {
    pub cluster: &'a WorkloadCluster,
    /// When the opt-in expires.
    pub until: Option<Timestamp>,
}

impl ContactableCluster<'_> {
    pub fn permit(self, cx: &Context) -> Decision<Result<Permit, ClusterError>> {
        cx.observed.require_live()?;
        let cluster = self.cluster;
        let (secret, key) = (secret_key(cluster), &cluster.spec.kube_config.secret_ref.key);
        let missing = |message| Ok(Err(ClusterError { reason: ClusterReason::KubeConfigMissing, message }));
        let Some(found) = cx.observed.get::<Secret>(&secret)?.filter(|found| !found.is_terminating()) else {
            return missing(format!(
                "Secret {secret} does not exist; create it, with the kubeconfig in the key {key}"
            ));
        };
        let read = |key: &str| found.data.as_ref()?.get(key);
        let other_key = (key == "value" && read(key).is_none()).then_some("value.yaml");
        let Some(bytes) = read(other_key.unwrap_or(key)) else {
            return missing(format!(
                "Secret {secret} has no key {key}; add it, or correct spec.kubeConfig.secretRef.key"
            ));
        };
        let id = PermitId {
            uid: cluster.uid().to_owned(),
            generation: cluster.generation(),
            request: cluster.reconcile_requested_at(),
            secret_version: found.metadata.resource_version.clone().unwrap_or_default(),
            other_key,
        };
        Ok(kubeconfig::parse(&bytes.0)
            .map(|credentials| Permit::new(cluster.key(), id, credentials, self.until))
            .map_err(|cause| ClusterError::invalid(cluster, cause)))
    }

    /// Confirms, live, that the Secret exists and that the cluster answers and is still the same.
    pub fn confirm(self, cx: &Context) -> Decision<Result<Permit, ClusterError>> {
        let permit = match self.permit(cx)? {
            Ok(permit) => permit,
            Err(error) => return Ok(Err(error)),
        };
        let last = cx.history.probe.as_ref().filter(|record| record.permit == *permit.id());
        let permit = permit.expecting(last.and_then(|record| record.result.clone().ok()));
        Ok(verify_probe(self.cluster, cx.observed.workload.probe(&permit)?).map(|_| permit))
    }
}

/// Why a cluster cannot be worked on.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterError {
    pub reason: ClusterReason,
    pub message: String,
}

impl ClusterError {
    pub fn failed_reason(&self) -> FailedReason {
        match self.reason {
            ClusterReason::KubeConfigMissing => FailedReason::KubeConfigMissing,
            ClusterReason::KubeConfigInvalid => FailedReason::KubeConfigInvalid,
            ClusterReason::IdentityChanged => FailedReason::IdentityChanged,
            _ => FailedReason::ClusterUnreachable,
        }
    }

    fn invalid(cluster: &WorkloadCluster, cause: impl std::fmt::Display) -> Self {
        let message = format!("The kubeconfig in Secret {} is refused: {cause}", secret_key(cluster));
        Self { reason: ClusterReason::KubeConfigInvalid, message }
    }
}

pub fn secret_key(cluster: &WorkloadCluster) -> Key {
    Key::new(cluster.namespace(), &cluster.spec.kube_config.secret_ref.name)
}

pub(crate) fn verify_probe<'a>(
    cluster: &WorkloadCluster,
    result: &'a Result<Probe, ProbeFailure>,
) -> Result<&'a Probe, ClusterError> {
    let (name, secret) = (cluster.name(), secret_key(cluster));
    let (reason, message) = match result {
        Ok(probe) if cluster.annotation(keys::IDENTITY).is_none_or(|known| known == probe.identity) => {
            return Ok(probe);
        }
        Ok(_) => {
            let mut message = format!(
                "Secret {secret} leads to another cluster than the one first registered as {name}; restore the kubeconfig"
            );
            // A teardown would drain the cluster that was accepted.
            if !cluster.is_terminating() {
                message += &format!(
                    ", or accept the new cluster with: kubectl -n {} annotate workloadcluster {name} {}-",
                    cluster.namespace(),
                    keys::IDENTITY
                );
            }
            (ClusterReason::IdentityChanged, message)
        }
        Err(ProbeFailure::Unreachable(cause)) => (
            ClusterReason::ClusterUnreachable,
            format!(
                "Cluster {name} does not answer ({cause}); bring it back, or correct the server in Secret {secret}"
            ),
        ),
        Err(ProbeFailure::Unauthorized(cause)) => (
            ClusterReason::Unauthorized,
            format!("Cluster {name} refuses the credentials ({cause}); renew them in Secret {secret}"),
        ),
        Err(ProbeFailure::Unusable(cause)) => return Err(ClusterError::invalid(cluster, cause)),
    };
    Err(ClusterError { reason, message })
}
