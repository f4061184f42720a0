//! Deleting clusters.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, is_terminating, mentions};
use unmoor_e2e::fleet::{Fleet, follow, outcomes, residue};
use unmoor_e2e::sandbox::Traffic;

crate::harness::scenarios! {
    together: [
        destroy_sends_no_request,
        detach_sends_no_request_and_leaves_the_addons,
        case_08_a_dead_cluster_goes_clean,
        case_08_a_cluster_without_its_secret_goes_clean,
        case_10_a_cluster_that_never_came_up_goes_at_once,
        case_13_a_namespace_is_deleted_with_everything_in_it,
        offboard_in_a_deleted_namespace_is_bounded,
        offboard_uninstalls_dependents_first,
        offboard_is_blocked_until_it_succeeds,
        a_blocked_offboard_can_be_turned_into_a_detach,
        destroy_uninstalls_what_opted_in,
        destroy_abandons_an_opt_in_on_a_cluster_that_hangs,
        destroy_frees_a_plugin_whose_uninstall_was_failing,
        a_suspended_cluster_holds_its_teardown,
        nothing_is_created_for_a_marked_cluster,
        a_helm_release_that_went_while_suspended_counts_as_retained,
        a_crowded_namespace_is_not_read_whole,
    ]
}

/// Deletes a settled cluster, and shows that nothing reaches it during or after its teardown.
async fn delete_untouched(fleet: &Fleet, policy: &str) -> Result<Value> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": policy })).await?;
    let addons = fleet.install_many("edge", 3).await?;
    let before = fleet.settle(&cluster).await?;
    assert!(before.0 > 0, "the audit log records nothing");
    let report = fleet.tear_down("edge", "Clean").await?;
    assert_eq!(report["status"]["mode"], policy);
    fleet.event("edge", "Clean").await?;

    // A rotated Secret would trigger a probe. Once Flux has served a later cluster, its queue is empty too.
    fleet.set_kubeconfig("edge", fleet.kubeconfig(&cluster, "fleet-renewed")).await?;
    fleet.cluster("later", json!({})).await?;
    fleet.install("later", "later", json!({})).await?;
    assert_eq!(cluster.contacts()?, before);
    for addon in addons {
        cluster.has(&addon).await?;
    }
    Ok(report)
}

async fn destroy_sends_no_request(fleet: &Fleet) -> Result<()> {
    assert_eq!(
        outcomes(&delete_untouched(fleet, "Destroy").await?),
        ["addon-1=Skipped", "addon-2=Skipped", "addon-3=Skipped"]
    );
    Ok(())
}

async fn detach_sends_no_request_and_leaves_the_addons(fleet: &Fleet) -> Result<()> {
    let report = delete_untouched(fleet, "Detach").await?;
    assert_eq!(outcomes(&report), ["addon-1=Retained", "addon-2=Retained", "addon-3=Retained"]);
    Ok(())
}

async fn case_08_a_dead_cluster_goes_clean(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    fleet.install_many("edge", 2).await?;
    let before = fleet.settle(&cluster).await?;
    cluster.plane.stop().await?;
    fleet.clusters.delete("edge").await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["addon-1=Skipped", "addon-2=Skipped"]);
    assert_eq!(cluster.contacts()?, before);
    Ok(())
}

