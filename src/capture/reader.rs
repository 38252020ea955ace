//! Reading a capture.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::source::Source;
use super::{ReadError, packets};
use crate::record::Record;

/// Gives back the records of a capture, one at a time, in memory that does not grow with the file.
///
/// A capture that was cut short is read up to its last whole packet, and then simply ends: it lacks
/// [`Record::Finish`]. The reader has its own buffer.
pub struct Reader<R> {
    format: packets::Reader<R>,
    has_failed: bool,
}

impl Reader<File> {
    /// Opens a file. Errors will name its path.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Source::open(path.as_ref()).map(Reader::over)
    }
}

impl<R: Read> Reader<R> {
    /// Reads from anything.
    pub fn new(input: R) -> Self {
        Reader::over(Source::new(input))
    }

    fn over(source: Source<R>) -> Self {
        Reader { format: packets::Reader::new(source), has_failed: false }
    }

    /// The next record, or `None` at the end. After an error there are no more.
    #[inline]
    pub fn read(&mut self) -> Result<Option<Record<'_>>, ReadError> {
        if self.has_failed {
            return Ok(None);
        }
        self.format.read().inspect_err(|_| self.has_failed = true)
    }

    /// How many bytes have been read as whole packets.
    pub fn offset(&self) -> u64 {
        self.format.offset()
    }
}

impl<R> fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").finish_non_exhaustive()
    }
}
