//! Records that can be read more than once.

use std::io::{self, Read};
use std::path::Path;

use crate::capture::{ReadError, Reader};
use crate::record::{Record, Sink};

/// The records of one run, which can be read again and again: the path of a capture, or its bytes.
///
/// For these two, any damage is an error, with the [`ReadError`] inside. A capture that is cut short is none.
pub trait Records {
    /// Gives `sink` every record from the start. Each call should give the same ones.
    fn replay(&mut self, sink: &mut dyn Sink) -> io::Result<()>;
}

impl Records for &Path {
    fn replay(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        read_all(Reader::open(self).map_err(invalid)?, sink)
    }
}

impl Records for &[u8] {
    fn replay(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        read_all(Reader::new(*self), sink)
    }
}

fn read_all(mut reader: Reader<impl Read>, sink: &mut dyn Sink) -> io::Result<()> {
    reader.try_for_each(|record| sink.write(record))?.map_err(invalid)
}

fn invalid(error: ReadError) -> io::Error {
    match error.kind() {
        crate::capture::ReadErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => io::Error::new(io::ErrorKind::InvalidData, error),
    }
}

/// One pass, for those who cannot fail.
pub(crate) fn replay(records: &mut impl Records, take: impl FnMut(&Record<'_>)) -> io::Result<()> {
    struct Each<F>(F);
    impl<F: FnMut(&Record<'_>)> Sink for Each<F> {
        fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
            (self.0)(record);
            Ok(())
        }
    }
    records.replay(&mut Each(take))
}
