//! Installing, upgrading and removing the chart, and what it brings.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, Kind, is_terminating, items, mentions};
use unmoor_e2e::fleet::{Fleet, Output, follow, residue};
use unmoor_e2e::sandbox::{ACCOUNT, HOME};

use super::is_write;
use crate::presets::{prod, waiting};

crate::harness::scenarios! {
    together: [its_pod_meets_the_restricted_profile, a_plugin_owner_is_confined_to_their_namespace, a_protected_object_is_reported_and_kept],
    alone: [each_shipped_policy_brings_its_rights, case_07_an_upgrade_and_an_uninstall_leave_every_addon_running]
}

async fn its_pod_meets_the_restricted_profile(fleet: &Fleet) -> Result<()> {
    let template =
        fleet.sandbox.management.objects(api::DEPLOYMENT, HOME).get("unmoor").await?["spec"]["template"]
            .take();
    let mut pod =
        api::merged(template, json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "unmoor" } }));
    let create = async |pod: String| {
        fleet.sandbox.kubectl(&["-n", HOME, "create", "--dry-run=server", "-f", "-"], &pod).await
    };
    create(pod.to_string()).await?;
    pod["spec"]["securityContext"].take();
    mentions(&create(pod.to_string()).await.unwrap_err().to_string(), &["restricted"]);
    Ok(())
}

