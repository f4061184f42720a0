//! Flux and the workload clusters in a rehearsal. They go on as they were last seen to do.

use k8s_openapi::ByteString;
use serde_json::json;
use unmoor_api::condition::{self, ClusterReason, REACHABLE};
use unmoor_api::flux::HelmRelease;
use unmoor_api::{WorkloadCluster, keys};

use super::stage::Stage;
use crate::contact::{self, Probe, ProbeFailure};
use crate::flux::release;
use crate::world::facts::Facts;
use crate::world::object::{Key, Kind, Meta, Object};
use crate::world::query::Read;
use crate::world::step::Contact;

/// No Secret is read for a plan.
const ANY_KUBECONFIG: &str = "{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}], \
    clusters: [{name: a, cluster: {server: 'https://rehearsal.invalid'}}], users: [{name: a, user: {token: a}}]}";

fn last_failure(cluster: &WorkloadCluster) -> Option<ClusterReason> {
    let reachable = condition::find(&cluster.status.as_ref()?.conditions, REACHABLE)?;
    reachable.reason.parse().ok().filter(|_| reachable.status == "False")
}

impl Stage<'_> {
    /// A kubeconfig Secret that fares as the real one last did.
    pub(super) fn secret(&self, key: &Key) -> Option<Object> {
        let clusters = self.all(Kind::Cluster).filter_map(Object::as_cluster);
        let entries = clusters.filter(|cluster| contact::secret_key(cluster) == *key).filter_map(|cluster| {
            let text = match last_failure(cluster) {
                Some(ClusterReason::KubeConfigMissing) => return None,
                Some(ClusterReason::KubeConfigInvalid) => "",
                _ => ANY_KUBECONFIG,
            };
            Some((cluster.spec.kube_config.secret_ref.key.clone(), json!(ByteString(text.into()))))
        });
        let data: serde_json::Map<_, _> = entries.collect();
        let metadata = json!({ "namespace": key.namespace, "name": key.name });
        (!data.is_empty())
            .then(|| Object::decode(Kind::Secret, json!({ "metadata": metadata, "data": data })))
    }

    /// An uninstall leaves nothing, and a drain finds nothing.
    pub(super) fn answer(&self, contact: &Contact, facts: &mut Facts) {
        match contact {
            Contact::Probe(permit) => {
                let cluster = self.peek(Kind::Cluster, permit.cluster()).and_then(Object::as_cluster);
                let found = |identity: &str| {
                    Ok(Probe { identity: identity.to_owned(), version: None, ready_nodes: None })
                };
                let result = match cluster.and_then(last_failure) {
                    None => found(
                        cluster.and_then(|cluster| cluster.annotation(keys::IDENTITY)).unwrap_or_default(),
                    ),
                    Some(ClusterReason::IdentityChanged) => found("another"),
                    Some(ClusterReason::Unauthorized) => {
                        Err(ProbeFailure::Unauthorized("as last probed".to_owned()))
                    }
                    Some(_) => Err(ProbeFailure::Unreachable("as last probed".to_owned())),
                };
                facts.probed(permit, result);
            }
            Contact::Inspect(_, objects) => {
                objects.iter().for_each(|object| facts.inspected(object.clone(), Read::Absent))
            }
            Contact::List(_, kind) => facts.listed_cargo(*kind, Ok(Vec::new())),
            Contact::Delete(_, deletions) => {
                deletions.iter().for_each(|deletion| facts.jettisoned(deletion, None))
            }
        }
    }

    /// Flux lets go of every deleted HelmRelease, unless it is failing to uninstall that one.
    pub(super) fn run_flux(&mut self) {
        let goes = |release: &HelmRelease| {
            release::is_suspended(release) || release::confirmed_failure(release).is_none()
        };
        let deleted = self
            .all(Kind::Release)
            .filter(|object| object.is_terminating() && object.typed().is_ok_and(goes));
        for release in deleted.cloned().collect::<Vec<_>>() {
            self.edit(&release, |release| release["metadata"]["finalizers"] = json!([]));
        }
    }
}
