//! Reading a capture in any format.
//!
//! [`Reader`] chooses a decoder by the first bytes. It charges each decoded record to the budget, and fills in the
//! failures of captures that store no outcomes.
//!
//! Each of our two decoders has two ways to yield records. `read` returns one record, and handles every case. `run` is
//! the fast path: it passes a stretch of frequent records to a function, which saves copying each through a result.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::failures::ImpliedFailures;
use super::rules::has_repeated_id;
use super::source::Source;
use super::{Format, PacketReader, ReadError, ReadErrorKind, ReadSummary, armnn, compact, packets};
use crate::record::{Record, Sink};
use crate::stream::{Budget, OutputReserve};

/// Reads the records of a capture, one at a time, in memory that does not grow with the file.
///
/// The reader tells the [`Format`] from the content, and has its own buffer. A capture that was cut short is read up to
/// its last whole packet or block, and then ends without [`Record::Finish`].
///
/// No input makes it panic, and a [`Budget`] limits the memory that an input can make it use.
///
/// It also reads the packets of Arm NN itself: each layer is a section, and an inference is the parent of its layers'
/// calls. Such a stream has no end mark, so it gets a `Finish` if it ends with a whole packet and between inferences.
///
/// [`read_into`](Reader::read_into) reads a whole capture, and [`read`](Reader::read) one record:
///
/// ```
/// use tracing_timeline::{capture::Reader, record::Record};
///
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/captures/v1.timeline"), "app.timeline")?;
/// let mut reader = Reader::open("app.timeline")?;
/// while let Some(record) = reader.read()? {
///     if let Record::Add { time, fields, .. } = record {
///         println!("{time:?} {:?}", fields.get("message"));
///     }
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Reader<R> {
    /// The input, until the first read moves it into the decoder.
    source: Option<Source<R>>,
    decoder: Option<Decoder<R>>,
    reserve: OutputReserve,
    failures: ImpliedFailures,
    path: Option<PathBuf>,
    /// Whether there has been an error after which there are no more records.
    has_failed: bool,
}

#[allow(clippy::large_enum_variant, reason = "a reader has only one, and a box would slow down every record")]
enum Decoder<R> {
    Packets(packets::Reader<R>),
    Compact(compact::Reader<R>),
    ArmNn(Box<armnn::Reader<R>>),
}

/// Why a decoder's fast path was interrupted.
enum Interruption<E> {
    /// The function that takes the records has failed.
    Consumer(E),
    /// A record was refused. It is boxed, since the result of every record has the size of this type.
    Refused(Box<ReadErrorKind>),
}

impl Reader<File> {
    /// Opens a file. Later errors name its path.
    ///
    /// # Errors
    ///
    /// Returns an error if the file cannot be opened, or is a folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Source::open(path.as_ref()).map(Reader::over)
    }
}

impl<'a> Reader<&'a mut dyn Read> {
    /// Creates a reader for use inside this crate.
    ///
    /// The decoders are compiled again for each type of input, which is slow. With this type, they are compiled once.
    pub(crate) fn of_dyn(input: &'a mut dyn Read) -> Self {
        Reader::new(input)
    }
}

impl<R: Read> Reader<R> {
    /// Creates a reader of any input.
    pub fn new(input: R) -> Self {
        Reader::over(Source::new(input))
    }

    fn over(source: Source<R>) -> Self {
        Reader {
            decoder: None,
            reserve: OutputReserve::new(&source.budget),
            failures: ImpliedFailures::new(&source.budget),
            path: source.path.clone(),
            has_failed: false,
            source: Some(source),
        }
    }

    /// Charges `budget` instead of one of its own. This has no effect after the first read.
    #[must_use]
    pub fn with_budget(mut self, budget: &Budget) -> Self {
        let Some(mut source) = self.source.take() else { return self };
        source.budget = budget.clone();
        Reader::over(source)
    }

    /// Sets whether to yield the extensions that a later release has written. By default they are passed over.
    ///
    /// Each becomes an [`Extension::Unknown`](crate::record::Extension::Unknown) in its place, which can be before the
    /// process. A [`Writer`](super::Writer) writes it back, so that a conversion loses nothing. Such an extension may
    /// belong to the next record, so use this only if you pass on every record. Behind damage, none is yielded.
    ///
    /// This has no effect after the first read.
    #[must_use]
    pub fn with_unknown_extensions(mut self, keep: bool) -> Self {
        if let Some(source) = &mut self.source {
            source.keeps_unknown = keep;
        }
        self
    }

    /// Reads a live connection: yields each record at once, even if Arm NN's threads are then not merged by time.
    pub(crate) fn without_delay(mut self) -> Self {
        if let Some(source) = &mut self.source {
            source.is_connection = true;
        }
        self
    }

    pub(super) fn budget(&self) -> &Budget {
        self.reserve.budget()
    }

