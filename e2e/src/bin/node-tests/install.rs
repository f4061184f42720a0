//! A first install.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use unmoor_e2e::api::{self, mentions};
use unmoor_e2e::fleet::{Fleet, Output};
use unmoor_e2e::process::{isolated, repository, search_path};
use unmoor_e2e::sandbox::node::site::{CLUSTERS, REGISTRY};
use unmoor_e2e::sandbox::{HOME, Sandbox};

use crate::helm::{TODAY, healthy_pods};

pub async fn the_readme_runs_as_written(sandbox: &Arc<Sandbox>) -> Result<()> {
    let readme = std::fs::read_to_string(repository().join("README.md"))?;
    let section =
        readme.split("\n## ").find(|it| it.starts_with("Install\n")).context("it has no such section")?;
    let blocks: Vec<&str> =
        section.split("```sh\n").skip(1).filter_map(|it| it.split("```").next()).collect();
    let [install, add, remove] = blocks[..] else { anyhow::bail!("expected three blocks in: {section}") };

    // The other tests keep this namespace, which enforces the restricted profile.
    let namespaces = sandbox.management.objects(api::NAMESPACE, "");
    namespaces.delete(HOME).await?;
    namespaces.until_gone(HOME).await?;
    // The reader has a workload cluster with its kubeconfig, and a chart in their registry.
    let edge = sandbox.borrow_workload().await?;
    let kubeconfig = sandbox.pki().kubeconfig(edge.port, "fleet").to_string();
    std::fs::write(
        repository().join("edge-1.kubeconfig"),
        kubeconfig.replace("127.0.0.1", &format!("edge-1.{CLUSTERS}")),
    )?;
    let chart = sandbox.directory().join("charts/hello-1.0.0.tgz").display().to_string();
    sandbox.management.run("helm", &["push", &chart, &format!("oci://{REGISTRY}/charts")], "").await?;

    let run = async |block: &str| {
        let mut shell = isolated("/bin/bash".into());
        shell.env("PATH", search_path()?).env("HOME", sandbox.directory()).current_dir(repository());
        shell.env("KUBECONFIG", sandbox.management.kubeconfig("operator")?);
        // `make test-node` has run `make image` already, since no compiler is in here.
        let script = format!("make() {{ [ \"$*\" = image ]; }}\n{block}");
        Output::of(shell.args(["-exc", &script])).await?.exits(0)
    };
    run(install).await?;
    healthy_pods(sandbox).await?;
    run(add).await?;
    let page = edge.run("kubectl", &["get", "--raw", "/api/v1/namespaces/hello/services/hello/proxy/"], "");
    assert_eq!(page.await?, "hello");
    mentions(&run(remove).await?.stdout, &["Clean: plugin fleet/hello is gone"]);
    // A Clean verdict has to mean that the addon has stopped running.
    let pods = edge.objects(api::POD, "hello").list("").await?;
    ensure!(pods.is_empty(), "the verdict is Clean, and a Pod is left: {}", json!(pods));
    healthy_pods(sandbox).await.map(drop)
}

/// Flux fetches this Plugin's chart through the Service `unmoor-charts`, and the controller checks the result with
/// the credentials of its Pod.
pub async fn manifests_reach_the_management_cluster_under_ids_of_the_platform(
    sandbox: &Arc<Sandbox>,
) -> Result<()> {
    // Nothing assigns ids here as OpenShift does, so the image's own user applies.
    TODAY.install(sandbox, &["--set=runAsUser=null,runAsGroup=null"]).await?;
    for pod in healthy_pods(sandbox).await? {
        let context = &pod["spec"]["securityContext"];
        ensure!(context["runAsUser"].is_null() && context["runAsGroup"].is_null(), "{context}");
    }
    // OpenShift picks an id that the image has never heard of, with the group 0. This node has only 65,536 ids.
    TODAY.install(sandbox, &["--set=runAsUser=54321,runAsGroup=0"]).await?;
    for pod in healthy_pods(sandbox).await? {
        assert_eq!(pod["spec"]["securityContext"]["runAsUser"], 54321);
    }
    Fleet::run(sandbox, "fleet", async |fleet| {
        fleet.cluster("edge", json!({})).await?;
        fleet.objects(api::SERVICE_ACCOUNT).create("installer", json!({})).await?;
        let everything = json!([{ "apiGroups": ["*"], "resources": ["*"], "verbs": ["*"] }]);
        fleet.grant("system:serviceaccount:fleet:installer", everything).await?;
        let manifests = json!([{ "inline": "{apiVersion: v1, kind: ConfigMap, metadata: {name: quotas}}" }]);
        let spec = json!({ "clusterName": "edge", "target": "Management", "serviceAccountName": "installer", "targetNamespace": "fleet", "manifests": manifests });
        fleet.plugins.create("quotas", json!({ "spec": spec })).await?;
        fleet.installed("quotas").await?;
        let sources = json!(sandbox.management.objects(api::REPOSITORY, "").list("").await?).to_string();
        mentions(&sources, &[&format!("http://unmoor-charts.{HOME}.svc/charts")]);
        fleet.objects(api::CONFIG_MAP).get("quotas").await?;

        fleet.remove("quotas", "Uninstalled").await?;
        fleet.report("quotas", "Clean").await?;
        ensure!(!fleet.objects(api::CONFIG_MAP).exists("quotas").await?, "the ConfigMap is left");
        Ok(())
    })
    .await
}
