//! The kinds of `unmoor.dev/v1alpha1`, and the slices of Flux that unmoor reads and writes.
//!
//! The doc comments on the kinds are the descriptions that `kubectl explain` prints.

mod cluster;
mod cluster_ref;
pub mod condition;
mod contents;
mod crds;
mod drain;
mod duration;
pub mod flux;
pub mod helm;
pub mod keys;
mod manifest;
mod plugin;
mod policy;
mod preset;
mod report;
mod residue;
mod rollout;
mod schema;
mod selector;
mod values;

pub use cluster::*;
pub use cluster_ref::*;
pub use contents::*;
pub use crds::crds;
pub use drain::*;
pub use duration::Duration;
pub use manifest::*;
pub use plugin::*;
pub use policy::*;
pub use preset::*;
pub use report::*;
pub use residue::*;
pub use rollout::*;
pub use selector::*;
pub use values::RawValues;
