//! An input that can be read more than once.

use std::fs::File;
use std::io::{self, Read, Seek};

use tracing_timeline::analysis::{Records, Selection};
use tracing_timeline::capture::{Budget, Format, Writer};
use tracing_timeline::record::{Record, Sink};

use crate::input::{Ending, Input, STARTS_LATE, budget, is_unlimited};
use crate::progress::Progress;
use crate::select::Select;
use crate::{Failure, tell};

/// Every pass gives the same records, even from a pipe or a file that is still growing.
///
/// A compact file is read again up to the same length. Anything else is copied to a compact temporary file during the
/// first pass, which for packets is also much quicker to read.
pub struct Passes<'a> {
    pub input: Input<'a>,
    select: Select,
    selection: Selection,
    /// What the next pass reads, and its length. A failure to make it matters only if there is a next pass.
    again: Option<io::Result<(File, u64)>>,
    needs_copy: bool,
    count: u32,
    has_records: bool,
    has_calls: bool,
    starts_late: bool,
    pub ending: Ending,
}

/// The selection and the writers of captures charge no budget for them, and a tiny file can have any number.
const MOST_OPEN_CALLS: u64 = 2_000_000;

/// Notes whether any call comes by.
struct Watch<'a> {
    sink: &'a mut dyn Sink,
    has_calls: &'a mut bool,
}

impl Sink for Watch<'_> {
    #[inline]
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        *self.has_calls |= matches!(record, Record::Begin { .. });
        self.sink.write(record)
    }
}

impl<'a> Passes<'a> {
    pub fn new(input: Input<'a>, select: &Select) -> Result<Self, Failure> {
        let (selection, ending) = (select.selection()?, Ending::default());
        Ok(Passes {
            input,
            select: select.clone(),
            selection,
            again: None,
            needs_copy: true,
            count: 0,
            has_records: false,
            has_calls: false,
            starts_late: false,
            ending,
        })
    }

    /// For those who read only once.
    pub fn once(&mut self, sink: &mut dyn Sink, budget: &Budget) -> io::Result<()> {
        self.needs_copy = false;
        self.replay(sink, budget)
    }

    /// The result of reading, unless the input turned out to be no capture, or was refused.
    pub fn check<T>(&mut self, result: Result<T, Failure>) -> Result<T, Failure> {
        let is_unusable = !self.has_records || self.ending.is_refused;
        self.ending.error.take_if(|_| is_unusable).map_or(result, |error| Err(Failure::input(error)))
    }

    /// After what a damaged file still holds has been shown, the damage is the command's error.
    pub fn finish(self) -> Result<(), Failure> {
        if self.starts_late {
            tell(&self.input.error(format_args!("its {STARTS_LATE}")));
        }
        if !self.has_calls && self.selection != Selection::default() {
            tell(&self.input.error(format_args!("no call is in the selection{}", self.select.hints())));
        }
        self.select.group_by.tell_if_unseen(self.input);
        self.ending.error.map_or(Ok(()), |error| Err(Failure::input(error)))
    }
}

impl Records for Passes<'_> {
    fn budget(&self) -> Budget {
        budget()
    }

    fn replay(&mut self, sink: &mut dyn Sink, budget: &Budget) -> io::Result<()> {
        let (mut open, most_open) = (0u64, if is_unlimited() { u64::MAX } else { MOST_OPEN_CALLS });
        let (input, mut sink) = (self.input, self.selection.apply(Watch { sink, has_calls: &mut self.has_calls }));
        self.count += 1;
        if self.count == 1 {
            self.again = input.compact_file().map(Ok);
        }
        let mut copy = (self.needs_copy && self.again.is_none()).then(Spool::new);
        let take = |record: &Record<'_>| {
            if !std::mem::replace(&mut self.has_records, true)
                && let Record::Process(process) = record
            {
                self.starts_late = process.part.is_some_and(|part| part.position > 0);
            }
            self.select.group_by.note(record);
            match record {
                Record::Begin { .. } => open += 1,
                Record::End { .. } => open = open.saturating_sub(1),
                _ => {}
            }
            if open > most_open {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            if let Some(Ok(Spool { writer, .. })) = &mut copy
                && let Err(error) = writer.write(record)
            {
                copy = Some(Err(error));
            }
            sink.write(record)
        };
        let ending = match &mut self.again {
            None => input.each_record_within(budget, take),
            Some(Ok((file, len))) => {
                let label = if self.count == 1 { input.to_string() } else { format!("{input}, pass {}", self.count) };
                file.rewind()?;
                input.each_record_of(Progress::new(file.take(*len), label, Some(*len)), budget, take)
            }
            Some(Err(error)) => {
                let folder = std::env::temp_dir();
                return Err(io::Error::other(format!(
                    "cannot keep a copy in {} (set TMPDIR): {error}",
                    folder.display()
                )));
            }
        };
        let ending = match open > most_open {
            true => input.refusal(format_args!("more than {MOST_OPEN_CALLS} calls are open at once")),
            false => ending?,
        };
        // Another pass would stop elsewhere, so there is no answer for the part before.
        if ending.is_refused {
            self.ending = ending;
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        if self.count == 1 {
            self.ending = ending;
            self.again = self.again.take().or(copy.map(|copy| copy.and_then(Spool::finish)));
        }
        if self.has_records { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
    }
}

/// A file with no name, so it is gone however the process ends.
struct Spool {
    file: File,
    writer: Writer<File>,
}

impl Spool {
    fn new() -> io::Result<Spool> {
        let file = tempfile::tempfile()?;
        Ok(Spool { writer: Writer::new(file.try_clone()?, Format::Compact), file })
    }

    fn finish(mut self) -> io::Result<(File, u64)> {
        self.writer.flush()?;
        self.file.stream_position().map(|len| (self.file, len))
    }
}
