//! Taking over a Helm release: one that is there already, a cluster with two names, and a name with two clusters.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use unmoor_api::keys;
use unmoor_controllers::flux::placement::ReleaseId;
use unmoor_controllers::{Kind, RemoteAnswer, RemoteQuery, WorkloadRequest};
use unmoor_engine::{Effect, ErrorKind, RequestError};

use crate::model::{ALIAS, CLUSTER, NAMESPACE, World, key, object};

/// A cluster on which someone has installed `dns` with these values.
pub fn with_release(values: Value) -> World {
    let mut world = World::empty();
    world.installed.insert("dns".into());
    world.records.insert("dns".into(), vec![values]);
    world
}

fn ready(world: &World, plugin: &str) -> (String, String) {
    let message = world.condition(Kind::Plugin, plugin, "Ready")["message"].as_str().unwrap_or_default();
    (world.reason(Kind::Plugin, plugin, "Ready").to_owned(), message.to_owned())
}

#[test]
fn a_release_is_taken_over_unasked_only_if_it_loses_nothing() {
    let redis = json!({ "redis": { "enabled": true, "password": "hunter2" } });
    for (there, plugin, objection) in [
        (json!({}), json!({}), ""),
        (json!({ "empty": {} }), json!({}), ""),
        (redis.clone(), json!({ "values": { "redis": { "enabled": false, "password": "other" } } }), ""),
        (redis.clone(), json!({ "values": { "redis": "off" } }), ""),
        (redis.clone(), json!({ "upgrade": { "preserveValues": true } }), ""),
        (redis.clone(), json!({ "takeOver": true }), ""),
        (redis.clone(), json!({}), "would drop: redis.enabled, redis.password."),
        (redis, json!({ "values": { "redis": { "enabled": true } } }), "would drop: redis.password."),
        (
            json!({ "chart": "other" }),
            json!({ "values": { "chart": 1 } }),
            "of the chart other and not addon",
        ),
        (json!({ "chart": "other" }), json!({ "takeOver": true }), ""),
        (json!({ "namespace": "other" }), json!({ "takeOver": true }), "unmoor moves no release"),
        (json!({}), json!({ "storageNamespace": "records", "takeOver": true }), "with its record in addons"),
        (json!({}), json!({ "chart": { "name": "org/charts/addon" } }), ""),
        (json!({ "garbled": true }), json!({}), "cannot be compared"),
        (json!({ "garbled": true }), json!({ "takeOver": true }), ""),
        (
            json!({}),
            json!({ "chart": null, "chartRef": { "kind": "OCIRepository", "name": "a" } }),
            "cannot see whether",
        ),
    ] {
        let mut world = with_release(there.clone());
        world.add_plugin("dns", plugin.clone());
        world.settle();
        let (reason, message) = ready(&world, "dns");
        if objection.is_empty() {
            assert_eq!(reason, "Installed", "{there} under {plugin}: {message}");
            continue;
        }
        assert!(
            reason == "Conflict" && message.contains(objection) && !message.contains("hunter2"),
            "{message}"
        );
        world.delete(Kind::Plugin, "dns");
        world.wait(1);
        assert_eq!(
            (world.outcome("dns"), &world.records["dns"][..]),
            ("NeverInstalled".into(), &[there][..])
        );
    }
}

#[test]
fn a_reference_to_a_helm_chart_is_compared_by_the_name_that_flux_has_fetched() {
    for (chart, reason) in [("addon", "Installed"), ("other", "Conflict")] {
        let mut world = with_release(json!({}));
        world.create(Kind::HelmChart, "theirs", json!({ "status": { "observedChartName": chart } }));
        world.add_plugin(
            "dns",
            json!({ "chart": null, "chartRef": { "kind": "HelmChart", "name": "theirs" } }),
        );
        world.settle();
        assert_eq!(ready(&world, "dns").0, reason);
    }
}

#[test]
fn a_plugin_that_has_lost_its_helm_release_needs_no_approval_to_take_its_own_release_back() {
    for values in [json!({ "redis": true }), json!({ "garbled": true })] {
        let mut world = World::dns(json!({ "values": values }));
        world.vanish(Kind::HelmRelease);
        for values in [Value::Null, json!({})] {
            world.set(Kind::Plugin, "dns", json!({ "values": values }));
        }
        world.settle();
        assert_eq!(ready(&world, "dns").0, "Installed", "{values}");
    }
}

