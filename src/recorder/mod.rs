//! The hot path: what application threads do for each span, and the worker that takes their records away.
//!
//! Each thread works in a *lane* of its own ([`lanes`]), which holds its stack, its statistics and its buffered
//! records. What threads share of a call is in that call's *slot* ([`slots`]). An action takes its lane, then the
//! slot's lock, and runs no user code until it has left both.

mod actions;
mod batch;
mod collector;
mod count;
mod declarations;
mod handles;
mod lane;
mod lanes;
mod merge;
mod outputs;
mod pool;
mod slots;
mod sync;
mod threads;
mod usual;
mod worker;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crossbeam_queue::SegQueue;

pub(crate) use actions::NewCall;
pub(crate) use declarations::Declarations;
pub(crate) use lane::Within;
pub(crate) use outputs::{Failure, Output};
pub(crate) use pool::Pool;
pub(crate) use slots::Slot;
pub(crate) use threads::{is_muted, muted};
pub(crate) use worker::{Delivery, Worker};

use crate::os::Clock;
use crate::record::Timestamp;
use crate::stats::{Shared, Sheet};

pub(crate) struct Recorder {
    this: Weak<Recorder>,
    clock: Clock,
    start: Timestamp,
    gamma: f64,
    lanes: lanes::Lanes<lane::State, Sheet, batch::Batch>,
    idle_lanes: Mutex<threads::IdleLanes>,
    slots: slots::Slots,
    pub(crate) declarations: Declarations,
    /// `None` when there is no output, so that only statistics are kept.
    pool: Option<Pool>,
    collector: Mutex<collector::Collector>,
    /// The latest time that the worker was given, and whether it is the end of the run.
    horizon: Mutex<(u64, bool)>,
    /// For each of a lane's two sheets.
    shared: [Arc<Shared>; 2],
    spare_keys: SegQueue<Vec<u64>>,
    next_call: AtomicU64,
    next_rank: AtomicU64,
}

impl Recorder {
    pub(crate) fn new(clock: Clock, gamma: f64, statistics_budget: usize, pool: Option<Pool>) -> Arc<Recorder> {
        let start = Timestamp(clock.now());
        Arc::new_cyclic(|this| Recorder {
            this: this.clone(),
            clock,
            start,
            gamma,
            lanes: lanes::Lanes::new(),
            idle_lanes: Mutex::default(),
            slots: slots::Slots::new(),
            declarations: Declarations::default(),
            pool,
            collector: Mutex::new(collector::Collector::new(start)),
            horizon: Mutex::new((start.0, false)),
            shared: Shared::pair(statistics_budget),
            spare_keys: SegQueue::new(),
            next_call: AtomicU64::new(1),
            next_rank: AtomicU64::new(1),
        })
    }

    #[inline]
    pub(crate) fn has_timeline(&self) -> bool {
        self.pool.is_some()
    }
}

/// No user code runs under our locks, so poison would be our own fault, and is no reason to panic in the user's thread.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
