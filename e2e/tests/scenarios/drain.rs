//! Draining a cluster that is destroyed. The scenario plays the cloud's controllers.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, CLAIM, Kind, SERVICE, is_terminating, items};
use unmoor_e2e::fleet::tenant::{CAPI_CLUSTER, shipped};
use unmoor_e2e::fleet::{Cluster, Fleet, outcomes, residue};
use unmoor_e2e::sandbox::Traffic;

use crate::mentions;

crate::scenarios! {
    together: [
        case_18_a_load_balancer_and_a_volume_go_before_their_controllers,
        case_18_what_does_not_go_is_named_with_hostname_and_handle,
        a_drain_that_cannot_list_is_unknown,
        a_claim_that_is_made_again_is_residue,
        only_destroy_drains,
    ]
}

const VOLUME: Kind = Kind("v1", "PersistentVolume", "persistentvolumes");
const POD: Kind = Kind("v1", "Pod", "pods");

fn draining(extra: Value) -> Value {
    api::merged(json!({ "deletionPolicy": "Destroy", "drain": ["LoadBalancers", "Volumes"] }), extra)
}

async fn claim(cluster: &Cluster, name: &str) -> Result<Value> {
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    cluster.objects(CLAIM).create(name, json!({ "spec": spec })).await
}

/// A load balancer, a mounted volume that goes with its claim, one that is retained, and a bystander Pod.
async fn load(fleet: &Fleet, cluster: &Cluster) -> Result<()> {
    fleet.install("cloud", "edge", json!({})).await?;
    for (name, type_) in [("public", "LoadBalancer"), ("inside", "ClusterIP")] {
        cluster
            .objects(SERVICE)
            .create(name, json!({ "spec": { "type": type_, "ports": [{ "port": 443 }] } }))
            .await?;
    }
    cluster
        .objects(SERVICE)
        .set_finalizers("public", &["service.kubernetes.io/load-balancer-cleanup"])
        .await?;
    cluster
        .objects(SERVICE)
        .patch_status(
            "public",
            json!({ "loadBalancer": { "ingress": [{ "hostname": "lb-7.example.org" }] } }),
        )
        .await?;
    cluster.objects(api::SERVICE_ACCOUNT).until("default", "exist", |_| true).await?;
    for (name, policy) in [("data", "Delete"), ("archive", "Retain")] {
        let uid = claim(cluster, name).await?["metadata"]["uid"].take();
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": { "storage": "1Gi" },
            "csi": { "driver": "disk.example.org", "volumeHandle": format!("vol-{name}") },
            "claimRef": { "namespace": fleet.namespace, "name": name, "uid": uid },
            "persistentVolumeReclaimPolicy": policy,
        });
        cluster.plane.objects(VOLUME, "").create(name, json!({ "spec": spec })).await?;
        let volumes = json!([{ "name": "disk", "persistentVolumeClaim": { "claimName": name } }]);
        // On a node it holds its claim. With no grace period it goes without a kubelet.
        let pod = json!({
            "nodeName": "worker",
            "terminationGracePeriodSeconds": 0,
            "containers": [{ "name": "app", "image": "app" }],
            "volumes": volumes,
        });
        cluster.objects(POD).create(name, json!({ "spec": pod })).await?;
    }
    Ok(())
}

/// What the cloud's controller does for a volume whose claim has gone.
async fn free_volume(cluster: &Cluster, name: &str) -> Result<()> {
    let volumes = cluster.plane.objects(VOLUME, "");
    volumes.set_finalizers(name, &[]).await?;
    volumes.delete(name).await
}

