//! A drain whose writes to the management cluster fail. Nothing is destroyed on progress that was never stored.

use serde_json::json;
use unmoor_controllers::DrainKind;
use unmoor_controllers::Kind::{Cluster, HelmRelease, Other, Plugin, Report, ServiceAccount};

use super::drains::{add, add_load_balancer, deleted, draining, free, freed, report};
use crate::model::{CLUSTER, World, step, widget};

/// Deletes the cluster, and then ends its drain while the report cannot be written.
fn drained_without_a_record(mut w: World) -> World {
    add_load_balancer(&mut w, "public");
    w.when_deleted(Cluster, CLUSTER).unwritable = [Report].into();
    free(&mut w);
    w
}

#[test]
fn an_uninstall_begins_only_once_the_report_has_the_end_of_the_drain() {
    let plugins = [("dns", json!({ "onClusterDestroy": "Uninstall" }))];
    let mut w = drained_without_a_record(draining(&["LoadBalancers"], &plugins));
    w.later(10).helm_release("dns").is_suspended_for("Leaving");
    let mut never = w.clone();
    w.when(|w| w.unwritable.clear()).report(CLUSTER).outcomes(&["dns Uninstalled: ..."]);
    assert_eq!(freed(&report(&w)), ["public.example.org"]);

    never.later(160).cluster().is_gone();
    never.assert_installed(&["dns"]);
}

#[test]
fn an_uninstall_on_the_management_cluster_waits_for_that_only_until_no_drain_can_run_again() {
    let mut w = draining(&["LoadBalancers"], &[]);
    w.create(ServiceAccount, "installer", json!({}));
    w.when(|w| w.add_plugin("local", json!({ "target": "Management", "serviceAccountName": "installer" })));
    let mut w = drained_without_a_record(w);
    w.later(78).helm_release("local").is_not_suspended();
    assert_eq!(w.installed.len(), 1);
    w.later(1).assert_installed(&[]);
}

#[test]
fn a_step_that_may_take_the_cluster_away_waits_for_that_too() {
    let mut w = draining(&["LoadBalancers"], &[]);
    w.add_policy(json!([step("plane", json!({}))]));
    w.create(Other, "plane", json!({}));
    let mut w = drained_without_a_record(w);
    assert!(w.later(10).get(Other, "plane").is_some());
    w.when(|w| w.unwritable.clear()).expect(Other, "plane").is_gone();
    w.report(CLUSTER).is_clean();
}

#[test]
fn a_finalizer_on_the_workload_cluster_is_removed_only_once_the_report_says_so() {
    let mut w = draining(&["LoadBalancers"], &[]);
    add_load_balancer(&mut w, "public");
    w.put(widget("shop/db", json!({ "metadata": { "finalizers": ["example.org/operator"] } })));
    w.add_policy(json!([{
        "name": "db", "location": "Workload", "match": { "apiGroup": "example.org", "kind": "Widget" },
        "requireAbsent": [{ "kind": "ConfigMap", "name": "operator" }],
        "timeout": "10s", "afterTimeout": { "removeFinalizers": ["example.org/operator"] },
    }]));
    w.when_deleted(Cluster, CLUSTER).unwritable = [Report].into();
    assert!(w.later(20).find("Widget", "db").is_some());
    assert_eq!(deleted(&w), ["Service public"]);
    assert!(w.when(|w| w.unwritable.clear()).find("Widget", "db").is_none());
    assert_eq!(report(&w)["workloadSteps"][0]["removedFinalizers"], json!(["example.org/operator"]));
}

fn add_node(w: &mut World, id: &str) {
    add(w, DrainKind::NodeClaim, id, json!({ "status": { "providerID": id } }));
}

