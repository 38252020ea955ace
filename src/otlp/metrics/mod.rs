//! From statistics to encoded metrics.

mod counters;
mod exemplars;
mod histogram;
mod points;

use std::collections::BTreeMap;
use std::time::Duration;

use exemplars::Picks;
pub(super) use exemplars::{Exemplar, Exemplars};
use histogram::Exponential;
use points::{Metric, Points, Scale, Shape};

use super::attributes::{Row, Rules, label};
use super::request::Request;
use super::wire::Any;
use super::{Config, Signal};
use crate::record::{Callsite, Figures, Group, Number, Record, Statistics, Timestamp};
use crate::stats::{CounterStats, Snapshot};
use crate::stream::Catalog;

const RULES: Rules = Rules { field: 1, count: u32::MAX, text: usize::MAX };

const fn metric(name: &'static str, unit: &'static str, shape: Shape, description: &'static str) -> Metric<'static> {
    Metric { name, unit, description, shape }
}

const WALL: Metric = metric("timeline.section.wall", "s", Shape::Histogram, "From a call's begin to its end");
const INTERVAL: Metric =
    metric("timeline.section.interval", "s", Shape::Histogram, "From one call's start to the next");
const CALLS: Metric = metric("timeline.section.calls", "{call}", Shape::Total, "Calls that have ended");
const ERRORS: Metric = metric("timeline.section.errors", "{call}", Shape::Total, "Ended calls with an ERROR event");
const OPEN: Metric = metric("timeline.section.open", "{call}", Shape::Level, "Calls that have not ended");
const BUSY: Metric = metric("timeline.section.busy", "s", Shape::Total, "Thread time inside the section");
const SELF: Metric = metric("timeline.section.self", "s", Shape::Total, "Busy time outside of other spans");
const IDLE: Metric = metric("timeline.section.idle", "s", Shape::Total, "Wall time with no thread inside");
const EVENTS: Metric = metric("timeline.events", "{event}", Shape::Total, "Events, inside spans or not");
const LOST: Metric = metric("timeline.export.lost_spans", "{span}", Shape::Total, "Spans rejected or dropped");

pub(super) struct Metrics {
    catalog: Catalog,
    start: Timestamp,
    has_exemplars: bool,
    points: Points,
}

/// The figures of the sections that share one row of attributes, as those of one macro's expansions can.
#[derive(Default)]
struct Series {
    figures: Figures,
    picks: Option<Picks>,
}

fn count(number: u64) -> (Number, Scale) {
    (number.into(), Scale::Times(1.0))
}

fn seconds(time: Duration) -> (Number, Scale) {
    (Number::Int(time.as_nanos() as i128), Scale::NANOS_TO_SECONDS)
}

fn section_attributes(callsite: &Callsite, group: Option<&Group>) -> Vec<u8> {
    let mut row = Row::of_callsite(callsite, RULES);
    row.set("timeline.section.name", Any::Text(label(&callsite.name)), RULES);
    match group {
        Some(Group::Value(value)) => row.set("timeline.section.group", Any::Text(label(value)), RULES),
        Some(Group::Overflow) => row.set("otel.metric.overflow", Any::Bool(true), RULES),
        None => {}
    }
    row.bytes
}

impl Metrics {
    /// `start` is that of the run, on its clock and in Unix time.
    pub(super) fn new(start: (Timestamp, u64), config: &Config, request: Request) -> Metrics {
        let (points, has_exemplars) = (Points::new(request, config.temporality, start.1), config.has_exemplars);
        Metrics { catalog: Catalog::default(), start: start.0, has_exemplars, points }
    }

    pub(super) fn declare(&mut self, record: &Record<'_>) {
        self.catalog.declare(record);
    }

    pub(super) fn named(&self, statistics: &Statistics) -> Snapshot {
        Snapshot::new(statistics.clone(), &self.catalog, self.start, self.start)
    }

    /// If not, an export is put off, which loses no call: the next one covers it.
    pub(super) fn has_room(&self) -> bool {
        self.points.request.queue.has_room(Signal::Metrics, 0)
    }

    /// `snapshot` covers the run from its start, and `offset` leads from its clock to Unix time.
    pub(super) fn export(&mut self, snapshot: &Snapshot, offset: i64, exemplars: Exemplars) {
        let elapsed = u64::try_from(snapshot.elapsed.as_nanos()).unwrap_or(u64::MAX);
        self.points.start(self.start.0.saturating_add(elapsed).saturating_add_signed(offset));
        self.put_sections(snapshot, exemplars);
        self.put_events(snapshot);
        snapshot.counters.iter().for_each(|counter| self.put_counter(counter));
        let spans = self.points.request.queue.delivery().spans;
        if spans.rejected + spans.dropped > 0 {
            self.points.number(LOST, &[], count(spans.rejected + spans.dropped), None);
        }
        self.points.send();
    }

    fn put_sections(&mut self, snapshot: &Snapshot, exemplars: Exemplars) {
        let mut all = BTreeMap::<Vec<u8>, Series>::new();
        for section in &snapshot.sections {
            let attributes = section_attributes(&section.callsite, section.group.as_ref());
            all.entry(attributes).or_default().figures.merge(&section.figures);
        }
        for (section, picks) in self.catalog.sections.iter().zip(exemplars.0).filter(|_| self.has_exemplars) {
            let series =
                picks.and_then(|_| all.get_mut(&section_attributes(&section.callsite, section.group.as_ref())));
            if let Some(series) = series {
                series.picks = series.picks.into_iter().chain(picks).reduce(Picks::merge);
            }
        }

        for (attributes, Series { figures, picks }) in &all {
            let mut exemplars: Vec<Exemplar> = picks.iter().flat_map(|picks| [picks.slowest, picks.latest]).collect();
            exemplars.dedup();
            self.points.histogram(WALL, attributes, Exponential::of_times(&figures.wall), &exemplars);
        }
        for (attributes, Series { figures, .. }) in &all {
            self.points.histogram(INTERVAL, attributes, Exponential::of_times(&figures.interval), &[]);
        }
        for (attributes, Series { figures, picks }) in &all {
            let failed = picks.and_then(|picks| picks.failed).filter(|_| figures.errors > 0);
            self.points.number(ERRORS, attributes, count(figures.errors), failed);
        }
        let mut put = |metric, value: fn(&Figures) -> (Number, Scale)| {
            all.iter()
                .for_each(|(attributes, series)| self.points.number(metric, attributes, value(&series.figures), None));
        };
        put(CALLS, |figures| count(figures.calls()));
        put(OPEN, |figures| count(figures.open));
        put(BUSY, |figures| seconds(figures.busy));
        put(SELF, |figures| seconds(figures.self_time));
        put(IDLE, |figures| seconds(figures.idle));
    }

    fn put_events(&mut self, snapshot: &Snapshot) {
        let mut all = BTreeMap::<Vec<u8>, u64>::new();
        for event in &snapshot.events {
            let mut row = Row::of_callsite(&event.callsite, RULES);
            row.set("level", Any::Text(event.callsite.level.as_str()), RULES);
            // The name is mostly the first message, which would make a new series in every process.
            if event.callsite.line.is_none() {
                row.set("timeline.event.name", Any::Text(label(&event.callsite.name)), RULES);
            }
            let total = all.entry(row.bytes).or_default();
            *total = total.saturating_add(event.count);
        }
        all.iter().for_each(|(attributes, &total)| self.points.number(EVENTS, attributes, count(total), None));
    }

    fn put_counter(&mut self, CounterStats { counter, value, cores, histogram }: &CounterStats) {
        let (metric, scale) = counters::metric_of(counter);
        let mut row = Row::default();
        row.set("timeline.counter.category", Any::Text(label(&counter.category)), RULES);
        if metric.shape == Shape::Histogram {
            let samples = histogram.as_ref().map(|histogram| Exponential::of_values(histogram, counter.multiplier));
            return self.points.histogram(metric, &row.bytes, samples.unwrap_or_default(), &[]);
        }
        let each_core = (0..).map(Some).zip(cores);
        for (core, &value) in each_core.chain(cores.is_empty().then_some((None, value))) {
            core.into_iter().for_each(|core| row.set("timeline.counter.core", Any::Int(core), RULES));
            self.points.number(metric, &row.bytes, (value, scale), None);
        }
    }
}
