//! Reads the processor's tick counter.
//!
//! A reading has no barrier (LFENCE, ISB), which would stall the processor at each action. So the processor may make it
//! a little ahead of the instructions before it. The recorder allows for that, as it does for equal times: it never lets
//! a time decrease, and it orders two threads' actions on a call by rank. The system clock has such a barrier itself,
//! so two readings around it do enclose it.
#![allow(unsafe_code)]

pub(crate) use processor::{is_usable, read};

#[cfg(target_arch = "x86_64")]
mod processor {
    /// Returns `true` if the counter runs at one rate, whatever the core's speed and sleep state.
    pub(crate) fn is_usable() -> bool {
        use std::arch::x86_64::__cpuid;
        const POWER_MANAGEMENT: u32 = 0x8000_0007;
        const INVARIANT_TSC: u32 = 1 << 8;
        // SAFETY: every x86-64 processor has CPUID, and the leaf is read only if it exists.
        #[allow(unused_unsafe, reason = "older compilers declare `__cpuid` unsafe")]
        unsafe {
            !cfg!(tracing_timeline_portable)
                && __cpuid(0x8000_0000).eax >= POWER_MANAGEMENT
                && __cpuid(POWER_MANAGEMENT).edx & INVARIANT_TSC != 0
        }
    }

    #[inline]
    pub(crate) fn read() -> u64 {
        // SAFETY: every x86-64 processor has RDTSC.
        unsafe { std::arch::x86_64::_rdtsc() }
    }
}

/// The virtual counter of Arm's generic timer, which has one rate and is the same on all cores.
///
/// Some processors can misread it: those with Cortex-A73 erratum 858921, Freescale A-008585, HiSilicon 161010101 and the
/// Allwinner A64. There Linux traps the instruction and answers with a corrected value. That is as slow as the system
/// clock, which is then a system call too. The rate in CNTFRQ_EL0 is not used, because firmware can set it wrongly.
#[cfg(all(target_arch = "aarch64", target_os = "linux"))]
mod processor {
    pub(crate) fn is_usable() -> bool {
        !cfg!(tracing_timeline_portable)
    }

    #[inline]
    pub(crate) fn read() -> u64 {
        let ticks;
        // SAFETY: Linux lets every program read this register, or emulates the reading.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags)) };
        ticks
    }
}

#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_os = "linux"))))]
mod processor {
    pub(crate) fn is_usable() -> bool {
        false
    }

    #[inline]
    pub(crate) fn read() -> u64 {
        0
    }
}
