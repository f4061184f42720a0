//! A stateful model of everything around the controller. Tests assert its state, and never the order of requests.

pub mod expect;
mod fixtures;
mod flux;
mod helm;
pub mod messages;
mod policies;
mod requests;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};

use unmoor_controllers::prelude::*;
use unmoor_controllers::*;
pub use unmoor_engine::json::items;
use unmoor_ops::dry_run::server::{MemoryApiServer, Stored};
use unmoor_ops::named::Named;

pub use self::fixtures::{KUBECONFIG, origin};
pub use self::helm::{map_manifest, object, reference, widget, widget_crd};
pub use self::policies::{policy_file, step, stripping_after, suspending_all};
pub use self::requests::{Refusal, answer_from};

pub const NAMESPACE: &str = "fleet";
pub const CLUSTER: &str = "edge";
/// Another name for the same cluster. Any other name is another cluster.
pub const ALIAS: &str = "alias";

/// The management cluster, Flux and the workload clusters, with the faults that a test has set.
#[derive(Clone)]
pub struct World {
    pub(crate) server: MemoryApiServer,
    /// Live reads of these kinds fail.
    pub unreadable: BTreeSet<Kind>,
    /// What the caches show of these kinds, in place of what is there.
    pub stale: BTreeMap<Kind, Vec<Value>>,
    /// Writes to these kinds are refused.
    pub unwritable: BTreeSet<Kind>,
    /// Writes to these kinds take effect, and their replies are lost.
    pub unanswered: BTreeSet<Kind>,
    /// How long each batch of writes takes.
    pub write_time: SignedDuration,
    /// The verbs that an access review denies, and the APIs whose discovery fails.
    pub lacks: &'static [&'static str],
    pub flux_runs: bool,
    /// When the queue of teardowns let the teardown begin. `None` keeps it queued.
    pub admitted: Option<Timestamp>,
    /// The UID of `kube-system`, while the cluster answers.
    pub identity: Option<&'static str>,
    /// The Helm releases on the workload cluster. Each has one ConfigMap of its own name.
    pub installed: BTreeSet<String>,
    /// The ConfigMaps that have outlived their Helm releases.
    pub stuck: BTreeSet<String>,
    /// The other objects on the workload cluster.
    pub remote: BTreeMap<unmoor_api::ObjectRef, Value>,
    /// The values of each revision of each Helm release.
    pub records: BTreeMap<String, Vec<Value>>,
    /// Reads of these kinds on the workload cluster are refused.
    pub forbidden: BTreeSet<&'static str>,
    /// What a drain can find.
    pub drain_objects: Vec<(DrainKind, Value)>,
    pub settings: Settings,
    pub history: WatchHistory,
    /// How many requests the workload clusters have had.
    pub contacts: usize,
    /// How many of the controller's writes have succeeded.
    pub writes: usize,
    /// The Events, each with the name of its object.
    pub published: Vec<(String, Event)>,
    /// An invariant, which is checked before each write that succeeds.
    pub check: fn(&Self, &Write),
}

/// Tests read and set the server's fields as the world's own, as in `world.now`.
impl Deref for World {
    type Target = MemoryApiServer;

    fn deref(&self) -> &MemoryApiServer {
        &self.server
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut MemoryApiServer {
        &mut self.server
    }
}

/// A change to the world, as a row of a table of cases.
pub type Setup = fn(&mut World);

/// A name may begin with another namespace and a slash.
pub fn key(kind: Kind, name: &str) -> Key {
    match name.split_once('/') {
        Some((namespace, name)) => Key::new(namespace, name),
        None if matches!(kind, Kind::Policy | Kind::Report | Kind::Namespace | Kind::Crd) => {
            Key::global(name)
        }
        None => Key::new(NAMESPACE, name),
    }
}

pub fn named(kind: Kind, name: &str) -> Named {
    Named { kind, key: key(kind, name) }
}

pub fn merge(base: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if base.is_object() || !fields.is_empty() => {
            fields.into_iter().for_each(|(field, value)| merge(&mut base[field], value))
        }
        value => *base = value,
    }
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn finalizers(object: &Value) -> Vec<Value> {
    items(&object["metadata"]["finalizers"]).to_vec()
}

impl World {
    /// Null for an object that does not exist.
    pub fn at(&self, kind: Kind, name: &str) -> &Value {
        self.get(kind, name).unwrap_or(&Value::Null)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.server.stored(kind, &key(kind, name)).map(Stored::json)
    }

