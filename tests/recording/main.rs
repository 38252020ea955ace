//! Programs that make spans and events, and what the statistics and the capture say of them.

#[path = "../support/mod.rs"]
mod support;

mod control;
mod counters;
mod explicit;
mod fields;
mod filters;
mod groups;
mod handles;
mod harm;
mod loss;
mod model;
mod numbers;
mod outputs;
mod profilers;
mod propagation;
mod races;
mod structure;