async fn case_08_a_cluster_without_its_secret_goes_clean(fleet: &Fleet) -> Result<()> {
    fleet.cluster("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.secrets.delete("edge-kubeconfig").await?;
    fleet.clusters.until_condition("edge", "Reachable", false, "KubeConfigMissing").await?;
    fleet.clusters.delete("edge").await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns=Skipped"]);
    Ok(())
}

async fn case_10_a_cluster_that_never_came_up_goes_at_once(fleet: &Fleet) -> Result<()> {
    for policy in ["Detach", "Offboard", "Destroy"] {
        let name = policy.to_lowercase();
        fleet.register(&name, json!({ "deletionPolicy": policy })).await?;
        fleet.add("cni", &name, json!({ "onClusterDestroy": "Uninstall" })).await?;
        fleet.not_ready("cni", "ClusterNotReady").await?;
        fleet.clusters.until_condition(&name, "Ready", false, "KubeConfigMissing").await?;
        fleet.clusters.delete(&name).await?;
        assert_eq!(outcomes(&fleet.torn_down(&name, "Clean").await?), ["cni=NeverInstalled"]);
    }
    Ok(())
}

async fn delete_namespace(fleet: &Fleet) -> Result<()> {
    let namespaces = fleet.sandbox.management.objects(api::NAMESPACE, "");
    namespaces.delete(&fleet.namespace).await?;
    namespaces.until_gone(&fleet.namespace).await
}

async fn case_13_a_namespace_is_deleted_with_everything_in_it(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install_many("edge", 2).await?;
    fleet.add("waiting", "nowhere", json!({})).await?;
    fleet.not_ready("waiting", "ClusterNotFound").await?;
    let (before, requests) = (fleet.settle(&cluster).await?, fleet.audit()?.len());
    delete_namespace(fleet).await?;

    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["addon-1=Retained", "addon-2=Retained"]);
    assert_eq!(cluster.contacts()?, before);
    let creates_there = |request: &Value| {
        request["user"]["username"] == unmoor_e2e::sandbox::ACCOUNT
            && request["verb"] == "create"
            && request["objectRef"]["namespace"] == *fleet.namespace
    };
    assert_eq!(fleet.audit()?[requests..].iter().find(|request| creates_there(request)), None);
    cluster.has("addon-1").await
}

async fn offboard_in_a_deleted_namespace_is_bounded(fleet: &Fleet) -> Result<()> {
    let cluster =
        fleet.cluster("edge", json!({ "deletionPolicy": "Offboard", "teardownTimeout": "1h" })).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.edit_cluster("edge", json!({ "suspend": true })).await?;
    cluster.network.set(Traffic::Cut);
    delete_namespace(fleet).await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Residue").await?), ["dns=Abandoned"]);
    cluster.has("dns").await
}

async fn offboard_uninstalls_dependents_first(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.install("cni", "edge", json!({ "deletionPolicy": "Retain" })).await?;
    for (name, needs) in [("dns", "cni"), ("ingress", "dns"), ("shop", "ingress")] {
        fleet.install(name, "edge", json!({ "dependsOn": [{ "plugin": needs }] })).await?;
    }
    let report = fleet.tear_down("edge", "Clean").await?;
    assert_eq!(
        outcomes(&report),
        ["cni=Retained", "dns=Uninstalled", "ingress=Uninstalled", "shop=Uninstalled"]
    );
    fleet.went_before("shop", "ingress").await?;
    fleet.went_before("ingress", "dns").await?;
    for name in ["dns", "ingress", "shop"] {
        cluster.lacks(name).await?;
    }
    cluster.has("cni").await
}

async fn block_offboard(fleet: &Fleet, cluster: &unmoor_e2e::fleet::Cluster) -> Result<()> {
    fleet.install("dns", "edge", json!({})).await?;
    cluster.network.set(Traffic::Cut);
    fleet.edit_cluster("edge", json!({ "deletionPolicy": "Offboard", "teardownTimeout": "1s" })).await?;
    fleet.clusters.delete("edge").await?;
    fleet.failing("dns", "ClusterUnreachable").await?;
    let names_it = |cluster: &Value| {
        api::text(&api::condition(cluster, "Ready")["message"]).contains("dns (ClusterUnreachable)")
    };
    let blocked = fleet.clusters.until("edge", "name what blocks it", names_it).await?;
    assert_eq!(api::condition(&blocked, "Ready")["reason"], "Blocked");
    assert_eq!(blocked["status"]["report"], fleet.report("edge", "Blocked").await?["metadata"]["name"]);
    Ok(())
}

