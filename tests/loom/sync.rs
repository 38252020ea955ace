//! Loom's models, in place of `src/recorder/sync.rs`.

use std::sync::atomic::Ordering::{self, SeqCst};

pub use loom::sync::Mutex;
use loom::sync::atomic::fence;

pub fn lock<T>(mutex: &Mutex<T>) -> loom::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        loom::thread::yield_now();
    }
}

pub trait AtomicGuard {}

/// The fence follows the lock, as it does on every processor but x86, where the lock is the fence.
pub fn fence_by_locking<G: AtomicGuard>(try_lock: impl FnOnce() -> Option<G>) -> Option<G> {
    try_lock().inspect(|_| fence(SeqCst))
}

/// Loom takes a `SeqCst` access for `AcqRel`, but models `SeqCst` fences. So a `SeqCst` write leaves a fence owing, and
/// the thread's next `SeqCst` load pays it. With a weaker ordering on either, there is no fence, and the tests fail.
fn owes_fence(owes: bool) -> bool {
    loom::thread_local!(static OWES: std::cell::Cell<bool> = std::cell::Cell::new(false));
    OWES.with(|cell| cell.replace(owes))
}

macro_rules! atomic {
    ($name:ident, $number:ty) => {
        #[derive(Default)]
        pub struct $name(loom::sync::atomic::$name);

        impl $name {
            pub fn new(value: $number) -> Self {
                Self(loom::sync::atomic::$name::new(value))
            }

            pub fn load(&self, order: Ordering) -> $number {
                if order == SeqCst && owes_fence(false) {
                    fence(SeqCst);
                }
                self.0.load(order)
            }

            pub fn swap(&self, new: $number, order: Ordering) -> $number {
                let old = self.0.swap(new, order);
                owes_fence(order == SeqCst);
                old
            }

            pub fn compare_exchange(
                &self,
                old: $number,
                new: $number,
                order: Ordering,
                failure: Ordering,
            ) -> Result<$number, $number> {
                self.0.compare_exchange(old, new, order, failure).inspect(|_| _ = owes_fence(order == SeqCst))
            }

            pub fn fetch_update(
                &self,
                order: Ordering,
                load: Ordering,
                update: impl FnMut($number) -> Option<$number>,
            ) -> Result<$number, $number> {
                self.0.fetch_update(order, load, update).inspect(|_| _ = owes_fence(order == SeqCst))
            }
        }

        impl std::ops::Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    };
}

atomic!(AtomicBool, bool);
atomic!(AtomicU32, u32);
atomic!(AtomicU64, u64);
