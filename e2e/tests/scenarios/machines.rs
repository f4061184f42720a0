//! Holding Cluster API's Machines, and teardowns that wait in the queue. The scenario plays Cluster API.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, MACHINE, SERVICE, condition, is_hooked, is_terminating, mentions, name_of};
use unmoor_e2e::fleet::cloud::{add_machine, free};
use unmoor_e2e::fleet::{Fleet, outcomes};
use unmoor_e2e::sandbox::Installer;
use unmoor_e2e::sandbox::providers::{CLUSTER_API, KAMAJI};

crate::harness::scenarios! {
    together: [case_62_a_worker_stays_until_its_load_balancer_is_freed, the_hook_comes_and_goes_with_the_opt_in, a_foreground_deletion_is_refused_while_it_would_leak, a_kamaji_cluster_says_that_it_cannot_be_held],
    alone: [a_stopped_controller_leaves_two_ways_to_let_a_machine_go, case_64_a_queued_teardown_has_no_clock_yet],
}

fn draining() -> Value {
    json!({ "metadata": { "annotations": { "unmoor.dev/drain": "LoadBalancers" }, "finalizers": ["example.org/provider"] } })
}

async fn until_hooked(fleet: &Fleet, machine: &str, is_wanted: bool) -> Result<()> {
    fleet
        .objects(MACHINE)
        .until(machine, "have or lack the hook", |it| is_hooked(it) == is_wanted)
        .await
        .map(drop)
}

async fn case_62_a_worker_stays_until_its_load_balancer_is_freed(fleet: &Fleet) -> Result<()> {
    let (cluster, machines) =
        (fleet.discovered(CLUSTER_API, "edge", draining()).await?, fleet.objects(MACHINE));
    fleet.keep(&cluster).await;
    fleet.install("dns", "edge", json!({ "onClusterDestroy": "Uninstall" })).await?;
    cluster.add_load_balancer("public").await?;
    for name in ["old", "worker"] {
        add_machine(&machines, name, "edge").await?;
        until_hooked(fleet, name, true).await?;
    }
    machines.delete("old").await?;
    until_hooked(fleet, "old", false).await?;

    fleet.kubectl("delete clusters.cluster.x-k8s.io edge --wait=false").await?;
    machines.delete("worker").await?;
    cluster.objects(SERVICE).until("public", "be deleted", is_terminating).await?;
    fleet.clusters.until_condition("edge", "Ready", false, "TearingDown").await?;
    for line in ["why machine worker", "why cluster edge"] {
        mentions(&fleet.unmoor(line).await?.exits(0)?.stdout, &["WaitingForPreTerminateHook", "TearingDown"]);
    }
    assert!(is_hooked(&machines.get("worker").await?));
    free(&cluster.objects(SERVICE), "public").await?;
    until_hooked(fleet, "worker", false).await?;
    cluster.lacks("dns").await?;

    let report = fleet.torn_down("edge", "Clean").await?;
    assert_eq!(outcomes(&report), ["dns=Uninstalled"]);
    mentions(&fleet.unmoor("report edge").await?.exits(0)?.stdout, &["public.example.org"]);
    Ok(())
}

async fn a_foreground_deletion_is_refused_while_it_would_leak(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.discovered(CLUSTER_API, "edge", draining()).await?;
    fleet.keep(&cluster).await;
    fleet.install("dns", "edge", json!({})).await?;
    cluster.add_load_balancer("public").await?;
    // Cluster API makes the Cluster the owner of its kubeconfig, so the garbage collector would take that first.
    let origin = fleet.objects(CLUSTER_API.kind).get("edge").await?;
    let owner = json!({ "apiVersion": origin["apiVersion"], "kind": "Cluster", "name": "edge", "uid": origin["metadata"]["uid"] });
    fleet.secrets.patch("edge-kubeconfig", json!({ "metadata": { "ownerReferences": [owner] } })).await?;
    add_machine(&fleet.objects(MACHINE), "worker", "edge").await?;
    fleet.clusters.until_condition("edge", "MachinesHooked", true, "Hooked").await?;
    let foreground = async |arguments: &str| {
        let line = format!("delete clusters.cluster.x-k8s.io --cascade=foreground --wait=false {arguments}");
        fleet.kubectl(&line).await.map_err(|error| format!("{error:#}"))
    };
    let until_refused = async || {
        api::eventually("the refusal", async || Ok(foreground("edge --dry-run=server").await.is_err())).await
    };
    until_refused().await?;
    fleet.discoverable_origin(CLUSTER_API, "plain", json!({})).await?;
    foreground("plain").await.expect("a cluster that has not opted in is not protected");

    let refusal = foreground("edge").await.unwrap_err();
    let namespace =
        fleet.sandbox.kubectl(&["delete", "namespace", &fleet.namespace, "--dry-run=server"], "").await;
    mentions(&format!("{:#}", namespace.unwrap_err()), &["deleting the namespace would take the nodes"]);
    let remedy = refusal.rsplit_once(" with: ").map_or("", |(_, command)| command.trim_end());
    fleet.paste(&format!("{remedy} --wait=false")).await?;
    cluster.objects(SERVICE).until("public", "be deleted", is_terminating).await?;
    until_refused().await?;
    free(&cluster.objects(SERVICE), "public").await?;
    fleet.torn_down("edge", "Clean").await?;
    api::eventually("the refusal to end", async || Ok(foreground("edge --dry-run=server").await.is_ok()))
        .await
}