    pub fn each(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.server.list(kind).map(Stored::json)
    }

    pub fn all(&self, kind: Kind) -> Vec<Value> {
        self.each(kind).cloned().collect()
    }

    /// The API server keeps whole seconds.
    fn second(&self) -> Value {
        json!(Timestamp::from_second(self.now.as_second()).unwrap())
    }

    /// Creates an object, in place of any that has its name.
    pub fn create(&mut self, kind: Kind, name: &str, mut object: Value) {
        let Key { namespace, name } = key(kind, name);
        merge(&mut object, json!({ "metadata": { "name": name, "namespace": namespace } }));
        self.server.create(kind, object);
    }

    /// Merges a patch into an object, unless that is gone.
    pub fn edit(&mut self, kind: Kind, name: &str, patch: Value) {
        self.server.edit(kind, &key(kind, name), |object| merge(object, patch));
    }

    pub fn set(&mut self, kind: Kind, name: &str, spec: Value) {
        self.edit(kind, name, json!({ "spec": spec }));
    }

    pub fn annotate(&mut self, kind: Kind, name: &str, annotation: &str, value: &str) {
        self.edit(kind, name, json!({ "metadata": { "annotations": { annotation: value } } }));
    }

    pub fn hold(&mut self, kind: Kind, name: &str, finalizers: &[&str]) {
        self.edit(kind, name, json!({ "metadata": { "finalizers": finalizers } }));
    }

    pub fn delete(&mut self, kind: Kind, name: &str) {
        self.server.delete(kind, &key(kind, name));
    }

    /// Removes every object of a kind at once, as a restore from an old backup does. No watch shows it.
    pub fn vanish(&mut self, kind: Kind) {
        self.objects.retain(|(of, _), _| *of != kind);
    }

    /// Settles, advances the clock, and settles again.
    pub fn wait(&mut self, seconds: i64) {
        self.settle();
        self.now += SignedDuration::from_secs(seconds);
        self.settle();
    }

    /// Runs the controller and Flux until nothing changes.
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

    /// Reconciles every object once, and then runs Flux once.
    pub fn round(&mut self) {
        for (kind, key) in self.objects.keys().cloned().collect::<Vec<_>>() {
            self.reconcile(kind, &key);
        }
        self.run_flux();
    }

    /// An object's condition, or null.
    pub fn condition(&self, kind: Kind, name: &str, type_: &str) -> &Value {
        items(&self.at(kind, name)["status"]["conditions"])
            .iter()
            .find(|found| found["type"] == type_)
            .unwrap_or(&Value::Null)
    }

    /// The reason of an object's condition, or "" if it has none.
    pub fn reason(&self, kind: Kind, name: &str, type_: &str) -> &str {
        self.condition(kind, name, type_)["reason"].as_str().unwrap_or_default()
    }

    /// How many Events have had this reason.
    pub fn count_events(&self, reason: &str) -> usize {
        self.published.iter().filter(|(_, event)| event.reason == reason).count()
    }

    /// A Plugin's outcome, from a report or else from its last Event.
    pub fn outcome(&self, plugin: &str) -> String {
        let mut records = self.each(Kind::Report).flat_map(|report| items(&report["status"]["plugins"]));
        let recorded =
            records.find(|record| record["name"] == plugin).and_then(|record| record["outcome"].as_str());
        let announced =
            self.published.iter().rfind(|(name, _)| name == plugin).map(|(_, event)| &*event.reason);
        recorded.or(announced).unwrap_or_default().to_owned()
    }
}
