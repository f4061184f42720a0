//! Tests of the decisions, against a model of the API server, Flux and one workload cluster.

mod departures;
mod fleet;
mod golden;
mod kubeconfig;
mod model;
mod plans;
mod presets;
mod promises;
mod steps;
mod tables;
mod templates;
