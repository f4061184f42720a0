//! PluginPresets: what they render, which clusters they select, and how they are deleted.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, is_terminating, mentions, name_of};
use unmoor_e2e::fleet::{Cluster, Fleet};
use unmoor_e2e::sandbox::HOME;

crate::harness::scenarios! {
    together: [
        values_are_layered_and_a_label_stays_text,
        case_03_a_template_that_fails_keeps_the_plugins,
        case_19_a_relabelled_cluster_is_upgraded_in_place,
        case_23_long_names_give_valid_distinct_plugins,
        a_taken_name_is_a_conflict,
        an_immutable_edit_recreates_nothing,
        only_a_preset_at_home_reaches_other_namespaces,
        dependent_presets_deleted_together_go_in_order,
        a_deleted_preset_shows_the_clusters_that_fail,
        a_bad_preset_is_refused_naming_the_field,
    ]
}

/// A running cluster with the label that the scenarios' presets select.
pub async fn prod(fleet: &Fleet, name: &str) -> Result<Arc<Cluster>> {
    let cluster = fleet.cluster(name, json!({})).await?;
    fleet.clusters.label(name, json!({ "env": "prod" })).await?;
    Ok(cluster)
}

/// Returns the Plugin once it reports that its cluster, which has no Secret, is not ready.
pub async fn waiting(fleet: &Fleet, plugin: &str) -> Result<Value> {
    let has_seen_the_cluster = |plugin: &Value| {
        let ready = api::condition(plugin, "Ready");
        api::text(&ready["message"]).contains("does not exist; create it")
            && ready["observedGeneration"] == plugin["metadata"]["generation"]
    };
    fleet.plugins.until(plugin, "wait for its cluster", has_seen_the_cluster).await
}

async fn stalled(fleet: &Fleet, preset: &str, reason: &str) -> Result<String> {
    fleet.presets.until_condition(preset, "Stalled", true, reason).await
}

async fn values_are_layered_and_a_label_stays_text(fleet: &Fleet) -> Result<()> {
    let hostile = "x\"\nadmin: true\n{{ cluster.name }}";
    fleet.cluster_without_secret("edge", json!({ "env": "prod", "size": "3", "canary": "" })).await?;
    fleet.clusters.annotate("edge", json!({ "note": hostile })).await?;
    let spec = json!({
        "template": {
            "metadata": { "labels": { "team": "network" } },
            "spec": { "values": { "literal": "{{ kept }}", "tree": { "a": 1, "b": 1, "c": 1 } } },
        },
        "templatedValues": {
            "tree": { "b": "{{ cluster.labels.size }}", "c": "{{ cluster.name | upper }}" },
            "list": ["{{ cluster.annotations.note }}", "{{ cluster.labels.zone | default('none') }}", 7],
        },
        "overrides": [
            { "clusterSelector": { "matchLabels": { "canary": "" } }, "values": { "tree": { "c": 3 } }, "version": "1.1.0" },
            { "clusterSelector": { "matchLabels": { "size": "9" } }, "values": { "tree": "replaced" } },
        ],
    });
    fleet.preset("dns", spec).await?;
    let plugin = waiting(fleet, "dns-edge").await?;
    assert_eq!(
        plugin["spec"]["values"],
        json!({ "literal": "{{ kept }}", "tree": { "a": 1, "b": "3", "c": 3 }, "list": [hostile, "none", 7] })
    );
    assert_eq!([&plugin["spec"]["chart"]["version"], &plugin["spec"]["releaseName"]], ["1.1.0", "dns"]);
    assert_eq!(
        plugin["metadata"]["labels"],
        json!({ "team": "network", "unmoor.dev/preset": "dns", "unmoor.dev/preset-namespace": fleet.namespace })
    );

    // The preset owns the fields that define the Helm release. Those for suspending and deleting may be overridden.
    fleet.edit("dns-edge", json!({ "deletionPolicy": "Retain", "values": { "literal": "edited" } })).await?;
    let plugin = fleet
        .plugins
        .until("dns-edge", "be put back", |plugin| plugin["spec"]["values"]["literal"] == "{{ kept }}")
        .await?;
    assert_eq!(plugin["spec"]["deletionPolicy"], "Retain");
    Ok(())
}

