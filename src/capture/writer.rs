//! Writing a capture in either format.

use std::sync::Arc;
use std::{fmt, io};

use super::rules::Rules;
use super::{Format, compact, packets};
use crate::record::{FieldBuffer, Fields, Record, Sink};

/// A [`Sink`] that writes the records of one run as a capture. It has its own buffer, so flush it before dropping it.
///
/// [`Builder::with_file`](crate::Builder::with_file) sets one up for a file. To send a capture anywhere else, give one
/// to [`Builder::with_sink`](crate::Builder::with_sink). This example converts a capture:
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
///
/// # Errors
///
/// Besides the errors of the output, `write` returns one of the kind [`InvalidInput`](io::ErrorKind::InvalidInput) for
/// a record that would make the capture unreadable. Examples are a record before the process or after the end mark, and
/// one that uses an id that has not been declared. Such a record is not written, and the writer can go on.
pub struct Writer<W> {
    encoder: Encoder<W>,
    rules: Rules,
    names: FieldNames,
}

#[allow(clippy::large_enum_variant, reason = "a writer has only one, and a box would slow down every record")]
enum Encoder<W> {
    Packets(packets::Writer<W>),
    Compact(compact::Writer<W>),
}

impl<W: io::Write> Writer<W> {
    /// Creates a writer that writes to `output`.
    pub fn new(output: W, format: Format) -> Self {
        let encoder = match format {
            Format::Packets => Encoder::Packets(packets::Writer::new(output)),
            Format::Compact => Encoder::Compact(compact::Writer::new(output)),
        };
        Writer { encoder, rules: Rules::default(), names: FieldNames::default() }
    }

    /// Flushes the writer, and returns its output.
    ///
    /// # Errors
    ///
    /// Returns an error if writing to the output or flushing it fails.
    pub fn into_inner(mut self) -> io::Result<W> {
        self.flush()?;
        Ok(match self.encoder {
            Encoder::Packets(writer) => writer.into_output(),
            Encoder::Compact(writer) => writer.into_output(),
        })
    }

    /// Returns about how many bytes a flush would write at most, and the output.
    #[inline]
    pub(crate) fn output(&mut self) -> (usize, &mut W) {
        match &mut self.encoder {
            Encoder::Packets(writer) => (writer.buffered(), writer.output()),
            Encoder::Compact(writer) => (writer.buffered(), writer.output()),
        }
    }

    /// Like [`Sink::write`], which is large and always inlined, for a caller outside the worker's loop.
    #[inline(never)]
    pub(crate) fn write_not_inlined(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.write(record)
    }

    #[inline(never)]
    fn check_and_write(&mut self, record: Record<'_>) -> io::Result<()> {
        self.rules.check(&record)?;
        let fields = self.names.translate(record.fields());
        self.encoder.write(&record.with_fields(fields))
    }
}

/// The encoders are compiled again for each type of output, which is slow. With these methods, the one copy that writes
/// to memory serves any output.
impl Writer<Vec<u8>> {
    /// Writes a record, and moves any block or packet that is complete to `output`.
    pub(crate) fn write_to(&mut self, record: &Record<'_>, output: &mut dyn io::Write) -> io::Result<()> {
        self.write_not_inlined(record)?;
        self.drain_into(output)
    }

    /// Flushes the writer, and moves all its bytes to `output`.
    pub(crate) fn flush_to(&mut self, output: &mut dyn io::Write) -> io::Result<()> {
        self.flush()?;
        self.drain_into(output)?;
        output.flush()
    }

    fn drain_into(&mut self, output: &mut dyn io::Write) -> io::Result<()> {
        let (_buffered, encoded) = self.output();
        if encoded.is_empty() {
            return Ok(());
        }
        output.write_all(encoded.drain(..).as_slice())
    }
}

impl<W: io::Write> Encoder<W> {
    #[inline(always)]
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        match self {
            Encoder::Packets(writer) => writer.write(record),
            Encoder::Compact(writer) => writer.write(record),
        }
    }
}

impl<W: io::Write> Sink for Writer<W> {
    #[inline(always)]
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        if self.rules.allows_quickly(record) && self.names.are_known(record.fields()) {
            self.encoder.write(record)
        } else {
            self.check_and_write(*record)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match &mut self.encoder {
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

/// Keeps the numbers of field names consistent within one capture.
///
/// A stream normally has one table of names, which only grows. A user can mix fields from several tables, for example
/// a reader's and their own. From then on, all fields are copied into a table of the writer's.
#[derive(Default)]
struct FieldNames {
    /// The stream's table, for as long as there is only one. It is recognised by the address of its first name.
    shared: Vec<Arc<str>>,
    own: Option<FieldBuffer>,
}

impl FieldNames {
    /// Returns `true` if `fields` can be written as they are.
    #[inline]
    fn are_known(&self, fields: Fields<'_>) -> bool {
        fields.is_empty() || (fields.keys.len() <= self.shared.len() && self.is_shared_table(fields))
    }

    #[inline]
    fn is_shared_table(&self, fields: Fields<'_>) -> bool {
        matches!((self.shared.first(), fields.keys.first()), (Some(ours), Some(theirs)) if Arc::ptr_eq(ours, theirs))
    }

    /// Returns the same fields, with their names numbered as in the capture.
    fn translate<'a>(&'a mut self, fields: Fields<'a>) -> Fields<'a> {
        if fields.is_empty() {
            return fields;
        }
        if self.own.is_none() && (self.shared.is_empty() || self.is_shared_table(fields)) {
            fields.update_keys(&mut self.shared);
            return fields;
        }
        let own = self.own.get_or_insert_with(|| FieldBuffer::continuing(&self.shared));
        self.shared.clear();
        own.copy_from(fields);
        own.fields()
    }
}
