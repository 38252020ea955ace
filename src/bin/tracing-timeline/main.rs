//! The `tracing-timeline` command.
//!
//! Each subcommand has a module with its `Args` and a function `run`. This file picks one, and turns its result into
//! messages and an exit code.

mod allocator;
mod calls;
mod check;
mod completions;
mod convert;
mod csv_text;
#[cfg(unix)]
mod ctl;
mod diff;
mod dump;
mod export;
mod files;
mod input;
mod json;
mod listen;
mod markdown;
mod notes;
mod output;
mod paint;
mod parallel;
mod passes;
mod progress;
mod report;
mod runs;
mod select;
mod tables;
mod tail;
mod terminal;
mod time_of_day;
mod tree;
mod view;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Parser;
use tracing_timeline::__private::Escaped;

/// The exit code when `diff` finds a regression, or `check` a broken rule.
const EXIT_REGRESSION: u8 = 1;
/// The exit code for any error. `clap` uses the same for a wrong argument.
const EXIT_ERROR: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  tracing-timeline report app.timelinez               where does the time go?
  tracing-timeline tail app.timelinez                 why are the slow calls slow?
  tracing-timeline calls app.timelinez                which calls were the slowest?
  tracing-timeline diff before/ after/                did this change cost time?
  tracing-timeline check runs/ --rules budgets.txt    is it within its budgets?
  tracing-timeline view app.timelinez --open          let me see it
  tracing-timeline convert app.timelinez app.pftrace  let me see every call";

/// Reads the captures of the tracing-timeline layer, and says where the time went.
#[derive(Parser)]
#[command(name = "tracing-timeline", version, after_help = EXAMPLES)]
enum Command {
    Report(report::Args),
    Tree(tree::Args),
    Tail(tail::Args),
    Calls(calls::Args),
    Diff(diff::Args),
    Check(check::Args),
    View(view::Args),
    Dump(dump::Args),
    Convert(convert::Args),
    Export(export::Args),
    Listen(listen::Args),
    #[cfg(unix)]
    Ctl(ctl::Args),
    Completions(completions::Args),
}

/// Why a command could not do all of its job.
enum Failure {
    /// One line for each file or argument that is at fault.
    Input(Vec<String>),
    /// Writing to standard output failed.
    Output(io::Error),
    /// `diff` has found a regression or `check` a broken rule, and has already printed it.
    Regression,
}

impl Failure {
    fn input(message: impl ToString) -> Failure {
        Failure::Input(vec![message.to_string()])
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Output(error)
    }
}

/// Prints one line on standard error, without disturbing a progress bar.
fn tell(message: &str) {
    // One write keeps the line whole when several commands share a log.
    let line = format!("tracing-timeline: {}\n", Escaped(message));
    progress::suspend(|| {
        // There is nowhere left to report a failure of this.
        let _ = io::stderr().write_all(line.as_bytes());
    });
}

fn run(command: Command, out: &mut impl Write) -> Result<(), Failure> {
    input::unlimited().map_err(Failure::input)?;
    match command {
        Command::Report(args) => report::run(&args, out),
        Command::Tree(args) => tree::run(&args, out),
        Command::Tail(args) => tail::run(&args, out),
        Command::Calls(args) => calls::run(&args, out),
        Command::Diff(args) => diff::run(&args, out),
        Command::Check(args) => check::run(&args, out),
        Command::View(args) => view::run(&args, out),
        Command::Completions(args) => completions::run(&args, out),
        Command::Convert(args) => convert::run(&args, out),
        Command::Export(args) => export::run(&args, out),
        Command::Listen(args) => listen::run(&args, out),
        #[cfg(unix)]
        Command::Ctl(args) => ctl::run(&args, out),
        Command::Dump(args) => {
            progress::hide();
            dump::run(&args, out)
        }
    }
}

/// Parses the command line. A bad value gets one line, like any other bad input. `clap` prints all else itself.
fn parse_arguments() -> Result<Command, Failure> {
    Command::try_parse().map_err(|error| {
        if error.kind() != clap::error::ErrorKind::ValueValidation {
            error.exit();
        }
        let text = error.to_string();
        let message = text.rsplit_once("\n\n").map_or(text.as_str(), |(message, _advice)| message);
        Failure::input(message.trim_start_matches("error: "))
    })
}

fn main() -> ExitCode {
    allocator::limit_fragmentation();
    let mut out = BufWriter::new(io::stdout().lock());
    let result = parse_arguments().and_then(|command| run(command, &mut out));
    let flushed = out.flush();
    match result.and(flushed.map_err(Failure::Output)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Regression) => ExitCode::from(EXIT_REGRESSION),
        // The reader has seen enough, as `head` does.
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(Failure::Output(error)) => {
            tell(&format!("cannot write the output: {error}"));
            ExitCode::from(EXIT_ERROR)
        }
        Err(Failure::Input(messages)) => {
            for message in &messages {
                tell(message);
            }
            ExitCode::from(EXIT_ERROR)
        }
    }
}
