//! What a report says about policy steps, and what a TeardownPolicy says about itself.

use serde_json::{Value, json};
use unmoor_controllers::Kind::{Cluster, Other, Policy};

use crate::model::expect::State::{Ready, Reconciling, Stalled};
use crate::model::expect::{ON_CHANGE, RETRY, second, until};
use crate::model::messages::{NO_DRAIN, UNDER_WAY};
use crate::model::{CLUSTER, World, step, stripping_after, suspending_all};

const OUTLIVED: &str = "It outlived its step's wait";
const STRIP: &str = "To clear it: mend the controller behind ...kubectl -n fleet patch widget/...";
const CLUSTER_SCOPED: &str =
    "...step a: a match names a cluster-scoped kind; steps work only in the cluster's namespace";

fn steps(records: Value) -> Value {
    json!({ "steps": records })
}

#[test]
fn a_step_whose_gate_stays_shut_deletes_nothing() {
    let mut w = World::with_widgets(&[step("a", json!({})), step("b", stripping_after("a"))]);
    w.when_deleted(Cluster, CLUSTER).cluster().requeues(until(10)).watches(&["a"]);
    w.expect(Other, "a").is_held_by(&["slow"]);
    w.report(CLUSTER).status(steps(
        json!([{ "policy": "policy", "name": "a", "started": second(0), "deleting": second(0) }]),
    ));

    w.later(10).cluster().requeues(until(20)).watches(&["b", "a"]);
    let first = json!({ "finished": second(10), "leftSomething": true, "message": null });
    w.report(CLUSTER).status(steps(
        json!([first, { "started": second(10), "deleting": null, "message": "Widget fleet/a still exists" }]),
    ));

    let timed_out = "...Widget fleet/a still existed when the step's time ran out";
    w.later(10);
    w.cluster().is_gone().events(&["Warning Residue: Left behind: Widget fleet/a, Widget fleet/b..."]);
    w.expect(Other, "b").has(json!({ "metadata": { "deletionTimestamp": null } }));
    w.report(CLUSTER).status(json!({
        "steps": [first, { "finished": second(20), "leftSomething": true, "message": timed_out }],
        "residue": [{ "step": "policy/a", "heldBy": ["slow"] }, { "step": "policy/b", "heldBy": ["Widget fleet/a", "slow"] }],
    }));
    w.when(|w| w.unreadable = [Other].into()).report(CLUSTER).requeues(RETRY).residue(&[
        ["Management Widget a is Present", OUTLIVED, STRIP],
        [
            "Management Widget b is Present",
            "Its step waits for Widget fleet/a, which still exists",
            "First see Widget fleet/a gone. Then mend...",
        ],
    ]);
    w.unreadable.clear();
    w.when(|w| w.hold(Other, "a", &[])).report(CLUSTER).verdict("Residue", "Left behind: Widget fleet/b");
    w.report(CLUSTER).residue(&[[
        "Management Widget b is Present",
        &format!("It was not deleted: {timed_out}"),
        STRIP,
    ]]);
}

#[test]
fn a_step_suspends_first_and_waits_again_after_it_has_removed_its_finalizer() {
    let mut w = World::with_widgets(&[step("all", suspending_all())]);
    w.hold(Other, "b", &["slow", "other"]);
    w.when_deleted(Cluster, CLUSTER).cluster().requeues(until(10)).watches(&["app=edge,app"]);
    w.expect(Other, "a").is_held_by(&["slow"]).spec(json!({ "name": "a", "suspend": true }));
    w.later(10).cluster().requeues(until(20));
    w.expect(Other, "a").is_gone();
    w.expect(Other, "b").is_held_by(&["other"]);
    w.report(CLUSTER)
        .status(steps(json!([{ "fellBack": second(10), "removedFinalizers": ["slow"], "finished": null }])));
    w.later(10).report(CLUSTER).residue(&[["Management Widget b is Present", OUTLIVED, STRIP]]);
    w.report(CLUSTER).status(steps(json!([{ "finished": second(20), "leftSomething": true }])));
}

