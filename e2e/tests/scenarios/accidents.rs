//! Deletions that nobody meant for an addon.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, is_terminating, mentions, name_of};
use unmoor_e2e::fleet::{Cluster, Fleet, outcomes};
use unmoor_e2e::sandbox::providers::{CLUSTER_API, KAMAJI};

use crate::presets::prod;

crate::harness::scenarios! {
    together: [
        case_42_nobody_else_can_make_flux_uninstall,
        case_43_a_pruned_preset_waits_for_its_clusters_detach,
        case_44_an_orphaning_deletion_uninstalls_nothing,
        why_gives_the_way_back_from_a_deletion,
        case_50_no_tracking_label_is_passed_on,
        case_52_a_lost_match_that_others_depend_on_is_held,
        kamajis_own_annotation_names_the_key,
        a_seeded_prune_uninstalls_only_what_was_asked_for,
    ],
    alone: [a_stopped_controller_misses_no_orphaning_and_loses_no_race_in_a_namespace]
}

/// The UID of the addon's ConfigMap, which changes if the addon is uninstalled and installed again.
pub async fn uid(cluster: &Cluster, release: &str) -> Result<Value> {
    Ok(cluster.addon(release).await?["metadata"]["uid"].take())
}

fn slow() -> Value {
    json!({ "removal": { "settle": "1h" } })
}

async fn case_42_nobody_else_can_make_flux_uninstall(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({ "deletionPolicy": "Retain" })).await?;
    let before = uid(&cluster, "dns").await?;
    let advice = format!("unmoor -n {} delete plugin dns", fleet.namespace);
    let refusal = fleet
        .kubectl("delete all,helmreleases,helmcharts,helmrepositories --all --wait=false")
        .await
        .unwrap_err();
    mentions(&refusal.to_string(), &[&advice]);
    mentions(&fleet.releases.delete_all().await.unwrap_err().to_string(), &[&advice]);
    for edit in [
        json!({ "releaseName": "other" }),
        json!({ "storageNamespace": null }),
        json!({ "chartRef": { "name": "other" } }),
    ] {
        let refusal = fleet.releases.patch("dns", json!({ "spec": edit })).await.unwrap_err();
        mentions(&refusal.to_string(), &["edit the Plugin instead"]);
    }

    // Flux does not uninstall a suspended HelmRelease, so that one may be deleted, and unmoor recreates it.
    fleet.releases.set_finalizers("dns", &["finalizers.fluxcd.io", "example.org/slow"]).await?;
    let old = fleet.releases.patch("dns", json!({ "spec": { "suspend": true } })).await?;
    fleet.releases.delete("dns").await?;
    let refusal = fleet.releases.patch("dns", json!({ "spec": { "suspend": false } })).await.unwrap_err();
    mentions(&refusal.to_string(), &["resuming it would make Flux uninstall"]);
    fleet.releases.set_finalizers("dns", &[]).await?;
    let is_new = |it: &Value| {
        it["metadata"]["uid"] != old["metadata"]["uid"] && api::condition(it, "Ready")["status"] == "True"
    };
    fleet.releases.until("dns", "be made again", is_new).await?;
    assert_eq!(uid(&cluster, "dns").await?, before);
    Ok(())
}

async fn case_43_a_pruned_preset_waits_for_its_clusters_detach(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.preset("dns", slow()).await?;
    fleet.rolled_out("dns", 1).await?;
    fleet.presets.delete("dns").await?;
    mentions(
        &fleet.presets.until_condition("dns", "UninstallPending", true, "Settling").await?,
        &["--cascade=orphan"],
    );
    fleet.clusters.delete("edge").await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns-edge=Retained"]);
    fleet.presets.until_gone("dns").await?;
    cluster.has("dns").await
}

async fn case_44_an_orphaning_deletion_uninstalls_nothing(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.edit_cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.preset("dns", json!({})).await?;
    fleet.install("cni", "edge", json!({})).await?;
    fleet.rolled_out("dns", 1).await?;
    fleet.kubectl("delete pluginpreset dns --cascade=orphan").await?;
    fleet.kubectl("delete plugin cni --cascade=orphan").await?;
    mentions(&fleet.removed("cni", "Retained").await?, &["--cascade=orphan"]);
    assert!(!is_terminating(&fleet.plugins.get("dns-edge").await?));
    fleet.kubectl("delete workloadcluster edge --cascade=orphan").await?;
    let report = fleet.torn_down("edge", "Clean").await?;
    assert_eq!(json!([report["status"]["mode"], report["status"]["cause"]]), json!(["Detach", "Orphaned"]));
    cluster.has("dns").await?;
    cluster.has("cni").await
}

