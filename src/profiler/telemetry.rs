//! Statuses, settings and operators, sorted out for the user's own code.

use std::time::Duration;

use super::{EventHandle, EventMask, EventType, Profiler, Status};
use crate::record::Value;

/// What a [`TelemetryProfiler`] reports to. Each method does nothing by default.
#[allow(unused_variables, reason = "the names are for the documentation")]
pub trait Telemetry {
    /// A status of the model, the interpreter or a delegate as a whole.
    fn status(&self, tag: &str, status: Status) {}

    /// A status of one operator.
    fn operator_status(&self, tag: &str, node: i64, subgraph: i64, status: Status) {}

    /// Settings of the model, the interpreter or a delegate.
    fn settings(&self, tag: &str, settings: &[(&str, Value<'_>)]) {}

    /// An operator begins. The result comes back in [`end_operator`](Telemetry::end_operator), unless it is `NONE`.
    fn begin_operator(&self, tag: &str, node: i64, subgraph: i64) -> EventHandle {
        EventHandle::NONE
    }

    /// An operator ends.
    fn end_operator(&self, handle: EventHandle) {}

    /// An operator has run.
    fn operator(&self, tag: &str, elapsed: Duration, node: i64, subgraph: i64) {}
}

/// Routes statuses, settings and operators to a [`Telemetry`], and drops all other events.
///
/// A status whose first number of metadata is −1 belongs to no operator.
///
/// ```
/// use tracing_timeline::profiler::{EventType, Profiler, Status, Telemetry, TelemetryProfiler};
///
/// struct Log;
///
/// impl Telemetry for Log {
///     fn status(&self, tag: &str, status: Status) {
///         println!("{tag}: {status}");
///     }
/// }
///
/// TelemetryProfiler(Log).add_event("prepare", EventType::Telemetry, Status { source: 1, code: 0 }.into(), -1, 0);
/// ```
#[derive(Clone, Debug, Default)]
pub struct TelemetryProfiler<T>(pub T);

impl<T: Telemetry> Profiler for TelemetryProfiler<T> {
    fn begin_event(&self, tag: &str, event_type: EventType, meta1: i64, meta2: i64) -> EventHandle {
        if EventMask::OPERATORS.contains(event_type) {
            self.0.begin_operator(tag, meta1, meta2)
        } else {
            EventHandle::NONE
        }
    }

    fn end_event(&self, handle: EventHandle) {
        if handle != EventHandle::NONE {
            self.0.end_operator(handle);
        }
    }

    fn add_event(&self, tag: &str, event_type: EventType, metric: u64, meta1: i64, meta2: i64) {
        match (EventMask::STATUSES.contains(event_type), meta1) {
            (true, -1) => self.0.status(tag, metric.into()),
            (true, node) => self.0.operator_status(tag, node, meta2, metric.into()),
            (false, _) => self.add_elapsed_event(tag, event_type, Duration::from_micros(metric), meta1, meta2),
        }
    }

    fn add_elapsed_event(&self, tag: &str, event_type: EventType, elapsed: Duration, meta1: i64, meta2: i64) {
        if EventMask::OPERATORS.contains(event_type) {
            self.0.operator(tag, elapsed, meta1, meta2);
        }
    }

    fn add_event_with_data(&self, tag: &str, event_type: EventType, data: &[(&str, Value<'_>)]) {
        if EventMask::SETTINGS.contains(event_type) {
            self.0.settings(tag, data);
        }
    }
}
