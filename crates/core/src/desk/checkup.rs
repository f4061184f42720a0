//! `check`: whether everything that unmoor needs is there.

use serde::Serialize;
use serde_json::Value;
use unmoor_api::condition::PolicyReason;

use super::presence::{Controller, Presence};
use super::state::{State, Tier};
use super::{Desk, Reply, Unread};
use crate::crd::{lists_inventory, served_schema};
use crate::policy;

use crate::world::object::{Kind, Meta, Object};
use crate::world::query::Scope;
use crate::world::resource::Selection;
use crate::world::step::{Batch, Context, Flow, catch};

/// One thing that was checked.
#[derive(Serialize)]
pub struct Check {
    /// What it is.
    pub name: String,
    /// Whether it is in order. Something that cannot be read is not.
    pub ok: bool,
    /// What was found.
    pub message: String,
    /// The pipeline that mends it, as the words of each command.
    pub fix: Vec<Vec<String>>,
}

/// What was found, or what is wrong and how to mend it.
type Found = Result<String, (String, Vec<Vec<String>>)>;

fn words(command: &str) -> Vec<String> {
    command.split(' ').map(str::to_owned).collect()
}

impl Desk<'_> {
    /// The CRDs, Flux, the controller and each policy.
    pub fn check(&self) -> Reply<Vec<Check>> {
        let cx = &self.0;
        let mut checks = vec![
            ("CRDs".to_owned(), crds(cx)),
            ("Flux".to_owned(), flux(cx)),
            ("Controller".to_owned(), controller(cx)),
        ];
        match catch(cx.facts.list(Kind::Policy, &Scope::Everywhere))? {
            Ok(policies) => checks
                .extend(policies.iter().map(|it| (format!("Policy {}", it.name()), permissions(cx, it)))),
            Err(cause) => checks.push(("Policies".to_owned(), super::fail(cause))),
        }
        let check = |(name, found): (String, Flow<Found>)| {
            let found = catch(found)?.unwrap_or_else(|cause| Err((cause, Vec::new())));
            let ok = found.is_ok();
            let (message, fix) = found.map_or_else(|problem| problem, |message| (message, Vec::new()));
            Ok(Check { name, ok, message, fix })
        };
        Ok(Batch::all(checks.into_iter().map(check))?)
    }
}

/// The CRD, and the schema of the version that unmoor speaks.
fn served<'a>(cx: &Context<'a>, kind: Kind) -> Flow<Option<(&'a Object, &'a Value)>> {
    let selection =
        Selection { name: kind.crd().map(|key| key.name), ..Selection::all(Kind::Crd.resource(), "") };
    Ok(cx.facts.select(&selection)?.first().and_then(|crd| Some((crd, served_schema(crd.json(), kind)?))))
}

fn has_fields_of(installed: &Value, wanted: &Value) -> bool {
    let mut fields = wanted["properties"].as_object().into_iter().flatten();
    fields.all(|(name, field)| {
        installed["properties"].get(name).is_some_and(|found| has_fields_of(found, field))
    }) && wanted.get("items").is_none_or(|items| has_fields_of(&installed["items"], items))
}

fn crds(cx: &Context) -> Flow<Found> {
    let (ours, installed) = (unmoor_api::crds(), Batch::all(Kind::OURS.map(|kind| served(cx, kind)))?);
    let problem = |(kind, installed): (Kind, Option<(&Object, &Value)>)| {
        let wanted = ours
            .iter()
            .find(|crd| crd["spec"]["names"]["kind"] == kind.name())
            .and_then(|crd| served_schema(crd, kind))?;
        let problem = match installed {
            None => "is missing",
            Some((crd, _)) if crd.is_terminating() => "is being deleted",
            Some((_, schema)) if !has_fields_of(schema, wanted) => "is older than this command",
            Some(_) => return None,
        };
        Some(format!("{} {problem}", kind.name()))
    };
    let problems: Vec<String> = Kind::OURS.into_iter().zip(installed).filter_map(problem).collect();
    Ok(match problems.is_empty() {
        true => Ok(format!("All {} are current", Kind::OURS.len())),
        false => Err((
            problems.join(", "),
            vec![words("unmoor crds"), words("kubectl apply --server-side --force-conflicts -f -")],
        )),
    })
}

fn flux(cx: &Context) -> Flow<Found> {
    let install = vec![words("flux install")];
    let found = Batch::all([Kind::Release, Kind::Chart, Kind::Repository].map(|kind| served(cx, kind)))?;
    let [Some((crd, schema)), Some(_), Some(_)] = found[..] else {
        return Ok(Err(("Its CRDs are missing; unmoor needs Flux 2.8 or later".to_owned(), install)));
    };
    let version = crd.label("app.kubernetes.io/version").unwrap_or("of an unknown version");
    Ok(match lists_inventory(schema) {
        true => Ok(format!("Its CRDs are {version}")),
        false => Err((format!("Its CRDs are {version}; unmoor needs Flux 2.8 or later"), install)),
    })
}

fn controller(cx: &Context) -> Flow<Found> {
    let mut unread = Unread::default();
    let controller = Controller::read(cx, &mut unread)?;
    let namespaces = catch(cx.facts.list(Kind::Namespace, &Scope::Everywhere))?.unwrap_or_default();
    let unserved = crate::text::some_of(
        namespaces.into_iter().filter(|it| !controller.serves(Some(it))).map(Meta::name),
    );
    let Controller { presence, version, settings, .. } = controller;
    Ok(match presence {
        Presence::Running if !unserved.is_empty() => Err((
            format!(
                "No shard runs for these namespaces: {unserved}. Start it, or correct their label {}",
                unmoor_api::flux::SHARD
            ),
            Vec::new(),
        )),
        Presence::Running => Ok(format!("Version {version} runs in the namespace {}", settings.namespace)),
        Presence::Stopped if version.is_empty() => Err((
            "It has never run here; install the chart, or run: unmoor controller".to_owned(),
            Vec::new(),
        )),
        Presence::Stopped => {
            let look = words(&format!("kubectl -n {} get pods", settings.namespace));
            Err(("It is not running: nobody holds its Lease".to_owned(), vec![look]))
        }
        Presence::Unknown => Err((unread.causes().join("; "), Vec::new())),
    })
}

/// Only the controller can ask what it may do, so this is what it has said.
fn permissions(cx: &Context, object: &Object) -> Flow<Found> {
    let state = State::of(object);
    if state.tier == Tier::Ready {
        return Ok(Ok(state.message));
    }
    let policy = object.typed().ok().filter(|_| state.is(PolicyReason::MissingPermission));
    let role = policy.map(|policy| policy::status::role(cx, policy)).transpose()?;
    let fix = role.map(|role| vec![vec!["echo".to_owned(), role.to_string()], words("kubectl apply -f -")]);
    Ok(Err((state.message, fix.unwrap_or_default())))
}
