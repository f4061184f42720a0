//! What a report says about a drain, while it runs and after it has ended.

use serde_json::{Value, json};
use unmoor_controllers::DrainKind::{Claim, NodeClaim, Pod, Service, Volume};
use unmoor_controllers::Kind::{Cluster, Namespace, Secret};
use unmoor_engine::json::text;

use crate::accidents::orphan;
use crate::model::expect::State::Reconciling;
use crate::model::expect::{ON_CHANGE, RETRY, assert_has, second, until};
use crate::model::messages::{DEAD, LOOK_BY_HAND, SUSPENDED, UNDER_WAY};
use crate::model::{CLUSTER, NAMESPACE, World, is_terminating, object, widget};

const ADDRESSES: &str = "lb.example.org, 192.0.2.1";
const DELETE_AT_PROVIDER: &str = "Delete the load balancer lb.example.org, 192.0.2.1 at its provider";

fn wait_first(remedy: &str) -> String {
    format!("The cluster's controller is still working on it...If not: {remedy}")
}

fn draining(what: &str) -> World {
    let cluster = json!({ "deletionPolicy": "Destroy", "teardownTimeout": "100s", "drain": [what] });
    World::with(cluster, &[("cloud", json!({}))])
}

fn with_load_balancer() -> World {
    let mut world = draining("LoadBalancers");
    let status =
        json!({ "loadBalancer": { "ingress": [{ "hostname": "lb.example.org" }, { "ip": "192.0.2.1" }] } });
    let service = json!({ "spec": { "type": "LoadBalancer" }, "metadata": { "finalizers": ["cloud"] }, "status": status });
    world.load(Service, "public", service);
    world.load(Service, "inside", json!({ "spec": { "type": "ClusterIP" } }));
    world
}

fn free(world: &mut World, uids: &[&str]) {
    world.drain_objects.retain(|(_, object)| !uids.contains(&text(&object["metadata"]["uid"])));
}

/// The objects that the drain has not deleted.
fn untouched(world: &World) -> Vec<&str> {
    let objects = world.drain_objects.iter().filter(|(_, object)| !is_terminating(object));
    objects.map(|(_, object)| text(&object["metadata"]["uid"])).collect()
}

fn drain(fields: Value) -> Value {
    json!({ "drains": [fields] })
}

#[test]
fn a_load_balancer_is_freed_before_the_plugins_go() {
    let mut w = with_load_balancer();
    assert_eq!(untouched(w.when_deleted(Cluster, CLUSTER)), ["Service inside"]);
    w.cluster().is(Reconciling, "TearingDown", UNDER_WAY).requeues(until(5).or(RETRY));
    w.helm_release("cloud")
        .is_suspended_for("Leaving")
        .has(json!({ "metadata": { "deletionTimestamp": null } }));
    w.report(CLUSTER).status(drain(json!({
        "drain": "LoadBalancers", "found": 1, "started": second(0), "finished": null,
        "targets": [{ "name": "public", "externalId": ADDRESSES, "heldBy": ["cloud"], "reason": "It is being drained", "remedy": wait_first(DELETE_AT_PROVIDER) }],
    })));
    w.when(|w| free(w, &["Service public"])).cluster().is_gone().events(&["Normal Clean"]);
    w.report(CLUSTER).is_clean().outcomes(&["cloud Skipped: ..."]).status(drain(json!({
        "finished": second(0), "gone": 1, "targets": [], "freed": [{ "kind": "Service", "name": "public", "externalId": ADDRESSES }],
    })));
}

