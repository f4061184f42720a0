//! Which Plugin owns a Helm release: adoption, conflicts, handover and orphans.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::mentions;
use unmoor_e2e::fleet::Fleet;

crate::harness::scenarios! {
    together: [
        case_20_a_hand_installed_release_is_adopted,
        a_second_plugin_for_a_release_waits_and_is_handed_it,
        two_plugins_for_one_release_deleted_together_uninstall_it,
        a_foreign_helm_release_is_never_written,
        an_orphaned_helm_release_is_released_after_ten_minutes,
        a_new_plugin_of_an_old_name_does_not_move_the_old_release,
        a_move_uninstalls_nothing,
    ]
}

async fn case_20_a_hand_installed_release_is_adopted(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    let install = ["install", "dns", "e2e/charts/addon", "--create-namespace", "-n", &fleet.namespace];
    cluster.plane.run("helm", &install, "").await?;
    let before = cluster.addon("dns").await?;

    fleet
        .install("edge-dns", "edge", json!({ "releaseName": "dns", "values": { "greeting": "adopted" } }))
        .await?;
    let after = cluster.addon("dns").await?;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["data"]["greeting"], "adopted");

    fleet.remove("edge-dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn a_second_plugin_for_a_release_waits_and_is_handed_it(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("old", "edge", json!({ "releaseName": "dns" })).await?;
    let before = cluster.addon("dns").await?;
    for name in ["new", "passer-by"] {
        fleet.add(name, "edge", json!({ "releaseName": "dns", "chart": { "version": "1.1.0" } })).await?;
        mentions(&fleet.not_ready(name, "Conflict").await?, &["Plugin old"]);
        assert!(!fleet.releases.exists(name).await?);
    }
    fleet.remove("passer-by", "NeverInstalled").await?;

    mentions(&fleet.remove("old", "HandedOver").await?, &["Plugin new"]);
    fleet.installed("new").await?;
    let after = cluster.addon("dns").await?;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["data"]["version"], "1.1.0");
    Ok(())
}

async fn two_plugins_for_one_release_deleted_together_uninstall_it(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("a", "edge", json!({ "releaseName": "dns" })).await?;
    fleet.add("b", "edge", json!({ "releaseName": "dns" })).await?;
    fleet.not_ready("b", "Conflict").await?;
    fleet.plugins.delete_all().await?;
    fleet.removed("a", "Uninstalled").await?;
    fleet.removed("b", "NeverInstalled").await?;
    cluster.lacks("dns").await
}

async fn a_foreign_helm_release_is_never_written(fleet: &Fleet) -> Result<()> {
    fleet.cluster("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    let spec =
        json!({ "suspend": true, "interval": "1h", "chartRef": { "kind": "HelmChart", "name": "theirs" } });
    for name in ["dns", "cni"] {
        fleet.releases.create(name, json!({ "spec": spec })).await?;
        fleet.add(name, "edge", json!({})).await?;
        mentions(&fleet.not_ready(name, "Conflict").await?, &["is not this Plugin's"]);
    }
    fleet.releases.delete("cni").await?;
    fleet.installed("cni").await?;

    fleet.tear_down("edge", "Clean").await?;
    let is_our_write = |request: &Value| {
        request["user"]["username"] == unmoor_e2e::sandbox::ACCOUNT
            && request["verb"] != "get"
            && request["requestURI"].to_string().contains(&format!("{}/helmreleases/dns", fleet.namespace))
    };
    assert!(!fleet.audit()?.iter().any(is_our_write));
    fleet.releases.delete("dns").await?;
    fleet.releases.until_gone("dns").await
}

/// Deletes a Plugin behind the controller's back, as stripping its finalizer in a hurry does.
async fn lose(fleet: &Fleet, plugin: &str) -> Result<()> {
    fleet.edit_cluster("edge", json!({ "suspend": true })).await?;
    fleet.plugins.delete(plugin).await?;
    fleet.pending(plugin, "ClusterPaused").await?;
    fleet.strip(plugin).await?;
    fleet.edit_cluster("edge", json!({ "suspend": false })).await?;
    fleet.releases.until(plugin, "be marked", is_marked).await.map(drop)
}

fn is_marked(release: &Value) -> bool {
    release["metadata"]["annotations"]["unmoor.dev/orphaned-at"].is_string()
}

async fn let_ten_minutes_pass(fleet: &Fleet, release: &str) -> Result<()> {
    let earlier = (jiff::Timestamp::now() - jiff::SignedDuration::from_mins(10)).to_string();
    fleet
        .releases
        .patch(release, json!({ "metadata": { "annotations": { "unmoor.dev/orphaned-at": earlier } } }))
        .await
        .map(drop)
}

async fn an_orphaned_helm_release_is_released_after_ten_minutes(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    lose(fleet, "dns").await?;
    let orphan = fleet.releases.get("dns").await?;
    fleet.install("dns", "edge", json!({})).await?;
    let restored = fleet.releases.until("dns", "be taken up again", |release| !is_marked(release)).await?;
    assert_eq!(restored["metadata"]["uid"], orphan["metadata"]["uid"]);

    lose(fleet, "dns").await?;
    let_ten_minutes_pass(fleet, "dns").await?;
    fleet.releases.until_gone("dns").await?;
    cluster.has("dns").await
}

async fn a_new_plugin_of_an_old_name_does_not_move_the_old_release(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    lose(fleet, "dns").await?;
    fleet.add("dns", "edge", json!({ "releaseName": "other" })).await?;
    fleet.not_ready("dns", "Conflict").await?;
    let_ten_minutes_pass(fleet, "dns").await?;
    fleet.installed("dns").await?;
    cluster.has("dns").await?;
    cluster.has("other").await
}

async fn a_move_uninstalls_nothing(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.install_many("edge", 2).await?;
    let before = fleet.settle(&cluster).await?;
    let moved =
        json!({ "metadata": { "annotations": { "clusterctl.cluster.x-k8s.io/delete-for-move": "" } } });
    fleet.plugins.patch("addon-1", moved.clone()).await?;
    fleet.remove("addon-1", "Retained").await?;
    fleet.clusters.patch("edge", moved).await?;
    fleet.clusters.delete("edge").await?;

    assert_eq!(fleet.torn_down("edge", "Clean").await?["status"]["mode"], "Detach");
    assert_eq!(cluster.contacts()?, before);
    cluster.has("addon-1").await?;
    cluster.has("addon-2").await
}