async fn offboard_is_blocked_until_it_succeeds(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    block_offboard(fleet, &cluster).await?;
    cluster.network.set(Traffic::Forward);
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns=Uninstalled"]);
    cluster.lacks("dns").await
}

async fn a_blocked_offboard_can_be_turned_into_a_detach(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    block_offboard(fleet, &cluster).await?;
    fleet.edit_cluster("edge", json!({ "deletionPolicy": "Detach", "teardownTimeout": "1h" })).await?;
    let report = fleet.torn_down("edge", "Residue").await?;
    assert_eq!(
        (&report["status"]["mode"], outcomes(&report)),
        (&json!("Detach"), vec!["dns=Abandoned".into()])
    );
    cluster.has("dns").await?;

    // Registered again, the same cluster is read again.
    cluster.network.set(Traffic::Forward);
    follow(&report["status"]["residue"][0]["remedy"], cluster.plane.kubeconfig("admin")?).await?;
    fleet.register("edge", json!({})).await?;
    fleet.report("edge", "Clean").await.map(drop)
}

async fn destroy_uninstalls_what_opted_in(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    fleet.install("cni", "edge", json!({})).await?;
    fleet.install("logs", "edge", json!({})).await?;
    let opted_in = json!({ "onClusterDestroy": "Uninstall", "dependsOn": [{ "plugin": "cni" }], "values": { "stuck": true } });
    fleet.install("balancer", "edge", opted_in).await?;
    fleet.clusters.delete("edge").await?;

    fleet.plugins.until_gone("logs").await?;
    mentions(&fleet.pending("cni", "WaitingForDependents").await?, &["balancer"]);
    assert_eq!(fleet.releases.get("cni").await?["spec"]["suspend"], true);
    assert_eq!(outcomes(&fleet.report("edge", "Running").await?), ["logs=Skipped"]);
    cluster.objects(api::CONFIG_MAP).until("balancer", "be deleted", is_terminating).await?;
    cluster.objects(api::CONFIG_MAP).set_finalizers("balancer", &[]).await?;

    assert_eq!(
        outcomes(&fleet.torn_down("edge", "Clean").await?),
        ["balancer=Uninstalled", "cni=Skipped", "logs=Skipped"]
    );
    fleet.went_before("balancer", "cni").await?;
    cluster.lacks("balancer").await?;
    cluster.has("cni").await
}

async fn destroy_abandons_an_opt_in_on_a_cluster_that_hangs(fleet: &Fleet) -> Result<()> {
    let cluster =
        fleet.cluster("edge", json!({ "deletionPolicy": "Destroy", "teardownTimeout": "16s" })).await?;
    fleet.install("cni", "edge", json!({})).await?;
    fleet
        .install(
            "balancer",
            "edge",
            json!({ "onClusterDestroy": "Uninstall", "dependsOn": [{ "plugin": "cni" }] }),
        )
        .await?;
    cluster.network.set(Traffic::Swallow);
    let report = fleet.tear_down("edge", "Residue").await?;
    assert_eq!(outcomes(&report), ["balancer=Abandoned", "cni=Skipped"]);
    assert!(residue(&report).contains(&"Release/balancer=Present".to_owned()));
    cluster.has("balancer").await
}

async fn destroy_frees_a_plugin_whose_uninstall_was_failing(fleet: &Fleet) -> Result<()> {
    fleet.cluster("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    fleet.install("backups", "edge", json!({ "values": { "failingHook": true } })).await?;
    fleet.plugins.delete("backups").await?;
    fleet.failing("backups", "HelmUninstallFailed").await?;
    fleet.clusters.delete("edge").await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["backups=Skipped"]);
    Ok(())
}

