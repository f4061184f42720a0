//! What a drain deletes and in which order, its receipt, and a teardown that waits in the queue.

use std::ops::ControlFlow;

use serde_json::{Value, json};
use unmoor_api::Drain;
use unmoor_controllers::{DrainKind, Kind, SentWrites};
use unmoor_ops::drain::DrainRun;

use crate::model::{CLUSTER, World, is_terminating, items, object};

pub fn draining(drains: &[&str], plugins: &[(&str, Value)]) -> World {
    World::with(json!({ "deletionPolicy": "Destroy", "teardownTimeout": "160s", "drain": drains }), plugins)
}

/// Adds an object that its provider's finalizer holds.
pub fn add(world: &mut World, kind: DrainKind, name: &str, mut object: Value) {
    object["metadata"]["finalizers"] = json!(["cloud"]);
    world.load(kind, name, object);
}

pub fn add_load_balancer(world: &mut World, name: &str) {
    let status = json!({ "loadBalancer": { "ingress": [{ "hostname": format!("{name}.example.org") }] } });
    add(world, DrainKind::Service, name, json!({ "spec": { "type": "LoadBalancer" }, "status": status }));
}

fn add_volume(world: &mut World, name: &str, policy: &str) {
    add(world, DrainKind::Claim, name, json!({}));
    let spec = json!({ "claimRef": { "uid": format!("Claim {name}") }, "persistentVolumeReclaimPolicy": policy, "csi": { "volumeHandle": format!("vol-{name}") } });
    add(world, DrainKind::Volume, name, json!({ "spec": spec }));
}

fn add_snapshot(world: &mut World, name: &str, policy: &str) {
    add(world, DrainKind::Snapshot, name, json!({}));
    let spec =
        json!({ "volumeSnapshotRef": { "uid": format!("Snapshot {name}") }, "deletionPolicy": policy });
    add(
        world,
        DrainKind::SnapshotContent,
        name,
        json!({ "spec": spec, "status": { "snapshotHandle": format!("snap-{name}") } }),
    );
}

pub fn deleted(world: &World) -> Vec<&str> {
    let deleted = world.drain_objects.iter().filter(|(_, it)| is_terminating(it));
    deleted.map(|(_, it)| it["metadata"]["uid"].as_str().unwrap()).collect()
}

/// Acts as the cloud providers, which free everything that has been deleted.
pub fn free(world: &mut World) {
    let gone: Vec<Value> = deleted(world).into_iter().map(Value::from).collect();
    let references = |it: &Value| {
        [&it["metadata"], &it["spec"]["claimRef"], &it["spec"]["volumeSnapshotRef"]]
            .map(|it| it["uid"].clone())
    };
    world.drain_objects.retain(|(_, it)| !references(it).iter().any(|uid| gone.contains(uid)));
    world.wait(1);
}

pub fn report(world: &World) -> Value {
    world.each(Kind::Report).find(|it| it["spec"]["subject"]["name"] == CLUSTER).unwrap()["status"].clone()
}

fn ids<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    entries.into_iter().filter_map(|it| it["externalId"].as_str()).collect()
}

pub fn freed(report: &Value) -> Vec<&str> {
    ids(items(&report["drains"]).iter().flat_map(|it| items(&it["freed"])))
}

fn with_one_of_each() -> World {
    let mut world = draining(&["Nodes", "Volumes", "Snapshots", "LoadBalancers"], &[]);
    add_load_balancer(&mut world, "public");
    for (name, policy) in [("data", "Delete"), ("archive", "Retain")] {
        add_volume(&mut world, name, policy);
        add_snapshot(&mut world, name, policy);
    }
    add(&mut world, DrainKind::NodePool, "spot", json!({}));
    add(&mut world, DrainKind::NodeClaim, "spot-1", json!({ "status": { "providerID": "i-1" } }));
    world
}

#[test]
fn each_goes_while_what_it_needs_is_there_and_the_receipt_has_every_id() {
    let mut world = with_one_of_each();
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(1);
    for wave in
        [&["Service public", "Snapshot data"][..], &["Claim data"], &["NodePool spot", "NodeClaim spot-1"]]
    {
        assert_eq!(deleted(&world), wave);
        free(&mut world);
    }
    let report = report(&world);
    assert_eq!(report["verdict"], "Clean");
    assert_eq!(freed(&report), ["i-1", "vol-data", "snap-data", "public.example.org"]);
    assert_eq!(ids(items(&report["kept"])), ["vol-archive", "snap-archive"]);
}