    /// Returns the next record, or `None` at the end.
    ///
    /// # Errors
    ///
    /// Returns an error if the input fails, is no capture, is damaged or exceeds the budget. After an error that
    /// [`can_go_on`](ReadError::can_go_on), the next call continues behind the damage. After any other error, there are
    /// no more records.
    #[inline(always)]
    pub fn read(&mut self) -> Result<Option<Record<'_>>, ReadError> {
        if self.source.is_some() {
            self.choose_decoder()?;
        }
        let offset = self.offset();
        let mut result = match &mut self.decoder {
            _ if self.has_failed => Ok(None),
            Some(Decoder::Compact(reader)) => reader.read(),
            Some(Decoder::Packets(reader)) => reader.read(),
            Some(Decoder::ArmNn(reader)) => reader.read(),
            None => Ok(None),
        };
        match &mut result {
            Ok(Some(record)) => {
                if let Err(kind) = admit(&mut self.reserve, record) {
                    self.has_failed = true;
                    return Err(ReadError::new(self.path.as_deref(), Some(offset), kind));
                }
                self.failures.follow(record);
            }
            // A consumer that has spent the budget may have skipped work, so the reading must not seem to succeed.
            Ok(None) if !self.has_failed && self.reserve.budget().is_spent() => {
                self.has_failed = true;
                let kind = ReadErrorKind::over(self.reserve.budget());
                return Err(ReadError::new(self.path.as_deref(), Some(offset), kind));
            }
            Ok(None) => {}
            Err(error) => self.has_failed = !error.can_go_on(),
        }
        result
    }

    /// Writes all remaining records to `sink`, also those behind damage, and flushes it.
    ///
    /// This is faster than calling [`read`](Reader::read) for each record.
    ///
    /// # Errors
    ///
    /// Returns only the errors of `sink`. What is wrong with the capture is in the summary, and
    /// [`ReadSummary::into_result`] turns that into an error too.
    pub fn read_into(&mut self, sink: &mut (impl Sink + ?Sized)) -> io::Result<ReadSummary> {
        let summary = self.read_with(|record| sink.write(record))?;
        sink.flush()?;
        Ok(summary)
    }

    /// Like [`read_into`](Reader::read_into), but passes the records to a function.
    ///
    /// # Errors
    ///
    /// Returns the first error of `take`. Reading can then go on after the record that caused it.
    #[inline(always)]
    pub fn read_with<E>(&mut self, mut take: impl FnMut(&Record<'_>) -> Result<(), E>) -> Result<ReadSummary, E> {
        let mut summary = ReadSummary::default();
        let mut has_records = false;
        let mut has_end_mark = false;
        loop {
            let result = self.read_until_error(
                #[inline(always)]
                |record| {
                    has_records = true;
                    has_end_mark = matches!(record, Record::Finish { .. });
                    take(record)
                },
            );
            match result? {
                Some(error) => summary.add_error(error),
                None => return Ok(ReadSummary { has_records, has_end_mark, bytes: self.offset(), ..summary }),
            }
        }
    }

    /// Passes records to `take` until the capture ends or has an error, and returns that error.
    #[inline(always)]
    fn read_until_error<E>(
        &mut self,
        mut take: impl FnMut(&Record<'_>) -> Result<(), E>,
    ) -> Result<Option<ReadError>, E> {
        loop {
            match self.run_fast_path(&mut take) {
                Ok(()) => {}
                Err(Interruption::Consumer(error)) => return Err(error),
                Err(Interruption::Refused(kind)) => {
                    self.has_failed = true;
                    return Ok(Some(ReadError::new(self.path.as_deref(), Some(self.offset()), *kind)));
                }
            }
            match self.read() {
                Ok(Some(record)) => take(&record)?,
                Ok(None) => return Ok(None),
                Err(error) => return Ok(Some(error)),
            }
        }
    }

    /// Passes as many records to `take` as the decoder's fast path can handle, which may be none.
    #[inline(always)]
    fn run_fast_path<E>(&mut self, take: &mut impl FnMut(&Record<'_>) -> Result<(), E>) -> Result<(), Interruption<E>> {
        let Reader { decoder, reserve, failures, has_failed: false, .. } = self else { return Ok(()) };
        match decoder {
            Some(Decoder::Compact(reader)) => reader.run(
                #[inline(always)]
                |record| {
                    if !reserve.add_timeline(record) {
                        return Err(Interruption::Refused(Box::new(ReadErrorKind::over(reserve.budget()))));
                    }
                    failures.follow(record);
                    take(record).map_err(Interruption::Consumer)
                },
            ),
            Some(Decoder::Packets(reader)) => reader.run(
                #[inline(always)]
                |record| {
                    admit(reserve, record).map_err(|kind| Interruption::Refused(Box::new(kind)))?;
                    failures.follow(record);
                    take(record).map_err(Interruption::Consumer)
                },
            ),
            Some(Decoder::ArmNn(_)) | None => Ok(()),
        }
    }

    #[cold]
    fn choose_decoder(&mut self) -> Result<(), ReadError> {
        let Some(mut source) = self.source.take() else { return Ok(()) };
        if source.format()? == Format::Compact {
            self.decoder = Some(Decoder::Compact(compact::Reader::new(source)));
            return Ok(());
        }
        let mut first_packet = PacketReader::over(source);
        let is_arm_nn = first_packet.read_is_arm_nn()?;
        let source = first_packet.into_source();
        self.decoder = Some(if is_arm_nn {
            let held_back = if source.is_connection { 0 } else { armnn::WINDOW };
            Decoder::ArmNn(Box::new(armnn::Reader::new(source, held_back)))
        } else {
            Decoder::Packets(packets::Reader::new(source))
        });
        Ok(())
    }

    /// Returns how many bytes have been read, as whole packets or blocks.
    pub fn offset(&self) -> u64 {
        match &self.decoder {
            Some(Decoder::Packets(reader)) => reader.offset(),
            Some(Decoder::Compact(reader)) => reader.offset(),
            Some(Decoder::ArmNn(reader)) => reader.offset(),
            None => 0,
        }
    }
}

/// Checks a record before its consumer gets it, and reserves the memory that showing it may take.
#[inline(always)]
fn admit(reserve: &mut OutputReserve, record: &Record<'_>) -> Result<(), ReadErrorKind> {
    // Each value is shown with its name, so a repeated id would multiply a long name.
    if !record.is_timeline() && has_repeated_id(record) {
        return Err(ReadErrorKind::Damaged("a record has two values for the same id".into()));
    }
    if reserve.add(record) { Ok(()) } else { Err(ReadErrorKind::over(reserve.budget())) }
}

impl<R> fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").finish_non_exhaustive()
    }
}
