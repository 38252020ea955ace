//! The parts that the benchmarks of this package share.

pub mod outputs;
pub mod service;
pub mod sinks;
pub mod system;