async fn a_suspended_cluster_holds_its_teardown(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.install("dns", "edge", json!({})).await?;
    let before = fleet.settle(&cluster).await?;
    fleet.edit_cluster("edge", json!({ "suspend": true })).await?;
    fleet.clusters.delete("edge").await?;
    fleet.report("edge", "Blocked").await?;
    mentions(
        &fleet.clusters.until_condition("edge", "Ready", false, "Suspended").await?,
        &["The teardown waits"],
    );
    assert!(!is_terminating(&fleet.plugins.get("dns").await?));
    assert_eq!(fleet.releases.get("dns").await?["spec"]["suspend"], true);
    assert_eq!(cluster.contacts()?, before);

    fleet.edit_cluster("edge", json!({ "suspend": false })).await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns=Uninstalled"]);
    cluster.lacks("dns").await
}

async fn nothing_is_created_for_a_marked_cluster(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    fleet.install("held", "edge", json!({})).await?;
    fleet.releases.set_finalizers("held", &["finalizers.fluxcd.io", "example.org/backup"]).await?;
    fleet.clusters.set_finalizers("edge", &["unmoor.dev/cleanup", "example.org/billing"]).await?;
    let before = fleet.settle(&cluster).await?;
    fleet.clusters.delete("edge").await?;
    fleet.pending("held", "WaitingForFinalizer").await?;
    fleet.add("reapplied", "edge", json!({})).await?;
    fleet.plugins.until_gone("reapplied").await?;
    fleet.releases.set_finalizers("held", &[]).await?;

    fleet
        .clusters
        .until("edge", "lose unmoor's finalizer", |c| {
            c["metadata"]["finalizers"] == json!(["example.org/billing"])
        })
        .await?;
    fleet.add("reapplied", "edge", json!({})).await?;
    fleet.not_ready("reapplied", "ClusterLeaving").await?;
    assert!(!fleet.releases.exists("reapplied").await?);
    assert_eq!(cluster.contacts()?, before);

    // A cluster rebuilt under its old name is a new cluster, with a report of its own.
    fleet.clusters.set_finalizers("edge", &[]).await?;
    fleet.register("edge", json!({})).await?;
    fleet.installed("reapplied").await?;
    fleet.clusters.delete("edge").await?;
    fleet.clusters.until_gone("edge").await?;
    assert_eq!(fleet.reports().list(&format!("unmoor.dev/namespace={}", fleet.namespace)).await?.len(), 2);
    Ok(())
}

async fn a_helm_release_that_went_while_suspended_counts_as_retained(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.edit_cluster("edge", json!({ "suspend": true })).await?;
    fleet.until_suspended("dns", true).await?;
    fleet.releases.delete("dns").await?;
    fleet.releases.until_gone("dns").await?;
    fleet.clusters.delete("edge").await?;
    fleet.edit_cluster("edge", json!({ "suspend": false })).await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns=Retained"]);
    cluster.has("dns").await
}

async fn a_crowded_namespace_is_not_read_whole(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    fleet.install("dns", "edge", json!({})).await?;
    let others = json!({ "spec": { "suspend": true, "interval": "1h", "chartRef": { "kind": "HelmChart", "name": "none" } } });
    let mut bystanders = Vec::new();
    for name in (0..55).map(|number| format!("other-{number}")) {
        bystanders.push(fleet.releases.create(&name, others.clone()).await?);
    }
    // The controller's cache has all of the other HelmReleases once it has this later one.
    fleet.install("cni", "edge", json!({})).await?;
    let before = fleet.audit()?.len();

    fleet.clusters.delete("edge").await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["cni=Skipped", "dns=Skipped"]);
    let by_cluster = format!("{}/helmreleases?&labelSelector=unmoor.dev", fleet.namespace);
    let lists = fleet.audit()?.split_off(before).into_iter().map(|request| request["requestURI"].to_string());
    let lists: Vec<String> = lists.filter(|uri| uri.contains(&by_cluster)).collect();
    assert!(lists.iter().any(|uri| uri.contains("NotOlderThan")), "{lists:?}");
    for other in &bystanders {
        fleet.releases.delete(api::name_of(other)).await?;
    }
    fleet.releases.until_none("").await?;
    cluster.has("dns").await
}
