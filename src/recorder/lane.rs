//! A thread's private state, and the steps that all its actions share: reading the time and writing a record.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::batch::{Batch, Header, kind};
use super::lanes::{self, Private};
use super::slot::{Live, Slot};
use super::{Pool, Recorder};
use crate::os::ThreadClock;
use crate::record::{CallId, ThreadId};
use crate::stats::{Frame, Sheet, ThreadTimes};

/// A first entry is the call's Begin only if it follows the creation within this many nanoseconds.
pub(super) const PROMPT_ENTRY: u64 = 1_000_000;
/// Ids are taken from the shared counter this many at a time.
const CALL_BLOCK: u64 = 4096;

pub(super) type Lane = lanes::Lane<State, Sheet, Batch>;
pub(super) type Taken<'a> = lanes::Taken<'a, State, Sheet, Batch>;
/// One action in a lane.
pub(super) type Action<'a> = lanes::Held<'a, State, Sheet, Batch>;

/// What the recorder keeps with each frame of a thread's stack.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entered {
    pub(super) key: u64,
    /// Whether the entry is on the timeline, so that its exit must be too.
    pub(super) written: bool,
    /// Whether the call's Begin was lost.
    pub(super) lost: bool,
    /// Spans above this one that the subscriber does not record. While there are any, no call is current.
    pub(super) unrecorded: u16,
}

/// The thread's previous action, where the next one can be joined to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Previous(u64);

impl Previous {
    pub(super) const OTHER: Previous = Previous(0);

    #[inline(always)]
    pub(super) fn created(call: CallId) -> Previous {
        Previous(call.0 << 2)
    }

    /// An exit that was written, or one that was lost with its whole call.
    #[inline(always)]
    pub(super) fn exited(call: CallId) -> Previous {
        Previous(call.0 << 2 | 2)
    }

    /// The same, where its record is known to be the last of the current batch, or there is no timeline.
    #[inline(always)]
    pub(super) fn in_batch(self) -> Previous {
        Previous(self.0 | 1)
    }

    /// Without that knowledge.
    #[inline(always)]
    pub(super) fn anywhere(self) -> Previous {
        Previous(self.0 & !1)
    }
}

pub(super) struct State {
    pub(super) index: u32,
    pub(super) has_timeline: bool,
    clock: ThreadClock,
    /// The time of the latest action. It never decreases.
    pub(super) time: u64,
    pub(super) times: ThreadTimes<Entered>,
    pub(super) previous: Previous,
    calls: Range<u64>,
    /// Free span ids, for the subscriber.
    pub(super) keys: Vec<u64>,
    /// These two are written before the next record. They wait for one, so that a thread whose records are all dropped
    /// takes no buffer at all.
    rank: Option<u64>,
    unannounced: Option<(ThreadId, Option<String>)>,
}

impl State {
    pub(super) fn new(index: usize, recorder: &Recorder) -> State {
        State {
            index: index as u32,
            has_timeline: recorder.has_timeline(),
            clock: recorder.clock.for_thread(),
            time: recorder.start.0,
            times: ThreadTimes::new(recorder.gamma),
            previous: Previous::OTHER,
            calls: 0..0,
            keys: Vec::new(),
            rank: None,
            unannounced: None,
        }
    }

    /// The call that the thread entered last, of those that it has not left.
    #[inline(always)]
    pub(super) fn top(&self) -> Option<(CallId, u64)> {
        self.times.frames().last().map(|top| (top.call, top.extra.key))
    }

    #[inline(always)]
    pub(super) fn current(&self) -> Option<&Frame<Entered>> {
        self.times.frames().last().filter(|top| top.extra.unrecorded == 0).and(self.times.current())
    }

    /// Whether there is a `parent`, by its key, and the thread is not right inside it.
    #[inline(always)]
    pub(super) fn is_outside(&self, parent: u64) -> bool {
        parent != 0 && self.top().is_none_or(|(_, top)| top != parent)
    }

