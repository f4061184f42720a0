//! `status` and `check`, and what all commands do with bad input.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use unmoor_e2e::api::{self, TIMEOUT, items, mentions};
use unmoor_e2e::fleet::tenant::policy;
use unmoor_e2e::fleet::{Fleet, Output};
use unmoor_e2e::sandbox::{Network, Traffic};

use super::pin;
use crate::presets::waiting;

crate::harness::scenarios! {
    together: [
        status_shows_trouble_first_and_a_cluster_as_a_tree,
        watch_shows_a_change,
        an_owner_sees_their_own_and_is_told_of_the_rest,
        text_from_the_cluster_cannot_steer_a_terminal,
        a_server_that_does_not_answer_is_one_line,
    ],
    alone: [status_makes_the_same_requests_for_any_fleet, check_prints_fixes_that_work]
}

async fn status_shows_trouble_first_and_a_cluster_as_a_tree(fleet: &Fleet) -> Result<()> {
    pin("status-of-nothing", &fleet.unmoor("status").await?);
    fleet.cluster("edge", json!({})).await?;
    fleet.cluster_without_secret("lost", json!({ "env": "prod" })).await?;
    fleet.preset("dns", json!({})).await?;
    fleet.install("cni", "edge", json!({})).await?;
    fleet.add("ingress", "edge", json!({ "dependsOn": [{ "plugin": "cni" }], "suspend": true })).await?;
    fleet.add("web", "edge", json!({ "dependsOn": [{ "plugin": "ingress" }] })).await?;
    fleet.add("stray", "nowhere", json!({})).await?;
    for (plugin, reason) in
        [("ingress", "Suspended"), ("web", "DependencyNotReady"), ("stray", "ClusterNotFound")]
    {
        fleet.not_ready(plugin, reason).await?;
    }
    waiting(fleet, "dns-lost").await?;
    pin("status-of-a-fleet", &fleet.unmoor("status").await?);
    pin("status-of-a-cluster", &fleet.unmoor("status cluster/edge").await?);
    pin("why-a-plugin-is-not-installed", &fleet.unmoor("why plugin web").await?);

    let everywhere = fleet.unmoor("status -A -o json").await?.exits(0)?.json()?;
    let own =
        items(&everywhere["clusters"]).iter().filter(|cluster| cluster["namespace"] == *fleet.namespace);
    assert_eq!(own.map(|cluster| &cluster["reason"]).collect::<Vec<_>>(), ["KubeConfigMissing", "Connected"]);
    let yaml: Value = serde_saphyr::from_str(&fleet.unmoor("status edge -o yaml").await?.stdout)?;
    assert_eq!(yaml, fleet.unmoor("status edge -o json").await?.json()?);

    mentions(&fleet.unmoor("status egde").await?.exits(1)?.stderr, &["did you mean edge?"]);
    mentions(
        &fleet.unmoor("why -n default plugin stray").await?.exits(1)?.stderr,
        &[&format!("-n {} stray?", fleet.namespace)],
    );

    let plugin = fleet.sandbox.directory().join("kubectl-unmoor");
    std::os::unix::fs::symlink(fleet.command("status")?.as_std().get_program(), plugin)?;
    let line = format!("PATH=$PATH:$HOME kubectl unmoor -n {} --context sandbox status", fleet.namespace);
    assert!(fleet.paste(&line).await?.command()?.starts_with("kubectl unmoor --context sandbox -n "));
    Ok(())
}

async fn watch_shows_a_change(fleet: &Fleet) -> Result<()> {
    let mut watch = fleet.command("status --watch")?.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().context("no stdout")?).lines();
    let mut until = async |words: &str| -> Result<()> {
        while !tokio::time::timeout(TIMEOUT, lines.next_line())
            .await??
            .context("it has ended")?
            .contains(words)
        {}
        Ok(())
    };
    until("no cluster").await?;
    fleet.cluster_without_secret("late", json!({})).await?;
    until("KubeConfigMissing").await
}

