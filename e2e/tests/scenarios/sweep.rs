//! `unmoor sweep` as a command: its Role, its bounds, and what outlives it.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use unmoor_e2e::api::{self, CONFIG_MAP, is_terminating, items, mentions, text};
use unmoor_e2e::fleet::Fleet;
use unmoor_e2e::fleet::tenant::{self, policy, shipped, with_timeouts};
use unmoor_e2e::process::repository;
use unmoor_e2e::sandbox::crds::{DATA_VOLUME, KAMAJI_CONTROL_PLANE};
use unmoor_e2e::sandbox::{Network, Traffic};

use crate::hook::{Hook, Ran};

crate::harness::scenarios! {
    together: [
        a_wait_polls_where_watch_is_not_granted,
        a_dry_run_lists_and_changes_nothing,
        a_variable_is_text_and_never_a_pattern_or_selector,
        a_kind_that_is_not_served_is_absent_but_opens_no_gate,
        a_cluster_scoped_kind_is_refused_before_anything_is_touched,
        sigterm_brings_the_verdict_so_far,
        the_timeout_cuts_waits_short_and_later_steps_still_try,
        a_server_that_hangs_ends_unknown,
        the_outcome_outlives_the_job,
        the_manuals_hook_renders_and_is_accepted,
    ],
    alone: [each_grant_of_the_printed_role_is_used, five_thousand_matches_are_paged_and_counted]
}

fn maps(name: &str, extra: Value) -> Value {
    api::merged(
        json!({ "name": name, "match": { "kind": "ConfigMap", "name": name }, "timeout": "1h" }),
        extra,
    )
}

async fn held_map(fleet: &Fleet, name: &str) -> Result<()> {
    fleet
        .objects(CONFIG_MAP)
        .create(name, json!({ "metadata": { "finalizers": ["example.org/slow"] } }))
        .await
        .map(drop)
}

async fn each_grant_of_the_printed_role_is_used(fleet: &Fleet) -> Result<()> {
    fleet.sandbox.stop_flux().await?;
    fleet.tenant("edge").await?;
    fleet.foreign_release("cni", "edge", json!({})).await?;
    let slow = [
        (KAMAJI_CONTROL_PLANE, "edge"),
        (tenant::CONTROL_PLANE, "edge"),
        (DATA_VOLUME, "edge-disk"),
        (api::SERVICE, "edge-ingress"),
    ];
    for (kind, name) in slow {
        fleet.objects(kind).set_finalizers(name, &["example.org/slow"]).await?;
    }
    let hook = Hook::new(fleet, "edge", &shipped("kamaji-kubevirt-tenant")?, &[]).await?;
    let is_used = |verb: &Value, resource: &Value| {
        Ok(hook
            .requests()?
            .iter()
            .any(|request| request["verb"] == *verb && request["objectRef"]["resource"] == *resource))
    };
    let child = hook.start(&["-o", "json"])?;
    for (kind, name) in slow {
        api::eventually("a watch", async || is_used(&json!("watch"), &json!(kind.2))).await?;
        fleet.objects(kind).set_finalizers(name, &[]).await?;
    }
    Ran::of(child).await?.ended(0, "Clean", &[]);

    for rule in &hook.rules {
        assert!(!rule.to_string().contains('*'));
        for verb in items(&rule["verbs"]) {
            assert!(is_used(verb, &rule["resources"][0])?, "{verb} is never used: {rule}");
        }
    }
    let secrets = hook.rules.iter().find(|rule| rule["resources"][0] == "secrets").unwrap();
    assert_eq!(secrets["resourceNames"], json!(["edge-datastore-config"]));
    Ok(())
}

async fn a_wait_polls_where_watch_is_not_granted(fleet: &Fleet) -> Result<()> {
    held_map(fleet, "slow").await?;
    let hook =
        Hook::new(fleet, "edge", &policy(json!([maps("slow", json!({}))])), &["--timeout", "1h"]).await?;
    hook.forbid(&[("watch", "configmaps")]).await?;
    let child = hook.start(&["-o", "json"])?;
    api::eventually("some polls", async || {
        Ok(hook.requests()?.iter().filter(|request| request["verb"] == "get").count() > 4)
    })
    .await?;
    fleet.objects(CONFIG_MAP).set_finalizers("slow", &[]).await?;
    Ran::of(child).await?.ended(0, "Clean", &[]);
    Ok(())
}

async fn a_dry_run_lists_and_changes_nothing(fleet: &Fleet) -> Result<()> {
    fleet.tenant("edge").await?;
    let hook = Hook::new(fleet, "edge", &shipped("kamaji-kubevirt-tenant")?, &[]).await?;
    let ran = Ran::of(hook.start(&["--dry-run"])?).await?;
    mentions(
        &ran.stdout,
        &["flux-releases: 0 to delete", "  Secret/edge-datastore-config\n", "only once TenantControlPlane"],
    );
    assert_eq!((ran.code, ran.stdout.lines().last()), (0, Some("Dry run: nothing was changed.")));
    assert_eq!(
        hook.run(&["--dry-run"]).await?.report()["steps"][2]["matches"],
        json!(["TenantControlPlane/edge"])
    );
    assert!(hook.requests()?.iter().all(|request| matches!(text(&request["verb"]), "get" | "list")));
    Ok(())
}

