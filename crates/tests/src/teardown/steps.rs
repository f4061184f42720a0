//! What policy steps match and delete, and how they share the deadline.

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};
use unmoor_controllers::Kind;
use unmoor_engine::Change;
use unmoor_ops::sweep::{Sweep, SweepTarget};

use crate::model::{CLUSTER, NAMESPACE, World, finalizers, is_terminating, merge, policy_file, step};
use crate::seeded;

const SLOW: &str = "example.org/slow";

fn stripping(gate: &str) -> Value {
    json!({ "requireAbsent": [{ "kind": "Widget", "name": gate }], "afterTimeout": { "removeFinalizers": [SLOW] } })
}

fn held() -> Value {
    json!({ "metadata": { "finalizers": [SLOW] } })
}

/// A cluster that has just been deleted with Destroy, and a deadline of 100 s.
fn destroyed(steps: Vec<Value>, widgets: &[(&str, Value)]) -> World {
    let mut world = World::with(json!({ "deletionPolicy": "Destroy", "teardownTimeout": "100s" }), &[]);
    world.create(Kind::Policy, "policy", json!({ "spec": { "clusterSelector": {}, "steps": steps } }));
    widgets.iter().for_each(|(name, widget)| world.create(Kind::Other, name, widget.clone()));
    world.delete(Kind::Cluster, CLUSTER);
    world
}

