//! The primitives that the lanes and the count of handles are built from. `tests/loom` replaces them with loom's models.

use std::sync::atomic::{Ordering::SeqCst, compiler_fence, fence};
use std::time::Duration;

pub(super) use std::sync::Mutex;
pub(super) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

pub(super) use crate::os::lock;

/// A wait spins this many times, then yields until the second number, and then sleeps.
const SPINS: u32 = 100;
const SPINS_AND_YIELDS: u32 = 110;
const SLEEP: Duration = Duration::from_micros(50);

/// Waits for another thread's action, which takes nanoseconds unless that thread has lost its core.
pub(super) fn wait_until(mut is_done: impl FnMut() -> bool) {
    let mut attempt = 0u32;
    while !is_done() {
        match attempt {
            ..SPINS => std::hint::spin_loop(),
            SPINS..SPINS_AND_YIELDS => std::thread::yield_now(),
            _ => std::thread::sleep(SLEEP),
        }
        attempt = attempt.saturating_add(1);
    }
}

/// The guard of a lock that is taken with an atomic read-modify-write.
pub(super) trait AtomicGuard {}

/// Takes a lock with `try_lock`. If that succeeds, it also has the effect of a `SeqCst` fence.
///
/// On x86 every atomic read-modify-write is such a fence already, so only the compiler has to be told.
#[inline(always)]
pub(super) fn fence_by_locking<G: AtomicGuard>(try_lock: impl FnOnce() -> Option<G>) -> Option<G> {
    compiler_fence(SeqCst);
    let guard = try_lock()?;
    if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
        compiler_fence(SeqCst);
    } else {
        fence(SeqCst);
    }
    Some(guard)
}
