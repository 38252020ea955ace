//! What the page's script is given. Times are nanoseconds.

use std::cmp::Reverse;
use std::fmt::Display;
use std::time::Duration;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::over_time::{OverTime, SLICES};
use crate::analysis::{Name, Step, Tail, Tree, Weight, heaviest};
use crate::record::{Callsite, CounterOrigin, Distribution, FieldWriter};
use crate::stats::{Escaped, Run, SectionStats, Source};

/// The most of each thing at full scale.
const SECTIONS: usize = 5_000;
const CHARTED_SECTIONS: usize = 500;
const FRAMES: usize = 10_000;
const COUNTERS: usize = 200;
const LISTED: usize = 100;
const FIELDS: usize = 16;
const TEXT_BYTES: usize = 400;
const BARS: usize = 40;

pub(super) struct Findings<'a> {
    pub(super) run: &'a Run,
    pub(super) tree: &'a Tree,
    pub(super) tails: &'a [Tail],
    pub(super) over_time: &'a OverTime,
}

fn text(text: impl Display) -> String {
    let text = text.to_string();
    let start = FieldWriter::shorten(&text, TEXT_BYTES);
    format!("{}{}", Escaped(start), if start.len() < text.len() { "…" } else { "" })
}

fn nanos(time: Duration) -> Value {
    u64::try_from(time.as_nanos()).map_or_else(|_| (time.as_nanos() as f64).into(), Value::from)
}

fn fields(fields: &[(String, String)]) -> String {
    let listed: Vec<String> =
        fields.iter().take(FIELDS).map(|(name, value)| text(format_args!("{name}={value}"))).collect();
    listed.join(" ") + if fields.len() > FIELDS { " …" } else { "" }
}

fn place(callsite: &Callsite) -> String {
    match (&callsite.file, callsite.line) {
        (Some(file), Some(line)) => text(format_args!("{}, {file}:{line}", callsite.target)),
        _ => text(&callsite.target),
    }
}

