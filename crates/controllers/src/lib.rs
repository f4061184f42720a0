//! Every decision of the controller, as a pure function. [`decide`] is the entry point, and `unmoor_engine` says how it
//! is run.
//!
//! The modules are layered. Each imports only from the lines below its own, and from those to its right:
//!
//! - What the runtime asks: `triggers`, `reconcile`, `recorder`, `unchanged`.
//! - The reconciles, one for each kind: `cluster`, `preset`, `plugin`, `machine`.
//! - The work that they share: `drain`, `report`, `policy`, `residue`, `collateral`, `contents`.
//! - What stored objects mean: `fleet`, `origin`, `flux`, `manifests`, `incidental`.
//! - What can be read and written: `prelude`, `context`, `scheme`, `workload`, `objects`, `providers`.
//!
//! The other modules are one small file each, or a folder in the case of `template`, and serve several layers.
//!
//! This crate serves the `unmoor` binary. Its interface is not stable.

#![expect(missing_docs, reason = "an item is public only for the other crates of this workspace")]

mod cluster;
pub mod collateral;
mod conditions;
pub mod contents;
mod context;
pub mod crd;
pub mod drain;
pub mod file;
pub mod fleet;
pub mod flux;
pub mod history;
pub mod incidental;
pub mod machine;
pub mod manifests;
pub mod messages;
pub mod objects;
mod origin;
pub mod plugin;
pub mod policy;
pub mod prelude;
pub mod preset;
pub mod propagation;
mod providers;
pub mod reconcile;
mod recorder;
pub mod report;
pub mod residue;
mod scheme;
pub mod selector;
mod settings;
pub mod shard;
pub mod template;
pub mod triggers;
mod unchanged;
mod undecodable;
mod watch;
pub mod workload;

pub use self::context::Context;
pub use self::file::FILE_LIMIT;
pub use self::history::{DeletionHistory, WatchHistory};
pub use self::objects::{Compact, Edit, Kind, Meta, Object, Scope};
pub use self::providers::Provider;
pub use self::reconcile::{RECONCILED, decide};
pub use self::recorder::HistoryRecorder;
pub use self::scheme::{Answer, Batch, Decision, Driver, Observed, Query, Write, Yield};
pub use self::selector::parse_selector;
pub use self::settings::{Settings, ShardScope};
pub use self::unchanged::is_unchanged;
pub use self::watch::{CacheView, EventType, WatchEvent};
pub use self::workload::{
    Credentials, DrainKind, DrainLists, DrainObject, Listing, LiveObject, Permit, Probe, ProbeFailure,
    ProbeRecord, RemoteAnswer, RemoteQuery, Revision, SentWrites, Viewpoint, WorkloadAnswers,
    WorkloadRequest,
};
