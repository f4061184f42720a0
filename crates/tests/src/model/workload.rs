//! The workload cluster's answers to probes, inspections and drains.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use unmoor_api::ObjectRef;
use unmoor_controllers::*;
use unmoor_engine::json::text;
use unmoor_engine::{ApiResources, Change, ErrorKind, Freshness, RequestError, Resource};

use super::{ALIAS, CLUSTER, World, finalizers, items, object, reference};

impl World {
    /// The name that a Helm release has in `installed`.
    pub(super) fn place(&self, cluster: &str, is_remote: bool, release: &str) -> String {
        match self.identity {
            Some(other) if is_remote && other != "first" => format!("{other}/{release}"),
            _ if [CLUSTER, ALIAS].contains(&cluster) || !is_remote => release.to_owned(),
            _ => format!("{cluster}/{release}"),
        }
    }

    /// Helm's Secrets and the ConfigMap of the Helm release of this name.
    fn parts(&self, cluster: Option<&str>, name: &str) -> Vec<Value> {
        let place = self.place(cluster.unwrap_or_default(), cluster.is_some(), name);
        let map =
            |metadata| object("v1", "ConfigMap", &format!("addons/{name}"), json!({ "metadata": metadata }));
        if self.stuck.contains(&place) && !self.installed.contains(&place) {
            return vec![map(
                json!({ "uid": place, "finalizers": ["example.org/stuck"], "deletionTimestamp": "2030-01-01T00:00:00Z" }),
            )];
        }
        if !self.installed.contains(&place) {
            return Vec::new();
        }
        let revisions = self.records.get(&place).cloned().unwrap_or(vec![Value::Null]);
        let secret = |(index, values): (usize, &Value)| {
            let manifest = items(&values["manifest"]).iter().cloned().chain([map(json!({ "name": name }))]);
            let hook = |hook: &Value| json!({ "name": hook["metadata"]["name"], "manifest": hook.to_string(), "events": [hook["event"].as_str().unwrap_or("post-install")] });
            let record = json!({
                "namespace": values["namespace"].as_str().unwrap_or("addons"),
                "chart": { "metadata": { "name": values["chart"].as_str().unwrap_or("addon"), "version": "1.0.0" } }, "config": values,
                "manifest": manifest.map(|it| format!("---\n{it}\n")).collect::<String>(),
                "hooks": items(&values["hooks"]).iter().map(hook).collect::<Value>(),
            });
            let record = if values["garbled"] == true { values.to_string() } else { record.to_string() };
            let status = values["status"].as_str().unwrap_or("deployed");
            let labels = json!({ "owner": "helm", "name": name, "version": (index + 1).to_string(), "status": status });
            let body = json!({ "metadata": { "uid": format!("{place}.{index}"), "labels": labels }, "data": { "release": STANDARD.encode(STANDARD.encode(record)) } });
            object("v1", "Secret", &format!("addons/{name}.v{}", index + 1), body)
        };
        revisions.iter().enumerate().map(secret).chain([map(json!({ "uid": place }))]).collect()
    }

    /// `None` is the management cluster.
    pub fn inspect(&self, cluster: Option<&str>, query: &RemoteQuery) -> RemoteAnswer {
        let resource = |json: &Value| {
            let ObjectRef { api_group, kind, namespace, .. } = reference(json);
            Resource {
                namespaced: !namespace.is_empty(),
                ..Resource::namespaced(&api_group, "v1", &kind, &format!("{}s", kind.to_lowercase()))
            }
        };
        let live = |json: &Value| LiveObject::decode(&Arc::new(resource(json)), json).unwrap();
        let all = |release: &str| {
            let others = self.remote.values().filter(|_| cluster == Some(CLUSTER)).cloned();
            others.chain(self.parts(cluster, release))
        };
        let kind = match query {
            RemoteQuery::Get(object) => &*object.kind,
            RemoteQuery::List { resource, .. } => &resource.kind,
            RemoteQuery::Select { kind, .. } => &kind.kind,
            RemoteQuery::ApiResources | RemoteQuery::Revision(_) => "",
        };
        if self.unreadable.contains(&Kind::Other)
            || self.forbidden.contains(kind)
            || (cluster.is_some() && self.identity.is_none())
        {
            return RemoteAnswer::Failed(forbidden());
        }
        match query {
            RemoteQuery::Get(wanted) => {
                let names = [wanted.clone(), ObjectRef { namespace: String::new(), ..wanted.clone() }];
                let other =
                    names.iter().find_map(|it| self.remote.get(it)).filter(|_| cluster == Some(CLUSTER));
                let part =
                    || self.parts(cluster, &wanted.name).iter().find(|it| reference(it) == *wanted).map(live);
                RemoteAnswer::Object(other.map(live).or_else(part).map(Box::new))
            }
            RemoteQuery::List { namespace, labels, .. } => {
                let selected: Vec<(&str, &str)> =
                    labels.split(',').filter_map(|label| label.split_once('=')).collect();
                let is_meant = |it: &Value| {
                    it["kind"] == kind
                        && ["", text(&it["metadata"]["namespace"])].contains(&&**namespace)
                        && selected.iter().all(|(label, value)| it["metadata"]["labels"][label] == *value)
                };
                RemoteAnswer::Listing(
                    all(selected.iter().find(|(label, _)| *label == "name").map_or("", |(_, name)| name))
                        .filter(is_meant)
                        .map(|it| live(&it))
                        .collect(),
                )
            }
            RemoteQuery::Select { .. } => {
                let objects =
                    all("").filter(|it| it["kind"] == kind).map(|it| Object::decode(Kind::Other, it));
                let served =
                    Resource::namespaced("example.org", "v1", kind, &format!("{}s", kind.to_lowercase()));
                RemoteAnswer::Selected(Some((served, objects.collect())).filter(|_| kind != "Typo"))
            }
            RemoteQuery::ApiResources => {
                let kinds: std::collections::BTreeSet<Resource> =
                    all("").map(|it| resource(&it)).filter(|it| it.namespaced).collect();
                let failed =
                    self.lacks.iter().map(|api| ((*api).to_owned(), "HTTP 503".to_owned())).collect();
                RemoteAnswer::ApiResources(ApiResources { resources: kinds.into_iter().collect(), failed })
            }
            RemoteQuery::Revision(key) => {
                let secret = self
                    .parts(cluster, key.name.rsplit_once(".v").unwrap().0)
                    .into_iter()
                    .find(|it| it["metadata"]["name"] == key.name);
                secret.map_or(RemoteAnswer::Failed("HTTP 404".into()), |it| {
                    RemoteAnswer::Revision(Revision::decode(&it))
                })
            }
        }
    }

