//! A Plugin, from its install to the report of its removal.

pub mod collateral;
mod helm_records;
mod install;
mod manifests;
mod ownership;
mod pods;
mod retain;
pub mod takeovers;
mod uninstall;
mod upgrades;
mod verdicts;
