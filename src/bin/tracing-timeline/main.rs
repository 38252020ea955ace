//! The `tracing-timeline` command.

mod completions;
mod convert;
mod diff;
mod dump;
mod export;
mod files;
mod input;
mod json;
mod listen;
mod markdown;
mod output;
mod paint;
mod passes;
mod progress;
mod report;
mod select;
mod tail;
mod tree;
mod view;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Parser;
use tracing_timeline::stats::Escaped;

const EXAMPLES: &str = "\
Examples:
  tracing-timeline report app.timeline               where does the time go?
  tracing-timeline tail app.timeline                 why are the slow calls slow?
  tracing-timeline diff before/ after/               did this change cost time?
  tracing-timeline view app.timeline --open          let me see it
  tracing-timeline convert app.timeline app.pftrace  let me see every call";

/// Reads the captures of the tracing-timeline layer, and says where the time went.
#[derive(Parser)]
#[command(name = "tracing-timeline", version, after_help = EXAMPLES)]
enum Command {
    Report(report::Args),
    Tree(tree::Args),
    Tail(tail::Args),
    Diff(diff::Args),
    View(view::Args),
    Dump(dump::Args),
    Convert(convert::Args),
    Export(export::Args),
    Listen(listen::Args),
    Completions(completions::Args),
}

/// Why a command could not do all of its job.
enum Failure {
    /// One line for each file or argument that is at fault.
    Input(Vec<String>),
    Output(io::Error),
    /// `diff` has found one, and said so.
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

/// One line on standard error.
fn tell(message: &str) {
    progress::suspend(|| _ = writeln!(io::stderr(), "tracing-timeline: {}", Escaped(message)));
}

fn run(command: Command, out: &mut impl Write) -> Result<(), Failure> {
    input::unlimited().map_err(Failure::input)?;
    match command {
        Command::Report(args) => report::run(&args, out),
        Command::Tree(args) => tree::run(&args, out),
        Command::Tail(args) => tail::run(&args, out),
        Command::Diff(args) => diff::run(&args, out),
        Command::View(args) => view::run(&args, out),
        Command::Completions(args) => completions::run(&args, out),
        Command::Convert(args) => convert::run(&args, out),
        Command::Export(args) => export::run(&args, out),
        Command::Listen(args) => listen::run(&args, out),
        Command::Dump(args) => {
            progress::hide();
            dump::run(&args, out)
        }
    }
}

fn main() -> ExitCode {
    let mut out = BufWriter::new(io::stdout().lock());
    let result = run(Command::parse(), &mut out);
    let flushed = out.flush();
    match result.and(flushed.map_err(Failure::Output)) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Regression) => return ExitCode::FAILURE,
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        Err(Failure::Output(error)) => tell(&format!("cannot write the output: {error}")),
        Err(Failure::Input(messages)) => messages.iter().for_each(|message| tell(message)),
    }
    ExitCode::from(2)
}
