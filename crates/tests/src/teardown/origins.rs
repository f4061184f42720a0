//! A teardown whose origin is deleted, replaced or unlinked while it runs.

use jiff::SignedDuration;
use serde_json::{Value, json};
use unmoor_api::keys;
use unmoor_controllers::{Kind, Object, Provider};

use crate::model::{CLUSTER, World, origin};

/// A cluster with an origin. Another controller's finalizer holds the HelmRelease, so its teardown lasts.
fn linked() -> (World, Kind) {
    let mut world = World::with(json!({ "deletionPolicy": "Destroy" }), &[("dns", json!({}))]);
    world.hold(Kind::HelmRelease, "dns", &["example.org/backup"]);
    let kind = world.link("cluster-api");
    (world, kind)
}

fn link(world: &World) -> &Value {
    &world.at(Kind::Cluster, CLUSTER)["status"]["clusterRef"]
}

fn vanish(world: &mut World, kind: Kind) {
    world.vanish(kind);
}

fn history(world: &mut World, kind: Kind, uid: &Value) {
    let mut gone = world.at(kind, CLUSTER).clone();
    gone["metadata"]["uid"] = uid.clone();
    world.history.deleted_origin = Some(Object::decode(kind, gone));
}

#[test]
fn a_cause_stays_or_goes_with_what_follows_it() {
    type Happening = fn(&mut World, Kind);
    let moved: Happening = |w, kind| {
        w.annotate(kind, CLUSTER, keys::DELETE_FOR_MOVE, "");
        w.delete(kind, CLUSTER)
    };
    let lost: Happening = |w, kind| {
        vanish(w, kind);
        w.wait(270)
    };
    let lost_and_protected: Happening = |w, kind| {
        w.annotate(Kind::Cluster, CLUSTER, "unmoor.dev/protect", "true");
        vanish(w, kind);
        w.wait(270)
    };
    let deleted: Happening = |w, kind| w.delete(kind, CLUSTER);
    let crd_goes: Happening = |w, kind| w.delete(Kind::Crd, &kind.crd().unwrap().name);
    let made_anew: Happening = |w, kind| w.create(kind, CLUSTER, json!({}));
    let cut: Happening = |w, _| w.set(Kind::Cluster, CLUSTER, json!({ "clusterRef": null }));
    let rows: [(Happening, Happening, &str); 9] = [
        (moved, |w, kind| w.edit(kind, CLUSTER, json!({ "metadata": { "annotations": null } })), "Moved"),
        (moved, cut, "Moved"),
        (lost, cut, "ClusterRefAbsent"),
        (deleted, cut, ""),
        (deleted, crd_goes, "CrdRemoved"),
        (|w, _| w.delete(Kind::Cluster, CLUSTER), crd_goes, "CrdRemoved"),
        (lost, made_anew, "ClusterRefAbsent"),
        (lost_and_protected, made_anew, ""),
        (|w, kind| w.set(kind, CLUSTER, json!({ "paused": true })), deleted, ""),
    ];
    for (row, (first, then, cause)) in rows.into_iter().enumerate() {
        let (mut world, kind) = linked();
        for happening in [first, then] {
            world.settle();
            happening(&mut world, kind);
        }
        world.settle();
        assert!(world.get(Kind::Cluster, CLUSTER).is_some(), "{row}");
        assert_eq!(link(&world)["cause"].as_str().unwrap_or_default(), cause, "{row}");
    }
}

#[test]
fn the_report_follows_an_origin_whose_deletion_changes_the_mode() {
    let (mut world, kind) = linked();
    world.set(Kind::Cluster, CLUSTER, json!({ "deletionPolicy": "Detach" }));
    world
        .when_deleted(Kind::Cluster, CLUSTER)
        .report(CLUSTER)
        .status(json!({ "mode": "Detach", "cause": "Deleted" }));
    world
        .when_deleted(kind, CLUSTER)
        .report(CLUSTER)
        .status(json!({ "mode": "Destroy", "cause": "ClusterRefDestroyed" }));
}

#[test]
fn an_origin_that_was_seen_to_go_is_not_waited_for() {
    let (mut world, kind) = linked();
    world.settle();
    let uid = link(&world)["uid"].clone();
    history(&mut world, kind, &uid);
    world.settle();
    assert!(link(&world)["cause"].is_null(), "it is still there");
    world.create(kind, CLUSTER, json!({}));
    world.settle();
    assert_eq!(*link(&world), json!({ "uid": uid, "cause": "ClusterRefDestroyed" }));
}

#[test]
fn the_end_of_another_object_ends_nothing() {
    let (mut world, kind) = linked();
    world.settle();
    history(&mut world, kind, &json!("another"));
    world.settle();
    assert!(link(&world)["cause"].is_null());
}

#[test]
fn an_origin_that_is_younger_than_the_deletion_is_a_successor() {
    for (age, is_own) in [(-1, true), (0, true), (1, false)] {
        let (mut world, kind) = linked();
        world.now += SignedDuration::from_secs(5);
        world.delete(Kind::Cluster, CLUSTER);
        world.edit(
            kind,
            CLUSTER,
            json!({ "metadata": { "creationTimestamp": world.now + SignedDuration::from_secs(age) } }),
        );
        world.wait(1);
        assert_eq!(link(&world)["uid"].is_string(), is_own, "{age}");
    }
}

#[test]
fn a_cluster_that_is_leaving_inherits_nothing_more() {
    type Happening = fn(&mut World);
    let happenings: [Happening; 2] = [
        |w| w.annotate(Kind::Cluster, "found", keys::DELETE_FOR_MOVE, ""),
        |w| {
            w.hold(Kind::Cluster, "found", &["example.org/backup"]);
            w.delete(Kind::Cluster, "found")
        },
    ];
    for happening in happenings {
        let (kind, mut world) = (origin("sveltos"), World::empty());
        world.settings.discover = Provider::all().collect();
        world.create(Kind::Crd, &kind.crd().unwrap().name, json!({}));
        world.create(kind, "found", json!({ "metadata": { "labels": { "env": "prod" } } }));
        world.settle();
        happening(&mut world);
        world.edit(kind, "found", json!({ "metadata": { "labels": { "env": "test" } } }));
        world.settle();
        assert_eq!(world.at(Kind::Cluster, "found")["metadata"]["labels"]["env"], "prod");
    }
}