#[test]
fn one_that_is_stuck_holds_the_later_ones_up_for_only_a_share_of_the_time() {
    let mut world = with_one_of_each();
    world.delete(Kind::Cluster, CLUSTER);
    for (seconds, count) in [(39, 2), (1, 3), (19, 3), (1, 5)] {
        world.wait(seconds);
        assert_eq!(deleted(&world).len(), count);
    }
    world.wait(20);
    assert_eq!(
        ids(items(&report(&world)["residue"])),
        ["i-1", "vol-data", "snap-data", "public.example.org"]
    );
}

#[test]
fn ingresses_and_gateways_count_if_they_have_an_address_or_a_service() {
    let mut world = draining(&["LoadBalancers"], &[]);
    let status = json!({ "loadBalancer": { "ingress": [{ "hostname": "web.example.org" }] } });
    add(&mut world, DrainKind::Ingress, "alb", json!({ "status": status }));
    add(&mut world, DrainKind::Ingress, "idle", json!({}));
    add(
        &mut world,
        DrainKind::Gateway,
        "edge",
        json!({ "status": { "addresses": [{ "value": "192.0.2.1" }] } }),
    );
    for name in ["idle", "new"] {
        add(&mut world, DrainKind::Gateway, name, json!({}));
    }
    add_load_balancer(&mut world, "web");
    let owner = json!({ "apiVersion": "v1", "kind": "Gateway", "name": "new", "uid": "Gateway new" });
    world.drain_objects[5].1["metadata"]["ownerReferences"] = json!([owner]);
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(1);
    assert_eq!(deleted(&world), ["Ingress alb", "Gateway edge", "Gateway new", "Service web"]);

    world.drain_objects.drain(..5);
    world.wait(80);
    let report = report(&world);
    assert_eq!(
        (freed(&report), ids(items(&report["residue"]))),
        (vec!["192.0.2.1"], vec!["web.example.org"])
    );
}

#[test]
fn what_would_make_a_target_again_is_stopped_first() {
    let mut world = draining(&["Volumes"], &[("db", json!({ "onClusterDestroy": "Uninstall" }))]);
    add_volume(&mut world, "data-db-10", "Delete");
    add_volume(&mut world, "data-archive-0", "Retain");
    for name in ["db", "archive"] {
        let spec = json!({ "replicas": 3, "volumeClaimTemplates": [{ "metadata": { "name": "data" } }] });
        world.load(DrainKind::StatefulSet, name, json!({ "spec": spec }));
    }
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(1);
    assert_eq!([4, 5].map(|at| world.drain_objects[at].1["spec"]["replicas"].clone()), [0, 3]);
    assert_eq!(world.at(Kind::HelmRelease, "db")["spec"]["suspend"], true);
    free(&mut world);
    world.wait(5);
    assert_eq!((&*world.outcome("db"), world.installed.len()), ("Uninstalled", 0));
}

#[test]
fn a_volume_that_is_set_to_retain_meanwhile_is_kept_and_not_freed() {
    let mut world = draining(&["Volumes"], &[]);
    add_volume(&mut world, "data", "Delete");
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(1);
    world.drain_objects[1].1["spec"]["persistentVolumeReclaimPolicy"] = json!("Retain");
    world.wait(1);
    let report = report(&world);
    assert_eq!((freed(&report), ids(items(&report["kept"]))), (vec![], vec!["vol-data"]));
    assert_eq!(report["drains"][0]["gone"], Value::Null);
}

#[test]
fn thousands_are_all_deleted_and_the_report_counts_them() {
    let mut world = draining(&["LoadBalancers"], &[]);
    (0..1200).for_each(|number| add_load_balancer(&mut world, &format!("s{number}")));
    world.now += jiff::SignedDuration::from_secs(1);
    world.delete(Kind::Cluster, CLUSTER);
    world.settle();
    assert_eq!(deleted(&world).len(), 1200);
    world.drain_objects.drain(..700);
    world.wait(75);
    world.wait(5);
    let report = report(&world);
    let (drain, residue) = (&report["drains"][0], items(&report["residue"]));
    assert_eq!(json!([drain["found"], drain["gone"], freed(&report).len()]), json!([1200, 700, 250]));
    assert_eq!((residue.len(), &residue[250]["count"]), (251, &json!(250)));
    assert!(report["message"].as_str().unwrap().ends_with(" and 495 more"), "{}", report["message"]);
}

#[test]
fn a_refusal_ends_a_drain_early_with_its_cause_and_spoils_nothing_else() {
    for (kind, words) in [
        ("Gateway", "cannot list gateways"),
        ("PersistentVolume", "cannot list persistentvolumes"),
        ("Nothing", "cannot delete Service"),
    ] {
        let mut world =
            draining(&["LoadBalancers", "Volumes"], &[("dns", json!({ "onClusterDestroy": "Uninstall" }))]);
        add_load_balancer(&mut world, "public");
        add_volume(&mut world, "archive", "Retain");
        world.forbidden.insert(kind);
        world.drain_objects[0].1["refuses"] = json!(kind == "Nothing");
        world.delete(Kind::Cluster, CLUSTER);
        world.wait(1);
        assert_eq!(deleted(&world), ["Service public"][..usize::from(kind != "Nothing")]);
        free(&mut world);
        world.wait(10);
        world.wait(5);
        assert_eq!(world.outcome("dns"), "Uninstalled");
        assert!(report(&world)["residue"].to_string().contains(words), "{}", report(&world));
    }
}

