//! Helpers that the library shares with its command, its tests and its fuzzers.
//!
//! Those are separate crates, so these items have to be `pub`. They are not part of the API, and any release may change
//! or remove them. Nothing in the library itself uses this module.

#[cfg(any(test, fuzzing))]
mod fuzzing;

#[cfg(feature = "parquet")]
pub use crate::convert::parquet::{DatasetRun, OtherSource};
use crate::record::Process;
pub use crate::recorder::disable_fast_paths;
pub use crate::rules::reader::{Checked, RuleInput, RuleReader, check_runs};
pub use crate::settings::{switch as parse_switch, time as parse_time};
pub use crate::stats::table::layout::{align, take_columns};
pub use crate::stats::table::{NO_VALUE, or_no_value};
pub use crate::stats::text::{CUT_MARK, Escaped, INCOMPLETE, Rate, Readable, and_more, changes_layout};
pub use crate::stats::warnings::{STARTS_LATE, capture_warnings, empty_warning, starts_late, unlisted_warning};
use crate::stats::{EventStats, ReportedCount, SectionStats, Snapshot, Table};

#[cfg(fuzzing)]
pub use fuzzing::{fuzz_messages, fuzz_text};
#[cfg(feature = "analysis")]
pub use with_analysis::*;

impl Table<'_> {
    /// Returns the text of the cells: the headings, and then a row for each section. Names have their full length.
    #[doc(hidden)]
    pub fn cells(&self) -> Vec<Vec<String>> {
        self.rows()
    }
}

/// Returns the number of sections that pass the table's filter but are beyond its top rows.
pub fn rows_left_out(table: &Table<'_>) -> usize {
    table.left_out()
}

/// Returns `true` if `text` occurs in the section's `target::name[group]`, ignoring case.
pub fn section_matches(section: &SectionStats, text: &str) -> bool {
    section.matches(text)
}

/// Returns `true` if `text` occurs in the event's `target::name`, ignoring case.
pub fn event_matches(event: &EventStats, text: &str) -> bool {
    event.callsite.matches(None, text)
}

/// Returns the line that lists a status or a set of settings, with control characters escaped.
pub fn reported_line(count: &ReportedCount) -> String {
    count.line()
}

/// Returns the CPU time and the resident memory of the process in words, if they were measured.
pub fn usage_note(snapshot: &Snapshot) -> Option<String> {
    snapshot.usage_note()
}

/// Returns `true` for a stream from Arm NN, which has no wall clock.
pub fn lacks_time_of_day(process: &Process) -> bool {
    !process.has_time_of_day()
}

/// Feeds a live link arbitrary bytes as a server's commands.
///
/// # Panics
///
/// Panics if the link answers with a malformed packet.
#[cfg(fuzzing)]
pub fn fuzz_commands(bytes: &[u8]) {
    crate::live::Client::check_commands(bytes);
}

/// The command's end of the control socket.
#[cfg(all(feature = "control", unix))]
pub mod control {
    pub use crate::control::{
        Answer, Connection, Controlled, FOLDER_VARIABLE, Interrupter, MAX_RECORDING, Request, key,
    };
    use crate::stats::Snapshot;

    /// Returns the sections' figures for the time between two snapshots of one run.
    pub fn between(earlier: &Snapshot, later: &Snapshot) -> Snapshot {
        later.since(earlier)
    }
}

/// The helpers for the command's questions.
#[cfg(feature = "analysis")]
mod with_analysis {
    pub use crate::analysis::calls::{
        Call, CallSource, Condition, Figure, RunFacts, parse_trace_id, push_hex, read_calls,
    };
    pub use crate::analysis::diff::{DiffInput, DiffReader};
    pub use crate::analysis::fleet::{Member, RUN_FIELD, map_in_parallel, tree_of_runs};
    pub use crate::analysis::names::{
        describe_missing, describe_namesakes, name_distance, namesakes, section_distance,
    };
    pub use crate::analysis::polls::{LongPoll, LongPolls};
    pub use crate::analysis::selection::{SlowestGroups, values_in_group};
    pub use crate::analysis::steps::{FiguresByStep, Steps};
    pub use crate::analysis::tail::{ChosenCalls, Trace, TracePart, TraceWaterfall, tail_of_runs};
    use crate::analysis::{Cause, Diff, DiffOptions, Tail, Tree};
    pub use crate::convert::page::Page;
    pub use crate::convert::timeline::{chrome_of_runs, perfetto_of_runs};
    pub use crate::stats::table::labels::{SectionRef, find_named, labels_of};

    /// Returns how well `name` fits a section, where 0 is best, or `None` if it does not fit.
    pub fn section_fit((callsite, group): SectionRef<'_>, name: &str) -> Option<usize> {
        callsite.fit(group, name)
    }

    /// Compares runs that a [`DiffReader`] has read.
    pub fn compare_runs(base: Vec<DiffInput>, new: Vec<DiffInput>, options: &DiffOptions) -> Diff {
        Diff::compare(base, new, options)
    }

    /// Returns the indexes of the `count` largest nodes on the first `levels` levels, in the tree's order.
    pub fn largest_nodes(tree: &Tree, count: usize, levels: usize) -> Vec<usize> {
        tree.largest(count, levels)
    }

    /// Returns a sentence on which calls were compared, if they were found to differ.
    pub fn tail_basis(tail: &Tail) -> Option<String> {
        tail.basis()
    }

    /// Returns a line for each marker of the slow calls.
    pub fn tail_markers(tail: &Tail) -> Vec<String> {
        tail.markers()
    }

    /// Returns the activity and the section of a cause, such as "work in \`render\`".
    pub fn describe_cause(cause: &Cause) -> String {
        cause.describe()
    }

    /// Returns the lines that go below a cause: its reasons, suspects, functions and allocations.
    pub fn cause_details(cause: &Cause) -> Vec<String> {
        cause.details()
    }
}
