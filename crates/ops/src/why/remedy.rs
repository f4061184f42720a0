//! The commands that free an object, each with what it would leave behind.

use serde::Serialize;
use unmoor_api::{Cause, Mode};
use unmoor_controllers::incidental::cascade::says_orphan;
use unmoor_controllers::prelude::*;
use unmoor_controllers::residue::remedy::strip;
use unmoor_engine::{Resource, json};

use super::Finding;
use crate::named::Named;
use crate::plan::{Edits, edit_and_delete};

/// A command that frees an object.
#[derive(Serialize)]
pub struct Remedy {
    /// What it does, in words that follow "To".
    pub purpose: String,
    /// The program, `kubectl` or `unmoor`, and its arguments.
    pub command: Vec<String>,
    /// What it would leave behind.
    pub leaves: String,
}

fn remedy(purpose: &str, command: Vec<String>, leaves: impl Into<String>) -> Remedy {
    Remedy { purpose: purpose.to_owned(), command, leaves: leaves.into() }
}

fn command(program: &str, namespace: &str, words: &[&str]) -> Vec<String> {
    let scope = (!namespace.is_empty()).then_some(["-n", namespace]).into_iter().flatten();
    [program].into_iter().chain(scope).chain(words.iter().copied()).map(str::to_owned).collect()
}

fn patch(resource: &Resource, object: &Object, style: &str, patch: &Value) -> Vec<String> {
    let target = format!("{resource}/{}", object.name());
    command(
        "kubectl",
        object.namespace(),
        &["patch", &target, &format!("--type={style}"), "-p", &patch.to_string()],
    )
}

fn edit(object: &Object, edits: &Edits) -> Vec<String> {
    let mut body = Value::Null;
    for (pointer, value) in edits {
        json::set(&mut body, pointer, value);
    }
    patch(&object.kind().resource(), object, "merge", &body)
}

/// A remedy that edits the object. A dry run shows what it would leave.
fn with_dry_run(cx: &Context, object: &Object, purpose: &str, edits: Edits) -> Decision<Remedy> {
    let command = edit(object, &edits);
    let deletion =
        catch(edit_and_delete(cx, vec![(object, edits)], false))?.map(|mut plan| plan.deletions.pop());
    let leaves = match deletion {
        Ok(Some(deletion)) => {
            let left = deletion
                .plugins
                .iter()
                .filter_map(|planned| Some(format!("{} ({})", planned.named.key.name, planned.outcome?)));
            let releases = Some(text::some_of(left))
                .filter(|names| !names.is_empty())
                .map(|names| format!("The release of {names}. "));
            format!("{}The verdict would be {}", releases.unwrap_or_default(), deletion.verdict)
        }
        Ok(None) | Err(_) => "Whatever is still installed".to_owned(),
    };
    Ok(remedy(purpose, command, leaves))
}

pub(crate) fn retain(cx: &Context, plugin: &Object) -> Decision<Remedy> {
    with_dry_run(cx, plugin, "give up the uninstall", vec![("/spec/deletionPolicy", json!("Retain"))])
}

/// `is_forced` means that the origin's deletion, and not the cluster's own policy, made the teardown a Destroy.
pub(crate) fn detach(cx: &Context, cluster: &Object, is_forced: bool) -> Decision<Remedy> {
    let mut edits = vec![("/spec/deletionPolicy", json!("Detach"))];
    edits.extend(is_forced.then_some(("/spec/clusterRef", Value::Null)));
    let remedy = with_dry_run(cx, cluster, "go without the remaining steps", edits)?;
    Ok(Remedy { leaves: format!("What those steps match. {}", remedy.leaves), ..remedy })
}

