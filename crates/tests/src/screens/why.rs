//! What `why` answers.

use serde_json::json;
use unmoor_controllers::Kind;
use unmoor_ops::why::{self, Finding};

use super::{Case, Transcript};
use crate::model::named;
use crate::model::{CLUSTER, NAMESPACE, Setup, World};

fn chain(finding: &Finding, depth: usize) -> String {
    let Finding { kind, name, reason, message, because, not_followed, remedy, .. } = finding;
    // The tests of each kind assert its conditions' messages, so those are left out here.
    let message = if kind.starts_with("Plugin") || kind == "WorkloadCluster" { "" } else { message };
    let remedy = remedy
        .iter()
        .map(|it| format!(" To {}: {} It leaves: {}", it.purpose, it.command.join(" "), it.leaves));
    let more = (*not_followed > 0).then(|| format!(" And {not_followed} more."));
    let own = format!("\n{}{kind} {name} {reason} {message}", "  ".repeat(depth));
    [own].into_iter().chain(remedy).chain(more).chain(because.iter().map(|it| chain(it, depth + 1))).collect()
}

impl Case<'_> {
    fn why(&mut self, kind: Kind, name: &str) -> &mut Self {
        let answer = |it: unmoor_ops::why::Explanation| {
            format!("{:?} {:?}{}", it.controller, it.unread.causes(), chain(&it.finding, 1))
        };
        self.ask("why", |cx| why::explain(cx, &named(kind, name)).map(answer))
    }
}

#[test]
fn why_a_plugin_stays() {
    let mut transcript = Transcript::default();
    let causes: [(&str, Setup); 11] = [
        ("A hook fails", |w| w.set(Kind::Plugin, "dns", json!({ "values": { "failingHook": true } }))),
        ("The cluster is dead", |w| w.identity = None),
        ("It died during the uninstall", |w| {
            w.flux_runs = false;
            w.delete(Kind::Plugin, "dns");
            w.settle();
            w.identity = None;
            w.flux_runs = true
        }),
        ("The cluster is suspended", |w| w.set(Kind::Cluster, CLUSTER, json!({ "suspend": true }))),
        ("Flux is slow", |w| w.flux_runs = false),
        ("Flux has stopped", |w| {
            w.flux_runs = false;
            w.create(Kind::Other, "flux-system/helm-controller-leader-election", json!({ "kind": "Lease" }))
        }),
        ("An object is stuck", |w| w.set(Kind::Plugin, "dns", json!({ "values": { "stuck": true } }))),
        ("Another holds the HelmRelease", |w| w.hold(Kind::HelmRelease, "dns", &["example.org/backup"])),
        ("Another holds the Plugin", |w| {
            w.hold(Kind::Plugin, "dns", &["unmoor.dev/cleanup", "foregroundDeletion"])
        }),
        ("A dependent stays", |w| w.add_plugin("shop", json!({ "dependsOn": [{ "plugin": "dns" }] }))),
        ("A preset's dependent stays", |w| {
            w.label(CLUSTER, "prod");
            w.add_preset_as("shop", json!({ "template": { "spec": { "dependsOn": [{ "plugin": "dns" }] } } }))
        }),
    ];
    for (title, cause) in causes {
        transcript
            .case(title, World::dns(json!({})).running())
            .when(cause)
            .when(|w| w.delete(Kind::Plugin, "dns"))
            .why(Kind::Plugin, "dns");
    }
    transcript
        .case("Flux runs, and does not answer", World::dns(json!({ "timeout": "1m" })).running())
        .when(|w| {
            w.flux_runs = false;
            w.delete(Kind::Plugin, "dns");
            w.wait(11)
        })
        .why(Kind::Plugin, "dns")
        .when(|w| w.wait(60))
        .why(Kind::Plugin, "dns");
    transcript
        .case("Flux's Lease runs out", World::dns(json!({ "timeout": "2h" })).running())
        .when(|w| {
            w.flux_runs = false;
            w.add_lease("flux-system/helm-controller-leader-election", "pod");
            w.edit(
                Kind::Other,
                "flux-system/helm-controller-leader-election",
                json!({ "metadata": { "labels": null }, "spec": { "leaseDurationSeconds": 10 } }),
            );
            w.create(Kind::Other, "flux-system/other", json!({ "kind": "Lease" }));
            w.delete(Kind::Plugin, "dns");
            w.wait(10)
        })
        .why(Kind::Plugin, "dns")
        .when(|w| w.wait(1))
        .why(Kind::Plugin, "dns");
    for disable_hooks in [false, true] {
        let plugin =
            json!({ "values": { "failingHook": true }, "uninstall": { "disableHooks": disable_hooks } });
        transcript
            .case(&format!("Flux blames a hook. Disabled: {disable_hooks}"), World::dns(plugin).running())
            .when(|w| {
                w.flux_runs = false;
                w.delete(Kind::Plugin, "dns");
                w.settle();
                w.wait(2);
                w.fail_uninstall("dns", "a hook failed")
            })
            .why(Kind::Plugin, "dns");
    }
    let mut case = transcript.case("The Leases cannot be read", World::dns(json!({})));
    case.world.unreadable = [Kind::Other].into();
    case.world.delete(Kind::Plugin, "dns");
    case.why(Kind::Plugin, "dns").world.now += jiff::SignedDuration::from_secs(11);
    case.why(Kind::Plugin, "dns");
    transcript.assert_snapshot("why_a_plugin_stays");
}

