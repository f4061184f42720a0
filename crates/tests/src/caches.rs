//! What a cache relies on, and which live reads a reconcile avoids.

use std::collections::BTreeMap;

use serde_json::json;
use unmoor_controllers::{Compact, Driver, Kind, Object, Query, Scope, WorkloadRequest, is_unchanged};
use unmoor_engine::{Effect, Freshness, Key, Requeue};

use crate::model::{CLUSTER, NAMESPACE, World, key};

/// A world with objects in every scope.
fn world() -> World {
    let mut world = World::fleet(2, json!({}));
    world.add_plugin("values", json!({ "values": { "a": [null, 0.5, 0.9999999999999999, 1.0715660391465826e-75, { "b": "c" }] }, "interval": "90s" }));
    world.add_plugin("hosted", json!({ "target": "Management", "serviceAccountName": "helm" }));
    world.link("cluster-api");
    world.settle();
    world
}

#[test]
fn a_compact_object_decodes_as_it_was() {
    let undecodable = Object::decode(Kind::Plugin, json!({ "metadata": { "name": "dns" }, "spec": 7 }));
    for object in world().objects.values().map(|stored| &stored.object).chain([&undecodable]) {
        let opened = Compact::of(object).open();
        assert_eq!(
            (opened.kind(), opened.undecodable(), opened.to_json()),
            (object.kind(), object.undecodable(), object.to_json())
        );
    }
}

#[test]
fn a_plugin_or_a_helm_release_is_not_kept_decoded() {
    for object in world().objects.values().map(|stored| &stored.object) {
        let is_shared = std::ptr::eq(Compact::of(object).open().metadata(), object.metadata());
        assert_eq!(is_shared, !matches!(object.kind(), Kind::Plugin | Kind::HelmRelease), "{}", object.key());
    }
}

#[test]
fn a_chart_that_is_being_deleted_does_not_keep_its_repository() {
    let mut world = World::dns(json!({}));
    let chart = world.all(Kind::HelmChart)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    world.hold(Kind::HelmChart, &chart, &["example.org/backup"]);
    world.delete(Kind::Plugin, "dns");
    world.settle();
    assert_eq!([Kind::HelmChart, Kind::HelmRepository].map(|kind| world.all(kind).len()), [1, 0]);
}

#[test]
fn an_index_finds_what_each_scope_covers() {
    let objects: Vec<Object> = world().objects.values().map(|stored| stored.object.clone()).collect();
    let scopes: Vec<Scope> = objects.iter().flat_map(Scope::around).collect();
    let sorts: std::collections::HashSet<_> = scopes.iter().map(std::mem::discriminant).collect();
    assert_eq!(sorts.len(), 6);
    for (scope, object) in scopes.iter().flat_map(|scope| objects.iter().map(move |object| (scope, object))) {
        assert_eq!(Scope::around(object).contains(scope), scope.covers(object), "{scope:?} {}", object.key());
        assert_eq!(scope.limit() == 1, matches!(scope, Scope::Using(..)));
        assert!(scope.limit() > 0);
    }
}

#[test]
fn a_helm_release_that_does_not_decode_may_use_any_source_of_its_namespace() {
    let undecodable = json!({ "metadata": { "namespace": NAMESPACE, "name": "dns" }, "status": 7 });
    let uses = |namespace| {
        Scope::Using(Kind::HelmChart, Key::new(namespace, "any"))
            .covers(&Object::decode(Kind::HelmRelease, undecodable.clone()))
    };
    assert!(uses(NAMESPACE) && !uses("other"));
}

