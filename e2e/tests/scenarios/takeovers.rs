//! A Helm release that exists already, or that two Plugins or two clusters claim.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use unmoor_e2e::api::{self, mentions, merged};
use unmoor_e2e::fleet::{Cluster, Fleet, follow, outcomes};

use crate::accidents::uid;
use crate::presets::prod;

crate::harness::scenarios! {
    together: [
        case_45_a_cluster_with_two_names_has_one_owner_for_a_release,
        case_46_a_release_of_another_chart_is_left_until_the_owner_says_so,
        case_47_a_value_that_would_be_dropped_is_named,
        case_48_our_advice_keeps_a_plain_helm_release_running,
        case_49_a_moved_plugin_waits_for_its_values,
        case_53_accepting_another_cluster_uninstalls_nothing_from_it,
        case_54_our_labels_do_not_make_a_helm_release_ours,
        the_advice_for_a_plugin_in_a_presets_way_keeps_its_addon,
        helm_releases_with_different_defaults_are_adopted_as_they_are,
        a_hand_made_release_is_adopted_with_its_values_in_a_secret,
    ]
}

const SECRET: &str = "a-secret-greeting-7f3a";

async fn helm_install(fleet: &Fleet, cluster: &Cluster, chart: &str, values: &str) -> Result<()> {
    let chart = format!("e2e/charts/{chart}");
    let install =
        ["install", "dns", &chart, "--create-namespace", "-n", &fleet.namespace, "--set-json", values];
    cluster.plane.run("helm", &install, "").await.map(drop)
}

/// A Ready HelmRelease of the chart `addon`, as a user of plain Flux writes one.
async fn plain_release(fleet: &Fleet, name: &str, extra: Value) -> Result<()> {
    let repository = json!({ "spec": { "url": fleet.sandbox.charts.public(), "interval": "1h" } });
    fleet.objects(api::REPOSITORY).apply("charts", repository).await?;
    let chart = json!({ "chart": "addon", "version": "1.0.0", "sourceRef": { "kind": "HelmRepository", "name": "charts" } });
    let spec = json!({
        "interval": "1h",
        "chart": { "spec": chart },
        "kubeConfig": { "secretRef": { "name": "edge-kubeconfig" } },
        "install": { "createNamespace": true },
    });
    fleet.releases.create(name, merged(json!({ "spec": spec }), extra)).await?;
    fleet
        .releases
        .until(name, "be Ready", |it| api::condition(it, "Ready")["status"] == "True")
        .await
        .map(drop)
}

/// Runs the unmoor command that a message ends in.
async fn take_advice(fleet: &Fleet, message: &str) -> Result<()> {
    let (_, command) = message.split_once(": unmoor -n").context("the message has no command")?;
    fleet.paste(&format!("unmoor -n{command} --yes")).await.map(drop)
}

async fn case_45_a_cluster_with_two_names_has_one_owner_for_a_release(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.install("first", "edge", json!({ "releaseName": "dns" })).await?;
    let before = uid(&cluster, "dns").await?;
    fleet.set_kubeconfig("alias", fleet.kubeconfig(&cluster, "fleet-renewed")).await?;
    fleet.register("alias", json!({})).await?;
    fleet.add("second", "alias", json!({ "releaseName": "dns" })).await?;
    mentions(&fleet.not_ready("second", "Conflict").await?, &["Plugin first"]);

    fleet.clusters.delete("edge").await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["first=HandedOver"]);
    fleet.installed("second").await?;
    assert_eq!(uid(&cluster, "dns").await?, before);
    Ok(())
}

async fn case_46_a_release_of_another_chart_is_left_until_the_owner_says_so(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    helm_install(fleet, &cluster, "kit", &format!("objects={}", json!([crate::kit::map("theirs")]))).await?;
    fleet.add("dns", "edge", json!({})).await?;
    mentions(
        &fleet.not_ready("dns", "Conflict").await?,
        &["of the chart kit and not addon", "spec.takeOver"],
    );
    fleet.remove("dns", "NeverInstalled").await?;
    assert!(cluster.objects(api::CONFIG_MAP).exists("theirs").await?);

    fleet.install("dns", "edge", json!({ "takeOver": true })).await?;
    cluster.has("dns").await
}

