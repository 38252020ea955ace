//! The state of one open call, which all threads share.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use spin::relax::Yield;

use super::cancellation::Cancellation;
use super::count::Handles;
use super::key::SpanKey;
use super::outcome::CallStatus;
use super::sync::AtomicGuard;
use crate::os;
use crate::record::{CallId, SectionId};
use crate::stats::Call;

/// The stored key of a free slot. No `SpanKey` is zero.
const NO_KEY: u64 = 0;
/// The bit of `Slot::mentioned` that says whether there has been a mention. The time is in the bits above it.
const WAS_MENTIONED: u64 = 1;
/// The bits of `Slot::tables`.
const HAS_ANCHOR: u8 = 1 << 0;
const HAS_USAGE: u8 = 1 << 1;

/// The part of a slot that its lock guards.
#[derive(Clone, Copy, Debug)]
pub(super) struct CallState {
    /// The call's times, and the section that it began in.
    pub(super) times: Call,
    /// The section of its callsite as a whole.
    pub(super) base: SectionId,
    /// The section that it will count for. A field that is recorded later can change it.
    pub(super) section: SectionId,
    /// The lane that last created, entered or exited it.
    pub(super) lane: u32,
    pub(super) parent: Option<SpanKey>,
    pub(super) status: CallStatus,
    pub(super) cancellation: Cancellation,
    /// Whether an older open call with the same key is waiting to get this slot back.
    pub(super) shadows: bool,
}

impl CallState {
    #[inline]
    pub(super) fn new(times: Call, base: SectionId, lane: u32, parent: Option<SpanKey>) -> CallState {
        CallState {
            times,
            base,
            section: times.section,
            lane,
            parent,
            status: CallStatus::Unset,
            cancellation: Cancellation::default(),
            shadows: false,
        }
    }

    /// Returns the section that the call has moved to, if it does not end in the one that it began in.
    #[inline]
    pub(super) fn moved_to(&self) -> Option<SectionId> {
        (self.section != self.times.section).then_some(self.section)
    }
}

impl Default for CallState {
    fn default() -> CallState {
        CallState::new(Call::new(SectionId(0), 0), SectionId(0), 0, None)
    }
}

/// A slot's lock. Two threads meet at it only if they use the same span at the same moment.
pub(super) type LockedCall<'a> = SpinMutexGuard<'a, CallState, Yield>;

impl AtomicGuard for LockedCall<'_> {}

/// The place of one open call in the table, or a free place.
///
/// The atomics can be read without the lock. They are written under the lock, or by threads to which the program has
/// handed the span. Either orders the accesses, so `Relaxed` is enough.
#[repr(align(128))]
#[derive(Default)]
pub(crate) struct Slot {
    key: AtomicU64,
    id: AtomicU64,
    /// Whether the call's Begin was dropped.
    is_lost: AtomicBool,
    /// Whether the call is the explicit profiler's, and not a span.
    is_explicit: AtomicBool,
    /// Whether its trace id is in use, by a child or by whoever has asked for its context.
    is_trace_fixed: AtomicBool,
    /// Which of the recorder's tables have the call: that of trace anchors, and that of usage.
    tables: AtomicU8,
    /// For the subscriber: the span's clones and open children.
    pub(super) handles: Handles,
    /// The time of the latest [mention](Slot::mention), or else of the creation.
    mentioned: AtomicU64,
    state: SpinMutex<CallState, Yield>,
    /// The next slot of its chain in the table.
    pub(super) next: OnceBox<Slot>,
}

const _: () = assert!(size_of::<Slot>() <= 128, "a slot is two cache lines");

/// A copy of a slot's content, kept while a newer call with the same key uses the slot.
pub(super) struct SavedCall {
    id: CallId,
    is_lost: bool,
    is_explicit: bool,
    is_trace_fixed: bool,
    tables: u8,
    mentioned: u64,
    state: CallState,
}

impl Slot {
    /// Starts to load the slot's second cache line. Otherwise that miss could not begin until the lock is taken.
    #[inline]
    pub(super) fn prefetch(&self) {
        os::prefetch(std::ptr::from_ref(self).cast::<u8>().wrapping_add(size_of::<Slot>() / 2));
    }

    /// Returns `None` if the slot is free.
    #[inline]
    pub(crate) fn key(&self) -> Option<SpanKey> {
        SpanKey::new(self.key.load(Relaxed))
    }

    #[inline]
    pub(super) fn has_key(&self, key: SpanKey) -> bool {
        self.key.load(Relaxed) == key.get()
    }

