//! Exponential averages.

use crate::os::unlikely;

/// The last dozen samples carry most of the weight.
pub(crate) const DEFAULT_GAMMA: f64 = 0.85;

/// Which of a pair of averages. An average cannot be taken apart, so `reset()` needs one of its own.
pub(super) const RUN: usize = 0;
pub(super) const SINCE_RESET: usize = 1;

/// The weights of the average so far, and of a new sample.
#[derive(Clone, Copy, Debug)]
pub(super) struct Weights([f64; 2], f64);

impl Weights {
    pub(super) fn new(gamma: f64) -> Weights {
        Weights([gamma; 2], 1.0 - gamma)
    }
}

/// The two sit side by side, so that one instruction serves both.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Averages {
    pub(super) values: [f64; 2],
    samples: [u64; 2],
}

impl Averages {
    /// Gives the new state, for the sheet.
    #[inline(always)]
    pub(super) fn add(&mut self, sample: f64, Weights(old, new): &Weights) -> Averages {
        let mut values =
            [old[RUN] * self.values[RUN] + new * sample, old[SINCE_RESET] * self.values[SINCE_RESET] + new * sample];
        if self.samples[SINCE_RESET] == 0 {
            unlikely();
            values = [if self.samples[RUN] == 0 { sample } else { values[RUN] }, sample];
        }
        let next = Averages { values, samples: [self.samples[RUN] + 1, self.samples[SINCE_RESET] + 1] };
        *self = next;
        next
    }

    pub(super) fn is_empty(&self) -> bool {
        self.samples[RUN] == 0
    }

    /// Weighs each by its share of the samples. Merging into empty ones changes no bit.
    pub(super) fn merge(&mut self, other: &Averages) {
        for which in [RUN, SINCE_RESET].into_iter().filter(|&which| other.samples[which] > 0) {
            self.samples[which] += other.samples[which];
            self.values[which] +=
                (other.values[which] - self.values[which]) * (other.samples[which] as f64 / self.samples[which] as f64);
        }
    }

    pub(super) fn reset(&mut self) {
        (self.values[SINCE_RESET], self.samples[SINCE_RESET]) = (0.0, 0);
    }
}
