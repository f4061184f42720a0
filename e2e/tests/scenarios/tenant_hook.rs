//! The ten cases that Cozystack tests its tenant cluster's pre-delete hook with, and its two waves.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, is_terminating, mentions, text};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::fleet::tenant::{
    CONTROL_PLANE, DATASTORE_FINALIZER, KAMAJI_FINALIZER, shipped, with_timeouts,
};
use unmoor_e2e::sandbox::crds::{DATA_VOLUME, KAMAJI_CONTROL_PLANE};

use crate::hook::Hook;

crate::harness::scenarios! {
    together: [
        tenant_01_a_clean_run_frees_the_secret,
        tenant_02_a_refused_patch_blames_only_the_secret,
        tenant_04_a_failed_list_is_unknown_and_invents_nothing,
        tenant_05_a_control_plane_that_survives_takes_the_blame,
        tenant_06_an_unreadable_control_plane_opens_no_gate,
        tenant_07_an_unreadable_secret_is_not_absent,
        tenant_08_and_10_everything_fails_is_named_once_and_exits_0,
        tenant_09_a_hold_step_that_fails_exits_1,
        the_second_wave_waits_for_the_first,
    ],
    alone: [tenant_03_a_timeout_that_its_fallback_mends_is_clean]
}

const SECRET: &str = "edge-datastore-config";

async fn hook(fleet: &Fleet) -> Result<Hook<'_>> {
    fleet.tenant("edge").await?;
    Hook::new(fleet, "edge", &with_timeouts(shipped("kamaji-kubevirt-tenant")?, "1s"), &[]).await
}

async fn secret_is_untouched(fleet: &Fleet) -> Result<()> {
    let secret = fleet.secrets.get(SECRET).await?;
    assert!(!is_terminating(&secret) && secret["metadata"]["finalizers"] == json!([DATASTORE_FINALIZER]));
    Ok(())
}

fn reason(report: &Value, index: usize) -> &str {
    text(&report["status"]["residue"][index]["reason"])
}

async fn tenant_01_a_clean_run_frees_the_secret(fleet: &Fleet) -> Result<()> {
    let hook = hook(fleet).await?;
    fleet.tenant("edge-2").await?;
    fleet.foreign_release("cni", "edge", json!({})).await?;
    let inside = json!({ "metadata": { "labels": { "cluster.x-k8s.io/cluster-name": "edge" } }, "spec": { "ports": [{ "port": 80 }] } });
    fleet.objects(api::SERVICE).create("inside", inside).await?;

    let report = hook.run(&[]).await?.ended(0, "Clean", &[]);
    assert_eq!(report["status"]["steps"][3]["removedFinalizers"], json!([DATASTORE_FINALIZER]));
    for (kind, left) in [
        (KAMAJI_CONTROL_PLANE, vec!["edge-2"]),
        (CONTROL_PLANE, vec!["edge-2"]),
        (api::SECRET, vec!["edge-2-datastore-config"]),
        (DATA_VOLUME, vec!["edge-2-disk"]),
        (api::SERVICE, vec!["edge-2-ingress", "inside"]),
    ] {
        assert_eq!(fleet.objects(kind).list("").await?.iter().map(api::name_of).collect::<Vec<_>>(), left);
    }
    Ok(())
}

async fn tenant_02_a_refused_patch_blames_only_the_secret(fleet: &Fleet) -> Result<()> {
    let hook = hook(fleet).await?;
    hook.forbid(&[("patch", "secrets")]).await?;
    let report = hook.run(&[]).await?.ended(0, "Residue", &["Secret/edge-datastore-config=Present"]);
    mentions(reason(&report, 0), &["cannot remove a finalizer from Secret", "cannot patch"]);
    Ok(())
}

async fn tenant_03_a_timeout_that_its_fallback_mends_is_clean(fleet: &Fleet) -> Result<()> {
    fleet.sandbox.stop_flux().await?;
    let hook = hook(fleet).await?;
    fleet.foreign_release("cni", "edge", json!({})).await?;
    let report = hook.run(&["--fail-on-residue"]).await?.ended(0, "Clean", &[]);
    assert_eq!(report["status"]["steps"][0]["removedFinalizers"], json!(["finalizers.fluxcd.io"]));
    let suspended = fleet.first(api::RELEASE, "cni", |release, _| release["spec"]["suspend"] == true).await?;
    assert!(suspended < fleet.first(api::RELEASE, "cni", |release, _| is_terminating(release)).await?);
    Ok(())
}

async fn tenant_04_a_failed_list_is_unknown_and_invents_nothing(fleet: &Fleet) -> Result<()> {
    let hook = hook(fleet).await?;
    hook.forbid(&[("list", "helmreleases")]).await?;
    let report = hook.run(&[]).await?.ended(0, "Unknown", &["HelmRelease/*=Unknown"]);
    mentions(reason(&report, 0), &["cannot list helmreleases"]);
    assert!(!report["status"].to_string().contains("patch"));
    Ok(())
}