#[test]
fn a_step_that_cannot_write_gives_up_after_five_seconds() {
    let (mut w, error) =
        (World::with_widgets(&[step("all", suspending_all())]), "cannot suspend Widget fleet/a: forbidden");
    w.unwritable = [Other].into();
    w.when_deleted(Cluster, CLUSTER).cluster().requeues(until(5).or(RETRY)).watches(&[]);
    w.report(CLUSTER).status(steps(json!([{ "failingSince": second(0), "message": error }])));
    w.later(5);
    w.report(CLUSTER)
        .status(steps(json!([{ "finished": second(5), "failingSince": null, "leftSomething": true }])));
    let remedy = r#"...kubectl -n fleet patch widget/a --type=merge -p '{"spec":{"suspend":true}}' && kubectl -n fleet delete widget/a"#;
    let reason = format!("It was not deleted: {error}");
    w.report(CLUSTER).residue(&[
        ["Management Widget a is Present", &reason, remedy],
        ["Management Widget b is Present", &reason, "..."],
    ]);
}

#[test]
fn a_failure_does_not_cut_short_the_wait_for_another_object() {
    let mut w =
        World::with_widgets(&[step("all", json!({ "match": { "name": null, "namePattern": ".*" } }))]);
    w.delete(Other, "a");
    w.unwritable = [Other].into();
    w.when_deleted(Cluster, CLUSTER).cluster().requeues(until(10).or(RETRY)).watches(&[""]);
    w.report(CLUSTER).status(steps(
        json!([{ "failingSince": null, "message": "cannot delete Widget fleet/b: forbidden" }]),
    ));
    w.later(10).cluster().requeues(until(15).or(RETRY)).watches(&[]);
    w.report(CLUSTER).status(steps(json!([{ "failingSince": second(10), "finished": null }])));
}

#[test]
fn a_finalizer_is_recorded_as_removed_only_once_it_is() {
    let mut w = World::with_widgets(&[step("b", stripping_after("none"))]);
    w.when_deleted(Cluster, CLUSTER).unwritable = [Other].into();
    w.later(10).cluster().requeues(until(15).or(RETRY));
    w.report(CLUSTER).status(steps(json!([{
        "failingSince": second(10), "message": "cannot remove a finalizer from Widget fleet/b: forbidden",
        "removingFinalizers": { "slow": 1 }, "removedFinalizers": [], "fellBack": null,
    }])));
    w.when(|w| w.unwritable.clear()).report(CLUSTER).verdict("Clean", NO_DRAIN).status(steps(json!([{
        "failingSince": null, "message": null, "removingFinalizers": null, "removedFinalizers": ["slow"], "fellBack": second(10),
    }])));
}

#[test]
fn a_match_that_cannot_be_read_is_unknown() {
    let (mut w, error) = (World::with_widgets(&[step("a", json!({}))]), "cannot get widgets: forbidden");
    w.unreadable = [Other].into();
    w.when_deleted(Cluster, CLUSTER).later(5).cluster().is_gone().events(&["Warning Unknown"]);
    w.report(CLUSTER).verdict("Unknown", "Could not be checked: Widget fleet/a").requeues(RETRY);
    w.report(CLUSTER).residue(&[[
        "Management Widget a is Unknown",
        error,
        "...kubectl -n fleet get widget/a",
    ]]);
    w.report(CLUSTER)
        .status(steps(json!([{ "finished": second(5), "leftSomething": true, "message": error }])));
}

#[test]
fn an_object_younger_than_the_teardown_is_left_and_a_kind_that_is_not_served_is_absent() {
    let mut w =
        World::with_widgets(&[step("a", json!({})), step("typo", json!({ "match": { "kind": "Typo" } }))]);
    w.when(|w| {
        w.delete(Cluster, CLUSTER);
        w.now = second(1);
        w.create(Other, "a", json!({}));
    });
    w.expect(Other, "a").has(json!({ "metadata": { "deletionTimestamp": null } }));
    w.report(CLUSTER)
        .status(steps(json!([{ "leftSomething": true }, { "finished": second(1), "leftSomething": null }])));
    w.report(CLUSTER).residue(&[[
        "Management Widget a is Present",
        "It was created after the teardown started, so it was not touched",
        "If it does not belong to a new cluster: ...kubectl -n fleet delete widget/a",
    ]]);
}

