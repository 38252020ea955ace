//! Merges the batches of all threads into one ordered stream of records. This runs on the worker.
//!
//! Each lane's items are in order already, so this is a k-way merge by time and then by rank.
//!
//! One thing complicates it. A creation and its prompt entry are one record, and so are a last exit and the close. A
//! thread joins such a pair in its own batch. If a collection comes between the two halves, the merger holds the first
//! half back for a while, and joins them here.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::Pool;
use super::batch::{self, BEGIN_WORDS_LEN, Batch, Chunk, Ending, Header, Item, Kind};
use super::thread_state::PROMPT_ENTRY;
use crate::os;
use crate::record::{
    Allocations, CallId, EventId, Extension, Fields, Record, SectionId, ThreadId, ThreadTime, Timestamp, TraceContext,
};

/// A creation is held back for this many nanoseconds, in case its entry follows. The margin is for clock skew.
const HOLD_CREATION: u64 = 2 * PROMPT_ENTRY;
/// An exit is held back for this many. A thread that has lost its core makes the close one time slice later.
pub(super) const HOLD_EXIT: u64 = 20_000_000;

/// How much of what has been collected must be emitted now.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Urgency {
    /// Recent creations and exits may be held back.
    Routine,
    /// Only recent creations may be, since the time of their Begin is not known yet.
    Flush,
    /// Nothing may be.
    Finish,
}

impl Urgency {
    /// Returns `true` if a lane's last item should wait for the other half of its record.
    fn holds_back(self, item: &Item<'_>, now: u64) -> bool {
        match item.header.kind {
            Kind::BEGIN if item.begin_time().is_none() => {
                self != Urgency::Finish && item.header.time + HOLD_CREATION >= now
            }
            Kind::EXIT => self == Urgency::Routine && item.header.time + HOLD_EXIT >= now,
            _ => false,
        }
    }
}

/// The place of an item in the merged stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Order {
    time: u64,
    rank: u64,
}

/// The items of one lane that have not been emitted.
struct Cursor {
    chunks: VecDeque<Chunk>,
    /// How many bytes of the first chunk have been read.
    offset: usize,
    /// The thread that has the lane. A lane's first item always says which it is.
    thread: ThreadId,
    rank: u64,
}

impl Cursor {
    fn new() -> Cursor {
        Cursor { chunks: VecDeque::new(), offset: 0, thread: ThreadId(0), rank: 0 }
    }

    fn first_item(&self) -> Option<Item<'_>> {
        Item::read(&self.chunks.front()?.items()[self.offset..])
    }

    /// Returns the header of the next record. On the way it takes in new ranks, and returns read chunks to the pool.
    fn peek(&mut self, pool: &Pool) -> Option<Header> {
        loop {
            match self.first_item() {
                Some(item) if item.header.kind == Kind::RANK => {
                    self.rank = item.first_word();
                    self.skip();
                }
                Some(item) => return Some(item.header),
                None => {
                    self.offset = 0;
                    pool.give_back(self.chunks.pop_front()?.memory);
                }
            }
        }
    }

    fn skip(&mut self) {
        self.offset += self.first_item().map_or(0, |item| item.len());
    }
}

/// A copy of a lane's last item, which is waiting for its other half.
struct HeldItem {
    lane: usize,
    thread: ThreadId,
    header: Header,
    bytes: Vec<u8>,
}

impl HeldItem {
    /// Joins the item with the one that follows it in its lane. Returns `false` if that is not its other half.
    fn join(&mut self, next: Header) -> bool {
        if next.call != self.header.call {
            return false;
        }
        match next.kind {
            Kind::FIRST_ENTER => batch::set_entered(&mut self.bytes, next.time),
            Kind::END_AFTER_EXIT => batch::set_ended(&mut self.bytes, Ending::decode(next.detail)),
            _ => return false,
        }
        true
    }

    #[cold]
    fn emit(&self, keys: &[Arc<str>], out: &mut dyn FnMut(&Record<'_>)) {
        if let Some(item) = Item::read(&self.bytes) {
            out(&to_record(&item, self.thread, keys));
        }
    }
}

/// The inputs of one call of [`Merger::emit`].
#[derive(Clone, Copy)]
struct Round<'a> {
    pool: &'a Pool,
    /// The names of the fields, by index.
    keys: &'a [Arc<str>],
    now: u64,
    urgency: Urgency,
}

