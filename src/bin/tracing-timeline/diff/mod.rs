//! `diff`: did this change cost time?

mod show;

use std::io::Write;
use std::path::PathBuf;
use std::slice::from_ref;
use std::time::Duration;

use tracing_timeline::analysis::{Diff, DiffOptions};
use tracing_timeline::capture::RunFiles;
use tracing_timeline::stats::{Replay, Run};

use crate::Failure;
use crate::files;
use crate::input::{Input, budget};
use crate::passes::Passes;
use crate::select::{Select, percent, time};

const EXAMPLES: &str = "\
Examples:
  for i in 1 2 3 4 5; do TRACING_TIMELINE_FILE=new/$i.timelinez ./app; done
  tracing-timeline diff base/ new/
  tracing-timeline diff base/ new/ --since 2s --threshold 5% --format markdown

The exit code is 1 if a section is slower, 2 for an error, and otherwise 0.";

/// Says which sections became slower or faster between two captures, or two folders of repeated runs.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("filter", |arg| arg.help("Compare only the sections with this text in `target::name[group]`, in any case")))]
pub struct Args {
    /// A capture from before the change, or a folder of them
    base: PathBuf,
    /// A capture from after it, or a folder of them
    new: PathBuf,
    /// The smallest change that counts
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = |text: &str| percent(text, 10_000.0))]
    threshold: f64,
    /// The smallest change of one call's time that counts
    #[arg(long, value_name = "TIME", default_value = "1us", value_parser = time)]
    floor: Duration,
    /// List the unchanged sections too
    #[arg(long)]
    all: bool,
    /// How to print it
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    select: Select,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Markdown,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let mut select = args.select.clone();
    // Filtering the results leaves the stored statistics usable, which do not depend on the timeline.
    let options = DiffOptions::default().with_filter(select.filter.take().unwrap_or_default());
    let options = options.with_threshold(args.threshold).with_floor(args.floor);
    let (base, new) = (files::runs(from_ref(&args.base))?, files::runs(from_ref(&args.new))?);
    let runs =
        |runs: Vec<RunFiles>| runs.iter().map(|run| replay(Input(run.paths()), &select)).collect::<Result<Vec<_>, _>>();
    let diff = Diff::new(runs(base)?, runs(new)?, &options);
    let shown = match args.format {
        Format::Table => show::table(&diff, args.all, out),
        Format::Markdown => show::markdown(&diff, args.all, out),
        Format::Json => show::json(&diff, out),
    };
    match shown.and_then(|()| out.flush()) {
        // A reader that has seen enough must not turn a regression into a success.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ if diff.has_regression() => Err(Failure::Regression),
        // A job that is given the wrong folder must not pass.
        _ if args.select.filter.is_none() && show::is_unrelated(&diff) => {
            Err(Failure::input("no section is on both sides; are these captures of the same program?"))
        }
        _ => Ok(()),
    }
}

/// A verdict from a damaged file would mislead, so any damage is an error.
fn replay(input: Input<'_>, select: &Select) -> Result<Run, Failure> {
    let budget = budget();
    let (mut passes, mut replay) = (Passes::new(input, select)?, Replay::new().with_budget(&budget));
    let read = passes.once(&mut replay, &budget).map_err(|error| Failure::input(input.error(error)));
    passes.check(read)?;
    passes.finish().map(|()| replay.finish())
}
