//! Installing and upgrading.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, condition, mentions};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::sandbox::charts::{PASSWORD, USERNAME};

crate::harness::scenarios! {
    together: [
        a_plugin_is_installed_upgraded_and_uninstalled,
        private_http_and_oci_charts_install,
        a_chart_ref_is_used_and_left_alone,
        a_plugin_waits_for_its_cluster_and_its_dependencies,
        a_dependency_cycle_is_reported_and_can_be_deleted,
        suspend_holds_changes_back,
        a_helm_release_that_is_edited_or_deleted_is_put_back,
        a_chart_that_does_not_exist_is_never_installed,
        a_failed_install_recovers_when_the_spec_is_mended,
        the_longest_names_work,
        the_largest_values_work_and_far_larger_ones_are_refused,
    ]
}

async fn a_plugin_is_installed_upgraded_and_uninstalled(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet
        .secrets
        .create("values", json!({ "stringData": { "values.yaml": format!("greeting: {PASSWORD}") } }))
        .await?;
    fleet.install("dns", "edge", json!({ "valuesFrom": [{ "kind": "Secret", "name": "values" }] })).await?;
    assert_eq!(cluster.addon("dns").await?["data"], json!({ "greeting": PASSWORD, "version": "1.0.0" }));
    let release = fleet.releases.get("dns").await?;
    assert!(!release.to_string().contains(PASSWORD), "a secret value was copied");
    assert!(release["metadata"]["ownerReferences"].is_null());
    fleet.event("dns", "Installed").await?;

    let greeting = "{{ .Release.Name }} $(true)";
    fleet.edit("dns", json!({ "chart": { "version": "1.1.0" }, "values": { "greeting": greeting } })).await?;
    fleet.installed("dns").await?;
    assert_eq!(cluster.addon("dns").await?["data"], json!({ "greeting": greeting, "version": "1.1.0" }));
    assert_eq!(fleet.plugins.get("dns").await?["status"]["chartVersion"], "1.1.0");
    let only_the_new = |charts: &[Value]| charts.len() == 1 && charts[0]["spec"]["version"] == "1.1.0";
    fleet.objects(api::CHART).until_all(Default::default(), "of the old version to go", only_the_new).await?;

    fleet.remove("dns", "Uninstalled").await?;
    cluster.lacks("dns").await?;
    fleet.report("dns", "Clean").await.map(drop)
}

async fn private_http_and_oci_charts_install(fleet: &Fleet) -> Result<()> {
    let (cluster, charts) = (fleet.cluster("edge", json!({})).await?, &fleet.sandbox.charts);
    fleet.add("anonymous", "edge", json!({ "chart": { "repository": charts.private() } })).await?;
    fleet
        .secrets
        .create("login", json!({ "stringData": { "username": USERNAME, "password": PASSWORD } }))
        .await?;
    let login = json!({ "name": "login" });
    fleet
        .install("http", "edge", json!({ "chart": { "repository": charts.private(), "secretRef": login } }))
        .await?;
    fleet
        .install(
            "oci",
            "edge",
            json!({ "chart": { "repository": charts.oci(), "secretRef": login, "insecure": true } }),
        )
        .await?;
    cluster.has("http").await?;
    cluster.has("oci").await?;

    let says_why = |plugin: &Value| api::text(&condition(plugin, "Ready")["message"]).contains("401");
    let refused = fleet.plugins.until("anonymous", "name the repository's refusal", says_why).await?;
    assert_eq!(condition(&refused, "Ready")["reason"], "SourceNotReady");
    Ok(())
}

async fn a_chart_ref_is_used_and_left_alone(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    let repository = json!({ "url": fleet.sandbox.charts.public(), "interval": "1h" });
    fleet.objects(api::REPOSITORY).create("mine", json!({ "spec": repository })).await?;
    let source = json!({ "kind": "HelmRepository", "name": "mine" });
    let chart = json!({ "chart": "addon", "version": "1.1.0", "interval": "1h", "sourceRef": source });
    fleet.objects(api::CHART).create("mine", json!({ "spec": chart })).await?;

    fleet
        .install("dns", "edge", json!({ "chart": null, "chartRef": { "kind": "HelmChart", "name": "mine" } }))
        .await?;
    assert_eq!(cluster.addon("dns").await?["data"]["version"], "1.1.0");
    let foreign = json!({ "kind": "HelmChart", "name": "theirs", "namespace": "default" });
    fleet.add("borrower", "edge", json!({ "chart": null, "chartRef": foreign })).await?;
    mentions(&fleet.not_ready("borrower", "AccessDenied").await?, &["--allow-cross-namespace-refs"]);

    fleet.remove("dns", "Uninstalled").await?;
    cluster.lacks("dns").await?;
    assert!(fleet.objects(api::CHART).exists("mine").await?);
    Ok(())
}

