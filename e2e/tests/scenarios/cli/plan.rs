//! `plan`, against what then happens.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, items, mentions, text};
use unmoor_e2e::fleet::tenant::policy;
use unmoor_e2e::fleet::{Fleet, Output, outcomes};
use unmoor_e2e::sandbox::providers::CLUSTER_API;

use super::pin;
use crate::presets::{prod, waiting};

crate::harness::scenarios! {
    together: [
        a_detach_goes_as_planned,
        an_offboard_goes_as_planned,
        a_destroy_goes_as_planned,
        a_file_is_planned_for_a_pull_request,
        a_repository_is_planned_as_a_gate,
    ]
}

/// A diamond with `cni` at the bottom. One side is retained, and the top opts in to a Destroy.
async fn goes_as_planned(fleet: &Fleet, mode: &str) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    let needs = |names: &[&str]| names.iter().map(|name| json!({ "plugin": name })).collect::<Value>();
    fleet.add("cni", "edge", json!({})).await?;
    fleet.add("certs", "edge", json!({ "dependsOn": needs(&["cni"]), "deletionPolicy": "Retain" })).await?;
    fleet.add("dns", "edge", json!({ "dependsOn": needs(&["cni"]) })).await?;
    fleet.add("unborn", "edge", json!({ "suspend": true })).await?;
    fleet
        .install(
            "ingress",
            "edge",
            json!({ "dependsOn": needs(&["certs", "dns"]), "onClusterDestroy": "Uninstall" }),
        )
        .await?;
    fleet.objects(api::CONFIG_MAP).create("edge-data", json!({})).await?;
    fleet.let_controller_clean(&[]).await?;
    fleet
        .apply_policy(policy(
            json!([{ "name": "data", "match": { "kind": "ConfigMap", "name": "{{ cluster.name }}-data" } }]),
        ))
        .await?;
    let before = fleet.settle(&cluster).await?;

    pin(&format!("plan-{mode}"), &fleet.unmoor(&format!("plan cluster edge --policy {mode}")).await?);
    pin(
        &format!("plan-{mode}-mermaid"),
        &fleet.unmoor(&format!("plan cluster edge --policy {mode} -o mermaid")).await?,
    );
    let plan =
        fleet.unmoor(&format!("plan wlc/edge --policy {mode} -o json")).await?.json()?["deletions"][0].take();
    assert_eq!(cluster.contacts()?, before);

    fleet.unmoor(&format!("delete cluster edge --policy {mode} --yes")).await?.exits(0)?;
    let report = fleet.torn_down("edge", text(&plan["verdict"])).await?;
    assert_eq!(outcomes(&json!({ "status": plan })), outcomes(&report));
    assert_eq!([&plan["mode"], &report["status"]["mode"]], [mode; 2]);
    assert_eq!(plan["contactsCluster"], cluster.contacts()? != before);
    assert_eq!(items(&plan["steps"]).len(), items(&report["status"]["steps"]).len());
    assert_eq!(
        plan["swept"] == json!(["ConfigMap/edge-data"]),
        !fleet.objects(api::CONFIG_MAP).exists("edge-data").await?
    );
    for fate in items(&plan["plugins"]) {
        for earlier in items(&fate["after"]) {
            fleet.went_before(text(earlier), text(&fate["name"])).await?;
        }
    }
    Ok(())
}

async fn a_detach_goes_as_planned(fleet: &Fleet) -> Result<()> {
    goes_as_planned(fleet, "Detach").await
}

async fn an_offboard_goes_as_planned(fleet: &Fleet) -> Result<()> {
    goes_as_planned(fleet, "Offboard").await
}

async fn a_destroy_goes_as_planned(fleet: &Fleet) -> Result<()> {
    goes_as_planned(fleet, "Destroy").await
}

