//! A capture as a series of numbered files, of which the oldest are deleted.
//!
//! Each file can be read on its own: it starts with all declarations and with the calls that are open. If the next file
//! cannot be created, the current one goes on until it is full.

use std::io;
use std::time::Duration;

use super::Destination;
use super::open_file::OpenFile;
use super::retention::{FinishedFile, Retention};
use super::sink::Layout;
use crate::output::Numbered;
use crate::record::{Record, Timestamp};
use crate::stream::{Checkpoint, NewStream};

/// The size and the span of time at which the next file is started.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RotationLimits {
    pub(crate) size: u64,
    pub(crate) interval: Duration,
}

pub(super) struct Rotation {
    names: Numbered,
    limits: RotationLimits,
    retention: Retention,
    /// The state of the stream, which the start of each file repeats.
    checkpoint: Checkpoint,
    current: CurrentFile,
    /// The records of files that were removed while they were being written.
    lost_records: u64,
}

struct CurrentFile {
    start: Timestamp,
    /// The size at which it is full.
    capacity: u64,
    is_full: bool,
    /// Whether it has timeline records beyond those that it repeats. Until it has, its time does not run out.
    has_records: bool,
    /// Whether an attempt to move on to the next file has failed.
    is_overdue: bool,
}

impl CurrentFile {
    fn new(start: Timestamp, capacity: u64) -> CurrentFile {
        CurrentFile { start, capacity, is_full: false, has_records: false, is_overdue: false }
    }
}

impl Rotation {
    pub(super) fn new(names: Numbered, limits: RotationLimits, retention: Retention) -> Rotation {
        Rotation {
            names,
            limits,
            retention,
            checkpoint: Checkpoint::default(),
            current: CurrentFile::new(Timestamp::default(), limits.size),
            lost_records: 0,
        }
    }

    /// Ends `file`, and replaces it with the next, whose time starts at `start`.
    fn rotate(&mut self, file: &mut OpenFile, start: Timestamp) -> io::Result<()> {
        self.make_room()?;
        // The current file is ended only once the next exists.
        let next = self.create_next()?;
        file.write_not_inlined(&Record::Finish { time: self.checkpoint.latest() })?;
        // If this cannot be written, the file lacks nothing but its end mark, and the next one carries on.
        file.flush()?;
        if let Some(finished) = file.destination().and_then(FinishedFile::of_destination) {
            self.retention.add(finished);
        }
        *file = OpenFile::new(next);
        self.start_file(file, start)
    }

    fn create_next(&mut self) -> io::Result<Destination> {
        let explain = |error: io::Error| io::Error::new(error.kind(), format!("cannot create the next file: {error}"));
        self.names.create().map_err(explain)
    }

    /// Writes the declarations and the open calls to a new file.
    fn start_file(&mut self, file: &mut OpenFile, start: Timestamp) -> io::Result<()> {
        self.checkpoint.replay(NewStream::RotatedFile, &mut |record| file.write_not_inlined(record))?;
        file.end_repetition()?;
        // With very many open calls or sections, a file must still hold more than their repetition.
        self.current = CurrentFile::new(start, self.limits.size.max(2 * file.len()));
        // The next rotation tries this again, and reports the error.
        let _ = self.make_room();
        Ok(())
    }

    /// Deletes files until the current one fits within the size limit when it is full. The one before it always stays.
    fn make_room(&mut self) -> io::Result<()> {
        while self.retention.len() > 1 && self.retention.free_bytes() < self.current.capacity {
            self.retention.delete_oldest()?;
        }
        Ok(())
    }
}

impl Layout for Rotation {
    #[inline]
    fn write(&mut self, file: &mut OpenFile, record: &Record<'_>) -> io::Result<()> {
        self.checkpoint.follow(record);
        if let Record::Process(process) = record {
            return self.start_file(file, process.start);
        }
        self.current.has_records |= record.is_timeline();
        file.write(record)
    }

    fn room_until(&mut self, file: &mut OpenFile) -> io::Result<Option<u64>> {
        if !self.current.is_full {
            self.current.is_full = file.has_reached(self.current.capacity)?;
        }
        Ok(if self.current.is_full { None } else { Some(self.current.capacity) })
    }

    #[inline]
    fn has_expired_by(&self, record: &Record<'_>) -> bool {
        let age = self.checkpoint.time_with(record).duration_since(self.current.start);
        self.current.has_records && age >= self.limits.interval
    }

    fn advance(&mut self, file: &mut OpenFile, next: Option<&Record<'_>>) -> io::Result<()> {
        // A file is started only for a record, so that an idle program makes none.
        let is_due = match next {
            Some(record) => self.has_expired_by(record) || self.room_until(file)?.is_none(),
            None => false,
        };
        if !is_due && !self.current.is_overdue {
            return Ok(());
        }
        self.current.is_overdue = true;
        file.flush()?;
        if file.error().is_some() {
            // The file's last records must be written first. The caller sees the fault.
            return Ok(());
        }
        let start = next.map_or(self.checkpoint.latest(), |record| self.checkpoint.time_with(record));
        self.rotate(file, start)
    }

    /// The new file's position in the run tells a reader how many records the removed one had.
    fn replace_removed(&mut self, file: &mut OpenFile) -> io::Result<()> {
        let next = self.create_next()?;
        self.lost_records += file.lost_records();
        *file = OpenFile::new(next);
        self.start_file(file, self.checkpoint.latest())
    }

    fn lost_records(&self) -> u64 {
        self.lost_records
    }
}
