//! The part of unwinding that is particular to x86-64.

use framehop::FrameAddress;
pub(super) use framehop::x86_64::{CacheX86_64 as Cache, UnwindRegsX86_64 as Registers, UnwinderX86_64 as Rules};

/// Returns the address of the instruction that a signal has interrupted.
pub(super) fn instruction_at(context: &libc::ucontext_t) -> u64 {
    read(context, libc::REG_RIP)
}

/// Returns the registers that unwinding starts from.
pub(super) fn registers_at(context: &libc::ucontext_t) -> Registers {
    Registers::new(instruction_at(context), read(context, libc::REG_RSP), read(context, libc::REG_RBP))
}

/// Returns `None`, since this processor has no link register. The return address is on the stack, among stale ones.
pub(super) fn link_register(_registers: &Registers) -> Option<FrameAddress> {
    None
}

fn read(context: &libc::ucontext_t, register: i32) -> u64 {
    context.uc_mcontext.gregs[register as usize] as u64
}
