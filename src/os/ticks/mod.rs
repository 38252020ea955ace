//! The processor's tick counter as a fast stand-in for the system clock.
//!
//! Each thread anchors the counter to the system clock, and trusts the anchor for a few milliseconds at most. So
//! there is no calibration at start-up and no drift, and a counter that jumps (a suspend, a migrated virtual machine,
//! cores that disagree) only invalidates one anchor.

mod counter;

pub(super) use counter::{is_usable, read};

/// A rate is a fixed-point number of nanoseconds per tick, with this many bits after the point.
const RATE_FRACTION_BITS: u32 = 32;
/// The shortest time over which a rate is measured. That time is called the baseline.
const MIN_BASELINE_NANOS: u64 = 100_000;
/// An anchor is valid for twice its baseline, which keeps the error near that of one reading, but no longer than this.
const MAX_VALID_NANOS: u64 = 16_000_000;
/// A counter that takes longer than 100 ns for a tick is too coarse, or stuck.
const SLOWEST_RATE: u64 = 100 << RATE_FRACTION_BITS;
/// Two rates count as equal if they differ by at most one part in this many.
const RATE_TOLERANCE: u64 = 1000;
/// A reading of the system clock counts as interrupted if it took twice as long as the quickest, plus this long.
const READING_SLACK_NANOS: u64 = 100;

/// One moment on both clocks, and the rate between them.
#[derive(Debug, Default)]
pub(super) struct Anchor {
    ticks: u64,
    nanos: u64,
    /// Nanoseconds per tick; see [`RATE_FRACTION_BITS`].
    rate: u64,
    /// For how many ticks the anchor is valid. Zero until two baselines in a row have given the same rate.
    valid_ticks: u64,
    /// For how many of those ticks [`Anchor::nanos_at`] answers.
    reach_ticks: u64,
    /// The fewest ticks that a reading of the system clock has taken.
    quickest_reading: Option<u64>,
}

impl Anchor {
    /// Returns the system time at a value of the counter, or `None` if the anchor does not reach there.
    #[inline]
    pub(super) fn nanos_at(&self, ticks: u64) -> Option<u64> {
        self.nanos_within(ticks, self.reach_ticks)
    }

    /// Like [`Anchor::nanos_at`], but it answers wherever the anchor is valid.
    pub(super) fn nanos_beyond_reach(&self, ticks: u64) -> Option<u64> {
        self.nanos_within(ticks, self.valid_ticks)
    }

    /// Ends the reach at the system time `deadline`, until the anchor moves.
    pub(super) fn limit_reach(&mut self, deadline: Option<u64>) {
        self.reach_ticks = match deadline {
            Some(deadline) if self.valid_ticks > 0 => {
                let nanos = deadline.saturating_sub(self.nanos).min(MAX_VALID_NANOS);
                self.valid_ticks.min((nanos << RATE_FRACTION_BITS) / self.rate)
            }
            _ => self.valid_ticks,
        };
    }

    #[inline]
    fn nanos_within(&self, ticks: u64, limit_ticks: u64) -> Option<u64> {
        let elapsed_ticks = ticks.wrapping_sub(self.ticks);
        if elapsed_ticks >= limit_ticks {
            return None;
        }
        // The product cannot overflow: it is below `MAX_VALID_NANOS << RATE_FRACTION_BITS`.
        Some(self.nanos + ((elapsed_ticks * self.rate) >> RATE_FRACTION_BITS))
    }

