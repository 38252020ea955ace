//! Per-thread buffers that a collector can empty without ever making the thread wait.
//!
//! A lane has private state `P`, two sides of statistics `S` and two sides of buffered records `B`. One word, the
//! *phase*, says which side of each kind all threads write to. A collector flips a bit of the phase, waits for the
//! actions that began before the flip, and then has the old side of every lane to itself.
//!
//! Because all lanes follow one word, a flip is a consistent cut: if one action happened before another, a collection
//! never contains the second without the first.
//!
//! An action goes through two types. [`Taken`] is exclusive access to the lane. [`Held`] has also read the phase, and so
//! knows which sides to write to.
//!
//! | Bits of the phase | Content |
//! |---|---|
//! | 0 | the side of the statistics |
//! | 1 | the side of the records |
//! | 2 | whether the lanes are closed |
//! | 3 to 35 | the number of resets |
//! | 36 to 63 | the number of flips, so that a phase does not repeat |
//!
//! This file is generic, and uses only [`sync`](super::sync) and the [`LaneLock`], so that `tests/loom` can check it.
#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::lane_lock::{Announcement, LaneGuard, LaneLock};
use super::sync::{AtomicGuard, AtomicU64, Mutex, lock, wait_until};

const STATS_SIDE: u64 = 1 << 0;
const BATCH_SIDE: u64 = 1 << 1;
const CLOSED: u64 = 1 << 2;
const ONE_RESET: u64 = 1 << 3;
const ONE_FLIP: u64 = 1 << 36;
/// No phase has this value, so a new lane's first action sets its pointers.
const NO_PHASE: u64 = u64::MAX;

/// Gives a value two cache lines of its own, since processors prefetch lines in pairs.
#[repr(align(128))]
#[derive(Default)]
pub(super) struct Padded<T>(pub(super) T);

/// The two sides of a double buffer.
type Sides<T> = [Padded<UnsafeCell<T>>; 2];

/// A lane's private state.
pub(super) trait Private {
    /// Called before the lane's first action in a new phase, with the number of resets so far.
    fn turn(&mut self, resets: u64);
}

/// The fields are in the order of their use, so that an action touches few cache lines.
#[repr(C)]
pub(super) struct Lane<P, S, B> {
    lock: LaneLock,
    /// The phase for which `current_stats` and `current_batch` were set.
    seen_phase: AtomicU64,
    current_stats: Cell<*mut S>,
    current_batch: Cell<*mut B>,
    private: UnsafeCell<P>,
    stats: Sides<S>,
    batches: Sides<B>,
}

// SAFETY: only the holder of the lane reaches the two pointers, `private` and the current sides. Only the one collector of
// each kind reaches the other side, after it has seen that no action uses it. So values move between threads, but are
// never shared.
unsafe impl<P: Send, S: Send, B: Send> Sync for Lane<P, S, B> {}
// SAFETY: the pointers are null or point into the lane itself, which no longer moves once they do.
unsafe impl<P: Send, S: Send, B: Send> Send for Lane<P, S, B> {}

/// All lanes of one recorder.
pub(super) struct Lanes<P, S, B> {
    /// Differs from the id of every other `Lanes` that the process has ever had.
    id: u64,
    phase: Padded<AtomicU64>,
    lanes: boxcar::Vec<Lane<P, S, B>>,
    /// The number of lanes. If a collector does not find a lane here, that lane was added after the flip and will see it.
    count: Mutex<usize>,
    /// These allow one collector of each kind at a time.
    collecting_stats: Mutex<()>,
    collecting_batches: Mutex<()>,
}

/// The lane that a thread used last, with its type erased.
#[derive(Clone, Copy)]
struct CachedLane {
    /// The id of the `Lanes` that it belongs to.
    lanes_id: u64,
    lane: NonNull<()>,
}

/// Ids start at 1, so this matches no `Lanes`.
const NO_LANE: CachedLane = CachedLane { lanes_id: 0, lane: NonNull::dangling() };

thread_local! {
    /// It has no destructor, so it can be read even while the thread ends.
    static CACHED_LANE: Cell<CachedLane> = const { Cell::new(NO_LANE) };
}

/// Clears the calling thread's cached lane, which sends its next action to the general path.
pub(super) fn forget_lane() {
    CACHED_LANE.set(NO_LANE);
}

/// A lane that its owner is about to take. Collectors and visitors wait for it from here on, or it gives way.
pub(super) struct Announced<'a, P, S, B> {
    lane: &'a Lane<P, S, B>,
    announcement: Announcement<'a>,
}

