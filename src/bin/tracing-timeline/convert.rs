//! `convert`: a capture in another format.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tracing_timeline::analysis::{self, Tree};
use tracing_timeline::capture::{self, Writer};
use tracing_timeline::convert;
use tracing_timeline::record::Sink;

use crate::input::{Input, budget};
use crate::passes::Passes;
use crate::select::Select;
use crate::{Failure, output};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline convert app.timeline app.pftrace      then open it at https://ui.perfetto.dev
  tracing-timeline convert app.timeline part.json --since 2s --until 2.5s
  tracing-timeline convert app.timeline app.pb.gz        then: go tool pprof -top app.pb.gz
  tracing-timeline convert app.timeline - --format folded | inferno-flamegraph > app.svg
  tracing-timeline convert app.timeline app.timelinez";

/// Writes a capture for Perfetto, Chrome, pprof or a flame graph, or in the other capture format.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The capture, the rotated files of one run or their folder, or - for standard input
    #[arg(required = true, value_name = "IN")]
    files: Vec<PathBuf>,
    /// The file to write, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The format to write [default: by the extension of OUT]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// What folded stacks count [default: self]
    #[arg(long, value_enum, ignore_case = true)]
    weight: Option<Weight>,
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
    /// .timeline, and any name that promises no other format: a capture in Arm NN's packets
    #[value(alias = "timeline")]
    Packets,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Weight {
    /// Thread time
    #[value(name = "self")]
    SelfTime,
    /// Wall time outside children, which includes waiting
    Wall,
}

const EXTENSIONS: [(&str, Format); 7] = [
    (".pftrace", Format::Perfetto),
    (".perfetto-trace", Format::Perfetto),
    (".json", Format::Chrome),
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
    (".folded", Format::Folded),
    (".timelinez", Format::Compact),
];

/// Names that promise what packets would not be.
const MISLEADING: [&str; 6] = [".html", ".svg", ".gz", ".pb", ".csv", ".txt"];

impl Format {
    fn of_path(path: &Path) -> Result<Format, Failure> {
        let name = path.to_string_lossy().to_lowercase();
        match EXTENSIONS.iter().find(|(extension, _)| name.ends_with(extension)) {
            Some(&(_, format)) => Ok(format),
            None if MISLEADING.iter().any(|extension| name.ends_with(extension)) => Err(Failure::input(format!(
                "{}: no format has this extension; use .pftrace, .json, .pb.gz, .folded, .timeline or .timelinez, give \
                 --format, or let `view` write a page",
                path.display()
            ))),
            None => Ok(Format::Packets),
        }
    }
}

pub fn run(args: &Args, stdout: &mut impl Write) -> Result<(), Failure> {
    let format = args.format.map_or_else(|| Format::of_path(&args.output), Ok)?;
    if args.weight.is_some() && format != Format::Folded {
        return Err(Failure::input("--weight is for folded stacks; a pprof profile has both weights"));
    }
    if args.output == Path::new("-") && io::stdout().is_terminal() && !matches!(format, Format::Chrome | Format::Folded)
    {
        return Err(Failure::input("this format is no text; send standard output to a file or a pipe"));
    }
    let weight = if args.weight == Some(Weight::Wall) { analysis::Weight::Wall } else { analysis::Weight::SelfTime };
    let files = crate::files::one_run(&args.files)?;
    output::spare_the_run(&args.files, &files, &args.output)?;
    output::convert(Passes::new(Input(&files), &args.select)?, &args.output, stdout, |passes, out| match format {
        Format::Perfetto => convert::perfetto(passes, out),
        Format::Chrome => convert::chrome(passes, out),
        Format::Pprof => convert::pprof(&tree(passes)?, out),
        Format::Folded => convert::folded(&tree(passes)?, weight, out),
        Format::Compact => copy(passes, Writer::new(out, capture::Format::Compact)),
        Format::Packets => copy(passes, Writer::new(out, capture::Format::Packets)),
    })
}

/// The formats that are made from it have no place for its warnings.
fn tree(passes: &mut Passes<'_>) -> io::Result<Tree> {
    let tree = Tree::read(&mut *passes)?;
    if passes.ending.error.is_none() {
        passes.ending.warning = None;
        tree.warnings().iter().for_each(|warning| crate::tell(warning));
    }
    Ok(tree)
}

fn copy(passes: &mut Passes<'_>, mut writer: impl Sink) -> io::Result<()> {
    passes.once(&mut writer, &budget()).and_then(|()| writer.flush())
}
