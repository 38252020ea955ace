//! The first, the mean and the deviation of some durations.

use std::time::Duration;

/// Durations, summed up without a histogram. With no samples, all its figures are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    count: u64,
    first: Duration,
    sum: Duration,
    min: Duration,
    max: Duration,
    /// The sum of the squared distances from the mean, in nanoseconds squared.
    squares: f64,
}

impl Spread {
    pub(super) fn add(&mut self, time: Duration) {
        self.merge(&Spread { count: 1, first: time, sum: time, min: time, max: time, squares: 0.0 });
    }

    /// Chan's formula, which does not lose a small deviation of large times.
    pub(super) fn merge(&mut self, later: &Spread) {
        if self.count == 0 {
            *self = *later;
        } else if later.count > 0 {
            let (ours, theirs, apart) = (self.count as f64, later.count as f64, later.nanos() - self.nanos());
            self.squares += later.squares + apart * apart * ours * theirs / (ours + theirs);
            (self.count, self.sum) = (self.count + later.count, self.sum.saturating_add(later.sum));
            (self.min, self.max) = (self.min.min(later.min), self.max.max(later.max));
        }
    }

    fn nanos(&self) -> f64 {
        self.sum.as_nanos() as f64 / self.count.max(1) as f64
    }

    /// The number of samples.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The first sample, which often has the warming up in it.
    pub fn first(&self) -> Duration {
        self.first
    }

    /// The total.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// The smallest sample.
    pub fn min(&self) -> Duration {
        self.min
    }

    /// The largest sample.
    pub fn max(&self) -> Duration {
        self.max
    }

    /// The mean, to the nearest nanosecond.
    pub fn mean(&self) -> Duration {
        Duration::from_nanos(self.nanos().round() as u64)
    }

    /// The standard deviation of the samples as a whole population, to the nearest nanosecond.
    pub fn deviation(&self) -> Duration {
        Duration::from_nanos((self.squares / self.count.max(1) as f64).sqrt().round() as u64)
    }
}
