//! Statistics with their names.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use super::{CounterStats, Table, counters};
use crate::record::{Callsite, Figures, Group, Statistics, Timestamp};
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
    /// The sections that have any figures, by self time, largest first.
    pub sections: Vec<SectionStats>,
    /// The events, most frequent first.
    pub events: Vec<EventStats>,
    /// The program's counters by name, then the built-in ones.
    pub counters: Vec<CounterStats>,
    /// Timeline records that were dropped. Live and stored statistics do not depend on them.
    pub lost_records: u64,
    /// The time covered: since the start of the run, or since the last reset.
    pub elapsed: Duration,
}

/// One section of a [`Snapshot`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SectionStats {
    /// Where its spans are made.
    pub callsite: Callsite,
    /// Which of the callsite's calls these are, if it is split by a field.
    pub group: Option<Group>,
    /// Its counts, times and histograms.
    pub figures: Figures,
    /// Calls a second: the inverse of the mean interval. A callsite's groups share its rate by their numbers of calls.
    pub rate: Option<f64>,
    /// From the start of the run to the latest first entry.
    pub last_start: Option<Duration>,
}

impl SectionStats {
    /// The span's name.
    pub fn name(&self) -> &str {
        &self.callsite.name
    }

    /// The name, with the group in brackets if there is one: `request[/users]`.
    pub fn label(&self) -> String {
        self.callsite.label(self.group.as_ref())
    }

    /// Whether `text` occurs in `target::label`, in any case.
    // Shared with the command, and no part of the API.
    #[doc(hidden)]
    pub fn matches(&self, text: &str) -> bool {
        self.callsite.matches(self.group.as_ref(), text)
    }

    fn identity(&self) -> impl Ord + '_ {
        let Callsite { name, target, file, line, event_type, .. } = &self.callsite;
        (name, target, file, line, event_type, &self.group)
    }
}

/// How often the event of one callsite happened.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventStats {
    /// Where it is made.
    pub callsite: Callsite,
    /// How often.
    pub count: u64,
}

impl EventStats {
    /// Whether `text` occurs in `target::name`, in any case.
    // Shared with the command, and no part of the API.
    #[doc(hidden)]
    pub fn matches(&self, text: &str) -> bool {
        self.callsite.matches(None, text)
    }
}

/// What to sort sections by. Names go in alphabetical order, and figures from the largest down.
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
    /// Calls with an error.
    Errors,
    /// Mean wall time.
    Mean,
    /// Median wall time.
    P50,
    /// The 99th percentile of wall time.
    P99,
    /// The longest wall time.
    Max,
    /// Calls a second.
    Rate,
    /// The name.
    Name,
}

impl SortKey {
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
            // Positive floats sort as their bits do.
            SortKey::Rate => section.rate.unwrap_or(0.0).to_bits().into(),
            SortKey::Name => 0,
        }
    }

    fn compare(self, a: &SectionStats, b: &SectionStats) -> Ordering {
        self.figure(b).cmp(&self.figure(a)).then_with(|| a.identity().cmp(&b.identity()))
    }
}

impl Snapshot {
    /// `start` is that of the run, and `since` that of the period that the statistics cover.
    pub(crate) fn new(statistics: Statistics, catalog: &Catalog, start: Timestamp, since: Timestamp) -> Snapshot {
        let sections = statistics.sections.into_iter().filter_map(|(id, figures)| {
            let section = catalog.section(id)?;
            let (callsite, group) = (section.callsite.clone(), section.group.clone());
            let last_start = figures.last_start.map(|time| time.duration_since(start));
            Some(SectionStats { callsite, group, figures, rate: None, last_start })
        });
        let events = statistics.events.into_iter();
        let events =
            events.filter_map(|(id, count)| Some(EventStats { callsite: catalog.event(id)?.callsite.clone(), count }));
        let mut snapshot = Snapshot {
            sections: sections.collect(),
            events: events.collect(),
            counters: counters::of(statistics.counters, catalog),
            lost_records: statistics.lost_records,
            elapsed: statistics.time.duration_since(since),
        };
        snapshot.derive();
        snapshot
    }

    /// Works out the rates and the order.
    pub(super) fn derive(&mut self) {
        #[derive(Default)]
        struct Whole {
            intervals: f64,
            seconds: f64,
            calls: f64,
        }
        let calls = |figures: &Figures| figures.calls() as f64 + figures.open as f64;
        let mut callsites = HashMap::<&Callsite, Whole>::new();
        for SectionStats { callsite, figures, .. } in &self.sections {
            let whole = callsites.entry(callsite).or_default();
            whole.intervals += figures.interval.count() as f64;
            whole.seconds += figures.interval.sum().as_secs_f64();
            whole.calls += calls(figures);
        }
        let rate = |section: &SectionStats| {
            let whole = &callsites[&section.callsite];
            Some(whole.intervals / whole.seconds * (calls(&section.figures) / whole.calls))
                .filter(|rate| rate.is_normal())
        };
        let rates: Vec<Option<f64>> = self.sections.iter().map(rate).collect();
        self.sections.iter_mut().zip(rates).for_each(|(section, rate)| section.rate = rate);

        self.sort(SortKey::default());
        self.events.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.callsite.cmp(&b.callsite)));
    }

    /// The first section with this [label](SectionStats::label): a span's name, or `name[group]`.
    pub fn section(&self, label: &str) -> Option<&SectionStats> {
        self.sections.iter().find(|section| section.label() == label)
    }

    /// The sum of all self times, which is the time that threads spent in any span.
    pub fn total_self_time(&self) -> Duration {
        self.sections.iter().fold(Duration::ZERO, |sum, section| sum.saturating_add(section.figures.self_time))
    }

    /// Puts the sections in another order.
    pub fn sort(&mut self, key: SortKey) {
        self.sections.sort_by(|a, b| key.compare(a, b));
    }

    /// The table that the snapshot prints as, with options.
    pub fn table(&self) -> Table<'_> {
        Table::new(self)
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table().fmt(f)?;
        if self.sections.is_empty() {
            f.write_str(" Is the layer installed, and does every filter before it let spans through?")?;
        }
        self.own_counters().try_for_each(|counter| write!(f, "\n{counter}"))?;
        self.table().warnings().iter().try_for_each(|warning| write!(f, "\n{warning}"))
    }
}