impl Findings<'_> {
    /// With one part in `scale` of the most sections, frames and counters.
    pub(super) fn to_json(&self, scale: usize) -> Value {
        let (snapshot, process) = (self.run.snapshot(), self.run.process.as_ref());
        let mut warnings = snapshot.table().warnings();
        if snapshot.lost_records > 0 {
            let stays =
                if self.run.source == Source::Replay { "" } else { " The table and its histograms count them too." };
            warnings.push(format!("What is drawn from the timeline lacks the calls that were lost.{stays}"));
        }
        // The loss has been told.
        warnings.extend(self.tree.warnings().into_iter().skip(usize::from(snapshot.lost_records > 0)));
        let (sections, all_sections) = self.sections(scale);
        let open = self.run.open_calls.iter().take(LISTED / scale).map(|call| {
            let name = text(call.callsite.label(call.group.as_ref()));
            json!({ "name": name, "age": nanos(call.age), "thread": call.thread.get(), "fields": fields(&call.fields) })
        });
        // The run lists only the oldest.
        let all_open = snapshot.sections.iter().fold(0u64, |sum, section| sum.saturating_add(section.figures.open));
        let events = snapshot.events.iter().take(LISTED / scale).map(|event| {
            let site = &event.callsite;
            json!({ "name": text(&site.name), "level": site.level.as_str(), "count": event.count, "place": place(site) })
        });
        let started = process.and_then(|process| process.start_time.duration_since(std::time::UNIX_EPOCH).ok());
        json!({
            "process": process.map(|process| text(&process.name)),
            "pid": process.map(|process| process.pid),
            "startedMs": started.map(|since| since.as_millis() as f64),
            "elapsed": nanos(self.tree.overview().elapsed),
            "slices": SLICES,
            "calls": snapshot.sections.iter().map(|section| section.figures.calls() as f64).sum::<f64>(),
            "selfTime": nanos(snapshot.total_self_time()),
            "lost": snapshot.lost_records,
            "warnings": warnings.iter().take(LISTED / scale).map(text).collect::<Value>(),
            "sections": sections,
            "allSections": all_sections,
            "frames": self.frames(scale),
            "allFrames": self.tree.nodes().len(),
            "tails": self.tails.iter().take(LISTED / scale).map(tail).collect::<Value>(),
            "counters": self.counters().take(COUNTERS / scale).collect::<Value>(),
            "allCounters": self.counters().count(),
            "events": events.collect::<Value>(),
            "allEvents": snapshot.events.len(),
            "open": open.collect::<Value>(),
            "allOpen": all_open,
        })
    }

    /// The largest sections, and how many there are.
    fn sections(&self, scale: usize) -> (Value, usize) {
        let all = &self.run.snapshot().sections;
        let intervals: HashMap<_, _> =
            all.iter().filter(|row| row.group.is_none()).map(|row| (&row.callsite, &row.figures.interval)).collect();
        let declared = self.tree.stream.catalog.sections.iter().map(|section| (&section.callsite, &section.group));
        let walls: HashMap<_, _> = declared.zip(&self.over_time.walls).collect();
        let mut rows: Vec<&SectionStats> =
            all.iter().filter(|row| row.figures.calls() > 0 || row.figures.open > 0).collect();
        rows.sort_by_key(|row| Reverse(row.figures.busy.max(row.figures.wall.sum())));
        let names = Name::of_all(rows.iter().map(|row| (&row.callsite, row.group.as_ref())));

        let section = |(index, (row, name)): (usize, (&&SectionStats, Name))| {
            let (figures, wall) = (&row.figures, &row.figures.wall);
            let at = |percent| (wall.count() > 0).then(|| nanos(wall.percentile(percent)));
            let charts = (index < CHARTED_SECTIONS / scale).then(|| {
                let slices = walls.get(&(&row.callsite, &row.group)).into_iter().copied().flatten();
                let point = |(slice, wall): &(usize, Distribution)| {
                    let [p50, p99] = [50.0, 99.0].map(|percent| nanos(wall.percentile(percent)));
                    json!([slice, wall.count(), p50, p99, nanos(wall.max())])
                };
                let interval = intervals.get(&row.callsite).map(|interval| histogram(interval));
                json!({ "wall": histogram(wall), "interval": interval, "overTime": slices.map(point).collect::<Value>() })
            });
            json!({
                "name": text(name), "place": place(&row.callsite), "isGroup": row.group.is_some(),
                "calls": figures.calls(), "open": figures.open, "errors": figures.errors, "rate": row.rate,
                "self": nanos(figures.self_time), "busy": nanos(figures.busy), "idle": nanos(figures.idle),
                "wall": nanos(wall.sum()), "p50": at(50.0), "p99": at(99.0), "max": at(100.0), "charts": charts,
            })
        };
        (rows.iter().zip(names).enumerate().take(SECTIONS / scale).map(section).collect(), rows.len())
    }

    /// Each is its depth, name and calls, and its two weights with those of all below it.
    fn frames(&self, scale: usize) -> Value {
        let nodes = self.tree.nodes();
        let mut sums: Vec<_> =
            nodes.iter().map(|node| [Weight::SelfTime, Weight::Wall].map(|of| node.weight(of))).collect();
        for (index, node) in nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                sums[parent] = [0, 1].map(|of| sums[parent][of].saturating_add(sums[index][of]));
            }
        }
        let weights = nodes.iter().zip(&sums).map(|(node, [own, wall])| (node.parent, own.max(wall).as_nanos()));
        let frame = |index: usize| {
            let (node, [own, wall]) = (&nodes[index], sums[index].map(nanos));
            json!([node.depth, text(&node.section), node.figures.calls() + node.figures.open, own, wall])
        };
        heaviest(weights, FRAMES / scale).into_iter().map(frame).collect()
    }

    /// The program's own come first. Those of sections are left out, since sections have their own charts.
    fn counters(&self) -> impl Iterator<Item = Value> {
        let counters = self.tree.stream.catalog.counters.iter().zip(&self.over_time.counters);
        let mut counters: Vec<_> = counters
            .filter(|(counter, slices)| !slices.is_empty() && counter.origin != CounterOrigin::Section)
            .collect();
        counters.sort_by_key(|(counter, _)| (counter.origin, &counter.name));
        counters.into_iter().map(|(counter, slices)| {
            let points = slices.iter().map(|(slice, values)| {
                let [a, b, last] = values.map(|value| (value * counter.multiplier).clamp(-1e300, 1e300));
                json!([slice, a.min(b), a.max(b), last])
            });
            json!({
                "name": text(counter.label()), "unit": counter.unit.as_ref().map(text), "kind": counter.kind.as_str(),
                "description": text(&counter.description), "isBuiltIn": counter.origin != CounterOrigin::Program,
                "points": points.collect::<Value>(),
            })
        })
    }
}

