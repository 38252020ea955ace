//! The file that is being written.
//!
//! A write can fail in the middle of a block or packet. The bytes that it leaves are held in memory and written first
//! when the fault has passed. So the encoder never sees an error, and the file never has a torn block.

use std::io::{self, Write};
use std::sync::Arc;

use super::Destination;
use crate::capture::{Format, Writer};
use crate::record::{Record, Sink};

/// A file counts as full a little before its size, which keeps its last blocks from being tiny.
const LARGEST_SIZE_MARGIN: u64 = 4 << 10;
const SIZE_MARGIN_DIVISOR: u64 = 16;

pub(super) struct OpenFile {
    writer: Writer<HoldingWriter>,
    format: Format,
    /// Whether the owner must look at the file's size and state before the next record.
    pub(super) needs_check: bool,
    /// The timeline records that were given to the encoder.
    records: u64,
    /// How many of those have left the encoder as bytes.
    encoded_records: u64,
    /// How many of those are in the file.
    stored_records: u64,
}

/// Writes to a destination and never fails. From the first error on, it holds the bytes in memory.
struct HoldingWriter {
    /// `None` once the file has been given up, after which all bytes are discarded.
    destination: Option<Destination>,
    held: Vec<u8>,
    /// Set while there are held bytes, or no destination.
    error: Option<Arc<io::Error>>,
    /// The encoder may buffer fewer bytes than this before the file needs a check. Each write sets it to zero.
    headroom: usize,
    /// Whether the encoder has written since the counts of records were last updated.
    has_written: bool,
}

impl OpenFile {
    pub(super) fn new(destination: Destination) -> OpenFile {
        let format = Format::of_path(&destination.path);
        let output = HoldingWriter {
            destination: Some(destination),
            held: Vec::new(),
            error: None,
            headroom: 0,
            has_written: false,
        };
        OpenFile {
            writer: Writer::new(output, format),
            format,
            needs_check: true,
            records: 0,
            encoded_records: 0,
            stored_records: 0,
        }
    }

    fn output(&mut self) -> &mut HoldingWriter {
        let (_, output) = self.writer.output();
        output
    }

    /// Encodes a record. Returns an error only if it cannot be encoded: see [`error`](OpenFile::error) for faults.
    #[inline(always)]
    pub(super) fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.writer.write(record)?;
        self.records += u64::from(record.is_timeline());
        let (buffered, output) = self.writer.output();
        if buffered >= output.headroom {
            self.note_progress(record.is_timeline());
        }
        Ok(())
    }

    /// Like [`write`](OpenFile::write), which is large and always inlined, for a caller outside the worker's loop.
    #[inline(never)]
    pub(super) fn write_not_inlined(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.write(record)
    }

    #[cold]
    fn note_progress(&mut self, was_timeline_record: bool) {
        self.needs_check = true;
        if std::mem::take(&mut self.output().has_written) {
            // A block ends after the record that fills it. A packet ends before the message that does not fit.
            let is_record_unfinished = was_timeline_record && self.format == Format::Packets;
            self.encoded_records = self.records - u64::from(is_record_unfinished);
            self.count_stored();
        }
    }

    /// Writes what the encoder has buffered.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        self.output().has_written = false;
        self.encoded_records = self.records;
        self.count_stored();
        Ok(())
    }

    fn count_stored(&mut self) {
        if self.error().is_none() {
            self.stored_records = self.encoded_records;
        }
    }

    /// Flushes the records that only repeat an earlier file, and leaves them out of the counts.
    pub(super) fn end_repetition(&mut self) -> io::Result<()> {
        self.records = 0;
        self.stored_records = 0;
        self.flush()
    }

    /// Sets `needs_check` once the file may have reached `size`, or the encoder has written.
    pub(super) fn check_again_at(&mut self, size: u64) {
        let headroom = size.saturating_sub(self.len());
        self.output().headroom = usize::try_from(headroom).unwrap_or(usize::MAX);
        self.needs_check = false;
    }

    /// Returns the size of the file, with the bytes that are held for it.
    pub(super) fn len(&mut self) -> u64 {
        let output = self.output();
        output.destination.as_ref().map_or(0, Destination::len) + output.held.len() as u64
    }

    /// Returns `true` if the file has about `size` bytes.
    pub(super) fn has_reached(&mut self, size: u64) -> io::Result<bool> {
        let (buffered, _) = self.writer.output();
        if self.len() + (buffered as u64) < size {
            return Ok(false);
        }
        // The buffered bytes may shrink when they are compressed.
        self.flush()?;
        let margin = (size / SIZE_MARGIN_DIVISOR).min(LARGEST_SIZE_MARGIN);
        Ok(self.len() >= size - margin)
    }

    /// Returns the destination, unless it has been given up.
    pub(super) fn destination(&mut self) -> Option<&Destination> {
        self.output().destination.as_ref()
    }

    /// Returns the reason why the file cannot be written at present.
    pub(super) fn error(&mut self) -> Option<Arc<io::Error>> {
        self.output().error.clone()
    }

    /// Tries to write the held bytes.
    pub(super) fn retry(&mut self) {
        let output = self.output();
        if output.destination.is_some() && output.error.take().is_some() {
            let held = std::mem::take(&mut output.held);
            output.write_or_hold(&held);
            self.count_stored();
        }
    }

    /// Closes the file if it has been removed, which frees its space on the disk. All its records then count as lost.
    pub(super) fn close_if_removed(&mut self) {
        if let Some(Err(error)) = self.destination().map(Destination::check_not_removed) {
            self.output().give_up(error);
            self.stored_records = 0;
        }
    }

    /// Returns `true` if the file has been removed, so that a new one may take its place.
    pub(super) fn is_removed(&mut self) -> bool {
        self.destination().is_none() && !self.is_broken()
    }

    /// Returns `true` if this is a pipe whose reader has left. A new reader could not start in the middle of a stream.
    pub(super) fn is_broken(&mut self) -> bool {
        self.error().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    }

    /// Returns how many of its timeline records the file lacks because of a fault.
    pub(super) fn lost_records(&mut self) -> u64 {
        if self.error().is_some() { self.records - self.stored_records } else { 0 }
    }
}

impl HoldingWriter {
    fn write_or_hold(&mut self, bytes: &[u8]) {
        let Some(destination) = &mut self.destination else { return };
        if self.error.is_some() {
            self.held.extend_from_slice(bytes);
            return;
        }
        let len_before = destination.len();
        match destination.write_all(bytes) {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.give_up(error),
            Err(error) => {
                let written = (destination.len() - len_before) as usize;
                self.held.extend_from_slice(&bytes[written..]);
                self.error = Some(Arc::new(error));
            }
        }
    }

    fn give_up(&mut self, error: io::Error) {
        self.destination = None;
        self.held = Vec::new();
        self.error = Some(Arc::new(error));
    }
}

impl Write for HoldingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_or_hold(bytes);
        self.headroom = 0;
        self.has_written = true;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
