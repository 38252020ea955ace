//! The processor's caches, our threads and their locks, the executable, and standard error.
#![allow(unsafe_code)]

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

/// Tells the compiler to keep the branch that calls it out of the way.
#[cold]
#[inline(always)]
pub(crate) fn unlikely() {}

/// A hint, which is harmless for any address.
#[inline(always)]
pub(crate) fn prefetch_for_write(_address: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: PREFETCHW never faults and changes nothing that a program can see. Where it is missing, it is a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, preserves_flags, readonly));
    }
}

/// Starts a thread that takes no signal but those of its own faults.
///
/// So it never gets one that the program waits for elsewhere, and a closed pipe or a limit on a file's size only makes its
/// write fail. A thread has the mask of its maker from its first moment.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let spawn = || std::thread::Builder::new().name(name.into()).spawn(work);
    #[cfg(not(unix))]
    return spawn();
    #[cfg(unix)]
    // SAFETY: all zeros is a valid set, and only this thread's mask changes, which is put back.
    unsafe {
        let [mut blocked, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let thread = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        thread
    }
}

/// Takes the lock even if a holder has panicked, so that a panic on one thread does not spread to the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn process_name() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Tells one build of the executable from another, or is zero.
pub(crate) fn build_id() -> u64 {
    let id = || {
        let file = std::fs::metadata(std::env::current_exe().ok()?).ok()?;
        Some(
            file.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos() as u64
                ^ file.len().rotate_left(32),
        )
    };
    id().unwrap_or(0)
}

/// One line on standard error. Unlike `eprintln!`, it does not panic when that is closed, nor wait long when it is full.
pub(crate) fn warn(message: impl std::fmt::Display) {
    let line = format!("tracing-timeline: {message}\n");
    // Past the standard library's lock, which in a forked child may be held by a thread that is gone.
    #[cfg(unix)]
    // SAFETY: the pointers are valid, and the lengths are theirs.
    unsafe {
        let mut stderr = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
        if libc::poll(&mut stderr, 1, 100) != 0 && stderr.revents & (libc::POLLERR | libc::POLLHUP) == 0 {
            libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len());
        }
    }
    #[cfg(not(unix))]
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}

#[cfg(test)]
mod tests {
    use crate::os::native::{now, thread_id};

    #[test]
    fn each_thread_has_one_id_of_its_own() {
        assert_eq!(thread_id(), thread_id());
        assert_ne!(thread_id(), std::thread::spawn(thread_id).join().unwrap());
    }

    #[test]
    fn the_clock_counts_nanoseconds() {
        let start = now();
        std::thread::sleep(std::time::Duration::from_millis(2));
        assert!(now() - start >= 1_900_000);
    }
}
