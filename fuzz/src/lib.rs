//! The checks that the targets share with the ordinary tests.

#[path = "../../tests/capture/fuzzed/checks.rs"]
pub mod checks;
