//! Collateral: the live objects that a removal would destroy, and that are not the release's.

pub(crate) mod approval;
mod lineage;
pub(crate) mod search;

use unmoor_api::{Collateral, CollateralCause};

use crate::text;
use crate::world::object::Key;

/// One entry of a removal's collateral, in words: what, how many, where, and why.
pub fn describe(entry: &Collateral) -> String {
    let Collateral { kind, count, source, .. } = entry;
    let names =
        entry.objects.iter().take(3).map(|object| Key::new(&object.namespace, &object.name).to_string());
    let names: Vec<String> = names.collect();
    let objects = match (&names[..], *count) {
        ([only], 1) => format!("{kind} {only}"),
        ([], _) => format!("{count} of kind {kind}"),
        _ if usize::try_from(*count) == Ok(names.len()) => {
            format!("{count} of kind {kind} ({})", names.join(", "))
        }
        _ => format!("{count} of kind {kind} (such as {})", names.join(", ")),
    };
    let words = match entry.cause {
        CollateralCause::Crd => format!("{objects}, with the CRD {source}"),
        CollateralCause::Namespace => format!("{objects}, with the namespace {source}"),
        CollateralCause::Shared => format!("{objects}, which {source} has too"),
        CollateralCause::MarkedToKeep => format!("{objects}, annotated helm.sh/resource-policy=keep"),
        CollateralCause::Unreadable => {
            format!(
                "perhaps more, since {source} could not be read ({})",
                entry.error.as_deref().unwrap_or_default()
            )
        }
    };
    text::tidy(&words, 600)
}