/// Kubernetes cannot undo a deletion. But a second deletion with `--cascade=orphan` cancels the uninstalls, so the
/// object can be applied again and finds its Helm releases running.
pub(crate) fn way_back(object: &Object, helm_release: Option<&Object>) -> Option<Remedy> {
    let is_past_return = object.as_plugin().and_then(|plugin| plugin.status.as_ref()).is_some_and(|status| {
        status.ending.is_some()
            || status.uninstall.as_ref().is_some_and(|record| record.verifying_since.is_some())
    });
    // A cluster that goes with its origin was not deleted by mistake, and its teardown is still due.
    let cluster_ref = object.as_cluster().and_then(|cluster| cluster.status.as_ref()?.cluster_ref.as_ref());
    if !object.is_terminating()
        || cluster_ref
            .is_some_and(|cluster_ref| cluster_ref.cause.is_some_and(|cause| cause != Cause::Deleted))
        || !object.has_finalizer(keys::FINALIZER)
        || says_orphan(object)
        || is_past_return
    {
        return None;
    }
    let drains = object
        .as_cluster()
        .is_some_and(|it| it.spec.deletion_policy == Mode::Destroy && !it.spec.drain.is_empty());
    let target = format!("{}/{}", object.kind().resource(), object.name());
    Some(remedy(
        "take back a deletion that was not meant, run this and then apply the object again",
        command("kubectl", object.namespace(), &["delete", &target, "--cascade=orphan"]),
        match helm_release.is_some_and(Meta::is_terminating) {
            true => {
                "What its uninstall, which has begun, has not deleted. The new Plugin may ask for a helm rollback"
            }
            false if drains => {
                "Every addon whose uninstall has not begun, running as it is. What the drain has deleted does not come back"
            }
            false => "Every addon whose uninstall has not begun, running as it is",
        },
    ))
}

pub(crate) fn unhook(machine: &Object) -> Remedy {
    let target = format!("{}/{}", Kind::Machine.resource(), machine.name());
    let words = ["annotate", &target, &format!("{}-", keys::PRE_TERMINATE_HOOK)];
    let leaves = "The load balancers, volumes and nodes that the drain has not freed by then";
    remedy("remove the hook without waiting", command("kubectl", machine.namespace(), &words), leaves)
}

pub(crate) fn skip_hooks(plugin: &Object) -> Remedy {
    let command = edit(plugin, &vec![("/spec/uninstall/disableHooks", json!(true))]);
    remedy(
        "uninstall without the chart's hooks",
        command,
        "Whatever those hooks would have saved or cleaned up",
    )
}

pub(crate) fn stop_verifying(plugin: &Object) -> Remedy {
    let command = edit(plugin, &vec![("/spec/uninstall/timeout", json!("1s"))]);
    remedy("stop waiting for them", command, "Those objects. A report names them until they are gone")
}

pub(crate) fn resume(object: &Object) -> Remedy {
    let words = ["resume", Named::of(object).noun(), object.name(), "--wait=false"];
    remedy("resume it", command("unmoor", object.namespace(), &words), "Nothing")
}

pub(crate) fn approve(preset: &Object) -> Remedy {
    let command = command("unmoor", preset.namespace(), &["approve", preset.name()]);
    remedy("see what waits, and approve it", command, "Nothing. It asks first")
}

pub(crate) fn approve_collateral(plugin: &Object) -> Remedy {
    let command = command("unmoor", plugin.namespace(), &["approve", "plugin", plugin.name()]);
    remedy(
        "see what is at stake, and approve its loss",
        command,
        "Nothing, because those objects are destroyed. The command asks first",
    )
}

/// Frees a Plugin from dependents that nobody has deleted. Deleting a preset's would not help: it recreates them.
pub(crate) fn free_from(cx: &Context, plugin: &Object, dependents: &[&Object]) -> Decision<Option<Remedy>> {
    if dependents.iter().any(|dependent| dependent.preset().is_some()) {
        return retain(cx, plugin).map(Some);
    }
    let words: Vec<&str> =
        ["delete", "plugin"].into_iter().chain(dependents.iter().map(|it| it.name())).collect();
    let command = command("unmoor", plugin.namespace(), &words);
    Ok((!dependents.is_empty())
        .then(|| remedy("remove those too", command, "Nothing. It shows its plan and asks first")))
}

/// The finding for a terminating object that does not have unmoor's finalizer.
pub(crate) fn held_by_others(resource: &Resource, object: &Object) -> Finding {
    let about = |reason, message| Finding::new(&resource.kind, object.key(), reason, message);
    let (held, names) = (object.finalizers(), text::some_of(object.finalizers()));
    if held.is_empty() {
        return about("Terminating", "It has no finalizer. A Pod waits for its node to stop it".to_owned());
    }
    let Some(steps) = strip(held) else {
        return about(
            "HeldByFinalizer",
            format!("It is held by {names}. Kubernetes removes it once what depends on it has gone"),
        );
    };
    let leaves = format!("Whatever the controller behind {names} would have cleaned up");
    Finding {
        remedy: Some(remedy("go without that clean-up", patch(resource, object, "json", &steps), leaves)),
        ..about("HeldByFinalizer", format!("It is held by {names}. Mend the controller behind that"))
    }
}