async fn case_03_a_template_that_fails_keeps_the_plugins(fleet: &Fleet) -> Result<()> {
    fleet.cluster_without_secret("plain", json!({ "env": "prod" })).await?;
    fleet.cluster_without_secret("zoned", json!({ "env": "prod", "zone": "a" })).await?;
    fleet.preset("dns", json!({ "templatedValues": { "greeting": "{{ cluster.name }}" } })).await?;
    let before = [waiting(fleet, "dns-plain").await?, waiting(fleet, "dns-zoned").await?];

    for (template, words) in [
        ("{{ cluster.name".to_owned(), "not a valid template"),
        ("{{ clustre.name }}".to_owned(), "unknown"),
        ("{{ 'x' * 99999999 }}".to_owned(), "not allowed"),
        ("{{ cluster.name }}".repeat(400), "more than 1000 steps"),
    ] {
        fleet.edit_preset("dns", json!({ "templatedValues": { "greeting": template } })).await?;
        mentions(
            &stalled(fleet, "dns", "RenderFailed").await?,
            &["On plain", "templatedValues.greeting", words, "zoned"],
        );
    }
    assert_eq!([fleet.plugins.get("dns-plain").await?, fleet.plugins.get("dns-zoned").await?], before);

    fleet
        .edit_preset("dns", json!({ "templatedValues": { "greeting": "{{ cluster.labels.zone }}" } }))
        .await?;
    fleet.plugins.until("dns-zoned", "change", |plugin| plugin["spec"]["values"]["greeting"] == "a").await?;
    stalled(fleet, "dns", "RenderFailed").await?;
    let status = fleet.presets.get("dns").await?["status"].take();
    assert_eq!(
        json!([status["matched"], status["updated"], status["failed"], status["failures"][0]["cluster"]]),
        json!([2, 1, 1, "plain"])
    );
    assert_eq!(fleet.plugins.get("dns-plain").await?, before[0]);
    Ok(())
}

async fn case_19_a_relabelled_cluster_is_upgraded_in_place(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.preset("stable", json!({ "template": { "spec": { "releaseName": "dns" } } })).await?;
    let next = json!({
        "clusterSelector": { "matchLabels": { "env": "canary" } },
        "template": { "spec": { "releaseName": "dns", "chart": { "version": "1.1.0" } } },
        "templatedValues": { "greeting": "{{ cluster.labels.zone }}" },
    });
    fleet.preset("next", next).await?;
    fleet.installed("stable-edge").await?;
    let before = cluster.addon("dns").await?;

    // The new preset cannot render yet. The old one waits for it.
    fleet.clusters.label("edge", json!({ "env": "canary" })).await?;
    mentions(&stalled(fleet, "stable", "WaitingForHeir").await?, &["/next is to take release"]);
    fleet.clusters.label("edge", json!({ "zone": "a" })).await?;
    fleet.removed("stable-edge", "HandedOver").await?;
    fleet.installed("next-edge").await?;
    let after = cluster.addon("dns").await?;
    assert_eq!(
        [&after["metadata"]["uid"], &after["data"]["version"]],
        [&before["metadata"]["uid"], &json!("1.1.0")]
    );
    Ok(())
}

async fn case_23_long_names_give_valid_distinct_plugins(fleet: &Fleet) -> Result<()> {
    let long = |stem: &str, end: &str| format!("{}{end}", stem.repeat(62));
    let cluster = prod(fleet, &long("c", "1")).await?;
    fleet.cluster_without_secret(&long("c", "2"), json!({ "env": "prod" })).await?;
    for end in ["1", "2"] {
        fleet.preset(&long("p", end), json!({})).await?;
    }
    let plugins =
        fleet.plugins.until_all(Default::default(), "to be four", |plugins| plugins.len() == 4).await?;
    for plugin in plugins.iter().filter(|plugin| plugin["spec"]["clusterName"] == *cluster.name) {
        fleet.installed(name_of(plugin)).await?;
        cluster.has(api::text(&plugin["spec"]["releaseName"])).await?;
    }
    assert_eq!(fleet.plugins.list(&format!("unmoor.dev/preset={}", long("p", "2"))).await?.len(), 2);
    Ok(())
}

async fn a_taken_name_is_a_conflict(fleet: &Fleet) -> Result<()> {
    fleet.cluster_without_secret("b-c", json!({ "env": "prod" })).await?;
    fleet.cluster_without_secret("c", json!({ "env": "test" })).await?;
    let mine = json!({ "metadata": { "labels": { "unmoor.dev/preset": "a" } }, "spec": fleet.plugin_spec("b-c", json!({})) });
    fleet.plugins.create("a-b-c", mine).await?;
    let before = waiting(fleet, "a-b-c").await?;
    fleet.preset("a", json!({})).await?;
    mentions(&stalled(fleet, "a", "Conflict").await?, &["a-b-c exists"]);
    assert_eq!(fleet.plugins.get("a-b-c").await?, before);

    fleet.plugins.delete("a-b-c").await?;
    fleet.presets.until_condition("a", "Ready", false, "Progressing").await?;
    let before = waiting(fleet, "a-b-c").await?;
    fleet.preset("a-b", json!({ "clusterSelector": { "matchLabels": { "env": "test" } } })).await?;
    stalled(fleet, "a-b", "Conflict").await?;
    fleet.presets.delete("a-b").await?;
    fleet.presets.until_gone("a-b").await?;
    assert_eq!(fleet.plugins.get("a-b-c").await?, before);
    Ok(())
}

