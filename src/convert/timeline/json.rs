//! Marks in Chrome's JSON trace format, one event a line.

use std::io::{self, Write};

use foldhash::HashMap;
use serde_json::json;

use super::{Canvas, Flow, Mark, Shape, Track};
use crate::record::{Callsite, Counter, CounterId, Fields, Number, Process, ThreadId, Value};

/// Lanes are threads with ids from here on, which is above any that Linux gives out.
const FIRST_LANE: u64 = 1_000_000_000;
/// A reader may keep numbers as doubles.
const LARGEST_EXACT: u64 = 1 << 53;

pub(super) struct Json<W> {
    out: W,
    has_started: bool,
    pid: u32,
    /// The keys that each label and each counter adds to an event, with a comma before them.
    labels: Vec<String>,
    counters: HashMap<CounterId, String>,
}

impl<W: Write> Json<W> {
    pub(super) fn new(out: W) -> Self {
        Json { out, has_started: false, pid: 0, labels: Vec::new(), counters: HashMap::default() }
    }

    fn text(&mut self, text: &str) -> io::Result<()> {
        self.out.write_all(text.as_bytes())
    }

    fn number(&mut self, before: &str, number: u64) -> io::Result<()> {
        self.text(before)?;
        self.text(itoa::Buffer::new().format(number))
    }

    /// Opens an event. Times are in microseconds.
    #[inline]
    fn open(&mut self, phase: &str, track: Track, time: u64) -> io::Result<()> {
        let is_first = !std::mem::replace(&mut self.has_started, true);
        self.text(if is_first {
            "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\""
        } else {
            ",\n{\"ph\":\""
        })?;
        self.text(phase)?;
        self.number("\",\"pid\":", self.pid.into())?;
        let thread = match track {
            Track::Process => self.pid.into(),
            Track::Thread(thread) => thread.0.into(),
            Track::Lane(lane) => FIRST_LANE + u64::from(lane),
        };
        self.number(",\"tid\":", thread)?;
        self.number(",\"ts\":", time / 1000)?;
        let [a, b, c] = [100, 10, 1].map(|unit| b'0' + (time / unit % 10) as u8);
        self.out.write_all(&[b'.', a, b, c])
    }

    fn name(&mut self, what: &str, track: Track, name: &str) -> io::Result<()> {
        self.open("M", track, 0)?;
        write!(self.out, ",\"name\":\"{what}\",\"args\":{}}}", json!({ "name": name }))
    }

    fn arguments(&mut self, fields: Fields<'_>) -> io::Result<()> {
        for (index, field) in fields.iter().enumerate() {
            self.text(if index == 0 { ",\"args\":{" } else { "," })?;
            serde_json::to_writer(&mut self.out, field.name)?;
            self.text(":")?;
            let out = &mut self.out;
            match field.value {
                Value::Bool(value) => serde_json::to_writer(out, &value),
                Value::U64(value) if value <= LARGEST_EXACT => serde_json::to_writer(out, &value),
                Value::I64(value) if value.unsigned_abs() <= LARGEST_EXACT => serde_json::to_writer(out, &value),
                Value::F64(value) if value.is_finite() => serde_json::to_writer(out, &value),
                Value::Str(text) | Value::Debug(text) if !field.is_cut => serde_json::to_writer(out, text),
                _ => serde_json::to_writer(out, &field.text()),
            }?;
        }
        self.text(if fields.iter().next().is_some() { "}}" } else { "}" })
    }

    /// Each end of an arrow binds to the slice that is open on its track.
    fn flows(&mut self, track: Track, time: u64, flows: &[Flow]) -> io::Result<()> {
        flows.iter().try_for_each(|flow| {
            self.open(if flow.is_source { "s" } else { "f" }, track, time)?;
            write!(self.out, ",\"id\":{},\"name\":\"follows from\",\"cat\":\"flow\",\"bp\":\"e\"}}", flow.id)
        })
    }
}

impl<W: Write> Canvas for Json<W> {
    fn process(&mut self, process: &Process) -> io::Result<()> {
        self.pid = process.pid;
        self.name("process_name", Track::Process, &process.name)
    }

    fn label(&mut self, name: &str, callsite: &Callsite) -> io::Result<()> {
        self.labels.push(format!(",\"name\":{},\"cat\":{}", json!(name), json!(callsite.target)));
        Ok(())
    }

    fn thread(&mut self, thread: ThreadId, name: Option<&str>) -> io::Result<()> {
        name.map_or(Ok(()), |name| self.name("thread_name", Track::Thread(thread), name))
    }

    fn lane(&mut self, lane: u32, name: &str) -> io::Result<()> {
        self.name("thread_name", Track::Lane(lane), &format!("{name} (calls)"))
    }

    fn counter(&mut self, counter: &Counter) -> io::Result<()> {
        let unit = counter.unit.as_deref().unwrap_or("value");
        self.counters.insert(counter.id, format!(",\"name\":{},\"args\":{{{}:", json!(counter.label()), json!(unit)));
        Ok(())
    }

    fn mark(&mut self, Mark { track, time, shape, fields, flows }: Mark<'_>) -> io::Result<()> {
        let (phase, label) = match shape {
            Shape::Begin { label } => ("B", Some(label)),
            Shape::End => ("E", None),
            Shape::Instant { label } => ("i", Some(label)),
        };
        let (before, after) = flows.split_at(if label.is_none() { flows.len() } else { 0 });
        self.flows(track, time, before)?;
        self.open(phase, track, time)?;
        self.out.write_all(label.map_or("", |label| &self.labels[label]).as_bytes())?;
        if matches!(shape, Shape::Instant { .. }) {
            self.text(if matches!(track, Track::Process) { ",\"s\":\"p\"" } else { ",\"s\":\"t\"" })?;
        }
        self.arguments(fields)?;
        self.flows(track, time, after)
    }

    fn sample(&mut self, counter: CounterId, time: u64, value: Number) -> io::Result<()> {
        self.open("C", Track::Process, time)?;
        write!(self.out, "{}{value}}}}}", self.counters[&counter])
    }

    fn finish(mut self) -> io::Result<()> {
        self.text(if self.has_started { "\n]}\n" } else { "{\"traceEvents\":[]}\n" })?;
        self.out.flush()
    }
}