#[test]
fn a_hold_outlasts_the_deadline_and_the_next_step_then_gets_its_share() {
    let mut w = World::with_widgets(&[
        step("a", json!({ "onFailure": "Hold" })),
        step("b", json!({ "timeout": "1h" })),
    ]);
    let held =
        "Step a of policy policy holds the teardown: Widget fleet/a...set spec.deletionPolicy to Detach";
    w.when_deleted(Cluster, CLUSTER).later(10);
    w.cluster().is(Stalled, "Blocked", held).events(&["Warning Blocked"]);
    w.cluster().status(json!({ "teardown": { "held": true } })).requeues(until(50)).watches(&["a"]);
    w.report(CLUSTER).verdict("Blocked", held).residue(&[[
        "Management Widget a is Present",
        OUTLIVED,
        STRIP,
    ]]);
    w.later(200).cluster().is(Stalled, "Blocked", held).requeues(ON_CHANGE).watches(&["a"]);

    w.when(|w| w.hold(Other, "a", &[]));
    w.cluster().is(Reconciling, "TearingDown", UNDER_WAY).requeues(until(260));
    w.cluster().status(json!({ "teardown": { "held": null, "since": second(0) } })).watches(&["b"]);
    w.report(CLUSTER).verdict("Running", UNDER_WAY).residue(&[]);
    w.report(CLUSTER)
        .status(steps(json!([{ "held": true, "finished": second(210) }, { "deleting": second(210) }])));
    w.later(50).report(CLUSTER).verdict("Residue", "Left behind: Widget fleet/b");
}

#[test]
fn a_change_to_detach_names_only_what_the_steps_that_had_begun_have_left() {
    let mut w = World::with_widgets(&[step("a", json!({})), step("b", json!({}))]);
    w.when_deleted(Cluster, CLUSTER).when_set(Cluster, CLUSTER, json!({ "deletionPolicy": "Detach" }));
    w.report(CLUSTER).verdict("Residue", "Left behind: Widget fleet/a");
}

#[test]
fn a_policy_that_is_refused_leaves_the_verdict_unknown() {
    let mut w = World::with_widgets(&[step("a", json!({ "match": { "kind": "Planet" } }))]);
    w.when_deleted(Cluster, CLUSTER);
    w.report(CLUSTER).verdict("Unknown", "Could not be checked: the objects of policy policy");
    let residue = [
        "Management Unlisted policy policy is Unknown",
        CLUSTER_SCOPED,
        "Look at the management cluster by hand...",
    ];
    w.report(CLUSTER).residue(&[residue]).status(steps(json!([]))).requeues(ON_CHANGE);
}

#[test]
fn a_policy_says_what_would_go_wrong() {
    let (polls, lacks) = (
        "Waits will poll, because the controller may not: watch widgets",
        "The controller lacks ...: delete widgets...watch widgets",
    );
    #[rustfmt::skip]
    let cases = [
        ("Widget", "{{ cluster.labels.any }}", &[][..], Ready, "Valid", "Every step can run", until(60)),
        ("Widget", "a", &["watch"], Ready, "Valid", polls, until(60)),
        ("Widget", "a", &["watch", "delete"], Stalled, "MissingPermission", lacks, RETRY),
        ("Typo", "a", &[], Stalled, "KindNotServed", "Not served, so absent in match...: Typo (step a)", RETRY),
        ("Planet", "a", &[], Stalled, "InvalidStep", CLUSTER_SCOPED, ON_CHANGE),
        ("Widget", "{{ nothing }}", &[], Stalled, "InvalidStep", "The policy will not run: step a: ...unknown or empty", ON_CHANGE),
    ];
    for (kind, name, lacking, state, reason, message, requeue) in cases {
        let (mut w, warning) = (World::empty(), format!("Warning {reason}"));
        let events = if matches!(state, Stalled) { vec![&*warning] } else { vec![] };
        w.lacks = lacking;
        w.when(|w| w.add_policy(json!([step("a", json!({ "match": { "kind": kind, "name": name } }))])));
        w.expect(Policy, "policy").is(state, reason, message).events(&events).requeues(requeue);
    }
}
