//! Finds the callers of an interrupted function from the unwind tables, with no need for frame pointers.
//!
//! This runs in the signal handler. It reads the stack only between the interrupted stack pointer and the top of the
//! thread's own stack. On any other stack, such as a coroutine's, it gives only the leaf.
#![allow(unsafe_code)]

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use framehop::{FrameAddress, MustNotAllocateDuringUnwind, Unwinder as _};
use spin::mutex::SpinMutex;

use super::modules::Modules;
use super::processor::{self, Cache, Registers, Rules};
use super::table::{Bytes, UnwindTable};

/// The most frames of a sample. A deeper stack loses its outer ones.
pub(super) const MAX_FRAMES: usize = 128;
/// A handler can lose its core while it has an unwinder, so there are this many more of them than cores.
const SPARE_UNWINDERS: usize = 4;
const MAX_UNWINDERS: usize = 128;
/// The size of an unwinder's cache of checked addresses. A prime spreads them well.
const CHECKED_ADDRESSES: usize = 509;
const WORD_BYTES: u64 = size_of::<u64>() as u64;

/// Why a sample has no further frames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StackEnd {
    /// Its outermost frame is the start of the thread.
    Root,
    TooDeep,
    /// The caller of its outermost frame could not be found.
    Unknown,
}

impl StackEnd {
    /// Reverses a cast to an integer.
    pub(super) fn from_code(code: u8) -> StackEnd {
        [StackEnd::Root, StackEnd::TooDeep].into_iter().find(|&end| end as u8 == code).unwrap_or(StackEnd::Unknown)
    }
}

/// The unwind tables of the loaded files.
struct Tables {
    rules: Rules<Bytes, MustNotAllocateDuringUnwind>,
    /// The code that has a table, in ascending order.
    files: Vec<(Range<u64>, UnwindTable)>,
}

impl Tables {
    fn new(modules: &Modules) -> Arc<Tables> {
        let mut tables = Tables { rules: Rules::new(), files: Vec::new() };
        for module in modules.all() {
            if let Some(table) = &module.unwind_table {
                tables.rules.add_module(table.to_module(module.code.clone(), module.bias));
                tables.files.push((module.code.clone(), table.clone()));
            }
        }
        Arc::new(tables)
    }

    fn table_at(&self, address: u64) -> Option<&UnwindTable> {
        let index = self.files.partition_point(|(code, _)| code.end <= address);
        let (code, table) = self.files.get(index)?;
        code.contains(&address).then_some(table)
    }
}

/// All that one handler needs to unwind.
struct Unwinder {
    tables: Arc<Tables>,
    cache: Cache<MustNotAllocateDuringUnwind>,
    /// Recent addresses for which `tables` has an entry that framehop can follow.
    checked: [Option<u64>; CHECKED_ADDRESSES],
}

/// The unwinders that the handlers of all threads share. A handler takes the first that is free, and never waits.
pub(super) struct Unwinders(Vec<SpinMutex<Unwinder>>);

impl Unwinders {
    pub(super) fn new(modules: &Modules) -> Unwinders {
        let tables = Tables::new(modules);
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let unwinder = || {
            let checked = [None; CHECKED_ADDRESSES];
            SpinMutex::new(Unwinder { tables: tables.clone(), cache: Cache::new_in(), checked })
        };
        Unwinders(std::iter::repeat_with(unwinder).take((cores + SPARE_UNWINDERS).min(MAX_UNWINDERS)).collect())
    }

    /// Replaces the tables. The old ones are freed here, and never in a handler.
    pub(super) fn set_modules(&self, modules: &Modules) {
        let tables = Tables::new(modules);
        for unwinder in &self.0 {
            loop {
                if let Some(mut unwinder) = unwinder.try_lock() {
                    unwinder.tables = tables.clone();
                    unwinder.checked.fill(None);
                    break;
                }
                std::thread::yield_now();
            }
        }
    }

