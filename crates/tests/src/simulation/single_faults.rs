//! Removals that need more arrangements than a random history is likely to make, with each request failed in turn.

use unmoor_controllers::Kind::{Cluster, Other, Plugin, Policy, Preset};

use super::controller::{Controller, Fault};
use super::history::Happening::{self, *};
use super::history::{self, happen};
use super::liveness;
use crate::model::{CLUSTER, origin};

const DRAINS: Happening = Edit(Cluster, CLUSTER, r#"{"deletionPolicy":"Destroy","drain":["LoadBalancers"]}"#);
const OPTS_IN: Happening = Edit(Plugin, "b", r#"{"onClusterDestroy":"Uninstall"}"#);
const DEPENDS: Happening = Edit(Plugin, "b", r#"{"dependsOn":[{"plugin":"a"}]}"#);
const DELETED: Happening = Delete(Cluster, CLUSTER);

fn fail_each_request(arrangements: &[Happening], removal: &[Happening]) {
    let start = history::start();
    for fault in [Fault::Refused, Fault::LostReply] {
        for after in 0.. {
            let mut controller = Controller::start(start.clone(), None);
            let history =
                [arrangements, &[Wait(3), Fail(after, fault)], removal, &[Wait(1), Wait(7)]].concat();
            let played = history.iter().try_for_each(|it| happen(&mut controller, it));
            let has_struck = controller.fault.is_none();
            let ended = played.and_then(|()| liveness::check_the_end(&mut controller));
            ended.unwrap_or_else(|breach| panic!("{breach:?} after {history:?}"));
            if !has_struck {
                assert!(after > 10, "the removal made only {after} requests");
                break;
            }
        }
    }
}

#[test]
fn a_drain_before_an_uninstall() {
    fail_each_request(&[DRAINS, OPTS_IN], &[DELETED]);
}

#[test]
fn a_drain_before_a_management_plugin_and_a_step_that_holds() {
    let steps = [Create(Policy, "hold"), Create(Other, "gate")];
    let removal = [DELETED, Wait(7), Delete(Other, "gate")];
    fail_each_request(&[&[DRAINS, Create(Plugin, "local")], &steps[..]].concat(), &removal);
}

#[test]
fn a_destroyed_origin_with_a_dependent_that_is_uninstalled() {
    let link = r#"{"clusterRef":{"apiGroup":"cluster.x-k8s.io","kind":"Cluster","name":"edge"}}"#;
    let arrangements = [DRAINS, Edit(Cluster, CLUSTER, link), OPTS_IN, DEPENDS];
    fail_each_request(&arrangements, &[Delete(origin("cluster-api"), CLUSTER)]);
}

#[test]
fn an_offboard_with_a_preset_a_dependent_and_a_purge() {
    let offboards = Edit(Cluster, CLUSTER, r#"{"deletionPolicy":"Offboard"}"#);
    let purges = Edit(Plugin, "a", r#"{"deletionPolicy":"Purge","onCollateral":"Delete"}"#);
    fail_each_request(&[offboards, Create(Preset, "dns"), DEPENDS, purges, MakeWidget("one")], &[DELETED]);
}

#[test]
fn a_drain_that_is_paused_and_resumed() {
    let pause = [r#"{"suspend":true}"#, r#"{"suspend":false}"#].map(|spec| Edit(Cluster, CLUSTER, spec));
    let [suspended, resumed] = pause;
    fail_each_request(&[DRAINS, OPTS_IN], &[DELETED, Requests(20, 0), suspended, Wait(1), resumed]);
}
