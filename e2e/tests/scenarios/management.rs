//! Plugins that install on the management cluster.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, CONFIG_MAP, SERVICE_ACCOUNT, mentions, text};
use unmoor_e2e::fleet::{Fleet, outcomes, residue};

use crate::policies::register;

crate::harness::scenarios! {
    together: [
        it_needs_no_reachable_cluster_and_is_uninstalled_in_every_mode,
        it_has_only_the_rights_of_its_account,
        without_its_account_it_stays,
        its_leftovers_are_read_as_its_account,
        clusters_share_the_management_clusters_release_names,
        a_move_leaves_it_running,
    ]
}

fn managed(extra: Value) -> Value {
    let spec = json!({
        "target": "Management",
        "serviceAccountName": "installer",
        "install": { "createNamespace": false },
        "values": { "namespaced": true },
    });
    api::merged(spec, extra)
}

async fn account(fleet: &Fleet, resources: &[&str]) -> Result<()> {
    if !fleet.objects(SERVICE_ACCOUNT).exists("installer").await? {
        fleet.objects(SERVICE_ACCOUNT).create("installer", json!({})).await?;
    }
    let rules = json!([{ "apiGroups": [""], "resources": resources, "verbs": ["*"] }]);
    fleet.grant(&format!("system:serviceaccount:{}:installer", fleet.namespace), rules).await
}

pub async fn prepare(fleet: &Fleet, spec: Value) -> Result<()> {
    account(fleet, &["secrets", "configmaps", "serviceaccounts"]).await?;
    register(fleet, "edge", spec).await
}

pub async fn install(fleet: &Fleet, cluster: &str, extra: Value) -> Result<String> {
    fleet.install("dns-record", cluster, managed(extra)).await?;
    let release = text(&fleet.plugins.get("dns-record").await?["status"]["releaseName"]).to_owned();
    assert!(fleet.objects(CONFIG_MAP).exists(&release).await?);
    Ok(release)
}

async fn it_needs_no_reachable_cluster_and_is_uninstalled_in_every_mode(fleet: &Fleet) -> Result<()> {
    prepare(fleet, json!({})).await?;
    for mode in ["Detach", "Offboard", "Destroy"] {
        let name = mode.to_lowercase();
        register(fleet, &name, json!({ "deletionPolicy": mode })).await?;
        let release = install(fleet, &name, json!({})).await?;
        assert!(release.starts_with("dns-record-"), "the default name is not unique across namespaces");
        fleet.clusters.delete(&name).await?;
        assert_eq!(outcomes(&fleet.torn_down(&name, "Clean").await?), ["dns-record=Uninstalled"]);
        assert!(!fleet.objects(CONFIG_MAP).exists(&release).await?);
    }
    Ok(())
}

async fn it_has_only_the_rights_of_its_account(fleet: &Fleet) -> Result<()> {
    prepare(fleet, json!({})).await?;
    fleet
        .add("greedy", "edge", managed(json!({ "releaseName": "greedy", "values": { "namespaced": false } })))
        .await?;
    mentions(&fleet.not_ready("greedy", "ReleaseFailed").await?, &["installer", "clusterroles"]);
    assert!(
        !fleet
            .sandbox
            .management
            .objects(api::CLUSTER_ROLE, "")
            .exists(&format!("{}:greedy", fleet.namespace))
            .await?
    );
    fleet.edit("greedy", json!({ "deletionPolicy": "Retain" })).await?;

    let unnamed = fleet.add("unnamed", "edge", managed(json!({ "serviceAccountName": null }))).await;
    mentions(&unnamed.expect_err("no account").to_string(), &["spec.serviceAccountName"]);
    let moved = fleet.edit("greedy", json!({ "target": "Workload", "serviceAccountName": null })).await;
    mentions(&moved.expect_err("another target").to_string(), &["spec.target: Forbidden: is immutable"]);
    Ok(())
}

async fn without_its_account_it_stays(fleet: &Fleet) -> Result<()> {
    prepare(fleet, json!({})).await?;
    let release = install(fleet, "edge", json!({})).await?;
    fleet.objects(SERVICE_ACCOUNT).delete("installer").await?;
    fleet.plugins.delete("dns-record").await?;
    mentions(&fleet.failing("dns-record", "ServiceAccountMissing").await?, &["installer"]);
    fleet.objects(SERVICE_ACCOUNT).create("installer", json!({})).await?;
    fleet.removed("dns-record", "Uninstalled").await?;
    assert!(!fleet.objects(CONFIG_MAP).exists(&release).await?);
    Ok(())
}

async fn its_leftovers_are_read_as_its_account(fleet: &Fleet) -> Result<()> {
    prepare(fleet, json!({})).await?;
    let release = install(
        fleet,
        "edge",
        json!({ "values": { "stuck": true }, "uninstall": { "disableWait": true, "timeout": "2s" } }),
    )
    .await?;
    let report = fleet.tear_down("edge", "Residue").await?;
    assert_eq!(residue(&report), [format!("ConfigMap/{release}=Present")]);
    assert_eq!(report["status"]["residue"][0]["location"], "Management");
    unmoor_e2e::fleet::follow(
        &report["status"]["residue"][0]["remedy"],
        fleet.sandbox.management.kubeconfig("admin")?,
    )
    .await?;
    fleet.report("edge", "Clean").await.map(drop)
}

async fn clusters_share_the_management_clusters_release_names(fleet: &Fleet) -> Result<()> {
    prepare(fleet, json!({})).await?;
    register(fleet, "other", json!({})).await?;
    install(fleet, "edge", json!({ "releaseName": "shared" })).await?;
    let before = fleet.objects(CONFIG_MAP).get("shared").await?;
    fleet.add("second", "other", managed(json!({ "releaseName": "shared" }))).await?;
    mentions(&fleet.not_ready("second", "Conflict").await?, &["Plugin dns-record"]);

    fleet.clusters.delete("edge").await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns-record=HandedOver"]);
    fleet.installed("second").await?;
    assert_eq!(fleet.objects(CONFIG_MAP).get("shared").await?["metadata"]["uid"], before["metadata"]["uid"]);
    Ok(())
}

async fn a_move_leaves_it_running(fleet: &Fleet) -> Result<()> {
    prepare(fleet, json!({})).await?;
    let release = install(fleet, "edge", json!({})).await?;
    fleet
        .clusters
        .patch(
            "edge",
            json!({ "metadata": { "annotations": { "clusterctl.cluster.x-k8s.io/delete-for-move": "" } } }),
        )
        .await?;
    fleet.clusters.delete("edge").await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns-record=Retained"]);
    assert!(fleet.objects(CONFIG_MAP).exists(&release).await?);
    Ok(())
}
