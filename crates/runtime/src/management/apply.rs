//! Writes to the management cluster.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::{Value, json};
use unmoor_core::{Change, Guard, Notice, Object, Write};

use super::{Management, collection, path};
use crate::request::{self, Server};

const MANAGER: &str = "unmoor";
const EVENT_DEADLINE: Duration = Duration::from_secs(2);

pub(crate) enum Applied {
    /// It went through. The server returned this, unless the object is gone.
    Done(Option<Object>),
    /// The object is no longer as it was read.
    Stale,
    Refused(String),
}

impl Management {
    pub async fn apply(&self, write: &Write) -> Applied {
        let (kind, key) = (write.kind(), write.key());
        let (method, path, body) = match write.change() {
            Change::Create(object) => (Method::POST, collection(kind, &key.namespace), object.clone()),
            Change::Set(guard, values) => {
                (Method::PATCH, path(kind, key), patch(guard, values.iter().map(|(at, v)| (*at, v))))
            }
            Change::Status(guard, status) => {
                (Method::PATCH, format!("{}/status", path(kind, key)), patch(guard, [("/status", status)]))
            }
            Change::Delete(guard) => {
                let preconditions = json!({ "uid": guard.uid, "resourceVersion": guard.resource_version });
                (Method::DELETE, path(kind, key), json!({ "preconditions": preconditions }))
            }
        };
        match self.server.write(method, &format!("{path}?fieldManager={MANAGER}"), &body).await {
            Ok(answer) => {
                match write.change() {
                    Change::Status(..) => tracing::debug!("did: {write}"),
                    _ => tracing::info!("did: {write}"),
                }
                if let Some(notice) = write.notice() {
                    self.publish(write, &answer["metadata"]["uid"], notice).await;
                }
                Applied::Done((answer["kind"] == kind.name()).then(|| Object::decode(kind, answer)))
            }
            Err(failure) if failure.code() == Some(409) || failure.is_absence_of(&key.name) => Applied::Stale,
            Err(failure) => Applied::Refused(failure.to_string()),
        }
    }

    /// Best effort. kube's Recorder is not used, because it merges Events whose notes differ.
    async fn publish(&self, write: &Write, uid: &Value, notice: &Notice) {
        let (kind, key) = (write.kind(), write.key());
        tracing::info!(reason = notice.reason, "{}", notice.note);
        let event = json!({
            "metadata": { "generateName": format!("{}-", key.name) },
            "regarding": {
                "apiVersion": kind.api_version(),
                "kind": kind.name(),
                "namespace": key.namespace,
                "name": key.name,
                "uid": uid,
            },
            "type": if notice.warning { "Warning" } else { "Normal" },
            "reason": notice.reason,
            "note": notice.note,
            "action": "Reconcile",
            "eventTime": MicroTime(Timestamp::now()),
            "reportingController": "unmoor.dev/controller",
            "reportingInstance": MANAGER,
        });
        let server = Server { deadline: EVENT_DEADLINE, ..self.server.clone() };
        let path = request::collection("events.k8s.io", "v1", &key.namespace, "events");
        if let Err(failure) = server.write(Method::POST, &path, &event).await {
            tracing::error!("cannot publish an Event: {failure}");
        }
    }
}

/// A JSON patch, because a merge patch would drop the nulls in a chart's values. The server compares
/// the UID and the resourceVersion in the result with its own, and answers 409 if they differ.
fn patch<'a>(guard: &Guard, values: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Value {
    let guards =
        [("/metadata/uid", json!(guard.uid)), ("/metadata/resourceVersion", json!(guard.resource_version))];
    let values = values.into_iter().map(|(path, value)| (path, value.clone()));
    guards
        .into_iter()
        .chain(values)
        .map(|(path, value)| json!({ "op": "add", "path": path, "value": value }))
        .collect()
}
