//! `unmoor plan -f`: what applying some files would install, upgrade and remove.
//!
//! The files are applied to a dry run. [`changes`] compares its Plugins with the live ones, and [`failures`] finds what
//! would not work.

use std::collections::BTreeSet;

use serde::Serialize;
use unmoor_controllers::prelude::*;
use unmoor_controllers::workload::values::merge;

use super::changes::{self, Action, Concern, PluginChange};
use super::failures::{self, Failure};
use super::files::{FileObject, Files};
use super::prune::{self, Prune};
use crate::dry_run::DryRun;
use crate::error::fail;
use crate::named::Named;
use crate::unread::Unread;

#[derive(Serialize)]
pub struct ApplyPlan {
    /// What happens to the Plugins, removals first.
    pub changes: Vec<PluginChange>,
    /// What happens to unmoor's objects in the files, and what is pruned.
    pub objects: Vec<ObjectChange>,
    pub failures: Vec<Failure>,
    /// False if the files may do more than this shows. `unplanned` says why.
    pub complete: bool,
    pub unplanned: Vec<String>,
    pub unread: Unread,
}

#[derive(Serialize)]
pub struct ObjectChange {
    pub action: ObjectAction,
    #[serde(flatten)]
    pub named: Named,
    /// The file and the line, and the object as the API server is to validate it.
    #[serde(skip)]
    pub source: Option<(String, Value)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
pub enum ObjectAction {
    Delete,
    Update,
    Create,
}

impl ApplyPlan {
    /// Whether a Plugin, or anything else, would be deleted.
    pub fn removes(&self) -> bool {
        self.changes.iter().any(|change| change.action == Action::Remove)
            || self.objects.iter().any(|object| object.action == ObjectAction::Delete)
    }