    /// Moves the anchor to a reading of the system clock that was made between two readings of the counter.
    ///
    /// The reading is ignored if it was interrupted, or if it follows the last one too closely to measure a rate.
    pub(super) fn observe(&mut self, ticks_before: u64, nanos: u64, ticks_after: u64) {
        let reading_ticks = ticks_after.wrapping_sub(ticks_before);
        let quickest = self.quickest_reading.unwrap_or(u64::MAX).min(reading_ticks);
        self.quickest_reading = Some(quickest);
        let slack_ticks = (READING_SLACK_NANOS << RATE_FRACTION_BITS) / self.rate.max(1);
        let was_interrupted = reading_ticks.saturating_sub(slack_ticks) / 2 > quickest;
        let baseline = nanos.saturating_sub(self.nanos);
        if was_interrupted || baseline < MIN_BASELINE_NANOS {
            return;
        }

        let ticks = ticks_before.midpoint(ticks_after);
        let elapsed_ticks = ticks.wrapping_sub(self.ticks).max(1);
        let rate = (u128::from(baseline) << RATE_FRACTION_BITS) / u128::from(elapsed_ticks);
        let rate = u64::try_from(rate).unwrap_or(0);
        let is_steady = (1..=SLOWEST_RATE).contains(&rate) && rate.abs_diff(self.rate) <= rate / RATE_TOLERANCE;
        let valid_nanos = baseline.saturating_mul(2).min(MAX_VALID_NANOS);

        self.valid_ticks = if is_steady { (valid_nanos << RATE_FRACTION_BITS) / rate } else { 0 };
        self.reach_ticks = self.valid_ticks;
        self.ticks = ticks;
        self.nanos = nanos;
        self.rate = rate;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    struct Accuracy {
        worst_error_nanos: u64,
        /// The share of readings that had to ask the system.
        slow_share: f64,
    }

    /// Reads the time every microsecond for two simulated seconds, from a counter that `ticks_at` describes.
    fn simulate(ticks_at: impl Fn(u64) -> u64) -> Accuracy {
        const READINGS: u64 = 2_000_000;
        let mut anchor = Anchor::default();
        let mut worst_error_nanos = 0;
        let mut slow_readings = 0;
        for reading in 1..=READINGS {
            let nanos = 5_000_000_000 + reading * 1000;
            match anchor.nanos_at(ticks_at(nanos)) {
                Some(estimate) => worst_error_nanos = estimate.abs_diff(nanos).max(worst_error_nanos),
                None => {
                    slow_readings += 1;
                    let jitter = slow_readings % 20;
                    anchor.observe(ticks_at(nanos - 10 - jitter), nanos, ticks_at(nanos + 20));
                }
            }
        }
        Accuracy { worst_error_nanos, slow_share: slow_readings as f64 / READINGS as f64 }
    }

    #[test]
    fn a_steady_counter_gives_the_system_time() {
        let accuracy = simulate(|nanos| nanos * 26 / 10 + 77);
        assert!(accuracy.worst_error_nanos < 50 && accuracy.slow_share < 0.001, "{accuracy:?}");
    }

    /// Most Arm processors count at 19.2 to 62.5 MHz. Newer ones count nanoseconds, but may do so in steps.
    #[test]
    fn a_coarse_counter_is_right_to_a_few_steps_although_readings_are_interrupted() {
        const READINGS: u64 = 1_000_000;
        for (step_nanos, ticks_per_step) in [(52, 1), (40, 1), (16, 1), (40, 40)] {
            let ticks_at = |nanos: u64| nanos / step_nanos * ticks_per_step;
            // The system clock comes from the same counter.
            let system_time_at = |nanos: u64| nanos / step_nanos * step_nanos;
            let mut anchor = Anchor::default();
            let mut slow_readings = 0;
            for reading in 1..=READINGS {
                let nanos = 5_000_000_000 + reading * 1013;
                if let Some(estimate) = anchor.nanos_at(ticks_at(nanos)) {
                    assert!(estimate.abs_diff(nanos) <= 4 * step_nanos, "{step_nanos}: {estimate} at {nanos}");
                    continue;
                }
                slow_readings += 1;
                let delay = if slow_readings % 7 == 0 { 900 } else { 20 };
                anchor.observe(ticks_at(nanos - 15), system_time_at(nanos), ticks_at(nanos + delay));
            }
            assert!(slow_readings < READINGS / 1000, "{step_nanos}: {slow_readings}");
        }
    }

    #[test]
    fn a_counter_that_jumps_does_not_move_the_time() {
        for jump in [1 << 40, -(1 << 30)] {
            let accuracy = simulate(|nanos| {
                let offset = if nanos > 6_000_000_000 { jump } else { 0 };
                (nanos * 3).wrapping_add_signed(offset)
            });
            assert!(accuracy.worst_error_nanos < 50 && accuracy.slow_share < 0.001, "{accuracy:?}");
        }
    }

    #[test]
    fn the_reach_ends_at_a_deadline_and_the_anchor_stays_valid() {
        let mut anchor = Anchor::default();
        for nanos in [1_000_000, 2_000_000] {
            anchor.observe(2 * nanos, nanos, 2 * nanos);
        }
        anchor.limit_reach(Some(2_250_000));
        assert_eq!(anchor.nanos_at(4_499_998), Some(2_249_999));
        assert_eq!(anchor.nanos_at(4_500_000), None);
        assert_eq!(anchor.nanos_beyond_reach(4_500_000), Some(2_250_000));
    }

    #[test]
    fn a_counter_that_stands_still_is_never_used() {
        assert_eq!(simulate(|_| 42), Accuracy { worst_error_nanos: 0, slow_share: 1.0 });
    }
}
