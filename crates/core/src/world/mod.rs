//! The vocabulary between the decisions and whoever observes and applies for them.

pub(crate) mod facts;
pub(crate) mod object;
pub(crate) mod step;
pub(crate) mod write;
