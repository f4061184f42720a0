//! Clusters that stay: probes, credentials, identity and parking.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, Kind, mentions, merged};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::sandbox::{Installer, Network, Traffic};

crate::harness::scenarios! {
    together: [
        a_cluster_shows_its_version_nodes_and_plugins,
        case_21_a_new_token_or_address_is_used_without_a_restart,
        a_dead_cluster_is_parked_and_resumed,
        another_cluster_is_parked_until_its_owner_accepts_it,
        an_ordinary_kubeconfig_works_however_it_was_saved,
        a_kubeconfig_that_is_not_allowed_is_refused_unread,
        ],
    alone: [case_24_dead_clusters_are_parked_while_a_healthy_one_is_served]
}

async fn a_cluster_shows_its_version_nodes_and_plugins(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "probeInterval": "1s" })).await?;
    let nodes = cluster.plane.objects(Kind("v1", "Node", "nodes"), "");
    for (name, ready, cordoned) in
        [("ready", "True", false), ("cordoned", "True", true), ("broken", "False", false)]
    {
        let status = json!({ "conditions": [{ "type": "Ready", "status": ready }] });
        nodes.create(name, json!({ "spec": { "unschedulable": cordoned }, "status": status })).await?;
    }
    fleet.install("dns", "edge", json!({})).await?;
    fleet.add("waiting", "edge", json!({ "dependsOn": [{ "plugin": "missing" }] })).await?;

    let is_counted = |c: &Value| {
        c["status"]["readyNodes"] == 2 && c["status"]["plugins"] == json!({ "total": 2, "ready": 1 })
    };
    let seen = fleet.clusters.until("edge", "count its nodes and Plugins", is_counted).await?;
    mentions(api::text(&seen["status"]["version"]), &["v1.34"]);
    let kube_system = cluster.plane.objects(api::NAMESPACE, "").get("kube-system").await?;
    assert_eq!(seen["metadata"]["annotations"]["unmoor.dev/identity"], kube_system["metadata"]["uid"]);
    nodes.delete_all().await
}

async fn case_21_a_new_token_or_address_is_used_without_a_restart(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.settle(&cluster).await?;
    let mut expired = fleet.kubeconfig(&cluster, "fleet");
    expired["users"][0]["user"]["token"] = json!("expired");
    fleet.set_kubeconfig("edge", expired).await?;
    fleet.clusters.until_condition("edge", "Reachable", false, "Unauthorized").await?;
    fleet.edit("dns", json!({ "values": { "greeting": "renewed" } })).await?;
    fleet.not_ready("dns", "ClusterNotReady").await?;

    let moved = Network::to(cluster.plane.port).await?;
    cluster.network.set(Traffic::Cut);
    let requests = cluster.plane.audit()?.len();
    fleet.set_kubeconfig("edge", fleet.sandbox.pki().kubeconfig(moved.port, "fleet-renewed")).await?;
    fleet.installed("dns").await?;
    assert_eq!(cluster.addon("dns").await?["data"]["greeting"], "renewed");
    assert!(
        cluster.plane.audit()?[requests..]
            .iter()
            .all(|request| request["user"]["username"] == "fleet-renewed")
    );
    Ok(())
}

async fn a_dead_cluster_is_parked_and_resumed(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "probeInterval": "1s" })).await?;
    fleet.install_many("edge", 2).await?;
    fleet.releases.patch("addon-2", json!({ "spec": { "suspend": true } })).await?;
    cluster.network.set(Traffic::Cut);
    fleet.not_ready("addon-1", "Parked").await?;
    fleet.until_suspended("addon-1", true).await?;
    fleet.event("edge", "Parked").await?;

    cluster.network.set(Traffic::Forward);
    fleet.installed("addon-1").await?;
    fleet.until_suspended("addon-1", false).await?;
    fleet.plugins.until_condition("addon-2", "Ready", true, "Suspended").await?;
    assert_eq!(
        fleet.releases.get("addon-2").await?["spec"]["suspend"],
        true,
        "the suspension was someone else's"
    );
    Ok(())
}

async fn another_cluster_is_parked_until_its_owner_accepts_it(fleet: &Fleet) -> Result<()> {
    let (first, second) = (fleet.cluster("edge", json!({})).await?, fleet.workload("rebuilt").await?);
    fleet.install("dns", "edge", json!({})).await?;
    fleet.settle(&first).await?;
    fleet.set_kubeconfig("edge", fleet.kubeconfig(&second, "fleet")).await?;
    let message = fleet.clusters.until_condition("edge", "Ready", false, "IdentityChanged").await?;
    fleet.not_ready("dns", "Parked").await?;
    second.lacks("dns").await?;

    unmoor_e2e::fleet::follow(&json!(message), fleet.sandbox.management.kubeconfig("admin")?).await?;
    fleet.installed("dns").await?;
    second.has("dns").await?;
    first.has("dns").await
}

