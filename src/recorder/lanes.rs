//! Per-thread state that a collector can empty without ever making the thread wait.
//!
//! A lane has private state, two sheets and two batches. One word, the *phase*, says which sheet and which batch all
//! lanes write to. A collector flips a bit of it, waits for the actions that began before the flip, and then has the
//! other side of every lane to itself.
//!
//! Since all lanes follow one word, a flip is a consistent cut: if one action happened before another, it is never on
//! the later side.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::lock;

const SHEET: u64 = 1;
const BATCH: u64 = 2;
const CLOSED: u64 = 4;
/// The bits from here up count resets.
const RESET: u64 = 8;

const FREE: u32 = 0;
/// Held by an action that may not have read the phase yet.
const TAKEN: u32 = 4;
/// Held by an action that writes to the sides named by the two low bits.
const WRITING: u32 = 8;

/// Keeps what different cores write on different cache lines, and out of each other's prefetched pairs.
#[repr(align(128))]
#[derive(Default)]
pub(super) struct Padded<T>(pub(super) T);

struct Lane<P, S, B> {
    state: AtomicU32,
    private: UnsafeCell<P>,
    sheets: [Padded<UnsafeCell<S>>; 2],
    batches: [Padded<UnsafeCell<B>>; 2],
}

// SAFETY: `private` and the sides in use are reached only by the holder of `state`, and the other sides only by the
// one collector of their kind, after it has seen that no action uses them. So values only move between threads.
unsafe impl<P: Send, S: Send, B: Send> Sync for Lane<P, S, B> {}

pub(super) struct Lanes<P, S, B> {
    phase: Padded<AtomicU64>,
    lanes: boxcar::Vec<Lane<P, S, B>>,
    /// The number of lanes. A lane that a collector does not find here was added after its flip, and will see it.
    count: Mutex<usize>,
    /// Held while collecting sheets, and batches.
    collecting: [Mutex<()>; 2],
}

/// A lane, held for one action.
pub(super) struct Held<'a, P, S, B> {
    pub(super) private: &'a mut P,
    pub(super) sheet: &'a mut S,
    pub(super) batch: &'a mut B,
    /// How many resets came before this action.
    pub(super) resets: u64,
}

struct Unlock<'a>(&'a AtomicU32);

impl Drop for Unlock<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // Release: hands the action's writes to the next holder, and to a collector that sees the lane free.
        self.0.store(FREE, Release);
    }
}

impl<P, S: Default, B: Default> Lanes<P, S, B> {
    pub(super) fn new() -> Self {
        Lanes {
            phase: Padded::default(),
            lanes: boxcar::Vec::new(),
            count: Mutex::new(0),
            collecting: Default::default(),
        }
    }

    /// Adds a lane, and gives its index.
    pub(super) fn add(&self, private: impl FnOnce(usize) -> P) -> usize {
        let mut count = lock(&self.count);
        let private = UnsafeCell::new(private(*count));
        *count += 1;
        self.lanes.push(Lane {
            state: AtomicU32::new(FREE),
            private,
            sheets: Default::default(),
            batches: Default::default(),
        })
    }

    pub(super) fn count(&self) -> usize {
        *lock(&self.count)
    }

    /// Runs one action in a lane, unless the lanes are closed. Only another action in the same lane can make it wait.
    #[inline(always)]
    pub(super) fn act<R>(&self, index: usize, action: impl FnOnce(Held<'_, P, S, B>) -> R) -> Option<R> {
        let lane = self.lanes.get(index)?;
        // SeqCst, here and in `collect`: either this action sees the flip, or the collector sees the lane taken.
        while lane.state.compare_exchange_weak(FREE, TAKEN, SeqCst, Relaxed).is_err() {
            std::thread::yield_now();
        }
        let _unlock = Unlock(&lane.state);
        let phase = self.phase.0.load(SeqCst);
        if phase & CLOSED != 0 {
            return None;
        }
        // Release: a collector that goes on because of this value needs the writes of the lane's earlier actions.
        lane.state.store(WRITING | (phase & (SHEET | BATCH)) as u32, Release);
        let (sheet, batch) = (usize::from(phase & SHEET != 0), usize::from(phase & BATCH != 0));
        // SAFETY: `state` is held until `_unlock` drops, and no collector touches the sides that it names.
        let (private, sheet, batch) =
            unsafe { (&mut *lane.private.get(), &mut *lane.sheets[sheet].0.get(), &mut *lane.batches[batch].0.get()) };
        Some(action(Held { private, sheet, batch, resets: phase / RESET }))
    }

    /// Flips the sheets, and gives each lane's old one to `take`. With `reset`, later actions count one more reset.
    pub(super) fn collect_sheets(&self, reset: bool, take: impl FnMut(usize, &mut S)) {
        let _only_one = lock(&self.collecting[0]);
        self.collect(SHEET, if reset { RESET } else { 0 }, |lane| &lane.sheets, take);
    }

    /// Flips the batches, and gives each lane's old one to `take`.
    pub(super) fn collect_batches(&self, take: impl FnMut(usize, &mut B)) {
        let _only_one = lock(&self.collecting[1]);
        self.collect(BATCH, 0, |lane| &lane.batches, take);
    }

    /// The caller holds the lock of this kind of side.
    fn collect<T>(
        &self,
        side: u64,
        add: u64,
        sides: impl Fn(&Lane<P, S, B>) -> &[Padded<UnsafeCell<T>>; 2],
        mut take: impl FnMut(usize, &mut T),
    ) {
        let (Ok(old) | Err(old)) = self.phase.0.fetch_update(SeqCst, SeqCst, |phase| Some((phase ^ side) + add));
        let has_passed = |state: u32| state == FREE || (state & WRITING != 0 && u64::from(state) & side != old & side);
        for (index, lane) in (0..self.count()).filter_map(|index| Some((index, self.lanes.get(index)?))) {
            let mut tries = 0u32;
            while !has_passed(lane.state.load(SeqCst)) {
                // An action takes nanoseconds, unless its thread has lost its core.
                tries = tries.saturating_add(1);
                match tries {
                    ..100 => std::hint::spin_loop(),
                    100..110 => std::thread::yield_now(),
                    _ => std::thread::sleep(std::time::Duration::from_micros(50)),
                }
            }
            // SAFETY: every action that saw the old phase is over, and later ones use the other side until the next
            // flip, which needs the caller's lock.
            take(index, unsafe { &mut *sides(lane)[usize::from(old & side != 0)].0.get() });
        }
    }

    /// Turns every later action away. One collection of each kind then has all that was ever written.
    pub(super) fn close(&self) {
        self.phase.0.fetch_or(CLOSED, SeqCst);
    }
}
