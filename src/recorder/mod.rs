//! The recorder: what application threads do for each span, and the worker thread that takes their records away.
//!
//! # Terms
//!
//! - An **action** is one step of the program that we record: creating, entering, exiting or closing a span, or an
//!   event. It updates the statistics and writes at most one record ([`action`], [`spans`], [`events`]).
//! - A **lane** belongs to one thread. It holds that thread's stack of entered calls, its statistics and its buffered
//!   records ([`lanes`], [`thread_state`]).
//! - A **slot** holds the state of one open call, which all threads share ([`slot`]). It is found by the span's
//!   **key**, which is its `tracing` id ([`key`], [`slots`]).
//! - A **collection** takes the statistics or the records out of all lanes. It first changes the **phase**, so that
//!   threads go on writing to a second buffer and never wait for it.
//!
//! An action also gives the thread's time off the CPU and its allocations to a call ([`usage`]).
//!
//! The common case of each action has a [`fast_path`], which must give the same result as the general one.
//!
//! # Invariants
//!
//! 1. No user code runs during an action. Fields are formatted before it starts, and sinks run on other threads.
//! 2. A thread is in at most one action. A span that interrupts one, from a signal handler or an allocator, finds the
//!    lane taken. It is counted as unrecorded and otherwise ignored.
//! 3. The times of one lane never decrease, and neither do the times of one call.
//! 4. Every record that refers to a call is ordered after its Begin and before its End, whichever threads make them.
//! 5. Statistics are updated whether or not the record fits into the buffer. A record that does not fit is counted.
//! 6. If a Begin or an entry is written, so is its End or exit, even beyond the budget.
//!
//! # Lock order
//!
//! 1. The lane. A thread takes its own, or while muted another's, and never two.
//! 2. One slot. An action that enters, exits or closes a call locks the slot before it reads the phase. So if two
//!    threads race for one call, a collection never contains the second action without the first. A fast path tries
//!    the lock while the lane may still have a visitor, and so must not wait for it. The slot is released before the
//!    lane, or else a signal handler could take the lane and wait for the slot for ever.
//! 3. One of these, which are held only briefly and take no other lock: a shard of the slot table, the shadowed calls,
//!    the trace anchors, a shard of the calls' usage.
//!
//! Collections have an order of their own: the collector, then the lanes' collection lock. They wait for lanes that
//! are taken, so a thread that holds its lane must never wait for a collection or for the worker.

mod action;
mod batch;
mod cancellation;
mod collector;
mod count;
mod declarations;
mod events;
mod explicit;
#[cfg(feature = "tokio")]
mod extensions;
mod fast_path;
mod handles;
mod key;
mod lane_lock;
mod lanes;
mod merge;
mod on_demand;
mod outcome;
mod pool;
mod sampling;
mod slot;
mod slots;
mod spans;
mod sync;
mod thread_state;
mod threads;
mod traces;
mod usage;
mod watch;
mod worker;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::SystemTime;

use crossbeam_queue::SegQueue;

pub(crate) use action::ParentRef;
#[cfg(feature = "tower")]
pub(crate) use cancellation::Completion;
pub(crate) use declarations::Declarations;
pub(crate) use events::Severity;
pub use fast_path::disable_fast_paths;
pub(crate) use key::SpanKey;
pub(crate) use outcome::CallStatus;
pub(crate) use pool::Pool;
pub(crate) use slot::Slot;
pub(crate) use spans::{KeySource, NewCall};
pub(crate) use traces::Purpose;
pub(crate) use usage::CpuTime;
pub(crate) use worker::{Pace, Progress, Worker};

use crate::counters::Counters;
use crate::os::{self, Clock};
use crate::record::{Process, RunId, RuntimeWatched, Timestamp};
use crate::stats::{SharedHistograms, StatsDelta};
use crate::stream::Catalog;

