//! What the driver remembers and forgets, and what it tells the runtime.

use std::collections::BTreeMap;

use unmoor_api::ObjectRef;
use unmoor_controllers::fleet::View;
use unmoor_controllers::prelude::*;
use unmoor_controllers::{Driver, Query, RemoteQuery, is_unchanged};
use unmoor_engine::{Freshness, Resource, Selection, WriteResult};

use crate::cluster::permits::permit;
use crate::model::{CLUSTER, NAMESPACE, World, key};

fn widgets() -> Resource {
    Resource::namespaced("example.org", "v1", "Widget", "widgets")
}

/// An object named `dns`.
fn dns(kind: Kind) -> Object {
    Object::decode(kind, json!({ "metadata": { "namespace": NAMESPACE, "name": "dns" } }))
}

fn deletion(kind: Kind) -> Write {
    Write::delete(kind, dns(kind).metadata())
}

#[test]
fn a_contact_outdates_every_read_unless_the_caller_vouches_for_the_live_ones() {
    let mut world = World::dns(json!({}));
    let (plugin, cluster) = (key(Kind::Plugin, "dns"), key(Kind::Cluster, CLUSTER));
    let permit = permit(&mut world).unwrap();
    for (vouches, freshness, restarts) in [(false, Freshness::Cached, 2), (true, Freshness::Live, 1)] {
        let mut driver = Driver::cached(world.now);
        driver.observed.use_live_reads();
        for query in
            [Query::Get(Kind::Plugin, plugin.clone()), Query::CachedGet(Kind::Cluster, cluster.clone())]
        {
            driver.observed.learn(world.answer(query, Freshness::Live));
        }
        assert!(driver.step(|observed| observed.workload.probe(&permit).map(drop)).is_continue());
        driver.observed.workload.probed(&permit, world.probe());
        vouches.then(|| driver.keep_reads());
        let known = driver.step(|it| {
            Ok([it.object(Kind::Plugin, &plugin).is_ok(), it.cached_object(Kind::Cluster, &cluster).is_ok()])
        });
        assert_eq!(known.break_value(), Some(Ok([vouches, false])));
        assert_eq!((driver.observed.freshness(), driver.observed.restarts()), (freshness, restarts));
    }
}

#[test]
fn no_cache_vouches_for_the_objects_of_a_discovered_kind() {
    let world = World::empty();
    let mut observed = Driver::live(world.now).observed;
    let (cluster, cache) = (key(Kind::Cluster, CLUSTER), BTreeMap::new());
    assert!(is_unchanged(&observed, &cluster, &cache));
    observed.learn(world.answer(Query::Select(Selection::all(widgets(), NAMESPACE)), Freshness::Live));
    assert!(!is_unchanged(&observed, &cluster, &cache));
}

#[test]
fn only_a_read_that_asks_for_the_cache_may_lag() {
    let (kind, plugin, scope) = (Kind::Plugin, key(Kind::Plugin, "dns"), Scope::of(NAMESPACE));
    let live = [Query::Get(kind, plugin.clone()), Query::List(kind, scope.clone())];
    let cached = [Query::CachedGet(kind, plugin), Query::CachedList(kind, scope)];
    assert!(!live.iter().any(Query::may_lag) && cached.iter().all(Query::may_lag));
}

#[test]
fn a_reconcile_knows_when_it_began_and_what_became_of_its_writes() {
    let began = crate::model::expect::second(0);
    for (result, has_conflicted, has_removed) in [
        (WriteResult::Done(None), false, true),
        (WriteResult::Conflict, true, false),
        (WriteResult::Failed("no answer in time".into()), false, false),
    ] {
        let mut driver = Driver::live(began);
        driver.wrote(&deletion(Kind::Plugin), result);
        let plugin = key(Kind::Plugin, "dns");
        let known =
            driver.step(|it| Ok((it.began(), it.has_conflicted(), it.has_removed(Kind::Plugin, &plugin))));
        assert_eq!(known.break_value(), Some(Ok((Some(began), has_conflicted, has_removed))));
    }
}

#[test]
fn a_releases_objects_are_read_again_only_after_a_write_that_may_change_them() {
    let (world, account) = (World::empty(), Key::new(NAMESPACE, "installer"));
    let map = ObjectRef::new(("", "ConfigMap"), "addons", "dns");
    for (write, is_read_again) in [
        (deletion(Kind::HelmRelease), true),
        (deletion(Kind::Plugin), true),
        (deletion(Kind::Other).by_account(&account), true),
        (deletion(Kind::HelmChart), false),
    ] {
        let mut driver = Driver::live(world.now);
        world.inspect_as(account.clone(), RemoteQuery::Get(map.clone()), &mut driver.observed);
        driver.wrote(&write, WriteResult::Done(None));
        let read = driver.step(|it| {
            View::as_account(&Context::for_command(it, world.now), account.clone()).get(&map).map(drop)
        });
        assert_eq!(read.is_continue(), is_read_again, "{write}");
    }
}

#[test]
fn a_write_is_sent_in_the_version_and_with_the_rights_that_it_was_given() {
    let (write, account) =
        (Write::delete_from(&widgets(), dns(Kind::Other).metadata()), Key::new(NAMESPACE, "installer"));
    assert_eq!(write.account(), None);
    let write = write.by_account(&account).in_version("v2");
    assert_eq!((write.account(), &*write.resource().api_version()), (Some(&account), "example.org/v2"));
}
