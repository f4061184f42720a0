//! Fakes of Flux, the kubeconfig Secrets and the probes for a dry run. Each behaves as the real one last did.

use k8s_openapi::ByteString;
use unmoor_api::condition::{self, ClusterReason, REACHABLE};
use unmoor_controllers::fleet::access;
use unmoor_controllers::fleet::plugin_status::held_collateral;
use unmoor_controllers::flux::helm_release;
use unmoor_controllers::prelude::*;
use unmoor_controllers::{Observed, Probe, ProbeFailure, WorkloadRequest};

use super::overlay::Overlay;
use super::workload::live_permit;

/// A plan reads no Secret, so this stands in for every valid kubeconfig.
const ANY_KUBECONFIG: &str = "{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}], \
    clusters: [{name: a, cluster: {server: 'https://dry-run.invalid'}}], users: [{name: a, user: {token: a}}]}";

fn last_failure(cluster: &WorkloadCluster) -> Option<ClusterReason> {
    let reachable = condition::find(&cluster.status.as_ref()?.conditions, REACHABLE)?;
    reachable.reason.parse().ok().filter(|_| reachable.status == "False")
}

impl Overlay<'_> {
    /// A kubeconfig Secret that is missing, invalid or valid, as the cluster's status says of the real one.
    pub(crate) fn secret(&self, key: &Key) -> Option<Object> {
        let clusters = self.all(Kind::Cluster).filter_map(Object::as_cluster);
        let entries = clusters.filter(|cluster| access::secret_key(cluster) == *key).filter_map(|cluster| {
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

    /// Answers a request to a workload cluster. A drain finds nothing. `cx` has the live reads.
    pub(crate) fn answer(
        &mut self,
        cx: &Context,
        request: &WorkloadRequest,
        observed: &mut Observed,
    ) -> Decision<()> {
        match request {
            WorkloadRequest::Probe(permit) if self.workloads.is_live => {
                observed
                    .workload
                    .probed(permit, cx.observed.workload.probe(&live_permit(cx, permit.cluster())?)?.clone());
            }
            WorkloadRequest::Probe(permit) => {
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
                observed.workload.probed(permit, result);
            }
            WorkloadRequest::Inspect(permit, queries) => {
                let answers = Batch::all(
                    queries.iter().map(|query| self.workloads.answer(cx, &permit.viewpoint(), query)),
                )?;
                for (query, answer) in queries.iter().zip(answers) {
                    observed.workload.inspected(permit.viewpoint(), query.clone(), answer);
                }
            }
            WorkloadRequest::List(_, kinds) => {
                kinds.iter().for_each(|&kind| observed.workload.listed_for_drain(kind, Ok(Vec::new())))
            }
            WorkloadRequest::Write(permit, writes) => {
                for write in writes {
                    self.workloads.delete(permit.viewpoint(), write);
                    observed.workload.wrote_remote(write, None);
                }
            }
        }
        Ok(())
    }

    /// The real Plugin, if it is held over collateral. Without `--live`, a dry run cannot find that collateral itself.
    pub fn unseen_hold(&self, key: &Key) -> Option<&Object> {
        let live = self.live.listed_object(Kind::Plugin, key).filter(|_| !self.workloads.is_live);
        live.filter(|plugin| plugin.as_plugin().and_then(held_collateral).is_some())
    }

    /// Removes Flux's finalizer from every deleted HelmRelease, except those whose uninstall is failing or held.
    pub(crate) fn run_flux(&mut self) {
        let is_finalized = |release: &HelmRelease| {
            helm_release::is_suspended(release)
                || (helm_release::confirmed_failure(release).is_none()
                    && self.unseen_hold(&release.key()).is_none())
        };
        let deleted = self
            .all(Kind::HelmRelease)
            .filter(|object| object.is_terminating() && object.typed().is_ok_and(is_finalized));
        for release in deleted.cloned().collect::<Vec<_>>() {
            let is_uninstalled = !release.typed().is_ok_and(helm_release::is_suspended);
            let is_installing = release.typed().is_ok_and(|it| helm_release::running_action(it).is_some());
            if let Some(plugin) = self.peek(Kind::Plugin, &release.key()).filter(|_| is_uninstalled).cloned()
            {
                plugin.as_plugin().into_iter().for_each(|plugin| self.workloads.uninstall(plugin));
                // Post-delete hooks are assumed to succeed. The controller learns that from a watch, which a plan lacks.
                self.edit(&plugin, |plugin| {
                    plugin
                        .pointer_mut("/status/uninstall/postDeleteHooks")
                        .into_iter()
                        .for_each(|hooks| *hooks = json!([]));
                    // Flux finishes a running install first, so there will be something to uninstall.
                    let record = plugin.pointer_mut("/status/uninstall").filter(|_| is_installing);
                    if let Some(record) = record.filter(|record| record["neverAttempted"] == true) {
                        (record["neverAttempted"], record["inventory"]) = (json!(false), json!([]));
                    }
                });
            }
            self.edit(&release, |release| release["metadata"]["finalizers"] = json!([]));
        }
    }
}