#[test]
fn why_others_wait() {
    let mut transcript = Transcript::default();
    let needs = json!({ "dependsOn": [{ "plugin": "idle" }] });
    transcript
        .case(
            "A Plugin is not installed",
            World::with(
                json!({}),
                &[("idle", json!({ "suspend": true })), ("shop", needs), ("fine", json!({}))],
            )
            .running(),
        )
        .why(Kind::Plugin, "shop")
        .why(Kind::Cluster, CLUSTER)
        .when(|w| {
            w.identity = None;
            w.add_plugin("late", json!({}));
            w.add_plugin("local", json!({ "target": "Management", "suspend": true }))
        })
        .why(Kind::Plugin, "late")
        .why(Kind::Plugin, "fine")
        .why(Kind::Plugin, "local")
        .why(Kind::Cluster, CLUSTER);
    transcript
        .case("A preset", World::fleet(5, json!({ "removal": { "maxUnapproved": 0 } })).running())
        .when(|w| {
            w.set(Kind::Preset, "dns", json!({ "template": { "spec": { "values": { "broken": true } } } }))
        })
        .why(Kind::Preset, "dns")
        .when(|w| {
            w.label("c0", "test");
            w.wait(60)
        })
        .why(Kind::Preset, "dns");
    let dependent = json!({ "dependsOn": [{ "plugin": "dns" }] });
    transcript
        .case(
            "An Offboard",
            World::with(json!({ "deletionPolicy": "Offboard" }), &[("dns", json!({})), ("shop", dependent)])
                .running(),
        )
        .when(|w| {
            w.identity = None;
            w.delete(Kind::Cluster, CLUSTER)
        })
        .why(Kind::Cluster, CLUSTER);
    for is_linked in [false, true] {
        let mut world = World::with(json!({ "deletionPolicy": "Destroy" }), &[]).running();
        world.add_policy(json!([{ "name": "a", "match": { "kind": "Widget", "namePattern": ".*" }, "timeout": "1s", "onFailure": "Hold" }]));
        (0..4).for_each(|n| {
            world.create(Kind::Other, &format!("w{n}"), json!({ "metadata": { "finalizers": ["slow"] } }))
        });
        let kind = if is_linked { world.link("kamaji") } else { Kind::Cluster };
        transcript
            .case("A Hold", world)
            .when(|w| {
                w.delete(kind, CLUSTER);
                w.wait(1)
            })
            .why(Kind::Cluster, CLUSTER);
    }
    transcript.assert_snapshot("why_others_wait");
}

#[test]
fn why_a_namespace_stays() {
    let mut transcript = Transcript::default();
    let widget = |w: &mut World, n: usize| {
        w.create(Kind::Other, &format!("w{n}"), json!({ "metadata": { "finalizers": ["slow"] } }))
    };
    transcript
        .case("Others' objects", World::empty())
        .when(|w| w.add_lease("unmoor/unmoor", "pod"))
        .why(Kind::Namespace, NAMESPACE)
        .when(|w| w.delete(Kind::Namespace, NAMESPACE))
        .why(Kind::Namespace, NAMESPACE)
        .when(|w| w.hold(Kind::Namespace, NAMESPACE, &["example.org/own"]))
        .why(Kind::Namespace, NAMESPACE)
        .when(|w| (0..5).for_each(|n| widget(w, n)))
        .why(Kind::Namespace, NAMESPACE)
        .when(|w| {
            (0..4).for_each(|n| w.delete(Kind::Other, &format!("w{n}")));
            w.lacks = &["metrics.k8s.io/v1beta1"]
        })
        .why(Kind::Namespace, NAMESPACE);
    transcript.case("Our own", World::dns(json!({})).running())
        .when(|w| {
            w.hold(Kind::HelmRelease, "dns", &["example.org/backup"]);
            for name in ["dns", "theirs"] {
                w.create(Kind::Other, name, json!({ "kind": "HelmRelease", "metadata": { "finalizers": ["a"], "deletionTimestamp": w.now } }));
            }
            w.delete(Kind::Namespace, NAMESPACE);
            w.wait(3);
        })
        .why(Kind::Namespace, NAMESPACE);
    transcript.assert_snapshot("why_a_namespace_stays");
}
