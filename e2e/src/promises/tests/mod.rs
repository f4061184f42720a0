//! The checker objects to a made-up history that breaks one promise, and to no other.

mod cluster_diff;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::history::{History, Span};
use super::request::Request;
use super::{FINALIZER, Record};
use crate::api::{PLUGIN, merged};

const PLUGIN_RECONCILE: &str = "unmoor/0 (Plugin fleet/dns)";
const CLUSTER_RECONCILE: &str = "unmoor/0 (WorkloadCluster fleet/edge)";
const DELETED: &str = "2030-01-01T00:00:00Z";
const ONE_NAME: &str = "?fieldSelector=metadata.name%3D-";
const NOT_OLDER: &str = "?resourceVersionMatch=NotOlderThan&resourceVersion=99";
const STALE: &str = "?resourceVersionMatch=NotOlderThan&resourceVersion=1";

type Case = fn(&mut Script);

struct Script {
    record: Record,
    count: i64,
}

impl Script {
    /// A cluster with the Plugin `dns` installed.
    fn new() -> Self {
        let mut script = Self { record: Record::of("fleet"), count: 0 };
        script.record.workloads.push(History::default());
        let held = json!({ "metadata": { "finalizers": [FINALIZER] }, "apiVersion": "unmoor.dev/v1alpha1" });
        script.set(
            "workloadclusters",
            "edge",
            merged(held.clone(), json!({ "spec": { "deletionPolicy": "Detach", "teardownTimeout": "1m" } })),
        );
        script.set(
            "plugins",
            "dns",
            merged(held, json!({ "spec": { "clusterName": "edge" }, "status": { "releaseName": "dns" } })),
        );
        let made = script.request(
            "helm",
            "create",
            "configmaps",
            "dns",
            Value::Null,
            json!({ "metadata": { "name": "dns", "namespace": "fleet" } }),
        );
        script.record.workloads[0].add(made);
        let labels = json!({ "unmoor.dev/plugin": "dns", "unmoor.dev/cluster": "edge" });
        script.set(
            "helmreleases",
            "dns",
            json!({
                "metadata": {
                    "labels": labels,
                    "annotations": { "unmoor.dev/placement": "a" },
                    "finalizers": ["finalizers.fluxcd.io", "example.org/other"],
                },
                "spec": { "releaseName": "dns", "kubeConfig": {} },
                "status": { "inventory": { "entries": [{ "id": "fleet_dns__ConfigMap" }] } },
            }),
        );
        script
    }

    fn request(
        &mut self,
        agent: &str,
        verb: &str,
        resource: &str,
        name: &str,
        sent: Value,
        answer: Value,
    ) -> Request {
        let mut line = self.line(agent, verb, resource, name);
        (line["requestObject"], line["responseObject"]) = (sent, answer);
        Request::parse(&line.to_string()).unwrap()
    }

    /// The audit log's line for the next request.
    fn line(&mut self, agent: &str, verb: &str, resource: &str, name: &str) -> Value {
        self.count += 1;
        let received = DELETED.parse::<Timestamp>().unwrap() + SignedDuration::from_secs(self.count * 3);
        json!({
            "auditID": self.count.to_string(), "stage": "ResponseComplete", "verb": verb, "userAgent": agent,
            "objectRef": { "resource": resource, "namespace": "fleet", "name": name },
            "requestReceivedTimestamp": received, "stageTimestamp": received + SignedDuration::from_millis(1),
            "responseStatus": { "code": 200 },
        })
    }

    fn read(&mut self, agent: &str, verb: &str, resource: &str, name: &str) {
        let read = self.request(agent, verb, resource, name, Value::Null, Value::Null);
        self.record.management.add(read);
    }

    /// The controller removes the Plugin's finalizer after these lists of HelmReleases.
    fn remove_finalizer_after(&mut self, queries: &[&str]) {
        self.set("helmreleases", "dns", gone());
        self.read(PLUGIN_RECONCILE, "get", "plugins", "dns");
        for query in queries {
            let mut list =
                self.request(PLUGIN_RECONCILE, "list", "helmreleases", "", Value::Null, Value::Null);
            list.uri = (*query).to_owned();
            self.record.management.add(list);
        }
        self.write(PLUGIN_RECONCILE, "plugins", "dns", gone(), true);
    }

