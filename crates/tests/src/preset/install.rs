//! What a preset installs, and what its status says meanwhile.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use unmoor_controllers::Kind::{Cluster, HelmChart, Namespace, Plugin, Preset};
use unmoor_controllers::Object;

use crate::model::expect::State::{Ready, Reconciling, Stalled};
use crate::model::expect::{ON_CHANGE, assert_has, second, until};
use crate::model::{CLUSTER, NAMESPACE, World};

const EVERYWHERE: &str = "Every matching cluster has the Plugin";

fn values(values: Value) -> Value {
    json!({ "template": { "spec": { "values": values } } })
}

/// The cluster `edge` with the preset's Plugin.
fn installed(preset: Value) -> World {
    let mut world = World::fleet(0, preset);
    world.when(|w| w.label(CLUSTER, "prod"));
    world
}

fn one_at_a_time(clusters: usize) -> World {
    World::fleet(clusters, json!({ "rollout": { "maxUnavailable": 1 } }))
}

#[test]
fn a_preset_gives_each_match_a_plugin_with_the_templates_metadata() {
    let metadata = |metadata: Value| json!({ "template": { "metadata": metadata } });
    let mut w =
        World::fleet(0, metadata(json!({ "labels": { "team": "net" }, "annotations": { "note": "a" } })));
    w.preset()
        .is(Ready, "Installed", "No cluster matches")
        .status(json!({ "failed": 0, "ready": 0, "updated": 0 }));
    w.when(|w| w.label(CLUSTER, "prod")).assert_installed(&["dns"]);
    w.preset()
        .is(Ready, "Installed", EVERYWHERE)
        .status(json!({ "failed": 0, "ready": 1, "updated": 1 }))
        .requeues(ON_CHANGE);
    w.plugin("dns-edge").marked(json!({
        "team": "net", "note": "a", "unmoor.dev/preset": "dns", "unmoor.dev/preset-namespace": NAMESPACE,
        "unmoor.dev/inherited": r#"{"annotations":["note"],"labels":["team","unmoor.dev/preset","unmoor.dev/preset-namespace"]}"#,
    }));
    w.when(|w| {
        w.set(Preset, "dns", metadata(json!({ "labels": null })));
        w.set(Preset, "dns", metadata(json!({ "labels": { "tier": "base" } })));
    });
    w.plugin("dns-edge").marked(json!({ "team": null, "tier": "base", "note": "a" }));
}

#[test]
fn overrides_and_templated_values_are_merged_over_the_templates() {
    let mut w = installed(values(json!({ "map": { "a": 1, "b": 1 } })));
    let selector = json!({ "matchLabels": { "env": "prod" } });
    w.when_set(Preset, "dns", json!({
        "overrides": [{ "clusterSelector": selector, "version": "2.0.0", "values": { "map": { "b": 3 } } }],
        "templatedValues": { "list": ["{{ cluster.name }}", "plain"], "map": { "c/d": "{{ cluster.namespace }}" } },
    }));
    w.helm_release("dns-edge")
        .spec(json!({ "values": { "list": ["edge", "plain"], "map": { "a": 1, "b": 3, "c/d": "fleet" } } }));
    assert_has(w.all(HelmChart), json!([{ "spec": { "version": "2.0.0" } }]));
}

