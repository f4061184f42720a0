//! An object of ours that does not decode says so, and is otherwise left alone.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use unmoor_api::condition::PluginReason;

use crate::conditions::{Conditions, Health};
use crate::world::object::{Body, Key, Kind, Meta};
use crate::world::step::{Context, Flow};
use crate::world::write::{Notice, Write};

/// Returns unless the object has yet to say that it is unreadable.
pub(crate) fn flag(cx: &Context, kind: Kind, key: &Key) -> Flow<()> {
    let Some(object) = cx.facts.object(kind, key)? else { return Ok(()) };
    let Body::Garbled(garbled) = object.body() else { return Ok(()) };
    let old = Vec::<Condition>::deserialize(&garbled.json["status"]["conditions"]).unwrap_or_default();
    let reason = PluginReason::Unreadable;
    let new = Conditions::after(&old, object.generation(), cx.now)
        .health(Health::Stalled, &reason, &garbled.cause)
        .done();
    if new == old {
        return Ok(());
    }
    let mut status: Map<String, Value> = garbled.json["status"].as_object().cloned().unwrap_or_default();
    status.extend([
        ("conditions".into(), json!(new)),
        ("observedGeneration".into(), json!(object.generation())),
    ]);
    cx.apply(Write::any_status(kind, object, &status).announcing(Some(Notice::new(
        true,
        reason,
        &garbled.cause,
    ))))
}