async fn why_gives_the_way_back_from_a_deletion(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.preset("dns", slow()).await?;
    fleet.install("app", "edge", json!({ "dependsOn": [{ "preset": "dns" }] })).await?;
    let (before, plugin) = (uid(&cluster, "dns").await?, fleet.plugins.get("dns-edge").await?);

    fleet.presets.delete("dns").await?;
    fleet.presets.until_condition("dns", "UninstallPending", true, "Settling").await?;
    fleet.paste(fleet.unmoor("why preset dns").await?.exits(0)?.way_back()?).await?;
    fleet.preset("dns", slow()).await?;
    fleet.rolled_out("dns", 1).await?;
    assert_eq!(fleet.plugins.get("dns-edge").await?["metadata"]["uid"], plugin["metadata"]["uid"]);

    fleet.plugins.delete("dns-edge").await?;
    fleet.pending("dns-edge", "WaitingForDependents").await?;
    fleet.paste(fleet.unmoor("why plugin dns-edge").await?.exits(0)?.way_back()?).await?;
    fleet.installed("dns-edge").await?;
    assert_eq!(uid(&cluster, "dns").await?, before);
    Ok(())
}

async fn a_stopped_controller_misses_no_orphaning_and_loses_no_race_in_a_namespace(
    fleet: &Fleet,
) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install_many("edge", 2).await?;
    fleet.sandbox.kill_controller().await?;
    fleet.kubectl("delete plugin addon-1 --cascade=orphan --wait=false").await?;
    let collection = fleet.plugins.set_finalizers("addon-1", &["unmoor.dev/cleanup"]).await;
    mentions(&collection.unwrap_err().to_string(), &["has yet to see"]);
    fleet.sandbox.start_controller(&[]).await?;
    fleet.event("addon-1", "Retained").await?;

    fleet.sandbox.kill_controller().await?;
    let namespaces = fleet.sandbox.management.objects(api::NAMESPACE, "");
    namespaces.delete(&fleet.namespace).await?;
    let is_refused = |it: &Value| it["status"]["conditions"].to_string().contains("belongs to a Plugin");
    namespaces.until(&fleet.namespace, "be refused its HelmRelease", is_refused).await?;
    fleet.sandbox.start_controller(&[]).await?;
    namespaces.until_gone(&fleet.namespace).await?;
    cluster.has("addon-1").await?;
    cluster.has("addon-2").await
}

async fn case_50_no_tracking_label_is_passed_on(fleet: &Fleet) -> Result<()> {
    let labels = json!({ "app.kubernetes.io/instance": "fleet", "kustomize.toolkit.fluxcd.io/name": "fleet", "env": "prod" });
    let cluster =
        fleet.discoverable_origin(CLUSTER_API, "edge", json!({ "metadata": { "labels": labels } })).await?;
    let selector = json!({ "matchLabels": { "app.kubernetes.io/instance": "fleet" } });
    let metadata =
        json!({ "labels": labels, "annotations": { "argocd.argoproj.io/tracking-id": "fleet:x" } });
    fleet.preset("dns", json!({ "clusterSelector": selector, "template": { "metadata": metadata } })).await?;
    let plugin = fleet.plugins.until("dns-edge", "exist", |_| true).await?;
    for metadata in [&cluster["metadata"], &plugin["metadata"]] {
        let keys =
            ["labels", "annotations"].into_iter().flat_map(|field| metadata[field].as_object()).flatten();
        let foreign: Vec<&String> = keys
            .map(|(key, _)| key)
            .filter(|key| !key.starts_with("unmoor.dev/") && !key.starts_with("example.org/"))
            .collect();
        assert_eq!(foreign, ["env"]);
    }
    Ok(())
}

async fn kamajis_own_annotation_names_the_key(fleet: &Fleet) -> Result<()> {
    let annotations = json!({ "kamaji.clastix.io/kubeconfig-secret-key": "admin.svc" });
    let cluster = fleet
        .discoverable_origin(KAMAJI, "edge", json!({ "metadata": { "annotations": annotations } }))
        .await?;
    assert_eq!(cluster["spec"]["kubeConfig"]["secretRef"]["key"], "admin.svc");
    Ok(())
}

