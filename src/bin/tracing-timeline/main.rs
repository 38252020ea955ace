//! The `tracing-timeline` command.

mod convert;
mod dump;
mod export;
mod input;
mod listen;
mod progress;
mod report;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Parser;
use tracing_timeline::stats::Escaped;

/// Reads the captures of the tracing-timeline layer, and says where the time went.
#[derive(Parser)]
#[command(name = "tracing-timeline", version)]
enum Command {
    Report(report::Args),
    Dump(dump::Args),
    Convert(convert::Args),
    Export(export::Args),
    Listen(listen::Args),
}

/// Why a command could not do all of its job.
enum Failure {
    /// One line for each file or argument that is at fault.
    Input(Vec<String>),
    Output(io::Error),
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

fn main() -> ExitCode {
    let mut out = BufWriter::new(io::stdout().lock());
    let result = match Command::parse() {
        Command::Report(args) => report::run(&args, &mut out),
        Command::Convert(args) => convert::run(&args, &mut out),
        Command::Export(args) => export::run(&args, &mut out),
        Command::Listen(args) => listen::run(&args, &mut out),
        Command::Dump(args) => {
            progress::hide();
            dump::run(&args, &mut out)
        }
    };
    let flushed = out.flush();
    match result.and(flushed.map_err(Failure::Output)) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        Err(Failure::Output(error)) => tell(&format!("cannot write the output: {error}")),
        Err(Failure::Input(messages)) => messages.iter().for_each(|message| tell(message)),
    }
    ExitCode::from(2)
}
