//! Exponential averages.

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Average {
    pub(super) value: f64,
    samples: u64,
}

impl Average {
    #[inline(always)]
    pub(super) fn add(&mut self, sample: u64, gamma: f64) {
        // No time reaches 2⁶³ ns, and the signed conversion is one instruction.
        let sample = sample as i64 as f64;
        self.value = if self.samples == 0 { sample } else { gamma * self.value + (1.0 - gamma) * sample };
        self.samples += 1;
    }

    /// Weighs each by its share of the samples. Merging into an empty one changes no bit.
    pub(super) fn merge(&mut self, other: Average) {
        if other.samples > 0 {
            self.samples += other.samples;
            self.value += (other.value - self.value) * (other.samples as f64 / self.samples as f64);
        }
    }
}

/// An average cannot be taken apart, so `reset()` needs one of its own.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Averages {
    pub(super) run: Average,
    pub(super) since_reset: Average,
}

impl Averages {
    #[inline(always)]
    pub(super) fn add(&mut self, sample: u64, gamma: f64) {
        self.run.add(sample, gamma);
        self.since_reset.add(sample, gamma);
    }

    pub(super) fn merge(&mut self, other: Averages) {
        self.run.merge(other.run);
        self.since_reset.merge(other.since_reset);
    }

    pub(super) fn reset(&mut self) {
        self.since_reset = Average::default();
    }
}
