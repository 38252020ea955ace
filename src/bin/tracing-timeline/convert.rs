//! The `convert` command, which writes a capture in another tool's format or in our other capture format.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tracing_timeline::__private::{chrome_of_runs, perfetto_of_runs, tree_of_runs};
use tracing_timeline::analysis::{self, Selection, Tree};
use tracing_timeline::capture::{self, Writer};
use tracing_timeline::convert;
use tracing_timeline::record::Sink;

use crate::files::is_standard_stream;
use crate::input::budget;
use crate::passes::{AllPasses, Passes};
use crate::runs::Runs;
use crate::select::Select;
use crate::tables::{self, Table};
use crate::{Failure, output, tell};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline convert app.timelinez app.pftrace      then open it at https://ui.perfetto.dev
  tracing-timeline convert app.timelinez part.json --since 2s --until 2.5s
  tracing-timeline convert app.timelinez app.pb.gz        then: go tool pprof -top app.pb.gz
  tracing-timeline convert app.timelinez - --format folded | inferno-flamegraph > app.svg
  tracing-timeline convert app.timelinez calls.parquet    then query it with DuckDB or Spark
  tracing-timeline convert captures/ fleet/ --format parquet
  tracing-timeline convert app.timeline app.timelinez";

/// Writes a capture for Perfetto, Chrome, pprof, a flame graph or SQL, or in the other capture format.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The captures or their folders, or - for standard input
    #[arg(required = true, value_name = "IN")]
    files: Vec<PathBuf>,
    /// The file to write, - for standard output, or the folder of a Parquet dataset to add to
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The format to write [default: by the extension of OUT]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// What folded stacks count [default: self]
    #[arg(long, value_enum, ignore_case = true)]
    weight: Option<Weight>,
    /// The table that a Parquet file holds. It is the calls, unless OUT is named like events.parquet or counters.parquet
    #[arg(long, value_enum, ignore_case = true)]
    table: Option<Table>,
    #[command(flatten)]
    select: Select,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// .pftrace: every call, for Perfetto
    #[value(alias = "pftrace")]
    Perfetto,
    /// .json: every call, in Chrome's trace format
    #[value(alias = "json")]
    Chrome,
    /// .pb.gz: the sums of each path, for pprof
    Pprof,
    /// .folded: the sums of each path, for flame graph tools
    Folded,
    /// .timelinez: a compact capture
    #[value(alias = "timelinez")]
    Compact,
    /// .timeline, and any name that suggests no other format: a capture in Arm NN's packets
    #[value(alias = "timeline")]
    Packets,
    /// .parquet, or a folder: a row for each call, event or counter sample, for SQL
    Parquet,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Weight {
    /// Thread time
    #[value(name = "self")]
    SelfTime,
    /// Wall time outside children, which includes waiting
    Wall,
}

/// The extensions that select a format other than packets.
const EXTENSIONS: [(&str, Format); 8] = [
    (".pftrace", Format::Perfetto),
    (".perfetto-trace", Format::Perfetto),
    (".json", Format::Chrome),
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
    (".folded", Format::Folded),
    (".parquet", Format::Parquet),
    (".timelinez", Format::Compact),
];

/// The extensions of formats that we do not write. They are refused, since the user cannot have meant packets.
const UNSUPPORTED_EXTENSIONS: [&str; 6] = [".html", ".svg", ".gz", ".pb", ".csv", ".txt"];

impl Format {
    /// Chooses the format by the extension of `path`, in any case.
    fn of_path(path: &Path) -> Result<Format, Failure> {
        let name = path.to_string_lossy().to_lowercase();
        if let Some(&(_, format)) = EXTENSIONS.iter().find(|(extension, _)| name.ends_with(extension)) {
            return Ok(format);
        }
        if tables::is_folder(path) {
            let hint = "name a file, or give --format parquet to add to a dataset there";
            return Err(output::cannot_write(path, format_args!("it is a directory; {hint}")));
        }
        if UNSUPPORTED_EXTENSIONS.iter().any(|extension| name.ends_with(extension)) {
            return Err(Failure::input(format!(
                "{}: no format has this extension; use .pftrace, .json, .pb.gz, .folded, .parquet, .timeline or \
                 .timelinez, give --format, or let `view` write a page",
                path.display()
            )));
        }
        Ok(Format::Packets)
    }

