//! The kinds of `unmoor.dev/v1alpha1`, and the slices of Flux that unmoor reads and writes.
//!
//! The doc comments on the kinds are the descriptions that `kubectl explain` prints.

mod cluster;
pub mod condition;
mod crds;
mod duration;
pub mod flux;
pub mod helm;
pub mod keys;
mod plugin;
mod policy;
mod report;
mod schema;

pub use cluster::*;
pub use crds::crds;
pub use duration::Duration;
pub use plugin::*;
pub use policy::*;
pub use report::*;
