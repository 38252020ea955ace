//! A snapshot as a table for people.

mod labels;

use std::fmt;
use std::time::Duration;

use comfy_table::{CellAlignment, presets};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::text::{Escaped, Rate, Readable};
use super::{SectionStats, Snapshot};
use crate::record::Callsite;

/// The first column is never made narrower than this to fit a width.
const NARROWEST_LABEL: usize = 12;
/// With this much room for names, long ones are shortened before the figures are packed closer.
const ROOMY_LABEL: usize = 32;

/// The sections of a [`Snapshot`], in its order, as aligned text.
///
/// It is for people: its columns and words may change in any release.
///
/// ```
/// # let (_layer, guard) = tracing_timeline::builder().build()?;
/// println!("{}", guard.snapshot().table().with_filter("db").with_top(10));
/// # Ok::<(), tracing_timeline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Table<'a> {
    snapshot: &'a Snapshot,
    filter: &'a str,
    top: usize,
    width: usize,
}

impl<'a> Table<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        Table { snapshot, filter: "", top: usize::MAX, width: 140 }
    }

    /// Shows only the sections with this text in `target::name[group]`, in any case.
    /// Shares stay those of the whole snapshot.
    #[must_use]
    pub fn with_filter(self, text: &'a str) -> Self {
        Table { filter: text, ..self }
    }

    /// Shows only the first `rows` sections, and says how many there are besides.
    #[must_use]
    pub fn with_top(self, rows: usize) -> Self {
        Table { top: rows, ..self }
    }

    /// Shortens long names so that the table fits this many columns, 140 by default.
    #[must_use]
    pub fn with_width(self, columns: usize) -> Self {
        Table { width: columns, ..self }
    }

    /// The sections that pass the filter, without the rows that only hold the interval of a callsite's groups.
    fn sections(&self) -> impl Iterator<Item = &'a SectionStats> {
        let has_calls = |section: &&SectionStats| section.figures.calls() > 0 || section.figures.open > 0;
        self.snapshot.sections.iter().filter(has_calls).filter(|section| section.matches(self.filter))
    }

    /// How many sections pass the filter but are beyond the top.
    // Shared with the command, and no part of the API.
    #[doc(hidden)]
    pub fn left_out(&self) -> usize {
        self.sections().skip(self.top).count()
    }

    /// The text of each cell, headings first, with names at their full length.
    // Shared with the command, and no part of the API.
    #[doc(hidden)]
    pub fn cells(&self) -> Vec<Vec<String>> {
        let sections: Vec<&SectionStats> = self.sections().take(self.top).collect();
        let total = self.snapshot.total_self_time().max(Duration::from_nanos(1));
        let time = |duration: Duration| Readable(duration).to_string();
        let wall = |section: &SectionStats, percent: f64| match section.figures.calls() {
            0 => "-".to_owned(),
            _ => time(section.figures.wall.percentile(percent)),
        };
        let any_open = sections.iter().any(|section| section.figures.open > 0);
        let any_errors = sections.iter().any(|section| section.figures.errors > 0);
        type Column<'c> = (&'static str, bool, &'c dyn Fn(&SectionStats) -> String);
        let columns: [Column<'_>; 11] = [
            ("calls", true, &|section| section.figures.calls().to_string()),
            ("open", any_open, &|section| section.figures.open.to_string()),
            ("errors", any_errors, &|section| section.figures.errors.to_string()),
            ("self", true, &|section| time(section.figures.self_time)),
            ("share", true, &|section| format!("{:.1}%", 100.0 * section.figures.self_time.div_duration_f64(total))),
            ("busy", true, &|section| time(section.figures.busy)),
            ("idle", true, &|section| time(section.figures.idle)),
            ("p50", true, &|section| wall(section, 50.0)),
            ("p99", true, &|section| wall(section, 99.0)),
            ("max", true, &|section| wall(section, 100.0)),
            ("rate", true, &|section| section.rate.map_or("-".to_owned(), |rate| Rate(rate).to_string())),
        ];
        let shown = || columns.iter().filter(|&&(_, shown, _)| shown);
        let headings =
            ["section"].into_iter().chain(shown().map(|&(heading, ..)| heading)).map(str::to_owned).collect();
        let places: Vec<_> = sections.iter().map(|section| (&section.callsite, section.group.as_ref())).collect();
        let labels = Callsite::distinct_labels(&places).into_iter().map(|label| Escaped(label).to_string());
        let row = |(section, label)| [label].into_iter().chain(shown().map(|(.., cell)| cell(section))).collect();
        [headings].into_iter().chain(sections.iter().copied().zip(labels).map(row)).collect()
    }

    /// What a reader must know before trusting the figures, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let strays = self.snapshot.sections.iter().filter(|section| section.figures.stray_exits > 0).map(|section| {
            format!(
                "`{}` was exited {} time(s) on a thread that had not entered it, so its busy time includes waiting. Is a \
                 guard from `enter()` held across an `.await`? Use `#[instrument]` or `.instrument(span)`.",
                Escaped(section.label()),
                section.figures.stray_exits
            )
        });
        let lost = self.snapshot.lost_records;
        let loss = format!(
            "{lost} timeline records were lost{}",
            if self.snapshot.built_in_counter("timeline.lost_records") == Some(0) {
                " on the way: at a file's size limit, to an output that fell behind, or in a damaged or missing file."
            } else {
                ". To keep them, raise TRACING_TIMELINE_BUFFER_BUDGET, narrow TRACING_TIMELINE_FILTER, or set \
                 TRACING_TIMELINE_LOSSLESS=1."
            }
        );
        let faults = [
            ("timeline.stale_handles", "end(s) of explicit events were ignored: the handle had ended, or never begun."),
            (
                "timeline.unrecorded",
                "explicit event(s) or counter value(s) were beyond a limit, or no fit for their counter.",
            ),
        ];
        let faults = faults.into_iter().filter_map(|(name, text)| {
            self.snapshot.built_in_counter(name).filter(|&count| count > 0).map(|count| format!("{count} {text}"))
        });
        strays.chain(faults).chain((lost > 0).then_some(loss)).collect()
    }

    /// Lines up any cells as this table does its own: the first column to the left, the others to the right.
    ///
    /// To fit `width`, it first takes the spare spaces out, and then shortens the first column.
    // Shared with the command, and no part of the API.
    #[doc(hidden)]
    pub fn align(mut cells: Vec<Vec<String>>, width: usize) -> String {
        let columns = cells.iter().map(Vec::len).max().unwrap_or(0);
        let widths = |cells: &[Vec<String>], from: usize, gap: u16| -> usize {
            let widest =
                |column| cells.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max();
            (from..columns).map(|column| widest(column).unwrap_or(0) + if column > 0 { gap.into() } else { 0 }).sum()
        };
        let is_tight = widths(&cells, 0, 2) > width && widths(&cells, 1, 2) + ROOMY_LABEL > width;
        let gap = if is_tight { 1 } else { 2 };
        if is_tight {
            cells.iter_mut().flat_map(|row| row.iter_mut().skip(1)).for_each(|cell| cell.retain(|c| c != ' '));
        }
        let room = width.saturating_sub(widths(&cells, 1, gap)).max(NARROWEST_LABEL);
        cells.iter_mut().filter_map(|row| row.first_mut()).for_each(|label| shorten(label, room));

        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).add_rows(cells);
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((if index == 0 { 0 } else { gap }, 0));
            column.set_cell_alignment(if index == 0 { CellAlignment::Left } else { CellAlignment::Right });
        }
        table.trim_fmt()
    }
}

/// Cuts the middle out, since names differ at either end.
fn shorten(label: &mut String, room: usize) {
    fn take(characters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        characters.map_while(|c| room.checked_sub(c.width().unwrap_or(0)).map(|left| (room = left, c).1)).collect()
    }
    if label.width() > room {
        let (head, tail) = (take(label.chars(), (room - 1) / 2), take(label.chars().rev(), room / 2));
        *label = head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect();
    }
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.sections().next().is_none() {
            return f.write_str(if self.filter.is_empty() { "No spans were recorded." } else { "No section matches." });
        }
        f.write_str(&Table::align(self.cells(), self.width))?;
        match self.left_out() {
            0 => Ok(()),
            more => write!(f, "\n… and {more} more"),
        }
    }
}
