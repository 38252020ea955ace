//! `report`: the figures of each section.

mod breakdown;
mod csv;
mod detail;
mod json;
mod text;

use std::io::{self, Write};
use std::path::PathBuf;

use tracing_timeline::analysis::Selection;
use tracing_timeline::profiler::EventType;
use tracing_timeline::record::{Record, Sink};
use tracing_timeline::stats::{Breakdown, BreakdownKey, BreakdownRow, Replay, Report, Run, SectionStats, SortKey};

use crate::input::{Input, budget};
use crate::select::GroupBy;
use crate::{Failure, tell};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline report app.timeline
  tracing-timeline report app.timeline --sort p99 --filter db::
  tracing-timeline report app.timeline --section query
  tracing-timeline report app.timeline --by tag --type operator_invoke
  tracing-timeline report run-*.timeline --format json";

/// Shows where the time went, by section. Several captures are added up.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The captures or their folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to sort the sections by
    #[arg(long, value_enum, value_name = "KEY", default_value = "self", ignore_case = true)]
    sort: Sort,
    /// Show only the first N sections, or all with 0 [default: one screen in a table, otherwise all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show only the sections and events with this text in `target::name[group]`, in any case
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    #[command(flatten)]
    group_by: GroupBy,
    /// Show every statistic of one section, and its histograms
    #[arg(long, value_name = "NAME")]
    section: Option<String>,
    /// Group the timeline's calls by event type, or by tag with node and subgraph
    #[arg(long, value_enum, value_name = "KEY", ignore_case = true, conflicts_with_all = ["section", "sort"])]
    by: Option<By>,
    /// With --by: only these event types, such as operator_invoke
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', requires = "by")]
    types: Vec<EventType>,
    /// How to print it
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Type,
    Tag,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    Markdown,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Sort {
    #[value(name = "self")]
    SelfTime,
    Busy,
    Idle,
    Wall,
    Calls,
    Errors,
    Mean,
    P50,
    P99,
    Max,
    Rate,
    Name,
}

impl Sort {
    pub fn key(self) -> SortKey {
        match self {
            Sort::SelfTime => SortKey::SelfTime,
            Sort::Busy => SortKey::Busy,
            Sort::Idle => SortKey::Idle,
            Sort::Wall => SortKey::Wall,
            Sort::Calls => SortKey::Calls,
            Sort::Errors => SortKey::Errors,
            Sort::Mean => SortKey::Mean,
            Sort::P50 => SortKey::P50,
            Sort::P99 => SortKey::P99,
            Sort::Max => SortKey::Max,
            Sort::Rate => SortKey::Rate,
            Sort::Name => SortKey::Name,
        }
    }
}

/// What every format shows.
struct View<'a> {
    report: &'a Report,
    filter: &'a str,
    top: Option<usize>,
    /// The sections that the arguments ask for, in order.
    sections: Vec<&'a SectionStats>,
    is_detail: bool,
    breakdown: &'a Breakdown,
    /// What `--by` asks for.
    rows: Option<Vec<BreakdownRow>>,
}

impl View<'_> {
    fn matches(&self, name: &str) -> bool {
        name.to_lowercase().contains(&self.filter.to_lowercase())
    }
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let mut errors = Vec::new();
    let key = args.by.map(|by| match by {
        By::Type => BreakdownKey::Type,
        By::Tag => BreakdownKey::Tag,
    });
    let files = crate::files::runs(&args.files)?;
    let (runs, breakdowns): (Vec<Run>, Vec<Breakdown>) =
        files.iter().filter_map(|run| replay(Input(run.paths()), key, args.group_by.clone(), &mut errors)).unzip();
    // What comes before the damage in a file is still worth showing, but a sum that lacks a whole file would mislead.
    if runs.len() == files.len() {
        let (mut report, mut breakdown) = (Report::new(runs.clone()), Breakdown::new(key));
        let counted = report.runs.iter().filter_map(|counted| runs.iter().position(|run| run == counted));
        counted.for_each(|index| breakdown.merge(&breakdowns[index]));
        report.snapshot.sort(args.sort.key());
        let shown = show(args, &report, &breakdown, out);
        if errors.is_empty() {
            return shown;
        }
    }
    Err(Failure::Input(errors))
}

