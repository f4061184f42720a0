//! When a change to a cluster's origin starts a teardown, and when it does not.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, CONFIG_MAP, mentions};
use unmoor_e2e::fleet::tenant::policy;
use unmoor_e2e::fleet::{Fleet, outcomes, residue};
use unmoor_e2e::sandbox::providers::{CLUSTER_API, GREENHOUSE, KAMAJI, MANAGED, SVELTOS};

crate::harness::scenarios! {
    together: [
        case_09_a_terminating_cluster_gets_no_request_and_holds_nothing,
        a_deregistration_follows_the_deletion_policy,
        a_paused_source_makes_everything_wait,
        an_absent_source_detaches_and_names_the_steps,
        leaving_the_selector_detaches_until_it_is_back,
        steps_stop_for_a_successor,
    ],
    alone: [an_unreadable_source_is_no_departure]
}

const CAPI_FINALIZER: &str = "cluster.cluster.x-k8s.io";

/// A policy with one step for each of these ConfigMaps, which are created here.
pub async fn guard_maps(fleet: &Fleet, names: &[&str]) -> Result<()> {
    fleet.let_controller_clean(&[]).await?;
    for name in names {
        fleet.objects(CONFIG_MAP).create(name, json!({})).await?;
    }
    let step = |name: &&str| json!({ "name": name, "match": { "kind": "ConfigMap", "name": name }, "timeout": "1h" });
    fleet.apply_policy(policy(names.iter().map(step).collect())).await
}

fn ending(report: &Value) -> [&Value; 2] {
    [&report["status"]["mode"], &report["status"]["cause"]]
}

async fn case_09_a_terminating_cluster_gets_no_request_and_holds_nothing(fleet: &Fleet) -> Result<()> {
    guard_maps(fleet, &["leftover"]).await?;
    let metadata = json!({ "labels": { "env": "prod" }, "finalizers": [CAPI_FINALIZER] });
    let cluster = fleet.discovered(CLUSTER_API, "edge", json!({ "metadata": metadata })).await?;
    fleet.preset("dns", json!({})).await?;
    fleet.installed("dns-edge").await?;
    let before = fleet.settle(&cluster).await?;

    fleet.objects(CLUSTER_API.kind).delete("edge").await?;
    fleet.presets.delete("dns").await?;
    fleet.presets.until_gone("dns").await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns-edge=Skipped"]);
    assert!(!fleet.objects(CONFIG_MAP).exists("leftover").await?);

    // The cluster is still there, and applying anything for it again starts nothing.
    fleet.objects(CLUSTER_API.kind).label("edge", json!({ "still": "here" })).await?;
    fleet.add("again", "edge", json!({})).await?;
    fleet.not_ready("again", "ClusterNotFound").await?;
    fleet.register("edge", json!({ "clusterRef": CLUSTER_API.reference("edge") })).await?;
    fleet.plugins.until_gone("again").await?;
    fleet.clusters.until_gone("edge").await?;
    assert_eq!(cluster.contacts()?, before);
    Ok(())
}

async fn a_deregistration_follows_the_deletion_policy(fleet: &Fleet) -> Result<()> {
    let metadata = json!({ "annotations": { "unmoor.dev/deletion-policy": "Offboard" } });
    let cluster = fleet.discovered(SVELTOS, "edge", json!({ "metadata": metadata })).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.objects(SVELTOS.kind).delete("edge").await?;
    assert_eq!(ending(&fleet.torn_down("edge", "Clean").await?), ["Offboard", "ClusterRefDeregistered"]);
    cluster.lacks("dns").await
}

async fn a_paused_source_makes_everything_wait(fleet: &Fleet) -> Result<()> {
    let (origins, held) =
        (fleet.objects(CLUSTER_API.kind), json!({ "metadata": { "finalizers": [CAPI_FINALIZER] } }));
    let cluster = fleet.discovered(CLUSTER_API, "edge", held).await?;
    fleet.install("dns", "edge", json!({})).await?;
    let before = fleet.settle(&cluster).await?;
    origins.patch("edge", json!({ "spec": { "paused": true } })).await?;
    fleet.clusters.until_condition("edge", "Ready", false, "ClusterRefPaused").await?;
    fleet.until_suspended("dns", true).await?;

    origins.delete("edge").await?;
    fleet.plugins.delete("dns").await?;
    mentions(&fleet.pending("dns", "ClusterPaused").await?, &["/edge is paused"]);
    assert!(!api::is_terminating(&fleet.clusters.get("edge").await?));

    origins.patch("edge", json!({ "spec": { "paused": false } })).await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns=Skipped"]);
    assert_eq!(cluster.contacts()?, before);
    Ok(())
}

