//! Runs decisions on the driver, and answers their reads and writes.

use std::ops::ControlFlow::{Break, Continue};

use unmoor_controllers::prelude::*;
use unmoor_controllers::*;
use unmoor_engine::{ApiResources, Change, Effect, Freshness, Read, Resource, WriteResult};

use super::{NAMESPACE, World, is_terminating};

pub enum Refusal {
    Conflict,
    Forbidden,
}

/// The discovered kinds, each with whether it is namespaced. An object of [`Kind::Other`] is a Widget by default.
const SERVED: [(&str, bool); 3] = [("Widget", true), ("Gadget", true), ("Planet", false)];

fn resource((kind, namespaced): (&str, bool)) -> Resource {
    Resource { namespaced, ..Resource::namespaced("", "v1", kind, &format!("{}s", kind.to_lowercase())) }
}

impl World {
    pub fn reconcile(&mut self, kind: Kind, key: &Key) -> Requeue {
        self.reconcile_with(kind, key, |_, _| false)
    }

    /// `intercept` sees each effect first, and returns true if it has answered it.
    pub fn reconcile_with(
        &mut self,
        kind: Kind,
        key: &Key,
        mut intercept: impl FnMut(&Effect<Kind>, &mut Driver) -> bool,
    ) -> Requeue {
        let (mut driver, history) = (Driver::cached(self.now), &self.history.clone());
        for _ in 0..400 {
            let (settings, now) = (&self.settings, self.now);
            match driver.step(|observed| decide(&Context { observed, history, settings, now }, kind, key)) {
                Break(result) => return result.unwrap_or_else(Requeue::after_failure),
                Continue(effect) if intercept(&effect, &mut driver) => {}
                Continue(effect) => self.take(effect, &mut driver),
            }
        }
        panic!("the reconcile of {key} does not end");
    }

    /// Runs a command on live reads until it has an answer or has failed.
    pub fn ask<T>(&mut self, mut question: impl FnMut(&Context) -> Decision<T>) -> Result<T, String> {
        let mut driver = Driver::live(self.now);
        for _ in 0..200 {
            match driver.step(|observed| question(&Context::for_command(observed, self.now))) {
                Break(answer) => return answer.map_err(|cause| cause.message),
                Continue(Effect::Workload(
                    request @ (WorkloadRequest::List(..) | WorkloadRequest::Write(..)),
                )) => {
                    panic!("a command may not send {request:?}")
                }
                Continue(effect) => self.take(effect, &mut driver),
            }
        }
        panic!("the question does not end");
    }

    fn take(&mut self, effect: Effect<Kind>, driver: &mut Driver) {
        let (freshness, observed) = (driver.observed.freshness(), &mut driver.observed);
        match effect {
            Effect::Read(queries) => queries.into_iter().for_each(|query| match query {
                Query::InspectAs(account, query) => self.inspect_as(account, query, observed),
                query => observed.learn(self.answer(query, freshness)),
            }),
            Effect::Workload(request) => self.contact(&request, observed),
            Effect::Write(writes) => {
                self.server.now += self.write_time;
                for write in &writes {
                    assert!(
                        freshness == Freshness::Live || matches!(write.change(), Change::Status(..)),
                        "{write} from a cache"
                    );
                    let result = match self.write(write) {
                        Ok(_) if self.unanswered.contains(&write.kind()) => {
                            WriteResult::Failed("no answer in time".into())
                        }
                        Ok(object) => WriteResult::Done(object),
                        Err(Refusal::Forbidden) => WriteResult::Failed("forbidden".into()),
                        Err(Refusal::Conflict) => {
                            assert!(!self.stale.is_empty(), "{write} carries a guard that was never current");
                            WriteResult::Conflict
                        }
                    };
                    driver.wrote(write, result);
                }
            }
        }
    }

    pub fn inspect_as(&self, account: Key, query: RemoteQuery, observed: &mut Observed) {
        observed.workload.inspected(Viewpoint::Account(account), query.clone(), self.inspect(None, &query));
    }

    fn seen(&self, kind: Kind, freshness: Freshness) -> Result<Vec<Object>, RequestError> {
        match (freshness, self.stale.get(&kind)) {
            (Freshness::Live, _) if self.unreadable.contains(&kind) => Err("forbidden".into()),
            (Freshness::Cached, _) if !kind.is_cached() => panic!("{kind:?} has no cache"),
            (Freshness::Cached, Some(stale)) => {
                Ok(stale.iter().map(|json| Object::decode(kind, json.clone())).collect())
            }
            _ => Ok(self.server.list(kind).map(|stored| stored.object.clone()).collect()),
        }
    }

