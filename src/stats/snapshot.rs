//! Snapshots: the figures of all sections, events and counters at one moment, joined with their names.
//!
//! The recorder and captures keep statistics by id. A [`Snapshot`] is the form that users read, sort and print.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::time::Duration;

use super::{CounterStats, Readable, counters};
use crate::record::{Callsite, CounterOrigin, Figures, Group, Number, Statistics, Timestamp, sorting};
use crate::stream::Catalog;

/// The figures of every section at one moment. It prints as a table.
///
/// ```
/// # use tracing_subscriber::prelude::*;
/// let (layer, guard) = tracing_timeline::builder().build()?;
/// # let _default = tracing_subscriber::registry().with(layer).set_default();
/// tracing::info_span!("load").in_scope(|| { /* … */ });
///
/// let snapshot = guard.snapshot();
/// let load = &snapshot.section("load").unwrap().figures;
/// assert_eq!(load.calls(), 1);
/// println!("p99.9 is {:?}\n{snapshot}", load.wall.percentile(99.9));
/// # Ok::<(), tracing_timeline::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The sections that have any figures, sorted by self time, largest first.
    pub sections: Vec<SectionStats>,
    /// The events, most frequent first.
    pub events: Vec<EventStats>,
    /// The program's counters sorted by name, followed by the built-in ones.
    pub counters: Vec<CounterStats>,
    /// The number of timeline records that were dropped. Live and stored statistics do not depend on them.
    pub lost_records: u64,
    /// The time that the figures cover: since the start of the run, or since the last reset.
    pub elapsed: Duration,
}

/// One section of a [`Snapshot`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SectionStats {
    /// The place in the program that creates its spans.
    pub callsite: Callsite,
    /// The group of calls, if the callsite is split by a field.
    pub group: Option<Group>,
    /// Its counts, times and histograms.
    pub figures: Figures,
    /// Calls per second: the inverse of the mean interval. A callsite's rate is divided among its groups in proportion
    /// to their calls.
    pub rate: Option<f64>,
    /// The time from the start of the run until the latest call was first entered.
    pub last_start: Option<Duration>,
    /// Whether every run that the figures come from [judged how its calls ended](crate::record::Process::has_outcomes).
    /// If not, [`Figures::cancelled`] and [`Figures::late_closes`] cover only the runs that did.
    pub has_outcomes: bool,
}

impl SectionStats {
    /// Returns the span's name.
    pub fn name(&self) -> &str {
        &self.callsite.name
    }

    /// Returns the name, with the group in brackets if there is one: `request[/users]`.
    pub fn label(&self) -> String {
        self.callsite.label(self.group.as_ref())
    }

    /// Returns the number of cancelled calls, or `None` if any run that the figures come from did not count them.
    pub fn cancelled(&self) -> Option<u64> {
        self.has_outcomes.then_some(self.figures.cancelled)
    }

    /// Returns `true` if `text` occurs in `target::name[group]`, ignoring case.
    pub(crate) fn matches(&self, text: &str) -> bool {
        self.callsite.matches(self.group.as_ref(), text)
    }

    /// Returns the key that orders sections whose figures are equal.
    fn identity(&self) -> impl Ord + '_ {
        let Callsite { name, target, file, line, event_type, .. } = &self.callsite;
        (name, target, file, line, event_type, &self.group)
    }

    /// Returns the number of ended and open calls.
    fn begun_calls(&self) -> f64 {
        self.figures.calls() as f64 + self.figures.open as f64
    }
}

/// The number of times that the event of one callsite happened.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventStats {
    /// The place in the program that emits the event.
    pub callsite: Callsite,
    /// How often it happened.
    pub count: u64,
}

/// The order of the sections. Names sort alphabetically, and figures from the largest to the smallest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SortKey {
    /// Self time.
    #[default]
    SelfTime,
    /// Busy time.
    Busy,
    /// Idle time.
    Idle,
    /// Total wall time.
    Wall,
    /// Ended calls.
    Calls,
    /// Failed calls.
    Errors,
    /// Mean wall time.
    Mean,
    /// Median wall time.
    P50,
    /// The 99th percentile of wall time.
    P99,
    /// The longest wall time.
    Max,
    /// Calls per second.
    Rate,
    /// The name.
    Name,
}

impl SortKey {
    /// Returns the figure to sort by, as an integer.
    fn figure(self, section: &SectionStats) -> u128 {
        let figures = &section.figures;
        match self {
            SortKey::SelfTime => figures.self_time.as_nanos(),
            SortKey::Busy => figures.busy.as_nanos(),
            SortKey::Idle => figures.idle.as_nanos(),
            SortKey::Wall => figures.wall.sum().as_nanos(),
            SortKey::Calls => figures.calls().into(),
            SortKey::Errors => figures.errors.into(),
            SortKey::Mean => figures.wall.mean().as_nanos(),
            SortKey::P50 => figures.wall.percentile(50.0).as_nanos(),
            SortKey::P99 => figures.wall.percentile(99.0).as_nanos(),
            SortKey::Max => figures.wall.max().as_nanos(),
            // The bits of positive floats have the same order as their values.
            SortKey::Rate => section.rate.unwrap_or(0.0).to_bits().into(),
            SortKey::Name => 0,
        }
    }