/// Exclusive access to a lane, before the phase has been read.
pub(super) struct Taken<'a, P, S, B> {
    lane: &'a Lane<P, S, B>,
    _guard: LaneGuard<'a>,
}

/// Exclusive access to a lane and its current sides, for one action.
pub(super) struct Held<'a, P, S, B> {
    taken: Taken<'a, P, S, B>,
}

impl<P, S, B> Held<'_, P, S, B> {
    /// Returns the private state, the current statistics and the current batch.
    #[inline]
    pub(super) fn parts(&mut self) -> (&mut P, &mut S, &mut B) {
        let lane = self.taken.lane;
        // SAFETY: the lane is taken, and the pointers are for a phase that was read after that. No collector touches those
        // sides until the lane is free.
        unsafe { (&mut *lane.private.get(), &mut *lane.current_stats.get(), &mut *lane.current_batch.get()) }
    }
}

impl<P, S, B> Lane<P, S, B> {
    /// Takes the lane for its owner, if it is free.
    #[inline]
    pub(super) fn try_take(&self) -> Option<Taken<'_, P, S, B>> {
        Some(Taken { lane: self, _guard: self.lock.try_lock()? })
    }

    /// Takes the lane for its owner, and waits if a visitor has it. Returns `None` if the owner has it already.
    #[inline]
    pub(super) fn take(&self) -> Option<Taken<'_, P, S, B>> {
        Some(Taken { lane: self, _guard: self.lock.lock()? })
    }

    /// Takes the lane for any other thread, and waits until it is free.
    pub(super) fn visit(&self) -> Taken<'_, P, S, B> {
        Taken { lane: self, _guard: self.lock.visit() }
    }

    /// Takes the lane for any other thread, if it is free.
    pub(super) fn try_visit(&self) -> Option<Taken<'_, P, S, B>> {
        Some(Taken { lane: self, _guard: self.lock.try_visit()? })
    }
}

fn side_of(phase: u64, side_bit: u64) -> usize {
    usize::from(phase & side_bit != 0)
}

impl<P: Private, S, B: Default> Lanes<P, S, B> {
    pub(super) fn new() -> Self {
        static NEXT_ID: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        Lanes {
            // The ids only have to differ, so `Relaxed` is enough.
            id: NEXT_ID.fetch_add(1, Relaxed),
            phase: Padded(AtomicU64::new(0)),
            lanes: boxcar::Vec::new(),
            count: Mutex::new(0),
            collecting_stats: Mutex::new(()),
            collecting_batches: Mutex::new(()),
        }
    }

    /// Adds a lane and returns its index, which `make_private` is also given.
    pub(super) fn add(&self, make_private: impl FnOnce(usize) -> P, stats: [S; 2]) -> usize {
        let mut count = lock(&self.count);
        let lane = Lane {
            lock: LaneLock::default(),
            seen_phase: AtomicU64::new(NO_PHASE),
            current_stats: Cell::new(ptr::null_mut()),
            current_batch: Cell::new(ptr::null_mut()),
            private: UnsafeCell::new(make_private(*count)),
            stats: stats.map(|side| Padded(UnsafeCell::new(side))),
            batches: Default::default(),
        };
        *count += 1;
        self.lanes.push(lane)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Lane<P, S, B>> {
        let count = *lock(&self.count);
        (0..count).filter_map(|index| self.get(index))
    }

    pub(super) fn get(&self, index: usize) -> Option<&Lane<P, S, B>> {
        self.lanes.get(index)
    }

    /// Makes [`Lanes::cached`] return this lane on the calling thread.
    ///
    /// That thread must be the lane's only owner until it has called [`forget_lane`].
    pub(super) fn cache(&self, index: usize) {
        if let Some(lane) = self.get(index) {
            CACHED_LANE.set(CachedLane { lanes_id: self.id, lane: NonNull::from(lane).cast() });
        }
    }

    /// Returns the calling thread's cached lane, if it is one of these.
    #[inline]
    pub(super) fn cached(&self) -> Option<&Lane<P, S, B>> {
        let cached = CACHED_LANE.get();
        if cached.lanes_id != self.id {
            return None;
        }
        // SAFETY: only `cache` on this very value stores its id, with a lane that lives as long as `self` and never moves.
        Some(unsafe { cached.lane.cast().as_ref() })
    }

    /// Begins to take the calling thread's cached lane. Returns `None` if there is none, or if it is seen to be taken.
    #[inline(always)]
    pub(super) fn announce(&self) -> Option<Announced<'_, P, S, B>> {
        let lane = self.cached()?;
        Some(Announced { lane, announcement: lane.lock.announce()? })
    }