fn widgets(world: &World) -> Vec<String> {
    world
        .all(Kind::Other)
        .iter()
        .map(|widget| widget["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

fn verdict(world: &World) -> Value {
    world.all(Kind::Report)[0]["status"]["verdict"].clone()
}

#[test]
fn a_match_means_exactly_the_objects_that_meet_all_of_it() {
    let objects = [
        (
            "edge-1",
            json!({ "metadata": { "labels": { "app": "edge" } }, "spec": { "rules": [{ "host": "a" }], "port": 80 } }),
        ),
        (
            "edge-1-copy",
            json!({ "metadata": { "labels": { "app": "edge", "tier": "db" }, "annotations": { "a.b/c": "x" } } }),
        ),
        ("other", json!({ "spec": { "rules": [{ "host": "b" }, { "host": "a" }], "suspend": true } })),
    ];
    let expression = |operator: &str, values: Value| json!({ "selector": { "matchExpressions": [{ "key": "tier", "operator": operator, "values": values }] } });
    for (matches, deleted) in [
        (json!({ "name": "{{ cluster.name }}-1" }), &["edge-1"][..]),
        (json!({ "namePattern": "{{ cluster.name }}-[0-9]+" }), &["edge-1"]),
        (json!({ "namePattern": "edge|other" }), &["other"]),
        (
            json!({ "selector": { "matchLabels": { "app": "{{ cluster.name }}" } } }),
            &["edge-1", "edge-1-copy"],
        ),
        (expression("In", json!(["db"])), &["edge-1-copy"]),
        (expression("NotIn", json!(["db"])), &["edge-1", "other"]),
        (expression("Exists", json!([])), &["edge-1-copy"]),
        (expression("DoesNotExist", json!([])), &["edge-1", "other"]),
        (json!({ "fields": { "spec.rules[0].host": "a" } }), &["edge-1"]),
        (json!({ "fields": { "spec.port": "80", "spec.rules[0].host": "b" } }), &[]),
        (json!({ "fields": { "spec.suspend": "true" } }), &["other"]),
        (json!({ "fields": { "metadata.annotations['a.b/c']": "x" } }), &["edge-1-copy"]),
        (json!({ "namePattern": "edge.*", "terminating": true }), &[]),
        (json!({ "namePattern": "edge.*", "terminating": false }), &["edge-1", "edge-1-copy"]),
    ] {
        let mut step = json!({ "name": "one", "match": { "kind": "Widget" } });
        merge(&mut step["match"], matches.clone());
        let mut world = destroyed(vec![step], &objects);
        world.settle();
        let gone: Vec<&str> = objects
            .iter()
            .map(|(name, _)| *name)
            .filter(|name| !widgets(&world).contains(&(*name).into()))
            .collect();
        assert_eq!((gone, verdict(&world)), (deleted.to_vec(), json!("Clean")), "{matches}");
    }
}

#[test]
fn only_the_named_finalizer_goes_and_only_after_the_timeout() {
    let widget = json!({ "metadata": { "finalizers": [SLOW, "example.org/other"] } });
    let mut world = destroyed(vec![step("a", stripping("absent"))], &[("a", widget)]);
    world.wait(9);
    assert_eq!(finalizers(world.get(Kind::Other, "a").unwrap()).len(), 2);
    world.wait(1);
    assert_eq!(finalizers(world.get(Kind::Other, "a").unwrap()), ["example.org/other"]);
    world.wait(9);
    assert_eq!(verdict(&world), "Running");
    world.wait(1);
    assert_eq!(verdict(&world), "Residue");
}

#[test]
fn a_gate_that_opens_late_leaves_the_step_its_whole_timeout() {
    let mut world = destroyed(vec![step("a", stripping("gate"))], &[("a", held()), ("gate", json!({}))]);
    world.wait(9);
    assert!(!is_terminating(world.get(Kind::Other, "a").unwrap()));
    world.delete(Kind::Other, "gate");
    world.wait(9);
    assert_eq!(widgets(&world), ["a"]);
    world.wait(1);
    assert_eq!(verdict(&world), "Clean");
}

#[test]
fn each_step_gets_a_try_after_the_deadline() {
    let steps =
        vec![step("a", json!({ "timeout": "1h" })), step("b", stripping("absent")), step("c", json!({}))];
    let mut world = destroyed(steps, &[("a", held()), ("b", held()), ("c", json!({}))]);
    world.wait(100);
    assert_eq!((widgets(&world), world.all(Kind::Cluster).len()), (vec!["a".to_owned(), "b".to_owned()], 0));
    assert!(is_terminating(world.get(Kind::Other, "b").unwrap()));
}

#[test]
fn after_a_hold_the_later_steps_still_get_their_time() {
    let mut world = destroyed(
        vec![step("a", json!({ "onFailure": "Hold" })), step("b", stripping("a"))],
        &[("a", held()), ("b", held())],
    );
    world.wait(86_400);
    assert_eq!(
        (verdict(&world), world.reason(Kind::Cluster, CLUSTER, "Ready")),
        (json!("Blocked"), "Blocked")
    );
    world.edit(Kind::Other, "a", json!({ "metadata": { "finalizers": [] } }));
    world.wait(10);
    assert_eq!(verdict(&world), "Clean");
}

#[test]
fn after_a_hold_a_failed_read_does_not_end_the_later_steps() {
    for (kind, seconds, expected) in
        [(Kind::Crd, 5, "Clean"), (Kind::Report, 5, "Clean"), (Kind::Crd, 50, "Residue")]
    {
        let steps =
            vec![step("a", json!({ "onFailure": "Hold" })), step("b", json!({})), step("c", json!({}))];
        let mut world = destroyed(steps, &[("a", held()), ("b", held()), ("c", json!({}))]);
        world.wait(1000);
        world.when(|world| world.hold(Kind::Other, "a", &[]));
        world.when(|world| world.unreadable = [kind].into()).later(seconds);
        world.when(|world| {
            world.unreadable.clear();
            world.hold(Kind::Other, "b", &[]);
        });
        assert_eq!(verdict(&world), expected);
    }
}

#[test]
fn a_hold_ends_with_its_namespace_or_its_mode() {
    for ends_by_namespace in [true, false] {
        let mut world = destroyed(
            vec![step("a", json!({ "onFailure": "Hold" })), step("b", json!({}))],
            &[("a", held()), ("b", json!({}))],
        );
        world.wait(1000);
        match ends_by_namespace {
            true => world.delete(Kind::Namespace, NAMESPACE),
            false => world.edit(Kind::Cluster, CLUSTER, json!({ "spec": { "deletionPolicy": "Detach" } })),
        }
        world.settle();
        assert_eq!(
            (verdict(&world), world.all(Kind::Cluster).len(), widgets(&world).len()),
            (json!("Residue"), 0, 2)
        );
    }
}

#[test]
fn policies_that_cannot_be_listed_are_not_none() {
    let mut world = destroyed(vec![step("a", json!({}))], &[("a", json!({}))]);
    world.unreadable = [Kind::Policy].into();
    world.wait(99);
    assert_eq!(verdict(&world), "Running");
    world.wait(1);
    assert_eq!((verdict(&world), world.all(Kind::Cluster).len()), (json!("Unknown"), 0));
}

#[test]
fn a_policy_is_for_the_clusters_that_it_selects() {
    let label = |key: &str| json!({ "matchLabels": { key: "yes" } });
    for (clusters, namespaces, applies) in [
        (json!({}), json!({}), true),
        (Value::Null, json!({}), false),
        (label("cluster"), label("namespace"), true),
        (label("namespace"), json!({}), false),
        (json!({}), label("cluster"), false),
    ] {
        let mut world = destroyed(vec![step("a", json!({}))], &[("a", json!({}))]);
        world.edit(Kind::Cluster, CLUSTER, json!({ "metadata": { "labels": { "cluster": "yes" } } }));
        world.edit(Kind::Namespace, NAMESPACE, json!({ "metadata": { "labels": { "namespace": "yes" } } }));
        world.edit(
            Kind::Policy,
            "policy",
            json!({ "spec": { "clusterSelector": clusters, "namespaceSelector": namespaces } }),
        );
        world.settle();
        assert_eq!(widgets(&world).is_empty(), applies);
    }
}

#[test]
fn a_closed_report_takes_in_no_object_of_a_rebuilt_cluster() {
    let mut world = destroyed(vec![step("a", json!({}))], &[("a", held())]);
    world.wait(10);
    world.wait(1);
    world.edit(Kind::Other, "a", json!({ "metadata": { "finalizers": [] } }));
    world.create(Kind::Other, "a", json!({}));
    world.settle();
    assert_eq!((verdict(&world), widgets(&world).len()), (json!("Clean"), 1));
}

#[test]
fn no_step_and_no_drain_runs_while_it_is_unknown_why_the_cluster_was_deleted() {
    let mut world = destroyed(vec![step("a", json!({}))], &[("a", json!({}))]);
    world.edit(Kind::Cluster, CLUSTER, json!({ "spec": { "drain": ["Volumes"] } }));
    (world.unreadable, world.contacts) = ([Kind::Crd].into(), 0);
    world.wait(100);
    assert_eq!(
        (verdict(&world), world.all(Kind::Cluster).len(), widgets(&world).len(), world.contacts),
        (json!("Unknown"), 0, 1, 0)
    );
}

#[test]
fn an_unreadable_report_neither_breaks_a_hold_nor_lets_an_edit_in() {
    let mut world =
        destroyed(vec![step("a", json!({ "onFailure": "Hold" }))], &[("a", held()), ("b", json!({}))]);
    world.wait(1000);
    world.edit(Kind::Policy, "policy", json!({ "spec": { "steps": [step("b", json!({}))] } }));
    for unreadable in [vec![Kind::Report], vec![Kind::Crd], vec![]] {
        world.unreadable = unreadable.into_iter().collect();
        world.wait(10);
        assert_eq!((world.all(Kind::Cluster).len(), widgets(&world).len()), (1, 2));
    }
}

#[test]
fn an_object_that_is_deleted_late_gets_its_whole_timeout() {
    let mut holding = stripping("absent");
    holding["onFailure"] = json!("Hold");
    let mut world = destroyed(vec![step("a", holding)], &[("a", held())]);
    world.unwritable = [Kind::Other].into();
    world.wait(60);
    world.unwritable.clear();
    world.wait(9);
    assert_eq!(widgets(&world), ["a"]);
    world.wait(1);
    assert_eq!(verdict(&world), "Clean");
}

#[test]
fn a_step_is_requeued_when_its_fallback_is_due_although_another_object_has_longer() {
    let both = json!({ "match": { "name": null, "namePattern": "a|b" } });
    let mut step = step("a", both);
    merge(&mut step, stripping("gate"));
    let late = json!({ "metadata": { "finalizers": [SLOW], "deletionTimestamp": "2030-01-01T00:00:04Z" } });
    let mut world = destroyed(vec![step], &[("a", held()), ("b", late)]);
    let due = world.now + jiff::SignedDuration::from_secs(10);
    world.wait(4);
    assert_eq!(world.reconcile(Kind::Cluster, &crate::model::key(Kind::Cluster, CLUSTER)).until, Some(due));
}

#[test]
fn a_steps_own_deletion_does_not_hide_an_object_from_it() {
    let earlier =
        json!({ "metadata": { "finalizers": [SLOW], "deletionTimestamp": "2029-01-01T00:00:00Z" } });
    for (widget, wanted) in [(held(), "Residue"), (earlier, "Clean")] {
        let mut world =
            destroyed(vec![step("a", json!({ "match": { "terminating": false } }))], &[("a", widget)]);
        world.wait(10);
        assert_eq!(verdict(&world), wanted);
    }
}

#[test]
fn a_drain_of_a_dead_cluster_leaves_time_for_the_management_side() {
    let cluster = json!({ "deletionPolicy": "Destroy", "teardownTimeout": "100s", "drain": ["Volumes"] });
    let mut world = World::with(
        cluster,
        &[("dns", json!({ "target": "Management", "serviceAccountName": "installer" }))],
    );
    world.create(Kind::ServiceAccount, "installer", json!({}));
    world.delete(Kind::Secret, "kubeconfig");
    world.delete(Kind::Cluster, CLUSTER);
    world.wait(50);
    assert_eq!((world.outcome("dns"), verdict(&world)), ("Uninstalled".into(), json!("Unknown")));
}

pub fn refusal(file: &[u8]) -> Option<String> {
    let vars =
        [("blank", " "), ("slash", "a/b")].map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let target =
        SweepTarget { namespace: NAMESPACE.into(), cluster: CLUSTER.into(), kubeconfig_secret: None, vars };
    Sweep::new(file, &target, Timestamp::UNIX_EPOCH).err()
}

#[test]
fn a_bad_step_is_refused_by_name() {
    let matching = |field: &str, value: Value| json!({ "match": { field: value } });
    for (change, words) in [
        (matching("name", json!("{{ vars.missing }}")), "unknown or empty"),
        (matching("name", json!("x-{{ vars.blank }}")), "unknown or empty"),
        (matching("name", json!("{{ cluster.kubeConfigSecret }}")), "unknown or empty"),
        (matching("name", json!("{{ cluster.labels.env }}")), "unknown or empty"),
        (matching("name", json!("{{ cluster }}")), "unknown or empty"),
        (matching("name", json!("{% if false %}x{% endif %}")), "renders empty"),
        (matching("name", json!("{{ cluster.name")), "not a valid template"),
        (matching("name", json!("{{ vars.slash }}")), "cannot be the name"),
        (matching("namePattern", json!("a)|(.*")), "not a regular expression"),
        (matching("fields", json!({ "spec..host": "a" })), "not a field path"),
        (matching("fields", json!({ "spec.rules[*]": "a" })), "not a field path"),
        (matching("selector", json!({ "matchLabels": { "a,b": "c" } })), "cannot be the key"),
        (
            matching("selector", json!({ "matchExpressions": [{ "key": "a", "operator": "NotIn" }] })),
            "need values",
        ),
        (json!({ "match": { "kind": "Secret", "fields": { "data.password": "a" } } }), "Secret's data"),
        (matching("apiGroup", json!("apps/v1")), "without a version"),
        (matching("labels", json!({})), "unknown field `labels`"),
        (json!({ "timeout": "5" }), "not a positive duration"),
        (json!({ "match": { "name": null } }), "only a kind"),
        (matching("kind", json!("widget")), "a kind such as"),
        (matching("name", json!("..")), "cannot be the name"),
        (matching("selector", json!({})), "selector is empty"),
        (matching("fields", json!({ "spec.a[0": "a" })), "not a field path"),
        (
            json!({ "match": { "kind": "Secret", "fields": { "metadata.annotations['kubectl.kubernetes.io/last-applied-configuration']": "a" } } }),
            "Secret's data",
        ),
        (json!({ "afterTimeout": { "removeFinalizers": [SLOW] } }), "needs a gate"),
    ] {
        let said = refusal(policy_file(vec![step("fine", json!({})), step("bad", change)]).as_bytes())
            .unwrap_or_default();
        assert!(said.starts_with("policy p: step bad: ") && said.contains(words), "{words}: {said}");
    }
}

#[test]
fn a_file_is_refused_with_a_misspelt_or_a_repeated_policy() {
    let one = policy_file(vec![step("a", json!({}))]);
    let misspelt = format!("{one}\n---\n{}", one.replace("TeardownPolicy", "Teardownpolicy"));
    for (text, words) in [
        (misspelt, "kind TeardownPolicy"),
        (one.replace("v1alpha1", "v2"), "needs apiVersion"),
        (one.replace("steps", "stepz"), "policy p: "),
        (format!("{one}\n---\n{one}"), "two policies"),
        ("kind: Role".to_owned(), "holds no TeardownPolicy"),
    ] {
        assert!(refusal(text.as_bytes()).unwrap().contains(words), "{words}");
    }
    assert_eq!(refusal(format!("\u{feff}# mine\r\nkind: Role\r\n---\r\n{one}\r\n---\r\n").as_bytes()), None);
}

proptest! {
    #![proptest_config(seeded(128))]

    /// Three steps, each gated on any widget or none, while widgets come free and requests fail at random.
    #[test]
    fn steps_are_surgical_bounded_and_honest(
        gates in proptest::collection::vec(proptest::sample::select(&["a", "b", "c", "absent"][..]), 3),
        history in proptest::collection::vec((0..6usize, 0..40i64), 0..10),
    ) {
        let names = ["a", "b", "c"];
        let steps = names.iter().zip(&gates).map(|(name, gate)| step(name, stripping(gate))).collect();
        let widget = |gate: &&str| json!({ "metadata": { "finalizers": [SLOW] }, "gate": gate });
        let mut world = destroyed(steps, &names.into_iter().zip(gates.iter().map(widget)).collect::<Vec<_>>());
        world.check = |world, write| {
            let Some(widget) = world.get(Kind::Other, &write.key().name).filter(|_| write.kind() == Kind::Other) else { return };
            assert!(world.get(Kind::Other, widget["gate"].as_str().unwrap()).is_none(), "the gate was shut");
            assert!(!world.unreadable.contains(&Kind::Other), "an unknown opened the gate");
            assert!(matches!(write.change(), Change::Delete(_)) || is_terminating(widget));
        };
        for (happening, seconds) in history {
            match happening {
                0..3 => world.edit(Kind::Other, names[happening], json!({ "metadata": { "finalizers": [] } })),
                3 => world.unreadable = [Kind::Other].into(),
                4 => world.unwritable = [Kind::Other].into(),
                _ => (world.unreadable, world.unwritable) = Default::default(),
            }
            world.wait(seconds);
            prop_assert!(verdict(&world) != "Clean" || widgets(&world).is_empty());
        }
        world.wait(100);
        prop_assert!(world.all(Kind::Cluster).is_empty());
        world.unreadable.clear();
        world.settle();
        let named: Vec<Value> = world.all(Kind::Report)[0]["status"]["residue"].as_array().into_iter().flatten().map(|item| item["name"].clone()).collect();
        prop_assert_eq!(named, widgets(&world));
    }
}

#[test]
fn a_secret_may_be_matched_by_its_type_or_metadata() {
    for path in ["type", "metadata.labels.app"] {
        let matching = json!({ "match": { "kind": "Secret", "fields": { path: "a" } } });
        assert_eq!(refusal(policy_file(vec![step("a", matching)]).as_bytes()), None);
    }
}

#[test]
fn a_last_check_that_fails_is_tried_again_before_the_verdict() {
    for (is_mended, event) in [(true, "Clean"), (false, "Unknown")] {
        let mut world = destroyed(vec![step("a", json!({}))], &[]);
        world.add_plugin("held", json!({}));
        world.hold(Kind::Plugin, "held", &[SLOW]);
        world.wait(60);
        world.unreadable.insert(Kind::Other);
        world.hold(Kind::Plugin, "held", &[]);
        world.wait(4);
        assert_eq!(verdict(&world), "Running");
        world.unreadable.retain(|_| !is_mended);
        world.wait(1);
        assert_eq!(world.count_events(event), 1);
        assert_eq!(world.all(Kind::Report)[0]["status"]["steps"][0].get("failingSince"), None);
    }
}