async fn an_immutable_edit_recreates_nothing(fleet: &Fleet) -> Result<()> {
    fleet.cluster_without_secret("old", json!({ "env": "prod" })).await?;
    fleet.preset("dns", json!({})).await?;
    let before = waiting(fleet, "dns-old").await?;
    fleet.edit_preset("dns", json!({ "template": { "spec": { "targetNamespace": "elsewhere" } } })).await?;
    fleet.cluster_without_secret("new", json!({ "env": "prod" })).await?;
    assert_eq!(waiting(fleet, "dns-new").await?["spec"]["targetNamespace"], "elsewhere");
    mentions(&stalled(fleet, "dns", "ImmutableField").await?, &["On old", "targetNamespace cannot change"]);
    assert_eq!(fleet.plugins.get("dns-old").await?, before);
    Ok(())
}

async fn only_a_preset_at_home_reaches_other_namespaces(fleet: &Fleet) -> Result<()> {
    let (management, name) = (&fleet.sandbox.management, fleet.namespace.as_str());
    let spec = fleet.preset_spec(json!({ "namespaceSelector": { "matchLabels": { "tenant": name } }, "template": { "spec": { "releaseName": "dns" } } }));
    let (home, abroad) = (management.objects(api::PRESET, HOME), management.objects(api::PRESET, "default"));
    fleet.cluster_without_secret("edge", json!({ "env": "prod" })).await?;
    management.objects(api::NAMESPACE, "").label(name, json!({ "tenant": name })).await?;
    abroad.create(name, json!({ "spec": spec })).await?;
    mentions(&abroad.until_condition(name, "Ready", false, "AccessDenied").await?, &[HOME]);
    assert!(fleet.plugins.list("").await?.is_empty());

    home.create(name, json!({ "spec": spec })).await?;
    let plugin = format!("{name}-edge");
    let before = waiting(fleet, &plugin).await?;
    abroad.delete(name).await?;
    abroad.until_gone(name).await?;
    assert_eq!(fleet.plugins.get(&plugin).await?, before);

    management.objects(api::NAMESPACE, "").label(name, json!({ "tenant": null })).await?;
    fleet.removed(&plugin, "NeverInstalled").await?;
    home.delete(name).await?;
    home.until_gone(name).await
}

async fn dependent_presets_deleted_together_go_in_order(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.preset("ingress", json!({ "template": { "spec": { "dependsOn": [{ "preset": "certs" }], "values": { "stuck": true } } } })).await?;
    fleet.not_ready("ingress-edge", "DependencyNotReady").await?;
    fleet.preset("certs", json!({})).await?;
    fleet.rolled_out("ingress", 1).await?;

    fleet.presets.delete_all().await?;
    mentions(
        &fleet.presets.until_condition("certs", "UninstallPending", true, "WaitingForDependents").await?,
        &["edge"],
    );
    cluster.objects(api::CONFIG_MAP).until("ingress", "be deleted", is_terminating).await?;
    assert_eq!(fleet.plugins.list("").await?.iter().filter(|plugin| is_terminating(plugin)).count(), 2);
    cluster.has("certs").await?;

    cluster.objects(api::CONFIG_MAP).set_finalizers("ingress", &[]).await?;
    for preset in ["ingress", "certs"] {
        fleet.presets.until_gone(preset).await?;
        assert!(!fleet.plugins.exists(&format!("{preset}-edge")).await?);
        fleet.removed(&format!("{preset}-edge"), "Uninstalled").await?;
        cluster.lacks(preset).await?;
    }
    fleet.went_before("ingress-edge", "certs-edge").await
}

async fn a_deleted_preset_shows_the_clusters_that_fail(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.preset("backups", json!({ "template": { "spec": { "values": { "failingHook": true } } } })).await?;
    fleet.rolled_out("backups", 1).await?;
    fleet.presets.delete("backups").await?;
    let message =
        fleet.presets.until_condition("backups", "UninstallFailed", true, "HelmUninstallFailed").await?;
    mentions(&message, &["On edge", "backups-that-do-not-exist"]);

    fleet
        .edit_preset("backups", json!({ "template": { "spec": { "uninstall": { "disableHooks": true } } } }))
        .await?;
    fleet.presets.until_gone("backups").await?;
    cluster.lacks("backups").await
}

async fn a_bad_preset_is_refused_naming_the_field(fleet: &Fleet) -> Result<()> {
    let version = |version: Value| json!({ "rollout": {}, "template": { "spec": { "chart": { "version": version } } } });
    for (spec, words) in [
        (json!({ "clusterSelector": null }), "spec.clusterSelector: Required"),
        (
            json!({ "template": { "spec": { "chart": null } } }),
            "exactly one of chart, chartRef and manifests",
        ),
        (json!({ "rollout": { "maxUnavailable": 0 } }), "spec.rollout.maxUnavailable"),
        (json!({ "rollout": { "maxUnavailable": "half" } }), "spec.rollout.maxUnavailable"),
        (version(json!("1.x")), "exact chart.version"),
        (version(Value::Null), "exact chart.version"),
        (
            json!({ "rollout": {}, "overrides": [{ "clusterSelector": {}, "version": "^1.0.0" }] }),
            "exact chart.version",
        ),
        (json!({ "removal": { "maxUnapproved": -1 } }), "spec.removal.maxUnapproved"),
    ] {
        mentions(&fleet.preset("bad", spec).await.expect_err(words).to_string(), &[words]);
    }
    Ok(())
}
