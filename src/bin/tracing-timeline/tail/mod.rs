//! The `tail` command, which explains why the slowest calls of a section are slow.

pub mod document;
mod text;
pub mod waterfall;

use std::io::Write;
use std::path::PathBuf;

use tracing_timeline::__private::tail_of_runs;
use tracing_timeline::analysis::{TailError, TailOptions};

use crate::json::Format;
use crate::runs::Runs;
use crate::select::{Select, percent};
use crate::{Failure, json, notes};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline tail app.timelinez
  tracing-timeline tail replicas/ --section query --slowest 5%
  tracing-timeline tail app.timelinez --section 'request[/user]' --since 10s --format json";

/// Says why the slowest calls of a section are slow, and draws the worst.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The captures or their folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The section to look at [default: the main root section]
    #[arg(long, value_name = "NAME")]
    section: Option<String>,
    /// How many of its calls count as slow
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = |text: &str| percent(text, 25.0))]
    slowest: f64,
    /// How to print it
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    select: Select,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let runs = Runs::find(&args.files, &args.select)?;
    let mut options = TailOptions::default().with_slowest(args.slowest);
    if let Some(name) = &args.section {
        options = options.with_section(name);
    }
    let mut passes = runs.passes();
    let tail = passes.read_together(|members| tail_of_runs(members, &options));
    let tail = passes.check(tail.map_err(|error| Failure::input(runs.error(explain(&error)))))?;
    match args.format {
        Format::Table => text::write(&tail, out)?,
        Format::Json => json::write(&document::Document::new(&tail, &runs), out)?,
    }
    out.flush()?;
    passes.finish()
}

/// Returns the error's message, with the flag that solves it where there is one.
fn explain(error: &TailError) -> String {
    match error {
        TailError::AmbiguousSection { name, namesakes, .. } => notes::namesakes(name, namesakes),
        _ => error.to_string(),
    }
}
