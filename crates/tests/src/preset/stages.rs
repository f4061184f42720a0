//! A rollout's stages, for first installs, changes and removals.

use serde_json::{Value, json};
use unmoor_api::keys;
use unmoor_controllers::Kind;
use unmoor_ops::approve;

use crate::model::expect::State::{Ready, Reconciling, Stalled, Uninstalling};
use crate::model::{World, map_manifest, merge, named};

/// The clusters `c0`, which is the canary, `c1` and `c2`, and a preset whose first stage has these fields.
fn staged(mut canary: Value, template: Value) -> World {
    merge(
        &mut canary,
        json!({ "name": "canary", "clusterSelector": { "matchLabels": { "canary": "true" } } }),
    );
    let mut world = World::empty();
    world.put_input("ConfigMap", "source", json!({ "a": map_manifest("a") }));
    world.add_cluster("c0", json!({ "env": "prod", "canary": "true" }));
    ["c1", "c2"].into_iter().for_each(|name| world.add_cluster(name, json!({ "env": "prod" })));
    let removal = json!({ "settle": "1s", "maxUnapproved": 100 });
    world.add_preset(
        json!({ "rollout": { "stages": [canary] }, "removal": removal, "template": { "spec": template } }),
    );
    world.settle();
    world
}

/// The same with a soak of an hour, after the first install has reached every cluster.
fn soaking(template: Value) -> World {
    let mut world = staged(json!({ "soak": "1h" }), template);
    world.later(3600).preset().is(Ready, "Installed", "...");
    world
}

fn each(world: &World, pointer: &str) -> Vec<Value> {
    let field = |name| world.at(Kind::Plugin, name).pointer(pointer).cloned().unwrap_or_default();
    ["dns-c0", "dns-c1", "dns-c2"].map(field).into()
}

fn having(world: &World) -> Vec<Value> {
    world.each(Kind::Plugin).map(|plugin| plugin["spec"]["clusterName"].clone()).collect()
}

fn change(world: &mut World, values: Value) -> &mut World {
    world.when_set(Kind::Preset, "dns", json!({ "template": { "spec": { "values": values } } }))
}

fn approve(world: &mut World) {
    let preset = named(Kind::Preset, "dns");
    let shown = world.ask(|cx| approve::held(cx, &preset)).unwrap();
    world.ask(|cx| approve::grant(cx, &preset, &shown)).unwrap();
    world.settle();
}

#[test]
fn a_first_install_waits_for_the_canaries() {
    let mut world = staged(json!({ "soak": "1h" }), json!({}));
    world.later(3599).preset().is(
        Reconciling,
        "Soaking",
        "Stage canary has the change, and the next waits until...",
    );
    assert_eq!(having(&world), ["c0"]);
    assert_eq!(having(world.later(1)), ["c0", "c1", "c2"]);
}

#[test]
fn a_second_change_starts_the_soak_anew() {
    let mut world = soaking(json!({}));
    change(&mut world, json!({ "it": 1 })).later(3000);
    change(&mut world, json!({ "it": 2 })).later(3000);
    assert_eq!(each(&world, "/spec/values/it"), [json!(2), Value::Null, Value::Null]);
    assert_eq!(each(world.later(600), "/spec/values/it"), [2, 2, 2]);
}

#[test]
fn a_canary_that_fails_spares_the_rest() {
    let mut world = soaking(json!({}));
    change(&mut world, json!({ "broken": true })).later(7200).preset().is(Stalled, "RolloutHalted", "...");
    assert_eq!(each(&world, "/spec/values/broken"), [json!(true), Value::Null, Value::Null]);
}

#[test]
fn a_new_cluster_does_not_wait_for_a_soak() {
    let mut world = soaking(json!({}));
    change(&mut world, json!({ "it": 1 })).when(|world| world.add_cluster("c3", json!({ "env": "prod" })));
    world.plugin("dns-c3").is(Ready, "Installed", "...");
}

