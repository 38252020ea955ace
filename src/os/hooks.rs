//! Hearing of the process's exit, of a fork, and of the signals that end it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;

/// Has the C library call `hook` in `exit`. Rust's `process::exit` goes through that on Unix, and not on Windows.
pub(crate) fn at_exit(hook: extern "C" fn()) {
    unsafe extern "C" {
        fn atexit(hook: extern "C" fn()) -> c_int;
    }
    // SAFETY: the hook is a plain function, which lives as long as the library that registers it.
    unsafe { atexit(hook) };
}

/// The hooks for before a fork, and for after it in the parent and in the child.
pub(crate) fn at_fork(_hooks: [extern "C" fn(); 3]) {
    #[cfg(unix)]
    // SAFETY: as above.
    unsafe {
        libc::pthread_atfork(Some(_hooks[0]), Some(_hooks[1]), Some(_hooks[2]));
    }
}

/// Catches those of SIGINT, SIGTERM and SIGHUP that would end the process. The result is a thread's work: it waits for
/// one, calls `before_death`, and lets the signal end the process after all. A second signal does so at once.
#[cfg(unix)]
pub(crate) fn catch_fatal_signals(before_death: fn()) -> io::Result<impl FnOnce() + Send> {
    use std::io::Read;
    use std::os::fd::IntoRawFd;
    use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

    static PIPE: AtomicI32 = AtomicI32::new(-1);
    static PROCESS: AtomicI32 = AtomicI32::new(0);

    extern "C" fn handle(signal: c_int) {
        // SAFETY: all three may be called in a signal handler. The handler has been reset, so `raise` ends a forked
        // child, which has no thread to do that.
        unsafe {
            if libc::getpid() != PROCESS.load(SeqCst)
                || libc::write(PIPE.load(SeqCst), [signal as u8].as_ptr().cast(), 1) != 1
            {
                libc::raise(signal);
            }
        }
    }

    let (mut reader, writer) = io::pipe()?;
    PIPE.store(writer.into_raw_fd(), SeqCst);
    PROCESS.store(std::process::id() as i32, SeqCst);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that these flags ask for.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = handle as extern "C" fn(c_int) as libc::sighandler_t;
                action.sa_flags = libc::SA_RESTART | libc::SA_RESETHAND;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
    Ok(move || {
        let mut signal = [0];
        while reader.read_exact(&mut signal).is_ok() {
            let signal = c_int::from(signal[0]);
            // SAFETY: as above; and `kill` only sends a signal, to this process.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action);
                // A handler that the program has installed since may pass the signal on to ours, and means to live.
                if action.sa_sigaction == libc::SIG_DFL {
                    before_death();
                    libc::kill(libc::getpid(), signal);
                }
            }
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn catch_fatal_signals(_: fn()) -> io::Result<fn()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "this system has no signals"))
}
