//! What metric a counter is.

use super::points::{Metric, Scale, Shape};
use crate::record::{Counter, CounterKind, CounterOrigin};

/// The built-in counters have units that fit Arm's 32 bits. A collector gets seconds and bytes, and the names of
/// OpenTelemetry's semantic conventions where those have one.
pub(super) fn metric_of(counter: &Counter) -> (Metric<'_>, Scale) {
    let shape = match counter.kind {
        CounterKind::Monotonic if counter.multiplier > 0.0 => Shape::Total,
        CounterKind::Monotonic | CounterKind::UpDown => Shape::Level,
        CounterKind::Gauge => Shape::Gauge,
        CounterKind::Histogram => Shape::Histogram,
    };
    let is_built_in = counter.origin == CounterOrigin::BuiltIn;
    let (name, shape) = match counter.name.as_str() {
        "process.cpu_time" if is_built_in => ("process.cpu.time", shape),
        "process.resident_memory" if is_built_in => ("process.memory.usage", Shape::Level),
        name => (name, shape),
    };
    let (unit, scale) = match counter.unit.as_deref().unwrap_or_default() {
        "us" if is_built_in => ("s", Scale::Over(1e6)),
        "KiB" if is_built_in => ("By", Scale::Times(1024.0)),
        unit => (unit, Scale::Times(counter.multiplier)),
    };
    (Metric { name, unit, description: &counter.description, shape }, scale)
}