/// The state of one run, shared by the application's threads, the worker and every handle.
pub(crate) struct Recorder {
    this: Weak<Recorder>,
    clock: Clock,
    run: RunId,
    start: Timestamp,
    start_time: SystemTime,
    /// The γ of the exponential averages.
    gamma: f64,
    lanes: lanes::Lanes<thread_state::ThreadState, StatsDelta, batch::Batch>,
    idle_lanes: Mutex<threads::IdleLanes>,
    slots: slots::Slots,
    pub(crate) declarations: Declarations,
    pub(crate) counters: Counters,
    anchors: traces::Anchors,
    usage: usage::RunUsage,
    /// Set before the worker starts, if stacks are sampled.
    stack_sampler: OnceLock<crate::sampler::StackSampler>,
    watch: OnceLock<watch::Watch>,
    /// Whether any thread has begun an explicit call.
    has_explicit: AtomicBool,
    /// Whether this is the copy in a forked child. It is set while the child has one thread, so `Relaxed` is enough.
    is_forked: AtomicBool,
    /// The buffers for records. `None` if only statistics are ever kept.
    pool: Option<Pool>,
    /// Whether records are kept now. It changes only for a timeline [on demand](on_demand), and guards no data.
    has_timeline: AtomicBool,
    /// Set once a runtime is watched, for a timeline that starts later.
    runtime_watched: OnceLock<RuntimeWatched>,
    collector: Mutex<collector::Collector>,
    horizon: Mutex<collector::Horizon>,
    /// The histograms that threads share beyond the statistics budget, for each side of the lanes.
    shared: [Arc<SharedHistograms>; 2],
    /// Bundles of free span keys, for lanes that have run out.
    spare_keys: SegQueue<Vec<SpanKey>>,
    /// The first call id that no lane has reserved.
    next_call: AtomicU64,
    /// The next rank, which orders the records of two threads that have the same time.
    next_rank: AtomicU64,
}

impl Recorder {
    pub(crate) fn new(
        clock: Clock,
        gamma: f64,
        statistics_budget: usize,
        pool: Option<Pool>,
        counters: Counters,
        cpu_time: CpuTime,
    ) -> Arc<Recorder> {
        let usage = usage::RunUsage::new(&clock, cpu_time);
        let measured = usage.measured;
        let start = Timestamp(clock.now());
        let start_time = SystemTime::now();
        Arc::new_cyclic(|this| Recorder {
            this: this.clone(),
            clock,
            run: random_run_id(start_time),
            start,
            start_time,
            gamma,
            lanes: lanes::Lanes::new(),
            idle_lanes: Mutex::default(),
            slots: slots::Slots::new(),
            declarations: Declarations::default(),
            counters,
            anchors: traces::Anchors::default(),
            usage,
            stack_sampler: OnceLock::new(),
            watch: OnceLock::new(),
            has_explicit: AtomicBool::new(false),
            is_forked: AtomicBool::new(false),
            has_timeline: AtomicBool::new(pool.as_ref().is_some_and(|pool| !pool.is_on_demand())),
            runtime_watched: OnceLock::new(),
            pool,
            collector: Mutex::new(collector::Collector::new(start, measured, gamma)),
            horizon: Mutex::new(collector::Horizon::new(start)),
            shared: SharedHistograms::pair(statistics_budget),
            spare_keys: SegQueue::new(),
            next_call: AtomicU64::new(1),
            next_rank: AtomicU64::new(1),
        })
    }

    /// Returns the description of the run, which is the first record of every output.
    pub(crate) fn process(&self) -> Process {
        Process {
            run: self.run,
            pid: std::process::id(),
            name: os::process_name(),
            build: os::build_id(),
            start: self.start,
            start_time: self.start_time,
            gamma: self.gamma,
            part: None,
            has_outcomes: true,
            has_cpu_time: self.usage.cpu_time != CpuTime::Never,
            has_allocations: self.usage.measured.allocations,
            has_stack_samples: self.stack_sampler.get().is_some(),
        }
    }

    /// Brings a copy of the declarations up to date. The caller must be muted.
    pub(crate) fn update_catalog(&self, catalog: &mut Catalog, keys: Option<&mut Vec<Arc<str>>>) {
        self.declarations.update(catalog, keys);
        self.counters.update(&mut catalog.counters);
    }

    /// Stops recording in a forked child. No thread gets a lane afterwards, so none waits for a lock that a thread of
    /// the parent held at the fork.
    pub(crate) fn disable_after_fork(&self) {
        self.is_forked.store(true, Relaxed);
        lanes::forget_lane();
    }

    pub(crate) fn is_forked(&self) -> bool {
        self.is_forked.load(Relaxed)
    }

    /// Returns `true` if records are kept at present, and not only statistics.
    #[inline]
    pub(crate) fn has_timeline(&self) -> bool {
        self.has_timeline.load(Relaxed)
    }

    /// Returns `true` if records are kept, either always or on demand.
    pub(crate) fn can_have_timeline(&self) -> bool {
        self.pool.is_some()
    }
}

/// Returns an id from the standard library's random hash keys. The process id and the time are mixed in, because a
/// forked child starts with its parent's keys.
fn random_run_id(start_time: SystemTime) -> RunId {
    let random_half = || u128::from(RandomState::new().hash_one((std::process::id(), start_time)));
    RunId(random_half() << 64 | random_half())
}
