//! The profiler that records.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{EventHandle, EventMask, EventType, Profiler};
use crate::intake::{Intake, Numbers};
use crate::record::Value;

/// Records explicit events, with the same statistics and captures as spans. Made by
/// [`Handle::profiler`](crate::Handle::profiler). Clones are cheap.
///
/// - Each tag and type is a section, with the target `profiler`. Tags may be made at run time: each type has 16,384, and
///   later ones share the row `(overflow)`. The builder's [mask](crate::Builder::with_event_types) applies, and its
///   filter does not.
/// - From its Begin to its End, an event is entered on the thread that began it. It is the child of what that thread was
///   in, span or event, and the parent of what the thread begins meanwhile. So do not keep one open across an `.await`.
/// - An elapsed time is an ended call with that wall time, all of it idle. It takes no thread time from any span.
/// - A handle that has ended already, or is not this recorder's, is ignored, and counted in `timeline.stale_handles`.
#[derive(Clone)]
pub struct TimelineProfiler(Arc<Intake>);

/// Zeros are left out, since they are what a reader assumes.
fn numbers(meta1: i64, meta2: i64, metric: Option<u64>) -> Numbers {
    let [meta1, meta2] = [meta1, meta2].map(|meta| (meta != 0).then_some(Value::I64(meta)));
    [meta1, meta2, metric.map(Value::U64)]
}

impl TimelineProfiler {
    pub(crate) fn new(intake: Arc<Intake>) -> Self {
        TimelineProfiler(intake)
    }
}

impl Profiler for TimelineProfiler {
    fn begin_event(&self, tag: &str, event_type: EventType, meta1: i64, meta2: i64) -> EventHandle {
        self.0.begin_explicit((tag, event_type), numbers(meta1, meta2, None)).map_or(EventHandle::NONE, EventHandle)
    }

    fn end_event(&self, handle: EventHandle) {
        if handle != EventHandle::NONE {
            self.0.end_explicit(handle.0, None);
        }
    }

    fn end_event_with(&self, handle: EventHandle, meta1: i64, meta2: i64) {
        if handle != EventHandle::NONE {
            self.0.end_explicit(handle.0, Some([Some(Value::I64(meta1)), Some(Value::I64(meta2)), None]));
        }
    }

    fn add_event(&self, tag: &str, event_type: EventType, metric: u64, meta1: i64, meta2: i64) {
        if EventMask::OPERATORS.contains(event_type) {
            return self.add_elapsed_event(tag, event_type, Duration::from_micros(metric), meta1, meta2);
        }
        self.0.add_explicit((tag, event_type), numbers(meta1, meta2, Some(metric)), &[]);
    }

    fn add_elapsed_event(&self, tag: &str, event_type: EventType, elapsed: Duration, meta1: i64, meta2: i64) {
        let nanos = elapsed.as_nanos().try_into().unwrap_or(u64::MAX);
        self.0.add_elapsed((tag, event_type), nanos, numbers(meta1, meta2, None));
    }

    fn add_event_with_data(&self, tag: &str, event_type: EventType, data: &[(&str, Value<'_>)]) {
        self.0.add_explicit((tag, event_type), [None; 3], data);
    }
}

impl fmt::Debug for TimelineProfiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimelineProfiler").field("is_recording", &self.0.is_recording()).finish_non_exhaustive()
    }
}
