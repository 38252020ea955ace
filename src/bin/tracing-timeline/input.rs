//! The files that a command is given.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use tracing_timeline::capture::{Budget, Format, ReadErrorKind, ReadSummary, Reader, read_parts};
use tracing_timeline::record::Record;

use crate::progress::Progress;

pub const STARTS_LATE: &str = "timeline starts in the middle of its run, and lacks the calls that ended before";
const UNLIMITED: &str = "TRACING_TIMELINE_READ_UNLIMITED";

/// For one reading of one run.
pub fn budget() -> Budget {
    if is_unlimited() { Budget::unlimited() } else { Budget::new() }
}

pub fn is_unlimited() -> bool {
    unlimited() == Ok(true)
}

/// The variable is a switch, as those of the recorder are.
pub fn unlimited() -> Result<bool, String> {
    let value = std::env::var_os(UNLIMITED).unwrap_or_default();
    match value.to_string_lossy().trim().to_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Ok(true),
        "" | "0" | "false" | "off" | "no" => Ok(false),
        _ => Err(format!("{UNLIMITED}={}: write 1 or 0, true or false, on or off, or yes or no", value.display())),
    }
}

/// How the reading of a capture went.
#[derive(Default)]
pub struct Ending {
    /// Whether the file was a capture, and reading got to the end of its bytes.
    pub was_read_through: bool,
    /// Whether reading stopped at a limit that the user can lift.
    pub is_refused: bool,
    /// What was wrong with it, in one line.
    pub error: Option<String>,
    /// That it has no end mark, if nothing else is wrong.
    pub warning: Option<String>,
}

/// A path, `-` for standard input, or the parts of one run in order.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a [PathBuf]);

impl<'a> Input<'a> {
    pub fn first(self) -> &'a Path {
        self.0.first().map_or(Path::new(""), PathBuf::as_path)
    }

    pub fn is_stdin(self) -> bool {
        self.first() == Path::new("-")
    }

    pub fn open(self) -> Result<Box<dyn Read>, String> {
        if self.is_stdin() && io::stdin().is_terminal() {
            Err(self.error("it is a terminal; pipe a capture into it"))
        } else if self.is_stdin() {
            Ok(Box::new(io::stdin().lock()))
        } else {
            Ok(Box::new(File::open(self.first()).map_err(|error| self.error(error))?))
        }
    }

    /// Its size, if it is a plain file.
    fn size(self) -> Option<u64> {
        fs::metadata(self.first()).ok().filter(|file| file.is_file() && !self.is_stdin()).map(|file| file.len())
    }

    /// The file and its size, if this is one plain file that is named as a compact capture.
    pub fn compact_file(self) -> Option<(File, u64)> {
        let size = self.size().filter(|_| self.0.len() == 1 && Format::of_path(self.first()) == Format::Compact)?;
        Some((File::open(self.first()).ok()?, size))
    }

    /// Gives `take` every record that can be read, with a progress bar if that takes long. Only `take` can make it fail.
    #[inline(always)]
    pub fn each_record<E>(self, take: impl FnMut(&Record<'_>) -> Result<(), E>) -> Result<Ending, E> {
        self.each_record_within(&budget(), take)
    }

    /// The same where `take` charges the budget too.
    #[inline(always)]
    pub fn each_record_within<E>(
        self,
        budget: &Budget,
        mut take: impl FnMut(&Record<'_>) -> Result<(), E>,
    ) -> Result<Ending, E> {
        if self.0.len() != 1 {
            return self.each_record_of_parts(budget, &mut take);
        }
        match self.reader(budget) {
            Ok(mut reader) => Ok(self.ending(reader.read_with(take)?)),
            Err(error) => Ok(Ending { error: Some(error), ..Ending::default() }),
        }
    }

    /// A part that is cut short matters only if it is the last. Elsewhere the gap is counted as lost.
    fn each_record_of_parts<E>(
        self,
        budget: &Budget,
        take: &mut dyn FnMut(&Record<'_>) -> Result<(), E>,
    ) -> Result<Ending, E> {
        let (mut opened, mut error) = (Vec::new(), None);
        let readers = self.0.chunks(1).map(Input).filter_map(|part| {
            part.reader(budget).map_err(|cause| _ = error.get_or_insert(cause)).ok().inspect(|_| opened.push(part))
        });
        let summaries = read_parts(readers, take)?;
        let mut all = Ending { was_read_through: error.is_none(), error, ..Ending::default() };
        for ending in opened.into_iter().zip(summaries).map(|(part, summary)| part.ending(summary)) {
            if ending.is_refused {
                return Ok(ending);
            }
            all.was_read_through &= ending.was_read_through;
            (all.error, all.warning) = (all.error.or(ending.error), ending.warning);
        }
        Ok(all)
    }

    fn reader(self, budget: &Budget) -> Result<Reader<impl Read>, String> {
        Ok(Reader::new(Progress::new(self.open()?, self, self.size())).with_budget(budget))
    }

    /// The same for bytes that stand for this input.
    #[inline(always)]
    pub fn each_record_of<E>(
        self,
        bytes: impl Read,
        budget: &Budget,
        take: impl FnMut(&Record<'_>) -> Result<(), E>,
    ) -> Result<Ending, E> {
        Ok(self.ending(Reader::new(bytes).with_budget(budget).read_with(take)?))
    }

    fn ending(self, ReadSummary { error, error_count, has_records, has_end_mark, bytes, .. }: ReadSummary) -> Ending {
        let was_read_through = has_records && error.as_ref().is_none_or(|error| error.can_go_on());
        let error = match (error, error_count) {
            (Some(error), _) if matches!(error.kind(), ReadErrorKind::OverBudget(_)) => return self.refusal(error),
            (Some(error), 1) => Some(self.error(error)),
            (Some(error), count) => Some(self.error(format_args!("{error} (one of {count} damaged places)"))),
            (None, _) => (!has_records).then(|| self.too_short(bytes)),
        };
        let warning = self.error(format_args!("it has no end mark, and was read up to byte offset {bytes}"));
        let warning = (error.is_none() && !has_end_mark).then_some(warning);
        Ending { was_read_through, is_refused: false, warning, error }
    }

    pub fn refusal(self, cause: impl fmt::Display) -> Ending {
        let error = Some(self.error(format_args!("{cause}; if you trust it, set {UNLIMITED}=1")));
        Ending { is_refused: true, error, ..Ending::default() }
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
        match self.0 {
            _ if self.is_stdin() => f.write_str("standard input"),
            [first, _, ..] => write!(f, "{} and {} more", first.display(), self.0.len() - 1),
            _ => self.first().display().fmt(f),
        }
    }
}
