//! The processor's tick counter as a fast stand-in for the system clock.
//!
//! Each thread anchors the counter to the system clock, and trusts the anchor for a few milliseconds at most. So
//! there is no calibration at start-up and no drift, and a counter that jumps (a suspend, a migrated virtual machine,
//! cores that disagree) costs one anchor.
#![allow(unsafe_code)]

/// A rate is measured over at least this many nanoseconds.
const SHORTEST_BASELINE: u64 = 100_000;
/// An anchor is trusted for twice its baseline, which keeps the error near that of one reading, and at most this long.
const LONGEST_REACH: u64 = 16_000_000;
/// A counter that takes longer than 100 ns for a tick is too coarse, or stuck.
const SLOWEST_RATE: u64 = 100 << 32;
/// A reading of the system clock that took this many ticks over twice the quickest was interrupted: it makes no anchor.
const READING_SLACK: u64 = 200;

/// Whether the counter runs at one rate whatever the core's speed and sleep state.
#[cfg(target_arch = "x86_64")]
pub(super) fn is_usable() -> bool {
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

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn read() -> u64 {
    // SAFETY: every x86-64 processor has RDTSC.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn is_usable() -> bool {
    false
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn read() -> u64 {
    0
}

/// One moment on both clocks, and the rate between them.
#[derive(Debug, Default)]
pub(super) struct Anchor {
    ticks: u64,
    nanos: u64,
    /// Nanoseconds a tick, times 2³².
    rate: u64,
    /// For how many ticks the anchor holds. Zero until two baselines in a row have given the same rate.
    reach: u64,
    /// The fewest ticks that a reading has taken.
    quickest: Option<u64>,
}

impl Anchor {
    /// `None` if the anchor does not reach that far.
    #[inline(always)]
    pub(super) fn nanos_at(&self, ticks: u64) -> Option<u64> {
        let passed = ticks.wrapping_sub(self.ticks);
        // The product is below `LONGEST_REACH` times 2³².
        (passed < self.reach).then(|| self.nanos + ((passed * self.rate) >> 32))
    }

    /// Takes in a reading of the system clock that was made between the ticks `before` and `after`.
    pub(super) fn observe(&mut self, before: u64, nanos: u64, after: u64) {
        let baseline = nanos.saturating_sub(self.nanos);
        let took = after.wrapping_sub(before);
        let quickest = *self.quickest.insert(self.quickest.map_or(took, |quickest| quickest.min(took)));
        if took.saturating_sub(READING_SLACK) / 2 > quickest || baseline < SHORTEST_BASELINE {
            return;
        }
        let ticks = before.midpoint(after);
        let passed = ticks.wrapping_sub(self.ticks).max(1);
        let rate = u64::try_from((u128::from(baseline) << 32) / u128::from(passed)).unwrap_or(0);
        let steady = (1..=SLOWEST_RATE).contains(&rate) && rate.abs_diff(self.rate) <= rate / 1000;
        let reach = if steady { (baseline.saturating_mul(2).min(LONGEST_REACH) << 32) / rate } else { 0 };
        *self = Anchor { ticks, nanos, rate, reach, ..*self };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Follows a counter for two simulated seconds. Gives the worst error, and the share of slow readings.
    fn follow(ticks_at: impl Fn(u64) -> u64) -> (u64, f64) {
        let (mut anchor, mut worst, mut slow) = (Anchor::default(), 0, 0);
        let steps = 2_000_000;
        for nanos in (1..=steps).map(|step| 5_000_000_000 + step * 1000) {
            match anchor.nanos_at(ticks_at(nanos)) {
                Some(estimate) => worst = estimate.abs_diff(nanos).max(worst),
                None => {
                    slow += 1;
                    anchor.observe(ticks_at(nanos - 10 - slow % 20), nanos, ticks_at(nanos + 20));
                }
            }
        }
        (worst, slow as f64 / steps as f64)
    }

    #[test]
    fn a_steady_counter_gives_the_system_time() {
        let (worst, slow) = follow(|nanos| nanos * 26 / 10 + 77);
        assert!(worst < 50 && slow < 0.001, "{worst} ns, {slow}");
    }

    #[test]
    fn a_counter_that_jumps_does_not_move_the_time() {
        for jump in [1 << 40, 0u64.wrapping_sub(1 << 30)] {
            let (worst, slow) = follow(|nanos| (nanos * 3).wrapping_add(if nanos > 6_000_000_000 { jump } else { 0 }));
            assert!(worst < 50 && slow < 0.001, "{worst} ns, {slow}");
        }
    }

    #[test]
    fn a_counter_that_stands_still_is_never_used() {
        assert_eq!(follow(|_| 42), (0, 1.0));
    }
}
