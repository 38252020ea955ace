//! The histogram that samples are counted into.
//!
//! A whole HDR histogram is too large for each thread and section, and a section's times span few doublings. So it has
//! counts only from the lowest doubling that it has seen to the highest.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::record::bucket_of;

/// The exponent of a float and the top seven bits of its fraction number the 128 steps of each doubling.
const STEP_SHIFT: u32 = f64::MANTISSA_DIGITS - 1 - 7;
const STEPS: usize = 128;

#[inline(always)]
fn step_of(nanos: f64) -> usize {
    (nanos.to_bits() >> STEP_SHIFT) as usize
}

#[derive(Debug, Default)]
pub(super) struct Buckets {
    first: usize,
    counts: Vec<u32>,
    /// By step: samples of zero, and what has overflowed the narrow counts.
    others: BTreeMap<usize, u64>,
}

impl Buckets {
    /// The count of a sample's step, if there is one and it has room for one more.
    #[inline(always)]
    pub(super) fn place_for(&mut self, nanos: f64) -> Option<&mut u32> {
        self.counts.get_mut(step_of(nanos).wrapping_sub(self.first)).filter(|count| **count < u32::MAX)
    }

    /// The steps that it must have to count `step` too.
    fn range_with(&self, step: usize) -> Range<usize> {
        let (start, held) = (step / STEPS * STEPS, self.first..self.first + self.counts.len());
        match step {
            0 => held,
            _ if held.is_empty() => start..start + STEPS,
            _ => held.start.min(start)..held.end.max(start + STEPS),
        }
    }

    /// How many more bytes it takes to count this sample.
    pub(super) fn growth_for(&self, nanos: f64) -> usize {
        (self.range_with(step_of(nanos)).len() - self.counts.len()) * size_of::<u32>()
    }

    pub(super) fn count(&mut self, nanos: f64) {
        let (step, range) = (step_of(nanos), self.range_with(step_of(nanos)));
        if range.len() > self.counts.len() {
            let mut counts = vec![0; range.len()];
            counts[self.first.saturating_sub(range.start)..][..self.counts.len()].copy_from_slice(&self.counts);
            (self.first, self.counts) = (range.start, counts);
        }
        if let Some(count) = self.place_for(nanos) {
            *count += 1;
        } else {
            let full = self.counts.get_mut(step.wrapping_sub(self.first)).map_or(0, std::mem::take);
            *self.others.entry(step).or_default() += u64::from(full) + 1;
        }
    }

    /// Takes the counts out, each with its bucket. A bucket can come twice.
    pub(super) fn drain(&mut self) -> Vec<(u16, u64)> {
        let counts = (self.first..).zip(&mut self.counts).filter(|(_, count)| **count > 0);
        let counts = counts.map(|(step, count)| (step, u64::from(std::mem::take(count))));
        let others =
            self.others.iter_mut().filter(|(_, count)| **count > 0).map(|(&step, count)| (step, std::mem::take(count)));
        counts
            .chain(others)
            .map(|(step, count)| (bucket_of(f64::from_bits((step as u64) << STEP_SHIFT) as u64) as u16, count))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sample_lands_in_its_hdr_bucket() {
        let mut buckets = Buckets::default();
        for nanos in (0..600).chain((8..53).rev().flat_map(|bit| [(1 << bit) - 1, 1 << bit, 3 << (bit - 1)])).rev() {
            buckets.count(nanos as f64);
            assert_eq!(buckets.drain(), [(bucket_of(nanos) as u16, 1)], "{nanos}");
        }
    }

    #[test]
    fn a_count_goes_on_past_32_bits() {
        let mut buckets = Buckets::default();
        buckets.count(128.0);
        buckets.counts[0] = u32::MAX - 1;
        (0..3).for_each(|_| buckets.count(128.0));
        assert_eq!(buckets.drain(), [(128, 1), (128, 1 << 32)]);
        assert_eq!(buckets.drain(), []);
    }
}
