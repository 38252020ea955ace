//! Writing a capture.

use std::{fmt, io};

use super::{Format, compact, packets};
use crate::record::{Record, Sink};

/// A [`Sink`] that writes the records of one run as a capture. It has its own buffer, which only `flush` empties.
///
/// [`Builder::with_file`](crate::Builder::with_file) sets one up for a file. This sends a capture elsewhere:
///
/// ```no_run
/// use tracing_timeline::capture::{Format, Writer};
///
/// let socket = std::net::TcpStream::connect("127.0.0.1:9000")?;
/// let (layer, guard) = tracing_timeline::builder().with_sink(Writer::new(socket, Format::Compact)).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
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
    #[inline]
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
