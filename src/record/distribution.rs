//! A set of durations: exact totals, and a histogram.

use std::time::Duration;

/// Every `u64` has a bucket: one for each value below 256, then 128 for each doubling. This is the layout of an HDR
/// histogram with two significant digits, and the middle of a bucket is within 0.4% of any value in it.
const BUCKETS: usize = 58 * 128;

#[inline(always)]
pub(crate) fn bucket_of(nanos: u64) -> usize {
    let shift = (nanos | 255).ilog2() - 7;
    shift as usize * 128 + (nanos >> shift) as usize
}

/// The lowest and the highest value of a bucket.
fn bounds(bucket: u16) -> (u64, u64) {
    let shift = (bucket / 128).saturating_sub(1);
    let low = u64::from(bucket - shift * 128) << shift;
    (low, low + ((1 << shift) - 1))
}

/// Adds counts to buckets that are in order, and leaves them in order.
pub(crate) fn merge_buckets(buckets: &mut Vec<(u16, u64)>, more: &[(u16, u64)]) {
    // The stable sort finds the sorted runs and merges them in one pass.
    buckets.extend_from_slice(more);
    buckets.sort_by_key(|&(bucket, _)| bucket);
    buckets.dedup_by(|next, kept| {
        let same = next.0 == kept.0;
        if same {
            kept.1 = kept.1.saturating_add(next.1);
        }
        same
    });
}

/// The nearest-rank percentile of `count` samples: an extreme, or the `middle` of the bucket that holds it.
pub(super) fn at_rank<B, T>(
    percent: f64,
    count: u64,
    mut buckets: impl Iterator<Item = (B, u64)>,
    [min, max]: [T; 2],
    middle: impl FnOnce(B) -> T,
) -> T {
    // The product can land a hair above a whole number that it should equal, as 99.9% of 1,000 does.
    let rank = (percent / 100.0 * count as f64 * (1.0 - 4.0 * f64::EPSILON)).ceil() as u64;
    let mut seen = 0u64;
    let found = buckets.find(|&(_, count)| {
        seen = seen.saturating_add(count);
        seen >= rank
    });
    match found {
        _ if rank <= 1 => min,
        Some((bucket, _)) if rank < count => middle(bucket),
        _ => max,
    }
}

/// The durations of a section's calls, or the intervals between them.
///
/// The count, sum, minimum and maximum are exact. Percentiles are within 1%. With no samples, all are zero.
///
/// ```
/// # use std::time::Duration;
/// # use tracing_subscriber::prelude::*;
/// # let clock = tracing_timeline::ManualClock::new();
/// # let (layer, guard) = tracing_timeline::builder().with_clock(clock.clone()).build()?;
/// # let _default = tracing_subscriber::registry().with(layer).set_default();
/// for micros in 1..=100 {
///     tracing::info_span!("load").in_scope(|| clock.advance(Duration::from_micros(micros)));
/// }
///
/// let snapshot = guard.snapshot();
/// let wall = &snapshot.section("load").unwrap().figures.wall;
/// assert_eq!((wall.count(), wall.max()), (100, Duration::from_micros(100)));
/// assert!(wall.percentile(90.0).abs_diff(Duration::from_micros(90)) < Duration::from_nanos(900));
/// # Ok::<(), tracing_timeline::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Distribution {
    pub(crate) count: u64,
    pub(crate) sum: Duration,
    pub(crate) min: u64,
    pub(crate) max: u64,
    /// In nanoseconds.
    pub(crate) ema: f64,
    /// The buckets that are not empty, in order, with their counts.
    pub(crate) buckets: Vec<(u16, u64)>,
}

/// One step of a histogram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bucket {
    /// The lowest value that it takes.
    pub low: Duration,
    /// The highest value that it takes.
    pub high: Duration,
    /// How many samples fell into it.
    pub count: u64,
}

impl Distribution {
    /// The number of samples.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The total.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// The smallest sample.
    pub fn min(&self) -> Duration {
        Duration::from_nanos(self.min)
    }

    /// The largest sample.
    pub fn max(&self) -> Duration {
        Duration::from_nanos(self.max)
    }

    /// The mean, to the nearest nanosecond.
    pub fn mean(&self) -> Duration {
        let count = u128::from(self.count.max(1));
        Duration::from_nanos(u64::try_from((self.sum.as_nanos() + count / 2) / count).unwrap_or(u64::MAX))
    }

