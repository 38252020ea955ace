//! The state of one sampled thread, and the table through which the signal handler finds it.
//!
//! The handler cannot use a thread-local, because in a shared library the access may allocate. Nor can the signal carry
//! a pointer, because it may arrive after its timer has been deleted. So it carries an index into [`TABLE`], and the
//! handler uses the entry only if that belongs to its own thread. Only that thread changes such an entry, and it does
//! nothing else while it is in the handler.
#![allow(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, ptr};

use super::own_stack::own_stack;
use super::ring::Ring;
use super::timer::CpuTimer;
use super::unwind::{MAX_FRAMES, StackEnd};
use super::{Shared, processor, signal, signal_stack};
use crate::os::{self, lock};
use crate::record::ThreadId;

/// The most threads that are sampled at one time. It bounds the memory of the rings.
pub(super) const MAX_THREADS: usize = 1024;
/// The kernel gives no thread this id.
const NO_THREAD: u32 = 0;

static TABLE: [Entry; MAX_THREADS] =
    [const { Entry { owner: AtomicU32::new(NO_THREAD), thread: AtomicPtr::new(ptr::null_mut()) } }; MAX_THREADS];

struct Entry {
    owner: AtomicU32,
    /// Null, or kept alive by the owner's [`ThreadTimer`].
    thread: AtomicPtr<SampledThread>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum AttachError {
    #[error("they block signal {0}")]
    Blocked(i32),
    #[error("at most {MAX_THREADS} threads are sampled at a time")]
    TooMany,
    #[error("they could not get a stack for signals: {0}")]
    SignalStack(io::Error),
    #[error("they could not get a timer: {0}")]
    Timer(io::Error),
}

/// The state that a thread, its signal handler and the worker share.
pub(super) struct SampledThread {
    pub(super) id: ThreadId,
    pub(super) ring: Ring,
    shared: Arc<Shared>,
    /// The addresses of the thread's own stack.
    stack: Range<u64>,
    /// `None` once the thread has ended or the sampler has stopped.
    timer: Mutex<Option<CpuTimer>>,
    has_ended: AtomicBool,
}

impl SampledThread {
    /// Returns `true` if no sample will be added to the ring any more.
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }

    /// Starts or halts the timer, unless it has been deleted.
    pub(super) fn set_running(&self, is_running: bool) -> io::Result<()> {
        let period = self.shared.period;
        match &*lock(&self.timer) {
            Some(timer) if is_running => timer.start(random_part_of(period), period),
            Some(timer) => timer.halt(),
            None => Ok(()),
        }
    }

    pub(super) fn delete_timer(&self) {
        lock(&self.timer).take();
    }

    /// This is apart from [`take_sample`] so that its array takes no room on a stack that is too small for it.
    #[inline(never)]
    fn push_whole_stack(&self, time: u64, periods: u32, context: &libc::ucontext_t) {
        let mut addresses = [0; MAX_FRAMES];
        let (len, end) = self.shared.unwinders.unwind(context, &self.stack, &mut addresses);
        self.ring.push(time, periods, &addresses[..len], end);
    }
}

/// Samples the thread that made it, until it is dropped.
pub(crate) struct ThreadTimer {
    thread: Arc<SampledThread>,
    entry: &'static Entry,
    process: u32,
    /// It must be dropped on its own thread.
    _not_send: PhantomData<*const ()>,
}

impl ThreadTimer {
    pub(super) fn start(shared: &Arc<Shared>, is_running: bool) -> Result<ThreadTimer, AttachError> {
        // A thread that blocks the signal may be reading its signals with `sigwait`, and must not be given ours.
        if signal::is_blocked(shared.signal) {
            return Err(AttachError::Blocked(shared.signal));
        }
        let id = os::thread_id();
        let is_claimed = |entry: &Entry| {
            entry.owner.load(Relaxed) == NO_THREAD
                && entry.owner.compare_exchange(NO_THREAD, id, SeqCst, SeqCst).is_ok()
        };
        let index = TABLE.iter().position(is_claimed).ok_or(AttachError::TooMany)?;
        let thread = Arc::new(SampledThread {
            id: ThreadId(id),
            ring: Ring::new(),
            shared: shared.clone(),
            stack: own_stack().unwrap_or_default(),
            timer: Mutex::new(None),
            has_ended: AtomicBool::new(false),
        });
        // From here on, an early return frees the entry.
        let this = ThreadTimer { thread, entry: &TABLE[index], process: std::process::id(), _not_send: PhantomData };
        this.entry.thread.store(Arc::as_ptr(&this.thread).cast_mut(), SeqCst);

        signal_stack::ensure().map_err(AttachError::SignalStack)?;
        let timer = CpuTimer::new(shared.signal, index).map_err(AttachError::Timer)?;
        *lock(&this.thread.timer) = Some(timer);
        this.thread.set_running(is_running).map_err(AttachError::Timer)?;
        Ok(this)
    }

    pub(super) fn thread(&self) -> &Arc<SampledThread> {
        &self.thread
    }
}

impl Drop for ThreadTimer {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.thread.delete_timer();
        } else {
            // A forked child has none of its parent's timers, and any lock may be held for ever.
            std::mem::forget(self.thread.clone());
        }
        self.entry.thread.store(ptr::null_mut(), SeqCst);
        self.entry.owner.store(NO_THREAD, SeqCst);
        self.thread.has_ended.store(true, SeqCst);
    }
}

/// Returns a time above zero and up to `period`. With it as the first delay, short-lived threads get their fair share.
fn random_part_of(period: Duration) -> Duration {
    let random = RandomState::new().hash_one(());
    Duration::from_nanos(1 + random % period.as_nanos() as u64)
}

/// Samples the calling thread, which a signal has interrupted at `context`. The signal has carried `index`.
pub(super) fn take_sample(index: usize, periods: u32, context: &libc::ucontext_t) {
    let Some(entry) = TABLE.get(index).filter(|entry| entry.owner.load(SeqCst) == os::thread_id()) else { return };
    // SAFETY: the entry is this thread's, so its `ThreadTimer` cannot be dropped before the handler returns.
    let Some(thread) = (unsafe { entry.thread.load(SeqCst).as_ref() }) else { return };
    if thread.shared.is_paused.load(Relaxed) {
        return;
    }
    let time = thread.shared.clock.now();
    if signal_stack::has_room(&context.uc_stack) {
        thread.push_whole_stack(time, periods, context);
    } else {
        thread.ring.push(time, periods, &[processor::instruction_at(context)], StackEnd::Unknown);
    }
}
