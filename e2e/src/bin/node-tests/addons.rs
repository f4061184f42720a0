//! The removal of addons whose Pods run: an operator, delete hooks, and Pods that never finish terminating.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use unmoor_e2e::api::{self, condition, is_terminating, items, mentions, merged, text};
use unmoor_e2e::fleet::{Cluster, Fleet, follow, outcomes, residue};
use unmoor_e2e::sandbox::Sandbox;

use crate::helm::with_unmoor;

fn hello(rest: Value) -> Value {
    merged(json!({ "chart": { "name": "hello" } }), rest)
}

/// Installs the operator, and waits until the API server reaches its webhook through the Service.
async fn install_operator(fleet: &Fleet, cluster: &Cluster, spec: Value) -> Result<()> {
    fleet.install("gadgets", "edge", merged(json!({ "chart": { "name": "gadgets" } }), spec)).await?;
    cluster.plane.objects(api::WEBHOOKS, "").until("gadgets", "be registered", |_| true).await?;
    until_writable(cluster, "while-it-runs").await
}

async fn until_writable(cluster: &Cluster, name: &str) -> Result<()> {
    let maps = cluster.plane.objects(api::CONFIG_MAP, "default");
    api::eventually("a ConfigMap to be admitted", async || Ok(maps.create(name, json!({})).await.is_ok()))
        .await
}

pub async fn an_operators_removal_is_held_approved_and_ordered(sandbox: &Arc<Sandbox>) -> Result<()> {
    with_unmoor(sandbox, async |fleet| {
        let cluster = fleet.cluster("edge", json!({})).await?;
        install_operator(fleet, &cluster, json!({ "uninstall": { "timeout": "30s" } })).await?;
        let ours = json!({ "apiVersion": api::GADGET.0, "kind": api::GADGET.1, "metadata": { "name": "ours" } });
        let dependent = json!({ "chart": { "name": "kit" }, "values": { "objects": [ours] }, "dependsOn": [{ "plugin": "gadgets" }] });
        fleet.install("app", "edge", dependent).await?;
        let (gadgets, cloud) = (cluster.plane.objects(api::GADGET, "default"), cluster.plane.objects(api::CONFIG_MAP, "kube-public"));
        gadgets.create("theirs", json!({})).await?;
        for name in ["ours", "theirs"] {
            cloud.until(name, "be provisioned", |_| true).await?;
        }

        fleet.plugins.delete("gadgets").await?;
        fleet.pending("gadgets", "WaitingForDependents").await?;
        fleet.remove("app", "Uninstalled").await?;
        ensure!(!cloud.exists("ours").await?, "the operator did not get to free the dependent's Gadget");
        mentions(&fleet.failing("gadgets", "WouldDestroyData").await?, &["Gadget"]);
        ensure!(!is_terminating(&gadgets.get("theirs").await?), "a user's Gadget was deleted unasked");

        fleet.unmoor("approve plugin gadgets --yes").await?.exits(0)?;
        // No chart knows of the webhook, so it stays, and refuses every ConfigMap.
        let report = fleet.report("gadgets", "Residue").await?;
        fleet.went_before("app", "gadgets").await?;
        ensure!(!cloud.exists("theirs").await?, "the operator went before it had freed the user's Gadget");
        assert_eq!(residue(&report), ["ValidatingWebhookConfiguration/gadgets=Present"]);
        let refusal = cluster.plane.objects(api::CONFIG_MAP, "default").create("refused", json!({})).await;
        ensure!(refusal.is_err_and(|error| error.to_string().contains("failed calling webhook")));
        follow(&report["status"]["residue"][0]["remedy"], cluster.plane.kubeconfig("admin")?).await?;
        until_writable(&cluster, "after-the-remedy").await
    })
    .await
}

pub async fn a_purge_leaves_the_cluster_writable(sandbox: &Arc<Sandbox>) -> Result<()> {
    with_unmoor(sandbox, async |fleet| {
        let cluster = fleet.cluster("edge", json!({})).await?;
        install_operator(fleet, &cluster, json!({ "deletionPolicy": "Purge" })).await?;
        fleet.plugins.delete("gadgets").await?;
        fleet.report("gadgets", "Clean").await?;
        for (kind, name) in
            [(api::WEBHOOKS, "gadgets"), (api::CRD, "gadgets.example.org"), (api::NAMESPACE, "fleet")]
        {
            ensure!(!cluster.plane.objects(kind, "").exists(name).await?, "{} {name} is left", kind.1);
        }
        until_writable(&cluster, "after-the-purge").await
    })
    .await
}