/// Bars of equal width on a logarithmic axis from `low` to `high`.
fn histogram(samples: &Distribution) -> Value {
    if samples.count() == 0 {
        return Value::Null;
    }
    let (min, max) = (samples.min.max(1) as f64, samples.max.max(1) as f64);
    // A narrower bar would fall between two buckets.
    let (low, high) = if max < 2.0 * min { ((min * max / 2.0).sqrt(), (min * max * 2.0).sqrt()) } else { (min, max) };
    let mut counts = [0u64; BARS];
    for bucket in samples.buckets() {
        let middle = (bucket.low.as_nanos().midpoint(bucket.high.as_nanos()) as f64).clamp(min, max);
        let bar = &mut counts[(((middle / low).ln() / (high / low).ln() * BARS as f64) as usize).min(BARS - 1)];
        *bar = bar.saturating_add(bucket.count);
    }
    let [p50, p90, p99] = [50.0, 90.0, 99.0].map(|percent| nanos(samples.percentile(percent)));
    json!({
        "low": low, "high": high, "counts": counts[..], "min": samples.min, "max": samples.max,
        "mean": nanos(samples.mean()), "p50": p50, "p90": p90, "p99": p99,
    })
}

fn tail(tail: &Tail) -> Value {
    let causes = tail.causes.iter().map(|cause| {
        json!({
            "what": text(cause.describe()), "extra": nanos(cause.extra),
            "slow": nanos(cause.slow), "typical": nanos(cause.typical),
            "slowCalls": cause.slow_calls, "typicalCalls": cause.typical_calls,
        })
    });
    let worst = tail.worst.as_ref().map(|worst| {
        let steps: Value = worst.steps.iter().map(step).collect();
        json!({ "start": nanos(worst.start), "wall": nanos(worst.wall), "steps": steps, "eventsLeftOut": worst.events_left_out })
    });
    // The page has the run's own warnings at its top.
    let warnings = tail.warnings().into_iter().skip(tail.overview.warnings().len());
    json!({
        "summary": text(tail.summary()), "basis": tail.basis(), "causes": causes.collect::<Value>(), "worst": worst,
        "markers": tail.markers().iter().map(text).collect::<Value>(), "warnings": warnings.collect::<Value>(),
    })
}

fn step(step: &Step) -> Value {
    let events = step.events.iter().map(|event| {
        json!({ "time": nanos(event.time), "level": event.level.as_str(), "text": text(&event.text), "fields": fields(&event.fields) })
    });
    json!({
        "name": text(&step.section), "depth": step.depth, "start": nanos(step.start), "end": nanos(step.end),
        "wall": step.wall.map(nanos), "self": nanos(step.self_time), "critical": nanos(step.critical),
        "fields": fields(&step.fields),
        "work": step.work.iter().map(|work| json!([nanos(work.start), nanos(work.end)])).collect::<Value>(),
        "events": events.collect::<Value>(), "leftOut": step.calls_left_out, "criticalLeftOut": nanos(step.critical_left_out),
    })
}