async fn a_kamaji_cluster_says_that_it_cannot_be_held(fleet: &Fleet) -> Result<()> {
    fleet.discovered(KAMAJI, "edge", draining()).await?;
    let message = fleet.clusters.until_condition("edge", "MachinesHooked", false, "NoMachines").await?;
    mentions(&message, &["TenantControlPlane", "delete this WorkloadCluster"]);
    Ok(())
}

async fn the_hook_comes_and_goes_with_the_opt_in(fleet: &Fleet) -> Result<()> {
    fleet.discovered(CLUSTER_API, "edge", json!({})).await?;
    let machines = fleet.objects(MACHINE);
    let bystander = add_machine(&machines, "bystander", "other").await?;
    fleet.install("dns", "edge", json!({ "onClusterDestroy": "Uninstall" })).await?;
    let message = fleet.clusters.until_condition("edge", "MachinesHooked", false, "NoMachines").await?;
    mentions(&message, &["delete this WorkloadCluster"]);
    add_machine(&machines, "worker", "edge").await?;
    fleet.clusters.until_condition("edge", "MachinesHooked", true, "Hooked").await?;
    for policy in ["Skip", "Uninstall"] {
        fleet.edit("dns", json!({ "onClusterDestroy": policy })).await?;
        until_hooked(fleet, "worker", policy == "Uninstall").await?;
    }
    fleet.clusters.delete("edge").await?;
    until_hooked(fleet, "worker", false).await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns=Retained"]);
    assert_eq!(
        machines.get("bystander").await?["metadata"]["resourceVersion"],
        bystander["metadata"]["resourceVersion"]
    );
    Ok(())
}

async fn a_stopped_controller_leaves_two_ways_to_let_a_machine_go(fleet: &Fleet) -> Result<()> {
    fleet.discovered(CLUSTER_API, "edge", draining()).await?;
    let machines = fleet.objects(MACHINE);
    for name in ["old", "worker"] {
        add_machine(&machines, name, "edge").await?;
        until_hooked(fleet, name, true).await?;
    }
    fleet.sandbox.kill_controller().await?;
    machines.delete("old").await?;
    fleet.paste(fleet.unmoor("why machine old").await?.exits(0)?.command()?).await?;
    assert!(!is_hooked(&machines.get("old").await?) && is_hooked(&machines.get("worker").await?));
    mentions(&fleet.unmoor("disengage --yes").await?.exits(0)?.stderr, &["/worker"]);
    assert!(!is_hooked(&machines.get("worker").await?));
    fleet.sandbox.start_controller(&[]).await?;
    until_hooked(fleet, "worker", true).await
}

async fn case_64_a_queued_teardown_has_no_clock_yet(fleet: &Fleet) -> Result<()> {
    let names = ["a", "b", "c"];
    // With one worker, two teardowns may be busy at a time.
    fleet.sandbox.start_controller(&["--concurrent=1"]).await?;
    for name in names {
        fleet.cluster(name, json!({ "deletionPolicy": "Destroy" })).await?;
        fleet.install(name, name, json!({ "onClusterDestroy": "Uninstall" })).await?;
    }
    fleet.install("skipped", "c", json!({})).await?;
    fleet.sandbox.stop_flux().await?;
    for name in ["a", "b"] {
        fleet.clusters.delete(name).await?;
        fleet.releases.until(name, "be deleted", is_terminating).await?;
    }
    fleet.clusters.delete("c").await?;
    let queued =
        fleet.clusters.until("c", "be queued", |it| condition(it, "Ready")["reason"] == "Queued").await?;
    assert_eq!(queued["status"]["teardown"], Value::Null);
    fleet.until_suspended("skipped", true).await?;

    fleet.sandbox.start_flux(Installer::Helm).await?;
    for name in names {
        let report = fleet.torn_down(name, "Clean").await?;
        assert!(outcomes(&report).contains(&format!("{name}=Uninstalled")), "{}", name_of(&report));
    }
    fleet.objects(api::CHART).until_none("").await
}
