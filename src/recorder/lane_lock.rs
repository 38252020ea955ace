//! The lock of a lane, which costs its owner next to nothing.
//!
//! A lane has one *owner*, the thread that records in it. Any other thread can be its *visitor*. Each of the two sets a
//! flag of its own and then reads the other's, with a fence between. So at least one of them sees the other, and gives way.
//!
//! Only the owner writes its flag, so a plain store is enough. And most actions lock a slot anyway, which can serve as the
//! fence. Such an action then has one atomic operation, and not two.
//!
//! This file uses only [`sync`](super::sync), so that `tests/loom` can check it.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;

use super::sync::{AtomicBool, AtomicGuard, fence_by_locking, wait_until};

#[derive(Default)]
pub(super) struct LaneLock {
    has_owner: AtomicBool,
    has_visitor: AtomicBool,
}

/// Clears the flag of the owner or of the visitor when it is dropped.
pub(super) struct LaneGuard<'a>(&'a AtomicBool);

impl Drop for LaneGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        // Publishes the action's writes to the next holder, and to a collector that sees the lane free.
        self.0.store(false, Release);
    }
}

/// The owner has set its flag, but has not passed a fence yet. So it does not have the lock.
pub(super) struct Announcement<'a> {
    lock: &'a LaneLock,
    guard: LaneGuard<'a>,
}

impl<'a> Announcement<'a> {
    /// Takes another lock with `try_lock`, and with it the lane's. Returns `None` unless both are free.
    #[inline(always)]
    pub(super) fn try_lock_with<G: AtomicGuard>(
        self,
        try_lock: impl FnOnce() -> Option<G>,
    ) -> Option<(LaneGuard<'a>, G)> {
        let other_guard = fence_by_locking(try_lock)?;
        if self.lock.has_visitor.load(SeqCst) {
            return None;
        }
        Some((self.guard, other_guard))
    }
}

impl LaneLock {
    /// Begins to lock for the owner. Returns `None` if the lock is seen to be held.
    #[inline(always)]
    pub(super) fn announce(&self) -> Option<Announcement<'_>> {
        if self.has_owner.load(Relaxed) || self.has_visitor.load(Relaxed) {
            return None;
        }
        // A signal handler that comes just before this store has finished its action before this one goes on.
        self.has_owner.store(true, Relaxed);
        compiler_fence(SeqCst);
        Some(Announcement { lock: self, guard: LaneGuard(&self.has_owner) })
    }

    /// Locks for the owner, if the lock is free.
    #[inline]
    pub(super) fn try_lock(&self) -> Option<LaneGuard<'_>> {
        if self.has_owner.swap(true, SeqCst) {
            return None;
        }
        let guard = LaneGuard(&self.has_owner);
        if self.has_visitor.load(SeqCst) { None } else { Some(guard) }
    }

    /// Locks for the owner, and waits if there is a visitor. Returns `None` if the owner has the lock already.
    #[inline]
    pub(super) fn lock(&self) -> Option<LaneGuard<'_>> {
        self.try_lock().or_else(|| self.lock_after_visitor())
    }

    #[cold]
    fn lock_after_visitor(&self) -> Option<LaneGuard<'_>> {
        if self.has_owner.load(Relaxed) {
            return None;
        }
        let mut guard = None;
        wait_until(|| {
            if !self.has_visitor.load(Relaxed) {
                guard = self.try_lock();
            }
            guard.is_some()
        });
        guard
    }

    /// Locks for a visitor, and waits until the lock is free.
    pub(super) fn visit(&self) -> LaneGuard<'_> {
        wait_until(|| self.try_become_visitor());
        wait_until(|| !self.has_owner.load(SeqCst));
        LaneGuard(&self.has_visitor)
    }

    /// Locks for a visitor, if the lock is free.
    pub(super) fn try_visit(&self) -> Option<LaneGuard<'_>> {
        if !self.try_become_visitor() {
            return None;
        }
        let guard = LaneGuard(&self.has_visitor);
        if self.has_owner.load(SeqCst) { None } else { Some(guard) }
    }

    fn try_become_visitor(&self) -> bool {
        self.has_visitor.compare_exchange(false, true, SeqCst, Relaxed).is_ok()
    }

    /// Returns `true` if nobody has the lock. Whoever takes it next then sees the caller's earlier `SeqCst` writes.
    pub(super) fn is_free(&self) -> bool {
        !self.has_owner.load(SeqCst) && !self.has_visitor.load(SeqCst)
    }
}