/// The lists that a reconcile makes of the API server.
fn live_lists(world: &mut World, kind: Kind, name: &str) -> Vec<Kind> {
    let mut lists = Vec::new();
    world.reconcile_with(kind, &key(kind, name), |step, Driver { observed, .. }| {
        if let (Effect::Read(queries), Freshness::Live) = (step, observed.freshness()) {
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
    let mut world = World::dns(json!({}));
    world.history.probe = None;
    assert_eq!(live_lists(&mut world, Kind::Cluster, CLUSTER), []);

    world.delete(Kind::Plugin, "dns");
    assert!(live_lists(&mut world, Kind::Plugin, "dns").ends_with(&[Kind::Plugin, Kind::HelmRelease]));
    world.run_flux();
    assert_eq!(live_lists(&mut world, Kind::Plugin, "dns"), []);
    assert_eq!(world.outcome("dns"), "Uninstalled");
}

#[test]
fn a_teardown_lists_again_only_what_may_have_changed() {
    let mut world = World::dns(json!({}));
    world.delete(Kind::Cluster, CLUSTER);
    assert_eq!(
        live_lists(&mut world, Kind::Cluster, CLUSTER),
        [Kind::Plugin, Kind::HelmRelease, Kind::HelmRelease]
    );
    world.run_flux();
    assert_eq!(
        live_lists(&mut world, Kind::Cluster, CLUSTER),
        [Kind::Plugin, Kind::HelmRelease, Kind::Plugin]
    );
    assert!(world.get(Kind::Cluster, CLUSTER).is_none());
}

/// The kinds of which the Plugin's reconcile gets an object from the API server, round by round.
fn live_gets(world: &mut World) -> Vec<Vec<Kind>> {
    let mut rounds = Vec::new();
    world.reconcile_with(Kind::Plugin, &key(Kind::Plugin, "dns"), |step, Driver { observed, .. }| {
        if let (Effect::Read(queries), Freshness::Live) = (step, observed.freshness()) {
            let kind = |query: &Query| if let Query::Get(kind, _) = query { Some(*kind) } else { None };
            rounds.push(queries.iter().filter_map(kind).collect());
        }
        false
    });
    rounds
}

#[test]
fn a_removal_reads_its_cluster_and_its_helm_release_together_after_its_plugin() {
    let mut world = World::dns(json!({}));
    world.delete(Kind::Plugin, "dns");
    let rounds = live_gets(&mut world);
    assert_eq!(rounds[0], [Kind::Plugin]);
    assert!([Kind::Cluster, Kind::Namespace, Kind::HelmRelease].iter().all(|kind| rounds[1].contains(kind)));
}

#[test]
fn only_the_first_check_after_an_uninstall_does_without_the_crds() {
    let obstacles: [fn(&mut World); 4] = [
        |_| {},
        |world| _ = world.stuck.insert("dns".to_owned()),
        |world| world.set(Kind::Cluster, CLUSTER, json!({ "suspend": true })),
        |world| _ = world.unreadable.insert(Kind::Secret),
    ];
    for (number, error) in obstacles.into_iter().enumerate() {
        let mut world = World::dns(json!({}));
        world.delete(Kind::Plugin, "dns");
        assert!(live_gets(&mut world).concat().contains(&Kind::Crd));
        world.run_flux();
        error(&mut world);
        world.delete(Kind::Crd, "plugins.unmoor.dev");

        assert_eq!(live_gets(&mut world).concat().contains(&Kind::Crd), number > 0);
        assert!(world.get(Kind::Plugin, "dns").is_none());
        assert_eq!(world.outcome("dns"), if number > 0 { "Unverified" } else { "Uninstalled" });
    }
}

#[test]
fn a_removal_only_confirms_the_last_probe_and_a_routine_probe_asks_for_everything() {
    let mut world = World::dns(json!({}));
    let probes = |world: &mut World, kind, name| {
        let mut probes = Vec::new();
        world.reconcile_with(kind, &key(kind, name), |step, _| {
            if let Effect::Workload(WorkloadRequest::Probe(permit)) = step {
                probes.push((**permit).clone());
            }
            false
        });
        probes.remove(0)
    };
    let routine = probes(&mut world, Kind::Cluster, CLUSTER);
    assert_eq!(routine.expected(), None);

    world.history.probe =
        Some(unmoor_controllers::ProbeRecord::new(&routine, world.probe(), world.now, Default::default()));
    world.delete(Kind::Plugin, "dns");
    assert_eq!(probes(&mut world.clone(), Kind::Plugin, "dns").expected(), world.probe().ok().as_ref());

    world.set(Kind::Cluster, CLUSTER, json!({ "probeInterval": "2m" }));
    assert_eq!(probes(&mut world, Kind::Plugin, "dns").expected(), None);
}

#[test]
fn a_failed_uninstall_leaves_the_retries_to_its_clusters_probes() {
    let mut world = World::dns(json!({}));
    let (identity, plugin) = (world.identity.take(), key(Kind::Plugin, "dns"));
    world.delete(Kind::Plugin, "dns");
    assert_eq!(world.reconcile(Kind::Plugin, &plugin), Requeue::RETRY);
    world.reconcile(Kind::Cluster, &key(Kind::Cluster, CLUSTER));
    assert_eq!(world.reconcile(Kind::Plugin, &plugin), Requeue::ON_CHANGE);

    world.identity = identity;
    world.settle();
    assert_eq!(world.outcome("dns"), "Uninstalled");

    // Flux is still trying, and must be stopped if another cluster answers.
    let mut world = World::dns(json!({}));
    world.flux_runs = false;
    world.delete(Kind::Plugin, "dns");
    world.settle();
    world.identity = None;
    world.settle();
    assert_eq!(world.reason(Kind::Plugin, "dns", "UninstallFailed"), "ClusterUnreachable");
    assert_eq!(world.reconcile(Kind::Plugin, &plugin), Requeue::RETRY);

    // Nothing probes a cluster that is being offboarded but its teardown.
    let mut world = World::with(json!({ "deletionPolicy": "Offboard" }), &[("dns", json!({}))]);
    world.identity = None;
    world.settle();
    world.delete(Kind::Cluster, CLUSTER);
    world.settle();
    assert!(world.reconcile(Kind::Cluster, &key(Kind::Cluster, CLUSTER)).retry);
}

/// Deletes the Plugin, and returns whether its reads hold at its first request to the cluster, after this change.
fn reads_hold_after(change: fn(&mut World)) -> bool {
    let mut world = World::dns(json!({}));
    world.delete(Kind::Plugin, "dns");
    let (mut seen, mut holds) = (world.clone(), None);
    world.reconcile_with(Kind::Plugin, &key(Kind::Plugin, "dns"), |effect, driver| {
        if holds.is_none() && matches!(effect, Effect::Workload(_)) {
            change(&mut seen);
            let cache: BTreeMap<_, _> =
                seen.objects.iter().map(|(id, it)| (id.clone(), it.object.clone())).collect();
            holds = Some(is_unchanged(&driver.observed, &key(Kind::Cluster, CLUSTER), &cache));
        }
        false
    });
    holds.unwrap()
}

/// The reconcile writes the Plugin's status before its first request, so a newer revision is at least the second.
fn twice(world: &mut World, kind: Kind, name: &str) {
    ["a", "b"].iter().for_each(|value| world.annotate(kind, name, "example.org/note", value));
}

#[test]
fn reads_are_kept_after_a_contact_unless_an_event_has_changed_one() {
    let unrelated: [fn(&mut World); 2] = [|_| {}, |w| w.register("other", json!({}))];
    let related: [fn(&mut World); 7] = [
        |w| twice(w, Kind::Plugin, "dns"),
        |w| w.delete(Kind::Cluster, CLUSTER),
        |w| w.delete(Kind::Namespace, NAMESPACE),
        |w| w.delete(Kind::Crd, "plugins.unmoor.dev"),
        |w| w.set(Kind::HelmRelease, "dns", json!({ "suspend": true })),
        |w| w.vanish(Kind::HelmRelease),
        |w| w.add_plugin("shop", json!({ "dependsOn": [{ "plugin": "dns" }] })),
    ];
    assert_eq!(unrelated.map(reads_hold_after), [true; 2]);
    assert_eq!(related.map(reads_hold_after), [false; 7]);
}

#[test]
fn a_reconcile_that_only_waits_for_flux_makes_no_request() {
    for (kind, name) in [(Kind::Plugin, "dns"), (Kind::Cluster, CLUSTER)] {
        let mut world = World::without_flux();
        world.when_deleted(kind, name);
        let requeue = world.reconcile_with(kind, &key(kind, name), |effect, driver| {
            assert!(
                matches!(effect, Effect::Read(_)) && driver.observed.freshness() == Freshness::Cached,
                "{effect:?}"
            );
            false
        });
        assert!(requeue.until.is_some(), "{kind:?}");
    }
}

#[test]
fn an_edit_ends_a_teardowns_wait_for_flux() {
    let mut world = World::without_flux();
    world.when_deleted(Kind::Cluster, CLUSTER).when_set(
        Kind::Cluster,
        CLUSTER,
        json!({ "deletionPolicy": "Destroy" }),
    );
    world.cluster().status(json!({ "teardown": { "mode": "Destroy" } }));
}

#[test]
fn a_helm_release_that_is_resumed_ends_a_teardowns_wait_for_flux() {
    let mut world = World::without_flux();
    world.when_deleted(Kind::Cluster, CLUSTER).set(Kind::HelmRelease, "dns", json!({ "suspend": false }));
    world.reconcile(Kind::Cluster, &key(Kind::Cluster, CLUSTER));
    world.helm_release("dns").is_suspended_for("Leaving");
}

#[test]
fn a_teardowns_wait_for_flux_does_not_outlast_its_deadline() {
    let mut world = World::without_flux();
    world.set(Kind::Cluster, CLUSTER, json!({ "teardownTimeout": "4s" }));
    world.when_deleted(Kind::Cluster, CLUSTER).later(4).cluster().is_gone();
}

#[test]
fn a_cache_that_lacks_a_crd_does_not_keep_an_addon() {
    let mut world = World::dns(json!({}));
    world.stale.insert(Kind::Crd, Vec::new());
    assert_eq!(world.when_deleted(Kind::Plugin, "dns").outcome("dns"), "Uninstalled");
}

#[test]
fn a_report_that_the_cache_lacks_is_read_once_its_creation_has_failed() {
    let mut world = World::dns(json!({}));
    world.unanswered.insert(Kind::Report);
    world.stale.insert(Kind::Report, Vec::new());
    world.when_deleted(Kind::Plugin, "dns").plugin("dns").is_gone();
    assert_eq!(world.all(Kind::Report).len(), 1);
}

#[test]
fn a_dependent_that_only_the_cache_still_shows_holds_up_no_uninstall() {
    let mut world = World::with(
        json!({}),
        &[("dns", json!({})), ("shop", json!({ "dependsOn": [{ "plugin": "dns" }] }))],
    );
    world.when_deleted(Kind::Plugin, "dns");
    world.stale.insert(Kind::Plugin, world.all(Kind::Plugin));
    world.set(Kind::Plugin, "shop", json!({ "dependsOn": [] }));
    world.reconcile(Kind::Plugin, &key(Kind::Plugin, "dns"));
    world.run_flux();
    world.assert_installed(&["shop"]);
}

#[test]
fn an_upgrade_that_has_nothing_to_protect_needs_no_probe() {
    let mut world = World::dns(json!({}));
    world.set(Kind::Plugin, "dns", json!({ "values": { "a": 1 } }));
    world.reconcile_with(Kind::Plugin, &key(Kind::Plugin, "dns"), |effect, _| {
        assert!(!matches!(effect, Effect::Workload(WorkloadRequest::Probe(_))));
        false
    });
    world.helm_release("dns").spec(json!({ "values": { "a": 1 } }));
}
