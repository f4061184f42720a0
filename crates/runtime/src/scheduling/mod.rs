//! When reconciles run, and how many at once.

pub(crate) mod limiter;
pub(crate) mod queue;
pub(crate) mod requeue;
pub(crate) mod teardown_queue;
