//! The system's clock, thread ids, caches and standard error.
#![allow(unsafe_code)]

/// Nanoseconds on `CLOCK_MONOTONIC_RAW`, the clock of Arm's tools.
#[cfg(target_os = "linux")]
pub(super) fn now() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC_RAW)
}

#[cfg(target_os = "linux")]
pub(super) fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = std::mem::MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the pointer is valid for a write, and all zeros is a valid `timespec` should the call fail.
    let time = unsafe {
        libc::clock_gettime(clock, time.as_mut_ptr());
        time.assume_init()
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(target_os = "linux")]
pub(crate) fn thread_id() -> u32 {
    // SAFETY: `gettid` takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

#[cfg(not(target_os = "linux"))]
pub(super) use portable::now;
#[cfg(not(target_os = "linux"))]
pub(crate) use portable::thread_id;

#[cfg(any(test, not(target_os = "linux")))]
mod portable {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::time::Instant;

    pub(crate) fn now() -> u64 {
        static ZERO: LazyLock<Instant> = LazyLock::new(Instant::now);
        ZERO.elapsed().as_nanos() as u64
    }

    pub(crate) fn thread_id() -> u32 {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        // Relaxed: the numbers only have to differ.
        thread_local!(static ID: u32 = NEXT.fetch_add(1, Ordering::Relaxed));
        ID.with(|id| *id)
    }
}

/// A hint, which is harmless for any address.
#[inline(always)]
pub(crate) fn prefetch_for_write(_address: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: PREFETCHW never faults and changes nothing that a program can see. Where it is missing, it is a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, preserves_flags, readonly));
    }
}

/// A hint for the whole huge pages within `memory`, before it is first written.
pub(crate) fn prefer_huge_pages<T>(_memory: &mut [T]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = _memory.as_mut_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let len = size_of_val(_memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if len > 0 {
            // SAFETY: the range is within `memory`, and the advice changes none of its content.
            unsafe { libc::madvise(start.add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
        }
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
    use super::*;

    #[test]
    fn each_thread_has_one_id_of_its_own() {
        for id in [thread_id, portable::thread_id] {
            assert_eq!(id(), id());
            assert_ne!(id(), std::thread::spawn(id).join().unwrap());
        }
    }

    #[test]
    fn clocks_count_nanoseconds() {
        for clock in [now, portable::now] {
            let start = clock();
            std::thread::sleep(std::time::Duration::from_millis(2));
            assert!(clock() - start >= 1_900_000);
        }
    }
}
