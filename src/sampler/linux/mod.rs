//! The sampler for Linux on x86-64 and aarch64.
//!
//! | File | Runs on | Job |
//! |---|---|---|
//! | [`thread`], [`timer`], [`own_stack`], [`signal_stack`] | a thread's first span, and its end | starts and stops its samples |
//! | [`signal`], [`unwind`], [`table`], [`processor`], [`ring`] | the signal handler | takes one sample |
//! | [`modules`], [`namer`], [`symbols`], [`demangle`] | the worker | follows `dlopen`, and names addresses |
//!
//! The handler never allocates and never waits. It reads only the thread's own stack and memory that we keep alive.

pub(super) mod demangle;
mod modules;
mod namer;
mod own_stack;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod processor;
mod ring;
mod signal;
mod signal_stack;
mod symbols;
mod table;
mod thread;
mod timer;
mod unwind;

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use modules::Modules;
use namer::Namer;
pub(crate) use thread::ThreadTimer;
use thread::{AttachError, MAX_THREADS, SampledThread};
use timer::CpuTimer;
use unwind::Unwinders;

use crate::host::Notifier;
use crate::os::{Clock, lock};
use crate::record::{StackSample, Timestamp};
use crate::sampler::Collected;

/// The kernel checks CPU timers only at its tick, and has no faster tick than this.
const MAX_HERTZ: u32 = 1000;

/// Samples threads for one recorder.
pub(crate) struct StackSampler {
    shared: Arc<Shared>,
    notifier: Notifier,
    threads: Mutex<Threads>,
    /// Only the worker uses it.
    namer: Mutex<Namer>,
}

/// The signal handler's state that all threads share.
struct Shared {
    clock: Clock,
    signal: c_int,
    /// The CPU time between two samples of a thread.
    period: Duration,
    /// A sample that races with a change may fall on either side, so all accesses are `Relaxed`.
    is_paused: AtomicBool,
    unwinders: Unwinders,
}

#[derive(Default)]
struct Threads {
    /// Each thread stays here until it has ended and its ring is empty.
    all: Vec<Arc<SampledThread>>,
    is_stopped: bool,
    /// Whether the timers exist but do not run.
    is_idle: bool,
    /// Why the first thread that is not sampled is not. The worker tells the user, since it holds no lock then.
    failure: Option<AttachError>,
    has_told_failure: bool,
}

impl StackSampler {
    /// Prepares to take `hertz` samples in each second of a thread's CPU time, or returns the reason why it cannot.
    pub(crate) fn start(hertz: u32, clock: &Clock, notifier: &Notifier) -> Result<StackSampler, String> {
        let signal = signal::claim().ok_or("the program handles or blocks every real-time signal")?;
        CpuTimer::new(signal, 0).map_err(|error| format!("the system gives no timer for CPU time: {error}"))?;

        // The unwinders are large while they are being made, and the caller's stack may be small.
        let (sender, receiver) = std::sync::mpsc::channel();
        let prepare = move || {
            let modules = Modules::load();
            // The receiver is waiting.
            let _ = sender.send((Unwinders::new(&modules), modules));
        };
        let helper =
            notifier.spawn("tracing-timeline", prepare).map_err(|error| format!("no thread starts: {error}"))?;
        // If the thread has panicked, it has sent nothing.
        let _ = helper.join();
        let (unwinders, modules) = receiver.recv().map_err(|_| "the program's unwind tables cannot be read")?;

        let period = Duration::from_secs(1) / hertz.clamp(1, MAX_HERTZ);
        let shared = Shared { clock: clock.clone(), signal, period, is_paused: AtomicBool::new(false), unwinders };
        Ok(StackSampler {
            shared: Arc::new(shared),
            notifier: notifier.clone(),
            threads: Mutex::default(),
            namer: Mutex::new(Namer::new(modules)),
        })
    }

    /// Samples the calling thread until the result is dropped, or until the sampler stops.
    pub(crate) fn attach_thread(&self) -> Option<ThreadTimer> {
        // The lock is held throughout, so that no timer starts after `stop`.
        let mut threads = lock(&self.threads);
        if threads.is_stopped {
            return None;
        }
        threads.all.retain(|thread| !thread.has_ended() || !thread.ring.is_empty());
        let has_room = threads.all.len() < MAX_THREADS;
        let started =
            if has_room { ThreadTimer::start(&self.shared, !threads.is_idle) } else { Err(AttachError::TooMany) };
        match started {
            Ok(timer) => {
                threads.all.push(timer.thread().clone());
                Some(timer)
            }
            Err(error) => {
                threads.failure.get_or_insert(error);
                None
            }
        }
    }

    /// Makes the handler take no samples, or take them again.
    pub(crate) fn set_paused(&self, is_paused: bool) {
        self.shared.is_paused.store(is_paused, Relaxed);
    }

    /// Starts or halts the timers of all threads. While they are halted, no thread is interrupted.
    ///
    /// Starting them may give notices, so the caller must hold no lock.
    pub(crate) fn set_timers_running(&self, are_running: bool) {
        if are_running {
            // The program may have taken the signal in the meantime.
            self.check_health();
        }
        let mut threads = lock(&self.threads);
        threads.is_idle = !are_running;
        let Threads { all, failure, .. } = &mut *threads;
        for thread in all {
            if let Err(error) = thread.set_running(are_running) {
                failure.get_or_insert(AttachError::Timer(error));
            }
        }
    }

    /// Takes the samples out of all rings, and names their frames. It may give notices, so the caller must hold no lock.
    pub(crate) fn collect(&self) -> Collected {
        self.check_health();

        let mut collected = Collected::default();
        let mut unnamed = Vec::new();
        let mut threads = lock(&self.threads);
        threads.all.retain(|thread| {
            // This is asked first. A thread that has ended by now adds nothing after the ring has been emptied.
            let has_ended = thread.has_ended();
            while let Some(sample) = thread.ring.pop() {
                unnamed.push((thread.id, sample));
            }
            collected.lost += thread.ring.take_lost();
            !has_ended
        });
        drop(threads);
        if unnamed.is_empty() {
            return collected;
        }

        let mut namer = lock(&self.namer);
        if let Some(modules) = namer.update() {
            self.shared.unwinders.set_modules(modules);
        }
        for (thread, sample) in unnamed {
            let weight = self.shared.period.saturating_mul(sample.periods);
            let frames = namer.frames(&sample.addresses, sample.end);
            collected.samples.push(StackSample::new(thread, None, Timestamp(sample.time), weight, frames));
        }
        let notice = namer.take_notice();
        drop(namer);
        if let Some(notice) = notice {
            self.notifier.tell(notice);
        }
        collected
    }

    /// Deletes every timer, for good. The handler stays installed, because a signal may still be on its way.
    pub(crate) fn stop(&self) {
        let mut threads = lock(&self.threads);
        threads.is_stopped = true;
        for thread in &threads.all {
            thread.delete_timer();
        }
    }

    /// Tells the user, once each, of a thread that is not sampled and of a signal that the program has taken.
    fn check_health(&self) {
        let mut threads = lock(&self.threads);
        let is_stopped = threads.is_stopped;
        let failure = if threads.has_told_failure { None } else { threads.failure.take() };
        threads.has_told_failure |= failure.is_some();
        drop(threads);

        if !is_stopped && !signal::is_ours(self.shared.signal) {
            self.stop();
            let signal = self.shared.signal;
            self.notifier.tell(format_args!("stack samples have ended, because the program has taken signal {signal}"));
        }
        if let Some(failure) = failure {
            self.notifier.tell(format_args!("some threads get no stack samples, because {failure}"));
        }
    }
}
