//! Draining a cluster that is destroyed. The scenario plays the cloud's controllers.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, CLAIM, Kind, POD, SERVICE, is_terminating, items, mentions};
use unmoor_e2e::fleet::cloud::free;
use unmoor_e2e::fleet::tenant::{CAPI_CLUSTER, policy, shipped};
use unmoor_e2e::fleet::{Cluster, Fleet, outcomes, residue};
use unmoor_e2e::sandbox::providers::CLUSTER_API;
use unmoor_e2e::sandbox::{Traffic, crds};

crate::harness::scenarios! {
    together: [
        case_18_and_67_a_load_balancer_and_a_volume_go_before_their_controllers,
        case_18_what_does_not_go_is_named_with_hostname_and_handle,
        a_drain_that_cannot_list_is_unknown,
        a_claim_that_is_made_again_is_residue,
        only_destroy_drains,
        case_63_each_kind_goes_in_its_turn_and_is_on_the_receipt,
        the_report_of_a_dead_cluster_names_what_it_had,
        a_webhook_that_refuses_a_drain_is_named,
        case_65_and_66_the_cause_and_the_reasons_stay_true,
    ]
}

const VOLUME: Kind = Kind("v1", "PersistentVolume", "persistentvolumes");
const INGRESS: Kind = Kind("networking.k8s.io/v1", "Ingress", "ingresses");
const STATEFUL_SET: Kind = Kind("apps/v1", "StatefulSet", "statefulsets");
const GATEWAY: Kind = Kind("gateway.networking.k8s.io/v1", "Gateway", "gateways");
const SNAPSHOT: Kind = Kind("snapshot.storage.k8s.io/v1", "VolumeSnapshot", "volumesnapshots");
const CONTENT: Kind = Kind("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent", "volumesnapshotcontents");
const NODE_POOL: Kind = Kind("karpenter.sh/v1", "NodePool", "nodepools");
const NODE_CLAIM: Kind = Kind("karpenter.sh/v1", "NodeClaim", "nodeclaims");
const BUCKET: Kind = Kind("example.org/v1", "Bucket", "buckets");

fn draining(extra: Value) -> Value {
    api::merged(json!({ "deletionPolicy": "Destroy", "drain": ["LoadBalancers", "Volumes"] }), extra)
}