    fn write(&mut self, agent: &str, resource: &str, name: &str, patch: Value, is_guarded: bool) {
        let old = self
            .record
            .management
            .named([resource, "fleet", name])
            .next()
            .map_or(json!({}), |life| life.latest().clone());
        let mut sent =
            vec![json!({ "path": "/metadata/finalizers", "value": patch["metadata"]["finalizers"] })];
        let guard = |field| json!({ "path": format!("/metadata/{field}"), "value": old["metadata"][field] });
        sent.extend(["uid", "resourceVersion"].map(guard).into_iter().filter(|_| is_guarded));
        let metadata = json!({ "name": name, "namespace": "fleet", "uid": name, "resourceVersion": self.count.to_string() });
        let write = self.request(
            agent,
            "patch",
            resource,
            name,
            json!(sent),
            merged(merged(old, patch), json!({ "metadata": metadata })),
        );
        self.record.management.add(write);
    }

    /// A person's edit.
    fn set(&mut self, resource: &str, name: &str, patch: Value) {
        self.write("kubectl", resource, name, patch, false);
    }

    /// A write with preconditions, by the controller to the workload cluster or, as a Plugin's account, to its own.
    fn on_the_release(&mut self, verb: &str, path: &str, is_impersonated: bool) {
        let mut line = self.line(CLUSTER_RECONCILE, verb, "widgets", "mine");
        let set = |path: &str| json!({ "path": path, "value": "1" });
        line["requestObject"] = match verb {
            "delete" => json!({ "preconditions": { "uid": "1", "resourceVersion": "1" } }),
            _ => json!(["/metadata/uid", "/metadata/resourceVersion", path].map(set)),
        };
        let history = match is_impersonated {
            true => {
                line["impersonatedUser"] = json!({ "username": "system:serviceaccount:fleet:installer" });
                &mut self.record.management
            }
            false => &mut self.record.workloads[0],
        };
        history.add(Request::parse(&line.to_string()).unwrap());
    }

    fn in_a_reconcile(&mut self, resource: &str, patch: Value) {
        self.read(PLUGIN_RECONCILE, "get", "plugins", "dns");
        self.read(PLUGIN_RECONCILE, "list", "helmreleases", "");
        self.write(PLUGIN_RECONCILE, resource, "dns", patch, true);
    }
}

fn deleted() -> Value {
    json!({ "metadata": { "deletionTimestamp": DELETED } })
}

fn gone() -> Value {
    json!({ "metadata": { "deletionTimestamp": DELETED, "finalizers": [] } })
}

fn clock(since: &str) -> Value {
    json!({ "status": { "teardown": { "mode": "Detach", "since": since } } })
}

