//! The dry run behind `plan`. It has no rules of its own: it runs the controller's [`decide`] against an [`Overlay`],
//! and the plan reports the state that results.

pub(crate) mod fakes;
pub(crate) mod overlay;
pub mod server;
pub(crate) mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use unmoor_controllers::fleet::plugin_status::held_collateral;
use unmoor_controllers::prelude::*;
use unmoor_controllers::{Answer, Driver, Observed, Query, Viewpoint, decide};
use unmoor_engine::{Change, Effect, ErrorKind, Read, WriteResult};

pub(crate) use self::overlay::Overlay;
use crate::error::fail;
use crate::lease::Controller;
use crate::unread::Unread;

const MAX_ROUNDS: usize = 1000;
/// Approving one Plugin's collateral may reveal a hold on the next Plugin, so approval is repeated.
const MAX_APPROVALS: usize = 20;

pub(crate) struct DryRun<'a> {
    pub overlay: Overlay<'a>,
    pub controller: Controller,
    /// The objects to reconcile in every round.
    enqueued: BTreeSet<(Kind, Key)>,
    /// The clusters of the affected Plugins. Any of them that is terminating is reconciled too, as are their
    /// terminating Plugins.
    clusters: BTreeSet<Key>,
    /// For each HelmRelease that was deleted, how many times the fake Flux had run by then.
    pub deletion_rounds: BTreeMap<Key, usize>,
    flux_rounds: usize,
    /// The workload clusters that the controller would send a request to.
    pub contacted: BTreeSet<Key>,
    /// What the policy steps deleted: the cluster, the kind and the name.
    pub deleted_by_steps: Vec<(Key, String, String)>,
}

impl<'a> DryRun<'a> {
    pub fn new(cx: &Context<'a>) -> Decision<Self> {
        let mut unread = Unread::default();
        let mut controller = Controller::read(cx, &mut unread)?;
        controller.settings.is_dry_run = true;
        let (enqueued, clusters, deletion_rounds, contacted) = Default::default();
        let overlay = Overlay::new(cx.observed, cx.now, unread, &controller.settings.namespace);
        Ok(Self {
            overlay,
            controller,
            enqueued,
            clusters,
            deletion_rounds,
            flux_rounds: 0,
            contacted,
            deleted_by_steps: Vec::new(),
        })
    }

    /// Reconciles this object during the dry run.
    pub fn enqueue(&mut self, object: &Object) {
        self.enqueued.insert((object.kind(), object.key()));
        self.clusters.extend(object.cluster().filter(|_| object.kind() == Kind::Plugin));
    }

    /// Reconciles until nothing changes and no deadline is left. The clock skips ahead to each deadline.
    pub fn run(&mut self) -> Decision<()> {
        for _ in 0..MAX_ROUNDS {
            let (revision, subjects) = (self.overlay.server.revision, self.subjects());
            let deadlines = Batch::all(subjects.iter().map(|(kind, key)| self.reconcile(*kind, key)))?;
            // A reconcile may have loaded another subject, such as the terminating cluster of a Plugin.
            if self.subjects() != subjects {
                continue;
            }
            if self.overlay.server.revision == revision {
                self.overlay.run_flux();
                self.flux_rounds += 1;
            }
            if self.overlay.server.revision == revision {
                let Some(next) =
                    deadlines.into_iter().flatten().filter(|time| self.overlay.server.now < *time).min()
                else {
                    return Ok(());
                };
                self.overlay.server.now = next;
            }
        }
        fail("the plan does not come to an end".to_owned())
    }

    /// Approves every hold over collateral and runs on, to see what would follow.
    pub fn run_approved(&mut self) -> Decision<()> {
        for _ in 0..MAX_APPROVALS {
            let digest =
                |plugin: &Object| Some((plugin.clone(), held_collateral(plugin.as_plugin()?)?.1.to_owned()));
            let subjects = self.subjects();
            let held =
                self.overlay.all(Kind::Plugin).filter(|it| subjects.contains(&(Kind::Plugin, it.key())));
            let held: Vec<(Object, String)> = held.filter_map(digest).collect();
            if held.is_empty() {
                break;
            }
            for (plugin, digest) in held {
                self.overlay.edit(&plugin, |it| {
                    it["metadata"]["annotations"][keys::APPROVE_COLLATERAL] = digest.into()
                });
            }
            self.run()?;
        }
        Ok(())
    }

    fn subjects(&self) -> BTreeSet<(Kind, Key)> {
        let is_affected = |object: &&Object| {
            object.is_terminating()
                && object.cluster().is_some_and(|cluster| self.clusters.contains(&cluster))
        };
        let affected =
            self.overlay.all(Kind::Plugin).chain(self.overlay.all(Kind::Cluster)).filter(is_affected);
        affected.map(|object| (object.kind(), object.key())).chain(self.enqueued.iter().cloned()).collect()
    }

    /// Reconciles one object, and returns its next deadline.
    pub fn reconcile(&mut self, kind: Kind, key: &Key) -> Decision<Option<Timestamp>> {
        match self.drive(key, |cx| decide(cx, kind, key))? {
            Err(cause) if cause.kind == ErrorKind::StepLimit => {
                fail(format!("the plan for {key} does not come to an end"))
            }
            result => Ok(result.ok().and_then(|requeue| requeue.until)),
        }
    }

