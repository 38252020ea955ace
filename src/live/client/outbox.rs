//! Timeline packets on their way from the worker to the link's thread.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::LiveSummary;
use crate::os::lock;

/// About 120,000 plain spans. Beyond it, only records that close something are added.
const BUDGET: usize = 32 << 20;

/// Whole packets that hold whole records.
pub(super) struct Chunk {
    pub(super) bytes: Vec<u8>,
    pub(super) records: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Timeline {
    /// No server has spoken yet. What is recorded waits, so that one that was there from the start misses nothing.
    #[default]
    Early,
    On,
    Off,
}

#[derive(Default)]
struct State {
    timeline: Timeline,
    /// Counts the activations. Each needs everything declared again.
    epoch: u64,
    chunks: VecDeque<Chunk>,
    bytes: usize,
    summary: LiveSummary,
    /// Whether the last chunk has come.
    is_complete: bool,
    is_closed: bool,
}

#[derive(Default)]
pub(super) struct Outbox {
    state: Mutex<State>,
    changed: Condvar,
}

impl State {
    fn clear(&mut self, is_loss: bool) {
        let records: u64 = self.chunks.drain(..).map(|chunk| chunk.records).sum();
        self.summary.lost_records += if is_loss && self.timeline == Timeline::On { records } else { 0 };
        self.bytes = 0;
    }
}

impl Outbox {
    /// Takes a chunk of this epoch, and the count of records that were left out of it. The last has the end mark.
    ///
    /// Gives the epoch that is wanted now, if any is, and whether there is room.
    pub(super) fn put(&self, epoch: Option<u64>, chunk: Chunk, lost: u64, is_last: bool) -> (Option<u64>, bool) {
        let mut state = lock(&self.state);
        let wanted = (state.timeline != Timeline::Off && !state.is_closed).then_some(state.epoch);
        if wanted.is_some() && wanted == epoch {
            state.summary.lost_records += lost;
            state.bytes += chunk.bytes.len();
            state.chunks.extend((!chunk.bytes.is_empty()).then_some(chunk));
        }
        state.is_complete |= is_last;
        (wanted.filter(|_| !is_last), state.bytes < BUDGET)
    }

    /// No more chunks will come.
    pub(super) fn complete(&self) {
        lock(&self.state).is_complete = true;
        self.changed.notify_all();
    }

    pub(super) fn is_complete(&self) -> bool {
        lock(&self.state).is_complete
    }

    pub(super) fn is_closed(&self) -> bool {
        lock(&self.state).is_closed
    }

    pub(super) fn is_early(&self) -> bool {
        lock(&self.state).timeline == Timeline::Early
    }

    /// Whether even the closing records have piled up, so that the server has to be given up.
    pub(super) fn is_overflowing(&self) -> bool {
        lock(&self.state).bytes > 2 * BUDGET
    }

    /// Nothing may follow the end mark, so once that has come, only a link that `is_ending` gets any.
    pub(super) fn take(&self, is_ending: bool) -> Option<Chunk> {
        let state = &mut *lock(&self.state);
        let chunk = (state.timeline == Timeline::On && (is_ending || !state.is_complete))
            .then(|| state.chunks.pop_front())??;
        state.bytes -= chunk.bytes.len();
        Some(chunk)
    }

    /// What was encoded before would refer to declarations that the server has thrown away.
    pub(super) fn activate(&self) {
        let mut state = lock(&self.state);
        if state.timeline != Timeline::Early {
            state.clear(true);
            state.epoch += 1;
        }
        state.timeline = Timeline::On;
    }

    /// `is_loss` unless the server has asked for it.
    pub(super) fn deactivate(&self, is_loss: bool) {
        let mut state = lock(&self.state);
        state.clear(is_loss);
        state.timeline = Timeline::Off;
    }

    pub(super) fn count(&self, change: impl FnOnce(&mut LiveSummary)) {
        change(&mut lock(&self.state).summary);
    }

    pub(super) fn summary(&self) -> LiveSummary {
        lock(&self.state).summary.clone()
    }

    /// Waits that long, or until the last chunk has come.
    pub(super) fn pause(&self, time: Duration) {
        drop(self.changed.wait_timeout_while(lock(&self.state), time, |state| !state.is_complete));
    }

    /// Waits until the link's thread has ended, or the deadline. What is left then is lost.
    pub(super) fn close(&self, deadline: Instant) {
        self.complete();
        let waited =
            self.changed.wait_timeout_while(lock(&self.state), deadline - Instant::now(), |state| !state.is_closed);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        state.clear(true);
        state.is_closed = true;
        self.changed.notify_all();
    }
}
