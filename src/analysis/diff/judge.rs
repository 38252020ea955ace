//! Whether one section has changed.

use std::time::Duration;

use super::chance::{chance, deviation, median};
use super::{Change, Comparison, DiffOptions, ENOUGH_RUNS, Measure, Side};
use crate::analysis::Name;
use crate::record::{Distribution, Figures};

/// The chance of finding any regression among all sections where there is none, before the floors lower it further.
const FALSE_ALARMS: f64 = 0.01;
/// Without enough runs: how many calls each must have, and how many times the threshold and the floor it takes.
const FEWEST_CALLS: u64 = 10;
const THRESHOLDS: f64 = 2.5;
const FLOORS: f64 = 20.0;

pub(super) struct Judge<'a> {
    pub(super) options: &'a DiffOptions,
    /// How many each side has.
    pub(super) runs: [usize; 2],
    /// How many both sides have.
    pub(super) sections: usize,
}

/// The figures of a section in each base run that has it, and in each new one.
type Sides<'a> = [Vec<&'a Figures>; 2];

impl Judge<'_> {
    pub(super) fn compare(&self, section: Name, sides: &Sides<'_>) -> Comparison {
        let is_usual = |side: usize| 2 * sides[side].len() > self.runs[side];
        let (change, measure) = match sides {
            [base, _] if base.is_empty() => {
                (if is_usual(1) { Change::Came } else { Change::Uncertain }, Measure::Median)
            }
            [_, new] if new.is_empty() => (if is_usual(0) { Change::Went } else { Change::Uncertain }, Measure::Median),
            _ => {
                let [median, mean] =
                    [Measure::Median, Measure::Mean].map(|measure| (self.time(sides, measure), measure));
                if mean.0 < median.0 { mean } else { median }
            }
        };
        let [base, new] = sides.each_ref().map(|runs| side(runs, measure));
        Comparison {
            section,
            change,
            calls_changed: base.is_some() && new.is_some() && self.calls(sides),
            measure,
            base,
            new,
        }
    }

    fn time(&self, sides: &Sides<'_>, measure: Measure) -> Change {
        let [base, new] = sides.each_ref().map(|runs| times(runs, measure));
        let (low, high, change) = match median(&base) < median(&new) {
            true => (0, 1, Change::Slower),
            false => (1, 0, Change::Faster),
        };
        let times = [base, new];
        if !self.passes(median(&times[low]), median(&times[high]), 1.0, 1.0) {
            return Change::Unchanged;
        }
        let has_shifted = |low: &&Figures| sides[high].iter().all(|high| self.has_shifted(&low.wall, &high.wall));
        let is_few = self.runs.iter().all(|&runs| runs < ENOUGH_RUNS);
        let is_sure = self.is_beyond_spread(&times[low], &times[high])
            || (is_few && measure == Measure::Median && sides[low].iter().all(has_shifted));
        if is_sure { change } else { Change::Uncertain }
    }

    /// Whether the step from `low` to `high` nanoseconds passes so many times the threshold and the floor.
    fn passes(&self, low: f64, high: f64, thresholds: f64, floors: f64) -> bool {
        let least = (thresholds * self.options.threshold * low).max(floors * self.options.floor.as_nanos() as f64);
        high > low && high - low >= least
    }

    fn is_beyond_spread(&self, low: &[f64], high: &[f64]) -> bool {
        // Each section has two measures.
        chance(low, high).is_some_and(|chance| chance * (2 * self.sections) as f64 <= FALSE_ALARMS)
    }

    /// For lack of runs: whether the median has moved far, and the quickest calls with it. A busy machine delays some
    /// calls and seldom the quickest, and the spread of the calls says how well the median is known.
    fn has_shifted(&self, low: &Distribution, high: &Distribution) -> bool {
        let at = |wall: &Distribution, percent: f64| wall.percentile(percent).as_nanos() as f64;
        // Three standard errors of the median's rank.
        let margin = |wall: &Distribution| 150.0 / (wall.count() as f64).sqrt();
        low.count().min(high.count()) >= FEWEST_CALLS
            && self.passes(at(low, 50.0), at(high, 50.0), THRESHOLDS, FLOORS)
            && self.passes(at(low, 5.0), at(high, 5.0), 2.0, 1.0)
            && self.passes(at(low, 0.0), at(high, 0.0), 1.0, 1.0)
            && at(low, 50.0 + margin(low)) < at(high, 50.0 - margin(high))
    }

    fn calls(&self, sides: &Sides<'_>) -> bool {
        let mut calls = sides.each_ref().map(|runs| each(runs, |figures| figures.calls() as f64));
        calls.sort_by(|a, b| median(a).total_cmp(&median(b)));
        let [low, high] = calls;
        let is_apart = low.iter().all(|low| high.iter().all(|high| low < high));
        let is_steady = [&low, &high].iter().all(|calls| calls.iter().all(|&count| count == calls[0]));
        self.passes(median(&low), median(&high), 1.0, 0.0)
            && ((is_apart && is_steady) || self.is_beyond_spread(&low, &high))
    }
}

fn each(runs: &[&Figures], figure: impl Fn(&Figures) -> f64) -> Vec<f64> {
    runs.iter().map(|figures| figure(figures)).collect()
}

/// In nanoseconds.
fn times(runs: &[&Figures], measure: Measure) -> Vec<f64> {
    each(runs, |figures| match measure {
        Measure::Median => figures.wall.percentile(50.0).as_nanos() as f64,
        Measure::Mean => figures.wall.mean().as_nanos() as f64,
    })
}

fn side(runs: &[&Figures], measure: Measure) -> Option<Side> {
    let (times, nanos) = (times(runs, measure), |values: &[f64]| Duration::from_nanos(median(values).round() as u64));
    (!runs.is_empty()).then(|| Side {
        runs: runs.len(),
        calls: median(&each(runs, |figures| figures.calls() as f64)),
        wall: nanos(&times),
        spread: (runs.len() > 1).then(|| deviation(&times) / median(&times).max(1.0)),
        mean_self_time: nanos(&each(runs, |figures| figures.self_time.as_nanos() as f64 / figures.calls() as f64)),
    })
}
