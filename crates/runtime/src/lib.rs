//! Does the I/O for `unmoor-controllers`: it reads the API servers, and makes the writes that a decision yields.
//!
//! Each module imports only from the rows below its own:
//!
//! | Modules | Job |
//! |---|---|
//! | `controller`, `commands` | The two callers: `unmoor controller`, and every other command |
//! | `scheduling`, `lease`, `management` | When a reconcile may run, and its requests to the management cluster |
//! | `workload` | Requests to workload clusters, each under a permit |
//! | `client` | One request to any API server |
//! | `telemetry` | Logs, metrics and traces |
//! | `cache`, `retry`, `signals` | What the watches have shown, backoff, and SIGTERM |
//! | `clock`, `error`, `per_key` | The management cluster's time, why the process cannot run, and locks by key |
//!
//! This crate serves the `unmoor` binary. Its interface is not stable.

mod cache;
mod client;
mod clock;
mod commands;
mod controller;
mod error;
mod lease;
mod management;
mod per_key;
mod retry;
mod scheduling;
mod signals;
mod telemetry;
mod workload;

pub use tracing::Level as LogLevel;

pub use self::commands::add::{ACCOUNT, identify, make_account};
pub use self::commands::session::{Changes, Session, Target};
pub use self::commands::sweep::{Interrupted, Sweeper};
pub use self::controller::{Options, run};
pub use self::error::Error;
pub use self::telemetry::LogEncoding;
