//! Writing a capture.

use std::{fmt, io};

use super::packets;
use crate::record::{Record, Sink};

/// A [`Sink`] that writes the records of one run as a capture. It has its own buffer, which only `flush` empties.
///
/// [`Builder::with_file`](crate::Builder::with_file) sets one up for a file. This sends a capture elsewhere:
///
/// ```no_run
/// let socket = std::net::TcpStream::connect("127.0.0.1:9000")?;
/// let (layer, guard) = tracing_timeline::builder().with_sink(tracing_timeline::capture::Writer::new(socket)).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Writer<W>(packets::Writer<W>);

impl<W: io::Write> Writer<W> {
    /// Writes to `output`.
    pub fn new(output: W) -> Self {
        Writer(packets::Writer::new(output))
    }
}

impl<W: io::Write> Sink for Writer<W> {
    #[inline]
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.0.write(record)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").finish_non_exhaustive()
    }
}