    /// Adds the API server's refusal of an object.
    pub fn add_refusal(&mut self, key: &Key, location: &str, message: &str) {
        let message = format!("{location}: {message}");
        self.failures.push(Failure::new(Key::new(&key.namespace, ""), "Invalid", &message));
    }
}

/// Runs a dry run in which the files' specs and labels replace the live ones.
pub fn of_files(cx: &Context, files: &Files, prune: &Prune) -> Decision<ApplyPlan> {
    let (mut dry_run, mut unplanned) = (DryRun::new(cx)?, files.unplanned.clone());
    for FileObject { key, json, .. } in &files.inputs {
        let kind = json["kind"].as_str().unwrap_or_default().to_owned();
        dry_run.overlay.inputs.insert((kind, key.clone()), Some(Object::decode(Kind::Other, json.clone())));
    }
    let pruned = prune::pruned(&mut dry_run, files, prune, &mut unplanned)?;
    // An encrypted Secret is in the files, so it is not pruned.
    dry_run.overlay.inputs.retain(|input, _| !files.encrypted.contains(input));
    let (mut objects, mut failures) = (Vec::new(), Vec::new());
    for applied in Batch::all(files.objects.iter().map(|object| apply(&mut dry_run, object)))? {
        match applied {
            Ok(change) => objects.extend(change),
            Err(failure) => failures.push(failure),
        }
    }
    objects.extend(Batch::all(pruned.iter().map(|object| delete(&mut dry_run, object, &mut unplanned)))?);
    objects.sort_by_cached_key(|object| (object.action, object.named.clone()));

    let named = files.objects.iter().map(|it| (it.kind, it.key.clone()));
    let named: BTreeSet<_> = named.chain(pruned.iter().map(|it| (it.kind(), it.key()))).collect();
    let concern = Concern::new(&mut dry_run, files, named)?;
    for preset in &concern.presets {
        // A rollout only decides when each cluster changes, so the plan leaves it out.
        dry_run.overlay.edit(preset, |preset| preset["spec"]["rollout"] = Value::Null);
        dry_run.enqueue(preset);
    }
    dry_run.run()?;

    let changes = changes::of(&mut dry_run, &concern, files, &mut unplanned)?;
    failures.extend(failures::of(&mut dry_run, &concern, &changes, &mut unplanned)?);
    let needs_settings = concern
        .named
        .iter()
        .any(|(kind, _)| matches!(kind, Kind::Cluster | Kind::Namespace | Kind::Origin(_)));
    if needs_settings && (!dry_run.controller.is_known || dry_run.overlay.lacks_cross_namespace_presets) {
        unplanned.push("it needs the controller's Lease and the presets in its namespace".to_owned());
    }
    Ok(ApplyPlan {
        changes,
        objects,
        failures,
        complete: unplanned.is_empty(),
        unplanned,
        unread: dry_run.overlay.unread,
    })
}

/// The inner error is a change that the API server would refuse.
fn apply(
    dry_run: &mut DryRun,
    FileObject { kind, key, json, location }: &FileObject,
) -> Decision<Result<Option<ObjectChange>, Failure>> {
    let old = dry_run.overlay.get(*kind, key)?;
    let mut json = json.clone();
    if let Some((old, spec)) = old.as_ref().zip(json.get_mut("spec")) {
        drop_new_nulls(spec, &old.to_json()["spec"]);
    }
    let wanted = Object::decode(*kind, json.clone());
    let specs = old.as_ref().and_then(Object::as_plugin).zip(wanted.as_plugin());
    if let Some(field) = specs.and_then(|(old, new)| old.spec.immutable_difference(&new.spec)) {
        let message =
            format!("{location}: {field} cannot change under a release; give the Plugin another name");
        return Ok(Err(Failure::new(wanted.cluster().unwrap_or_default(), "ImmutableField", &message)));
    }
    let new = match &old {
        None if *kind == Kind::Cluster && json["spec"].is_null() => {
            return fail(format!(
                "{location}: WorkloadCluster {key} does not exist, and this has no spec to make it from"
            ));
        }
        None => dry_run.overlay.create(*kind, json.clone()),
        Some(old) => dry_run.overlay.edit(old, |object| replace(object, old, &json)),
    };
    if let Some(cause) = new.as_ref().and_then(Object::undecodable) {
        return fail(format!("{location}: {cause}"));
    }
    if matches!(kind, Kind::Origin(_)) {
        dry_run.reconcile(*kind, key)?;
    }
    let spec = |object: &Option<Object>| object.as_ref().map(|object| object.to_json()["spec"].take());
    let action = if old.is_none() { ObjectAction::Create } else { ObjectAction::Update };
    let change = ObjectChange {
        action,
        named: Named { kind: *kind, key: key.clone() },
        source: Some((location.clone(), json)),
    };
    Ok(Ok((Kind::OURS.contains(kind) && spec(&old) != spec(&new)).then_some(change)))
}

/// Gives a live object the labels, annotations and spec that a file has for it.
fn replace(object: &mut Value, old: &Object, file: &Value) {
    let mut labels = old.meta().labels.clone().unwrap_or_default();
    labels.retain(|label, _| label.starts_with("unmoor.dev/") || label == "kubernetes.io/metadata.name");
    for (field, kept) in [("labels", json!(labels)), ("annotations", json!(old.meta().annotations))] {
        let entries = [&kept, &file["metadata"][field]].into_iter().filter_map(Value::as_object).flatten();
        object["metadata"][field] = entries.map(|(key, value)| (key.clone(), value.clone())).collect();
    }
    if Kind::OURS.contains(&old.kind()) && !file["spec"].is_null() {
        object["spec"] = file["spec"].clone();
    } else if let Some(spec) = file["spec"].as_object() {
        // A provider fills in much of an origin's spec, and applying a file leaves that.
        object.get_mut("spec").and_then(Value::as_object_mut).into_iter().for_each(|live| merge(live, spec));
    }
}

/// In a patch, a null removes its key. So a null that the live object lacks is no change.
fn drop_new_nulls(new: &mut Value, live: &Value) {
    match new {
        Value::Object(fields) => {
            fields.retain(|key, value| !value.is_null() || live.get(key).is_some_and(Value::is_null));
            fields.iter_mut().for_each(|(key, value)| drop_new_nulls(value, &live[key]));
        }
        // A list is replaced whole, so its nulls are kept unless the rest of the item is the same.
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(index, item)| {
            let mut without = item.clone();
            drop_new_nulls(&mut without, &live[index]);
            if without == live[index] {
                *item = without;
            }
        }),
        _ => {}
    }
}

fn delete(dry_run: &mut DryRun, live: &Object, unplanned: &mut Vec<String>) -> Decision<ObjectChange> {
    let (kind, key) = (live.kind(), live.key());
    if kind == Kind::Namespace {
        let lists = [Kind::Cluster, Kind::Plugin, Kind::Preset]
            .map(|kind| dry_run.overlay.list(kind, &Scope::of(&key.name)));
        if !Batch::all(lists)?.concat().is_empty() {
            unplanned
                .push(format!("namespace {} is pruned, and with it all of unmoor's objects there", key.name));
        }
    } else if let Some(object) = dry_run.overlay.get(kind, &key)? {
        dry_run.overlay.delete(&object);
        dry_run.enqueue(&object);
        if matches!(kind, Kind::Origin(_)) {
            dry_run
                .overlay
                .list(Kind::Cluster, &Scope::Referring(kind, key))?
                .iter()
                .for_each(|it| dry_run.enqueue(it));
        }
    }
    Ok(ObjectChange { action: ObjectAction::Delete, named: Named::of(live), source: None })
}
