//! The counters of a snapshot.

use std::collections::HashMap;
use std::fmt;

use super::{Escaped, Snapshot};
use crate::record::{Counter, CounterId, CounterKind, CounterOrigin, CounterReading, Histogram, Number};
use crate::stream::Catalog;

/// One counter of a [`Snapshot`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CounterStats {
    /// What it is. One with a value for each core has no `core` here.
    pub counter: Counter,
    /// The total, the latest level or the number of samples, before the multiplier. The sum of all cores, if it has any.
    pub value: Number,
    /// The value of each core, or nothing.
    pub cores: Vec<Number>,
    /// The samples of a [`CounterKind::Histogram`].
    pub histogram: Option<Histogram>,
}

impl CounterStats {
    /// The counter's name.
    pub fn name(&self) -> &str {
        &self.counter.name
    }

    /// The program's come first.
    fn identity(&self) -> (CounterOrigin, String, String, CounterKind) {
        let Counter { origin, name, category, kind, .. } = &self.counter;
        (*origin, name.clone(), category.clone(), *kind)
    }

    /// Totals add up, and of two levels the other's counts.
    fn merge(&mut self, other: &CounterStats) {
        let is_level = self.counter.kind == CounterKind::Gauge;
        let join = |ours: &mut Number, theirs: &Number| *ours = if is_level { *theirs } else { ours.plus(*theirs) };
        join(&mut self.value, &other.value);
        self.cores.resize(self.cores.len().max(other.cores.len()), Number::default());
        self.cores.iter_mut().zip(&other.cores).for_each(|(ours, theirs)| join(ours, theirs));
        other.histogram.iter().for_each(|theirs| self.histogram.get_or_insert_default().merge(theirs));
    }
}

/// Its name and its value for people: times the multiplier, with the unit, and with a histogram's main figures.
impl fmt::Display for CounterStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Counter { name, unit, multiplier, .. } = &self.counter;
        let show = |value: Number| match value {
            Number::Int(_) if *multiplier == 1.0 => value.to_string(),
            _ => six_digits(value.as_f64() * multiplier),
        };
        write!(f, "{}: ", Escaped(name))?;
        match &self.histogram {
            Some(all) if all.count() > 0 => {
                let [p50, p99] = [50.0, 99.0].map(|percent| all.percentile(percent).into());
                let [min, mean, p50, p99, max] = [all.min(), all.mean().into(), p50, p99, all.max()].map(show);
                write!(f, "{} samples, min {min}, mean {mean}, p50 {p50}, p99 {p99}, max {max}", all.count())?;
            }
            _ if self.counter.kind == CounterKind::Histogram => write!(f, "{} samples", self.value)?,
            _ => f.write_str(&show(self.value))?,
        }
        unit.iter().try_for_each(|unit| write!(f, " {}", Escaped(unit)))?;
        let cores: Vec<String> = self.cores.iter().copied().map(show).collect();
        if cores.is_empty() { Ok(()) } else { write!(f, " (by core: {})", cores.join(", ")) }
    }
}

fn six_digits(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e15).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

/// Joins the cores of each counter, and leaves out the sections' own.
pub(super) fn of(readings: Vec<(CounterId, CounterReading)>, catalog: &Catalog) -> Vec<CounterStats> {
    let mut all = HashMap::<u32, CounterStats>::new();
    for (id, CounterReading { value, histogram }) in readings {
        let Some(counter) = catalog.counter(id).filter(|counter| counter.origin != CounterOrigin::Section) else {
            continue;
        };
        // A core's number is never above its id, unless the capture is damaged.
        let core = counter.core.map(u32::from).filter(|&core| core <= id.0);
        let first = CounterId(id.0 - core.unwrap_or(0));
        let stats = all.entry(first.0).or_insert_with(|| CounterStats {
            counter: Counter { id: first, core: None, ..Counter::clone(counter) },
            value: Number::default(),
            cores: Vec::new(),
            histogram,
        });
        stats.value = if core.is_some() { stats.value.plus(value) } else { value };
        // They come in order. Making room for any other would let a small capture take much memory.
        stats.cores.extend((core == Some(stats.cores.len() as u32)).then_some(value));
    }
    let mut all: Vec<CounterStats> = all.into_values().collect();
    all.sort_by_cached_key(|stats| (stats.identity(), stats.counter.id));
    all
}

impl Snapshot {
    /// The first counter with this name.
    pub fn counter(&self, name: &str) -> Option<&CounterStats> {
        self.counters.iter().find(|counter| counter.name() == name)
    }

    /// The counters that the program keeps, without the built-in ones.
    pub fn own_counters(&self) -> impl Iterator<Item = &CounterStats> {
        self.counters.iter().filter(|stats| stats.counter.origin == CounterOrigin::Program)
    }

    /// The value of one of the recorder's own counters, such as `timeline.stale_handles`.
    pub fn built_in_counter(&self, name: &str) -> Option<u64> {
        let is_it = |stats: &&CounterStats| stats.counter.origin == CounterOrigin::BuiltIn && stats.name() == name;
        if let Number::Int(value) = self.counters.iter().find(is_it)?.value { value.try_into().ok() } else { None }
    }

    pub(super) fn merge_counters(&mut self, other: &Snapshot) {
        let rows: HashMap<_, usize> = self.counters.iter().map(CounterStats::identity).zip(0..).collect();
        for theirs in &other.counters {
            match rows.get(&theirs.identity()) {
                Some(&row) => self.counters[row].merge(theirs),
                None => self.counters.push(theirs.clone()),
            }
        }
        self.counters.sort_by_cached_key(CounterStats::identity);
    }
}
