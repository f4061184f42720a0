//! What unmoor's commands read and write, with one module for each command. Several of them share `dry_run`, `edit`,
//! `error`, `lease`, `named`, `state` and `unread`.
//!
//! A function that takes a `Context` is a decision, like the controller's: it yields the reads and writes that it needs,
//! and the engine's driver calls it again with their results. Nothing here does I/O or draws a screen.
//!
//! This crate serves the `unmoor` binary. Its interface is not stable.

#![expect(missing_docs, reason = "an item is public only for the other crates of this workspace")]

pub mod add;
pub mod adopt;
pub mod approve;
pub mod check;
pub mod delete;
pub mod disengage;
pub mod drain;
pub mod dry_run;
pub mod edit;
mod error;
pub mod lease;
pub mod named;
pub mod plan;
pub mod report;
pub mod state;
pub mod status;
pub mod sweep;
pub mod unread;
pub mod why;
