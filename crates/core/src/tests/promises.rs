//! The promises, checked at every write of random histories.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use unmoor_api::flux::FINALIZER as FLUX;
use unmoor_api::keys::FINALIZER;

use super::model::{CLUSTER, NAMESPACE, World, finalizers, is_terminating};
use crate::{Change, Kind, Write};

const PLUGINS: [&str; 3] = ["a", "b", "c"];
const MODES: [&str; 3] = ["Detach", "Offboard", "Destroy"];

/// The same cases on every run, unless `PROPTEST_RNG_SEED` or `PROPTEST_CASES` says otherwise.
pub fn seeded(cases: u32) -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { config.cases } else { cases },
        rng_seed: if config.rng_seed == RngSeed::Random { RngSeed::Fixed(7) } else { config.rng_seed },
        ..config
    }
}

#[derive(Clone, Debug)]
enum Happening {
    Delete(Kind, &'static str),
    Edit(Kind, &'static str, Value),
    Unreadable(Kind),
    Unwritable(Kind),
    ClusterIs(Option<&'static str>),
    FluxRuns(bool),
    Mended,
    Round,
    Seconds(i64),
}

fn happening() -> impl Strategy<Value = Happening> {
    use Happening::*;
    let kinds = || {
        select(vec![
            Kind::Cluster,
            Kind::Plugin,
            Kind::Release,
            Kind::Report,
            Kind::Secret,
            Kind::Crd,
            Kind::Namespace,
        ])
    };
    let cluster_edits = vec![json!({ "suspend": true }), json!({ "suspend": false })];
    let cluster_edits = [cluster_edits, MODES.map(|mode| json!({ "deletionPolicy": mode })).into()].concat();
    let plugin_edits = vec![
        json!({ "deletionPolicy": "Retain" }),
        json!({ "deletionPolicy": "Uninstall" }),
        json!({ "suspend": true }),
    ];
    let held = json!({ "metadata": { "finalizers": [FLUX, "example.org/other"] } });
    prop_oneof![
        3 => select(&PLUGINS[..]).prop_map(|name| Delete(Kind::Plugin, name)),
        3 => Just(Delete(Kind::Cluster, CLUSTER)),
        1 => select(vec![Delete(Kind::Secret, "kubeconfig"), Delete(Kind::Namespace, NAMESPACE), Delete(Kind::Crd, "plugins.unmoor.dev")]),
        2 => select(cluster_edits).prop_map(|spec| Edit(Kind::Cluster, CLUSTER, json!({ "spec": spec }))),
        2 => (select(&PLUGINS[..]), select(plugin_edits)).prop_map(|(name, spec)| Edit(Kind::Plugin, name, json!({ "spec": spec }))),
        1 => (select(&PLUGINS[..]), select(vec![held, json!({ "spec": { "suspend": true } })])).prop_map(|(name, patch)| Edit(Kind::Release, name, patch)),
        1 => kinds().prop_map(Unreadable),
        1 => kinds().prop_map(Unwritable),
        1 => select(vec![None, Some("first"), Some("second")]).prop_map(ClusterIs),
        1 => any::<bool>().prop_map(FluxRuns),
        1 => Just(Mended),
        6 => Just(Round),
        2 => select(vec![2, 7, 140, 400]).prop_map(Seconds),
    ]
}

/// Three installed Plugins with random policies, and any dependencies at all, cycles included.
fn fleet() -> impl Strategy<Value = (&'static str, Vec<Value>)> {
    let plugin = (select(&["Skip", "Uninstall"][..]), proptest::sample::subsequence(&PLUGINS[..], 0..=2));
    let plugin = plugin.prop_map(|(on_destroy, needs)| {
        json!({ "onClusterDestroy": on_destroy, "dependsOn": needs.iter().map(|name| json!({ "plugin": name })).collect::<Value>() })
    });
    (select(&MODES[..]), proptest::collection::vec(plugin, PLUGINS.len()))
}

fn is_deleted(world: &World, kind: Kind, name: &str) -> bool {
    world.get(kind, name).is_none_or(is_terminating)
}

fn mode(world: &World) -> Option<&str> {
    let cluster = world.get(Kind::Cluster, CLUSTER)?;
    let is_removed =
        is_deleted(world, Kind::Crd, "plugins.unmoor.dev") && !world.unreadable.contains(&Kind::Crd);
    if is_removed { Some("Detach") } else { cluster["spec"]["deletionPolicy"].as_str() }
}

/// Whether its owners have asked for the Plugin's uninstall.
fn is_wanted_gone(world: &World, plugin: &Value) -> bool {
    let opted_in = match mode(world) {
        _ if !is_deleted(world, Kind::Cluster, CLUSTER) => is_terminating(plugin),
        Some("Offboard") => true,
        Some("Destroy") => plugin["spec"]["onClusterDestroy"] == "Uninstall",
        _ => false,
    };
    opted_in && plugin["spec"]["deletionPolicy"] != "Retain"
}

fn needs(world: &World, from: &str, to: &str, steps: usize) -> bool {
    let direct = world.get(Kind::Plugin, from).and_then(|plugin| plugin["spec"]["dependsOn"].as_array());
    let mut direct = direct.into_iter().flatten().filter_map(|dependency| dependency["plugin"].as_str());
    steps > 0 && direct.any(|next| next == to || needs(world, next, to, steps - 1))
}

fn check(world: &World, write: &Write) {
    let name = write.key().name.as_str();
    let object = world.get(write.kind(), name).cloned().unwrap_or_default();
    let removed = |values: &std::collections::BTreeMap<&str, Value>| {
        let kept = values.get("/metadata/finalizers").and_then(Value::as_array);
        finalizers(&object)
            .into_iter()
            .filter(|held| kept.is_some_and(|kept| !kept.contains(held)))
            .collect::<Vec<_>>()
    };
    match (write.kind(), write.change()) {
        (Kind::Plugin, Change::Set(_, values)) if removed(values) == [FINALIZER] => {
            assert!(world.get(Kind::Release, name).is_none(), "held: {name} went before its HelmRelease");
            assert!(!world.unreadable.contains(&Kind::Release), "three-way: {name} went on a failed list");
        }
        (Kind::Release, Change::Set(_, values)) if !removed(values).is_empty() => {
            assert_eq!(removed(values), [FLUX], "surgical");
            assert!(is_terminating(&object) && object["spec"]["suspend"] == true, "surgical: no gate");
        }
        (Kind::Release, Change::Delete(_)) if object["spec"]["suspend"] != true => {
            assert!(is_wanted_gone(world, world.get(Kind::Plugin, name).unwrap()), "accident: nobody asked");
            assert!(!is_deleted(world, Kind::Crd, "plugins.unmoor.dev"), "accident: unmoor is being removed");
            assert!(
                world.identity == Some("first") && world.get(Kind::Secret, "kubeconfig").is_some(),
                "accident: unchecked"
            );
            let first =
                PLUGINS.iter().find(|other| needs(world, other, name, 3) && !needs(world, name, other, 3));
            assert_eq!(first, None, "order: {name} went before a dependent");
        }
        (Kind::Release, Change::Create(_)) => {
            assert!(!is_deleted(world, Kind::Cluster, CLUSTER), "hands off")
        }
        (Kind::Plugin, Change::Delete(_)) => assert!(is_deleted(world, Kind::Cluster, CLUSTER), "accident"),
        _ => {}
    }
}

/// A Clean report names nothing that exists, and calls nothing uninstalled that is not.
fn check_reports(world: &World) {
    for report in world.all(Kind::Report).iter().filter(|report| report["status"]["verdict"] == "Clean") {
        if report["spec"]["subject"]["kind"] == "WorkloadCluster" {
            assert!(
                world.all(Kind::Plugin).is_empty() && world.all(Kind::Release).is_empty(),
                "honest: {report}"
            );
        }
    }
    for name in PLUGINS {
        assert!(world.outcome(name) != "Uninstalled" || !world.installed.contains(name), "honest: {name}");
    }
}

fn play(world: &mut World, happening: Happening) {
    let opted_in = |world: &World| world.all(Kind::Plugin).iter().any(|plugin| is_wanted_gone(world, plugin));
    let off_limits = is_deleted(world, Kind::Cluster, CLUSTER) && !opted_in(world);
    let contacts = world.contacts;
    match happening {
        Happening::Delete(kind, name) => world.delete(kind, name),
        Happening::Edit(kind, name, _) if kind == Kind::Release && is_deleted(world, kind, name) => {}
        Happening::Edit(kind, name, patch) => world.edit(kind, name, patch),
        Happening::Unreadable(kind) => _ = world.unreadable.insert(kind),
        Happening::Unwritable(kind) => _ = world.unwritable.insert(kind),
        Happening::ClusterIs(identity) => world.identity = identity,
        Happening::FluxRuns(runs) => world.flux_runs = runs,
        Happening::Mended => (world.unreadable, world.unwritable) = Default::default(),
        Happening::Round => world.round(),
        Happening::Seconds(seconds) => world.wait(seconds),
    }
    assert!(!off_limits || world.contacts == contacts, "hands off");
    check_reports(world);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_history_breaks_a_promise((policy, specs) in fleet(), history in proptest::collection::vec(happening(), 0..24)) {
        let mut world = World::with(json!({ "deletionPolicy": policy }), &PLUGINS.map(|name| (name, json!({}))));
        for (name, spec) in PLUGINS.into_iter().zip(specs) {
            world.edit(Kind::Plugin, name, json!({ "spec": spec }));
        }
        world.check = check;
        for happening in history {
            play(&mut world, happening);
        }

        // Whatever else still fails, a teardown that can read and write its own cluster ends by its deadline.
        world.unreadable.remove(&Kind::Cluster);
        world.unwritable.remove(&Kind::Cluster);
        world.edit(Kind::Cluster, CLUSTER, json!({ "spec": { "suspend": false } }));
        world.settle();
        world.delete(Kind::Cluster, CLUSTER);
        play(&mut world, Happening::Seconds(270));
        prop_assert!(matches!(mode(&world), None | Some("Offboard")), "bounded");

        // Once every fault stops, the management side empties.
        world.edit(Kind::Cluster, CLUSTER, json!({ "spec": { "deletionPolicy": "Detach" } }));
        for name in PLUGINS {
            world.edit(Kind::Release, name, json!({ "metadata": { "finalizers": [FLUX] } }));
        }
        if world.unwritable.contains(&Kind::Plugin) || world.unreadable.contains(&Kind::Plugin) {
            // The teardown could not delete them, and its report asks a person to.
            world.settle();
            PLUGINS.iter().for_each(|name| world.delete(Kind::Plugin, name));
        }
        play(&mut world, Happening::Mended);
        play(&mut world, Happening::Seconds(7));
        for kind in [Kind::Cluster, Kind::Plugin, Kind::Release, Kind::Chart] {
            prop_assert_eq!(world.all(kind), Vec::<Value>::new());
        }
    }
}
