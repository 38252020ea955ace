//! Aligns the cells of a table so that it fits the width of a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::stats::text::CUT_MARK;

/// The spaces between two columns.
const NORMAL_GAP: usize = 2;
const TIGHT_GAP: usize = 1;
/// Labels are never shortened to less than this, even if the table then does not fit.
const MIN_LABEL_WIDTH: usize = 12;
/// Long labels are shortened to this width before the figures give up their spaces.
const COMFORTABLE_LABEL_WIDTH: usize = 32;

/// Aligns rows of cells in columns: the first, which holds labels, to the left, and the others to the right.
///
/// To fit `width`, it removes spare spaces from the figures, and then shortens the labels.
pub fn align(mut rows: Vec<Vec<String>>, width: usize) -> String {
    let label_width = column_width(&rows, 0).min(COMFORTABLE_LABEL_WIDTH);
    let mut gap = NORMAL_GAP;
    if label_width + figures_width(&rows, gap) > width {
        gap = TIGHT_GAP;
        // A time of day needs the space after its date.
        for figure in rows.iter_mut().flat_map(|row| row.iter_mut().skip(1)).filter(|cell| !cell.contains(':')) {
            figure.retain(|c| c != ' ');
        }
    }
    let room = width.saturating_sub(figures_width(&rows, gap)).max(MIN_LABEL_WIDTH);
    for label in rows.iter_mut().filter_map(|row| row.first_mut()) {
        if label.width() > room {
            *label = cut_middle(label, room);
        }
    }

    // Even an empty column is one character wide.
    let widths: Vec<usize> = (0..column_count(&rows)).map(|column| column_width(&rows, column).max(1)).collect();
    let lines: Vec<String> = rows.iter().map(|row| pad_cells(row, &widths, gap)).collect();
    lines.join("\n")
}

fn pad_cells(row: &[String], widths: &[usize], gap: usize) -> String {
    let mut line = String::new();
    for (column, cell) in row.iter().enumerate() {
        let padding = widths[column] - cell.width();
        if column == 0 {
            line.push_str(cell);
            line.push_str(&" ".repeat(padding));
        } else {
            line.push_str(&" ".repeat(gap + padding));
            line.push_str(cell);
        }
    }
    line.truncate(line.trim_end().len());
    line
}

fn column_count(rows: &[Vec<String>]) -> usize {
    rows.iter().map(Vec::len).max().unwrap_or(0)
}

fn column_width(rows: &[Vec<String>], column: usize) -> usize {
    rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0)
}

/// Returns the width of all columns but the first, each with the gap before it.
fn figures_width(rows: &[Vec<String>], gap: usize) -> usize {
    (1..column_count(rows)).map(|column| gap + column_width(rows, column)).sum()
}

/// Shortens `label` to `room` columns. It keeps both ends, since labels can differ at either.
fn cut_middle(label: &str, room: usize) -> String {
    let head = take_columns(label.chars(), (room - 1) / 2);
    let tail = take_columns(label.chars().rev(), room / 2);
    let mut shortened = String::from_iter(head);
    shortened.push(CUT_MARK);
    shortened.extend(tail.into_iter().rev());
    shortened
}

/// Returns the first characters, as many as fit `room` columns of a terminal.
pub fn take_columns(characters: impl Iterator<Item = char>, room: usize) -> Vec<char> {
    let mut taken = Vec::new();
    let mut used = 0;
    for c in characters {
        used += c.width().unwrap_or(0);
        if used > room {
            break;
        }
        taken.push(c);
    }
    taken
}

#[cfg(test)]
mod tests {
    use super::align;

    #[test]
    fn cells_are_padded_by_their_width_on_a_terminal() {
        let rows =
            [vec!["section", "calls", "p99"], vec!["読込", "7", "1.20 µs"], vec!["e\u{301}", "12", ""], vec!["short"]];
        let rows = rows.iter().map(|row| row.iter().map(|&cell| cell.to_owned()).collect()).collect();
        let lines = ["section  calls      p99", "読込         7  1.20 µs", "e\u{301}           12", "short"];
        assert_eq!(align(rows, 80), lines.join("\n"));
    }

    #[test]
    fn a_tight_table_keeps_the_spaces_of_a_time_of_day() {
        let row = ["load", "2026-03-01 14:00:00 +00:00", "23.6 ms"].map(str::to_owned);
        assert_eq!(align(vec![row.to_vec()], 20), "load 2026-03-01 14:00:00 +00:00 23.6ms");
    }
}