async fn a_variable_is_text_and_never_a_pattern_or_selector(fleet: &Fleet) -> Result<()> {
    fleet
        .objects(CONFIG_MAP)
        .create("precious", json!({ "metadata": { "labels": { "app": "a", "tier": "b" } } }))
        .await?;
    let steps = json!([
        { "name": "pattern", "match": { "kind": "ConfigMap", "namePattern": "{{ vars.any }}" } },
        { "name": "selector", "match": { "kind": "ConfigMap", "selector": { "matchLabels": { "app": "{{ vars.two }}" } } } },
    ]);
    let hook =
        Hook::new(fleet, "edge", &policy(steps), &["--var", "any=.*", "--var", "two=a,tier=b"]).await?;
    hook.run(&[]).await?.ended(0, "Clean", &[]);
    assert!(fleet.objects(CONFIG_MAP).exists("precious").await?);
    Ok(())
}

async fn a_kind_that_is_not_served_is_absent_but_opens_no_gate(fleet: &Fleet) -> Result<()> {
    fleet.objects(CONFIG_MAP).create("gated", json!({})).await?;
    let typo = json!({ "apiGroup": "kamaji.clastix.io", "kind": "TenantControlplane", "name": "edge" });
    let steps = json!([{ "name": "typo", "match": typo }, maps("gated", json!({ "requireAbsent": [typo], "timeout": "1s" }))]);
    let ran = Hook::new(fleet, "edge", &policy(steps), &[]).await?.run(&[]).await?;
    ran.ended(0, "Residue", &["ConfigMap/gated=Present"]);
    mentions(&ran.stderr, &["TenantControlplane.kamaji.clastix.io is not served"]);
    Ok(())
}