    #[inline]
    pub(super) fn id(&self) -> CallId {
        CallId(self.id.load(Relaxed))
    }

    #[inline]
    pub(super) fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }

    pub(super) fn set_lost(&self) {
        self.is_lost.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn is_explicit(&self) -> bool {
        self.is_explicit.load(Relaxed)
    }

    pub(super) fn set_explicit(&self) {
        self.is_explicit.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn has_anchor(&self) -> bool {
        self.tables.load(Relaxed) & HAS_ANCHOR != 0
    }

    pub(super) fn set_has_anchor(&self) {
        self.tables.fetch_or(HAS_ANCHOR, Relaxed);
    }

    #[inline]
    pub(super) fn has_usage(&self) -> bool {
        self.tables.load(Relaxed) & HAS_USAGE != 0
    }

    pub(super) fn set_has_usage(&self) {
        self.tables.fetch_or(HAS_USAGE, Relaxed);
    }

    /// Returns `true` if the call has to be removed from a table when it closes.
    #[inline]
    pub(super) fn is_in_any_table(&self) -> bool {
        self.tables.load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn is_trace_fixed(&self) -> bool {
        self.is_trace_fixed.load(Relaxed)
    }

    /// Notes that the call's trace id is in use, so that it can no longer get a remote parent.
    #[inline]
    pub(super) fn fix_trace(&self) {
        // Checking first keeps children on other threads from taking the cache line from each other.
        if !self.is_trace_fixed() {
            self.is_trace_fixed.store(true, Relaxed);
        }
    }

    /// Locks the call with this key. Returns `None` if it has ended since its slot was found.
    #[inline]
    pub(super) fn lock(&self, key: SpanKey) -> Option<LockedCall<'_>> {
        let call = self.state.lock();
        self.has_key(key).then_some(call)
    }

    /// As [`Slot::lock`], but also returns `None` if another thread has the lock.
    #[inline]
    pub(super) fn try_lock(&self, key: SpanKey) -> Option<LockedCall<'_>> {
        let call = self.state.try_lock()?;
        self.has_key(key).then_some(call)
    }

    /// Locks the slot for a new call, if it is free.
    #[inline]
    pub(super) fn try_claim(&self) -> Option<LockedCall<'_>> {
        let call = self.state.try_lock()?;
        self.key().is_none().then_some(call)
    }

    /// Gives a claimed slot to a call that was created at `time`. From here on the call can be found.
    #[inline]
    pub(super) fn open(&self, key: SpanKey, id: CallId, time: u64) {
        self.id.store(id.0, Relaxed);
        self.is_lost.store(false, Relaxed);
        self.is_explicit.store(false, Relaxed);
        self.is_trace_fixed.store(false, Relaxed);
        self.tables.store(0, Relaxed);
        self.mentioned.store(time << 1, Relaxed);
        self.key.store(key.get(), Relaxed);
    }

    #[inline]
    pub(super) fn free(&self) {
        self.key.store(NO_KEY, Relaxed);
    }

    /// Notes that a record at `time` refers to the call from outside it, so that the End is ordered after that record.
    ///
    /// Returns the time of the creation or of an earlier mention, after which the record must be ordered.
    pub(super) fn mention(&self, time: u64) -> u64 {
        let update = |old: u64| Some(old.max(time << 1) | WAS_MENTIONED);
        let (Ok(old) | Err(old)) = self.mentioned.fetch_update(Relaxed, Relaxed, update);
        old >> 1
    }

    /// Returns the time of the latest mention, if there was any.
    #[inline]
    pub(super) fn last_mention(&self) -> Option<u64> {
        let word = self.mentioned.load(Relaxed);
        (word & WAS_MENTIONED != 0).then_some(word >> 1)
    }

    pub(super) fn save(&self, state: &CallState) -> SavedCall {
        SavedCall {
            id: self.id(),
            is_lost: self.is_lost(),
            is_explicit: self.is_explicit(),
            is_trace_fixed: self.is_trace_fixed(),
            tables: self.tables.load(Relaxed),
            mentioned: self.mentioned.load(Relaxed),
            state: *state,
        }
    }

    pub(super) fn restore(&self, state: &mut CallState, saved: SavedCall) {
        self.id.store(saved.id.0, Relaxed);
        self.is_lost.store(saved.is_lost, Relaxed);
        self.is_explicit.store(saved.is_explicit, Relaxed);
        self.is_trace_fixed.store(saved.is_trace_fixed, Relaxed);
        self.tables.store(saved.tables, Relaxed);
        self.mentioned.store(saved.mentioned, Relaxed);
        *state = saved.state;
    }
}
