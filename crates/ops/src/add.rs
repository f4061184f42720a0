//! `add cluster`: from a person's kubeconfig to a Secret and a WorkloadCluster.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use unmoor_api::Mode;
use unmoor_controllers::prelude::*;
use unmoor_controllers::selector::{is_label_key, is_label_value};
use unmoor_controllers::workload::kubeconfig::{self, Invalid};
use unmoor_controllers::{Credentials, file, messages};
use unmoor_engine::Change;
use unmoor_engine::json::items;

use crate::edit::{create_secret, ensure_secret};
use crate::error::fail;

/// One context of a kubeconfig, with its certificates, key and token inlined.
pub struct Login {
    cluster: Value,
    user: Value,
}

/// The fields that name a file: whether the field is in `cluster` or `user`, its name, and its inline form.
const FILES: [(bool, &str, &str); 4] = [
    (true, "certificate-authority", "certificate-authority-data"),
    (false, "client-certificate", "client-certificate-data"),
    (false, "client-key", "client-key-data"),
    (false, "tokenFile", "token"),
];

impl Login {
    /// `read` returns the contents of a file that the kubeconfig names. No error quotes the kubeconfig.
    pub fn new(
        bytes: &[u8],
        context: Option<&str>,
        read: impl Fn(&str) -> Result<Vec<u8>, String>,
    ) -> Result<Self, String> {
        let config =
            kubeconfig::document(bytes).map_err(|invalid| match kubeconfig::malformed_at(bytes) {
                Some(line) => format!("line {line} is not valid YAML"),
                None => invalid.to_string(),
            })?;
        let contexts = config.get("contexts").map(items).unwrap_or_default();
        let names: Vec<&str> = contexts.iter().filter_map(|it| it["name"].as_str()).collect();
        let current = config.get("current-context").and_then(Value::as_str).filter(|name| !name.is_empty());
        let only = if let [only] = names[..] { Some(only) } else { None };
        let Some(name) = context.or(current).or(only).filter(|name| names.contains(name)) else {
            return Err(format!(
                "it has no such context; give --from-context one of: {}",
                text::some_of(names)
            ));
        };
        let entry = |what, name: Option<&Value>| {
            kubeconfig::entry(&config, what, name).map_err(|invalid| invalid.to_string())
        };
        let context = entry("context", Some(&json!(name)))?;
        let (mut cluster, mut user) =
            (entry("cluster", context.get("cluster"))?.clone(), entry("user", context.get("user"))?.clone());
        for (is_clusters, path, inline) in FILES {
            let fields = if is_clusters { &mut cluster } else { &mut user };
            let named = fields.remove(path);
            let Some(path) = named.as_ref().and_then(Value::as_str).filter(|path| !path.is_empty()) else {
                continue;
            };
            if fields.get(inline).is_none_or(|given| given.is_null() || given == "") {
                let contents = read(path)?;
                let text = if inline == "token" {
                    file::decode(&contents).unwrap_or_default().trim().to_owned()
                } else {
                    STANDARD.encode(contents)
                };
                fields.insert(inline.to_owned(), json!(text));
            }
        }
        [&mut cluster, &mut user].into_iter().for_each(|fields| _ = fields.remove("extensions"));
        Ok(Self { cluster: json!(cluster), user: json!(user) })
    }

    /// The same cluster, with this token as the only credential.
    pub fn with_token(&self, token: &str) -> Self {
        Self { cluster: self.cluster.clone(), user: json!({ "token": token }) }
    }

    /// A kubeconfig with just this context.
    pub fn kubeconfig(&self) -> String {
        let context = json!({ "name": "default", "context": { "cluster": "default", "user": "default" } });
        format!(
            "{:#}\n",
            json!({
                "apiVersion": "v1", "kind": "Config", "current-context": "default", "contexts": [context],
                "clusters": [{ "name": "default", "cluster": self.cluster }], "users": [{ "name": "default", "user": self.user }],
            })
        )
    }

    /// Parses the kubeconfig as the controller would.
    pub fn credentials(&self) -> Result<Credentials, String> {
        kubeconfig::parse(self.kubeconfig().as_bytes()).map_err(|invalid| match invalid {
            Invalid::Runs(field) => format!("it uses {field}, which the controller may not run; add --service-account to trade it for a token"),
            other => other.to_string(),
        })
    }
}

/// A cluster to be added.
pub struct NewCluster {
    key: Key,
    labels: BTreeMap<String, String>,
    policy: Mode,
}

impl NewCluster {
    /// Refuses a name or label that the API server would refuse, before anything is created.
    pub fn new(key: Key, labels: BTreeMap<String, String>, policy: Mode) -> Result<Self, String> {
        messages::check_cluster_name(&key.name)?;
        match labels.iter().find(|(key, value)| !is_label_key(key) || !is_label_value(value)) {
            Some((key, value)) => Err(format!("{key:?} with the value {value:?} cannot be a label")),
            None => Ok(Self { key, labels, policy }),
        }
    }

    fn secret_key(&self) -> Key {
        Key::new(&self.key.namespace, format!("{}-kubeconfig", self.key.name))
    }

    fn create_cluster(&self, identity: &str) -> Write {
        let spec = json!({ "kubeConfig": { "secretRef": { "name": self.secret_key().name } }, "deletionPolicy": self.policy });
        let metadata = json!({ "labels": self.labels, "annotations": { keys::IDENTITY: identity } });
        Write::create(Kind::Cluster, self.key.clone(), json!({ "metadata": metadata, "spec": spec }))
    }

    /// The Secret and the WorkloadCluster.
    pub fn objects(&self, login: &Login, identity: &str) -> Vec<Value> {
        let object = |write: Write| {
            if let Change::Create(object) = write.change() { Some(object.decode()) } else { None }
        };
        let secret = create_secret(self.secret_key(), "value", &login.kubeconfig());
        [secret, self.create_cluster(identity)].into_iter().filter_map(object).collect()
    }
}

/// Fails if a WorkloadCluster has this name.
pub fn ensure_name_is_free(cx: &Context, new: &NewCluster) -> Decision<()> {
    match cx.observed.object(Kind::Cluster, &new.key)? {
        Some(_) => fail(format!("cluster {} exists already; choose another name", new.key)),
        None => Ok(()),
    }
}

/// Creates the Secret and then the WorkloadCluster. A Secret that holds anything else is never replaced.
pub fn create(cx: &Context, new: &NewCluster, login: &Login, identity: &str) -> Decision<()> {
    let key = new.secret_key();
    if !ensure_secret(cx, &key, "value", &login.kubeconfig())? {
        return fail(format!(
            "Secret {key} exists and holds something else, which may be in use; choose another name, or delete it if nothing uses it"
        ));
    }
    match cx.observed.object(Kind::Cluster, &new.key)? {
        Some(_) => Ok(()),
        None => cx.apply(new.create_cluster(identity)),
    }
}