#[test]
fn the_report_of_a_cluster_that_died_names_what_it_had() {
    for is_origin_absent in [false, true] {
        let mut world = draining(&["LoadBalancers", "Volumes"], &[]);
        let origin = world.link("cluster-api");
        add_load_balancer(&mut world, "public");
        add_volume(&mut world, "data", "Delete");
        add_volume(&mut world, "archive", "Retain");
        world.wait(300);
        let writes = world.writes;
        world.wait(300);
        assert_eq!(world.writes, writes);
        world.identity = None;
        match is_origin_absent {
            true => world.vanish(origin),
            false => world.delete(origin, CLUSTER),
        }
        world.wait(160);
        let report = report(&world);
        assert_eq!(report["verdict"], "Unknown");
        assert_eq!(ids(items(&report["residue"])), ["public.example.org", "vol-data"]);
        assert_eq!(ids(items(&report["kept"])), ["vol-archive"]);
    }
}

#[test]
fn a_living_cluster_is_listed_every_five_minutes_and_only_if_it_has_a_drain() {
    for (drains, seconds, is_listed) in
        [(&["LoadBalancers"][..], 299, false), (&["LoadBalancers"], 300, true), (&[], 300, false)]
    {
        let mut world = draining(drains, &[]);
        world.history.listed = Some(world.now);
        add_load_balancer(&mut world, "public");
        world.wait(seconds);
        assert_eq!(world.at(Kind::Cluster, CLUSTER).to_string().contains("public.example.org"), is_listed);
    }
}

#[test]
fn a_step_on_the_workload_cluster_runs_first_behind_its_gate_and_only_with_a_drain() {
    let widgets = json!({ "apiGroup": "example.org", "kind": "Widget" });
    for (drains, gate, left, words) in [
        (&["LoadBalancers"][..], "Gadget", 0, "Clean"),
        (&["LoadBalancers"], "Typo", 2, "Typo.example.org is not served"),
        (&[], "Gadget", 2, "only a cluster that has a drain"),
    ] {
        let mut world = draining(drains, &[]);
        add_load_balancer(&mut world, "public");
        for name in ["a/db", "b/db"] {
            world.put(object("example.org/v1", "Widget", name, json!({})));
        }
        let gates = json!([{ "apiGroup": "example.org", "kind": gate }]);
        world.add_policy(
            json!([{ "name": "claims", "location": "Workload", "match": widgets, "requireAbsent": gates }]),
        );
        world.wait(1);
        world.delete(Kind::Cluster, CLUSTER);
        world.settle();
        assert_eq!(deleted(&world).is_empty(), left > 0);
        world.wait(6);
        free(&mut world);
        assert_eq!(world.remote.values().filter(|it| it["kind"] == "Widget").count(), left);
        let report = report(&world);
        assert!(report["finished"].is_string() && report.to_string().contains(words), "{report}");
        assert!(items(&report["residue"]).iter().all(|item| item["location"] == "Workload"));
    }
}

#[test]
fn a_queued_teardown_suspends_its_helm_releases_and_loses_no_time() {
    let plugins = [("dns", json!({ "onClusterDestroy": "Uninstall" })), ("cni", json!({}))];
    let mut world = draining(&["LoadBalancers"], &plugins);
    add_load_balancer(&mut world, "public");
    let contacts = world.contacts;
    world.admitted = None;
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(3600);
    assert_eq!((world.reason(Kind::Cluster, CLUSTER, "Ready"), world.contacts), ("Queued", contacts));
    assert_eq!(world.at(Kind::HelmRelease, "cni")["spec"]["suspend"], true);

    // The first write of `status.teardown.since` fails.
    (world.admitted, world.unwritable) = (Some(world.now), [Kind::Cluster].into());
    world.settle();
    world.unwritable.clear();
    world.settle();
    world.admitted = None;
    world.wait(70);
    free(&mut world);
    world.wait(5);
    assert_eq!((&*world.outcome("dns"), &report(&world)["verdict"]), ("Uninstalled", &json!("Clean")));
}

