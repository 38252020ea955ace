//! Programs that make spans and events, and what the statistics and the capture say of them.

#[path = "../support/mod.rs"]
mod support;

mod cancellation;
mod control;
mod counter_fields;
mod counters;
mod explicit;
mod failure;
mod fields;
mod filters;
mod groups;
mod handles;
mod harm;
mod interruptions;
mod intervals;
mod loss;
mod model;
mod numbers;
mod outputs;
mod profilers;
mod propagation;
mod races;
mod service;
// Only Unix has signals.
#[cfg(unix)]
mod signals;
mod structure;
#[cfg(feature = "tower")]
mod tower;
