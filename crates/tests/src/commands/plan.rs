//! A plan predicts what then happens, and a command does only what its plan showed.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};
use unmoor_controllers::{Context, Kind};
use unmoor_ops::named::Named;
use unmoor_ops::plan::{self, Files};
use unmoor_ops::{approve, delete, lease};

use crate::model::{CLUSTER, World, key};
use crate::seeded;

const PLUGINS: [&str; 4] = ["a", "b", "c", "d"];

fn named(kind: Kind, name: &str) -> Named {
    Named { kind, key: key(kind, name) }
}

fn plugin() -> impl Strategy<Value = Value> {
    let policies = (select(&["Skip", "Uninstall"][..]), select(&["Uninstall", "Uninstall", "Retain"][..]));
    (policies, subsequence(&PLUGINS[..], 0..=2)).prop_map(|((on_destroy, policy), needs)| {
        let needs: Value = needs.iter().map(|name| json!({ "plugin": name })).collect();
        json!({ "onClusterDestroy": on_destroy, "deletionPolicy": policy, "dependsOn": needs })
    })
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_teardown_goes_as_planned(
        mode in select(&["Detach", "Offboard", "Destroy"][..]),
        specs in proptest::collection::vec(plugin(), PLUGINS.len()),
        identity in select(vec![Some("first"), Some("first"), Some("second"), None]),
    ) {
        let mut world = World::with(json!({}), &PLUGINS.map(|name| (name, json!({}))));
        for (name, spec) in PLUGINS.into_iter().zip(specs) {
            world.edit(Kind::Plugin, name, json!({ "spec": spec }));
        }
        world.identity = identity;
        world.settle();
        (world.writes, world.contacts) = (0, 0);
        let plan = world.ask(|cx| plan::of_deletion(cx, &[named(Kind::Cluster, CLUSTER)], Some(mode), false)).unwrap();
        prop_assert_eq!((world.writes, world.contacts), (0, 0));

        world.ask(|cx| delete::start(cx, &plan.deletions, Some(mode))).unwrap();
        world.wait(135);
        world.wait(135);
        let (planned, report) = (&plan.deletions[0], world.all(Kind::Report).remove(0));
        prop_assert_eq!(json!([planned.mode, planned.verdict]), json!([mode, report["status"]["verdict"]]));
        prop_assert_eq!(planned.contacts_cluster, world.contacts > 0);
        prop_assert!(planned.longest_seconds.is_none() || world.all(Kind::Cluster).is_empty());
        let records = report["status"]["plugins"].as_array().cloned().unwrap_or_default();
        let position = |name: &str| records.iter().position(|record| record["name"] == name);
        for planned in &planned.plugins {
            let at = position(&planned.named.key.name);
            prop_assert_eq!(json!(planned.outcome), at.map_or(Value::Null, |at| records[at]["outcome"].clone()));
            prop_assert!(at.is_none() || planned.after.iter().all(|earlier| position(earlier) < at));
        }
    }
}

#[test]
fn an_object_that_changed_since_its_plan_is_not_deleted() {
    let mut world = World::empty();
    let plan = world.ask(|cx| plan::of_deletion(cx, &[named(Kind::Cluster, CLUSTER)], None, false)).unwrap();
    world.edit(Kind::Cluster, CLUSTER, json!({ "spec": { "deletionPolicy": "Destroy" } }));
    assert!(
        world
            .ask(|cx| delete::start(cx, &plan.deletions, None))
            .unwrap_err()
            .contains("edited after the plan")
    );
    world.add_cluster(CLUSTER, json!({}));
    world.writes = 0;
    _ = world.ask(|cx| delete::start(cx, &plan.deletions, None));
    assert_eq!(world.writes, 0);
}

#[test]
fn an_approval_is_refused_once_the_held_set_has_grown() {
    let (mut world, preset) =
        (World::fleet(2, json!({ "removal": { "maxUnapproved": 0 } })), named(Kind::Preset, "dns"));
    world.label("c0", "test");
    world.wait(60);
    let shown = world.ask(|cx| approve::held(cx, &preset)).unwrap();
    world.label("c1", "test");
    world.settle();
    assert!(
        world.ask(|cx| approve::grant(cx, &preset, &shown)).unwrap_err().contains("nothing was approved")
    );
}

