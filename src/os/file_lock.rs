//! Exclusive locks on files that a forked child does not inherit.
//!
//! A lock belongs to an open file, which a child shares with its parent. The child would keep the lock for as long as
//! it lives, so that neither a daemon nor a restarted service could write to the same path. The child therefore closes
//! its copy of each locked file right after the fork.

use std::fs::{File, TryLockError};
use std::io;
use std::ops::Deref;
use std::time::{Duration, Instant};

/// How long a forked child waits for a lock. With `daemon(3)`, the parent that holds it is just exiting.
const PARENT_EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// An open file that no other recorder can lock until this is dropped.
pub(crate) struct LockedFile {
    /// Declared first, so that the descriptor is unregistered before it is closed.
    _registration: fork::Registration,
    file: File,
}

impl LockedFile {
    /// Locks `file`. On a file system that has no locks, it succeeds without one.
    ///
    /// Returns an error of the kind `WouldBlock` if another recorder holds the lock.
    pub(crate) fn new(file: File) -> io::Result<LockedFile> {
        let registration = fork::Registration::new(&file);
        let started = Instant::now();
        while let Err(TryLockError::WouldBlock) = lock::try_lock(&file) {
            if !fork::parent_held_locks() || started.elapsed() >= PARENT_EXIT_TIMEOUT {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(LockedFile { _registration: registration, file })
    }
}

impl Deref for LockedFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        // Closing is not enough: a child that is being spawned shares the file until it calls `exec`.
        lock::unlock(&self.file);
    }
}

#[cfg(not(windows))]
mod lock {
    use std::fs::{File, TryLockError};

    pub(super) fn try_lock(file: &File) -> Result<(), TryLockError> {
        file.try_lock()
    }

    pub(super) fn unlock(file: &File) {
        let _ = file.unlock();
    }
}

/// Windows lets nobody else read the bytes that are locked, and `File::try_lock` locks them all. A capture must be
/// readable while it grows, so this locks one byte far beyond its end. That still conflicts with a lock on the whole file.
#[cfg(windows)]
#[allow(unsafe_code)]
mod lock {
    use std::fs::{File, TryLockError};
    use std::io;
    use std::os::windows::io::{AsRawHandle, RawHandle};

    /// The upper half of the locked byte's offset.
    const OFFSET_HIGH: u32 = 1 << 30;
    const ERROR_LOCK_VIOLATION: i32 = 33;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn LockFile(file: RawHandle, offset_low: u32, offset_high: u32, len_low: u32, len_high: u32) -> i32;
        fn UnlockFile(file: RawHandle, offset_low: u32, offset_high: u32, len_low: u32, len_high: u32) -> i32;
    }

    pub(super) fn try_lock(file: &File) -> Result<(), TryLockError> {
        // SAFETY: the handle is open.
        if unsafe { LockFile(file.as_raw_handle(), 0, OFFSET_HIGH, 1, 0) } != 0 {
            return Ok(());
        }
        let error = io::Error::last_os_error();
        match error.raw_os_error() {
            Some(ERROR_LOCK_VIOLATION) => Err(TryLockError::WouldBlock),
            _ => Err(TryLockError::Error(error)),
        }
    }

    pub(super) fn unlock(file: &File) {
        // SAFETY: the handle is open.
        unsafe { UnlockFile(file.as_raw_handle(), 0, OFFSET_HIGH, 1, 0) };
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
pub(super) mod fork {
    use std::os::fd::{AsRawFd, RawFd};
    use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

    /// Marks a free slot in `DESCRIPTORS`.
    const FREE: RawFd = -1;

    /// The descriptors of all locked files and open ports. The child reads them, so no lock may guard them.
    static DESCRIPTORS: boxcar::Vec<AtomicI32> = boxcar::Vec::new();
    static HAS_HOOK: AtomicBool = AtomicBool::new(false);
    static PARENT_HELD_LOCKS: AtomicBool = AtomicBool::new(false);

    /// While this exists, a forked child closes the descriptor of a file or socket that one of our threads owns.
    pub(crate) struct Registration(&'static AtomicI32);

    impl Registration {
        pub(crate) fn new(file: &impl AsRawFd) -> Registration {
            if !HAS_HOOK.swap(true, SeqCst) {
                // SAFETY: the hook is a plain function, which lives as long as the library that registers it.
                unsafe { libc::pthread_atfork(None, None, Some(close_in_child)) };
            }
            let descriptor = file.as_raw_fd();
            for (_, slot) in &DESCRIPTORS {
                if slot.compare_exchange(FREE, descriptor, SeqCst, SeqCst).is_ok() {
                    return Registration(slot);
                }
            }
            let index = DESCRIPTORS.push(AtomicI32::new(descriptor));
            Registration(&DESCRIPTORS[index])
        }
    }

    impl Drop for Registration {
        fn drop(&mut self) {
            self.0.store(FREE, SeqCst);
        }
    }

    /// Returns `true` if this process was forked from one that had a locked file.
    pub(super) fn parent_held_locks() -> bool {
        PARENT_HELD_LOCKS.load(SeqCst)
    }

    extern "C" fn close_in_child() {
        for (_, slot) in &DESCRIPTORS {
            let descriptor = slot.swap(FREE, SeqCst);
            if descriptor != FREE {
                PARENT_HELD_LOCKS.store(true, SeqCst);
                // SAFETY: the file belongs to a thread of the recorder. That thread does not exist in the child, so
                // nothing uses or closes the descriptor again.
                unsafe { libc::close(descriptor) };
            }
        }
    }
}

/// Other systems do not fork.
#[cfg(not(unix))]
pub(super) mod fork {
    pub(crate) struct Registration;

    impl Registration {
        pub(crate) fn new<T>(_: &T) -> Registration {
            Registration
        }
    }

    pub(super) fn parent_held_locks() -> bool {
        false
    }
}
