//! What Helm would do for a chart of one ConfigMap, as plain requests.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::api::{self, Objects, text};

/// By kubeconfig.
static CLIENTS: LazyLock<Mutex<HashMap<String, Client>>> = LazyLock::new(Mutex::default);

pub struct Imitation {
    name: String,
    hook_fails: bool,
    maps: Objects,
    secrets: Objects,
}

impl Imitation {
    /// The target namespace must exist.
    pub async fn new(spec: &Value, kubeconfig: &str) -> Result<Self> {
        let mut clients = CLIENTS.lock().await;
        if !clients.contains_key(kubeconfig) {
            let config = Config::from_custom_kubeconfig(
                Kubeconfig::from_yaml(kubeconfig)?,
                &KubeConfigOptions::default(),
            )
            .await?;
            clients.insert(kubeconfig.to_owned(), config.try_into()?);
        }
        let objects = |kind| Objects::new(&clients[kubeconfig], kind, text(&spec["targetNamespace"]));
        Ok(Self {
            name: text(&spec["releaseName"]).to_owned(),
            hook_fails: spec["values"]["failingHook"] == true && spec["uninstall"]["disableHooks"] != true,
            maps: objects(api::CONFIG_MAP),
            secrets: objects(api::SECRET),
        })
    }

    fn record(&self) -> String {
        format!("sh.helm.release.v1.{}.v1", self.name)
    }

    pub async fn is_deployed(&self) -> Result<bool> {
        self.secrets.exists(&self.record()).await
    }

    /// Returns the ConfigMap.
    pub async fn release(&self, values: &Value) -> Result<Value> {
        let labels = json!({ "owner": "helm", "name": self.name, "status": "deployed", "version": "1" });
        self.secrets.apply(&self.record(), json!({ "metadata": { "labels": labels } })).await?;
        self.maps.apply(&self.name, json!({ "data": { "values": values.to_string() } })).await
    }

    /// Whether there was a release to uninstall.
    pub async fn uninstall(&self) -> Result<bool> {
        if !self.is_deployed().await? {
            return Ok(false);
        }
        ensure!(!self.hook_fails, "the pre-delete hook failed");
        if self.maps.exists(&self.name).await? {
            self.maps.delete(&self.name).await?;
        }
        self.secrets.delete(&self.record()).await.map(|()| true)
    }
}
