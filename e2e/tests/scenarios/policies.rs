//! Policy steps in the controller's teardown.

use anyhow::Result;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, CONFIG_MAP, is_terminating, items, mentions, text};
use unmoor_e2e::fleet::tenant::{
    CONTROL_PLANE, DATASTORE_FINALIZER, KAMAJI_FINALIZER, policy, shipped, with_timeouts,
};
use unmoor_e2e::fleet::{Fleet, follow, residue};
use unmoor_e2e::process::http_get;
use unmoor_e2e::sandbox::ACCOUNT;

use crate::hook::{Hook, Ran};

crate::harness::scenarios! {
    together: [
        a_stuck_control_plane_takes_the_blame_until_both_are_cleared,
        only_destroy_runs_steps,
        a_hold_step_keeps_the_cluster_past_its_deadline,
        a_younger_object_is_named_and_not_touched,
        a_policy_that_does_not_render_is_unknown,
        steps_planted_in_a_report_do_not_run,
        a_policy_says_what_it_lacks,
        what_could_match_too_much_is_refused_in_the_same_words,
    ],
    alone: [an_unreadable_control_plane_takes_the_blame_too, a_tenant_with_no_nodes_goes_clean, a_restart_resumes_the_steps_as_they_were_rendered]
}

/// Registers a WorkloadCluster that never connects, and waits for the controller's finalizer.
pub async fn register(fleet: &Fleet, name: &str, spec: Value) -> Result<()> {
    fleet.register(name, api::merged(json!({ "deletionPolicy": "Destroy" }), spec)).await?;
    fleet.clusters.until_condition(name, "Ready", false, "KubeConfigMissing").await.map(drop)
}

/// Steps that each delete the ConfigMap of their own name, which is created here.
async fn maps(fleet: &Fleet, steps: &[(&str, Value)], held: &[&str]) -> Result<()> {
    fleet.let_controller_clean(&[]).await?;
    for (name, _) in steps {
        let finalizers = Vec::from_iter(held.contains(name).then_some("example.org/slow"));
        fleet.objects(CONFIG_MAP).create(name, json!({ "metadata": { "finalizers": finalizers } })).await?;
    }
    let step = |(name, extra): &(&str, Value)| {
        api::merged(
            json!({ "name": name, "match": { "kind": "ConfigMap", "name": name }, "timeout": "1h" }),
            extra.clone(),
        )
    };
    fleet.apply_policy(policy(steps.iter().map(step).collect())).await
}

async fn a_tenant_with_no_nodes_goes_clean(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.cluster("edge", json!({ "deletionPolicy": "Destroy" })).await?;
    let before = fleet.settle(&cluster).await?;
    fleet.sandbox.stop_flux().await?;
    fleet.tenant("edge").await?;
    for index in 0..20 {
        fleet.foreign_release(&format!("theirs-{index}"), "edge", json!({})).await?;
    }
    fleet.let_controller_clean(&[]).await?;
    fleet.apply_policy(shipped("kamaji-kubevirt-tenant")?).await?;

    let started = std::time::Instant::now();
    let report = fleet.tear_down("edge", "Clean").await?;
    println!(
        "A tenant with 20 stuck HelmReleases and a stuck Secret was gone after {:.2} s.",
        started.elapsed().as_secs_f64()
    );
    let removed: Vec<&Value> =
        items(&report["status"]["steps"]).iter().flat_map(|step| items(&step["removedFinalizers"])).collect();
    assert_eq!(removed, ["finalizers.fluxcd.io", DATASTORE_FINALIZER]);
    assert_eq!(report["spec"]["steps"][3]["match"]["name"], "edge-datastore-config");
    assert_eq!(cluster.contacts()?, before);
    let namespaces = fleet.sandbox.management.objects(api::NAMESPACE, "");
    namespaces.delete(&fleet.namespace).await?;
    namespaces.until_gone(&fleet.namespace).await
}