pub async fn a_delete_hook_succeeds_fails_and_hangs(sandbox: &Arc<Sandbox>) -> Result<()> {
    with_unmoor(sandbox, async |fleet| {
        let cluster = fleet.cluster("edge", json!({})).await?;
        let install_and_delete = async |name: &str, event: &str, args: Value| {
            let spec = json!({ "values": { "hook": { "event": event, "args": args } }, "uninstall": { "timeout": "25s" } });
            fleet.install(name, "edge", hello(spec)).await?;
            fleet.plugins.delete(name).await
        };
        let succeeds = async {
            install_and_delete("succeeds", "pre-delete", json!(["exit", "0"])).await?;
            fleet.report("succeeds", "Clean").await?;
            let events = cluster.objects(api::EVENT).list("").await?;
            let is_done = |it: &Value| it["reason"] == "Completed" && it["involvedObject"]["name"] == "succeeds-hook";
            ensure!(events.iter().any(is_done), "the hook's Job never ran");
            Ok(())
        };
        // A pre-delete hook that fails or hangs keeps the addon running, until a person turns hooks off.
        let blocks = async |name: &str, args: Value| {
            install_and_delete(name, "pre-delete", args).await?;
            let message = fleet.plugins.until(name, "say why", |plugin| {
                text(&condition(plugin, "UninstallFailed")["message"]).contains(&format!("{name}-hook"))
            });
            assert_eq!(condition(&message.await?, "UninstallFailed")["reason"], "HelmUninstallFailed");
            ensure!(!is_terminating(&cluster.objects(api::DEPLOYMENT).get(name).await?));
            fleet.paste(fleet.unmoor(&format!("why plugin {name}")).await?.command()?).await?;
            fleet.plugins.until_gone(name).await?;
            ensure!(!cluster.objects(api::DEPLOYMENT).exists(name).await?, "{name} still runs");
            anyhow::Ok(())
        };
        let fails = async {
            blocks("fails", json!(["exit", "1"])).await?;
            let report = fleet.report("fails", "Clean").await?;
            let is_the_job = |it: &Value| it["role"] == "Hook" && it["name"] == "fails-hook";
            ensure!(items(&report["status"]["kept"]).iter().any(is_the_job), "{report}");
            Ok(())
        };
        let hangs = async {
            blocks("hangs", json!([])).await?;
            // The Job's Pod still runs, which no Clean verdict may cover.
            let report = fleet.report("hangs", "Residue").await?;
            assert_eq!(residue(&report), ["Job/hangs-hook=Present"]);
            follow(&report["status"]["residue"][0]["remedy"], cluster.plane.kubeconfig("admin")?).await?;
            cluster.objects(api::POD).until_none("job-name=hangs-hook").await
        };
        let fails_afterwards = async {
            install_and_delete("late", "post-delete", json!(["exit", "1"])).await?;
            mentions(&fleet.report("late", "Residue").await?["status"]["residue"].to_string(), &["late-hook"]);
            anyhow::Ok(())
        };
        tokio::try_join!(succeeds, fails, hangs, fails_afterwards).map(drop)
    })
    .await
}

/// The checker of the promises fails this test if the teardown outlasts its deadline.
pub async fn a_tenant_whose_node_is_not_ready_is_destroyed(sandbox: &Arc<Sandbox>) -> Result<()> {
    with_unmoor(sandbox, async |fleet| {
        let cluster =
            fleet.cluster("edge", json!({ "deletionPolicy": "Destroy", "teardownTimeout": "40s" })).await?;
        let hook = json!({ "hook": { "event": "pre-delete", "args": ["exit", "0"] } });
        tokio::try_join!(
            fleet.install("removed", "edge", hello(json!({ "uninstall": { "timeout": "10s" } }))),
            fleet.install("suspended", "edge", hello(json!({}))),
            fleet.install("uninstalled", "edge", hello(json!({ "onClusterDestroy": "Uninstall" }))),
            fleet.install(
                "hooked",
                "edge",
                hello(json!({ "onClusterDestroy": "Uninstall", "values": hook }))
            ),
        )?;
        let node = cluster.plane.node()?;
        node.stop_kubelet().await?;
        let is_lost = |node: &Value| condition(node, "Ready")["status"] != "True";
        cluster.plane.objects(api::NODE, "").until(&node.name, "be NotReady", is_lost).await?;

        // Helm deletes the Deployment and succeeds, while the container runs on.
        fleet.plugins.delete("removed").await?;
        let left = residue(&fleet.report("removed", "Residue").await?);
        ensure!(matches!(&left[..], [pod] if pod.starts_with("Pod/removed-")), "{left:?}");

        fleet.clusters.delete("edge").await?;
        let report = fleet.torn_down("edge", "Residue").await?;
        assert_eq!(
            outcomes(&report),
            ["hooked=Abandoned", "suspended=Skipped", "uninstalled=Uninstalled"],
            "{report}"
        );
        let pods = cluster.objects(api::POD).list("app=uninstalled").await?;
        ensure!(pods.iter().any(is_terminating), "no Pod was stuck, so this test shows nothing");
        Ok(())
    })
    .await
}
