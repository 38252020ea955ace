//! The files that a command is given.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use tracing_timeline::capture::{Format, Reader};
use tracing_timeline::record::Record;

use crate::progress::Progress;

/// How the reading of a capture went.
#[derive(Default)]
pub struct Ending {
    /// Whether the file was a capture, and reading got to the end of its bytes.
    pub was_read_through: bool,
    /// What was wrong with it, in one line.
    pub error: Option<String>,
    /// That it has no end mark, if nothing else is wrong.
    pub warning: Option<String>,
}

/// A path, or `-` for standard input.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a Path);

impl Input<'_> {
    pub fn is_stdin(self) -> bool {
        self.0 == Path::new("-")
    }

    pub fn open(self) -> Result<Box<dyn Read>, String> {
        if self.is_stdin() && io::stdin().is_terminal() {
            Err(self.error("it is a terminal; pipe a capture into it"))
        } else if self.is_stdin() {
            Ok(Box::new(io::stdin().lock()))
        } else {
            Ok(Box::new(File::open(self.0).map_err(|error| self.error(error))?))
        }
    }

    /// Its size, if it is a plain file.
    fn size(self) -> Option<u64> {
        fs::metadata(self.0).ok().filter(|file| file.is_file() && !self.is_stdin()).map(|file| file.len())
    }

    /// The file and its size, if this is one plain file that is named as a compact capture.
    pub fn compact_file(self) -> Option<(File, u64)> {
        let size = self.size().filter(|_| Format::of_path(self.0) == Format::Compact)?;
        Some((File::open(self.0).ok()?, size))
    }

    /// Gives `take` every record that can be read, with a progress bar if that takes long. Only `take` can make it fail.
    #[inline(always)]
    pub fn each_record<E>(self, take: impl FnMut(&Record<'_>) -> Result<(), E>) -> Result<Ending, E> {
        match self.open() {
            Ok(bytes) => self.each_record_of(Progress::new(bytes, self, self.size()), take),
            Err(error) => Ok(Ending { error: Some(error), ..Ending::default() }),
        }
    }

    /// The same for bytes that stand for this input.
    #[inline(always)]
    pub fn each_record_of<E>(
        self,
        bytes: impl Read,
        mut take: impl FnMut(&Record<'_>) -> Result<(), E>,
    ) -> Result<Ending, E> {
        let mut reader = Reader::new(bytes);
        let (mut has_records, mut has_finished, mut has_stopped, mut errors) = (false, false, false, (None, 0u64));
        while let Err(error) = reader.try_for_each(
            #[inline(always)]
            |record| {
                (has_records, has_finished) = (true, matches!(record, Record::Finish { .. }));
                take(record)
            },
        )? {
            has_stopped = !error.can_go_on();
            errors = (errors.0.filter(|_| !has_stopped).or(Some(error)), errors.1 + 1);
        }
        let error = match errors {
            (Some(error), 1) => Some(self.error(error)),
            (Some(error), count) => Some(self.error(format_args!("{error} (one of {count} damaged places)"))),
            (None, _) => (!has_records).then(|| self.too_short(reader.offset())),
        };
        let warning =
            self.error(format_args!("it has no end mark, and was read up to byte offset {}", reader.offset()));
        Ok(Ending {
            was_read_through: has_records && !has_stopped,
            warning: (error.is_none() && !has_finished).then_some(warning),
            error,
        })
    }

    pub fn error(self, cause: impl fmt::Display) -> String {
        format!("{self}: {cause}")
    }

    /// For bytes that end, at `offset`, before they have declared a process.
    pub fn too_short(self, offset: u64) -> String {
        self.error(format_args!(
            "at byte offset {offset}: it is empty, or ends within a capture's header; was the program killed as it \
             started, or the disk full?"
        ))
    }
}

impl fmt::Display for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_stdin() { f.write_str("standard input") } else { self.0.display().fmt(f) }
    }
}
