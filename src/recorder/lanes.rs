//! Per-thread state that a collector can empty without ever making the thread wait.
//!
//! A lane has private state, two sheets and two batches. One word, the *phase*, says which sheet and which batch all
//! lanes write to. A collector flips a bit of it, waits for the actions that began before the flip, and then has the
//! other side of every lane to itself.
//!
//! Since all lanes follow one word, a flip is a consistent cut: if one action happened before another, it is never on
//! the later side.
#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::sync::{AtomicU32, AtomicU64, Mutex, lock, pause};

const SHEET: u64 = 1;
const BATCH: u64 = 2;
const CLOSED: u64 = 4;
/// The bits from here to `FLIP` count resets.
const RESET: u64 = 8;
/// The bits from here up count flips, so that a phase does not come round again.
const FLIP: u64 = 1 << 36;

const FREE: u32 = 0;
const OWNED: u32 = 1;
const VISITED: u32 = 2;

/// Keeps what different cores write on different cache lines, and out of each other's prefetched pairs.
#[repr(align(128))]
#[derive(Default)]
pub(super) struct Padded<T>(pub(super) T);

/// A lane's private state.
pub(super) trait Private {
    /// Before the lane's first action in a new phase: there have been this many resets.
    fn turn(&mut self, resets: u64);
}

#[repr(C)]
pub(super) struct Lane<P, S, B> {
    state: AtomicU32,
    /// The phase that `sheet` and `batch` point for.
    seen: AtomicU64,
    sheet: Cell<*mut S>,
    batch: Cell<*mut B>,
    private: UnsafeCell<P>,
    sheets: [Padded<UnsafeCell<S>>; 2],
    batches: [Padded<UnsafeCell<B>>; 2],
}

// SAFETY: the two pointers, `private` and the sides in use are reached only by the holder of `state`, and the other
// sides only by the one collector of their kind, after it has seen that no action uses them. So values only move between
// threads.
unsafe impl<P: Send, S: Send, B: Send> Sync for Lane<P, S, B> {}
// SAFETY: the pointers are null, or point into the lane itself, which does not move once they do.
unsafe impl<P: Send, S: Send, B: Send> Send for Lane<P, S, B> {}

pub(super) struct Lanes<P, S, B> {
    /// Tells these lanes from all others in the process, for ever.
    id: u64,
    phase: Padded<AtomicU64>,
    lanes: boxcar::Vec<Lane<P, S, B>>,
    /// The number of lanes. A lane that a collector does not find here was added after its flip, and will see it.
    count: Mutex<usize>,
    /// Held while collecting sheets, and batches.
    collecting: [Mutex<()>; 2],
}

thread_local! {
    /// The id of some `Lanes`, and the one of them that this thread uses. It has no destructor, so it is always there.
    static REMEMBERED: Cell<(u64, *const ())> = const { Cell::new((0, ptr::null())) };
}

/// Makes the calling thread's next [`Lanes::remembered`] give nothing.
pub(super) fn forget_lane() {
    REMEMBERED.set((0, ptr::null()));
}

/// A lane that is held, and has not looked at the phase yet.
pub(super) struct Taken<'a, P, S, B>(&'a Lane<P, S, B>);

/// A lane that is held for one action.
pub(super) struct Held<'a, P, S, B>(Taken<'a, P, S, B>);

impl<P, S, B> Drop for Taken<'_, P, S, B> {
    #[inline(always)]
    fn drop(&mut self) {
        // Release: hands the action's writes to the next holder, and to a collector that sees the lane free.
        self.0.state.store(FREE, Release);
    }
}

impl<P, S, B> Held<'_, P, S, B> {
    #[inline(always)]
    pub(super) fn parts(&mut self) -> (&mut P, &mut S, &mut B) {
        let lane = self.0.0;
        // SAFETY: the lane is held, and `hold` has pointed at the sides of a phase that it read after the lane was
        // taken. No collector touches those until the lane is free.
        unsafe { (&mut *lane.private.get(), &mut *lane.sheet.get(), &mut *lane.batch.get()) }
    }
}

impl<P, S, B> Lane<P, S, B> {
    /// For the lane's own thread.
    #[inline(always)]
    pub(super) fn try_take(&self) -> Option<Taken<'_, P, S, B>> {
        // SeqCst, here and in `collect`: either the action sees the flip, or the collector sees the lane taken.
        self.state.compare_exchange(FREE, OWNED, SeqCst, Relaxed).is_ok().then(|| Taken(self))
    }

    /// For the lane's own thread, which waits only for a visitor. `None` if that thread holds the lane already.
    #[inline]
    pub(super) fn take(&self) -> Option<Taken<'_, P, S, B>> {
        self.try_take().or_else(|| self.wait_for(OWNED).then(|| Taken(self)))
    }

    /// For any other thread.
    pub(super) fn visit(&self) -> Taken<'_, P, S, B> {
        self.wait_for(VISITED);
        Taken(self)
    }

    #[cold]
    #[inline(never)]
    fn wait_for(&self, role: u32) -> bool {
        let mut tries = 0u32;
        loop {
            match self.state.compare_exchange(FREE, role, SeqCst, Relaxed) {
                Ok(_) => return true,
                Err(OWNED) if role == OWNED => return false,
                Err(_) => pause(tries),
            }
            tries = tries.saturating_add(1);
        }
    }
}

