//! The processor's caches, the executable, and standard error.
#![allow(unsafe_code)]

/// A hint, which is harmless for any address.
#[inline(always)]
pub(crate) fn prefetch_for_write(_address: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: PREFETCHW never faults and changes nothing that a program can see. Where it is missing, it is a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, preserves_flags, readonly));
    }
}

/// Makes the calling thread's writes to a closed pipe or socket fail, even in a program that `SIGPIPE` would end.
pub(crate) fn block_broken_pipe_signal() {
    #[cfg(unix)]
    // SAFETY: the set is initialised before it is used, and only this thread's mask changes.
    unsafe {
        let mut set = std::mem::MaybeUninit::<libc::sigset_t>::uninit();
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), std::ptr::null_mut());
    }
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

/// One line on standard error. Unlike `eprintln!`, it does not panic when that is closed.
pub(crate) fn warn(message: impl std::fmt::Display) {
    let line = format!("tracing-timeline: {message}\n");
    // Past the standard library's lock, which in a forked child may be held by a thread that is gone.
    #[cfg(unix)]
    // SAFETY: the pointer and the length are those of `line`.
    let _ = unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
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
