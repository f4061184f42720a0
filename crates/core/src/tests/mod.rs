//! Tests of the decisions, against a model of the API server, Flux and one workload cluster.

mod golden;
mod kubeconfig;
mod model;
mod promises;
mod steps;
mod tables;
