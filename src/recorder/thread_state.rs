//! The part of a lane that only its own thread uses: the clock, the stack of entered calls, and reserved ids.

use std::ops::Range;

use super::Recorder;
use super::batch::Batch;
use super::cancellation::DropDeadline;
use super::key::SpanKey;
use super::lanes::{self, Private};
use super::outcome::CloseTimer;
use super::slot::{CallState, Slot};
use super::usage::ThreadUsage;
use crate::os::{self, ThreadClock};
use crate::record::{CallId, ThreadId};
use crate::stats::{Frame, StatsDelta, ThreadTimes};

/// A first entry is the call's Begin only if it follows the creation within this many nanoseconds.
pub(super) const PROMPT_ENTRY: u64 = 1_000_000;

pub(super) type Lane = lanes::Lane<ThreadState, StatsDelta, Batch>;
pub(super) type TakenLane<'a> = lanes::Taken<'a, ThreadState, StatsDelta, Batch>;
pub(super) type HeldLane<'a> = lanes::Held<'a, ThreadState, StatsDelta, Batch>;

/// The recorder's data for one entry on a thread's stack.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub(super) key: SpanKey,
    /// Set if this entry may be the one in which a cancelled future is dropped.
    pub(super) drop_deadline: Option<DropDeadline>,
    /// Whether the entry is on the timeline. If so, its exit must be too.
    pub(super) is_written: bool,
    /// Whether the call's Begin was dropped.
    pub(super) is_call_lost: bool,
    /// Whether the thread was already unwinding. That panic does not pass through the call.
    pub(super) began_in_panic: bool,
    /// How many spans that the subscriber does not record are entered above this one. While there are any, the thread
    /// has no current call.
    pub(super) unrecorded_above: u16,
}

/// The thread's latest action, if the next one can be joined with it into one record.
///
/// A creation is joined with the entry that follows it, and an exit with the close. The value is one word, so that a
/// fast path checks it with one comparison: the call's id, then two flags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct LastAction(u64);

impl LastAction {
    /// An action that nothing is joined with. No call has the id zero.
    pub(super) const OTHER: LastAction = LastAction(0);

    const FLAG_BITS: u32 = 2;
    const IS_EXIT: u64 = 0b10;
    const IN_BATCH: u64 = 0b01;

    #[inline]
    pub(super) fn created(call: CallId) -> LastAction {
        LastAction(call.0 << Self::FLAG_BITS)
    }

    /// An exit that was written, or that was lost together with its whole call.
    #[inline]
    pub(super) fn exited(call: CallId) -> LastAction {
        LastAction(call.0 << Self::FLAG_BITS | Self::IS_EXIT)
    }

    pub(super) fn is_exit(self) -> bool {
        self.0 & Self::IS_EXIT != 0
    }

    /// Adds the guarantee that the action's record is the last one of the current batch, or that there is no timeline.
    #[inline]
    pub(super) fn in_batch(self) -> LastAction {
        LastAction(self.0 | Self::IN_BATCH)
    }

    /// Removes the guarantee of [`LastAction::in_batch`].
    #[inline]
    pub(super) fn in_any_batch(self) -> LastAction {
        LastAction(self.0 & !Self::IN_BATCH)
    }
}

/// A thread that has taken over the lane.
#[derive(Clone)]
pub(super) struct NewThread {
    pub(super) id: ThreadId,
    pub(super) name: Option<String>,
}

/// The private state of one lane.
pub(super) struct ThreadState {
    /// The index of the lane.
    pub(super) lane: u32,
    /// The thread that has the lane, or had it last.
    pub(super) id: ThreadId,
    pub(super) has_timeline: bool,
    pub(super) clock: ThreadClock,
    /// The time of the latest action. It never decreases.
    pub(super) time: u64,
    /// The stack of entered calls, and the arithmetic of their times.
    pub(super) times: ThreadTimes<Entry>,
    pub(super) last_action: LastAction,
    pub(super) close_timer: CloseTimer,
    pub(super) usage: ThreadUsage,
    /// The longest wall time that the flight recorder does not want to hear of.
    pub(super) slow_threshold: u64,
    /// Call ids that this lane has reserved.
    pub(super) call_ids: Range<u64>,
    /// Free span keys, for the subscriber.
    pub(super) free_keys: Vec<SpanKey>,
    /// The next two are written just before the lane's next record. They wait for one, so that a thread whose records
    /// are all dropped takes no buffer at all.
    pub(super) pending_rank: Option<u64>,
    pub(super) pending_thread: Option<NewThread>,
    /// The thread that has the lane, if any has.
    pub(super) owner: Option<NewThread>,
}

impl ThreadState {
    pub(super) fn new(lane: usize, recorder: &Recorder) -> ThreadState {
        let mut times = ThreadTimes::new(recorder.gamma);
        if !super::fast_path::is_enabled() {
            times.disable_fast_paths();
        }
        ThreadState {
            lane: lane as u32,
            id: ThreadId(os::thread_id()),
            has_timeline: recorder.has_timeline(),
            clock: recorder.clock.for_thread(),
            time: recorder.start.0,
            times,
            last_action: LastAction::OTHER,
            close_timer: CloseTimer::default(),
            usage: ThreadUsage::default(),
            slow_threshold: recorder.slow_threshold(),
            call_ids: 0..0,
            free_keys: Vec::new(),
            pending_rank: None,
            pending_thread: None,
            owner: None,
        }
    }

    /// Returns the latest entry that has not been exited.
    #[inline]
    pub(super) fn top(&self) -> Option<&Frame<Entry>> {
        self.times.frames().last()
    }

    /// Returns the entry of the span that `tracing` calls current, if that span is recorded.
    #[inline]
    pub(super) fn current(&self) -> Option<&Frame<Entry>> {
        if self.top()?.extra.unrecorded_above > 0 {
            return None;
        }
        self.times.current()
    }

    /// Returns the entry on top of the stack, if it is one of the call with this key.
    #[inline]
    pub(super) fn top_entry_of(&self, key: SpanKey) -> Option<&Entry> {
        match self.times.frames() {
            [.., top] if top.extra.key == key => Some(&top.extra),
            _ => None,
        }
    }

    /// Returns `true` if the call with this key is on top of the stack.
    #[inline]
    pub(super) fn is_directly_in(&self, key: SpanKey) -> bool {
        self.top_entry_of(key).is_some()
    }

    /// Returns `true` if an entry at `time` is the call's Begin: it is the first, it promptly follows the creation on
    /// this thread, and no other thread has used the span.
    #[inline]
    pub(super) fn is_begin(&self, slot: &Slot, call: &CallState, time: u64) -> bool {
        !call.times.was_entered
            && self.last_action.in_any_batch() == LastAction::created(slot.id())
            && time - call.times.begin <= PROMPT_ENTRY
            && slot.last_mention().is_none()
    }
}

impl Private for ThreadState {
    fn turn(&mut self, resets: u64) {
        // The worker may have taken the batch with the last record.
        self.last_action = self.last_action.in_any_batch();
        self.times.set_resets(resets);
    }
}
