//! Profilers that pass events on to one other.

use std::sync::Arc;
use std::time::Duration;

use super::{EventHandle, EventMask, EventType, Profiler};
use crate::record::Value;

/// A profiler that gets only some types of event. Made by [`Profiler::with_mask`].
#[derive(Clone, Debug)]
pub struct Masked<P> {
    inner: P,
    mask: EventMask,
}

impl<P> Masked<P> {
    pub(super) fn new(inner: P, mask: EventMask) -> Self {
        Masked { inner, mask }
    }
}

/// `$inner` gives the profiler to pass an event to, if any, from `$this` and the event's type if it has one.
macro_rules! forward {
    ($(impl[$($bounds:tt)*] $outer:ty: |$this:ident, $of_type:pat_param| $inner:expr;)*) => {$(
        impl<$($bounds)*> Profiler for $outer {
            fn begin_event(&self, tag: &str, event_type: EventType, meta1: i64, meta2: i64) -> EventHandle {
                let ($this, $of_type) = (self, Some(event_type));
                $inner.map_or(EventHandle::NONE, |inner| inner.begin_event(tag, event_type, meta1, meta2))
            }

            fn end_event(&self, handle: EventHandle) {
                let ($this, $of_type) = (self, None::<EventType>);
                $inner.filter(|_| handle != EventHandle::NONE).into_iter().for_each(|inner| inner.end_event(handle));
            }

            fn end_event_with(&self, handle: EventHandle, meta1: i64, meta2: i64) {
                let ($this, $of_type) = (self, None::<EventType>);
                $inner.filter(|_| handle != EventHandle::NONE).into_iter().for_each(|inner| inner.end_event_with(handle, meta1, meta2));
            }

            fn add_event(&self, tag: &str, event_type: EventType, metric: u64, meta1: i64, meta2: i64) {
                let ($this, $of_type) = (self, Some(event_type));
                $inner.into_iter().for_each(|inner| inner.add_event(tag, event_type, metric, meta1, meta2));
            }

            fn add_elapsed_event(&self, tag: &str, event_type: EventType, elapsed: Duration, meta1: i64, meta2: i64) {
                let ($this, $of_type) = (self, Some(event_type));
                $inner.into_iter().for_each(|inner| inner.add_elapsed_event(tag, event_type, elapsed, meta1, meta2));
            }

            fn add_event_with_data(&self, tag: &str, event_type: EventType, data: &[(&str, Value<'_>)]) {
                let ($this, $of_type) = (self, Some(event_type));
                $inner.into_iter().for_each(|inner| inner.add_event_with_data(tag, event_type, data));
            }
        }
    )*};
}

forward! {
    impl[P: Profiler + ?Sized] &P: |this, _| Some(&**this);
    impl[P: Profiler + ?Sized] Box<P>: |this, _| Some(&**this);
    impl[P: Profiler + ?Sized] Arc<P>: |this, _| Some(&**this);
    impl[P: Profiler] Option<P>: |this, _| this.as_ref();
    impl[P: Profiler] Masked<P>: |this, of_type| of_type.is_none_or(|it| this.mask.contains(it)).then_some(&this.inner);
}