async fn a_cluster_scoped_kind_is_refused_before_anything_is_touched(fleet: &Fleet) -> Result<()> {
    fleet.objects(CONFIG_MAP).create("first", json!({})).await?;
    let hook = Hook::new(fleet, "edge", &policy(json!([maps("first", json!({}))])), &[]).await?;
    let roles = json!({ "name": "roles", "match": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edge" } });
    std::fs::write(&hook.file, policy(json!([maps("first", json!({})), roles])).to_string())?;
    let ran = hook.run(&[]).await?;
    assert_eq!(ran.code, 2);
    mentions(&ran.stderr, &["step roles: a match names a cluster-scoped kind"]);
    assert_eq!(hook.requests()?, Vec::<Value>::new());
    Ok(())
}

async fn sigterm_brings_the_verdict_so_far(fleet: &Fleet) -> Result<()> {
    held_map(fleet, "slow").await?;
    held_map(fleet, "later").await?;
    let hook = Hook::new(
        fleet,
        "edge",
        &policy(json!([maps("slow", json!({})), maps("later", json!({}))])),
        &["--timeout=1h"],
    )
    .await?;
    let child = hook.start(&["-o", "json"])?;
    fleet.objects(CONFIG_MAP).until("slow", "be deleted", is_terminating).await?;
    kill_process(Pid::from_raw(child.id().unwrap().try_into()?).unwrap(), Signal::TERM)?;
    Ran::of(child).await?.ended(0, "Residue", &["ConfigMap/slow=Present", "ConfigMap/later=Present"]);
    assert!(!is_terminating(&fleet.objects(CONFIG_MAP).get("later").await?));
    fleet.event("edge", "Residue").await.map(drop)
}

async fn the_timeout_cuts_waits_short_and_later_steps_still_try(fleet: &Fleet) -> Result<()> {
    held_map(fleet, "slow").await?;
    fleet.objects(CONFIG_MAP).create("later", json!({})).await?;
    let gate = json!([{ "kind": "ConfigMap", "name": "absent" }]);
    let slow = maps(
        "slow",
        json!({ "requireAbsent": gate, "afterTimeout": { "removeFinalizers": ["example.org/slow"] } }),
    );
    let hook = Hook::new(fleet, "edge", &policy(json!([slow, maps("later", json!({}))])), &["--timeout=36s"])
        .await?;
    // The finalizer's own controller still has an hour to act, so the finalizer stays.
    hook.run(&[]).await?.ended(0, "Residue", &["ConfigMap/slow=Present"]);
    Ok(())
}

async fn a_server_that_hangs_ends_unknown(fleet: &Fleet) -> Result<()> {
    let hook = Hook::new(fleet, "edge", &policy(json!([maps("any", json!({}))])), &["--timeout=3s"]).await?;
    let void = Network::to(fleet.sandbox.management.port).await?;
    void.set(Traffic::Swallow);
    std::fs::write(&hook.kubeconfig, fleet.sandbox.pki().kubeconfig(void.port, "owner").to_string())?;
    let ran = hook.run(&[]).await?;
    ran.ended(0, "Unknown", &["ConfigMap/any=Unknown"]);
    mentions(&ran.stderr, &["no Event was published", "no TeardownReport was written"]);
    Ok(())
}

async fn the_outcome_outlives_the_job(fleet: &Fleet) -> Result<()> {
    held_map(fleet, "slow").await?;
    fleet.let_controller_clean(&[]).await?;
    let hook =
        Hook::new(fleet, "edge", &with_timeouts(policy(json!([maps("slow", json!({}))])), "1s"), &[]).await?;
    let message = hook.file.with_extension("termination");
    std::fs::write(&message, "")?;
    let ran = Ran::of(hook.start(&["--termination-log", message.to_str().unwrap()])?).await?;
    let verdict = format!("Residue: Left behind: ConfigMap {}/slow", fleet.namespace);
    assert_eq!(
        (ran.code, ran.stdout.lines().last(), std::fs::read_to_string(&message)?),
        (0, Some(&*verdict), verdict.clone())
    );
    mentions(&ran.stdout, &["no TeardownReport was written", "forbidden", "example.org/slow"]);
    mentions(&fleet.event("edge", "Residue").await?, &["ConfigMap"]);

    // If the sweep may write a report, the controller rechecks that report like one of its own.
    let admin = fleet.sandbox.management.kubeconfig("admin")?;
    hook.run(&["--kubeconfig", admin.to_str().unwrap()]).await?.ended(
        0,
        "Residue",
        &["ConfigMap/slow=Present"],
    );
    assert_eq!(fleet.report("edge", "Residue").await?["spec"]["subject"]["kind"], "Sweep");
    fleet.objects(CONFIG_MAP).set_finalizers("slow", &[]).await?;
    fleet.report("edge", "Clean").await.map(drop)
}

async fn the_manuals_hook_renders_and_is_accepted(fleet: &Fleet) -> Result<()> {
    let (chart, manual) =
        (tempfile::tempdir()?, std::fs::read_to_string(repository().join("docs/guides/replace-a-hook.md"))?);
    let template = manual.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let policy = std::fs::read_to_string(repository().join("config/policies/release-data.yaml"))?;
    let metadata = "{apiVersion: v2, name: app, version: 1.0.0}";
    for (path, contents) in
        [("Chart.yaml", metadata), ("templates/hook.yaml", template), ("files/teardown.yaml", &policy)]
    {
        std::fs::create_dir_all(chart.path().join(path).parent().unwrap())?;
        std::fs::write(chart.path().join(path), contents)?;
    }
    let render = ["template", "harbor", chart.path().to_str().unwrap(), "-n", &fleet.namespace];
    fleet
        .sandbox
        .kubectl(
            &["-n", &fleet.namespace, "apply", "-f", "-"],
            &fleet.sandbox.management.run("helm", &render, "").await?,
        )
        .await?;
    assert_eq!(fleet.objects(CONFIG_MAP).get("harbor-sweep").await?["data"]["policy.yaml"], policy);
    let job = fleet.objects(api::Kind("batch/v1", "Job", "jobs")).get("harbor-sweep").await?;
    assert_eq!(job["metadata"]["annotations"]["helm.sh/hook"], "post-delete");
    // The image has one file, and no PATH.
    let program = &job["spec"]["template"]["spec"]["containers"][0]["command"][0];
    assert!(
        std::fs::read_to_string(repository().join("Dockerfile"))?
            .contains(&format!("ENTRYPOINT [{program}]"))
    );
    Ok(())
}

async fn five_thousand_matches_are_paged_and_counted(fleet: &Fleet) -> Result<()> {
    let objects = fleet.objects(CONFIG_MAP);
    let create = async |index| objects.create(&format!("map-{index:04}"), json!({})).await.map(drop);
    stream::iter(0..5000).map(create).buffer_unordered(32).try_collect::<()>().await?;
    let matches = json!({ "kind": "ConfigMap", "namePattern": "map-[0-9]+" });
    let gate = json!([{ "kind": "ConfigMap", "name": "map-0000" }]);
    let gated = policy(json!([{ "name": "maps", "match": matches, "requireAbsent": gate, "timeout": "1s" }]));
    let admin = fleet.sandbox.management.kubeconfig("admin")?;
    Hook::new(fleet, "edge", &gated, &[]).await?.run(&["--kubeconfig", admin.to_str().unwrap()]).await?;
    let report = fleet.report("edge", "Residue").await?;
    let residue = items(&report["status"]["residue"]);
    assert_eq!((residue.len(), &residue[200]["count"]), (201, &json!(4800)));
    fleet.reports().delete(api::name_of(&report)).await?;

    let hook = Hook::new(fleet, "edge", &policy(json!([{ "name": "maps", "match": matches }])), &[]).await?;
    hook.run(&[]).await?.ended(0, "Clean", &[]);
    assert!(objects.list("").await?.is_empty());
    Ok(())
}
