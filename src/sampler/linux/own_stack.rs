//! Finds where a thread's stack is. The unwinder reads no other memory of the program.
#![allow(unsafe_code)]

use std::ops::Range;

/// The kernel maps nothing else within this distance of the top of the main thread's stack. With no limit on its size,
/// glibc reports a main stack that reaches much further, down to where the heap will grow.
const MAX_STACK_BYTES: u64 = 128 << 20;
/// The kernel's data for a new program is this close to the reported top of the main stack, even with 64 KiB pages.
const START_DATA_DISTANCE: u64 = 128 << 10;

/// Returns the addresses of the calling thread's stack.
pub(super) fn own_stack() -> Option<Range<u64>> {
    let mut bottom = std::ptr::null_mut();
    let mut len = 0;
    // SAFETY: the first call initialises the attributes, which are read and destroyed only if it has succeeded.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(&attributes, &mut bottom, &mut len);
        libc::pthread_attr_destroy(&mut attributes);
    }
    let top = (bottom.addr() + len) as u64;
    // musl reports only as much of the main stack as has been used so far.
    let len = if cfg!(target_env = "musl") && is_main_stack(top) { main_stack_limit()? } else { len as u64 };
    Some(top.saturating_sub(len.min(MAX_STACK_BYTES))..top)
}

/// The thread's id does not tell this: in a forked child, the main thread has the stack of the thread that forked.
fn is_main_stack(top: u64) -> bool {
    // SAFETY: the call only reads its argument.
    let start_data = unsafe { libc::getauxval(libc::AT_RANDOM) };
    start_data.abs_diff(top) < START_DATA_DISTANCE
}

fn main_stack_limit() -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is valid for a write.
    (unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) } == 0).then_some(limit.rlim_cur)
}
