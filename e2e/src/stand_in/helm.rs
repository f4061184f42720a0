//! The real `helm`, run against the cluster that a HelmRelease names.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Installer;
use super::imitation::Imitation;
use crate::api::{items, text};
use crate::sandbox::process::{output, tool};

/// The length of an inventory where nothing is installed, so that a HelmRelease has its usual size.
const IMAGINED_OBJECTS: usize = 10;

pub struct Helm<'a> {
    spec: &'a Value,
    impersonate: Option<String>,
    means: Means,
}

enum Means {
    /// Its home directory.
    Helm(TempDir),
    Imitation(Box<Imitation>),
    Nothing,
}

impl<'a> Helm<'a> {
    pub async fn new(
        spec: &'a Value,
        kubeconfig: &[u8],
        impersonate: Option<String>,
        installer: Installer,
    ) -> Result<Self> {
        let kubeconfig = sanitised(kubeconfig)?.to_string();
        let means = match installer {
            Installer::Helm => {
                let home = tempfile::tempdir()?;
                fs::write(home.path().join("kubeconfig"), kubeconfig)?;
                Means::Helm(home)
            }
            Installer::Imitation => Means::Imitation(Box::new(Imitation::new(spec, &kubeconfig).await?)),
            Installer::Nothing => Means::Nothing,
        };
        Ok(Self { spec, impersonate, means })
    }

    async fn run(&self, home: &TempDir, args: &[String]) -> Result<String> {
        let mut command = tool("helm")?;
        command.args(args).args([
            "--kubeconfig=kubeconfig",
            "--namespace",
            text(&self.spec["targetNamespace"]),
        ]);
        command.args(self.impersonate.iter().map(|user| format!("--kube-as-user={user}")));
        output(command.env("HOME", home.path()).current_dir(home), &[]).await
    }

    fn command(&self, verb: &str, action: &str, switches: &[(&str, &str)]) -> Vec<String> {
        let options = &self.spec[action];
        let timeout = options["timeout"].as_str().or(self.spec["timeout"].as_str()).unwrap_or("5m");
        let mut args =
            vec![verb.to_owned(), text(&self.spec["releaseName"]).to_owned(), format!("--timeout={timeout}")];
        args.extend((options["disableWait"] != true).then(|| "--wait".to_owned()));
        let switches = switches.iter().chain(&[("disableHooks", "--no-hooks")]);
        args.extend(switches.filter(|(field, _)| options[field] == true).map(|(_, flag)| (*flag).to_owned()));
        args
    }

    /// Whether Helm has a deployed release of this name.
    pub async fn is_deployed(&self) -> Result<bool> {
        let home = match &self.means {
            Means::Helm(home) => home,
            Means::Imitation(imitation) => return imitation.is_deployed().await,
            Means::Nothing => return Ok(true),
        };
        match self
            .run(home, &["status".into(), text(&self.spec["releaseName"]).into(), "--output=json".into()])
            .await
        {
            Ok(release) => Ok(serde_json::from_str::<Value>(&release)?["info"]["status"] == "deployed"),
            Err(error) if error.to_string().contains("release: not found") => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Installs, upgrades or adopts. Returns the revision, and the inventory's entries.
    pub async fn release(&self, chart: &[u8], values: &Value) -> Result<(Value, Vec<Value>)> {
        let home = match &self.means {
            Means::Helm(home) => home,
            Means::Imitation(imitation) => {
                return Ok((json!(1), vec![self.inventory_entry(&imitation.release(values).await?)]));
            }
            Means::Nothing => {
                let imagined = |number| {
                    let name = format!("{}-{number}", text(&self.spec["releaseName"]));
                    self.inventory_entry(
                        &json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name } }),
                    )
                };
                return Ok((json!(1), (0..IMAGINED_OBJECTS).map(imagined).collect()));
            }
        };
        anyhow::ensure!(
            self.spec["storageNamespace"] == self.spec["targetNamespace"],
            "the stand-in cannot keep Helm's record outside targetNamespace"
        );
        fs::write(home.path().join("chart.tgz"), chart)?;
        fs::write(home.path().join("values.json"), values.to_string())?;
        let mut args = self.command("upgrade", "install", &[("createNamespace", "--create-namespace")]);
        args.extend(
            [
                "chart.tgz",
                "--install",
                "--take-ownership",
                "--reset-values",
                "--values=values.json",
                "--output=json",
            ]
            .map(Into::into),
        );
        let release: Value = serde_json::from_str(&self.run(home, &args).await?)?;
        let objects: Vec<Value> = serde_saphyr::from_multiple(text(&release["manifest"]))?;
        Ok((release["version"].clone(), objects.iter().map(|object| self.inventory_entry(object)).collect()))
    }

    fn inventory_entry(&self, object: &Value) -> Value {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let namespace = match object["metadata"]["namespace"].as_str() {
            _ if kind.starts_with("Cluster") || matches!(kind, "CustomResourceDefinition" | "Namespace") => {
                ""
            }
            given => given.unwrap_or(text(&self.spec["targetNamespace"])),
        };
        let name = text(&object["metadata"]["name"]).replace(':', "__");
        json!({ "id": format!("{namespace}_{name}_{group}_{kind}"), "v": version })
    }

    /// Whether there was a release to uninstall.
    pub async fn uninstall(&self) -> Result<bool> {
        let home = match &self.means {
            Means::Helm(home) => home,
            Means::Imitation(imitation) => return imitation.uninstall().await,
            Means::Nothing => return Ok(true),
        };
        match self
            .run(home, &self.command("uninstall", "uninstall", &[("keepHistory", "--keep-history")]))
            .await
        {
            Ok(_) => Ok(true),
            Err(error)
                if ["release: not found", "is already deleted"]
                    .iter()
                    .any(|s| error.to_string().contains(s)) =>
            {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }
}

/// Flux silently drops whatever would run a program or read a file.
fn sanitised(kubeconfig: &[u8]) -> Result<Value> {
    let parsed = serde_saphyr::from_slice::<Value>(kubeconfig).ok().filter(Value::is_object);
    let mut config = parsed.context("the kubeconfig cannot be parsed")?;
    let kept = [
        "server",
        "tls-server-name",
        "certificate-authority-data",
        "token",
        "client-certificate-data",
        "client-key-data",
    ];
    for (list, body) in [("clusters", "cluster"), ("users", "user")] {
        let mut entries = items(&config[list]).to_vec();
        for fields in entries.iter_mut().filter_map(|entry| entry.get_mut(body)?.as_object_mut()) {
            fields.retain(|field, _| kept.contains(&field.as_str()));
        }
        config[list] = json!(entries);
    }
    Ok(config)
}
