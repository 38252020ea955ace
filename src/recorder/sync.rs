//! What the lock-free files are built from. `tests/loom` puts loom's models in its place.

pub(super) use std::sync::Mutex;
pub(super) use std::sync::atomic::{AtomicU32, AtomicU64};

pub(super) use crate::os::lock;

/// One turn of waiting for another thread's action, which takes nanoseconds unless that thread has lost its core.
pub(super) fn pause(turn: u32) {
    match turn {
        ..100 => std::hint::spin_loop(),
        100..110 => std::thread::yield_now(),
        _ => std::thread::sleep(std::time::Duration::from_micros(50)),
    }
}
