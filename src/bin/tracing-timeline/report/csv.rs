//! The report for spreadsheets: a row for each section, with times in whole nanoseconds.

use std::io::{self, Write};

use tracing_timeline::stats::{Distribution, Escaped};

use super::View;

const COLUMNS: [&str; 13] = [
    "name",
    "target",
    "file",
    "line",
    "group",
    "calls",
    "open",
    "errors",
    "busy_ns",
    "self_ns",
    "child_ns",
    "idle_ns",
    "rate_per_s",
];
const TIMES: [&str; 8] = ["sum", "min", "mean", "p50", "p90", "p99", "max", "ema"];

fn times(all: &Distribution) -> [String; 8] {
    let [p50, p90, p99] = [50.0, 90.0, 99.0].map(|percent| all.percentile(percent));
    [all.sum(), all.min(), all.mean(), p50, p90, p99, all.max(), all.ema()].map(|time| time.as_nanos().to_string())
}

/// An apostrophe keeps a spreadsheet from running the text as a formula.
pub fn text(value: impl std::fmt::Display) -> String {
    let text = Escaped(value).to_string();
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

pub fn write(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    // Into memory first: the `csv` crate's errors hide that a pipe was closed.
    let mut writer = csv::Writer::from_writer(Vec::new());
    match &view.rows {
        Some(rows) => {
            let rows = &rows[..rows.len().min(view.top.unwrap_or(usize::MAX))];
            super::breakdown::csv_rows(rows).iter().try_for_each(|row| writer.write_record(row))?;
        }
        None => sections(view, &mut writer)?,
    }
    out.write_all(&writer.into_inner().map_err(io::Error::other)?)
}

fn sections(view: &View<'_>, writer: &mut csv::Writer<Vec<u8>>) -> csv::Result<()> {
    let time_columns = ["wall", "interval"].into_iter().flat_map(|what| TIMES.map(|time| format!("{what}_{time}_ns")));
    writer.write_record(COLUMNS.map(str::to_owned).into_iter().chain(time_columns))?;
    for section in &view.sections {
        let (callsite, figures) = (&section.callsite, &section.figures);
        let place = [
            text(&callsite.name),
            text(&callsite.target),
            callsite.file.as_ref().map(text).unwrap_or_default(),
            callsite.line.map(text).unwrap_or_default(),
            section.group.as_ref().map(text).unwrap_or_default(),
        ];
        let counts = [figures.calls(), figures.open, figures.errors].map(text);
        let totals =
            [figures.busy, figures.self_time, figures.child_time(), figures.idle].map(|time| text(time.as_nanos()));
        let row = place.into_iter().chain(counts).chain(totals).chain([section.rate.map(text).unwrap_or_default()]);
        writer.write_record(row.chain(times(&figures.wall)).chain(times(&figures.interval)))?;
    }
    Ok(())
}
