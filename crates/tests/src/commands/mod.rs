//! What the commands read and write.

mod add;
mod adopt;
mod approve;
mod delete;
mod disengage;
mod edit;
mod plan;
mod plan_files;
mod plan_gate;
mod random_repositories;
mod sweep;
