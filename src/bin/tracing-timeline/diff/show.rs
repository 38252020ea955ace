//! A comparison as a table, as Markdown and as JSON.

use std::io::{self, Write};

use anstyle::Style;
use serde::Serialize;
use tracing_timeline::analysis::{Change, Comparison, Diff, Measure, Side};
use tracing_timeline::stats::{Escaped, Readable, Table};

use crate::paint::{BAD, FAINT, GOOD, STRONG, notes, paint, paragraph, screen};
use crate::{json, markdown};

/// Hosts limit the length of a comment.
const MOST_MARKDOWN_ROWS: usize = 100;

fn word(change: Change) -> &'static str {
    match change {
        Change::Slower => "slower",
        Change::Faster => "faster",
        Change::Came => "came",
        Change::Went => "went",
        Change::Uncertain => "uncertain",
        _ => "unchanged",
    }
}

fn measure(measure: Measure) -> &'static str {
    if measure == Measure::Mean { "mean" } else { "p50" }
}

fn verdict(diff: &Diff) -> &'static str {
    match diff.has_regression() {
        true => "Regression",
        false if is_unrelated(diff) => "Nothing to compare",
        false => "No regression found",
    }
}

/// Whether there are sections, and none is on both sides.
pub fn is_unrelated(diff: &Diff) -> bool {
    !diff.sections.is_empty()
        && diff.sections.iter().all(|section| section.base.as_ref().zip(section.new.as_ref()).is_none())
}

/// "1 slower, 4 unchanged (5 runs against 5)".
fn tally(diff: &Diff) -> String {
    let groups = diff.sections.chunk_by(|a, b| a.change == b.change);
    let mut counts: Vec<String> = groups.map(|group| format!("{} {}", group.len(), word(group[0].change))).collect();
    let recounted = diff.sections.iter().filter(|section| section.calls_changed).count();
    counts.extend((recounted > 0).then(|| format!("{recounted} with other call counts")));
    let counts = if counts.is_empty() { "no sections".to_owned() } else { counts.join(", ") };
    format!("{counts} ({} run{} against {})", diff.base_runs, if diff.base_runs == 1 { "" } else { "s" }, diff.new_runs)
}

fn listed(diff: &Diff, all: bool) -> Vec<&Comparison> {
    diff.sections.iter().filter(|section| all || section.change != Change::Unchanged || section.calls_changed).collect()
}

/// The headings, then a row for each section.
fn cells(sections: &[&Comparison]) -> Vec<Vec<String>> {
    let time = |side: &Option<Side>| match *side {
        Some(Side { wall, spread: Some(spread), .. }) => format!("{} ±{:.0}%", Readable(wall), 100.0 * spread),
        Some(Side { wall, .. }) => Readable(wall).to_string(),
        None => "-".to_owned(),
    };
    let row = |section: &&Comparison| {
        let change = section.ratio().map_or("-".to_owned(), |ratio| match ratio {
            ..10.0 => format!("{:+.1}%", 100.0 * (ratio - 1.0)),
            _ => format!("×{ratio:.0}"),
        });
        let own = match section
            .base
            .as_ref()
            .zip(section.new.as_ref())
            .map(|(base, new)| (base.mean_self_time, new.mean_self_time))
        {
            Some((base, new)) if base == new => "0".to_owned(),
            Some((base, new)) => format!("{}{}", if new > base { '+' } else { '-' }, Readable(new.abs_diff(base))),
            None => "-".to_owned(),
        };
        let [base_calls, new_calls] =
            [&section.base, &section.new].map(|side| side.as_ref().map_or(0.0, |side| side.calls));
        let calls =
            if base_calls == new_calls { new_calls.to_string() } else { format!("{base_calls} → {new_calls}") };
        let verdict = match section.change {
            Change::Unchanged if section.calls_changed => {
                if new_calls > base_calls {
                    "more calls"
                } else {
                    "fewer calls"
                }
            }
            change => word(change),
        };
        let (name, figure) = (Escaped(&section.section).to_string(), measure(section.measure).to_owned());
        vec![name, verdict.to_owned(), change, figure, time(&section.base), time(&section.new), own, calls]
    };
    let headings =
        ["section", "verdict", "change", "of", "base", "new", "mean self", "calls"].map(str::to_owned).into();
    [headings].into_iter().chain(sections.iter().map(row)).collect()
}

pub fn table(diff: &Diff, all: bool, out: &mut impl Write) -> io::Result<()> {
    paragraph(STRONG, &format!("{}: {}.", verdict(diff), tally(diff)), out)?;
    let sections = listed(diff, all);
    if !sections.is_empty() {
        let styles = sections.iter().map(|section| match section.change {
            Change::Slower => BAD,
            Change::Faster => GOOD,
            _ => Style::new(),
        });
        writeln!(out)?;
        for (line, style) in Table::align(cells(&sections), screen().0).lines().zip([FAINT].into_iter().chain(styles)) {
            writeln!(out, "{}", paint(style, line))?;
        }
    }
    notes(&diff.warnings(), out)
}

pub fn markdown(diff: &Diff, all: bool, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "**{}:** {}.", verdict(diff), tally(diff))?;
    let sections = listed(diff, all);
    let (shown, others) = sections.split_at(sections.len().min(if all { usize::MAX } else { MOST_MARKDOWN_ROWS }));
    if !shown.is_empty() {
        writeln!(out)?;
        markdown::table(&cells(shown), out)?;
    }
    if !others.is_empty() {
        writeln!(out, "\n… and {} more", others.len())?;
    }
    diff.warnings().iter().try_for_each(|warning| writeln!(out, "\n> {}", markdown::escape(warning)))
}

#[derive(Serialize)]
struct Document<'a> {
    regression: bool,
    base_runs: usize,
    new_runs: usize,
    enough_runs: bool,
    warnings: Vec<String>,
    sections: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    section: json::Section<'a>,
    verdict: &'static str,
    calls_changed: bool,
    measure: &'static str,
    ratio: Option<f64>,
    base: Option<SideEntry>,
    new: Option<SideEntry>,
}

#[derive(Serialize)]
struct SideEntry {
    runs: usize,
    calls: f64,
    wall_ns: u128,
    spread: Option<f64>,
    mean_self_ns: u128,
}

pub fn json(diff: &Diff, out: &mut impl Write) -> io::Result<()> {
    let side = |&Side { runs, calls, wall, spread, mean_self_time, .. }| SideEntry {
        runs,
        calls,
        wall_ns: wall.as_nanos(),
        spread,
        mean_self_ns: mean_self_time.as_nanos(),
    };
    let sections = diff.sections.iter().map(|section| Entry {
        section: (&section.section).into(),
        verdict: word(section.change),
        calls_changed: section.calls_changed,
        measure: measure(section.measure),
        ratio: section.ratio(),
        base: section.base.as_ref().map(side),
        new: section.new.as_ref().map(side),
    });
    let document = Document {
        regression: diff.has_regression(),
        base_runs: diff.base_runs,
        new_runs: diff.new_runs,
        enough_runs: diff.has_enough_runs(),
        warnings: diff.warnings(),
        sections: sections.collect(),
    };
    json::write(&document, out)
}
