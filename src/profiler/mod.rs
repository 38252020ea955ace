//! Begin, End and Add by hand, for work that is not a span: an interpreter's operators, callbacks from C, timings read
//! back from a GPU. The model is TensorFlow Lite's profiler.
//!
//! ```
//! use std::time::Duration;
//! use tracing_timeline::profiler::{EventType, Profiler};
//!
//! let (_layer, guard) = tracing_timeline::builder().build()?;
//! let profiler = guard.profiler();
//!
//! let invoke = profiler.begin_event("invoke", EventType::Default, 0, 0);
//! for (node, operator) in ["CONV_2D", "SOFTMAX"].into_iter().enumerate() {
//!     let _scope = profiler.scope(operator, EventType::OperatorInvoke, node as i64, 0);
//! }
//! profiler.add_elapsed_event("gpu", EventType::DelegateOperatorInvoke, Duration::from_micros(250), 0, 0);
//! profiler.end_event(invoke);
//!
//! assert_eq!(guard.snapshot().section("gpu").unwrap().figures.wall.sum(), Duration::from_micros(250));
//! # Ok::<(), tracing_timeline::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | record | [`TimelineProfiler`], from [`Handle::profiler`](crate::Handle::profiler) |
//! | feed several profilers | [`RootProfiler`] |
//! | give one of them only some types | [`Profiler::with_mask`] |
//! | route statuses, settings and operators to your own code | [`TelemetryProfiler`] |
//! | give `tracing`'s spans and events to your own profiler | [`ProfilerLayer`] |

mod forward;
mod layer;
mod root;
mod scope;
mod telemetry;
mod timeline;

use std::time::Duration;

pub use forward::Masked;
pub use layer::ProfilerLayer;
pub use root::RootProfiler;
pub use scope::Scope;
pub use telemetry::{Telemetry, TelemetryProfiler};
pub use timeline::TimelineProfiler;

use crate::record::Value;
pub use crate::record::event_type::{EventMask, EventType, EventTypeError, field};
pub use crate::record::status::Status;

/// Stands for an event that has begun. Only the profiler that gave it knows what its number means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
#[must_use = "the event stays open until this is given to `end_event`"]
pub struct EventHandle(pub u64);

impl EventHandle {
    /// What a profiler gives for an event that it does not follow. Ending it does nothing, and is no mistake.
    pub const NONE: EventHandle = EventHandle(u64::MAX);
}

/// Takes events, each with a tag, a [type](EventType) and two numbers of metadata. It reads the clock itself.
///
/// Events need not nest, and one may end on another thread than it began on.
pub trait Profiler {
    /// An event begins.
    fn begin_event(&self, tag: &str, event_type: EventType, meta1: i64, meta2: i64) -> EventHandle;

    /// An event ends.
    fn end_event(&self, handle: EventHandle);

    /// An event ends, and these replace its metadata. By default they are dropped.
    fn end_event_with(&self, handle: EventHandle, meta1: i64, meta2: i64) {
        let _ = (meta1, meta2);
        self.end_event(handle);
    }

    /// Something has happened, with a number that measures it: for the telemetry types, a [`Status`].
    ///
    /// An operator's metric is its elapsed microseconds. By default that goes to
    /// [`add_elapsed_event`](Profiler::add_elapsed_event), and any other event is dropped.
    fn add_event(&self, tag: &str, event_type: EventType, metric: u64, meta1: i64, meta2: i64) {
        if EventMask::OPERATORS.contains(event_type) {
            self.add_elapsed_event(tag, event_type, Duration::from_micros(metric), meta1, meta2);
        }
    }

    /// Something has just ended after `elapsed`, as another clock has measured it. By default it is dropped.
    fn add_elapsed_event(&self, tag: &str, event_type: EventType, elapsed: Duration, meta1: i64, meta2: i64) {
        let _ = (tag, event_type, elapsed, meta1, meta2);
    }

    /// Something has happened that named values describe, such as settings. By default it is dropped.
    fn add_event_with_data(&self, tag: &str, event_type: EventType, data: &[(&str, Value<'_>)]) {
        let _ = (tag, event_type, data);
    }

    /// Begins an event that ends when the result is dropped. For a `dyn Profiler`, use [`Scope::new`].
    fn scope(&self, tag: &str, event_type: EventType, meta1: i64, meta2: i64) -> Scope<'_, Self>
    where
        Self: Sized,
    {
        Scope::new(self, tag, event_type, meta1, meta2)
    }

    /// This profiler, for events of these types only.
    #[must_use]
    fn with_mask(self, mask: impl Into<EventMask>) -> Masked<Self>
    where
        Self: Sized,
    {
        Masked::new(self, mask.into())
    }
}

/// Ends an event in whichever form fits, if the profiler follows it.
fn end(profiler: &(impl Profiler + ?Sized), handle: EventHandle, metadata: Option<(i64, i64)>) {
    match metadata {
        _ if handle == EventHandle::NONE => {}
        Some((meta1, meta2)) => profiler.end_event_with(handle, meta1, meta2),
        None => profiler.end_event(handle),
    }
}
