//! pprof's `profile.proto`, in gzip.

use std::io::{self, BufWriter, Write};
use std::time::UNIX_EPOCH;

use flate2::{Compression, write::GzEncoder};
use foldhash::HashMap;
use prost::Message;

use super::stacks::each_stack;
use crate::analysis::{Name, Node, Tree, Weight};
use crate::stats::Escaped;

/// Writes a pprof profile with three values for each path: `calls`, `wall` (outside children) and `self`, the default.
///
/// Stacks are cut as in [`folded`](super::folded).
pub fn pprof(tree: &Tree, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    let (overview, whole) = (tree.overview(), |nanos: u128| i64::try_from(nanos).unwrap_or(i64::MAX));
    let mut profile = Profile { duration_nanos: whole(overview.elapsed.as_nanos()), ..Profile::default() };
    profile.text("");
    for (name, unit) in [("calls", "count"), ("wall", "nanoseconds"), ("self", "nanoseconds")] {
        let kind = ValueType { name: profile.text(name), unit: profile.text(unit) };
        profile.default_sample_type = kind.name;
        profile.sample_type.push(kind);
    }
    let process = overview.process.as_ref();
    let started = process.and_then(|process| process.start_time.duration_since(UNIX_EPOCH).ok());
    profile.time_nanos = whole(started.unwrap_or_default().as_nanos());
    let filename = profile.text(process.map_or("", |process| &process.name));
    profile.mapping.push(Mapping { id: 1, filename, has_functions: true, has_filenames: true, has_line_numbers: true });

    // Messages that follow each other are read as one, so the samples need not be kept.
    let mut ids = HashMap::<Name, u64>::default();
    each_stack(
        tree,
        |name| *ids.entry(name.clone()).or_insert_with(|| profile.declare(name)),
        |node: &Node| {
            [
                node.figures.calls().into(),
                node.weight(Weight::Wall).as_nanos(),
                node.weight(Weight::SelfTime).as_nanos(),
            ]
        },
        |stack, values| {
            let sample = Sample { location_id: stack.iter().rev().copied().collect(), value: values.map(whole).into() };
            out.write_all(&Profile { sample: Some(sample), ..Profile::default() }.encode_to_vec())
        },
    )?;
    out.write_all(&profile.encode_to_vec())?;
    out.into_inner()?.finish()?.flush()
}

impl Profile {
    fn text(&mut self, text: &str) -> i64 {
        // pprof prints to a terminal.
        self.string_table.push(Escaped(text).to_string());
        self.string_table.len() as i64 - 1
    }

    /// A function and a location with one id. With no system name, pprof leaves the name as it is.
    fn declare(&mut self, name: &Name) -> u64 {
        let (id, callsite) = (self.function.len() as u64 + 1, name.callsite());
        let filename = self.text(callsite.and_then(|callsite| callsite.file.as_deref()).unwrap_or(""));
        let (name, line) = (self.text(name.as_str()), callsite.and_then(|callsite| callsite.line).unwrap_or(0).into());
        self.function.push(Function { id, name, filename, start_line: line });
        self.location.push(Location { id, mapping_id: 1, line: Some(Line { function_id: id, line }) });
        id
    }
}

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, optional, tag = "2")]
    sample: Option<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_filenames: bool,
    #[prost(bool, tag = "9")]
    has_line_numbers: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, optional, tag = "4")]
    line: Option<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
    #[prost(int64, tag = "5")]
    start_line: i64,
}
