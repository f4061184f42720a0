//! `unmoor sweep`, which runs a policy without the controller.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use unmoor_controllers::Kind::Other;
use unmoor_engine::Change;
use unmoor_ops::sweep::{Sweep, SweepTarget};

use crate::model::expect::{assert_has, second};
use crate::model::{CLUSTER, NAMESPACE, World, policy_file, step, stripping_after, suspending_all};

const OUTLIVED: &str = "It outlived its step's wait";

fn new_sweep(steps: Vec<Value>, namespace: &str, cluster: &str, start: Timestamp) -> Result<Sweep, String> {
    let (namespace, cluster) = (namespace.into(), cluster.into());
    let target = SweepTarget { namespace, cluster, kubeconfig_secret: None, vars: Default::default() };
    Sweep::new(policy_file(steps).as_bytes(), &target, start).map_err(|cause| cause.to_string())
}

/// A sweep of the Widgets `a` and `b`, on a machine whose clock is five minutes behind.
struct Run {
    world: World,
    sweep: Sweep,
}

impl Run {
    fn new(steps: Vec<Value>) -> Self {
        let mut sweep = new_sweep(steps, NAMESPACE, CLUSTER, second(-300)).unwrap();
        sweep.correct_start(SignedDuration::from_mins(5));
        Self { world: World::with_widgets(&[]), sweep }
    }

    fn refusal(&mut self) -> Value {
        json!(self.world.ask(|cx| self.sweep.vet(cx)).unwrap())
    }

    fn preview(&mut self) -> Value {
        json!(self.world.ask(|cx| self.sweep.preview(cx)).unwrap())
    }

