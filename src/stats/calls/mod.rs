//! Turns the steps of calls into changes to the statistics of their sections.
//!
//! The recorder and a replay both use this code, so they agree. The times themselves are defined, with a picture, in
//! `stream/walker/times.rs`.
//!
//! - [`frames`] handles entries and exits, which give busy and self time.
//! - [`samples`] handles begins and ends, which give counts, wall time and idle time.
//! - [`intervals`] handles first entries.
//!
//! Most steps come in two versions. The `try_` version is a fast path for the common case. It returns `None` and changes
//! nothing if it would have to allocate, search or contend with another thread. The other version handles every case.

pub(super) mod frames;
mod intervals;
mod last_start;
pub(super) mod samples;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

pub(crate) use frames::Frame;
pub(crate) use intervals::LoggedStarts;
pub(crate) use last_start::LastStart;
use samples::ThreadSamples;

use super::average::Weights;
use super::delta::StatsDelta;
use crate::record::{CallId, SectionId, Usage};
use crate::stream::{Budget, CallTimes, Stack};

/// An open call. It dereferences to its [`CallTimes`]. The times passed with it must never decrease.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    times: CallTimes,
    /// The section that it began in, which is credited with its thread time until it ends.
    pub(crate) section: SectionId,
    /// The low bits of the number of resets before it began.
    resets: u16,
    /// Its part of the section's busy and self time. If the call ends in another group, that much moves with it.
    busy: u64,
    self_time: u64,
}

// The recorder keeps a call in one cache line with other state.
const _: () = assert!(size_of::<Call>() <= 56);

impl Call {
    #[inline]
    pub(crate) const fn new(section: SectionId, time: u64) -> Call {
        Call { times: CallTimes::new(time), section, resets: 0, busy: 0, self_time: 0 }
    }
}

impl Deref for Call {
    type Target = CallTimes;

    #[inline]
    fn deref(&self) -> &CallTimes {
        &self.times
    }
}

impl DerefMut for Call {
    #[inline]
    fn deref_mut(&mut self) -> &mut CallTimes {
        &mut self.times
    }
}

/// The recorder's state for one thread: its stack and its averages. The recorder stores a `T` with each entry.
///
/// A replay keeps the same two parts in its walker instead.
#[derive(Debug)]
pub(crate) struct ThreadTimes<T> {
    stack: Stack<Frame<T>>,
    samples: ThreadSamples,
    weights: Weights,
    has_fast_paths: bool,
}

impl<T: Copy> ThreadTimes<T> {
    /// `gamma` is the γ of the exponential averages.
    pub(crate) fn new(gamma: f64) -> Self {
        ThreadTimes {
            stack: Stack::new(&Budget::unlimited()),
            samples: ThreadSamples::default(),
            weights: Weights::new(gamma),
            has_fast_paths: true,
        }
    }

    /// Stops `start`, `enter` and `exit` from trying their fast paths first, so that tests can cover the general code.
    pub(crate) fn disable_fast_paths(&mut self) {
        self.has_fast_paths = false;
    }

    /// Returns the entries that the thread has not exited, oldest first.
    #[inline]
    pub(crate) fn frames(&self) -> &[Frame<T>] {
        &self.stack
    }

    /// Returns the entry of the span that `tracing` considers current. That is the latest one that is not a re-entry.
    #[inline]
    pub(crate) fn current(&self) -> Option<&Frame<T>> {
        self.stack.iter().rfind(|frame| !frame.is_re_entry())
    }

    pub(crate) fn top_extra(&mut self) -> Option<&mut T> {
        self.stack.last_mut().map(|top| &mut top.extra)
    }

    /// Returns `true` if the thread is inside the call `id`.
    pub(crate) fn has(&self, id: CallId) -> bool {
        self.stack.position_of(id).is_some()
    }

    /// Counts a new open call.
    #[inline]
    pub(crate) fn begin(&mut self, delta: &mut StatsDelta, section: SectionId, time: u64) -> Call {
        self.samples.begin(delta, section, time)
    }

    #[inline]
    pub(crate) fn try_begin(&mut self, delta: &mut StatsDelta, section: SectionId, time: u64) -> Option<Call> {
        self.samples.try_begin(delta, section, time)
    }

    /// Counts the interval that a call's first entry ends. `base` is the section of its callsite, and `last_start`
    /// returns that callsite's [`LastStart`].
    #[inline]
    pub(crate) fn start(
        &mut self,
        delta: &mut StatsDelta,
        base: SectionId,
        time: u64,
        last_start: impl Fn() -> Arc<LastStart>,
    ) {
        if !self.has_fast_paths || self.samples.try_start(delta, &self.weights, base, time).is_none() {
            self.samples.start_or_log(delta, &self.weights, base, time, last_start);
        }
    }

    /// Puts an entry of the call `id` on the stack.
    #[inline]
    pub(crate) fn enter(&mut self, delta: &mut StatsDelta, id: CallId, call: &mut Call, time: u64, extra: T) {
        if !self.has_fast_paths || self.try_enter(delta, id, call, time, extra).is_none() {
            frames::enter(&mut self.stack, delta, id, call, time, extra);
        }
    }

    #[inline(always)]
    pub(crate) fn try_enter(
        &mut self,
        delta: &mut StatsDelta,
        id: CallId,
        call: &mut Call,
        time: u64,
        extra: T,
    ) -> Option<()> {
        frames::try_enter(&mut self.stack, delta, id, call, time, extra)
    }

    /// Removes the latest entry of the call `id` from the stack, and returns its data. Returns `None` if there is none.
    #[inline]
    pub(crate) fn exit(&mut self, delta: &mut StatsDelta, id: CallId, call: &mut Call, time: u64) -> Option<T> {
        let top = self.stack.last()?.extra;
        if self.has_fast_paths && self.try_exit(delta, id, call, time, |_| true).is_some() {
            return Some(top);
        }
        frames::exit(&mut self.stack, delta, id, call, time)
    }

    /// The fast path of [`exit`](Self::exit). It also requires that the entry's data `is_eligible`.
    #[inline(always)]
    pub(crate) fn try_exit(
        &mut self,
        delta: &mut StatsDelta,
        id: CallId,
        call: &mut Call,
        time: u64,
        is_eligible: impl Fn(&T) -> bool,
    ) -> Option<()> {
        frames::try_exit(&mut self.stack, delta, id, call, time, is_eligible)
    }

    /// Counts an ended call for `section`. No thread may be inside it.
    #[inline]
    pub(crate) fn end(&mut self, delta: &mut StatsDelta, call: &Call, section: SectionId, time: u64) {
        self.samples.end(delta, &self.weights, call, section, time);
    }

    /// The fast path of [`end`](Self::end), for a call that ends in the section that it began in.
    #[inline(always)]
    pub(crate) fn try_end(&mut self, delta: &mut StatsDelta, call: &Call, time: u64) -> Option<()> {
        self.samples.try_end(delta, &self.weights, call, time)
    }

    /// Moves the usage of a call that ends in the section `to` out of the section that it began in.
    pub(crate) fn move_usage(&self, delta: &mut StatsDelta, call: &Call, to: SectionId, usage: Usage) {
        self.samples.move_usage(delta, call, to, usage);
    }

    /// Tells the thread how many resets there have been.
    pub(crate) fn set_resets(&mut self, resets: u64) {
        self.samples.set_resets(resets);
    }

    /// Hands over the averages of a thread that has ended. Another thread can then reuse `self`.
    pub(crate) fn retire(&mut self, delta: &mut StatsDelta) {
        self.samples.retire(delta);
    }
}