#[test]
fn the_cause_stays_when_the_origin_follows_and_a_reason_when_its_gate_opens() {
    let mut world = draining(&[], &[]);
    let origin = world.link("cluster-api");
    world.create(Kind::Other, "data", json!({}));
    world.create(Kind::Other, "plane", json!({ "kind": "Gadget" }));
    let gates = json!([{ "kind": "Gadget", "name": "plane" }]);
    world.add_policy(
        json!([{ "name": "data", "match": { "kind": "Widget", "name": "data" }, "requireAbsent": gates }]),
    );
    world.wait(1);
    world.delete(Kind::Cluster, CLUSTER);
    world.settle();
    world.delete(origin, CLUSTER);
    world.wait(60);
    assert_eq!(report(&world)["cause"], "Deleted");
    assert!(report(&world)["residue"].to_string().contains("still exists"));
    world.delete(Kind::Other, "plane");
    world.settle();
    assert!(!report(&world).to_string().contains("still exists"));
}

#[test]
fn an_address_that_is_cleared_frees_nothing_and_what_is_made_again_later_is_seen() {
    let mut world = draining(&["LoadBalancers", "Volumes"], &[]);
    let status = json!({ "loadBalancer": { "ingress": [{ "hostname": "web.example.org" }] } });
    add(&mut world, DrainKind::Ingress, "web", json!({ "status": status }));
    add_volume(&mut world, "data", "Delete");
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(1);
    world.drain_objects[0].1["status"].take();
    world.wait(1);
    assert_eq!(ids(items(&report(&world)["drains"][0]["targets"])), ["web.example.org"]);
    world.drain_objects.remove(0);
    world.wait(1);
    add_load_balancer(&mut world, "again");
    free(&mut world);
    let report = report(&world);
    assert_eq!(freed(&report), ["web.example.org", "vol-data"]);
    assert_eq!(ids(items(&report["residue"])), ["again.example.org"]);
}

#[test]
fn a_drain_waits_for_policies_that_cannot_be_read_and_a_failed_list_forgets_nothing() {
    let mut world = draining(&["LoadBalancers"], &[]);
    add(
        &mut world,
        DrainKind::Gateway,
        "door",
        json!({ "status": { "addresses": [{ "value": "192.0.2.1" }] } }),
    );
    world.settle();
    world.forbidden.insert("Gateway");
    world.wait(300);
    assert!(world.at(Kind::Cluster, CLUSTER).to_string().contains("192.0.2.1"));
    world.forbidden.clear();
    world.unreadable = [Kind::Policy].into();
    world.delete(Kind::Cluster, CLUSTER);
    for (seconds, count) in [(19, 0), (1, 1)] {
        world.wait(seconds);
        assert_eq!(deleted(&world).len(), count);
    }
}

#[test]
fn the_command_deletes_only_what_its_plan_showed() {
    let mut world = draining(&[], &[]);
    add_volume(&mut world, "data", "Delete");
    add_volume(&mut world, "archive", "Retain");
    let (now, mut run) = (world.now, DrainRun::new(&[Drain::Volumes, Drain::Nodes], world.now));
    let lists = |world: &World, run: &DrainRun| {
        run.kinds().into_iter().map(|kind| (kind, world.list_for_drain(kind))).collect()
    };
    let (actions, _) = run.plan(&lists(&world, &run));
    let shown: Vec<String> = actions.iter().map(|it| format!("{} {}", it.action, it.object.name)).collect();
    assert_eq!(shown, ["Delete data", "Keep archive"]);

    world.drain_objects[3].1["spec"]["persistentVolumeReclaimPolicy"] = json!("Delete");
    add(&mut world, DrainKind::NodePool, "new", json!({}));
    let (listed, mut sent) = (lists(&world, &run), SentWrites::default());
    while let ControlFlow::Continue(writes) = run.advance(&listed, &sent, [now; 3]) {
        writes.iter().for_each(|write| sent.insert(write, world.write_remote(write)));
    }
    assert_eq!(run.advance(&listed, &sent, [now; 3]).break_value(), Some(false));
    assert_eq!(deleted(&world), ["Claim data"]);
}

#[test]
fn what_is_still_being_deleted_when_time_runs_out_is_first_to_be_waited_for() {
    let at_provider = "Delete the volume vol-data at its provider";
    let wait = format!(
        "The cluster's controller is still working on it, so wait or allow more time if the cluster still runs. \
         If not: {at_provider}"
    );
    for (is_refused, dies, remedy) in
        [(false, false, &*wait), (true, false, at_provider), (false, true, at_provider)]
    {
        let mut world = draining(&["Volumes"], &[]);
        add_volume(&mut world, "data", "Delete");
        world.drain_objects[0].1["refuses"] = json!(is_refused);
        world.delete(Kind::Cluster, CLUSTER);
        world.wait(1);
        world.identity.take_if(|_| dies);
        world.wait(40);
        world.wait(120);
        assert_eq!(report(&world)["residue"][0]["remedy"], remedy, "{}", report(&world));
    }
}
