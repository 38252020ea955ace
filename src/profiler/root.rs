//! One profiler in front of several.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;

use super::{EventHandle, EventType, Profiler};
use crate::os::lock;
use crate::record::Value;

const STRIPES: usize = 16;
/// A program with this many open events is leaking handles.
const MOST_OPEN: usize = 1 << 20;

/// Gives every event to each of its children, in the order in which they were added.
///
/// ```
/// use tracing_timeline::profiler::{EventMask, EventType, Profiler, RootProfiler};
///
/// let (_layer, all) = tracing_timeline::builder().build()?;
/// let (_layer, operators) = tracing_timeline::builder().build()?;
/// let root = RootProfiler::new().with(all.profiler()).with(operators.profiler().with_mask(EventMask::OPERATORS));
///
/// drop(root.scope("load", EventType::Default, 0, 0));
/// assert_eq!([all.snapshot().sections.len(), operators.snapshot().sections.len()], [1, 0]);
/// # Ok::<(), tracing_timeline::Error>(())
/// ```
#[derive(Default)]
pub struct RootProfiler {
    children: Vec<Box<dyn Profiler + Send + Sync>>,
    /// The children's handles, by ours. Ours are never used again, so a stale one is always found out.
    open: [Mutex<HashMap<u64, Box<[EventHandle]>>>; STRIPES],
    /// Relaxed, as are the others: they guard no data.
    next: AtomicU64,
    stale: AtomicU64,
    refused: AtomicU64,
}

impl RootProfiler {
    /// One with no children.
    pub fn new() -> RootProfiler {
        RootProfiler::default()
    }

    /// Adds a child. It hears nothing of the events that are open already.
    #[must_use]
    pub fn with(mut self, child: impl Profiler + Send + Sync + 'static) -> RootProfiler {
        self.children.push(Box::new(child));
        self
    }

    /// How many ends it has ignored, because their events had ended already or had never begun.
    pub fn stale_handles(&self) -> u64 {
        self.stale.load(Relaxed)
    }

    /// How many events it has not begun, because about a million were open.
    pub fn refused_events(&self) -> u64 {
        self.refused.load(Relaxed)
    }

    fn stripe(&self, handle: u64) -> &Mutex<HashMap<u64, Box<[EventHandle]>>> {
        &self.open[handle as usize % STRIPES]
    }

    fn end(&self, handle: EventHandle, metadata: Option<(i64, i64)>) {
        let theirs = lock(self.stripe(handle.0)).remove(&handle.0);
        if theirs.is_none() && handle != EventHandle::NONE {
            self.stale.fetch_add(1, Relaxed);
        }
        self.children.iter().zip(theirs.iter().flatten()).for_each(|(child, &it)| super::end(&**child, it, metadata));
    }
}

impl Profiler for RootProfiler {
    fn begin_event(&self, tag: &str, event_type: EventType, meta1: i64, meta2: i64) -> EventHandle {
        let ours = self.next.fetch_add(1, Relaxed) + 1;
        if lock(self.stripe(ours)).len() >= MOST_OPEN / STRIPES {
            self.refused.fetch_add(1, Relaxed);
            return EventHandle::NONE;
        }
        let theirs = self.children.iter().map(|child| child.begin_event(tag, event_type, meta1, meta2)).collect();
        lock(self.stripe(ours)).insert(ours, theirs);
        EventHandle(ours)
    }

    fn end_event(&self, handle: EventHandle) {
        self.end(handle, None);
    }

    fn end_event_with(&self, handle: EventHandle, meta1: i64, meta2: i64) {
        self.end(handle, Some((meta1, meta2)));
    }

    fn add_event(&self, tag: &str, event_type: EventType, metric: u64, meta1: i64, meta2: i64) {
        self.children.iter().for_each(|child| child.add_event(tag, event_type, metric, meta1, meta2));
    }

    fn add_elapsed_event(&self, tag: &str, event_type: EventType, elapsed: Duration, meta1: i64, meta2: i64) {
        self.children.iter().for_each(|child| child.add_elapsed_event(tag, event_type, elapsed, meta1, meta2));
    }

    fn add_event_with_data(&self, tag: &str, event_type: EventType, data: &[(&str, Value<'_>)]) {
        self.children.iter().for_each(|child| child.add_event_with_data(tag, event_type, data));
    }
}

impl fmt::Debug for RootProfiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RootProfiler").field("children", &self.children.len()).finish_non_exhaustive()
    }
}