    /// Starts an action, unless it would be the lane's first in this phase.
    #[inline]
    pub(super) fn try_hold<'a>(&self, taken: Taken<'a, P, S, B>) -> Option<Held<'a, P, S, B>> {
        if !self.is_in_phase(taken.lane) {
            return None;
        }
        Some(Held { taken })
    }

    /// As [`Lanes::try_hold`], for an action that also needs the lock of `try_lock`. Returns `None` unless both are free.
    #[inline(always)]
    pub(super) fn try_hold_with<'a, G: AtomicGuard>(
        &self,
        announced: Announced<'a, P, S, B>,
        try_lock: impl FnOnce() -> Option<G>,
    ) -> Option<(Held<'a, P, S, B>, G)> {
        let (lane_guard, other_guard) = announced.announcement.try_lock_with(try_lock)?;
        if !self.is_in_phase(announced.lane) {
            // The lane is released last, so that no signal handler can take it and then wait for the other lock.
            drop(other_guard);
            return None;
        }
        Some((Held { taken: Taken { lane: announced.lane, _guard: lane_guard } }, other_guard))
    }

    #[inline]
    fn is_in_phase(&self, lane: &Lane<P, S, B>) -> bool {
        lane.seen_phase.load(Relaxed) == self.phase.0.load(SeqCst)
    }

    /// Starts an action. Returns `None` if the lanes are closed.
    #[inline]
    pub(super) fn hold<'a>(&self, taken: Taken<'a, P, S, B>) -> Option<Held<'a, P, S, B>> {
        let phase = self.phase.0.load(SeqCst);
        if taken.lane.seen_phase.load(Relaxed) != phase {
            if phase & CLOSED != 0 {
                return None;
            }
            Self::turn(taken.lane, phase);
        }
        Some(Held { taken })
    }

    /// Points a lane, which the caller has taken, at the sides of a new phase.
    #[cold]
    fn turn(lane: &Lane<P, S, B>, phase: u64) {
        lane.current_stats.set(lane.stats[side_of(phase, STATS_SIDE)].0.get());
        lane.current_batch.set(lane.batches[side_of(phase, BATCH_SIDE)].0.get());
        // A collector that stops waiting because of this value needs the writes of the lane's earlier actions.
        lane.seen_phase.store(phase, Release);
        // SAFETY: the caller has taken the lane, and has borrowed nothing from it yet.
        let private = unsafe { &mut *lane.private.get() };
        private.turn(phase % ONE_FLIP / ONE_RESET);
    }

    /// Flips the statistics, and passes each lane's index and old side to `take`. Returns which side that was.
    ///
    /// With `reset`, later actions see one more reset.
    pub(super) fn collect_stats(&self, reset: bool, take: impl FnMut(usize, &mut S)) -> usize {
        let _only_collector = lock(&self.collecting_stats);
        let resets = if reset { ONE_RESET } else { 0 };
        self.collect(STATS_SIDE, resets, |lane| &lane.stats, take)
    }

    /// Flips the batches, and passes each lane's index and old side to `take`.
    pub(super) fn collect_batches(&self, take: impl FnMut(usize, &mut B)) {
        let _only_collector = lock(&self.collecting_batches);
        self.collect(BATCH_SIDE, 0, |lane| &lane.batches, take);
    }

    /// The caller must hold the collection lock for `side_bit`.
    fn collect<T>(
        &self,
        side_bit: u64,
        resets: u64,
        sides: impl Fn(&Lane<P, S, B>) -> &Sides<T>,
        mut take: impl FnMut(usize, &mut T),
    ) -> usize {
        let flip = |phase: u64| Some((phase ^ side_bit).wrapping_add(ONE_FLIP + resets));
        let (Ok(old_phase) | Err(old_phase)) = self.phase.0.fetch_update(SeqCst, SeqCst, flip);
        let old_side = side_of(old_phase, side_bit);
        for (index, lane) in self.all().enumerate() {
            self.wait_for_old_action(lane);
            // SAFETY: every action that saw the old phase is over. Later ones use the other side until the next flip,
            // which needs the caller's lock.
            take(index, unsafe { &mut *sides(lane)[old_side].0.get() });
        }
        old_side
    }

    /// Waits until the lane is free, or is in an action that has seen the current phase.
    fn wait_for_old_action(&self, lane: &Lane<P, S, B>) {
        wait_until(|| lane.lock.is_free() || lane.seen_phase.load(SeqCst) == self.phase.0.load(SeqCst));
    }

    /// Refuses every later action. One more collection of each kind then has all that was ever written.
    pub(super) fn close(&self) {
        self.phase.0.fetch_or(CLOSED, SeqCst);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.phase.0.load(Relaxed) & CLOSED != 0
    }
}
