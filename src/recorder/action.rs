//! The steps that all actions share: reading the clock, keeping records in order across threads, and writing them.

use std::sync::atomic::Ordering::Relaxed;

use super::batch::{Batch, Header, Kind};
use super::key::SpanKey;
use super::slot::{CallState, Slot};
use super::thread_state::{HeldLane, LastAction, NewThread, TakenLane, ThreadState};
use super::usage::Stretch;
use super::{Pool, Recorder};
use crate::os::Ticks;
use crate::record::{CallId, Parent};
use crate::stats::StatsDelta;

/// A lane reserves this many call ids at a time, so that threads rarely touch the shared counter.
pub(super) const CALL_ID_BLOCK: u64 = 4096;

/// The parent of a new span or an event, as the layer or the subscriber knows it.
#[derive(Clone, Copy)]
pub(crate) enum ParentRef<'a> {
    None,
    /// The current call of the thread's own stack, if it has one.
    Current,
    Call(&'a Slot),
}

impl<'a> From<Option<&'a Slot>> for ParentRef<'a> {
    #[inline]
    fn from(slot: Option<&'a Slot>) -> Self {
        slot.map_or(ParentRef::None, ParentRef::Call)
    }
}

/// An open call that a record may refer to.
#[derive(Clone, Copy)]
pub(super) struct Referenced {
    pub(super) id: CallId,
    pub(super) key: SpanKey,
    /// Whether its Begin was dropped, so that the timeline does not know it.
    pub(super) is_lost: bool,
}

impl Referenced {
    /// Returns the parent that a Begin record has for a child of `parent`.
    #[inline]
    pub(super) fn as_parent(parent: Option<Referenced>) -> Parent {
        match parent {
            None => Parent::Root,
            Some(parent) if parent.is_lost => Parent::Lost,
            Some(parent) => Parent::Call(parent.id),
        }
    }
}

/// Decides whether a record is written or dropped. A dropped record is counted as lost.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Admission {
    /// It is written if the buffer budget allows.
    WithinBudget,
    /// It is written even beyond the budget. Such a record closes what an earlier one opened, so there are no more of
    /// them than there are open calls and entries.
    Always,
    /// It is dropped, because the record that it depends on was.
    Never,
}

impl Admission {
    #[inline]
    pub(super) fn unless_lost(self, is_lost: bool) -> Admission {
        if is_lost { Admission::Never } else { self }
    }
}

/// The parts of a lane, borrowed for one action.
pub(super) struct Action<'a> {
    pub(super) recorder: &'a Recorder,
    pub(super) thread: &'a mut ThreadState,
    pub(super) stats: &'a mut StatsDelta,
    pub(super) batch: &'a mut Batch,
}

impl Recorder {
    /// Runs `work` as one action in `lane`. Returns `None` if the recorder has finished.
    #[inline]
    pub(super) fn act<R>(&self, lane: TakenLane<'_>, work: impl FnOnce(&mut Action<'_>) -> R) -> Option<R> {
        let mut held = self.lanes.hold(lane)?;
        Some(work(&mut Action::new(self, &mut held)))
    }

    /// As [`Recorder::act`], with the call of `key` locked. Also returns `None` if that call has ended.
    #[inline]
    pub(super) fn act_on_call<R>(
        &self,
        lane: TakenLane<'_>,
        slot: &Slot,
        key: SpanKey,
        work: impl FnOnce(&mut Action<'_>, &mut CallState) -> R,
    ) -> Option<R> {
        let mut call = slot.lock(key)?;
        // The closure owns the slot's lock, and so releases it before the lane.
        self.act(lane, move |action| work(action, &mut call))
    }
}

impl<'a> Action<'a> {
    #[inline]
    pub(super) fn new(recorder: &'a Recorder, lane: &'a mut HeldLane<'_>) -> Action<'a> {
        let (thread, stats, batch) = lane.parts();
        Action { recorder, thread, stats, batch }
    }

    /// Returns the pool for this lane's records, or `None` while it keeps only statistics.
    #[inline]
    pub(super) fn pool(&self) -> Option<&'a Pool> {
        self.recorder.pool.as_ref().filter(|_| self.thread.has_timeline)
    }

    #[inline]
    pub(super) fn set_time(&mut self, time: u64) {
        self.thread.time = time;
        self.stats.latest = time;
    }

    /// Moves the lane's time to `ticks`, unless that needs a system call or the clock has stepped back.
    #[inline]
    pub(super) fn try_advance_to(&mut self, ticks: Ticks) -> Option<u64> {
        let now = self.thread.clock.try_time_at(ticks)?;
        if now < self.thread.time {
            return None;
        }
        self.set_time(now);
        Some(now)
    }

    /// Reads the clock, and writes the stretch since the previous action if it is worth a record.
    #[inline]
    pub(super) fn read_clock(&mut self) -> u64 {
        if let Some(stretch) = self.advance_clock() {
            self.write_stretch(stretch, Admission::WithinBudget);
        }
        self.thread.time
    }

    /// Moves the lane's time to now. If the clock has stepped back, it stands still.
    ///
    /// Returns the stretch since the previous action, if the caller has to write it.
    #[inline]
    pub(super) fn advance_clock(&mut self) -> Option<Stretch> {
        let previous = self.thread.time;
        let now = self.thread.clock.now().max(previous);
        self.set_time(now);
        self.thread.close_timer.refill(now);
        if self.thread.usage.due().is_some_and(|due| now >= due) { self.measure_stretch(previous) } else { None }
    }