async fn a_plugin_owner_is_confined_to_their_namespace(fleet: &Fleet) -> Result<()> {
    let binding = json!({ "roleRef": { "kind": "ClusterRole", "name": "unmoor-plugin-owner" }, "subjects": [{ "kind": "User", "name": "owner" }] });
    fleet
        .objects(Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"))
        .create("plugin-owner", binding)
        .await?;
    let may = async |namespace: &str, verb, resource| {
        fleet
            .sandbox
            .kubectl(&["auth", "can-i", "--as=owner", "-n", namespace, verb, resource], "")
            .await
            .is_ok()
    };
    api::eventually("the binding to apply", async || Ok(may(&fleet.namespace, "create", "plugins").await))
        .await?;
    assert!(!may(HOME, "create", "pluginpresets").await);
    for (verb, resource) in [("delete", "workloadclusters"), ("get", "secrets"), ("patch", "helmreleases")] {
        assert!(!may(&fleet.namespace, verb, resource).await, "{verb} {resource}");
    }
    fleet.cluster_without_secret("edge", json!({ "env": "prod" })).await?;
    fleet.preset("dns", json!({})).await?;
    waiting(fleet, "dns-edge").await?;
    for line in ["status", "why plugin dns-edge", "delete preset dns --yes"] {
        Output::of(&mut fleet.command_as("owner", line)?).await?.exits(0)?;
    }
    Ok(())
}

async fn a_protected_object_is_reported_and_kept(fleet: &Fleet) -> Result<()> {
    let protect = json!({ "unmoor.dev/protect": "true" });
    fleet.register_labelled("edge", json!({ "env": "prod" }), json!({ "teardownTimeout": "2s" })).await?;
    fleet.preset("dns", json!({ "template": { "metadata": { "annotations": protect } } })).await?;
    waiting(fleet, "dns-edge").await?;
    mentions(&fleet.plugins.delete("dns-edge").await.unwrap_err().to_string(), &["it is protected"]);
    mentions(&fleet.unmoor("delete plugin dns-edge --yes").await?.exits(1)?.stderr, &["is protected"]);

    fleet.presets.delete("dns").await?;
    mentions(
        &fleet.presets.until_condition("dns", "UninstallPending", true, "RequestFailed").await?,
        &["it is protected"],
    );
    let report = fleet.tear_down("edge", "Residue").await?;
    assert_eq!(residue(&report), ["Plugin/dns-edge=Present"]);
    let is_a_try =
        |it: &&serde_json::Value| it["verb"] == "delete" && it["objectRef"]["namespace"] == *fleet.namespace;
    assert_eq!(fleet.audit()?.iter().filter(|it| it["user"]["username"] == ACCOUNT).find(is_a_try), None);

    fleet.edit_preset("dns", json!({ "template": { "metadata": null } })).await?;
    fleet.presets.until_gone("dns").await?;
    fleet.add("cni", "nowhere", json!({})).await?;
    fleet.plugins.annotate("cni", protect.clone()).await?;
    fleet.register("nowhere", json!({ "teardownTimeout": "1s" })).await?;
    fleet.clusters.until_condition("nowhere", "Ready", false, "KubeConfigMissing").await?;
    fleet.clusters.delete("nowhere").await?;
    follow(
        &fleet.torn_down("nowhere", "Residue").await?["status"]["residue"][0]["remedy"],
        fleet.sandbox.management.kubeconfig("admin")?,
    )
    .await?;

    fleet.add("last", "nowhere", json!({})).await?;
    fleet.plugins.annotate("last", protect).await?;
    let namespaces = fleet.sandbox.management.objects(api::NAMESPACE, "");
    namespaces.delete(&fleet.namespace).await?;
    namespaces.until_gone(&fleet.namespace).await
}

async fn each_shipped_policy_brings_its_rights(fleet: &Fleet) -> Result<()> {
    fleet.sandbox.kubectl(&["apply", "-f", "config/policies"], "").await?;
    // The fifth policy has variables, and so is only for a sweep.
    for name in ["cluster-api", "helm-releases-in-waves", "kamaji-kubevirt-tenant", "release-data"] {
        let policies = fleet.sandbox.management.objects(api::POLICY, "");
        // A policy's role may take effect between two access reviews, and the message then lags until the next check.
        let can_run = |policy: &Value| api::condition(policy, "Ready")["message"] == "Every step can run";
        policies.until(name, "have all its rights", can_run).await?;
        assert_eq!(policies.until_condition(name, "Ready", true, "Valid").await?, "Every step can run");
    }
    fleet.sandbox.kubectl(&["delete", "-f", "config/policies"], "").await.map(drop)
}

async fn case_07_an_upgrade_and_an_uninstall_leave_every_addon_running(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.edit_cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.preset("dns", json!({})).await?;
    fleet.rolled_out("dns", 1).await?;
    fleet.settle(&cluster).await?;
    let (sandbox, requests) = (&fleet.sandbox, fleet.audit()?.len());

    sandbox
        .install_chart(&[
            "--set=concurrent=4,image.tag=next,networkPolicy.enabled=true,dashboard.enabled=true",
        ])
        .await?;
    sandbox.terminate_controller().await?;
    sandbox.start_controller(&[]).await?;
    fleet.unmoor("reconcile cluster/edge preset/dns").await?.exits(0)?;
    assert_eq!(
        fleet.audit()?[requests..]
            .iter()
            .find(|it| is_write(it) && it["objectRef"]["resource"] == "helmreleases"),
        None
    );

    sandbox.terminate_controller().await?;
    sandbox.management.run("helm", &["uninstall", "unmoor", "-n", HOME], "").await?;
    for objects in [&fleet.clusters, &fleet.presets, &fleet.plugins, &fleet.releases] {
        assert_eq!(objects.list("").await?.iter().filter(|object| !is_terminating(object)).count(), 1);
    }
    fleet.paste(fleet.unmoor("disengage --yes").await?.exits(0)?.command()?).await?;
    let crds = sandbox.management.objects(api::CRD, "").list("app.kubernetes.io/part-of=unmoor").await?;
    let release = fleet.releases.get("dns-edge").await?;
    assert!(crds.is_empty() && !is_terminating(&release) && !items(&release["status"]["history"]).is_empty());
    cluster.has("dns").await?;

    // The manifests in `config` install the same without Helm.
    sandbox.kubectl(&["apply", "--server-side", "-k", "config"], "").await?;
    sandbox.until_served().await?;
    sandbox.start_controller(&[]).await?;
    fleet.unmoor("check").await?.exits(0)?;
    fleet.releases.delete_all().await?;
    fleet.releases.until_none("").await?;
    sandbox.install().await
}