async fn a_file_is_planned_for_a_pull_request(fleet: &Fleet) -> Result<()> {
    prod(fleet, "edge").await?;
    fleet.cluster_without_secret("lab", json!({ "env": "test" })).await?;
    fleet
        .discoverable_origin(CLUSTER_API, "found", json!({ "metadata": { "labels": { "env": "prod" } } }))
        .await?;
    let spec = json!({ "rollout": {}, "removal": { "maxUnapproved": 1 } });
    fleet.preset("dns", spec.clone()).await?;
    fleet.installed("dns-edge").await?;
    waiting(fleet, "dns-found").await?;
    let plan = async |documents: &[Value]| {
        let yaml: Vec<String> = documents.iter().map(serde_saphyr::to_string).collect::<Result<_, _>>()?;
        let text = format!("\u{feff}# As an editor saved it\n{}", yaml.join("---\n")).replace('\n', "\r\n");
        std::fs::write(fleet.sandbox.directory().join("pull.yaml"), text)?;
        fleet.unmoor("plan -f pull.yaml --detailed-exitcode").await
    };
    let object = |kind: api::Kind, name: &str, rest| {
        api::merged(json!({ "apiVersion": kind.0, "kind": kind.1, "metadata": { "name": name } }), rest)
    };
    let preset = |edit| {
        object(api::PRESET, "dns", json!({ "spec": api::merged(fleet.preset_spec(spec.clone()), edit) }))
    };
    let labelled = |kind, name, labels| object(kind, name, json!({ "metadata": { "labels": labels } }));

    mentions(
        &plan(&[preset(json!({}))]).await?.exits(0)?.stdout,
        &["0 to install, 0 to upgrade, 0 to remove"],
    );
    let upgrade = preset(
        json!({ "template": { "spec": { "chart": { "version": "1.1.0" }, "values": { "greeting": "hi" } } } }),
    );
    let documents = [
        upgrade,
        labelled(api::CLUSTER, "lab", json!({ "env": "prod" })),
        labelled(CLUSTER_API.kind, "found", json!({ "example.org/managed": "true" })),
        object(api::CONFIG_MAP, "other", json!({})),
    ];
    pin("plan-a-file", &plan(&documents).await?);
    pin(
        "plan-a-typo",
        &plan(&[preset(json!({ "clusterSelector": { "matchLabels": { "env": "prdo" } } }))]).await?,
    );
    pin(
        "plan-a-bad-file",
        &plan(&[documents[1].clone(), preset(json!({ "removal": { "setle": "1m" } }))]).await?,
    );
    mentions(
        &plan(&[labelled(CLUSTER_API.kind, "found", json!({ "env": "prod" }))]).await?.exits(3)?.stdout,
        &["Remove  dns-found"],
    );
    pin("plan-a-presets-plugin", &fleet.unmoor("plan plugin dns-edge").await?);
    Ok(())
}

async fn a_repository_is_planned_as_a_gate(fleet: &Fleet) -> Result<()> {
    fleet.cluster_without_secret("edge", json!({ "env": "prod" })).await?;
    let (name, folder) = (&fleet.namespace, fleet.sandbox.directory().join(&fleet.namespace));
    std::fs::create_dir_all(folder.join("presets"))?;
    let save = |preset: &str, spec: Value| {
        let rest = json!({ "metadata": { "labels": { "repo": name } }, "spec": fleet.preset_spec(spec) });
        let yaml = serde_saphyr::to_string(&crate::kit::object(api::PRESET, preset, rest))?;
        let yaml = yaml.replace("NUMBERS", "{mode: 0644, whole: 1.0, large: 1e3, nothing: null}");
        anyhow::Ok(std::fs::write(folder.join(format!("presets/{preset}.yaml")), yaml)?)
    };
    let template = |spec: Value| json!({ "template": { "spec": spec } });
    let plan = async |flags: &str| {
        Output::of(&mut fleet.command_as("operator", &format!("plan -f {name} --prune repo={name} {flags}"))?)
            .await
    };
    save("cni", template(json!({ "values": "NUMBERS" })))?;
    save("dns", json!({}))?;
    fleet.kubectl(&format!("apply -R -f {}", folder.display())).await?;
    tokio::try_join!(waiting(fleet, "cni-edge"), waiting(fleet, "dns-edge"))?;
    mentions(&plan("").await?.exits(2)?.stderr, &["is empty", "-R"]);
    mentions(&plan("-R").await?.exits(0)?.stdout, &["0 to install, 0 to upgrade, 0 to remove"]);

    for (spec, words) in [
        (json!({ "templatedValues": { "a": "{{ 1 | quote }}" } }), "the filter quote"),
        (template(json!({ "targetNamespace": "other" })), "ImmutableField"),
        (template(json!({ "dependsOn": [{ "preset": "typo" }] })), "DependencyMissing"),
        (template(json!({ "dependsOn": [{ "preset": "dns" }] })), "DependencyCycle"),
        // Only the API server checks this rule.
        (template(json!({ "chart": { "insecure": true } })), "spec.chart.insecure"),
    ] {
        save("dns", spec)?;
        mentions(&plan("-R -o json").await?.exits(1)?.stdout, &[words]);
    }
    std::fs::remove_file(folder.join("presets/dns.yaml"))?;
    let comment = plan("-R -o markdown --detailed-exitcode").await?.exits(3)?.stdout;
    mentions(&comment, &["1 to remove", "| Remove | `dns-edge` | `edge` |"]);
    assert_eq!(fleet.presets.get("dns").await?["metadata"]["generation"], 1);
    Ok(())
}
