//! Gives a thread an alternate signal stack that is large enough to unwind on.
//!
//! The handler must not run on the thread's own stack, which may be nearly full. The alternate stack that the standard
//! library sets up has about 8 KiB, of which the kernel takes half, so it is replaced. The standard library's report of
//! a stack overflow then runs on ours.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_void;
use std::{io, ptr};

/// Only the pages that are touched take memory.
const STACK_BYTES: usize = 512 << 10;
/// An inaccessible page below the stack turns an overflow into a fault. On aarch64 a page can be this large.
const GUARD_BYTES: usize = 64 << 10;
/// The unwinder's stack space. It needs about a third of this in a debug build, and less in a release build.
const UNWINDING_BYTES: usize = 256 << 10;

thread_local! {
    /// It stays until the thread ends, because only the thread itself can take it out of use.
    static OWN_STACK: RefCell<Option<SignalStack>> = const { RefCell::new(None) };
}

struct SignalStack {
    /// The guard page, and then the stack.
    mapping: *mut c_void,
}

/// Makes sure that the calling thread has a large alternate stack. One of the program's own is kept if it is large.
pub(super) fn ensure() -> io::Result<()> {
    let current = current();
    if current.ss_flags & libc::SS_DISABLE == 0 && current.ss_size >= STACK_BYTES {
        return Ok(());
    }
    let install = |own: &RefCell<Option<SignalStack>>| {
        let mut own = own.borrow_mut();
        let stack = match own.take() {
            Some(stack) => stack,
            None => SignalStack::map()?,
        };
        own.insert(stack).install()
    };
    OWN_STACK.try_with(install).map_err(io::Error::other)?
}

/// Returns `true` if the caller runs on `stack`, and has enough of it left to unwind.
///
/// It may not: the program can replace our stack, and the standard library disables it when a thread's closure returns.
pub(super) fn has_room(stack: &libc::stack_t) -> bool {
    let local = 0_u8;
    let left = (&raw const local).addr().wrapping_sub(stack.ss_sp.addr());
    (UNWINDING_BYTES..stack.ss_size).contains(&left)
}

fn current() -> libc::stack_t {
    let mut stack = disabled();
    // SAFETY: the call only writes to `stack`.
    unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
    stack
}

fn disabled() -> libc::stack_t {
    libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 }
}

impl SignalStack {
    fn map() -> io::Result<SignalStack> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
        // SAFETY: this asks for new memory, at an address of the kernel's choice.
        let mapping = unsafe { libc::mmap(ptr::null_mut(), GUARD_BYTES + STACK_BYTES, access, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let stack = SignalStack { mapping };
        // SAFETY: the page is ours, and nothing uses it.
        match unsafe { libc::mprotect(mapping, GUARD_BYTES, libc::PROT_NONE) } {
            0 => Ok(stack),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn bottom(&self) -> *mut c_void {
        self.mapping.wrapping_byte_add(GUARD_BYTES)
    }

    fn install(&self) -> io::Result<()> {
        let stack = libc::stack_t { ss_sp: self.bottom(), ss_flags: 0, ss_size: STACK_BYTES };
        // SAFETY: the memory stays mapped for as long as it is this thread's alternate stack.
        match unsafe { libc::sigaltstack(&stack, ptr::null_mut()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        // SAFETY: disabling fails if the thread is running on the stack, as when a handler calls `exit`. Then the memory
        // stays. Otherwise nothing uses it any more.
        unsafe {
            if current().ss_sp != self.bottom() || libc::sigaltstack(&disabled(), ptr::null_mut()) == 0 {
                libc::munmap(self.mapping, GUARD_BYTES + STACK_BYTES);
            }
        }
    }
}
