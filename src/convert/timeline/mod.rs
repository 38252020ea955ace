//! Calls as slices on tracks, for trace viewers.
//!
//! Slices on one track must nest. A plain call, which is one stretch on one thread, is a slice on that thread's track.
//! Any other is a slice on a *lane*: its parent's if it fits there, or else a free one of its section. Its entries are
//! slices on the threads' tracks.
//!
//! ```text
//! thread    [request (entered)]      [request (entered)]
//!              [parse]                  [render]
//! request   [request                                   ]
//!                      [fetch      ]
//! fetch                 [fetch   ]
//! ```
//!
//! What a call is shows only at its end, so a first pass surveys the calls and a second draws them.

mod draw;
mod json;
mod proto;
mod survey;
mod trace;

use std::io::{self, BufWriter, Write};

use crate::analysis::Records;
use crate::record::{Callsite, Counter, CounterId, Fields, Number, Process, ThreadId};

const BUFFER: usize = 256 << 10;

/// Writes a Perfetto trace, with times from the start of the run. It reads the records twice.
pub fn perfetto(mut records: impl Records, out: impl Write) -> io::Result<()> {
    draw::draw(&mut records, trace::Trace::new(BufWriter::with_capacity(BUFFER, out)))
}

/// Writes the same slices as [`perfetto`] in Chrome's JSON trace format, in which each track is a thread.
pub fn chrome(mut records: impl Records, out: impl Write) -> io::Result<()> {
    draw::draw(&mut records, json::Json::new(BufWriter::with_capacity(BUFFER, out)))
}

#[derive(Clone, Copy)]
enum Track {
    Process,
    Thread(ThreadId),
    Lane(u32),
}

/// Each label is the index of an earlier [`Canvas::label`].
#[derive(Clone, Copy)]
enum Shape {
    Begin { label: usize },
    End,
    Instant { label: usize },
}

/// One end of an arrow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Flow {
    id: u32,
    is_source: bool,
}

struct Mark<'a> {
    track: Track,
    time: u64,
    shape: Shape,
    fields: Fields<'a>,
    flows: &'a [Flow],
}

impl Mark<'_> {
    fn bare(track: Track, time: u64, shape: Shape) -> Self {
        Mark { track, time, shape, fields: Fields::default(), flows: &[] }
    }
}

/// A file format. The process comes first, and all else is declared before it is used.
trait Canvas {
    fn process(&mut self, process: &Process) -> io::Result<()>;
    fn label(&mut self, name: &str, callsite: &Callsite) -> io::Result<()>;
    fn thread(&mut self, thread: ThreadId, name: Option<&str>) -> io::Result<()>;
    fn lane(&mut self, lane: u32, name: &str) -> io::Result<()>;
    fn counter(&mut self, counter: &Counter) -> io::Result<()>;
    fn mark(&mut self, mark: Mark<'_>) -> io::Result<()>;
    /// The value has had its multiplier.
    fn sample(&mut self, counter: CounterId, time: u64, value: Number) -> io::Result<()>;
    fn finish(self) -> io::Result<()>;
}
