//! `unmoor disengage`, which leaves the HelmReleases to Flux.

use serde_json::json;
use unmoor_controllers::Kind::{Cluster, HelmChart, HelmRelease, Other, Plugin};
use unmoor_ops::disengage;

use crate::model::expect::assert_has;
use crate::model::{CLUSTER, Setup, World};

#[test]
fn only_a_helm_release_that_is_parked_for_a_dead_cluster_is_resumed() {
    let cases: [(Setup, bool); 6] = [
        (|_| {}, true),
        (|w| _ = w.when(|w| w.identity = Some("second")), false),
        (|w| w.set(Cluster, CLUSTER, json!({ "suspend": true })), false),
        (|w| w.delete(Cluster, CLUSTER), false),
        (|w| w.set(Plugin, "dns", json!({ "suspend": true })), false),
        (|w| w.delete(HelmRelease, "dns"), false),
    ];
    for (change, is_resumed) in cases {
        let mut w = World::dns(json!({}));
        change(w.when(|w| w.identity = None).later(180));
        let plan = w.ask(disengage::plan).unwrap();
        assert_eq!(
            [plan.unparked.len(), plan.left_suspended.len()],
            if is_resumed { [1, 0] } else { [0, 1] }
        );
        w.ask(disengage::apply).unwrap();
        w.helm_release("dns").spec(json!({ "suspend": !is_resumed }));
    }
}

#[test]
fn disengaging_needs_a_stopped_controller_and_removes_only_unmoors_marks() {
    let mut w = World::dns(json!({})).running();
    w.annotate(HelmRelease, "dns", "theirs", "a");
    w.create(HelmRelease, "theirs", json!({ "spec": { "releaseName": "x" } }));
    w.create(HelmChart, "theirs", json!({}));
    assert_has(
        w.ask(disengage::apply).err(),
        json!(
            "the controller runs in the namespace unmoor...stop it first, and wait for its Lease to end..."
        ),
    );

    w.when(|w| w.add_lease("unmoor/unmoor", ""));
    assert_has(
        w.ask(disengage::plan).unwrap(),
        json!({
            "finalizers": [{ "kind": "Plugin", "name": "dns" }, { "kind": "WorkloadCluster", "name": CLUSTER }],
            "releases": [{ "kind": "HelmRelease", "name": "dns" }],
            "sources": [{ "kind": "HelmChart", "name": "addon-..." }, { "kind": "HelmRepository", "name": "unmoor-..." }],
        }),
    );
    w.ask(disengage::apply).unwrap();
    let marks = |kind| {
        json!(["labels", "annotations", "finalizers"].map(|field| &w.at(kind, "dns")["metadata"][field]))
    };
    assert_eq!(marks(HelmRelease), json!([{}, { "theirs": "a" }, ["finalizers.fluxcd.io"]]));
    assert_eq!(marks(Plugin), json!([null, {}, []]));

    w.unreadable = [Other].into();
    assert_has(
        w.ask(disengage::apply).err(),
        json!("cannot tell whether the controller runs: cannot list leases..."),
    );
}
