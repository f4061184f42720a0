//! A WorkloadCluster that is not deleted.

mod discovery;
mod health;
mod kubeconfig;
pub mod permits;