    /// Fills `addresses` from the leaf outwards, and returns how many there are. `stack` must be the thread's own.
    ///
    /// The address of a caller is within its call instruction, so that it is sure to be in the calling function.
    pub(super) fn unwind(
        &self,
        context: &libc::ucontext_t,
        stack: &Range<u64>,
        addresses: &mut [u64; MAX_FRAMES],
    ) -> (usize, StackEnd) {
        addresses[0] = processor::instruction_at(context);
        let registers = processor::registers_at(context);
        if !stack.contains(&registers.sp()) {
            return (1, StackEnd::Unknown);
        }
        match self.0.iter().find_map(SpinMutex::try_lock) {
            Some(mut unwinder) => unwinder.add_callers(registers, stack.end, addresses),
            None => (1, StackEnd::Unknown),
        }
    }
}

impl Unwinder {
    /// Fills `addresses` after the first, which is the leaf.
    fn add_callers(&mut self, mut registers: Registers, stack_top: u64, addresses: &mut [u64]) -> (usize, StackEnd) {
        if let Some(caller) = processor::link_register(&registers)
            && self.lacks_entry(addresses[0])
        {
            // The leaf may have moved the stack pointer by any amount, so no further caller can be found.
            addresses[1] = caller.address_for_lookup();
            return (2, StackEnd::Unknown);
        }
        let words_in_use = registers.sp()..=stack_top - WORD_BYTES;
        let mut read_stack = |address: u64| {
            if !words_in_use.contains(&address) || !address.is_multiple_of(WORD_BYTES) {
                return Err(());
            }
            // SAFETY: the word is aligned and in the part of this thread's stack that is in use, so it is mapped.
            Ok(unsafe { std::ptr::with_exposed_provenance::<u64>(address as usize).read_volatile() })
        };
        let mut frame = FrameAddress::from_instruction_pointer(addresses[0]);
        for (len, address) in (1..).zip(&mut addresses[1..]) {
            let caller = match self.unwind_frame(frame, &mut registers, &mut read_stack) {
                Ok(return_address) => FrameAddress::from_return_address(return_address),
                Err(end) => return (len, end),
            };
            let Some(caller) = caller else { return (len, StackEnd::Unknown) };
            *address = caller.address_for_lookup();
            frame = caller;
        }
        (addresses.len(), StackEnd::TooDeep)
    }

    /// Returns `true` if `address` is in a known library, whose table says nothing about it.
    fn lacks_entry(&self, address: u64) -> bool {
        self.tables.table_at(address).is_some_and(|table| table.entry_at(address).is_none())
    }

    /// Changes `registers` to those of the caller of `frame`. Returns the return address, or why there is none.
    fn unwind_frame(
        &mut self,
        frame: FrameAddress,
        registers: &mut Registers,
        read_stack: &mut impl FnMut(u64) -> Result<u64, ()>,
    ) -> Result<u64, StackEnd> {
        // Without an entry framehop would guess, and a wrong caller is worse than none. musl has no entries at all.
        let address = frame.address_for_lookup();
        let checked = &mut self.checked[address as usize % CHECKED_ADDRESSES];
        if *checked != Some(address) {
            let table = self.tables.table_at(address).ok_or(StackEnd::Unknown)?;
            #[cfg_attr(not(target_arch = "aarch64"), allow(unused_variables, reason = "only Arm signs addresses"))]
            let entry = table.entry_at(address).ok_or(StackEnd::Unknown)?;
            #[cfg(target_arch = "aarch64")]
            if let Some(entry) = processor::SigningEntry::new(entry) {
                return entry.unwind_frame(frame, registers, read_stack).ok_or(StackEnd::Unknown);
            }
            *checked = Some(address);
        }
        let return_address = self.tables.rules.unwind_frame(frame, registers, &mut self.cache, read_stack);
        return_address.map_err(|_| StackEnd::Unknown)?.ok_or(StackEnd::Root)
    }
}