    pub fn probe(&self) -> Result<Probe, ProbeFailure> {
        match self.identity {
            None => Err(ProbeFailure::Unreachable("dead".into())),
            Some("locked") => Err(ProbeFailure::Unauthorized("HTTP 401".into())),
            Some(uid) => {
                Ok(Probe { identity: uid.into(), version: Some("v1.34.3".into()), ready_nodes: Some(3) })
            }
        }
    }

    /// Adds an object in the namespace `shop`, whose UID is its kind and name.
    pub fn load(&mut self, kind: DrainKind, name: &str, mut object: Value) {
        let namespace = if kind.resource().namespaced { "shop" } else { "" };
        let metadata = json!({
            "name": name, "namespace": namespace, "uid": format!("{kind:?} {name}"), "resourceVersion": "1",
            "creationTimestamp": self.second(),
        });
        let mut whole = json!({ "metadata": metadata });
        super::merge(&mut whole, object.take());
        self.drain_objects.push((kind, whole));
    }

    pub fn contact(&mut self, contact: &WorkloadRequest, observed: &mut Observed) {
        assert_eq!(observed.freshness(), Freshness::Live);
        self.contacts += 1;
        match contact {
            WorkloadRequest::Probe(permit) => {
                let name = &*permit.cluster().name;
                let own = |probe: Probe| match [CLUSTER, ALIAS].contains(&name) {
                    true => probe,
                    false => Probe { identity: format!("{}-{name}", probe.identity), ..probe },
                };
                observed.workload.probed(permit, self.probe().map(own))
            }
            WorkloadRequest::Inspect(permit, queries) => {
                for query in queries {
                    observed.workload.inspected(
                        permit.viewpoint(),
                        query.clone(),
                        self.inspect(Some(&permit.cluster().name), query),
                    );
                }
            }
            WorkloadRequest::List(_, kinds) => kinds
                .iter()
                .for_each(|&kind| observed.workload.listed_for_drain(kind, self.list_for_drain(kind))),
            WorkloadRequest::Write(_, writes) => writes
                .iter()
                .for_each(|write| observed.workload.wrote_remote(write, self.write_remote(write))),
        }
    }

    pub fn list_for_drain(&self, kind: DrainKind) -> Result<Vec<DrainObject>, RequestError> {
        let resource = Arc::new(kind.resource());
        self.probe().or(Err("no answer in time"))?;
        let listed = self
            .drain_objects
            .iter()
            .filter(|(of, _)| *of == kind)
            .filter_map(|(_, it)| kind.decode(&resource, it));
        if self.forbidden.contains(&*resource.kind) { Err(forbidden()) } else { Ok(listed.collect()) }
    }

    /// Makes a write on the workload cluster, and returns the error if it is refused.
    pub fn write_remote(&mut self, write: &Write) -> Option<RequestError> {
        let uid = &write.preconditions()?.uid;
        if let Some(object) = self.remote.values().find(|it| it["metadata"]["uid"] == **uid).cloned() {
            match write.change() {
                _ if object["refuses"] == true => return Some(forbidden()),
                Change::Set(_, values) if let Some(kept) = values.get("/metadata/finalizers") => {
                    let mut object = object;
                    object["metadata"]["finalizers"] = kept.decode();
                    self.remote.insert(reference(&object), object.clone());
                    self.remove(&reference(&object));
                }
                Change::Set(_, values) => {
                    let annotations = values.iter().map(|(at, value)| {
                        (at.rsplit('/').next().unwrap().replace("~1", "/"), value.decode())
                    });
                    let mut object = object;
                    super::merge(
                        &mut object,
                        json!({ "metadata": { "annotations": annotations.collect::<Value>() } }),
                    );
                    self.put(object);
                }
                _ => self.remove(&reference(&object)),
            }
            return None;
        }
        let at = self.drain_objects.iter().position(|(_, object)| object["metadata"]["uid"] == **uid)?;
        let (now, (_, object)) = (self.second(), &mut self.drain_objects[at]);
        match finalizers(object).is_empty() {
            _ if object["refuses"] == true => return Some(forbidden()),
            _ if matches!(write.change(), Change::Set(..)) => object["spec"]["replicas"] = json!(0),
            true => _ = self.drain_objects.remove(at),
            false => object["metadata"]["deletionTimestamp"] = now,
        }
        None
    }
}

fn forbidden() -> RequestError {
    RequestError::new(ErrorKind::Forbidden, "HTTP 403")
}