async fn case_47_a_value_that_would_be_dropped_is_named(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    helm_install(fleet, &cluster, "addon", &format!(r#"greeting="{SECRET}",redis={{"enabled":true}}"#))
        .await?;
    let before = cluster.addon("dns").await?;
    fleet.add("dns", "edge", json!({})).await?;
    let message = fleet.not_ready("dns", "Conflict").await?;
    mentions(&message, &["would drop: greeting, redis.enabled."]);
    assert!(!message.contains(SECRET) && cluster.addon("dns").await? == before);

    let values = json!({ "data": { "values.yaml": "redis:\n  enabled: true\n" } });
    fleet.objects(api::CONFIG_MAP).create("values", values).await?;
    let sources = json!([{ "kind": "ConfigMap", "name": "values" }]);
    fleet.edit("dns", json!({ "values": { "greeting": "other" }, "valuesFrom": sources })).await?;
    fleet.installed("dns").await?;
    assert_eq!(uid(&cluster, "dns").await?, before["metadata"]["uid"]);
    Ok(())
}

async fn case_48_our_advice_keeps_a_plain_helm_release_running(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    cluster.plane.objects(api::NAMESPACE, "").create(&fleet.namespace, json!({})).await?;
    for (release, plugin) in [("dns", "dns"), ("cni", "other-name")] {
        plain_release(fleet, release, json!({ "spec": { "values": { "greeting": "theirs" } } })).await?;
        let before = cluster.addon(release).await?;
        fleet.add(plugin, "edge", json!({ "releaseName": release })).await?;
        let advice = fleet.not_ready(plugin, "Conflict").await?;
        if release == plugin {
            // This Plugin would drop the value, so the command refuses, and has advice of its own.
            let refusal = fleet.unmoor("adopt helmrelease dns --yes").await?.exits(1)?.stderr;
            follow(&json!(refusal.trim()), fleet.sandbox.management.kubeconfig("admin")?).await?;
        }
        take_advice(fleet, &advice).await?;
        fleet.installed(release).await?;
        assert_eq!(cluster.addon(release).await?, before);
    }
    Ok(())
}

async fn case_49_a_moved_plugin_waits_for_its_values(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    let values = json!({ "stringData": { "values.yaml": format!("greeting: {SECRET}") } });
    fleet.secrets.create("values", values.clone()).await?;
    let spec = json!({ "valuesFrom": [{ "kind": "Secret", "name": "values", "optional": true }] });
    fleet.install("dns", "edge", spec.clone()).await?;
    let before = uid(&cluster, "dns").await?;

    // clusterctl strips the finalizers at once. Here the teardown has had just the time to open its report.
    let moved = json!({ "clusterctl.cluster.x-k8s.io/delete-for-move": "" });
    fleet.releases.set_finalizers("dns", &["finalizers.fluxcd.io", "example.org/slow"]).await?;
    fleet.plugins.annotate("dns", moved.clone()).await?;
    fleet.clusters.annotate("edge", moved).await?;
    fleet.clusters.delete("edge").await?;
    fleet.releases.until("dns", "be deleted", api::is_terminating).await?;
    fleet.clusters.set_finalizers("edge", &[]).await?;
    fleet.strip("dns").await?;
    fleet.releases.set_finalizers("dns", &[]).await?;
    fleet.report("edge", "Clean").await?;

    // This namespace is also the move's target, and the Secret was not moved.
    fleet.secrets.delete("values").await?;
    fleet.register("edge", json!({})).await?;
    fleet.add("dns", "edge", spec).await?;
    mentions(&fleet.not_ready("dns", "ValuesMissing").await?, &["/values does not exist", "greeting"]);
    fleet.secrets.create("values", values).await?;
    fleet.installed("dns").await?;
    assert_eq!(
        (uid(&cluster, "dns").await?, &cluster.addon("dns").await?["data"]["greeting"]),
        (before, &json!(SECRET))
    );
    Ok(())
}

async fn case_53_accepting_another_cluster_uninstalls_nothing_from_it(fleet: &Fleet) -> Result<()> {
    let (first, other) = tokio::try_join!(fleet.cluster("edge", json!({})), fleet.workload("other"))?;
    fleet.install("dns", "edge", json!({})).await?;
    helm_install(fleet, &other, "addon", r#"greeting="theirs""#).await?;
    fleet.set_kubeconfig("edge", fleet.kubeconfig(&other, "fleet")).await?;
    let advice = fleet.clusters.until_condition("edge", "Ready", false, "IdentityChanged").await?;
    fleet.plugins.delete("dns").await?;
    fleet.failing("dns", "IdentityChanged").await?;
    follow(&json!(advice), fleet.sandbox.management.kubeconfig("admin")?).await?;
    mentions(&fleet.removed("dns", "Abandoned").await?, &["another cluster"]);
    other.has("dns").await?;
    first.has("dns").await
}

async fn case_54_our_labels_do_not_make_a_helm_release_ours(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    let labels = json!({ "unmoor.dev/plugin": "dns", "unmoor.dev/cluster": "edge" });
    plain_release(
        fleet,
        "dns",
        json!({ "metadata": { "labels": labels }, "spec": { "targetNamespace": fleet.namespace } }),
    )
    .await?;
    let release = format!("{}-dns", fleet.namespace);
    let before = (uid(&cluster, &release).await?, fleet.releases.get("dns").await?["spec"].take());
    fleet.add("dns", "edge", json!({})).await?;
    mentions(&fleet.not_ready("dns", "Conflict").await?, &["adopt helmrelease dns"]);
    fleet.plugins.delete("dns").await?;
    fleet.plugins.until_gone("dns").await?;
    assert_eq!((uid(&cluster, &release).await?, fleet.releases.get("dns").await?["spec"].take()), before);
    fleet.unmoor("adopt helmrelease dns --yes").await?.exits(0)?;
    fleet.installed("dns").await
}

async fn the_advice_for_a_plugin_in_a_presets_way_keeps_its_addon(fleet: &Fleet) -> Result<()> {
    let cluster = prod(fleet, "edge").await?;
    fleet.install("dns-edge", "edge", json!({ "releaseName": "dns" })).await?;
    let before = uid(&cluster, "dns").await?;
    fleet.preset("dns", json!({})).await?;
    let advice = fleet.presets.until_condition("dns", "Stalled", true, "Conflict").await?;
    follow(&json!(advice), fleet.sandbox.management.kubeconfig("admin")?).await?;
    fleet.rolled_out("dns", 1).await?;
    assert_eq!(uid(&cluster, "dns").await?, before);
    Ok(())
}

async fn helm_releases_with_different_defaults_are_adopted_as_they_are(fleet: &Fleet) -> Result<()> {
    let (cluster, namespace) = (fleet.cluster("edge", json!({})).await?, &fleet.namespace);
    cluster.plane.objects(api::NAMESPACE, "").create(namespace, json!({})).await?;
    let in_git = json!({ "labels": { "kustomize.toolkit.fluxcd.io/name": "apps" } });
    let named = json!({ "releaseName": "own-name", "storageNamespace": namespace, "dependsOn": [{ "name": "bare" }], "maxHistory": 3 });
    plain_release(fleet, "bare", json!({ "metadata": in_git })).await?;
    plain_release(
        fleet,
        "aimed",
        json!({ "spec": { "targetNamespace": namespace, "values": { "greeting": "hi" } } }),
    )
    .await?;
    plain_release(fleet, "named", json!({ "spec": named })).await?;
    let objects = async || {
        let kinds = [api::CONFIG_MAP, api::SERVICE_ACCOUNT, api::SECRET];
        futures::future::try_join_all(kinds.map(async |kind| cluster.objects(kind).list("").await)).await
    };
    let before = objects().await?;

    mentions(
        &fleet.unmoor("adopt helmrelease named --yes").await?.exits(1)?.stderr,
        &["depends on HelmRelease bare"],
    );
    mentions(&fleet.unmoor("adopt helmrelease bare").await?.exits(2)?.stderr, &["GitOps", "--yes"]);
    let exported = fleet.unmoor("adopt helmrelease aimed --export").await?.exits(0)?.stdout;
    assert!(fleet.plugins.list("").await?.is_empty());
    fleet.sandbox.kubectl(&["apply", "-f", "-"], &exported).await?;
    fleet.unmoor("adopt helmrelease bare aimed named --yes").await?.exits(0)?;
    for name in ["bare", "aimed", "named"] {
        fleet.installed(name).await?;
    }
    mentions(
        &fleet.unmoor("adopt helmrelease bare --yes").await?.exits(0)?.stderr,
        &["has its Plugin already"],
    );
    assert_eq!(fleet.unmoor("adopt helmrelease bare --export").await?.exits(1)?.stdout, "");
    fleet.settle(&cluster).await?;
    assert_eq!(objects().await?, before);

    fleet.remove("aimed", "Uninstalled").await?;
    cluster.lacks(&format!("{namespace}-aimed")).await
}

async fn a_hand_made_release_is_adopted_with_its_values_in_a_secret(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    helm_install(fleet, &cluster, "addon", &format!(r#"greeting="{SECRET}""#)).await?;
    let before = cluster.addon("dns").await?;
    let adopt = format!(
        "adopt release dns --cluster edge --repository {} --release-namespace {}",
        fleet.sandbox.charts.public(),
        fleet.namespace
    );
    for flag in ["--export", "--yes", "--yes"] {
        let said = fleet.unmoor(&format!("{adopt} {flag}")).await?.exits(0)?;
        assert!(!format!("{said:?}").contains(SECRET));
    }
    fleet.installed("edge-dns").await?;
    assert!(!fleet.plugins.get("edge-dns").await?.to_string().contains(SECRET));
    let after = cluster.addon("dns").await?;
    assert_eq!([&after["metadata"]["uid"], &after["data"]], [&before["metadata"]["uid"], &before["data"]]);
    Ok(())
}
