//! Kinds that are known only through discovery.

use std::fmt;

/// A kind as a policy or an inventory names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    /// Empty for the core group.
    pub group: String,
    /// Such as `Secret`.
    pub kind: String,
}

/// Where a server keeps the objects of a kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    /// A version that is served.
    pub version: String,
    /// Such as `Secret`.
    pub kind: String,
    /// Such as `secrets`.
    pub plural: String,
    /// Whether its objects are in namespaces.
    pub namespaced: bool,
}

impl Resource {
    /// The `apiVersion` of its objects.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }
}

/// Objects of a discovered kind in one namespace, to read or to watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selection {
    /// Their kind.
    pub resource: Resource,
    /// Their namespace.
    pub namespace: String,
    /// The one that is meant, if only one is.
    pub name: Option<String>,
    /// A label selector, which may be empty.
    pub labels: String,
    /// Whether more than their metadata is needed.
    pub whole: bool,
}

fn qualified(f: &mut fmt::Formatter<'_>, name: &str, group: &str) -> fmt::Result {
    if group.is_empty() { write!(f, "{name}") } else { write!(f, "{name}.{group}") }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        qualified(f, &self.kind, &self.group)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        qualified(f, &self.plural, &self.group)
    }
}
