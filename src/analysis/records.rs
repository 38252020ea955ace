//! Records that can be read more than once.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::capture::{Reader, RunFiles};
use crate::record::Sink;
use crate::stream::Budget;

/// The records of one run, which can be read again and again: the path of a capture, its bytes, or [`RunFiles`].
///
/// For these, a file that is missing, foreign, damaged or over its [`Budget`] is an error, with the
/// [`ReadError`](crate::capture::ReadError) inside. A capture that is cut short is none.
///
/// ```
/// use tracing_timeline::analysis::Tree;
/// use tracing_timeline::capture::{ReadError, ReadErrorKind};
///
/// let error = Tree::read("these bytes are no capture".as_bytes()).unwrap_err();
/// let cause = error.downcast::<ReadError>()?;
/// assert!(matches!(cause.kind(), ReadErrorKind::Foreign(_)));
/// # Ok::<(), std::io::Error>(())
/// ```
pub trait Records {
    /// Gives `sink` every record from the start. Each call should give the same ones.
    ///
    /// The sink charges its memory to `budget`. Pass that to [`Reader::with_budget`], which stops when it is spent.
    /// Records that ignore it have no limit.
    ///
    /// # Errors
    ///
    /// The first error of reading, or of `sink`.
    fn replay(&mut self, sink: &mut dyn Sink, budget: &Budget) -> io::Result<()>;

    /// A new budget for one reading: [`Budget::new`], unless the records are [`Trusted`].
    fn budget(&self) -> Budget {
        Budget::new()
    }
}

/// Records that may take any amount of memory: `Tree::read(Trusted("huge.timelinez"))`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trusted<R>(pub R);

impl<R: Records> Records for Trusted<R> {
    fn replay(&mut self, sink: &mut dyn Sink, budget: &Budget) -> io::Result<()> {
        self.0.replay(sink, budget)
    }

    fn budget(&self) -> Budget {
        Budget::unlimited()
    }
}

impl<R: Records + ?Sized> Records for &mut R {
    fn replay(&mut self, sink: &mut dyn Sink, budget: &Budget) -> io::Result<()> {
        (**self).replay(sink, budget)
    }

    fn budget(&self) -> Budget {
        (**self).budget()
    }
}

macro_rules! paths {
    ($($path:ty),*) => {$(
        /// The path of a capture.
        impl Records for $path {
            fn replay(&mut self, sink: &mut dyn Sink, budget: &Budget) -> io::Result<()> {
                read_all(Reader::open(self)?, sink, budget)
            }
        }
    )*};
}

paths!(&Path, PathBuf, &PathBuf, &str, String, &String);

/// The bytes of a capture.
impl Records for &[u8] {
    fn replay(&mut self, sink: &mut dyn Sink, budget: &Budget) -> io::Result<()> {
        read_all(Reader::new(*self), sink, budget)
    }
}

/// The rotated files of a run, or its dumps.
impl Records for &RunFiles {
    fn replay(&mut self, sink: &mut dyn Sink, budget: &Budget) -> io::Result<()> {
        Ok(RunFiles::clone(self).with_budget(budget).read_with(|record| sink.write(record))?.into_result()?)
    }
}

fn read_all(reader: Reader<impl Read>, sink: &mut dyn Sink, budget: &Budget) -> io::Result<()> {
    Ok(reader.with_budget(budget).read_with(|record| sink.write(record))?.into_result()?)
}
