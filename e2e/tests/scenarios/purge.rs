//! `deletionPolicy: Purge`, which leaves the cluster as it was before the addon came.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, Kind, WEBHOOKS, mentions, merged};
use unmoor_e2e::fleet::{Cluster, Fleet};

use crate::kit::{
    approve, at_stake, failing_hook, held, hook, keep, kept, kit, kit_with_crds, map, object,
    register_webhook, service, stands, widget, widget_crd,
};

crate::harness::scenarios! {
    together: [
        a_purge_deletes_all_that_an_uninstall_keeps,
        a_purge_leaves_a_namespace_that_was_there_before,
        a_purge_is_held_by_a_users_objects,
        a_purge_deletes_what_only_an_earlier_revision_has,
    ]
}

const STATEFUL_SET: Kind = Kind("apps/v1", "StatefulSet", "statefulsets");

fn purged(spec: Value) -> Value {
    merged(spec, json!({ "deletionPolicy": "Purge" }))
}

fn claim() -> Value {
    json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } })
}

/// A chart with one of each thing that an uninstall leaves. [`run`] adds those that are made later.
pub async fn untidy(fleet: &Fleet) -> Result<Value> {
    let labels = json!({ "app": "db" });
    let pod = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "db", "image": "db" }] } });
    let set = json!({
        "selector": { "matchLabels": labels },
        "template": pod,
        "volumeClaimTemplates": [{ "metadata": { "name": "data" }, "spec": claim() }],
    });
    let role = |suffix| object(api::CLUSTER_ROLE, &format!("{}-{suffix}", fleet.namespace), json!({}));
    let objects = [
        object(STATEFUL_SET, "db", json!({ "spec": set })),
        service("guard"),
        keep(map("settings")),
        keep(role("kept")),
        hook("post-install", map("migration")),
        hook("post-install", role("hook")),
    ];
    // No Pod ever runs in the sandbox.
    let no_wait = json!({ "install": { "disableWait": true } });
    Ok(merged(kit_with_crds(fleet, &[widget_crd(fleet)], &objects).await?, no_wait))
}

/// Plays the StatefulSet's controller and its Pod.
pub async fn run(fleet: &Fleet, cluster: &Cluster) -> Result<()> {
    let body = json!({ "metadata": { "labels": { "app": "db" } }, "spec": claim() });
    cluster.objects(api::CLAIM).create_as_kubernetes("data-db-0", body).await?;
    register_webhook(fleet, cluster, "guard").await
}

/// Which of the parts of [`untidy`] that outlast an uninstall exist.
async fn left(fleet: &Fleet, cluster: &Cluster) -> Result<Vec<&'static str>> {
    let namespace = &fleet.namespace;
    let mut kinds = Vec::new();
    for (kind, within, name) in [
        (api::CRD, "", widget(fleet).crd_name()),
        (api::CLUSTER_ROLE, "", format!("{namespace}-kept")),
        (api::CLUSTER_ROLE, "", format!("{namespace}-hook")),
        (WEBHOOKS, "", namespace.clone()),
        (api::CONFIG_MAP, namespace, "settings".into()),
        (api::CONFIG_MAP, namespace, "migration".into()),
        (api::CLAIM, namespace, "data-db-0".into()),
        (api::NAMESPACE, "", namespace.clone()),
    ] {
        kinds.extend(cluster.plane.objects(kind, within).exists(&name).await?.then_some(kind.1));
    }
    Ok(kinds)
}

async fn a_purge_deletes_all_that_an_uninstall_keeps(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("db", "edge", purged(untidy(fleet).await?)).await?;
    run(fleet, &cluster).await?;
    assert_eq!(left(fleet, &cluster).await?.len(), 8);
    fleet.remove("db", "Uninstalled").await?;
    assert_eq!(left(fleet, &cluster).await?, Vec::<&str>::new());
    assert_eq!(fleet.failures_of("db"), Vec::<String>::new());
    let report = fleet.report("db", "Clean").await?;
    assert_eq!(kept(&report), Vec::<String>::new());
    assert_eq!(report["status"]["plugins"][0]["purged"], true);
    Ok(())
}

async fn a_purge_leaves_a_namespace_that_was_there_before(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    cluster.plane.objects(api::NAMESPACE, "").create(&fleet.namespace, json!({})).await?;
    let claims = cluster.objects(api::CLAIM);
    // This claim's name only has the same prefix as the StatefulSet's claims.
    claims.create("data-db-backup", json!({ "spec": claim() })).await?;
    fleet.install("db", "edge", purged(untidy(fleet).await?)).await?;
    run(fleet, &cluster).await?;
    // A user's dated copy has the labels of the StatefulSet's claims, and a name that fits their pattern.
    claims
        .create("data-db-2026", json!({ "metadata": { "labels": { "app": "db" } }, "spec": claim() }))
        .await?;
    let plan = fleet.unmoor("plan plugin db --live -o json").await?.exits(0)?.json()?;
    let goes = plan["deletions"][0]["plugins"][0]["goes"].to_string();
    mentions(&goes, &["data-db-0", "settings", "migration"]);
    assert!(!goes.contains("data-db-2026"), "{goes}");
    fleet.remove("db", "Uninstalled").await?;
    assert_eq!(kept(&fleet.report("db", "Clean").await?), ["Claim:PersistentVolumeClaim/data-db-2026"]);
    assert!(stands(&claims, "data-db-2026").await?);
    assert_eq!(left(fleet, &cluster).await?, ["Namespace"]);
    assert!(stands(&cluster.plane.objects(api::NAMESPACE, ""), &fleet.namespace).await?);
    assert!(stands(&claims, "data-db-backup").await?);
    Ok(())
}

async fn a_purge_is_held_by_a_users_objects(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("db", "edge", purged(untidy(fleet).await?)).await?;
    run(fleet, &cluster).await?;
    let (widgets, secrets) = (cluster.plane.objects(widget(fleet), "default"), cluster.objects(api::SECRET));
    widgets.create("precious", json!({})).await?;
    secrets.create("precious", json!({})).await?;
    fleet.plugins.delete("db").await?;
    assert_eq!(at_stake(&held(fleet, "db").await?.1), ["Crd:Widget/precious", "Namespace:Secret/precious"]);
    assert!(stands(&widgets, "precious").await? && stands(&secrets, "precious").await?);

    approve(fleet, "plugin db").await?;
    fleet.removed("db", "Uninstalled").await?;
    assert_eq!(left(fleet, &cluster).await?, Vec::<&str>::new());
    Ok(())
}

async fn a_purge_deletes_what_only_an_earlier_revision_has(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    // The namespace is to stay, or it would take the ConfigMap with it.
    cluster.plane.objects(api::NAMESPACE, "").create(&fleet.namespace, json!({})).await?;
    fleet.install("dns", "edge", purged(kit(&[map("a"), map("b")]))).await?;
    fleet.edit("dns", kit(&[map("a"), failing_hook("pre-upgrade")])).await?;
    fleet.not_ready("dns", "ReleaseFailed").await?;
    fleet.remove("dns", "Uninstalled").await?;
    assert_eq!(cluster.objects(api::CONFIG_MAP).list("").await?, Vec::<Value>::new());
    Ok(())
}