#[test]
fn a_bad_file_names_its_line() {
    let head = "# one\n---\napiVersion: unmoor.dev/v1alpha1\nkind: PluginPreset\nmetadata: {name: dns}\n";
    let spec = "spec:\n  clusterSelector: {}\n  template:\n    spec:\n      targetNamespace: dns\n";
    for (text, words) in [
        (
            format!("{head}{spec}      suspend: maybe\n"),
            "f:11: spec.template.spec.suspend must be of the type boolean",
        ),
        (format!("{head}{spec}  rolout: {{}}\n"), "f:11: spec.rolout is not a field"),
        (format!("{head}spec:\n  clusterSelector: {{}}\n"), "f:6: spec.template is missing"),
        (format!("{head}{spec}{head}{spec}"), "f:14: PluginPreset fleet/dns is also at f:4"),
        (head.replace("Preset", "Perset"), "f:4: kind and apiVersion"),
        (
            head.replace("dns}", "dns, labels: {a: 1}}"),
            "f:5: metadata.labels.a is missing or of the wrong type",
        ),
        (format!("{head}spec: {{a: [}}\n"), "line 6"),
        (head.replace("dns}", "Dns}"), "f:5: metadata.name may have at most 253 characters, and only"),
        ("just words\n".to_owned(), "f:1: this is not a Kubernetes object"),
    ] {
        let error = Files::default().add("f", text.as_bytes(), "fleet").unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_plan_that_has_come_to_remove_more_is_not_the_one_that_was_shown() {
    let mut world = World::with(
        json!({ "deletionPolicy": "Offboard" }),
        &[("cni", json!({ "deletionPolicy": "Retain" }))],
    );
    let plan = |world: &mut World| {
        world.ask(|cx| plan::of_deletion(cx, &[named(Kind::Cluster, CLUSTER)], None, false)).unwrap()
    };
    let shown = plan(&mut world);
    assert!(plan(&mut world).is_within(&shown));
    world.edit(Kind::Plugin, "cni", json!({ "spec": { "deletionPolicy": "Uninstall" } }));
    assert!(!plan(&mut world).is_within(&shown));
}

#[test]
fn a_plan_shows_what_waits_behind_a_pause_and_what_it_cannot_read() {
    let mut world = World::with(
        json!({ "deletionPolicy": "Destroy" }),
        &[("dns", json!({ "onClusterDestroy": "Uninstall" }))],
    );
    let steps = json!([{ "name": "data", "match": { "kind": "Widget", "name": "data" } }]);
    world.create(Kind::Policy, "data", json!({ "spec": { "clusterSelector": {}, "steps": steps } }));
    world.edit(Kind::Cluster, CLUSTER, json!({ "spec": { "suspend": true } }));
    world.settle();
    world.unreadable.insert(Kind::Other);
    let plan = json!(
        world
            .ask(|cx| plan::of_deletion(cx, &[named(Kind::Cluster, CLUSTER)], None, false))
            .unwrap()
            .deletions[0]
    );
    assert_eq!(
        json!([
            plan["plugins"][0]["outcome"],
            plan["paused"],
            plan["maySweep"],
            plan["verdict"],
            plan["longestSeconds"]
        ]),
        json!(["Uninstalled", [CLUSTER], ["any Widget that a step matches"], "Unknown", null])
    );
}

#[test]
fn a_slow_command_judges_the_lease_as_of_when_it_was_read() {
    let mut world = World::empty();
    let (began, labels) = (world.now, json!({ "unmoor.dev/controller": "true" }));
    let spec = json!({ "holderIdentity": "a", "leaseDurationSeconds": 15, "renewTime": began });
    let lease = json!({ "kind": "Lease", "metadata": { "labels": labels }, "spec": spec });
    world.create(Kind::Other, "unmoor-system/unmoor", lease);
    let later = began + jiff::SignedDuration::from_mins(1);
    let presence = world.ask(|cx| lease::controller_state(&Context { now: later, ..*cx }, ""));
    assert_eq!(presence, Ok(unmoor_ops::lease::ControllerState::Running));
}