pub async fn claim(cluster: &Cluster, name: &str) -> Result<Value> {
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
        // A Pod on a node holds its claim. With no grace period, it can be deleted without a kubelet.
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

fn freed(report: &Value) -> Vec<&Value> {
    items(&report["status"]["drains"])
        .iter()
        .flat_map(|it| items(&it["freed"]))
        .map(|it| &it["externalId"])
        .collect()
}

/// What the cloud's controller does for a volume whose claim has gone.
async fn free_volume(cluster: &Cluster, name: &str) -> Result<()> {
    let volumes = cluster.plane.objects(VOLUME, "");
    volumes.set_finalizers(name, &[]).await?;
    volumes.delete(name).await
}

async fn case_18_and_67_a_load_balancer_and_a_volume_go_before_their_controllers(
    fleet: &Fleet,
) -> Result<()> {
    let cluster = fleet.disposable_cluster("edge", draining(json!({}))).await?;
    load(fleet, &cluster).await?;
    fleet.origin(CLUSTER_API, "edge", json!({})).await?;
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

    let report = fleet.torn_down("edge", "Clean").await?;
    assert_eq!(outcomes(&report), ["cloud=Skipped"]);
    assert_eq!(freed(&report), ["lb-7.example.org", "vol-data"]);
    assert_eq!(report["status"]["kept"][0]["externalId"], "vol-archive");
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
    // The cluster dies during the drain, and the time runs out. The report can name only what was recorded.
    cluster.network.set(Traffic::Cut);
    fleet.edit_cluster("edge", json!({ "teardownTimeout": "1s" })).await?;

    fleet.clusters.until_gone("edge").await?;
    let left = [
        "Service/public=Present",
        "PersistentVolume/data=Present",
        "PersistentVolumeClaim/late=Present",
        "Unlisted/drain LoadBalancers=Unknown",
        "Unlisted/drain Volumes=Unknown",
    ];
    let report = fleet.report("edge", "Residue").await?;
    let report = fleet
        .reports()
        .until(api::name_of(&report), "name all that it knows", |report| residue(report) == left)
        .await?;
    let ids: Vec<&Value> =
        items(&report["status"]["residue"]).iter().map(|item| &item["externalId"]).collect();
    assert_eq!(ids[..2], ["lb-7.example.org", "vol-data"]);
    Ok(())
}

async fn a_drain_that_cannot_list_is_unknown(fleet: &Fleet) -> Result<()> {
    crate::policies::register(fleet, "edge", draining(json!({ "teardownTimeout": "2s" }))).await?;
    let report = fleet.tear_down("edge", "Unknown").await?;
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
    fleet.tear_down("edge", "Clean").await?;
    assert_eq!(cluster.contacts()?, before);
    Ok(())
}

async fn serve_the_other_kinds(cluster: &Cluster) -> Result<()> {
    let definitions = cluster.plane.objects(api::CRD, "");
    for kind in [GATEWAY, SNAPSHOT, CONTENT, NODE_POOL, NODE_CLAIM, BUCKET] {
        let mut crd = crds::minimal(kind, &[]);
        crd["metadata"]["annotations"] = json!({ "api-approved.kubernetes.io": "unapproved, a test's" });
        if [CONTENT, NODE_POOL, NODE_CLAIM].contains(&kind) {
            crd["spec"]["scope"] = json!("Cluster");
        }
        definitions.create(&kind.crd_name(), crd).await?;
        definitions
            .until(&kind.crd_name(), "be served", |it| api::condition(it, "Established")["status"] == "True")
            .await?;
    }
    Ok(())
}

async fn case_63_each_kind_goes_in_its_turn_and_is_on_the_receipt(fleet: &Fleet) -> Result<()> {
    let all = json!({ "drain": ["LoadBalancers", "Snapshots", "Volumes", "Nodes"], "teardownTimeout": "1h" });
    let cluster = fleet.disposable_cluster("edge", draining(all)).await?;
    fleet.install("cloud", "edge", json!({})).await?;
    serve_the_other_kinds(&cluster).await?;
    let held = |spec: Value| json!({ "metadata": { "finalizers": ["example.org/cloud"] }, "spec": spec });
    let [buckets, ingresses, gateways, snapshots] =
        [BUCKET, INGRESS, GATEWAY, SNAPSHOT].map(|kind| cluster.objects(kind));
    let [contents, pools, nodes] =
        [CONTENT, NODE_POOL, NODE_CLAIM].map(|kind| cluster.plane.objects(kind, ""));
    buckets.create("logs", held(json!({}))).await?;
    ingresses
        .create(
            "web",
            held(json!({ "defaultBackend": { "service": { "name": "web", "port": { "number": 80 } } } })),
        )
        .await?;
    ingresses
        .patch_status("web", json!({ "loadBalancer": { "ingress": [{ "hostname": "alb.example.org" }] } }))
        .await?;
    gateways.create("door", held(json!({}))).await?;
    gateways.patch_status("door", json!({ "addresses": [{ "value": "192.0.2.1" }] })).await?;
    let uid = snapshots.create("nightly", held(json!({}))).await?["metadata"]["uid"].take();
    contents
        .create(
            "nightly",
            json!({ "spec": { "deletionPolicy": "Delete", "volumeSnapshotRef": { "uid": uid } } }),
        )
        .await?;
    contents.patch_status("nightly", json!({ "snapshotHandle": "snap-1" })).await?;
    let labels = json!({ "app": "db" });
    let set = json!({
        "replicas": 1, "selector": { "matchLabels": labels },
        "template": { "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "db", "image": "db" }] } },
        "volumeClaimTemplates": [{ "metadata": { "name": "data" }, "spec": claim(&cluster, "data-db-0").await?["spec"] }],
    });
    cluster.objects(STATEFUL_SET).create("db", json!({ "spec": set })).await?;
    pools.create("spot", json!({})).await?;
    nodes.create("spot-1", held(json!({}))).await?;
    nodes.patch_status("spot-1", json!({ "providerID": "cloud:///i-1" })).await?;
    let step = json!({ "name": "buckets", "location": "Workload", "match": { "apiGroup": "example.org", "kind": "Bucket" }, "timeout": "10m" });
    fleet.apply_policy(policy(json!([step]))).await?;
    fleet.clusters.delete("edge").await?;

    buckets.until("logs", "be deleted", is_terminating).await?;
    assert!(!is_terminating(&ingresses.get("web").await?));
    free(&buckets, "logs").await?;
    free(&snapshots, "nightly").await?;
    assert!(!is_terminating(&cluster.objects(CLAIM).get("data-db-0").await?));
    contents.delete("nightly").await?;
    cluster.objects(CLAIM).until_gone("data-db-0").await?;
    assert_eq!(cluster.objects(STATEFUL_SET).get("db").await?["spec"]["replicas"], 0);
    free(&gateways, "door").await?;
    assert!(pools.exists("spot").await?);
    free(&ingresses, "web").await?;
    free(&nodes, "spot-1").await?;

    let report = fleet.torn_down("edge", "Clean").await?;
    assert_eq!(freed(&report), ["192.0.2.1", "alb.example.org", "snap-1", "cloud:///i-1"]);
    assert!(!pools.exists("spot").await?);
    Ok(())
}

async fn the_report_of_a_dead_cluster_names_what_it_had(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.disposable_cluster("edge", draining(json!({ "teardownTimeout": "4s" }))).await?;
    load(fleet, &cluster).await?;
    fleet.unmoor("reconcile cluster edge").await?.exits(0)?;
    cluster.network.set(Traffic::Cut);
    fleet.tear_down("edge", "Unknown").await?;
    mentions(
        &fleet.unmoor("report edge").await?.exits(1)?.stdout,
        &["lb-7.example.org", "vol-data", "vol-archive"],
    );
    Ok(())
}

async fn a_webhook_that_refuses_a_drain_is_named(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.disposable_cluster("edge", draining(json!({ "teardownTimeout": "1h" }))).await?;
    fleet.install("cloud", "edge", json!({})).await?;
    cluster.add_load_balancer("public").await?;
    let webhook = json!({
        "name": "guard.example.org", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": { "url": format!("https://127.0.0.1:{}", unmoor_e2e::process::free_port()?) },
        "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["DELETE"] }],
    });
    let kind = Kind(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    );
    cluster.plane.objects(kind, "").create("guard", json!({ "webhooks": [webhook] })).await?;
    let attempt = ["-n", &fleet.namespace, "delete", "service", "public", "--dry-run=server"];
    api::eventually("the webhook to apply", async || {
        Ok(cluster.plane.run("kubectl", &attempt, "").await.is_err())
    })
    .await?;
    fleet.clusters.delete("edge").await?;

    let is_named =
        |report: &Value| report.to_string().contains("the webhook guard.example.org does not answer");
    fleet
        .reports()
        .until(api::name_of(&fleet.report("edge", "Running").await?), "name the webhook", is_named)
        .await?;
    fleet.edit_cluster("edge", json!({ "teardownTimeout": "1s" })).await?;
    fleet.clusters.until_gone("edge").await?;
    assert!(is_named(&fleet.report("edge", "Residue").await?["status"]["residue"]));
    Ok(())
}

async fn case_65_and_66_the_cause_and_the_reasons_stay_true(fleet: &Fleet) -> Result<()> {
    fleet.origin(CLUSTER_API, "edge", json!({})).await?;
    fleet.objects(CAPI_CLUSTER).patch_status("edge", (CLUSTER_API.ready_status)()).await?;
    for name in ["data", "plane"] {
        fleet.secrets.create(name, json!({})).await?;
    }
    let [data, plane] = ["data", "plane"].map(|name| json!({ "kind": "Secret", "name": name }));
    let steps = json!([
        { "name": "cluster", "match": CLUSTER_API.reference("edge") },
        { "name": "data", "match": data, "requireAbsent": [plane], "timeout": "1s" },
    ]);
    fleet.let_controller_clean(&[]).await?;
    fleet.apply_policy(policy(steps)).await?;
    let spec = json!({ "deletionPolicy": "Destroy", "clusterRef": CLUSTER_API.reference("edge") });
    crate::policies::register(fleet, "edge", spec).await?;
    fleet.clusters.delete("edge").await?;

    let report = fleet.torn_down("edge", "Residue").await?;
    assert_eq!(report["status"]["cause"], "Deleted");
    mentions(&report.to_string(), &["still exists"]);
    fleet.secrets.delete("plane").await?;
    fleet
        .reports()
        .until(api::name_of(&report), "drop the reason", |it| !it.to_string().contains("still exists"))
        .await?;
    fleet.secrets.delete("data").await?;
    mentions(api::text(&fleet.report("edge", "Clean").await?["status"]["message"]), &["were not looked at"]);
    Ok(())
}