    pub fn answer(&self, query: Query, freshness: Freshness) -> Answer {
        answer_from(query, freshness, |kind, freshness| self.seen(kind, freshness)).unwrap_or_else(|query| {
            match *query {
                Query::Discover(kind) => {
                    let served = SERVED.into_iter().find(|(name, _)| *name == kind.kind).map(resource);
                    Answer::Discover(kind, served.map_or(Read::Absent, Read::Present))
                }
                Query::Select(selection) => {
                    let is_meant = |object: &Object| {
                        object.json()["kind"].as_str().unwrap_or("Widget") == selection.resource.kind
                            && ["", &object.key().namespace].contains(&&*selection.namespace)
                            && selection.name.as_ref().is_none_or(|name| *name == object.key().name)
                            && unmoor_controllers::selector::selects(
                                &parse_selector(&selection.labels).unwrap(),
                                object,
                            )
                    };
                    let shown = |object: Object| match selection.whole {
                        true => object,
                        false => Object::decode(Kind::Other, json!({ "metadata": object.metadata() })),
                    };
                    let found = self
                        .seen(Kind::Other, freshness)
                        .map(|all| all.into_iter().filter(is_meant).map(shown).collect());
                    Answer::Select(selection, found)
                }
                Query::ApiResources => {
                    let failed =
                        self.lacks.iter().map(|api| ((*api).to_owned(), "HTTP 503".to_owned())).collect();
                    Answer::ApiResources(Ok(ApiResources {
                        resources: vec![
                            resource(SERVED[0]),
                            Kind::Plugin.resource(),
                            Kind::HelmRelease.resource(),
                        ],
                        failed,
                    }))
                }
                Query::TeardownTurn(_) => Answer::TeardownTurn(self.admitted),
                Query::MayUse(resource, verb) => {
                    Answer::MayUse(resource, verb, Ok(!self.lacks.contains(&verb)))
                }
                _ => unreachable!(),
            }
        })
    }

    pub fn would_take(&self, write: &Write) -> Result<(), Refusal> {
        let kind = write.kind();
        let is_closed = || {
            (write.key().namespace == NAMESPACE && is_terminating(self.at(Kind::Namespace, NAMESPACE)))
                || kind.crd().is_some_and(|crd| is_terminating(self.at(Kind::Crd, &crd.name)))
        };
        if self.unwritable.contains(&kind) {
            return Err(Refusal::Forbidden);
        }
        self.server.check(write).or(Err(Refusal::Conflict))?;
        if write.preconditions().is_none() && is_closed() { Err(Refusal::Forbidden) } else { Ok(()) }
    }

    pub fn write(&mut self, write: &Write) -> Result<Option<Object>, Refusal> {
        self.would_take(write)?;
        (self.check)(self, write);
        self.writes += 1;
        self.published.extend(
            write
                .event()
                .or(write.event_before_write().map(|(event, _)| event))
                .map(|event| (write.key().name.clone(), event.clone())),
        );
        self.server.write(write).or(Err(Refusal::Conflict))
    }
}

/// Answers a query about one of unmoor's built-in kinds, and returns any other query as the error.
pub fn answer_from(
    query: Query,
    freshness: Freshness,
    seen: impl Fn(Kind, Freshness) -> Result<Vec<Object>, RequestError>,
) -> Result<Answer, Box<Query>> {
    let within = |kind, scope: &Scope, freshness| {
        Ok(seen(kind, freshness)?.into_iter().filter(|object| scope.covers(object)).collect())
    };
    let named = |kind, key: &Key, freshness| {
        let found = seen(kind, freshness).map(|all| all.into_iter().find(|object| object.key() == *key));
        found.into()
    };
    Ok(match query {
        Query::Get(kind, key) => Answer::Get(kind, key.clone(), named(kind, &key, freshness)),
        Query::CachedGet(kind, key) => {
            Answer::CachedGet(kind, key.clone(), named(kind, &key, Freshness::Cached))
        }
        Query::List(kind, scope) => Answer::List(kind, scope.clone(), within(kind, &scope, freshness)),
        Query::CachedList(kind, scope) => {
            Answer::CachedList(kind, scope.clone(), within(kind, &scope, Freshness::Cached))
        }
        // Inputs are kept as objects of `Kind::Other`, with their own kind in their JSON.
        Query::Input(kind, key) => {
            let is_meant = |object: &Object| object.key() == key && object.json()["kind"] == kind.kind;
            let found = seen(Kind::Other, Freshness::Live).map(|all| all.into_iter().find(is_meant));
            Answer::Input(kind, key, found.into())
        }
        other => return Err(Box::new(other)),
    })
}