#[test]
fn the_keys_of_values_from_count_and_a_missing_source_is_named() {
    let mut world = with_release(json!({ "redis": { "enabled": true }, "a.b": { "list": [1] } }));
    let sources = json!([
        { "kind": "Secret", "name": "values", "optional": true },
        { "kind": "ConfigMap", "name": "one", "valuesKey": "it", "targetPath": r"a\.b.list[0]" },
    ]);
    world.add_plugin("dns", json!({ "valuesFrom": sources }));
    world.create(Kind::Other, "one", json!({ "kind": "ConfigMap", "data": { "it": "1" } }));
    world.put_input("Secret", "unrelated", json!({ "values.yaml": "redis: {enabled: true}" }));
    world.settle();
    let (reason, message) = ready(&world, "dns");
    assert_eq!(reason, "ValuesMissing");
    assert!(
        message.contains("Secret fleet/values does not exist") && message.contains("redis.enabled."),
        "{message}"
    );

    let data = json!({ "values.yaml": STANDARD.encode("\u{feff}redis:\r\n  enabled: true\r\n") });
    world.create(Kind::Other, "values", json!({ "kind": "Secret", "data": data }));
    world.settle();
    assert_eq!(ready(&world, "dns").0, "Installed");
}

#[test]
fn a_release_that_another_helm_release_manages_is_left_to_it() {
    let labels =
        json!({ "helm.toolkit.fluxcd.io/name": "theirs", "helm.toolkit.fluxcd.io/namespace": "flux" });
    let manifest =
        json!([object("v1", "Service", "addons/dns", json!({ "metadata": { "labels": labels } }))]);
    let theirs = |secret: &str| {
        let place = json!({ "secretRef": { "name": secret } });
        json!({ "spec": { "suspend": true, "releaseName": "dns", "storageNamespace": "addons", "kubeConfig": place } })
    };
    type Rival<'a> = &'a dyn Fn(&mut World);
    let rivals: [(Rival, &str); 3] = [
        (
            &|world| world.create(Kind::HelmRelease, "beside", theirs("kubeconfig")),
            "adopt helmrelease beside",
        ),
        (&|world| world.create(Kind::HelmRelease, "flux/theirs", theirs("other")), "in another namespace"),
        (
            &|world| world.put(object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux/theirs", json!({}))),
            "flux/theirs on the workload cluster",
        ),
    ];
    for (current_owner, words) in rivals {
        let mut world = with_release(json!({ "manifest": manifest }));
        current_owner(&mut world);
        world.add_plugin("dns", json!({ "takeOver": true }));
        world.settle();
        let (reason, message) = ready(&world, "dns");
        assert!(reason == "Conflict" && message.contains(words), "{message}");
    }
}

#[test]
fn anothers_helm_release_for_another_release_is_no_rival() {
    let (mut world, place) = (World::empty(), json!({ "secretRef": { "name": "kubeconfig" } }));
    let spec =
        json!({ "suspend": true, "releaseName": "cni", "storageNamespace": "addons", "kubeConfig": place });
    world.create(Kind::HelmRelease, "beside", json!({ "spec": spec }));
    world.add_plugin("dns", json!({}));
    world.settle();
    assert_eq!(ready(&world, "dns").0, "Installed");
}

#[test]
fn a_failed_search_for_a_record_in_another_namespace_starts_no_install_unless_it_is_forbidden() {
    for (kind, reason) in [(ErrorKind::Forbidden, "Progressing"), (ErrorKind::Other, "RequestFailed")] {
        let mut world = with_release(json!({}));
        world.add_plugin("dns", json!({ "storageNamespace": "records" }));
        let cluster = world.clone();
        world.reconcile_with(Kind::Plugin, &key(Kind::Plugin, "dns"), |effect, driver| {
            let Effect::Workload(WorkloadRequest::Inspect(permit, queries)) = effect else { return false };
            for query in queries {
                let answer = match query {
                    RemoteQuery::List { namespace, .. } if namespace.is_empty() => {
                        RemoteAnswer::Failed(RequestError::new(kind, "it failed"))
                    }
                    _ => cluster.inspect(Some(CLUSTER), query),
                };
                driver.observed.workload.inspected(permit.viewpoint(), query.clone(), answer);
            }
            true
        });
        assert_eq!(ready(&world, "dns").0, reason);
        assert_eq!(world.get(Kind::HelmRelease, "dns").is_some(), kind == ErrorKind::Forbidden);
    }
}

fn under_two_names() -> World {
    let mut world = World::with(json!({ "deletionPolicy": "Offboard" }), &[("dns", json!({}))]);
    world.wait(5);
    world.register(ALIAS, json!({ "spec": { "deletionPolicy": "Offboard" } }));
    world.add_plugin("other", json!({ "clusterName": ALIAS, "releaseName": "dns" }));
    world.settle();
    world
}

#[test]
fn a_cluster_with_two_names_has_one_owner_for_each_release() {
    for (gone, owner) in [(&[CLUSTER][..], Some("other")), (&[ALIAS], Some("dns")), (&[CLUSTER, ALIAS], None)]
    {
        let mut world = under_two_names();
        assert_eq!(ready(&world, "other").0, "Conflict");
        gone.iter().for_each(|name| world.delete(Kind::Cluster, name));
        world.wait(5);
        assert_eq!(world.installed.contains("dns"), owner.is_some(), "without {gone:?}");
        assert!(owner.is_none_or(|owner| ready(&world, owner).0 == "Installed"));
    }
}

#[test]
fn of_two_plugins_that_both_have_a_helm_release_either_can_go() {
    for (gone, stays) in [("dns", "other"), ("other", "dns")] {
        let mut world = under_two_names();
        let mut copy = world.at(Kind::HelmRelease, "dns").clone();
        copy["metadata"]["labels"] = json!({ keys::PLUGIN: "other", keys::CLUSTER: ALIAS });
        world.create(Kind::HelmRelease, "other", copy);
        world.settle();
        assert_eq!(
            (&*ready(&world, "other").0, &world.at(Kind::HelmRelease, "other")["spec"]["suspend"]),
            ("Conflict", &json!(true))
        );
        world.delete(Kind::Plugin, gone);
        world.wait(5);
        assert_eq!((&*world.outcome(gone), &*ready(&world, stays).0), ("HandedOver", "Installed"));
        assert!(world.installed.contains("dns"));
    }
}

#[test]
fn accepting_another_cluster_neither_uninstalls_nor_overwrites_what_it_has() {
    for is_deleted in [true, false] {
        let mut world = World::dns(json!({}));
        world.identity = Some("second");
        world.installed.insert("second/dns".into());
        world.records.insert("second/dns".into(), vec![json!({ "theirs": true })]);
        world.settle();
        is_deleted.then(|| world.delete(Kind::Plugin, "dns"));
        world.settle();
        let mut cluster = world.at(Kind::Cluster, CLUSTER)["metadata"]["annotations"].clone();
        cluster.as_object_mut().unwrap().remove(keys::IDENTITY);
        world.edit(Kind::Cluster, CLUSTER, json!({ "metadata": { "annotations": null } }));
        world.edit(Kind::Cluster, CLUSTER, json!({ "metadata": { "annotations": cluster } }));
        world.wait(10);
        assert_eq!(world.records["second/dns"], [json!({ "theirs": true })]);
        match is_deleted {
            true => assert_eq!(world.outcome("dns"), "Abandoned"),
            false => assert_eq!(ready(&world, "dns").0, "Conflict"),
        }
    }
}

#[test]
fn flux_defaults_are_worked_out_as_flux_does() {
    let long = "a".repeat(50);
    for (name, spec, expected) in [
        ("dns", json!({}), "fleet/dns".to_owned()),
        ("dns", json!({ "targetNamespace": "addons" }), "fleet/addons-dns".to_owned()),
        (
            "dns",
            json!({ "targetNamespace": "addons", "releaseName": "x", "storageNamespace": "s" }),
            "s/x".to_owned(),
        ),
        (&long, json!({ "targetNamespace": "addons" }), format!("fleet/addons-{}-893276b59425", &long[..33])),
    ] {
        let release = json!({ "metadata": { "namespace": "fleet", "name": name }, "spec": spec });
        assert_eq!(
            ReleaseId::of_helm_release(&serde_json::from_value(release).unwrap()).to_string(),
            expected
        );
    }
}

#[test]
fn a_missing_source_holds_a_takeover_only_if_a_value_would_change() {
    for (inline, reason) in [("from the Secret", "Installed"), ("a default", "ValuesMissing")] {
        let mut world = with_release(json!({ "password": "from the Secret" }));
        let sources = json!([{ "kind": "Secret", "name": "values", "optional": true }]);
        world.add_plugin("dns", json!({ "values": { "password": inline }, "valuesFrom": sources }));
        world.settle();
        assert_eq!(ready(&world, "dns").0, reason);
    }
}

#[test]
fn a_next_owner_drops_no_value_unasked() {
    let mut world = World::dns(json!({ "values": { "redis": true } }));
    world.add_plugin("next", json!({ "releaseName": "dns" }));
    world.delete(Kind::Plugin, "dns");
    world.wait(5);
    assert_eq!((&*world.outcome("dns"), &*ready(&world, "next").0), ("HandedOver", "Conflict"));
    assert_eq!(world.records["dns"], [json!({ "redis": true })]);
}

#[test]
fn the_revision_that_runs_counts_after_a_failed_upgrade() {
    let mut world = with_release(json!({ "redis": true }));
    world.records.get_mut("dns").unwrap().push(json!({ "status": "failed" }));
    world.add_plugin("dns", json!({ "values": { "status": "" } }));
    world.settle();
    assert!(ready(&world, "dns").1.contains("would drop: redis."));
}

/// A Helm release that the HelmRelease of this name, in the fleet's namespace, has made.
fn made_by(name: &str, mut values: Value) -> World {
    let labels =
        json!({ "helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": NAMESPACE });
    values["manifest"] =
        json!([object("v1", "Service", "addons/dns", json!({ "metadata": { "labels": labels } }))]);
    with_release(values)
}

#[test]
fn having_the_name_of_the_last_helm_release_excuses_no_loss() {
    let sources = json!([{ "kind": "Secret", "name": "values", "optional": true }]);
    for (plugin, reason) in [
        (
            json!({ "chart": null, "chartRef": { "kind": "OCIRepository", "name": "a" }, "values": { "manifest": 1, "redis": 1 } }),
            "Conflict",
        ),
        (json!({ "takeOver": true, "valuesFrom": sources }), "ValuesMissing"),
        (json!({ "takeOver": true }), "Installed"),
    ] {
        let mut world = made_by("dns", json!({ "redis": true }));
        world.add_plugin("dns", plugin);
        world.settle();
        assert_eq!(ready(&world, "dns").0, reason);
    }
}

#[test]
fn a_record_that_was_copied_from_another_cluster_names_no_other_owner() {
    let mut world = made_by("theirs", json!({}));
    world.add_cluster("c0", json!({}));
    world.add_plugin("theirs", json!({ "clusterName": "c0", "releaseName": "dns" }));
    world.settle();
    world.add_plugin("dns", json!({ "values": { "manifest": [] } }));
    world.settle();
    assert_eq!([ready(&world, "theirs").0, ready(&world, "dns").0], ["Installed", "Installed"]);
}

#[test]
fn the_younger_of_two_helm_releases_drops_no_value_when_the_older_goes() {
    let mut world = under_two_names();
    let mut copy = world.at(Kind::HelmRelease, "dns").clone();
    copy["metadata"]["labels"] = json!({ keys::PLUGIN: "other", keys::CLUSTER: ALIAS });
    world.create(Kind::HelmRelease, "other", copy);
    world.settle();
    world.set(Kind::Plugin, "dns", json!({ "values": { "redis": true } }));
    world.settle();
    world.delete(Kind::Plugin, "dns");
    world.wait(5);
    assert!(ready(&world, "other").1.contains("would drop: redis."));
    assert_eq!(world.records["dns"].last(), Some(&json!({ "redis": true })));
}

#[test]
fn a_chart_that_changes_its_name_behind_a_reference_is_not_uninstalled() {
    let reference = json!({ "chart": null, "chartRef": { "kind": "OCIRepository", "name": "a" } });
    let world = World::with(json!({}), &[("dns", reference)]);
    assert_eq!(
        world.at(Kind::HelmRelease, "dns")["spec"]["upgrade"]["chartNameChangeStrategy"],
        "InPlaceUpdate"
    );
}

#[test]
fn a_move_gives_a_release_to_its_owner_in_whichever_order_the_plugins_arrive() {
    let plugin = |greeting: &str| json!({ "releaseName": "dns", "values": { "greeting": greeting } });
    let mut source = World::with(json!({}), &[("owner", plugin("owner"))]);
    source.add_plugin("loser", plugin("loser"));
    source.wait(5);
    let mut target = with_release(json!({ "greeting": "owner" }));
    for name in ["loser", "owner"] {
        let mut copy = source.at(Kind::Plugin, name).clone();
        copy["status"].take();
        target.create(Kind::Plugin, name, copy);
        target.wait(5);
    }
    assert_eq!([ready(&target, "owner").0, ready(&target, "loser").0], ["Installed", "Conflict"]);
    assert!(target.records["dns"].iter().all(|values| values["greeting"] == "owner"));
    target.delete(Kind::Plugin, "owner");
    target.wait(5);
    assert_eq!(ready(&target, "loser").0, "Installed");
    assert_eq!(target.at(Kind::Plugin, "loser")["metadata"]["annotations"][keys::IN_CONFLICT], Value::Null);
}