#[test]
fn a_preset_takes_back_its_own_choices_and_keeps_those_made_on_a_plugin() {
    let mut w = installed(json!({}));
    let template = w.at(Preset, "dns")["spec"]["template"].clone();
    w.set(Plugin, "dns-edge", json!({ "uninstall": { "keepHistory": true } }));
    w.when_set(Preset, "dns", json!({ "template": { "spec": { "suspend": true } } }));
    w.helm_release("dns-edge").is_suspended_for("PluginSuspended");
    w.plugin("dns-edge").marked(json!({ "unmoor.dev/inherited": r#"{"choices":{"suspend":true},..."# }));
    w.when(|w| {
        w.set(Preset, "dns", json!({ "template": null }));
        w.set(Preset, "dns", json!({ "template": template }));
    });
    w.helm_release("dns-edge").is_not_suspended().spec(json!({ "uninstall": { "keepHistory": true } }));
    w.plugin("dns-edge").marked(json!({ "unmoor.dev/inherited": r#"{"labels":..."# }));
}

#[test]
fn a_change_to_an_immutable_field_leaves_the_plugin_as_it_is() {
    let mut w = installed(json!({}));
    let message =
        "On edge: targetNamespace cannot change...Undo the edit...unmoor -n fleet delete plugin dns-edge";
    w.when_set(Preset, "dns", json!({ "template": { "spec": { "targetNamespace": "other" } } }));
    w.preset().is(Stalled, "ImmutableField", message).events(&["Warning ImmutableField"]).status(json!({
        "failed": 1, "ready": 1, "updated": 0,
        "failures": [{ "cluster": CLUSTER, "namespace": NAMESPACE, "reason": "ImmutableField", "message": "targetNamespace..." }],
    }));
    w.plugin("dns-edge").spec(json!({ "targetNamespace": "addons" }));
}

#[test]
fn a_preset_names_the_plugins_that_have_taken_its_names() {
    let mut w = World::fleet(0, json!({}));
    w.when(|w| {
        for name in ["a", "b"] {
            w.add_plugin(&format!("dns-{name}"), json!({ "clusterName": "none" }));
            w.add_cluster(name, json!({ "env": "prod" }));
        }
    });
    let message = "Also failing: b. On a: Plugin fleet/dns-a exists and is not this preset's...\
        kubectl -n fleet delete plugins.unmoor.dev dns-a --cascade=orphan";
    w.preset().is(Stalled, "Conflict", message).events(&["Warning Conflict"]);
    w.preset().status(
        json!({ "failed": 2, "failures": [{ "cluster": "a" }, { "cluster": "b", "reason": "Conflict" }] }),
    );
}

#[test]
fn a_preset_names_the_pause_or_the_failed_request_that_it_waits_for() {
    let mut w = World::fleet(0, json!({}));
    w.set(Cluster, CLUSTER, json!({ "suspend": true }));
    w.when(|w| w.label(CLUSTER, "prod")).preset().is(Reconciling, "Progressing", "Waiting for edge (paused)");
    w.plugin("dns-edge").is_gone();

    w.unwritable = [Plugin].into();
    let error = "cannot create Plugin fleet/dns-edge: forbidden";
    w.when_set(Cluster, CLUSTER, json!({ "suspend": false })).preset().fails(ON_CHANGE, error).events(&[]);
    w.preset().is(Reconciling, "RequestFailed", &format!("On edge: {error}")).status(json!({ "failed": 1 }));

    let error = "cannot list workloadclusters in fleet: forbidden";
    w.when(|w| w.unreadable = [Cluster].into());
    w.preset().is(Reconciling, "RequestFailed", error).fails(ON_CHANGE, error);
}

#[test]
fn a_template_that_reads_the_origin_fails_without_it() {
    let mut w = World::fleet(
        0,
        json!({ "templatedValues": { "it": "{{ cluster.ref.spec.size | default('none') }}" } }),
    );
    let origin = w.link("kamaji");
    w.label(CLUSTER, "prod");
    w.when_set(origin, CLUSTER, json!({ "size": 3 })).preset().is(Ready, "Installed", EVERYWHERE);
    let message = "On edge: A template uses cluster.ref, and TenantControlPlane fleet/edge does not exist";
    w.when(|w| w.vanish(origin));
    w.preset().is(Stalled, "RenderFailed", message).events(&["Warning RenderFailed"]);
    w.helm_release("dns-edge").spec(json!({ "values": { "it": "3" } }));
}

#[test]
fn a_halted_rollout_goes_on_once_the_plugin_that_failed_is_suspended() {
    let mut w = one_at_a_time(3);
    w.set(Plugin, "dns-c2", json!({ "suspend": true }));
    w.when_set(Preset, "dns", values(json!({ "broken": true })));
    w.preset().is(
        Stalled,
        "RolloutHalted",
        "The change failed on c0, so it reaches no further cluster...edit the preset",
    );
    w.preset().events(&["Warning RolloutHalted"]).status(json!({
        "haltedBy": "fleet/c0", "failed": 1, "ready": 2, "updated": 1,
        "failures": [{ "cluster": "c0", "reason": "PluginFailed", "message": "ReleaseFailed: UpgradeFailed: Helm is done" }],
    }));
    w.plugin("dns-c0")
        .status(json!({ "objects": [{ "kind": "ConfigMap", "name": "dns", "role": "Manifest" }] }));
    w.when_set(Plugin, "dns-c0", json!({ "suspend": true }));
    w.preset().events(&["Warning RolloutHalted: The change failed on c1..."]);
    w.preset().status(json!({ "haltedBy": "fleet/c1", "failed": 1, "ready": 1, "updated": 2 }));
}

#[test]
fn a_plugin_in_flight_keeps_its_place_in_the_rollout_when_its_template_stops_rendering() {
    let mut w = one_at_a_time(2);
    w.flux_runs = false;
    w.when_set(Preset, "dns", values(json!({ "a": 1 })));
    w.preset()
        .is(Reconciling, "Progressing", "Waiting for c0 (Progressing), c1 (its turn)")
        .status(json!({ "ready": 1, "updated": 1 }));
    w.annotate(Cluster, "c1", "zone", "b");
    w.when_set(Preset, "dns", json!({ "templatedValues": { "zone": "{{ cluster.annotations.zone }}" } }));
    w.preset().is(
        Stalled,
        "RenderFailed",
        "On c0: The template at templatedValues.zone uses a variable that is unknown...",
    );
    w.helm_release("dns-c1").spec(json!({ "values": null }));
}

#[test]
fn a_rollout_skips_a_suspended_plugin() {
    let mut w = one_at_a_time(2);
    w.flux_runs = false;
    w.set(Plugin, "dns-c0", json!({ "suspend": true }));
    w.when_set(Preset, "dns", values(json!({ "a": 1 })));
    w.helm_release("dns-c1").spec(json!({ "values": { "a": 1 } }));
    w.preset().is(Reconciling, "Progressing", "Waiting for c1 (Progressing), c0 (unreachable or suspended)");
}

#[test]
fn a_presets_size_is_that_of_the_plugins_that_it_has_or_will_have() {
    let size = |world: &World, name: &str| {
        let decoded = |kind| world.all(kind).into_iter().map(move |it| Object::decode(kind, it));
        let objects = [Cluster, Plugin, Namespace].into_iter().flat_map(decoded);
        let cache: BTreeMap<_, _> = objects.map(|it| ((it.kind(), it.key()), it)).collect();
        let preset = Object::decode(Preset, world.at(Preset, name).clone());
        unmoor_controllers::preset::size(&world.settings, preset.as_preset().unwrap(), &cache)
    };
    let mut w = World::fleet(3, json!({}));
    w.set(Preset, "dns", json!({ "clusterSelector": { "matchLabels": { "env": "none" } } }));
    assert_eq!(size(&w, "dns"), 3);
    w.label("c0", "test");
    for (name, spec, expected) in [
        ("new", json!({}), 2),
        ("unmoor/none", json!({}), 0),
        ("unmoor/all", json!({ "namespaceSelector": {} }), 2),
        ("unmoor/others", json!({ "namespaceSelector": { "matchLabels": { "team": "a" } } }), 0),
    ] {
        w.add_preset_as(name, spec);
        assert_eq!(size(&w, name), expected, "{name}");
    }
}

#[test]
fn only_a_preset_in_the_controllers_namespace_may_select_namespaces() {
    let mut w = installed(json!({}));
    let denied = "namespaceSelector is ignored outside unmoor's own namespace; remove it, or move the preset to unmoor";
    w.when_set(Preset, "dns", json!({ "namespaceSelector": {} }));
    w.preset().is(Stalled, "AccessDenied", denied);

    let (mut w, preset) = (World::empty(), "unmoor/dns");
    w.label(CLUSTER, "prod");
    w.create(Namespace, "unmoor", json!({}));
    w.when(|w| w.add_preset_as(preset, json!({ "namespaceSelector": { "matchLabels": { "team": "a" } } })));
    w.expect(Preset, preset).is(Ready, "Installed", "No cluster matches");
    w.when(|w| w.edit(Namespace, NAMESPACE, json!({ "metadata": { "labels": { "team": "a" } } })));
    w.expect(Preset, preset).is(Ready, "Installed", EVERYWHERE);
    w.plugin("dns-edge").marked(json!({ "unmoor.dev/preset-namespace": "unmoor" }));

    w.when_set(Preset, preset, json!({ "namespaceSelector": null }));
    w.expect(Preset, preset)
        .is(Reconciling, "Progressing", "Waiting for fleet/edge (no longer matches)")
        .requeues(until(60));
    w.expect(Preset, preset)
        .status(json!({ "removal": { "pending": [{ "namespace": NAMESPACE, "since": second(0) }] } }));
    w.delete(Namespace, "unmoor");
    w.when_deleted(Preset, preset).expect(Preset, preset).is_gone();
    w.plugin("dns-edge").is(Ready, "Installed", "Helm is done");
}
