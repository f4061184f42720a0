//! Discovery: from a cluster provider's object to a WorkloadCluster, and on to its teardown.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, eventually, mentions};
use unmoor_e2e::fleet::{Fleet, outcomes};
use unmoor_e2e::sandbox::providers::{
    CLUSTER_API, CLUSTER_API_V1BETA1, GREENHOUSE, KAMAJI, MANAGED, Provider, SVELTOS,
};

crate::harness::scenarios! {
    together: [
        a_cluster_api_cluster_is_destroyed,
        a_kamaji_control_plane_is_destroyed,
        a_sveltos_cluster_is_deregistered,
        a_greenhouse_cluster_is_deregistered,
        labels_and_annotations_follow_the_origin,
        what_is_hand_written_or_part_of_another_cluster_is_passed_by,
        case_51_a_cluster_that_a_person_deleted_stays_away,
        the_first_contact_waits_for_the_origin,
    ],
    alone: [a_crd_may_come_change_and_go]
}

/// An object appears, a preset installs on it, and the object is deleted.
async fn life(
    fleet: &Fleet,
    api: Provider,
    finalizers: &[&str],
    [mode, cause, outcome]: [&str; 3],
) -> Result<()> {
    let metadata = json!({ "labels": { "env": "prod" }, "finalizers": finalizers });
    let cluster = fleet.discovered(api, "edge", json!({ "metadata": metadata })).await?;
    if !fleet.presets.exists("dns").await? {
        fleet
            .preset(
                "dns",
                json!({ "templatedValues": { "greeting": "{{ cluster.ref.kind }} {{ cluster.name }}" } }),
            )
            .await?;
    }
    fleet.installed("dns-edge").await?;
    assert_eq!(cluster.addon("dns").await?["data"]["greeting"], format!("{} edge", api.kind.1));

    let before = fleet.settle(&cluster).await?;
    fleet.objects(api.kind).delete("edge").await?;
    let report = fleet.torn_down("edge", "Clean").await?;
    assert_eq!([&report["status"]["mode"], &report["status"]["cause"]], [mode, cause]);
    assert_eq!(outcomes(&report), [format!("dns-edge={outcome}")]);
    fleet.rolled_out("dns", 0).await?;
    assert_eq!(cluster.contacts()?, before);
    cluster.has("dns").await
}

const DESTROYED: [&str; 3] = ["Destroy", "ClusterRefDestroyed", "Skipped"];
const DEREGISTERED: [&str; 3] = ["Detach", "ClusterRefDeregistered", "Retained"];

async fn a_cluster_api_cluster_is_destroyed(fleet: &Fleet) -> Result<()> {
    life(fleet, CLUSTER_API, &["cluster.cluster.x-k8s.io"], DESTROYED).await
}

async fn a_kamaji_control_plane_is_destroyed(fleet: &Fleet) -> Result<()> {
    life(fleet, KAMAJI, &["finalizer.kamaji.clastix.io"], DESTROYED).await
}

/// The origin has no finalizer, so only the watch sees it go.
async fn a_sveltos_cluster_is_deregistered(fleet: &Fleet) -> Result<()> {
    life(fleet, SVELTOS, &[], DEREGISTERED).await
}

async fn a_greenhouse_cluster_is_deregistered(fleet: &Fleet) -> Result<()> {
    life(fleet, GREENHOUSE, &["greenhouse.sap/cleanup"], DEREGISTERED).await
}

