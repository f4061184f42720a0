//! A stateful fake that `decide` is driven against. It checks no order of requests.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use unmoor_api::flux::FINALIZER as FLUX;

use crate::*;

pub const NAMESPACE: &str = "fleet";
pub const CLUSTER: &str = "edge";
pub const KUBECONFIG: &str = "
current-context: edge
contexts: [{name: edge, context: {cluster: edge, user: admin}}]
clusters: [{name: edge, cluster: {server: 'https://edge.example.org:6443'}}]
users: [{name: admin, user: {token: hunter2}}]
";

pub struct World {
    pub objects: BTreeMap<(Kind, Key), Value>,
    pub now: Timestamp,
    /// Live reads of these kinds fail.
    pub unreadable: BTreeSet<Kind>,
    /// What the caches show of these kinds, in place of what is there.
    pub stale: BTreeMap<Kind, Vec<Value>>,
    /// Writes to these kinds are refused.
    pub unwritable: BTreeSet<Kind>,
    pub flux_runs: bool,
    /// The UID of `kube-system`, while the cluster answers.
    pub identity: Option<&'static str>,
    /// The releases on the workload cluster. Each has one ConfigMap of its own name.
    pub installed: BTreeSet<String>,
    pub settings: Settings,
    pub memory: Memory,
    pub contacts: usize,
    pub writes: usize,
    pub notices: Vec<(String, String)>,
    /// Called before each write that goes through.
    pub check: fn(&Self, &Write),
    revision: u64,
}

pub fn key(kind: Kind, name: &str) -> Key {
    if matches!(kind, Kind::Policy | Kind::Report | Kind::Namespace | Kind::Crd) {
        Key::global(name)
    } else {
        Key::new(NAMESPACE, name)
    }
}

pub fn merge(base: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if base.is_object() || !fields.is_empty() => {
            fields.into_iter().for_each(|(field, value)| merge(&mut base[field], value))
        }
        value => *base = value,
    }
}

