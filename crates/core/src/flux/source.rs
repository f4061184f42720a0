//! The HelmRepositories and HelmCharts that Plugins share.
//!
//! Each is named by a hash of its spec, so Plugins of one namespace that want the same chart use one
//! object, and no source is ever edited. It is deleted when nothing uses it.

use serde_json::{Value, json};
use unmoor_api::condition::{self, READY};
use unmoor_api::flux::{HelmRelease, Source};
use unmoor_api::{Chart, keys};

use crate::world::object::{Key, Kind, Meta, Object};
use crate::world::query::Scope;
use crate::world::step::{Context, Flow, Interrupt, Rest};
use crate::world::write::Write;
use crate::{share, text};

const REFRESH_INTERVAL: &str = "10m";
const NAME_LIMIT: usize = 63;

fn repository_name(chart: &Chart) -> String {
    let secret = chart.secret_ref.as_ref().map(|secret| &secret.name);
    text::name("unmoor", &text::hash(&json!([chart.repository, secret, chart.insecure])), NAME_LIMIT)
}

pub(crate) fn chart_name(chart: &Chart) -> String {
    text::name(
        &chart.name,
        &text::hash(&json!([repository_name(chart), chart.name, chart.version])),
        NAME_LIMIT,
    )
}

fn name(kind: Kind, chart: &Chart) -> String {
    if kind == Kind::Repository { repository_name(chart) } else { chart_name(chart) }
}

fn spec(kind: Kind, chart: &Chart) -> Value {
    if kind == Kind::Chart {
        return json!({
            "chart": chart.name,
            "version": chart.version.as_deref().unwrap_or("*"),
            "sourceRef": { "kind": Kind::Repository.name(), "name": repository_name(chart) },
            "interval": REFRESH_INTERVAL,
        });
    }
    let mut spec = json!({ "url": chart.repository, "interval": REFRESH_INTERVAL });
    if chart.repository.starts_with("oci://") {
        spec["type"] = json!("oci");
        spec["insecure"] = json!(chart.insecure);
    }
    if let Some(secret) = &chart.secret_ref {
        spec["secretRef"] = json!(secret);
    }
    spec
}

/// Returns once the chart's sources exist, with Flux's complaint about them if it has one.
pub(crate) fn ensure(cx: &Context, namespace: &str, chart: &Chart) -> Flow<Option<String>> {
    let mut complaint = None;
    for kind in [Kind::Repository, Kind::Chart] {
        let key = Key::new(namespace, name(kind, chart));
        let Some(found) = cx.facts.object(kind, &key)? else {
            let mut source =
                json!({ "metadata": { "labels": { keys::SOURCE: "true" } }, "spec": spec(kind, chart) });
            share::mark(cx, &mut source["metadata"]);
            return cx.apply(Write::create(kind, key, source));
        };
        let source: &Source = found.typed().map_err(Interrupt::Stuck)?;
        let failed =
            condition::find(&source.status.conditions, READY).filter(|ready| ready.status == "False");
        complaint = complaint.or(failed.map(|ready| format!("{} {key}: {}", kind.name(), ready.message)));
    }
    Ok(complaint)
}

/// Deletes a source of ours that nothing uses.
pub(crate) fn decide(cx: &Context, kind: Kind, key: &Key) -> Flow<Rest> {
    let Some(source) = cx.facts.object(kind, key)?.filter(|source| source.label(keys::SOURCE).is_some())
    else {
        return Ok(Rest::IDLE);
    };
    share::relabel(cx, source)?;
    if source.is_terminating() {
        return Ok(Rest::IDLE);
    }
    let scope = Scope::Namespace(key.namespace.clone());

    let wants_it = |object: &Object| match object.as_plugin() {
        Some(plugin) => plugin.spec.chart.as_ref().is_some_and(|chart| name(kind, chart) == key.name),
        None => false,
    };
    if cx
        .facts
        .list(Kind::Plugin, &scope)?
        .into_iter()
        .any(|plugin| !plugin.is_terminating() && wants_it(plugin))
    {
        return Ok(Rest::IDLE);
    }
    for user in [Kind::Release, Kind::Chart] {
        if cx.facts.list(user, &scope)?.into_iter().any(|user| may_use(user, kind, &key.name)) {
            return Ok(Rest::IDLE);
        }
    }
    cx.apply(Write::delete(kind, source))
}

fn may_use(user: &Object, kind: Kind, name: &str) -> bool {
    let names_it = |reference: &Value| reference["kind"] == kind.name() && reference["name"] == name;
    match (user.typed::<HelmRelease>(), user.typed::<Source>()) {
        (Ok(release), _) => {
            names_it(&release.spec["chartRef"]) || names_it(&release.spec["chart"]["spec"]["sourceRef"])
        }
        (_, Ok(chart)) => !chart.is_terminating() && names_it(&chart.spec["sourceRef"]),
        _ => true,
    }
}
