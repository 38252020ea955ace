//! From our log-linear histograms to OTLP's exponential ones.
//!
//! The bounds of the two do not line up, so each of our buckets goes whole to the one that holds its middle. A sample
//! is thus at most 0.4% outside the bucket that counts it. The count, sum, minimum and maximum stay exact.

use std::collections::BTreeMap;

use super::points::Scale;
use crate::otlp::wire::Put;
use crate::record::{Distribution, Histogram, Number, varint};

/// Buckets that are 2.2% wide. Finer ones would get one or two of ours by chance, and show steps that are not there.
const FINEST_SCALE: i32 = 5;
/// The specification's default, which backends are ready for.
const MOST_BUCKETS: i32 = 160;

#[derive(Clone, Default)]
pub(super) struct Exponential {
    sum: Number,
    /// Of `sum`.
    scale: Scale,
    min: Option<f64>,
    max: Option<f64>,
    zeros: u64,
    /// The positive and the negative ones, by their index at the finest scale.
    sides: [BTreeMap<i32, u64>; 2],
}

impl Exponential {
    /// In seconds.
    pub(super) fn of_times(times: &Distribution) -> Exponential {
        let sum = Number::Int(times.sum().as_nanos() as i128);
        let [min, max] = [times.min(), times.max()].map(|time| Some(time.as_secs_f64()));
        let mut all = Exponential { sum, scale: Scale::NANOS_TO_SECONDS, min, max, ..Exponential::default() };
        for bucket in times.buckets() {
            all.count_in(bucket.low.as_secs_f64().midpoint(bucket.high.as_secs_f64()), bucket.count);
        }
        all
    }

    pub(super) fn of_values(values: &Histogram, multiplier: f64) -> Exponential {
        let [a, b] = [values.min(), values.max()].map(|value| value.as_f64() * multiplier);
        let (sum, scale, min, max) = (values.sum(), Scale::Times(multiplier), Some(a.min(b)), Some(a.max(b)));
        let mut all = Exponential { sum, scale, min, max, ..Exponential::default() };
        for bucket in values.buckets() {
            let near = if bucket.low < 0.0 { bucket.high } else { bucket.low };
            // A narrow bucket that starts at a whole number most likely holds just that. It must not depend on the
            // samples, or counts could move between buckets from one export to the next.
            let is_whole = bucket.high - bucket.low <= 1.0 && near.fract() == 0.0;
            let value = if is_whole { near } else { bucket.low.midpoint(bucket.high) };
            all.count_in(value * multiplier, bucket.count);
        }
        all
    }

    fn count_in(&mut self, value: f64, count: u64) {
        let total = if value == 0.0 {
            &mut self.zeros
        } else {
            // A bucket holds its upper bound.
            let index = (value.abs().min(f64::MAX).log2() * f64::from(1 << FINEST_SCALE)).ceil() as i32 - 1;
            self.sides[usize::from(value < 0.0)].entry(index).or_default()
        };
        *total = total.saturating_add(count);
    }

    pub(super) fn count(&self) -> u64 {
        self.sides.iter().flat_map(BTreeMap::values).fold(self.zeros, |sum, &count| sum.saturating_add(count))
    }

    /// The samples that `earlier` did not have yet. Their extremes are known only where they are the run's.
    pub(super) fn since(&self, earlier: &Exponential) -> Exponential {
        let side = |side: usize| {
            let before = |index| earlier.sides[side].get(&index).copied().unwrap_or(0);
            let counts = self.sides[side].iter().map(|(&index, count)| (index, count.saturating_sub(before(index))));
            counts.filter(|&(_, count)| count > 0).collect()
        };
        Exponential {
            sum: self.sum.minus(earlier.sum),
            scale: self.scale,
            min: self.min.filter(|_| self.min != earlier.min),
            max: self.max.filter(|_| self.max != earlier.max),
            zeros: self.zeros.saturating_sub(earlier.zeros),
            sides: [side(0), side(1)],
        }
    }

    /// Puts its fields of an `ExponentialHistogramDataPoint`.
    pub(super) fn put(&self, point: &mut Vec<u8>) {
        let ends = self.sides.each_ref().map(|side| side.keys().next().zip(side.keys().next_back()));
        let fits =
            |shift: &i32| ends.iter().flatten().all(|&(low, high)| (high >> shift) - (low >> shift) < MOST_BUCKETS);
        // Every float is within 17 bits at the finest scale.
        let shift = (0..10).find(fits).unwrap_or(10);

        point.fixed64(4, self.count());
        point.double(5, self.scale.apply(self.sum));
        point.number(6, varint::zigzag((FINEST_SCALE - shift).into()));
        point.fixed64(7, self.zeros);
        for ((field, side), ends) in (8..).zip(&self.sides).zip(ends) {
            let Some((first, last)) = ends.map(|(low, high)| (low >> shift, high >> shift)) else { continue };
            let mut counts = vec![0u64; (last - first + 1) as usize];
            for (index, &count) in side {
                let total = &mut counts[((index >> shift) - first) as usize];
                *total = total.saturating_add(count);
            }
            point.message(field, |buckets| {
                buckets.number(1, varint::zigzag(first.into()));
                buckets.message(2, |packed| counts.iter().for_each(|&count| varint::put(packed, count)));
            });
        }
        self.min.iter().for_each(|&min| point.double(12, min));
        self.max.iter().for_each(|&max| point.double(13, max));
    }
}
