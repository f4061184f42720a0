//! Presets that read each cluster's inputs, and roll out in stages.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, Kind, mentions, merged};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::process::repository;
use unmoor_e2e::sandbox::crds;
use unmoor_e2e::sandbox::providers::CLUSTER_API;

use crate::kit::{approve, kit};
use crate::presets::waiting;

crate::harness::scenarios! {
    together: [the_sample_stack_rolls_out_in_stages_and_goes_in_order, a_change_to_an_input_renders_again]
}

const ISSUER: Kind = Kind("cert-manager.io/v1", "ClusterIssuer", "clusterissuers");

/// The sample, with the sandbox's charts and namespace, and with waits of a second.
fn sample(fleet: &Fleet) -> Result<Vec<Value>> {
    let text = std::fs::read_to_string(repository().join("config/samples/stack.yaml"))?;
    let presets: Vec<Value> = serde_saphyr::from_multiple(&text.replace("soak: 1h", "soak: 1s"))?;
    let chart = json!({ "chart": fleet.plugin_spec("", json!({}))["chart"] });
    let issuers = merged(crds::minimal(ISSUER, &[]), json!({ "spec": { "scope": "Cluster" } }));
    let contents = [merged(chart.clone(), kit(&[issuers])), json!({}), chart];
    let adapt = |(preset, contents)| {
        let spec = merged(contents, json!({ "targetNamespace": fleet.namespace }));
        merged(
            preset,
            json!({ "spec": { "template": { "spec": spec }, "removal": { "settle": "1s", "maxUnapproved": 2 } } }),
        )
    };
    Ok(presets.into_iter().zip(contents).map(adapt).collect())
}

async fn the_sample_stack_rolls_out_in_stages_and_goes_in_order(fleet: &Fleet) -> Result<()> {
    let clusters = tokio::try_join!(fleet.cluster("first", json!({})), fleet.cluster("second", json!({})))?;
    for (name, replicas) in [("first", "1"), ("second", "3")] {
        let values = json!({ "stringData": { "values.yaml": format!("greeting: for-{name}") } });
        fleet.secrets.create(&format!("{name}-podinfo"), values).await?;
        fleet.clusters.annotate(name, json!({ "example.org/replicas": replicas })).await?;
        fleet
            .clusters
            .label(name, json!({ "stack": "web", "canary": (name == "first").to_string() }))
            .await?;
    }
    for preset in sample(fleet)? {
        fleet.presets.create(api::name_of(&preset), preset.clone()).await?;
    }
    fleet.presets.until_condition("podinfo", "Ready", false, "AwaitingApproval").await?;
    assert!(!fleet.plugins.exists("podinfo-second").await?);
    let shown = fleet.unmoor("status preset podinfo").await?.stdout;
    mentions(&shown, &["canary", "first", "1.0.0", "second", "approve preset podinfo"]);

    approve(fleet, "preset podinfo").await?;
    fleet.rolled_out("podinfo", 2).await?;
    for (cluster, replicas) in [(&clusters.0, 1), (&clusters.1, 3)] {
        assert_eq!(cluster.addon("podinfo").await?["data"]["greeting"], format!("for-{}", cluster.name));
        let release = fleet.releases.get(&format!("podinfo-{}", cluster.name)).await?;
        assert_eq!(release["spec"]["values"]["replicaCount"], replicas);
        assert!(cluster.plane.objects(ISSUER, "").exists("self-signed").await?);
    }

    fleet.presets.delete_all().await?;
    fleet.presets.until_condition("podinfo", "UninstallPending", true, "AwaitingApproval").await?;
    clusters.0.lacks("podinfo").await?;
    clusters.1.has("podinfo").await?;
    approve(fleet, "preset podinfo").await?;
    fleet.presets.until_none("").await?;
    for cluster in [clusters.0, clusters.1] {
        let plugins =
            ["podinfo", "issuer", "cert-manager"].map(|preset| format!("{preset}-{}", cluster.name));
        for pair in plugins.windows(2) {
            fleet.went_before(&pair[0], &pair[1]).await?;
        }
        for plugin in &plugins {
            fleet.report(plugin, "Clean").await?;
        }
        assert!(!cluster.plane.objects(api::CRD, "").exists(&ISSUER.crd_name()).await?);
    }
    Ok(())
}

async fn a_change_to_an_input_renders_again(fleet: &Fleet) -> Result<()> {
    let parts = [
        Kind("infrastructure.cluster.x-k8s.io/v1beta2", "CloudCluster", "cloudclusters"),
        Kind("controlplane.cluster.x-k8s.io/v1beta2", "CloudControlPlane", "cloudcontrolplanes"),
    ];
    let definitions = fleet.sandbox.management.objects(api::CRD, "");
    for kind in parts {
        definitions.create(&kind.crd_name(), crds::minimal(kind, &[])).await?;
        let is_served = |crd: &Value| api::condition(crd, "Established")["status"] == "True";
        definitions.until(&kind.crd_name(), "be served", is_served).await?;
        fleet.objects(kind).create("edge", json!({ "spec": { "size": 1 } })).await?;
    }
    let rule = json!({ "apiGroups": parts.map(|it| it.group_version().0), "resources": parts.map(|it| it.2), "verbs": ["get", "list", "watch"] });
    let metadata = json!({ "labels": { "unmoor.dev/aggregate-to-controller": "true" } });
    let roles = fleet.sandbox.management.objects(api::CLUSTER_ROLE, "");
    roles.create(&fleet.namespace, json!({ "metadata": metadata, "rules": [rule] })).await?;
    let [infrastructure, control_plane] =
        parts.map(|kind| json!({ "apiGroup": kind.group_version().0, "kind": kind.1, "name": "edge" }));
    let spec = json!({ "infrastructureRef": infrastructure, "controlPlaneRef": control_plane });
    fleet
        .discoverable_origin(
            CLUSTER_API,
            "edge",
            json!({ "metadata": { "labels": { "env": "prod" } }, "spec": spec }),
        )
        .await?;
    let maps = fleet.objects(api::CONFIG_MAP);
    maps.create("edge-site", json!({ "data": { "size": "1" } })).await?;
    let sizes = ["infrastructure.spec", "controlPlane.spec", "configMaps.site"]
        .map(|it| format!("{{{{ {it}.size | int }}}}"));
    let config_maps = json!({ "site": "{{ cluster.name }}-site" });
    fleet.preset("dns", json!({ "configMaps": config_maps, "templatedValues": { "sizes": sizes } })).await?;
    assert_eq!(waiting(fleet, "dns-edge").await?["spec"]["values"]["sizes"], json!([1, 1, 1]));

    let edits = [
        (parts[0], "edge", json!({ "spec": { "size": 2 } }), [2, 1, 1]),
        (parts[1], "edge", json!({ "spec": { "size": 3 } }), [2, 3, 1]),
        (api::CONFIG_MAP, "edge-site", json!({ "data": { "size": "4" } }), [2, 3, 4]),
    ];
    for (kind, name, patch, sizes) in edits {
        fleet.objects(kind).patch(name, patch).await?;
        fleet.plugins.until("dns-edge", "follow", |it| it["spec"]["values"]["sizes"] == json!(sizes)).await?;
    }
    maps.delete("edge-site").await?;
    mentions(&fleet.presets.until_condition("dns", "Stalled", true, "RenderFailed").await?, &["edge-site"]);
    assert_eq!(fleet.plugins.get("dns-edge").await?["spec"]["values"]["sizes"], json!([2, 3, 4]));
    Ok(())
}