    /// Whether a call's first entry, at `time`, is its Begin.
    #[inline(always)]
    pub(super) fn is_prompt_entry(&self, slot: &Slot, live: &Live, time: u64) -> bool {
        self.previous.anywhere() == Previous::created(slot.id())
            && time - live.call.begin <= PROMPT_ENTRY
            && slot.last_mention().is_none()
    }

    #[inline(always)]
    pub(super) fn try_new_call(&mut self) -> Option<CallId> {
        self.calls.next().map(CallId)
    }
}

impl Private for State {
    fn turn(&mut self, resets: u64) {
        self.previous = self.previous.anywhere();
        self.times.set_resets(resets);
    }
}

/// What a new span or an event is part of.
#[derive(Clone, Copy)]
pub(crate) enum Within<'a> {
    Nothing,
    /// The current span of the thread's own stack, if it has one.
    Current,
    Call(&'a Slot),
}

impl<'a> From<Option<&'a Slot>> for Within<'a> {
    #[inline(always)]
    fn from(slot: Option<&'a Slot>) -> Self {
        slot.map_or(Within::Nothing, Within::Call)
    }
}

/// When a record is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    /// If the budget allows.
    Optional,
    /// Whatever the budget. It closes what an earlier record opened, so there are no more of these than open calls and
    /// entries.
    Closing,
}

