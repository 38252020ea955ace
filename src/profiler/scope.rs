//! An event that lasts for a scope.

use std::fmt;

use super::{EventHandle, EventType, Profiler};

/// Ends its event when it is dropped, by a panic too.
///
/// ```
/// use tracing_timeline::profiler::{EventType, Profiler};
///
/// # let (_layer, guard) = tracing_timeline::builder().build()?;
/// let profiler = guard.profiler();
/// let mut run = profiler.scope("invoke", EventType::RuntimeInstrumentation, -1, 0);
/// // … the delegate's status is 0, and the interpreter's is 3.
/// run.set_metadata(0, 3);
/// # Ok::<(), tracing_timeline::Error>(())
/// ```
#[must_use = "the event ends when this is dropped: bind it to a name, such as `_scope`"]
pub struct Scope<'a, P: Profiler + ?Sized> {
    profiler: &'a P,
    handle: EventHandle,
    metadata: Option<(i64, i64)>,
}

impl<'a, P: Profiler + ?Sized> Scope<'a, P> {
    /// Begins the event.
    pub fn new(profiler: &'a P, tag: &str, event_type: EventType, meta1: i64, meta2: i64) -> Self {
        Scope { profiler, handle: profiler.begin_event(tag, event_type, meta1, meta2), metadata: None }
    }

    /// The event will end with this metadata, in place of what it began with.
    pub fn set_metadata(&mut self, meta1: i64, meta2: i64) {
        self.metadata = Some((meta1, meta2));
    }
}

impl<P: Profiler + ?Sized> Drop for Scope<'_, P> {
    fn drop(&mut self) {
        super::end(self.profiler, self.handle, self.metadata);
    }
}

impl<P: Profiler + ?Sized> fmt::Debug for Scope<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("handle", &self.handle).finish_non_exhaustive()
    }
}
