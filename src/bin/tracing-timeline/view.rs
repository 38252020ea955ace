//! The `view` command, which writes a summary of one or more runs as one HTML page.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tracing_timeline::__private::{Escaped, Page, STARTS_LATE};
use tracing_timeline::analysis::Selection;

use crate::files::is_standard_stream;
use crate::passes::AllPasses;
use crate::runs::{Run, Runs};
use crate::select::Select;
use crate::{Failure, output, tell};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline view app.timelinez --open
  tracing-timeline view app.timelinez -o ticket.html --since 10s
  tracing-timeline view replicas/ -o fleet.html

The page is a summary. For every call, `convert` the capture to .pftrace and open that at https://ui.perfetto.dev.";

/// Writes one HTML page that works offline: sections, histograms, a flame graph, counters and slow calls.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The captures or their folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The page to write, or - for standard output [default: the capture, with the extension .html, or timeline.html for several runs]
    #[arg(short, long, value_name = "PAGE")]
    output: Option<PathBuf>,
    /// Open the page in the browser
    #[arg(long)]
    open: bool,
    #[command(flatten)]
    select: Select,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let runs = Runs::find(&args.files, &args.select)?;
    let page = args.output.clone().unwrap_or_else(|| default_page(&runs));
    let is_stdout = is_standard_stream(&page);
    if args.open && is_stdout {
        return Err(Failure::input("--open needs a file, not standard output"));
    }

    output::protect_captures(&args.files, &page)?;
    output::write(runs.passes(), &page, out, |passes, out| read_page(&runs, passes)?.write(out))?;
    if !is_stdout {
        writeln!(out, "Wrote {}", Escaped(page.display()))?;
        out.flush()?;
    }
    // The page has been written, so a missing browser is only a warning.
    if args.open
        && let Err(error) = opener::open_browser(std::path::absolute(&page)?)
    {
        tell(&format!("cannot start a browser ({error}); open {} yourself, or set BROWSER", page.display()));
    }
    Ok(())
}

/// Reads the page's content, and adds what only the reader of the input knows.
fn read_page(runs: &Runs, all_passes: &mut AllPasses<'_>) -> io::Result<Page> {
    let earliest = runs.iter().min_by_key(|run| run.offset);
    let selection = earliest.map(|run| run.selection.clone()).unwrap_or_default();
    let mut page = all_passes.read_together(|members| Page::read_runs(members, &selection))?;
    for (index, passes) in all_passes.iter_mut().enumerate() {
        if let Some(error) = &passes.ending.error {
            page.mark_damaged(index, error.clone());
        }
    }
    // The records of a selection do not tell which part of the run their capture holds.
    if all_passes.iter_mut().any(|passes| passes.starts_late() && passes.run.selection != Selection::default()) {
        page.warn(format!("The {STARTS_LATE}."));
    }
    Ok(page)
}

/// Returns the path of the page if the user has not chosen one. A page of several runs is not named after one of them.
fn default_page(runs: &Runs) -> PathBuf {
    let only_file = runs.only().ok().map(Run::input).filter(|input| !input.is_stdin());
    only_file.map_or(Path::new("timeline"), |input| input.first()).with_extension("html")
}