    /// Like [`Action::advance_clock`], but the time that a measurement takes stays out of the call that is entered.
    #[inline]
    pub(super) fn advance_clock_to_enter(&mut self) -> Option<Stretch> {
        let due = self.thread.usage.due();
        let stretch = self.advance_clock();
        if self.thread.usage.due() != due {
            let now = self.thread.clock.now().max(self.thread.time);
            self.set_time(now);
        }
        stretch
    }

    /// Orders this action after one that another thread made at `time`, and returns this action's time.
    ///
    /// The worker merges threads by time and then by rank. Time alone nearly always decides. If the two clocks are equal
    /// or disagree, this thread takes the other's time, and a rank above all earlier ones.
    pub(super) fn order_after(&mut self, time: u64) -> u64 {
        if time >= self.thread.time {
            self.set_time(time);
            // The other thread's action happened before this one, and so did its use of the counter.
            self.thread.pending_rank = Some(self.recorder.next_rank.fetch_add(1, Relaxed));
            self.batch.force_slow_write();
        }
        self.thread.time
    }

    /// Returns the time for an entry, exit or close of `call`, which is ordered after all its earlier ones. The clock
    /// must have been read.
    #[inline]
    pub(super) fn time_for(&mut self, call: &mut CallState) -> u64 {
        if call.lane == self.thread.lane {
            return self.thread.time;
        }
        call.lane = self.thread.lane;
        self.order_after(call.times.latest)
    }

    /// Finds the call that `parent` stands for, and prepares a record that refers to it.
    pub(super) fn refer_to_parent(&mut self, parent: ParentRef<'_>) -> Option<Referenced> {
        match parent {
            ParentRef::None => None,
            ParentRef::Current => {
                let frame = self.thread.current()?;
                Some(Referenced { id: frame.call, key: frame.extra.key, is_lost: frame.extra.is_call_lost })
            }
            ParentRef::Call(slot) => self.refer_to(slot),
        }
    }

    /// Prepares a record that refers to a call, so that it is ordered between that call's Begin and End. Returns `None`
    /// if the call has ended.
    pub(super) fn refer_to(&mut self, slot: &Slot) -> Option<Referenced> {
        let call = Referenced { id: slot.id(), key: slot.key()?, is_lost: slot.is_lost() };
        // Inside the call, this thread's own entry and exit already keep the record in its place.
        let is_inside = self.thread.top().is_some_and(|top| top.call == call.id);
        if !is_inside {
            let earlier = slot.mention(self.thread.time);
            self.order_after(earlier);
        }
        Some(call)
    }

    pub(super) fn new_call_id(&mut self) -> CallId {
        if let Some(id) = self.thread.call_ids.next() {
            return CallId(id);
        }
        // The blocks only have to differ, so `Relaxed` is enough.
        let first = self.recorder.next_call.fetch_add(CALL_ID_BLOCK, Relaxed);
        self.thread.call_ids = first + 1..first + CALL_ID_BLOCK;
        CallId(first)
    }

    /// Writes a record whose payload is `words` and then `bytes`, or counts it as lost.
    ///
    /// Returns `true` if it was written. When there is no timeline, every record counts as written.
    #[inline]
    pub(super) fn write(&mut self, admission: Admission, header: Header, words: &[u64], bytes: &[u8]) -> bool {
        if admission == Admission::Never {
            self.count_lost_record();
            return false;
        }
        self.batch.try_write(header, words, bytes) || self.write_slowly(admission, header, words, bytes)
    }

    fn write_slowly(&mut self, admission: Admission, header: Header, words: &[u64], bytes: &[u8]) -> bool {
        let Some(pool) = self.pool() else { return true };
        let payload_len = size_of_val(words) + bytes.len();
        if admission == Admission::WithinBudget && !self.batch.admits(pool, payload_len) {
            self.count_lost_record();
            return false;
        }
        self.write_pending(pool, header.time);
        self.batch.write(pool, header, words, bytes);
        true
    }

    fn count_lost_record(&mut self) {
        // A call whose Begin was dropped can outlast a timeline on demand.
        if self.thread.has_timeline {
            self.batch.lost += 1;
            self.stats.lost_records += 1;
        }
    }

    /// Writes the rank and the thread's start, if they have been waiting for a record.
    pub(super) fn write_pending(&mut self, pool: &Pool, time: u64) {
        if let Some(rank) = self.thread.pending_rank.take() {
            self.batch.write(pool, Header::without_call(Kind::RANK, time), &[rank], &[]);
        }
        if let Some(thread) = self.thread.pending_thread.take() {
            let kind = if thread.name.is_some() { Kind::NAMED_THREAD_START } else { Kind::THREAD_START };
            let header = Header::without_call(kind, time).with_detail(thread.id.0);
            self.batch.write(pool, header, &[], thread.name.unwrap_or_default().as_bytes());
        }
    }

    /// Hands the lane to a new thread.
    pub(super) fn start_thread(&mut self, thread: NewThread) {
        self.thread.id = thread.id;
        self.thread.owner = Some(thread.clone());
        self.thread.pending_thread = Some(thread);
        self.thread.last_action = LastAction::OTHER;
        // A thread that has ended may have had the same id, and its end must come first.
        self.order_after(self.thread.time);
        self.start_usage();
    }

    /// Takes the lane back from a thread that is ending.
    pub(super) fn end_thread(&mut self) {
        self.thread.times.retire(self.stats);
        self.thread.owner = None;
        let is_on_timeline = self.thread.pending_thread.take().is_none();
        if is_on_timeline {
            let time = self.read_clock();
            self.write(Admission::Always, Header::without_call(Kind::THREAD_END, time), &[], &[]);
        }
        self.stop_usage();
    }
}
