//! The management cluster misbehaves: CRDs go, objects do not decode, requests are forbidden.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, is_terminating, mentions};
use unmoor_e2e::fleet::{Fleet, outcomes, residue};
use unmoor_e2e::process::{built, output};

crate::harness::scenarios! {
    alone: [
        case_07_deleting_our_crds_leaves_every_addon_running,
        case_07_the_crds_can_go_one_by_one_across_a_restart,
        when_flux_wins_the_race_the_report_says_so,
        deleting_fluxs_crd_suspends_the_helm_releases,
        missing_crds_are_named_with_what_to_install,
        an_object_that_does_not_decode_stalls_no_other,
        a_failed_list_is_not_an_empty_list,
        a_refused_write_is_shown_and_retried,
        case_60_a_forbidden_request_fails_the_uninstall_and_names_the_verb,
        case_61_check_fails_without_fluxs_controllers_or_the_admission_policy,
    ]
}

const PLUGINS: &str = "plugins.unmoor.dev";
const CLUSTERS: &str = "workloadclusters.unmoor.dev";
const REPORTS: &str = "teardownreports.unmoor.dev";

async fn delete_crds(fleet: &Fleet, names: &[&str]) -> Result<()> {
    fleet.sandbox.kubectl(&[&["delete", "crd", "--timeout=90s"], names].concat(), "").await.map(drop)
}

async fn case_07_deleting_our_crds_leaves_every_addon_running(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    let mut addons = fleet.install_many("edge", 2).await?;
    fleet.preset("dns", json!({ "clusterSelector": { "matchLabels": null } })).await?;
    fleet.installed("dns-edge").await?;
    addons.push("dns".to_owned());
    let before = fleet.settle(&cluster).await?;
    delete_crds(
        fleet,
        &["pluginpresets.unmoor.dev", PLUGINS, "teardownpolicies.unmoor.dev", REPORTS, CLUSTERS],
    )
    .await?;
    assert_eq!(fleet.releases.list("").await?, Vec::<Value>::new());
    fleet.objects(api::REPOSITORY).until_none("").await?;
    assert_eq!(cluster.contacts()?, before);
    for addon in addons {
        cluster.has(&addon).await?;
    }
    fleet.sandbox.install().await
}

async fn case_07_the_crds_can_go_one_by_one_across_a_restart(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Offboard" })).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.sandbox.kill_controller().await?;
    delete_crds(fleet, &[REPORTS]).await?;
    fleet.sandbox.management.objects(api::CRD, "").delete(CLUSTERS).await?;
    fleet.sandbox.start_controller(&[]).await?;
    fleet.sandbox.management.objects(api::CRD, "").until_gone(CLUSTERS).await?;
    assert!(!fleet.plugins.exists("dns").await? && !fleet.releases.exists("dns").await?);
    cluster.has("dns").await?;
    fleet.sandbox.install().await
}

async fn when_flux_wins_the_race_the_report_says_so(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install_many("edge", 2).await?;
    // Without the admission policy, the HelmReleases can be deleted directly. Flux is in time for only one.
    fleet.sandbox.kill_controller().await?;
    fleet.clusters.delete("edge").await?;
    fleet.delete_unprotected("addon-1").await?;
    fleet.releases.until_gone("addon-1").await?;
    fleet.sandbox.stop_flux().await?;
    fleet.delete_unprotected("addon-2").await?;
    fleet.sandbox.start_controller(&[]).await?;
    fleet.until_suspended("addon-2", true).await?;
    // The scenario plays Flux's part, because starting Flux might take longer than unmoor waits.
    fleet.releases.set_finalizers("addon-2", &[]).await?;

    let report = fleet.torn_down("edge", "Unknown").await?;
    assert_eq!(outcomes(&report), ["addon-1=Unverified", "addon-2=Retained"]);
    mentions(&report["status"]["plugins"].to_string(), &["Flux may have uninstalled it"]);
    cluster.lacks("addon-1").await?;
    cluster.has("addon-2").await?;
    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Helm).await
}

async fn deleting_fluxs_crd_suspends_the_helm_releases(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.sandbox.stop_flux().await?;
    let (crds, name) =
        (fleet.sandbox.management.objects(api::CRD, ""), "helmreleases.helm.toolkit.fluxcd.io");
    let refusal = crds.delete(name).await.unwrap_err().to_string();
    mentions(
        &refusal,
        &[
            "uninstall every addon",
            "annotate crd helmreleases.helm.toolkit.fluxcd.io unmoor.dev/protect=false",
        ],
    );
    crds.annotate(name, json!({ "unmoor.dev/protect": "false" })).await?;
    crds.delete(name).await?;
    fleet.until_suspended("dns", true).await?;
    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Helm).await?;
    crds.until_gone(name).await?;
    mentions(&fleet.not_ready("dns", "RequestFailed").await?, &["cannot create HelmRelease"]);
    cluster.has("dns").await?;

    fleet.sandbox.install().await?;
    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Helm).await?;
    fleet.installed("dns").await
}

