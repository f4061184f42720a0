//! Builds a report's residue: entries for what is left, and should have gone or does harm.
//!
//! - [`release`]: the objects and the record of a Helm release.
//! - [`uninstall`]: objects that are stuck terminating, and post-delete hooks.
//! - [`dangling`]: webhooks and APIServices whose Service is gone.
//! - [`pods`]: Pods whose workload is gone.
//! - [`management`]: a cluster's own Plugins and HelmReleases.
//! - [`remedy`]: the command that clears an entry.

pub(crate) mod dangling;
pub(crate) mod management;
pub(crate) mod pods;
pub mod release;
pub mod remedy;
pub(crate) mod uninstall;

use unmoor_api::{Location, ObjectRef, Outcome, Residue, ResidueState, Verdict};
use unmoor_engine::{Key, text};

/// The most entries from Plugins and drains, which keeps a report well inside etcd's limit on an object.
const LIMIT: usize = 500;
const REASON_LIMIT: usize = 300;
/// The kind of an entry for things that cannot be named.
const UNLISTED: &str = "Unlisted";
/// The name of an entry that stands for several objects of its kind.
pub const WILDCARD: &str = "*";
const OVERFLOW: &str = "more";

/// What messages call an entry.
pub fn title(item: &Residue) -> String {
    match (&*item.kind, item.count) {
        (UNLISTED, Some(count)) => format!("{count} more"),
        (UNLISTED, None) => format!("the objects of {}", item.name),
        (kind, None) if (&*item.api_group, kind) == release::HELM_HOOK => {
            format!("the work of the post-delete hooks of release {}/{}", item.namespace, item.name)
        }
        (kind, Some(count)) => format!("{count} more of kind {kind}"),
        (kind, None) => format!("{kind} {}", Key::new(&item.namespace, &item.name)),
    }
}

/// The first few entries in words, and a count of the objects that the others stand for.
pub(crate) fn summary<'a>(items: impl IntoIterator<Item = &'a Residue>) -> String {
    let mut items = items.into_iter();
    let named = text::some_of(items.by_ref().take(5).map(title));
    match count(items) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// Adds each item once. Past the limit, one entry that never clears counts all the rest.
pub fn extend(list: &mut Vec<Residue>, items: impl IntoIterator<Item = Residue>) {
    let is_same = |a: &Residue, b: &Residue| {
        (&a.name, &a.namespace, &a.kind, &a.api_group, a.location)
            == (&b.name, &b.namespace, &b.kind, &b.api_group, b.location)
    };
    for item in items {
        let is_listed = list.iter().any(|listed| is_same(listed, &item));
        let item = match list.iter().filter(|listed| listed.step.is_none()).count() {
            count if count < LIMIT || is_listed => item,
            _ => Residue {
                count: item.count.or(Some(1)),
                ..unlisted(OVERFLOW, "A report lists at most 500 entries")
            },
        };
        match list.iter_mut().find(|listed| is_same(listed, &item)) {
            Some(listed) => listed.count = listed.count.zip(item.count).map(|(a, b)| a.saturating_add(b)),
            None => list.push(item),
        }
    }
}

/// How many objects the items stand for.
pub fn count<'a>(items: impl IntoIterator<Item = &'a Residue>) -> i32 {
    items.into_iter().map(|item| item.count.unwrap_or(1)).fold(0, i32::saturating_add)
}

/// The first `limit` items, and one more entry that counts the rest.
pub fn at_most(limit: usize, mut items: Vec<Residue>) -> Vec<Residue> {
    let unnamed = items.split_off(limit.min(items.len()));
    let count = count(&unnamed);
    items.extend(unnamed.into_iter().next().map(|first| match first.state {
        ResidueState::Unknown => first,
        ResidueState::Present => Residue {
            name: WILDCARD.to_owned(),
            uid: None,
            external_id: None,
            count: Some(count),
            reason: text::tidy(
                &format!("{count} more, of which the first is {}. {}", first.name, first.reason),
                REASON_LIMIT,
            ),
            remedy: "Clear them like those that are listed".to_owned(),
            ..first
        },
    }));
    items
}

/// An entry for something that has not been read.
pub(crate) fn unknown(location: Location, object: ObjectRef, reason: &str, remedy: String) -> Residue {
    let ObjectRef { api_group, kind, namespace, name } = object;
    Residue {
        location,
        api_group,
        kind,
        namespace,
        name,
        uid: None,
        count: None,
        state: ResidueState::Unknown,
        held_by: Vec::new(),
        external_id: None,
        service: None,
        step: None,
        service_account: None,
        reason: text::tidy(reason, REASON_LIMIT),
        remedy,
    }
}

/// An entry for things that cannot be named, and so cannot be read again.
pub(crate) fn unlisted_in(location: Location, name: &str, reason: &str) -> Residue {
    let remedy = format!("Look at the {location} cluster by hand, then delete this report");
    unknown(location, ObjectRef::new(("", UNLISTED), "", name), reason, remedy)
}

pub(crate) fn unlisted(name: &str, reason: &str) -> Residue {
    unlisted_in(Location::Workload, name, reason)
}

/// Whether a later read can show that the entry is gone.
pub fn can_be_read(item: &Residue) -> bool {
    item.kind != UNLISTED && (&*item.api_group, &*item.kind) != release::HELM_HOOK
}

pub(crate) fn finalizer_names(finalizers: &[String]) -> Vec<String> {
    finalizers.iter().take(8).map(|name| text::tidy(name, 128)).collect()
}

/// The verdict that a Plugin's outcome implies.
pub fn verdict_of(outcome: Outcome) -> Verdict {
    match outcome {
        _ if outcome.is_clean() => Verdict::Clean,
        Outcome::Unverified => Verdict::Unknown,
        _ => Verdict::Residue,
    }
}
