//! The `dump` command, which lists the records or the raw packets of a capture, one per line.

mod packets;
mod records;

use std::io::Write;
use std::path::PathBuf;

use tracing_timeline::__private::Escaped;

use crate::Failure;
use crate::runs::{Run, Runs};
use crate::select::Times;

const EXAMPLES: &str = "\
Examples:
  tracing-timeline dump app.timelinez | less
  tracing-timeline dump --packets armnn.bin";

/// Lists the records of a capture, or its raw packets.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The captures or their folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// List Arm NN's packets and timeline messages, with their byte offsets
    #[arg(long)]
    packets: bool,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let runs = Runs::find_whole(&args.files, &Times::default())?;
    let mut errors = Vec::new();
    for run in runs.iter() {
        if runs.iter().len() > 1 {
            writeln!(out, "run {} ({})", Escaped(&run.name), Escaped(run.input()))?;
        }
        match list(run, args, out) {
            Err(Failure::Input(messages)) => errors.extend(messages),
            result => result?,
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(Failure::Input(errors)) }
}

fn list(run: &Run, args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    if !args.packets {
        return records::list(run.input(), run.offset, out);
    }
    run.input().parts().try_for_each(|part| packets::list(part, out))
}