#[test]
fn an_approval_covers_one_change() {
    let mut world = staged(json!({ "approval": true }), json!({}));
    world.preset().is(Reconciling, "AwaitingApproval", "...unmoor -n fleet approve preset dns");
    approve(&mut world);
    assert_eq!(having(&world), ["c0", "c1", "c2"]);
    change(&mut world, json!({ "it": 1 })).later(7200).preset().is(Reconciling, "AwaitingApproval", "...");
    assert_eq!(each(&world, "/spec/values/it"), [json!(1), Value::Null, Value::Null]);
    approve(&mut world);
    assert_eq!(each(&world, "/spec/values/it"), [1, 1, 1]);
}

#[test]
fn an_edit_to_a_source_of_manifests_follows_the_stages() {
    let mut world =
        soaking(json!({ "chart": null, "manifests": [{ "configMapRef": { "name": "source" } }] }));
    let old = each(&world, "/status/manifestsDigest").remove(0);
    let is_old =
        |world: &World| Vec::from_iter(each(world, "/status/manifestsDigest").iter().map(|it| *it == old));
    world.when(|world| world.put_input("ConfigMap", "source", json!({ "a": map_manifest("b") })));
    assert_eq!(is_old(&world), [false, true, true]);
    world.plugin("dns-c1").is(Ready, "Installed", "...");
    assert_eq!(is_old(world.later(3600)), [false; 3]);
}

#[test]
fn a_stage_with_no_clusters_asks_for_approval_of_each_edit_to_a_source() {
    let canary = json!({ "name": "canary", "clusterSelector": { "matchLabels": { "canary": "true" } } });
    let gate =
        json!({ "name": "gate", "approval": true, "clusterSelector": { "matchLabels": { "env": "none" } } });
    for (stages, before_approval) in
        [(json!([canary, gate]), [false, true, true]), (json!([gate, canary]), [true, true, true])]
    {
        let mut world =
            soaking(json!({ "chart": null, "manifests": [{ "configMapRef": { "name": "source" } }] }));
        world.when_set(Kind::Preset, "dns", json!({ "rollout": { "stages": stages } }));
        for content in ["b", "c"] {
            let old = each(&world, "/status/manifestsDigest").remove(0);
            let is_old = |world: &World| {
                Vec::from_iter(each(world, "/status/manifestsDigest").iter().map(|it| *it == old))
            };
            world.when(|world| world.put_input("ConfigMap", "source", json!({ "a": map_manifest(content) })));
            assert_eq!(is_old(&world), before_approval, "{stages} {content}");
            approve(&mut world);
            assert_eq!(is_old(&world), [false; 3]);
        }
    }
}

#[test]
fn the_approval_of_a_stage_with_no_clusters_is_for_every_clusters_source_and_for_no_cluster() {
    let mut world = World::fleet(3, json!({}));
    let put = |world: &mut World, source: &str, content: &str| {
        world.when(|world| world.put_input("ConfigMap", source, json!({ "a": map_manifest(content) })));
    };
    ["a0", "c0", "c1", "c2"].into_iter().for_each(|source| put(&mut world, source, "a"));
    let gate =
        json!({ "name": "gate", "approval": true, "clusterSelector": { "matchLabels": { "env": "none" } } });
    let template = json!({ "spec": { "chart": null, "manifests": [{ "configMapRef": { "name": "{{ cluster.name }}" } }] } });
    world.when(|world| {
        world.add_preset_as("app", json!({ "rollout": { "stages": [gate] }, "template": template }))
    });
    let digest =
        |world: &World| world.at(Kind::Preset, "app")["status"]["stages"][0]["change"]["digest"].clone();
    let first = digest(&world);
    world.annotate(Kind::Preset, "app", keys::APPROVE_STAGE, first.as_str().unwrap());
    world.when(|world| world.add_cluster("a0", json!({ "env": "prod" })));
    world.plugin("app-a0").is(Ready, "Installed", "...");

    // The annotation goes on to another stage, so only the status has this approval.
    world.when(|world| world.annotate(Kind::Preset, "app", keys::APPROVE_STAGE, "another"));
    let installed = world.at(Kind::Plugin, "app-c2")["spec"].clone();
    put(&mut world, "c2", "b");
    assert_eq!(world.reason(Kind::Preset, "app", "Ready"), "AwaitingApproval");
    assert_eq!(world.at(Kind::Plugin, "app-c2")["spec"], installed);
    put(&mut world, "c2", "a");
    assert_eq!(world.at(Kind::Preset, "app")["status"]["stages"][0]["change"]["approved"], first);
}