async fn case_18_a_load_balancer_and_a_volume_go_before_their_controllers(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.disposable_cluster("edge", draining(json!({}))).await?;
    load(fleet, &cluster).await?;
    fleet.origin(unmoor_e2e::fleet::origin::CLUSTER_API, "edge", json!({})).await?;
    fleet.let_controller_clean(&[]).await?;
    fleet.apply_policy(shipped("cluster-api")?).await?;
    fleet.clusters.delete("edge").await?;

    cluster.objects(SERVICE).until("public", "be deleted", is_terminating).await?;
    cluster.objects(POD).until_gone("data").await?;
    cluster.objects(CLAIM).until_gone("data").await?;
    mentions(
        &fleet.report("edge", "Running").await?["status"]["drains"].to_string(),
        &["lb-7.example.org", "vol-data"],
    );
    cluster.objects(SERVICE).set_finalizers("public", &[]).await?;
    assert!(
        !is_terminating(&fleet.plugins.get("cloud").await?)
            && fleet.objects(CAPI_CLUSTER).exists("edge").await?
    );
    assert!(
        !is_terminating(&cluster.plane.objects(VOLUME, "").get("data").await?),
        "deleting a volume loses its disk"
    );
    free_volume(&cluster, "data").await?;

    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["cloud=Skipped"]);
    assert!(!fleet.objects(CAPI_CLUSTER).exists("edge").await?);
    for (kind, spared) in [(SERVICE, "inside"), (CLAIM, "archive"), (POD, "archive")] {
        assert!(!is_terminating(&cluster.objects(kind).get(spared).await?));
    }
    Ok(())
}

async fn case_18_what_does_not_go_is_named_with_hostname_and_handle(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.disposable_cluster("edge", draining(json!({ "teardownTimeout": "1h" }))).await?;
    load(fleet, &cluster).await?;
    fleet.clusters.delete("edge").await?;
    cluster.objects(CLAIM).until_gone("data").await?;
    claim(&cluster, "late").await?;
    let has_seen_it = |report: &Value| report["status"]["drains"].to_string().contains("late");
    fleet
        .reports()
        .until(api::name_of(&fleet.report("edge", "Running").await?), "note the claim", has_seen_it)
        .await?;
    // The cluster dies in the middle, and the time runs out. Only the record is left to name things from.
    cluster.wire.set(Traffic::Cut);
    fleet.edit_cluster("edge", json!({ "teardownTimeout": "1s" })).await?;

    fleet.clusters.until_gone("edge").await?;
    let left =
        ["Service/public=Present", "PersistentVolume/data=Present", "PersistentVolumeClaim/late=Present"];
    let report = fleet.report("edge", "Residue").await?;
    let report = fleet
        .reports()
        .until(api::name_of(&report), "name all three", |report| residue(report) == left)
        .await?;
    let ids: Vec<&Value> =
        items(&report["status"]["residue"]).iter().map(|item| &item["externalId"]).collect();
    assert_eq!(ids[..2], ["lb-7.example.org", "vol-data"]);
    Ok(())
}

async fn a_drain_that_cannot_list_is_unknown(fleet: &Fleet) -> Result<()> {
    crate::policies::register(fleet, "edge", draining(json!({ "teardownTimeout": "2s" }))).await?;
    fleet.clusters.delete("edge").await?;
    let report = fleet.torn_down("edge", "Unknown").await?;
    assert_eq!(residue(&report), ["Unlisted/drain LoadBalancers=Unknown", "Unlisted/drain Volumes=Unknown"]);
    mentions(&report["status"]["residue"].to_string(), &["edge-kubeconfig does not exist"]);
    Ok(())
}

async fn a_claim_that_is_made_again_is_residue(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.disposable_cluster("edge", draining(json!({ "drain": ["Volumes"] }))).await?;
    load(fleet, &cluster).await?;
    fleet.clusters.delete("edge").await?;
    cluster.objects(CLAIM).until_gone("data").await?;
    claim(&cluster, "data").await?;
    free_volume(&cluster, "data").await?;
    assert_eq!(residue(&fleet.torn_down("edge", "Residue").await?), ["PersistentVolumeClaim/data=Present"]);
    assert!(!is_terminating(&cluster.objects(SERVICE).get("public").await?));
    Ok(())
}

async fn only_destroy_drains(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", draining(json!({ "deletionPolicy": "Detach" }))).await?;
    let before = fleet.settle(&cluster).await?;
    fleet.clusters.delete("edge").await?;
    fleet.torn_down("edge", "Clean").await?;
    assert_eq!(cluster.contacts()?, before);
    Ok(())
}
