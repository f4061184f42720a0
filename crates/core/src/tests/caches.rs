//! What a cache relies on, and which reads a pass does without.

use serde_json::json;

use super::model::{CLUSTER, NAMESPACE, World, key};
use crate::{Freshness, Key, Kind, Object, Packed, Query, Scope, Step};

/// It has objects in every scope.
fn world() -> World {
    let mut world = World::fleet(2, json!({}));
    world.add_plugin("values", json!({ "values": { "a": [null, 0.5, { "b": "c" }] }, "interval": "90s" }));
    world.add_plugin("hosted", json!({ "target": "Management", "serviceAccountName": "helm" }));
    world.link("cluster-api");
    world.settle();
    world
}

#[test]
fn a_packed_object_opens_as_it_was() {
    let garbled = Object::decode(Kind::Plugin, json!({ "metadata": { "name": "dns" }, "spec": 7 }));
    for object in world().objects.values().map(|stored| &stored.object).chain([&garbled]) {
        let opened = Packed::of(object).open();
        assert_eq!(
            (opened.kind(), opened.garbled(), opened.to_json()),
            (object.kind(), object.garbled(), object.to_json())
        );
    }
}

#[test]
fn an_index_finds_what_each_scope_covers() {
    let objects: Vec<Object> = world().objects.values().map(|stored| stored.object.clone()).collect();
    let scopes: Vec<Scope> = objects.iter().flat_map(Scope::around).collect();
    let sorts: std::collections::HashSet<_> = scopes.iter().map(std::mem::discriminant).collect();
    assert_eq!(sorts.len(), 5);
    for (scope, object) in scopes.iter().flat_map(|scope| objects.iter().map(move |object| (scope, object))) {
        assert_eq!(Scope::around(object).contains(scope), scope.covers(object), "{scope:?} {}", object.key());
        assert_eq!(scope.limit() == 1, matches!(scope, Scope::Using(..)));
        assert!(scope.limit() > 0);
    }
}

#[test]
fn a_helm_release_that_does_not_decode_may_use_any_source_of_its_namespace() {
    let garbled = json!({ "metadata": { "namespace": NAMESPACE, "name": "dns" }, "status": 7 });
    let uses = |namespace| {
        Scope::Using(Kind::Chart, Key::new(namespace, "any"))
            .covers(&Object::decode(Kind::Release, garbled.clone()))
    };
    assert!(uses(NAMESPACE) && !uses("other"));
}

/// The lists that a pass makes of the API server.
fn live_lists(world: &mut World, kind: Kind, name: &str) -> Vec<Kind> {
    let mut lists = Vec::new();
    world.pass_with(kind, &key(kind, name), |step, facts| {
        if let (Step::Observe(queries), Freshness::Live) = (step, facts.freshness()) {
            lists.extend(
                queries
                    .iter()
                    .filter_map(|it| if let Query::List(kind, _) = it { Some(*kind) } else { None }),
            );
        }
        false
    });
    lists
}

#[test]
fn a_probe_and_the_end_of_an_uninstall_list_nothing() {
    let mut world = World::with(json!({}), &[("dns", json!({}))]);
    world.memory.probe = None;
    assert_eq!(live_lists(&mut world, Kind::Cluster, CLUSTER), []);

    world.delete(Kind::Plugin, "dns");
    assert_eq!(live_lists(&mut world, Kind::Plugin, "dns"), [Kind::Plugin; 2]);
    world.run_flux();
    assert_eq!(live_lists(&mut world, Kind::Plugin, "dns"), []);
    assert_eq!(world.outcome("dns"), "Uninstalled");
}

#[test]
fn a_teardown_lists_again_only_what_may_have_changed() {
    let mut world = World::with(json!({}), &[("dns", json!({}))]);
    world.delete(Kind::Cluster, CLUSTER);
    assert_eq!(live_lists(&mut world, Kind::Cluster, CLUSTER), [Kind::Plugin, Kind::Release, Kind::Release]);
    world.run_flux();
    assert_eq!(live_lists(&mut world, Kind::Cluster, CLUSTER), [Kind::Plugin, Kind::Release, Kind::Plugin]);
    assert!(world.get(Kind::Cluster, CLUSTER).is_none());
}