#[test]
fn removals_meet_the_canaries_first() {
    let unselect = json!({ "clusterSelector": { "matchLabels": { "env": "none" } } });
    for is_deleted in [true, false] {
        let mut world = soaking(json!({}));
        match is_deleted {
            true => world.when_deleted(Kind::Preset, "dns"),
            false => world.when_set(Kind::Preset, "dns", unselect.clone()),
        };
        assert_eq!(having(world.later(5).later(3500)), ["c1", "c2"]);
        assert_eq!(world.reason(Kind::Preset, "dns", "Ready"), "Soaking");
        world.later(100).assert_installed(&[]);
    }
}

#[test]
fn an_uninstall_that_fails_on_a_canary_spares_the_rest() {
    let mut world = soaking(json!({ "values": { "failingHook": true } }));
    world.when_deleted(Kind::Preset, "dns").later(5).later(7200);
    assert_eq!(
        Vec::from_iter(each(&world, "/metadata/deletionTimestamp").iter().map(Value::is_string)),
        [true, false, false]
    );
}

#[test]
fn a_canary_that_is_cut_off_after_a_change_holds_it_back_until_it_is_suspended() {
    let mut world = soaking(json!({}));
    world.add_cluster("c3", json!({ "env": "prod", "canary": "true" }));
    change(&mut world, json!({ "it": 1 })).when_set(
        Kind::Cluster,
        "c3",
        json!({ "kubeConfig": { "secretRef": { "name": "lost" } } }),
    );
    assert_eq!(each(world.later(7200), "/spec/values/it"), [json!(1), Value::Null, Value::Null]);
    world.when_set(Kind::Plugin, "dns-c3", json!({ "suspend": true }));
    assert_eq!(each(world.later(3600), "/spec/values/it"), [1, 1, 1]);
}

#[test]
fn a_paused_canary_that_holds_removals_back_is_named_with_a_remedy() {
    let mut world = soaking(json!({}));
    world.when_set(Kind::Cluster, "c0", json!({ "suspend": true }));
    world.when_set(Kind::Preset, "dns", json!({ "clusterSelector": { "matchLabels": { "env": "none" } } }));
    world.later(5).preset().is(Reconciling, "Progressing", "...wait for c0...Retain on Plugin fleet/dns-c0");
    world.when_set(Kind::Plugin, "dns-c0", json!({ "deletionPolicy": "Retain" }));
    assert_eq!(having(world.later(3600)), ["c0"]);
}

#[test]
fn a_release_is_handed_to_a_preset_with_other_canaries() {
    let mut world = soaking(json!({}));
    world.edit(Kind::Cluster, "c1", json!({ "metadata": { "labels": { "early": "true" } } }));
    let first = json!({ "name": "early", "clusterSelector": { "matchLabels": { "early": "true" } } });
    world.add_preset_as(
        "heir",
        json!({ "rollout": { "stages": [first] }, "template": { "spec": { "releaseName": "dns" } } }),
    );
    world.when_deleted(Kind::Preset, "dns");
    [5, 30, 3600, 30, 30].into_iter().for_each(|seconds| world.wait(seconds));
    world.preset().is_gone();
    assert_eq!(["dns-c0", "dns-c1", "dns-c2"].map(|plugin| world.outcome(plugin)), ["HandedOver"; 3]);
}

#[test]
fn a_deleted_preset_that_waits_for_anothers_stages_has_not_failed() {
    let mut world = soaking(json!({}));
    world.add_preset_as("base", json!({ "removal": { "settle": "1s" } }));
    world
        .when_set(
            Kind::Preset,
            "dns",
            json!({ "template": { "spec": { "dependsOn": [{ "preset": "base" }] } } }),
        )
        .later(3600);
    world.when(|world| ["base", "dns"].into_iter().for_each(|name| world.delete(Kind::Preset, name)));
    world.later(5).later(60).expect(Kind::Preset, "base").is(
        Uninstalling,
        "WaitingForDependents",
        "...why preset dns",
    );
    world.later(3600).later(60).assert_installed(&[]);
}
