//! The controller's watches of the management cluster, one for each kind.

mod raw_object;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::Api;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube_runtime::watcher::{self, Event};
use serde_json::json;
use unmoor_controllers::triggers::Trigger;
use unmoor_controllers::{EventType, Kind, Meta, Object};
use unmoor_engine::Resource;

use self::raw_object::RawObject;
use super::events;
use super::shared::Shared;
use crate::client::api_resource;
use crate::retry::Schedule;

/// kube puts no deadline on a list.
const PAGE_DEADLINE: Duration = Duration::from_mins(1);

/// A watch is resumed this often, which also ends one that has gone silent. kube's five minutes would
/// outlast a teardown's deadline.
const LIFETIME_SECONDS: u32 = 45;

fn open(
    shared: &Shared,
    kind: Kind,
    resource: &Resource,
) -> BoxStream<'static, Result<Event<Object>, watcher::Error>> {
    fn decoded<K>(event: Event<K>, decode: impl Fn(K) -> Object) -> Event<Object> {
        match event {
            Event::Apply(object) => Event::Apply(decode(object)),
            Event::Delete(object) => Event::Delete(decode(object)),
            Event::Init => Event::Init,
            Event::InitApply(object) => Event::InitApply(decode(object)),
            Event::InitDone => Event::InitDone,
        }
    }
    let (client, resource, config) = (
        shared.management.server.client.clone(),
        api_resource(resource.clone()),
        watcher::Config::default().timeout(LIFETIME_SECONDS),
    );
    let config = if kind == Kind::Manifests { config.labels(unmoor_api::keys::SOURCE) } else { config };
    if kind.crd().is_some() && kind != Kind::Machine {
        watcher::watcher(Api::<RawObject>::all_with(client, &resource), config)
            .map_ok(move |event| decoded(event, |object| object.decode(kind)))
            .boxed()
    } else {
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &resource);
        watcher::watcher(api, config)
            .map_ok(move |event| decoded(event, |object| Object::decode(kind, json!(object))))
            .boxed()
    }
}

/// Watches a kind for ever, and calls `synced` after each complete list.
pub(super) async fn run(shared: &Shared, kind: Kind, resource: &Resource, synced: impl Fn()) {
    let (mut events, mut retries) = (open(shared, kind, resource), Schedule::for_watches());
    let (mut listing, relist) = (Some(BTreeSet::new()), shared.cache.unsynced.relist_signal(kind));
    // A watch that resumes after an error may have missed a restore of etcd, so it proves nothing until it lists again.
    let mut is_unbroken = true;
    let apply = |type_, object: Object, is_unbroken: bool| {
        events::on_event(shared, type_, &object);
        shared.cache.barriers.applied(kind, object.revision().filter(|_| is_unbroken));
    };
    loop {
        let timeout = if listing.is_some() { PAGE_DEADLINE } else { Duration::MAX };
        let next = tokio::select! {
            next = tokio::time::timeout(timeout, events.next()) => next,
            () = relist.notified(), if listing.is_none() => {
                (events, listing) = (open(shared, kind, resource), Some(BTreeSet::new()));
                continue;
            }
        };
        let event = match next {
            Ok(Some(Ok(event))) => event,
            Ok(Some(Err(error))) => {
                tracing::error!("cannot watch {}: {error}", kind.plural());
                shared.cache.barriers.reset(kind);
                is_unbroken = false;
                tokio::time::sleep(retries.next_delay()).await;
                continue;
            }
            Ok(None) | Err(_) => {
                tracing::error!("the list of {} got no answer in time", kind.plural());
                events = open(shared, kind, resource);
                continue;
            }
        };
        match event {
            // A list that fails on a later page repeats Init and InitApply each time, so they must not reset the backoff.
            Event::Init => {
                is_unbroken = true;
                shared.cache.barriers.reset(kind);
                shared.cache.unsynced.list_begins(kind);
                listing = Some(BTreeSet::new());
                continue;
            }
            Event::InitApply(object) => {
                if kind.is_cached() {
                    listing.get_or_insert_default().insert(object.key());
                    events::on_event(shared, EventType::Applied, &object);
                }
                continue;
            }
            Event::InitDone => {
                events::on_list(shared, kind, &listing.take().unwrap_or_default());
                synced();
            }
            Event::Apply(object) => apply(EventType::Applied, object, is_unbroken),
            Event::Delete(object) => apply(EventType::Deleted, object, is_unbroken),
        }
        retries = Schedule::for_watches();
    }
}

/// Watches another project's kind once it is needed, and follows its CRD as that comes, changes and goes.
pub(super) async fn run_on_demand(shared: &Shared, kind: Kind) {
    let Some(signals) = shared.origins.signals(kind) else { return };
    signals.needed.cancelled().await;
    let mut served = locate(shared, kind).await;
    loop {
        let mark_listed = || {
            if shared.cache.listed_origins.insert(kind) && kind == Kind::Machine {
                shared.trigger(Trigger::MachinesListed);
            }
        };
        let watch = async {
            match &served {
                Some(resource) => run(shared, kind, resource, mark_listed).await,
                None => {
                    shared.cache.unsynced.list_begins(kind);
                    events::on_list(shared, kind, &BTreeSet::new());
                    mark_listed();
                    std::future::pending().await
                }
            }
        };
        // The watch goes on meanwhile: a CRD that is being deleted must not hide its objects' last events.
        let change = async {
            loop {
                signals.crd_changed.notified().await;
                match locate(shared, kind).await {
                    now if now == served => {}
                    now => return now,
                }
            }
        };
        served = tokio::select! { () = watch => return, now = change => now };
        shared.cache.listed_origins.remove(&kind);
    }
}

async fn locate(shared: &Shared, kind: Kind) -> Option<Resource> {
    let mut retries = Schedule::for_watches();
    loop {
        match shared.management.locate(kind).await {
            Ok(served) => return served,
            Err(failure) => tracing::error!("cannot locate {}: {failure}", kind.resource()),
        }
        tokio::time::sleep(retries.next_delay()).await;
    }
}
