//! The part of unwinding that is particular to x86-64.

pub(super) use framehop::x86_64::{CacheX86_64 as Cache, UnwindRegsX86_64 as Registers, UnwinderX86_64 as Rules};

/// The return address is somewhere on the stack, among stale ones. Only the function's entry in the table tells where.
pub(super) const HAS_LINK_REGISTER: bool = false;

/// Returns the address of the instruction that a signal has interrupted.
pub(super) fn instruction_at(context: &libc::ucontext_t) -> u64 {
    read(context, libc::REG_RIP)
}

/// Returns the registers that unwinding starts from.
pub(super) fn registers_at(context: &libc::ucontext_t) -> Registers {
    Registers::new(instruction_at(context), read(context, libc::REG_RSP), read(context, libc::REG_RBP))
}

fn read(context: &libc::ucontext_t, register: i32) -> u64 {
    context.uc_mcontext.gregs[register as usize] as u64
}