async fn labels_and_annotations_follow_the_origin(fleet: &Fleet) -> Result<()> {
    let annotations = json!({ "unmoor.dev/deletion-policy": "Offboard", "unmoor.dev/teardown-timeout": "90s", "unmoor.dev/drain": "Volumes, LoadBalancers" });
    let metadata = json!({ "labels": { "env": "prod", "zone": "a", "applyset.kubernetes.io/part-of": "theirs" }, "annotations": annotations });
    let spec =
        fleet.discoverable_origin(KAMAJI, "edge", json!({ "metadata": metadata })).await?["spec"].take();
    assert_eq!(
        json!([spec["deletionPolicy"], spec["teardownTimeout"], spec["drain"]]),
        json!(["Offboard", "90s", ["LoadBalancers", "Volumes"]])
    );

    fleet.clusters.label("edge", json!({ "mine": "yes" })).await?;
    fleet.edit_cluster("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    let annotations = json!({ "unmoor.dev/teardown-timeout": "soon", "unmoor.dev/drain": null, "unmoor.dev/kubeconfig-key": "admin.svc" });
    let edit =
        json!({ "metadata": { "labels": { "env": "test", "zone": null }, "annotations": annotations } });
    fleet.objects(KAMAJI.kind).patch("edge", edit).await?;
    let cluster = fleet
        .clusters
        .until("edge", "follow", |cluster| cluster["metadata"]["labels"]["env"] == "test")
        .await?;
    assert_eq!(
        cluster["metadata"]["labels"],
        json!({ "env": "test", "mine": "yes", MANAGED: "true", "unmoor.dev/discovered": "kamaji" })
    );
    let spec = &cluster["spec"];
    assert_eq!(
        json!([spec["deletionPolicy"], spec["teardownTimeout"], spec["drain"]]),
        json!(["Destroy", "90s", null])
    );
    assert_eq!(
        spec["kubeConfig"]["secretRef"],
        json!({ "name": "edge-admin-kubeconfig", "key": "admin.svc" })
    );
    mentions(
        &fleet.event("edge", "AnnotationIgnored").await?,
        &["unmoor.dev/teardown-timeout must be a duration"],
    );
    Ok(())
}

async fn what_is_hand_written_or_part_of_another_cluster_is_passed_by(fleet: &Fleet) -> Result<()> {
    let managed = json!({ "metadata": { "labels": { MANAGED: "true", "env": "prod" } } });
    fleet.register("mine", json!({})).await?;
    fleet.register("alias", json!({ "clusterRef": KAMAJI.reference("referred") })).await?;
    let provider =
        fleet.objects(unmoor_e2e::sandbox::crds::KAMAJI_CONTROL_PLANE).create("hosted", json!({})).await?;
    let owner = json!({ "apiVersion": provider["apiVersion"], "kind": provider["kind"], "name": "hosted", "uid": provider["metadata"]["uid"] });
    for (api, name, extra) in [
        (KAMAJI, "mine", json!({})),
        (KAMAJI, "referred", json!({})),
        (KAMAJI, "hosted", json!({ "metadata": { "ownerReferences": [owner] } })),
        (KAMAJI, "unlabelled", json!({ "metadata": { "labels": null } })),
        (KAMAJI, &"n".repeat(64), json!({})),
        (SVELTOS, "pulled", json!({ "spec": { "pullMode": true } })),
    ] {
        fleet.origin(api, name, api::merged(managed.clone(), extra)).await?;
    }
    for api in [KAMAJI, SVELTOS] {
        fleet.discoverable_origin(api, &format!("last-{}", api.kind.2), json!({})).await?;
    }
    let clusters = fleet.clusters.list("").await?;
    assert_eq!(
        Vec::from_iter(clusters.iter().map(api::name_of)),
        ["alias", "last-sveltosclusters", "last-tenantcontrolplanes", "mine"]
    );
    assert_eq!([&clusters[3]["metadata"]["labels"], &clusters[3]["spec"]["clusterRef"]], [&Value::Null; 2]);
    Ok(())
}

async fn case_51_a_cluster_that_a_person_deleted_stays_away(fleet: &Fleet) -> Result<()> {
    for (api, name) in [(SVELTOS, "edge"), (CLUSTER_API, "capi"), (KAMAJI, "tenant"), (GREENHOUSE, "green")] {
        let origins = fleet.objects(api.kind);
        fleet.discoverable_origin(api, name, json!({})).await?;
        let report = fleet.tear_down(name, "Clean").await?;
        fleet.reports().delete(api::name_of(&report)).await?;

        // A move or a restore brings the origin with its annotations, under another UID.
        let annotations = origins.get(name).await?["metadata"]["annotations"].take();
        origins.delete(name).await?;
        let metadata = json!({ "labels": { MANAGED: "true" }, "annotations": annotations });
        fleet.origin(api, name, json!({ "metadata": metadata })).await?;
        fleet.discoverable_origin(api, &format!("later-{name}"), json!({})).await?;
        assert!(!fleet.clusters.exists(name).await?);

        origins.annotate(name, json!({ "unmoor.dev/dismissed": null })).await?;
        fleet.clusters.until(name, "be discovered again", |_| true).await?;
    }
    Ok(())
}

async fn the_first_contact_waits_for_the_origin(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.workload("edge").await?;
    fleet.set_kubeconfig("edge", fleet.kubeconfig(&cluster, "fleet")).await?;
    fleet.origin(CLUSTER_API, "edge", json!({ "metadata": { "labels": { MANAGED: "true" } } })).await?;
    fleet.clusters.until_condition("edge", "Ready", false, "ClusterRefNotReady").await?;
    assert_eq!(cluster.network.connections(), 0);
    fleet.objects(CLUSTER_API.kind).patch_status("edge", (CLUSTER_API.ready_status)()).await?;
    fleet.connected("edge").await?;

    fleet
        .register(
            "odd",
            json!({ "clusterRef": { "apiGroup": "example.org", "kind": "Cluster", "name": "odd" } }),
        )
        .await?;
    mentions(
        &fleet.clusters.until_condition("odd", "Ready", false, "ClusterRefUnsupported").await?,
        &["Cluster.cluster.x-k8s.io"],
    );
    Ok(())
}

async fn a_crd_may_come_change_and_go(fleet: &Fleet) -> Result<()> {
    let (crds, name) = (fleet.sandbox.management.objects(api::CRD, ""), CLUSTER_API.kind.crd_name());
    crds.delete(&name).await?;
    crds.until_gone(&name).await?;
    fleet.sandbox.start_controller(&[]).await?;

    fleet.sandbox.apply_crds(vec![CLUSTER_API_V1BETA1.crd()?]).await?;
    eventually("v1beta1", async || Ok(fleet.objects(CLUSTER_API_V1BETA1.kind).list("").await.is_ok()))
        .await?;
    life(fleet, CLUSTER_API_V1BETA1, &[], DESTROYED).await?;

    // If this deletion were taken at face value, the cluster would lose its addon.
    let metadata =
        json!({ "labels": { "env": "prod" }, "annotations": { "unmoor.dev/deletion-policy": "Offboard" } });
    let cluster = fleet.discovered(CLUSTER_API_V1BETA1, "kept", json!({ "metadata": metadata })).await?;
    fleet.install("balancer", "kept", json!({ "onClusterDestroy": "Uninstall" })).await?;
    fleet.sandbox.apply_crds(vec![CLUSTER_API.crd()?]).await?;
    eventually("v1beta2", async || Ok(fleet.objects(CLUSTER_API.kind).list("").await.is_ok())).await?;
    let retire = r#"[{"op":"replace","path":"/spec/versions/0/served","value":false}]"#;
    fleet.sandbox.kubectl(&["patch", "crd", &name, "--type=json", "-p", retire], "").await?;
    fleet.objects(CLUSTER_API.kind).label("kept", json!({ "upgraded": "yes" })).await?;
    fleet
        .clusters
        .until("kept", "follow", |cluster| cluster["metadata"]["labels"]["upgraded"] == "yes")
        .await?;
    fleet.installed("dns-kept").await?;

    crds.delete(&name).await?;
    let report = fleet.torn_down("kept", "Clean").await?;
    assert_eq!([&report["status"]["mode"], &report["status"]["cause"]], ["Detach", "CrdRemoved"]);
    cluster.has("dns").await?;
    cluster.has("balancer").await?;
    crds.until_gone(&name).await?;
    fleet.sandbox.install().await
}