#[test]
fn a_drain_that_runs_out_of_time_names_its_targets_and_what_appeared_later() {
    let mut w = with_load_balancer();
    w.when_deleted(Cluster, CLUSTER)
        .when(|w| w.load(Service, "late", json!({ "spec": { "type": "LoadBalancer" } })));
    assert_eq!(untouched(&w), ["Service inside", "Service late"]);
    w.report(CLUSTER).status(drain(json!({ "found": 1, "others": [{ "name": "late" }] })));
    w.later(44).cluster().requeues(until(47).or(RETRY));
    w.later(3).cluster().requeues(until(50).or(RETRY));

    let failing = format!("{UNDER_WAY}. Its drain is failing: {DEAD}");
    w.when(|w| w.identity = None).cluster().is(Reconciling, "TearingDown", &failing);
    w.report(CLUSTER)
        .verdict("Running", &failing)
        .status(drain(json!({ "failingSince": second(47), "message": DEAD })));

    w.later(3).report(CLUSTER).verdict("Residue", "Left behind: Service shop/public, Service shop/late");
    w.report(CLUSTER).status(drain(
        json!({ "finished": second(50), "failingSince": null, "message": DEAD, "others": [] }),
    ));
    let late = "It has not been deleted, so delete it if the cluster still runs. If not: It had no load balancer yet...";
    w.report(CLUSTER).requeues(ON_CHANGE).residue(&[
        [
            "Workload Service public is Present",
            &format!("It was still there when the drain ended: {DEAD}"),
            DELETE_AT_PROVIDER,
        ],
        ["Workload Service late is Present", "It was not among the targets when the drain began", late],
    ]);
}

#[test]
fn a_change_to_detach_ends_a_drain() {
    let mut w = with_load_balancer();
    w.when_deleted(Cluster, CLUSTER).when_set(Cluster, CLUSTER, json!({ "suspend": true }));
    w.report(CLUSTER).verdict("Blocked", SUSPENDED).status(drain(json!({ "finished": null })));
    w.when_set(Cluster, CLUSTER, json!({ "suspend": false, "deletionPolicy": "Detach" })).cluster().is_gone();
    w.report(CLUSTER).outcomes(&["cloud Retained: ..."]).status(drain(json!({ "finished": second(0) })));
    w.report(CLUSTER).residue(&[[
        "Workload Service public is Present",
        "It was still there when the drain ended",
        &wait_first(DELETE_AT_PROVIDER),
    ]]);
}

#[test]
fn a_drain_that_an_orphaning_cuts_short_is_not_also_reported_as_never_begun() {
    let mut w = with_load_balancer();
    let origin = w.link("cluster-api");
    w.when_deleted(origin, CLUSTER).when(|w| orphan(w, Cluster, CLUSTER));
    w.report(CLUSTER).status(drain(json!({ "found": 1 })));
    w.report(CLUSTER).residue(&[["Workload Service public is Present", "...", "..."]]);
}

/// A cluster with a load balancer, and a step that deletes its one Widget, which has this metadata.
fn with_workload_step(metadata: Value) -> World {
    let mut world = with_load_balancer();
    world.put(widget("shop/db", json!({ "metadata": metadata })));
    let widgets = json!({ "apiGroup": "example.org", "kind": "Widget" });
    world.add_policy(json!([{ "name": "db", "location": "Workload", "match": widgets, "timeout": "1h" }]));
    world
}

#[test]
fn a_step_on_the_workload_cluster_that_has_ended_is_not_blamed_for_a_slow_drain() {
    let mut w = with_workload_step(json!({ "labels": { "app": "db" } }));
    w.when_deleted(Cluster, CLUSTER).later(45).later(5);
    w.report(CLUSTER).residue(&[["Workload Service public is Present", "...", "..."]]);
}

#[test]
fn a_step_on_the_workload_cluster_polls_and_names_what_is_left_while_it_may_still_look() {
    let mut w = with_workload_step(json!({ "finalizers": ["example.org/operator"] }));
    free(&mut w, &["Service public"]);
    w.when_deleted(Cluster, CLUSTER).cluster().requeues(until(5).or(RETRY)).watches(&[]);
    w.later(47).later(3).cluster().is_gone();
    w.report(CLUSTER).residue(&[["Workload Widget db is Present", "It outlived its step's wait", "..."]]);
}