async fn missing_crds_are_named_with_what_to_install(fleet: &Fleet) -> Result<()> {
    let start = async || {
        let mut unmoor = built("unmoor").unwrap();
        unmoor.env(
            "KUBECONFIG",
            fleet.sandbox.controller_kubeconfig(fleet.sandbox.management.port).await.unwrap().0,
        );
        let ran = output(
            unmoor.args(["controller", "--health-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"]),
            &[],
        );
        tokio::time::timeout(api::TIMEOUT, ran)
            .await
            .expect("it started")
            .expect_err("it succeeded")
            .to_string()
    };
    let inventory = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/inventory";
    let older = json!([{ "op": "remove", "path": inventory }]).to_string();
    fleet
        .sandbox
        .kubectl(&["patch", "crd", "helmreleases.helm.toolkit.fluxcd.io", "--type=json", "-p", &older], "")
        .await?;
    mentions(&start().await, &["upgrade to Flux 2.8"]);

    fleet.kubectl("annotate crd helmreleases.helm.toolkit.fluxcd.io unmoor.dev/protect=false").await?;
    delete_crds(fleet, &[PLUGINS, "helmreleases.helm.toolkit.fluxcd.io"]).await?;
    let error = start().await;
    mentions(&error, &["(Plugin)", "unmoor crds | kubectl apply", "(HelmRelease)", "flux install"]);
    assert_eq!(error.lines().count(), 1);
    fleet.sandbox.install().await
}

async fn an_object_that_does_not_decode_stalls_no_other(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("cni", "edge", json!({})).await?;
    // A newer unmoor's CRD, with a policy that this one does not know.
    let choices = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/deletionPolicy/enum/-";
    let newer = json!([{ "op": "add", "path": choices, "value": "Archive" }]).to_string();
    fleet.sandbox.kubectl(&["patch", "crd", PLUGINS, "--type=json", "-p", &newer], "").await?;
    let spec = json!({ "deletionPolicy": "Archive", "dependsOn": [{ "plugin": "cni" }] });
    api::eventually("the new CRD", async || Ok(fleet.add("future", "edge", spec.clone()).await.is_ok()))
        .await?;
    mentions(&fleet.event("future", "Unreadable").await?, &["spec.deletionPolicy"]);

    // The object came by the watch, and now comes in the first list. An earlier kill could lose the Event.
    fleet.sandbox.start_controller(&[]).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.remove("dns", "Uninstalled").await?;
    fleet.plugins.delete("cni").await?;
    mentions(&fleet.pending("cni", "WaitingForDependents").await?, &["future"]);
    fleet.plugins.delete("future").await?;
    fleet.removed("cni", "Uninstalled").await?;
    cluster.lacks("cni").await
}

async fn a_failed_list_is_not_an_empty_list(fleet: &Fleet) -> Result<()> {
    let cluster =
        fleet.cluster("edge", json!({ "deletionPolicy": "Destroy", "teardownTimeout": "2s" })).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.forbid("list", "helmreleases").await?;
    fleet.forbid("get", "helmreleases").await?;
    fleet.plugins.delete("dns").await?;
    mentions(&fleet.failing("dns", "RequestFailed").await?, &["cannot get HelmRelease", "forbidden"]);

    fleet.clusters.delete("edge").await?;
    fleet.clusters.until_gone("edge").await?;
    assert_eq!(
        residue(&fleet.report("edge", "Residue").await?),
        ["HelmRelease/*=Unknown", "Plugin/dns=Present"]
    );
    assert!(fleet.plugins.exists("dns").await? && !is_terminating(&fleet.releases.get("dns").await?));

    fleet.sandbox.allow_all().await?;
    fleet.removed("dns", "Retained").await?;
    fleet.report("edge", "Clean").await?;
    cluster.has("dns").await
}

async fn a_refused_write_is_shown_and_retried(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.forbid("create", "helmreleases").await?;
    fleet.add("dns", "edge", json!({})).await?;
    mentions(&fleet.not_ready("dns", "RequestFailed").await?, &["cannot create HelmRelease", "forbidden"]);
    fleet.sandbox.allow_all().await?;
    fleet.installed("dns").await?;

    // Deleting a HelmRelease that could not be suspended would uninstall it.
    fleet.forbid("patch", "helmreleases").await?;
    fleet.clusters.delete("edge").await?;
    mentions(
        &fleet.clusters.until_condition("edge", "Ready", false, "RequestFailed").await?,
        &["cannot suspend HelmRelease"],
    );
    assert!(!is_terminating(&fleet.releases.get("dns").await?));
    fleet.sandbox.allow_all().await?;
    assert_eq!(outcomes(&fleet.torn_down("edge", "Clean").await?), ["dns=Retained"]);
    cluster.has("dns").await
}

async fn case_60_a_forbidden_request_fails_the_uninstall_and_names_the_verb(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({})).await?;
    fleet.install("dns", "edge", json!({})).await?;
    fleet.forbid("delete", "helmreleases").await?;
    fleet.plugins.delete("dns").await?;
    mentions(&fleet.failing("dns", "RequestFailed").await?, &["cannot delete HelmRelease", "forbidden"]);
    fleet.sandbox.allow_all().await?;
    fleet.removed("dns", "Uninstalled").await?;
    cluster.lacks("dns").await
}

async fn case_61_check_fails_without_fluxs_controllers_or_the_admission_policy(fleet: &Fleet) -> Result<()> {
    let failures = async || {
        let checks = fleet.unmoor("check -o json").await?.exits(1)?.json()?;
        let failed = api::items(&checks["checks"]).iter().filter(|check| check["ok"] == false);
        anyhow::Ok(
            failed
                .map(|check| format!("{}: {}", api::text(&check["name"]), api::text(&check["message"])))
                .collect::<String>(),
        )
    };
    fleet.sandbox.stop_flux().await?;
    mentions(&failures().await?, &["Not running", "helm-controller and source-controller"]);
    fleet.sandbox.start_flux(unmoor_e2e::sandbox::Installer::Helm).await?;
    fleet.sandbox.install_chart(&["--set=uninstallProtection.enabled=false"]).await?;
    mentions(&failures().await?, &["Uninstall protection", "uninstallProtection.enabled=true"]);
    fleet.sandbox.install().await
}