    /// Runs a decision about this object against the overlay. The inner error is that decision's own.
    pub fn drive<T>(
        &mut self,
        key: &Key,
        decision: impl Fn(&Context) -> Decision<T>,
    ) -> Decision<Result<T, RequestError>> {
        let (mut driver, mut selected) = (Driver::dry_run(), Vec::new());
        loop {
            let effect = match driver.step(|observed| decision(&self.context(observed))) {
                ControlFlow::Continue(effect) => effect,
                ControlFlow::Break(result) => return Ok(result),
            };
            match effect {
                Effect::Read(queries) => {
                    let observed = &mut driver.observed;
                    Batch::all(
                        queries.into_iter().map(|query| self.observe(query, &mut selected, observed)),
                    )?;
                }
                Effect::Workload(request) => {
                    self.contacted.insert(request.permit().cluster().clone());
                    let cx = Context::for_command(self.overlay.live, self.overlay.server.now);
                    self.overlay.answer(&cx, &request, &mut driver.observed)?;
                }
                Effect::Write(writes) => writes.iter().for_each(|write| {
                    driver.wrote(write, self.write(key, write, &selected));
                }),
            }
        }
    }

    fn context<'b>(&'b self, observed: &'b Observed) -> Context<'b> {
        Context {
            settings: &self.controller.settings,
            ..Context::for_command(observed, self.overlay.server.now)
        }
    }

    fn observe(&mut self, query: Query, selected: &mut Vec<Object>, observed: &mut Observed) -> Decision<()> {
        let (overlay, read) =
            (&mut self.overlay, |found: Option<Object>| found.map_or(Read::Absent, Read::Present));
        observed.learn(match query {
            Query::Get(Kind::Secret, key) => {
                Answer::Get(Kind::Secret, key.clone(), read(overlay.secret(&key)))
            }
            Query::Get(kind, key) => Answer::Get(kind, key.clone(), read(overlay.get(kind, &key)?)),
            Query::CachedGet(kind, key) => {
                Answer::CachedGet(kind, key.clone(), read(overlay.get(kind, &key)?))
            }
            Query::List(kind, scope) => Answer::List(kind, scope.clone(), Ok(overlay.list(kind, &scope)?)),
            Query::CachedList(kind, scope) => {
                Answer::CachedList(kind, scope.clone(), Ok(overlay.list(kind, &scope)?))
            }
            Query::Discover(kind) => Answer::Discover(
                kind.clone(),
                overlay.live.discover(kind)?.cloned().map_or(Read::Absent, Read::Present),
            ),
            Query::Select(selection) => {
                let objects = overlay.select(&selection)?;
                selected.extend(objects.iter().cloned());
                Answer::Select(selection, Ok(objects))
            }
            Query::Input(kind, key) => Answer::Input(kind.clone(), key.clone(), overlay.input(kind, key)?),
            Query::MayUse(resource, verb) => Answer::MayUse(resource, verb, Ok(true)),
            Query::InspectAs(account, query) => {
                let (cx, viewpoint) =
                    (Context::for_command(overlay.live, overlay.server.now), Viewpoint::Account(account));
                let answer = overlay.workloads.answer(&cx, &viewpoint, &query)?;
                observed.workload.inspected(viewpoint, query, answer);
                return Ok(());
            }
            Query::TeardownTurn(_) => Answer::TeardownTurn(Some(overlay.server.now)),
            Query::ApiResources => Answer::ApiResources(Ok(overlay.live.api_resources()?.clone())),
        });
        Ok(())
    }

    /// `selected` has the objects of discovered kinds that this reconcile has read.
    fn write(&mut self, subject: &Key, write: &Write, selected: &[Object]) -> WriteResult<Kind> {
        if let Some(account) = write.account() {
            self.overlay.workloads.delete(Viewpoint::Account(account.clone()), write);
            return WriteResult::Done(None);
        }
        let (kind, key) = (write.kind(), write.key());
        // The server has one slot per name for all discovered kinds, so the object is loaded for each write.
        let is_target = |object: &&Object| write.preconditions().is_some_and(|it| it.uid == object.uid());
        if let Some(object) = selected.iter().rfind(is_target).filter(|_| kind == Kind::Other) {
            self.overlay.server.load(object.clone());
        }
        let cluster = self.overlay.peek(kind, key).and_then(Object::cluster);
        let Ok(reply) = self.overlay.write(write) else { return WriteResult::Conflict };
        match (kind, write.change()) {
            (Kind::HelmRelease, Change::Delete(_)) => {
                _ = self.deletion_rounds.insert(key.clone(), self.flux_rounds)
            }
            (Kind::Plugin, Change::Delete(_)) => self.clusters.extend(cluster),
            (Kind::Other, Change::Delete(_)) => {
                self.deleted_by_steps.push((
                    subject.clone(),
                    write.resource().kind.clone(),
                    key.name.clone(),
                ));
            }
            _ => {}
        }
        WriteResult::Done(reply)
    }
}
