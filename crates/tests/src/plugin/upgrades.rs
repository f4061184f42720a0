//! What keeps an upgrade from destroying others' objects.

use serde_json::{Value, json};
use unmoor_controllers::Kind;

use super::collateral::{map, namespace, removed, with_chart};
use crate::model::{World, object, widget, widget_crd};

#[test]
fn an_upgrade_deletes_no_crd_and_no_namespace_even_when_it_adopts() {
    for adopts in [false, true] {
        let mut world = with_chart(json!([widget_crd(), namespace("own")]), json!({}));
        world.put(widget("shop/a", json!({})));
        world.put(map("own/theirs", json!({})));
        if adopts {
            world.set(Kind::Plugin, "app", json!({ "deletionPolicy": "Retain" }));
            removed(&mut world);
            let annotations = world
                .remote
                .values_mut()
                .filter_map(|it| it.pointer_mut("/metadata/annotations")?.as_object_mut());
            annotations.for_each(|all| all.retain(|name, _| name.starts_with("meta.helm.sh")));
            world.add_plugin("app", json!({}));
        }
        world.set(Kind::Plugin, "app", json!({ "values": { "manifest": [] } }));
        world.settle();
        assert_eq!((world.records["app"].len(), world.remote.len()), (2, 4));
    }
}

#[test]
fn no_upgrade_is_asked_for_until_the_release_is_protected() {
    let mut crd = widget_crd();
    crd["refuses"] = json!(true);
    let mut world = with_chart(json!([crd]), json!({}));
    world.set(Kind::Plugin, "app", json!({ "values": { "manifest": [] } }));
    world.settle();
    assert_eq!(
        (world.reason(Kind::Plugin, "app", "Ready"), world.records["app"].len()),
        ("RequestFailed", 1)
    );
}

#[test]
fn an_object_that_has_lost_its_annotation_gets_it_again_before_an_upgrade() {
    let mut world = with_chart(json!([namespace("own")]), json!({}));
    world.put(object(
        "v1",
        "Namespace",
        "own",
        json!({ "metadata": { "annotations": { "helm.sh/resource-policy": "Keep" } } }),
    ));
    world.set(Kind::Plugin, "app", json!({ "values": { "manifest": [] } }));
    world.settle();
    assert_eq!((world.records["app"].len(), world.remote.len()), (2, 1));
}

#[test]
fn an_upgrade_waits_until_helms_record_can_be_read_unless_flux_lacks_that_right_too() {
    let local = json!({ "target": "Management", "serviceAccountName": "installer" });
    for (spec, written) in [(json!({}), json!(1)), (local, json!(2))] {
        let mut world = World::dns(spec);
        world.when_set(Kind::Plugin, "dns", json!({ "values": { "a": 1 } })).forbidden.insert("Secret");
        world.when_set(Kind::Plugin, "dns", json!({ "values": { "a": 2 } }));
        world.helm_release("dns").spec(json!({ "values": { "a": written } }));
    }
}

/// The Plugin `app`, after an upgrade has dropped the Namespace `own` from its chart.
fn with_dropped_namespace() -> World {
    let mut world = with_chart(json!([namespace("own")]), json!({}));
    world.when_set(Kind::Plugin, "app", json!({ "values": { "manifest": [] } }));
    world
}

#[test]
fn a_dropped_object_is_annotated_only_while_it_is_the_releases() {
    for (release, policy) in [("app", json!("keep")), ("another", Value::Null)] {
        let mut world = with_dropped_namespace();
        let annotations =
            json!({ "meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": "addons" });
        world.remote.clear();
        world.put(object("v1", "Namespace", "own", json!({ "metadata": { "annotations": annotations } })));
        world.when_set(Kind::Plugin, "app", json!({ "values": { "a": 1 } }));
        let annotations = &world.find("Namespace", "own").unwrap()["metadata"]["annotations"];
        assert_eq!(annotations["helm.sh/resource-policy"], policy, "{release}");
    }
}

#[test]
fn a_dropped_object_is_named_even_after_helm_has_forgotten_its_revision() {
    let mut world = with_dropped_namespace();
    world.records.get_mut("app").unwrap().remove(0);
    removed(&mut world);
    world.report("app").status(json!({ "kept": [{ "name": "own", "role": "Dropped" }] }));
}

#[test]
fn flux_uninstalls_after_a_failed_upgrade_only_with_a_standing_approval() {
    for (on_collateral, strategy) in [("Hold", "rollback"), ("Delete", "uninstall")] {
        let spec = json!({ "onCollateral": on_collateral, "upgrade": { "remediation": { "strategy": "uninstall" } } });
        assert_eq!(
            with_chart(json!([]), spec).at(Kind::HelmRelease, "app")["spec"]["upgrade"]["remediation"]["strategy"],
            strategy
        );
    }
}
