//! The part of unwinding that is particular to 64-bit Arm.
//!
//! With pointer authentication, a function signs its return address in the upper bits. Most distributions build their
//! C library so. framehop cannot read the entry of such a function and would guess, so its rules are followed here.
#![allow(unsafe_code)]

use framehop::FrameAddress;
use framehop::aarch64::PtrAuthMask;
pub(super) use framehop::aarch64::{CacheAarch64 as Cache, UnwindRegsAarch64 as Registers, UnwinderAarch64 as Rules};
use gimli::{
    AArch64, CallFrameInstruction, CfaRule, Register, RegisterRule, UnwindContext, UnwindContextStorage,
    UnwindTableRow, Vendor,
};

use super::table::Entry;

const FRAME_POINTER: usize = 29;
const LINK_REGISTER: usize = 30;

/// Room on the stack for the rules of one function, which saves at most 20 registers.
struct RuleStorage;

impl UnwindContextStorage<usize> for RuleStorage {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, RuleStorage>; 4];
}

/// Returns the address of the instruction that a signal has interrupted.
pub(super) fn instruction_at(context: &libc::ucontext_t) -> u64 {
    context.uc_mcontext.pc
}

/// Returns the registers that unwinding starts from.
pub(super) fn registers_at(context: &libc::ucontext_t) -> Registers {
    let machine = &context.uc_mcontext;
    let mask = PtrAuthMask(address_mask());
    Registers::new_with_ptr_auth_mask(mask, machine.regs[LINK_REGISTER], machine.sp, machine.regs[FRAME_POINTER])
}

/// Returns the link register, which points into the interrupted function or into its caller.
///
/// So it gives no wrong name even if that function has no entry in the table, as the linker's stubs and the atomic
/// operations have none.
pub(super) fn link_register(registers: &Registers) -> Option<FrameAddress> {
    FrameAddress::from_return_address(registers.lr())
}

/// Returns the bits of a return address that are not its signature. Their number depends on how the kernel was built.
fn address_mask() -> u64 {
    // Bit 55 is zero in every address of a program, and the byte above it is never part of one.
    let mut mask: u64 = (1 << 55) - 1;
    // SAFETY: this is XPACLRI, which clears the signature in the link register. It does nothing on an older processor.
    unsafe { std::arch::asm!("hint #7", inout("lr") mask, options(nomem, nostack, preserves_flags)) };
    mask
}

/// The entry of a function that signs its return address.
pub(super) struct SigningEntry<'a>(Entry<'a>);

impl<'a> SigningEntry<'a> {
    /// Returns `None` if the function does not sign.
    pub(super) fn new(mut entry: Entry<'a>) -> Option<SigningEntry<'a>> {
        entry.frames.set_vendor(Vendor::AArch64);
        let mut instructions = entry.function.instructions(&entry.frames, &entry.bases);
        while instructions.next().ok()?? != CallFrameInstruction::NegateRaState {}
        Some(SigningEntry(entry))
    }

    /// Changes `registers` to those of the caller of `frame`, and returns the return address.
    pub(super) fn unwind_frame(
        &self,
        frame: FrameAddress,
        registers: &mut Registers,
        read_stack: &mut impl FnMut(u64) -> Result<u64, ()>,
    ) -> Option<u64> {
        let Entry { function, frames, bases } = &self.0;
        let mut context = UnwindContext::<usize, RuleStorage>::new_in();
        let rules = function.unwind_info_for_address(frames, bases, &mut context, frame.address_for_lookup()).ok()?;
        let caller_stack = match *rules.cfa() {
            CfaRule::RegisterAndOffset { register: AArch64::SP, offset } => {
                registers.sp().checked_add_signed(offset)?
            }
            CfaRule::RegisterAndOffset { register: AArch64::X29, offset } => {
                registers.fp().checked_add_signed(offset)?
            }
            _ => return None,
        };
        // A function that has made a call has saved its link register, and so has a frame.
        if frame.is_return_address() && caller_stack <= registers.sp() {
            return None;
        }

        let mut restore = |register, current| match rules.register(register) {
            None | Some(RegisterRule::SameValue) => Some(current),
            Some(RegisterRule::Offset(offset)) => read_stack(caller_stack.checked_add_signed(offset)?).ok(),
            Some(_) => None,
        };
        registers.set_fp(restore(AArch64::X29, registers.fp())?);
        // This removes the signature.
        registers.set_lr(restore(AArch64::X30, registers.lr())?);
        registers.set_sp(caller_stack);
        Some(registers.lr())
    }
}
