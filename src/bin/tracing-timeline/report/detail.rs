//! Every statistic of a section, with its histograms drawn.

use std::io::{self, Write};
use std::time::Duration;

use tracing_timeline::stats::{Distribution, Escaped, Rate, Readable, SectionStats, Table};

use super::{View, text};
use crate::markdown;
use crate::paint::{screen, wrap};

/// The most rows that a histogram is drawn in.
const ROWS: usize = 12;
const LONGEST_BAR: usize = 40;

pub fn write(view: &View<'_>, as_markdown: bool, out: &mut impl Write) -> io::Result<()> {
    let heading = text::heading(view.report);
    writeln!(out, "{}", if as_markdown { markdown::escape(&heading) } else { heading })?;
    for section in &view.sections {
        // A group has no interval of its own: its callsite keeps that.
        let is_callsite = |other: &&SectionStats| other.callsite == section.callsite && other.group.is_none();
        let interval = &view.report.snapshot.sections.iter().find(is_callsite).unwrap_or(section).figures.interval;
        writeln!(out)?;
        for line in lines(section, interval, view.report.snapshot.total_self_time()).lines() {
            // Nothing ends an indented block of Markdown from inside.
            writeln!(out, "{}{line}", if as_markdown { "    " } else { "" })?;
        }
    }
    for note in text::notes(view) {
        writeln!(out, "\n{}", if as_markdown { markdown::escape(&note) } else { wrap(&note, screen().0).join("\n") })?;
    }
    Ok(())
}

fn lines(section: &SectionStats, interval: &Distribution, total_self: Duration) -> String {
    let (figures, callsite) = (&section.figures, &section.callsite);
    let place =
        callsite.file.as_ref().map(|file| format!(", {file}:{}", callsite.line.unwrap_or(0))).unwrap_or_default();
    let title = Escaped(format!("{}  ({} in {}{place})", section.label(), callsite.level, callsite.target));

    let time = |duration: Duration| Readable(duration).to_string();
    let share = 100.0 * figures.self_time.div_duration_f64(total_self.max(Duration::from_nanos(1)));
    let totals = [
        ("calls", figures.calls().to_string()),
        ("open", figures.open.to_string()),
        ("errors", figures.errors.to_string()),
        ("busy", time(figures.busy)),
        ("self", time(figures.self_time)),
        ("share", format!("{share:.1}%")),
        ("child", time(figures.child_time())),
        ("idle", time(figures.idle)),
        ("rate", section.rate.map_or("-".to_owned(), |rate| Rate(rate).to_string())),
        ("last start", section.last_start.map_or("-".to_owned(), |start| format!("at {}", Readable(start)))),
    ];
    let totals: Vec<String> = totals
        .chunks(5)
        .map(|row| row.iter().map(|(name, value)| format!("{name} {value}")).collect::<Vec<_>>().join("   "))
        .collect();

    let interval_name = if section.group.is_some() { "interval (all groups)" } else { "interval" };
    let row = |name: &str, all: &Distribution| {
        let percentiles = [50.0, 90.0, 99.0, 99.9].map(|percent| all.percentile(percent));
        let times = [all.sum(), all.mean(), all.ema(), all.min()].into_iter().chain(percentiles).chain([all.max()]);
        [name.to_owned()]
            .into_iter()
            .chain(times.map(|value| if all.count() == 0 { "-".to_owned() } else { time(value) }))
            .collect()
    };
    let headings = ["", "total", "mean", "ema", "min", "p50", "p90", "p99", "p99.9", "max"].map(str::to_owned).into();
    let table = Table::align(vec![headings, row("wall", &figures.wall), row("interval", interval)], screen().0);
    let (wall, interval) = (histogram(&figures.wall), histogram(interval));
    format!("{title}\n\n{}\n\n{table}\n\nwall\n{wall}\n{interval_name}\n{interval}", totals.join("\n"))
}

/// Rows of equal ratio, from the smallest sample to the largest.
fn histogram(all: &Distribution) -> String {
    if all.count() == 0 {
        return "  no samples\n".to_owned();
    }
    let log = |duration: Duration| (duration.as_nanos().max(1) as f64).ln();
    let (low, span) = (log(all.min()), log(all.max()) - log(all.min()));
    // A row is never narrower than a few buckets, or the picture would show their edges.
    let rows = ((span / 0.03) as usize).clamp(1, ROWS);
    let mut counts = vec![0u64; rows];
    for bucket in all.buckets() {
        let place = (log(bucket.low + (bucket.high - bucket.low) / 2) - low) / span * rows as f64;
        counts[(place as usize).min(rows - 1)] += bucket.count;
    }
    let edge = |row: usize| match row {
        0 => all.min(),
        _ if row == rows => all.max(),
        _ => Duration::from_nanos((low + span * row as f64 / rows as f64).exp().round() as u64),
    };
    let most = counts.iter().copied().max().unwrap_or(1);
    let draw = |(row, &count): (usize, &u64)| {
        let eighths = (count as f64 / most as f64 * (8 * LONGEST_BAR) as f64).ceil() as usize;
        let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
        let width = most.to_string().len();
        format!("  {:>8} to {:>8}  {count:>width$} {bar}", Readable(edge(row)), Readable(edge(row + 1)))
            .trim_end()
            .to_owned()
            + "\n"
    };
    counts.iter().enumerate().map(draw).collect()
}