    fn is_text(self) -> bool {
        matches!(self, Format::Chrome | Format::Folded)
    }

    fn is_capture(self) -> bool {
        matches!(self, Format::Compact | Format::Packets)
    }
}

pub fn run(args: &Args, stdout: &mut impl Write) -> Result<(), Failure> {
    let format = match args.format {
        Some(format) => format,
        None => Format::of_path(&args.output)?,
    };
    if args.weight.is_some() && format != Format::Folded {
        return Err(Failure::input("--weight is for folded stacks; a pprof profile has both weights"));
    }
    if is_standard_stream(&args.output) && io::stdout().is_terminal() && !format.is_text() {
        return Err(Failure::input("this format is binary; send standard output to a file or a pipe"));
    }
    if format == Format::Parquet {
        return tables::write(&args.files, &args.select, args.table, &args.output, stdout);
    }
    if args.table.is_some() {
        return Err(Failure::input("--table is for Parquet; name the output like events.parquet"));
    }
    let weight = match args.weight {
        Some(Weight::Wall) => analysis::Weight::Wall,
        Some(Weight::SelfTime) | None => analysis::Weight::SelfTime,
    };

    let runs = Runs::find(&args.files, &args.select)?;
    let mut passes = runs.passes();
    if format.is_capture() {
        let run = runs.only()?;
        // An unknown extension may describe a record that a selection removes, so only a full copy can keep it.
        if run.selection == Selection::default() {
            passes.first().input = run.input().with_unknown_extensions();
        }
    }
    output::protect_captures(&args.files, &args.output)?;
    output::write(passes, &args.output, stdout, |passes, out| write_format(format, weight, passes, out))
}

/// Converts the records of `passes`, and prints a warning if rotated files are missing.
fn write_format(
    format: Format,
    weight: analysis::Weight,
    passes: &mut AllPasses<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        // The tree's own warnings include the one about missing files.
        Format::Pprof => return convert::pprof(&read_tree(passes)?, out),
        Format::Folded => return convert::folded(&read_tree(passes)?, weight, out),
        Format::Parquet => unreachable!("`tables` writes Parquet"),
        Format::Perfetto => passes.read_together(|members| perfetto_of_runs(members, out))?,
        Format::Chrome => passes.read_together(|members| chrome_of_runs(members, out))?,
        Format::Compact => copy(passes.first(), Writer::new(out, capture::Format::Compact))?,
        Format::Packets => copy(passes.first(), Writer::new(out, capture::Format::Packets))?,
    }
    for run in passes.iter_mut() {
        run.input.warn_of_missing_files(&run.missing());
    }
    Ok(())
}

/// Builds the call tree, and prints its warnings, because the formats that are made from it have no place for them.
fn read_tree(passes: &mut AllPasses<'_>) -> io::Result<Tree> {
    let tree = passes.read_together(|members| tree_of_runs(members))?;
    if passes.iter_mut().all(|run| run.ending.error.is_none()) {
        // The tree's warnings cover a missing end mark too, but do not say which of several runs lacks it.
        if passes.iter_mut().len() == 1 {
            passes.first().ending.warning = None;
        }
        for warning in tree.warnings() {
            tell(&warning);
        }
    }
    Ok(tree)
}

/// Writes every selected record to `writer`.
fn copy(passes: &mut Passes<'_>, mut writer: impl Sink) -> io::Result<()> {
    passes.once(&mut writer, &budget())?;
    writer.flush()
}