impl<P: Private, S, B: Default> Lanes<P, S, B> {
    pub(super) fn new() -> Self {
        static NEXT_ID: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
        // Relaxed: the ids only have to differ.
        let (id, phase) = (NEXT_ID.fetch_add(1, Relaxed), Padded(AtomicU64::new(0)));
        Lanes { id, phase, lanes: boxcar::Vec::new(), count: Mutex::new(0), collecting: Default::default() }
    }

    /// Adds a lane, and gives its index.
    pub(super) fn add(&self, private: impl FnOnce(usize) -> P, sheets: [S; 2]) -> usize {
        let mut count = lock(&self.count);
        let lane = Lane {
            state: AtomicU32::new(FREE),
            // A phase is never all ones, so the first action sets the pointers.
            seen: AtomicU64::new(u64::MAX),
            sheet: Cell::new(ptr::null_mut()),
            batch: Cell::new(ptr::null_mut()),
            private: UnsafeCell::new(private(*count)),
            sheets: sheets.map(|sheet| Padded(UnsafeCell::new(sheet))),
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

    pub(super) fn remember(&self, index: usize) {
        self.get(index).inspect(|&lane| REMEMBERED.set((self.id, ptr::from_ref(lane).cast())));
    }

    #[inline(always)]
    pub(super) fn remembered(&self) -> Option<&Lane<P, S, B>> {
        let (id, lane) = REMEMBERED.get();
        // SAFETY: only `remember` on this very value stores its id, with a lane that lives and stays for as long as it.
        (id == self.id).then(|| unsafe { &*lane.cast() })
    }

    /// Starts an action, unless it is the lane's first in this phase.
    #[inline(always)]
    pub(super) fn try_hold<'a>(&self, taken: Taken<'a, P, S, B>) -> Option<Held<'a, P, S, B>> {
        (taken.0.seen.load(Relaxed) == self.phase.0.load(SeqCst)).then(|| Held(taken))
    }

    /// Starts an action in one of these lanes, unless they are closed.
    #[inline(always)]
    pub(super) fn hold<'a>(&self, taken: Taken<'a, P, S, B>) -> Option<Held<'a, P, S, B>> {
        let phase = self.phase.0.load(SeqCst);
        (taken.0.seen.load(Relaxed) == phase || Self::turn(taken.0, phase)).then(|| Held(taken))
    }

    #[cold]
    #[inline(never)]
    fn turn(lane: &Lane<P, S, B>, phase: u64) -> bool {
        if phase & CLOSED != 0 {
            return false;
        }
        lane.sheet.set(lane.sheets[usize::from(phase & SHEET != 0)].0.get());
        lane.batch.set(lane.batches[usize::from(phase & BATCH != 0)].0.get());
        // Release: a collector that goes on because of this value needs the writes of the lane's earlier actions.
        lane.seen.store(phase, Release);
        // SAFETY: the caller holds the lane, and has borrowed nothing from it yet.
        unsafe { &mut *lane.private.get() }.turn(phase % FLIP / RESET);
        true
    }

    /// Flips the sheets, gives each lane's old one to `take`, and says which side that was. With `reset`, later actions
    /// count one more reset.
    pub(super) fn collect_sheets(&self, reset: bool, take: impl FnMut(usize, &mut S)) -> usize {
        let _only_one = lock(&self.collecting[0]);
        self.collect(SHEET, if reset { RESET } else { 0 }, |lane| &lane.sheets, take)
    }

    /// Flips the batches, and gives each lane's old one to `take`.
    pub(super) fn collect_batches(&self, take: impl FnMut(usize, &mut B)) {
        let _only_one = lock(&self.collecting[1]);
        self.collect(BATCH, 0, |lane| &lane.batches, take);
    }

    /// The caller holds the lock of this kind of side.
    fn collect<T>(
        &self,
        bit: u64,
        add: u64,
        sides: impl Fn(&Lane<P, S, B>) -> &[Padded<UnsafeCell<T>>; 2],
        mut take: impl FnMut(usize, &mut T),
    ) -> usize {
        let (Ok(old) | Err(old)) =
            self.phase.0.fetch_update(SeqCst, SeqCst, |phase| Some((phase ^ bit).wrapping_add(FLIP + add)));
        let side = usize::from(old & bit != 0);
        for (index, lane) in self.all().enumerate() {
            let mut tries = 0u32;
            while lane.state.load(SeqCst) != FREE && lane.seen.load(SeqCst) != self.phase.0.load(SeqCst) {
                pause(tries);
                tries = tries.saturating_add(1);
            }
            // SAFETY: every action that saw the old phase is over, and later ones use the other side until the next
            // flip, which needs the caller's lock.
            take(index, unsafe { &mut *sides(lane)[side].0.get() });
        }
        side
    }

    /// Turns every later action away. One collection of each kind then has all that was ever written.
    pub(super) fn close(&self) {
        self.phase.0.fetch_or(CLOSED, SeqCst);
    }
}