    /// Asserts the Role's rules for Widgets, and the kinds that are not served.
    #[track_caller]
    fn assert_role(&mut self, mut rules: Vec<Value>, unserved: &[&str]) {
        rules.iter_mut().for_each(|rule| rule["resources"] = json!(["widgets"]));
        rules.push(json!({ "apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["create"] }));
        let role = json!({ "kind": "Role", "metadata": { "name": "edge-sweep", "namespace": NAMESPACE }, "rules": rules });
        assert_has(self.world.ask(|cx| self.sweep.role(cx)).unwrap().unwrap(), json!([role, unserved]));
    }

    /// Runs the steps that are left, and asserts the Event and the reason for each residue.
    #[track_caller]
    fn assert_ends(&mut self, verdict: &str, message: &str, reasons: &[&str]) {
        while let Some(requeue) = self.world.ask(|cx| self.sweep.advance(cx, second(60))).unwrap() {
            self.world.now = requeue.until.unwrap();
        }
        self.world.ask(|cx| self.sweep.conclude(cx)).unwrap();
        let (event, residue) = (self.sweep.event(), self.sweep.status().residue.iter());
        let actual =
            (event.warning, &event.reason, &event.note, residue.map(|it| &it.reason).collect::<Vec<_>>());
        assert_has(actual, json!([verdict != "Clean", verdict, message, reasons]));
    }

    /// The report of a sweep that is stopped now.
    fn give_up(&mut self) -> Value {
        self.sweep.give_up(self.world.now);
        let Change::Create(report) = self.sweep.report().change().clone() else {
            panic!("a report is created")
        };
        report.decode()
    }
}

fn rule(name: &str, verbs: &[&str]) -> Value {
    json!({ "resourceNames": [name], "verbs": verbs })
}

#[test]
fn a_clean_sweep_needs_only_the_rights_of_its_steps() {
    let typo = step("typo", json!({ "match": { "kind": "Typo" } }));
    let mut run = Run::new(vec![step("b", stripping_after("none")), step("all", suspending_all()), typo]);
    assert_eq!(run.refusal(), Value::Null);
    let all = json!({ "resourceNames": null, "verbs": ["delete", "list", "patch", "watch"] });
    run.assert_role(vec![all, rule("b", &["get"]), rule("none", &["get"])], &["Typo (step typo)"]);
    assert_has(
        run.preview(),
        json!([
            { "step": "p/b", "matches": ["Widget/b"] }, { "step": "p/all", "matches": ["Widget/a", "Widget/b"] }, { "step": "p/typo", "matches": [] },
        ]),
    );
    run.assert_ends("Clean", "Nothing is left that should not be", &[]);
    assert_has(
        run.sweep.records(),
        json!([
            { "name": "b", "deleting": second(0), "fellBack": second(10), "finished": second(10), "removedFinalizers": ["slow"] },
            { "name": "all", "deleting": second(10), "fellBack": second(20), "finished": second(20), "removedFinalizers": ["slow"] },
            { "name": "typo", "deleting": null, "finished": second(20) },
        ]),
    );
    assert_has(
        run.give_up(),
        json!({
            "metadata": { "name": "fleet-edge-1ea2165b", "labels": { "unmoor.dev/cluster": CLUSTER, "unmoor.dev/namespace": NAMESPACE } },
            "status": { "message": "Could not be checked: Widget fleet/b, Widget fleet/*, Typo fleet/typo" },
        }),
    );
    assert!(!run.sweep.is_held());
}

#[test]
fn a_sweep_names_what_it_leaves_and_what_waited_behind_it() {
    let hold = step("none", json!({ "onFailure": "Hold" }));
    let mut run = Run::new(vec![step("a", json!({})), step("b", stripping_after("a")), hold]);
    let (plain, patching) = (["delete", "get", "watch"], ["delete", "get", "patch", "watch"]);
    run.assert_role(vec![rule("a", &plain), rule("b", &patching), rule("none", &plain)], &[]);
    assert_has(
        run.preview(),
        json!([{ "note": null }, { "note": "only once Widget fleet/a is gone, which still exists" }, { "matches": [] }]),
    );
    let waits = "Its step waits for Widget fleet/a, which still exists";
    run.assert_ends("Residue", "Left behind: Widget fleet/a, Widget fleet/b", &[OUTLIVED, waits]);
    run.world.hold(Other, "a", &[]);
    run.assert_ends(
        "Residue",
        "Left behind: Widget fleet/b",
        &["It was not deleted: Widget fleet/a still existed..."],
    );
    assert!(!run.sweep.is_held());

    // A sweep that is stopped cannot tell that the objects of its Hold step are gone.
    assert_has(
        &run.give_up()["status"]["residue"][0],
        json!({
            "name": "a", "state": "Unknown", "step": "p/a", "reason": "The sweep had to stop before it could look",
            "remedy": "...kubectl -n fleet get widget/a",
        }),
    );
    assert!(run.sweep.is_held());
}

#[test]
fn a_hold_stops_a_sweep_before_its_later_steps() {
    let mut run = Run::new(vec![step("a", json!({ "onFailure": "Hold" })), step("b", json!({}))]);
    run.assert_ends(
        "Residue",
        "Left behind: Widget fleet/a, Widget fleet/b",
        &[OUTLIVED, "Its step did not run"],
    );
    run.world.hold(Other, "a", &[]);
    run.assert_ends("Residue", "Left behind: Widget fleet/b", &["Its step did not run"]);
    assert_has(run.sweep.records(), json!([{ "name": "a", "finished": second(10), "leftSomething": true }]));
    assert!(run.sweep.is_held());
}

#[test]
fn a_sweep_of_a_cluster_scoped_kind_is_refused() {
    let (mut run, cause) = (
        Run::new(vec![step("a", json!({ "match": { "kind": "Planet" } }))]),
        "a match names a cluster-scoped kind...",
    );
    assert_has(run.refusal(), json!(format!("step a: {cause}")));
    run.assert_role(vec![], &[]);
    assert_has(run.preview(), json!([{ "note": format!("unknown: {cause}") }]));
    run.assert_ends("Unknown", "Could not be checked: Planet fleet/a", &[cause]);
    assert_has(
        run.sweep.records(),
        json!([{ "finished": second(5), "leftSomething": true, "message": cause }]),
    );
}

#[test]
fn a_sweep_refuses_a_name_that_kubernetes_would() {
    let bad_cluster = Some("...cannot be the name of a cluster; use at most 63 of a-z, 0-9, dashes and dots");
    for (namespace, cluster, refusal) in [
        ("Fleet", "a", Some(r#""Fleet" cannot be the name of a namespace"#)),
        ("fleet", "-a", bad_cluster),
        ("fleet", &format!("a.{}", "b".repeat(62)), bad_cluster),
        ("fleet", &format!("a.{}", "b".repeat(61)), None),
    ] {
        assert_has(
            new_sweep(vec![step("a", json!({}))], namespace, cluster, second(0)).err(),
            json!(refusal),
        );
    }
}
