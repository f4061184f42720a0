//! What can happen to one cluster, its Plugins, a preset and a policy.

use proptest::prelude::*;
use proptest::sample::select;
use unmoor_controllers::DrainKind;
use unmoor_controllers::prelude::*;

use super::controller::{Controller, Fault};
use super::liveness;
use super::oracle::Breach;
use crate::model::{
    CLUSTER, NAMESPACE, World, finalizers, is_terminating, items, origin, reference, widget, widget_crd,
};

pub const FOREIGN: &str = "example.org/other";
const PLUGINS: [&str; 5] = ["a", "b", "dns-edge", "heir", "local"];

pub type History = Vec<Happening>;

#[derive(Clone, Debug, PartialEq)]
pub enum Happening {
    Create(Kind, &'static str),
    /// A part of the spec, as JSON.
    Edit(Kind, &'static str, &'static str),
    Label(&'static str),
    Delete(Kind, &'static str),
    /// Someone else's finalizer is added.
    Hold(Kind, &'static str),
    /// A person takes every finalizer off a deleted object.
    Strip(Kind, &'static str),
    /// `clusterctl move` annotates and deletes it.
    Move(Kind, &'static str),
    /// Kubernetes deletes what is in a deleted namespace.
    EmptyNamespace,
    /// A user makes a Widget of this name on the workload cluster. One that is `slow` has a finalizer for good.
    MakeWidget(&'static str),
    DeleteWidget(&'static str),
    /// A person approves what the Plugin `a` shows.
    Approve,
    ClusterIs(Option<&'static str>),
    FluxRuns(bool),
    Unreadable(Kind),
    Unwritable(Kind),
    Lag(Kind),
    /// It strikes after this many more requests.
    Fail(usize, Fault),
    Relist,
    Mended,
    Restart,
    /// So many requests, of the reconcile that the second number picks.
    Requests(usize, usize),
    FluxReconciles,
    /// Everything that is due now.
    Run,
    Seconds(i64),
    /// Everything that is due now, and then that at this later time.
    Wait(i64),
}

const CLUSTER_EDITS: [&str; 8] = [
    r#"{"deletionPolicy":"Detach"}"#,
    r#"{"deletionPolicy":"Offboard"}"#,
    r#"{"deletionPolicy":"Destroy"}"#,
    r#"{"deletionPolicy":"Destroy","drain":["LoadBalancers"]}"#,
    r#"{"suspend":true}"#,
    r#"{"suspend":false}"#,
    r#"{"clusterRef":null}"#,
    r#"{"clusterRef":{"apiGroup":"cluster.x-k8s.io","kind":"Cluster","name":"edge"}}"#,
];
const PLUGIN_EDITS: [&str; 12] = [
    r#"{"deletionPolicy":"Purge"}"#,
    r#"{"onCollateral":"Delete"}"#,
    r#"{"deletionPolicy":"Retain"}"#,
    r#"{"deletionPolicy":"Uninstall"}"#,
    r#"{"onClusterDestroy":"Uninstall"}"#,
    r#"{"suspend":true}"#,
    r#"{"dependsOn":[{"plugin":"a"}]}"#,
    r#"{"dependsOn":[{"plugin":"b"}]}"#,
    r#"{"dependsOn":[{"preset":"dns"}]}"#,
    r#"{"values":{"failingHook":true}}"#,
    r#"{"values":{"stuck":true}}"#,
    r#"{"uninstall":{"disableHooks":true}}"#,
];
const PRESET_EDITS: [&str; 3] = [
    r#"{"templatedValues":{"it":"{{ nothing }}"}}"#,
    r#"{"templatedValues":{"it":"{{ cluster.name }}"}}"#,
    r#"{"template":{"spec":{"deletionPolicy":"Retain"}}}"#,
];

fn arrangement() -> impl Strategy<Value = Happening> {
    use Happening::*;
    let source = origin("cluster-api");
    let objects = [
        (Kind::Plugin, "heir"),
        (Kind::Plugin, "local"),
        (Kind::Policy, "policy"),
        (Kind::Policy, "hold"),
        (Kind::Other, "gate"),
        (Kind::Preset, "dns"),
    ];
    prop_oneof![
        4 => select(&CLUSTER_EDITS[..]).prop_map(|spec| Edit(Kind::Cluster, CLUSTER, spec)),
        5 => (select(&PLUGINS[..2]), select(&PLUGIN_EDITS[..])).prop_map(|(name, spec)| Edit(Kind::Plugin, name, spec)),
        4 => select(objects.to_vec()).prop_map(|(kind, name)| Create(kind, name)),
        3 => select(vec![MakeWidget("one"), MakeWidget("two"), MakeWidget("slow")]),
        2 => select(vec![Hold(Kind::HelmRelease, "a"), ClusterIs(None), FluxRuns(false)]),
        1 => select(vec![
            Hold(Kind::Cluster, CLUSTER), Edit(Kind::HelmRelease, "a", r#"{"suspend":true}"#),
            Edit(source, CLUSTER, r#"{"paused":true}"#), Edit(source, CLUSTER, r#"{"paused":false}"#),
        ]),
    ]
}

fn removal() -> impl Strategy<Value = Happening> {
    use Happening::*;
    let source = origin("cluster-api");
    prop_oneof![
        6 => select(&PLUGINS[..]).prop_map(|name| Delete(Kind::Plugin, name)),
        6 => Just(Delete(Kind::Cluster, CLUSTER)),
        2 => select(vec![Label("test"), Label("test"), Label("prod"), Delete(Kind::Preset, "dns")]),
        4 => select(vec![
            Delete(source, CLUSTER), Delete(source, CLUSTER), Delete(Kind::Secret, "kubeconfig"), Delete(Kind::HelmRelease, "a"),
            Delete(Kind::Other, "gate"), Delete(Kind::Namespace, NAMESPACE), Delete(Kind::Crd, "plugins.unmoor.dev"),
            Move(Kind::Cluster, CLUSTER), Move(Kind::Plugin, "a"), Move(source, CLUSTER),
        ]),
    ]
}

fn happening() -> impl Strategy<Value = Happening> {
    use Happening::*;
    let source = origin("cluster-api");
    let cached = vec![
        Kind::Cluster,
        Kind::Plugin,
        Kind::Preset,
        Kind::HelmRelease,
        Kind::Report,
        Kind::Namespace,
        Kind::Crd,
        source,
    ];
    let kinds = || {
        select([cached.clone(), vec![Kind::HelmRelease, Kind::Secret, Kind::Policy, Kind::Other]].concat())
    };
    let again = [(Kind::Cluster, CLUSTER), (Kind::Plugin, "a"), (source, CLUSTER)];
    prop_oneof![
        3 => arrangement(),
        5 => removal(),
        1 => select(&PRESET_EDITS[..]).prop_map(|spec| Edit(Kind::Preset, "dns", spec)),
        2 => select([&again[..], &[(Kind::Secret, "kubeconfig"), (Kind::Other, "data")]].concat()).prop_map(|(kind, name)| Create(kind, name)),
        1 => select(again.to_vec()).prop_map(|(kind, name)| Strip(kind, name)),
        2 => select(vec![ClusterIs(None), ClusterIs(Some("first")), ClusterIs(Some("second")), FluxRuns(false), FluxRuns(true), EmptyNamespace]),
        3 => prop_oneof![kinds().prop_map(Unreadable), kinds().prop_map(Unwritable), select(cached.clone()).prop_map(Lag)],
        2 => (0..40usize, select(&[Fault::Refused, Fault::Conflict, Fault::LostReply][..])).prop_map(|(after, fault)| Fail(after, fault)),
        4 => select(vec![Restart, Restart, Relist, Mended, FluxReconciles]),
        6 => (1..30usize, 0..4usize).prop_map(|(count, choice)| Requests(count, choice)),
        2 => select(vec![Approve, Approve, DeleteWidget("one")]),
        1 => Just(Run),
        1 => select(&[1, 20][..]).prop_map(Seconds),
        4 => select(&[1, 7, 61, 140, 400][..]).prop_map(Wait),
    ]
}

/// Some arrangements, a removal, and then anything.
pub fn any() -> impl Strategy<Value = History> {
    use proptest::collection::vec;
    (vec(arrangement(), 0..7), vec(removal(), 0..3), vec(happening(), 0..20))
        .prop_map(|(first, removals, then)| [first, vec![Happening::Wait(3)], removals, then].concat())
}

/// A cluster with two Plugins, one of which has a CRD, an object that could be its origin, and something for a drain and a policy to find.
pub fn start() -> World {
    let mut world = World::with(
        json!({}),
        &[("a", json!({ "values": { "manifest": [widget_crd()] } })), ("b", json!({}))],
    );
    world.link("cluster-api");
    world.set(Kind::Cluster, CLUSTER, json!({ "clusterRef": null }));
    world.label(CLUSTER, "prod");
    world.create(Kind::ServiceAccount, "installer", json!({}));
    create(&mut world, Kind::Other, "data");
    world.load(DrainKind::Service, "public", json!({ "spec": { "type": "LoadBalancer" } }));
    world.wait(10);
    world
}

pub fn create(world: &mut World, kind: Kind, name: &str) {
    let is_closed = is_terminating(world.at(Kind::Namespace, NAMESPACE))
        || is_terminating(world.at(Kind::Crd, "plugins.unmoor.dev"));
    let step = |on_failure| {
        json!([{
            "name": "data", "match": { "kind": "Widget", "name": "data" }, "requireAbsent": [{ "kind": "Widget", "name": "gate" }],
            "timeout": "5s", "afterTimeout": { "removeFinalizers": [FOREIGN] }, "onFailure": on_failure,
        }])
    };
    match (kind, name) {
        _ if is_closed || world.get(kind, name).is_some() => {}
        (Kind::Plugin, "heir") => world.add_plugin(name, json!({ "releaseName": "a" })),
        (Kind::Plugin, "local") => {
            world.add_plugin(name, json!({ "target": "Management", "serviceAccountName": "installer" }))
        }
        (Kind::Plugin, _) => world.add_plugin(name, json!({})),
        (Kind::Cluster, _) => world.add_cluster(name, json!({ "env": "prod" })),
        (Kind::Preset, _) => world.add_preset(json!({})),
        (Kind::Secret, _) => world.add_kubeconfig(name, "value"),
        (Kind::Policy, _) => world.add_policy(step(if name == "hold" { "Hold" } else { "Continue" })),
        (_, "gate") => world.create(kind, name, json!({})),
        _ => world.create(kind, name, json!({ "metadata": { "finalizers": [FOREIGN] } })),
    }
}

fn delete_all(world: &mut World, is_meant: impl Fn(Kind) -> bool) {
    let doomed: Vec<_> = world
        .objects
        .keys()
        .filter(|(kind, key)| is_meant(*kind) && key.namespace == NAMESPACE)
        .cloned()
        .collect();
    doomed.into_iter().for_each(|(kind, key)| world.delete(kind, &key.name));
}

pub fn happen(controller: &mut Controller, happening: &Happening) -> Result<(), Breach> {
    let world = &mut controller.world;
    match *happening {
        Happening::Create(kind, name) => create(world, kind, name),
        Happening::Edit(kind, name, spec)
            if kind != Kind::HelmRelease || !is_terminating(world.at(kind, name)) =>
        {
            world.set(kind, name, serde_json::from_str::<Value>(spec).unwrap())
        }
        Happening::Label(env) => world.label(CLUSTER, env),
        Happening::Delete(kind, name) => {
            world.delete(kind, name);
            delete_all(world, |of| kind == Kind::Crd && of == Kind::Plugin);
        }
        Happening::Hold(kind, name) if !is_terminating(world.at(kind, name)) => {
            let held = [finalizers(world.at(kind, name)), vec![json!(FOREIGN)]].concat();
            world.edit(kind, name, json!({ "metadata": { "finalizers": held } }));
        }
        Happening::Strip(kind, name) if is_terminating(world.at(kind, name)) => world.hold(kind, name, &[]),
        Happening::Move(kind, name) if !is_terminating(world.at(kind, name)) => {
            world.annotate(kind, name, keys::DELETE_FOR_MOVE, "");
            world.delete(kind, name);
        }
        Happening::EmptyNamespace if is_terminating(world.at(Kind::Namespace, NAMESPACE)) => {
            delete_all(world, |_| true)
        }
        Happening::Edit(..)
        | Happening::Hold(..)
        | Happening::Strip(..)
        | Happening::Move(..)
        | Happening::EmptyNamespace => {}
        Happening::MakeWidget(name) => {
            let finalizers = if name == "slow" { json!([FOREIGN]) } else { json!([]) };
            if world.remote.get(&reference(&widget_crd())).is_some_and(|crd| !is_terminating(crd)) {
                world.put(widget(
                    &format!("shop/{name}"),
                    json!({ "metadata": { "finalizers": finalizers } }),
                ));
            }
        }
        Happening::DeleteWidget(name) => {
            world.remove(&reference(&widget(&format!("shop/{name}"), json!({}))))
        }
        Happening::Approve => {
            let shown = world.at(Kind::Plugin, "a")["status"]["uninstall"].clone();
            if let Some(digest) = shown["collateralDigest"].as_str() {
                let objects = items(&shown["collateral"]).iter().flat_map(|entry| items(&entry["objects"]));
                controller.oracle.approved.extend(objects.map(|object| object["uid"].clone()));
                // To approve what could not be read is to approve whatever is there.
                let is_blind = items(&shown["collateral"]).iter().any(|entry| entry["cause"] == "Unreadable");
                controller.oracle.is_blindly_approved |= is_blind;
                world.annotate(Kind::Plugin, "a", keys::APPROVE_COLLATERAL, digest);
            }
        }
        Happening::ClusterIs(identity) => world.identity = identity,
        Happening::FluxRuns(runs) => world.flux_runs = runs,
        Happening::Unreadable(kind) => _ = world.unreadable.insert(kind),
        Happening::Unwritable(kind) => _ = world.unwritable.insert(kind),
        Happening::Lag(kind) => _ = controller.lagging.insert(kind),
        Happening::Fail(after, fault) => controller.fault = Some((after, fault)),
        Happening::Relist => controller.relist(),
        Happening::Mended => controller.mend(),
        Happening::Restart => controller.restart(),
        Happening::Requests(count, choice) => {
            (0..count).try_for_each(|_| controller.request(choice).map(drop))?
        }
        Happening::FluxReconciles => world.run_flux(),
        Happening::Run => {
            controller.run()?;
            liveness::check(controller)?;
        }
        Happening::Seconds(seconds) => world.now += SignedDuration::from_secs(seconds),
        Happening::Wait(seconds) => [Happening::Run, Happening::Seconds(seconds), Happening::Run]
            .iter()
            .try_for_each(|it| happen(controller, it))?,
    }
    controller.oracle.note(happening);
    controller.event();
    Ok(())
}

pub fn play(mut controller: Controller, history: &History) -> Result<(), Breach> {
    history.iter().try_for_each(|happening| happen(&mut controller, happening))?;
    liveness::check_the_end(&mut controller)
}