#[test]
fn a_target_that_appears_later_is_deleted_only_once_the_report_names_it() {
    let mut w = draining(&["Nodes"], &[]);
    add_node(&mut w, "i-1");
    w.when_deleted(Cluster, CLUSTER).unwritable = [Report].into();
    add_node(&mut w, "i-2");
    assert_eq!(deleted(w.later(5)), ["NodeClaim i-1"]);
    w.when(|w| w.unwritable.clear()).when(free);
    assert_eq!(freed(&report(&w)), ["i-1", "i-2"]);
}

#[test]
fn a_drain_whose_last_lists_were_never_stored_says_that_more_may_be_left() {
    let mut w = draining(&["Nodes"], &[]);
    add_node(&mut w, "i-1");
    w.when_deleted(Cluster, CLUSTER);
    let mut recorded = w.clone();
    w.unwritable = [Report].into();
    for w in [&mut w, &mut recorded] {
        add_node(w, "i-2");
        w.later(75).later(5).when(|w| w.unwritable.clear());
    }
    let present = |name| [name, "...", "..."];
    let [first, second] =
        ["Workload NodeClaim i-1 is Present", "Workload NodeClaim i-2 is Present"].map(present);
    recorded.report(CLUSTER).residue(&[first, second]);
    let reason = "The report has no list from the end of the drain...";
    w.report(CLUSTER).residue(&[first, ["Workload Unlisted drain Nodes is Unknown", reason, "..."]]);
}

#[test]
fn a_list_from_the_end_of_a_drain_is_old_again_once_the_drain_gets_more_time() {
    let mut w = draining(&["Nodes"], &[]);
    add_node(&mut w, "i-1");
    w.when_deleted(Cluster, CLUSTER).later(75).identity = None;
    w.when_set(Cluster, CLUSTER, json!({ "teardownTimeout": "10m" })).later(600);
    let left = ["Workload NodeClaim i-1 is Present", "Workload Unlisted drain Nodes is Unknown"];
    w.report(CLUSTER).residue(&left.map(|name| [name, "...", "..."]));
}

#[test]
fn a_target_that_appears_later_does_not_hold_up_those_that_the_report_names() {
    let mut w = draining(&["LoadBalancers", "Nodes"], &[]);
    add_load_balancer(&mut w, "public");
    add_node(&mut w, "i-1");
    w.when_deleted(Cluster, CLUSTER).unwritable = [Report].into();
    add_node(&mut w, "i-2");
    assert_eq!(deleted(w.later(60)), ["Service public", "NodeClaim i-1"]);
}

#[test]
fn a_drain_does_not_wait_for_a_failure_that_leaves_flux_suspended() {
    let mut w = draining(&["LoadBalancers"], &[("ingress", json!({}))]);
    add_load_balancer(&mut w, "public");
    w.unreadable = [Plugin].into();
    assert_eq!(deleted(w.when_deleted(Cluster, CLUSTER)), ["Service public"]);
}

#[test]
fn a_drain_waits_for_a_share_of_its_time_for_a_suspension_that_fails() {
    let mut w = draining(&["LoadBalancers"], &[("ingress", json!({}))]);
    add_load_balancer(&mut w, "public");
    w.unwritable = [HelmRelease].into();
    assert!(deleted(w.when_deleted(Cluster, CLUSTER).later(19)).is_empty());
    assert_eq!(deleted(w.clone().when(|w| w.unwritable.clear())), ["Service public"]);
    assert_eq!(deleted(w.later(1)), ["Service public"]);
}

#[test]
fn the_steps_on_the_workload_cluster_keep_their_head_start_while_a_suspension_fails() {
    let mut w = draining(&["LoadBalancers"], &[("ingress", json!({}))]);
    add_load_balancer(&mut w, "public");
    w.put(widget("shop/db", json!({})));
    let widgets = json!({ "apiGroup": "example.org", "kind": "Widget" });
    w.add_policy(json!([{ "name": "db", "location": "Workload", "match": widgets }]));
    w.unwritable = [HelmRelease].into();
    assert!(w.when_deleted(Cluster, CLUSTER).find("Widget", "db").is_none());
    assert!(deleted(&w).is_empty());
}