impl Action<'_> {
    #[inline(always)]
    pub(super) fn state(&mut self) -> &mut State {
        self.parts().0
    }

    #[inline(always)]
    pub(super) fn try_read_clock(&mut self) -> Option<u64> {
        let (state, sheet, _) = self.parts();
        let now = state.clock.try_now().filter(|&now| now >= state.time)?;
        (state.time, sheet.latest) = (now, now);
        Some(now)
    }

    #[inline]
    pub(super) fn read_clock(&mut self) -> u64 {
        let (state, sheet, _) = self.parts();
        let now = state.clock.now().max(state.time);
        (state.time, sheet.latest) = (now, now);
        now
    }

    /// Orders this action after one that another thread made at `time`, and gives this action's time.
    ///
    /// The worker merges threads by time and then by rank. Time alone nearly always decides. Where two clocks are equal
    /// or disagree, this thread takes the other's time, and a rank above all that were given out before.
    #[inline(never)]
    pub(super) fn order_after(&mut self, recorder: &Recorder, time: u64) -> u64 {
        let (state, sheet, batch) = self.parts();
        if time >= state.time {
            (state.time, sheet.latest) = (time, time);
            // Relaxed: the other thread's action happened before this one, and so did its turn at the counter.
            state.rank = Some(recorder.next_rank.fetch_add(1, Relaxed));
            batch.interrupt();
        }
        state.time
    }

    /// The time of an entry, exit or close, which follows all earlier ones of the call.
    #[inline(always)]
    pub(super) fn time_in(&mut self, recorder: &Recorder, live: &mut Live) -> u64 {
        let now = self.read_clock();
        if live.lane == self.state().index {
            return now;
        }
        live.lane = self.state().index;
        self.order_after(recorder, live.call.latest)
    }

    /// Prepares a record that is part of `parent`. Gives that call's id and key, and whether its Begin was lost.
    #[inline(always)]
    pub(super) fn within(&mut self, recorder: &Recorder, parent: Within<'_>) -> Option<(CallId, u64, bool)> {
        match parent {
            Within::Nothing => None,
            Within::Current => self.state().current().map(|frame| (frame.call, frame.extra.key, frame.extra.lost)),
            Within::Call(slot) => {
                let (call, lost) = self.refer_to(recorder, slot);
                Some((call, slot.key(), lost))
            }
        }
    }

    /// Prepares a record that refers to another call. Gives that call's id, and whether its Begin was lost.
    #[inline(always)]
    pub(super) fn refer_to(&mut self, recorder: &Recorder, slot: &Slot) -> (CallId, bool) {
        let (call, lost) = slot.call();
        // Inside the call, this thread's own entry and exit keep the record between the Begin and the End.
        if self.state().top().is_none_or(|(top, _)| top != call) {
            let time = slot.mention(self.state().time);
            self.order_after(recorder, time);
        }
        (call, lost)
    }

    pub(super) fn new_call(&mut self, recorder: &Recorder) -> CallId {
        self.state().try_new_call().unwrap_or_else(|| {
            // Relaxed: the blocks only have to differ.
            let first = recorder.next_call.fetch_add(CALL_BLOCK, Relaxed);
            self.state().calls = first + 1..first + CALL_BLOCK;
            CallId(first)
        })
    }

    /// Writes a record or counts it as lost, and says whether it was written. With no timeline, all count as written.
    #[inline(always)]
    pub(super) fn write<const WORDS: usize>(
        &mut self,
        recorder: &Recorder,
        need: Need,
        header: Header,
        words: [u64; WORDS],
        bytes: &[u8],
    ) -> bool {
        let (state, _, batch) = self.parts();
        if batch.try_write(header, words, bytes) || !state.has_timeline {
            return true;
        }
        // Copies, so that the usual path keeps its values in registers.
        self.write_slowly(recorder, need, &{ header }, &{ words }, bytes)
    }

    /// As `write`, but a record whose call or entry `is_lost` is dropped too.
    #[inline(always)]
    pub(super) fn write_unless(
        &mut self,
        recorder: &Recorder,
        is_lost: bool,
        need: Need,
        header: Header,
        bytes: &[u8],
    ) -> bool {
        if is_lost { self.lose() } else { self.write(recorder, need, header, [], bytes) }
    }

    #[cold]
    #[inline(never)]
    fn write_slowly(&mut self, recorder: &Recorder, need: Need, header: &Header, words: &[u64], bytes: &[u8]) -> bool {
        let Some(pool) = &recorder.pool else { return true };
        if need == Need::Optional && !self.parts().2.admits(pool, 8 * words.len() + bytes.len()) {
            return self.lose();
        }
        self.write_preamble(pool, header.time);
        self.parts().2.write(pool, *header, words, bytes);
        true
    }

    /// Counts a lost record, and says that it was not written.
    #[cold]
    #[inline(never)]
    pub(super) fn lose(&mut self) -> bool {
        let (_, sheet, batch) = self.parts();
        batch.lost += 1;
        sheet.lost_records += 1;
        false
    }

    fn write_preamble(&mut self, pool: &Pool, time: u64) {
        let (state, _, batch) = self.parts();
        if let Some(rank) = state.rank.take() {
            batch.write(pool, Header { kind: kind::RANK, id: 0, time, call: CallId(rank) }, &[], &[]);
        }
        if let Some((thread, name)) = state.unannounced.take() {
            let header = Header { kind: kind::THREAD_START, id: thread.0, time, call: CallId(name.is_some().into()) };
            batch.write(pool, header, &[], name.unwrap_or_default().as_bytes());
        }
    }

    pub(super) fn start_thread(&mut self, recorder: &Recorder, thread: ThreadId, name: Option<String>) {
        let state = self.state();
        (state.unannounced, state.previous) = (Some((thread, name)), Previous::OTHER);
        // An ended thread may have had the same id, and its end must come first.
        let time = state.time;
        self.order_after(recorder, time);
    }

    pub(super) fn end_thread(&mut self, recorder: &Recorder) {
        let (state, sheet, _) = self.parts();
        state.times.retire(sheet);
        if state.unannounced.take().is_none() {
            let header = Header { kind: kind::THREAD_END, id: 0, time: self.read_clock(), call: CallId(0) };
            self.write(recorder, Need::Closing, header, [], &[]);
        }
    }
}