/// What one reading gives.
struct Both(Replay, Breakdown);

impl Sink for Both {
    #[inline(always)]
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.0.add(record);
        self.1.add(record);
        Ok(())
    }
}

fn replay(
    input: Input<'_>,
    key: Option<BreakdownKey>,
    mut group_by: GroupBy,
    errors: &mut Vec<String>,
) -> Option<(Run, Breakdown)> {
    let (budget, selection) = (budget(), group_by.add_to(Selection::default()));
    let mut both = Both(Replay::new().with_budget(&budget), Breakdown::new(key).with_budget(&budget));
    // A selection is no part of its run, but its reader must still hear that it starts late.
    let mut part = None;
    // The usual report is worth a loop of its own.
    let ending = if selection == Selection::default() {
        input.each_record_within(
            &budget,
            #[inline(always)]
            |record| both.write(record),
        )
    } else {
        let mut split = selection.apply(&mut both);
        let take: &mut dyn FnMut(&Record<'_>) -> io::Result<()> = &mut |record| {
            if let Record::Process(process) = record {
                part = process.part;
            }
            group_by.note(record);
            split.write(record)
        };
        input.each_record_within(&budget, take)
    };
    let (ending, Both(replay, breakdown)) = (ending.map_err(|error| errors.push(input.error(error))).ok()?, both);
    if ending.error.is_none() {
        group_by.tell_if_unseen(input);
    }
    let mut run = replay.finish();
    run.process.iter_mut().for_each(|process| process.part = process.part.or(part));
    run.is_complete &= ending.error.is_none();
    let is_usable = ending.error.is_none() || !run.snapshot().sections.is_empty();
    errors.extend(ending.error);
    is_usable.then_some((run, breakdown))
}

fn show(args: &Args, report: &Report, breakdown: &Breakdown, out: &mut impl Write) -> Result<(), Failure> {
    let (filter, top) =
        (args.filter.as_deref().unwrap_or(""), args.top.map(|top| if top == 0 { usize::MAX } else { top }));
    let mut sections: Vec<&SectionStats> =
        report.snapshot.sections.iter().filter(|section| section.matches(filter)).collect();
    if let Some(name) = &args.section {
        sections = named(&sections, name).map_err(Failure::input)?;
    }
    sections.truncate(top.unwrap_or(usize::MAX));
    let mut view = View { report, filter, top, sections, is_detail: args.section.is_some(), breakdown, rows: None };
    let is_wanted = |event_type: EventType, tag: Option<&str>| {
        (args.types.is_empty() || args.types.contains(&event_type)) && view.matches(tag.unwrap_or(event_type.as_str()))
    };
    view.rows = args.by.map(|_| breakdown.rows(is_wanted));
    match args.format {
        Format::Table if view.is_detail => detail::write(&view, false, out)?,
        Format::Markdown if view.is_detail => detail::write(&view, true, out)?,
        Format::Table => text::table(&view, out)?,
        Format::Markdown => text::markdown(&view, out)?,
        Format::Json => json::write(&view, out)?,
        Format::Csv => csv::write(&view, out)?,
    }
    if matches!(args.format, Format::Json | Format::Csv) {
        out.flush()?;
        text::notes(&view).iter().for_each(|note| tell(note));
    }
    Ok(())
}

/// The sections that `name` means: a span's name or `name[group]`, with as much of the target as tables show.
fn named<'a>(sections: &[&'a SectionStats], name: &str) -> Result<Vec<&'a SectionStats>, String> {
    let is_meant = |section: &&SectionStats| section.callsite.is_named(section.group.as_ref(), name);
    let found: Vec<&SectionStats> = sections.iter().copied().filter(is_meant).collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let mut similar: Vec<&SectionStats> = sections.iter().copied().filter(|section| section.matches(name)).collect();
    if similar.is_empty() {
        similar = sections.to_vec();
        similar.sort_by_cached_key(|section| section.callsite.distance_to(name));
    }
    let examples: Vec<String> = similar.iter().take(5).map(|section| format!("`{}`", section.label())).collect();
    let hint = if examples.is_empty() { "there are none".to_owned() } else { format!("try {}", examples.join(", ")) };
    Err(format!("no section is named `{name}`; {hint}"))
}
