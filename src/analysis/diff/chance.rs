//! How likely it is that runs differ as they do by noise alone.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// Runs that agree more closely than the histograms can tell are taken to differ by this part.
const LEAST_SPREAD: f64 = 0.005;
/// From this many runs on, a fifth at either end can be set aside.
const TRIMMABLE: usize = 5;

pub(super) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

pub(super) fn deviation(values: &[f64]) -> f64 {
    values.std_dev()
}

/// The chance that `high` lies this far above `low` if both come from one source. `None` with too few values.
///
/// It is a t-test on the logarithms, since noise multiplies. One disturbed run would blind that, so with enough runs it
/// is also made on trimmed means (Yuen's test), and the better of the two counts double.
pub(super) fn chance(low: &[f64], high: &[f64]) -> Option<f64> {
    let plain = t_test(Sample::new(low, false), Sample::new(high, false))?;
    if low.len().max(high.len()) < TRIMMABLE {
        return Some(plain);
    }
    Some(2.0 * plain.min(t_test(Sample::new(low, true), Sample::new(high, true))?))
}

struct Sample {
    /// How many values were kept.
    len: f64,
    mean: f64,
    /// The square of the mean's standard error. Not a number for one value.
    error: f64,
}

impl Sample {
    fn new(values: &[f64], trims: bool) -> Sample {
        let mut logs: Vec<f64> = values.iter().map(|value| value.max(1.0).ln()).collect();
        logs.sort_by(f64::total_cmp);
        let cut = if trims { logs.len() / TRIMMABLE } else { 0 };
        let kept = &logs[cut..logs.len() - cut];
        let (len, all) = (kept.len() as f64, logs.len() as f64);
        let variance = logs.iter().map(|log| log.clamp(kept[0], kept[kept.len() - 1])).variance();
        let variance = variance.max(LEAST_SPREAD * LEAST_SPREAD);
        Sample { len, mean: kept.mean(), error: (all - 1.0) * variance / (len * (len - 1.0)) }
    }
}

fn t_test(low: Sample, high: Sample) -> Option<f64> {
    let (few, many) = if low.len < high.len { (&low, &high) } else { (&high, &low) };
    let (error, freedom) = if few.len > 1.0 {
        let error = low.error + high.error;
        let welch = error.powi(2) / [few, many].iter().map(|side| side.error.powi(2) / (side.len - 1.0)).sum::<f64>();
        (error, if few.len == many.len { 2.0 * few.len - 2.0 } else { welch })
    } else if many.len > 2.0 {
        // A single run is taken to vary as those of the other side do.
        (many.error * (many.len + 1.0), many.len - 1.0)
    } else {
        return None;
    };
    Some(StudentsT::new(0.0, 1.0, freedom).ok()?.sf((high.mean - low.mean) / error.sqrt()))
}
