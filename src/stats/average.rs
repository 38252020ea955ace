//! Exponential averages.
//!
//! An average cannot be split into the parts before and after a `reset()`, so each series keeps two: one for the whole
//! run and one for the time since the last reset.

use crate::os::unlikely;

/// A value for each of the two periods. They are adjacent, so that one vector instruction can update both.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct PerPeriod<T> {
    pub(super) run: T,
    pub(super) since_reset: T,
}

/// The factors in `average = γ·average + (1−γ)·sample`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Weights {
    /// γ, stored twice so that it loads as a vector.
    old: PerPeriod<f64>,
    new: f64,
}

impl Weights {
    pub(super) fn new(gamma: f64) -> Weights {
        Weights { old: PerPeriod { run: gamma, since_reset: gamma }, new: 1.0 - gamma }
    }
}

/// The two averages of one series of samples.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Averages {
    pub(super) values: PerPeriod<f64>,
    samples: PerPeriod<u64>,
}

impl Averages {
    /// Adds a sample, and returns a copy of the new state. An average starts at its first sample.
    #[inline(always)]
    pub(super) fn add(&mut self, sample: f64, weights: &Weights) -> Averages {
        let mut values = PerPeriod {
            run: weights.old.run * self.values.run + weights.new * sample,
            since_reset: weights.old.since_reset * self.values.since_reset + weights.new * sample,
        };
        if self.samples.since_reset == 0 {
            unlikely();
            values.since_reset = sample;
            if self.samples.run == 0 {
                values.run = sample;
            }
        }
        let samples = PerPeriod { run: self.samples.run + 1, since_reset: self.samples.since_reset + 1 };
        let next = Averages { values, samples };
        *self = next;
        next
    }

    pub(super) fn is_empty(&self) -> bool {
        self.samples.run == 0
    }

    /// Merges in another thread's averages, weighting each by its number of samples.
    pub(super) fn merge(&mut self, other: &Averages) {
        merge_one(&mut self.values.run, &mut self.samples.run, other.values.run, other.samples.run);
        merge_one(
            &mut self.values.since_reset,
            &mut self.samples.since_reset,
            other.values.since_reset,
            other.samples.since_reset,
        );
    }

    /// Takes over the average of `other` for each period that has no sample yet.
    pub(super) fn fill_from(&mut self, other: &Averages) {
        if self.samples.run == 0 {
            self.values.run = other.values.run;
            self.samples.run = other.samples.run;
        }
        if self.samples.since_reset == 0 {
            self.values.since_reset = other.values.since_reset;
            self.samples.since_reset = other.samples.since_reset;
        }
    }

    pub(super) fn reset(&mut self) {
        self.values.since_reset = 0.0;
        self.samples.since_reset = 0;
    }
}

/// In this form, merging into an empty average copies the other one exactly.
fn merge_one(value: &mut f64, samples: &mut u64, other_value: f64, other_samples: u64) {
    if other_samples > 0 {
        *samples += other_samples;
        *value += (other_value - *value) * (other_samples as f64 / *samples as f64);
    }
}
