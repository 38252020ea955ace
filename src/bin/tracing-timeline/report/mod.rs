//! The `report` command, which prints the figures of each section, added up over any number of runs.
//!
//! `read` turns the files into a report, and `view` chooses the parts of it that the arguments ask for. The other
//! modules print a view in one format each.

mod breakdown;
mod csv;
mod detail;
mod json;
mod polls;
mod read;
mod reported;
mod split;
mod steps;
mod text;
mod usage;
mod view;
mod warnings;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use read::{Reading, Request};
use steps::Grid;
use tracing_timeline::__private::RUN_FIELD;
use tracing_timeline::profiler::EventType;
use tracing_timeline::stats::{BreakdownKey, SortKey};
use view::{Choice, View};

use crate::runs::Runs;
use crate::select::{GroupBy, Select, Times};
use crate::{Failure, tell};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline report app.timelinez
  tracing-timeline report app.timelinez --sort p99 --filter db::
  tracing-timeline report app.timelinez --section query
  tracing-timeline report app.timelinez --by tag --type operator_invoke
  tracing-timeline report replicas/ --every 1m --section request --since 14:00 --until 14:30
  tracing-timeline report replicas/ --split-by run,route --sort p99
  tracing-timeline report run-*.timeline --format json";

/// Shows where the time went, by section. Several captures are added up.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The captures or their folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    times: Times,
    /// Show a row for each step of the wall clock, such as 1m, with the calls that began in it
    #[arg(long, value_name = "TIME", value_parser = steps::parse_step, conflicts_with = "by")]
    every: Option<Duration>,
    #[command(flatten)]
    group_by: GroupBy,
    /// Group the timeline's calls by event type, or by tag with node and subgraph
    #[arg(long, value_enum, value_name = "KEY", ignore_case = true, conflicts_with_all = ["section", "sort"])]
    by: Option<By>,
    /// With --by: only these event types, such as operator_invoke
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', requires = "by")]
    types: Vec<EventType>,
}

/// The arguments that need no timeline. `ctl report` has them too.
#[derive(clap::Args)]
pub struct Layout {
    /// What to sort the sections by
    #[arg(long, value_enum, value_name = "KEY", default_value = "self", ignore_case = true)]
    sort: Sort,
    /// Show only the first N sections, or all with 0 [default: one screen in a table, otherwise all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show only the sections and events with this text in `target::name[group]`, in any case
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Show every statistic of one section, and its histograms
    #[arg(long, value_name = "NAME")]
    section: Option<String>,
    /// How to print it
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

impl Layout {
    fn choice(&self) -> Choice<'_> {
        Choice {
            filter: self.filter.as_deref().unwrap_or(""),
            top: self.top.map(|top| if top == 0 { usize::MAX } else { top }),
            section: self.section.as_deref(),
            by: None,
            types: &[],
            split_by: &[],
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Type,
    Tag,
}

impl By {
    fn key(self) -> BreakdownKey {
        match self {
            By::Type => BreakdownKey::Type,
            By::Tag => BreakdownKey::Tag,
        }
    }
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
    /// Returns `true` if it puts first the sections whose single calls are slow.
    fn is_by_slowness(self) -> bool {
        matches!(self, Sort::Mean | Sort::P50 | Sort::P99 | Sort::Max)
    }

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

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let mut runs = Runs::find_captures(&args.files, &Select::of(&args.times, &args.group_by))?;
    let prefers_slowest = args.group_by.is_given() && args.layout.sort.is_by_slowness();
    if prefers_slowest || args.every.is_some() {
        runs.copy_pipes()?;
    }
    let every = args.every.map(|step| Grid::new(&runs, step)).transpose().map_err(Failure::input)?;
    let request = Request { by: args.by.map(By::key), every, group_by: &args.group_by, prefers_slowest };
    let mut reading = read::all(&runs, &request)?;
    if let Some(note) = &reading.unseen_fields {
        tell(&runs.error(note));
    }
    if args.group_by.split_by.iter().any(|field| field == RUN_FIELD) {
        split::keep_rates_of_runs(&mut reading.report);
    }
    reading.report.snapshot.sort(args.layout.sort.key());
    // The part of a file before its damage is still worth showing. The damage is then the command's error.
    let choice = Choice {
        by: args.by.map(By::key),
        types: &args.types,
        split_by: &args.group_by.split_by,
        ..args.layout.choice()
    };
    let shown = show(&reading, choice, args.layout.format, out);
    if reading.errors.is_empty() { shown } else { Err(Failure::Input(reading.errors)) }
}

/// Prints the report of a program that is still running.
#[cfg(unix)]
pub fn show_running(run: tracing_timeline::stats::Run, layout: &Layout, out: &mut impl Write) -> Result<(), Failure> {
    let mut reading = Reading::of_running(run);
    reading.report.snapshot.sort(layout.sort.key());
    show(&reading, layout.choice(), layout.format, out)
}

fn show(reading: &Reading, choice: Choice<'_>, format: Format, out: &mut impl Write) -> Result<(), Failure> {
    let view = View::new(reading, choice).map_err(Failure::input)?;
    let shows_detail = view.is_detail() && reading.steps.is_none();
    match format {
        Format::Table if shows_detail => detail::write_text(&view, out)?,
        Format::Markdown if shows_detail => detail::write_markdown(&view, out)?,
        Format::Table => text::write_table(&view, out)?,
        Format::Markdown => text::write_markdown(&view, out)?,
        Format::Json => json::write(&view, out)?,
        Format::Csv => csv::write(&view, out)?,
    }
    // A script reads these formats, so the person who runs it gets the warnings on standard error.
    if matches!(format, Format::Json | Format::Csv) {
        out.flush()?;
        for warning in warnings::all(&view) {
            tell(&warning);
        }
    }
    Ok(())
}
