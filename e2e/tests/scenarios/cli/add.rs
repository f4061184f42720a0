//! `add cluster`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use unmoor_e2e::api::{self, mentions, text};
use unmoor_e2e::fleet::Fleet;

use super::pin;

crate::harness::scenarios! {
    together: [add_inlines_files_and_creates_nothing_on_bad_input, add_trades_exec_for_a_token]
}

/// Saves the kubeconfig in a folder of its own, as `<namespace>/config`.
fn save(fleet: &Fleet, kubeconfig: &Value) -> Result<PathBuf> {
    let folder = fleet.sandbox.directory().join(&fleet.namespace);
    std::fs::create_dir_all(&folder)?;
    std::fs::write(
        folder.join("config"),
        format!("\u{feff}{}", serde_saphyr::to_string(kubeconfig)?.replace('\n', "\r\n")),
    )?;
    Ok(folder)
}

async fn add_inlines_files_and_creates_nothing_on_bad_input(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.workload("edge").await?;
    let mut kubeconfig = fleet.kubeconfig(&cluster, "fleet");
    let authority = kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"].take();
    kubeconfig["clusters"][0]["cluster"]["certificate-authority"] = json!("ca.crt");
    kubeconfig["users"] = json!([{ "name": "fleet", "user": { "tokenFile": "token" } }, { "name": "other", "user": { "token": "unrelated" } }]);
    kubeconfig["current-context"] = json!("elsewhere");
    let folder = save(fleet, &kubeconfig)?;
    let add = async |rest: &str| {
        fleet.unmoor(&format!("add cluster edge --from-kubeconfig {}/config {rest}", fleet.namespace)).await
    };

    mentions(&add("").await?.exits(2)?.stderr, &["--from-context one of: sandbox"]);
    mentions(&add("--from-context sandbox").await?.exits(2)?.stderr, &["cannot read", "ca.crt"]);
    std::fs::write(folder.join("ca.crt"), STANDARD.decode(text(&authority))?)?;
    std::fs::write(folder.join("token"), "expired\n")?;
    mentions(&add("--from-context sandbox").await?.exits(1)?.stderr, &["refuses the credentials"]);
    std::fs::write(folder.join("token"), fleet.sandbox.pki().token("fleet") + "\n")?;
    let exported = add("--from-context sandbox --export").await?.exits(0)?.stdout;
    fleet.sandbox.kubectl(&["apply", "--dry-run=server", "-f", "-"], &exported).await?;
    assert!(fleet.secrets.list("").await?.is_empty() && fleet.clusters.list("").await?.is_empty());

    pin("add", &add("--from-context sandbox --label env=prod --policy Offboard").await?);
    fleet.connected("edge").await?;
    let added = fleet.clusters.get("edge").await?;
    assert_eq!([&added["metadata"]["labels"]["env"], &added["spec"]["deletionPolicy"]], ["prod", "Offboard"]);
    let stored = STANDARD.decode(text(&fleet.secrets.get("edge-kubeconfig").await?["data"]["value"]))?;
    assert!(!String::from_utf8(stored)?.contains("unrelated"));
    mentions(&add("--from-context sandbox").await?.exits(1)?.stderr, &["exists already"]);
    Ok(())
}

async fn add_trades_exec_for_a_token(fleet: &Fleet) -> Result<()> {
    let cluster = fleet.workload("eks").await?;
    let version = "client.authentication.k8s.io/v1";
    let with_exec = |mut kubeconfig: Value, user: &str| {
        let credential = json!({ "apiVersion": version, "kind": "ExecCredential", "status": { "token": fleet.sandbox.pki().token(user) } });
        kubeconfig["users"][0]["user"] =
            json!({ "exec": { "apiVersion": version, "command": "./login", "interactiveMode": "Never" } });
        let login = save(fleet, &kubeconfig)?.join("login");
        std::fs::write(&login, format!("#!/bin/sh\necho '{credential}'\n"))?;
        anyhow::Ok(std::fs::set_permissions(login, PermissionsExt::from_mode(0o700))?)
    };
    with_exec(fleet.kubeconfig(&cluster, "fleet"), "fleet")?;
    let line = format!("add cluster eks --from-kubeconfig {}/config", fleet.namespace);
    mentions(&fleet.unmoor(&line).await?.exits(2)?.stderr, &["exec", "--service-account"]);
    pin("add-with-an-account", &fleet.unmoor(&format!("{line} --service-account")).await?);
    fleet.install("dns", "eks", json!({})).await?;
    let stored = String::from_utf8(
        STANDARD.decode(text(&fleet.secrets.get("eks-kubeconfig").await?["data"]["value"]))?,
    )?;
    assert!(!stored.contains("exec") && !stored.contains(&fleet.sandbox.pki().token("fleet")));
    assert!(cluster.plane.objects(api::SERVICE_ACCOUNT, "kube-system").exists("unmoor").await?);

    with_exec(fleet.sandbox.pki().kubeconfig(fleet.sandbox.management.port, "operator"), "operator")?;
    let own = fleet.unmoor(&format!("--kubeconfig {0}/config -n {0} status", fleet.namespace)).await?;
    mentions(&own.exits(0)?.stdout, &["eks"]);
    Ok(())
}