    fn compare(self, a: &SectionStats, b: &SectionStats) -> Ordering {
        self.figure(b).cmp(&self.figure(a)).then_with(|| a.identity().cmp(&b.identity()))
    }
}

/// The sums over all groups of a callsite, from which its rate follows.
#[derive(Default)]
struct CallsiteTotals {
    intervals: f64,
    seconds: f64,
    calls: f64,
}

impl Snapshot {
    /// Joins `statistics` with the names in `catalog`, leaving out ids that it does not know.
    ///
    /// `start` is the start of the run, and `since` the start of the period that the statistics cover.
    pub(crate) fn new(statistics: Statistics, catalog: &Catalog, start: Timestamp, since: Timestamp) -> Snapshot {
        let sections = statistics.sections.into_iter().filter_map(|(id, figures)| {
            let section = catalog.section(id)?;
            Some(SectionStats {
                callsite: section.callsite.clone(),
                group: section.group.clone(),
                rate: None,
                last_start: figures.last_start.map(|time| time.duration_since(start)),
                has_outcomes: true,
                figures,
            })
        });
        let events = statistics.events.into_iter().filter_map(|(id, count)| {
            let callsite = catalog.event(id)?.callsite.clone();
            Some(EventStats { callsite, count })
        });
        let mut snapshot = Snapshot {
            sections: sections.collect(),
            events: events.collect(),
            counters: counters::from_readings(statistics.counters, catalog),
            lost_records: statistics.lost_records,
            elapsed: statistics.time.duration_since(since),
        };
        snapshot.update_rates_and_order();
        snapshot
    }

    /// Notes that the figures come from a run that did not judge how its calls ended.
    pub(crate) fn mark_outcomes_unknown(&mut self) {
        for section in &mut self.sections {
            section.has_outcomes = false;
        }
    }

    /// Recomputes the rates and restores the default order, after the figures have changed.
    pub(super) fn update_rates_and_order(&mut self) {
        let rates = self.rates();
        for (section, rate) in self.sections.iter_mut().zip(rates) {
            section.rate = rate;
        }
        self.sort(SortKey::default());
        sorting::sort_by(&mut self.events, |a, b| b.count.cmp(&a.count).then_with(|| a.callsite.cmp(&b.callsite)));
    }

    /// Returns the rate of each section. Only a callsite has intervals, so its groups share its rate.
    fn rates(&self) -> Vec<Option<f64>> {
        let mut callsites = HashMap::<&Callsite, CallsiteTotals>::new();
        for section in &self.sections {
            let totals = callsites.entry(&section.callsite).or_default();
            totals.intervals += section.figures.interval.count() as f64;
            totals.seconds += section.figures.interval.sum().as_secs_f64();
            totals.calls += section.begun_calls();
        }
        let rate_of = |section: &SectionStats| {
            let totals = &callsites[&section.callsite];
            let share = section.begun_calls() / totals.calls;
            let rate = totals.intervals / totals.seconds * share;
            rate.is_normal().then_some(rate)
        };
        self.sections.iter().map(rate_of).collect()
    }

    /// Returns the first section with this [label](SectionStats::label): a span's name, or `name[group]`.
    ///
    /// Different callsites can have the same name. To tell them apart, search [`sections`](Self::sections) by
    /// [`callsite`](SectionStats::callsite).
    pub fn section(&self, label: &str) -> Option<&SectionStats> {
        self.sections.iter().find(|section| section.label() == label)
    }

    /// Returns the first counter with this name.
    pub fn counter(&self, name: &str) -> Option<&CounterStats> {
        self.counters.iter().find(|counter| counter.name() == name)
    }

    /// Returns the counters that the program keeps, without the built-in ones.
    pub fn own_counters(&self) -> impl Iterator<Item = &CounterStats> {
        self.counters.iter().filter(|stats| stats.counter.origin == CounterOrigin::Program)
    }

    /// Returns the value of one of the recorder's own counters, such as `timeline.stale_handles`.
    pub fn built_in_counter(&self, name: &str) -> Option<u64> {
        let mut built_in = self.counters.iter().filter(|stats| stats.counter.origin == CounterOrigin::BuiltIn);
        match built_in.find(|stats| stats.name() == name)?.value {
            Number::Int(value) => value.try_into().ok(),
            Number::Float(_) => None,
        }
    }

    /// Returns the CPU time and the resident memory of the process in words, if they were measured.
    pub(crate) fn usage_note(&self) -> Option<String> {
        let cpu = Duration::from_micros(self.built_in_counter("process.cpu_time")?);
        let resident_kib = self.built_in_counter("process.resident_memory")?;
        Some(format!("CPU {}, last resident {} MiB", Readable(cpu), resident_kib.div_ceil(1024)))
    }

    /// Returns the sum of all self times, which is the time that threads spent in any span.
    pub fn total_self_time(&self) -> Duration {
        self.sections.iter().map(|section| section.figures.self_time).fold(Duration::ZERO, Duration::saturating_add)
    }

    /// Sorts the sections by `key`.
    pub fn sort(&mut self, key: SortKey) {
        sorting::sort_by(&mut self.sections, |a, b| key.compare(a, b));
    }
}
