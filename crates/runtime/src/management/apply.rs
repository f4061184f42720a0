//! Writes to the management cluster.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::{Value, json};
use unmoor_controllers::{Driver, Object, Write};
use unmoor_engine::{Change, Event, Key, Resource, WriteResult};

use super::{AT_ONCE, Management};
use crate::client::{ApiError, FIELD_MANAGER};
use crate::clock;

const EVENT_DEADLINE: Duration = Duration::from_secs(2);

impl Management {
    /// Calls `note` as each write is sent, and again once it is answered.
    pub async fn apply(&self, writes: Vec<Write>, driver: &mut Driver, note: impl Fn(&Write)) {
        let send = |write| {
            note(&write);
            async move { (self.write(&write).await, write) }
        };
        let mut results = stream::iter(writes).map(send).buffer_unordered(AT_ONCE);
        while let Some((result, write)) = results.next().await {
            note(&write);
            let result = match result {
                Ok(object) => WriteResult::Done(object),
                Err(failure) if failure.code() == Some(409) || failure.is_absence_of(&write.key().name) => {
                    WriteResult::Conflict
                }
                Err(failure) => WriteResult::Failed(failure.into()),
            };
            driver.wrote(&write, result);
        }
    }

    /// Returns the object as the server has it, unless it is gone.
    pub async fn write(&self, write: &Write) -> Result<Option<Object>, ApiError> {
        if write.expires().is_some_and(|expiry| expiry <= clock::now()) {
            return Err(ApiError::TooLate);
        }
        let mut unpublished = write.event();
        if let Some((event, preconditions)) = write.event_before_write() {
            unpublished = (!self.try_publish(write, &json!(preconditions.uid), event).await).then_some(event);
        }
        let answer = match write.account() {
            Some(account) => self.server.as_account(account).apply(write).await?,
            None if write.resource().version.is_empty() => {
                let resource = self.resource(write.kind()).await?.ok_or(ApiError::NotServed)?;
                self.server.apply(&write.clone().in_version(&resource.version)).await?
            }
            None => self.server.apply(write).await?,
        };
        match write.change() {
            Change::Status(..) => tracing::debug!("did: {write}"),
            _ => tracing::info!("did: {write}"),
        }
        if let Some(event) = unpublished {
            self.try_publish(write, &answer["metadata"]["uid"], event).await;
        }
        Ok((answer["kind"] == write.resource().kind).then(|| Object::decode(write.kind(), answer)))
    }

    /// Returns whether the Event exists. Its deadline is short, so that it cannot hold up the write.
    async fn try_publish(&self, write: &Write, uid: &Value, event: &Event) -> bool {
        tracing::info!(reason = event.reason, "{}", event.note);
        match self.with_timeout(EVENT_DEADLINE).publish(write.resource(), write.key(), uid, event).await {
            Ok(()) | Err(ApiError::AlreadyExists(_)) => true,
            Err(failure) => {
                tracing::error!("cannot publish an Event: {failure}");
                false
            }
        }
    }

    /// kube's Recorder is not used, because it merges Events whose notes differ.
    pub async fn publish(
        &self,
        about: &Resource,
        key: &Key,
        uid: &Value,
        event: &Event,
    ) -> Result<(), ApiError> {
        let event = json!({
            "metadata": { "name": event.name, "generateName": event.name.is_none().then(|| format!("{}-", key.name)) },
            "regarding": {
                "apiVersion": about.api_version(),
                "kind": about.kind,
                "namespace": key.namespace,
                "name": key.name,
                "uid": uid,
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "note": event.note,
            "action": "Reconcile",
            "eventTime": MicroTime(clock::now()),
            "reportingController": "unmoor.dev/controller",
            "reportingInstance": FIELD_MANAGER,
        });
        let namespace = if about.namespaced { &key.namespace } else { "default" };
        let events = Resource::namespaced("events.k8s.io", "v1", "Event", "events");
        self.server.create(&events, namespace, &event).await.map(drop)
    }
}