async fn case_52_a_lost_match_that_others_depend_on_is_held(fleet: &Fleet) -> Result<()> {
    prod(fleet, "edge").await?;
    fleet.preset("dns", json!({})).await?;
    fleet.install("app", "edge", json!({ "dependsOn": [{ "preset": "dns" }] })).await?;
    let before = fleet.plugins.get("dns-edge").await?;
    fleet.clusters.label("edge", json!({ "env": null })).await?;
    mentions(
        &fleet.presets.until_condition("dns", "Stalled", true, "RemovalHeld").await?,
        &["edge (needed by app)"],
    );
    fleet.clusters.label("edge", json!({ "env": "prod" })).await?;
    fleet.presets.until_condition("dns", "Ready", true, "Installed").await?;
    assert_eq!(fleet.plugins.get("dns-edge").await?, before);
    assert_eq!(fleet.presets.get("dns").await?["status"]["removal"], Value::Null);
    Ok(())
}

/// `PRUNES=A..B` picks the seeds. The preset may remove nothing unapproved, so only a Plugin's own deletion counts.
async fn a_seeded_prune_uninstalls_only_what_was_asked_for(fleet: &Fleet) -> Result<()> {
    let range = std::env::var("PRUNES").unwrap_or("0..3".to_owned());
    let (first, end) = range.split_once("..").unwrap_or_default();
    let cluster = fleet.workload("edge").await?;
    for seed in first.parse()?..end.parse()? {
        let (mut random, name) = (fastrand::Rng::with_seed(seed), |stem: &str| format!("{stem}{seed}"));
        let (edge, mode) = (name("edge"), if random.bool() { "Detach" } else { "Offboard" });
        fleet.set_kubeconfig(&edge, fleet.kubeconfig(&cluster, "fleet")).await?;
        fleet.register_labelled(&edge, json!({ "env": edge }), json!({ "deletionPolicy": mode })).await?;
        let spec = json!({ "clusterSelector": { "matchLabels": { "env": edge } }, "removal": { "maxUnapproved": 0 } });
        fleet.preset(&name("dns"), spec).await?;
        let (lone, kept, of_preset) = (name("lone"), name("kept"), format!("dns{seed}-{edge}"));
        tokio::try_join!(
            fleet.install(&lone, &edge, json!({})),
            fleet.install(&kept, &edge, json!({ "deletionPolicy": "Retain" })),
            fleet.installed(&of_preset)
        )?;
        let mut safe = Vec::new();
        for release in [name("dns"), lone.clone(), kept.clone()] {
            safe.push((uid(&cluster, &release).await?, release));
        }

        let mut objects = vec![
            (api::PRESET, name("dns")),
            (api::CLUSTER, edge.clone()),
            (api::PLUGIN, lone.clone()),
            (api::PLUGIN, kept.clone()),
        ];
        objects.extend([&lone, &kept, &of_preset].map(|release| (api::RELEASE, release.clone())));
        for kind in [api::CHART, api::REPOSITORY] {
            objects.extend(
                fleet.objects(kind).list("").await?.iter().map(|source| (kind, name_of(source).to_owned())),
            );
        }
        random.shuffle(&mut objects);
        objects.truncate(random.usize(3..=objects.len()));
        for (kind, object) in objects {
            let cascade =
                if kind.0 == api::PLUGIN.0 && random.u8(..4) == 0 { "orphan" } else { "background" };
            let deletion = fleet
                .kubectl(&format!(
                    "delete {} {object} --cascade={cascade} --wait=false --ignore-not-found",
                    kind.crd_name()
                ))
                .await;
            assert!(deletion.is_ok() || kind == api::RELEASE, "seed {seed}: {deletion:?}");
            let asks = |release: &str| release == object || (kind == api::CLUSTER && mode == "Offboard");
            safe.retain(|(_, release)| {
                cascade == "orphan"
                    || kind == api::RELEASE
                    || kind == api::PRESET
                    || *release == kept
                    || !asks(release)
            });
            tokio::time::sleep(std::time::Duration::from_millis([0, 0, 50, 1200][random.usize(..4)])).await;
        }
        // A preset that is still there is held by now, or is about to be. Detaching ends the round without an uninstall.
        fleet.kubectl(&format!("delete workloadcluster {edge} --cascade=orphan --ignore-not-found")).await?;
        fleet.plugins.until_none("").await?;
        for (before, release) in safe {
            assert_eq!(uid(&cluster, &release).await?, before, "seed {seed}: {release}");
        }
    }
    Ok(())
}
