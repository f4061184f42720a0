//! What `approve` finds held.

use serde_json::json;
use unmoor_controllers::Kind;
use unmoor_ops::named::Named;
use unmoor_ops::{approve, status, why};

use crate::model::{CLUSTER, World, key, named, widget, widget_crd};
use crate::plugin::collateral::{approve, held, with_chart};

/// Adds a preset of the namespace `unmoor` that reaches `edge`, and a Widget that its removal there would destroy.
fn add_preset_with_collateral(world: &mut World, preset: &str) {
    world.label(CLUSTER, "prod");
    world.create(Kind::Namespace, "unmoor", json!({}));
    let template = json!({ "spec": { "values": { "manifest": [widget_crd()] } } });
    world.add_preset_as(preset, json!({ "namespaceSelector": {}, "template": template }));
    world.wait(2);
    world.put(widget("shop/a", json!({})));
}

#[test]
fn approve_finds_a_presets_plugin_in_a_namespace_that_it_no_longer_selects() {
    let (mut world, preset) = (World::empty().running(), "unmoor/app");
    add_preset_with_collateral(&mut world, preset);
    world.when_set(Kind::Preset, preset, json!({ "namespaceSelector": null })).later(60).later(11);
    assert_eq!(held(&world, "app-edge"), ["Crd Widget 1"]);
    approve(&mut world, Kind::Preset, preset);
    world.wait(11);
    assert_eq!(world.outcome("app-edge"), "Uninstalled");
}

#[test]
fn approve_tells_a_removal_that_is_not_yet_checked_from_one_that_holds_nothing() {
    let mut world = with_chart(json!([widget_crd()]), json!({}));
    world.put(widget("shop/a", json!({})));
    let named = Named { kind: Kind::Plugin, key: key(Kind::Plugin, "app") };
    let counts = |world: &mut World| {
        world.ask(|cx| approve::held(cx, &named)).map(|held| [held.unchecked.len(), held.plugins.len()])
    };
    assert!(counts(&mut world).unwrap_err().contains("is not being deleted"));
    world.delete(Kind::Plugin, "app");
    assert_eq!(counts(&mut world), Ok([1, 0]));
    world.wait(11);
    assert_eq!(counts(&mut world), Ok([0, 1]));
}

#[test]
fn without_the_lease_each_command_still_finds_a_presets_plugins_in_other_namespaces() {
    let (mut world, preset) = (World::empty(), "unmoor/app");
    add_preset_with_collateral(&mut world, preset);
    world.when_deleted(Kind::Plugin, "app-edge").later(11);
    let preset = named(Kind::Preset, preset);
    let found = [
        world.ask(|cx| approve::held(cx, &preset)).unwrap().plugins.len(),
        world.ask(|cx| status::of_object(cx, &preset)).unwrap().other_plugins.len(),
        world.ask(|cx| why::explain(cx, &preset)).unwrap().finding.because.len(),
    ];
    assert_eq!(found, [1, 1, 1]);
}