    /// The exponential average, `avg = γ·avg + (1−γ)·sample`, to the nearest nanosecond.
    ///
    /// Each thread keeps its own, started at its first sample, and they are merged by their shares of the samples.
    pub fn ema(&self) -> Duration {
        Duration::from_nanos(self.ema.round() as u64)
    }

    /// The smallest sample that `percent` of the samples do not exceed, within 1%: 50.0 is the median.
    pub fn percentile(&self, percent: f64) -> Duration {
        let buckets = self.buckets.iter().copied();
        Duration::from_nanos(at_rank(percent, self.count, buckets, [self.min, self.max], |bucket| {
            let (low, high) = bounds(bucket);
            low.midpoint(high).max(self.min).min(self.max)
        }))
    }

    /// The buckets that hold samples, in order.
    pub fn buckets(&self) -> impl Iterator<Item = Bucket> + '_ {
        self.buckets.iter().map(|&(bucket, count)| {
            let (low, high) = bounds(bucket);
            Bucket { low: Duration::from_nanos(low), high: Duration::from_nanos(high), count }
        })
    }

    /// The same buckets as an HDR histogram of nanoseconds with two significant digits.
    pub fn to_hdr(&self) -> hdrhistogram::Histogram<u64> {
        let mut histogram = hdrhistogram::Histogram::new_with_max(self.max.max(2), 2)
            .unwrap_or_else(|error| unreachable!("two digits and a maximum of 2 or more are valid: {error}"));
        for &(bucket, count) in &self.buckets {
            histogram.saturating_record_n(bounds(bucket).1.min(self.max), count);
        }
        histogram
    }

    /// Takes in the samples of `other`.
    pub fn merge(&mut self, other: &Distribution) {
        if other.count == 0 {
            return;
        }
        self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
        self.max = self.max.max(other.max);
        self.sum = self.sum.saturating_add(other.sum);
        self.count = self.count.saturating_add(other.count);
        self.ema += (other.ema - self.ema) * (other.count as f64 / self.count as f64);
        merge_buckets(&mut self.buckets, &other.buckets);
    }

    /// Puts together what a capture holds. `None` if the parts cannot be right.
    pub(crate) fn from_parts(sum: Duration, min: u64, max: u64, ema: f64, buckets: Vec<(u16, u64)>) -> Option<Self> {
        let count = buckets.iter().try_fold(0u64, |sum, &(_, count)| sum.checked_add(count))?;
        let is_sound = buckets.is_sorted_by(|a, b| a.0 < b.0)
            && buckets.iter().all(|&(bucket, count)| usize::from(bucket) < BUCKETS && count > 0)
            && min <= max
            && ema.is_finite();
        is_sound.then_some(Distribution { count, sum, min, max, ema, buckets })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(samples: impl IntoIterator<Item = u64>) -> Distribution {
        let mut all = Distribution::default();
        for nanos in samples {
            let buckets = vec![(bucket_of(nanos) as u16, 1)];
            all.merge(&Distribution::from_parts(Duration::from_nanos(nanos), nanos, nanos, 0.0, buckets).unwrap());
        }
        all
    }

    #[test]
    fn buckets_cover_every_value_once() {
        let mut next = 0;
        for bucket in 0..BUCKETS {
            let (low, high) = bounds(bucket as u16);
            assert_eq!((low, bucket_of(low), bucket_of(high)), (next, bucket, bucket));
            assert!(high - low <= low / 128);
            next = high.wrapping_add(1);
        }
        assert_eq!(next, 0);
    }

    #[test]
    fn a_percentile_is_the_nearest_rank() {
        let all = of((1..=1000).map(|i| if i == 1000 { 1_000_000 } else { i / 10 }));
        let at = |percent| all.percentile(percent).as_nanos();
        assert_eq!(
            [at(0.0), at(50.0), at(99.0), at(99.9), at(99.91), at(100.0)],
            [0, 50, 99, 99, 1_000_000, 1_000_000]
        );
        assert_eq!([at(-1.0), at(f64::NAN), at(200.0)], [0, 0, 1_000_000]);
        assert_eq!(Distribution::default().percentile(50.0), Duration::ZERO);
    }

    #[test]
    fn the_hdr_histogram_has_the_same_buckets() {
        let samples = [0, 1, 255, 256, 257, 1_000_000, 1_000_001, 2_592_000_000_000_000, u64::MAX];
        let mut expected = hdrhistogram::Histogram::<u64>::new_with_max(u64::MAX, 2).unwrap();
        samples.iter().for_each(|&sample| expected.record(sample).unwrap());
        assert!(of(samples).to_hdr() == expected);
        assert!(Distribution::default().to_hdr().is_empty());
    }
}
