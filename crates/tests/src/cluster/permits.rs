//! What a permit allows, and when the last probe can be reused.

use jiff::SignedDuration;
use serde_json::json;
use unmoor_controllers::{Kind, Object, Permit, ProbeRecord, WorkloadRequest};
use unmoor_engine::Effect;

use crate::model::{CLUSTER, World, key};

/// The permit of the last request that the cluster's reconcile makes.
pub fn permit(world: &mut World) -> Option<Permit> {
    let mut permit = None;
    world.reconcile_with(Kind::Cluster, &key(Kind::Cluster, CLUSTER), |step, _| {
        if let Effect::Workload(contact) = step {
            permit = Some(contact.permit().clone());
        }
        false
    });
    permit
}

type Happening = fn(&mut World);

#[test]
fn an_edit_voids_a_permit_and_outdates_its_probe() {
    let rows: [(Happening, bool, bool); 6] = [
        (|_| {}, false, false),
        (|w| w.now += SignedDuration::from_secs(59), false, false),
        (|w| w.now += SignedDuration::from_secs(60), false, true),
        (|w| w.annotate(Kind::Cluster, CLUSTER, "reconcile.fluxcd.io/requestedAt", "now"), false, true),
        (|w| w.set(Kind::Cluster, CLUSTER, json!({ "deletionPolicy": "Destroy" })), true, true),
        (|w| w.register(CLUSTER, json!({})), true, true),
    ];
    for (row, (happening, is_void, probes_again)) in rows.into_iter().enumerate() {
        let mut world = World::empty();
        let first = permit(&mut world).unwrap();
        world.history.probe = Some(ProbeRecord::new(&first, world.probe(), world.now, SignedDuration::ZERO));
        happening(&mut world);
        let seen = Object::decode(Kind::Cluster, world.at(Kind::Cluster, CLUSTER).clone());
        assert_eq!(
            [first.is_void(Some(seen.metadata())), permit(&mut world).is_some()],
            [is_void, probes_again],
            "{row}"
        );
        assert!(first.is_void(None));
    }
}

#[test]
fn an_opt_in_ends_with_its_share_of_the_deadline() {
    let opted_in = json!({ "onClusterDestroy": "Uninstall" });
    let mut world =
        World::with(json!({ "deletionPolicy": "Destroy", "teardownTimeout": "100s" }), &[("dns", opted_in)]);
    let staying = permit(&mut world).unwrap();
    assert_eq!((staying.expires(), &*format!("{:?}", staying.credentials())), (None, "Credentials { .. }"));
    world.delete(Kind::Cluster, CLUSTER);
    assert_eq!(permit(&mut world).unwrap().expires(), Some(world.now + SignedDuration::from_secs(50)));
}

#[test]
fn a_cluster_in_a_deleted_namespace_gets_no_request_for_a_plugin() {
    let mut world = World::dns(json!({}));
    world.delete(Kind::Namespace, "fleet");
    world.contacts = 0;
    assert_eq!(world.reconcile(Kind::Plugin, &key(Kind::Plugin, "dns")).error(), None);
    assert_eq!((world.contacts, world.reason(Kind::Plugin, "dns", "Ready")), (0, "Installed"));
}

#[test]
fn a_plugin_that_names_a_service_account_is_inspected_with_only_its_rights() {
    for account in [None, Some("installer")] {
        let mut world = World::dns(json!({ "serviceAccountName": account }));
        world.delete(Kind::Plugin, "dns");
        let mut accounts = Vec::new();
        world.reconcile_with(Kind::Plugin, &key(Kind::Plugin, "dns"), |step, _| {
            if let Effect::Workload(WorkloadRequest::Inspect(permit, _)) = step {
                accounts.push(permit.account().cloned());
            }
            false
        });
        accounts.dedup();
        assert_eq!(accounts, [account.map(|name| key(Kind::ServiceAccount, name))]);
    }
}

#[test]
fn a_probe_is_remembered_as_failed_unless_the_cluster_let_it_in() {
    let mut world = World::empty();
    let permit = permit(&mut world).unwrap();
    for (identity, has_failed) in [(Some("first"), false), (Some("locked"), true), (None, true)] {
        world.identity = identity;
        assert_eq!(
            ProbeRecord::new(&permit, world.probe(), world.now, SignedDuration::ZERO).has_failed(),
            has_failed
        );
    }
}
