//! What `kubectl` accepts, refuses and explains.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{mentions, merged};
use unmoor_e2e::fleet::Fleet;

crate::harness::scenarios! {
    together: [each_limit_of_a_spec_is_enforced, the_samples_apply, a_bad_spec_is_refused_naming_the_field, what_would_make_flux_uninstall_is_immutable]
}

async fn the_samples_apply(fleet: &Fleet) -> Result<()> {
    let kubectl =
        async |args: &[&str]| fleet.sandbox.kubectl(&[&["-n", &*fleet.namespace], args].concat(), "").await;
    kubectl(&["apply", "-f", "config/samples"]).await?;
    fleet.clusters.until_condition("edge-1", "Ready", false, "KubeConfigMissing").await?;
    fleet.not_ready("edge-1-ingress", "ClusterNotReady").await?;

    mentions(
        &kubectl(&["get", "unmoor"]).await?,
        &["workloadcluster.unmoor.dev/edge-1", "plugin.unmoor.dev/edge-1-cni"],
    );
    mentions(&kubectl(&["get", "wlc,plg,tdr"]).await?, &["POLICY", "Destroy", "REASON", "KubeConfigMissing"]);
    mentions(&kubectl(&["explain", "plugin.spec.deletionPolicy"]).await?, &["Uninstall removes the release"]);
    let spec = &fleet.clusters.get("edge-1").await?["spec"];
    assert_eq!(
        [&spec["teardownTimeout"], &spec["probeInterval"], &spec["kubeConfig"]["secretRef"]["key"]],
        ["4m30s", "1m", "value"]
    );
    Ok(())
}

