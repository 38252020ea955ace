//! The report for programs. Times are whole nanoseconds.

use std::io::{self, Write};

use serde::Serialize;
use tracing_timeline::record::{Callsite, CounterOrigin, Group, Number};
use tracing_timeline::stats::{CounterStats, Histogram, Run, SectionStats, Source};

use super::{View, breakdown, text};
use crate::json::{self, Fields, Times, times};

#[derive(Serialize)]
struct Document<'a> {
    complete: bool,
    lost_records: u64,
    elapsed_ns: u128,
    warnings: Vec<String>,
    runs: Vec<RunEntry<'a>>,
    sections: Vec<Section<'a>>,
    events: Vec<Event<'a>>,
    counters: Vec<Counter<'a>>,
    open_spans: Vec<OpenSpan<'a>>,
    statuses: Vec<serde_json::Value>,
    settings: Vec<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    breakdown: Option<Vec<serde_json::Value>>,
}

/// Whole numbers stay exact, however large.
struct Exact(Number);

impl Serialize for Exact {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Number::Int(value) => serializer.serialize_i128(value),
            Number::Float(value) => serializer.serialize_f64(value),
        }
    }
}

#[derive(Serialize)]
struct Counter<'a> {
    name: &'a str,
    value: Exact,
    kind: &'static str,
    category: &'a str,
    description: &'a str,
    unit: Option<&'a str>,
    multiplier: f64,
    device: Option<&'a str>,
    counter_set: Option<&'a str>,
    built_in: bool,
    cores: Vec<Exact>,
    histogram: Option<Samples>,
}

#[derive(Serialize)]
struct Samples {
    count: u64,
    sum: Exact,
    min: Exact,
    mean: f64,
    p50: f64,
    p90: f64,
    p99: f64,
    max: Exact,
}

#[derive(Serialize)]
struct RunEntry<'a> {
    id: String,
    process: &'a str,
    pid: u32,
    started: String,
    complete: bool,
    source: &'static str,
}

#[derive(Serialize)]
struct Place<'a> {
    name: &'a str,
    target: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    level: &'static str,
    event_type: &'static str,
}

#[derive(Serialize)]
struct Section<'a> {
    section: String,
    #[serde(flatten)]
    place: Place<'a>,
    group: Option<String>,
    overflow: bool,
    calls: u64,
    open: u64,
    errors: u64,
    stray_exits: u64,
    busy_ns: u128,
    self_ns: u128,
    child_ns: u128,
    idle_ns: u128,
    last_start_ns: Option<u128>,
    rate_per_s: Option<f64>,
    wall: Times,
    interval: Times,
}

#[derive(Serialize)]
struct Event<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    count: u64,
}

#[derive(Serialize)]
struct OpenSpan<'a> {
    section: String,
    #[serde(flatten)]
    place: Place<'a>,
    group: Option<String>,
    thread: u32,
    age_ns: u128,
    fields: Fields<'a>,
}

fn place(callsite: &Callsite) -> Place<'_> {
    let Callsite { name, target, file, line, level, event_type, .. } = callsite;
    Place { name, target, file: file.as_deref(), line: *line, level: level.as_str(), event_type: event_type.as_str() }
}

fn counter(stats: &CounterStats) -> Counter<'_> {
    let samples = |all: &Histogram| {
        let [p50, p90, p99] = [50.0, 90.0, 99.0].map(|percent| all.percentile(percent));
        let [sum, min, max] = [all.sum(), all.min(), all.max()].map(Exact);
        Samples { count: all.count(), sum, min, mean: all.mean(), p50, p90, p99, max }
    };
    let counter = &stats.counter;
    let [device, counter_set] =
        [&counter.device, &counter.counter_set].map(|group| group.as_ref().map(|it| it.name.as_str()));
    Counter {
        name: &counter.name,
        value: Exact(stats.value),
        kind: counter.kind.as_str(),
        category: &counter.category,
        description: &counter.description,
        unit: counter.unit.as_deref(),
        multiplier: counter.multiplier,
        device,
        counter_set,
        built_in: counter.origin != CounterOrigin::Program,
        cores: stats.cores.iter().copied().map(Exact).collect(),
        histogram: stats.histogram.as_ref().map(samples),
    }
}

fn section(section: &SectionStats, with_buckets: bool) -> Section<'_> {
    let figures = &section.figures;
    Section {
        section: section.label(),
        place: place(&section.callsite),
        group: section.group.as_ref().map(Group::to_string),
        overflow: section.group == Some(Group::Overflow),
        calls: figures.calls(),
        open: figures.open,
        errors: figures.errors,
        stray_exits: figures.stray_exits,
        busy_ns: figures.busy.as_nanos(),
        self_ns: figures.self_time.as_nanos(),
        child_ns: figures.child_time().as_nanos(),
        idle_ns: figures.idle.as_nanos(),
        last_start_ns: section.last_start.map(|start| start.as_nanos()),
        rate_per_s: section.rate,
        wall: times(&figures.wall, with_buckets),
        interval: times(&figures.interval, with_buckets),
    }
}

fn run(run: &Run) -> Option<RunEntry<'_>> {
    let process = run.process.as_ref()?;
    let source = match run.source {
        Source::Final => "final",
        Source::Stored => "stored",
        _ => "replay",
    };
    let started = humantime::format_rfc3339_micros(process.start_time).to_string();
    Some(RunEntry {
        id: process.run.to_string(),
        process: &process.name,
        pid: process.pid,
        started,
        complete: run.is_complete,
        source,
    })
}

pub fn write(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let report = view.report;
    let open_spans = report.open_calls().into_iter().map(|call| OpenSpan {
        section: call.callsite.label(call.group.as_ref()),
        place: place(&call.callsite),
        group: call.group.as_ref().map(Group::to_string),
        thread: call.thread.get(),
        age_ns: call.age.as_nanos(),
        fields: json::fields(&call.fields),
    });
    let [statuses, settings] = breakdown::reported(view).map(|all| all.into_iter().map(|(_, json)| json).collect());
    let top = view.top.unwrap_or(usize::MAX);
    let document = Document {
        complete: report.is_complete(),
        lost_records: report.snapshot.lost_records,
        elapsed_ns: report.snapshot.elapsed.as_nanos(),
        warnings: text::notes(view),
        runs: report.runs.iter().filter_map(run).collect(),
        sections: view.sections.iter().map(|row| section(row, view.is_detail)).collect(),
        events: view.events().map(|event| Event { place: place(&event.callsite), count: event.count }).collect(),
        counters: report.snapshot.counters.iter().filter(|it| view.matches(it.name())).map(counter).collect(),
        statuses,
        settings,
        breakdown: view.rows.as_ref().map(|rows| rows.iter().take(top).map(breakdown::json_row).collect()),
        open_spans: open_spans.collect(),
    };
    json::write(&document, out)
}
