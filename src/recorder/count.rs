//! The count of a span's handles.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::sync::AtomicU32;

#[derive(Default)]
pub(super) struct Handles(AtomicU32);

impl Handles {
    /// For a new span, which no other thread has yet.
    #[inline(always)]
    pub(super) fn start(&self) {
        self.0.store(1, Relaxed);
    }

    #[inline(always)]
    pub(super) fn add(&self) {
        // Relaxed, as in `Arc`: the caller has a handle already.
        self.0.fetch_add(1, Relaxed);
    }

    /// For an explicit call, which has one, under its slot's lock. Says whether it was still there.
    pub(super) fn take(&self) -> bool {
        (self.0.load(Relaxed) == 1, self.0.store(0, Relaxed)).0
    }

    /// Says whether it was the last.
    #[inline(always)]
    pub(super) fn remove(&self) -> bool {
        // Nobody can copy the only handle while it is being dropped. Acquire: the close follows all uses of the others.
        self.0.load(Acquire) == 1 || self.0.fetch_sub(1, AcqRel) == 1
    }
}