async fn an_absent_source_detaches_and_names_the_steps(fleet: &Fleet) -> Result<()> {
    guard_maps(fleet, &["leftover"]).await?;
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Destroy", "clusterRef": KAMAJI.reference("edge"), "teardownTimeout": "1h" })).await?;
    fleet.install("balancer", "edge", json!({ "onClusterDestroy": "Uninstall" })).await?;
    mentions(
        &fleet.clusters.until_condition("edge", "Ready", true, "Connected").await?,
        &["does not exist", "detached"],
    );

    let earlier = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1);
    fleet
        .clusters
        .patch_status("edge", json!({ "clusterRef": { "lostSince": format!("{earlier:.6}") } }))
        .await?;
    let report = fleet.torn_down("edge", "Unknown").await?;
    assert_eq!(ending(&report), ["Detach", "ClusterRefAbsent"]);
    assert_eq!(residue(&report), [format!("Unlisted/policy {}=Unknown", fleet.namespace)]);
    assert!(fleet.objects(CONFIG_MAP).exists("leftover").await?);
    cluster.has("balancer").await
}

async fn leaving_the_selector_detaches_until_it_is_back(fleet: &Fleet) -> Result<()> {
    let annotations =
        json!({ "unmoor.dev/deletion-policy": "Offboard", "unmoor.dev/teardown-timeout": "5s" });
    let cluster = fleet
        .discovered(
            GREENHOUSE,
            "edge",
            json!({ "metadata": { "labels": { "env": "prod" }, "annotations": annotations } }),
        )
        .await?;
    fleet.preset("dns", json!({})).await?;
    fleet.installed("dns-edge").await?;
    let installed = cluster.addon("dns").await?;

    fleet.objects(GREENHOUSE.kind).label("edge", json!({ MANAGED: null, "env": null })).await?;
    assert_eq!(ending(&fleet.torn_down("edge", "Clean").await?), ["Detach", "ClusterRefUnselected"]);
    fleet.objects(GREENHOUSE.kind).label("edge", json!({ MANAGED: "true", "env": "prod" })).await?;
    fleet.installed("dns-edge").await?;
    assert_eq!(cluster.addon("dns").await?["metadata"]["uid"], installed["metadata"]["uid"]);
    Ok(())
}

async fn steps_stop_for_a_successor(fleet: &Fleet) -> Result<()> {
    guard_maps(fleet, &["slow", "shared"]).await?;
    fleet.objects(CONFIG_MAP).set_finalizers("slow", &["example.org/slow"]).await?;
    let first = fleet.discoverable_origin(CLUSTER_API, "edge", json!({})).await?;
    fleet.objects(CLUSTER_API.kind).delete("edge").await?;
    fleet.objects(CONFIG_MAP).until("slow", "be deleted", api::is_terminating).await?;
    assert!(fleet.clusters.get("edge").await?["metadata"]["annotations"]["clusterctl.cluster.x-k8s.io/block-move"].is_string());

    fleet.origin(CLUSTER_API, "edge", json!({ "metadata": { "labels": { MANAGED: "true" } } })).await?;
    let report = fleet.report("edge", "Residue").await?;
    assert_eq!(residue(&report), ["ConfigMap/slow=Present", "ConfigMap/shared=Present"]);
    mentions(api::text(&report["status"]["residue"][1]["reason"]), &["has a successor"]);
    assert!(!api::is_terminating(&fleet.objects(CONFIG_MAP).get("shared").await?));
    let is_new = |cluster: &Value| cluster["metadata"]["uid"] != first["metadata"]["uid"];
    fleet.clusters.until("edge", "be discovered anew", is_new).await.map(drop)
}

async fn an_unreadable_source_is_no_departure(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.discovered(SVELTOS, "edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.forbid("get", "sveltosclusters").await?;
    fleet.edit_cluster("edge", json!({ "teardownTimeout": "1s", "probeInterval": "1s" })).await?;
    fleet.plugins.delete("dns").await?;
    mentions(&fleet.failing("dns", "RequestFailed").await?, &["cannot get SveltosCluster", "forbidden"]);

    let contacts = cluster.contacts()?.0;
    let probes = || {
        Ok(cluster.plane.audit()?[contacts..]
            .iter()
            .filter(|request| request["objectRef"]["name"] == "kube-system")
            .count())
    };
    api::eventually("three probes", async || probes().map(|count| count >= 3)).await?;
    assert!(!api::is_terminating(&fleet.clusters.get("edge").await?));
    cluster.has("dns").await?;

    fleet.sandbox.allow_all().await?;
    fleet.removed("dns", "Uninstalled").await?;
    fleet.edit_cluster("edge", json!({ "teardownTimeout": "1m" })).await
}
