//! Faults that are planted between the decisions and the world, to show that the simulation would notice.

use serde_json::{Value, json};
use unmoor_controllers::{Answer, Kind, Meta, Object, Observed, Permit, RemoteAnswer, RemoteQuery};
use unmoor_engine::Read;

use crate::model::{CLUSTER, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    HidesDeletedReleases,
    HidesTheMark,
    ForgetsTheClock,
    TakesFailureForEmpty,
    SkipsTheBarrier,
    SeesNothingLeft,
    IgnoresRetain,
    OpensEveryGate,
    SeesNoCustomResources,
    DropsSourceTriggers,
}

impl Sabotage {
    pub fn disguise(self, reconciled: Kind, object: Object) -> Object {
        let (pointer, value) = match (self, object.kind()) {
            (Self::HidesTheMark, Kind::Cluster) if reconciled == Kind::Plugin => {
                ("/metadata/deletionTimestamp", Value::Null)
            }
            (Self::IgnoresRetain, Kind::Plugin) => ("/spec/deletionPolicy", json!("Uninstall")),
            _ => return object,
        };
        let mut json = object.to_json();
        unmoor_engine::json::set(&mut json, pointer, &value);
        Object::decode(object.kind(), json)
    }

    pub fn distort(self, reconciled: Kind, answer: Answer) -> Answer {
        match (self, answer) {
            (Self::HidesDeletedReleases, Answer::List(Kind::HelmRelease, scope, Ok(all))) => Answer::List(
                Kind::HelmRelease,
                scope,
                Ok(all.into_iter().filter(|it| !it.is_terminating()).collect()),
            ),
            (Self::HidesDeletedReleases, Answer::Get(Kind::HelmRelease, key, Read::Present(it)))
                if it.is_terminating() =>
            {
                Answer::Get(Kind::HelmRelease, key, Read::Absent)
            }
            (Self::TakesFailureForEmpty, Answer::List(kind, scope, Err(_))) => {
                Answer::List(kind, scope, Ok(Vec::new()))
            }
            (Self::OpensEveryGate, Answer::Select(selection, _))
                if selection.name.as_deref() == Some("gate") =>
            {
                Answer::Select(selection, Ok(Vec::new()))
            }
            (_, Answer::Get(kind, key, Read::Present(object))) => {
                Answer::Get(kind, key, Read::Present(self.disguise(reconciled, object)))
            }
            (_, Answer::List(kind, scope, Ok(all))) => Answer::List(
                kind,
                scope,
                Ok(all.into_iter().map(|it| self.disguise(reconciled, it)).collect()),
            ),
            (_, answer) => answer,
        }
    }

    /// As if the start of a teardown were kept only in memory.
    pub fn forget(self, world: &mut World) {
        if self == Self::ForgetsTheClock && world.at(Kind::Cluster, CLUSTER)["status"]["teardown"].is_object()
        {
            let since = unmoor_engine::time::stored(world.now);
            world.edit(Kind::Cluster, CLUSTER, json!({ "status": { "teardown": { "since": since } } }));
        }
    }

    pub fn overlook(self, permit: &Permit, queries: &[RemoteQuery], observed: &mut Observed) {
        for query in queries {
            let answer = match (self, query) {
                (Self::SeesNothingLeft, RemoteQuery::Get(object)) if object.kind == "ConfigMap" => {
                    RemoteAnswer::Object(None)
                }
                (Self::SeesNothingLeft, RemoteQuery::List { resource, .. }) if resource.kind == "Secret" => {
                    RemoteAnswer::Listing(Default::default())
                }
                (Self::SeesNoCustomResources, RemoteQuery::List { resource, .. })
                    if resource.kind == "Widget" =>
                {
                    RemoteAnswer::Listing(Default::default())
                }
                _ => continue,
            };
            observed.workload.inspected(permit.viewpoint(), query.clone(), answer);
        }
    }
}
