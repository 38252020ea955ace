//! A thread's private state, and the steps that all its actions share: reading the time and writing a record.

use std::sync::atomic::Ordering::Relaxed;

use super::batch::{Batch, Header, kind};
use super::slots::{Live, Slot};
use super::{Pool, Recorder};
use crate::os::ThreadClock;
use crate::record::{CallId, ThreadId};
use crate::stats::{Sheet, ThreadTimes};

/// Ids are taken from the shared counter this many at a time.
const CALL_BLOCK: u64 = 4096;

/// What the recorder keeps with each frame of a thread's stack.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entered {
    pub(super) key: u64,
    /// Whether the entry is on the timeline, so that its exit must be too.
    pub(super) written: bool,
}

/// The thread's previous action, where the next one can be joined to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Previous {
    Other,
    Created(CallId),
    /// An exit, and whether it was written.
    Exited(CallId, bool),
}

pub(super) struct Lane {
    pub(super) index: u32,
    clock: ThreadClock,
    /// The time of the latest action. It never decreases.
    pub(super) time: u64,
    pub(super) times: ThreadTimes<Entered>,
    pub(super) previous: Previous,
    calls: std::ops::Range<u64>,
    resets: u64,
    /// Whether `rank` or `unannounced` must be written before the next record. They wait for one, so that a thread
    /// whose records are all dropped takes no buffer at all.
    has_preamble: bool,
    rank: Option<u64>,
    unannounced: Option<(ThreadId, Option<String>)>,
}

impl Lane {
    pub(super) fn new(index: usize, recorder: &Recorder) -> Lane {
        Lane {
            index: index as u32,
            clock: recorder.clock.for_thread(),
            time: recorder.start.0,
            times: ThreadTimes::new(recorder.gamma),
            previous: Previous::Other,
            calls: 0..0,
            resets: 0,
            has_preamble: false,
            rank: None,
            unannounced: None,
        }
    }
}

/// One action in a lane.
pub(super) struct Action<'a> {
    pub(super) recorder: &'a Recorder,
    pub(super) lane: &'a mut Lane,
    pub(super) sheet: &'a mut Sheet,
    pub(super) batch: &'a mut Batch,
    /// What the lane did before this action.
    pub(super) previous: Previous,
}

impl Recorder {
    /// `None` once the recorder has finished.
    #[inline(always)]
    pub(super) fn act<R>(&self, lane: usize, action: impl FnOnce(&mut Action<'_>) -> R) -> Option<R> {
        self.lanes.act(
            lane,
            #[inline(always)]
            |held| {
                let lane = held.private;
                if lane.resets != held.resets {
                    lane.resets = held.resets;
                    lane.times.reset();
                }
                let previous = std::mem::replace(&mut lane.previous, Previous::Other);
                action(&mut Action { recorder: self, lane, sheet: held.sheet, batch: held.batch, previous })
            },
        )
    }
}

impl Action<'_> {
    #[inline(always)]
    pub(super) fn resets(&self) -> u64 {
        self.lane.resets
    }

    #[inline(always)]
    pub(super) fn read_clock(&mut self) -> u64 {
        let now = self.lane.clock.now().max(self.lane.time);
        (self.lane.time, self.sheet.latest) = (now, now);
        now
    }

    /// Orders this action after one that another thread made at `time`, and gives this action's time.
    ///
    /// The worker merges threads by time and then by rank. Time alone nearly always decides. Where two clocks are equal
    /// or disagree, this thread takes the other's time, and a rank above all that were given out before.
    #[inline(always)]
    pub(super) fn order_after(&mut self, time: u64) -> u64 {
        if time >= self.lane.time {
            (self.lane.time, self.sheet.latest) = (time, time);
            self.take_rank();
        }
        self.lane.time
    }

    #[cold]
    fn take_rank(&mut self) {
        // Relaxed: the other thread's action happened before this one, and so did its turn at the counter.
        self.lane.rank = Some(self.recorder.next_rank.fetch_add(1, Relaxed));
        self.lane.has_preamble = true;
    }

    /// The time of an entry, exit or close, which follows all earlier ones of the call.
    #[inline(always)]
    pub(super) fn time_in(&mut self, live: &mut Live) -> u64 {
        let now = self.read_clock();
        if live.lane == self.lane.index {
            return now;
        }
        live.lane = self.lane.index;
        self.order_after(live.call.latest)
    }

    /// Prepares a record that refers to another call. Gives that call's id, and whether its Begin was lost.
    #[inline(always)]
    pub(super) fn refer_to(&mut self, slot: &Slot) -> (CallId, bool) {
        let (call, lost) = slot.call();
        // Inside the call, this thread's own entry and exit keep the record between the Begin and the End.
        if self.lane.times.top().is_none_or(|top| top.call != call) {
            self.order_after(slot.mention(self.lane.time));
        }
        (call, lost)
    }

    #[inline(always)]
    pub(super) fn new_call(&mut self) -> CallId {
        CallId(self.lane.calls.next().unwrap_or_else(|| {
            // Relaxed: the blocks only have to differ.
            let first = self.recorder.next_call.fetch_add(CALL_BLOCK, Relaxed);
            self.lane.calls = first + 1..first + CALL_BLOCK;
            first
        }))
    }

    /// Writes a record if `wanted` and the budget allows, and counts it as lost otherwise. Says whether it was written.
    #[inline(always)]
    pub(super) fn offer<const WORDS: usize>(
        &mut self,
        wanted: bool,
        header: Header,
        words: [u64; WORDS],
        bytes: &[u8],
    ) -> bool {
        let Some(pool) = &self.recorder.pool else { return true };
        let written = wanted && self.batch.admits(pool, 8 * WORDS + bytes.len());
        self.write_if(written, header, words, bytes);
        written
    }

    /// Writes a record whatever the budget if `wanted`, and counts it as lost otherwise. It is for those that close
    /// what an earlier record opened, so there are no more of them than there are open calls and entries.
    #[inline(always)]
    pub(super) fn write_if<const WORDS: usize>(
        &mut self,
        wanted: bool,
        header: Header,
        words: [u64; WORDS],
        bytes: &[u8],
    ) {
        let Some(pool) = &self.recorder.pool else { return };
        if !wanted {
            self.batch.lost += 1;
            self.sheet.lost_records += 1;
            return;
        }
        if self.lane.has_preamble {
            self.write_preamble(pool, header.time);
        }
        self.batch.write(pool, header, words, bytes);
    }

    #[cold]
    fn write_preamble(&mut self, pool: &Pool, time: u64) {
        self.lane.has_preamble = false;
        if let Some(rank) = self.lane.rank.take() {
            self.batch.write(pool, Header { kind: kind::RANK, id: 0, time, call: CallId(rank) }, [], &[]);
        }
        if let Some((thread, name)) = self.lane.unannounced.take() {
            let header = Header { kind: kind::THREAD_START, id: thread.0, time, call: CallId(name.is_some().into()) };
            self.batch.write(pool, header, [], name.unwrap_or_default().as_bytes());
        }
    }

    pub(super) fn start_thread(&mut self, thread: ThreadId, name: Option<String>) {
        self.lane.unannounced = Some((thread, name));
        // An ended thread may have had the same id, and its end must come first.
        self.take_rank();
    }

    pub(super) fn end_thread(&mut self) {
        self.lane.times.retire(self.sheet);
        if self.lane.unannounced.take().is_none() {
            let time = self.read_clock();
            self.write_if(true, Header { kind: kind::THREAD_END, id: 0, time, call: CallId(0) }, [], &[]);
        }
    }
}
