//! The finding for people.

use std::io::{self, Write};
use std::time::Duration;

use anstyle::Style;
use tracing_timeline::analysis::{Cause, Step, Tail, Waterfall};
use tracing_timeline::stats::{Escaped, Readable, Table};
use unicode_width::UnicodeWidthStr;

use crate::paint::{BAD, FAINT, STRONG, cut, fit, indent, notes, paint, paragraph, screen};

const CAUSES: usize = 5;
const MARKERS: usize = 6;
/// The columns of a waterfall's four times, each with the space before it.
const TIMES: usize = 4 * 9;
const BAR: std::ops::RangeInclusive<usize> = 12..=40;
/// Fields that would make a name's column wider go on a line of their own.
const WIDEST_LABEL: usize = 48;

pub fn write(tail: &Tail, out: &mut impl Write) -> io::Result<()> {
    let width = screen().0;
    paragraph(STRONG, &tail.summary(), out)?;
    tail.basis().iter().try_for_each(|basis| paragraph(Style::new(), basis, out))?;
    if !tail.causes.is_empty() {
        let headings = ["on the critical path", "extra", "slow", "typical", "calls"].map(str::to_owned).into();
        let table =
            Table::align([headings].into_iter().chain(tail.causes.iter().take(CAUSES).map(cause)).collect(), width);
        let (headings, rows) = table.split_once('\n').unwrap_or_default();
        writeln!(out, "\n{}\n{rows}", paint(FAINT, headings))?;
    }
    let markers = tail.markers();
    if !markers.is_empty() {
        writeln!(out, "\nMore common in slow calls than in the others:")?;
        markers.iter().take(MARKERS).try_for_each(|marker| writeln!(out, "  {marker}"))?;
    }
    tail.worst.iter().try_for_each(|worst| waterfall(worst, width, out))?;
    notes(&tail.warnings(), out)
}

fn cause(cause: &Cause) -> Vec<String> {
    let [extra, slow, typical] = [cause.extra, cause.slow, cause.typical].map(|time| Readable(time).to_string());
    let [slow_calls, typical_calls] =
        [cause.slow_calls, cause.typical_calls].map(|calls| (calls * 10.0).round() / 10.0);
    vec![cause.describe(), extra, slow, typical, format!("{slow_calls} / {typical_calls}")]
}

/// A line of a waterfall.
struct Row {
    depth: usize,
    name: String,
    fields: String,
    /// Start, wall, self and critical.
    times: [String; 4],
    bar: String,
    style: Style,
}

fn waterfall(worst: &Waterfall, width: usize, out: &mut impl Write) -> io::Result<()> {
    let cells = (width.saturating_sub(TIMES + 2) / 3).clamp(*BAR.start(), *BAR.end());
    let rows: Vec<Row> = worst.steps.iter().flat_map(|step| rows(step, worst.wall, cells)).collect();
    let label = |row: &Row, fields: &str| format!("{}{}{fields}", indent(row.depth), row.name);
    let room = width.saturating_sub(TIMES + 2 + cells).max(*BAR.start());
    let needs = |row: &Row| {
        Some(label(row, &row.fields).width())
            .filter(|&len| len <= room.min(WIDEST_LABEL))
            .unwrap_or(label(row, "").width())
    };
    let room = rows.iter().map(needs).max().unwrap_or(0).clamp("call".len(), room);
    let line = |label: &str, [a, b, c, d]: [&str; 4], bar: &str| {
        format!("{} {a:>8} {b:>8} {c:>8} {d:>8}  {bar}", fit(label, room)).trim_end().to_owned()
    };

    writeln!(
        out,
        "\nThe slowest call took {}, and began {} into the run:",
        Readable(worst.wall),
        Readable(worst.start)
    )?;
    let key = if cells >= 24 { "█ self  ─ waiting, child" } else { "█ self" };
    writeln!(out, "{}", paint(FAINT, &line("call", ["start", "wall", "self", "critical"], key)))?;
    for row in &rows {
        let fits = label(row, &row.fields).width() <= room;
        let text =
            line(&label(row, if fits { &row.fields } else { "" }), row.times.each_ref().map(String::as_str), &row.bar);
        writeln!(out, "{}", paint(row.style, &text))?;
        if !fits && !row.fields.is_empty() {
            writeln!(out, "{}", paint(FAINT, &cut(&format!("{}   {}", indent(row.depth), row.fields), width)))?;
        }
    }
    match worst.events_left_out {
        0 => Ok(()),
        more => writeln!(out, "… and {more} more event{}", if more == 1 { "" } else { "s" }),
    }
}

fn rows(step: &Step, whole: Duration, cells: usize) -> Vec<Row> {
    let time = |time: Duration| Readable(time).to_string();
    let critical = |part: Duration| if part.is_zero() { "-".to_owned() } else { time(part) };
    let fields = |fields: &[(String, String)]| {
        fields.iter().map(|(name, value)| format!(" {}={}", Escaped(name), Escaped(value))).collect()
    };
    let place = |time: Duration| time.div_duration_f64(whole.max(Duration::from_nanos(1))).min(1.0) * cells as f64;
    let wall = step.wall.unwrap_or(whole);
    let first = (place(step.start) as usize).min(cells - 1);
    let last = (place(step.end).ceil() as usize).clamp(first + 1, cells);
    // A cell shows what fills most of the call's time in it.
    let cell = |cell: usize| {
        let within =
            |from: Duration, to: Duration| (place(to).min(cell as f64 + 1.0) - place(from).max(cell as f64)).max(0.0);
        let work: f64 = step.work.iter().map(|work| within(work.start, work.end)).sum();
        let life = within(step.start, step.end);
        if 2.0 * work > life && (work > 0.25 || step.self_time > wall / 2) { '█' } else { '─' }
    };
    let mut rows = vec![Row {
        depth: step.depth,
        name: Escaped(&step.section).to_string(),
        fields: fields(&step.fields),
        times: [
            time(step.start),
            step.wall.map_or("open".to_owned(), time),
            time(step.self_time),
            critical(step.critical),
        ],
        bar: " ".repeat(first).chars().chain((first..last).map(cell)).collect(),
        style: if step.critical > whole / 4 { BAD } else { Style::new() },
    }];
    rows.extend(step.events.iter().map(|event| Row {
        depth: step.depth + 1,
        name: format!("{} {}", event.level, Escaped(&event.text)),
        fields: fields(&event.fields),
        times: [time(event.time), String::new(), String::new(), String::new()],
        bar: format!("{}◆", " ".repeat((place(event.time) as usize).min(cells - 1))),
        style: Style::new(),
    }));
    rows.extend((step.calls_left_out > 0).then(|| Row {
        depth: step.depth + 1,
        name: format!("… and {} more", step.calls_left_out),
        fields: String::new(),
        times: [String::new(), String::new(), String::new(), critical(step.critical_left_out)],
        bar: String::new(),
        style: FAINT,
    }));
    rows
}
