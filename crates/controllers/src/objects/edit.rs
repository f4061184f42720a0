//! The edits that decisions make to objects.

use serde_json::{Value, json};

use super::meta::Meta;

/// What an edit is for. A reconcile tells its writes to one object apart by this, and a log shows it before the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Edit {
    Update,
    Annotate,
    Adopt,
    #[strum(to_string = "record the matching cluster on")]
    RecordMatch,
    #[strum(to_string = "pass the preset's settings on to")]
    Propagate,
    #[strum(to_string = "disengage from")]
    Disengage,
    Suspend,
    Resume,
    #[strum(to_string = "scale down")]
    ScaleDown,
    #[strum(to_string = "add the finalizer to")]
    AddFinalizer,
    #[strum(to_string = "remove the finalizer from")]
    RemoveFinalizer,
    #[strum(to_string = "remove a finalizer from")]
    RemoveForeignFinalizer,
    #[strum(to_string = "add the pre-terminate hook to")]
    AddHook,
    #[strum(to_string = "remove the pre-terminate hook from")]
    RemoveHook,
    #[strum(to_string = "ask Flux to reconcile")]
    RequestReconcile,
    #[strum(to_string = "reset the backoff of")]
    ResetBackoff,
    #[strum(to_string = "prepare the uninstall of")]
    PrepareUninstall,
    #[strum(to_string = "block the move of")]
    BlockMove,
    #[strum(to_string = "note the conflict on")]
    RecordConflict,
    #[strum(to_string = "note the end of the conflict on")]
    ClearConflict,
    #[strum(to_string = "record the identity of")]
    RecordIdentity,
    #[strum(to_string = "record the orphaning of")]
    RecordOrphaning,
    #[strum(to_string = "set the shard of")]
    SetShard,
}

/// The object's annotations with these set or removed, as a value for [`Write::set`].
pub fn annotations(object: &impl Meta, edits: &[(&str, Option<&str>)]) -> (&'static str, Value) {
    let mut annotations = object.meta().annotations.clone().unwrap_or_default();
    for (key, value) in edits {
        match value {
            Some(value) => annotations.insert((*key).to_owned(), (*value).to_owned()),
            None => annotations.remove(*key),
        };
    }
    ("/metadata/annotations", json!(annotations))
}

/// The object's other finalizers, as a value for [`Write::set`].
pub fn without_finalizer(object: &impl Meta, finalizer: &str) -> (&'static str, Value) {
    ("/metadata/finalizers", object.finalizers().iter().filter(|held| *held != finalizer).cloned().collect())
}