#[test]
fn one_failed_final_read_of_the_steps_on_the_workload_cluster_does_not_decide_the_verdict() {
    for (seconds, verdict) in [(1, "Clean"), (5, "Unknown")] {
        let mut w = draining("LoadBalancers");
        w.put(widget("shop/db", json!({})));
        w.put(object(
            "v1",
            "ConfigMap",
            "shop/slow",
            json!({ "metadata": { "finalizers": ["example.org/slow"] } }),
        ));
        w.add_policy(json!([
            { "name": "db", "location": "Workload", "match": { "apiGroup": "example.org", "kind": "Widget" } },
            { "name": "slow", "location": "Workload", "match": { "kind": "ConfigMap", "name": "slow" } },
        ]));
        w.when_deleted(Cluster, CLUSTER).when(|w| {
            w.remote.clear();
            w.forbidden.insert("Widget");
        });
        w.later(seconds).when(|w| w.forbidden.clear()).report(CLUSTER).verdict(verdict, "...");
    }
}

#[test]
fn a_teardown_neither_advises_nor_accepts_another_cluster() {
    let mut w = with_load_balancer();
    w.when(|w| w.identity = Some("second")).when_deleted(Cluster, CLUSTER);
    let message = "...leads to another cluster than the one first registered as edge; restore the kubeconfig";
    w.report(CLUSTER).status(drain(json!({ "message": message })));

    // The cluster's status still has the advice from before its deletion.
    w.when(|w| w.edit(Cluster, CLUSTER, json!({ "metadata": { "annotations": null } })));
    w.report(CLUSTER).status(drain(json!({ "message": "...a teardown accepts no new one" })));
    assert_eq!(untouched(&w), ["Service public", "Service inside"]);
}

#[test]
fn a_drain_without_a_kubeconfig_names_what_the_cluster_last_had() {
    let mut w = with_load_balancer();
    w.when(|w| {
        w.delete(Secret, "kubeconfig");
        w.delete(Namespace, NAMESPACE);
    });
    w.report(CLUSTER)
        .verdict("Unknown", "Could not be checked: Service shop/public, the objects of drain LoadBalancers");
    w.report(CLUSTER).status(drain(json!({ "finished": second(0), "found": null }))).residue(&[
        [
            "Workload Service public is Unknown",
            "The cluster had it when it last answered",
            DELETE_AT_PROVIDER,
        ],
        [
            "Workload Unlisted drain LoadBalancers is Unknown",
            "They could not be listed: the drain ended first",
            LOOK_BY_HAND,
        ],
    ]);
}

#[test]
fn a_deletion_that_is_refused_is_shown_at_once() {
    let (mut w, error) = (with_load_balancer(), "cannot delete Service shop/public: HTTP 403");
    w.drain_objects[0].1["refuses"] = json!(true);
    w.when_deleted(Cluster, CLUSTER);
    w.cluster().is(Reconciling, "TearingDown", &format!("...Its drain is failing: {error}"));
    w.cluster().requeues(until(5).or(RETRY));
    let remedy = format!("It has not been deleted...If not: {DELETE_AT_PROVIDER}");
    w.report(CLUSTER).status(drain(json!({ "failingSince": second(0), "message": error, "targets": [{ "heldBy": [], "remedy": remedy }] })));
}

