//! The check for collateral before an uninstall.

use proptest::prelude::*;
use serde_json::{Value, json};
use unmoor_api::keys;
use unmoor_controllers::{Kind, Listing, LiveObject};
use unmoor_engine::Resource;
use unmoor_ops::approve;
use unmoor_ops::named::Named;

use crate::model::expect::assert_has;
use crate::model::{CLUSTER, World, is_terminating, items, key, object, reference, widget, widget_crd};

/// The Plugin `app` with these objects in its chart.
pub fn with_chart(manifest: Value, spec: Value) -> World {
    let mut world = World::empty();
    world.add_plugin("app", spec);
    world.set(Kind::Plugin, "app", json!({ "values": { "manifest": manifest } }));
    world.wait(2);
    world
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

pub fn map(name: &str, metadata: Value) -> Value {
    object("v1", "ConfigMap", name, json!({ "metadata": metadata }))
}

fn owned_by(world: &World, kind: &str, name: &str) -> Value {
    let owner = world.find(kind, name).unwrap();
    json!({ "ownerReferences": [{ "apiVersion": owner["apiVersion"], "kind": kind, "name": name, "uid": owner["metadata"]["uid"] }] })
}

pub fn keep() -> Value {
    json!({ "annotations": { "helm.sh/resource-policy": "keep" } })
}

/// What the Plugin is held over, as `cause kind count`.
pub fn held(world: &World, plugin: &str) -> Vec<String> {
    let collateral = items(&world.at(Kind::Plugin, plugin)["status"]["uninstall"]["collateral"]);
    assert_eq!(
        world.reason(Kind::Plugin, plugin, "UninstallFailed") == "WouldDestroyData",
        !collateral.is_empty()
    );
    let words = |it: &Value| {
        format!("{} {} {}", it["cause"], it["kind"], it["count"]).replace('"', "").replace(" null", "")
    };
    collateral.iter().map(words).collect()
}

pub fn approve(world: &mut World, kind: Kind, name: &str) {
    let named = Named { kind, key: key(kind, name) };
    let shown = world.ask(|cx| approve::held(cx, &named)).unwrap();
    world.ask(|cx| approve::grant(cx, &named, &shown)).unwrap();
}

pub fn removed(world: &mut World) {
    world.delete(Kind::Plugin, "app");
    world.wait(11);
}

#[test]
fn only_what_is_not_the_releases_is_collateral() {
    type Arrange = fn(&mut World);
    let cases: [(&str, Arrange, &[&str]); 13] = [
        ("nothing", |_| {}, &[]),
        ("a custom resource", |it| it.put(widget("shop/a", json!({}))), &["Crd Widget 1"]),
        ("one in the namespace, named once", |it| it.put(widget("own/a", json!({}))), &["Crd Widget 1"]),
        ("an object in the namespace", |it| it.put(map("own/theirs", json!({}))), &["Namespace ConfigMap 1"]),
        ("one elsewhere", |it| it.put(map("shop/theirs", json!({}))), &[]),
        (
            "a copy of the release's annotations",
            |it| {
                let annotations =
                    it.find("ConfigMap", "settings").unwrap()["metadata"]["annotations"].clone();
                it.put(map("own/copy", json!({ "annotations": annotations })));
            },
            &["Namespace ConfigMap 1"],
        ),
        (
            "what every namespace has",
            |it| {
                it.put(map("own/kube-root-ca.crt", json!({})));
                it.put(object("v1", "ServiceAccount", "own/default", json!({})));
                it.put(object("v1", "Event", "own/a", json!({})));
                it.put(object("v1", "Endpoints", "own/api", json!({})));
            },
            &[],
        ),
        (
            "Endpoints of no Service",
            |it| it.put(object("v1", "Endpoints", "own/db", json!({}))),
            &["Namespace Endpoints 1"],
        ),
        (
            "descendants, by way of another namespace",
            |it| {
                it.put(map("shop/child", owned_by(it, "Namespace", "own")));
                it.put(widget("shop/grandchild", json!({ "metadata": owned_by(it, "ConfigMap", "child") })));
            },
            &[],
        ),
        (
            "what collateral owns is not counted",
            |it| {
                it.put(widget("own/a", json!({})));
                it.put(map("own/child", owned_by(it, "Widget", "a")));
            },
            &["Crd Widget 1"],
        ),
        (
            "objects that own each other",
            |it| {
                ["own/a", "own/b"].into_iter().for_each(|name| it.put(widget(name, json!({}))));
                it.put(widget("own/a", json!({ "metadata": owned_by(it, "Widget", "b") })));
                it.put(widget("own/b", json!({ "metadata": owned_by(it, "Widget", "a") })));
            },
            &["Crd Widget 2"],
        ),
        ("an object marked to keep", |it| it.put(map("own/settings", keep())), &["MarkedToKeep ConfigMap 1"]),
        ("a kind that cannot be listed", |it| _ = it.forbidden.insert("Widget"), &["Unreadable"]),
    ];
    for (case, arrange, expected) in cases {
        let chart = json!([
            widget_crd(),
            namespace("own"),
            map("own/settings", json!({})),
            object("v1", "Service", "own/api", json!({}))
        ]);
        let mut world = with_chart(chart, json!({}));
        arrange(&mut world);
        let before = world.remote.clone();
        removed(&mut world);
        assert_eq!(held(&world, "app"), expected, "{case}");
        match expected {
            [] => assert_eq!(world.outcome("app"), "Uninstalled", "{case}"),
            _ => assert!(world.remote == before && world.installed.contains("app"), "{case}"),
        }
    }
}

#[test]
fn a_hold_ends_when_its_objects_go_and_an_api_that_is_down_holds() {
    let mut world = with_chart(json!([namespace("own")]), json!({}));
    world.put(map("own/theirs", json!({})));
    world.lacks = &["metrics.k8s.io/v1beta1"];
    removed(&mut world);
    assert_eq!(held(&world, "app"), ["Namespace ConfigMap 1", "Unreadable"]);
    assert!(
        world.condition(Kind::Plugin, "app", "Ready")["message"]
            .as_str()
            .unwrap()
            .contains("metrics.k8s.io/v1beta1")
    );
    world.remove(&reference(&map("own/theirs", json!({}))));
    world.lacks = &[];
    world.wait(1);
    assert_eq!(world.outcome("app"), "Uninstalled");
}

#[test]
fn a_read_that_fails_for_a_moment_asks_nobody() {
    let mut world = with_chart(json!([widget_crd()]), json!({}));
    world.forbidden.insert("Widget");
    world.delete(Kind::Plugin, "app");
    world.wait(5);
    world.forbidden.clear();
    world.wait(1);
    assert_eq!((world.count_events("WouldDestroyData"), &*world.outcome("app")), (0, "Uninstalled"));
}

#[test]
fn an_object_whose_owner_has_just_gone_asks_nobody_if_it_follows() {
    let mut world = with_chart(json!([widget_crd()]), json!({}));
    world.put(map("shop/owner", json!({})));
    world.put(widget("shop/a", json!({ "metadata": owned_by(&world, "ConfigMap", "owner") })));
    world.remote.retain(|it, _| it.name != "owner");
    world.when_deleted(Kind::Plugin, "app").later(5).assert_installed(&["app"]);
    assert!(held(&world, "app").is_empty());
    world.remote.retain(|it, _| it.kind != "Widget");
    world.wait(1);
    assert_eq!(world.outcome("app"), "Uninstalled");
}

#[test]
fn a_destroy_retries_a_failed_read_only_if_it_has_time_to_spare() {
    for (timeout, retries) in [("42s", true), ("40s", false), ("30s", false)] {
        let cluster = json!({ "deletionPolicy": "Destroy", "teardownTimeout": timeout });
        let mut world = World::with(cluster, &[("app", json!({ "onClusterDestroy": "Uninstall" }))]);
        world.forbidden.insert("Secret");
        assert_eq!(
            world.when_deleted(Kind::Cluster, CLUSTER).installed.contains("app"),
            retries,
            "{timeout}"
        );
        world.later(10).assert_installed(&[]);
    }
}

#[test]
fn each_kind_that_is_to_be_deleted_and_cannot_be_read_holds_once() {
    let chart = [("Service", "shop/a"), ("Service", "shop/b"), ("ServiceAccount", "shop/a")];
    let mut world =
        with_chart(json!(chart.map(|(kind, name)| object("v1", kind, name, json!({})))), json!({}));
    world.forbidden = ["Service", "ServiceAccount", "Namespace"].into();
    removed(&mut world);
    assert_eq!(held(&world, "app"), ["Unreadable"; 2]);
    let collateral = json!([{ "source": "...of kind Service" }, { "source": "...of kind ServiceAccount" }]);
    world.plugin("app").status(json!({ "uninstall": { "collateral": collateral } }));
}

#[test]
fn a_hold_is_checked_less_often_as_it_ages() {
    let mut world = with_chart(json!([widget_crd()]), json!({}));
    world.put(widget("shop/a", json!({})));
    world.delete(Kind::Plugin, "app");
    for (seconds, delay) in [(200, 10), (86_400, 120)] {
        world.wait(seconds);
        assert_eq!(world.reconcile(Kind::Plugin, &key(Kind::Plugin, "app")).least_delay.as_secs(), delay);
    }
}

#[test]
fn approved_collateral_that_needs_no_operator_does_not_go_before_the_release() {
    let mut world = with_chart(json!([namespace("own")]), json!({}));
    world.put(map("own/theirs", json!({})));
    removed(&mut world);
    world.flux_runs = false;
    approve(&mut world, Kind::Plugin, "app");
    world.settle();
    assert!(
        is_terminating(world.at(Kind::HelmRelease, "app")) && world.find("ConfigMap", "theirs").is_some()
    );
}

#[test]
fn an_approval_covers_what_was_shown_and_custom_resources_go_first() {
    let mut world = with_chart(json!([widget_crd()]), json!({}));
    world.put(widget("shop/shown", json!({ "metadata": { "finalizers": ["example.org/operator"] } })));
    removed(&mut world);
    approve(&mut world, Kind::Plugin, "app");
    world.put(widget("shop/later", json!({})));
    world.settle();
    assert_eq!(
        world.at(Kind::Plugin, "app")["status"]["uninstall"]["collateral"][0]["objects"][0]["name"],
        "later"
    );
    assert!(!is_terminating(world.find("Widget", "shown").unwrap()));

    approve(&mut world, Kind::Cluster, CLUSTER);
    world.settle();
    assert_eq!(world.reason(Kind::Plugin, "app", "UninstallPending"), "DeletingCollateral");
    assert!(is_terminating(world.find("Widget", "shown").unwrap()) && world.installed.contains("app"));
    world.remote.retain(|it, _| it.kind != "Widget");
    world.wait(1);
    let report = world.all(Kind::Report).remove(0);
    assert_eq!(
        (&report["status"]["verdict"], items(&report["status"]["plugins"][0]["approved"]).len()),
        (&json!("Clean"), 2)
    );
}

#[test]
fn what_an_owner_makes_again_is_not_asked_about_again() {
    let mut world = with_chart(json!([widget_crd()]), json!({}));
    world.put(map("shop/ingress", json!({})));
    let derived = widget("shop/derived", json!({ "metadata": owned_by(&world, "ConfigMap", "ingress") }));
    world.put(derived.clone());
    removed(&mut world);
    approve(&mut world, Kind::Plugin, "app");
    world.remove(&reference(&derived));
    world.put(derived);
    world.settle();
    assert_eq!(world.outcome("app"), "Uninstalled");
}

#[test]
fn an_approval_of_something_else_does_nothing() {
    let mut world = with_chart(json!([widget_crd()]), json!({}));
    world.put(widget("shop/a", json!({})));
    removed(&mut world);
    let named = Named { kind: Kind::Plugin, key: key(Kind::Plugin, "app") };
    let shown = world.ask(|cx| approve::held(cx, &named)).unwrap();
    world.put(widget("shop/b", json!({})));
    world.settle();
    assert!(world.ask(|cx| approve::grant(cx, &named, &shown)).unwrap_err().contains("has changed"));
    world.annotate(Kind::Plugin, "app", keys::APPROVE_COLLATERAL, &shown.plugins[0].digest);
    world.settle();
    assert_eq!(held(&world, "app"), ["Crd Widget 2"]);
}

#[test]
fn only_a_destroy_and_a_standing_approval_are_not_held() {
    for (mode, on_collateral, is_held) in
        [("Offboard", "Hold", true), ("Offboard", "Delete", false), ("Destroy", "Hold", false)]
    {
        let mut world = with_chart(
            json!([widget_crd()]),
            json!({ "onClusterDestroy": "Uninstall", "onCollateral": on_collateral }),
        );
        world.put(widget("shop/a", json!({})));
        world.set(Kind::Cluster, CLUSTER, json!({ "deletionPolicy": mode }));
        world.delete(Kind::Cluster, CLUSTER);
        world.wait(11);
        assert_eq!(
            (world.installed.contains("app"), world.find("Widget", "a").is_some()),
            (is_held, is_held),
            "{mode}"
        );
    }
}

#[test]
fn a_plugin_whose_objects_are_at_stake_goes_first_if_it_is_deleted_too() {
    let mut world = with_chart(json!([widget_crd()]), json!({}));
    let own = widget("shop/a", json!({ "metadata": { "finalizers": ["example.org/operator"] } }));
    world.add_plugin("user", json!({ "values": { "manifest": [own] } }));
    world.settle();
    removed(&mut world);
    assert_eq!(held(&world, "app"), ["Crd Widget 1"]);
    world.delete(Kind::Plugin, "user");
    world.wait(2);
    assert_eq!(world.reason(Kind::Plugin, "app", "UninstallPending"), "WaitingForDependents");
    assert!(world.installed.contains("app"));
    world.remote.retain(|it, _| it.kind != "Widget");
    world.wait(1);
    assert_eq!([world.outcome("app"), world.outcome("user")], ["Uninstalled"; 2]);
}

#[test]
fn plugins_that_hold_each_others_objects_ask_and_do_not_wait_for_ever() {
    let mut world = with_chart(json!([namespace("a"), map("b/of-a", json!({}))]), json!({}));
    world
        .add_plugin("other", json!({ "values": { "manifest": [namespace("b"), map("a/of-b", json!({}))] } }));
    world.settle();
    world.set(Kind::Cluster, CLUSTER, json!({ "deletionPolicy": "Offboard" }));
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(2);
    assert_eq!((held(&world, "app").len(), held(&world, "other").len()), (0, 1));
    approve(&mut world, Kind::Cluster, CLUSTER);
    world.wait(2);
    assert!(world.get(Kind::Cluster, CLUSTER).is_none());
}

#[test]
fn two_plugins_with_one_object_are_not_both_ready_and_neither_takes_it_away() {
    let shared = json!([map("shop/shared", json!({}))]);
    let mut world = with_chart(shared.clone(), json!({}));
    world.add_plugin("later", json!({ "values": { "manifest": shared } }));
    world.settle();
    assert_eq!(["app", "later"].map(|it| world.reason(Kind::Plugin, it, "Ready")), ["Installed", "Conflict"]);

    let mut deleted = world.clone();
    deleted.delete(Kind::Plugin, "later");
    deleted.wait(2);
    assert_eq!(held(&deleted, "later"), ["Shared ConfigMap 1"]);
    removed(&mut deleted);
    assert!(deleted.installed.is_empty());

    world.set(Kind::Plugin, "later", json!({ "values": { "manifest": [] } }));
    world.settle();
    assert_eq!(world.reason(Kind::Plugin, "later", "Ready"), "Installed");
    assert!(world.find("ConfigMap", "shared").is_some());
}

#[test]
fn a_crd_in_two_charts_is_a_conflict_only_if_both_have_it_as_a_template() {
    for (first, second, reason) in [
        ("crds", "crds", "Installed"),
        ("manifest", "crds", "Installed"),
        ("crds", "manifest", "Installed"),
        ("manifest", "manifest", "Conflict"),
    ] {
        let mut world = World::with(json!({}), &[("a", json!({ "values": { first: [widget_crd()] } }))]);
        world.when(|it| it.add_plugin("b", json!({ "values": { second: [widget_crd()] } })));
        let reasons = ["a", "b"].map(|it| world.reason(Kind::Plugin, it, "Ready"));
        assert_eq!(reasons, ["Installed", reason], "{first} {second}");
    }
}

#[test]
fn a_crd_that_the_garbage_collector_would_take_is_guarded_too() {
    let mut world =
        with_chart(json!([object("pkg.example.org/v1", "Provider", "cloud", json!({}))]), json!({}));
    let mut crd = widget_crd();
    crate::model::merge(&mut crd, json!({ "metadata": owned_by(&world, "Provider", "cloud") }));
    world.put(crd);
    world.put(widget("shop/a", json!({})));
    removed(&mut world);
    assert_eq!(held(&world, "app"), ["Crd Widget 1"]);
}

#[test]
fn an_object_is_not_taken_from_a_deleted_plugin_that_is_held() {
    let shared = map("shop/shared", json!({}));
    let mut world = with_chart(json!([shared]), json!({}));
    world.add_plugin("held", json!({ "values": { "manifest": [shared, widget_crd()] } }));
    world.settle();
    world.put(widget("shop/a", json!({})));
    world.delete(Kind::Plugin, "held");
    world.settle();
    removed(&mut world);
    assert_eq!(held(&world, "app"), ["Shared ConfigMap 1"]);
}

#[test]
fn plugins_of_different_clusters_share_the_management_cluster() {
    let mut world = World::empty();
    world.create(Kind::ServiceAccount, "installer", json!({}));
    world.add_cluster("other", json!({}));
    for (name, cluster) in [("first", CLUSTER), ("second", "other")] {
        let values = json!({ "manifest": [map("shop/shared", json!({}))] });
        world.add_plugin(name, json!({ "clusterName": cluster, "target": "Management", "serviceAccountName": "installer", "values": values }));
        world.settle();
    }
    assert_eq!(
        ["first", "second"].map(|it| world.reason(Kind::Plugin, it, "Ready")),
        ["Installed", "Conflict"]
    );
}

#[test]
fn fifty_thousand_objects_are_counted_and_few_are_kept() {
    let resource = std::sync::Arc::new(Resource::namespaced("example.org", "v1", "Widget", "widgets"));
    let decode =
        |number| LiveObject::decode(&resource, &widget(&format!("shop/{number}"), json!({}))).unwrap();
    let listing: Listing = (0..50_000).map(decode).collect();
    assert_eq!((listing.objects.len(), listing.more), (5000, 45_000));
}

#[test]
fn a_record_of_too_many_objects_says_so_and_keeps_those_that_hold_data() {
    for (count, unread) in [(3000, Value::Null), (3001, json!("It has more than 3000 objects..."))] {
        let mut world = World::with(
            json!({ "deletionPolicy": "Destroy" }),
            &[("app", json!({ "onClusterDestroy": "Uninstall" }))],
        );
        let hooks =
            (1..count).map(|number| map(&format!("shop/n{number}"), json!({}))).chain([namespace("own")]);
        world.records.insert("app".into(), vec![json!({ "hooks": hooks.collect::<Value>() })]);
        world.delete(Kind::Cluster, CLUSTER);
        world.reconcile(Kind::Cluster, &key(Kind::Cluster, CLUSTER));
        let uninstall = &world.at(Kind::Plugin, "app")["status"]["uninstall"];
        let objects = items(&uninstall["objects"]);
        assert!(objects.len() == 3000 && objects.iter().any(|it| it["kind"] == "Namespace"), "{count}");
        assert_has(&uninstall["unread"], unread);
    }
}

#[test]
fn an_approval_of_more_than_can_be_named_covers_them_all_and_no_newer_one() {
    let mut world = with_chart(json!([widget_crd()]), json!({}));
    (0..5100).for_each(|number| world.put(widget(&format!("shop/{number}"), json!({}))));
    world.delete(Kind::Plugin, "app");
    world.reconcile(Kind::Plugin, &key(Kind::Plugin, "app"));
    assert_eq!(held(&world, "app"), ["Crd Widget 5100"]);
    approve(&mut world, Kind::Plugin, "app");
    world.remote.retain(|it, _| it.kind != "Widget" || it.name.len() < 3);
    world.now += jiff::SignedDuration::from_secs(1);
    world.put(widget("shop/later", json!({})));
    world.settle();
    assert_eq!(held(&world, "app"), ["Crd Widget 1"]);
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    /// Each object is in the release's namespace or not, and is owned by an earlier one, by the release, or by nobody.
    #[test]
    fn a_removal_is_held_exactly_if_it_would_destroy_anothers_object(objects in prop::collection::vec((any::<bool>(), any::<bool>(), 0..8usize), 0..6)) {
        let mut world = with_chart(json!([widget_crd(), namespace("own")]), json!({}));
        let (mut made, mut is_at_stake) = (vec![("Namespace", "own".to_owned(), true)], false);
        for (number, (is_widget, is_inside, owner)) in objects.into_iter().enumerate() {
            let name = format!("{}/{number}", if is_inside { "own" } else { "shop" });
            let reachable = made.get(owner).filter(|(kind, it, _)| *kind == "Namespace" || world.remote.keys().any(|found| found.name == *it && name.starts_with(&found.namespace)));
            let (metadata, is_ours) = reachable.map_or((json!({}), false), |(kind, it, is_ours)| (owned_by(&world, kind, it), *is_ours));
            world.put(if is_widget { widget(&name, json!({ "metadata": metadata })) } else { map(&name, metadata) });
            made.push((if is_widget { "Widget" } else { "ConfigMap" }, number.to_string(), is_ours));
            is_at_stake |= !is_ours && (is_widget || is_inside);
        }
        removed(&mut world);
        prop_assert_eq!(world.installed.contains("app"), is_at_stake);
    }
}

#[test]
fn retain_after_an_approval_does_not_claim_that_all_is_as_it_was() {
    let mut world = with_chart(json!([widget_crd()]), json!({ "onCollateral": "Delete" }));
    world.put(widget("shop/a", json!({ "metadata": { "finalizers": ["example.org/operator"] } })));
    removed(&mut world);
    world.set(Kind::Plugin, "app", json!({ "deletionPolicy": "Retain" }));
    world.wait(2);
    let entry = &world.all(Kind::Report)[0]["status"]["plugins"][0];
    assert_eq!(entry["outcome"], "Retained");
    assert!(entry["message"].as_str().unwrap().contains("kind Widget had begun"), "{entry}");
}