async fn tenant_05_a_control_plane_that_survives_takes_the_blame(fleet: &Fleet) -> Result<()> {
    let hook = hook(fleet).await?;
    fleet.objects(CONTROL_PLANE).set_finalizers("edge", &[KAMAJI_FINALIZER]).await?;
    let left = ["TenantControlPlane/edge=Present", "Secret/edge-datastore-config=Present"];
    let report = hook.run(&[]).await?.ended(0, "Residue", &left);
    let keeper = format!("TenantControlPlane {}/edge", fleet.namespace);
    assert_eq!(report["status"]["residue"][0]["heldBy"], json!([KAMAJI_FINALIZER]));
    assert_eq!(report["status"]["residue"][1]["heldBy"][0], keeper);
    mentions(reason(&report, 1), &[&keeper, "still exists"]);
    secret_is_untouched(fleet).await
}

async fn tenant_06_an_unreadable_control_plane_opens_no_gate(fleet: &Fleet) -> Result<()> {
    let hook = hook(fleet).await?;
    fleet.objects(CONTROL_PLANE).delete("edge").await?;
    hook.forbid(&[("get", "tenantcontrolplanes")]).await?;
    let left = ["TenantControlPlane/edge=Unknown", "Secret/edge-datastore-config=Present"];
    let report = hook.run(&[]).await?.ended(0, "Residue", &left);
    mentions(reason(&report, 1), &["TenantControlPlane", "could not be read", "cannot get"]);
    secret_is_untouched(fleet).await
}

async fn tenant_07_an_unreadable_secret_is_not_absent(fleet: &Fleet) -> Result<()> {
    let hook = hook(fleet).await?;
    hook.forbid(&[("get", "secrets")]).await?;
    hook.run(&[]).await?.ended(0, "Unknown", &["Secret/edge-datastore-config=Unknown"]);
    hook.run(&["--fail-on-residue"]).await?.ended(1, "Unknown", &["Secret/edge-datastore-config=Unknown"]);
    secret_is_untouched(fleet).await
}

async fn tenant_08_and_10_everything_fails_is_named_once_and_exits_0(fleet: &Fleet) -> Result<()> {
    let hook = hook(fleet).await?;
    fleet.foreign_release("cni", "edge", json!({})).await?;
    let resources = ["kamajicontrolplanes", "tenantcontrolplanes", "secrets", "datavolumes", "services"];
    hook.forbid(
        &[&[("patch", "helmreleases")], &resources.map(|resource| ("delete", resource))[..]].concat(),
    )
    .await?;
    let left = [
        "HelmRelease/cni=Present",
        "KamajiControlPlane/edge=Present",
        "TenantControlPlane/edge=Present",
        "Secret/edge-datastore-config=Present",
        "DataVolume/edge-disk=Present",
        "Service/edge-ingress=Present",
    ];
    let report = hook.run(&[]).await?.ended(0, "Residue", &left);
    assert!(!is_terminating(&fleet.releases.get("cni").await?), "it was deleted without being suspended");

    for item in api::items(&report["status"]["residue"]) {
        unmoor_e2e::fleet::follow(&item["remedy"], fleet.sandbox.management.kubeconfig("admin")?).await?;
    }
    hook.run(&[]).await?.ended(0, "Clean", &[]);
    Ok(())
}

async fn tenant_09_a_hold_step_that_fails_exits_1(fleet: &Fleet) -> Result<()> {
    fleet.tenant("edge").await?;
    let mut policy = with_timeouts(shipped("kamaji-kubevirt-tenant")?, "1s");
    policy["spec"]["steps"][1]["onFailure"] = json!("Hold");
    let hook = Hook::new(fleet, "edge", &policy, &[]).await?;
    hook.forbid(&[("delete", "kamajicontrolplanes")]).await?;
    let left = [
        "KamajiControlPlane/edge=Present",
        "TenantControlPlane/edge=Present",
        "Secret/edge-datastore-config=Present",
        "DataVolume/edge-disk=Present",
        "Service/edge-ingress=Present",
    ];
    let report = hook.run(&[]).await?.ended(1, "Residue", &left);
    assert_eq!(reason(&report, 1), "Its step did not run");
    Ok(())
}

async fn the_second_wave_waits_for_the_first(fleet: &Fleet) -> Result<()> {
    let application = json!({ "apps.cozystack.io/application.kind": "Postgres" });
    let module = api::merged(application.clone(), json!({ "internal.cozystack.io/tenantmodule": "true" }));
    fleet
        .foreign_release(
            "database",
            "edge",
            json!({ "labels": application, "finalizers": ["example.org/backup"] }),
        )
        .await?;
    fleet.foreign_release("etcd", "edge", json!({ "labels": module, "finalizers": [] })).await?;
    fleet.foreign_release("bystander", "edge", json!({})).await?;
    let hook =
        Hook::new(fleet, "edge", &with_timeouts(shipped("helm-releases-in-waves")?, "1s"), &[]).await?;
    hook.run(&[]).await?.ended(1, "Residue", &["HelmRelease/database=Present", "HelmRelease/etcd=Present"]);
    assert!(!is_terminating(&fleet.releases.get("etcd").await?));

    fleet.releases.set_finalizers("database", &[]).await?;
    Hook::new(fleet, "edge", &shipped("helm-releases-in-waves")?, &[]).await?.run(&[]).await?.ended(
        0,
        "Clean",
        &[],
    );
    fleet.releases.delete("bystander").await?;
    fleet.releases.until_gone("bystander").await
}