async fn refusal(fleet: &Fleet, kind: &str, name: &str, spec: Value) -> String {
    let object = json!({ "apiVersion": "unmoor.dev/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec });
    let applied =
        fleet.sandbox.kubectl(&["-n", &fleet.namespace, "apply", "-f", "-"], &object.to_string()).await;
    applied.expect_err(&format!("it was accepted: {object}")).to_string()
}

async fn a_bad_spec_is_refused_naming_the_field(fleet: &Fleet) -> Result<()> {
    for (spec, words) in [
        (json!({ "targetNamespace": null }), "spec.targetNamespace: Required"),
        (json!({ "targetNamespace": "Not_A_Name" }), "spec.targetNamespace"),
        (json!({ "chart": null }), "exactly one of chart, chartRef and manifests"),
        (
            json!({ "chartRef": { "kind": "HelmChart", "name": "dns" } }),
            "exactly one of chart, chartRef and manifests",
        ),
        (json!({ "chart": { "repository": "charts.example.org" } }), "spec.chart.repository"),
        (json!({ "chart": { "repository": "https://me:pw@charts.example.org" } }), "go in secretRef"),
        (json!({ "chart": { "insecure": true } }), "spec.chart.insecure"),
        (json!({ "releaseName": "r".repeat(54) }), "spec.releaseName"),
        (json!({ "deletionPolicy": "Orphan" }), "spec.deletionPolicy"),
        (json!({ "dependsOn": [{ "plugin": "a", "preset": "b" }] }), "spec.dependsOn[0]"),
        (json!({ "valuesFrom": [{ "kind": "Pod", "name": "a" }] }), "spec.valuesFrom[0].kind"),
        (json!({ "interval": "-5m" }), "spec.interval"),
        (json!({ "timeout": "1d" }), "spec.timeout"),
        (json!({ "uninstall": { "timeout": "99999999999999h" } }), "spec.uninstall.timeout"),
        (json!({ "uninstall": { "disableHook": true } }), "spec.uninstall.disableHook"),
        (json!({ "chart": null, "manifests": [{}] }), "exactly one of inline, configMapRef and secretRef"),
        (json!({ "chart": null, "manifests": [{ "inline": "a" }], "values": { "a": 1 } }), "take no values"),
        (json!({ "target": "Management" }), "serviceAccountName"),
    ] {
        mentions(&refusal(fleet, "Plugin", "dns", fleet.plugin_spec("edge", spec)).await, &[words]);
    }
    mentions(
        &refusal(fleet, "Plugin", &"p".repeat(64), fleet.plugin_spec("edge", json!({}))).await,
        &["metadata.name"],
    );
    for (spec, words) in [
        (json!({ "kubeConfig": null }), "spec.kubeConfig"),
        (json!({ "deletionPolicy": "Delete" }), "spec.deletionPolicy"),
        (json!({ "teardownTimeout": "0s" }), "spec.teardownTimeout"),
        (json!({ "probeInterval": "1ms" }), "spec.probeInterval"),
    ] {
        let spec = merged(json!({ "kubeConfig": { "secretRef": { "name": "edge" } } }), spec);
        mentions(&refusal(fleet, "WorkloadCluster", "edge", spec).await, &[words]);
    }
    Ok(())
}

async fn what_would_make_flux_uninstall_is_immutable(fleet: &Fleet) -> Result<()> {
    fleet.add("dns", "edge", json!({})).await?;
    fleet
        .add("cni", "edge", json!({ "chart": null, "chartRef": { "kind": "HelmChart", "name": "cni" } }))
        .await?;
    for (plugin, edit, field) in [
        ("dns", json!({ "clusterName": "other" }), "clusterName"),
        ("dns", json!({ "chart": { "name": "other" } }), "chart.name"),
        ("dns", json!({ "chart": null, "chartRef": { "kind": "HelmChart", "name": "dns" } }), "chartRef"),
        ("dns", json!({ "releaseName": "other" }), "releaseName"),
        ("dns", json!({ "targetNamespace": "other" }), "targetNamespace"),
        ("dns", json!({ "storageNamespace": "other" }), "storageNamespace"),
        ("dns", json!({ "chart": null, "manifests": [{ "inline": "a" }] }), "chart.name"),
        ("cni", json!({ "chartRef": { "name": "other" } }), "chartRef"),
    ] {
        let error = fleet.edit(plugin, edit).await.expect_err(field).to_string();
        mentions(&error, &[&format!("spec.{field}: Forbidden: is immutable")]);
    }
    fleet
        .edit(
            "dns",
            json!({ "storageNamespace": fleet.namespace, "chart": { "repository": "https://example.org" } }),
        )
        .await
}

/// Each list, map and string of a spec that has a limit, as the path to it and a value just past that limit.
fn past_each_limit(schema: &Value, wrap: &dyn Fn(Value) -> Value, found: &mut Vec<(Value, u64)>) {
    let mut add = |limit: &str, value: &dyn Fn(usize) -> Value| {
        found.extend(schema[limit].as_u64().map(|limit| (wrap(value(limit as usize + 1)), limit)));
    };
    add("maxLength", &|length| json!("a".repeat(length)));
    add("maxItems", &|count| {
        json!(vec![if schema["items"]["type"] == "object" { json!({}) } else { json!("a") }; count])
    });
    add("maxProperties", &|count| (0..count).map(|index| (format!("a{index}"), "a")).collect());
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        past_each_limit(field, &|value| wrap(json!({ name: value })), found);
    }
    if schema["items"].is_object() {
        past_each_limit(&schema["items"], &|value| wrap(json!([value])), found);
    }
}

async fn each_limit_of_a_spec_is_enforced(fleet: &Fleet) -> Result<()> {
    use unmoor_e2e::api::{CLUSTER, CRD, PLUGIN, POLICY, PRESET};
    for kind in [CLUSTER, PLUGIN, PRESET, POLICY] {
        let crd = fleet.sandbox.management.objects(CRD, "").get(&kind.crd_name()).await?;
        let (schema, mut cases) = (&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], Vec::new());
        past_each_limit(&schema["properties"]["spec"], &|value| value, &mut cases);
        assert!(cases.len() > 5);
        let objects =
            fleet.sandbox.management.objects(kind, if kind == POLICY { "" } else { &fleet.namespace });
        for (spec, limit) in cases {
            let said = objects.create("large", json!({ "spec": spec })).await.unwrap_err().to_string();
            assert!(
                [format!("more than {limit}"), format!("at most {limit}")]
                    .iter()
                    .any(|words| said.contains(words)),
                "{said}"
            );
        }
    }
    Ok(())
}