/// Destroys a tenant whose control plane does not go, and checks who is blamed.
async fn blame(fleet: &Fleet, state: &str) -> Result<Value> {
    fleet.tenant("edge").await?;
    fleet.objects(CONTROL_PLANE).set_finalizers("edge", &[KAMAJI_FINALIZER]).await?;
    fleet.apply_policy(with_timeouts(shipped("kamaji-kubevirt-tenant")?, "1s")).await?;
    register(fleet, "edge", json!({})).await?;
    let report = fleet.tear_down("edge", "Residue").await?;
    assert_eq!(
        residue(&report),
        [format!("TenantControlPlane/edge={state}"), "Secret/edge-datastore-config=Present".into()]
    );
    assert_eq!(
        report["status"]["residue"][1]["heldBy"][0],
        format!("TenantControlPlane {}/edge", fleet.namespace)
    );
    assert_eq!(
        fleet.secrets.get("edge-datastore-config").await?["metadata"]["finalizers"],
        json!([DATASTORE_FINALIZER])
    );
    mentions(&fleet.event("edge", "Residue").await?, &["datastore-config"]);
    Ok(report)
}

async fn a_stuck_control_plane_takes_the_blame_until_both_are_cleared(fleet: &Fleet) -> Result<()> {
    fleet.let_controller_clean(&[]).await?;
    let report = blame(fleet, "Present").await?;
    // A step that names its object has only the rights to get and to watch it.
    let is_for_the_step = |it: &Value| {
        it["user"]["username"] == ACCOUNT
            && it["objectRef"]["resource"] == CONTROL_PLANE.2
            && it["objectRef"]["namespace"] == fleet.namespace
    };
    let verbs: Vec<Value> =
        fleet.audit()?.into_iter().filter(is_for_the_step).map(|it| it["verb"].clone()).collect();
    assert!(verbs.contains(&json!("watch")) && !verbs.contains(&json!("list")), "{verbs:?}");
    let counts_one = |metrics: &str| {
        metrics
            .lines()
            .any(|l| l.starts_with(r#"unmoor_teardown_reports{verdict="Residue"}"#) && !l.ends_with(" 0"))
    };
    api::eventually("the metric", async || {
        Ok(counts_one(&http_get(fleet.sandbox.metrics_port, "/metrics").await?))
    })
    .await?;

    let admin = fleet.sandbox.management.kubeconfig("admin")?;
    follow(&report["status"]["residue"][0]["remedy"], admin.clone()).await?;
    let report = fleet
        .reports()
        .until(api::name_of(&report), "drop the control plane", |r| residue(r).len() == 1)
        .await?;
    assert_eq!(report["status"]["residue"][0]["heldBy"], json!([DATASTORE_FINALIZER]));
    follow(&report["status"]["residue"][0]["remedy"], admin).await?;
    fleet.report("edge", "Clean").await.map(drop)
}

async fn an_unreadable_control_plane_takes_the_blame_too(fleet: &Fleet) -> Result<()> {
    fleet.let_controller_clean(&["tenantcontrolplanes"]).await?;
    fleet.forbid("get", "tenantcontrolplanes").await?;
    let report = blame(fleet, "Unknown").await?;
    mentions(text(&report["status"]["residue"][0]["reason"]), &["cannot get tenantcontrolplanes"]);

    fleet.objects(CONTROL_PLANE).set_finalizers("edge", &[]).await?;
    fleet.objects(CONTROL_PLANE).delete("edge").await?;
    follow(&report["status"]["residue"][1]["remedy"], fleet.sandbox.management.kubeconfig("admin")?).await?;
    fleet.report("edge", "Unknown").await?;
    fleet.sandbox.allow_all().await?;
    fleet.report("edge", "Clean").await.map(drop)
}

async fn only_destroy_runs_steps(fleet: &Fleet) -> Result<()> {
    maps(fleet, &[("data", json!({}))], &[]).await?;
    for mode in ["Detach", "Offboard", "Destroy"] {
        let name = mode.to_lowercase();
        register(fleet, &name, json!({ "deletionPolicy": mode })).await?;
        fleet.tear_down(&name, "Clean").await?;
        assert_eq!(fleet.objects(CONFIG_MAP).exists("data").await?, mode != "Destroy");
    }
    Ok(())
}

async fn a_hold_step_keeps_the_cluster_past_its_deadline(fleet: &Fleet) -> Result<()> {
    maps(
        fleet,
        &[("backup", json!({ "onFailure": "Hold", "timeout": "2s" })), ("data", json!({}))],
        &["backup"],
    )
    .await?;
    register(fleet, "edge", json!({ "teardownTimeout": "1s" })).await?;
    fleet.clusters.delete("edge").await?;
    mentions(
        &fleet.clusters.until_condition("edge", "Ready", false, "Blocked").await?,
        &["Step backup", "ConfigMap"],
    );
    assert_eq!(residue(&fleet.report("edge", "Blocked").await?), ["ConfigMap/backup=Present"]);
    assert!(fleet.objects(CONFIG_MAP).exists("data").await?);

    fleet.objects(CONFIG_MAP).set_finalizers("backup", &[]).await?;
    fleet.torn_down("edge", "Clean").await?;
    assert!(!fleet.objects(CONFIG_MAP).exists("data").await?);
    Ok(())
}

async fn a_younger_object_is_named_and_not_touched(fleet: &Fleet) -> Result<()> {
    maps(fleet, &[("slow", json!({})), ("rebuilt", json!({}))], &["slow"]).await?;
    register(fleet, "edge", json!({})).await?;
    fleet.clusters.delete("edge").await?;
    let (objects, deleted) = (
        fleet.objects(CONFIG_MAP),
        fleet.clusters.get("edge").await?["metadata"]["deletionTimestamp"].take(),
    );
    api::eventually("the next second", async || {
        objects.delete("rebuilt").await?;
        Ok(objects.create("rebuilt", json!({})).await?["metadata"]["creationTimestamp"] != deleted)
    })
    .await?;
    objects.until("slow", "be deleted", is_terminating).await?;
    objects.set_finalizers("slow", &[]).await?;

    let report = fleet.torn_down("edge", "Residue").await?;
    assert_eq!(residue(&report), ["ConfigMap/rebuilt=Present"]);
    mentions(text(&report["status"]["residue"][0]["reason"]), &["created after the teardown started"]);
    assert!(objects.exists("rebuilt").await?);
    Ok(())
}

async fn a_policy_that_does_not_render_is_unknown(fleet: &Fleet) -> Result<()> {
    maps(
        fleet,
        &[("first", json!({})), ("second", json!({ "match": { "name": "{{ cluster.labels.map }}" } }))],
        &[],
    )
    .await?;
    register(fleet, "bare", json!({})).await?;
    fleet.clusters.delete("bare").await?;
    mentions(
        &fleet.torn_down("bare", "Unknown").await?["status"]["residue"].to_string(),
        &["step second", "unknown or empty"],
    );
    assert!(fleet.objects(CONFIG_MAP).exists("first").await?);

    register(fleet, "labelled", json!({})).await?;
    fleet.clusters.patch("labelled", json!({ "metadata": { "labels": { "map": "second" } } })).await?;
    fleet.tear_down("labelled", "Clean").await?;
    assert!(fleet.objects(CONFIG_MAP).list("").await?.is_empty());
    Ok(())
}

async fn steps_planted_in_a_report_do_not_run(fleet: &Fleet) -> Result<()> {
    maps(fleet, &[("slow", json!({}))], &["slow"]).await?;
    fleet.objects(CONFIG_MAP).create("precious", json!({})).await?;
    register(fleet, "edge", json!({})).await?;
    fleet.clusters.delete("edge").await?;
    fleet.objects(CONFIG_MAP).until("slow", "be deleted", is_terminating).await?;
    let report = fleet.report("edge", "Running").await?;
    let planted = json!([{ "policy": "planted", "name": "planted", "match": { "kind": "ConfigMap", "name": "precious" } }]);
    fleet.reports().patch(api::name_of(&report), json!({ "spec": { "steps": planted } })).await?;
    fleet.objects(CONFIG_MAP).set_finalizers("slow", &[]).await?;
    assert_eq!(fleet.torn_down("edge", "Clean").await?["spec"]["steps"], report["spec"]["steps"]);
    assert!(fleet.objects(CONFIG_MAP).exists("precious").await?);
    Ok(())
}

async fn a_restart_resumes_the_steps_as_they_were_rendered(fleet: &Fleet) -> Result<()> {
    maps(fleet, &[("slow", json!({})), ("later", json!({}))], &["slow"]).await?;
    fleet.objects(CONFIG_MAP).create("precious", json!({})).await?;
    register(fleet, "edge", json!({})).await?;
    fleet.clusters.delete("edge").await?;
    fleet.objects(CONFIG_MAP).until("slow", "be deleted", is_terminating).await?;
    let before = fleet.report("edge", "Running").await?;

    fleet.sandbox.kill_controller().await?;
    fleet
        .apply_policy(policy(
            json!([{ "name": "edited", "match": { "kind": "ConfigMap", "name": "precious" } }]),
        ))
        .await?;
    fleet.objects(CONFIG_MAP).set_finalizers("slow", &[]).await?;
    fleet.sandbox.start_controller(&[]).await?;
    let after = fleet.torn_down("edge", "Clean").await?;
    assert_eq!(after["status"]["steps"][0]["started"], before["status"]["steps"][0]["started"]);
    assert_eq!(
        fleet.objects(CONFIG_MAP).list("").await?.iter().map(api::name_of).collect::<Vec<_>>(),
        ["precious"]
    );
    Ok(())
}

async fn a_policy_says_what_it_lacks(fleet: &Fleet) -> Result<()> {
    let policies = fleet.sandbox.management.objects(api::POLICY, "");
    for (matches, reason, words) in [
        (
            json!({ "apiGroup": "helm.toolkit.fluxcd.io", "kind": "HelmRelease" }),
            "Valid",
            "Every step can run",
        ),
        (json!({ "kind": "ConfigMap" }), "MissingPermission", "delete configmaps"),
        (
            json!({ "apiGroup": "example.org", "kind": "Gadget" }),
            "KindNotServed",
            "Gadget.example.org (step one)",
        ),
        (
            json!({ "apiGroup": "storage.k8s.io", "kind": "StorageClass" }),
            "InvalidStep",
            "step one: a match names a cluster-scoped",
        ),
        (json!({ "kind": "Secret", "name": "{{ cluster.nmae }}" }), "InvalidStep", "unknown or empty"),
    ] {
        let matches = api::merged(json!({ "name": "{{ cluster.labels['example.org/name'] }}" }), matches);
        fleet.apply_policy(policy(json!([{ "name": "one", "match": matches }]))).await?;
        mentions(
            &policies.until_condition(&fleet.namespace, "Ready", reason == "Valid", reason).await?,
            &[words],
        );
    }
    fleet.sandbox.kubectl(&["apply", "--dry-run=server", "-f", "config/policies"], "").await.map(drop)
}

async fn what_could_match_too_much_is_refused_in_the_same_words(fleet: &Fleet) -> Result<()> {
    let fine = json!({ "name": "wide", "match": { "kind": "Secret", "name": "edge" } });
    let hook = Hook::new(fleet, "edge", &policy(json!([fine])), &[]).await?;
    for (change, words) in [
        (json!({ "match": { "name": null } }), "step wide: a match names only a kind"),
        (json!({ "match": { "name": null, "terminating": true } }), "step wide: a match names only a kind"),
        (json!({ "requireAbsent": [{ "kind": "Secret" }] }), "step wide: a match names only a kind"),
        (json!({ "match": { "selector": {} } }), "step wide: a selector is empty"),
        (json!({ "match": { "kind": "Namespace" } }), "step wide: a match names a cluster-scoped kind"),
        (
            json!({ "afterTimeout": { "removeFinalizers": ["example.org/any"] } }),
            "step wide: removeFinalizers needs a gate",
        ),
        (json!({ "requireAbsnt": [] }), "requireAbsnt"),
    ] {
        let bad = policy(json!([api::merged(fine.clone(), change)]));
        mentions(&fleet.apply_policy(bad.clone()).await.expect_err(words).to_string(), &[words]);
        std::fs::write(&hook.file, bad.to_string())?;
        let ran = Ran::of(hook.start(&[])?).await?;
        assert_eq!((ran.code, ran.stderr.lines().count()), (2, 1), "{}", ran.stderr);
        mentions(&ran.stderr, &[words]);
    }
    let many: Value =
        (0..65).map(|index| api::merged(fine.clone(), json!({ "name": format!("step-{index}") }))).collect();
    mentions(&fleet.apply_policy(policy(many)).await.expect_err("65 steps").to_string(), &["at most 64"]);
    Ok(())
}