async fn an_ordinary_kubeconfig_works_however_it_was_saved(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.workload("edge").await?;
    let mut kubeconfig = fleet.kubeconfig(&cluster, "fleet");
    kubeconfig["users"] = json!([
        { "name": "cloud", "user": { "exec": { "apiVersion": "client.authentication.k8s.io/v1", "command": "false" } } },
        { "name": "fleet", "user": fleet.sandbox.pki().certificate_user("fleet")? },
    ]);
    let unused = json!({ "name": "cloud", "context": { "cluster": "sandbox", "user": "cloud" } });
    kubeconfig["contexts"].as_array_mut().unwrap().insert(0, unused);
    let yaml = serde_saphyr::to_string(&kubeconfig)?;
    fleet
        .set_kubeconfig("edge", format!("\u{feff}# From kubeadm\n---\n{yaml}").replace('\n', "\r\n"))
        .await?;
    fleet.register("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.remove("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn a_kubeconfig_that_is_not_allowed_is_refused_unread(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.workload("edge").await?;
    let (canary, token) = (fleet.sandbox.directory().join("canary"), fleet.sandbox.pki().token("fleet"));
    let token_file = fleet.sandbox.directory().join("token");
    std::fs::write(&token_file, &token)?;
    let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "/usr/bin/touch", "args": [canary] });
    let provider = json!({ "name": "gcp", "config": { "cmd-path": "/usr/bin/touch", "cmd-args": canary } });
    let cases = [
        ("user", json!({ "token": null, "exec": exec }), "exec"),
        ("user", json!({ "token": null, "auth-provider": provider }), "auth-provider"),
        ("user", json!({ "token": null, "tokenFile": token_file }), "tokenFile"),
        ("user", json!({ "token": format!("{token}\n") }), "no newline"),
        (
            "user",
            json!({ "client-certificate-data": "bm8=", "client-key-data": "bm8=" }),
            "client-key-data is not a PEM key",
        ),
        ("cluster", json!({ "server": format!("ftp://127.0.0.1:{}", cluster.network.port) }), "https://"),
        ("cluster", json!({ "certificate-authority-data": "bm8=" }), "no PEM certificate"),
        ("cluster", json!({ "tls-server-name": "not a name" }), "tls-server-name"),
    ];
    let before = cluster.contacts()?;
    for (index, (part, change, cause)) in cases.into_iter().enumerate() {
        let (name, mut kubeconfig) = (format!("bad-{index}"), fleet.kubeconfig(&cluster, "fleet"));
        let entry = &mut kubeconfig[format!("{part}s")][0][part];
        *entry = merged(entry.take(), change);
        fleet.set_kubeconfig(&name, kubeconfig).await?;
        fleet.register(&name, json!({})).await?;
        let message = fleet.clusters.until_condition(&name, "Reachable", false, "KubeConfigInvalid").await?;
        mentions(&message, &[cause]);
        assert!(
            ![&*token, "127.0.0.1", "/usr/bin"].iter().any(|content| message.contains(content)),
            "{message}"
        );
    }
    assert!(!canary.exists());
    assert_eq!(cluster.contacts()?, before);
    Ok(())
}

async fn case_24_dead_clusters_are_parked_while_a_healthy_one_is_served(fleet: &Fleet) -> Result<()> {
    const DEAD: usize = 20;
    fleet.sandbox.start_flux(Installer::Nothing).await?;
    let cluster = fleet.cluster("edge", json!({})).await?;
    let void = Network::to(cluster.plane.port).await?;
    fleet.set_kubeconfig("void", fleet.sandbox.pki().kubeconfig(void.port, "fleet")).await?;
    let names: Vec<String> = (0..DEAD).map(|index| format!("hung-{index}")).collect();
    let install = async |name: &String| {
        fleet.register(name, json!({ "kubeConfig": { "secretRef": { "name": "void-kubeconfig" } } })).await?;
        fleet.install(name, name, json!({})).await
    };
    try_join_all(names.iter().map(install)).await?;

    void.set(Traffic::Swallow);
    try_join_all(names.iter().map(|name| fleet.edit_cluster(name, json!({ "probeInterval": "1s" })))).await?;
    // Deleting a cluster cancels its probe, so its teardown does not wait for that either.
    fleet.clusters.delete("hung-0").await?;
    fleet.add("dns", "edge", json!({})).await?;
    tokio::try_join!(fleet.installed("dns"), fleet.clusters.until_gone("hung-0"))?;
    let is_hanging =
        |cluster: &&Value| cluster["status"]["observedGeneration"] != cluster["metadata"]["generation"];
    let hanging = fleet.clusters.list("").await?.iter().filter(is_hanging).count();
    assert!(hanging > 8, "only {hanging} probes still hung, which the workers could have held");

    mentions(
        &fleet.clusters.until_condition("hung-1", "Reachable", false, "ClusterUnreachable").await?,
        &["no answer in time"],
    );
    try_join_all(names[1..].iter().map(|name| fleet.not_ready(name, "Parked"))).await?;
    let suspended =
        fleet.releases.list("").await?.iter().filter(|release| release["spec"]["suspend"] == true).count();
    assert_eq!(suspended, DEAD - 1);
    Ok(())
}