#[test]
fn each_breach_is_named_by_its_promise() {
    let stories: [(&str, Case); 23] = [
        ("", |it| {
            it.set("plugins", "dns", deleted());
            it.in_a_reconcile("helmreleases", deleted());
            it.set("helmreleases", "dns", gone());
            it.in_a_reconcile("plugins", gone());
        }),
        ("Held", |it| it.in_a_reconcile("plugins", gone())),
        ("Held", |it| {
            let mut earlier = it.request(
                "kubectl",
                "delete",
                "customresourcedefinitions",
                "helmreleases.a",
                json!({}),
                json!({}),
            );
            earlier.received -= SignedDuration::from_hours(1);
            it.record.management.add(earlier);
            it.in_a_reconcile("plugins", gone());
            it.set("helmreleases", "dns", gone());
        }),
        ("Hands off", |it| {
            it.write(CLUSTER_RECONCILE, "workloadclusters", "edge", deleted(), true);
            let probe =
                it.request(CLUSTER_RECONCILE, "get", "namespaces", "kube-system", Value::Null, Value::Null);
            it.record.workloads[0].add(probe);
        }),
        ("Bounded", |it| {
            it.set("workloadclusters", "edge", clock(DELETED));
            it.write(CLUSTER_RECONCILE, "workloadclusters", "edge", clock("2030-01-01T00:00:09Z"), true);
        }),
        ("Bounded", |it| {
            let ready =
                json!({ "status": { "conditions": [{ "type": "Ready", "reason": "RequestFailed" }] } });
            it.set("workloadclusters", "edge", merged(merged(deleted(), clock(DELETED)), ready));
            (0..50).for_each(|_| it.set("helmreleases", "dns", json!({})));
            it.read(CLUSTER_RECONCILE, "get", "workloadclusters", "edge");
            it.write(CLUSTER_RECONCILE, "workloadclusters", "edge", gone(), true);
        }),
        ("Three-way reads", |it| {
            it.in_a_reconcile("plugins", json!({}));
            it.set("plugins", "dns", deleted());
            it.set("helmreleases", "dns", gone());
            it.write(PLUGIN_RECONCILE, "plugins", "dns", gone(), true);
        }),
        ("Three-way reads", |it| it.remove_finalizer_after(&[])),
        ("Three-way reads", |it| it.remove_finalizer_after(&[NOT_OLDER])),
        ("Three-way reads", |it| it.remove_finalizer_after(&[&format!("{ONE_NAME}&resourceVersion=0")])),
        ("", |it| it.remove_finalizer_after(&[ONE_NAME])),
        ("Three-way reads", |it| it.remove_finalizer_after(&[ONE_NAME, STALE])),
        ("", |it| it.remove_finalizer_after(&[ONE_NAME, NOT_OLDER])),
        ("Honest", |it| {
            it.in_a_reconcile("plugins", json!({ "status": { "ending": { "outcome": "Uninstalled" } } }))
        }),
        ("No accidents", |it| it.in_a_reconcile("helmreleases", deleted())),
        ("No accidents", |it| {
            it.set("plugins", "dns", deleted());
            it.set("workloadclusters", "edge", deleted());
            it.in_a_reconcile("helmreleases", deleted());
        }),
        ("Surgical", |it| it.write(PLUGIN_RECONCILE, "plugins", "dns", json!({}), false)),
        ("Surgical", |it| {
            it.set("helmreleases", "dns", merged(deleted(), json!({ "spec": { "suspend": true } })));
            it.in_a_reconcile("helmreleases", gone());
        }),
        ("No collateral", |it| it.on_the_release("delete", "", false)),
        ("No collateral", |it| it.on_the_release("delete", "", true)),
        ("No collateral", |it| it.on_the_release("patch", "/metadata/finalizers", false)),
        ("", |it| it.on_the_release("patch", "/metadata/annotations/helm.sh~1resource-policy", false)),
        ("", |it| {
            it.set("plugins", "dns", deleted());
            it.on_the_release("delete", "", false);
            it.on_the_release("delete", "", true);
        }),
    ];
    for (promise, case) in stories {
        let mut script = Script::new();
        case(&mut script);
        let said = script.record.check().err().map(|error| error.to_string()).unwrap_or_default();
        let named: Vec<&str> =
            said.lines().skip(1).step_by(2).filter_map(|line| line.split(':').next()).collect();
        assert_eq!(named.join(", "), promise, "{said}");
    }
}

#[test]
fn only_a_later_change_shows_that_a_cut_off_write_did_not_end_its_object() {
    for (change, present) in [(json!({}), 0), (json!({ "metadata": { "resourceVersion": "999" } }), 1)] {
        let mut script = Script::new();
        let plugin = script.record.management.present(PLUGIN).next().unwrap().clone();
        let mut cut_off =
            script.request(PLUGIN_RECONCILE, "patch", "plugins", "dns", Value::Null, Value::Null);
        cut_off.stage = "RequestReceived".to_owned();
        let later = script.request("kubectl", "patch", "plugins", "dns", Value::Null, merged(plugin, change));
        let (now, history) = (later.received + SignedDuration::from_secs(1), &mut script.record.management);
        history.add(cut_off);
        history.add(later);

        history.learn_from_list(PLUGIN, &[], now);
        assert_eq!(history.present(PLUGIN).count(), present);
    }
}

#[test]
fn a_new_object_of_the_name_shows_that_a_cut_off_write_ended_the_old_one() {
    let mut script = Script::new();
    let old = script.record.management.present(PLUGIN).next().unwrap().clone();
    let mut cut_off = script.request(PLUGIN_RECONCILE, "patch", "plugins", "dns", Value::Null, Value::Null);
    cut_off.stage = "RequestReceived".to_owned();
    let new = merged(old.clone(), json!({ "metadata": { "uid": "new", "resourceVersion": "999" } }));
    let created = script.request("kubectl", "create", "plugins", "dns", Value::Null, new);
    let (now, history) = (created.received + SignedDuration::from_mins(1), &mut script.record.management);
    history.add(cut_off);
    history.add(created);

    let is_old = |object: &Value| object["metadata"]["uid"] == old["metadata"]["uid"];
    assert!(!history.maybe(["plugins", "fleet", "dns"], Span { from: now, to: now }, is_old));
}