#[test]
fn a_volume_drain_deletes_only_the_claims_that_free_a_volume_and_the_running_pods_that_mount_them() {
    let mut w = draining("Volumes");
    let held = json!({ "metadata": { "finalizers": ["kubernetes.io/pvc-protection"] } });
    for (name, policy) in [("data", "Delete"), ("archive", "Retain")] {
        w.load(Claim, name, held.clone());
        w.load(Volume, name, json!({ "spec": {
            "claimRef": { "uid": format!("Claim {name}") }, "persistentVolumeReclaimPolicy": policy, "csi": { "volumeHandle": format!("vol-{name}") },
        } }));
    }
    w.load(Claim, "scratch-disk", held);
    w.load(Volume, "spare", json!({ "spec": { "persistentVolumeReclaimPolicy": "Delete" } }));
    for (name, namespace, claim, node) in [
        ("db", "shop", "data", Some("a")),
        ("pending", "shop", "data", None),
        ("backup", "shop", "archive", Some("a")),
        ("elsewhere", "other", "data", Some("a")),
    ] {
        let spec =
            json!({ "nodeName": node, "volumes": [{ "persistentVolumeClaim": { "claimName": claim } }] });
        w.load(Pod, name, json!({ "metadata": { "namespace": namespace }, "spec": spec }));
    }
    w.load(
        Pod,
        "scratch",
        json!({ "spec": { "nodeName": "a", "volumes": [{ "name": "disk", "ephemeral": {} }] } }),
    );

    let left = [
        "Volume data",
        "Claim archive",
        "Volume archive",
        "Volume spare",
        "Pod pending",
        "Pod backup",
        "Pod elsewhere",
    ];
    assert_eq!(untouched(w.when_deleted(Cluster, CLUSTER)), left);
    let kept = json!([
        { "name": "archive", "externalId": "vol-archive", "role": "Retained", "reason": "Its policy is Retain..." },
        { "name": "spare", "externalId": null, "role": "Retained", "reason": "It was never bound..." },
    ]);
    let volume = json!({ "kind": "PersistentVolume", "name": "data", "remedy": wait_first("Delete the volume vol-data at its provider") });
    let claim = json!({ "kind": "PersistentVolumeClaim", "name": "scratch-disk", "remedy": wait_first("It had no volume yet...") });
    w.report(CLUSTER)
        .status(drain(json!({ "found": 2, "gone": null, "retained": kept, "targets": [volume, claim] })));
    w.when(|w| free(w, &["Claim data", "Claim scratch-disk"]));
    w.report(CLUSTER).status(drain(json!({ "found": 2, "gone": 1, "targets": [volume] })));
    w.when(|w| free(w, &["Volume data"])).report(CLUSTER).is_clean().status(json!({ "kept": kept }));
    w.report(CLUSTER).status(drain(
        json!({ "gone": 2, "retained": [], "freed": [{ "name": "data", "externalId": "vol-data" }] }),
    ));
}

#[test]
fn why_names_what_a_drain_waits_for_and_what_no_way_back_undoes() {
    let mut w = with_load_balancer();
    w.when_deleted(Cluster, CLUSTER);
    let why = w.ask(|cx| unmoor_ops::why::explain(cx, &crate::model::named(Cluster, CLUSTER))).unwrap();
    let [cause] = &why.finding.because[..] else { panic!("there is not exactly one cause") };
    assert_eq!([&*cause.kind, &*cause.name], ["Service", "public"]);
    assert!(cause.message.starts_with("It is being drained. It is held by "), "{}", cause.message);
    assert!(why.way_back.unwrap().leaves.ends_with("What the drain has deleted does not come back"));
}

#[test]
fn why_names_the_earliest_drain_first_and_advises_no_deletion_out_of_order() {
    let mut w = with_load_balancer();
    w.when_set(Cluster, CLUSTER, json!({ "drain": ["Nodes", "LoadBalancers"] }));
    for id in ["i-1", "i-2", "i-3"] {
        w.load(NodeClaim, id, json!({ "status": { "providerID": id } }));
    }
    w.when_deleted(Cluster, CLUSTER);
    let why = w.ask(|cx| unmoor_ops::why::explain(cx, &crate::model::named(Cluster, CLUSTER))).unwrap();
    assert_has(
        why.finding,
        json!({ "notFollowed": 1, "because": [
        { "name": "public", "message": "It is being drained. It is held by cloud." },
        { "name": "i-1", "message": "It is being drained." },
        { "name": "i-2", "message": "It is being drained." },
    ] }),
    );
}
