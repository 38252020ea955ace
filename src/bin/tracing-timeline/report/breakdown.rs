//! `--by`: calls by event type or by tag. And the statuses and settings that events have reported.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};
use tracing_timeline::stats::{BreakdownRow, Escaped, Readable, Reported, Table};

use super::{View, csv};
use crate::markdown;
use crate::paint::screen;

const TIMES: [&str; 7] = ["first", "mean", "deviation", "min", "max", "sum", "own"];

fn times(row: &BreakdownRow) -> [Duration; 7] {
    let wall = &row.wall;
    [wall.first(), wall.mean(), wall.deviation(), wall.min(), wall.max(), wall.sum(), row.own]
}

fn place(row: &BreakdownRow, text: impl Fn(&str) -> String) -> [String; 4] {
    let [node, subgraph] = [row.node, row.subgraph].map(|number| number.map(|it| it.to_string()).unwrap_or_default());
    [row.tag.as_deref().map(text).unwrap_or_default(), row.event_type.to_string(), node, subgraph]
}

pub fn table(view: &View<'_>, rows: &[BreakdownRow], is_markdown: bool, out: &mut impl Write) -> io::Result<()> {
    let shown = if rows.iter().any(|row| row.tag.is_some()) { 0..4 } else { 1..2 };
    let headings = ["calls", "first", "mean", "deviation", "own", "share", "cumulative"];
    let cells = rows.iter().take(view.top.unwrap_or(usize::MAX)).map(|row| {
        let [first, mean, deviation, .., own] = times(row).map(|time| Readable(time).to_string());
        let [share, cumulative] = [row.share, row.cumulative_share].map(|share| format!("{:.1}%", 100.0 * share));
        let figures = [row.wall.count().to_string(), first, mean, deviation, own, share, cumulative];
        [&place(row, |tag| Escaped(tag).to_string())[shown.clone()], &figures].concat()
    });
    let headings = ["tag", "type", "node", "subgraph"][shown.clone()]
        .iter()
        .chain(&headings)
        .map(|&heading| heading.to_owned())
        .collect();
    let cells: Vec<Vec<String>> = [headings].into_iter().chain(cells).collect();
    let more = rows.len() + 1 - cells.len();
    match rows {
        [] => writeln!(out, "No call on the timeline matches.")?,
        _ if is_markdown => markdown::table(&cells, out)?,
        _ => writeln!(out, "{}", Table::align(cells, screen().0))?,
    }
    if more > 0 { writeln!(out, "{}… and {more} more", if is_markdown { "\n" } else { "" }) } else { Ok(()) }
}

pub fn csv_rows(rows: &[BreakdownRow]) -> Vec<Vec<String>> {
    let headings = ["tag", "event_type", "node", "subgraph", "calls"].map(str::to_owned);
    let headings = headings.into_iter().chain(TIMES.map(|time| format!("{time}_ns")));
    let row = |row: &BreakdownRow| {
        let figures = [row.wall.count().to_string()].into_iter().chain(times(row).map(|it| it.as_nanos().to_string()));
        let shares = [row.share, row.cumulative_share].map(|share| share.to_string());
        place(row, |tag| csv::text(tag)).into_iter().chain(figures).chain(shares).collect()
    };
    let headings = headings.chain(["share", "cumulative_share"].map(str::to_owned)).collect();
    [headings].into_iter().chain(rows.iter().map(row)).collect()
}

pub fn json_row(row: &BreakdownRow) -> Value {
    let mut object = json!({
        "tag": row.tag, "event_type": row.event_type.as_str(), "node": row.node, "subgraph": row.subgraph,
        "calls": row.wall.count(), "share": row.share, "cumulative_share": row.cumulative_share,
    });
    for (name, time) in TIMES.into_iter().zip(times(row)) {
        object[format!("{name}_ns")] = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX).into();
    }
    object
}

/// The statuses, and the settings: each as a line for people and as JSON.
pub fn reported(view: &View<'_>) -> [Vec<(String, Value)>; 2] {
    let mut lists = [Vec::new(), Vec::new()];
    for note in view.breakdown.reported().filter(|note| view.matches(&note.tag)) {
        let (tag, event_type, reported, count) = (note.tag.as_str(), note.event_type, &note.reported, note.count);
        let (text, mut object) = match reported {
            Reported::Status { status, node, subgraph, .. } => {
                let at = node.zip(*subgraph).map(|(node, subgraph)| format!(", at node {node} of subgraph {subgraph}"));
                let object = json!({"source": status.source, "code": status.code, "node": node, "subgraph": subgraph});
                (format!("{status}{}", at.unwrap_or_default()), object)
            }
            Reported::RunStatus { delegate, interpreter, .. } => (
                format!("delegate {delegate}, interpreter {interpreter}"),
                json!({"delegate_status": delegate, "interpreter_status": interpreter}),
            ),
            Reported::Settings(settings) => (
                settings.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "),
                json!({"values": settings.iter().map(|(name, value)| (name, value.as_str())).collect::<Value>()}),
            ),
            _ => continue,
        };
        (object["tag"], object["event_type"], object["count"]) = (tag.into(), event_type.as_str().into(), count.into());
        let line = Escaped(format!("{count} × {tag}: {text}")).to_string();
        lists[usize::from(matches!(reported, Reported::Settings(_)))].push((line, object));
    }
    lists
}
