//! The counters of a snapshot: how they are built from readings, merged across runs and printed.

use std::collections::HashMap;
use std::fmt;

use super::text::Escaped;
use crate::record::{Counter, CounterId, CounterKind, CounterOrigin, CounterReading, Histogram, Number, sorting};
use crate::stream::Catalog;

/// One counter of a [`Snapshot`](crate::Snapshot).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CounterStats {
    /// The counter's declaration. For a counter with a value for each core, `core` is `None` here.
    pub counter: Counter,
    /// The total, the latest level or the number of samples, before the multiplier is applied. For a counter with a
    /// value for each core, it is the sum of those.
    pub value: Number,
    /// The value of each core. It is empty for an ordinary counter.
    pub cores: Vec<Number>,
    /// The samples of a [`CounterKind::Histogram`].
    pub histogram: Option<Histogram>,
}

impl CounterStats {
    /// Returns the counter's name.
    pub fn name(&self) -> &str {
        &self.counter.name
    }

    /// Returns the key that matches counters across runs. It sorts the program's counters before the built-in ones.
    pub(super) fn identity(&self) -> (CounterOrigin, String, String, CounterKind) {
        let Counter { origin, name, category, kind, .. } = &self.counter;
        (*origin, name.clone(), category.clone(), *kind)
    }

    /// Adds the same counter of another run. Totals add up, and a gauge takes the other run's level.
    pub(super) fn merge(&mut self, other: &CounterStats) {
        let is_gauge = self.counter.kind == CounterKind::Gauge;
        let combine = |ours: Number, theirs: Number| if is_gauge { theirs } else { ours.plus(theirs) };
        self.value = combine(self.value, other.value);
        if self.cores.len() < other.cores.len() {
            self.cores.resize(other.cores.len(), Number::default());
        }
        for (ours, &theirs) in self.cores.iter_mut().zip(&other.cores) {
            *ours = combine(*ours, theirs);
        }
        if let Some(theirs) = &other.histogram {
            self.histogram.get_or_insert_default().merge(theirs);
        }
    }

    /// Formats `value` times the multiplier. Whole numbers that need no multiplier stay exact.
    fn scaled(&self, value: Number) -> String {
        let multiplier = self.counter.multiplier;
        match value {
            Number::Int(_) if multiplier == 1.0 => value.to_string(),
            _ => six_digits(value.as_f64() * multiplier),
        }
    }
}

/// Displays the name and the value, with the multiplier applied and with the unit. A histogram shows its main figures.
impl fmt::Display for CounterStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", Escaped(self.name()))?;
        match &self.histogram {
            Some(samples) if samples.count() > 0 => write!(
                f,
                "{} samples, min {}, mean {}, p50 {}, p99 {}, max {}",
                samples.count(),
                self.scaled(samples.min()),
                self.scaled(samples.mean().into()),
                self.scaled(samples.percentile(50.0).into()),
                self.scaled(samples.percentile(99.0).into()),
                self.scaled(samples.max()),
            )?,
            _ if self.counter.kind == CounterKind::Histogram => write!(f, "{} samples", self.value)?,
            _ => f.write_str(&self.scaled(self.value))?,
        }
        if let Some(unit) = &self.counter.unit {
            write!(f, " {}", Escaped(unit))?;
        }
        if !self.cores.is_empty() {
            let cores: Vec<String> = self.cores.iter().map(|&value| self.scaled(value)).collect();
            write!(f, " (by core: {})", cores.join(", "))?;
        }
        Ok(())
    }
}

/// Rounds `value` to six significant digits. Very small and very large values get an exponent.
fn six_digits(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e15).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

/// Builds the sorted counters of a snapshot.
///
/// A counter with a value for each core is declared as one counter per core, with consecutive ids. These are joined
/// into one. The counters that mirror the sections' figures are left out.
pub(super) fn from_readings(readings: Vec<(CounterId, CounterReading)>, catalog: &Catalog) -> Vec<CounterStats> {
    let mut by_first_id = HashMap::<u32, CounterStats>::new();
    for (id, CounterReading { value, histogram }) in readings {
        let Some(counter) = catalog.counter(id).filter(|counter| counter.origin != CounterOrigin::Section) else {
            continue;
        };
        // A core's number is never above its id, unless the capture is damaged.
        let core = counter.core.map(u32::from).filter(|&core| core <= id.0);
        let first_id = id.0 - core.unwrap_or(0);
        let stats = by_first_id.entry(first_id).or_insert_with(|| CounterStats {
            counter: Counter { id: CounterId(first_id), core: None, ..Counter::clone(counter) },
            value: Number::default(),
            cores: Vec::new(),
            histogram,
        });
        let Some(core) = core else {
            stats.value = value;
            continue;
        };
        stats.value = stats.value.plus(value);
        // Cores come in order. Making room for one that does not would let a small capture take much memory.
        if core as usize == stats.cores.len() {
            stats.cores.push(value);
        }
    }
    let mut counters: Vec<CounterStats> = by_first_id.into_values().collect();
    sorting::sort_by_key(&mut counters, |stats| (stats.identity(), stats.counter.id));
    counters
}