async fn an_owner_sees_their_own_and_is_told_of_the_rest(fleet: &Fleet) -> Result<()> {
    let as_owner = async |line| Output::of(&mut fleet.command_as("owner", line)?).await;
    fleet.cluster_without_secret("edge", json!({})).await?;
    fleet.add("dns", "edge", json!({})).await?;
    waiting(fleet, "dns").await?;
    let refused = as_owner("status").await?.exits(1)?;
    assert!(refused.stdout.is_empty() && refused.stderr.contains("forbidden"), "{refused:?}");

    let may = |resources: &[&str]| json!([{ "apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "delete"] }]);
    fleet.grant("owner", may(&["plugins"])).await?;
    let partial = as_owner("status -A").await?.exits(0)?;
    mentions(&partial.stdout, &["not everything could be read", "/dns"]);
    mentions(&partial.stderr, &["cannot list workloadclusters in all namespaces"]);

    fleet
        .grant("owner", may(&["plugins", "workloadclusters", "helmreleases", "events", "pluginpresets"]))
        .await?;
    fleet.preset("none", json!({})).await?;
    as_owner("plan preset none").await?.exits(0)?;
    mentions(&as_owner("report").await?.exits(1)?.stderr, &["cannot list teardownreports"]);
    mentions(
        &as_owner("delete plugin dns --yes").await?.exits(0)?.stdout,
        &["Clean", "never had a HelmRelease"],
    );
    Ok(())
}

async fn text_from_the_cluster_cannot_steer_a_terminal(fleet: &Fleet) -> Result<()> {
    let nasty = "a\u{1b}]0;b\u{7}\u{9b}31m\u{7f}\u{202e}\r\nc";
    let item = json!({ "location": "Workload", "kind": nasty, "name": nasty, "state": "Present", "reason": nasty, "remedy": format!("run: kubectl {nasty}") });
    let subject = json!({ "kind": "Sweep", "namespace": fleet.namespace, "name": "edge", "uid": "1" });
    let time = "2030-01-01T00:00:00.000000Z";
    let plugin =
        json!({ "name": nasty, "uid": "1", "outcome": "Abandoned", "message": nasty, "settled": time });
    let status = json!({ "verdict": "Residue", "finished": time, "message": nasty, "residue": [item], "plugins": [plugin] });
    let spec = json!({ "subject": subject, "clusterName": "edge", "started": time });
    fleet.reports().create(&fleet.namespace, json!({ "spec": spec, "status": status })).await?;
    for line in ["report edge", "report edge -o json", "report edge -o yaml", "report --residue"] {
        let said = fleet.unmoor(line).await?.exits(1)?;
        assert!(
            said.stdout.contains("31m")
                && !said.stdout.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{said:?}"
        );
    }
    let yaml: Value = serde_saphyr::from_str(&fleet.unmoor("report edge -o yaml").await?.stdout)?;
    assert_eq!(yaml["status"]["residue"][0]["name"], nasty);

    let (_, coloured) = fleet.on_terminal(fleet.command("report edge")?, "").await?;
    let mut command = fleet.command("report edge")?;
    command.env("NO_COLOR", "1");
    let (_, plain) = fleet.on_terminal(command, "").await?;
    assert!(coloured.contains("\u{1b}[31m") && !plain.contains('\u{1b}'), "{coloured:?} {plain:?}");
    fleet.reports().delete(&fleet.namespace).await
}

async fn a_server_that_does_not_answer_is_one_line(fleet: &Fleet) -> Result<()> {
    let network = Network::to(fleet.sandbox.management.port).await?;
    let path = fleet.sandbox.directory().join("silent.kubeconfig");
    std::fs::write(&path, fleet.sandbox.pki().kubeconfig(network.port, "reader").to_string())?;
    for traffic in [Traffic::Cut, Traffic::Swallow] {
        network.set(traffic);
        let said =
            Output::of(fleet.command_as("operator", "status --kubeconfig")?.arg(&path)).await?.exits(1)?;
        assert!(said.stderr.lines().count() == 1 && said.stderr.contains("cannot reach"), "{said:?}");
    }
    Ok(())
}

/// `CLUSTERS` sets its size. Each has ten Plugins, and the controller is stopped.
async fn status_makes_the_same_requests_for_any_fleet(fleet: &Fleet) -> Result<()> {
    let size: usize = std::env::var("CLUSTERS").map_or(Ok(3), |size| size.parse())?;
    fleet.sandbox.kill_controller().await?;
    let requests = async || -> Result<Vec<String>> {
        let mark = fleet.sandbox.management.log.mark()?;
        fleet.unmoor("status -A").await?.exits(0)?;
        let mut paths: Vec<String> = fleet
            .sandbox
            .management
            .log
            .since(mark)?
            .iter()
            .filter(|it| it["user"]["username"] == "reader")
            .map(|it| it["requestURI"].to_string())
            .collect();
        paths.sort();
        Ok(paths)
    };
    let for_none = requests().await?;
    let conditions = |reason: &str| {
        let ready = json!({ "type": "Ready", "status": "True", "reason": reason, "message": "It is in order", "lastTransitionTime": "2030-01-01T00:00:00Z" });
        json!({ "observedGeneration": 1, "conditions": [ready] })
    };
    let populate = async |number: usize| {
        let cluster = format!("edge-{number}");
        fleet.cluster_without_secret(&cluster, json!({})).await?;
        fleet.clusters.patch_status(&cluster, conditions("Connected")).await?;
        for name in (0..10).map(|plugin| format!("{cluster}-{plugin}")) {
            fleet.add(&name, &cluster, json!({})).await?;
            fleet.plugins.patch_status(&name, conditions("Installed")).await?;
        }
        anyhow::Ok(())
    };
    stream::iter(0..size).map(populate).buffer_unordered(8).try_collect::<()>().await?;
    assert_eq!(requests().await?, for_none);
    for _ in 0..if size > 3 { 5 } else { 0 } {
        let started = Instant::now();
        fleet.unmoor("status -A").await?;
        let ours = started.elapsed();
        fleet.sandbox.kubectl(&["get", "plugins", "-A"], "").await?;
        println!(
            "On {size} clusters, status -A took {ours:.2?} in {} requests, and kubectl {:.2?}.",
            for_none.len(),
            started.elapsed() - ours
        );
    }
    fleet.plugins.delete_all().await?;
    fleet.clusters.delete_all().await
}

async fn check_prints_fixes_that_work(fleet: &Fleet) -> Result<()> {
    let policies = fleet.sandbox.management.objects(api::POLICY, "");
    policies.delete_all().await?;
    fleet
        .apply_policy(policy(
            json!([{ "name": "limits", "match": { "kind": "LimitRange", "name": "{{ cluster.name }}" } }]),
        ))
        .await?;
    policies.until_condition(&fleet.namespace, "Ready", false, "MissingPermission").await?;
    let older = r#"[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/haltedBy"}]"#;
    fleet.sandbox.kubectl(&["patch", "crd", &api::PRESET.crd_name(), "--type=json", "-p", older], "").await?;
    fleet.sandbox.terminate_controller().await?;
    pin("check", &fleet.unmoor("check").await?);

    for fix in
        fleet.unmoor("check --context sandbox").await?.stdout.lines().filter(|line| line.starts_with("    "))
    {
        mentions(fix, &["kubectl --context sandbox"]);
        fleet.paste(fix).await?;
    }
    fleet.sandbox.start_controller(&[]).await?;
    policies.until_condition(&fleet.namespace, "Ready", true, "Valid").await?;
    pin("check-in-order", &fleet.unmoor("check").await?);
    Ok(())
}