#[derive(Default)]
pub(super) struct Merger {
    /// By lane.
    cursors: Vec<Cursor>,
    held: Vec<HeldItem>,
    /// The lanes that have items left, by the order of their next one.
    queue: BinaryHeap<Reverse<(Order, usize)>>,
    /// The measurements that threads have dropped, and that no record has told of yet.
    lost_measurements: u64,
}

impl Merger {
    /// Takes all items out of a lane's batch.
    pub(super) fn take(&mut self, lane: usize, batch: &mut Batch) {
        if lane >= self.cursors.len() {
            self.cursors.resize_with(lane + 1, Cursor::new);
        }
        self.lost_measurements += std::mem::take(&mut batch.lost_measurements);
        self.cursors[lane].chunks.extend(batch.drain());
    }

    /// Passes the records that were taken to `out`, in order. `now` must have been read before they were taken.
    ///
    /// Returns the time up to which the stream is complete.
    pub(super) fn emit(
        &mut self,
        pool: &Pool,
        keys: &[Arc<str>],
        now: u64,
        urgency: Urgency,
        mut out: impl FnMut(&Record<'_>),
    ) -> u64 {
        let round = Round { pool, keys, now, urgency };
        self.emit_held(round, &mut out);
        for lane in 0..self.cursors.len() {
            self.enqueue(lane, pool);
        }
        while let Some(Reverse((_, lane))) = self.queue.pop() {
            self.emit_run(lane, round, &mut out);
            self.enqueue(lane, pool);
        }
        if self.lost_measurements > 0 {
            emit_lost_measurements(std::mem::take(&mut self.lost_measurements), &mut out);
        }
        self.held.iter().map(|held| held.header.time).fold(now, u64::min)
    }

    fn enqueue(&mut self, lane: usize, pool: &Pool) {
        let cursor = &mut self.cursors[lane];
        if let Some(next) = cursor.peek(pool) {
            self.queue.push(Reverse((Order { time: next.time, rank: cursor.rank }, lane)));
        }
    }

    /// Emits the items that earlier rounds held back, unless they should still wait.
    fn emit_held(&mut self, round: Round<'_>, out: &mut dyn FnMut(&Record<'_>)) {
        for mut held in std::mem::take(&mut self.held) {
            let cursor = &mut self.cursors[held.lane];
            // A call's allocations come before its End, and so before an exit that is about to be joined with it.
            if cursor
                .peek(round.pool)
                .is_some_and(|next| next.kind == Kind::ALLOCATIONS && next.call == held.header.call)
                && held.header.kind == Kind::EXIT
                && let Some(item) = cursor.first_item()
            {
                emit_built(&item, held.thread, out);
                cursor.skip();
            }
            if let Some(next) = cursor.peek(round.pool) {
                if held.join(next) {
                    cursor.skip();
                }
            } else if Item::read(&held.bytes).is_some_and(|item| round.urgency.holds_back(&item, round.now)) {
                self.held.push(held);
                continue;
            }
            held.emit(round.keys, out);
        }
    }

    /// Emits items from the first chunk of `lane`, until another lane has an earlier one or the rank changes.
    #[inline]
    fn emit_run(&mut self, lane: usize, round: Round<'_>, out: &mut impl FnMut(&Record<'_>)) {
        let cursor = &mut self.cursors[lane];
        let Some(chunk) = cursor.chunks.front() else { return };
        let is_last_chunk = cursor.chunks.len() == 1;
        // At equal times, the lower rank goes first.
        let last_time = match self.queue.peek() {
            Some(Reverse((next, _))) if cursor.rank > next.rank => next.time.saturating_sub(1),
            Some(Reverse((next, _))) => next.time,
            None => u64::MAX,
        };
        let mut thread = cursor.thread;
        let mut rest = &chunk.items()[cursor.offset..];

        while let Some(item) = Item::read(rest) {
            os::prefetch(rest.as_ptr().wrapping_add(batch::PREFETCH_DISTANCE));
            let header = item.header;
            if header.kind == Kind::RANK || header.time > last_time {
                break;
            }
            if !self.held.is_empty() {
                emit_held_before(rest, &mut self.held, round.keys, out);
            }
            let (bytes, after) = rest.split_at(item.len());
            rest = after;
            if matches!(header.kind, Kind::THREAD_START | Kind::NAMED_THREAD_START) {
                thread = ThreadId(header.detail);
            }

            if rest.is_empty() && is_last_chunk && round.urgency.holds_back(&item, round.now) {
                self.held.push(HeldItem { lane, thread, header, bytes: bytes.to_vec() });
            } else if header.kind.needs_building() {
                emit_built(&item, thread, out);
            } else {
                out(&to_record(&item, thread, round.keys));
            }
        }
        cursor.offset = chunk.items().len() - rest.len();
        cursor.thread = thread;
    }
}

