//! The report for people: on a terminal, and in Markdown.

use std::io::{self, Write};
use std::time::Duration;

use tracing_timeline::stats::{Escaped, EventStats, INCOMPLETE, OpenCall, Readable, Report, Run, Source, Table};

use super::{View, breakdown};
use crate::input::STARTS_LATE;
use crate::markdown;
use crate::paint::{cut, screen, wrap};

const FEWEST_SECTIONS: usize = 5;
/// Of open spans, and of events.
const LISTED: usize = 3;
/// Of counters, of statuses and of settings, unless `--top` is given.
const LONG_LISTED: usize = 6;

const EMPTY: &str = "The capture has no spans. Is the layer in the subscriber that was installed? Does the guard live \
    until the program ends? Does a filter (TRACING_TIMELINE_FILTER, RUST_LOG, a `max_level_*` feature) hide them?";

/// What was recorded, and where the figures come from.
pub fn heading(report: &Report) -> String {
    let what = match &report.runs[..] {
        [run] => run
            .process
            .as_ref()
            .map(|process| format!("{} (pid {})", Escaped(&process.name), process.pid))
            .unwrap_or_default(),
        runs => format!("{} runs", runs.len()),
    };
    let sources = [
        (Source::Final, "the final statistics"),
        (Source::Stored, "the last stored statistics"),
        (Source::Replay, "a replay of the timeline"),
    ];
    let used = sources.iter().filter(|(source, _)| report.runs.iter().any(|run| run.source == *source));
    let used: Vec<&str> = used.map(|&(_, text)| text).collect();
    let cpu =
        report.snapshot.built_in_counter("process.cpu_time").map(|micros| Readable(Duration::from_micros(micros)));
    let memory = report.snapshot.built_in_counter("process.resident_memory").map(|kib| kib.div_ceil(1024));
    let usage = cpu.zip(memory).map(|(cpu, mib)| format!("; CPU {cpu}, last resident {mib} MiB")).unwrap_or_default();
    format!("{what}, {}, from {}{usage}", Readable(report.snapshot.elapsed), used.join(" and "))
}

/// What a reader must know before trusting the figures.
pub fn notes(view: &View<'_>) -> Vec<String> {
    let report = view.report;
    let mut notes = report.snapshot.table().warnings();
    let with_loss = || report.runs.iter().filter(|run| run.snapshot().lost_records > 0);
    if with_loss().any(|run| run.source == Source::Replay || view.rows.is_some()) {
        notes.push("The figures lack the calls that were lost.".to_owned());
    } else if with_loss().count() > 0 {
        notes.push("The figures do not depend on the timeline, and count the lost calls too.".to_owned());
    }
    let starts_late = |run: &&Run| run.process.as_ref().and_then(|it| it.part).is_some_and(|part| part.position > 0);
    match report.runs.iter().find(starts_late) {
        Some(run) if run.source == Source::Replay || view.rows.is_some() => notes.push(format!("The {STARTS_LATE}.")),
        Some(_) => notes.push("The figures are of the whole run so far, and the timeline only of a part.".to_owned()),
        None => {}
    }
    if let unlisted @ 1.. = view.breakdown.unlisted() {
        notes.push(format!(
            "{unlisted} statuses and settings are not listed, since there were too many different ones."
        ));
    }
    if !report.is_complete() {
        notes.push(INCOMPLETE.to_owned());
    }
    if report.snapshot.sections.is_empty() && report.snapshot.own_counters().next().is_none() {
        notes.push(EMPTY.to_owned());
    }
    notes
}