async fn a_plugin_waits_for_its_cluster_and_its_dependencies(fleet: &Fleet) -> Result<()> {
    fleet
        .add("ingress", "edge", json!({ "dependsOn": [{ "plugin": "cni" }, { "preset": "certificates" }] }))
        .await?;
    fleet.not_ready("ingress", "ClusterNotFound").await?;
    fleet.register("edge", json!({})).await?;
    fleet.not_ready("ingress", "ClusterNotReady").await?;
    let cluster = fleet.workload("edge").await?;
    fleet.set_kubeconfig("edge", fleet.kubeconfig(&cluster, "fleet")).await?;
    mentions(&fleet.not_ready("ingress", "DependencyNotReady").await?, &["cni", "preset certificates"]);

    fleet.install("cni", "edge", json!({})).await?;
    assert!(!fleet.releases.exists("ingress").await?);
    let labels = json!({ "labels": { "unmoor.dev/preset": "certificates" } });
    fleet
        .plugins
        .create("issuer", json!({ "metadata": labels, "spec": fleet.plugin_spec("edge", json!({})) }))
        .await?;
    fleet.installed("ingress").await?;
    let ready = fleet
        .first(api::PLUGIN, "issuer", |plugin, _| condition(plugin, "Ready")["status"] == "True")
        .await?;
    assert!(ready < fleet.first(api::RELEASE, "ingress", |_, _| true).await?);
    assert_eq!(fleet.objects(api::CHART).list("").await?.len(), 1, "Plugins share the source of one chart");
    Ok(())
}

async fn a_dependency_cycle_is_reported_and_can_be_deleted(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.add("itself", "edge", json!({ "dependsOn": [{ "plugin": "itself" }] })).await?;
    fleet.not_ready("itself", "DependencyCycle").await?;
    fleet.install("hen", "edge", json!({})).await?;
    fleet.install("egg", "edge", json!({ "dependsOn": [{ "plugin": "hen" }] })).await?;
    fleet.edit("hen", json!({ "dependsOn": [{ "plugin": "egg" }] })).await?;

    fleet.plugins.delete_all().await?;
    fleet.removed("itself", "NeverInstalled").await?;
    for plugin in ["hen", "egg"] {
        fleet.removed(plugin, "Uninstalled").await?;
        cluster.lacks(plugin).await?;
    }
    Ok(())
}

async fn suspend_holds_changes_back(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.add("dns", "edge", json!({ "suspend": true })).await?;
    fleet.not_ready("dns", "Suspended").await?;
    assert!(!fleet.releases.exists("dns").await?);
    fleet.edit("dns", json!({ "suspend": false })).await?;
    fleet.installed("dns").await?;

    fleet.edit("dns", json!({ "suspend": true, "values": { "greeting": "later" } })).await?;
    fleet.not_ready("dns", "Suspended").await?;
    let spec = &fleet.releases.get("dns").await?["spec"];
    assert_eq!((&spec["suspend"], &spec["values"]), (&json!(true), &Value::Null));
    fleet.edit("dns", json!({ "suspend": false })).await?;
    fleet.installed("dns").await?;
    assert_eq!(cluster.addon("dns").await?["data"]["greeting"], "later");
    Ok(())
}

async fn a_helm_release_that_is_edited_or_deleted_is_put_back(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    let edited =
        fleet.releases.patch("dns", json!({ "spec": { "values": { "greeting": "by hand" } } })).await?;
    fleet.releases.until("dns", "lose the edit", |release| release["spec"]["values"].is_null()).await?;

    fleet.delete_unprotected("dns").await?;
    let is_new = |release: &Value| {
        release["metadata"]["uid"] != edited["metadata"]["uid"]
            && condition(release, "Ready")["status"] == "True"
    };
    fleet.releases.until("dns", "be made again", is_new).await?;
    assert_eq!(cluster.addon("dns").await?["data"]["greeting"], "hello");
    Ok(())
}

async fn a_chart_that_does_not_exist_is_never_installed(fleet: &Fleet) -> Result<()> {
    fleet.cluster("edge", json!({})).await?;
    fleet.add("typo", "edge", json!({ "chart": { "version": "9.9.9" } })).await?;
    fleet.not_ready("typo", "SourceNotReady").await?;
    fleet.remove("typo", "NeverInstalled").await.map(drop)
}

async fn a_failed_install_recovers_when_the_spec_is_mended(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.add("dns", "edge", json!({ "install": { "createNamespace": false } })).await?;
    mentions(&fleet.not_ready("dns", "ReleaseFailed").await?, &["InstallFailed", "not found"]);
    fleet.edit("dns", json!({ "install": null })).await?;
    fleet.installed("dns").await?;
    cluster.has("dns").await
}

async fn the_longest_names_work(fleet: &Fleet) -> Result<()> {
    let (cluster, plugin) = ("c".repeat(63), "p".repeat(63));
    let workload = fleet.cluster(&cluster, json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.install(&plugin, &cluster, json!({})).await?;
    let release = api::text(&fleet.plugins.get(&plugin).await?["status"]["releaseName"]).to_owned();
    workload.has(&release).await?;
    fleet.tear_down(&cluster, "Clean").await?;
    workload.lacks(&release).await
}

async fn the_largest_values_work_and_far_larger_ones_are_refused(fleet: &Fleet) -> Result<()> {
    // Random text is the worst case, because Helm compresses its record.
    let values = |size: usize| {
        let mut random = fastrand::Rng::with_seed(7);
        json!({ "values": { "noise": (0..size).map(|_| random.alphanumeric()).collect::<String>() } })
    };
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", values(512 << 10)).await?;
    let refusal = fleet.plugins.patch("dns", json!({ "spec": values(2 << 20) })).await.unwrap_err();
    mentions(&format!("{refusal:#}"), &["larger than max"]);
    cluster.has("dns").await?;
    fleet.remove("dns", "Uninstalled").await.map(drop)
}
