//! The chunks of memory in which threads buffer their records, under one budget.
//!
//! A thread takes a chunk when its last one is full, and the worker gives chunks back once it has written their
//! records. The pool also wakes the worker when enough records are waiting.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::Thread;

use crossbeam_queue::ArrayQueue;

use super::lanes::{Padded, forget_lane};
use crate::os::lock;

/// About 500 spans, so that a thread rarely comes to the pool, and a thousand threads still fit the default budget.
const LARGEST_CHUNK: usize = 32 << 10;
const SMALLEST_CHUNK: usize = 256;
/// A small budget gets smaller chunks, so that it holds this many.
const FEWEST_CHUNKS: usize = 16;
/// The worker is woken when this many bytes are waiting, while they are still in the processor's cache.
const WAKE_BYTES: usize = 512 << 10;
/// If a round collects this many bytes, the worker polls for the next ones and is not woken.
const BUSY_BYTES: usize = WAKE_BYTES / 4;
/// Spare chunks beyond this number are freed.
const MOST_SPARE_CHUNKS: usize = 2048;

/// The atomics only steer decisions and hand over no data, so they are all relaxed.
pub(crate) struct Pool {
    budget: usize,
    chunk_size: usize,
    /// Whether threads wait at the budget. Otherwise they drop records.
    is_lossless: bool,
    /// Whether threads keep records only while a worker runs. Otherwise they do for the whole run.
    is_on_demand: bool,
    spare: ArrayQueue<Box<[u8]>>,
    /// The bytes of the chunks that threads or the worker hold.
    used: Padded<AtomicUsize>,
    /// The bytes that threads have filled since the last collection.
    filled: AtomicUsize,
    worker: Mutex<Option<Thread>>,
    /// Whether the worker has been woken since the last collection.
    is_worker_woken: AtomicBool,
    /// Whether the worker will come soon anyway. Waking it costs a thread tens of microseconds.
    is_worker_polling: AtomicBool,
    /// Whether the worker has ended, after which no thread may wait for it.
    is_closed: Mutex<bool>,
    has_room: Condvar,
}

impl Pool {
    pub(crate) fn new(budget: usize, is_lossless: bool) -> Pool {
        let chunk_size = (budget / FEWEST_CHUNKS).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        Pool {
            budget,
            chunk_size,
            is_lossless,
            is_on_demand: false,
            spare: ArrayQueue::new((budget / chunk_size).clamp(1, MOST_SPARE_CHUNKS)),
            used: Padded::default(),
            filled: AtomicUsize::new(0),
            worker: Mutex::new(None),
            is_worker_woken: AtomicBool::new(false),
            is_worker_polling: AtomicBool::new(false),
            is_closed: Mutex::new(false),
            has_room: Condvar::new(),
        }
    }

    /// Creates the pool for a timeline [on demand](super::on_demand). It never makes a thread wait.
    pub(crate) fn on_demand(budget: usize) -> Pool {
        Pool { is_on_demand: true, ..Pool::new(budget, false) }
    }

    pub(super) fn is_on_demand(&self) -> bool {
        self.is_on_demand
    }

    /// Returns `true` if a record of `len` bytes may start a new chunk.
    ///
    /// A lossless pool admits every record. It makes the thread wait before its next action, outside its lane.
    pub(super) fn admits(&self, len: usize) -> bool {
        let fits = self.used.0.load(Relaxed) + len.max(self.chunk_size) <= self.budget;
        if !fits {
            self.wake_worker_once();
        }
        fits || self.is_lossless
    }

    /// Returns a chunk with room for `len` bytes, even beyond the budget. The caller's last chunk holds `filled` bytes.
    pub(super) fn take(&self, len: usize, filled: usize) -> Box<[u8]> {
        let spare = if len <= self.chunk_size { self.spare.pop() } else { None };
        let chunk = spare.unwrap_or_else(|| vec![0; len.max(self.chunk_size)].into());
        self.used.0.fetch_add(chunk.len(), Relaxed);
        let waiting = self.filled.fetch_add(filled, Relaxed) + filled;

        let is_due = waiting >= WAKE_BYTES && !self.is_worker_polling.load(Relaxed);
        if is_due || self.is_filling_up() {
            self.wake_worker_once();
        }
        if self.must_wait() {
            // The thread's next action then takes the slow path to its lane, which is where it waits.
            forget_lane();
        }
        chunk
    }

    pub(super) fn give_back(&self, chunk: Box<[u8]>) {
        let size = chunk.len();
        if size == self.chunk_size {
            // If there are enough spare chunks, this frees it.
            let _ = self.spare.push(chunk);
        }
        let was_over_budget = self.used.0.fetch_sub(size, Relaxed) > self.budget;
        if was_over_budget && self.is_lossless {
            // With the lock held, no thread is between its check of the budget and its wait.
            let _guard = lock(&self.is_closed);
            self.has_room.notify_all();
        }
    }

    /// Returns `true` if a thread has to call [`wait`](Pool::wait) before it records more.
    #[inline]
    pub(super) fn must_wait(&self) -> bool {
        self.is_lossless && self.is_over_budget()
    }

    /// Blocks until the pool is within its budget, or the worker has ended.
    #[cold]
    pub(super) fn wait(&self) {
        self.wake_worker();
        let is_full = |is_closed: &mut bool| !*is_closed && self.is_over_budget();
        let _guard = self.has_room.wait_while(lock(&self.is_closed), is_full).unwrap_or_else(PoisonError::into_inner);
    }

    /// Returns `true` if so much of the budget is in use that the worker should lose no time.
    pub(super) fn is_filling_up(&self) -> bool {
        self.used.0.load(Relaxed) > self.budget / 4
    }

    #[inline]
    fn is_over_budget(&self) -> bool {
        self.used.0.load(Relaxed) > self.budget
    }

    /// Wakes the worker, unless another thread has done so since the last collection.
    fn wake_worker_once(&self) {
        // Reading first keeps the cache line shared while the flag is set.
        if !self.is_worker_woken.load(Relaxed) && !self.is_worker_woken.swap(true, Relaxed) {
            self.wake_worker();
        }
    }

    fn wake_worker(&self) {
        if let Some(worker) = &*lock(&self.worker) {
            worker.unpark();
        }
    }

    pub(super) fn set_worker(&self, worker: Thread) {
        *lock(&self.worker) = Some(worker);
    }

    /// Returns `true` if the worker should collect now, without waiting for the flush interval.
    pub(super) fn needs_collection(&self) -> bool {
        self.is_worker_woken.load(Relaxed) || self.is_over_budget()
    }

    /// Notes that the worker is about to collect.
    ///
    /// Returns `true` if chunks fill so fast that it should come back soon, without being woken.
    pub(super) fn start_collection(&self) -> bool {
        let is_busy = self.filled.swap(0, Relaxed) >= BUSY_BYTES;
        self.is_worker_polling.store(is_busy, Relaxed);
        self.is_worker_woken.store(false, Relaxed);
        is_busy
    }

    /// Releases the waiting threads and frees the spare chunks, once the worker has ended.
    pub(super) fn close(&self) {
        *lock(&self.is_closed) = true;
        self.has_room.notify_all();
        while self.spare.pop().is_some() {}
    }
}
