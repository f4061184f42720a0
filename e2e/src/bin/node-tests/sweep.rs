//! The manual's Job for `unmoor sweep`, as a pre-delete hook of a real `helm uninstall`.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use unmoor_e2e::api::{self, items, mentions, text};
use unmoor_e2e::fleet::tenant::policy;
use unmoor_e2e::process::{built, output, repository};
use unmoor_e2e::sandbox::Sandbox;

use crate::helm::TODAY;

/// How the release, and its namespace, are named in each case.
const CASES: [&str; 3] = ["clean", "residue", "killed"];

pub async fn the_manuals_job_says_how_it_ended(sandbox: &Arc<Sandbox>) -> Result<()> {
    TODAY.push(sandbox).await?;
    let [clean, residue, killed] = CASES.map(|case| uninstall(sandbox, case));
    let (clean, residue, killed) = tokio::try_join!(clean, residue, killed)?;

    ensure!(clean.helm.is_ok() && !clean.has_data, "{clean:?}");
    ensure!(clean.message.starts_with("Clean: "), "{clean:?}");
    // Residue does not fail the hook, or Helm would retry a doomed uninstall for ever.
    ensure!(residue.helm.is_ok() && residue.has_data, "{residue:?}");
    ensure!(killed.helm.is_err() && killed.has_data, "{killed:?}");
    for ended in [residue, killed] {
        mentions(&ended.message, &["Residue: ", "Secret ", "/data"]);
    }
    Ok(())
}

#[derive(Debug)]
struct Ended {
    helm: Result<String>,
    /// The termination message, as a person reads it once Helm has returned.
    message: String,
    has_data: bool,
}

async fn uninstall(sandbox: &Sandbox, case: &str) -> Result<Ended> {
    let plane = &sandbox.management;
    let restricted =
        json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } });
    plane.objects(api::NAMESPACE, "").create(case, restricted).await?;
    let finalizers = if case == "clean" { json!([]) } else { json!(["example.org/backup"]) };
    plane
        .objects(api::SECRET, case)
        .create("data", json!({ "metadata": { "finalizers": finalizers } }))
        .await?;

    let chart = write_chart(sandbox, case).await?;
    plane.run("helm", &["install", case, &chart, "-n", case], "").await?;
    let helm = plane.run("helm", &["uninstall", case, "-n", case, "--timeout=80s"], "").await;
    let pods = plane.objects(api::POD, case).list("").await?;
    let state =
        pods.first().map(|pod| &pod["status"]["containerStatuses"][0]["state"]).unwrap_or(&Value::Null);
    let events = plane.objects(api::EVENT, case).list("").await?;
    let events: Vec<String> =
        events.iter().map(|it| format!("{}: {}", text(&it["reason"]), text(&it["message"]))).collect();
    let message = state["terminated"]["message"].as_str();
    let message =
        message.with_context(|| format!("{case}: no termination message, after {helm:?}: {events:#?}"))?;
    let verdict = message.split(':').next().unwrap_or_default();
    ensure!(
        events.iter().any(|event| event.split(':').next().is_some_and(|reason| reason.ends_with(verdict))),
        "no Event says {verdict}: {events:#?}"
    );
    Ok(Ended {
        helm,
        message: message.into(),
        has_data: plane.objects(api::SECRET, case).exists("data").await?,
    })
}

/// Follows the guide's steps, and returns the chart's folder.
async fn write_chart(sandbox: &Sandbox, case: &str) -> Result<String> {
    let chart = sandbox.directory().join(case);
    fs::create_dir_all(chart.join("files"))?;
    fs::create_dir(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: app\nversion: 1.0.0\n")?;
    let timeout = if case == "killed" { "3m" } else { "2s" };
    let step = json!({ "name": "data", "match": { "kind": "Secret", "name": "data" }, "timeout": timeout });
    let file = chart.join("files/teardown.yaml");
    fs::write(&file, serde_saphyr::to_string(&policy(json!([step])))?)?;

    let mut unmoor = built("unmoor")?;
    unmoor.env("KUBECONFIG", sandbox.management.kubeconfig("operator")?);
    unmoor.args(["sweep", "--cluster", case, "-n", case, "--print-rbac", "-f"]).arg(&file);
    let role: Value = serde_saphyr::from_str(&output(&mut unmoor, &[]).await?)?;
    let rules: String = items(&role["rules"]).iter().map(|rule| format!("  - {rule}\n")).collect();

    let guide = fs::read_to_string(repository().join("docs/guides/replace-a-hook.md"))?;
    let template = guide.split("```yaml\n").nth(1).and_then(|it| it.split("```").next());
    let mut template = template.context("the guide has no template")?.to_owned();
    let mut edits =
        vec![("post-delete", "pre-delete".to_owned()), ("\nrules:\n", format!("\nrules:\n{rules}"))];
    edits.extend(
        (case == "killed").then(|| ("activeDeadlineSeconds: 270", "activeDeadlineSeconds: 20".into())),
    );
    for (old, new) in edits {
        ensure!(template.contains(old), "the guide's template has no {old:?}");
        template = template.replace(old, &new);
    }
    fs::write(chart.join("templates/sweep.yaml"), template)?;
    Ok(chart.display().to_string())
}
