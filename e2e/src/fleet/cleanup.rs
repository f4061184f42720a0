//! The end of every scenario: it deletes everything, confirms that by live reads, and checks the promises.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Fleet;
use crate::api::{self, condition, name_of, text};
use crate::promises::Record;
use crate::sandbox::charts::PASSWORD;
use crate::sandbox::providers;

/// How every certificate and key in a kubeconfig starts.
const BEGIN_IN_BASE64: &str = "LS0tLS1CRUdJT";

/// How every ServiceAccount token starts.
const JWT_HEADER: &str = "eyJhbGciOi";

impl Fleet {
    pub(super) async fn clean_up(&self) -> Result<()> {
        for plugin in self.plugins.list("").await? {
            if let Some(reason) = condition(&plugin, "UninstallFailed")["reason"].as_str() {
                self.failing(name_of(&plugin), reason).await?;
            }
        }
        let clusters = self.clusters.list("").await?;
        // A later controller would discover an origin that is left, or the origin would block its CRD's deletion.
        // A sandbox with nodes has no provider's CRD.
        for origins in
            providers::ALL.iter().filter(|_| !self.sandbox.has_nodes()).map(|api| self.objects(api.kind))
        {
            for object in origins.list(providers::MANAGED).await? {
                origins
                    .patch(name_of(&object), json!({ "metadata": { "labels": null, "finalizers": null } }))
                    .await?;
            }
        }
        for cluster in &clusters {
            self.edit_cluster(
                name_of(cluster),
                json!({ "deletionPolicy": "Detach", "suspend": false, "clusterRef": null }),
            )
            .await?;
        }
        for objects in [&self.clusters, &self.presets, &self.plugins] {
            objects.delete_all().await?;
            objects.until_none("").await?;
        }

        for name in self.recorder.names(api::PLUGIN).union(&self.recorder.names(api::RELEASE)) {
            ensure!(!self.releases.exists(name).await?, "HelmRelease {name} is still there");
        }
        ensure!(self.releases.list("").await?.is_empty(), "a HelmRelease is still there");
        for kind in [api::CHART, api::REPOSITORY, api::SECRET] {
            self.objects(kind).until_none("unmoor.dev/source").await?;
        }
        let policies = self.sandbox.management.objects(api::POLICY, "");
        if policies.exists(&self.namespace).await? {
            policies.delete(&self.namespace).await?;
        }
        let mut record = Record::of(&self.namespace);
        record.follow(&self.sandbox.management, &self.planes.lock().await)?;
        record.check()?;
        self.check_the_clusters(&mut record).await?;
        self.check_read_only_commands()?;
        self.check_for_leaked_secrets(clusters).await?;
        for cluster in self.borrowed.lock().await.drain(..) {
            self.sandbox.give_back(cluster.plane.clone()).await;
        }
        Ok(())
    }

    async fn check_for_leaked_secrets(&self, mut outputs: Vec<Value>) -> Result<()> {
        outputs.extend(self.objects(api::EVENT).list("").await?);
        outputs.extend(self.reports().list(&format!("unmoor.dev/namespace={}", self.namespace)).await?);
        outputs.extend(self.recorder.all_states(api::PLUGIN));
        let outputs = [json!(outputs).to_string(), self.sandbox.controller_log()?];
        let tokens = json!(["fleet", "fleet-renewed"].map(|user| self.sandbox.pki().token(user)));
        for secret in
            api::items(&tokens).iter().map(text).chain([PASSWORD, "-----BEGIN", BEGIN_IN_BASE64, JWT_HEADER])
        {
            ensure!(
                !outputs.iter().any(|outputs| outputs.contains(secret)),
                "a secret reached a log, status, Event or report"
            );
        }
        let is_lost_write =
            |line: &&str| line.contains(&self.namespace) && line.contains("dropped the change");
        ensure!(
            outputs[1].lines().find(is_lost_write).is_none(),
            "the API server dropped one of unmoor's writes"
        );
        Ok(())
    }
}