fn installed_as(cluster: &str, release: &str) -> String {
    if cluster == CLUSTER { release.to_owned() } else { format!("{cluster}/{release}") }
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn finalizers(object: &Value) -> Vec<Value> {
    object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default()
}

impl World {
    /// A settled cluster with these Plugins installed.
    pub fn with(cluster: Value, plugins: &[(&str, Value)]) -> Self {
        let mut world = Self {
            objects: BTreeMap::new(),
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            unreadable: BTreeSet::new(),
            stale: BTreeMap::new(),
            unwritable: BTreeSet::new(),
            flux_runs: true,
            identity: Some("first"),
            installed: BTreeSet::new(),
            settings: Settings {
                report_ttl: SignedDuration::from_hours(720),
                namespace: "unmoor".into(),
                ..Settings::default()
            },
            memory: Memory::default(),
            contacts: 0,
            writes: 0,
            notices: Vec::new(),
            check: |_, _| {},
            revision: 0,
        };
        world.create(Kind::Namespace, NAMESPACE, json!({}));
        for crd in Kind::OURS.iter().filter_map(|kind| kind.crd()) {
            world.create(Kind::Crd, &crd.name, json!({}));
        }
        let data = base64::engine::general_purpose::STANDARD.encode(KUBECONFIG);
        world.create(Kind::Secret, "kubeconfig", json!({ "data": { "value": data } }));
        let mut spec = json!({ "kubeConfig": { "secretRef": { "name": "kubeconfig" } } });
        merge(&mut spec, cluster);
        world.create(Kind::Cluster, CLUSTER, json!({ "spec": spec }));
        for (name, extra) in plugins {
            world.add_plugin(name, extra.clone());
        }
        world.settle();
        world
    }

    pub fn add_plugin(&mut self, name: &str, extra: Value) {
        let chart =
            json!({ "repository": "https://charts.example.org", "name": "addon", "version": "1.0.0" });
        let mut spec = json!({ "clusterName": CLUSTER, "targetNamespace": "addons", "chart": chart });
        merge(&mut spec, extra);
        self.create(Kind::Plugin, name, json!({ "spec": spec }));
    }

    /// Another cluster, behind the same kubeconfig.
    pub fn add_cluster(&mut self, name: &str, labels: Value) {
        let spec = json!({ "kubeConfig": { "secretRef": { "name": "kubeconfig" } } });
        self.create(Kind::Cluster, name, json!({ "metadata": { "labels": labels }, "spec": spec }));
    }

    /// The preset `dns`, for the clusters labelled `env: prod`.
    pub fn add_preset(&mut self, extra: Value) {
        let chart =
            json!({ "repository": "https://charts.example.org", "name": "addon", "version": "1.0.0" });
        let template = json!({ "spec": { "targetNamespace": "addons", "chart": chart } });
        let mut spec =
            json!({ "clusterSelector": { "matchLabels": { "env": "prod" } }, "template": template });
        merge(&mut spec, extra);
        self.create(Kind::Preset, "dns", json!({ "spec": spec }));
    }

    /// Clusters `c0` and up, with the preset's Plugin on each.
    pub fn fleet(size: usize, preset: Value) -> Self {
        let mut world = Self::with(json!({}), &[]);
        (0..size).for_each(|number| world.add_cluster(&format!("c{number}"), json!({ "env": "prod" })));
        world.add_preset(preset);
        world.settle();
        world
    }

    pub fn label(&mut self, cluster: &str, env: &str) {
        self.edit(Kind::Cluster, cluster, json!({ "metadata": { "labels": { "env": env } } }));
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&(kind, key(kind, name)))
    }

    pub fn all(&self, wanted: Kind) -> Vec<Value> {
        self.objects
            .iter()
            .filter(|((kind, _), _)| *kind == wanted)
            .map(|(_, object)| object.clone())
            .collect()
    }

    pub fn create(&mut self, kind: Kind, name: &str, mut object: Value) {
        let metadata = json!({
            "name": name,
            "namespace": key(kind, name).namespace,
            "uid": format!("uid-{}", self.revision),
            "generation": 1,
            "creationTimestamp": self.now,
        });
        merge(&mut object, json!({ "metadata": metadata }));
        self.store(kind, name, object);
    }

    fn store(&mut self, kind: Kind, name: &str, mut object: Value) {
        self.revision += 1;
        let old = self.objects.remove(&(kind, key(kind, name)));
        if old.is_some_and(|old| {
            old["spec"] != object["spec"] || is_terminating(&old) != is_terminating(&object)
        }) {
            object["metadata"]["generation"] = json!(object["metadata"]["generation"].as_i64().unwrap() + 1);
        }
        object["metadata"]["resourceVersion"] = json!(self.revision.to_string());
        let is_held = !finalizers(&object).is_empty() || matches!(kind, Kind::Namespace | Kind::Crd);
        if is_held || !is_terminating(&object) {
            self.objects.insert((kind, key(kind, name)), object);
        }
    }

    /// Does nothing to an object that is gone.
    pub fn edit(&mut self, kind: Kind, name: &str, patch: Value) {
        let Some(mut object) = self.get(kind, name).cloned() else { return };
        merge(&mut object, patch);
        if Some(&object) != self.get(kind, name) {
            self.store(kind, name, object);
        }
    }

    pub fn delete(&mut self, kind: Kind, name: &str) {
        if !self.get(kind, name).is_some_and(is_terminating) {
            self.edit(kind, name, json!({ "metadata": { "deletionTimestamp": self.now } }));
        }
    }

    /// Lets time pass, and then everything that is due happen.
    pub fn wait(&mut self, seconds: i64) {
        self.settle();
        self.now += SignedDuration::from_secs(seconds);
        self.settle();
    }

    pub fn settle(&mut self) {
        for _ in 0..50 {
            let before = self.revision;
            self.round();
            if self.revision == before {
                return;
            }
        }
        panic!("it does not settle");
    }

    /// One pass over every object, and then one of Flux.
    pub fn round(&mut self) {
        for (kind, key) in self.objects.keys().cloned().collect::<Vec<_>>() {
            self.pass(kind, &key);
        }
        if self.flux_runs {
            self.all(Kind::Release).iter().for_each(|release| self.flux(release));
        }
    }

    fn flux(&mut self, release: &Value) {
        let (name, helm_name) =
            (release["metadata"]["name"].as_str().unwrap(), release["spec"]["releaseName"].as_str().unwrap());
        let helm_name = &installed_as(
            release["metadata"]["labels"]["unmoor.dev/cluster"].as_str().unwrap_or(CLUSTER),
            helm_name,
        );
        let has_secret =
            release["spec"]["kubeConfig"].is_null() || self.get(Kind::Secret, "kubeconfig").is_some();
        let acts = release["spec"]["suspend"] != true && has_secret;
        let mut held = finalizers(release);
        held.retain(|finalizer| finalizer != FLUX);
        if !is_terminating(release) {
            held.insert(0, json!(FLUX));
        }
        if acts && self.identity.is_none() {
            return;
        }
        let is_broken = release["spec"]["values"]["broken"] == true;
        if acts && is_terminating(release) {
            self.installed.remove(helm_name);
        } else if acts {
            self.installed.insert(helm_name.to_owned());
            let ready = json!({ "type": "Ready", "status": if is_broken { "False" } else { "True" }, "reason": "Done", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z" });
            let status = json!({
                "observedGeneration": release["metadata"]["generation"],
                "conditions": [ready],
                "history": [{ "version": 1, "chartVersion": "1.0.0" }],
                "inventory": { "entries": [{ "id": format!("addons_{}__ConfigMap", release["spec"]["releaseName"].as_str().unwrap()), "v": "v1" }] },
            });
            self.edit(Kind::Release, name, json!({ "status": status }));
        }
        self.edit(Kind::Release, name, json!({ "metadata": { "finalizers": held } }));
    }

    pub fn pass(&mut self, kind: Kind, key: &Key) -> Rest {
        let settings = self.settings.clone();
        let mut facts = Facts::default();
        facts.memory = self.memory.clone();
        for _ in 0..200 {
            match decide(kind, key, &facts, &settings, self.now) {
                Step::Rest(rest) => return rest,
                Step::Confirm => facts.start_over(Freshness::Live),
                Step::Observe(queries) => {
                    queries.into_iter().for_each(|query| self.observe(query, &mut facts))
                }
                Step::Contact(contact) => self.contact(contact, &mut facts),
                Step::Apply(writes) => writes.iter().for_each(|write| self.apply(write, &mut facts)),
            }
        }
        panic!("the pass over {key} does not end");
    }

    pub fn ask<T>(&mut self, question: impl Fn(&desk::Desk) -> desk::Reply<T>) -> Result<T, String> {
        let mut facts = Facts::default();
        facts.start_over(Freshness::Live);
        loop {
            match question(&desk::Desk::new(&facts, self.now)) {
                Ok(answer) => return Ok(answer),
                Err(Step::Observe(queries)) => {
                    queries.into_iter().for_each(|query| self.observe(query, &mut facts))
                }
                Err(Step::Apply(writes)) => writes.iter().for_each(|write| self.apply(write, &mut facts)),
                Err(Step::Rest(rest)) => return Err(rest.failure.unwrap()),
                Err(step) => panic!("a command may not take the step {step:?}"),
            }
        }
    }

    fn observe(&self, query: Query, facts: &mut Facts) {
        let check = |kind| match self.unreadable.contains(&kind) && facts.freshness() == Freshness::Live {
            true => Err("forbidden".to_owned()),
            false => Ok(()),
        };
        let seen = |kind, is_cached: bool| {
            let objects =
                self.stale.get(&kind).filter(|_| is_cached).cloned().unwrap_or_else(|| self.all(kind));
            objects.into_iter().map(move |json| Object::decode(kind, json))
        };
        let is_cached = facts.freshness() == Freshness::Cached;
        let all = |kind| check(kind).map(|()| seen(kind, is_cached).collect());
        let answer = match query {
            Query::Get(kind, key) => {
                let found = match is_cached && self.stale.contains_key(&kind) {
                    true => seen(kind, true).find(|object| object.key() == key),
                    false => {
                        self.objects.get(&(kind, key.clone())).map(|json| Object::decode(kind, json.clone()))
                    }
                };
                Answer::Get(
                    kind,
                    key,
                    check(kind).map_or_else(Read::Unknown, |()| found.map_or(Read::Absent, Read::Present)),
                )
            }
            Query::List(kind, scope) => Answer::List(kind, scope, all(kind)),
            Query::Recall(kind, scope) => Answer::Recall(
                kind,
                scope.clone(),
                Ok(seen(kind, true).filter(|object| scope.covers(object)).collect()),
            ),
            // The one kind that the model's policies can name.
            Query::Discover(kind) if kind.kind == "Widget" => Answer::Discover(
                kind,
                Read::Present(Resource { kind: "Widget".into(), ..Kind::Discovered.resource() }),
            ),
            Query::Discover(kind) => Answer::Discover(kind, Read::Absent),
            Query::Select(selection) => Answer::Select(selection, all(Kind::Discovered)),
            Query::Catalog => Answer::Catalog(Ok(Catalog::default())),
            Query::MayUse(resource, verb) => Answer::MayUse(resource, verb, Ok(true)),
            Query::InspectAs(account, object) => {
                Answer::InspectAs(account, object.clone(), self.sighting(CLUSTER, &object))
            }
        };
        facts.learn(answer);
    }

    fn sighting(&self, cluster: &str, object: &RemoteObject) -> Read<Sighting> {
        let (RemoteObject::HelmRecord(key) | RemoteObject::Object(_, key)) = object;
        if self.installed.contains(&installed_as(cluster, &key.name)) {
            Read::Present(Sighting::default())
        } else {
            Read::Absent
        }
    }

    fn contact(&mut self, contact: Contact, facts: &mut Facts) {
        assert_eq!(facts.freshness(), Freshness::Live);
        self.contacts += 1;
        match contact {
            Contact::Probe(permit) => {
                let probe =
                    self.identity.map(|uid| Probe { identity: uid.into(), version: None, ready_nodes: None });
                facts.probed(&permit, probe.ok_or(ProbeFailure::Unreachable("dead".into())));
            }
            Contact::Inspect(permit, objects) => objects
                .iter()
                .for_each(|o| facts.inspected(o.clone(), self.sighting(&permit.cluster().name, o))),
            Contact::List(..) | Contact::Delete(..) => panic!("the model has nothing to drain"),
        }
        facts.start_over(Freshness::Cached);
    }

    fn apply(&mut self, write: &Write, facts: &mut Facts) {
        let (kind, name) = (write.kind(), write.key().name.as_str());
        if self.unwritable.contains(&kind) {
            return facts.refused(write, "forbidden");
        }
        let mut object = self.get(kind, name).cloned().unwrap_or_default();
        if let Change::Set(guard, _) | Change::Status(guard, _) | Change::Delete(guard) = write.change()
            && [&object["metadata"]["uid"], &object["metadata"]["resourceVersion"]]
                != [&*guard.uid, &*guard.resource_version]
        {
            assert!(!self.stale.is_empty(), "{write} carries a guard that was never current");
            return facts.conflicted(write);
        }
        assert!(
            facts.freshness() == Freshness::Live || matches!(write.change(), Change::Status(..)),
            "{write} from a cache"
        );
        (self.check)(self, write);
        self.writes += 1;
        self.notices.extend(write.notice().map(|notice| (name.to_owned(), notice.reason.clone())));
        match write.change() {
            Change::Create(new) => self.create(kind, name, new.clone()),
            Change::Delete(_) => self.delete(kind, name),
            Change::Status(_, status) => {
                object["status"] = status.clone();
                self.store(kind, name, object);
            }
            Change::Set(_, values) => {
                for (pointer, value) in values {
                    *pointer.split('/').skip(1).fold(&mut object, |parent, field| &mut parent[field]) =
                        value.clone();
                }
                self.store(kind, name, object.clone());
                if self.get(kind, name).is_none() {
                    // The API server answers with the object that it was sent.
                    return facts.wrote(write, Some(Object::decode(kind, object)));
                }
            }
        }
        facts.wrote(write, self.get(kind, name).map(|json| Object::decode(kind, json.clone())));
    }

    /// The reason of an object's condition, or "" if it has none.
    pub fn reason(&self, kind: Kind, name: &str, type_: &str) -> &str {
        let conditions = self.get(kind, name).and_then(|object| object["status"]["conditions"].as_array());
        conditions
            .into_iter()
            .flatten()
            .find(|found| found["type"] == type_)
            .map_or("", |found| found["reason"].as_str().unwrap())
    }

    /// A Plugin's outcome, from a report or else from its last Event.
    pub fn outcome(&self, plugin: &str) -> String {
        let records = self
            .all(Kind::Report)
            .into_iter()
            .flat_map(|r| r["status"]["plugins"].as_array().cloned())
            .flatten();
        let recorded = records
            .filter(|record| record["name"] == plugin)
            .find_map(|r| r["outcome"].as_str().map(Into::into));
        recorded
            .or(self.notices.iter().rfind(|(name, _)| name == plugin).map(|(_, reason)| reason.clone()))
            .unwrap_or_default()
    }
}