/// Emits the held items of the calls to which the first item in `bytes` refers, since they must come before it.
#[cold]
fn emit_held_before(bytes: &[u8], held: &mut Vec<HeldItem>, keys: &[Arc<str>], out: &mut dyn FnMut(&Record<'_>)) {
    let Some(item) = Item::read(bytes) else { return };
    for held in held.extract_if(.., |held| refers_to(&item, held.header.call)) {
        held.emit(keys, out);
    }
}

fn refers_to(item: &Item<'_>, call: CallId) -> bool {
    let names_second_call = matches!(item.header.kind, Kind::BEGIN | Kind::PAST_BEGIN | Kind::FOLLOWS);
    item.header.call == call || (names_second_call && item.first_word() == call.0)
}

/// Emits an item that [needs building](Kind::needs_building), which [`to_record`] cannot return.
#[cold]
fn emit_built(item: &Item<'_>, thread: ThreadId, out: &mut dyn FnMut(&Record<'_>)) {
    let Header { kind, time, call, .. } = item.header;
    match kind {
        Kind::THREAD_TIME => {
            let [start, blocked, preempted] = item.words();
            let stretch = ThreadTime::new(thread, item.header.optional_call(), Timestamp(start), Timestamp(time))
                .with_blocked(Duration::from_nanos(blocked))
                .with_preempted(Duration::from_nanos(preempted));
            out(&Record::Extension(&Extension::ThreadTime(stretch)));
        }
        Kind::ALLOCATIONS => {
            let [count, bytes] = item.words();
            out(&Record::Extension(&Extension::Allocations(Allocations::new(call, count, bytes))));
        }
        Kind::EXTENSION => {
            if let Some(extension) = str::from_utf8(item.payload).ok().and_then(Extension::parse) {
                out(&Record::Extension(&extension));
            }
        }
        _ => {
            if let Some(context) = str::from_utf8(item.payload).ok().and_then(TraceContext::from_text) {
                out(&Record::RemoteParent { call, context: &context });
            }
        }
    }
}

#[cold]
fn emit_lost_measurements(count: u64, out: &mut dyn FnMut(&Record<'_>)) {
    out(&Record::Extension(&Extension::LostMeasurements(count)));
}

/// Converts any item but a rank and one that needs building.
#[inline(always)]
fn to_record<'a>(item: &Item<'a>, thread: ThreadId, keys: &'a [Arc<str>]) -> Record<'a> {
    let Header { kind, detail, call, .. } = item.header;
    let time = Timestamp(item.header.time);
    match kind {
        Kind::BEGIN | Kind::PAST_BEGIN => Record::Begin {
            call,
            section: SectionId(detail),
            parent: item.parent(),
            thread,
            time: item.begin_time().map_or(time, Timestamp),
            entered: kind == Kind::BEGIN && item.begin_time().is_some(),
            fields: Fields { keys, bytes: item.payload.get(BEGIN_WORDS_LEN..).unwrap_or_default() },
        },
        Kind::ENTER | Kind::FIRST_ENTER => Record::Enter { call, thread, time },
        Kind::EXIT | Kind::STRAY_EXIT => Record::Exit { call, thread, time, stray: kind == Kind::STRAY_EXIT },
        Kind::EXIT_AND_END | Kind::END | Kind::END_AFTER_EXIT => {
            let Ending { moved_to, outcome } = Ending::decode(detail);
            let exits = kind == Kind::EXIT_AND_END;
            let time = if exits { time } else { Timestamp(item.first_word()) };
            Record::End { call, thread, time, exits, section: moved_to, outcome }
        }
        Kind::EVENT | Kind::FIELDS => Record::Add {
            event: (kind == Kind::EVENT).then_some(EventId(detail)),
            call: item.header.optional_call(),
            thread,
            time,
            fields: Fields { keys, bytes: item.payload },
        },
        Kind::FOLLOWS => Record::FollowsFrom { call, cause: CallId(item.first_word()) },
        Kind::THREAD_START => Record::ThreadStart { thread, time, name: None },
        Kind::NAMED_THREAD_START => Record::ThreadStart { thread, time, name: str::from_utf8(item.payload).ok() },
        _ => {
            debug_assert_eq!(kind, Kind::THREAD_END);
            Record::ThreadEnd { thread, time }
        }
    }
}
