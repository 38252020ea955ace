//! Writing a capture.

use std::{fmt, io};

use super::{Format, compact, packets};
use crate::record::{Record, Sink};

/// A [`Sink`] that writes the records of one run as a capture. It has its own buffer, so flush it before it is dropped.
///
/// [`Builder::with_file`](crate::Builder::with_file) sets one up for a file, and one that is given to
/// [`Builder::with_sink`](crate::Builder::with_sink) sends a capture anywhere else. This converts a capture:
///
/// ```
/// use tracing_timeline::capture::{Format, Reader, Writer};
///
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/captures/v1.timeline"), "app.timeline")?;
/// let mut writer = Writer::new(Vec::new(), Format::Compact);
/// let summary = Reader::open("app.timeline")?.read_into(&mut writer)?;
/// let compact = writer.into_inner()?;
/// assert!(summary.has_end_mark && (compact.len() as u64) < summary.bytes);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Writer<W>(Encoder<W>);

#[allow(clippy::large_enum_variant, reason = "there is one, and a box would be a step more for every record")]
enum Encoder<W> {
    Packets(packets::Writer<W>),
    Compact(compact::Writer<W>),
}

impl<W: io::Write> Writer<W> {
    /// Writes to `output`.
    pub fn new(output: W, format: Format) -> Self {
        Writer(match format {
            Format::Packets => Encoder::Packets(packets::Writer::new(output)),
            Format::Compact => Encoder::Compact(compact::Writer::new(output)),
        })
    }

    /// Flushes it, and gives the output back.
    ///
    /// # Errors
    ///
    /// The output's.
    pub fn into_inner(mut self) -> io::Result<W> {
        self.flush()?;
        Ok(match self.0 {
            Encoder::Packets(writer) => writer.into_output(),
            Encoder::Compact(writer) => writer.into_output(),
        })
    }

    /// About how many bytes a flush would write at most, and the output.
    #[inline]
    pub(crate) fn output(&mut self) -> (usize, &mut W) {
        match &mut self.0 {
            Encoder::Packets(writer) => (writer.buffered(), writer.output()),
            Encoder::Compact(writer) => (writer.buffered(), writer.output()),
        }
    }
}

impl<W: io::Write> Sink for Writer<W> {
    #[inline(always)]
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        match &mut self.0 {
            Encoder::Packets(writer) => writer.write(record),
            Encoder::Compact(writer) => writer.write(record),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match &mut self.0 {
            Encoder::Packets(writer) => writer.flush(),
            Encoder::Compact(writer) => writer.flush(),
        }
    }
}

impl<W> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").finish_non_exhaustive()
    }
}
