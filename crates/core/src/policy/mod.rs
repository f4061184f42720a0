//! Policy steps: what else must be gone from a destroyed cluster's namespace.
//!
//! The controller's teardown and `unmoor sweep` run the same engine.

mod file;
mod grants;
mod leftovers;
mod matcher;
pub(crate) mod plan;
pub(crate) mod run;
pub(crate) mod status;
pub(crate) mod sweep;
mod variables;
