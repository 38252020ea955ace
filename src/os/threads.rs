//! Starts and schedules the recorder's threads, and takes their locks.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

/// Rust's default stack size. A program can lower that default to suit its own threads, but ours need this much.
const MIN_STACK_BYTES: usize = 2 << 20;
/// Long enough for the work of one flush interval with every output on, and for the requests that come between.
const YIELD_FOR: Duration = Duration::from_millis(10);

/// Starts a thread that has a stack large enough for our work, and blocks all signals but those of its own faults.
///
/// So the thread never takes a signal that the program waits for elsewhere, and a closed pipe or a limit on file sizes
/// only makes its write fail.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    spawn_boxed(name, Box::new(work))
}

/// It is not generic, so that the code which starts a thread is compiled only once.
fn spawn_boxed(name: &str, work: Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle<()>> {
    let builder = std::thread::Builder::new().name(name.into()).stack_size(stack_bytes());
    // A new thread inherits this mask, so there is no moment at which it could take a signal.
    #[cfg(unix)]
    let _blocked = super::signal_mask::SignalsBlocked::all();
    builder.spawn(work)
}

/// Honours a larger `RUST_MIN_STACK`, because the user's sinks run on our threads.
fn stack_bytes() -> usize {
    let requested = std::env::var("RUST_MIN_STACK").ok().and_then(|bytes| bytes.parse().ok());
    requested.unwrap_or(MIN_STACK_BYTES).max(MIN_STACK_BYTES)
}

/// Lets a thread that is waiting for this core run first. The caller has been working for `elapsed` since it last slept.
///
/// Otherwise a request that arrives meanwhile could wait for the rest of the work. Long work stops yielding, so that a
/// program which fills its cores cannot starve the caller.
pub(crate) fn yield_if_early(elapsed: Duration) {
    if elapsed < YIELD_FOR {
        std::thread::yield_now();
    }
}

/// Takes the lock even if a holder has panicked, so that a panic on one thread does not spread to the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use crate::os::thread_id;

    #[test]
    fn each_thread_has_one_id_of_its_own() {
        assert_eq!(thread_id(), thread_id());
        assert_ne!(thread_id(), std::thread::spawn(thread_id).join().unwrap());
    }
}
