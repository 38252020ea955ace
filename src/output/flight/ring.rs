//! Keeps the recent timeline in memory, in the compact format.
//!
//! The ring is a queue of *segments*. Each is a capture that stands alone: it starts with all declarations and the open
//! calls. So the oldest can be dropped without touching the others.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::capture::{Format, Writer};
use crate::os::lock;
use crate::record::{Record, Sink, Timestamp};
use crate::stream::{Checkpoint, NewStream};

/// A segment takes one part in this many of the ring's bytes, and of its time window.
const SEGMENTS: u32 = 8;
/// A segment counts as full when less than one part in this many is free, so that its last blocks are not tiny.
const FULL_MARGIN: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Segment {
    /// Shared, so that a dump can hold on to the bytes without copying them.
    chunks: Vec<Arc<[u8]>>,
    /// The size of all `chunks`.
    bytes: usize,
    /// The time of the last record.
    end: Timestamp,
}

impl Segment {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        self.chunks.concat()
    }
}

/// The contents of the ring at one moment.
pub(super) struct Excerpt {
    pub(super) segments: VecDeque<Segment>,
    /// The time at which the timeline ends.
    pub(super) end: Timestamp,
    /// The run's total of lost records, if that was counted only after the excerpt was taken.
    pub(super) lost_total: Option<u64>,
}

pub(super) struct Ring {
    max_bytes: usize,
    window: Duration,
    segments: Mutex<VecDeque<Segment>>,
}

impl Ring {
    pub(super) fn new(max_bytes: usize, window: Duration) -> Ring {
        Ring { max_bytes, window, segments: Mutex::default() }
    }

    /// Returns the time of the latest record, or `None` if the worker has stored none yet.
    pub(super) fn end(&self) -> Option<Timestamp> {
        lock(&self.segments).back().map(|segment| segment.end)
    }

    /// Returns the contents, for a timeline that ends at `end`. This copies no records.
    pub(super) fn excerpt(&self, end: Timestamp) -> Excerpt {
        let mut segments = lock(&self.segments).clone();
        let end = segments.back().map_or(end, |last| last.end.max(end));
        self.trim(&mut segments, end);
        Excerpt { segments, end, lost_total: None }
    }

    /// Drops the segments that are beyond the size or the window. The last one always stays: it has the open calls.
    fn trim(&self, segments: &mut VecDeque<Segment>, now: Timestamp) {
        let mut bytes: usize = segments.iter().map(|segment| segment.bytes).sum();
        while segments.len() > 1 {
            let oldest = &segments[0];
            if bytes <= self.max_bytes && now.duration_since(oldest.end) <= self.window {
                break;
            }
            bytes -= oldest.bytes;
            segments.pop_front();
        }
    }
}

/// Encodes the worker's records into a [`Ring`].
pub(super) struct RingWriter {
    ring: Arc<Ring>,
    /// Tracks what a new segment must start with.
    checkpoint: Checkpoint,
    /// This and the following fields describe the current segment.
    writer: Writer<Vec<u8>>,
    start: Timestamp,
    end: Timestamp,
    /// The bytes that are in the ring already.
    stored_bytes: usize,
    max_bytes: usize,
}

impl RingWriter {
    pub(super) fn new(ring: Arc<Ring>) -> RingWriter {
        RingWriter {
            ring,
            checkpoint: Checkpoint::default(),
            writer: Writer::new(Vec::new(), Format::Compact),
            start: Timestamp::default(),
            end: Timestamp::default(),
            stored_bytes: 0,
            max_bytes: 0,
        }
    }

    pub(super) fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Returns everything that has been written so far, for a timeline that ends at `end` or at the latest record.
    pub(super) fn excerpt(&mut self, end: Timestamp) -> io::Result<Excerpt> {
        self.flush()?;
        Ok(self.ring.excerpt(end))
    }

    #[cold]
    fn start_segment(&mut self, time: Timestamp) -> io::Result<()> {
        self.writer = Writer::new(Vec::new(), Format::Compact);
        self.start = time;
        self.end = time;
        self.checkpoint.replay(NewStream::Dump, &mut |record| self.writer.write_not_inlined(record))?;
        self.writer.flush()?;
        let preamble = self.take_encoded();
        self.stored_bytes = preamble.len();
        // With very many open calls or sections, a segment must still hold more than their repetition.
        self.max_bytes = (self.ring.max_bytes / SEGMENTS as usize).max(2 * preamble.len());

        let segment = Segment { chunks: vec![preamble.into()], bytes: self.stored_bytes, end: time };
        let mut segments = lock(&self.ring.segments);
        segments.push_back(segment);
        self.ring.trim(&mut segments, time);
        Ok(())
    }

    fn take_encoded(&mut self) -> Vec<u8> {
        let (_buffered, encoded) = self.writer.output();
        std::mem::take(encoded)
    }
}

impl Sink for RingWriter {
    #[inline]
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        let time = self.checkpoint.time_with(record);
        match record {
            Record::Process(_) => {
                self.checkpoint.follow(record);
                return self.start_segment(time);
            }
            // A dump gets fresh statistics and its own end mark.
            Record::Statistics(_) | Record::Finish { .. } => return Ok(()),
            _ => {}
        }
        // Buffered bytes shrink when they are compressed, so only a flush shows whether the segment is full.
        let (buffered, encoded) = self.writer.output();
        if !encoded.is_empty() || self.stored_bytes + buffered >= self.max_bytes {
            self.flush()?;
        }
        let is_full = self.stored_bytes >= self.max_bytes - self.max_bytes / FULL_MARGIN;
        if is_full || time.duration_since(self.start) > self.ring.window / SEGMENTS {
            self.flush()?;
            self.start_segment(time)?;
        }
        self.end = time;
        self.checkpoint.follow(record);
        self.writer.write(record)
    }

    /// Moves what has been encoded into the ring, where dumps can see it.
    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        let chunk = self.take_encoded();
        if chunk.is_empty() {
            return Ok(());
        }
        self.stored_bytes += chunk.len();
        let mut segments = lock(&self.ring.segments);
        if let Some(current) = segments.back_mut() {
            current.chunks.push(chunk.into());
            current.bytes = self.stored_bytes;
            current.end = self.end;
        }
        self.ring.trim(&mut segments, self.end);
        Ok(())
    }
}