impl View<'_> {
    pub(super) fn events(&self) -> impl Iterator<Item = &EventStats> {
        self.report.snapshot.events.iter().filter(|event| event.matches(self.filter))
    }

    fn table(&self) -> Table<'_> {
        self.report.snapshot.table().with_filter(self.filter)
    }

    /// The lists below the table, each with its title.
    fn lists(&self) -> Vec<(String, Vec<String>)> {
        let title = |what: &str, shown: usize, all: u64, which: &str| match all {
            _ if shown as u64 >= all => format!("{what}:"),
            _ => format!("{what} ({which} {shown} of {all}):"),
        };
        let open: Vec<String> = self.report.open_calls().into_iter().take(LISTED).map(open_span).collect();
        let open_count =
            self.report.snapshot.sections.iter().fold(0u64, |sum, section| sum.saturating_add(section.figures.open));
        let event = |event: &EventStats| {
            format!("{} × {} {}", event.count, event.callsite.level, Escaped(&event.callsite.name))
        };
        let events: Vec<String> = self.events().take(LISTED).map(event).collect();
        let counters = self.report.snapshot.own_counters().filter(|counter| self.matches(counter.name()));
        let [statuses, settings] = breakdown::reported(self).map(|all| all.into_iter().map(|(line, _)| line).collect());
        let long = |what: &str, mut items: Vec<String>| {
            let all = items.len() as u64;
            items.truncate(self.top.unwrap_or(LONG_LISTED));
            (title(what, items.len(), all, "--top 0 shows all; the first"), items)
        };
        let lists = [
            long("Counters", counters.map(ToString::to_string).collect()),
            long("Statuses", statuses),
            long("Settings", settings),
            (title("Events", events.len(), self.events().count() as u64, "the most frequent"), events),
            (title("Open spans", open.len(), open_count, "the oldest"), open),
        ];
        lists.into_iter().filter(|(_, items)| !items.is_empty()).collect()
    }
}

fn open_span(call: &OpenCall) -> String {
    let label = call.callsite.label(call.group.as_ref());
    let fields: String = call.fields.iter().map(|(name, value)| format!(" {name}={value}")).collect();
    let (age, thread) = (Readable(call.age), call.thread);
    Escaped(format!("{label}, for {age}, begun on thread {thread}{}{fields}", if fields.is_empty() { "" } else { ":" }))
        .to_string()
}

pub fn table(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let (width, height) = screen();
    let mut below = Vec::new();
    for (title, items) in view.lists() {
        below.extend([String::new(), title]);
        below.extend(items.iter().map(|item| cut(&format!("  {item}"), width)));
    }
    let notes: Vec<String> = notes(view).iter().flat_map(|note| wrap(note, width)).collect();
    below.extend((!notes.is_empty()).then(String::new).into_iter().chain(notes));

    writeln!(out, "{}", heading(view.report))?;
    if let Some(rows) = &view.rows {
        writeln!(out)?;
        breakdown::table(view, rows, false, out)?;
    } else if !view.report.snapshot.sections.is_empty() {
        // The heading and the line after it, the table's own first and last, and the next prompt.
        let top = view.top.unwrap_or(height.saturating_sub(below.len() + 5).max(FEWEST_SECTIONS));
        let table = view.table().with_top(top).with_width(width);
        writeln!(out, "\n{table}{}", if table.left_out() > 0 { "; --top 0 shows all" } else { "" })?;
    }
    below.iter().try_for_each(|line| writeln!(out, "{line}"))
}

pub fn markdown(view: &View<'_>, out: &mut impl Write) -> io::Result<()> {
    let table = view.table().with_top(view.top.unwrap_or(usize::MAX));
    match &view.rows {
        Some(rows) => breakdown::table(view, rows, true, out)?,
        None => markdown::table(&table.cells(), out)?,
    }
    if view.rows.is_none() && table.left_out() > 0 {
        writeln!(out, "\n… and {} more", table.left_out())?;
    }
    writeln!(out, "\n{}", markdown::escape(&heading(view.report)))?;
    for (title, items) in view.lists() {
        writeln!(out, "\n{title}\n")?;
        items.iter().try_for_each(|item| writeln!(out, "- {}", markdown::escape(item)))?;
    }
    notes(view).iter().try_for_each(|note| writeln!(out, "\n> {}", markdown::escape(note)))
}
