//! The checks that the targets share with the ordinary tests.

#[cfg(feature = "full")]
#[path = "../../tests/capture/fuzzed/analyses.rs"]
pub mod analyses;
#[path = "../../tests/capture/fuzzed/checks.rs"]
pub mod checks;
