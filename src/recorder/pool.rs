//! The chunks of memory that records are buffered in, under a budget.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::thread::Thread;

use crossbeam_queue::ArrayQueue;

use super::lanes::{Padded, forget_lane};
use crate::os::lock;

/// About 500 spans: a thread comes to the pool rarely, and a thousand threads still fit the default budget.
const LARGEST_CHUNK: usize = 32 << 10;
const SMALLEST_CHUNK: usize = 256;
/// The worker is woken when this much is waiting, while it is still in the cache.
const WAKE_AT: usize = 512 << 10;
/// Spare chunks beyond this many go back to the allocator.
const MOST_SPARE: usize = 2048;

/// The counts only steer, and no data is handed over through them, so they are relaxed.
pub(crate) struct Pool {
    budget: usize,
    chunk: usize,
    lossless: bool,
    spare: ArrayQueue<Box<[u8]>>,
    /// Bytes that lanes or the worker hold.
    used: Padded<AtomicUsize>,
    /// Bytes that lanes have filled since the worker last collected.
    filled: AtomicUsize,
    worker: OnceLock<Thread>,
    /// Whether the worker has been woken since it last collected.
    woken: AtomicBool,
    /// Whether the worker will come by soon anyway. Waking it costs a thread tens of microseconds.
    is_polled: AtomicBool,
    /// Whether the worker has ended, so that nobody must wait for it.
    closed: Mutex<bool>,
    room: Condvar,
}

impl Pool {
    pub(crate) fn new(budget: usize, lossless: bool) -> Pool {
        let chunk = (budget / 16).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        Pool {
            budget,
            chunk,
            lossless,
            spare: ArrayQueue::new((budget / chunk).clamp(1, MOST_SPARE)),
            used: Padded::default(),
            filled: AtomicUsize::new(0),
            worker: OnceLock::new(),
            woken: AtomicBool::new(false),
            is_polled: AtomicBool::new(false),
            closed: Mutex::new(false),
            room: Condvar::new(),
        }
    }

    /// Whether a record of `len` bytes may start a new chunk. A lossless pool always says yes, and holds the thread up
    /// before its next action, outside its lane.
    pub(super) fn admits(&self, len: usize) -> bool {
        let fits = self.used.0.load(Relaxed) + len.max(self.chunk) <= self.budget;
        if !fits {
            self.wake();
        }
        fits || self.lossless
    }

    /// A chunk with room for `len` bytes, whatever the budget says. `filled` is what the last one holds.
    pub(super) fn take(&self, len: usize, filled: usize) -> Box<[u8]> {
        let spare = if len <= self.chunk { self.spare.pop() } else { None };
        let chunk = spare.unwrap_or_else(|| vec![0; len.max(self.chunk)].into());
        let used = self.used.0.fetch_add(chunk.len(), Relaxed) + chunk.len();
        let is_due = self.filled.fetch_add(filled, Relaxed) + filled >= WAKE_AT && !self.is_polled.load(Relaxed);
        if is_due || used > self.budget / 4 {
            self.wake();
        }
        if self.must_wait() {
            // Looking for its lane, the thread will come by the place to wait.
            forget_lane();
        }
        chunk
    }

    pub(super) fn give_back(&self, chunk: Box<[u8]>) {
        let size = chunk.len();
        if size == self.chunk {
            drop(self.spare.push(chunk));
        }
        if self.used.0.fetch_sub(size, Relaxed) > self.budget && self.lossless {
            let _waiters_are_waiting = lock(&self.closed);
            self.room.notify_all();
        }
    }

    #[inline(always)]
    pub(super) fn must_wait(&self) -> bool {
        self.lossless && self.used.0.load(Relaxed) > self.budget
    }

    #[cold]
    pub(super) fn wait(&self) {
        self.unpark();
        let is_full = |closed: &mut bool| !*closed && self.used.0.load(Relaxed) > self.budget;
        drop(self.room.wait_while(lock(&self.closed), is_full).unwrap_or_else(PoisonError::into_inner));
    }

    fn wake(&self) {
        if !self.woken.load(Relaxed) && !self.woken.swap(true, Relaxed) {
            self.unpark();
        }
    }

    fn unpark(&self) {
        self.worker.get().inspect(|worker| worker.unpark());
    }

    pub(super) fn set_worker(&self, worker: Thread) {
        let _ = self.worker.set(worker);
    }

    pub(super) fn wants_collecting(&self) -> bool {
        self.woken.load(Relaxed) || self.used.0.load(Relaxed) > self.budget
    }

    /// The worker is about to collect. Says whether chunks fill so fast that it should come back soon, unasked.
    pub(super) fn collecting(&self) -> bool {
        let is_busy = self.filled.swap(0, Relaxed) >= WAKE_AT / 4;
        self.is_polled.store(is_busy, Relaxed);
        self.woken.store(false, Relaxed);
        is_busy
    }

    /// The worker has ended.
    pub(super) fn close(&self) {
        *lock(&self.closed) = true;
        self.room.notify_all();
        while self.spare.pop().is_some() {}
    }
}
